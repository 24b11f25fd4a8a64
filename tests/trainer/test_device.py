"""Whole steps on whatever device there is. Those that need a GPU skip without one.

`make gpu` runs this file with unittest, so it may not need pytest.
"""

import tempfile
import unittest
from itertools import islice
from pathlib import Path
from statistics import fmean
from unittest import mock

import torch

from cemat.common.ragged import Ragged
from cemat.schemas.shards import ShardFolder
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.batch import updates
from cemat.trainer.data.loader import Position
from cemat.trainer.decoding.search import Search
from cemat.trainer.graphs import LargestSizes
from cemat.trainer.hardware.device import choose_device
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels import choice
from cemat.trainer.loss import joint_loss
from cemat.trainer.presets import resolve_config
from cemat.trainer.train import Trainer
from cemat.translation import torch_runtime
from cemat.translation.torch_runtime import TorchRuntime
from synthetic import write_shards

CPU, DEVICE = torch.device("cpu"), choose_device(None)
needs_gpu = unittest.skipUnless(DEVICE.type == "cuda", "needs a GPU")
EXACT = {"precision": "float32", "compile": False}
PADDED, OPTIONAL = {"varlen_attention": False}, {"compile": True, "cuda_graphs": True}
BLIND = {"mass": {"variant": "bert_lm"}}
OBJECTIVES = [(name, {}) for name in ("cemat", "at", "nat", "mrasp", "mbart", "mass")]


def feed(trainer):
    plan, device = trainer.config.plan(1), trainer.world.device
    found = updates(
        trainer.loader, trainer.objective.shapes, [Position()], plan, plan.parts_of(0, 1), device
    )
    return (batches for batches, _ in found)


def mean_gradient(trainer, count=1):
    """The optimizers' first moments after some updates that move no weight."""
    for shares in islice(feed(trainer), count):
        trainer.step(shares, 0.0)
    assert trainer.step.skips.tolist() == [0, 0]
    moments = (state.get("exp_avg", state.get("momentum")) for state in trainer.step.state.values())
    return torch.cat([moment.flatten().cpu() for moment in moments])


def on_device(task, shapes):
    tensors = {name: tensor.to(DEVICE) for name, tensor in task.tensors().items()}
    return task.with_tensors(tensors, rates={}, shapes=shapes)


def error(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()


class Trainers(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.shards = ShardFolder(write_shards(self.folder / "shards", 101, 1, rows=3_000))

    def trainer(self, objective="cemat", device=DEVICE, out=None, **settings):
        model = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128}
        flags = {"objective": objective, "model": model, "data": {"batch_tokens": 512}} | settings
        # Only a CPU samples the softmax, so it would differ from a GPU.
        flags["optimizer"] = {"softmax_share": 1} | flags.get("optimizer", {})
        config = resolve_config(flags | {"validation": {"rows": 10}})
        out = self.folder / (out or tempfile.mkdtemp(dir=self.folder))
        return Trainer(self.shards, out, config, World(device))

    def check_gradients(self, compute, updates, tolerance):
        """Compare each objective's gradients with those of the CPU in float32, on its noise."""
        for objective, settings in (*OBJECTIVES, ("mass", BLIND)):
            settings = settings | {"optimizer": {"accumulate": 2}}
            plain = self.trainer(objective, CPU, compute=EXACT, **settings)
            trainer = self.trainer(objective, compute=compute, **settings)
            trainer.step._noised = lambda batch, on_cpu=plain.step._noised: [
                (on_device(task, batch.shapes), seed) for task, seed in on_cpu(batch)
            ]
            found, wanted = (mean_gradient(each, updates) for each in (trainer, plain))
            assert error(found, wanted) < tolerance, (objective, error(found, wanted))

    def check_that_a_step_never_waits(self, compute):
        trainer = self.trainer(optimizer={"accumulate": 2}, compute=compute)
        shares = next(feed(trainer))
        assert shares[0].source.is_pinned()
        trainer.step(shares, 1e-3)
        torch.cuda.set_sync_debug_mode("error")
        try:
            trainer.step(shares, 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert trainer.step.skips.tolist() == [0, 0]


class TestDevice(Trainers):
    def test_the_default_kernels_give_the_gradients_of_the_cpu(self):
        self.check_gradients({}, 1, 0.05)

    @needs_gpu
    def test_padded_attention_gives_them_too(self):
        self.check_gradients(PADDED, 1, 0.05)

    def test_both_objectives_learn_and_resume(self):
        for objective in ("cemat", "at"):
            settings = {"max_steps": 120, "checkpoint": {"every": 60}, "out": objective}
            first, *_ = islice(self.trainer(objective, **settings).run(), 60)
            resumed = self.trainer(objective, **settings)
            assert resumed.state.step == 60
            *_, last = resumed.run()
            assert last["valid_loss"] < 0.8 * first["loss"]
        self.check_translation(resumed.out.path)

    def check_translation(self, run):
        """The device's precision gives about the scores of float32. A CPU tries both halves."""
        plain, direction = TorchRuntime(run, "cpu"), ("de", "en")
        rows = Ragged.from_lists([[4, 5, 6, 7], [8, 9], [5] * 20])
        for dtype in (
            (torch.bfloat16, torch.float16) if DEVICE == CPU else [choice.fastest_dtype(DEVICE)]
        ):
            with mock.patch.object(choice, "fastest_dtype", return_value=dtype):
                chosen = choice.translation_dtype(torch.device("cuda"))
            with mock.patch.object(torch_runtime, "translation_dtype", return_value=chosen):
                half = TorchRuntime(run, DEVICE.type)
            assert half.model.table("source").dtype == dtype
            for search in (Search(beam=3), Search(beam=1)):
                found = [best for best, *_ in half.translate(rows, direction, search)]
                said = Ragged.from_lists([best.ids for best in found])
                wanted = plain.log_probabilities(rows, said, direction)
                for best, steps in zip(found, wanted, strict=True):
                    assert abs(best.score - fmean(steps)) < 0.1

    def test_float16_has_the_gradient_of_float32_and_backs_off_from_an_overflow(self):
        wanted = mean_gradient(self.trainer(compute=EXACT))
        half = {"compute": {"precision": "float16", "compile": False}, "checkpoint": {"every": 12}}
        assert 0 < error(mean_gradient(self.trainer(**half)), wanted) < 0.03
        trainer = self.trainer(out="run", **half)
        trainer.step.loss_scale.value.fill_(2**15)
        *_, row = islice(trainer.run(), 12)
        assert 0 < row["skipped_steps"] < 12
        scale = self.trainer(out="run", **half).step.loss_scale.value
        assert scale.log2().round() == 15 - row["skipped_steps"]

    def test_joined_batches_make_the_update_of_separate_ones(self):
        for objective, settings in (*OBJECTIVES, ("mass", BLIND)):
            settings = settings | {"compute": EXACT, "optimizer": {"accumulate": 3}}
            wanted = mean_gradient(self.trainer(objective, **settings))
            with mock.patch.object(TrainConfig, "batches_per_micro_batch", return_value=3):
                trainer = self.trainer(objective, **settings)
                assert len(list(trainer.step.micro_batches(next(feed(trainer))))) == 1
                assert error(mean_gradient(trainer), wanted) < 1e-4, objective

    def test_a_task_padded_for_a_graph_has_the_loss_of_the_task(self):
        for objective, settings in OBJECTIVES:
            trainer, padded = self.trainer(objective, compute=EXACT, **settings), LargestSizes()
            tasks = [t for b in islice(feed(trainer), 4) for t, _ in trainer.step.micro_batches(b)]
            for task in tasks:
                padded(task)
            assert (
                len({(t.shapes, t.source.shape, t.target.shape) for t in map(padded, tasks)}) == 1
            )
            for task in tasks:
                losses = (
                    joint_loss(trainer.model, t, 0.1, 0.5).total for t in (task, padded(task))
                )
                assert error(*losses) < 1e-5, objective

    def test_a_part_has_room_for_its_own_labels_alone(self):
        slots = []
        for tokens in (2048, 512):
            sizes = {
                "data": {"batch_tokens": 2048},
                "compute": EXACT | {"micro_batch_tokens": tokens},
            }
            trainer = self.trainer(**sizes)
            made = list(trainer.step.micro_batches(next(feed(trainer))))
            slots.append(sum(sum(task.capacities()[1:3]) for task, _ in made))
        assert len(made) == 4
        assert slots[1] < 1.15 * slots[0]

    def test_a_bad_step_changes_nothing(self):
        trainer = self.trainer(compute={"compile": False})
        before = trainer.model.table("source").detach().clone()
        trainer.model.decoder_norm.bias.register_hook(lambda gradient: gradient * torch.inf)
        trainer.step(next(feed(trainer)), 1.0)
        assert torch.equal(trainer.model.table("source"), before)
        assert trainer.step.skips.tolist() == [1, 1]
        assert not any(
            s["step"] or s["exp_avg"].any() for s in trainer.step.optimizer.state.values()
        )

    @needs_gpu
    def test_the_precision_of_a_t4_learns(self):
        first, *_, last = self.trainer(max_steps=120, compute={"precision": "float16"}).run()
        assert last["valid_loss"] < 0.8 * first["loss"]

    @needs_gpu
    def test_a_step_never_waits_for_the_gpu(self):
        self.check_that_a_step_never_waits({})


class TestOptionalKernels(Trainers):
    def test_a_compiled_half_precision_step_has_the_gradient_of_a_plain_one(self):
        """On a CPU the graphs are traced and run as they are, since compiling takes a minute."""
        if DEVICE == CPU:
            self.enterContext(mock.patch.object(choice, "BACKEND", "aot_eager"))
        wanted = mean_gradient(self.trainer("at", CPU, compute=EXACT))
        precision = "bfloat16" if DEVICE == CPU else "auto"
        trainer = self.trainer("at", compute={"precision": precision, "compile": True})
        assert trainer.kernels.compiled
        assert 0 < error(mean_gradient(trainer), wanted) < 0.05

    @needs_gpu
    def test_they_give_the_gradients_of_the_cpu(self):
        """Over several updates, so that graphs are replayed on new batches."""
        self.check_gradients(OPTIONAL, 6, 0.05)

    @needs_gpu
    def test_a_replayed_graph_draws_the_dropout_of_a_plain_pass(self):
        model = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128}
        model |= {"dropout": 0.3, "attention_dropout": 0}
        trainer = self.trainer(model=model, compute=OPTIONAL)
        first, second = islice(feed(trainer), 2)
        losses = []
        for shares in (first, second, first, second, first):
            trainer.step(shares, 0.0)
            losses.append(trainer.step.ratios.read(trainer.world)["loss"])
        assert losses[1] == losses[3] != losses[2] == losses[4]

    @needs_gpu
    def test_a_step_never_waits_for_the_gpu(self):
        self.check_that_a_step_never_waits(OPTIONAL)
