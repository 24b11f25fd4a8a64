"""How `cemat fit` weighs corpora that are unlike each other."""

import random

import numpy as np
import pytest

from cemat.fitting.likeness import effective_size, mixture_shares
from tests.cemat.test_fit import LANGUAGES, commands, read, shorten  # noqa: F401
from tests.helpers import cemat, parallel, succeeded, write_yaml


def text(letters, count, seed):
    rng = random.Random(letters)
    words = ["".join(rng.choices(letters, k=4)) for _ in range(30)]
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=6)) for _ in range(count)]


def news(count, seed):
    return {"en": text("abcde", count, seed), "de": text("fghij", count, seed)}


def bible(count, seed):
    return {"en": text("klmno", count, seed), "de": text("pqrst", count, seed)}


def planned(folder, corpora):
    recipe = write_yaml(folder / "r.yaml", {"corpora": corpora, "alignment": {}})
    command = "fit", recipe, *LANGUAGES, "--out", folder / "fit"
    succeeded(cemat(*command, "--check"))
    entries = read(folder / "fit/recipe.yaml")["corpora"]
    return command, {entry["name"]: entry["weight"] for entry in entries if "weight" in entry}


def test_em_finds_the_mixture_that_a_text_was_drawn_from():
    rng, shares = np.random.default_rng(0), [0.6, 0.3, 0.1]
    models = rng.dirichlet(np.full(200, 0.3), 3)
    counts = rng.multinomial(100_000, shares @ models)
    unknown = np.pad(models, ((0, 0), (0, 1))), np.append(counts, 50_000)
    assert mixture_shares(*unknown) == pytest.approx(shares, abs=0.01)
    assert mixture_shares(np.zeros((2, 3)), np.ones(3)).tolist() == [0.5, 0.5]


def test_the_effective_size_lies_between_the_heavy_corpus_and_the_whole():
    assert effective_size([100, 900], [3, 3]) == 1000
    assert effective_size([100, 900], [9, 1]) == 360
    assert effective_size([100, 900], [1e6, 1]) == pytest.approx(100, abs=0.1)


def test_like_text_is_weighed_up_and_shapes_the_vocabulary_and_the_end(tmp_path, commands):  # noqa: F811
    valid = {code: news(45, 3)[code] + bible(5, 3)[code] for code in ("en", "de")}
    corpora = [
        parallel(tmp_path, "bible", **bible(900, 1)),
        parallel(tmp_path, "news", **news(100, 2)),
        parallel(tmp_path, "psalms", de=bible(200, 4)["de"]),
        parallel(tmp_path, "paper", de=news(200, 5)["de"]),
        parallel(tmp_path, "dev", {"split": "valid"}, **valid),
    ]
    command, weights = planned(tmp_path, corpora)
    assert weights["news"] * 100 / 1000 == pytest.approx(0.9, abs=0.1)
    assert weights["bible"] * 900 / 1000 == pytest.approx(0.1, abs=0.1)
    assert weights["psalms"] < 0.1 < 0.5 < weights["paper"] <= 1
    out = tmp_path / "fit"
    assert read(out / "recipe.yaml")["vocabulary"]["weighted"]
    assert "subwords, so that" in (out / "recipe.yaml").read_text()
    assert 0 < read(out / "translator.yaml")["data"]["final_share"] <= 0.2
    assert commands == ["prepare"] * 2
    shorten(out)
    succeeded(cemat(*command))
    assert commands[2:] == ["prepare", "cemat-train", "distill", "prepare", "cemat-train"]
    made = (out / "back-translated/de-en.txt").read_text().splitlines()
    assert sum(line[0] in "fghij" for line in made) > 0.9 * len(made) > 90


@pytest.mark.parametrize("case", ["alike", "own weight", "no validation set"])
def test_corpora_are_otherwise_drawn_as_the_recipe_says(tmp_path, case):
    own = {"weight": 3} if case == "own weight" else {}
    corpora = [
        parallel(tmp_path, "other", own, **(news if case == "alike" else bible)(900, 1)),
        parallel(tmp_path, "news", **news(300, 2)),
        parallel(tmp_path, "dev", {"split": "valid"}, **news(50, 3)),
    ]
    _, weights = planned(tmp_path, corpora[: 2 if case == "no validation set" else 3])
    assert weights == ({"other": 3} if own else {})
    assert "final_share" not in read(tmp_path / "fit/translator.yaml")["data"]
