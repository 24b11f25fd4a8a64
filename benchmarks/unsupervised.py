"""Translation without pairs, and with few, from MASS on disjoint halves of Multi30k.

English is the first half of the training set and French the second, so that no sentence has its
translation in the data. `val`'s pairs choose among a run's checkpoints. Choose settings with
`--split val`.
"""

import argparse
import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

from sacremoses import MosesDetokenizer, MosesTokenizer

from cemat.translation.scoring import score
from harness import (
    ROOT,
    data_folder,
    evaluate,
    lines,
    multi30k,
    shards_of,
    train,
    write_lines,
)

HALF, FEW = 14_500, 1_000
DIRECTIONS = "en-fr", "fr-en"


def word_by_word(
    text: list[str], direction: str, entries: list[list[str]], seen: list[str]
) -> list[str]:
    """Each word becomes the translation that is commonest in `seen`, in the word's own case."""
    source, target = direction.split("-")
    cut, cut_target, join = MosesTokenizer(source), MosesTokenizer(target), MosesDetokenizer(target)
    counts = Counter(
        word for line in seen for word in cut_target.tokenize(line.lower(), escape=False)
    )
    options = defaultdict(list)
    for entry in entries:
        options[entry[source != "en"]].append(entry[source == "en"])

    def translated(word: str) -> str:
        best = max(options.get(word.lower(), [word]), key=counts.__getitem__)
        return best.capitalize() if word.istitle() else best

    return [join.detokenize(map(translated, cut.tokenize(line, escape=False))) for line in text]


def as_translator(run: Path, out: Path) -> Path:
    """MASS has a causal decoder, so it can be asked for the other language as it is."""
    shutil.copytree(run / "model", out, dirs_exist_ok=True)
    card = json.loads((out / "model.json").read_text())
    card |= {"decoding": "autoregressive", "directions": DIRECTIONS}
    (out / "model.json").write_text(json.dumps(card))
    return out


def prepared(out: Path, corpus: dict, data: Path, **settings: object) -> Path:
    valid = {code: str(path) for code, path in multi30k(data, "val", "fr").items()}
    corpora = [{"name": "train", **corpus}, {"name": "val", "split": "valid", "parallel": valid}]
    return shards_of({"corpora": corpora, **settings}, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/unsupervised")
    parser.add_argument("--steps", type=int, default=1_600)
    parser.add_argument("--seed", type=int, default=1, help="Each needs its own --out.")
    parser.add_argument("--split", default="test_2016_flickr")
    options = parser.parse_args()
    data, out, steps = data_folder("multi30k", "muse"), options.out, options.steps
    english, french = map(lines, multi30k(data, "train", "fr").values())
    halves, test = {"en": english[:HALF], "fr": french[HALF:]}, multi30k(data, options.split, "fr")

    def report(name: str, model: Path) -> None:
        found = (evaluate(model, d, map(test.get, d.split("-")))["bleu"] for d in DIRECTIONS)
        print(f"  {name:36} en-fr {next(found):4.1f}  fr-en {next(found):4.1f}", flush=True)

    entries = [line.split() for line in lines(data / "muse/en-fr.txt.gz")]
    for direction in DIRECTIONS:
        source, target = direction.split("-")
        found = word_by_word(lines(test[source]), direction, entries, halves[target])
        bleu = score(found, [lines(test[target])], target)["bleu"]
        print(f"  word by word, {direction}: {bleu:.1f}")
    files = {code: write_lines(out / f"half.{code}", text).name for code, text in halves.items()}
    settings = {"dictionaries": str(data / "muse"), "vocabulary": {"merges": 4_000}}
    shards = prepared(out / "halves", {"monolingual": files}, data, **settings)
    common = ["validation: {rows: 300}", f"seed: {options.seed}"]
    quick = "--config", write_lines(out / "quick.yaml", common)
    mass = train(shards, out / "mass", "--objective", "mass", "--max-steps", steps, *quick)
    report("the MASS start", as_translator(mass, out / "mass-as-it-is"))
    for share in (0.5, 0):
        config = write_lines(out / "share.yaml", [f"unsupervised: {{dictionary: {share}}}"])
        flags = "--objective", "unsupervised", "--init", mass, "--config", config, *quick
        model = train(shards, out / f"unsupervised-{share}", *flags, "--max-steps", steps * 3 // 4)
        report(f"unsupervised, dictionary {share}", model)

    sides = ("en", english), ("fr", french)
    files = {code: write_lines(out / f"few.{code}", text[:FEW]).name for code, text in sides}
    shards = prepared(out / "few", {"parallel": files}, data, vocabulary={"reuse": "mass"})
    config = write_lines(out / "dropout.yaml", ["model: {dropout: 0.1}"])
    flags = "--objective", "at", "--config", config, *quick, "--max-steps", steps * 3 // 4
    report(f"{FEW:,} pairs from scratch", train(shards, out / "few-scratch", *flags))
    report(f"{FEW:,} pairs from MASS", train(shards, out / "few-mass", *flags, "--init", mass))


if __name__ == "__main__":
    main()
