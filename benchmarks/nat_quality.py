"""Mask-Predict beside beam search, English to German on Multi30k with `tiny`.

The autoregressive model is trained from scratch. The other is pre-trained with CeMAT and then
fine-tuned, each for as long. Choose settings with `--split val`.
"""

import argparse
import time
from pathlib import Path
from statistics import median

from cemat import Translator
from cemat.trainer.hardware.device import tune_process
from harness import CEMAT, ROOT, data_folder, evaluate, lines, multi30k, multi30k_recipe, run, train

TIMED_SENTENCES, ROUNDS = 100, 3


def milliseconds(model: Translator, text: list[str], batch_size: int, search: dict) -> float:
    """For a sentence, from raw text to raw text."""
    started = time.perf_counter()
    for batch in [[line] for line in text] if batch_size == 1 else [text]:
        model.translate(batch, "en", "de", batch_size=batch_size, **search)
    return 1000 * (time.perf_counter() - started) / len(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/nat-quality")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--split", default="test_2016_flickr")
    options = parser.parse_args()
    files, out = multi30k(data_folder("multi30k", "muse"), options.split, "de"), options.out
    run(*CEMAT, "prepare", multi30k_recipe(out / "recipe.yaml"), "--out", shards := out / "shards")
    budget = "--max-minutes", options.minutes
    tuning = "--pairs", "en-de", *budget
    start = train(shards, out / "pretrained", "--objective", "cemat", *budget)
    nat = train(shards, out / "nat", "--objective", "nat", "--init", start, *tuning)
    at = train(shards, out / "scratch", "--objective", "at", *tuning)
    rows = [(at, {"beam": beam}) for beam in (5, 1)]
    rows += [(nat, {"iterations": n}) for n in (1, 4, 10)]
    rows += [(nat, {"iterations": 4, "length_beam": 1})]

    tune_process()
    text, models = lines(files["en"]), {path: Translator(path) for path in (at, nat)}
    rounds = [
        [milliseconds(models[path], text[:TIMED_SENTENCES], 1, search) for path, search in rows]
        for _ in range(ROUNDS)
    ]
    first = None
    for (path, search), times in zip(rows, zip(*rounds, strict=True), strict=True):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in search.items()]
        bleu, alone = evaluate(path, "en-de", files.values(), *flags)["bleu"], median(times)
        first = first or (bleu, alone)
        print(
            f"{path.name:8} {' '.join(flags):32} BLEU {bleu:4.1f} ({bleu / first[0]:.2f}×)  "
            f"batch 1: {alone:5.1f} ms ({first[1] / alone:.2f}× the speed)  "
            f"batch 64: {milliseconds(models[path], text, 64, search):4.1f} ms"
        )


if __name__ == "__main__":
    main()
