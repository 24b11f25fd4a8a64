"""`tuning.json`: how a model translates best in each direction, as `cemat fit` has found."""

from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.files import read_json, write_json
from cemat.common.settings import Settings, parse
from cemat.schemas.lexicon import fold_case
from cemat.schemas.model_files import TUNING_FILE
from cemat.trainer.decoding.search import TUNED, Search
from cemat.translation.segments.listed import Copied

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, slots=True)
class Tuning(Settings):
    """One direction's defaults.

    search: some of the `TUNED` settings.
    words: the listed words that the model has not learned, in folded case, with their translations.
    copied: of the other words that are not `known`, none are copied, those with a capital, or all.
    known: the `word_keys` of the source words that the pairs have often.
    """

    search: dict[str, float] = field(default_factory=dict)
    words: dict[str, str] = field(default_factory=dict)
    copied: Copied = "nothing"
    known: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if others := self.search.keys() - TUNED:
            raise CematError(f"`search` takes {', '.join(TUNED)}, and not {min(others)}.")
        parse(Search, self.search, "search")
        for word, translation in self.words.items():
            if not translation.strip():
                raise CematError(f"{word!r} has no translation. Give it one, or remove it.")
            if " " in word:
                raise CematError(f"{word!r} is not one word. Put it in a glossary.")
            if word != fold_case(word):
                raise CematError(f"{word!r} would never match. Write {fold_case(word)!r}.")


@dataclass(frozen=True, slots=True)
class _TuningFile:
    directions: dict[str, Tuning]


def load_tunings(folder: Path, languages: Container[str]) -> dict[str, Tuning]:
    """Read a model's tuning for each direction, such as `en-de`. It need not have any."""
    if not (path := folder / TUNING_FILE).is_file():
        return {}
    tunings = parse(_TuningFile, read_json(path, FORMAT_VERSION), path).directions
    for name in tunings:
        if name.count("-") != 1 or not all(code in languages for code in name.split("-")):
            raise CematError(f"{path}: the model has no direction {name!r}. Correct or remove it.")
    return tunings


def save_tunings(folder: Path, tunings: Mapping[str, Tuning]) -> None:
    write_json(folder / TUNING_FILE, FORMAT_VERSION, asdict(_TuningFile(dict(tunings))))
