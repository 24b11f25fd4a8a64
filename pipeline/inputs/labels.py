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

from cemat.pipeline.text.languages import canonical_code, named_language
from cemat.pipeline.text.variants import closeness, is_other_script

_MAX_WORDS, _MAX_NAME_WORDS = 6, 3
_BETWEEN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~（）–—→]+|(?<=[a-z])(?=[A-Z])")
_SENTENCE = re.compile(r"[.!?。！？…]\W*$")
# Each of these is a language's code too, but in a label it is more often something else.
COLUMN_WORDS = frozenset(
    [
        "as",
        "by",
        "col",
        "doc",
        "gt",
        "hyp",
        "id",
        "idx",
        "in",
        "is",
        "key",
        "len",
        "mt",
        "new",
        "no",
        "nr",
        "num",
        "of",
        "old",
        "or",
        "out",
        "pe",
        "raw",
        "ref",
        "row",
        "seg",
        "src",
        "tag",
        "tgt",
        "the",
        "to",
        "tok",
        "trg",
        "txt",
        "uid",
        "url",
    ]
)


class Strength(IntEnum):
    """How surely a label names a language."""

    DOUBTFUL = 0
    AMONG_WORDS = 1
    WHOLE = 2


class Mention(NamedTuple):
    """A language that a label names, as a code with any script and region that it gives."""

    code: str
    strength: Strength


@lru_cache(maxsize=4_096)
def mentions(label: str) -> tuple[Mention, ...]:
    """List the languages that a label may name. A sentence names none."""
    label = label.strip()
    words = list(filter(None, _BETWEEN_WORDS.split(label[:200])))
    if len(words) > _MAX_WORDS or _SENTENCE.search(label):
        return ()
    found, start = [], 0
    while start < len(words):
        readings = [_with_subtags(code, words, end) for code, end in _readings(words, start)]
        for code, end in readings:
            is_doubtful = end == start + 1 and words[start].lower() in COLUMN_WORDS
            is_whole = end - start == len(words)
            found.append(Mention(code, Strength(0 if is_doubtful else 1 + is_whole)))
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
    while end < len(words) and words[end].lower() not in COLUMN_WORDS:
        word = words[end]
        named = (_longest_name(kind, words, end) for kind in ("script", "territory"))
        is_subtag = len(word) in (2, 4) or word.isdigit()
        options = [(word, end + 1)] * is_subtag + list(filter(None, named if len(word) > 2 else ()))
        if not (valid := [each for each in options if tag_is_valid(f"{code}-{each[0]}")]):
            break
        code, end = f"{code}-{valid[0][0]}", valid[0][1]
    return code, end


def fields_naming(asked: str, labels: Sequence[str]) -> list[int]:
    """Return the labels that best name a language or its variant. Several are equally good."""
    language, ranks = canonical_code(asked), {}
    for place, label in enumerate(labels):
        own = [
            (strength > Strength.DOUBTFUL, closeness(asked, code), strength)
            for code, strength in mentions(label)
            if named_language(code) == language and not is_other_script(asked, code)
        ]
        if own:
            ranks[place] = max(own)
    return [place for place, rank in ranks.items() if rank == max(ranks.values())]


def sure_language(label: str) -> str | None:
    """Return the code of the language that a label names, if it could hardly be anything else.

    Thousands of languages have a code or a name that is also a word, so the rare ones do not count.
    """
    for code, strength in mentions(label):
        is_common = len(canonical_code(code)) == 2 or "-" in code
        is_word = len(label) <= 3 and label.istitle()
        is_marked = strength == Strength.WHOLE or "_" in label or "(" in label
        if strength > Strength.DOUBTFUL and is_common and is_marked and not is_word:
            return code
    return None
