"""Each direction's links, and the ways of Koehn et al. (2003) to combine the two."""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.model import Posteriors
from cemat.schemas.pairs import Method

# How many of its two words must be unlinked for the final step to add a link. Three is never.
_FREE_WORDS = {"grow-diag": 3, "grow-diag-final": 1, "grow-diag-final-and": 2}


def symmetrized(batch: Bitext, found: Posteriors, method: Method) -> Array:
    """Return the cells that are links by any method but `confident`."""
    heights, widths = (side.lengths for side in batch.lines)
    forward, reverse = _likeliest(heights, widths, found.forward, found.backward)
    if method in _FREE_WORDS:
        return np.flatnonzero(_grow(heights, widths, forward, reverse, _FREE_WORDS[method]))
    plain = {"forward": forward, "reverse": reverse, "intersect": forward & reverse}
    return np.flatnonzero(plain.get(method, forward | reverse))


@compiled
def _likeliest(heights: Array, widths: Array, forward: Array, backward: Array) -> Array:
    """Link each word, in its own direction, to its likeliest partner, unless none is likelier."""
    links, start = np.zeros((2, len(forward)), np.bool_), 0
    for row in range(len(heights)):
        height, width = heights[row], widths[row]
        end = start + height * width
        for j in range(width if height else 0):
            column = forward[start + j : end : width]
            links[0, start + j + column.argmax() * width] = column.max() > 1 - column.sum()
        for i in range(height if width else 0):
            line = backward[start + i * width : start + (i + 1) * width]
            links[1, start + i * width + line.argmax()] = line.max() > 1 - line.sum()
        start = end
    return links


@compiled
def _grow(heights: Array, widths: Array, forward: Array, reverse: Array, free_words: int) -> Array:
    links, start = forward & reverse, 0
    for row in range(len(heights)):
        shape, end = (heights[row], widths[row]), start + heights[row] * widths[row]
        ways = forward[start:end].reshape(shape), reverse[start:end].reshape(shape)
        grow_diag_final(links[start:end].reshape(shape), ways[0], ways[1], free_words)
        start = end
    return links


@compiled
def grow_diag_final(links: Array, forward: Array, reverse: Array, free_words: int) -> None:
    """Add to one row's `links` [i, j] those of either direction that touch them and a free word.

    Finally, add any of each direction in turn that have at least `free_words`.
    """
    height, width = links.shape
    is_free, ours, theirs = np.ones(height + width, np.int64), [0][:0], [0][:0]
    for i in range(height):
        for j in range(width):
            if links[i, j]:
                is_free[i] = is_free[height + j] = 0
            elif forward[i, j] or reverse[i, j]:
                ours.append(i)
                theirs.append(j)
    has_grown = True
    while has_grown:
        has_grown = False
        for i, j in zip(ours, theirs):  # noqa: B905
            around = links[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2]
            if is_free[i] + is_free[height + j] and around.any():
                links[i, j] = has_grown = True
                is_free[i] = is_free[height + j] = 0
    for way in (forward, reverse):
        for i, j in zip(ours, theirs):  # noqa: B905
            if way[i, j] and is_free[i] + is_free[height + j] >= free_words:
                links[i, j], is_free[i], is_free[height + j] = True, 0, 0
