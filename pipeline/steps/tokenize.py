"""Tokenize: cut the rows that are still kept into words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from cemat.pipeline.cleaning.rules import kept_rows
from cemat.pipeline.job import Job
from cemat.pipeline.store import Store, column, once_per_worker
from cemat.pipeline.work.pending import PendingShard, read_normalized, read_reasons, read_text
from cemat.schemas.pairs import base_language
from cemat.schemas.rows import spans_to_arrow
from cemat.text.language_id import unload_identifier
from cemat.text.tokenizers.spaces import Spaces
from cemat.text.tokenizers.tokenizer import SplitLines, WordTokenizer
from cemat.text.word_spans import find_words
from cemat.text.words import Words, split_at_spaces


@dataclass(frozen=True, slots=True)
class TokenizeResult:
    """The name in the store of a shard's tokens, and the size of each side's word counts."""

    words: str
    word_bytes: tuple[int, ...]


@once_per_worker(256)
def _splitter(key: tuple[str, WordTokenizer], store: Store) -> SplitLines:
    language, tokenizer = key
    model = store.get(tokenizer.model) if tokenizer.model else b""
    return tokenizer.splitter(base_language(language), model)


def splitter(language: str, job: Job, store: Store) -> SplitLines:
    """Return the function that cuts a language's lines into words, loaded once per worker."""
    return _splitter((language, job.tokenizer(language)), store)


def tokenize(shard: PendingShard, job: Job, store: Store) -> Iterator[PendingShard]:
    """Tokenize a shard's kept rows, and yield the shard with `words` filled in.

    For a line model, words are found in the text as it was read, and their spans are stored too.
    """
    is_raw = shard.corpus.stage == "raw"
    if job.alignment.statistical:
        unload_identifier()  # No later step needs it, and the aligner needs as much memory again.

    def cut() -> TokenizeResult:
        rows, words = kept_rows(read_reasons(shard, store)), {}
        for (side, language), lines in zip(shard.sides, read_normalized(shard, store), strict=True):
            split = splitter(language, job, store) if is_raw else split_at_spaces
            words[side] = split(lines.take(rows))
        name = store.put_table({side: tokens.to_arrow() for side, tokens in words.items()})
        return TokenizeResult(name, tuple(map(count_bytes, words.values())))

    def find() -> TokenizeResult:
        text = read_text(shard, store).take(kept_rows(read_reasons(shard, store)))
        columns, sizes = dict[str, pa.Array](), []
        for side, language in shard.sides:
            at_spaces = not is_raw or isinstance(job.tokenizer(language), Spaces)
            located = find_words(column(text, side), language, at_spaces)
            columns |= {
                side: located.words.to_arrow(),
                f"{side}_spans": spans_to_arrow(located.spans),
            }
            sizes.append(2 * count_bytes(located.words))
        return TokenizeResult(store.put_table(columns), tuple(sizes))

    tokenizers = [(code, job.tokenizer(code)) for code in shard.corpus.languages if is_raw]
    inputs = shard.chunks[0].text, shard.normalized, shard.reasons, shard.over_cap, tokenizers
    step, compute = ("find_words", find) if job.vocabulary.cuts_lines else ("tokenize", cut)
    done = store.cached(step, TokenizeResult, inputs, compute)
    yield replace(shard, words=done.words, word_bytes=done.word_bytes)


def count_bytes(words: Words) -> int:
    """Return the size of a text's table of word counts."""
    text_bytes: int = pc.sum(pc.binary_length(words.distinct), min_count=0).as_py()
    return text_bytes + 16 * len(words.distinct)
