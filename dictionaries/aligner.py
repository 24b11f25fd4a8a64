"""`cemat.Aligner`: the statistical aligner, on anyone's sentence pairs."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, count, pairwise, repeat
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa

from cemat.common import storage
from cemat.common.errors import CematError, suggest
from cemat.common.files import json_bytes, parse_json
from cemat.common.ragged import Array
from cemat.common.streams import read_intact
from cemat.common.tables import open_table, table_bytes
from cemat.common.threads import cores, in_threads
from cemat.dictionaries.aligned_pair import AlignedChunk, AlignedPair
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.muse import WordList
from cemat.dictionaries.pair_texts import Pair, Spool, characters, in_chunks, side_words
from cemat.dictionaries.pharaoh import pharaoh_lines
from cemat.dictionaries.statistical.aligner import align
from cemat.dictionaries.statistical.bitext import Bitext, batches
from cemat.dictionaries.statistical.counts import Counts
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.saved import saved_aligners
from cemat.dictionaries.statistical.support import support
from cemat.dictionaries.statistical.training import (
    ROUNDS,
    by_rank,
    is_short,
    online_round,
    sampled,
    train,
)
from cemat.dictionaries.word_pairs import WordPairs
from cemat.schemas.aligner_file import SETTINGS_VERSION, aligner_file, settings_file
from cemat.schemas.pairs import Method, pair_name
from cemat.schemas.rows import Origin
from cemat.text.languages import canonical_code
from cemat.text.variants import language_among
from cemat.text.words import Words, strings

Place = str | os.PathLike[str]
_OPPOSITE: dict[Method, Method] = {"forward": "reverse", "reverse": "forward"}


class Aligner:
    """A word aligner for one language pair. Make one with `learn` or `load`."""

    _counts: Counts

    def __init__(
        self, source: str, target: str, tokenized: bool, dictionary: Iterable[Pair]
    ) -> None:
        self.source, self.target, self.tokenized = source, target, tokenized
        # A model has its languages in alphabetical order, as shards do.
        self._step = 1 if source <= target else -1
        self._languages = (source, target)[:: self._step]
        listed = dictionary.items() if isinstance(dictionary, Mapping) else dictionary
        pairs = (pair[:: self._step] for pair in listed if characters(pair))
        spaced = ([" ".join(text.split()) for text in pair] for pair in pairs)
        self._entries = [entry for entry in spaced if all(entry)]

    @classmethod
    def learn(
        cls,
        pairs: Iterable[Pair],
        source: str,
        target: str,
        *,
        tokenized: bool = False,
        dictionary: Iterable[Pair] = (),
        threads: int | None = None,
    ) -> Self:
        """Learn from pairs of texts, or from an even sample of 300,000 of them.

        tokenized: the words are what spaces part.
        dictionary: pairs of words or phrases that translate each other, or a mapping.
        """
        self = cls(canonical_code(source), canonical_code(target), tokenized, dictionary)
        spool, threads = pairs if isinstance(pairs, Spool) else Spool(pairs), threads or cores()
        sample = partial(self._sample, spool)
        if not (first := list(sample(0, ROUNDS[0]))):
            raise CematError("There is no pair to learn from, with 1 to 150 words on each side.")
        own = list(self._batches(by_rank(first)))
        del first
        self._counts = train(own, threads=threads)
        del own
        for low, high in pairwise(ROUNDS):
            if len(spool) > low:
                new = chain.from_iterable(self._batches(words) for words, _ in sample(low, high))
                self._counts = online_round(self._counts, new, threads)
        return self

    @classmethod
    def load(cls, place: Place, source: str, target: str) -> Self:
        """Open what `save` wrote, or shards with a statistical aligner, by path or URL."""
        counts, source, target = saved_counts(folder := os.fspath(place), source, target)
        self = cls(source, target, False, ())
        if storage.is_file(path := storage.join(folder, settings_file(pair_name(self._languages)))):
            settings = parse_json(read_intact(path), path, SETTINGS_VERSION)
            self.tokenized, self._entries = settings["tokenized"], settings["dictionary"]
        self._counts = counts
        return self

    def save(self, folder: Place) -> None:
        """Write the model and its dictionary to a folder, which may hold those of other pairs."""
        check_unsaved(folder := os.fspath(folder), self.source, self.target)
        pair = pair_name(self._languages)
        settings = {"tokenized": self.tokenized, "dictionary": self._entries}
        content = json_bytes(SETTINGS_VERSION, settings)
        storage.write_bytes(storage.join(folder, settings_file(pair)), content)
        content = table_bytes(self._counts.to_arrow())
        storage.write_bytes(storage.join(folder, aligner_file(pair)), content)

    def align(
        self,
        pairs: Iterable[Pair],
        *,
        tokenized: bool | None = None,
        method: Method = "confident",
        scored: bool = False,
        threads: int | None = None,
    ) -> Iterator[AlignedPair]:
        """Yield one result for each pair, in order. It depends on that pair and the model alone.

        tokenized: by default, as in the text that the model learned from.
        method: how the links of the two directions are combined.
        scored: give each pair a score, which runs the model over it twice more.
        """
        if method not in get_args(Method):
            raise CematError(f"There is no method {method!r}. {suggest(method, get_args(Method))}")
        method = method if self._step == 1 else _OPPOSITE.get(method, method)
        tokenized = self.tokenized if tokenized is None else tokenized
        work = partial(self._aligned, self._model, tokenized, method, scored)
        return chain.from_iterable(in_threads(work, in_chunks(pairs), threads or cores()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("_model", "_known")}

    @cached_property
    def _model(self) -> AlignmentModel:
        return AlignmentModel(self._counts)

    @cached_property
    def _known(self) -> EntryIndex:
        ours, theirs = (pa.array([entry[n] for entry in self._entries], "str") for n in (0, 1))
        listed = [WordList(self._languages, (ours, theirs), origin=Origin.WORD_LIST)]
        pairs = WordPairs(listed if self._entries else [], lambda _, words: words)
        return EntryIndex.of(pairs.entries(*self._languages))

    def _words(self, chunk: pa.RecordBatch, tokenized: bool) -> list[Words]:
        """Return each side's words, in the model's order."""
        sides = zip(chunk.columns[:: self._step], self._languages, strict=True)
        return [side_words(lines, code, tokenized) for lines, code in sides]

    def _batches(self, words: Sequence[Words]) -> Iterator[Bitext]:
        return batches(words, self._languages, self._known)

    def _sample(self, spool: Spool, low: int, high: int) -> Iterator[tuple[list[Words], Array]]:
        """Yield, chunk by chunk, each side's words in the rows of these ranks, and the ranks."""
        for chunk, ranks in _sampled_chunks(spool, low, high):
            sides = self._words(chunk, self.tokenized)
            if len(rows := np.flatnonzero(is_short(sides))):
                yield [side.take(rows) for side in sides], ranks[rows]

    def _aligned(
        self,
        model: AlignmentModel,
        tokenized: bool,
        method: Method,
        scored: bool,
        chunk: pa.RecordBatch,
    ) -> Iterator[AlignedPair]:
        sides = self._words(chunk, tokenized)
        own = list(self._batches(sides)) if scored else []
        links = align(model, own or self._batches(sides), method)
        values = links.values[:, [*(0, 2)[:: self._step], -1]]
        if self._step == -1:
            values = values[(links.rows << 32 | values[:, 0]).argsort(kind="stable")]
        scores: list[float | None] = [None] * len(chunk)
        if scored:
            has_cells = np.concatenate([np.diff(batch.cells) > 0 for batch in own])
            scores = (support(model, own) * has_cells).astype(float).round(4).tolist()
        lines = pharaoh_lines(links.with_values(values[:, :2]))
        lengths = np.stack([side.lines.lengths for side in sides])
        whole = AlignedChunk(
            chunk, (self.source, self.target), tokenized, lengths, links.with_values(values)
        )
        texts = map(strings, (*chunk.columns, lines))
        return map(AlignedPair, *texts, scores, repeat(whole), count())


def _sampled_chunks(spool: Spool, low: int, high: int) -> Iterator[tuple[pa.RecordBatch, Array]]:
    """Yield the rows of these ranks, and the ranks, in chunks about as large as the spool's."""
    first, texts, ranks = 0, [], []
    for chunk in spool.chunks():
        rows, own_ranks = sampled(first, len(chunk), len(spool), low, high)
        first += len(chunk)
        texts.append(chunk.take(rows))
        ranks.append(own_ranks)
        if sum(part.nbytes for part in texts) >= chunk.nbytes / 2 or first == len(spool):
            yield pa.concat_batches(texts), np.concatenate(ranks)
            texts, ranks = [], []


def saved_counts(folder: str, source: str, target: str) -> tuple[Counts, str, str]:
    """Read the counts of a saved aligner, and return them with its names for the languages."""
    saved = saved_aligners(folder)
    known = {code for pair in saved for code in pair.split("-")}
    source, target = (language_among(code, known) for code in (source, target))
    if (pair := pair_name(tuple(sorted((source, target))))) not in saved:
        raise CematError(f"{folder} has no aligner for {pair}. {suggest(pair, saved)}")
    return Counts.from_arrow(open_table(saved[pair]()).read_all()), source, target


def check_unsaved(folder: str, source: str, target: str) -> None:
    """Refuse a folder that cannot take an aligner of these languages without losing one."""
    name = aligner_file(pair_name(tuple(sorted(map(canonical_code, (source, target))))))
    if storage.is_file(folder) or storage.is_file(storage.join(folder, name)):
        raise CematError(f"{folder} is a file, or holds {name} already. Save to a new folder.")
    storage.check_writable(folder)
