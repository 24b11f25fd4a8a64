"""English to German on Multi30k with `tiny` and default settings, by way of the real commands.

From scratch for 10 minutes; with --pretrain M, also after M minutes of CeMAT pre-training.
Choose settings with `--split val`, and score the test set only with those chosen.
"""

import argparse
import gzip
from pathlib import Path

from harness import CEMAT, ROOT, data_folder, evaluate, multi30k, multi30k_recipe, run, train


def score(model: Path, files: dict[str, Path]) -> None:
    direction = "-s", "en", "-t", "de"
    scores = evaluate(model, "en-de", files.values())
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
    shards = options.out / "shards"
    tuning = "--objective", "at", "--pairs", "en-de", "--max-minutes", options.minutes
    run(*CEMAT, "prepare", multi30k_recipe(options.out / "recipe.yaml"), "--out", shards)
    train(shards, options.out / "scratch", *tuning)
    score(options.out / "scratch", files)
    if options.pretrain:
        start = options.out / "pretrained"
        train(shards, start, "--objective", "cemat", "--max-minutes", options.pretrain)
        train(shards, options.out / "fine-tuned", *tuning, "--init", start)
        score(options.out / "fine-tuned", files)


if __name__ == "__main__":
    main()
