"""Reading shards from Python, with neither Beam nor torch."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, product
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError, require_extra, suggest
from cemat.common.ragged import Ragged
from cemat.schemas.characters import character_spans
from cemat.schemas.lexicon import word_cases, word_keys
from cemat.schemas.manifest import Split
from cemat.schemas.rows import (
    SCORES,
    SIDES,
    Origin,
    are_sure,
    link_confidences,
    links_from_arrow,
    swap_sides,
)
from cemat.schemas.shards import ShardFolder
from cemat.schemas.spelled import SpelledSentence, read_spelled
from cemat.shards.remote import load_shards
from cemat.shards.selection import Selected, check_split, select
from cemat.shards.switching import SourceLine, Switcher

if TYPE_CHECKING:
    from cemat.text.codec import Codec

Level = Literal["word", "subword", "character"]


@dataclass(frozen=True)
class Sentence:
    """One side of a row. `text` is the original line, or None if the shards have no text."""

    language: str
    text: str | None
    ids: list[int]
    _spelled: SpelledSentence = field(repr=False)
    _keys: list[int] = field(repr=False)
    _cases: list[int] = field(repr=False)

    @property
    def words(self) -> list[str]:
        """The words as the tokenizer wrote them: in NFC, and from Moses with its escapes."""
        return self._spelled.words

    @property
    def subwords(self) -> list[str]:
        """The text of each id. In BPE it has `@@` unless it ends a word, and `<unk>` is spelled."""
        return self._spelled.subwords

    def spans(self, level: Level) -> list[range]:
        """Return each word's span at a level: in `words`, in `subwords` and `ids`, or in `text`."""
        if level == "character":
            if self.text is None:
                raise CematError("These shards have no text. Prepare them with `keep_text: true`.")
            return self._spelled.character_spans or character_spans(self.words, self.text)
        if level not in ("word", "subword"):
            raise CematError(f"{level!r} is no level. {suggest(level, get_args(Level))}")
        if level == "subword":
            return self._spelled.subword_spans
        return [range(number, number + 1) for number in range(len(self.words))]


@dataclass(frozen=True, slots=True)
class Link:
    """A span of the source, the span of the target that translates it, and the evidence for it.

    confidence: from 0 to 1, if the aligner was statistical.
    """

    source: range
    target: range
    origin: str
    confidence: float | None = None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Every source position paired with every target position, as in the Pharaoh format."""
        return list(product(self.source, self.target))


@dataclass(frozen=True)
class Row:
    """A sentence pair or a monolingual sentence, with where it came from.

    A monolingual row has no `target` and no links. `scores` has those that the row was given.
    """

    source: Sentence
    target: Sentence | None
    corpus: str
    file: str
    line: int
    url: str | None
    document: int | None
    _links: list[list[int]] = field(repr=False)
    _sure: list[bool] | None = field(default=None, repr=False)
    scores: dict[str, float] = field(default_factory=dict, kw_only=True)

    def links(self, level: Level = "word") -> list[Link]:
        """Return the row's links in source order. `level` says what their spans count."""
        source, target = (side.spans(level) for side in (self.source, self.target or self.source))
        return [
            Link(
                range(source[i].start, source[i_end - 1].stop),
                range(target[j].start, target[j_end - 1].stop),
                Origin(origin).name.lower(),
                percent[0] / 100 if percent else None,
            )
            for i, i_end, j, j_end, origin, *percent in self._links
        ]


def sure_links(row: Row, level: Level = "word") -> list[Link]:
    """Return the links that code-switching and terms may use: of a statistical aligner's, some."""
    return row.links(level) if row._sure is None else list(compress(row.links(level), row._sure))


def read_rows(block: pa.RecordBatch, swap: bool, shards: ShardFolder) -> list[Row]:
    """Convert a block to `Row` objects, with source and target exchanged if `swap` is set."""
    block = swap_sides(block) if swap else block
    names = [side for side in SIDES if f"{side}_ids" in block.column_names]
    sources, *targets = (_sentences(block, side, shards) for side in names)
    links = _link_columns(block) if targets else [[[]] * len(block)]
    places = (block[name].to_pylist() for name in ("corpus", "file", "line", "url", "document"))
    rows = list(map(Row, sources, targets[0] if targets else [None] * len(block), *places, *links))
    for row, own in zip(
        rows, block[SCORES].to_pylist() if SCORES in block.column_names else (), strict=False
    ):
        row.scores.update((name, score) for name, score in own.items() if score is not None)
    return rows


def _link_columns(block: pa.RecordBatch) -> list[list[Any]]:
    """Return each row's links and, if they end in confidences, which of them are sure."""
    links = links_from_arrow(block["links"])
    if (percent := link_confidences(block)) is None:
        return [links.tolist()]
    columns = np.column_stack([links.values, percent]), are_sure(links, percent)
    return [links.with_values(values).tolist() for values in columns]


def _sentences(block: pa.RecordBatch, side: str, shards: ShardFolder) -> list[Sentence]:
    languages, ids = (block[f"{side}_{name}"].to_pylist() for name in ("lang", "ids"))
    texts = block[f"{side}_text"].to_pylist() if shards.manifest.keep_text else [None] * len(block)
    keys, cases = (Ragged.from_arrow(block[f"{side}_{n}"]).tolist() for n in ("keys", "cases"))
    spelled = read_spelled(block, side, shards.vocabulary)
    return list(map(Sentence, languages, texts, ids, spelled, keys, cases))


def source_line(row: Row) -> SourceLine:
    """Return a row's source for code-switching. In a translation, only a linked word may switch."""
    source = row.source
    spans = source.spans("character")
    words: Sequence[int] = range(len(spans))
    target = None
    if row.target and row.target.language != source.language:
        target = row.target.language
        words = sorted({link.source.start for link in sure_links(row) if len(link.source) == 1})
    keys, cases = source._keys, source._cases
    return SourceLine(source.text or "", source.language, spans, keys, cases, words, target)


def codec_of(shards: ShardFolder) -> "Codec":
    """Load what turns the shards' pieces into text. This needs the `text` extra."""
    require_extra("text")
    from cemat.text.codec import load_codec

    return load_codec(shards.text_folder)


class _Rows(Sequence[Row]):
    """Rows in input order. They are read a block at a time, so going in order is quickest."""

    def __init__(self, shards: ShardFolder, corpora: Sequence[Selected]) -> None:
        self._shards = shards
        self._parts = [(shard, c.swap) for c in corpora for shard in c.corpus.shards]
        self._starts = list(accumulate((shard.rows for shard, _ in self._parts), initial=0))
        self._last: tuple[tuple[int, int], pa.RecordBatch] | None = None

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        part = bisect_right(self._starts, number := range(len(self))[index]) - 1
        block, place = divmod(number - self._starts[part], self._shards.manifest.block_rows)
        shard, swap = self._parts[part]
        if not (last := self._last) or last[0] != (part, block):
            last = self._last = (part, block), self._shards.block(shard, block)
        return read_rows(last[1].slice(place, 1), swap, self._shards)[0]

    def __iter__(self) -> Iterator[Row]:
        for shard, swap in self._parts:
            for block in self._shards.blocks(shard):
                yield from read_rows(block, swap, self._shards)


class Shards:
    """A folder of Arrow or WebDataset shards, by its path or URL."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._files = load_shards(place)

    def pairs(self, split: Split = "train") -> list[str]:
        """List the split's pairs, such as `de-en`, and its monolingual languages."""
        check_split(split)
        return sorted({corpus.pair for corpus in self._files.corpora(split)})

    def rows(self, split: Split = "train", pairs: str | Sequence[str] = ()) -> Sequence[Row]:
        """Return the rows of a split, as a sequence that reads them on demand.

        pairs: single languages, and directions such as `en-de`, source first; by default all.
        """
        return _Rows(self._files, select(self._files, split, pairs))

    @cached_property
    def symbols(self) -> list[str]:
        """Each id's text, as in `Sentence.subwords`. Two ids may look alike."""
        return [symbol.marked for symbol in self._files.vocabulary.symbols]

    @cached_property
    def special_ids(self) -> dict[str, int]:
        """The ids of `<s>`, `<pad>`, `</s>`, `<unk>`, `<mask>` and the tags, such as `[de]`.

        A given tokenizer's special tokens are also there under their own names.
        """
        vocabulary = self._files.vocabulary
        own = {s.text: i for i, s in enumerate(vocabulary.symbols) if s.kind != "piece"}
        names = "<s>", "<pad>", "</s>", "<unk>", "<mask>"
        return own | dict(zip(names, vocabulary.roles, strict=True))

    def words(self, ids: Sequence[int]) -> list[str]:
        """Decode one row of ids into words, without tags, padding, end marks or negative labels."""
        tokens = self._tokens(ids)
        if not self._files.vocabulary.cuts_lines:
            return tokens
        from cemat.text.word_spans import words_of

        # A special token stays one word.
        shown = (self._files.vocabulary.texts[i] for i in self._files.vocabulary.roles[-2:])
        parts = re.split(f"({'|'.join(map(re.escape, shown))})", self._codec.join(tokens, ""))
        return [
            w for n, part in enumerate(parts) for w in ([part] if n % 2 else words_of(part, ""))
        ]

    def text(self, ids: Sequence[int], language: str) -> str:
        """Decode one row of ids into the text that it stands for. This needs the `text` extra."""
        return self._codec.join(self._tokens(ids), self._code(language))

    def translations(self, word: str, language: str) -> dict[str, list[str]]:
        """Return the lexicon's translations of a word of the corpora, by language."""
        words = [unicodedata.normalize("NFC", " ".join(word.split()))]
        key, case = int(word_keys(words)[0]), int(word_cases(words)[0])
        return self._switcher.translations(key, case, self._code(language))

    def code_switch(
        self, row: Row, rate: float = 0.15, seed: int = 1, into: str | Sequence[str] = ()
    ) -> str:
        """Return a row's source line with up to `rate` of its words replaced by translations.

        into: the languages to draw from; by default all but the target's.

        The same line and seed give the same draw.
        """
        names = into.replace(",", " ").split() if isinstance(into, str) else into
        return self._switcher.code_switch(
            source_line(row), rate, seed, list(map(self._code, names))
        )

    def _code(self, language: str) -> str:
        """Return the shards' own code for a language."""
        known = self._codec.tokenizers
        from cemat.text.variants import language_among

        if (code := language_among(language, known)) not in known:
            raise CematError(f"These shards have {', '.join(known)}, not {code}.")
        return code

    @cached_property
    def _switcher(self) -> Switcher:
        return Switcher(self._files, self._codec.join)

    @cached_property
    def _codec(self) -> "Codec":
        return codec_of(self._files)

    def _tokens(self, ids: Sequence[int]) -> list[str]:
        vocabulary, numbers = self._files.vocabulary, np.asarray(ids, np.int64)
        if numbers.ndim != 1 or (numbers >= len(vocabulary)).any():
            raise CematError(f"Give one row of ids below {len(vocabulary):,}.")
        numbers = numbers[numbers >= 0]
        roles = vocabulary.roles
        is_shown = vocabulary.is_piece[numbers] | np.isin(numbers, [roles.unk, roles.mask])
        return vocabulary.tokens(numbers[is_shown].tolist())
