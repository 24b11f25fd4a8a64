"""The share of a `tiny` pre-training step on the CPU that goes to loading and noise.

The real `Trainer.update` runs on Multi30k, with a clock around the loader and around the noise.
Windows are made small so that the steps timed pay in full for the rows that they use.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from cemat.schemas.shards import Shards
from cemat.trainer import loop
from cemat.trainer.assemble import resolve_config
from cemat.trainer.device import tune_process
from common import CEMAT, data_folder, multi30k, run, write_recipe

WINDOW_ROWS = 16_000


def measure(shards: Path, out: Path) -> None:
    config = resolve_config({"objective": "cemat"})
    config = replace(config, data=replace(config.data, window_rows=WINDOW_ROWS))
    trainer = loop.Trainer(Shards(shards), out, config, torch.device("cpu"))
    seconds: Counter[str] = Counter()

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            seconds[name] += time.perf_counter() - started
            return result

        return call

    trainer.batches = iter(timed("loading", trainer.batches.__next__), None)
    with mock.patch.object(loop, "make_task", timed("noise", loop.make_task)):
        while trainer.state.window == 0:
            timed("step", trainer.update)(1e-3)
    rates, steps = trainer.ratios.read(), trainer.state.step
    print("  " + ", ".join(f"{name} {1e3 * s / steps:.1f} ms" for name, s in seconds.items()))
    share = (seconds["loading"] + seconds["noise"]) / seconds["step"]
    print(f"  loading and noise: {share:.2%} of a step (the target is 3%), over {steps} steps")
    print(
        f"  {trainer.state.tokens / seconds['step']:,.0f} tokens/s; noise at "
        f"{WINDOW_ROWS / seconds['noise']:,.0f} rows/s; {rates['switched_words']:.1%} of words "
        f"switched; overflow {rates['switch_overflow']:.2%} of replacements, "
        f"{rates['pick_overflow']:.2%} of picks"
    )


def main(scratch: Path) -> None:
    data = data_folder("multi30k", "muse")
    tune_process()
    bilingual = [multi30k(data, "train", code) for code in ("de", "fr")]
    mixed = [*bilingual, {"de": data / "multi30k/train.de.gz"}]
    for name, corpora in (("bilingual", bilingual), ("mixed", mixed)):
        settings = {"vocabulary": {"merges": 8_000}, "dictionaries": str(data / "muse")}
        recipe = write_recipe(scratch / "recipe.yaml", corpora, **settings)
        run(*CEMAT, "prepare", recipe, "--out", scratch / name)
        print(name)
        measure(scratch / name, scratch / f"{name}-run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
