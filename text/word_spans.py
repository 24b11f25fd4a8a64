"""Finding the words of a text without changing it, by Unicode's rules and ICU's dictionaries."""

import re
import unicodedata
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Ragged
from cemat.schemas.pairs import base_language
from cemat.text.normalize import NOT_PLAIN, change_matching
from cemat.text.spans import START, VALUE, chunk_by_chunk, running_totals, span_table
from cemat.text.words import Words, strings

# Control characters, spaces of any width, the zero-width space and the byte order mark.
_SEPARATORS = "[\0-\x1f\x7f-\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff]"
# Unicode keeps an apostrophe inside a word. In these languages it ends a word that lost its vowel.
_ELISIONS = {
    "ca": "[dlmnst]",
    "fr": "[cdjlmnst]|(?:jus|lors|puis|quoi)?qu",
    "it": "[cdlmstv]|un|(?:a|da|de|ne|que|su)ll|quest",
}
_ELIDED = {code: re.compile(rf"(?i)((?:{start})['’])(?=\w)") for code, start in _ELISIONS.items()}


@dataclass(frozen=True, slots=True)
class FoundWords:
    """A batch of lines as `words` in NFC, and the span of each in its line: int [words, 2]."""

    words: Words
    spans: Ragged


def segments(text: str, language: str) -> list[str]:
    """Cut a text at every word boundary. Joined, the segments are the text."""
    from icu4py.breakers import WordBreaker

    # No locale is named, since ICU chooses its dictionaries by script.
    found = list(WordBreaker(text, "root"))
    if not (elided := _ELIDED.get(base_language(language))):
        return found
    parts = (
        (word[: cut.end()], word[cut.end() :]) if (cut := elided.match(word)) else (word,)
        for word in found
    )
    return [part for own in parts for part in own]


def words_of(line: str, language: str) -> list[str]:
    """Return one line's words, as `find_words` finds them."""
    text = re.sub(f"{_SEPARATORS}| ", "\n", line)
    return [_composed(word) for word in segments(text, language) if word != "\n"]


def single_spaced(line: str) -> str:
    """Return a line with one space for each run of the characters that stand between words."""
    return re.sub(f"(?:{_SEPARATORS}| )+", " ", line).strip(" ")


def find_words(lines: pa.StringArray, language: str, at_spaces: bool = False) -> FoundWords:
    """Find each line's words and their spans. With `at_spaces`, the text is already in words."""
    texts: list[pa.StringArray] = []

    def words_of(chunks: pa.StringArray) -> Ragged:
        listed = strings(chunks)
        text = "\n".join([*listed, ""])
        parts = pa.array(
            re.split("(\n)", text) if at_spaces else segments(text, language), pa.string()
        )
        is_end = pc.equal(parts, "\n").to_numpy(zero_copy_only=False)
        sizes = pc.utf8_length(parts).to_numpy()
        is_word = ~is_end & (sizes > 0)
        own = Ragged.from_rows(sizes[is_word], is_end.cumsum()[is_word], len(listed))
        composed = change_matching(parts.filter(is_word), NOT_PLAIN, _composed).dictionary_encode()
        texts.append(composed.dictionary)
        ends = running_totals(own)
        return span_table(composed.indices.to_numpy(), ends - own.values, ends, own.lengths)

    separators = "[\0-\x1f\x7f-\x9f]" if at_spaces else _SEPARATORS
    found = chunk_by_chunk(pc.replace_substring_regex(lines, separators, " "), words_of)
    words = Words(texts[0], found.with_values(found.values[:, VALUE].copy()))
    return FoundWords(words, found.with_values(found.values[:, START:]))


_composed = partial(unicodedata.normalize, "NFC")


def with_spaces(found: FoundWords) -> Words:
    """Return the words with a space before each that does not touch the word before it."""
    words, (starts, ends) = found.words, found.spans.values.T
    is_spaced = (starts != np.roll(ends, 1)) | (found.spans.positions == 0)
    spaced = pc.binary_join_element_wise("", words.distinct, " ")
    numbers = words.lines.values + len(words.distinct) * is_spaced
    return Words(pa.concat_arrays([words.distinct, spaced]), words.lines.with_values(numbers))
