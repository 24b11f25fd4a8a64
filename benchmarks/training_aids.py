"""What Muon, guided alignment and mimetic weights each add to `tiny`, at equal time.

Each row leaves one out, or all. Scores are on the validation sets, with greedy search.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import yaml

from harness import CEMAT, CEMAT_TRAIN, ROOT, data_folder, last_row, run, write_lines

PLAIN = yaml.safe_load((ROOT / "recipes/training/plain-at.yaml").read_text())
ROWS: dict[str, dict[str, Any]] = {
    "no-muon": {"optimizer": {k: v for k, v in PLAIN["optimizer"].items() if k != "softmax_share"}},
    "no-guidance": {"at": PLAIN["at"]},
    "no-mimicry": {"initialization": PLAIN["initialization"]},
}
CORPORA = {"multi30k": ("en", "de", "val"), "sorbian": ("de", "hsb", "devel")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/training-aids")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    data = data_folder(*CORPORA)
    for corpus, (*codes, dev) in CORPORA.items():
        out, bleu = options.out / corpus, {}
        corpora = [
            {"name": n, "split": s, "parallel": {c: f"{data}/{corpus}/{n}.{c}.gz" for c in codes}}
            for n, s in (("train", "train"), (dev, "valid"))
        ]
        settings = {"alignment": {"statistical": True}, "vocabulary": {"sentencepiece": 4000}}
        recipe = write_lines(out / "recipe.yaml", [json.dumps({"corpora": corpora, **settings})])
        run(*CEMAT, "prepare", recipe, "--out", out / "shards")
        common = {"objective": "at", "pairs": ["-".join(codes)], "seed": options.seed}
        common |= {"max_minutes": options.minutes, "validation": {"rounds": 1, "rows": 1000}}
        for name, changes in ({"all": {}} | ROWS | {"plain": PLAIN}).items():
            config = write_lines(out / f"{name}.yaml", [json.dumps(common | changes)])
            folder = out / f"{name}.{options.seed}"
            run(*CEMAT_TRAIN, out / "shards", "--out", folder, "--config", config)
            row = last_row(folder)
            bleu[name] = row["valid_bleu"]
            print(
                f"{corpus:9} {name:12} {row['step']:6,} steps  NLL {row['valid_decoder_nll']:.2f}  "
                f"BLEU {bleu[name]:4.1f}  {bleu[name] / bleu['all']:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
