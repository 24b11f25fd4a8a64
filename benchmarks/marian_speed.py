"""Training English to German on a CPU beside Marian: tokens/s, and the time to the same BLEU.

    python benchmarks/marian_speed.py [UPDATES] [MARIAN FLAGS]    # after `make consumers`

Both have the shape of `tiny`, the same subwords of Multi30k, batches of 640 tokens, every core, and
the same number of updates. BLEU is greedy and detokenized, on `val`, ten times in a run. Marian's
time is that of its updates alone, and ours includes the validations so far. Tokens are counted as
`cemat-train` does, for both. With further flags, only Marian is run, to tune it.
"""

import json
import os
import re
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import cemat
from cemat.translation.scoring import validation_bleu
from harness import CEMAT, ROOT, data_folder, multi30k_recipe, run, train

MARIAN = Path(os.environ.get("CEMAT_CONSUMERS", ROOT / ".consumers"), "marian/bin/pymarian")
ROUNDS, THREADS = 10, len(os.sched_getaffinity(0))
# Marian's own post-norm layers. With pre-norm ones, 1.12.42 reaches a lower training loss on a CPU,
# but decodes to 5 BLEU or less.
SHAPE = (
    "--type transformer --dim-emb 128 --enc-depth 3 --dec-depth 3 --transformer-heads 4 "
    "--transformer-dim-ffn 512 --transformer-ffn-activation relu --tied-embeddings-all"
)
TRAINING = (
    "--mini-batch-words 640 --maxi-batch 1000 --max-length 200 --sync-sgd --workspace 500 --seed 1 "
    "--cost-type ce-mean-words --label-smoothing 0.1 --optimizer-params 0.9 0.98 1e-6 "
    "--clip-norm 1"
)
# The best on `val` after 700 updates, of the rates 0.001, 0.002 and 0.004, and with or without
# smoothing.
TUNED = {"--learn-rate": 0.002, "--lr-warmup": 300, "--lr-decay-inv-sqrt": 300}
TUNED |= {"--exponential-smoothing": 0.02}
# Seconds of training, and the BLEU reached by then.
Curve = list[tuple[float, float]]


def marian(shards: Path, folder: Path, updates: int, flags: dict[str, str]) -> tuple[float, Curve]:
    run(
        *CEMAT, "shards", "export", shards, "--format", "marian", "--pair", "en-de", "--out", folder
    )
    every, common = updates // ROUNDS, ["--cpu-threads", THREADS, "--vocabs"]
    common += [folder / "vocab.yml"] * 2
    files = "--train-sets", folder / "train.en-de.en", folder / "train.en-de.de"
    files += "--model", folder / "model.npz", "--log", folder / "log"
    schedule = "--after", f"{updates}u", "--disp-freq", every, "--save-freq", every
    tuned = (word for flag in (TUNED | flags).items() for word in flag)
    run(MARIAN, "train", *common, *files, *schedule, *SHAPE.split(), *TRAINING.split(), *tuned)
    log = re.findall(
        r"Ep\. (\d+) : Up\. \d+ : Sen\. (\S+) .* Time (\S+)s", (folder / "log").read_text()
    )
    seconds = list(accumulate(float(time) for *_, time in log))
    pairs, valid = (cemat.Shards(shards).rows(split, "en-de") for split in ("train", "valid"))
    epochs = int(log[-1][0]) - 1 + int(log[-1][1].replace(",", "")) / len(pairs)
    tokens = epochs * sum(len(row.source.ids) + len(row.target.ids) + 4 for row in pairs)

    def bleu(update: int) -> float:
        model = "--models", folder / f"model.iter{update}.npz", "--input", folder / "valid.en-de.en"
        said = run(MARIAN, "decode", *common, *model, "--beam-size", 1, "--mini-batch", 32).stdout
        words = [line.replace("@@ ", "").split() for line in said.splitlines()]
        return validation_bleu(shards, words, [row.target.text for row in valid], "de")

    return tokens / seconds[-1], [(time, bleu(n * every)) for n, time in enumerate(seconds, 1)]


def ours(shards: Path, out: Path, updates: int) -> tuple[float, Curve]:
    (config := out.with_suffix(".yaml")).write_text(f"validation: {{rounds: {ROUNDS}}}")
    flags = "--objective", "at", "--pairs", "en-de", "--max-steps", updates, "--config", config
    rows = list(map(json.loads, (train(shards, out, *flags) / "metrics.jsonl").open()))
    before = [0, *(row["tokens"] for row in rows)]
    seconds = sum(
        (r["tokens"] - n) / r["tokens_per_second"] for r, n in zip(rows, before, strict=False)
    )
    curve = [(row["seconds"], row["valid_bleu"]) for row in rows if "valid_bleu" in row]
    return rows[-1]["tokens"] / seconds, curve


def main(updates: int, flags: dict[str, str], folder: Path) -> None:
    data_folder("multi30k", "muse")
    if not MARIAN.exists():
        sys.exit(f"{MARIAN} is missing: make consumers")
    run(
        *CEMAT,
        "prepare",
        multi30k_recipe(folder / "recipe.yaml"),
        "--out",
        shards := folder / "shards",
    )
    found = {"Marian": marian(shards, folder / "marian", updates, flags)}
    if not flags:
        found["Ours"] = ours(shards, folder / "ours", updates)
    for name, (speed, curve) in found.items():
        print(
            f"{name}: {speed:,.0f} tokens/s;", ", ".join(f"{b:.1f} at {s:.0f} s" for s, b in curve)
        )
    if not flags:
        goal = min(max(bleu for _, bleu in curve) for _, curve in found.values())
        theirs, own = (next(s for s, bleu in curve if bleu >= goal) for _, curve in found.values())
        print(f"Ours makes {found['Ours'][0] / found['Marian'][0]:.2f}× the tokens/s.")
        print(f"BLEU {goal:.1f} takes {own:.0f} s against {theirs:.0f} s: {theirs / own:.2f}×.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count, *further = sys.argv[1:] or ["2000"]
        main(int(count), dict(zip(further[::2], further[1::2], strict=True)), Path(scratch))
