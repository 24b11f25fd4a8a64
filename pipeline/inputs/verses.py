"""The entry for two translations of the Bible, in USFM or with a verse on each line."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, ClassVar, Self

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.lines import decompressed
from cemat.common.streams import open_input, until_intact, verified
from cemat.pipeline.inputs.entry import Assets, BitextEntry, Encoding
from cemat.pipeline.inputs.paths import Paths, find_files, pair_files, suffix_of
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.signatures import FileKind
from cemat.pipeline.inputs.usfm import books_in, is_usfm, verses_in
from cemat.pipeline.inputs.verse_lines import verses_by_book, verses_by_line
from cemat.pipeline.inputs.verse_pairs import Passage, Verse, passages, reference
from cemat.pipeline.inputs.versification import in_one_numbering
from cemat.pipeline.inputs.whole_text import decoded, whole_content


@dataclass(frozen=True, kw_only=True)
class VersesEntry(BitextEntry):
    """An entry of two Bibles, with a row for each verse, or for each run of merged verses.

    A row's file and line are those of its first side, and its `url` names its verses.
    """

    verses: dict[str, Paths]
    encoding: Encoding = "utf-8"

    key: ClassVar[str] = "verses"

    def __post_init__(self) -> None:
        if len(self.codes) != 2:
            raise CematError(
                f"`verses:` takes two languages, and {self.name!r} has {len(self.codes)}. "
                "Write one entry per pair."
            )
        super().__post_init__()

    @property
    def asked(self) -> tuple[str, ...]:
        return tuple(self.verses)

    def for_workers(self, assets: Assets) -> Self:
        return replace(self, verses=dict.fromkeys(self.asked, ()))

    def find_sources(self, base: Path, warnings: list[str]) -> Iterable[Source]:
        sides = dict(sorted(zip(self.codes, self.verses.values(), strict=True)))
        found = {code: find_files(paths, base) for code, paths in sides.items()}
        if any(self._is_usfm(path) for paths in found.values() for path in paths):
            books = {code: self._files_by_book(paths) for code, paths in found.items()}
            pairs = self._pair_books(books, warnings)
        else:
            pairs = pair_files(sides, base)
        return [Source(paths, tuple(sides)) for paths in pairs]

    def read(self, reading: Reading) -> Iterator[Rows]:
        paths = reading.source.paths
        texts = [self._text(reading.content(side), path) for side, path in enumerate(paths)]
        if not any(map(is_usfm, texts)):
            yield from _rows(reading, None, verses_by_line(texts, paths), ())
            return
        first, second = map(_books, texts, paths)
        for book in filter(second.__contains__, first):
            sides, doubtful = in_one_numbering(book, (first[book](), second[book]()))
            if doubtful:
                reading.warnings.append(
                    f"{reading.name}: the two sides may number the verses of {book} differently. "
                    f"These chapters were left out: {', '.join(map(str, sorted(doubtful)))}."
                )
            yield from _rows(reading, book, sides, doubtful)

    def _text(self, content: IO[bytes], path: str) -> str:
        return decoded(whole_content(content, path, FileKind.USFM), path, self.encoding)

    def _fetch(self, path: str) -> str:
        def attempt() -> str:
            with verified([open_input(path)]) as (file,):
                return self._text(decompressed(file, storage.file_name(path)), path)

        return until_intact(attempt)

    def _is_usfm(self, path: str) -> bool:
        return suffix_of(path) in ("usfm", "sfm") or is_usfm(self._fetch(path))

    def _files_by_book(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the file that holds each of one side's books."""
        files: dict[str, str] = {}
        for path in paths:
            text = self._fetch(path)
            is_lines = len(paths) == 1 and not self._is_usfm(path)
            for book in verses_by_book(text, path) if is_lines else books_in(text, path):
                if files.setdefault(book, path) != path:
                    raise CematError(f"{files[book]} and {path} both hold {book}. Give only one.")
        return files

    def _pair_books(
        self, books: Mapping[str, Mapping[str, str]], warnings: list[str]
    ) -> list[tuple[str, ...]]:
        """List the pairs of files that share a book, and warn of the books that one side lacks."""
        first, second = books.values()
        pairs = [(path, second[book]) for book, path in first.items() if book in second]
        alone = {
            code: ", ".join(book for book in own if book not in first or book not in second)
            for code, own in books.items()
        }
        listed = " ".join(f"Only {code!r} has {names}." for code, names in alone.items() if names)
        if not pairs:
            raise CematError(f"the sides of {self.name!r} share no book. {listed} Check its files.")
        if listed:
            warnings.append(f"{self.name!r} has books without a partner, left out. {listed}")
        return list(dict.fromkeys(pairs))


def _books(text: str, path: str) -> dict[str, Callable[[], list[Verse]]]:
    """Return how to get each book's verses. A whole Bible's file may be read for just one book."""
    if not is_usfm(text):
        return {code: verses.copy for code, verses in verses_by_book(text, path).items()}
    return {code: partial(verses_in, book, path) for code, book in books_in(text, path).items()}


def _rows(
    reading: Reading, book: str | None, sides: Sequence[Sequence[Verse]], doubtful: Collection[int]
) -> Iterator[Rows]:
    """Yield a row for each passage that both sides have, and count the others."""
    languages = reading.source.languages
    for path, verses in zip(reading.source.paths, sides, strict=True):
        if faulty := [verse for verse in verses if verse.fault]:
            reading.warnings.append(
                f"{storage.file_name(path)}:{faulty[0].line}: {faulty[0].fault}. Mend it. "
                f"({len(faulty):,} of {len(verses):,} verses were dropped.)"
            )
    for passage in passages(*sides):
        texts, line = passage.texts, (passage.first or passage.second)[0].line
        url = book and reference(book, passage.places)
        if reason := _reason_to_drop(passage, doubtful):
            reading.drop(languages, reason, texts, line, url)
        elif max(map(len, texts)) > reading.limits.line_characters:
            reading.drop_too_long(languages, line)
        else:
            yield Rows(languages, [[text] for text in texts], [line], url=url)


def _reason_to_drop(passage: Passage, doubtful: Collection[int]) -> str | None:
    if any(chapter in doubtful for chapter, _ in passage.places):
        return "versification"
    if any(verse.fault for side in passage for verse in side):
        return "malformed"
    return None if passage.is_whole else "missing_verse"
