"""Noise, training and translating with subword models that cut raw lines."""

import io

import pytest
import sentencepiece
import torch

from cemat import Batches, Noise, Shards, Translator
from cemat.schemas.vocabulary import Vocabulary
from cemat.trainer.noise.tables import TokenTable
from tests.helpers import (
    cemat,
    cemat_train,
    metrics,
    parallel,
    prepare,
    sentences,
    succeeded,
    write,
)

NO_MASKS = {"low": 0, "high": 0}
ONLY_SWITCHING = {"switch_bilingual": 1, "source": NO_MASKS, "target": NO_MASKS}


def given_model(path, lines, size, **settings):
    """A model with SentencePiece's usual special ids, which are not the trainer's."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=(model := io.BytesIO()),
        vocab_size=size,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    return {"sentencepiece": str(write(path, model.getvalue()))}


def switched(folder, vocabulary, english="Dog and (dog) by a dog."):
    write(folder / "words/en-de.txt", ["dog hund"])
    write(folder / "words/en-fr.txt", ["dog chien"])
    corpora = [
        parallel(folder, en=[english], de=["Hund und (Hund) bei einem Hund."]),
        parallel(folder, "french", fr=["Un Chien ou un chien."]),
    ]
    succeeded(prepare(folder, corpora, vocabulary=vocabulary, dictionaries="words"))
    shards = Shards(folder / "shards")
    (batch,) = Batches(shards, pairs="en-de", endless=False)
    noise = Noise(shards, **ONLY_SWITCHING)
    return shards, batch, [noise(batch) for _ in range(5)]


def check_switching(shards, batch, noised, expected="Chien and (chien) by a chien."):
    special, row = shards.special_ids, shards.rows(pairs="en-de")[0]
    assert batch.source[0].tolist() == [special["[en]"], *row.source.ids, special["</s>"]]
    for each in noised:
        assert shards.text(each.source[0], "en") == expected
        hidden = each.target[0] == special["<mask>"]
        assert each.target_labels[0, hidden].tolist() == batch.target[0, hidden].tolist()
        assert shards.text(batch.target[0, hidden], "de").replace(" ", "") == "Hund" * 3


def test_a_replacement_is_spelled_for_its_place(tmp_path):
    check_switching(*switched(tmp_path, {"sentencepiece": 400}))


@pytest.mark.parametrize("name", ["google-t5/t5-small", "openai-community/gpt2"])
def test_noise_has_a_hub_tokenizers_own_ids(hub_tokenizer, tmp_path, name):
    check_switching(*switched(tmp_path, {"huggingface": str(hub_tokenizer(name))}))


def test_a_tokenizer_that_marks_the_ends_of_words_keeps_its_ids(tmp_path):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Whitespace(), decoders.BPEDecoder("</w>")
    text = ["Dog and (dog) by a dog. Hund und (Hund) bei einem Hund. Un Chien ou un chien."]
    settings = {"special_tokens": ["<unk>"], "end_of_word_suffix": "</w>", "show_progress": False}
    core.train_from_iterator(text, trainers.BpeTrainer(vocab_size=36, **settings))
    PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>").save_pretrained(
        tmp_path / "t"
    )
    shards, batch, noised = switched(tmp_path, {"huggingface": "t"})
    source = shards.rows(pairs="en-de")[0].source
    assert source.ids == core.encode(source.text).ids
    assert len(source.ids) > len(source.words)
    for each in noised:
        wanted = core.encode("Chien and (chien) by a chien.").ids
        assert each.source[0, 1 : len(wanted) + 1].tolist() == wanted
    check_switching(shards, batch, noised, "Chien and ( chien ) by a chien .")


def test_a_word_that_shares_a_piece_is_not_replaced(tmp_path):
    text = ["Dog and (dog) by a dog. Hund und (Hund) bei einem Hund. Un Chien ou un chien."]
    vocabulary = given_model(tmp_path / "m.model", text, 60, user_defined_symbols=["g)"])
    shards, _, noised = switched(tmp_path, vocabulary)
    assert {shards.text(each.source[0], "en") for each in noised} == {"Chien and (dog) by a chien."}


def test_whole_words_end_where_the_next_begins(tmp_path):
    corpus = parallel(tmp_path, en=[*sentences(50), "unheard-of, (Łukasz) said"])
    succeeded(prepare(tmp_path, [corpus], vocabulary={"sentencepiece": 350}))
    row, vocabulary = Shards(tmp_path / "shards").rows()[0], Vocabulary.load(tmp_path / "shards")
    ids = torch.tensor([[vocabulary.tags["en"], *row.source.ids, vocabulary.roles.eos]])
    ends = TokenTable.of(vocabulary, ids.device).ends_word(ids)[0].nonzero().flatten()
    assert ends.tolist() == [span.stop for span in row.source.spans("subword")]


@pytest.mark.xdist_group("given_shards")
@pytest.mark.parametrize("objective", ["cemat", "mass", "mbart", "mrasp", "nat"])
def test_every_objective_learns(given_shards, small_config, tmp_path, objective):
    flags = "--objective", objective, "--max-steps", 40, "--config", small_config
    succeeded(cemat_train(given_shards, "--out", tmp_path, *flags))
    losses = [row["loss"] for row in metrics(tmp_path) if "loss" in row]
    assert losses[-1] < 6.5
    succeeded(cemat("shards", "show", given_shards, "--objective", objective))


@pytest.mark.xdist_group("given_shards")
def test_back_translation_runs_on_a_line_model(given_shards, small_config, tmp_path):
    flags = "--objective", "unsupervised", "--pairs", "de-tr", "--max-steps", 20
    succeeded(cemat_train(given_shards, "--out", tmp_path, *flags, "--config", small_config))
    assert [row["loss"] for row in metrics(tmp_path) if "loss" in row][-1] < 6.5
    assert "▁" not in Translator(tmp_path).translate("Die Kuh hört den Vogel.", "de", "tr")


def test_a_model_with_other_special_ids_translates(line_model, test_set, tmp_path):
    assert metrics(line_model)[-1]["valid_bleu"] > 30
    found = Translator(line_model).translate(test_set[0], "en", "de", beam=1)
    assert sum(a == b for a, b in zip(found, test_set[1], strict=True)) > 3
    succeeded(cemat("export", line_model, "--format", "ctranslate2", "--out", tmp_path / "ct2"))
    assert Translator(tmp_path / "ct2").translate(test_set[0], "en", "de", beam=1) == found
