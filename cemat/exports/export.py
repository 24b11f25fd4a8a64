"""Choosing a format's writer, and putting what it wrote in place."""

import filecmp
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cemat.exports.fairseq import write_fairseq
from cemat.exports.marian import write_marian
from cemat.exports.parquet import write_parquet
from cemat.exports.shard_set import write_shards
from cemat.exports.text import write_text, write_tsv
from cemat.schemas.errors import CematError
from cemat.schemas.manifest import MANIFEST_FILE
from cemat.schemas.shards import Shards
from cemat.schemas.tars import Sample
from cemat.selection import Selected

Writer = Callable[[Shards, list[Selected], Path], None]


def find_writer(name: str, sample: Sample) -> Writer:
    writers: dict[str, Writer] = {
        "text": write_text,
        "tsv": write_tsv,
        "parquet": write_parquet,
        "fairseq": write_fairseq,
        "marian": write_marian,
        "webdataset": partial(write_shards, sample=sample),
        "arrow": partial(write_shards, sample=None),
    }
    return writers[name]


def export(
    write: Writer, shards: Shards, corpora: list[Selected], out: Path, overwrite: bool
) -> list[Path]:
    """Nothing in `out` changes unless all of it can. Returns the paths of the files."""
    if (out / MANIFEST_FILE).exists() and out.samefile(shards.folder):
        names = shards.manifest.checksums.keys() | {MANIFEST_FILE}
    else:
        names = set()
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out) as folder:
        write(shards, corpora, staged := Path(folder))
        written = (path.relative_to(staged) for path in staged.rglob("*") if path.is_file())
        # A manifest says that its shards are whole, so it comes last.
        files = sorted(written, key=lambda name: (name.name == MANIFEST_FILE, name))
        for name in files:
            # Names such as train.de are also the usual names of the corpora themselves.
            if (old := out / name).exists() and not filecmp.cmp(staged / name, old, shallow=False):
                if name.as_posix() in names:
                    raise CematError(f"{old} is one of the shards' files. Choose another --out.")
                if not overwrite:
                    raise CematError(f"{old} exists. Choose another --out, or add --overwrite.")
        for name in files:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        return [(staged / name).replace(out / name) for name in files]
