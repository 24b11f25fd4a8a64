"""The traits by which two words are compared: their form, their stem and their sound."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import opencc
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
from anyascii import anyascii

from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.schemas.lexicon import fold_case
from cemat.schemas.pairs import base_language

Change = Callable[[pa.StringArray], pa.StringArray]
# Languages whose diacritics tell words apart, and are never left out in writing.
_TONAL = ("vi",)
_SNOWBALL_CODES = {"bs": "sr", "hr": "sr", "ms": "id", "nb": "no", "nn": "no"}
_PREFIX_STEM = 5
_ENDINGS = {"ja": r"([^\p{Hiragana}])\p{Hiragana}+$", "zh": "(..)[的地了们]$"}
_VARIANTS = {"ё": "е", "’": "'", "。": ".", "、": ","}
_QUOTES = ("``", "''", *"«»“”„「」『』")
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670](?<!и\u0306)")
_ALIKE = bytes.maketrans(b"kqyjwz", b"cciivs")
_LINE_FEED = pa.scalar("\n")
_BASE = np.uint64(0x9E3779B97F4A7C15)
SOUND_LETTERS = 8


class Kind(IntEnum):
    """Whether a token is a word, a number or punctuation."""

    WORD = 0
    NUMBER = 1
    PUNCTUATION = 2


def is_unspaced(language: str) -> bool:
    """Say whether a language's tokenizers cut words that its writing does not separate."""
    return base_language(language) in ("ja", "zh")


def as_one_text(words: pa.StringArray) -> str:
    """Join words with line feeds, so that a library can convert them all in one call.

    No word may hold a line feed.
    """
    whole = Ragged(np.empty(0), np.array([0, len(words)])).to_arrow(words)
    text: str = pc.binary_join(whole, _LINE_FEED)[0].as_py()
    return text


def as_words(text: str | bytes, count: int) -> pa.StringArray:
    """Split a text from `as_one_text` back into its `count` words."""
    data = text.encode() if isinstance(text, str) else text
    ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), len(data))
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    buffers = pa.py_buffer(offsets), pa.py_buffer(data.translate(None, b"\n"))
    return pa.StringArray.from_buffers(len(ends), *buffers)[:count]


@cache
def _converter(direction: str) -> Any:
    return opencc.OpenCC(direction)


def convert_chinese(words: pa.StringArray, direction: str) -> pa.StringArray:
    """Convert Chinese words from Traditional to Simplified (`t2s`), or the reverse (`s2t`)."""
    return as_words(_converter(direction).convert(as_one_text(words)), len(words))


def conversion_direction(words: pa.StringArray) -> str:
    """Return the direction of `convert_chinese` that leads into the script of these words.

    It is the direction that changes fewer of them.
    """
    return min(
        ("t2s", "s2t"), key=lambda d: pc.not_equal(convert_chinese(words, d), words).true_count
    )


def without_marks(words: pa.StringArray) -> pa.StringArray:
    """Remove the diacritics and vowel points that writers leave out. Cyrillic й keeps its own."""
    bare = _OPTIONAL_MARKS.sub("", normalize("NFD", as_one_text(words)))
    return as_words(normalize("NFC", bare), len(words))


def _where(chosen: pa.BooleanArray, words: pa.StringArray, change: Change) -> pa.StringArray:
    return pc.replace_with_mask(words, chosen, change(words.filter(chosen)))


def _beyond_ascii(words: pa.StringArray, change: Change) -> pa.StringArray:
    return _where(pc.invert(pc.string_is_ascii(words)), words, change)


def forms(words: pa.StringArray, language: str) -> pa.StringArray:
    """Return each word's form: one spelling for it in any case, width or Chinese script.

    Punctuation and symbols are set off by spaces, so `aujourd'hui` has the same form as any
    sequence of words that it is cut into.
    """

    def unify(words: pa.StringArray) -> pa.StringArray:
        text = fold_case(normalize("NFKC", as_one_text(words)))
        for variant, usual in _VARIANTS.items():
            text = text.replace(variant, usual)
        words = as_words(text, len(words))
        return convert_chinese(words, "t2s") if base_language(language) == "zh" else words

    words = pc.ascii_lower(_beyond_ascii(words, unify))
    words = pc.if_else(pc.is_in(words, pa.array(_QUOTES)), '"', words)
    if is_unspaced(language):
        return pc.replace_substring(words, " ", "")
    return _where(pc.invert(pc.utf8_is_alnum(words)), words, _signs_apart)


def _signs_apart(words: pa.StringArray) -> pa.StringArray:
    text = as_one_text(words)
    characters = pa.array(list(set(text)), pa.string())
    is_sign = pc.match_substring_regex(characters, r"[^\pL\pM\pN\pC ]")
    signs = re.escape("".join(sorted(characters.filter(is_sign).to_pylist())))
    text = " ".join(re.split(f"([ {signs}])", text))
    return pc.ascii_trim(as_words(re.sub("  +", " ", text), len(words)), " ")


def openings(words: pa.StringArray, whole: Array, language: str) -> Array:
    """Hash the start of each of the `forms`, up to where a tokenizer could first cut it.

    whole: the `hashes` of the forms themselves.
    """
    if is_unspaced(language):
        return hashes(pc.utf8_slice_codeunits(words, 0, 1))[0]
    text, found = utf8(words), whole.copy()
    spaced = text.offsets.searchsorted(np.flatnonzero(text.values == ord(" ")), "right") - 1
    spaced = sorted_distinct(spaced)
    found[spaced] = hashes(pc.list_element(pc.split_pattern(words.take(spaced), " "), 0))[0]
    return found


@cache
def _snowball(language: str) -> Any:
    try:
        return Stemmer.Stemmer(_SNOWBALL_CODES.get(language, language), 0)
    except KeyError:
        return None


def stems(words: pa.StringArray, language: str) -> pa.StringArray:
    """Return the stem of each of the `forms`.

    This is Snowball's stem or, in a language that Snowball lacks, the first five letters. Chinese
    and Japanese words lose a grammatical ending, and Vietnamese words stay whole.
    """
    if (language := base_language(language)) in _TONAL:
        return words
    if language in _ENDINGS:
        return pc.replace_substring_regex(words, _ENDINGS[language], r"\1")
    words = _beyond_ascii(words, without_marks)
    if stemmer := _snowball(language):
        return pa.array(stemmer.stemWords(words.to_numpy(zero_copy_only=False)), pa.string())
    is_word = pc.equal(pc.find_substring_regex(words, r"[\d ]"), -1)
    return pc.if_else(is_word, pc.utf8_slice_codeunits(words, 0, _PREFIX_STEM), words)


class _Latin(dict[int, str]):
    """A table for `str.translate` that asks anyascii once for each character."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, anyascii(chr(code)).replace("\n", ""))


_LATIN = _Latin({ord("\n"): "\n"})


def sounds(words: pa.StringArray) -> pa.StringArray:
    """Return a rough phonetic spelling of each of the `forms`, in Latin letters.

    Letters that names and loanwords swap, such as c and k, become one letter.
    """
    latin = _beyond_ascii(words, lambda w: as_words(as_one_text(w).translate(_LATIN), len(w)))
    text = as_one_text(latin).encode().lower().replace(b"ph", b"f").replace(b"x", b"cs")
    letters = np.frombuffer(text.translate(_ALIKE, b"h'` "), np.uint8)
    is_doubled = np.append(False, letters[1:] == letters[:-1]) & (letters >= ord("a"))
    return as_words(letters[~is_doubled[: len(letters)]].tobytes(), len(words))


def kinds(words: pa.StringArray) -> Array:
    """Return each word's `Kind`."""
    found = np.full(len(words), Kind.WORD)
    others = pc.indices_nonzero(pc.invert(pc.utf8_is_alpha(words))).to_numpy()
    has_digit, has_letter = (
        pc.match_substring_regex(words.take(others), pattern).to_numpy(zero_copy_only=False)
        for pattern in (r"\pN", r"\pL")
    )
    found[others] = np.select([has_digit, has_letter], [Kind.NUMBER, Kind.WORD], Kind.PUNCTUATION)
    return found


class Trait(IntEnum):
    """The columns of `word_traits`. A word's `HEAD` is the first eight bytes of its sound."""

    FORM = 0
    FACTOR = 1
    STEM = 2
    HEAD = 3
    SOUND_LENGTH = 4
    LETTERS = 5
    KIND = 6
    OPENING = 7


class Text(NamedTuple):
    """One side of a shard. The values of `lines` index `traits`, which `word_traits` makes."""

    language: str
    lines: Ragged
    traits: Array

    def trait(self, trait: Trait, places: Array) -> Array:
        """Return one trait of the words at these indices of `lines.values`."""
        return self.traits[:, trait].take(self.lines.values.take(places))


def word_traits(words: pa.StringArray, language: str) -> Array:
    """Compute all that the aligner knows of each word, as int64 [words, len(Trait)]."""
    form = forms(words, language)
    return form_traits(form, utf8(sounds(form)), language)


def form_traits(form: pa.StringArray, sound: Ragged, language: str) -> Array:
    """Compute `word_traits`, given each word's form and the bytes of its sound."""
    whole, factor = hashes(form)
    return np.column_stack(
        [
            whole,
            factor,
            hashes(stems(form, language))[0],
            _heads(sound),
            sound.lengths,
            pc.utf8_length(form),
            kinds(form),
            openings(form, whole, language),
        ]
    )


def _heads(text: Ragged) -> Array:
    """Return the first `SOUND_LETTERS` bytes of each row as one integer, padded with zeros."""
    padded = np.append(text.values, np.zeros(SOUND_LETTERS, np.uint8))
    windows = np.ndarray(len(text.values) + 1, "<i8", padded, strides=(1,))
    heads: Array = windows[text.offsets[:-1]] & ~(-1 << 8 * np.minimum(text.lengths, SOUND_LETTERS))
    return heads


def utf8(words: pa.StringArray) -> Ragged:
    """Return each word's UTF-8 bytes as a row."""
    _, offsets, data = words.buffers()
    bounds = np.frombuffer(offsets, np.int32)[words.offset :][: len(words) + 1].astype(np.int64)
    return Ragged(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0])


def hashes(words: pa.StringArray) -> tuple[Array, Array]:
    """Return each word's polynomial hash h and its factor f.

    The concatenation of a and b hashes to h(a) + f(a)h(b). So a phrase is looked up without
    building its text, however it was cut into words.
    """
    text = utf8(words)
    powers = np.cumprod(np.full(text.lengths.max(initial=0) + 1, _BASE)).view(np.int64)
    terms = text.with_values(text.values * powers[text.positions])
    return terms.sums(), np.append(1, powers)[text.lengths]
