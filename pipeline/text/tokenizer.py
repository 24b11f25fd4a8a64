"""One language's way from raw lines to words, and back."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer

from cemat.pipeline.text import normalize, segmenters
from cemat.pipeline.text.moses import ChunkedMoses, tokenize_line
from cemat.pipeline.text.words import Words, expand, split_at_spaces, split_at_whitespace
from cemat.schemas.text_setup import TokenizerSettings

Tokenizer = Callable[[Sequence[str]], Words]

# Kana, Han, and their own punctuation: no space belongs on either side of these.
_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_NEEDLESS_SPACE = re.compile(
    rf"(?<=[{_UNSPACED}(\[/·-]) | (?=[{_UNSPACED})\]/·.,:;!?%-])|(?<=\d [.,:]) (?=\d)"
)


def split_tokenized(lines: Sequence[str]) -> Words:
    """The words of text that the user has tokenized."""
    return split_at_spaces([normalize.clean_tokenized(line) for line in lines])


@lru_cache(maxsize=256)
def load_tokenizer(
    language: str, settings: TokenizerSettings, reference: bool = False
) -> Tokenizer:
    """With `reference`, the plain libraries are called on every line. The words are the same."""
    if settings.name == "spaces":
        return split_tokenized
    split = _splitter(language, settings, reference)
    punctuation = (_plain_normalizer if reference else normalize.punctuation_normalizer)(language)

    def tokenize(lines: Sequence[str]) -> Words:
        lines = punctuation([normalize.clean_raw(line) for line in lines])
        if settings.strip_diacritics:
            lines = [normalize.strip_diacritics(line) for line in lines]
        return split(lines)

    return tokenize


def _plain_normalizer(language: str) -> Callable[[list[str]], list[str]]:
    normalizer = MosesPunctNormalizer(language)
    return lambda lines: [normalizer.normalize(line) for line in lines]


def _splitter(language: str, settings: TokenizerSettings, reference: bool) -> Tokenizer:
    match settings.name, reference:
        case "moses", False:
            return ChunkedMoses(language)
        case "moses", True:
            return partial(_by_line, partial(tokenize_line, MosesTokenizer(language)))
        case "jieba", _:
            return partial(_by_line if reference else _by_chunk, segmenters.load_jieba())
        case "kytea", _:
            return partial(_by_line, segmenters.load_kytea(Path(str(settings.model))))
        case _:
            return partial(_by_line, segmenters.load_fugashi())


def _by_line(segment: segmenters.Segmenter, lines: Sequence[str]) -> Words:
    return Words.from_lists([segment(line) for line in lines])


def _by_chunk(segment: segmenters.Segmenter, lines: Sequence[str]) -> Words:
    """For a segmenter that never looks across whitespace."""
    chunks = split_at_whitespace(lines)
    return expand(chunks.lines, [segment(chunk) for chunk in chunks.distinct.to_pylist()])


def detokenize(words: Sequence[str], language: str, settings: TokenizerSettings) -> str:
    if settings.name == "spaces":
        return " ".join(words)
    if settings.name != "moses":
        return _NEEDLESS_SPACE.sub("", " ".join(words))
    # A model may put hyphen marks side by side, and sacremoses would leave every second one.
    text = re.sub(r" ?@-@ ?", "-", " ".join(words))
    return str(MosesDetokenizer(language).detokenize(text.split()))
