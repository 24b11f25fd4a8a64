"""Documents made from true sentence pairs, with sentences dropped, joined and added."""

import random
from dataclasses import dataclass, field


@dataclass
class MadePair:
    """Two documents' sentences, and the numbers of those that translate each other."""

    sentences: tuple[list, list] = field(default_factory=lambda: ([], []))
    gold: list = field(default_factory=list)

    def add(self, source, target):
        starts = [len(side) for side in self.sentences]
        for side, new in zip(self.sentences, (source, target), strict=True):
            side.extend(new)
        if source and target:
            sides = zip(starts, self.sentences, strict=True)
            self.gold.append([list(range(start, len(side))) for start, side in sides])


def made_documents(pairs, size, seed=1, dropped=0.06, joined=0.1, added=0.01):
    """Cut pairs into documents of about `size` pairs, and damage them.

    dropped: the share of pairs that lose one side.
    joined: the share that are joined to the next pair on one side.
    added: the chance, at each pair, of a run of 1 to 8 sentences that only one side has.
    """
    rng, rest, documents = random.Random(seed), [p for p in pairs if all(p)][::-1], []
    while rest:
        document, end = MadePair(), max(len(rest) - rng.randint(size // 2, size * 3 // 2), 0)
        while len(rest) > end:
            draw, side = rng.random(), rng.randrange(2)
            count = 2 if draw < joined else rng.randint(1, 8) if draw > 1 - added else 1
            taken = [rest.pop() for _ in range(min(count, len(rest)))]
            sides = [list(texts) for texts in zip(*taken, strict=True)]
            if draw < joined:
                sides[side] = [" ".join(sides[side])]
            elif draw > 1 - added - dropped:
                sides[side] = []
            document.add(*sides)
        documents.append(document)
    return documents
