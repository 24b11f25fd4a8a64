"""Reading a job's dictionaries, with their words as its corpora would write them."""

import io
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from cemat.common.lines import read_stream
from cemat.dictionaries.forms import conversion_direction, convert_chinese
from cemat.dictionaries.muse import WordList, parse_dictionary
from cemat.pipeline.job import Dictionary, Job
from cemat.schemas.pairs import base_language
from cemat.text.normalize import NOT_PLAIN, change_matching, clean_raw, strip_diacritics


def read_dictionary(dictionary: Dictionary, content: bytes) -> WordList:
    """Parse the content of a dictionary's file."""
    lines = read_stream(io.BytesIO(content), dictionary.name, dictionary.name)
    entries = parse_dictionary(lines, dictionary.name, dictionary.languages)
    return replace(entries, origin=dictionary.origin)


def clean_entries(
    job: Job,
    corpus_words: Callable[[str], pa.StringArray | None],
    language: str,
    words: pa.StringArray,
) -> pa.StringArray:
    """Give a dictionary's words the form that they have in the corpora.

    corpus_words: gives some words of a language's corpora, if it has any, to show their script.
    """
    words = change_matching(words, NOT_PLAIN, clean_raw)
    is_converted = base_language(language) == "zh" and not job.alignment.strict
    if is_converted and (corpus := corpus_words(language)) is not None:
        words = convert_chinese(words, conversion_direction(corpus))
    is_stripped = job.tokenizer(language).strip_diacritics
    return change_matching(words, "", strip_diacritics) if is_stripped else words
