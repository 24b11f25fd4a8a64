"""`cemat fit` with default settings on real corpora, scored by `cemat evaluate`.

Choose settings with `--split dev`, and score the test sets only with those chosen. A finished run
is not trained again. With --baseline, `tiny` without Muon, guided alignment and mimetic weights
also gets the same shards and minutes.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import yaml

from harness import (
    CEMAT,
    ROOT,
    Corpus,
    data_folder,
    evaluate,
    lines,
    multi30k,
    run,
    train,
    write_lines,
)

AMERICAS = "aym", "bzd", "cni", "gn", "hch", "nah", "oto", "shp", "tar"
OWN_FOLDERS = "sorbian", "americasnlp"


@dataclass(frozen=True)
class Job:
    """The corpora and flags of a fit. `dev` and `test` have each scored pair, source first."""

    minutes: float
    training: list[Corpus]
    dev: list[Corpus]
    test: list[Corpus]
    flags: tuple[str, ...]


def captions(data: Path, out: Path) -> Job:
    sets = ([multi30k(data, split, "de")] for split in ("train", "val", "test_2016_flickr"))
    return Job(10, *sets, ("-s", "en", "-t", "de"))


def few_captions(data: Path, out: Path) -> Job:
    """3,000 pairs, 13,000 English-French pairs and 13,000 German lines, as in experiment.py."""
    parts = (("en", "de"), 0, 3_000), (("en", "fr"), 3_000, 16_000), (("de",), 16_000, 29_000)
    whole = captions(data, out)
    return Job(24, caption_parts(data, out, parts), whole.dev, whole.test, whole.flags)


def caption_parts(data: Path, out: Path, parts: tuple) -> list[Corpus]:
    """Write each part's lines of Multi30k, given as its languages, start and stop."""
    return [
        {
            code: write_lines(out / f"{a}.{code}", lines(data / f"multi30k/train.{code}.gz")[a:b])
            for code in codes
        }
        for codes, a, b in parts
    ]


def sorbian(data: Path, out: Path) -> Job:
    sets = (
        [{code: data / f"sorbian/{split}.{code}.gz" for code in ("de", "hsb")}]
        for split in ("train", "devel", "devel_test")
    )
    return Job(60, *sets, ("-s", "de", "-t", "hsb"))


def americasnlp(data: Path, out: Path) -> Job:
    sets = (
        [{c: data / f"americasnlp/{split}.es-{t}.{c}.gz" for c in ("es", t)} for t in AMERICAS]
        for split in ("train", "dev", "test")
    )
    flags = "-s", "es", "--word-list", str(data / "gatitos/*.tsv.gz")
    return Job(45, *sets, flags)


JOBS = {"multi30k": captions, "few": few_captions, "sorbian": sorbian, "americasnlp": americasnlp}


def write_recipe(job: Job, path: Path) -> Path:
    """The test sets are not in it, so a fit never scores them."""
    valid = {frozenset(files): files for files in job.dev}.values()
    corpora = [
        {
            "name": "-".join([split, *files]),
            "split": split,
            "parallel" if len(files) == 2 else "monolingual": {c: str(p) for c, p in files.items()},
        }
        for split, own in (("train", job.training), ("valid", valid))
        for files in own
    ]
    return write_lines(path, [yaml.safe_dump({"corpora": corpora})])


def fitted(job: Job, out: Path, minutes: float, *flags: object) -> Path:
    """Run the job's fit, print its plan and its report, and return its folder."""
    recipe, model = write_recipe(job, out / "corpora.yaml"), out / "fit"
    done = run(*CEMAT, "fit", recipe, *job.flags, *flags, "--out", model, "--max-minutes", minutes)
    print(done.stdout[done.stdout.index("== The plan") :], f"fit: {done.seconds / 60:.1f} minutes")
    return model


def with_references(files: list[Path], reference: Path, folder: Path) -> list[Path]:
    """Copy files without the lines whose reference is empty, as AmericasNLP's scorer does."""
    kept = [bool(line.strip()) for line in lines(reference)]
    return [
        write_lines(folder / path.stem, (x for x, k in zip(lines(path), kept, strict=True) if k))
        for path in files
    ]


def score(model: Path, files: Corpus, baseline: Path | None, folder: Path) -> float:
    """Print a direction's scores beside any other systems', and return its chrF."""
    (source, reference), direction = files.values(), "-".join(files)
    published = [
        reference.with_name(reference.name.replace("test", f"helsinki-{name}", 1))
        for name in "ab"
        if reference.name.startswith("test.es-")
    ]
    source, reference, *others = with_references([source, reference, *published], reference, folder)
    ours = folder / f"{direction}.txt"
    found = evaluate(model, direction, (source, reference), "--output", ours)
    print(f"{direction}: BLEU {found['bleu']:.1f}, chrF {found['chrf']:.1f}")
    for other in filter(None, [*others, baseline]):
        tests = evaluate(ours, direction, (source, reference), "--against", other)["against"]
        for metric in ("bleu", "chrf"):
            theirs, p = tests[metric]["other"], tests[metric]["p_value"]
            ratio = found[metric] / max(theirs, 0.01)
            print(f"  {other.name}: {metric} {theirs:.1f}; ours is {ratio:.2f}x, p = {p:.3f}")
    return found["chrf"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--out", type=Path, default=ROOT / "out/fit")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--baseline", action="store_true")
    options = parser.parse_args()
    out = options.out / options.job
    job = JOBS[options.job](
        data_folder(options.job if options.job in OWN_FOLDERS else "multi30k"), out
    )
    minutes, baseline = options.minutes or job.minutes, None
    model = fitted(job, out, minutes)
    if options.baseline:
        config = ROOT / "recipes/training/plain-at.yaml"
        pairs = ",".join(map("-".join, job.dev))
        flags = "--objective", "at", "--config", config, "--pairs", pairs, "--max-minutes", minutes
        baseline = train(model / "shards", out / "plain", *flags)
    scored = getattr(job, options.split)
    chrf = [score(model, files, baseline, out / "scored") for files in scored]
    print(f"mean chrF {fmean(chrf):.1f}")


if __name__ == "__main__":
    main()
