"""The plans of `cemat fit`, on machines of known speeds."""

import random
from dataclasses import dataclass

import pytest

from cemat.fitting.portions import SubwordCounts
from cemat.fitting.rules import Sample, choose_recipe, choose_stages, fitted_to_time
from cemat.trainer.model import ModelConfig
from cemat.trainer.presets import resolve_config
from cemat.trainer.timing import Speed


@dataclass
class Device:
    """A step takes a fixed time, and the time of its products."""

    step_seconds: float
    flops: float
    spent: float = 0
    starting_seconds: float = 5

    def time_shape(self, config, symbols, seconds):
        self.spent += seconds
        return self.speed(config, symbols)

    def time_stage(self, config, seconds, tokens):
        self.spent += seconds
        return Speed(self.speed(config), self.starting_seconds)

    def speed(self, config, symbols=4_000):
        model, tokens = ModelConfig(**config["model"]), 2 * config["data"]["batch_tokens"]
        flops = 3 * tokens * (model.layer_weights + symbols * model.width)
        return tokens / (self.step_seconds + flops / self.flops)


def laptop():
    """Two cores of a Zen 3."""
    return Device(0.05, 7.5e10)


def counts(rows, scored=0):
    return SubwordCounts(["en-de"], ["de-en", "en-de"], 40 * rows, rows, 0, {}, True, 1, scored)


def test_the_rules_give_valid_configs_within_the_time_for_any_sizes():
    rng = random.Random(0)
    for _ in range(60):
        own, other, text = (int(10 ** rng.uniform(2, 10)) for _ in range(3))
        tokens = counts(own // 40)._replace(
            offered=["de-en", "en-de", "en-fr", "fr-en"],
            other=other * (rng.random() < 0.5),
            monolingual={"de-en": text} if rng.random() < 0.5 else {},
            has_links=rng.random() < 0.7,
        )
        minutes = rng.choice([None, 0.01, 10 ** rng.uniform(0, 4)])
        device = Device(10 ** rng.uniform(-3, -1), 10 ** rng.uniform(10, 15))
        stages, _ = choose_stages(tokens, minutes, device, None, 1)
        configs = [resolve_config(stage.config) for stage in stages]
        assert sum(config.max_minutes for config in configs) <= (minutes or 60)
        assert configs[-1].pairs == ("en-de",)
        assert not stages[0].back_translated
        assert len({(config.model.width, config.model.heads) for config in configs}) == 1
        assert device.spent <= 20


@pytest.mark.parametrize("step_seconds", [0.005, 0.02, 0.1])
def test_a_gpu_that_is_bound_by_launches_gets_the_time_for_all_its_passes(step_seconds):
    gpu = Device(step_seconds, 4e14)
    stages, _ = choose_stages(counts(3_000), None, gpu, None, 1)
    tokens = sum(60 * stage.config["max_minutes"] * gpu.speed(stage.config) for stage in stages)
    assert 99 < tokens / (44 * 3_000) < 150


@pytest.mark.parametrize(
    ("rows", "minutes", "width"),
    [(29_000, 10, 128), (16_000, 24, 192), (60_000, 60, 192), (88_000, 180, 256)],
)
def test_the_documented_jobs_keep_the_widths_that_were_tuned(rows, minutes, width):
    stages, _ = choose_stages(counts(rows), minutes, laptop(), None, 1)
    assert stages[-1].config["model"]["width"] == width


def test_a_slow_machine_gets_a_smaller_model_and_time_to_start_and_to_score():
    slow = Device(0.5, 7.5e9, spent=300, starting_seconds=50)
    (stage,), _ = choose_stages(counts(60_000, scored=80_000), 60, slow, None, 1)
    assert stage.config["model"]["width"] == 128
    scoring = 3.5 * (80_000 + 8 * 500 * 40) / slow.speed(stage.config)
    assert 0.9 < (60 * stage.config["max_minutes"] + 300 + 50 + scoring) / 3600 < 1


def test_less_text_gets_fewer_symbols_and_more_noise():
    sizes, dropouts = [], []
    for rows in (2_000, 20_000, 2_000_000):
        sample = Sample(rows, 25 * rows, 80, {0: rows})
        recipe, _ = choose_recipe({"corpora": [{"name": "c"}]}, sample, 25, laptop())
        assert 50 <= recipe["corpora"][0]["held_out"] * rows <= 1000
        sizes.append(recipe["vocabulary"]["sentencepiece"])
        tokens = counts(rows)
        plain, linked = (
            choose_stages(tokens._replace(has_links=links), 25, laptop(), None, 1)[0][-1].config
            for links in (False, True)
        )
        dropouts.append(plain["model"]["dropout"])
        assert "substitution" not in plain["at"]
        assert bool(linked["at"]["substitution"]) == bool(dropouts[-1])
        assert 0.66 < linked["at"]["recombine_until"] <= 1
        assert linked["model"]["dropout"] <= max(dropouts[-1] - 0.1, 0)
    assert sizes[0] < sizes[1] <= sizes[2]
    assert dropouts[0] > dropouts[1] > dropouts[2] == 0
    chinese, _ = choose_recipe({"corpora": []}, Sample(2_000, 50_000, 3_000, {}), 25, laptop())
    assert chinese["vocabulary"]["sentencepiece"] > 1.5 * 3_000


def test_the_last_stage_takes_spare_time_unless_it_has_made_all_its_passes():
    for rows, limits in ((100_000, [4, 9, 18]), (50, None)):
        stage = choose_stages(counts(rows), 10, laptop(), None, 1)[0][-1]
        planned = stage.config["max_minutes"]
        found = [fitted_to_time(stage, m, 60).config["max_minutes"] for m in (5, 10, 19)]
        assert found == (limits or [planned] * 3)
