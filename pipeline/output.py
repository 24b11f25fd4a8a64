"""The output folder. A job builds beside the old shards and replaces them only on success."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cemat.pipeline.plan import WORK_FOLDER, Job
from cemat.schemas.errors import CematError
from cemat.schemas.files import locked
from cemat.schemas.manifest import MANIFEST_FILE, Manifest

# Manifests of files that are ours although `manifest.json` no longer, or not yet, lists them.
_JOURNALS = ("outgoing", "incoming")


@contextmanager
def staging(job: Job) -> Iterator[None]:
    """Hold the output folder for one job, and publish what it staged if it succeeds."""
    _check_is_ours(job.out)
    with locked(job.out, writing=True):
        _finish_retiring(job)
        shutil.rmtree(job.work, ignore_errors=True)
        job.staged.mkdir(parents=True)
        try:
            yield
        except BaseException:
            shutil.rmtree(job.work, ignore_errors=True)
            raise
        _publish(job)
        shutil.rmtree(job.work)


def _check_is_ours(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise CematError(f"{out} is a file. Give --out a new or empty folder.")
    if (out / MANIFEST_FILE).exists():
        Manifest.load(out)
    elif not (out / WORK_FOLDER).exists() and any(out.glob("[!.]*")):
        raise CematError(
            f"{out} holds files that are not shards. Give --out a new or empty folder."
        )


def _publish(job: Job) -> None:
    """Swap the files. `manifest.json` goes first and returns last, so it never lies."""
    outgoing, incoming = (job.work / name for name in _JOURNALS)
    if (job.out / MANIFEST_FILE).exists():
        outgoing.mkdir()
        (job.out / MANIFEST_FILE).replace(outgoing / MANIFEST_FILE)
        _finish_retiring(job)
    manifest = Manifest.load(job.staged)
    manifest.save(incoming)
    for name in manifest.checksums:
        (job.out / name).parent.mkdir(parents=True, exist_ok=True)
        (job.staged / name).replace(job.out / name)
    (incoming / MANIFEST_FILE).replace(job.out / MANIFEST_FILE)


def _finish_retiring(job: Job) -> None:
    """Delete the files that a journal lists, and no others."""
    for journal in (job.work / name for name in _JOURNALS):
        if (journal / MANIFEST_FILE).exists():
            for name in Manifest.load(journal).checksums:
                (job.out / name).unlink(missing_ok=True)
                for folder in Path(name).parents[:-1]:
                    with suppress(OSError):
                        (job.out / folder).rmdir()
            (journal / MANIFEST_FILE).unlink()
