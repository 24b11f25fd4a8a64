"""The files that turn text into ids. Shards and model folders each hold a whole set."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from cemat.schemas.errors import CematError
from cemat.schemas.files import checksum, fingerprint, read_json, write_bytes, write_json
from cemat.schemas.settings import parse
from cemat.schemas.vocabulary import VOCABULARY_FILE, Vocabulary

FORMAT_VERSION = 1
CODES_FILE = "bpe.codes"
TOKENIZERS_FILE = "tokenizers.json"
MODEL_FOLDER = "model"


@dataclass(frozen=True, kw_only=True, slots=True)
class TokenizerSettings:
    """How one language's raw text is cut into words."""

    name: Literal["moses", "jieba", "kytea", "fugashi", "spaces"] = "moses"
    model: str | None = None
    strip_diacritics: bool = False

    def __post_init__(self) -> None:
        if self.name == "kytea" and self.model is None:
            raise CematError("KyTea needs `model:`, the path of its model file.")
        if self.name != "kytea" and self.model is not None:
            raise CematError(f"{self.name} takes no `model:`; only `name: kytea` does.")


def default_tokenizer(language: str) -> TokenizerSettings:
    """Raw Japanese has none, so its words must be given."""
    return TokenizerSettings(
        name="jieba" if language == "zh" else "spaces" if language == "ja" else "moses"
    )


@dataclass(frozen=True, slots=True)
class _Saved:
    languages: dict[str, TokenizerSettings]


def save_tokenizers(folder: Path, tokenizers: Mapping[str, TokenizerSettings]) -> None:
    """Write the settings, and copy each model file beside them."""
    languages = {}
    for language, settings in sorted(tokenizers.items()):
        languages[language] = asdict(settings)
        if settings.model:
            name = languages[language]["model"] = f"{settings.name}.{language}.mod"
            write_bytes(folder / name, Path(settings.model).read_bytes())
    write_json(folder / TOKENIZERS_FILE, FORMAT_VERSION, {"languages": languages})


def load_tokenizers(folder: Path) -> dict[str, TokenizerSettings]:
    """Each language's settings, with `model` as a path into `folder`."""
    path = folder / TOKENIZERS_FILE
    saved = parse(_Saved, read_json(path, FORMAT_VERSION), path).languages
    return {
        code: replace(each, model=each.model and str(folder / Path(each.model).name))
        for code, each in saved.items()
    }


def text_files(folder: Path) -> list[str]:
    models = [Path(s.model).name for s in load_tokenizers(folder).values() if s.model]
    return [VOCABULARY_FILE, CODES_FILE, TOKENIZERS_FILE, *models]


def copy_text_files(source: Path, target: Path) -> None:
    for name in text_files(source):
        write_bytes(target / name, (source / name).read_bytes())


def vocabulary_fingerprint(folder: Path, loaded: Vocabulary | None = None) -> str:
    """Equal for two folders only if the same words get the same ids in both."""
    return fingerprint(
        [(loaded or Vocabulary.load(folder)).fingerprint, checksum(folder / CODES_FILE)]
    )


def check_vocabulary(folder: Path, expected: str, record: Path) -> None:
    """Refuse a vocabulary that is not the one which the file `record` was written with."""
    if (found := vocabulary_fingerprint(folder)) != expected:
        raise CematError(
            f"{folder / VOCABULARY_FILE} and {CODES_FILE} have the fingerprint {found}, but "
            f"{record} was written with the vocabulary {expected}. Restore the original files."
        )
