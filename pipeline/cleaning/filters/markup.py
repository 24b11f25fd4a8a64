"""The filter for pairs that hold markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.pipeline.cleaning.filters.filter import Filter

_MARKUP = re.compile(
    r"""</?[a-z][a-z0-9:]{0,30}(?:\s[^<>=]{1,99}=[^<>]{0,999})?\s?/?>|<!--|<!\[CDATA\[
    |&(?:[a-z]{2,8}[0-9]{0,2}|\#[0-9]{1,7}|\#x[0-9a-f]{1,6});
    |\[/?(?:b|i|u|url|img|quote|color|size)(?:=[^\[\]]{0,999})?\]
    |\{\{|\[\[""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, kw_only=True)
class Markup(Filter):
    """A filter that drops a pair with tags or entities of HTML, or with BBCode or wiki markup.

    keep_matching: keep a pair whose sides have the same markup, in any order.
    """

    name: Literal["markup"] = "markup"
    keep_matching: bool = False

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        source, target = (sorted(_MARKUP.findall(sentence)) for sentence in sentences)
        return source != target if self.keep_matching else bool(source or target)
