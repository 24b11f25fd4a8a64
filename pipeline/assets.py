"""Loading a recipe's small files: codes, ids, tokenizer models, dictionaries and blocklists.

They are read and checked once, at the start, and reach the workers through the store.
"""

import io
import os
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from cemat.common import storage
from cemat.common.cache import errors_naming_url
from cemat.common.errors import CematError, require_extra
from cemat.common.files import digest
from cemat.common.lines import read_stream, without_compression
from cemat.common.streams import read_intact
from cemat.dictionaries.muse import PIVOT, dictionary_languages
from cemat.pipeline.inputs.labels import sure_language
from cemat.pipeline.inputs.paths import Paths, find_files, locate
from cemat.pipeline.inputs.word_lists import WordTable
from cemat.pipeline.job import Dictionary, VocabularyPlan
from cemat.schemas.aligner_file import aligner_file, check_aligner, pairs_with_aligners
from cemat.schemas.manifest import MANIFEST_FILE, Manifest
from cemat.schemas.model_files import find_model_file
from cemat.schemas.pairs import Languages, base_language
from cemat.schemas.rows import Origin
from cemat.schemas.shards import check_content
from cemat.schemas.text_setup import TOKENIZERS_FILE, subword_file, text_files
from cemat.schemas.vocabulary import VOCABULARY_FILE
from cemat.text.codec import load_codec
from cemat.text.languages import PC32_LANGUAGES, canonical_code
from cemat.text.subwords.model import SubwordModel, VocabularySettings
from cemat.text.subwords.registry import ReusedVocabulary
from cemat.text.tokenizers.registry import load_tokenizers
from cemat.text.tokenizers.tokenizer import WordTokenizer

Tokenizers = dict[str, WordTokenizer]


class RecipeAssets:
    """A reader of a recipe's small files, which gathers their `contents` for the workers."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self.contents: list[bytes] = []

    def add(self, content: bytes) -> str:
        """Send these bytes to the workers, and return their name in the store."""
        self.contents.append(content)
        return digest(content)

    def locate(self, path: str) -> str:
        """Return the full path or URL of a path in the recipe."""
        return locate(path, self._base)

    def read(self, path: str) -> tuple[bytes, str]:
        """Read a file, and return its content and the name that messages give it."""
        if not storage.is_file(path := self.locate(path)):
            raise CematError(f"{path} is not a file. Paths are relative to the recipe.")
        return read_intact(path), path

    def lines(self, path: str) -> tuple[list[str], str]:
        """Read a text file, and return its lines and the name that messages give it."""
        content, path = self.read(path)
        return read_stream(io.BytesIO(content), path, storage.file_name(path)), path

    def text_setup(self, settings: VocabularySettings) -> tuple[VocabularyPlan, Tokenizers]:
        """Plan the vocabulary, and return the tokenizers that come with a reused one."""
        with tempfile.TemporaryDirectory() as name:
            folder, tokenizers = Path(name), Tokenizers()
            if isinstance(settings, SubwordModel):
                settings.import_files(self, folder)
                model = settings.file
            else:
                assert isinstance(settings, ReusedVocabulary)
                tokenizers = self._fetch_reused(locate(settings.reuse, self._base), folder)
                model = subword_file(folder).name
            paths = (folder / name for name in (VOCABULARY_FILE, model))
            files = {path.name: self.add(path.read_bytes()) for path in paths if path.exists()}
        return VocabularyPlan(settings=settings, model_file=model, files=files), tokenizers

    def aligners(self, shards: str) -> dict[str, str]:
        """Read the statistical aligners of earlier shards, and return their names by pair."""
        folder, by_pair = self.locate(shards), {}
        if not storage.is_file(path := storage.join(folder, MANIFEST_FILE)):
            raise CematError(f"{folder} has no {MANIFEST_FILE}. `alignment: reuse:` takes shards.")
        manifest = Manifest.from_bytes(read_intact(path), path)
        for pair in pairs_with_aligners(manifest.assets):
            content, path = self.read(storage.join(folder, name := aligner_file(pair)))
            check_content(content, manifest.assets[name], path)
            check_aligner(content, path)
            by_pair[pair] = self.add(content)
        if not by_pair:
            raise CematError(
                f"{folder} has no aligner. Prepare it with `alignment: {{statistical: true}}`."
            )
        return by_pair

    def _fetch_reused(self, place: str, copy: Path) -> Tokenizers:
        """Copy and check the text setup of earlier shards or a model, and return its tokenizers."""
        if not (vocabulary_file := find_model_file(place, [VOCABULARY_FILE], storage.is_file)):
            raise CematError(f"{place} has no {VOCABULARY_FILE}. `reuse:` takes shards or a run.")
        folder = vocabulary_file.rpartition("/")[0]

        def fetch(name: str) -> None:
            (copy / name).write_bytes(read_intact(storage.join(folder, name)))

        with errors_naming_url(copy, folder):
            fetch(TOKENIZERS_FILE)
            for name in text_files(copy):
                fetch(name)
            load_codec(copy)
            return {
                code: replace(
                    tokenizer,
                    model=tokenizer.model and self.add(Path(tokenizer.model).read_bytes()),
                )
                for code, tokenizer in load_tokenizers(copy).items()
            }

    def tokenizer(self, tokenizer: WordTokenizer, language: str) -> WordTokenizer:
        """Check that a tokenizer can be loaded, and send its model file to the workers."""
        require_extra(tokenizer.extra)
        if not tokenizer.model:
            return tokenizer
        if not storage.is_file(path := locate(tokenizer.model, self._base)):
            raise CematError(
                f"{path} does not exist. Point `model:` at an unpacked model of {tokenizer.name}, "
                "or choose a tokenizer that needs no model file, such as fugashi."
            )
        replace(tokenizer, model=path).splitter(language, model := read_intact(path))
        return replace(tokenizer, model=self.add(model))

    def dictionaries(
        self, path: str | None, languages: Collection[str] | None
    ) -> tuple[Dictionary, ...] | None:
        """Load the folder's dictionaries whose languages are among `languages` and English.

        All are loaded if `languages` is None. Returns None if the recipe names no folder.
        """
        if not path:
            return None
        folder, bases = locate(path, self._base), languages and set(map(base_language, languages))
        pair_of_file = {
            n: pair for n in _listing(folder, bases) if (pair := dictionary_languages(n))
        }
        if not pair_of_file:
            raise CematError(
                f"{folder} holds no dictionary. Name each file after its languages, as in "
                "en-de.txt or en-de.txt.gz, or remove `dictionaries:` from the recipe."
            )
        return tuple(
            Dictionary(
                name=name,
                languages=served,
                content=self.add(read_intact(storage.join(folder, name))),
            )
            for name, pair in sorted(pair_of_file.items())
            for served in _served(pair, languages)
        )

    def word_lists(
        self, paths: Paths, languages: Collection[str] | None, out: str, warnings: list[str]
    ) -> Iterator[Dictionary]:
        """Load the user's word lists, skipping with a warning those for other languages."""
        for path in find_files(paths, self._base):
            if _folder_of(path) == _folder_of(storage.join(out, "file")):
                raise CematError(f"{path} is among the files that this job replaces. Move it.")
            pair = dictionary_languages(name := storage.file_name(path), is_own=True)
            table = WordTable(content := read_intact(path), path)
            if not (pair or table.header):
                raise CematError(
                    f"{path} does not name its languages. Head its columns with them, or end its "
                    "name in those of its two columns, as in terms.en-de.txt or en-de.xlsx."
                )
            known = languages or [canonical_code(c) for c in map(sure_language, table.header) if c]
            named = pair and tuple(map(canonical_code, pair))
            served = _served(named, languages) if named else table.pairs_among({*known, PIVOT})
            if not served:
                warnings.append(f"{name} is not used: the corpora lack one of its languages.")
            name = without_compression(name) if table.is_table else name
            for served_pair in served:
                stored = self.add(
                    table.entries(served_pair, warnings) if table.is_table else content
                )
                yield Dictionary(
                    name=name, languages=served_pair, content=stored, origin=Origin.WORD_LIST
                )


def _served(pair: Languages, languages: Collection[str] | None) -> list[Languages]:
    """List the pairs among a job's languages, their variants and English that a list is for."""
    known = sorted({*(pair if languages is None else languages), PIVOT})
    return list(
        product(*([name for name in known if base_language(name) == code] for code in pair))
    )


def _folder_of(path: str) -> str:
    return (path if storage.is_url(path) else os.path.realpath(path)).rpartition("/")[0]


def _listing(folder: str, languages: Collection[str] | None) -> list[str]:
    """List the file names in a folder of dictionaries."""
    if storage.is_web(folder):
        # MUSE's server has no index, so each language's two files are asked for by name.
        others = sorted(set(languages or PC32_LANGUAGES) - {PIVOT})
        names = (n for code in others for n in (f"{PIVOT}-{code}.txt", f"{code}-{PIVOT}.txt"))
        return [name for name in names if storage.is_file(storage.join(folder, name))]
    if not storage.is_url(folder) and not Path(folder).is_dir():
        raise CematError(f"{folder} is not a folder. Point `dictionaries:` at your MUSE files.")
    return storage.names_in(folder)
