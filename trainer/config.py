"""Every setting of a run, and the presets that fill them in."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from cemat.schemas.errors import CematError, suggest
from cemat.schemas.settings import check_range, parse
from cemat.trainer.checkpoint import CheckpointConfig
from cemat.trainer.data.feed import Plan
from cemat.trainer.data.loader import DataConfig
from cemat.trainer.device import ComputeConfig
from cemat.trainer.model import ModelConfig
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.optimizer import OptimizerConfig


@dataclass(frozen=True, kw_only=True, slots=True)
class ValidationConfig:
    """every: steps between validations. It is also done in up to `rounds` even rounds.
    rows: the most rows taken from each valid corpus, from its beginning.
    patience: the run ends after so many validations without a better one.
    """

    every: int = 5_000
    rounds: int = 5
    rows: int = 3_000
    beam: int = 5
    patience: int | None = None

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "every", "rounds", "rows", "beam", "patience")


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainConfig:
    objective: str
    preset: str
    model: ModelConfig
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    data: DataConfig = field(default_factory=DataConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    pairs: tuple[str, ...] = ()
    seed: int = 1
    max_steps: int | None = None
    max_minutes: float | None = None
    log_every: int = 50

    def __post_init__(self) -> None:
        check_range(self, 0, 2**32 - 1, "seed")
        check_range(self, 1, inf, "max_steps", "log_every")
        check_range(self, 0.0001, inf, "max_minutes")

    def plan(self, ranks: int) -> Plan:
        """Batches are cut into parts if they are too large, or too few to go round."""
        size, tokens = self.data.batch_tokens, self.optimizer.update_tokens
        batches = max(1, round(tokens / size)) if tokens else self.optimizer.accumulate
        return Plan(
            batches, max(-(-size // (self.compute.pass_tokens or size)), -(-ranks // batches))
        )

    def memory_remedy(self, ranks: int) -> str:
        tokens = self.data.batch_tokens // self.plan(ranks).parts
        return (
            f"Lower compute.pass_tokens from {tokens} to {max(tokens // 2, 1)} in --config: "
            "updates stay the same, and the run resumes. In a new run, lower data.batch_tokens "
            "instead, and set --update-tokens."
        )

    def progress(self, step: int, seconds: float) -> float:
        """The share of the run that is done, by whichever limit is nearer."""
        return min(1, max(step / (self.max_steps or inf), seconds / 60 / (self.max_minutes or inf)))


def _shape(layers: int, width: int, heads: int) -> dict[str, int]:
    stacks = {"encoder_layers": layers, "decoder_layers": layers}
    return stacks | {"width": width, "feed_forward": 4 * width, "heads": heads}


SHAPES = {
    "tiny": _shape(3, 128, 4),
    "small": _shape(4, 256, 4),
    "base": _shape(6, 512, 8),
    "big": _shape(6, 1024, 16),
}
_PAPER_FINE_TUNING = {
    "model": {"dropout": 0.3},
    "optimizer": {
        "warmup_steps": 4_000,
        "decay": "inverse_sqrt",
        "accumulate": 16,
        "label_smoothing": 0.2,
        "weight_decay": 0,
    },
}


def _laptop(rate: float, batch_tokens: int, dropout: float) -> dict[str, Any]:
    """Many small updates, which get the most out of little compute."""
    warmup = {"warmup_steps": 1_000, "warmup_share": 0.25}
    return {
        "model": {"dropout": dropout, "attention_dropout": 0, "input_gain": 3},
        "data": {"batch_tokens": batch_tokens},
        "optimizer": {"learning_rate": rate, "accumulate": 1, "clip_norm": 1, **warmup},
        "validation": {"beam": 1},
    }


# Per preset: what pre-training and what translation change in the defaults, and its default steps.
_PRESETS: dict[str, tuple[dict[str, Any], dict[str, Any], int]] = {
    "tiny": (_laptop(3e-3, 1536, 0), _laptop(3e-3, 640, 0), 10_000),
    "small": (_laptop(1.5e-3, 4096, 0.1), _laptop(1.5e-3, 2048, 0.1), 30_000),
    "base": ({}, _PAPER_FINE_TUNING, 300_000),
    "big": ({}, _PAPER_FINE_TUNING, 300_000),
}


def preset_config(preset: str, objective: str) -> TrainConfig:
    """A preset's settings for an objective. Its limits are left open; see `with_limit`."""
    if preset not in _PRESETS:
        raise CematError(f"{preset!r} is not a model preset. {suggest(preset, _PRESETS)}")
    model = parse(ModelConfig, SHAPES[preset], preset)
    pre_training, translation, _ = _PRESETS[preset]
    changes = translation if find_objective(objective).decoding else pre_training
    return parse(
        TrainConfig, changes, preset, TrainConfig(objective=objective, preset=preset, model=model)
    )


def with_limit(config: TrainConfig) -> TrainConfig:
    """A run that was given no limit takes its preset's number of steps."""
    if config.max_steps or config.max_minutes:
        return config
    return replace(config, max_steps=_PRESETS[config.preset][2])


def with_fitting_batches(config: TrainConfig) -> TrainConfig:
    """An update of `update_tokens` is a whole number of batches, each of at most `batch_tokens`."""
    if not (tokens := config.optimizer.update_tokens):
        return config
    batches = -(-tokens // config.data.batch_tokens)
    return replace(config, data=replace(config.data, batch_tokens=-(-tokens // batches)))
