"""Which corpora a run reads, in which directions, and how often."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cemat.common.errors import CematError
from cemat.common.ragged import Array
from cemat.schemas.manifest import Corpus, Split
from cemat.schemas.pairs import Direction, parse_direction
from cemat.schemas.shards import ShardFolder

# What an objective trains on.
# all: sentence pairs, and each monolingual sentence as the pair (X, X).
# pairs: sentence pairs alone.
# sentences: (X, X) for monolingual text and for each side of a pair.
# unpaired: monolingual text alone, under another language's source tag; it validates on pairs.
Reads = Literal["all", "pairs", "sentences", "unpaired"]
SampleBy = Literal["pair", "corpus"]
# The paper's sampling temperature.
TEMPERATURE = 1 / 0.7


@dataclass(frozen=True, slots=True)
class Stream:
    """A corpus, together with the directions in which a run reads it."""

    corpus: Corpus
    directions: tuple[Direction, ...]


def _directions(corpus: Corpus, reads: Reads, monolingual: list[str]) -> list[Direction]:
    """Return the directions in which an objective that `reads` this way can use a corpus."""
    first, last = corpus.languages[0], corpus.languages[-1]
    if len(corpus.languages) == 1:
        sources = [code for code in monolingual if code != last] if reads == "unpaired" else [last]
        return [(code, last) for code in sources if reads != "pairs"]
    if reads == "sentences":
        return [] if corpus.direction else [(first, first), (last, last)]
    both = (
        [parse_direction(corpus.direction)] if corpus.direction else [(first, last), (last, first)]
    )
    return both if reads != "unpaired" or corpus.split != "train" else []


def select_streams(
    shards: ShardFolder,
    split: Split,
    pairs: Sequence[str] = (),
    reads: Reads = "all",
    *,
    bilingual: bool = True,
    monolingual: bool = True,
) -> list[Stream]:
    """Return the streams of a split that an objective can read.

    If `pairs` is not empty, only its directions and their languages are kept.
    """
    asked = {parse_direction(name) for name in pairs}
    languages = {(language, language) for direction in asked for language in direction}
    alone = sorted({c.pair for c in shards.corpora(split) if len(c.languages) == 1})
    streams = []
    for corpus in shards.corpora(split):
        is_alone = len(corpus.languages) == 1
        wanted = asked | languages if is_alone or reads == "sentences" else asked
        offered = dict.fromkeys(_directions(corpus, reads, alone if split == "train" else []))
        directions = tuple(direction for direction in offered if direction in wanted or not pairs)
        if directions and (monolingual if is_alone else bilingual):
            streams.append(Stream(corpus, directions))
    return streams


def directions_of(streams: Iterable[Stream]) -> list[str]:
    """Return the streams' distinct directions as sorted names, such as `de-en`."""
    return sorted({"-".join(direction) for stream in streams for direction in stream.directions})


def check_pairs(shards: ShardFolder, pairs: Sequence[str], reads: Reads) -> None:
    """Raise an error if one of `pairs` has no training data that the objective can read."""
    available = directions_of(select_streams(shards, "train", (), reads))
    for direction in map(parse_direction, pairs):
        needed = [(code, code) for code in direction] if reads == "sentences" else [direction]
        if missing := [name for name in map("-".join, needed) if name not in available]:
            raise CematError(
                f"{shards.name} has no training data for {missing[0]}. For this objective it has: "
                f"{', '.join(available) or 'none'}. Change --pairs."
            )


def sampling_probabilities(
    corpora: Sequence[Corpus], temperature: float = TEMPERATURE, by: SampleBy = "pair"
) -> Array:
    """Return each corpus's share of the rows that are drawn.

    A corpus's size is its rows times its weight. A pair, or a language alone, is drawn in
    proportion to the size of all its corpora ** (1 / temperature), and those share that by size.

    by: with `corpus`, each counts as a pair of its own.
    """
    sizes = np.array([corpus.kept * corpus.weight for corpus in corpora], np.float64)
    names = [corpus.pair if by == "pair" else number for number, corpus in enumerate(corpora)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    groups = np.array([numbers[name] for name in names], int)
    totals = np.bincount(groups, sizes)
    tempered = totals ** (1 / temperature)
    shares: Array = (tempered / tempered.sum())[groups] * (sizes / totals[groups])
    return shares


def heaviest(corpora: Sequence[Corpus]) -> list[bool]:
    """Say which corpora have at least half the greatest weight of their pair's."""
    most = {c.pair: c.weight for c in sorted(corpora, key=lambda corpus: corpus.weight)}
    return [2 * corpus.weight >= most[corpus.pair] for corpus in corpora]


def final_probabilities(corpora: Sequence[Corpus], shares: Array) -> Array:
    """Give each pair's whole share to its `heaviest` corpora."""
    pairs = np.unique([corpus.pair for corpus in corpora], return_inverse=True)[1]
    kept = shares * heaviest(corpora)
    final: Array = kept * (np.bincount(pairs, shares) / np.bincount(pairs, kept))[pairs]
    return final
