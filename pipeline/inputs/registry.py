"""The table of input formats, by the key that holds an entry's files."""

from typing import Annotated

from cemat.common.settings import chosen_by_key
from cemat.pipeline.inputs.crawl import CrawlEntry
from cemat.pipeline.inputs.csv import CsvEntry
from cemat.pipeline.inputs.documents.entry import DocumentsEntry
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.jsonl import JsonlEntry
from cemat.pipeline.inputs.opus import OpusEntry
from cemat.pipeline.inputs.parquet import ParquetEntry
from cemat.pipeline.inputs.pc32 import Pc32Entry
from cemat.pipeline.inputs.po import PoEntry
from cemat.pipeline.inputs.shard_sets import ShardsEntry
from cemat.pipeline.inputs.text_files import MonolingualEntry, PairedEntry, ParallelEntry
from cemat.pipeline.inputs.tmx import TmxEntry
from cemat.pipeline.inputs.tsv import TsvEntry
from cemat.pipeline.inputs.verses import VersesEntry
from cemat.pipeline.inputs.xliff import XliffEntry
from cemat.pipeline.inputs.xlsx import XlsxEntry

INPUT_FORMATS: dict[str, type[CorpusEntry]] = {
    kind.key: kind
    for kind in (
        ParallelEntry,
        MonolingualEntry,
        PairedEntry,
        Pc32Entry,
        TsvEntry,
        CsvEntry,
        XlsxEntry,
        JsonlEntry,
        ParquetEntry,
        TmxEntry,
        XliffEntry,
        PoEntry,
        OpusEntry,
        VersesEntry,
        DocumentsEntry,
        CrawlEntry,
        ShardsEntry,
    )
}
AnyEntry = Annotated[CorpusEntry, chosen_by_key(INPUT_FORMATS)]
