"""The filter for pairs with a side that was cut off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import regex
from pydantic import Field

from cemat.pipeline.cleaning.filters.filter import Filter

_FULL_STOP = regex.compile(r"(?<!\.)\p{Sentence_Terminal}[\p{Pe}\p{Pf}\p{Pi}\"'\s]{0,9}$")
_SYLLABLE = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}]")
_STACKED = regex.compile(r"[\p{Myanmar}&&\p{Mn}]", regex.V1)
_HAN = regex.compile(r"\p{Han}")


@dataclass(frozen=True, kw_only=True)
class Truncated(Filter):
    """A filter that drops a pair if only its much longer side ends as a sentence does.

    max_share: how long the unfinished side may be, against the other, to count as cut off.
    """

    name: Literal["truncated"] = "truncated"
    max_share: Annotated[float, Field(gt=0, le=1)] = 0.65

    def drops(self, sentences: Sequence[str], languages: Sequence[str]) -> bool:
        shorter, longer = sorted(sentences, key=length_in_letters)
        is_short = length_in_letters(shorter) <= self.max_share * length_in_letters(longer)
        return is_short and not _FULL_STOP.search(shorter) and bool(_FULL_STOP.search(longer))


def length_in_letters(text: str) -> int:
    """Estimate a text's length in an alphabet: a syllable is two letters, and Han three."""
    text = _STACKED.sub("", text)
    return len(text) + len(_SYLLABLE.findall(text)) + 2 * len(_HAN.findall(text))
