"""Making one clean line of each paragraph, whatever the format that it came from.

A reader leaves a line feed wherever a line ended within a paragraph.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u30ff\uff00-\uff9f"
_SOUTH_EAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Tibetan}"
UNSPACED = f"{_CJK}{_SOUTH_EAST_ASIAN}"
BULLET = r"(?:[•◦▪▫■□●○‣⁃∙·➢►▶✓✔❖\uf000-\uf0ff]|[-*+](?=\s))"
NUMBERING = (
    r"(?P<open>\(?)(?P<section>(?:\d{1,3}\.){0,4})(?P<count>\d{1,3}|[a-z]|[ivx]{2,4}|[IVX]{1,4})"
    r"(?P<close>[.)]|(?<=\.\d+))(?=\s|$|(?<=\d[.)])\p{Lu}\p{Ll})"
)

_BULLET, _NUMBERING = regex.compile(f"^{BULLET}"), regex.compile(NUMBERING)
_ROMAN = "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"
_LIGATURE = regex.compile(r"[\ufb00-\ufb4f\ufb50-\ufdef\ufe70-\ufefc]")
_INVISIBLE = regex.compile(r"\xad(?:[-‐]?\s*\n\s*)?|[\ufeff\x00-\x08\x0e-\x1b]")
_CHARACTER = regex.compile(r"[\p{L}\p{N}]")
_WORD = regex.compile(r"\w+")
_COMPOUND = regex.compile(r"\b(\w++)[-‐](?=(\w+))")
_SUSPENDED = regex.compile(r"\w[-‐] (\w+)")
_BROKEN_WORD = regex.compile(r"\b(\w++)([-‐])[^\S\n]*\n\s*(?=(\w+))")
_FRAGMENTS = regex.compile(r"\b\w++[-‐][^\S\n]*\n\s*\w+")
_AFTER_DASH = regex.compile(r"(?<=\w[-‐–—/])\n(?=\w)")
_WITHIN_UNSPACED = regex.compile(
    rf"(?<=[{_CJK}”])[^\S\n]*\n\s*(?=[{_CJK}])|(?<=[{_CJK}]) ?\n(?=“)"
    rf"|(?<=[{UNSPACED}])\n(?=[{UNSPACED}])"
    r"|(?<=[、。「」，（）：；！？])\n|\n(?=[、。「」，（）：；！？])"
)
_AT_FOREIGN_WORD = regex.compile(
    r"(?|[\p{Han}\p{Hiragana}]( ?)[A-Za-z0-9]|[A-Za-z0-9]( ?)[\p{Han}\p{Hiragana}])"
)
_BESIDE_CJK = regex.compile(rf"(?<=[{_CJK}])\n|\n(?=[{_CJK}])")


class Spellings:
    """How a document writes its words where no line's end comes between."""

    def __init__(self, text: str) -> None:
        text = text.lower()
        whole = _FRAGMENTS.sub(" ", text)
        self.words = Counter(_WORD.findall(whole))
        self.compounds = Counter(_COMPOUND.findall(whole))
        self.first_parts = {first for first, _ in self.compounds}
        self.after_suspended = set(_SUSPENDED.findall(whole))
        broken = [(first, second) for first, _, second in _BROKEN_WORD.findall(text)]
        joined = sum(first + second in self.words for first, second in broken)
        # Without hyphenation, a line ends at a compound's hyphen about as often as at any space.
        by_chance = self.compounds.total() * text.count("\n") / max(self.words.total(), 1)
        self.is_hyphenated = len(broken) > 4 * by_chance or 4 * joined > len(broken)

    def keeps_hyphen(self, first: str, second: str) -> bool:
        """Say whether the hyphen at a line's end is part of the word."""
        is_name = second[0].isupper() and not (first + second).isupper()
        is_acronym = first.isupper() and second.islower() and len(first) > 1
        if is_name or is_acronym or first[-1].isdigit() or second[0].isdigit():
            return True
        first, second = first.lower(), second.lower()
        with_hyphen, without = self.compounds[first, second], self.words[first + second]
        if with_hyphen or without:
            return with_hyphen > without
        is_part = len(first) > 3 and first in self.first_parts
        are_words = min(len(first), len(second)) > 3 and {first, second} <= self.words.keys()
        return not self.is_hyphenated or is_part or are_words

    def mended(self, broken: regex.Match[str]) -> str:
        """Return the first part of a broken word, with what stands between it and the second."""
        first, hyphen, second = broken.groups()
        if second in self.after_suspended and (first + second).lower() not in self.words:
            return f"{first}{hyphen} "  # As in "pre- and post-war".
        return first + hyphen if self.keeps_hyphen(first, second) else first


def _spaces_foreign_words(text: str) -> bool:
    """Say whether a Chinese or Japanese text sets spaces around numbers and Latin words."""
    gaps = _AT_FOREIGN_WORD.findall(text)
    return 2 * gaps.count(" ") > len(gaps)


def _unbroken(paragraphs: Sequence[str]) -> list[str]:
    """Join each paragraph's lines, by the habits of the whole document."""
    text = "\0".join(paragraphs)
    if _BROKEN_WORD.search(text):
        text = _BROKEN_WORD.sub(Spellings(text).mended, text)
    if "\n" in text:
        text = _WITHIN_UNSPACED.sub("", _AFTER_DASH.sub("", text))
        if not _spaces_foreign_words(text):
            text = _BESIDE_CJK.sub("", text)
    return [" ".join(paragraph.split()) for paragraph in text.split("\0")]


def _places_in_list(marker: regex.Match[str] | None) -> set[tuple[str, int]]:
    """Return a marker's style with its number. `i` may be the first or the ninth."""
    if not marker:
        return set()
    count, style = marker["count"].lower(), marker.expandf("{open}{section}{close}")
    if count.isdecimal():
        return {(f"1{style}", int(count))}
    places = {(f"a{style}", ord(count))} if len(count) == 1 else set()
    return places | ({(f"i{style}", _ROMAN.index(count))} if count in _ROMAN else set())


def without_list_markers(paragraphs: Sequence[str]) -> list[str]:
    """Remove bullets, and numbers that count up. The `3.` of a lone "3. Oktober" stays."""
    markers = [_NUMBERING.match(paragraph) for paragraph in paragraphs]
    places = {place for marker in markers for place in _places_in_list(marker)}
    kept = []
    for paragraph, marker in zip(paragraphs, markers, strict=True):
        beside = {(style, n + step) for style, n in _places_in_list(marker) for step in (-1, 1)}
        start = marker.end() if marker and beside & places else 0
        kept.append(_BULLET.sub("", paragraph[start:]).lstrip())
    return kept


def _plain_letters(text: str) -> str:
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()


def finished(paragraphs: Iterable[str]) -> list[str]:
    """Return each paragraph that has a letter or a digit, on one line and with no list marker."""
    lines = _unbroken([_plain_letters(paragraph) for paragraph in paragraphs])
    return [line for line in without_list_markers(lines) if _CHARACTER.search(line)]
