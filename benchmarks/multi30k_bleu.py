"""English to German on Multi30k with `tiny` and default settings, by way of the real commands.

From scratch for 10 minutes; with --pretrain M, also after M minutes of CeMAT pre-training.
Choose settings with `--split val`, and score the test set only with those chosen.
"""

import argparse
import gzip
import json
from pathlib import Path

from common import CEMAT, CEMAT_TRAIN, MULTI30K_RECIPE, ROOT, data_folder, multi30k, run


def train(shards: Path, out: Path, minutes: float, *flags: object) -> None:
    run(*CEMAT_TRAIN, shards, "--out", out, "--model", "tiny", "--max-minutes", minutes, *flags)
    last = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
    print(f"{out.name}: {last['step']:,} steps, {last['tokens'] / last['seconds']:,.0f} tokens/s")


def score(model: Path, files: dict[str, Path]) -> None:
    direction = "-s", "en", "-t", "de"
    texts = "--input", files["en"], "--reference", files["de"]
    scores = json.loads(run(*CEMAT, "evaluate", model, *direction, *texts, "--json").stdout)
    text = gzip.decompress(files["en"].read_bytes())
    seconds = run(*CEMAT, "translate", model, *direction, stdin=text).seconds
    print(f"  BLEU {scores['bleu']:.1f}, chrF {scores['chrf']:.1f}  ({scores['bleu_signature']})")
    print(f"  beam 5: {scores['sentences'] / seconds:.0f} sentences/s, start-up included")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/multi30k-bleu")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--pretrain", type=float, metavar="M")
    parser.add_argument("--split", default="test_2016_flickr")
    options = parser.parse_args()
    files = multi30k(data_folder("multi30k", "muse"), options.split, "de")
    shards, tuning = options.out / "shards", ("--objective", "at", "--pairs", "en-de")
    run(*CEMAT, "prepare", MULTI30K_RECIPE, "--out", shards)
    train(shards, options.out / "scratch", options.minutes, *tuning)
    score(options.out / "scratch", files)
    if options.pretrain:
        start = options.out / "pretrained"
        train(shards, start, options.pretrain, "--objective", "cemat")
        train(shards, options.out / "fine-tuned", options.minutes, *tuning, "--init", start)
        score(options.out / "fine-tuned", files)


if __name__ == "__main__":
    main()
