"""What each length-ratio limit drops: of true translations, and of pairs shifted by one line.

Multi30k and NTREX were translated by people line by line, so whatever is dropped there is lost
good text. The shifted pairs stand for the misalignment that the filter is meant to catch.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.rules import letter_faults
from cemat.pipeline.cleaning.settings import Cleaning
from cemat.schemas.manifest import Corpus
from cemat.schemas.shards import ShardFolder
from harness import CEMAT, data_folder, lines, multi30k, ntrex, run, wmt, write_recipe

LIMITS = 1.5, 2.0, 2.5, 3.0, 4.0


def lengths(shards: ShardFolder, corpus: Corpus) -> Array:
    """int [2, rows]."""
    blocks = list(shards.blocks(*corpus.shards))
    columns = (
        [b[name].value_lengths().to_numpy() for b in blocks] for name in ("src_ids", "tgt_ids")
    )
    return np.stack([np.concatenate(column) for column in columns])


def dropped(sides: Array, limit: float, shift: int = 0) -> float:
    pair = [sides[0], np.roll(sides[1], shift)]
    return float((np.max(pair, axis=0) > limit * np.min(pair, axis=0)).mean())


def by_default(corpora: list[dict[str, Path]]) -> str:
    """The default goes by the text, whatever the subwords."""
    shares = np.zeros((2, len(corpora)))
    for (shift, number), _ in np.ndenumerate(shares):
        first, second = map(lines, corpora[number].values())
        sides = pa.array(first), pa.array(second[shift:] + second[:shift])
        faults = letter_faults(sides, Cleaning())
        shares[shift, number] = faults["ratio"].mean()
    return f"{shares[0].mean():.1%} ({shares[0].max():.1%}) / {shares[1].mean():.0%}"


def main(scratch: Path) -> None:
    data = data_folder("multi30k", "wmt", "ntrex")
    captions = [multi30k(data, "train", code) for code in ("de", "fr", "cs")]
    europarl = [wmt(data, "train", code) for code in ("de", "cs")]
    print("Dropped: true pairs (of the worst language pair) / shifted pairs\n")
    for name, corpora in (("Multi30k", captions), ("Europarl", europarl), ("NTREX", ntrex(data))):
        print(f"{name}, auto: {by_default(corpora)}", flush=True)
    print("| Corpus, merges |", " | ".join(map(str, LIMITS)), "|")
    for name, corpora, merges in (
        ("Multi30k", captions, 4_000),
        ("Europarl", europarl, 8_000),
        ("NTREX", ntrex(data), 8_000),
        ("NTREX", ntrex(data), 32_000),
    ):
        recipe = write_recipe(
            scratch / "recipe.yaml",
            corpora,
            vocabulary={"merges": merges},
            cleaning={"max_ratio": None},
            tokenizers={"ja": {"name": "fugashi"}},
        )
        run(*CEMAT, "prepare", recipe, "--out", scratch / "shards")
        shards = ShardFolder(scratch / "shards")
        pairs = [lengths(shards, corpus) for corpus in shards.corpora("train")]
        cells = (
            f"{dropped(np.hstack(pairs), limit):.1%} ({max(dropped(p, limit) for p in pairs):.0%})"
            f" / {dropped(np.hstack(pairs), limit, shift=1):.0%}"
            for limit in LIMITS
        )
        print(f"| {name}, {merges:,} |", " | ".join(cells), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
