"""What each idea is worth from French to German, with no French pairs, on Multi30k's `val`.

The text is that of `few_pairs.py french`. Every row trains `tiny` for two stages of as many steps:
the first on all directions, or with CeMAT, and the second on French to German.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import yaml

from cemat.fitting import synthetic, word_by_word
from cemat.fitting.rules import Stage
from few_pairs import french
from fit_quality import write_recipe
from harness import CEMAT, ROOT, data_folder, evaluate, run, shards_of, train, write_lines

SEEDS, BATCH_TOKENS = (1, 2), 1_024
FIRST = Stage(
    "first",
    {"seed": 1, "pairs": ["en-de", "en-fr", "fr-de", "fr-en"]},
    [],
    {"fr-en": 10**7, "en-fr": 10**7},
    ["fr", "en", "de"],
)
# The ways to make the first pairs, each with a part of the product that it replaces.
PAIRS: dict[str, Callable[[], Any]] = {
    "usual": nullcontext,
    "noiseless": lambda: mock.patch.object(
        synthetic,
        "noisy_back_translation",
        lambda line, sources, usage, _: word_by_word.word_by_word(
            line, {w: sources[w][0] for each in line if (w := each.text.lower()) in sources}, usage
        ),
    ),
    "contextless": lambda: mock.patch.object(
        word_by_word, "best_translations", return_value=np.array([], int)
    ),
}


class Row(NamedTuple):
    """A way to train.

    noise: CeMAT's settings, if it is the first stage.
    last: whose pairs the second stage reads: those made word by word, by the model, or both.
    """

    pairs: str = "usual"
    noise: dict[str, Any] | None = None
    last: tuple[str, ...] = ("words",)


ROWS = {
    "Word-by-word pairs": Row(),
    "  without noise": Row("noiseless"),
    "  without context vectors": Row("contextless"),
    "  then back-translated ones": Row(last=("model",)),
    "CeMAT first": Row(noise={}),
    "  without code-switching": Row(noise={"switch_bilingual": 0, "switch_monolingual": 0}),
    "  without the encoder's loss and masks": Row(
        noise={"source": {"low": 0, "high": 0}, "decoder_weight": 1}
    ),
    "Word-by-word pairs, then both kinds": Row(last=("words", "model")),
}


def with_made_pairs(
    recipe: dict[str, Any], text: Path, out: Path, *made: tuple[Stage, Path]
) -> Path:
    corpora = [corpus for corpus in recipe["corpora"] if "parallel" in corpus]
    for stage, folder in made:
        synthetic.write_partner(text, stage, folder)
        corpora += synthetic.made_corpora(stage, folder)
    changes = {"corpora": corpora, "vocabulary": {"reuse": str(text)}}
    return shards_of(recipe | changes, out, "--workers", 1)


def back_translated(text: Path, model: Path) -> tuple[Stage, Path]:
    stage, made = replace(FIRST, back_translated={"en-fr": 10**7}), Path(f"{model}-made")
    rows = synthetic.rows_to_translate(text, stage, "en-fr")
    english = write_lines(made / "en.txt", (row.source.text or "" for row in rows))
    flags = "-s", "en", "-t", "fr", "--raw", "--beam", 1, "--batch-size", 256
    run(*CEMAT, "distill", model, *flags, "--input", english, "--out", made / "en-fr")
    return stage, made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/bridge-ablation")
    parser.add_argument("--steps", type=int, default=1_500)
    parser.add_argument("--jobs", type=int, default=1, help="The runs at a time.")
    options = parser.parse_args()
    out, pool = options.out.absolute(), ThreadPoolExecutor(options.jobs)
    job = french(data_folder("multi30k", "muse"), out, None, 0, is_reversed=False)
    recipe = yaml.safe_load(write_recipe(job, out / "corpora.yaml").read_text())
    recipe |= {"word_lists": job.flags[-1], "alignment": {"statistical": True}}
    text = shards_of(recipe | {"vocabulary": {"sentencepiece": 4_000}}, out / "text")
    for name, replaced in PAIRS.items():
        with replaced():
            synthetic.look_up(text, FIRST, out / name)
    prepared = partial(with_made_pairs, recipe, text)
    shards = {name: prepared(out / f"{name}-shards", (FIRST, out / name)) for name in PAIRS}

    def stage(data: Path, name: str, seed: int, *flags: object, **config: Any) -> Path:
        config |= {"data": {"batch_tokens": BATCH_TOKENS}, "validation": {"rounds": 1, "rows": 50}}
        path = write_lines(out / f"{name}-{seed}.yaml", [yaml.safe_dump(config)])
        limits = "--config", path, "--max-steps", options.steps, "--seed", seed
        return train(data, out / f"{name}-{seed}", *limits, *flags)

    def bleu(number: int, seed: int) -> float:
        row = list(ROWS.values())[number]
        data, first = shards[row.pairs], {"objective": "at", "pairs": FIRST.config["pairs"]}
        if row.noise is not None:
            data, first = text, {"objective": "cemat", "noise": row.noise}
        start = stage(data, f"{number}-first", seed, **first)
        data = shards[row.pairs]
        if "model" in row.last:
            kept = [(FIRST, out / row.pairs)] if "words" in row.last else []
            data = prepared(Path(f"{start}-made-shards"), *kept, back_translated(text, start))
        model = stage(
            data, f"{number}-last", seed, "--init", start, objective="at", pairs=["fr-de"]
        )
        return float(evaluate(model, "fr-de", job.dev[0].values())["bleu"])

    runs = [pool.submit(bleu, *each) for each in product(range(len(ROWS)), SEEDS)]
    scores = np.reshape([each.result() for each in runs], (len(ROWS), -1))
    for name, own in zip(ROWS, scores, strict=True):
        each = "; ".join(f"{score:.1f}" for score in own)
        print(f"{name:40} BLEU {each}  ({fmean(own) / fmean(scores[0]):.2f}×)")


if __name__ == "__main__":
    main()
