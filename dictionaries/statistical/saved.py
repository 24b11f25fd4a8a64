"""Finding and reading saved aligners, in shards or in a folder of their own."""

from collections.abc import Callable
from functools import partial

from cemat.common import storage
from cemat.common.errors import CematError
from cemat.common.streams import read_intact
from cemat.schemas.aligner_file import aligner_file, check_aligner, pairs_with_aligners
from cemat.schemas.manifest import MANIFEST_FILE, Manifest
from cemat.schemas.shards import check_content


def saved_aligners(folder: str) -> dict[str, Callable[[], bytes]]:
    """Return, by language pair, a function that reads and checks each aligner in a folder."""
    checksums: dict[str, str | None]
    if storage.is_file(path := storage.join(folder, MANIFEST_FILE)):
        checksums = dict(Manifest.from_bytes(read_intact(path), path).assets)
    else:
        is_listed = not (storage.is_web(folder) or storage.is_file(folder))
        checksums = dict.fromkeys(storage.names_in(folder) if is_listed else ())
    if not (files := {pair: aligner_file(pair) for pair in sorted(pairs_with_aligners(checksums))}):
        raise CematError(
            f"{folder} has no aligner in it. Name a folder that `cemat align --save` wrote, or "
            "shards that were prepared with `alignment: {statistical: true}`."
        )
    return {p: partial(_read, storage.join(folder, n), checksums[n]) for p, n in files.items()}


def _read(path: str, checksum: str | None) -> bytes:
    if not storage.is_file(path):
        raise CematError(f"{path} is missing. Copy it again.")
    content = read_intact(path)
    if checksum:
        check_content(content, checksum, path)
    check_aligner(content, path)
    return content
