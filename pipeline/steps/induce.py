"""Inducing a dictionary for each language pair that the recipe asks for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cemat.dictionaries.induce import LONGEST_ROW, Tokens, induce_entries
from cemat.pipeline.job import Job
from cemat.pipeline.steps.slabs import Slab, read_words
from cemat.pipeline.store import Store
from cemat.pipeline.text.words import Words
from cemat.schemas.ragged import Ragged

# Past either limit, an even sample of a pair's training data stands for all of it.
_MAX_ROWS, _MAX_SLABS = 300_000, 100


@dataclass(frozen=True, slots=True)
class Induced:
    content: str


def group_by_pair(slabs: Sequence[Slab], job: Job, store: Store) -> list[list[Slab]]:
    groups = defaultdict(list)
    for slab in slabs:
        groups[slab.corpus.languages].append(slab)
    return [groups[languages] for languages in sorted(groups)]


def induce_dictionary(slabs: list[Slab], job: Job, store: Store) -> list[Slab]:
    """The same slabs, each naming the dictionary. Only training data is counted."""
    languages = slabs[0].corpus.languages
    train = [slab for slab in slabs if slab.corpus.split == "train"]
    if not train or not job.induces(languages):
        return slabs
    sample = train[:: -(-len(train) // _MAX_SLABS)]
    step = -(-sum(slab.rows for slab in sample) // _MAX_ROWS)

    def induce() -> Induced:
        sides = zip(*(_sample(slab, step, store) for slab in sample), strict=True)
        entries = induce_entries(*map(_joined, languages, sides))
        return Induced(store.put("".join(f"{a}\t{b}\n" for a, b in entries).encode()))

    done = store.remember(Induced, ([b.words for b in sample], step, languages), induce)
    return [replace(slab, induced=done.content) for slab in slabs]


def _sample(slab: Slab, step: int, store: Store) -> list[Words]:
    sides = [side.whole() for side in read_words(slab, store)]
    rows = np.flatnonzero(np.maximum(*(side.lines.lengths for side in sides)) <= LONGEST_ROW)
    return [side.take(rows[::step]) for side in sides]


def _joined(language: str, parts: Sequence[Words]) -> Tokens:
    starts = np.cumsum([0, *(len(part.distinct) for part in parts)])
    lines = Ragged.concatenate(
        [p.lines.with_values(p.lines.values + n) for p, n in zip(parts, starts, strict=False)]
    )
    words = pa.concat_arrays([part.distinct for part in parts]).dictionary_encode()
    return Tokens(
        language, words.dictionary, lines.with_values(words.indices.to_numpy()[lines.values])
    )
