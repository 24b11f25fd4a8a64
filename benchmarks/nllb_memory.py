"""The peak memory of fine-tuning a random model of NLLB-600M's shape, on a CPU.

    python benchmarks/nllb_memory.py [--gigabytes 12] [--baseline]

`cemat-train --init` makes two updates with the preset `nllb` and all 256,206 symbols, and then
validates and saves. It is told only how much memory to plan for. With --baseline, a second run has
AdamW and keeps its activations; that needs about 20 GB. Each run writes 5 to 10 GB to TMPDIR.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

from harness import CEMAT_TRAIN

SYMBOLS = 256_206


def write_model(folder: Path) -> None:
    from cemat.schemas.shards import ShardFolder
    from cemat.trainer.presets import preset_config
    from cemat.trainer.run.model_folder import ModelCard, save_model
    from synthetic import write_shards

    shards = ShardFolder(write_shards(folder / "shards", SYMBOLS, 1, rows=2_000))
    card = ModelCard(
        objective="at",
        decoding="autoregressive",
        directions=("de-en",),
        preset="nllb",
        model=preset_config("nllb", "at").model,
        encoder_head=False,
        vocabulary=shards.manifest.vocabulary,
        step=0,
    )
    save_model(folder / "model", card.build(SYMBOLS), card, shards.text_folder)


def peak_gigabytes(folder: Path, settings: dict[str, object]) -> float:
    """The most memory that the command's process has held."""
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "config.yaml")
        config.write_text(json.dumps(settings | {"validation": {"rows": 1}, "log_every": 1}))
        flags = "--init", folder / "model", "--objective", "at", "--pairs", "de-en"
        flags += "--max-steps", "2", "--device", "cpu", "--config", config
        command = [*CEMAT_TRAIN, folder / "shards", "--out", Path(scratch, "run"), *flags]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"cemat-train ended with the status {os.waitstatus_to_exitcode(status)}.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=12)
    parser.add_argument("--baseline", action="store_true")
    options = parser.parse_args()
    runs: dict[str, dict[str, object]] = {
        "ours": {"compute": {"memory_gigabytes": options.gigabytes}}
    }
    if options.baseline:
        runs["baseline"] = {"compute": {"memory_gigabytes": 1000}}
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts from its parent's size, so this process stays small.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_model, [Path(folder)])
        for name, settings in runs.items():
            print(
                f"{name}: {peak_gigabytes(Path(folder), settings):.1f} GB at the peak", flush=True
            )


if __name__ == "__main__":
    main()
