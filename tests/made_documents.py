"""Translated documents in two made-up languages, which share no word and no script."""

import random

_RNG = random.Random(5)
WORDS = [
    (
        "".join(_RNG.choices("abdeiklmnorstu", k=size)),
        "".join(_RNG.choices("αβγδεζηθλξπρσφψω", k=size)),
    )
    for size in (_RNG.randint(3, 8) for _ in range(1_500))
]
_SHARES = [1 / (rank + 5) for rank in range(len(WORDS))]


def translated(count, seed):
    """Sentence pairs of many lengths."""
    rng = random.Random(seed)
    rows = (rng.choices(WORDS, _SHARES, k=rng.randint(4, 22)) for _ in range(count))
    return [[" ".join(side).capitalize() + "." for side in zip(*row, strict=True)] for row in rows]


def damaged(count, seed):
    """Two documents with sentences joined and left out, and their groups' numbers."""
    rng, rest, sides, gold = random.Random(seed), translated(count, seed), ([], []), set()
    while rest:
        draw, side = rng.random(), rng.randrange(2)
        taken = [rest.pop() for _ in range(min(len(rest), 3 if draw < 0.03 else 1 + (draw < 0.15)))]
        new = [list(texts) for texts in zip(*taken, strict=True)]
        joined = " ".join(new[side]).replace(". ", ", ")
        new[side] = [] if draw > 0.95 else [joined]
        if all(new):
            gold.add(
                tuple((*range(len(s), len(s) + len(n)),) for s, n in zip(sides, new, strict=True))
            )
        for own, texts in zip(sides, new, strict=True):
            own += texts
    return sides, gold
