"""Translating real text: paragraphs, capitals, things to copy, markup and glossaries.

Each system is trained unless --out has it. `-2` is a second seed. `untaught` is `at` without
taught copying or a truecaser, as the first releases' models are.
Settings were chosen with `--split valid`.
"""

import argparse
import re
import warnings
from functools import partial
from pathlib import Path

import yaml

import cemat
import real_text_cases as cases
from cemat.translation.losses import LineWarning
from harness import CEMAT, ROOT, data_folder, lines, multi30k_recipe, run, train, write_lines
from real_text_links import tags_on_human_links

FIGURES = (
    *("score", "plain", "paragraphs", "capitals", "copies", "emoji", "numbers", "real_numbers"),
    *("many_numbers", "markup", "glossary"),
)
NAMES = "at", "at-2", "untaught", "untaught-2", "ctranslate2"
# Each corpus's direction and its steps.
CORPORA = {"multi30k": ("en-de", 4_000), "sorbian": ("de-hsb", 3_000)}
SYSTEMS = (
    *(f"{corpus}/{name}" for corpus in CORPORA for name in NAMES),
    *("multi30k/nat", "multi30k/moses", "human-links"),
)


def prepared(corpus: str, is_moses: bool, data: Path, folder: Path) -> Path:
    if (shards := folder / ("moses-shards" if is_moses else "shards")).exists():
        return shards
    if corpus == "multi30k":
        path = multi30k_recipe(
            folder / "recipe.yaml", None if is_moses else {"sentencepiece": 8_000}
        )
        recipe = yaml.safe_load(path.read_text())
    else:
        splits = {"train": "train", "valid": "devel", "test": "devel_test"}
        files = {
            s: {c: f"{data}/sorbian/{n}.{c}.gz" for c in ("de", "hsb")} for s, n in splits.items()
        }
        corpora = [{"name": s, "split": s, "parallel": own} for s, own in files.items()]
        recipe = {"corpora": corpora, "vocabulary": {"sentencepiece": 4_000}}
    # Moses has only the dictionaries' links.
    recipe |= {"alignment": {"statistical": not is_moses}}
    path = write_lines(folder / "recipe.yaml", [yaml.safe_dump(recipe)])
    run(*CEMAT, "prepare", path, "--out", shards, "--workers", 1)
    return shards


def trained(corpus: str, name: str, data: Path, folder: Path) -> Path:
    if any((folder / name / last).exists() for last in ("finished", "cemat.json")):
        return folder / name
    if name == "ctranslate2":
        model = trained(corpus, "at", data, folder)
        run(*CEMAT, "export", model, "--format", name, "--out", folder / name)
        return folder / name
    direction, steps = CORPORA[corpus]
    flags = ["--objective", "nat" if name == "nat" else "at", "--pairs", direction]
    flags += ["--seed", 2 if name.endswith("-2") else 1]
    flags += ["--max-steps", 3_000 if name == "nat" else steps]
    if name.startswith("untaught"):
        flags += ["--config", write_lines(folder / "untaught.yaml", ["copying: {share: 0}"])]
    model = train(prepared(corpus, name == "moses", data, folder), folder / name, *flags)
    if name.startswith("untaught"):
        (model / "model/cases.arrow").unlink()
    (model / "finished").touch()
    return model


def measure(system: str, figures: list[str], split: str, data: Path, out: Path) -> None:
    corpus, name = system.split("/")
    model, direction = trained(corpus, name, data, out / corpus), CORPORA[corpus][0]
    if not figures:
        return
    rows = cemat.Shards(prepared(corpus, False, data, out / corpus)).rows(split, direction)
    pairs, (source, target) = list(map(cases.Pair.of, rows[:1_000])), direction.split("-")
    translate = partial(cemat.Translator(model).translate, source=source, target=target)
    usual = translate([pair.source for pair in pairs])
    pairs = [pair._replace(usual=own) for pair, own in zip(pairs, usual, strict=True)]
    seen = set(re.findall(r"\w+", " ".join(lines(data / f"{corpus}/train.{target}.gz"))))
    for figure in figures:
        arguments = (translate, pairs, seen)[: 2 + (figure == "glossary")]
        print(f"{system} | {figure} | {getattr(cases, figure)(*arguments)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "out/real-text")
    parser.add_argument("--split", choices=("valid", "test"), default="test")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--figures", nargs="*", choices=FIGURES, default=FIGURES)
    options = parser.parse_args()
    data = data_folder("multi30k", "muse", "sorbian", "alignment", "ntrex")
    warnings.simplefilter("ignore", LineWarning)
    for system in options.systems:
        if system == "human-links":
            print(*tags_on_human_links(data, options.out / system, options.split), sep="\n")
        else:
            measure(system, options.figures, options.split, data, options.out)
