"""The sizes of model, each with settings that work at that size."""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

from cemat.common.errors import CematError, suggest
from cemat.common.settings import flattened, parse
from cemat.trainer.config.train import TrainConfig
from cemat.trainer.network.model import ModelConfig
from cemat.trainer.objectives.registry import OBJECTIVES, find_objective

Changes = dict[str, Any]


class _Preset(NamedTuple):
    """A preset's number of steps, and its changes to the default settings.

    The changes for pre-training or for fine-tuning apply first, and then the objective's.
    """

    steps: int
    pre_training: Changes
    fine_tuning: Changes
    objectives: dict[str, Changes]


def _shape(layers: int, width: int, heads: int) -> dict[str, Any]:
    stacks = {"encoder_layers": layers, "decoder_layers": layers}
    return stacks | {"width": width, "feed_forward": 4 * width, "heads": heads}


SHAPES = {
    "tiny": _shape(3, 128, 4),
    "small": _shape(4, 256, 4),
    "base": _shape(6, 512, 8),
    "big": _shape(6, 1024, 16),
    "nllb": _shape(12, 1024, 16) | {"architecture": "m2m_100"},
}


def _laptop(rate: float, batch_tokens: int, dropout: float) -> dict[str, Any]:
    """Return settings for many small updates, which get the most out of little compute."""
    warmup = {"warmup_steps": 1_000, "warmup_share": 0.25}
    return {
        "model": {"dropout": dropout, "attention_dropout": 0, "input_gain": 3},
        "data": {"batch_tokens": batch_tokens},
        "optimizer": {"learning_rate": rate, "accumulate": 1, "clip_norm": 1, **warmup},
        "validation": {"beam": 1},
    }


def _quick_translator(rate: float) -> dict[str, Any]:
    """Return the settings with which a small autoregressive model learns soonest."""
    optimizer = {"learning_rate": rate, "muon_gain": 2, "weight_decay": 0.03, "warmup_share": 0.05}
    return {"optimizer": optimizer, "at": {"guided_alignment": 0.5}, "initialization": "mimetic"}


_MASS_OPTIMIZER = {
    "learning_rate": 1e-4,
    "warmup_steps": 4_000,
    "decay": "inverse_sqrt",
    "clip_norm": 5,
    "label_smoothing": 0,
    "weight_decay": 0,
    "accumulate": 8,
}
_PAPER_PRESET = _Preset(
    300_000,
    {},
    {
        "model": {"dropout": 0.3},
        "copying": {"share": 0},
        "optimizer": {
            "warmup_steps": 4_000,
            "decay": "inverse_sqrt",
            "accumulate": 16,
            "label_smoothing": 0.2,
            "weight_decay": 0,
        },
    },
    {
        "nat": {
            "model": {"attention_dropout": 0},
            "optimizer": {
                "beta2": 0.999,
                "warmup_steps": 10_000,
                "accumulate": 8,
                "label_smoothing": 0.1,
                "weight_decay": 0.01,
            },
        },
        "mass": {"optimizer": _MASS_OPTIMIZER, "data": {"batch_tokens": 3_000}},
        "unsupervised": {
            "model": {"dropout": 0.1},
            "optimizer": _MASS_OPTIMIZER,
            "data": {"batch_tokens": 2_000},
        },
    },
)
# A short, gentle run in small batches, for weights that translate already.
_CONTINUING = {
    "data": {"batch_tokens": 1_024},
    "optimizer": {
        "learning_rate": 1e-4,
        "accumulate": 4,
        "clip_norm": 1,
        "warmup_steps": 1_000,
        "warmup_share": 0.1,
    },
    "validation": {"beam": 1},
}
_PRESETS = {
    "tiny": _Preset(
        10_000,
        _laptop(3e-3, 1536, 0),
        _laptop(3e-3, 640, 0),
        {
            "at": _quick_translator(6e-3),
            "nat": {"data": {"batch_tokens": 1536}},
            "unsupervised": {"data": {"batch_tokens": 1536}},
        },
    ),
    "small": _Preset(
        30_000,
        _laptop(1.5e-3, 4096, 0.1),
        _laptop(1.5e-3, 2048, 0.1),
        {"at": _quick_translator(4e-3) | {"data": {"batch_tokens": 1024}}},
    ),
    "base": _PAPER_PRESET,
    "big": _PAPER_PRESET,
    "nllb": _Preset(10_000, _CONTINUING, _CONTINUING, {}),
}


def nearest_preset(model: ModelConfig) -> str:
    """Return the preset that suits an imported model: by its width, and then its architecture."""

    def distance(name: str) -> tuple[int, bool]:
        shape = parse(ModelConfig, SHAPES[name], name)
        return abs(shape.width - model.width), shape.architecture != model.architecture

    return min(SHAPES, key=distance)


def preset_config(name: str, objective: str) -> TrainConfig:
    """Return a preset's settings for an objective, with no step or time limit yet.

    `with_limit` supplies the limit.
    """
    if name not in _PRESETS:
        raise CematError(f"{name!r} is not a model preset. {suggest(name, _PRESETS)}")
    preset, model = _PRESETS[name], parse(ModelConfig, SHAPES[name], name)
    stage = preset.pre_training if find_objective(objective).pre_trains else preset.fine_tuning
    config = TrainConfig(objective=objective, preset=name, model=model)
    for changes in (stage, preset.objectives.get(objective, {})):
        config = parse(TrainConfig, changes, name, config)
    return config


def with_limit(config: TrainConfig) -> TrainConfig:
    """Give a run that has no step or time limit its preset's number of steps."""
    if config.max_steps or config.max_minutes:
        return config
    return replace(config, max_steps=_PRESETS[config.preset].steps)


def ignored_settings(config: TrainConfig) -> list[str]:
    """Return a warning if any settings differ from the preset's but do not affect this run."""
    kind = find_objective(config.objective)
    sections = {s for each in OBJECTIVES.values() for s in (each.section, *each.further_sections)}
    prefixes = [f"{s}." for s in sections - {None, kind.section, *kind.further_sections}]
    prefixes += {"pairs": ["data.monolingual"], "unpaired": ["data.bilingual"]}.get(kind.reads, [])
    prefixes += ["validation.beam"] * (kind.pre_trains or not kind.decoding)
    prefixes += ["optimizer.decay_steps"] * (config.optimizer.decay != "linear")
    usual = dict(flattened(asdict(preset_config(config.preset, config.objective))))
    keys = [
        k for k, v in flattened(asdict(config)) if k.startswith(tuple(prefixes)) and v != usual[k]
    ]
    return [f"This {config.objective} run ignores {', '.join(keys)}."] if keys else []
