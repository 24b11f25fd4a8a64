"""The filter for text that was decoded wrongly."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cemat.pipeline.cleaning.filters.filter import Filter


@dataclass(frozen=True, kw_only=True)
class Mojibake(Filter):
    """A filter that drops a pair with UTF-8 that was read in another encoding, or with U+FFFD."""

    name: Literal["mojibake"] = "mojibake"

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        return any(not sentence.isascii() and is_mojibake(sentence) for sentence in sentences)


def is_mojibake(text: str) -> bool:
    """Say whether text looks wrongly decoded, and either can be mended or has the usual marks."""
    from ftfy import fix_encoding
    from ftfy.badness import is_bad

    if "\ufffd" in text:
        return True
    return is_bad(text) and (bool(re.search("[a-z][ÂÃ]|Ð|â€", text)) or fix_encoding(text) != text)
