"""English to German on Multi30k with a learned SentencePiece model, beside Moses and BPE.

Both have 8,000 pieces or merges, and `tiny` makes the same number of steps from scratch.
"""

import argparse
from pathlib import Path
from statistics import fmean

from harness import CEMAT, ROOT, data_folder, evaluate, multi30k, multi30k_recipe, run, train

ROUTES = {"moses": {"merges": 8_000}, "sentencepiece": {"sentencepiece": 8_000}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/lossless-bleu")
    parser.add_argument("--steps", type=int, default=4_000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--split", default="test_2016_flickr")
    options = parser.parse_args()
    files = multi30k(data_folder("multi30k", "muse"), options.split, "de").values()
    bleu: dict[str, list[float]] = {name: [] for name in ROUTES}
    for name, vocabulary in ROUTES.items():
        recipe = multi30k_recipe(options.out / f"{name}.yaml", vocabulary)
        run(*CEMAT, "prepare", recipe, "--out", options.out / name)
    for seed in range(1, options.seeds + 1):
        flags = "--objective", "at", "--pairs", "en-de", "--max-steps", options.steps
        for name in ROUTES:
            model = train(
                options.out / name, options.out / f"{name}-{seed}", *flags, "--seed", seed
            )
            scores = evaluate(model, "en-de", files)
            bleu[name].append(scores["bleu"])
            print(f"  BLEU {scores['bleu']:.1f}, chrF {scores['chrf']:.1f}", flush=True)
    moses, lossless = map(fmean, bleu.values())
    print(f"Mean BLEU: Moses {moses:.1f}, SentencePiece {lossless:.1f}, {lossless / moses:.3f}×")


if __name__ == "__main__":
    main()
