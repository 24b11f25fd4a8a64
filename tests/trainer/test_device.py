"""The GPU's way of making a step. All but the last test also run on the CPU.

`make gpu` runs this file with unittest, so it may need nothing but the trainer's own libraries.
"""

import tempfile
import unittest
from itertools import islice
from pathlib import Path
from unittest import mock

import torch

from cemat.schemas.shards import Shards
from cemat.trainer import compiling
from cemat.trainer.assemble import resolve_config
from cemat.trainer.data.feed import updates
from cemat.trainer.data.loader import Position
from cemat.trainer.device import choose_device
from cemat.trainer.loop import Trainer
from cemat.trainer.world import World
from synthetic import write_shards

DEVICE = choose_device(None)


class TestDevice(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.shards = Shards(write_shards(self.folder / "shards", 101, 1, rows=3_000))

    def trainer(self, name, objective="cemat", device=DEVICE, **settings):
        model = {"encoder_layers": 1, "decoder_layers": 1, "width": 64, "feed_forward": 128}
        flags = {"objective": objective, "model": model, "data": {"batch_tokens": 512}} | settings
        config = resolve_config(flags | {"validation": {"rows": 10}})
        return Trainer(self.shards, self.folder / name, config, World(device))

    def updates(self, trainer):
        plan, device = trainer.config.plan(1), trainer.world.device
        return updates(trainer.loader, trainer.objective, [Position()], plan, {0: [0]}, device)

    def test_both_objectives_learn_and_resume(self):
        for objective in ("cemat", "at"):
            settings = {"max_steps": 120, "checkpoint": {"every": 60}}
            first, *_ = islice(self.trainer(objective, objective, **settings).run(), 60)
            resumed = self.trainer(objective, objective, **settings)
            assert resumed.state.step == 60
            *_, last = resumed.run()
            assert last["valid_loss"] < 0.8 * first["loss"]

    def test_the_other_objectives_make_finite_steps(self):
        blind = {"mass": {"variant": "bert_lm"}}
        cases = ("nat", {}), ("mrasp", {}), ("mbart", {}), ("mass", {}), ("mass", blind)
        for objective, settings in cases:
            trainer = self.trainer("run", objective, compute={"compile": False}, **settings)
            trainer.step(next(self.updates(trainer)).shares, 1e-3)
            assert trainer.step.skips.tolist() == [0, 0], (objective, settings)

    def test_a_compiled_bfloat16_step_has_the_gradient_of_a_plain_one(self):
        """On a CPU the graphs are traced and run as they are, since compiling takes a minute."""
        if DEVICE.type == "cpu":
            self.enterContext(mock.patch.object(compiling, "BACKEND", "aot_eager"))
        moments = []
        for name, precision, device in (
            ("a", "float32", torch.device("cpu")),
            ("b", "bfloat16", DEVICE),
        ):
            compute = {"precision": precision, "compile": precision == "bfloat16"}
            trainer = self.trainer(name, "at", device, compute=compute)
            trainer.step(next(self.updates(trainer)).shares, 0.0)
            states = trainer.step.optimizer.state.values()
            moments.append(torch.cat([state["exp_avg"].flatten().cpu() for state in states]))
        assert 0 < (moments[0] - moments[1]).norm() < 0.05 * moments[0].norm()

    def test_a_bad_step_changes_nothing(self):
        trainer = self.trainer("run", compute={"compile": False})
        before = trainer.model.table("source").detach().clone()
        trainer.model.decoder_norm.bias.register_hook(lambda gradient: gradient * torch.inf)
        trainer.step(next(self.updates(trainer)).shares, 1.0)
        assert torch.equal(trainer.model.table("source"), before)
        assert trainer.step.skips.tolist() == [1, 1]
        assert not any(
            s["step"] or s["exp_avg"].any() for s in trainer.step.optimizer.state.values()
        )

    @unittest.skipUnless(DEVICE.type == "cuda", "needs a GPU")
    def test_a_step_never_waits_for_the_gpu(self):
        trainer = self.trainer("run")
        shares = next(self.updates(trainer)).shares
        assert shares[0].batch.source.is_pinned()
        trainer.step(shares, 1e-3)
        torch.cuda.set_sync_debug_mode("error")
        self.addCleanup(torch.cuda.set_sync_debug_mode, "default")
        trainer.step(shares, 1e-3)
        assert trainer.step.skips.tolist() == [0, 0]
