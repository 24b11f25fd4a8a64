"""The entry for translated documents. Each is read as sentences, which the Pair step aligns."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import ClassVar, Literal, Self

from cemat.common import storage
from cemat.common.errors import CematError, require_extra
from cemat.common.settings import Proportion
from cemat.pipeline.inputs.documents.formats import (
    is_document,
    is_text,
    read_paragraphs,
    text_lines,
)
from cemat.pipeline.inputs.documents.unreadable import UnreadableDocumentError
from cemat.pipeline.inputs.entry import (
    MIN_PAIR_SCORE,
    Assets,
    CorpusEntry,
    Encoding,
    Match,
    Pairing,
)
from cemat.pipeline.inputs.paths import Paths, find_files, locate
from cemat.pipeline.inputs.reading import UNDETERMINED, Reading, Rows, Source
from cemat.schemas.pairs import Languages
from cemat.text.sentences import split_sentences


@dataclass(frozen=True, kw_only=True)
class DocumentsEntry(CorpusEntry):
    """An entry of documents in two languages, some of which translate each other.

    match: whether partners are found by their names, or by their content.
    presplit: each line is a sentence.
    min_score: the least probability of being exactly right at which a pair is kept.
    """

    documents: dict[str, Paths]
    stage: Literal["raw", "tokenized"] = "raw"
    encoding: Encoding = "utf-8"
    match: Match = "name"
    presplit: bool = False
    min_score: Proportion = MIN_PAIR_SCORE

    key: ClassVar[str] = "documents"
    is_documents: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if len(self.codes) != 2:
            raise CematError(
                f"`documents:` takes two languages, and {self.name!r} has {len(self.codes)}. "
                "Write one entry per pair."
            )
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return tuple(self.documents)

    @property
    def pairing(self) -> Pairing:
        return Pairing(self.match == "content", self.min_score, self.presplit)

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        sides = [list(dict.fromkeys(_documents(paths, base))) for paths in self.documents.values()]
        theirs = set(map(os.path.realpath, sides[1]))
        if both := [path for path in sides[0] if os.path.realpath(path) in theirs]:
            raise CematError(
                f"{both[0]} is among the documents of both languages. Keep them in two folders, "
                "or give each a pattern, as in `*_en.docx`."
            )
        if not all(is_text(path) for side in sides for path in side):
            require_extra("documents")
        both_sides = sorted(zip(self.codes, sides, strict=True))
        return [Source((path,), (code,)) for code, paths in both_sides for path in paths]

    def read(self, reading: Reading) -> Iterator[Rows]:
        """Yield a document's sentences. One that cannot be read is dropped, with a warning."""
        languages = reading.source.languages
        try:
            numbered = self.sentences(reading.files[0].read(), reading.name, languages[0])
        except UnreadableDocumentError as error:
            reading.drop(UNDETERMINED, error.reason, (), 1)
            reading.warnings.append(str(error))
        else:
            yield Rows(languages, [list(numbered.values())], list(numbered), document=0)

    def sentences(self, content: bytes, name: str, language: str) -> dict[int, str]:
        """Return a document's sentences by their lines, with a blank one after each paragraph."""
        if self.presplit:
            read = text_lines if is_text(name) else read_paragraphs
            lines = enumerate(read(content, name, self.encoding), 1)
            return {number: line for number, line in lines if line}
        numbered, lines_left = dict[int, str](), count(1)
        for paragraph in read_paragraphs(content, name, self.encoding):
            numbered |= {next(lines_left): text for text in split_sentences(paragraph, language)}
            next(lines_left)
        return numbered

    def for_workers(self, assets: Assets) -> Self:
        no_files: dict[str, Paths] = dict.fromkeys(self.documents, ())
        return replace(self, documents=no_files, match="name", min_score=0)

    def expected_languages(self, source: Source) -> list[Languages]:
        return [tuple(sorted(self.codes))]


def _documents(paths: Paths, base: Path) -> Iterator[str]:
    """List the files that are named, and the documents that a folder holds or a glob matches."""
    for pattern in [paths] if isinstance(paths, str) else paths:
        if storage.is_file(place := locate(pattern, base)):
            yield place
            continue
        if not (storage.is_url(place) or Path(place).exists() or re.search(r"[*?\[]", pattern)):
            raise CematError(f"{place} is no file or folder. Check the path.")
        is_folder = Path(place).is_dir() or (storage.is_url(place) and place.endswith("/"))
        found = _files_in(place.rstrip("/")) if is_folder else find_files(pattern, base)
        if not (documents := list(filter(is_document, found))):
            raise CematError(
                f"{place} holds no document. Those end in .txt, .docx, .odt, .html, .md or .pdf."
            )
        yield from documents


def _files_in(folder: str) -> list[str]:
    """List the files below a folder, but for those in hidden folders."""
    names = sorted(storage.files_under(folder))
    return [storage.join(folder, name) for name in names if "/." not in f"/{name}"]
