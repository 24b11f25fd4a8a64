"""Learning joint BPE from word counts."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice

import numpy as np

from cemat.common.ragged import Array
from cemat.text.bpe.codes import END, Codes, Merge
from cemat.text.bpe.cut_text import CutText, Pair

# A longer word adds its characters to the vocabulary, but no merges.
MAX_LEARNED_WORD = 1_000
_MIN_COUNT = 2
_INVERTED = bytes(range(255, -1, -1))
# The text's pairs are counted in so many parts, which bounds the memory of the sort.
_PARTS = 16


def language_weights(sentences: Mapping[str, int], temperature: float) -> dict[str, float]:
    """Return the factor by which temperature sampling scales each language's word counts.

    A language of n sentences gets a share in proportion to n ** (1 / temperature). The largest
    language keeps its counts and the others are scaled up, so no word is lost.
    """
    largest = max(sentences.values())
    return {code: (largest / n) ** (1 - 1 / temperature) for code, n in sentences.items()}


def learn_bpe(counts: Mapping[str, int], merges: int) -> Codes:
    """Learn the merges that subword-nmt would from these word counts.

    The commonest pair comes first, and a tie goes to the last in string order.
    """
    text = CutText(([*word[:-1], word[-1] + END] for word in counts), counts.values())
    return Codes(tuple(islice(best_merges(text, lambda _: True), merges)))


def best_merges(text: CutText, is_allowed: Callable[[Merge], bool]) -> Iterator[Merge]:
    """Yield the allowed merges, best first, applying each to `text` before choosing the next.

    Most pairs are too rare ever to be merged, so only those that reach a floor are queued. When
    none is left, the floor is lowered and the text is counted again.
    """
    floor = max(int(text.counts.sum()) // 64, _MIN_COUNT + 1)
    while floor > _MIN_COUNT:
        floor = max(floor // 4, _MIN_COUNT)
        queue = _PairQueue(text, floor)
        while best := queue.pop():
            pair, places = best
            if is_allowed(merge := (text.symbols[pair[0]], text.symbols[pair[1]])):
                yield merge
                queue.add(text.merge(pair, places))


class _PairQueue:
    """The pairs of a text that occur at least `floor` times, with their places, best first.

    A pair's count only falls once it is queued, so it is corrected when it reaches the top.
    """

    def __init__(self, text: CutText, floor: int) -> None:
        self._text, self._floor = text, floor
        self._heap: list[tuple[int, bytes, bytes, Pair]] = []
        self._places: dict[Pair, Array] = {}
        self._descending = cache(lambda n: text.symbols[n].encode().translate(_INVERTED) + b"\xff")
        for part in range(_PARTS):
            if len(places := text.places(part, _PARTS)):
                self.add(places)

    def add(self, places: Array) -> None:
        """Queue the pairs at these places, which must include every place of each such pair."""
        pairs = self._text.pairs_at(places)
        order = pairs.argsort()
        pairs, places = pairs.take(order), places.take(order)
        bounds = np.concatenate([[True], pairs[1:] != pairs[:-1], [True]]).nonzero()[0]
        counts = np.add.reduceat(self._text.weights(places), bounds[:-1])
        for group in (counts >= self._floor).nonzero()[0].tolist():
            start, end = bounds.item(group), bounds.item(group + 1)
            if (pair := divmod(pairs.item(start), 2**32))[1]:
                self._push(pair, counts.item(group), places[start:end].astype(np.int32))

    def _push(self, pair: Pair, count: int, places: Array) -> None:
        self._places[pair] = places
        entry = -count, self._descending(pair[0]), self._descending(pair[1]), pair
        heapq.heappush(self._heap, entry)

    def pop(self) -> tuple[Pair, Array] | None:
        """Remove the best pair and return it with its places, or None if the queue is empty."""
        while self._heap:
            negative_count, _, _, pair = heapq.heappop(self._heap)
            if (listed := self._places.pop(pair, None)) is None:
                continue
            places = self._text.still_holding(pair, listed.astype(np.int64))
            count = int(self._text.weights(places).sum())
            if count == -negative_count:
                return pair, places
            if count >= self._floor:
                self._push(pair, count, places.astype(np.int32))
        return None
