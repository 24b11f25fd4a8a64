"""One language's way from raw lines to words, and back."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import pyarrow as pa
from sacremoses import MosesDetokenizer, MosesTokenizer

from cemat.pipeline.text import segmenters
from cemat.pipeline.text.moses import ChunkedMoses, tokenize_line
from cemat.pipeline.text.normalize import load_normalizer
from cemat.pipeline.text.words import Words, expand, split_at_spaces, split_at_whitespace, strings
from cemat.schemas.text_setup import TokenizerSettings

Tokenizer = Callable[[Sequence[str]], Words]
Splitter = Callable[[pa.StringArray], Words]

# Kana, Han, and their own punctuation: no space belongs on either side of these.
_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
NEEDLESS_SPACE = re.compile(
    rf"(?<=[{_UNSPACED}(\[/·-]) | (?=[{_UNSPACED})\]/·.,:;!?%-])|(?<=\d [.,:]) (?=\d)"
)


@lru_cache(maxsize=256)
def load_tokenizer(language: str, settings: TokenizerSettings) -> Tokenizer:
    normalize = load_normalizer(language, settings, False)
    split = load_splitter(language, settings, False, lambda path: Path(path).read_bytes())
    return lambda lines: split(normalize(pa.array(lines, pa.string())))


def load_splitter(
    language: str, settings: TokenizerSettings, reference: bool, read: Callable[[str], bytes]
) -> Splitter:
    """From normalized lines to words. `read` gives the content of the settings' `model`.

    With `reference`, the plain libraries are called on every line. The words are the same.
    """
    match settings.name, reference:
        case "spaces", _:
            return split_at_spaces
        case "moses", False:
            return ChunkedMoses(language)
        case "moses", True:
            return partial(_by_line, partial(tokenize_line, MosesTokenizer(language)))
        case "jieba", _:
            return partial(_by_line if reference else _by_chunk, segmenters.load_jieba())
        case "kytea", _:
            model = str(settings.model)
            return partial(_by_line, segmenters.load_kytea(read(model), model))
        case _:
            return partial(_by_line, segmenters.load_fugashi())


def _by_line(segment: segmenters.Segmenter, lines: pa.StringArray) -> Words:
    return Words.from_lists([segment(line) for line in strings(lines)])


def _by_chunk(segment: segmenters.Segmenter, lines: pa.StringArray) -> Words:
    """For a segmenter that never looks across whitespace."""
    chunks = split_at_whitespace(lines)
    return expand(chunks.lines, [segment(chunk) for chunk in strings(chunks.distinct)])


def detokenize(words: Sequence[str], language: str, settings: TokenizerSettings) -> str:
    if settings.name == "spaces":
        return " ".join(words)
    if settings.name != "moses":
        return NEEDLESS_SPACE.sub("", " ".join(words))
    # A model may put hyphen marks side by side, and sacremoses would leave every second one.
    text = re.sub(r" ?@-@ ?", "-", " ".join(words))
    return str(MosesDetokenizer(language).detokenize(text.split()))
