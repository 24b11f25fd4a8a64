"""Feed cemat's tars to a training loop through the WebDataset library, each row once an epoch.

    pip install webdataset torch pyarrow
    cemat shards export out/shards --format webdataset --out tars
    python examples/webdataset_loader.py tars/train/de-en --workers 4

Each tar goes to one worker of one rank, so prepare at least as many tars as you have of those:
`shard_lines` in the recipe sets their size. Under `torchrun`, ranks get unequal numbers of batches.
"""

import argparse
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import webdataset
from torch.utils.data import DataLoader

Row = dict[str, Any]
SHUFFLED_ROWS = 10_000


def rows_of(samples: Iterable[dict[str, Any]]) -> Iterator[Row]:
    """Yield the rows of samples of either kind: a block in Arrow, or one row in JSON."""
    for sample in samples:
        if "arrow" in sample:
            yield from pa.ipc.open_file(sample["arrow"]).read_all().to_pylist()
        else:
            yield json.loads(sample["json"])


def epoch_loader(tars: list[str], epoch: int, workers: int, batch_rows: int) -> DataLoader:
    """Make the loader of one epoch. A batch is a list of rows, with the shards' columns."""
    # All workers deal the tars from this one order. Were each to shuffle them for itself, or to
    # draw them with `resampled=True`, some would be read twice and others never.
    order = random.Random(epoch).sample(sorted(tars), len(tars))
    samples = webdataset.WebDataset(
        order,
        shardshuffle=False,
        nodesplitter=webdataset.split_by_node,
        workersplitter=webdataset.split_by_worker,
        empty_check=False,  # A worker that is dealt no tar is no error.
    )
    rows = samples.compose(rows_of).shuffle(SHUFFLED_ROWS, initial=SHUFFLED_ROWS, seed=epoch)
    # Each worker's last batch may be short. Your tokenizer or padding goes in `collate_fn`.
    return DataLoader(rows, batch_size=batch_rows, num_workers=workers, collate_fn=list)


def main() -> None:
    parser = argparse.ArgumentParser(description="Read cemat's tars with several loader workers.")
    parser.add_argument("folder", type=Path, help="a folder with tars, as in tars/train/de-en")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-rows", type=int, default=64)
    arguments = parser.parse_args()
    if not (tars := [str(path) for path in arguments.folder.rglob("*.tar")]):
        parser.error(f"{arguments.folder} has no tars. Export them with --format webdataset.")
    for epoch in range(arguments.epochs):
        rows = subwords = 0
        for batch in epoch_loader(tars, epoch, arguments.workers, arguments.batch_rows):
            rows += len(batch)
            subwords += sum(len(row["src_ids"]) for row in batch)
        print(f"Epoch {epoch}: {rows:,} rows, {subwords:,} source subwords")


if __name__ == "__main__":
    main()
