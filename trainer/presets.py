"""The sizes of model with settings that suit them, and how a user's own are laid over those."""

from dataclasses import asdict, replace
from math import log2
from pathlib import Path
from typing import Any, NamedTuple

from cemat.common.errors import CematError, suggest
from cemat.common.settings import flattened, parse
from cemat.common.yaml_files import read_yaml
from cemat.schemas.pairs import parse_direction
from cemat.trainer.config import TrainConfig, with_fitting_batches
from cemat.trainer.model import ModelConfig
from cemat.trainer.objectives.registry import OBJECTIVE_SECTIONS, find_objective
from cemat.trainer.run.model_folder import ModelFolder

Changes = dict[str, Any]
# Up to so many passes, each kind of noise only slows learning down.
_WITHOUT_RECOMBINING, _WITHOUT_DROPOUT, _RECOMBINING_ALONE = 3, 6, 48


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
SHAPE_KEYS = (*SHAPES["tiny"], "tied", "architecture")


def _laptop(rate: float, batch_tokens: int, dropout: float) -> dict[str, Any]:
    """Return settings for many small updates, which get the most out of little compute."""
    warmup = {"warmup_steps": 1_000, "warmup_share": 0.25}
    return {
        "model": {"dropout": dropout, "attention_dropout": 0, "input_gain": 3},
        "data": {"batch_tokens": batch_tokens},
        "optimizer": {"learning_rate": rate, "accumulate": 1, "clip_norm": 1, **warmup},
        "validation": {"beam": 1},
    }


def _muon(rate: float) -> dict[str, Any]:
    """Return the optimizer with which a small translator learns soonest."""
    optimizer = {"learning_rate": rate, "muon_gain": 2, "weight_decay": 0.03, "warmup_share": 0.05}
    return {"optimizer": optimizer | {"muon_turns": 3, "softmax_share": 0.33}}


def _quick_translator(rate: float) -> dict[str, Any]:
    """Return all the aids for short runs of an autoregressive model."""
    return _muon(rate) | {"at": {"guided_alignment": 0.5}, "initialization": "mimetic"}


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
_CONTINUING: Changes = {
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
# SIL's published settings for NLLB: 5,000 updates of 64 sentences.
_SIL = {
    "data": {"batch_tokens": 2_048, "batch_rows": 16},
    "optimizer": _CONTINUING["optimizer"]
    | {"learning_rate": 2e-4, "label_smoothing": 0.2, "warmup_share": 0.2},
    "validation": _CONTINUING["validation"],
}
_PRESETS = {
    "tiny": _Preset(
        10_000,
        _laptop(3e-3, 1536, 0),
        _laptop(3e-3, 640, 0),
        {
            "at": _quick_translator(6e-3),
            "nat": _muon(6e-3) | {"data": {"batch_tokens": 1536}},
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
    "nllb": _Preset(5_000, _CONTINUING, _SIL, {}),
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


def resolve_config(
    flags: dict[str, Any],
    *files: Path,
    init: ModelFolder | None = None,
    objective: str = "",
    origin: str = "the command line",
    earlier: dict[str, Any] | None = None,
) -> TrainConfig:
    """Merge a preset, config files and command-line flags into a run's settings.

    Later sources win: the preset, the shape of the `init` model, each file in turn, the flags.

    objective: the objective to use if no file or flag names one.
    origin: where errors say that the flags came from.
    earlier: the settings of a run from an earlier release, which are laid over the preset.
    """
    written = [read_yaml(file) or {} for file in files]
    flags = {key: value for key, value in flags.items() if value is not None}
    chosen = {k: v for data in (*written, flags) if isinstance(data, dict) for k, v in data.items()}
    if not chosen.setdefault("objective", objective):
        raise CematError("Say what to train: --objective cemat to pre-train, at for a translator.")
    if ":" in str(chosen["objective"]) and "objective" not in flags:
        raise CematError("A config file cannot name code to run. Give your class with --objective.")
    preset = str(chosen.get("preset", init.card.preset if init else "tiny"))
    config = preset_config(preset, str(chosen["objective"]))
    config = parse(TrainConfig, earlier or {}, "run.json", config)
    if init and preset == init.card.preset:
        shape = {key: getattr(init.card.model, key) for key in SHAPE_KEYS}
        config = replace(config, model=replace(config.model, **shape))
    for settings, file in zip(written, files, strict=True):
        config = parse(TrainConfig, settings, file, config)
    config = parse(TrainConfig, flags, origin, config)
    if empty := sorted(OBJECTIVE_SECTIONS - config.recorded().keys()):
        raise CematError(f"`{empty[0]}:` has nothing under it. Give it settings, or remove it.")
    directions = set(map(parse_direction, config.pairs))
    if find_objective(config.objective).reads == "unpaired":
        directions |= {(target, source) for source, target in directions}
    pairs = tuple(sorted(map("-".join, directions)))
    config = with_fitting_batches(with_limit(replace(config, pairs=pairs)))
    if (batches := config.plan(1).batches) % config.data.lanes:
        raise CematError(
            f"An update has {batches} batch(es), which {config.data.lanes} lanes cannot share "
            "evenly. Set data.lanes to a divisor of that, or change --update-tokens."
        )
    return config


def with_limit(config: TrainConfig) -> TrainConfig:
    """Give a run that has no step or time limit its preset's number of steps."""
    if config.max_steps or config.max_minutes:
        return config
    return replace(config, max_steps=_PRESETS[config.preset].steps)


def ignored_settings(config: TrainConfig) -> list[str]:
    """Return a warning if any settings differ from the preset's but do not affect this run."""
    kind = find_objective(config.objective)
    ignored = [f"{s}." for s in OBJECTIVE_SECTIONS - config.for_its_objective().recorded().keys()]
    ignored += {"pairs": ["data.monolingual"], "unpaired": ["data.bilingual"]}.get(kind.reads, [])
    if kind.pre_trains or not kind.decoding:
        ignored.append("validation.beam")
    if config.optimizer.decay != "linear":
        ignored.append("optimizer.decay_steps")
    usual = dict(flattened(asdict(preset_config(config.preset, config.objective))))
    settings = flattened(config.recorded())
    keys = [k for k, value in settings if k.startswith(tuple(ignored)) and value != usual[k]]
    return [f"This {config.objective} run ignores {', '.join(keys)}."] if keys else []


def suitable_dropout(passes: float, is_recombined: bool) -> float:
    """Return the dropout for a run that reads each training row so many times."""
    return _rising(passes / (_RECOMBINING_ALONE if is_recombined else _WITHOUT_DROPOUT), 0.06, 0.3)


def suitable_recombination(passes: float) -> dict[str, float]:
    """Return the settings of `at` for a run that reads each linked pair so many times.

    The last few passes, up to a third of the run, read the pairs as they were written.
    """
    excess = passes / _WITHOUT_RECOMBINING
    return {
        "substitution": _rising(excess, 0.11, 0.4),
        "crossover": _rising(excess, 0.35, 1),
        "recombine_until": round(1 - 1 / max(excess, 3), 2),
    }


def _rising(excess: float, per_doubling: float, most: float) -> float:
    return round(min(per_doubling * log2(max(excess, 1)), most), 2)
