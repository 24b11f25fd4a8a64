"""`cemat fit` on text like the test set, alone and with unlike text added.

The two fits run side by side, on one core each, and both have MUSE's word list. The first model is
also scored without each part of its tuning. Choose settings with `--split dev`. A finished fit is
not trained again.
"""

import argparse
import os
import re
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import sacrebleu
import yaml

import cemat
from cemat.translation.losses import LineWarning
from cemat.translation.tuning import Tuning
from harness import CEMAT, ROOT, Corpus, data_folder, lines, multi30k, run, wmt, write_lines

Texts = dict[str, list[str]]
_WORD = re.compile(r"[^\W\d_]+")


def texts(files: Corpus, start: int = 0, stop: int | None = None) -> Texts:
    return {code: lines(path)[start:stop] for code, path in files.items()}


def news(data: Path) -> dict[str, Texts]:
    """2,400 pairs of news, beside all of Multi30k. The test set is NTREX."""
    return {
        "like": texts(wmt(data, "dev", "de"), 0, 2_400),
        "captions": texts(multi30k(data, "train", "de")),
        "dev": texts(wmt(data, "dev", "de"), 2_400),
        "test": texts({code: data / f"ntrex/newstest2019.{code}.gz" for code in ("en", "de")}),
    }


def captions(data: Path) -> dict[str, Texts]:
    """3,000 captions, beside 3,003 pairs of news and 10,000 of Europarl."""
    return {
        "like": texts(multi30k(data, "train", "de"), 0, 3_000),
        "news": texts(wmt(data, "dev", "de")),
        "europarl": texts(wmt(data, "train", "de")),
        "dev": texts(multi30k(data, "val", "de")),
        "test": texts(multi30k(data, "test_2016_flickr", "de")),
    }


def fit(out: Path, corpora: dict[str, Texts], word_list: Path, minutes: float) -> Path:
    entries = [
        {"name": name, "split": "valid" if name == "dev" else "train", "parallel": files}
        for name, sides in corpora.items()
        for files in [{c: write_lines(out / f"{name}.{c}", sides[c]).name for c in sides}]
    ]
    recipe = write_lines(out / "corpora.yaml", [yaml.safe_dump({"corpora": entries})])
    flags = "-s", "en", "-t", "de", "--word-list", word_list, "--max-minutes", minutes
    if not (out / "fit/scores.json").exists():
        run(*CEMAT, "fit", recipe, *flags, "--workers", 1, "--out", out / "fit")
    return out / "fit"


def unseen_words_right(
    training: Texts, scored: Texts, said: list[str], listed: dict[str, set[str]]
) -> str:
    """Of the source words that training lacks, count those that come out as the reference has them.

    The reference has the word itself, or one of its listed translations.
    """
    seen, right = set(_WORD.findall(" ".join(training["en"]).lower())), defaultdict(list)
    for row in zip(scored["en"], scored["de"], said, strict=True):
        source, reference, ours = (set(_WORD.findall(line.lower())) for line in row)
        for word in source - seen:
            if word in reference:
                right["copied"].append(word in ours)
            elif wanted := listed[word] & reference:
                right["listed"].append(bool(wanted & ours))
    return ", ".join(f"{fmean(own):.0%} of {len(own)} {k}" for k, own in sorted(right.items()))


def main() -> None:
    jobs = {"news": news, "captions": captions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--out", type=Path, default=ROOT / "out/mixed")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    data, out = data_folder("multi30k", "wmt", "ntrex", "muse"), options.out / options.job
    corpora, muse, listed = jobs[options.job](data), data / "muse/en-de.txt.gz", defaultdict(set)
    for word, translation in map(str.split, lines(muse)):
        listed[word].add(translation)
    scored = corpora[options.split]
    del corpora["test"]
    os.environ["OMP_NUM_THREADS"] = "1"
    with ThreadPoolExecutor() as threads:
        fitting = partial(fit, word_list=muse, minutes=options.minutes)
        alone = {name: corpora[name] for name in ("like", "dev")}
        models = list(threads.map(fitting, (out / "alone", out / "mixed"), (alone, corpora)))
    tuned = cemat.Translator(models[0]).tunings["en-de"]
    rows = {
        "like text alone": (models[0], tuned),
        "with unlike text": (models[1], cemat.Translator(models[1]).tunings["en-de"]),
        "alone, no listed words": (models[0], replace(tuned, words={})),
        "alone, no tuning": (models[0], Tuning()),
    }
    warnings.simplefilter("ignore", LineWarning)
    chrfs = []
    for name, (model, tuning) in rows.items():
        translator = cemat.Translator(model)
        translator.tunings["en-de"] = tuning
        said = translator.translate(scored["en"], "en", "de")
        chrfs.append(sacrebleu.corpus_chrf(said, [scored["de"]]).score)
        print(
            f"{name:23} BLEU {sacrebleu.corpus_bleu(said, [scored['de']]).score:4.1f}  "
            f"chrF {chrfs[-1]:4.1f} ({chrfs[-1] / chrfs[0]:.2f}x)  "
            f"unseen words: {unseen_words_right(corpora['like'], scored, said, listed)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
