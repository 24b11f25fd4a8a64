"""The work folder, where files are named by their content and results by their inputs.

So a write can be repeated, by a retry or by another job, without harm; a step whose inputs are
unchanged is not run again; and a change that leaves a step's output as it was stops there.
"""

import base64
import hashlib
import json
import secrets
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from cachetools import LRUCache, cached

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.files import digest
from cemat.common.retries import MissingError
from cemat.common.settings import parse
from cemat.common.tables import open_table, table_bytes
from cemat.pipeline.versions import step_key

K = TypeVar("K", bound=Hashable)
S = TypeVar("S")
T = TypeVar("T")
SOURCES_NOTE, USED_NOTES = "sources", "used"


@dataclass(frozen=True, slots=True)
class Workspace:
    """The place where a job writes, and what identifies the job there.

    work: the work folder.
    run: a random name for this one launch.
    program: the launcher's `program_versions`.
    is_locked: the launcher keeps others out of a local folder for as long as the job runs.
    is_suspect: an earlier job met a damaged work file, so this one checks each that it reuses.
    key: what this launch's notes are encrypted with. It is in no file.
    """

    out: str
    work: str
    run: str
    program: dict[str, str]
    is_locked: bool = False
    is_suspect: bool = False
    key: str = field(default_factory=secrets.token_hex, repr=False)

    @property
    def damage_mark(self) -> str:
        """The file that makes the next job `is_suspect`."""
        return storage.join(self.work, "damaged")


def to_json(value: Any) -> bytes:
    """Serialize plain data and dataclasses as JSON."""
    return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return str(value)


def column(table: pa.Table, name: str) -> pa.Array:
    """Return a table's column as one contiguous array."""
    chunks = table[name]
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


class Store:
    """One task's view of the work folder. `used` names the files that the job must keep."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.used: list[str] = []
        self.reused: bool | None = None

    def path(self, name: str) -> str:
        return storage.join(self.workspace.work, "store", name[:2], name)

    def has(self, name: str) -> bool:
        return self.is_intact(name) if self.workspace.is_suspect else self._exists(name)

    def _exists(self, name: str) -> bool:
        return storage.is_file(self.path(name))

    def is_intact(self, name: str) -> bool:
        """Say whether a file is in the store with the content that its name stands for."""
        return self._exists(name) and digest(storage.read_bytes(self.path(name))) == name

    def put(self, data: bytes) -> str:
        """Store bytes and return their name, which is their hash."""
        # Many tasks may write the same bytes, and a bucket limits the writes to one name.
        if not self.has(name := digest(data)):
            storage.write_bytes(self.path(name), data)
        self.used.append(name)
        return name

    def put_unlisted(self, data: bytes) -> str:
        """Store bytes that will be moved to the output folder, and return their name."""
        storage.write_bytes(self.path(name := digest(data)), data)
        return name

    def get(self, name: str) -> bytes:
        """Read a stored file, and raise `CematError` if it is missing or damaged."""
        try:
            if digest(data := storage.read_bytes(self.path(name))) == name:
                return data
            # What harms one file, such as a power cut, harms others. One more run mends them all.
            storage.write_bytes(self.workspace.damage_mark, b"")
        except MissingError:
            pass
        raise CematError(
            f"The work file {self.path(name)} was damaged or deleted. "
            "Run the same command again, and it is made anew."
        )

    def each(self, action: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """Call `action`, which uses the store, on each item: several at once in a bucket."""
        out, work = self.workspace.out, self.workspace.work
        return storage.each(action, items, out if storage.is_url(out) else work)

    def put_table(self, columns: Mapping[str, Any] | pa.Table) -> str:
        return self.put(table_bytes(pa.table(columns)))

    def get_table(self, name: str) -> pa.Table:
        return open_table(self.get(name)).read_all()

    @contextmanager
    def as_folder(self, files: Mapping[str, str]) -> Iterator[Path]:
        """Yield a temporary local folder with copies of stored files.

        files: each file's name in the store, keyed by its name in the folder.
        """
        with tempfile.TemporaryDirectory(prefix="cemat-") as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(self.get(content))
            yield Path(folder)

    def cached(
        self,
        step: str,
        kind: type[T],
        inputs: Any,
        compute: Callable[[], T],
        is_valid: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """Return the stored result for these inputs, or else call `compute` and store its result.

        step: its name in `STEP_VERSIONS`.
        inputs: all else that the result depends on.
        is_valid: says whether an earlier result can still be used.
        """
        name = f"{digest(to_json([step_key(step, self.workspace.program), inputs]))}.receipt"
        self.used.append(name)
        earlier = self._earlier_result(kind, name)
        if earlier and is_valid(earlier[0]):
            result, files = earlier
            self.used += files
            self.reused = True
            return result
        start = len(self.used)
        result, self.reused = compute(), False
        receipt = to_json({"step": step, "files": sorted(set(self.used[start:])), "result": result})
        storage.write_bytes(self.path(name), digest(receipt).encode() + b"\n" + receipt)
        return result

    def _earlier_result(self, kind: type[T], name: str) -> tuple[T, list[str]] | None:
        try:
            checksum, _, content = storage.read_bytes(self.path(name)).partition(b"\n")
        except MissingError:
            return None
        if checksum != digest(content).encode():
            return None
        receipt = json.loads(content)
        if not all(self.each(self.has, receipt["files"])):
            return None
        return parse(kind, receipt["result"], self.path(name)), receipt["files"]

    def note_path(self, name: str) -> str:
        """Return the path of a note: a file of this launch, for data kept out of the graph."""
        return storage.join(self.workspace.work, "runs", self.workspace.run, name)

    def notes_in(self, folder: str) -> list[str]:
        """List the notes whose names begin with `folder` and a slash."""
        names = storage.names_in(self.note_path(folder))
        return sorted(f"{folder}/{name}" for name in names if not name.startswith("."))

    def write_note(self, name: str, value: Any) -> None:
        # As text, since a server may take a last byte of \r for the end of an upload's part.
        encrypted = base64.b64encode(self._ciphered(name, to_json(value)))
        storage.write_bytes(self.note_path(name), encrypted)

    def note_used(self, names: Iterable[str]) -> None:
        """Leave a note of the stored files that some tasks used, so that they are kept."""
        if used := sorted(set(names)):
            self.write_note(f"{USED_NOTES}/{digest(''.join(used).encode())}", used)

    def read_note(self, name: str) -> Any:
        encrypted = base64.b64decode(storage.read_bytes(self.note_path(name)))
        return json.loads(self._ciphered(name, encrypted))

    def _ciphered(self, name: str, note: bytes) -> bytes:
        """Encrypt or decrypt a note, which may hold a URL's password and outlives a killed job."""
        pad = hashlib.shake_256(f"{self.workspace.key}/{name}".encode()).digest(len(note))
        return (np.frombuffer(note, np.uint8) ^ np.frombuffer(pad, np.uint8)).tobytes()


def once_per_worker(size: int) -> Callable[[Callable[[K, S], T]], Callable[[K, S], T]]:
    """Make a decorator that caches the last `size` results of `load(key, store)` in a process.

    The cache goes by the key alone, since a name means the same content in every store.
    """
    return cached(LRUCache(size), key=lambda key, store: key, lock=Lock())
