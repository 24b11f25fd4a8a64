"""The languages that a label names, such as a table's heading or a key in JSON.

A label holds a code in any usual spelling or a language's name, alone or among other words.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from langcodes import tag_is_valid
from language_data.names import name_to_code

from cemat.text.languages import canonical_code, named_language
from cemat.text.variants import closeness, is_other_script, is_same_language

_MAX_WORDS, _MAX_NAME_WORDS = 6, 3
_BETWEEN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~（）–—→]+|(?<=[a-z])(?=[A-Z])")
_SENTENCE = re.compile(r"[.!?。！？…]\W*$")
# Each of these is a language's code too, but in a label it is more often something else.
_COLUMN_WORDS = re.compile(
    "as|by|col|doc|gt|hyp|id|idx|in|is|key|len|mt|new|no|nr|num|of|old|or|out|pe|raw|ref|row|seg"
    "|src|tag|tgt|the|to|tok|trg|txt|uid|url",
    re.IGNORECASE,
)
_TEXT_WORDS = re.compile(
    "col|column|human|input|lang|language|original|output|ref|reference|seg|segment|sent|sentence"
    "|source|src|string|target|term|text|tgt|translated|translation|trg|txt|version|word",
    re.IGNORECASE,
)
# A label with one of these is about a text, and does not hold it.
_ABOUT_WORDS = re.compile(
    "author|category|code|comments?|count|date|file|ids?|idx|index|len|length|notes?|path|prob"
    "|score|status|url",
    re.IGNORECASE,
)
# Windows' former codes for the two Chinese scripts.
_SUBTAGS = {"chs": "Hans", "cht": "Hant"}


class Strength(IntEnum):
    """How surely a label names a language: as in `id`, `title_de`, `German text` and `de`."""

    DOUBTFUL, AMONG_WORDS, TEXT, WHOLE = range(4)


class Mention(NamedTuple):
    """A language that a label names, as a code with any script and region that it gives."""

    code: str
    strength: Strength


def words_in(label: str) -> list[str]:
    """Split a label at spaces, punctuation and inner capitals."""
    return list(filter(None, _BETWEEN_WORDS.split(label[:200])))


@lru_cache(maxsize=4_096)
def mentions(label: str) -> tuple[Mention, ...]:
    """List the languages whose text a label may stand for. A sentence names none."""
    if len(words := words_in(label)) > _MAX_WORDS or _SENTENCE.search(label):
        return ()
    found, start = [], 0
    while start < len(words):
        readings = [_with_subtags(code, words, end) for code, end in _readings(words, start)]
        for code, end in readings:
            others = {word.lower() for word in (*words[:start], *words[end:]) if word.isalpha()}
            if end == start + 1 and _COLUMN_WORDS.fullmatch(words[start]):
                strength = Strength.DOUBTFUL
            else:
                strength = Strength(
                    1 + all(map(_TEXT_WORDS.fullmatch, others)) + (end - start == len(words))
                )
            # A phrase that happens to hold a language's name or code is no label.
            is_phrase = strength <= Strength.AMONG_WORDS and len(label.split()) > 3
            found += [Mention(code, strength)] * (
                not (is_phrase or any(map(_ABOUT_WORDS.fullmatch, others)))
            )
        start = max((end for _, end in readings), default=start + 1)
    return tuple(dict.fromkeys(found))


def _readings(words: Sequence[str], start: int) -> Iterator[tuple[str, int]]:
    """Yield each language whose code or name begins at a word, with the word after its last."""
    if len(word := words[start]) <= 3 and word.isascii() and named_language(word):
        yield word.lower(), start + 1
    # Among the names in all languages, every short word is one.
    for among in ("en", "und") if len(word) > 3 or not word.isascii() else ("en",):
        if (found := _longest_name("language", words, start, among)) and named_language(found[0]):
            yield found
            return


def _longest_name(
    category: str, words: Sequence[str], start: int, among: str = "und"
) -> tuple[str, int] | None:
    """Return the code of the longest name that begins at a word, and the word after its last."""
    found = None
    for end in range(start + 1, min(len(words), start + _MAX_NAME_WORDS) + 1):
        # The library also answers for a name with more words after it.
        code = name_to_code(category, " ".join(words[start:end]), among)
        found = (code, end) if code and (not found or code != found[0]) else found
    return found


def _with_subtags(code: str, words: Sequence[str], end: int) -> tuple[str, int]:
    """Add to a code the script and the region that follow it, as codes or as names."""
    while end < len(words) and not _COLUMN_WORDS.fullmatch(word := words[end]):
        # `French (Canadian)` is listed as Canadian French.
        turned = name_to_code("language", f"{word} {words[end - 1]}", "en") or ""
        subtags = _SUBTAGS.get(word.lower()), turned.partition("-")[2], len(word) < 5 and word
        options = [(subtag, end + 1) for subtag in subtags if subtag and not _is_extra(subtag)]
        if len(word) > 2:
            options += filter(None, (_longest_name(k, words, end) for k in ("script", "territory")))
        if not (valid := [each for each in options if tag_is_valid(f"{code}-{each[0]}")]):
            break
        subtag, end = max(valid, key=lambda each: each[1])
        code = f"{code}-{subtag}"
    return code, end


def _is_extra(subtag: str) -> bool:
    """Say whether a word could only be an extended language or an extension in a language tag."""
    return len(subtag) == 1 or (len(subtag) == 3 and subtag.isalpha())


def best_mention(asked: str, label: str) -> Mention | None:
    """Return the mention by which a label names a language, or a variant in the same script."""
    own = (m for m in mentions(label) if is_same_language(asked, m.code))
    fitting = [mention for mention in own if not is_other_script(asked, mention.code)]
    return max(fitting, key=lambda mention: _rank(asked, mention), default=None)


def _rank(asked: str, mention: Mention) -> tuple[bool, tuple[bool, ...], Strength]:
    return mention.strength > Strength.DOUBTFUL, closeness(asked, mention.code), mention.strength


def fields_naming(
    asked: str, labels: Sequence[str], least: Strength = Strength.DOUBTFUL
) -> list[int]:
    """Return the labels that best name a language or its variant. Several are equally good."""
    found = {place: best_mention(asked, label) for place, label in enumerate(labels)}
    ranks = {place: _rank(asked, m) for place, m in found.items() if m and m.strength >= least}
    return [place for place, rank in ranks.items() if rank == max(ranks.values())]


def sure_language(label: str) -> str | None:
    """Return the code of the language that a label names, if it could hardly be anything else.

    Thousands of languages have a code or a name that is also a word, so the rare ones do not count.
    """
    for code, strength in mentions(label):
        is_common = len(canonical_code(code)) == 2 or "-" in code
        if strength >= Strength.TEXT - ("_" in label) and is_common:
            return code
    return None
