"""The columns about raw text that JSON Lines and Parquet share, some of them on request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from unicodedata import category, east_asian_width

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.schemas.characters import character_spans
from cemat.schemas.pairs import is_bitext
from cemat.schemas.rows import (
    SIDES,
    has_spans,
    links_from_arrow,
    links_to_arrow,
    spans_from_arrow,
    spans_of_words,
)
from cemat.schemas.shards import ShardFolder
from cemat.shards.exports.chat import check_prompt, messages, question
from cemat.shards.exports.columns import ExportBlock, Speller
from cemat.shards.reading import Row, Sentence, codec_of, read_rows, source_line, sure_links
from cemat.shards.switching import Switcher

_SAMPLED_BLOCKS = 200
# A function word is over this share of its language's words, and is seen at least so often.
_COMMON_SHARE, _COMMON_COUNT = 0.001, 5
_TERMS = pa.list_(pa.struct([("src", pa.string()), ("tgt", pa.string())]))
_MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())]))
MEANINGS = {
    "character_links": "The links as spans of characters in `src_text` and `tgt_text`",
    "switched_text": "`src_text` with some of its words translated",
    "terms": "The linked content words, as `src` and `tgt`",
    "messages": "The pair as a chat: a request to translate, and the answer",
}


def common_keys(shards: ShardFolder, language: str) -> frozenset[int]:
    """Return the keys of a language's commonest words, counted in blocks from all its corpora."""
    places = [
        (shard, number, side)
        for corpus in shards.manifest.corpora
        for side, code in zip(SIDES, corpus.languages, strict=False)
        if code == language
        for shard in corpus.shards
        for number in range(shards.block_count(shard))
    ]
    sample = [
        shards.block(shard, number)[f"{side}_keys"].flatten().to_numpy()
        for shard, number, side in places[:: -(-len(places) // _SAMPLED_BLOCKS)]
    ]
    keys, counts = np.unique(np.concatenate(sample), return_counts=True)
    is_common = (counts > _COMMON_SHARE * counts.sum()) & (counts >= _COMMON_COUNT)
    return frozenset(keys[is_common].tolist())


def has_letters(word: str) -> bool:
    """Say whether a text has two letters or more. A wide one, such as Han, counts as two."""
    letters = (character for character in word if category(character)[0] in "LM")
    return sum(1 + (east_asian_width(letter) == "W") for letter in letters) >= 2


def terms(row: Row, common: Mapping[str, frozenset[int]]) -> list[tuple[str, str]]:
    """Return the source and target text of each distinct link between two content words.

    common: each language's `common_keys`. A word that is only copied is no term.
    """
    if row.target is None:
        return []
    found = (
        (
            _content(row.source, words.source, characters.source, common),
            _content(row.target, words.target, characters.target, common),
        )
        for words, characters in zip(sure_links(row), sure_links(row, "character"), strict=True)
    )
    return list(dict.fromkeys((a, b) for a, b in found if a and b and a.casefold() != b.casefold()))


def _content(
    sentence: Sentence, words: range, characters: range, common: Mapping[str, frozenset[int]]
) -> str:
    """Return the text of some words, or nothing if they hold no content word."""
    text = (sentence.text or "")[characters.start : characters.stop]
    is_common = common[sentence.language].issuperset(sentence._keys[words.start : words.stop])
    return text if has_letters(text) and not is_common else ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Annotations:
    """What to add to each row.

    switch: the share of the source's words to code-switch, drawn by `seed`.
    into: the languages to switch into; by default any but the target's.
    prompts: for `chat`, the user's own. `seed` draws among those that fit a row.
    """

    switch: float | None = None
    seed: int = 1
    into: tuple[str, ...] = ()
    terms: bool = False
    chat: bool = False
    prompts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.into and self.switch is None:
            raise CematError("--into is for code-switching. Add a rate, as in --switch 0.15.")
        for prompt in self.prompts:
            check_prompt(prompt)

    def __bool__(self) -> bool:
        return self.switch is not None or self.terms or self.chat


def require_text(shards: ShardFolder) -> None:
    """Refuse shards that did not keep their original lines."""
    if not shards.manifest.keep_text:
        raise CematError(f"{shards.name} has no text. Prepare it with `keep_text: true`.")


class Annotator:
    """A maker of the columns in `MEANINGS`, for shards that kept their text."""

    def __init__(self, shards: ShardFolder, wanted: Annotations) -> None:
        require_text(shards)
        self._shards, self._wanted = shards, wanted
        self._common = cache(partial(common_keys, shards))

    def __call__(self, part: ExportBlock) -> dict[str, pa.Array]:
        """Return the wanted columns that apply to a block."""
        columns: dict[str, pa.Array] = {}
        if part.is_parallel:
            columns["character_links"] = character_links(part.block, self._shards)
        return columns | self._requested(part) if self._wanted else columns

    def _requested(self, part: ExportBlock) -> dict[str, pa.Array]:
        rows, wanted = read_rows(part.block, False, self._shards), self._wanted
        columns: dict[str, pa.Array] = {}
        sources = [row.source.text or "" for row in rows]
        row_terms: list[list[tuple[str, str]]] = [[] for _ in rows]
        if (rate := wanted.switch) is not None:
            switched = [
                self._switcher.code_switch(source_line(row), rate, wanted.seed, wanted.into)
                for row in rows
            ]
            columns["switched_text"] = pa.array(switched, pa.string())
            # A model is scored on real text.
            sources = switched if part.split == "train" else sources
        if wanted.terms and is_bitext(part.languages):
            common = {code: self._common(code) for code in part.languages}
            row_terms = [terms(row, common) for row in rows]
            columns["terms"] = pa.array(row_terms, _TERMS)
        if wanted.chat and part.is_parallel:
            ask = partial(question, prompts=wanted.prompts, seed=wanted.seed)
            questions = (
                ask(text, part.languages, [term for term in hints if term[0] in text])
                for text, hints in zip(sources, row_terms, strict=True)
            )
            answers = part.block["tgt_text"].to_pylist()
            columns["messages"] = pa.array(map(messages, questions, answers), _MESSAGES)
        return columns

    @cached_property
    def _switcher(self) -> Switcher:
        return Switcher(self._shards, codec_of(self._shards).join)


def character_links(block: pa.RecordBatch, shards: ShardFolder) -> pa.ListArray:
    """Return a block's `links` with spans of characters in place of spans of words."""
    links = links_from_arrow(block["links"])
    values = links.values.copy()
    for number, side in enumerate(SIDES):
        own = values[:, 2 * number : 2 * number + 2]
        own[:] = spans_of_words(_words_in_characters(block, side, shards), links.rows, own)
    return links_to_arrow(links.with_values(values))


def _words_in_characters(block: pa.RecordBatch, side: str, shards: ShardFolder) -> Ragged:
    """Return each word's span in its line: int [words, 2]. BPE's words must be found again."""
    if has_spans(block):
        return spans_from_arrow(block[f"{side}_character_spans"])
    words = Speller(shards).words(block, side).to_pylist()
    spans = list(map(character_spans, words, block[f"{side}_text"].to_pylist()))
    edges = np.array([(span.start, span.stop) for own in spans for span in own], np.int32)
    return Ragged.from_lengths(edges.reshape(-1, 2), list(map(len, spans)))
