"""The clock of a run, and the timing of steps."""

import time
from contextlib import contextmanager
from itertools import chain, repeat

import pytest
import torch

from cemat.trainer import timing
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.torch_internals import compiling_seconds
from cemat.trainer.presets import resolve_config
from cemat.trainer.run import metrics
from cemat.trainer.step import Stepper
from cemat.trainer.train import Trainer

CPU, GPU = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def clock(monkeypatch):
    """A list of the seconds that pass."""
    passed = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(passed))
    return passed


@pytest.mark.parametrize(
    ("device", "durations", "speed", "total"),
    [
        (GPU, [90, 0.5, 0.01], (10_000, 94), 96),
        (CPU, [1, 0.5, 0.25], (400, 5), 7),
        (CPU, [50], (2, 54), 54),
    ],
)
def test_warming_up_is_no_part_of_the_speed(clock, monkeypatch, device, durations, speed, total):
    monkeypatch.setattr(timing, "synchronize", lambda _: None)
    seconds = chain(durations, repeat(durations[-1]))

    @contextmanager
    def run():
        clock.append(4)
        yield lambda: clock.append(next(seconds)) or 100

    assert timing.measure(run(), device, 2) == pytest.approx(speed)
    assert sum(clock) == pytest.approx(total, abs=0.02)


def test_real_and_made_up_steps_go_through_the_optimizer(shards, small_config, monkeypatch):
    config, applied = resolve_config({"objective": "at"}, small_config), []
    apply = Stepper._apply
    monkeypatch.setattr(Stepper, "_apply", lambda *a: applied.append(int(a[1])) or apply(*a))
    for run in (
        timing.real_steps(shards, config, CPU, None),
        timing.made_up_steps(config, 99, CPU),
    ):
        assert timing.measure(run, CPU, 100, tokens=1).tokens_per_second > 0
    assert len(applied) == 4
    assert min(applied) > config.data.batch_tokens / 4


def test_a_runs_clock_stands_in_its_first_step_and_while_it_compiles(
    shards, small_config, tmp_path, clock, monkeypatch
):
    compiled, update = [], Stepper.__call__

    def step(*arguments):
        compiled.append(100 * (trainer.state.step == 3))
        clock.append(1 + compiled[-1] + 100 * (trainer.state.step == 0))
        update(*arguments)

    monkeypatch.setattr(Stepper, "__call__", step)
    monkeypatch.setattr(metrics, "compiling_seconds", lambda: sum(compiled))
    config = resolve_config({"objective": "at", "max_minutes": 0.1}, small_config)
    list((trainer := Trainer(shards, tmp_path, config, World(CPU))).run())
    assert (trainer.state.step, trainer.state.seconds) == (7, 6)


def test_the_time_of_compiling_is_known():
    before = compiling_seconds()
    double = torch.compile(lambda x: 2 * x, backend=lambda graph, _: time.sleep(0.1) or graph)
    double(torch.ones(2))
    assert (after := compiling_seconds()) >= before + 0.1
    double(torch.ones(2))
    assert compiling_seconds() == after
