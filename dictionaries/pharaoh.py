"""Links in the Pharaoh format: `i-j` joins source word i to target word j."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.common.integer_map import sorted_distinct
from cemat.common.ragged import Array, Ragged
from cemat.schemas.rows import Origin

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


def pharaoh_lines(pairs: Ragged) -> pa.StringArray:
    """Write each row's word pairs [n, 2] as a line."""
    i, j = pairs.values.T
    encoded = pa.array(i.astype(np.int64) << 32 | j).dictionary_encode()
    links = pa.array([f"{n >> 32}-{n & 0xFFFFFFFF}" for n in encoded.dictionary.to_pylist()], "str")
    return pc.binary_join(pairs.to_arrow(links.take(encoded.indices)), " ")


def parse_links(line: str, words: tuple[int, ...], languages: tuple[str, ...]) -> list[list[int]]:
    """Parse a line of Pharaoh links into [i, j] pairs, refusing any outside the sentences.

    words, languages: the length and the language of each of the two sentences.
    """
    links = []
    for field in line.split():
        if not (match := _LINK.fullmatch(field)):
            raise CematError(f"{field[:40]!r} is not a link. Write them as in `0-0 1-2 2-1`.")
        links.append([int(match[1]), int(match[2])])
        if links[-1][0] >= words[0] or links[-1][1] >= words[1]:
            raise CematError(
                f"the link {field} lies outside its sentences, of {words[0]} words in "
                f"{languages[0]} and {words[1]} in {languages[1]}. A link counts words, not "
                f"subwords, from 0, and has {languages[0]} first, as `parallel:` does."
            )
    return links


def links_of_pairs(pairs: Ragged) -> Ragged:
    """Convert each row's word pairs [n, 2] to links, in the fields of `rows.LINK`.

    Adjacent words are merged into spans.
    """
    rows, (i, j) = pairs.rows, pairs.values.astype(np.int64).T
    # An unused number after the last word keeps the runs of different words and rows apart.
    width = int(pairs.values.max(initial=0)) + 2
    source, first, end = _runs(sorted_distinct((rows * width + i) * width + j), width)
    spans, numbers = np.unique(
        np.column_stack([source // width, first, end]), axis=0, return_inverse=True
    )
    span, start, stop = _runs(np.sort(numbers.ravel() * width + source % width), width)
    row, order = spans[span, 0], np.lexsort((spans[span, 1], start, spans[span, 0]))
    links = np.column_stack([start, stop, spans[span, 1:], np.full(len(span), Origin.GIVEN)])
    return Ragged.from_rows(links[order], row[order], len(pairs))


def _runs(codes: Array, width: int) -> tuple[Array, Array, Array]:
    """Find the runs of adjacent words, and return the group, start and end of each.

    codes: `group * width + word`, sorted.
    """
    starts = np.flatnonzero(np.diff(codes, prepend=-2) != 1)
    group, first = np.divmod(codes[starts], width)
    return group, first, first + np.diff(starts, append=len(codes))
