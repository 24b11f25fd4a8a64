import numpy as np
import pytest
import torch

from cemat.pipeline.text.codec import load_codec
from cemat.schemas.model_order import in_model_order
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import PAD
from cemat.trainer.noise.copying import CopyingConfig
from cemat.trainer.objectives.autoregressive import Autoregressive
from cemat.trainer.objectives.nat import NonAutoregressive
from cemat.trainer.objectives.task import make_task
from tests.helpers import parallel, prepare, succeeded, write

ENGLISH, GERMAN = "A horse (house) by X 123456789.", "Am X 123456789 (Haus) ein Pferd."
ROWS, CPU = 400, torch.device("cpu")


def prepared(folder, vocabulary, **settings):
    write(folder / "words/en-de.txt", ["horse pferd", "house haus", "a ein"])
    corpus = parallel(folder, en=[ENGLISH] * ROWS, de=[GERMAN] * ROWS)
    cleaning = {"deduplicate": False, "remove_valid_and_test": False}
    corpora = [corpus, corpus | {"split": "valid"}]
    succeeded(prepare(folder, corpora, vocabulary=vocabulary, cleaning=cleaning, **settings))
    return in_model_order(ShardFolder(folder / "shards"))


def task_of(kind, shards, share, split="train"):
    objective, (corpus,) = kind(shards, CopyingConfig(share=share), CPU), shards.corpora(split)
    block = shards.block(corpus.shards[0], 0)
    examples = objective.reader(block, np.arange(ROWS), corpus, ("en", "de"), shards.vocabulary)
    return make_task(objective, examples, torch.Generator().manual_seed(1)), objective.shapes(
        examples
    )


@pytest.mark.parametrize(
    "name", ["sentencepiece", "FacebookAI/roberta-base", "google-bert/bert-base-cased"]
)
def test_linked_words_become_what_the_codec_makes_of_a_stand_in(tmp_path, name, hub_tokenizer):
    vocabulary = {"huggingface": str(hub_tokenizer(name))} if "/" in name else {name: 300}
    shards = prepared(tmp_path, vocabulary, dictionaries="words")
    codec, (task, _) = load_codec(shards.folder), task_of(Autoregressive, shards, 0.5)
    changed = 0
    for source, target in zip(task.source.tolist(), task.decoder.ids.tolist(), strict=True):
        rows = [[i for i in ids if i != PAD][:-1] for ids in (source[1:], target)]
        english, german = (codec.decode(ids, "en").replace(" ", "") for ids in rows)
        horse, rest = english[1:].split("(")
        house, number = rest.removesuffix(".").split(")byX")
        forms = {"horse": horse, "house": house, "123456789": number}
        swapped = {word: form for word, form in forms.items() if word != form}
        assert len(set(swapped.values())) == len(swapped) <= 2
        texts = [ENGLISH, GERMAN]
        for word, form in swapped.items():
            other = {"horse": "Pferd", "house": "Haus"}.get(word, word)
            texts = [texts[0].replace(word, form), texts[1].replace(other, form)]
        assert rows == codec.encode(texts, "en").tolist(), german
        changed += bool(swapped)
    assert changed / ROWS == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("kind", [Autoregressive, NonAutoregressive])
@pytest.mark.parametrize("share", [0.1, 1])
def test_stand_ins_stay_within_the_shapes(tmp_path, kind, share):
    task, shapes = task_of(
        kind, prepared(tmp_path, {"sentencepiece": 300}, dictionaries="words"), share
    )
    assert task.source.shape[1] <= shapes.source_width
    assert (task.source != PAD).sum() <= shapes.source_tokens
    assert (task.target != PAD).sum() <= shapes.target_tokens
    assert (task.decoder.ids != PAD).sum() <= shapes.decoder_labels


def test_validation_and_shards_without_links_are_left_as_they_are(tmp_path):
    for settings, split in (({"dictionaries": "words"}, "valid"), ({}, "train")):
        shards = prepared(tmp_path, {"sentencepiece": 300}, **settings)
        assert len(task_of(Autoregressive, shards, 1, split)[0].source.unique(dim=0)) == 1
