"""`misaligned` beside Bicleaner's stored score on ParaCrawl's human labels, and on clean news.

Good pairs are labelled V or F, and bad ones A or L. A pair that a language filter drops has the
lowest score. Settings were chosen on the even rows, counted from 0, and the odd ones are scored.
With --embeddings, that model's filter is set beside them, for its quality and its cost.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.dataset

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.embeddings import Embeddings
from cemat.pipeline.cleaning.filters.misaligned import Misaligned
from harness import Finished, data_folder, lines, ntrex, prepare, write_lines

LANGUAGE_FILTERS = "copy", "wrong_script", "wrong_language"
OURS = {"name": "misaligned", "keep": 1}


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


def web(data: Path, code: str, half: int, rule: dict[str, Any], **settings: Any) -> Iterator[str]:
    rows = (line.split("\t") for line in lines(data / f"paracrawl/en-{code}.tsv.gz"))
    english, other, stored, labels = map(list, zip(*rows, strict=True))
    ours, job = scores({"en": english, code: other}, LANGUAGE_FILTERS, rule, **settings)
    theirs = np.array(stored, float)
    good, bad = (np.isin(labels, [*k]) & (np.arange(len(ours)) % 2 == half) for k in ("VF", "AL"))
    areas = [f"{area_under_curve(each[good], each[bad]):.3f}" for each in (ours, theirs)]
    cost = f"{job.cpu_seconds:.0f} s, {job.peak_bytes / 1e6:,.0f} MB"
    cuts = {keep: Misaligned(keep=keep).cut(ours[ours >= 0]) for keep in (None, 0.8)}
    for keep, least in cuts.items() if rule == OURS else [(None, Embeddings.min_score)]:
        kept = (ours[good] >= least).mean()
        dropped = (
            (ours[bad] < least).mean(),
            (theirs[bad] < np.quantile(theirs[good], 1 - kept)).mean(),
        )
        yield "{} | {} / {} | {:.1%} | {:.0%} / {:.0%} | {}".format(
            keep, *areas, kept, *dropped, cost
        )


def news(text: dict[str, list[str]], half: int) -> str:
    """One line in ten is added again, with the translation of the line after it."""
    size = len(text["en"])
    noisy = {c: side + side[c != "en" :: 10] for c, side in text.items()}
    found = scores(noisy, (), OURS)[0]
    is_kept = found >= Misaligned().cut(found)
    return f"{is_kept[half:size:2].mean():.1%} | {1 - is_kept[size:].mean():.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    parser.add_argument("--embeddings", metavar="MODEL", help="such as sentence-transformers/LaBSE")
    options, data = parser.parse_args(), data_folder("paracrawl", "muse", "ntrex")
    half = options.half
    print("web | keep | area, ours / Bicleaner | good kept | bad dropped, likewise | CPU, memory")
    systems = {"": (OURS, {}), ", MUSE": (OURS, {"dictionaries": str(data / "muse")})}
    if options.embeddings:
        rule = {"name": "embeddings", "model": options.embeddings, "min_score": None}
        systems[", embeddings"] = rule, {}
    for code in ("de", "ro"):
        for name, (rule, settings) in systems.items():
            for row in web(data, code, half, rule, **settings):
                print(f"{code}{name} | {row}")
    print("news, without MUSE | clean kept | misaligned dropped")
    for corpus in ntrex(data):
        code = min(set(corpus) - {"en"})
        print(f"{code} | {news({c: lines(p) for c, p in corpus.items()}, half)}", flush=True)
