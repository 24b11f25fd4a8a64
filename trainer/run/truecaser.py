"""Learning the usual case of words, by which a translator reads capitals and titles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.schemas.cases import CaseTable, usual_cases
from cemat.schemas.manifest import Corpus
from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.trainer.data.streams import Stream

# All languages share this many blocks. Each reads a few corpora, so that few shards are fetched.
_BLOCKS, _LEAST_BLOCKS, _CORPORA = 200, 10, 2


def learn_cases(shards: ShardFolder, streams: Sequence[Stream]) -> CaseTable:
    """Count the cases of each source language's words, at the start of its largest corpora."""
    corpora = defaultdict[str, list[Corpus]](list)
    for stream in sorted(streams, key=lambda stream: -stream.corpus.kept * stream.corpus.weight):
        for language in {source for source, _ in stream.directions} & {*stream.corpus.languages}:
            corpora[language].append(stream.corpus)
    share, cases = max(_BLOCKS // max(len(corpora), 1), _LEAST_BLOCKS), {}
    for language, largest in corpora.items():
        most = share // len(largest := largest[:_CORPORA])
        parts = [part for c in largest for part in islice(_inner_words(shards, c, language), most)]
        cases[language] = usual_cases(*map(np.concatenate, zip(*parts, strict=True)))
    return CaseTable(cases)


def _inner_words(shards: ShardFolder, corpus: Corpus, language: str) -> Iterator[list[Array]]:
    """Yield for each block the keys and the cases of the words that are not first in their row."""
    side = SIDES[corpus.languages.index(language)]
    for block in shards.blocks(*corpus.shards):
        columns = (Ragged.from_arrow(block[f"{side}_{name}"]) for name in ("keys", "cases"))
        yield [column.values[column.positions > 0] for column in columns]
