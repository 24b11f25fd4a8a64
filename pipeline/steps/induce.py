"""Inducing a dictionary for each language pair that the recipe asks for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cemat.dictionaries.induce import LONGEST_ROW, Tokens, induce_entries
from cemat.pipeline.job import Job
from cemat.pipeline.steps.blocks import Block, read_words
from cemat.pipeline.store import Store
from cemat.pipeline.text.words import Words
from cemat.schemas.ragged import Ragged

# Past either limit, an even sample of a pair's training data stands for all of it.
_MAX_ROWS, _MAX_BLOCKS = 300_000, 100


@dataclass(frozen=True, slots=True)
class Induced:
    content: str


def group_by_pair(blocks: Sequence[Block], job: Job, store: Store) -> list[list[Block]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[block.corpus.languages].append(block)
    return [groups[languages] for languages in sorted(groups)]


def induce_dictionary(blocks: list[Block], job: Job, store: Store) -> list[Block]:
    """The same blocks, each naming the dictionary. Only training data is counted."""
    languages = blocks[0].corpus.languages
    train = [block for block in blocks if block.corpus.split == "train"]
    if not train or not job.induces(languages):
        return blocks
    sample = train[:: -(-len(train) // _MAX_BLOCKS)]
    step = -(-sum(block.rows for block in sample) // _MAX_ROWS)

    def induce() -> Induced:
        sides = zip(*(_sample(block, step, store) for block in sample), strict=True)
        entries = induce_entries(*map(_joined, languages, sides))
        return Induced(store.put("".join(f"{a}\t{b}\n" for a, b in entries).encode()))

    done = store.remember(Induced, ([b.words for b in sample], step, languages), induce)
    return [replace(block, induced=done.content) for block in blocks]


def _sample(block: Block, step: int, store: Store) -> list[Words]:
    sides = [side.whole() for side in read_words(block, store)]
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
