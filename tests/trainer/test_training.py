import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from cemat.common.errors import CematError
from cemat.schemas.shards import ShardFolder
from cemat.trainer.assemble import initial_model, make_objective
from cemat.trainer.config import learning_rate
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.loader import Position
from cemat.trainer.hardware.world import World
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.model_folder import ModelFolder
from cemat.trainer.step import Stepper
from cemat.trainer.train import Trainer
from cemat.trainer.validation import Validator
from tests.helpers import (
    cemat,
    cemat_train,
    metrics,
    parallel,
    prepare,
    refused,
    succeeded,
    write,
    write_yaml,
)

pytestmark = pytest.mark.slow

CPU = World(torch.device("cpu"))
EXACT = {"precision": "float32"}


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
    assert 0.1 < rows[-1]["encoder_labels"] < 0.3 < rows[-1]["decoder_labels"] < 0.5
    assert all(row["mfu"] > 0 and 0 <= row["data_wait"] <= 1 for row in rows)
    assert rows[-1]["valid_sentences"] == 80
    assert rows[-1]["valid_loss/de-en"] != rows[-1]["valid_loss/en-de"]


def test_tensorboard_reads_the_same_curves(pretrained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    points = EventAccumulator(str(pretrained / "tensorboard")).Reload().Scalars("loss")
    wanted = {row["step"]: row["loss"] for row in metrics(pretrained)}
    assert {point.step: point.value for point in points} == pytest.approx(wanted, rel=1e-5)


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


def test_an_update_does_not_depend_on_how_it_is_cut(shards, config, tmp_path):
    """As one batch, as a batch of one row and the rest, and as one batch in three parts."""
    gradients = []
    for name, (cut, most) in enumerate([([], None), ([1], None), ([], 134)]):
        undrawn = {"model": {"dropout": 0}, "optimizer": {"softmax_share": 1}}
        settings = config("at", compute=EXACT | {"micro_batch_tokens": most}, **undrawn)
        trainer = Trainer(shards, tmp_path / str(name), settings, CPU)
        examples, _ = next(trainer.loader.batches(Position()))
        batches = map(examples.take, np.split(np.arange(len(examples)), cut))
        parts, shapes = list(range(settings.plan(1).parts)), trainer.objective.shapes
        shares = [replace(PaddedBatch.of(b, shapes(b), CPU.device), parts=parts) for b in batches]
        trainer.step(shares, 0.0)
        gradients.append([state["exp_avg"] for state in trainer.step.optimizer.state.values()])
    assert len(parts) == 3
    for other in gradients[1:]:
        torch.testing.assert_close(other, gradients[0])


@pytest.mark.parametrize("clip", [None, 0.01])
def test_an_update_is_torchs_own_on_the_mean_loss(shards, config, tmp_path, clip):
    optimizer = {"clip_norm": clip, "muon_gain": 0, "softmax_share": 1}
    plain = {"optimizer": optimizer, "at": {"guided_alignment": 0}}
    settings = config("at", model={"dropout": 0}, compute=EXACT, **plain)
    trainer = Trainer(shards, tmp_path, settings, CPU)
    examples, _ = next(trainer.loader.batches(Position()))
    model, batch = deepcopy(trainer.model), PaddedBatch.of(examples, None, CPU.device)
    logits = model(batch.source, batch.target[:, :-1], True)[1] @ model.table("decoder_head").T
    options = {"ignore_index": 1, "label_smoothing": 0.1}
    torch.nn.functional.cross_entropy(logits.mT, batch.target[:, 1:], **options).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), clip or 1e9)
    trainer.step([batch], 1e-3)
    for ours, theirs in zip(trainer.model.parameters(), model.parameters(), strict=True):
        moment = trainer.step.optimizer.state[ours]["exp_avg"]
        torch.testing.assert_close(10 * moment, theirs.grad, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("ranks", [1, 2, 3, 8, 40])
@pytest.mark.parametrize("tokens", [100, 400, 1_000, 12_800])
def test_every_rank_has_work_and_the_update_keeps_its_size(config, ranks, tokens):
    settings = config("at", optimizer={"update_tokens": tokens})
    plan = settings.plan(ranks)
    assert plan.batches * settings.data.batch_tokens == pytest.approx(tokens, abs=plan.batches)
    shares = [plan.parts_of(rank, ranks) for rank in range(ranks)]
    assert all(shares)
    done = sorted((batch, part) for own in shares for batch in own for part in own[batch])
    assert done == [(batch, part) for batch in range(plan.batches) for part in range(plan.parts)]


def test_patience_ends_a_run_and_outlasts_a_resume(shards, config, tmp_path):
    validation = {"every": 1, "rows": 2, "patience": 3}
    settings = config("at", max_steps=20, pairs=["en-de"], validation=validation)
    scores = iter([1.0, 5.0, 2.0, 3.0, 4.0, 9.0])
    list(islice(Trainer(shards, tmp_path, settings, CPU, scorer=lambda *_: next(scores)).run(), 4))
    for _ in range(2):
        list(Trainer(shards, tmp_path, settings, CPU, scorer=lambda *_: next(scores)).run())
        assert (metrics(tmp_path)[-1]["step"], ModelFolder.open(tmp_path).card.step) == (5, 2)


def test_checkpoints_come_by_the_clock_and_are_averaged(train, tmp_path):
    settings = write_yaml(tmp_path / "c.yaml", {"checkpoint": {"minutes": 0, "keep": 3}})
    succeeded(
        train("--objective", "at", "--max-steps", 5, "--config", settings, "--pairs", "en-tr")
    )
    paths = sorted(tmp_path.glob("run/checkpoints/*"))
    assert [int(path.stem[5:]) for path in paths] == [3, 4, 5]
    command = "average", tmp_path / "run", "--out", tmp_path / "mean"
    refused(cemat(*command, "--last", 4), "checkpoint.keep", "checkpoint.every")
    refused(cemat("average", tmp_path, "--out", tmp_path / "mean"), "no checkpoints")
    assert "steps 4, 5" in succeeded(cemat(*command, "--last", 2)).err
    first, second = map(load_file, paths[1:])
    for name, weight in load_file(tmp_path / "mean/model.safetensors").items():
        torch.testing.assert_close(weight, (first[f"model/{name}"] + second[f"model/{name}"]) / 2)
    refused(cemat(*command), "not empty")
    succeeded(
        cemat("translate", tmp_path / "mean", "-s", "en", "-t", "tr", "--beam", 1, stdin=b"A")
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-9],
        lambda b: b[:-9] + bytes(9),
        lambda b: b.replace(b"stale", b"stalk"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_last_good_one(train, tmp_path, damage):
    settings = write_yaml(tmp_path / "c.yaml", {"checkpoint": {"every": 2}})
    flags = "--objective", "cemat", "--max-steps", 4, "--config", settings
    succeeded(train(*flags))
    before, paths = weights(tmp_path / "run"), sorted(tmp_path.glob("run/checkpoints/*"))
    write(paths[1], damage(paths[1].read_bytes()))
    result = succeeded(train(*flags))
    assert f"{paths[1]} is damaged" in result.err
    assert "Resuming from step 2" in result.err
    assert weights(tmp_path / "run") == before
    for path in paths:
        write(path, damage(path.read_bytes()))
    refused(train(*flags), "No good checkpoint")
    assert all(path.exists() for path in paths)


def test_a_full_disk_prunes_nothing(train, tmp_path):
    settings = write_yaml(tmp_path / "c.yaml", {"checkpoint": {"every": 1, "keep": 2}})
    succeeded(train("--objective", "cemat", "--max-steps", 2, "--config", settings))
    before, limits = (
        sorted(tmp_path.glob("run/checkpoints/*")),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (before[0].stat().st_size // 2, limits[1]))
    try:
        result = train("--objective", "cemat", "--max-steps", 3, "--config", settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    refused(result, "disk")
    assert sorted(tmp_path.glob("run/checkpoints/*")) == before


def test_running_out_of_memory_names_a_setting_that_resumes(train, tmp_path, monkeypatch):
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "__call__", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        refused(
            train("--objective", "cemat"),
            "Out of memory",
            "compute.micro_batch_tokens from 400 to 200",
        )
    lower = write_yaml(tmp_path / "c.yaml", {"compute": {"micro_batch_tokens": 200}})
    assert (
        "Resuming"
        in succeeded(train("--objective", "cemat", "--max-steps", 2, "--config", lower)).err
    )


def test_updates_with_nothing_to_predict_stop_the_run(train, tmp_path):
    noise = dict.fromkeys(("source", "target", "monolingual"), {"low": 0, "high": 0})  # noqa: RUF024
    noise |= {"switch_bilingual": 0, "switch_monolingual": 0}
    settings = write_yaml(tmp_path / "c.yaml", {"noise": noise})
    refused(train("--objective", "cemat", "--config", settings), "nothing to predict")
    assert not list(tmp_path.rglob("*.safetensors"))


def test_the_shipped_configs_give_the_papers_run_and_ablations(shards, config, tmp_path):
    folder = Path(__file__).parents[2] / "recipes/training"
    paper = resolve_config({}, folder / "paper.yaml")
    assert (paper.max_steps, paper.model.width, paper.model.tied) == (300_000, 1024, False)
    rates = [learning_rate(paper.optimizer, n, (n - 1) / 300_000) for n in (10_000, 300_000)]
    assert rates == pytest.approx([5e-4, 5e-4 * (1_200_000 - 300_000) / (1_200_000 - 10_000)])
    assert [len(paper.plan(32).parts_of(rank, 32)) for rank in range(32)] == [8] * 32
    rows = {}
    for path in folder.glob("ablations/*.yaml"):
        flags = {"objective": "cemat", "max_steps": 1, "data": {"window_rows": 500}}
        trainer = Trainer(shards, tmp_path / path.stem, resolve_config(flags, path), CPU)
        rows[path.stem] = next(trainer.run()) | {"directions": trainer.directions}
    assert rows["monolingual-only"]["directions"] == ["de-de", "tr-tr"]
    assert "de-de" not in rows["bilingual-only"]["directions"]
    assert rows["no-code-switching"]["switched_words"] == 0
    assert rows["fixed-ratio-15"]["encoder_labels"] < 0.2 < rows["fixed-ratio-35"]["encoder_labels"]


def test_validation_masks_are_fixed(shards, config, tmp_path):
    trainer = Trainer(shards, tmp_path, config("cemat"), CPU)
    first, before = trainer.validate(trainer.model), deepcopy(trainer.model.state_dict())
    next(trainer.run())
    trainer.model.load_state_dict(before)
    assert trainer.validate(trainer.model) == first != {}


def test_the_model_with_the_best_bleu_is_kept(shards, config, tmp_path):
    settings, scores = config("at", max_steps=3, pairs=["en-de"]), iter([1.0, 3.0, 2.0])
    settings = replace(settings, validation=replace(settings.validation, every=1, rows=2))
    list(Trainer(shards, tmp_path, settings, CPU, scorer=lambda *_: next(scores)).run())
    assert ModelFolder.open(tmp_path).card.step == 2
    assert len(list((tmp_path / "checkpoints").iterdir())) == 3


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
    refused(train("--objective", "at", "--model", "huge"), "base, big, nllb, small, tiny")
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


def test_a_model_without_its_checkpoints_is_not_overwritten(train, tmp_path):
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    before = weights(tmp_path / "run")
    shutil.rmtree(tmp_path / "run/model")
    succeeded(train("--objective", "cemat", "--max-steps", 1))
    shutil.rmtree(tmp_path / "run/checkpoints")
    refused(train("--objective", "at"), "no checkpoint", "--init")
    assert weights(tmp_path / "run") == before


def test_shards_cannot_be_replaced_during_training(train, tmp_path, monkeypatch):
    corpora, update, attempts = [parallel(tmp_path, en=["a"], de=["b"])], Stepper.__call__, []
    succeeded(prepare(tmp_path, corpora))

    def interfering(*arguments):
        attempts.append(prepare(tmp_path, corpora))
        update(*arguments)

    monkeypatch.setattr(Stepper, "__call__", interfering)
    result = succeeded(train("--objective", "cemat", "--max-steps", 1, data=tmp_path / "shards"))
    refused(attempts[0], "Another job")
    assert "No word can be code-switched" in result.err


def test_init_takes_shards_that_only_add_a_language_tag(pretrained, tmp_path):
    corpora = [parallel(tmp_path, en=["the dog"], fr=["le chien"])]
    succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": str(pretrained)}))
    init, shards = ModelFolder.open(pretrained), ShardFolder(tmp_path / "shards")
    config = resolve_config({"objective": "at"}, init=init)
    model = initial_model(shards, config, make_objective(shards, config, CPU.device), init)
    assert torch.equal(model.table("source")[:-1], init.load(CPU.device).table("source"))


def test_a_validation_that_fails_loses_nothing_and_is_made_up(shards, config, tmp_path):
    settings = config("at", max_steps=4, pairs=["en-de"], validation={"every": 2, "rows": 2})
    with pytest.raises(ZeroDivisionError):
        list(Trainer(shards, tmp_path / "a", settings, CPU, scorer=lambda *_: 1 / 0).run())
    for name, step in (("a", 2), ("b", 0)):
        scores = [1.0, 2.0]
        trainer = Trainer(
            shards, tmp_path / name, settings, CPU, None, lambda *_, s=scores: s.pop()
        )
        assert trainer.state.step == step
        list(trainer.run())
        rows = metrics(tmp_path / name)
        assert [(row["step"], row.get("valid_bleu")) for row in rows] == [(1, None), (2, 2), (4, 1)]
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_stopped_pre_training_run_has_its_latest_weights(shards, config, tmp_path):
    trainer = Trainer(shards, tmp_path, config("cemat"), CPU)
    trainer.stopping = True
    list(trainer.run())
    assert ModelFolder.open(tmp_path).card.step == 1


def test_a_run_of_bad_steps_between_two_rows_of_the_log_stops_the_job(shards, config, tmp_path):
    trainer = Trainer(
        shards, tmp_path, config("at", max_steps=9, optimizer={"max_skipped": 3}), CPU
    )
    trainer.model.decoder_norm.bias.register_hook(
        lambda gradient: gradient * (torch.inf if 2 <= trainer.state.step < 5 else 1)
    )
    with pytest.raises(CematError, match="3 update"):
        list(trainer.run())


def test_every_lane_is_read(config):
    with pytest.raises(CematError, match="4 lanes"):
        config("cemat", data={"lanes": 4}, optimizer={"accumulate": 6})


def test_a_run_on_monolingual_text_alone_is_validated_on_the_pairs(shards, config, tmp_path):
    both, alone = (
        Trainer(shards, tmp_path / str(uses), config("cemat", data={"bilingual": uses}), CPU)
        for uses in (True, False)
    )
    assert set(alone.directions) < set(both.directions)
    assert alone.validate(both.model) == both.validate(both.model) != {}


@pytest.mark.parametrize(("last", "warns"), [(4.1, False), (4.5, True)])
def test_a_rising_validation_loss_suggests_recombination(train, tmp_path, monkeypatch, last, warns):
    losses = iter([5.0, 4.0, last])
    monkeypatch.setattr(Validator, "__call__", lambda *_: {"valid_loss": next(losses)})
    settings = write_yaml(tmp_path / "c.yaml", {"validation": {"every": 1}})
    said = succeeded(train("--objective", "at", "--max-steps", 3, "--config", settings)).err
    assert ("the model overfits. A new run may do better with `" in said) == warns
    assert ("`at: {substitution: 0." in said) == warns
