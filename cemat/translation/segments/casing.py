"""Writing capitals and title case as the model knows them, and its output as the source was."""

from collections.abc import Callable, Iterator
from typing import Protocol

import regex

from cemat.common.icu import capitalized, upper
from cemat.translation.segments.marks import Casing, Mark, MarkKind

# Gives a word in its usual case, and of the same length.
Truecase = Callable[[str], str]
_WORD = regex.compile(r"(?!X\d)(?<![\w'’])\p{L}[\p{L}\p{M}]*+(?:['’]\p{L}+)*")
_LONG_IN_LOWER_CASE = regex.compile(r"(?:^|\s)\p{Ll}{5}")
# One short word alone is more often an abbreviation.
_IN_CAPITALS = regex.compile(r"\b(?:\p{Lu}{2,}+(?: \p{Lu}++\b)+|\p{Lu}{5,}+\b)")
_SHORT = 4
CAPITALIZES_NOUNS = "de", "lb"


class Spelling(Protocol):
    """What a model knows of a language's characters and case."""

    def unknown(self, text: str) -> set[str]: ...
    def truecase(self, word: str) -> str: ...
    def known_case(self, word: str) -> str: ...


def casing_of(sentence: str, truecase: Truecase, known_case: Truecase) -> Casing:
    """Tell how a sentence is written.

    Capitals are plain where they are the usual case, as in Cherokee or in glosses of signs.
    In a title, long words are capitalized, and some of them are neither names nor German nouns.

    known_case: like `truecase`, but it leaves a word whose case it would have to guess.
    """
    if _LONG_IN_LOWER_CASE.search(sentence):
        return Casing.PLAIN
    words = _WORD.findall(sentence)
    letters = "".join(words).replace("ß", "")
    if len(letters) > 1 and sum(map(str.isupper, letters)) >= 0.9 * len(letters):
        is_usual = sum(map(str.islower, "".join(map(truecase, words)))) <= len(letters) // 4
        return Casing.PLAIN if is_usual else Casing.CAPITALS
    capitals = [word for word in words[1:] if word[0].isupper()]
    common = sum(word[1:].islower() and known_case(word).islower() for word in capitals)
    if not common or not words[0][0].isupper():
        return Casing.PLAIN
    has_stop = not sentence[-1].isalnum()
    if len(capitals) == len(words) - 1:
        return Casing.EVERY_WORD if common > 1 or len(words) > 3 or not has_stop else Casing.PLAIN
    long = [word for word in words[1:] if len(word) >= _SHORT]
    is_title = common > 1 + has_stop and sum(w[0].isupper() for w in long) >= 0.75 * len(long)
    return Casing.TITLE if is_title else Casing.PLAIN


def truecased(sentence: str, casing: Casing, truecase: Truecase, language: str) -> str:
    """Rewrite capitals or a title in the usual case. The length stays the same."""
    if casing is Casing.PLAIN:
        return sentence
    first_space = sentence.find(" ") % (len(sentence) + 1)
    first = _WORD.search(sentence, 0, first_space)

    def usual(found: regex.Match[str]) -> str:
        word = found[0]
        if casing is Casing.CAPITALS or (word.istitle() and truecase(word).islower()):
            word = truecase(word)
        return capitalized(word, language) if first and found.start() == first.start() else word

    return _WORD.sub(usual, sentence)


def words_in_capitals(sentence: str, known_case: Truecase) -> Iterator[Mark]:
    """Mark the runs of ordinary words that a sentence has in capitals, each with its usual case."""
    for found in _IN_CAPITALS.finditer(sentence):
        words = found[0].split(" ")
        if any(len(word) > 2 and not known_case(word).isupper() for word in words):
            yield Mark(MarkKind.CAPITALS, *found.span(), " ".join(map(known_case, words)))


def recased(text: str, casing: Casing, language: str) -> str:
    """Write a translation's words as its source was written."""
    if casing is Casing.CAPITALS:
        return upper(text, language)
    if casing is Casing.PLAIN:
        return text
    least = _SHORT if casing is Casing.TITLE else 1
    return _WORD.sub(lambda w: capitalized(w[0], language) if len(w[0]) >= least else w[0], text)
