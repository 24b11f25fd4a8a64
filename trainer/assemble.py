"""The assembly of a run: its settings, its data and its starting weights."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cemat.common.errors import CematError
from cemat.common.files import checksum
from cemat.common.settings import parse
from cemat.common.yaml_files import read_yaml
from cemat.schemas.manifest import Split
from cemat.schemas.pairs import parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.schemas.text_setup import subword_file
from cemat.trainer.config.presets import SHAPES, preset_config, with_limit
from cemat.trainer.config.train import TrainConfig, with_fitting_batches
from cemat.trainer.data.examples import linked_subwords
from cemat.trainer.data.loader import Loader
from cemat.trainer.data.streams import Stream, check_pairs, directions_of, select_streams
from cemat.trainer.network.initialization import link_embeddings, mimic_translator
from cemat.trainer.network.model import Transformer
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.objectives.task import Objective
from cemat.trainer.run.model_folder import ModelFolder

_SHAPE_KEYS = (*SHAPES["tiny"], "tied", "architecture")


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
    chosen = {k: v for each in (*written, flags) if isinstance(each, dict) for k, v in each.items()}
    if not chosen.setdefault("objective", objective):
        raise CematError("Say what to train: --objective cemat to pre-train, at for a translator.")
    if ":" in str(chosen["objective"]) and "objective" not in flags:
        raise CematError("A config file cannot name code to run. Give your class with --objective.")
    preset = str(chosen.get("preset", init.card.preset if init else "tiny"))
    config = preset_config(preset, str(chosen["objective"]))
    config = parse(TrainConfig, earlier or {}, "run.json", config)
    if init and preset == init.card.preset:
        shape = {key: getattr(init.card.model, key) for key in _SHAPE_KEYS}
        config = replace(config, model=replace(config.model, **shape))
    for settings, file in zip(written, files, strict=True):
        config = parse(TrainConfig, settings, file, config)
    config = parse(TrainConfig, flags, origin, config)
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


def make_objective(shards: ShardFolder, config: TrainConfig, device: torch.device) -> Objective:
    """Build the run's objective from its own section of the config."""
    kind = find_objective(config.objective)
    further = {name: getattr(config, name) for name in kind.further_sections}
    return kind(shards, kind.section and getattr(config, kind.section), device, **further)


def find_streams(shards: ShardFolder, split: Split, config: TrainConfig) -> list[Stream]:
    """Return the streams of a split that the run's objective, pairs and data settings select."""
    reads, data = find_objective(config.objective).reads, config.data
    return select_streams(
        shards, split, config.pairs, reads, bilingual=data.bilingual, monolingual=data.monolingual
    )


def validation_streams(shards: ShardFolder, config: TrainConfig) -> list[Stream]:
    """Return the streams to validate on, in the run's training directions.

    `data.bilingual` and `data.monolingual` are ignored, so a run that leaves out one kind of data
    is validated like one that does not.
    """
    reads = find_objective(config.objective).reads
    directions = directions_of(select_streams(shards, "train", config.pairs, reads))
    return select_streams(shards, "valid", directions, reads)


def training_streams(shards: ShardFolder, config: TrainConfig) -> list[Stream]:
    """Return the streams to train on, or raise an error that says what data is missing."""
    reads = find_objective(config.objective).reads
    if reads == "unpaired" and not select_streams(shards, "train", (), reads):
        raise CematError(
            f"The objective {config.objective} needs `monolingual:` training corpora in two "
            f"languages, and {shards.name} lacks them. Add them to the recipe."
        )
    check_pairs(shards, config.pairs, reads)
    if not (streams := find_streams(shards, "train", config)):
        raise CematError(
            f"{shards.name} has no training data for the objective {config.objective} with "
            "these settings. `cemat shards stats` lists what it holds."
        )
    return streams


def initial_model(
    shards: ShardFolder, config: TrainConfig, objective: Objective, init: ModelFolder | None
) -> Transformer:
    """Build the model with seeded random weights, or with those of `init`.

    Heads and language tags that `init` lacks stay random.
    """
    torch.manual_seed(config.seed)
    heads = objective.has_encoder_head, objective.decoding == "mask_predict"
    model = Transformer(config.model, len(shards.vocabulary), *heads)
    if init:
        _check_init(init, shards, config)
        weights = model.state_dict()
        for name, tensor in init.load(torch.device("cpu")).state_dict().items():
            if name in weights:
                weights[name][: len(tensor)] = tensor
    elif config.initialization == "mimetic":
        mimic_translator(model)
        if objective.reader.all_links and config.model.tied:
            link_embeddings(model, *_sampled_links(shards, config, objective))
    return model


def _sampled_links(
    shards: ShardFolder, config: TrainConfig, objective: Objective
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the linked subwords of a run's first window, and how often it has each id."""
    streams = training_streams(shards, config)
    examples = Loader(shards, streams, config.data, config.seed, objective.reader).examples(0)
    ids = torch.from_numpy(np.concatenate([examples.source.values, examples.target.values]))
    return torch.from_numpy(linked_subwords(examples)), ids.bincount(None, len(shards.vocabulary))


def _check_init(init: ModelFolder, shards: ShardFolder, config: TrainConfig) -> None:
    """Raise an error unless `init` has the shards' vocabulary and the config's shape."""
    same_codes = checksum(subword_file(init.path)) == checksum(subword_file(shards.folder))
    if (
        not same_codes
        or init.vocabulary.with_languages(shards.vocabulary.tags) != shards.vocabulary
    ):
        raise CematError(
            f"The vocabularies differ: {init.path} has {init.card.vocabulary}, and {shards.name} "
            f"has {shards.manifest.vocabulary}. Prepare the shards again with "
            f"`vocabulary: {{reuse: {init.path}}}`."
        )
    theirs, ours = asdict(init.card.model), asdict(config.model)
    if changes := [f"{k} {theirs[k]}, not {ours[k]}" for k in _SHAPE_KEYS if theirs[k] != ours[k]]:
        raise CematError(
            f"{init.path} has another shape: {'; '.join(changes)}. "
            "Leave out --model and the `model:` sizes, and --init supplies them."
        )
