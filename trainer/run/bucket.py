"""A run that lives in a bucket. Training writes to a working copy, which a thread uploads."""

import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from cemat.common import storage
from cemat.common.cache import cache_folder, errors_naming_url
from cemat.common.errors import CematError
from cemat.common.files import digest
from cemat.common.lease import HeldError, leased
from cemat.common.locks import locked
from cemat.schemas.model_files import CARD_FILE, MODEL_FOLDER
from cemat.trainer.run.folder import CHECKPOINTS_FOLDER, RunFolder, checkpoint_file
from cemat.trainer.run.metrics import METRICS_FILE, WANDB_FILE
from cemat.trainer.run.record import RUN_FILE

_LEASE = ".lease"
# A run stops once its uploads have failed for this long, since a lost disk would cost that much.
MAX_OUTAGE_SECONDS = 3_600


class BucketRun(RunFolder):
    """A run that is kept in a bucket, with a working copy on the local disk.

    A job first uploads whatever an earlier job left in the working copy, and then starts from what
    the bucket holds. An object appears in a bucket whole or not at all, so a checkpoint counts once
    it is listed.
    """

    unwritable_remedy = "Set CEMAT_CACHE to one, for the working copy of the run."

    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        storage.check_is_bucket(url := url.rstrip("/"))
        super().__init__(cache_folder() / "runs" / digest(url.encode())[:16])
        self.name, self._warn = url, warn
        self._thread = ThreadPoolExecutor(1, "cemat-upload")
        self._round: Future[None] | None = None
        self._is_queued, self._uploaded = threading.Event(), dict[str, tuple[int, ...]]()
        self._check_lease: Callable[[], None] = lambda: None
        self._failure: CematError | None = None
        self._keep, self._failing_since = 0, inf

    def _url(self, file: str) -> str:
        return storage.join(self.name, file)

    @contextmanager
    def held(self) -> Iterator[None]:
        self.check_writable()
        with ExitStack() as stack:
            with errors_naming_url(self.path, self.name):
                stack.enter_context(locked(self.path, writing=True))
            if storage.is_file(self._url(_LEASE)):
                self._warn(f"A job holds {self.name}. Waiting to see whether it is still alive.")
            self._check_lease = stack.enter_context(leased(self._url(_LEASE), uuid.uuid4().hex))
            stack.callback(self._thread.shutdown)
            self._send_leftovers()
            stack.callback(self._leave)
            for file in {METRICS_FILE, WANDB_FILE}.intersection(self.names_in()):
                storage.download(self._url(file), self.path / file)
            yield

    def _send_leftovers(self) -> None:
        """Empty the working copy, after uploading any checkpoints of it that the bucket lacks.

        If the bucket no longer holds that run, they are set aside.
        """
        local, uploaded = RunFolder(self.path).checkpoints(), self.checkpoints()
        is_ahead, kept = local[-1:] > uploaded[-1:], None
        if is_ahead and self._has_the_same_record():
            self._warn(f"Uploading {local[-1]}, which an earlier job left in {self.path}.")
            self._keep = max(len(local), len(uploaded))
            self._upload_changes()
            self._uploaded.clear()
        elif is_ahead:
            (kept := self.path.with_name(f"unsent-{uuid.uuid4().hex[:8]}")).mkdir()
            self._warn(f"An earlier job left a run that {self.name} lacks. It is now in {kept}.")
        for path in self.path.iterdir():
            if kept:
                path.replace(kept / path.name)
            else:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _has_the_same_record(self) -> bool:
        url = self._url(RUN_FILE)
        return (
            storage.is_file(url) and storage.read_bytes(url) == (self.path / RUN_FILE).read_bytes()
        )

    def _leave(self) -> None:
        """Wait for the uploads, and delete the working copy unless they failed."""
        self._thread.shutdown()
        if self._failure is None:
            shutil.rmtree(self.path)
        else:
            self._warn(
                f"The latest files did not reach {self.name}. They stay in {self.path}, and the "
                "same command on this machine uploads them."
            )

    def check_writable(self) -> None:
        super().check_writable()
        storage.check_writable(self.name)

    def names_in(self, folder: str = "") -> list[str]:
        names = storage.names_in(self._url(folder).rstrip("/"))
        return [name for name in names if not name.startswith(".")]

    @contextmanager
    def fetched(self, file: str) -> Iterator[Path]:
        cache_folder().mkdir(parents=True, exist_ok=True)
        # In the working copy, what a kill leaves behind is cleared by the next job.
        parent = self.path if self.path.exists() else cache_folder()
        with TemporaryDirectory(prefix=".", dir=parent) as folder:
            storage.download(self._url(file), copy := Path(folder, "copy"))
            with errors_naming_url(copy, self._url(file)):
                yield copy

    def rename(self, file: str, new: str) -> None:
        storage.move(self._url(file), self._url(new))

    def after_save(self, keep: int) -> None:
        """Drop old local checkpoints and queue an upload, without waiting for it.

        Saves that come during an upload are all taken in the next round.
        """
        if isinstance(self._failure, HeldError):
            raise self._failure
        if time.monotonic() - self._failing_since > MAX_OUTAGE_SECONDS:
            raise CematError(f"No upload has worked for an hour, so the run stops. {self._failure}")
        super().after_save(keep)
        self._keep = keep
        if not self._is_queued.is_set():
            self._is_queued.set()
            self._round = self._thread.submit(self._upload_round)

    def flush(self) -> None:
        if self._round:
            self._round.result()
        if self._failure:
            raise self._failure

    def _upload_round(self) -> None:
        """Upload all that has changed, and record whether that worked.

        A failure does not stop training: the next save tries all that is missing again.
        """
        self._is_queued.clear()
        try:
            self._upload_changes()
            self._failure, self._failing_since = None, inf
        except (CematError, OSError) as error:
            self._failure = error if isinstance(error, CematError) else CematError(str(error))
            self._failing_since = min(self._failing_since, time.monotonic())
            self._warn(f"An upload failed, and any later save will try again: {error}")

    def _upload_changes(self) -> None:
        with TemporaryDirectory(prefix=".", dir=self.path) as folder:
            self._upload_in_order(Path(folder))

    def _upload_in_order(self, pins: Path) -> None:
        """Upload the run's files in an order that lets the job be killed at any moment.

        The record comes first. A checkpoint follows the log that leads up to it, and the model
        that it calls the best, unless that model can be made again from it. A run's first
        checkpoint goes before any model, which without one would not count as a run.
        """
        checkpoints = self._pinned(RunFolder(self.path).checkpoints(), pins)
        files = (p.relative_to(self.path).as_posix() for p in self._files())
        others = sorted(files, key=lambda file: (file != RUN_FILE, file.endswith(CARD_FILE), file))
        model = self._pinned([file for file in others if file.startswith(MODEL_FOLDER)], pins)
        logs = [file for file in others if not file.startswith(MODEL_FOLDER)]
        self._check_lease()
        for file in logs:
            self._upload(file, self.path / file, is_growing=True)
        newest, older = checkpoints[-1:], checkpoints[-2::-1]
        card = pins / MODEL_FOLDER / CARD_FILE
        is_rebuilt = card.exists() and newest == [
            checkpoint_file(json.loads(card.read_bytes())["step"])
        ]
        for file in (
            [*newest, *model] if is_rebuilt or not self.checkpoints() else [*model, *newest]
        ):
            self._upload(file, pins / file)
        for file in older:
            if not self._is_queued.is_set():
                self._upload(file, pins / file)
        for file in self.checkpoints()[: -self._keep]:
            storage.remove(self._url(file))

    def _files(self) -> Iterator[Path]:
        """Yield the working copy's files, except checkpoints and hidden ones."""
        for path in self.path.glob("[!.]*"):
            if path.name != CHECKPOINTS_FOLDER:
                yield from path.glob("[!.]*") if path.is_dir() else [path]

    def _pinned(self, files: list[str], pins: Path) -> list[str]:
        """Link these files into `pins`, where training neither replaces nor deletes them."""
        for file in files:
            (pins / file).parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                try:
                    os.link(self.path / file, pins / file)
                except OSError:  # Some file systems have no hard links.
                    shutil.copy2(self.path / file, pins / file)
        return [file for file in files if (pins / file).exists()]

    def _upload(self, file: str, path: Path, is_growing: bool = False) -> None:
        details = path.stat()
        if self._uploaded.get(file) != (stamp := (details.st_mtime_ns, details.st_size)):
            self._check_lease()
            if is_growing:
                storage.write_bytes(self._url(file), path.read_bytes())
            else:
                storage.upload(self._url(file), path)
            self._uploaded[file] = stamp
