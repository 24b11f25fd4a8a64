import numpy as np


def made_up(rows, seed):
    """Two languages that share no spelling. One swaps two neighbours in each line."""
    rng = np.random.default_rng(0)
    ours, theirs = (
        ["".join(rng.choice(list(letters), 6)) for _ in range(80)]
        for letters in ("bdfgaei", "kmnptou")
    )
    rng, en, tr, gold = np.random.default_rng(seed), [], [], set()
    for row in range(rows):
        words = rng.choice(80, rng.integers(4, 10), replace=False)
        order = list(range(len(words)))
        at = rng.integers(len(words) - 1)
        order[at : at + 2] = order[at + 1], order[at]
        en.append(" ".join(ours[word] for word in words))
        tr.append(" ".join(theirs[words[i]] for i in order))
        gold |= {(row, i, j) for j, i in enumerate(order)}
    return {"en": en, "tr": tr}, gold, set(zip(ours, theirs, strict=True))
