import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from cemat.schemas.errors import CematError
from cemat.schemas.shards import Shards
from cemat.trainer.assemble import initial_model, resolve_config
from cemat.trainer.data.loader import Position
from cemat.trainer.loop import Trainer
from cemat.trainer.model_folder import ModelFolder
from tests.helpers import cemat_train, parallel, prepare, refused, succeeded, write, write_yaml

CPU = torch.device("cpu")


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def weights(run):
    return (run / "model/model.safetensors").read_bytes()


@pytest.fixture
def config(small_config):
    return lambda objective, **flags: resolve_config(
        {"objective": objective, **flags}, small_config
    )


@pytest.fixture
def train(shards, small_config, tmp_path):
    def run(*flags, config=small_config, data=shards.folder):
        return cemat_train(data, "--out", tmp_path / "run", "--config", config, *flags)

    return run


def test_pre_training_teaches_both_heads_and_logs_it(pretrained):
    rows = metrics(pretrained)
    assert [row["step"] for row in rows] == [1, 50, 100, 150, 200, 250, 300]
    assert all(row["tokens_per_second"] > 0 for row in rows)
    for head in ("decoder_nll", "encoder_nll"):
        assert rows[-1][f"valid_{head}"] < 0.65 * rows[0][head]
    assert rows[-1]["switched_words"] > 0.05


def test_fine_tuning_learns_to_translate(translator):
    assert metrics(translator)[-1]["valid_bleu"] > 70


def test_init_carries_every_weight_over(shards, pretrained, tmp_path):
    init = ModelFolder.open(pretrained)
    trainer = Trainer(shards, tmp_path, resolve_config({"objective": "at"}, init=init), CPU, init)
    wanted = load_file(pretrained / "model/model.safetensors")
    torch.testing.assert_close(dict(trainer.model.state_dict()), wanted, rtol=0, atol=0)


def test_an_untied_encoder_head_is_dropped_for_fine_tuning(shards, config, tmp_path):
    settings = config("cemat", max_steps=1)
    settings = replace(settings, model=replace(settings.model, tied=False))
    list(Trainer(shards, tmp_path / "pre", settings, CPU).run())
    flags = "--objective", "at", "--init", tmp_path / "pre", "--max-steps", 1
    succeeded(cemat_train(shards.folder, "--out", tmp_path / "at", *flags))
    before, after = (load_file(tmp_path / run / "model/model.safetensors") for run in ("pre", "at"))
    assert set(before) - set(after) == {"tables.encoder_head"}


@pytest.mark.parametrize("objective", ["cemat", "at"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(
    shards, config, tmp_path, objective
):
    settings = replace(config(objective, max_steps=20), log_every=2)
    settings = replace(settings, validation=replace(settings.validation, every=10))
    list(Trainer(shards, tmp_path / "unbroken", settings, CPU).run())
    list(islice(Trainer(shards, tmp_path / "broken", settings, CPU).run(), 15))
    resumed = Trainer(shards, tmp_path / "broken", settings, CPU)
    assert resumed.state.step == 10
    list(resumed.run())
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    logs = ([(r["step"], r["loss"]) for r in metrics(tmp_path / n)] for n in ("broken", "unbroken"))
    assert next(logs) == next(logs)


def test_sigterm_saves_a_checkpoint_that_the_same_command_resumes(
    shards, small_config, train, tmp_path
):
    run, flags = tmp_path / "run", ("--objective", "cemat", "--config", small_config)
    command = [sys.executable, "-m", "cemat.cli.train", shards.folder, "--out", run, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while not ((run / "metrics.jsonl").exists() and (run / "metrics.jsonl").stat().st_size):
            assert job.poll() is None
            time.sleep(0.05)
        job.send_signal(signal.SIGTERM)
        assert "The same command resumes" in job.communicate(timeout=60)[1]
    step = metrics(run)[-1]["step"]
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    assert ModelFolder.open(run).card.step == step
    result = succeeded(train("--objective", "cemat", "--max-steps", step + 1))
    assert f"Resuming from step {step}" in result.err


def test_an_update_does_not_depend_on_how_it_is_cut_into_batches(shards, config, tmp_path):
    gradients = []
    for parts in (1, 2):
        settings = config("at")
        settings = replace(
            settings,
            model=replace(settings.model, dropout=0),
            optimizer=replace(settings.optimizer, accumulate=parts, clip_norm=None),
        )
        trainer = Trainer(shards, tmp_path / str(parts), settings, CPU)
        examples, _ = next(trainer.batches)
        cuts = np.split(np.arange(len(examples)), [1] * (parts - 1))
        trainer.batches = iter([(examples.take(rows), Position()) for rows in cuts])
        trainer.update(0.0)
        gradients.append([state["exp_avg"] for state in trainer.optimizer.state.values()])
    torch.testing.assert_close(*gradients)


def test_validation_masks_are_fixed(shards, config, tmp_path):
    trainer = Trainer(shards, tmp_path, config("cemat"), CPU)
    first = trainer.validate(trainer.model)
    trainer.update(0.0)
    assert trainer.validate(trainer.model) == first != {}


def test_the_model_with_the_best_bleu_is_kept(shards, config, tmp_path):
    settings, scores = config("at", max_steps=3, pairs=["en-de"]), iter([1.0, 3.0, 2.0])
    settings = replace(settings, validation=replace(settings.validation, every=1, rows=2))
    list(Trainer(shards, tmp_path, settings, CPU, scorer=lambda *_: next(scores)).run())
    assert ModelFolder.open(tmp_path).card.step == 2
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


def test_a_limit_in_minutes_ends_the_run_and_its_schedule(train, tmp_path):
    succeeded(train("--objective", "cemat", "--max-minutes", 0.05))
    *_, before, last = metrics(tmp_path / "run")
    assert before["seconds"] < 3 <= last["seconds"]
    assert last["learning_rate"] < before["learning_rate"] or before["step"] == 1
    assert "This run ended" in succeeded(train("--objective", "cemat", "--max-minutes", 0.05)).err


@pytest.mark.parametrize("objective", ["cemat", "at"])
def test_awkward_shards_train(train, tmp_path, objective):
    """No dictionary, no text, a one-word corpus, and empty and overlong validation rows."""
    valid = {"en": ["", "a " * 2_000, "b"], "de": ["c", "d", "e"]}
    corpora = [
        parallel(tmp_path, en=["a"], de=["b"]),
        parallel(tmp_path, "v", {"split": "valid"}, **valid),
    ]
    cleaning = {"remove_valid_and_test": False}
    succeeded(prepare(tmp_path, corpora, keep_text=False, cleaning=cleaning))
    succeeded(train("--objective", objective, "--max-steps", 2, data=tmp_path / "shards"))
    assert metrics(tmp_path / "run")[-1]["valid_loss"] > 0


def test_mistakes_are_refused_by_name(train, pretrained, shards, tmp_path):
    refused(train(), "--objective")
    refused(train("--objective", "cemta"), "Did you mean 'cemat'")
    refused(train("--objective", "at", "--model", "huge"), "base, big, small, tiny")
    refused(train("--objective", "at", "--pairs", "en-fr"), "no training data for en-fr", "en-de")
    refused(train("--objective", "at", "--pairs", "ende"), "as in en-de")
    refused(train("--objective", "at", "--max-steps", 0), "max_steps")
    refused(train("--objective", "at", "--device", "tpu"), "no device 'tpu'")
    refused(train("--objective", "at", data=tmp_path), "no finished shards")
    typo = write(tmp_path / "typo.yaml", "seed: 1\noptimizer:\n  learning_rte: 1e-4")
    refused(train("--objective", "at", config=typo), "typo.yaml:3", "Did you mean 'learning_rate'")
    wide = write_yaml(tmp_path / "wide.yaml", {"model": {"width": 256}})
    refused(train("--objective", "at", "--init", pretrained, config=wide), "width 64, not 256")
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    refused(train("--objective", "cemat", "--seed", 2), "seed was 1, and is now 2")
    refused(cemat_train(shards.folder, "--out", tmp_path, "--objective", "at"), "not a run's")


def test_init_with_another_vocabulary_of_the_same_size_names_both(
    train, pretrained, shards, tmp_path
):
    other = shutil.copytree(shards.folder, tmp_path / "other")
    vocabulary = json.loads((other / "vocabulary.json").read_text("utf-8"))
    vocabulary["text"][20], vocabulary["text"][40] = vocabulary["text"][40], vocabulary["text"][20]
    write(other / "vocabulary.json", json.dumps(vocabulary))
    succeeded(
        prepare(tmp_path, [parallel(tmp_path, en=["a"], de=["b"])], vocabulary={"reuse": "other"})
    )
    result = train("--objective", "at", "--init", pretrained, data=tmp_path / "shards")
    refused(result, pretrained, tmp_path / "shards", shards.manifest.vocabulary, "reuse")


def test_a_diverged_run_stops_and_saves_nothing(shards, config, tmp_path):
    trainer = Trainer(shards, tmp_path, config("at", max_steps=1), CPU)
    trainer.model.decoder_norm.weight.data[0] = torch.inf
    with pytest.raises(CematError, match="diverged"):
        list(trainer.run())
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("objective", ["cemat", "at"])
def test_training_on_cuda_lowers_the_loss(shards, config, tmp_path, objective):
    trainer = Trainer(shards, tmp_path, config(objective, max_steps=200), torch.device("cuda"))
    rows = [row for row in trainer.run() if row]
    assert rows[-1]["valid_loss"] < 0.8 * rows[0]["loss"]


def test_a_model_without_its_checkpoints_is_not_overwritten(train, tmp_path):
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    before = weights(tmp_path / "run")
    shutil.rmtree(tmp_path / "run/model")
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    shutil.rmtree(tmp_path / "run/checkpoints")
    refused(train("--objective", "at"), "no checkpoint", "--init")
    assert weights(tmp_path / "run") == before


def test_shards_cannot_be_replaced_during_training(train, tmp_path, monkeypatch):
    corpora, update, attempts = [parallel(tmp_path, en=["a"], de=["b"])], Trainer.update, []
    succeeded(prepare(tmp_path, corpora))

    def interfering(trainer, rate):
        attempts.append(prepare(tmp_path, corpora))
        update(trainer, rate)

    monkeypatch.setattr(Trainer, "update", interfering)
    result = succeeded(train("--objective", "cemat", "--max-steps", 1, data=tmp_path / "shards"))
    refused(attempts[0], "Another job")
    assert "No word can be code-switched" in result.err


def test_init_takes_shards_that_only_add_a_language_tag(pretrained, tmp_path):
    corpora = [parallel(tmp_path, en=["the dog"], fr=["le chien"])]
    succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": str(pretrained)}))
    init, shards = ModelFolder.open(pretrained), Shards(tmp_path / "shards")
    model = initial_model(shards, resolve_config({"objective": "at"}, init=init), init)
    assert torch.equal(model.table("source")[:-1], init.load(CPU).table("source"))
