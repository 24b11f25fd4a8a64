"""Training in little memory: recomputing, Adafactor, and how they are chosen."""

import json
import shutil
from dataclasses import replace
from itertools import islice

import pytest
import torch
from transformers import Adafactor

from cemat.common.errors import CematError
from cemat.schemas.shards import ShardFolder
from cemat.trainer.assemble import fit_to_memory
from cemat.trainer.config import OptimizerConfig
from cemat.trainer.hardware import cores
from cemat.trainer.hardware.memory import memory_budget
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.choice import Kernels
from cemat.trainer.optimizer import make_optimizer, step_unless_bad
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.folder import RunFolder
from cemat.trainer.run.record import earlier_settings
from cemat.trainer.train import Trainer
from tests.helpers import write
from tests.test_released import RELEASED

CPU, GPU = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def trainer(shards, small_config, tmp_path):
    def make(out="run", **settings):
        config = resolve_config({"objective": "at", **settings}, small_config)
        return Trainer(shards, tmp_path / out, config, World(CPU))

    return make


def weights(trainer):
    return torch.nn.utils.parameters_to_vector(trainer.model.parameters())


@pytest.mark.parametrize(("objective", "precision"), [("at", "float32"), ("cemat", "bfloat16")])
def test_recomputing_keeps_less_and_gives_the_same_gradients(trainer, objective, precision):
    gradients, kept = [], []

    def keep(tensor):
        kept[-1] += tensor.nbytes
        return tensor

    for recompute in (False, True):
        compute = {"recompute": recompute, "precision": precision}
        model = {"dropout": 0.3, "attention_dropout": 0.2}
        run = trainer(objective=objective, model=model, compute=compute)
        run.model.zero_grad = lambda **_: None
        kept.append(0)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            run.step(next(run.updates())[0], 0.0)
        gradients.append(torch.cat([weight.grad.flatten() for weight in run.model.parameters()]))
    assert torch.equal(*gradients)
    assert kept[1] < kept[0] / 2


def test_adafactor_is_that_of_transformers_and_skips_a_bad_step():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(7, 5), torch.nn.Linear(7, 5)
    theirs.load_state_dict(ours.state_dict())
    optimizer = make_optimizer(ours, OptimizerConfig(state="factored", weight_decay=0.1))
    absolute = {"scale_parameter": False, "relative_step": False}
    reference = Adafactor(theirs.parameters(), 0.05, weight_decay=0.1, **absolute)
    for size in (torch.inf, 0, 1, 0.01, torch.nan, 30, 1):
        is_bad = ~torch.tensor(size).isfinite()
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = size * torch.randn_like(own).index_fill(0, torch.tensor(2), 0)
            own.grad = 8 * other.grad
        step_unless_bad(optimizer, 0.05, torch.tensor(8.0), is_bad)
        if not is_bad:
            reference.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert sum(x.numel() for x in optimizer.state[ours.weight].values()) == 1 + 5 + 7


@pytest.mark.parametrize(
    ("kernels", "gigabytes", "state", "recomputes"),
    [
        (Kernels(GPU, torch.bfloat16), 68, "full", False),
        (Kernels(GPU, torch.bfloat16), 19, "full", True),
        (Kernels(GPU, torch.float16), 13, "factored", True),
        (Kernels(CPU), 32, "full", False),
        (Kernels(CPU), 12, "factored", True),
    ],
)
def test_nllb_gives_up_no_more_than_its_memory_needs(kernels, gigabytes, state, recomputes):
    config = resolve_config({"objective": "at", "preset": "nllb"})
    config, chosen = fit_to_memory(config, 256_206, kernels, 1e9 * gigabytes)
    assert (config.optimizer.state, chosen.recomputes) == (state, recomputes)
    assert config.plan(1).parts == 1


def test_a_small_model_needs_neither_in_a_small_container(tmp_path, monkeypatch):
    write(tmp_path / "pod/memory.max", "1000000000\n")
    write(tmp_path / "pod/a/memory.max", "max\n")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", write(tmp_path / "own", "0::/pod/a"))
    assert memory_budget(CPU) == 0.85e9
    config = resolve_config({"objective": "cemat"})
    config, kernels = fit_to_memory(config, 8_000, Kernels(CPU), memory_budget(CPU))
    assert (config.optimizer.state, kernels.recomputes) == ("full", False)


def test_a_run_in_little_memory_learns_and_resumes_exactly_in_more(trainer):
    settings = {"max_steps": 12, "checkpoint": {"every": 6}, "optimizer": {"muon_gain": 0}}
    settings |= {"validation": {"rows": 2}, "log_every": 6}
    little = {"compute": {"memory_gigabytes": 0.001}}
    whole = trainer("whole", **settings, **little)
    assert whole.kernels.recomputes
    assert any("Adafactor" in warning for warning in whole.warnings)
    first, *_, last = whole.run()
    assert last["loss"] < 0.95 * first["loss"]
    list(islice(trainer(**settings, **little).run(), 6))
    resumed = trainer(**settings)
    assert (resumed.state.step, resumed.kernels.recomputes) == (6, False)
    list(resumed.run())
    assert torch.equal(weights(resumed), weights(whole))
    with pytest.raises(CematError, match=r"optimizer\.state was factored"):
        trainer(**settings | {"optimizer": {"muon_gain": 0, "state": "full"}})


def test_the_nllb_preset_has_sils_settings_and_an_earlier_run_keeps_its_own(shards, tmp_path):
    model = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "feed_forward": 32}
    flags = {"objective": "at", "preset": "nllb", "model": model}
    config = resolve_config(flags)
    optimizer = config.optimizer
    assert (optimizer.learning_rate, optimizer.label_smoothing) == (2e-4, 0.2)
    assert config.max_steps == 5_000
    run = Trainer(shards, tmp_path, config, World(CPU))
    rows = [sum(len(b.source) for b in batches) for batches, _ in islice(run.updates(), 5)]
    assert sorted(rows)[2:] == [64] * 3
    assert resolve_config(flags | {"optimizer": {"update_tokens": 4_096}}).data.batch_rows is None

    old = {"learning_rate": 1e-4, "label_smoothing": 0.1, "warmup_share": 0.1}
    data = replace(config.data, batch_tokens=1_024, batch_rows=None)
    config = replace(config, data=data, optimizer=replace(optimizer, **old), max_steps=10_000)
    run = Trainer(shards, tmp_path, config, World(CPU))
    run.stopping = True
    list(run.run())
    record = json.loads((tmp_path / "run.json").read_text())
    del record["data"]["batch_rows"], record["optimizer"]["state"]
    write(tmp_path / "run.json", json.dumps(record))
    for _ in range(2):
        again = resolve_config(flags, earlier=earlier_settings(RunFolder(tmp_path)))
        assert again == config
        assert Trainer(shards, tmp_path, again, World(CPU)).state.step == 1


def test_a_released_run_with_adafactor_resumes(tmp_path):
    run = shutil.copytree(RELEASED / "run-6", tmp_path / "run")
    shape = json.loads((run / "run.json").read_text())["model"]
    flags = {"objective": "at", "pairs": ["en-de"], "model": shape, "validation": {"rows": 2}}
    config = resolve_config(flags, earlier=earlier_settings(RunFolder(run)))
    resumed = Trainer(ShardFolder(RELEASED / "shards-3"), run, config, World(CPU))
    state = resumed.step.state[resumed.model.table("source")]
    assert resumed.state.step == state["step"] == 3
    assert state["row_squares"].all()
