"""Writing capitals and title case as the model knows them, and its output as the source was."""

from collections.abc import Callable, Iterator

import regex

from cemat.schemas.stand_ins import STAND_IN
from cemat.translation.segments.marks import Casing, Mark, MarkKind

# Gives a word in the case in which the model knows it best.
Truecase = Callable[[str], str]
_WORD = regex.compile(rf"(?!{STAND_IN}\d)(?<![\w'’])\p{{L}}[\p{{L}}\p{{M}}]*+(?:['’]\p{{L}}+)*")
_LONG_IN_LOWER_CASE = regex.compile(r"(?:^|\s)\p{Ll}{5}")
# One short word alone is more often an abbreviation.
_IN_CAPITALS = regex.compile(r"\b(?:\p{Lu}{2,}+(?: \p{Lu}++\b)+|\p{Lu}{5,}+\b)")
_SHORT = 4
_DOTTED = ("tr", "az")


def lower(text: str, language: str) -> str:
    """Write in lower case, by a language's rules and without changing the text's length."""
    return text.replace("İ", "i").replace("I", "ı" if language in _DOTTED else "i").lower()


def upper(text: str, language: str) -> str:
    """Write in capitals, by a language's rules."""
    return (text.replace("i", "İ") if language in _DOTTED else text).upper()


def capitalized(text: str, language: str) -> str:
    """Write the first letter as a capital, unless its script opens no word with one: Georgian."""
    first = upper("i", language) if text[:1] == "i" else text[:1].title()[:1]
    return first + text[1:]


def casing_of(sentence: str, truecase: Truecase) -> Casing:
    """Tell how a sentence is written.

    Capitals are plain where they are the usual case, as in Cherokee or in glosses of signs.
    In a title, long words are capitalized, and some of them are neither names nor German nouns.
    """
    if _LONG_IN_LOWER_CASE.search(sentence):
        return Casing.PLAIN
    words = _WORD.findall(sentence)
    letters = "".join(words).replace("ß", "")
    if (
        len(letters) > 1
        and sum(map(str.islower, letters)) <= len(letters) // 10
        and any(map(str.isupper, letters))
    ):
        is_usual = sum(map(str.islower, "".join(map(truecase, words)))) <= len(letters) // 4
        return Casing.PLAIN if is_usual else Casing.CAPITALS
    capitals = [word for word in words[1:] if word[0].isupper()]
    common = sum(word[1:].islower() and truecase(word).islower() for word in capitals)
    if not common or not words[0][0].isupper():
        return Casing.PLAIN
    if len(capitals) == len(words) - 1:
        is_title = common > 1 or len(words) > 3 or sentence[-1].isalpha()
        return Casing.EVERY_WORD if is_title else Casing.PLAIN
    long = [word for word in words[1:] if len(word) >= _SHORT]
    is_title = common > 1 and sum(word[0].isupper() for word in long) >= 0.7 * len(long)
    return Casing.TITLE if is_title else Casing.PLAIN


def truecased(sentence: str, casing: Casing, truecase: Truecase, language: str) -> str:
    """Rewrite capitals or a title in the usual case. The length stays the same."""
    if casing is Casing.PLAIN:
        return sentence
    first = _WORD.search(sentence)

    def usual(found: regex.Match[str]) -> str:
        word = found[0]
        if casing is Casing.CAPITALS or (word.istitle() and truecase(word).islower()):
            word = truecase(word)
        opens = (
            first and found.start() == first.start() and sentence[: first.start()].count(" ") == 0
        )
        return capitalized(word, language) if opens else word

    return _WORD.sub(usual, sentence)


def words_in_capitals(sentence: str, truecase: Truecase) -> Iterator[Mark]:
    """Mark the runs of ordinary words that a sentence has in capitals, each with its usual case."""
    for found in _IN_CAPITALS.finditer(sentence):
        words = found[0].split(" ")
        if any(len(word) > 2 and not truecase(word).isupper() for word in words):
            yield Mark(MarkKind.CAPITALS, *found.span(), " ".join(map(truecase, words)))


def recased(word: str, casing: Casing, language: str) -> str:
    """Write a translation's word as its source was written."""
    if casing is Casing.CAPITALS:
        return upper(word, language)
    if casing is Casing.PLAIN:
        return word
    least = _SHORT if casing is Casing.TITLE else 1
    return _WORD.sub(lambda w: capitalized(w[0], language) if len(w[0]) >= least else w[0], word)
