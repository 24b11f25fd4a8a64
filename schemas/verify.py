"""Checking a folder of shards against its manifest and against the format's rules."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa

from cemat.common.errors import CematError
from cemat.common.files import checksum
from cemat.common.ragged import Ragged
from cemat.schemas.manifest import Corpus
from cemat.schemas.rows import (
    CONFIDENCES,
    SCORES,
    SIDES,
    Origin,
    links_from_arrow,
    shard_schema,
    spans_from_arrow,
    times_linked,
)
from cemat.schemas.shards import ShardFolder
from cemat.schemas.tars import TAR
from cemat.schemas.vocabulary import Vocabulary


def find_faults(shards: ShardFolder) -> list[str]:
    """Check a folder of shards, and return one message for each fault.

    Contents are examined only once every checksum is right.
    """
    try:
        return list(_file_faults(shards)) or list(_content_faults(shards))
    except CematError as error:
        return [str(error)]


def _file_faults(shards: ShardFolder) -> Iterator[str]:
    listed = shards.manifest.checksums
    for name, expected in listed.items():
        path = shards.file(name)
        if not path.is_file():
            yield f"{path}: missing"
        elif checksum(path) != expected:
            yield f"{path}: its checksum is not the manifest's"
    for split, suffix in product(("train", "valid", "test"), (".arrow", TAR)):
        for path in sorted(shards.folder.glob(f"{split}/*/*{suffix}")):
            if path.relative_to(shards.folder).as_posix() not in listed:
                yield f"{path}: not in the manifest"


def _content_faults(shards: ShardFolder) -> Iterator[str]:
    if not shards.vocabulary.is_piece[shards.lexicon.spellings.values].all():
        yield "the lexicon holds a special id"
    for corpus in shards.manifest.corpora:
        if corpus.read != corpus.kept + sum(corpus.dropped.values()):
            yield f"corpus {corpus.name}: read is not kept + dropped"
        for shard in corpus.shards:
            blocks = shards.blocks(shard)
            faults = {fault for block in blocks for fault in _block_faults(block, corpus, shards)}
            yield from (f"{shards.folder / shard.path}: {fault}" for fault in sorted(faults))


def _block_faults(block: pa.RecordBatch, corpus: Corpus, shards: ShardFolder) -> Iterator[str]:
    sides, keep_text = len(corpus.languages), shards.manifest.keep_text
    is_scored = SCORES in block.column_names and pa.types.is_struct(block[SCORES].type)
    scores = block[SCORES].type.names if is_scored else []
    has = shards.vocabulary.cuts_lines, CONFIDENCES in block.column_names
    if not block.schema.equals(shard_schema(sides, keep_text, *has, scores)):
        yield "its columns are not a shard's"
        return
    for side in SIDES[: len(corpus.languages)]:
        yield from _side_faults(block, side, shards.vocabulary)
    if len(corpus.languages) == 2:
        yield from _link_faults(block, bool(corpus.taken_from))


def _side_faults(block: pa.RecordBatch, side: str, vocabulary: Vocabulary) -> Iterator[str]:
    ids, lengths, keys, cases = (
        Ragged.from_arrow(block[f"{side}_{name}"])
        for name in ("ids", "word_lengths", "keys", "cases")
    )
    unk, least = vocabulary.roles.unk, 0 if vocabulary.cuts_lines else 1
    if not np.isin(ids.values, [unk, *np.flatnonzero(vocabulary.is_piece)]).all():
        yield f"{side}_ids holds a special id, or one outside the vocabulary"
    # A line model may make pieces of a line that has no word, such as one of a no-break space.
    is_uncovered = (lengths.sums() != ids.lengths) & (lengths.lengths + least > 0)
    if is_uncovered.any() or (lengths.values < least).any():
        yield f"{side}_word_lengths does not cover {side}_ids"
    if (keys.lengths != lengths.lengths).any() or (cases.lengths != lengths.lengths).any():
        yield f"{side}_keys or {side}_cases does not have one value per word"
    unknown = block[f"{side}_unknown"].value_lengths().to_numpy()
    if (ids.with_values(ids.values == unk).sums() != unknown).any():
        yield f"{side}_unknown does not have one spelling per <unk>"
    for name in ("subword_spans", "character_spans") if vocabulary.cuts_lines else ():
        spans = spans_from_arrow(block[f"{side}_{name}"])
        start, end = spans.values.T
        most = ids.lengths[spans.rows] if name == "subword_spans" else end
        if (spans.lengths != keys.lengths).any() or (
            (start < 0) | (start > end) | (end > most)
        ).any():
            yield f"{side}_{name} does not have one span per word, inside its sentence"


def _link_faults(block: pa.RecordBatch, is_carried: bool) -> Iterator[str]:
    links = links_from_arrow(block["links"])
    if (links.values[:, -1] >= len(Origin)).any():
        yield "a link has no known origin"
    if is_statistical := CONFIDENCES in block.column_names:
        percent = Ragged.from_arrow(block[CONFIDENCES])
        if (percent.lengths != links.lengths).any() or (percent.values > 100).any():
            yield f"{CONFIDENCES} does not have one percentage per link"
    # Only the dictionary aligner's links never share words, until they are carried to other words.
    own = links.filter((links.values[:, -1] != Origin.GIVEN) & (not (is_statistical or is_carried)))
    for number, side in enumerate(SIDES):
        words = Ragged.from_arrow(block[f"{side}_word_lengths"])
        start, end = links.values[:, 2 * number : 2 * number + 2].T
        if not ((start >= 0) & (start < end) & (end <= words.lengths[links.rows])).all():
            yield f"a link lies outside its {side} sentence"
        elif (times_linked(own, number, words) > 1).any():
            yield f"two links share a {side} word"
