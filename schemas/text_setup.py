"""The files that turn text into ids. Shards and model folders each hold a whole set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cemat.common.errors import CematError
from cemat.common.files import checksum, fingerprint, read_json, write_bytes, write_json
from cemat.common.settings import parse
from cemat.schemas.model_files import OPTIONAL_FILES
from cemat.schemas.vocabulary import VOCABULARY_FILE, Vocabulary

FORMAT_VERSION = 1
CODES_FILE = "bpe.codes"
TOKENIZERS_FILE = "tokenizers.json"


@dataclass(frozen=True, slots=True)
class TokenizersFile:
    """The content of `tokenizers.json`.

    languages: each one's word tokenizer, as its settings. A `model` among them names a file.
    subwords: the name of the subword model's file. It is left out for BPE.
    """

    languages: dict[str, dict[str, Any]]
    subwords: str = CODES_FILE

    @classmethod
    def load(cls, folder: Path) -> Self:
        return parse(cls, read_json(path := folder / TOKENIZERS_FILE, FORMAT_VERSION), path)

    def save(self, folder: Path) -> None:
        subwords = {} if self.subwords == CODES_FILE else {"subwords": self.subwords}
        write_json(
            folder / TOKENIZERS_FILE, FORMAT_VERSION, {"languages": self.languages} | subwords
        )


def subword_file(folder: Path) -> Path:
    """Return the path of the subword model in a folder of shards or a model."""
    return folder / Path(TokenizersFile.load(folder).subwords).name


def text_files(folder: Path) -> list[str]:
    """List the files in a folder that turn text into ids."""
    saved = TokenizersFile.load(folder)
    models = [Path(each["model"]).name for each in saved.languages.values() if each.get("model")]
    return [VOCABULARY_FILE, Path(saved.subwords).name, TOKENIZERS_FILE, *models]


def copy_text_files(source: Path, target: Path) -> None:
    """Copy the files that turn text into ids from one folder to another."""
    for name in text_files(source):
        write_bytes(target / name, (source / name).read_bytes())
    copy_optional_files(source, target)


def copy_optional_files(source: Path, target: Path) -> None:
    """Copy a model's truecaser and tuning to another folder, if it has them."""
    for name in OPTIONAL_FILES:
        if (source / name).is_file():
            write_bytes(target / name, (source / name).read_bytes())


def vocabulary_fingerprint(folder: Path, loaded: Vocabulary | None = None) -> str:
    """Return a digest of a folder's vocabulary and subword model.

    It is equal for two folders only if the same words get the same ids in both.
    """
    return fingerprint(
        [(loaded or Vocabulary.load(folder)).fingerprint, checksum(subword_file(folder))]
    )


def check_vocabulary(folder: Path, expected: str, record: Path) -> None:
    """Refuse a folder whose vocabulary is not the one that the file `record` was written with."""
    if (found := vocabulary_fingerprint(folder)) != expected:
        raise CematError(
            f"{folder / VOCABULARY_FILE} and {subword_file(folder).name} have the fingerprint "
            f"{found}, but {record} was written with the vocabulary {expected}. Restore the "
            "original files."
        )
