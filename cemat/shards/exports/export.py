"""Choosing a format's writer, and putting what it wrote in place."""

import filecmp
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cemat.common.errors import CematError
from cemat.common.files import explaining_full_disk
from cemat.common.locks import staging_folder
from cemat.schemas.manifest import MANIFEST_FILE
from cemat.schemas.pairs import is_bitext
from cemat.schemas.shards import ShardFolder
from cemat.schemas.tars import Sample
from cemat.shards.exports.annotations import Annotations
from cemat.shards.exports.fairseq import write_fairseq
from cemat.shards.exports.jsonl import write_jsonl
from cemat.shards.exports.marian import SENTENCEPIECE_FILE, write_marian, write_shortlist
from cemat.shards.exports.opustrainer import write_opustrainer
from cemat.shards.exports.parquet import DATASET_CARD, write_parquet
from cemat.shards.exports.shard_set import write_shards
from cemat.shards.exports.text import write_text, write_tsv
from cemat.shards.selection import Selected

Writer = Callable[[ShardFolder, list[Selected], Path], None]
# The files that describe a whole folder, and what each describes.
_INDEXES = {MANIFEST_FILE: ("*/*/*.arrow", "*/*/*.tar"), DATASET_CARD: ("*/*.parquet",)}


def find_writer(name: str, sample: Sample, wanted: Annotations) -> Writer:
    """Return the function that writes the format `name`."""
    writers: dict[str, Writer] = {
        "text": write_text,
        "tsv": write_tsv,
        "jsonl": partial(write_jsonl, wanted=wanted),
        "parquet": partial(write_parquet, wanted=wanted),
        "opustrainer": write_opustrainer,
        "fairseq": write_fairseq,
        "marian": write_marian,
        "shortlist": write_shortlist,
        "webdataset": partial(write_shards, sample=sample),
        "arrow": partial(write_shards, sample=None),
    }
    return writers[name]


def export(
    write: Writer, shards: ShardFolder, corpora: list[Selected], out: Path, overwrite: bool
) -> list[Path]:
    """Write the corpora to a hidden folder, move the files into `out`, and return their paths.

    Nothing in `out` changes unless all of it can.
    """
    out.mkdir(parents=True, exist_ok=True)
    with explaining_full_disk(out), staging_folder(out) as staged:
        write(shards, corpora, staged)
        written = (path.relative_to(staged) for path in staged.rglob("*") if path.is_file())
        # A manifest says that its shards are whole, so it comes last.
        files = sorted(written, key=lambda name: (name.name == MANIFEST_FILE, name))
        _check_no_strays(set(files), out)
        # Names such as train.de are also the usual names of the corpora themselves.
        for name in () if overwrite else files:
            if (old := out / name).exists() and not filecmp.cmp(staged / name, old, shallow=False):
                raise CematError(f"{old} exists and differs. {_remedy(name, shards)}")
        for name in files:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        return [(staged / name).replace(out / name) for name in files]


def _remedy(name: Path, shards: ShardFolder) -> str:
    if name.name in (shards.subword_file.name, SENTENCEPIECE_FILE):
        return "What is in that folder has another vocabulary. Choose another --out."
    return "Choose another --out, or add --overwrite."


def unlinked_pairs(corpora: list[Selected]) -> list[str]:
    """List the language pairs that have no links, whose alignments will be empty."""
    pairs = {each.pair for each in corpora if is_bitext(each.languages)}
    linked = {
        each.pair
        for each in corpora
        if any(side.linked_words for shard in each.corpus.shards for side in shard.sides)
    }
    return sorted(pairs - linked)


def _check_no_strays(files: set[Path], out: Path) -> None:
    """Refuse to write a manifest or a dataset card that would omit data already in `out`."""
    for index, patterns in _INDEXES.items():
        for path in (p for pattern in patterns if Path(index) in files for p in out.glob(pattern)):
            if path.relative_to(out) not in files:
                raise CematError(
                    f"{path} would be left out of the new {index}. Choose another --out, and name "
                    "all the pairs and splits that you want in one command."
                )
