"""Moving the links that rows bring from earlier shards onto the words that this job cut."""

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged
from cemat.pipeline.inputs.stored_rows import CARRIED_LINKS
from cemat.pipeline.store import Store, column
from cemat.pipeline.work.pending import PendingShard
from cemat.schemas.characters import spans_in_lines
from cemat.schemas.rows import CONFIDENCES, LINK, links_from_arrow, spans_from_arrow
from cemat.text.words import Words, strings


def carried_links(shard: PendingShard, text: pa.Table, store: Store) -> Ragged:
    """Return the links of a shard's remaining rows, given the `text` of those.

    They are in the fields of `LINK`, each followed by its confidence if it has one.
    """
    links = links_from_arrow(column(text, CARRIED_LINKS))
    if CONFIDENCES in text.column_names:
        percent = column(text, CONFIDENCES).flatten().to_numpy()
        links = links.with_values(np.column_stack([links.values, percent]))
    table = store.get_table(shard.words)

    def word_spans(side: str) -> Ragged:
        words = Words.from_arrow(column(table, side))
        if shard.corpus.stage != "raw":
            return words.lines.with_values(words.lines.positions[:, None] + [0, 1])
        if f"{side}_spans" in table.column_names:
            return spans_from_arrow(column(table, f"{side}_spans"))
        return spans_in_lines(words.tolist(), strings(column(text, side)))

    return onto_words(links, *(word_spans(side) for side, _ in shard.sides))


def onto_words(links: Ragged, source: Ragged, target: Ragged) -> Ragged:
    """Turn links between spans of characters into links between the words that those touch.

    A link that touches no word on one side is left out. Of those that become the same, the most
    confident stays.

    source, target: each word's span of characters, int [words, 2].
    """
    rows, values = links.rows, links.values.copy()
    values[:, 0:2] = _words_touched(source, rows, values[:, 0:2])
    values[:, 2:4] = _words_touched(target, rows, values[:, 2:4])
    spans = np.column_stack([rows, values[:, [0, 2, 1, 3]]])
    order = np.lexsort((*-values[:, len(LINK) :].T, *spans.T[::-1]))
    values, spans = values[order], spans[order]
    is_first = np.diff(spans, axis=0, prepend=-1).any(axis=1)
    has_words = (values[:, 0] < values[:, 1]) & (values[:, 2] < values[:, 3])
    return links.with_values(values).filter(is_first & has_words)


def _words_touched(words: Ragged, rows: Array, spans: Array) -> Array:
    """Return the span of the words that overlap each span of characters [n, 2] in its row."""
    starts, ends = np.maximum.accumulate(_on_one_scale(words.values, words.rows)).T
    start, end = _on_one_scale(spans, rows).T
    touched = np.stack([ends.searchsorted(start, "right"), starts.searchsorted(end, "left")])
    in_rows: Array = (touched - words.offsets[rows]).T
    return in_rows


def _on_one_scale(spans: Array, rows: Array) -> Array:
    """Put the spans of all rows on one ascending scale, with room between any two characters.

    An empty span takes that room. A word has one if normalizing moved it, as Moses does a quote.
    """
    is_empty = spans[:, 0] == spans[:, 1]
    scaled: Array = (rows << 32)[:, None] + 2 * spans + np.column_stack([~is_empty, is_empty])
    return scaled
