"""`cases.arrow`: how a model's training text writes each word, when it does not open a sentence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from cemat.common.errors import DamagedError
from cemat.common.files import check_version, write_bytes
from cemat.common.ragged import Array
from cemat.common.tables import open_table, table_bytes
from cemat.schemas.lexicon import Case, word_keys
from cemat.schemas.model_files import CASES_FILE

FORMAT_VERSION = 1
_VERSION = "cemat.format_version"
# Anyone with the model can test whether its table has a word, such as a name.
LEAST_COUNT = 5
_SCHEMA = pa.schema(
    {"language": pa.string(), "keys": pa.list_(pa.int64()), "cases": pa.list_(pa.uint8())},
    {_VERSION: str(FORMAT_VERSION)},
)


def usual_cases(keys: Array, cases: Array) -> tuple[Array, Array]:
    """Return the sorted keys of the words that are not rare, and each one's usual case."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    counts = np.bincount(numbers * len(Case) + cases, minlength=len(distinct) * len(Case))
    is_common = np.bincount(numbers) >= LEAST_COUNT
    usual = counts.reshape(-1, len(Case)).argmax(axis=1).astype(np.uint8)
    return distinct[is_common], usual[is_common]


@dataclass(frozen=True, slots=True)
class CaseTable:
    """A truecaser: for each language, its `usual_cases`."""

    languages: dict[str, tuple[Array, Array]]

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model's table. One that has none gives an empty table."""
        if not (path := folder / CASES_FILE).is_file():
            return cls({})
        try:
            table = open_table(path.read_bytes()).read_all()
            check_version(path, int(table.schema.metadata[_VERSION.encode()]), FORMAT_VERSION)
            table.validate(full=True)
            rows = zip(*(table[name] for name in _SCHEMA.names), strict=True)
            return cls({c.as_py(): (k.values.to_numpy(), v.values.to_numpy()) for c, k, v in rows})
        except (pa.ArrowException, OSError, LookupError, TypeError, ValueError):
            raise DamagedError(f"{path} is damaged. Copy it again, or delete it.") from None

    def save(self, folder: Path) -> None:
        rows = [[code, *columns] for code, columns in sorted(self.languages.items())]
        table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_SCHEMA)
        write_bytes(folder / CASES_FILE, table_bytes(table))

    def case_of(self, word: str, language: str) -> Case | None:
        """Return a word's usual case, or None if the text seldom had it within a sentence."""
        keys, cases = self.languages.get(language, (np.empty(0), np.empty(0)))
        place = int(keys.searchsorted(key := word_keys([word])[0]))
        return Case(cases[place]) if place < len(keys) and keys[place] == key else None
