"""The Arrow schema of a shard, and its links and spans as arrays."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array, Ragged

# Version 2 is written for a line model alone, and adds the columns of spans. Version 3, with or
# without those, is written only where there are confidences or scores.
FORMAT_VERSION = 3
CONFIDENCES, SCORES = "link_confidences", "scores"
# From this confidence up, in percent, links that share no word have a precision of 0.95.
SURE = 90
SIDES = ("src", "tgt")

LINK = pa.struct(
    [(f"{side}_{edge}", pa.int32()) for side in SIDES for edge in ("start", "end")]
    + [("origin", pa.uint8())]
)
ORIGIN = LINK.get_field_index("origin")
_SIDE_COLUMNS = {
    "lang": pa.string(),
    "text": pa.string(),
    "ids": pa.list_(pa.int32()),
    "word_lengths": pa.list_(pa.int32()),
    "keys": pa.list_(pa.int64()),
    "cases": pa.list_(pa.uint8()),
    "unknown": pa.list_(pa.string()),
}
SPAN = pa.struct([("start", pa.int32()), ("end", pa.int32())])
_SPAN_COLUMNS = {
    "character_spans": pa.list_(SPAN),
    "subword_spans": pa.list_(SPAN),
    "words": pa.list_(pa.string()),
}
_PROVENANCE = {
    "corpus": pa.string(),
    "file": pa.string(),
    "line": pa.int64(),
    "url": pa.string(),
    "document": pa.int64(),
}


class Origin(IntEnum):
    """The evidence behind a link. The first four are lists of word pairs."""

    DICTIONARY = 0
    PIVOT = 1
    WORD_LIST = 2
    INDUCED = 3
    STEM = 4
    SAME_SPELLING = 5
    COGNATE = 6
    GIVEN = 7
    STATISTICAL = 8


def count_origins(origins: Array) -> dict[str, int]:
    """Count origins by their lower-case names, leaving out those that do not occur."""
    counts = enumerate(np.bincount(origins).tolist())
    return {Origin(number).name.lower(): count for number, count in counts if count}


def shard_schema(
    sides: int,
    keep_text: bool,
    has_spans: bool = False,
    has_confidences: bool = False,
    scores: Sequence[str] = (),
) -> pa.Schema:
    """Return the Arrow schema of a shard with one side or two.

    has_spans: its subwords are a line model's. It then has either its text or its words.
    has_confidences: its links are a statistical aligner's.
    scores: the names of its rows' scores.
    """
    fields = [
        (f"{side}_{name}", kind)
        for side in SIDES[:sides]
        for name, kind in (_SIDE_COLUMNS | (_SPAN_COLUMNS if has_spans else {})).items()
        if name != ("words" if keep_text else "text")
    ]
    links = [("links", pa.list_(LINK))] if sides == 2 else []
    links += [(CONFIDENCES, pa.list_(pa.uint8()))] if has_confidences else []
    links += [(SCORES, pa.struct(dict.fromkeys(scores, pa.float32())))] if scores else []
    version = FORMAT_VERSION if has_confidences or scores else 1 + has_spans
    metadata = {"cemat.format_version": str(version)}
    return pa.schema([*fields, *links, *_PROVENANCE.items()], metadata)


def links_to_arrow(links: Ragged) -> pa.ListArray:
    """Convert links to a shard's `links` column.

    links: for each row, an integer array [links, 5] in the order of `LINK`'s fields.
    """
    columns = [pa.array(links.values[:, i], field.type) for i, field in enumerate(LINK)]
    return links.to_arrow(pa.StructArray.from_arrays(columns, fields=list(LINK)))


def links_from_arrow(column: pa.ListArray) -> Ragged:
    """Convert a shard's `links` column to an integer array [links, 5] for each row."""
    fields = [field.to_numpy() for field in column.flatten().flatten()]
    return Ragged.from_lengths(np.stack(fields, axis=1), column.value_lengths().to_numpy())


def link_spans(links: Ragged, swap: bool) -> Ragged:
    """Return each link's source span and then its target span, or the reverse with `swap`."""
    return links.with_values(links.values[:, [2, 3, 0, 1] if swap else [0, 1, 2, 3]])


def spans_to_arrow(spans: Ragged) -> pa.ListArray:
    """Convert each row's spans, an integer array [words, 2], to a column of spans."""
    edges = [pa.array(edge, pa.int32()) for edge in spans.values.T]
    return spans.to_arrow(pa.StructArray.from_arrays(edges, fields=list(SPAN)))


def spans_from_arrow(column: pa.ListArray) -> Ragged:
    """Convert a column of spans to an integer array [words, 2] for each row."""
    return links_from_arrow(column)


def has_spans(block: pa.RecordBatch) -> bool:
    """Say whether a block has the columns of spans, as those of a line model do."""
    return f"{SIDES[0]}_subword_spans" in block.column_names


def words_in_subwords(block: pa.RecordBatch, side: str) -> Ragged:
    """Return the span of each word of a side among its row's subwords: int [words, 2]."""
    if has_spans(block):
        return spans_from_arrow(block[f"{side}_subword_spans"])
    lengths = Ragged.from_arrow(block[f"{side}_word_lengths"])
    bounds = np.append(0, lengths.values.cumsum())
    ends = bounds[1:] - bounds[lengths.offsets[:-1]].repeat(lengths.lengths)
    return lengths.with_values(np.stack([ends - lengths.values, ends], 1))


def spans_of_words(words: Ragged, rows: Array, spans: Array) -> Array:
    """Convert spans of words [n, 2] to spans of what `words` has each word's span in.

    rows: each span's row.
    """
    first, end = spans.T + words.offsets[rows]
    return np.stack([words.values[first, 0], words.values[end - 1, 1]], 1)


def swap_sides(block: pa.RecordBatch) -> pa.RecordBatch:
    """Return a block with its source and target swapped, in its columns and in its links."""
    links, other = links_from_arrow(block["links"]), dict(zip(SIDES, SIDES[::-1], strict=True))
    spans = links.values[:, [2, 3, 0, 1, 4]]
    order = np.lexsort((spans[:, 2], spans[:, 0], links.rows))
    columns = {name: block[other.get(name[:3], name[:3]) + name[3:]] for name in block.column_names}
    columns["links"] = links_to_arrow(links.with_values(spans[order]))
    if (percent := link_confidences(block)) is not None:
        columns[CONFIDENCES] = links.with_values(percent[order]).to_arrow()
    return pa.record_batch(columns, block.schema)


def link_confidences(block: pa.RecordBatch) -> Array | None:
    """Return the confidence in percent of each link of a block, if its aligner gave any."""
    return block[CONFIDENCES].flatten().to_numpy() if CONFIDENCES in block.column_names else None


def keep_links(block: pa.RecordBatch, is_kept: Array) -> pa.RecordBatch:
    """Return a block that has confidences with only some of its links."""
    kept = links_from_arrow(block["links"]).filter(is_kept)
    columns = {name: block[name] for name in block.column_names}
    for name in ("links", CONFIDENCES):
        columns[name] = kept.to_arrow(block[name].flatten().filter(is_kept))
    return pa.record_batch(columns, block.schema)


def are_unshared(links: Ragged) -> Array:
    """Say of each link whether no other covers any of its words."""
    is_alone = np.ones(len(links.values), bool)
    for spans in (links.values[:, :2], links.values[:, 2:4]):
        lengths = np.zeros(len(links), np.int64)
        np.maximum.at(lengths, links.rows, spans[:, 1])
        start, end = spans.T + (lengths.cumsum() - lengths)[links.rows]
        edges = (np.bincount(edge, minlength=lengths.sum() + 1) for edge in (start, end))
        shared = np.append(0, (np.subtract(*edges).cumsum() > 1).cumsum())
        is_alone &= shared[start] == shared[end]
    return is_alone


def are_sure(links: Ragged, percent: Array) -> Array:
    """Say of each link whether it is confident and shares no word, and so is fit to switch."""
    is_sure: Array = (percent >= SURE) & are_unshared(links)
    return is_sure


def times_linked(links: Ragged, side: int, words: Ragged) -> Array:
    """Count the links that cover each of the `words` of one side (0 source, 1 target)."""
    start, end = links.values[:, 2 * side : 2 * side + 2].T + words.offsets[links.rows]
    edges = (np.bincount(edge, minlength=len(words.values) + 1) for edge in (start, end))
    times: Array = np.subtract(*edges).cumsum()[:-1]
    return times
