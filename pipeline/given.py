"""The small files that a recipe brings: codes, ids, tokenizer models, dictionaries, blocklists.

They are read and checked once, at the start, and reach the workers through the store.
"""

import io
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from cemat.dictionaries.muse import PIVOT, dictionary_languages
from cemat.pipeline import storage
from cemat.pipeline.inputs.crawl import parse_blocklist
from cemat.pipeline.job import Dictionary, VocabularyPlan
from cemat.pipeline.paths import find_files, locate
from cemat.pipeline.recipe import Paths, VocabularyEntry
from cemat.pipeline.text.bpe import Codes, parse_symbols
from cemat.pipeline.text.languages import PC32_LANGUAGES, canonical_code
from cemat.pipeline.text.segmenters import load_kytea
from cemat.schemas.errors import CematError, require_extra
from cemat.schemas.files import digest
from cemat.schemas.lines import read_stream
from cemat.schemas.rows import Origin
from cemat.schemas.text_setup import (
    CODES_FILE,
    MODEL_FOLDER,
    TOKENIZERS_FILE,
    TokenizerSettings,
    load_tokenizers,
)
from cemat.schemas.vocabulary import VOCABULARY_FILE, Vocabulary

DEFAULT_MERGES = 32_000
Tokenizers = dict[str, TokenizerSettings]


class Given:
    def __init__(self, base: Path) -> None:
        self._base = base
        self.contents: list[bytes] = []

    def _add(self, data: bytes) -> str:
        self.contents.append(data)
        return digest(data)

    def _lines(self, path: str) -> list[str]:
        path = locate(path, self._base)
        if not storage.is_file(path):
            raise CematError(f"{path} is not a file. Paths are relative to the recipe.")
        return read_stream(io.BytesIO(storage.read_bytes(path)), path, storage.file_name(path))

    def blocklist(self, path: str) -> str:
        domains = parse_blocklist(self._lines(path), locate(path, self._base))
        return self._add("\n".join(domains).encode())

    def text_setup(
        self, entry: VocabularyEntry, chosen: Mapping[str, TokenizerSettings]
    ) -> tuple[VocabularyPlan, Tokenizers]:
        """The recipe's choice of tokenizer comes before that of a reused vocabulary."""
        files, tokenizers = self._reused(entry.reuse) if entry.reuse else (self._codes(entry), {})
        for code, settings in chosen.items():
            model = settings.model and locate(settings.model, self._base)
            tokenizers[canonical_code(code)] = self._tokenizer(replace(settings, model=model))
        plan = VocabularyPlan(
            merges=None if files else entry.merges or DEFAULT_MERGES,
            temperature=entry.temperature,
            max_words=entry.max_words,
            given=files,
        )
        return plan, tokenizers

    def _codes(self, entry: VocabularyEntry) -> dict[str, str]:
        files = {}
        if entry.codes:
            codes = Codes.parse(self._lines(entry.codes), locate(entry.codes, self._base))
            files[CODES_FILE] = self._add(codes.text.encode())
        if entry.symbols:
            pieces = parse_symbols(self._lines(entry.symbols), locate(entry.symbols, self._base))
            with tempfile.TemporaryDirectory() as folder:
                Vocabulary.of_pieces(pieces).save(Path(folder))
                files[VOCABULARY_FILE] = self._add(Path(folder, VOCABULARY_FILE).read_bytes())
        return files

    def _reused(self, path: str) -> tuple[dict[str, str], Tokenizers]:
        given = locate(path, self._base)
        for folder in (given, storage.join(given, MODEL_FOLDER)):
            if storage.is_file(storage.join(folder, VOCABULARY_FILE)):
                break
        else:
            raise CematError(f"{given} has no {VOCABULARY_FILE}. `reuse:` takes shards or a run.")
        with tempfile.TemporaryDirectory() as copy:
            for name in (VOCABULARY_FILE, CODES_FILE, TOKENIZERS_FILE):
                Path(copy, name).write_bytes(storage.read_bytes(storage.join(folder, name)))
            try:
                Vocabulary.load(Path(copy))
                Codes.load(Path(copy, CODES_FILE))
                saved = load_tokenizers(Path(copy))
            except CematError as error:
                raise CematError(str(error).replace(copy, folder)) from None
            files = {
                n: self._add(Path(copy, n).read_bytes()) for n in (VOCABULARY_FILE, CODES_FILE)
            }
        return files, {
            code: replace(s, model=s.model and self._model(s.model.replace(copy, folder)))
            for code, s in saved.items()
        }

    def _model(self, path: str) -> str:
        if not storage.is_file(path):
            raise CematError(
                f"{path} does not exist. Point `model:` at an unpacked KyTea model, or choose "
                "`name: fugashi`, which needs no model file."
            )
        return self._add(storage.read_bytes(path))

    def _tokenizer(self, settings: TokenizerSettings) -> TokenizerSettings:
        if settings.name == "fugashi":
            require_extra("fugashi")
        if not settings.model:
            return settings
        model = self._model(settings.model)
        load_kytea(self.contents[-1], settings.model)
        return replace(settings, model=model)

    def dictionaries(
        self, path: str | None, languages: Collection[str] | None
    ) -> tuple[Dictionary, ...] | None:
        """Those among the languages and English; all of them if the languages are not known."""
        if not path:
            return None
        folder = locate(path, self._base)
        found = {n: pair for n in _listing(folder, languages) if (pair := dictionary_languages(n))}
        if not found:
            raise CematError(
                f"{folder} holds no dictionary. Name each file after its languages, as in "
                "en-de.txt or en-de.txt.gz, or remove `dictionaries:` from the recipe."
            )
        return tuple(
            Dictionary(
                name=name,
                languages=pair,
                content=self._add(storage.read_bytes(storage.join(folder, name))),
            )
            for name, pair in sorted(found.items())
            if languages is None or set(pair) <= {*languages, PIVOT}
        )

    def word_lists(
        self, paths: Paths, languages: Collection[str] | None, out: str, warnings: list[str]
    ) -> Iterator[Dictionary]:
        for path in find_files(paths, self._base):
            if _folder_of(path) == _folder_of(storage.join(out, "file")):
                raise CematError(f"{path} is among the files that this job replaces. Move it.")
            if not (pair := dictionary_languages(name := storage.file_name(path), is_own=True)):
                raise CematError(
                    f"{path} does not name its languages. End the name of a word list in those of "
                    "its two columns, as in terms.en-de.txt or en-de.tsv."
                )
            codes = tuple(map(canonical_code, pair))
            if languages is not None and not set(codes) <= {*languages, PIVOT}:
                warnings.append(f"{name} is not used: the corpora lack one of its languages.")
                continue
            content = self._add(storage.read_bytes(path))
            yield Dictionary(name=name, languages=codes, content=content, origin=Origin.WORD_LIST)


def _folder_of(path: str) -> str:
    return (path if storage.is_url(path) else os.path.realpath(path)).rpartition("/")[0]


def _listing(folder: str, languages: Collection[str] | None) -> list[str]:
    if storage.is_web(folder):
        # MUSE's server has no index, so each language's two files are asked for by name.
        others = sorted(set(languages or PC32_LANGUAGES) - {PIVOT})
        names = (n for code in others for n in (f"{PIVOT}-{code}.txt", f"{code}-{PIVOT}.txt"))
        return [name for name in names if storage.is_file(storage.join(folder, name))]
    if not storage.is_url(folder) and not Path(folder).is_dir():
        raise CematError(f"{folder} is not a folder. Point `dictionaries:` at your MUSE files.")
    return storage.names_in(folder)
