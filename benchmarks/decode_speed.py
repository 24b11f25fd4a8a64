"""Our beam search beside Hugging Face's `generate` and CTranslate2, on the same weights.

    python benchmarks/decode_speed.py [RUN]    # by default, the model of nat_quality.py

All get the same ids, in the same batches of like lengths, with beam 5 and the same limit on length.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

from cemat.common.ragged import Ragged
from cemat.models.export import export_model
from cemat.models.to_huggingface import HuggingFaceDecoder
from cemat.trainer.decoding.search import Search, batches_by_length
from cemat.trainer.hardware.device import tune_process
from cemat.translation.runtime import open_runtime
from harness import ROOT, data_folder, lines, multi30k

ROUNDS = 3
# A batch size, and how many sentences are timed at it.
SIZES = {64: 1_000, 1: 60}


def main() -> None:
    text = lines(multi30k(data_folder("multi30k"), "val", "de")["en"])
    run = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "out/nat-quality/scratch"
    tune_process()
    ours = open_runtime(run, "cpu")
    ids = ours.codec.encode(text, "en").tolist()
    with tempfile.TemporaryDirectory() as name:
        folder, models = Path(name), {"ours": ours}
        print("Hugging Face:", export_model(run, "huggingface", "float32", None, folder / "hf"))
        models["generate"] = HuggingFaceDecoder(
            folder / "hf", ours.codec.vocabulary, ours.card.model
        )
        # It is faster so than by default, and stops no later than ours.
        models["generate"].model.generation_config.early_stopping = True
        for kind in ("float32", "int8"):
            print(f"{kind}:", export_model(run, "ctranslate2", kind, None, folder / kind))
            models[f"CTranslate2 {kind}"] = open_runtime(folder / kind, "cpu")
    for size, count in SIZES.items():
        sources = Ragged.from_lists(ids[:count])
        batches = [sources.take(rows) for rows in batches_by_length(sources, size)]
        seconds, said = {name: [] for name in models}, {}
        for name in [*models] * ROUNDS:
            started = time.perf_counter()
            found = [models[name].translate(batch, ("en", "de"), Search()) for batch in batches]
            seconds[name].append(time.perf_counter() - started)
            said[name] = [best.ids for batch in found for best, *_ in batch]
        print(f"Batch {size}, {torch.get_num_threads()} threads")
        for name, times in seconds.items():
            ratio = median(a / b for a, b in zip(seconds["generate"], times, strict=True))
            same = sum(a == b for a, b in zip(said[name], said["ours"], strict=True)) / count
            speed = f"{count / median(times):6.1f} sentences/s"
            print(f"  {name:20} {speed}  {ratio:.2f}×  {same:.0%} as ours")


if __name__ == "__main__":
    main()
