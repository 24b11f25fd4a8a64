import re

import numpy as np
import pytest
import torch

from cemat.schemas.model_order import in_model_order
from cemat.schemas.shards import ShardFolder
from cemat.text.codec import load_codec
from cemat.text.numbers import different_numbers
from cemat.trainer.data.copying import CopyingConfig
from cemat.trainer.objectives.autoregressive import Autoregressive
from cemat.trainer.objectives.nat import NonAutoregressive
from tests.helpers import parallel, prepare, sentences, succeeded, write

ENGLISH, GERMAN = "A horse (house) by X 1 2 3 4 5 6 7 8 9 0.", "Am X (Haus) ein Pferd, - / :"
ROWS, CPU = 400, torch.device("cpu")


def prepared(folder, vocabulary, **settings):
    write(folder / "words/en-de.txt", ["horse pferd", "house haus", "a ein"])
    corpus = parallel(folder, en=[ENGLISH] * ROWS, de=[GERMAN] * ROWS)
    cleaning = {"deduplicate": False, "remove_valid_and_test": False, "max_ratio": None}
    corpora = [corpus, corpus | {"split": "valid"}]
    succeeded(prepare(folder, corpora, vocabulary=vocabulary, cleaning=cleaning, **settings))
    return in_model_order(ShardFolder(folder / "shards"))


def taught(shards, split="train", kind=Autoregressive, passes=3, **config):
    reader = kind(shards, CopyingConfig(**config), CPU).reader
    (corpus,) = shards.corpora(split)
    block = shards.block(corpus.shards[0], 0)
    examples = reader(block, np.arange(ROWS), corpus, ("en", "de"), shards.vocabulary)
    return reader.recombined(examples, shards.vocabulary, np.random.default_rng(1), passes)


def test_the_share_grows_with_the_passes_over_the_data(tmp_path):
    shards = prepared(tmp_path, {"sentencepiece": 300}, dictionaries="words")
    (plain,) = load_codec(shards.folder).encode([ENGLISH], "en").tolist()
    for passes, share in ((0, 0.3), (1, 0.3), (2, 0.6), (9, 0.9)):
        rows = taught(shards, passes=passes, share=0.9).source.tolist()
        assert np.mean([row != plain for row in rows]) == pytest.approx(share, abs=0.07)


@pytest.mark.parametrize(
    "name", ["sentencepiece", "merges", "FacebookAI/roberta-base", "google-bert/bert-base-cased"]
)
def test_linked_words_become_what_the_codec_makes_of_a_stand_in(tmp_path, name, hub_tokenizer):
    vocabulary = {"huggingface": str(hub_tokenizer(name))} if "/" in name else {name: 300}
    shards = prepared(tmp_path, vocabulary, dictionaries="words")
    codec, examples, changed = load_codec(shards.folder), taught(shards, share=0.5, numbers=0), 0
    for rows in zip(examples.source.tolist(), examples.target.tolist(), strict=True):
        horse, house = re.match(
            r"A(\w+)\((\w+)\)", codec.decode(rows[0], "en").replace(" ", "")
        ).groups()
        assert horse != house
        english = ENGLISH.replace("horse", horse).replace("house", house)
        german = GERMAN.replace("Pferd", horse.replace("horse", "Pferd"))
        german = german.replace("Haus", house.replace("house", "Haus"))
        assert list(rows) == [
            *codec.encode([english], "en").tolist(),
            *codec.encode([german], "de").tolist(),
        ]
        changed += english != ENGLISH
    assert changed / ROWS == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("kind", [Autoregressive, NonAutoregressive])
def test_a_number_has_one_value_in_each_languages_notation(tmp_path, kind):
    shards = prepared(tmp_path, {"sentencepiece": 300}, dictionaries="words")
    codec, examples = load_codec(shards.folder), taught(shards, kind=kind, share=1, numbers=1)
    sides, pairs = (examples.source.tolist(), examples.target.tolist()), set()
    for source, target, links in zip(*sides, examples.links.tolist(), strict=True):
        for start, end, first, last, *_ in links:
            pairs.add(
                (codec.decode(source[start:end], "en"), codec.decode(target[first:last], "de"))
            )
    numbers = [pair for pair in pairs if re.search(r"\d", pair[0])]
    assert len(numbers) > 200
    assert all(english.translate({44: 46, 46: 44}) == german for english, german in numbers)
    assert not any(any(different_numbers(pair, ("en", "de"))) for pair in numbers)
    assert {re.sub(r"\d", "", english) for english, _ in numbers} == {"", ",,", *".,-/:"}


def test_validation_and_shards_without_links_are_left_as_they_are(tmp_path):
    for settings, split in (({"dictionaries": "words"}, "valid"), ({}, "train")):
        shards = prepared(tmp_path, {"sentencepiece": 300}, **settings)
        assert len(set(map(tuple, taught(shards, split, share=1).source.tolist()))) == 1


@pytest.mark.parametrize("rate", [0, 0.5])
def test_only_words_that_both_sides_spell_alike_become_made_up_names(tmp_path, rate):
    names = [f"Q{line.split()[0]}y{line.split()[1]}" for line in sentences(ROWS)]
    write(tmp_path / "words/en-de.txt", ["horse pferd", *(f"{n} {n}".lower() for n in names)])
    english, german = [f"{n} horse" for n in names], [f"Pferd {n}" for n in names]
    cleaning, corpora = {"deduplicate": False}, [parallel(tmp_path, en=english, de=german)]
    settings = {"vocabulary": {"sentencepiece": 330}, "dictionaries": "words"}
    succeeded(prepare(tmp_path, corpora, cleaning=cleaning, **settings))
    shards = in_model_order(ShardFolder(tmp_path / "shards"))
    codec, examples, new = load_codec(shards.folder), taught(shards, share=1e-9, names=rate), []
    for source, target in zip(examples.source.tolist(), examples.target.tolist(), strict=True):
        name, horse = codec.decode(source, "en").split()
        assert (horse, codec.decode(target, "de"), name[0]) == ("horse", f"Pferd {name}", "Q")
        new += [name] * (name not in names)
    assert len(set(new)) / ROWS == pytest.approx(rate, abs=0.1)
