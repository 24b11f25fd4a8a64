"""Mask-Predict beside beam search, English to German on Multi30k with `tiny`.

The autoregressive model is trained from scratch. The other starts from its weights, and takes as
many steps on its translations. Choose settings with `--split val`.
"""

import argparse
import time
import warnings
from pathlib import Path
from statistics import median

from cemat import Translator
from cemat.trainer.hardware.device import tune_process
from cemat.translation.losses import LineWarning
from harness import (
    CEMAT,
    ROOT,
    Corpus,
    data_folder,
    evaluate,
    lines,
    multi30k,
    run,
    shards_of,
    train,
)

TIMED_SENTENCES, ROUNDS = 100, 3


def milliseconds(model: Translator, text: list[str], batch_size: int, search: dict) -> float:
    """For a sentence, from raw text to raw text."""
    started = time.perf_counter()
    for batch in [[line] for line in text] if batch_size == 1 else [text]:
        model.translate(batch, "en", "de", batch_size=batch_size, **search)
    return 1000 * (time.perf_counter() - started) / len(text)


def prepared(out: Path, training: Corpus, valid: Corpus, vocabulary: dict) -> Path:
    corpora = [
        {"name": split, "split": split, "parallel": {c: str(path) for c, path in files.items()}}
        for split, files in (("train", training), ("valid", valid))
    ]
    recipe = {"corpora": corpora, "vocabulary": vocabulary, "alignment": {"statistical": True}}
    return shards_of(recipe, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/nat-quality")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--split", default="test_2016_flickr")
    options = parser.parse_args()
    data, out = data_folder("multi30k"), options.out.absolute()
    training, valid, files = (multi30k(data, x, "de") for x in ("train", "val", options.split))
    flags = "--pairs", "en-de", "--max-steps", options.steps
    shards = prepared(out / "shards", training, valid, {"sentencepiece": 4_096})
    at = train(shards, out / "at", "--objective", "at", *flags)
    made = out / "distilled"
    run(*CEMAT, "distill", at, "-s", "en", "-t", "de", "--input", training["en"], "--out", made)
    distilled = {code: made / f"corpus.{code}" for code in training}
    shards = prepared(out / "distilled-shards", distilled, valid, {"reuse": str(shards)})
    nat = train(shards, out / "nat", "--objective", "nat", "--init", at, *flags)
    rows = [(at, {"beam": beam}) for beam in (5, 1)]
    rows += [(nat, {"iterations": n}) for n in (1, 4, 10)]
    rows += [(nat, {"iterations": 4, "length_beam": n}) for n in (1, 3, 9)]

    tune_process()
    warnings.simplefilter("ignore", LineWarning)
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
