"""`misaligned` beside Bicleaner's stored score on ParaCrawl's human labels, and on clean news.

Good pairs are labelled V or F, and bad ones A or L. A pair that a language filter drops has the
lowest score. Settings were chosen on the even rows, counted from 0, and the odd ones are scored.
With --embeddings, that model's filter is set beside them, for its quality and its cost.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.dataset

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.embeddings import Embeddings
from cemat.pipeline.cleaning.filters.misaligned import Misaligned
from harness import Finished, data_folder, lines, ntrex, prepare, write_lines

LANGUAGE_FILTERS = "copy", "wrong_script", "wrong_language"
OURS = {"name": "misaligned", "min_score": 0}, Misaligned.min_score
NEWS = "ar", "de", "fi", "hi", "ja", "kk", "ko", "my", "ru", "tr", "zh"


def scores(
    text: dict[str, list[str]], filters: tuple[str, ...], rule: dict[str, Any], **settings: Any
) -> tuple[Array, Finished]:
    """Prepare the pairs without a cut, and return each one's score."""
    rules = [*filters, rule]
    cleaning = {"filters": rules, "deduplicate": False, "max_ratio": None, "max_length": 1_000}
    with tempfile.TemporaryDirectory() as name:
        files = {code: write_lines(Path(name, code), side) for code, side in text.items()}
        settings |= {"cleaning": cleaning, "vocabulary": {"sentencepiece": 3_000}}
        job = prepare([files], "--workers", 1, out=Path(name, "out"), **settings)
        table = (
            pyarrow.dataset.dataset(Path(name, "out/train"), format="arrow").to_table().flatten()
        )
    found = np.full(len(text["en"]), -1.0)
    found[table["line"].to_numpy() - 1] = table[f"scores.{rule['name']}"].to_numpy()
    return found, job


def area_under_curve(good: Array, bad: Array) -> float:
    return float((good[:, None] > bad).mean() + (good[:, None] >= bad).mean()) / 2


def web(data: Path, code: str, half: int, rule: dict[str, Any], least: Any, **settings: Any) -> str:
    rows = (line.split("\t") for line in lines(data / f"paracrawl/en-{code}.tsv.gz"))
    english, other, stored, labels = map(list, zip(*rows, strict=True))
    ours, job = scores({"en": english, code: other}, LANGUAGE_FILTERS, rule, **settings)
    theirs = np.array(stored, float)
    good, bad = (np.isin(labels, [*k]) & (np.arange(len(ours)) % 2 == half) for k in ("VF", "AL"))
    kept = (ours[good] >= least).mean()
    cut = np.quantile(theirs[good], 1 - kept)
    areas = (f"{area_under_curve(each[good], each[bad]):.3f}" for each in (ours, theirs))
    dropped = (ours[bad] < least).mean(), (theirs[bad] < cut).mean()
    cost = f"{job.cpu_seconds:.0f} s, {job.peak_bytes / 1e6:,.0f} MB"
    return "{} / {} | {:.1%} | {:.0%} / {:.0%} | {}".format(*areas, kept, *dropped, cost)


def news(text: dict[str, list[str]], half: int) -> str:
    """One line in ten is added again, with the translation of the line after it."""
    size = len(text["en"])
    noisy = {c: side + side[c != "en" :: 10] for c, side in text.items()}
    is_kept = scores(noisy, (), OURS[0])[0] >= Misaligned.min_score
    return f"{is_kept[half:size:2].mean():.1%} | {1 - is_kept[size:].mean():.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    parser.add_argument("--embeddings", metavar="MODEL", help="such as sentence-transformers/LaBSE")
    options, data = parser.parse_args(), data_folder("paracrawl", "muse", "ntrex")
    half = options.half
    print("web | area, ours / Bicleaner | good kept | bad dropped, ours / Bicleaner | CPU, memory")
    for code in ("de", "ro"):
        print(f"{code} | {web(data, code, half, *OURS)}")
        print(f"{code}, MUSE | {web(data, code, half, *OURS, dictionaries=str(data / 'muse'))}")
        if options.embeddings:
            rule = {"name": "embeddings", "model": options.embeddings, "min_score": None}
            print(f"{code}, embeddings | {web(data, code, half, rule, Embeddings.min_score)}")
    print("news, without MUSE | clean kept | misaligned dropped")
    for corpus in ntrex(data):
        if (code := min(set(corpus) - {"en"})) in NEWS:
            print(f"{code} | {news({c: lines(p) for c, p in corpus.items()}, half)}", flush=True)
