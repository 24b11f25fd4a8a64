"""Which corpora a run reads, in which directions, and how often."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cemat.schemas.errors import CematError
from cemat.schemas.manifest import Corpus, Split
from cemat.schemas.ragged import Array
from cemat.schemas.shards import Shards

Direction = tuple[str, str]
# The paper's.
TEMPERATURE = 1 / 0.7


@dataclass(frozen=True, slots=True)
class Stream:
    corpus: Corpus
    directions: tuple[Direction, ...]


def parse_direction(name: str) -> Direction:
    match name.strip().lower().split("-"):
        case [source, target] if source and target:
            return source, target
        case _:
            raise CematError(f"{name!r} is not a direction. Write source-target, as in en-de.")


def select_streams(
    shards: Shards, split: Split, pairs: Sequence[str], *, bilingual: bool, monolingual: bool
) -> list[Stream]:
    """The corpora of a split. `pairs`, if any, keeps only those directions and languages."""
    wanted = {parse_direction(name) for name in pairs}
    wanted |= {(language, language) for direction in wanted for language in direction}
    streams = []
    for corpus in shards.corpora(split):
        first, last = corpus.languages[0], corpus.languages[-1]
        both = dict.fromkeys([(first, last), (last, first)])
        directions = tuple(direction for direction in both if direction in wanted or not pairs)
        if directions and (monolingual if len(corpus.languages) == 1 else bilingual):
            streams.append(Stream(corpus, directions))
    return streams


def check_pairs(shards: Shards, pairs: Sequence[str]) -> None:
    streams = select_streams(shards, "train", (), bilingual=True, monolingual=True)
    available = {"-".join(direction) for stream in streams for direction in stream.directions}
    for name in ("-".join(parse_direction(name)) for name in pairs):
        if name not in available:
            raise CematError(
                f"{shards.name} has no training data for {name}. "
                f"It has: {', '.join(sorted(available)) or 'none'}. Change --pairs."
            )


def temperature_shares(sizes: Sequence[int], temperature: float) -> Array:
    """Corpus i with n_i rows is read in proportion to n_i ** (1 / temperature)."""
    weights = np.array(sizes, np.float64) ** (1 / temperature)
    shares: Array = weights / weights.sum()
    return shares
