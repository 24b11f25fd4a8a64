"""Opening shards by path or URL. A remote file is fetched whole at first use, and kept."""

import os
from pathlib import Path

from cemat.schemas.errors import CematError, require_extra
from cemat.schemas.files import checksum, digest, write_bytes
from cemat.schemas.manifest import MANIFEST_FILE, Manifest
from cemat.schemas.shards import Shards


def load_shards(place: str | os.PathLike[str], *, anew: bool = False) -> Shards:
    """With `anew`, each remote file is fetched once more, whatever the cache holds."""
    if "://" not in (place := os.fspath(place)):
        return Shards(Path(place))
    if "?" in place:
        raise CematError(
            f"{place}: an address with a query cannot name a folder. Give one without."
        )
    require_extra("remote")
    return _RemoteShards(place, anew)


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CEMAT_CACHE") or base / "cemat")


class _RemoteShards(Shards):
    """`folder` is a partial local copy, which goes by the checksum of the manifest."""

    def __init__(self, url: str, anew: bool) -> None:
        from cemat.pipeline import storage

        address = storage.join(url, MANIFEST_FILE)
        try:
            manifest = storage.read_bytes(address)
        except storage.MissingError:
            raise CematError(
                f"{url} holds no finished shards: there is no {MANIFEST_FILE}. Give the address of "
                "the whole folder that `cemat prepare` or `cemat shards export` wrote."
            ) from None
        self._checksums = Manifest.from_bytes(manifest, address).checksums
        self._anew = anew
        self._checked: set[str] = set()
        write_bytes(copy := cache_folder() / digest(manifest)[:32] / MANIFEST_FILE, manifest)
        super().__init__(copy.parent)
        self.name = url
        for name in self.manifest.assets:
            self.file(name)

    def file(self, name: str) -> Path:
        from cemat.pipeline import storage

        path, expected = self.folder / name, self._checksums[name]
        is_new = name not in self._checked
        if not path.is_file() or (is_new and (self._anew or checksum(path) != expected)):
            content = storage.read_bytes(address := storage.join(self.name, name))
            if digest(content) != expected:
                raise CematError(f"{address}: its checksum is not the manifest's. Upload it again.")
            write_bytes(path, content)
        self._checked.add(name)
        return path
