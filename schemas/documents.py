"""`documents.arrow`: which documents were matched, and where in them each pair is."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cemat.common.files import check_version
from cemat.common.tables import open_table

DOCUMENTS_FILE, FORMAT_VERSION = "documents.arrow", 1
# The name of a pair's score in the shards.
PAIR_SCORE = "pairing"
# Why a document gives no pairs, and why a pair is dropped.
NO_PARTNER, UNSURE = "no_partner", "unsure"
_VERSION = "cemat.format_version"
_PLACE = pa.struct({"src": pa.list_(pa.int32()), "tgt": pa.list_(pa.int32())})
SCHEMA = pa.schema(
    {
        "corpus": pa.string(),
        "languages": pa.list_(pa.string()),
        "paths": pa.list_(pa.string()),
        "sentences": pa.list_(pa.int32()),
        "paired": pa.list_(pa.int32()),
        "fault": pa.string(),
        "pairs": pa.list_(_PLACE),
    },
    {_VERSION: str(FORMAT_VERSION)},
)


class DocumentRecord(NamedTuple):
    """Two documents that were matched, or one that was not. Each list has an item for each.

    sentences, paired: how many sentences it has, and how many are in the pairs that were kept.
    fault: why a single document has no pairs: `NO_PARTNER`, or why it could not be read.
    pairs: the numbers of each pair's sentences, from 0, under `src` and `tgt`.
    """

    corpus: str
    languages: list[str]
    paths: list[str]
    sentences: list[int]
    paired: list[int]
    fault: str | None
    pairs: list[dict[str, list[int]]]

    @property
    def share(self) -> float:
        """The yield: the share of the sentences that are in pairs."""
        return sum(self.paired) / max(sum(self.sentences), 1)


def records_table(records: Iterable[DocumentRecord]) -> pa.Table:
    return pa.Table.from_pylist([record._asdict() for record in records], SCHEMA)


def yields(table: pa.Table) -> Iterator[DocumentRecord]:
    """Yield a table's records without their pairs."""
    for batch in table.drop_columns("pairs").to_batches():
        yield from (DocumentRecord(**row, pairs=[]) for row in batch.to_pylist())


def read_documents(path: Path) -> pa.Table:
    table = open_table(path.read_bytes()).read_all()
    check_version(path, int(table.schema.metadata[_VERSION.encode()]), FORMAT_VERSION)
    return table
