"""`cemat fit` for a language with text and a word list, and few pairs or none.

    python benchmarks/few_pairs.py french [--entries 1000] [--pairs 300] [--reverse]
    python benchmarks/few_pairs.py sorbian

French has 14,500 captions, the other 14,500 as English-German pairs, and MUSE's English-French list
or its first entries. True French-German pairs are taken out of the French text. Sorbian's pairs are
cut in three: one third gives the Sorbian text, one the German text, and one only the word list
that our aligner induces. Choose settings with `--split dev`.
"""

import argparse
from pathlib import Path

from fit_quality import Job, caption_parts, fitted, score
from harness import ROOT, data_folder, lines, prepare, write_lines

MINUTES, HALF, THIRD = 20, 14_500, 20_000


def french(data: Path, out: Path, entries: int | None, pairs: int, is_reversed: bool) -> Job:
    source, target = ("de", "fr") if is_reversed else ("fr", "de")
    parts = [(("en", "de"), 0, HALF), (("fr",), HALF + pairs, 2 * HALF)]
    parts += [(("fr", "de"), HALF, HALF + pairs)] * bool(pairs)
    dev, test = (
        [{code: data / f"multi30k/{split}.{code}.gz" for code in (source, target)}]
        for split in ("val", "test_2016_flickr")
    )
    flags = "-s", source, "-t", target
    if listed := lines(data / "muse/en-fr.txt.gz")[:entries]:
        flags += "--word-list", str(write_lines(out / "en-fr.txt", listed))
    return Job(MINUTES, caption_parts(data, out, parts), dev, test, flags)


def sorbian(data: Path, out: Path) -> Job:
    def third(number: int, code: str) -> Path:
        text = lines(data / f"sorbian/train.{code}.gz")[number * THIRD :][:THIRD]
        return write_lines(out / f"{number}.{code}.txt", text)

    unseen = {code: third(0, code) for code in ("de", "hsb")}
    settings = {"vocabulary": {"sentencepiece": 4_000}, "alignment": {"statistical": True}}
    prepare([unseen], out=out / "unseen", **settings)
    dev, test = (
        [{c: data / f"sorbian/{split}.{c}.gz" for c in o} for o in (("de", "hsb"), ("hsb", "de"))]
        for split in ("devel", "devel_test")
    )
    word_list = str(out / "unseen/induced.de-hsb.txt")
    flags = "-s", "de", "-t", "hsb", "--both", "--word-list", word_list
    return Job(MINUTES, [{"hsb": third(1, "hsb")}, {"de": third(2, "de")}], dev, test, flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=("french", "sorbian"))
    parser.add_argument("--entries", type=int)
    parser.add_argument("--pairs", type=int, default=0)
    parser.add_argument("--reverse", action="store_true")
    parser.add_argument("--out", type=Path, default=ROOT / "out/few-pairs")
    parser.add_argument("--minutes", type=float, default=MINUTES)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    variant = options.entries, options.pairs, options.reverse
    out = options.out / "-".join(map(str, (options.language, *variant, options.seed)))
    if options.language == "french":
        job = french(data_folder("multi30k", "muse"), out, *variant)
    else:
        job = sorbian(data_folder("sorbian"), out)
    model = fitted(job, out, options.minutes, "--seed", options.seed)
    for files in getattr(job, options.split):
        score(model, files, None, out / "scored")


if __name__ == "__main__":
    main()
