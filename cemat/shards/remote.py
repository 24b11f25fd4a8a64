"""Opening shards by path or URL. A remote file is fetched whole into a cache of bounded size."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from cemat.common.cache import cache_bytes, cache_folder, errors_naming_url, evict, fetch_lock
from cemat.common.errors import CematError, require_extra
from cemat.common.files import checksum, digest, is_remote, write_bytes
from cemat.schemas.manifest import MANIFEST_FILE, Shard
from cemat.schemas.shards import ShardFolder, UnreadableError

_DOWNLOADS, _ATTEMPTS = 8, 5


def load_shards(place: str | os.PathLike[str], *, anew: bool = False) -> ShardFolder:
    """Open a folder of shards by its path or URL.

    With `anew`, each remote file is fetched once more, whatever the cache holds.
    """
    if not is_remote(place := os.fspath(place)):
        return ShardFolder(Path(place))
    if "?" in place:
        raise CematError(
            f"{place}: an address with a query cannot name a folder. Give one without."
        )
    require_extra("remote")
    return _RemoteShardFolder(place, anew)


class _RemoteShardFolder(ShardFolder):
    """A folder of shards at a URL, whose files are fetched into the cache as they are needed.

    `folder` is the partial local copy, which is named after the checksum of the manifest.
    """

    def __init__(self, url: str, anew: bool) -> None:
        from cemat.common import storage
        from cemat.common.retries import MissingError

        address = storage.join(url, MANIFEST_FILE)
        try:
            manifest = storage.read_bytes(address)
        except MissingError:
            raise CematError(
                f"{url} holds no finished shards: there is no {MANIFEST_FILE}. Give the address of "
                "the whole folder that `cemat prepare` or `cemat shards export` wrote."
            ) from None
        self._anew, self._limit = anew, cache_bytes()
        self._checked: set[str] = set()
        write_bytes(copy := cache_folder() / digest(manifest)[:32] / MANIFEST_FILE, manifest)
        with errors_naming_url(copy, address):
            super().__init__(copy.parent)
        self.name, self._checksums = url, self.manifest.checksums
        for name in self.manifest.small_assets:
            self.file(name)

    def file(self, name: str) -> Path:
        """Return the path of a file in the cache, fetching it if it is missing or damaged.

        The ranks of one machine take turns, so the first fetches a file for all.
        """
        from cemat.common import storage

        path, expected = self.folder / name, self._checksums[name]
        is_new = name not in self._checked
        with fetch_lock(path):
            if not path.is_file() or (is_new and (self._anew or checksum(path) != expected)):
                content = storage.read_bytes(address := storage.join(self.name, name))
                if digest(content) != expected:
                    raise CematError(
                        f"{address}: its checksum is not the manifest's. Upload it again."
                    )
                evict(cache_folder(), self._limit - len(content))
                write_bytes(path, content)
            with suppress(FileNotFoundError):
                os.utime(path)
        self._checked.add(name)
        return path

    def checked(self, name: str, expected: str) -> Path:
        return self.file(name)

    def prefetch(self, shards: Iterable[Shard]) -> None:
        """Fetch shards in parallel, but no more than the cache is sure to keep until their use."""
        names = list(dict.fromkeys(shard.path for shard in shards))
        size = max((path.stat().st_size for path in map(self.file, names[:1])), default=1)
        with ThreadPoolExecutor(_DOWNLOADS) as threads:
            list(threads.map(self.file, names[1 : self._limit // (2 * size)]))

    def block(self, shard: Shard, number: int) -> pa.RecordBatch:
        """Read a block, with retries in case another reader evicts its file before it is opened."""
        for _ in range(_ATTEMPTS - 1):
            with suppress(UnreadableError):
                return super().block(shard, number)
        return super().block(shard, number)
