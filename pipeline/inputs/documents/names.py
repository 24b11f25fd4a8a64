"""Matching documents by their paths or URLs, with the names of their languages set aside."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

import regex
from langcodes import Language
from language_data.names import code_to_names
from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

from cemat.pipeline.inputs.documents.formats import SUFFIXES, UNREAD_SUFFIXES
from cemat.pipeline.inputs.labels import best_mention
from cemat.text.languages import canonical_code

Words = tuple[str, ...]
Span = tuple[int, int]
# Of the places where a name may give its language, picks the one that is taken to do so.
Convention = Callable[[Sequence[Span]], Span]

_URL = re.compile(r"https?://(?:www\.)?([^/?#]*)([^?#]*)\??([^#]*)", re.IGNORECASE)
_WORD = regex.compile(
    r"\d+|\p{Lu}{2,}(?=\p{Lu}\p{Ll})|\p{Lu}*+[\p{L}\p{M}--\p{Lu}]*+(?<=\w)", regex.V1
)
_RANKS = {
    suffix: rank
    for rank, suffix in enumerate((*SUFFIXES, ".php", ".asp", ".aspx", ".jsp", *UNREAD_SUFFIXES))
}
_SCRIPTS = "hans", "hant", "latn", "cyrl", "arab"
_MAX_NAME_WORDS = 4
_YEAR = re.compile(r"(?:19|20)\d\d")
_CONVENTIONS: tuple[Convention, ...] = (
    lambda spans: (0, 0),
    lambda spans: max(spans, key=lambda span: (span[1], -span[0])),  # The last, as in `a_en_GB`.
    lambda spans: min(spans, key=lambda span: (span[0], -span[1])),  # The first, as in `en_GB_a`.
    min,  # The first without a region, as in `en_my_story`.
)


class _Name(NamedTuple):
    """A path's parts as words, each with the spans that may give the language."""

    parts: list[tuple[Words, list[Span]]]
    query: str
    format_rank: int


def _words(text: str) -> Words:
    found = _WORD.findall(unicodedata.normalize("NFKC", text))
    return tuple(word.casefold() for word in found if word)


@cache
def _language_names(language: str) -> frozenset[str]:
    """Return what a language is called in any language, without spaces."""
    codes = {canonical_code(language), str(Language.get(language).language)}
    names = [name for code in codes for name in code_to_names(code).values()]
    # "Southern Sotho" and "Swahili (macrolanguage)" go by one of their words too.
    english = Language.get(canonical_code(language)).language_name().partition(" (")[0]
    joined = ("".join(_words(name)) for name in (*names, english.split()[-1]))
    return frozenset(name for name in joined if len(name) > 3 or not name.isascii())


@lru_cache(maxsize=65_536)
def _stands_for(word: str, language: str) -> bool:
    """Say whether a word is a language's code, or one of its other names, as Sepedi is."""
    return word.isalpha() and best_mention(language, word) is not None


def _is_subtag(word: str, language: str) -> bool:
    is_region = f"{canonical_code(language)}-{word.upper()}" in LANGUAGE_SPEAKING_POPULATION
    return is_region or word in _SCRIPTS or word == "419"


def _spans(words: Words, language: str) -> Iterator[Span]:
    """Yield each span of words that names a language, without and with its script and region."""
    for start, word in enumerate(words):
        for end in range(start + 1, min(start + _MAX_NAME_WORDS, len(words)) + 1):
            is_name = "".join(words[start:end]) in _language_names(language)
            if is_name or (end == start + 1 and _stands_for(word, language)):
                yield start, end
                for after in range(end, min(end + 2, len(words))):
                    if not _is_subtag(words[after], language):
                        break
                    yield start, after + 1


def _is_language(text: str, language: str) -> bool:
    words = _words(text)
    return (0, len(words)) in _spans(words, language)


def _without_suffix(name: str) -> tuple[str, int]:
    """Return a file's name without its format's suffix, and that format's rank."""
    for pieces in (name.rsplit(".", 2), name.rsplit(".", 1)):
        if (suffix := name[len(pieces[0]) :].lower()) in _RANKS:
            return pieces[0], _RANKS[suffix]
    return name.removesuffix(".gz"), _RANKS[".html"]


def _parsed(path: str, language: str, other: str) -> _Name:
    fields: list[tuple[str, str]] = []
    if url := _URL.match(path):
        path, fields = f"{url[1]}/{unquote(url[2])}", sorted(parse_qsl(url[3], True))
    *parts, last = re.split(r"[/\\]", path)
    stem, rank = _without_suffix(last)
    parts += [] if url and stem == "index" else [stem]
    kept = [field for field in fields if not _is_language(field[1], language)]
    if kept != fields:
        # In `/en/page?lang=de`, the query overrules the folder.
        parts = [part for part in parts if not _is_language(part, other)]
    spanned = [(words, list(_spans(words, language))) for words in map(_words, parts)]
    return _Name(spanned, "".join(f"&{key}={value}" for key, value in kept), rank)


def _key(name: _Name, convention: Convention) -> Words:
    """Return a path's folders and its name, without separators except between numbers."""
    parts = []
    for words, spans in name.parts:
        start, end = convention(spans) if spans else (0, 0)
        rest = words[:start] + words[end:]
        parts.append("".join(f"{word.lstrip('0')}." if word.isdecimal() else word for word in rest))
    *folders, last = [part for part in parts if part] or [""]
    return *folders, last + name.query


def _by_key(names: Sequence[_Name], convention: Convention) -> dict[Words, int]:
    """Return the document that each key stands for, unless there are several.

    Of one document in several formats, that is the best.
    """
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[_key(name, convention)].append((name.format_rank, index))
    chosen = {}
    for key, group in groups.items():
        spellings = {_key(names[index], _CONVENTIONS[0]) for _, index in group} if group[1:] else ()
        if len(spellings) <= 1 and len(dict(group)) == len(group):
            chosen[key] = min(group)[1]
    return chosen


def _root(keys: Collection[Words]) -> Words:
    """Return the folders that all keys share. A site's home page has no name but its host's."""
    if all(len(key) == 1 for key in keys):
        return ()
    levels = zip(*(key[:-1] or key for key in keys), strict=False)
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _matches(first: dict[Words, int], second: dict[Words, int]) -> list[Span]:
    """Match keys below each side's root.

    All of one side may be in one subfolder, and then its root is higher than it seems.
    """
    roots = _root(first), _root(second)
    years = [[part for part in root[-3:] if _YEAR.fullmatch(part[:-1])] for root in roots]
    if all(years) and years[0] != years[1]:
        return []
    ours, theirs = map(len, roots)
    depths = [(depth, theirs) for depth in range(ours, -1, -1)]
    depths += [(ours, depth) for depth in range(theirs - 1, -1, -1)]

    def matches_below(depth: Span) -> list[Span]:
        partners = {key[depth[1] :]: index for key, index in second.items()}
        below = ((key[depth[0] :], index) for key, index in first.items())
        return [(index, partners[key]) for key, index in below if key in partners]

    return max(map(matches_below, depths), key=len)


def match_by_name(
    paths: tuple[Sequence[str], Sequence[str]], languages: tuple[str, str]
) -> list[tuple[int, int]]:
    """Return the indices of the documents whose names differ only in their languages.

    A name such as `do-it_it` can be read in several ways. The way that matches most goes first.
    """
    first = [_parsed(path, *languages) for path in paths[0]]
    second = [_parsed(path, *languages[::-1]) for path in paths[1]]
    options = []
    for convention in _CONVENTIONS:
        found = _matches(_by_key(first, convention), _by_key(second, convention))
        options.append([(i, j) for i, j in found if paths[0][i] != paths[1][j]])
    partners: dict[int, int] = {}
    for option in sorted(options, key=len, reverse=True):
        taken = set(partners.values())
        partners |= {i: j for i, j in option if i not in partners and j not in taken}
    return sorted(partners.items())
