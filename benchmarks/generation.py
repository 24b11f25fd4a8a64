"""Summarization and response generation with `tiny`, with and without MASS.

MASS reads the sentences of the task's own training pairs, and 10,000 lines of news. Fine-tuning
keeps the weights with the least validation loss. Choose settings with `--split dev`.
"""

import argparse
import gzip
from pathlib import Path

import yaml

from cemat.text.sentences import split_sentences
from cemat.translation.scoring import ROUGES, rouge
from harness import CEMAT, ROOT, data_folder, evaluate, lines, run, train, write_lines

SIDES = "source", "target"
DIALOG_SPLITS = {"train": slice(8_000), "dev": slice(8_000, 9_000), "test": slice(9_000, None)}
TUNING = {
    "model": {"dropout": 0.1},
    "data": {"batch_tokens": 2_048, "max_length": 1_021},
    "validation": {"every": 100, "rows": 300},
}
SEARCH = "--min-length", 15, "--max-length", 50, "--no-repeat-ngram", 3
Splits = dict[str, list[list[str]]]


def summarization(data: Path) -> Splits:
    folder = data / "summarization"
    return {name: [lines(folder / f"{name}.{side}.gz") for side in SIDES] for name in DIALOG_SPLITS}


def dialog(data: Path) -> Splits:
    files = (gzip.decompress((data / f"dialog/cornell.{side}.gz").read_bytes()) for side in SIDES)
    sides = [content.decode("cp1252").split("\n")[:10_000] for content in files]
    return {name: [side[rows] for side in sides] for name, rows in DIALOG_SPLITS.items()}


def compare(
    splits: Splits, news: list[str], out: Path, steps: int, split: str, *search: object
) -> None:
    files = {
        name: {
            side: write_lines(out / f"{name}.{side}", text)
            for side, text in zip(SIDES, sides, strict=True)
        }
        for name, sides in splits.items()
    }
    text = [
        part for side in splits["train"] for line in side for part in split_sentences(line, "en")
    ]
    alone = {"name": "text", "monolingual": {"en": write_lines(out / "text", text + news).name}}
    tasks = [
        {
            "name": name,
            "split": kind,
            "paired": {"language": "en"} | {s: f"{name}.{s}" for s in SIDES},
        }
        for name, kind in (("train", "train"), ("dev", "valid"))
    ]
    for name, recipe in (
        ("text", {"corpora": [alone], "vocabulary": {"merges": 4_000}}),
        ("task", {"corpora": tasks, "vocabulary": {"reuse": "text-shards"}}),
    ):
        path = write_lines(out / f"{name}.yaml", [yaml.safe_dump(recipe)])
        run(*CEMAT, "prepare", path, "--out", out / f"{name}-shards")
    mass = train(out / "text-shards", out / "mass", "--objective", "mass", "--max-steps", steps)
    config = write_lines(out / "tuning.yaml", [yaml.safe_dump(TUNING)])
    flags = "--objective", "at", "--max-steps", steps * 2 // 5, "--config", config
    for name, start in (("scratch", ()), ("from-mass", ("--init", mass))):
        model = train(out / "task-shards", out / name, *flags, *start)
        scores = evaluate(model, "en-en", files[split].values(), *search)
        print(
            "  " + "  ".join(f"{key} {scores[key]:.1f}" for key in (*ROUGES, "perplexity")),
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/generation")
    parser.add_argument("--steps", type=int, default=2_000)
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    data = data_folder("summarization", "dialog", "wmt")
    news, budget = lines(data / "wmt/mono.en.gz"), (options.steps, options.split)
    abstracts, summaries = (splits := summarization(data))[options.split]
    first = [split_sentences(line, "en")[0] for line in abstracts]
    print(
        "Summarization. The first sentence:",
        {k: round(v, 1) for k, v in rouge(first, [summaries], "en").items()},
    )
    compare(splits, news, options.out / "summarization", *budget, *SEARCH)
    print("Responses")
    compare(dialog(data), news, options.out / "dialog", *budget, "--beam", 1)


if __name__ == "__main__":
    main()
