"""The assembly of a run: its kernels, its data, its starting weights and its model folder."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from cemat.common.errors import CematError
from cemat.common.files import checksum
from cemat.schemas.manifest import Split
from cemat.schemas.shards import ShardFolder
from cemat.schemas.text_setup import subword_file
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.examples import linked_subwords
from cemat.trainer.data.loader import Loader
from cemat.trainer.data.streams import Stream, check_pairs, directions_of, select_streams
from cemat.trainer.hardware.memory import memory_budget
from cemat.trainer.hardware.world import World
from cemat.trainer.initialization import link_embeddings, mimic_translator
from cemat.trainer.kernels.choice import Kernels, choose_kernels, why_compiling_fails
from cemat.trainer.kernels.cross_entropy import GPU_LOGITS
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.registry import find_objective
from cemat.trainer.objectives.task import Objective
from cemat.trainer.presets import SHAPE_KEYS
from cemat.trainer.run.model_folder import ModelCard, ModelFolder, save_model
from cemat.trainer.run.truecaser import learn_cases

# A larger micro-batch is no faster on a CPU.
_CPU_TOKENS = 2048
_MIN_TOKENS = 512


def fit_to_machine(
    config: TrainConfig, symbols: int, world: World
) -> tuple[TrainConfig, Kernels, list[str]]:
    """Choose the kernels and the micro-batch size for this machine, alike on all ranks.

    Returns the config with `compute.micro_batch_tokens` and `optimizer.state` settled, the kernels,
    and any warnings.
    """
    model, warnings = config.model, []
    kernels = choose_kernels(config.compute, world.device, model.width, model.heads)
    faults = world.gather(why_compiling_fails(kernels) if kernels.compiled else None)
    if fault := next(filter(None, faults), None):
        kernels = replace(kernels, compiled=False)
        warnings.append(
            f"Compiling does not work here ({fault}), so this run trains without it, more slowly. "
            "It needs a C and C++ compiler and Python's headers: on Debian, g++ and python3-dev."
        )
    gigabytes, asked_state = config.compute.memory_gigabytes, config.optimizer.state
    budget = min(world.gather(1e9 * gigabytes if gigabytes else memory_budget(world.device)))
    config, kernels = fit_to_memory(config, symbols, kernels, budget)
    if (asked_state, config.optimizer.state) == ("auto", "factored"):
        warnings.append(
            f"AdamW's state does not fit in the {budget / 1e9:.3g} GB that this run plans for, so "
            "it uses Adafactor. With more to spare, set compute.memory_gigabytes in a new run."
        )
    if tokens_that_fit(config, symbols, kernels, budget) < 1:
        warnings.append(
            f"The model probably needs more than {budget / 1e9:.3g} GB. If the run fails or the "
            "machine slows down, choose a smaller one."
        )
    if config.compute.varlen_attention and not kernels.packed:
        warnings.append(
            "compute.varlen_attention is ignored. It needs half precision on an Ampere GPU or "
            "later, and a head width that is a multiple of 8, up to 256."
        )
    # A graph cannot hold the ranks' exchange of gradients, or the rewinding of dropout's draws.
    graphed = (
        config.compute.cuda_graphs and kernels.packed and world.size == 1 and not kernels.recomputes
    )
    if config.compute.cuda_graphs and not graphed:
        warnings.append(
            "compute.cuda_graphs is ignored. It needs compute.varlen_attention and one rank, "
            "without compute.recompute."
        )
    return config, replace(kernels, graphed=graphed), warnings


def fit_to_memory(
    config: TrainConfig, symbols: int, kernels: Kernels, budget: float
) -> tuple[TrainConfig, Kernels]:
    """Settle the optimizer's state, recomputing and the micro-batch, within `budget` bytes.

    Recomputing only costs time, but a factored state changes the updates, so it comes last.
    """
    compute, batch_tokens = config.compute, config.data.batch_tokens
    if config.optimizer.state == "auto":
        frugal = replace(kernels, recomputes=compute.recompute is not False)
        fits = tokens_that_fit(config, symbols, frugal, budget) >= min(batch_tokens, _MIN_TOKENS)
        optimizer = replace(config.optimizer, state="full" if fits else "factored")
        config = replace(config, optimizer=optimizer)
    recomputes = compute.recompute
    if recomputes is None:
        wanted = min(batch_tokens, compute.micro_batch_tokens or _CPU_TOKENS)
        recomputes = tokens_that_fit(config, symbols, kernels, budget) < wanted
    kernels = replace(kernels, recomputes=recomputes)
    fitting = max(_MIN_TOKENS, tokens_that_fit(config, symbols, kernels, budget))
    tokens = fitting if kernels.device.type == "cuda" else min(fitting, _CPU_TOKENS)
    compute = replace(compute, micro_batch_tokens=compute.micro_batch_tokens or tokens)
    return replace(config, compute=compute), kernels


def tokens_that_fit(config: TrainConfig, symbols: int, kernels: Kernels, budget: float) -> int:
    """Estimate how many tokens a side a micro-batch can have within `budget` bytes."""
    model = config.model
    d, f, table = model.width, model.feed_forward, symbols * model.width
    # A weight has its gradient, AdamW's two moments, and any copy in half precision.
    moments = 0 if config.optimizer.state == "factored" else 8
    per_weight = 8 + moments + (0 if kernels.dtype == torch.float32 else 2)
    weights = model.layer_weights + table * (1 if model.tied else 4)
    # The loss holds a few more copies of the embedding table, and its logits.
    logits = min(GPU_LOGITS, symbols * config.data.batch_tokens * config.plan(1).batches)
    fixed = per_weight * weights + 16 * table + 4 * logits
    # The values that each token leaves for the backward pass. Uncompiled, nothing is fused.
    encoder, decoder = 13 * d + f, 21 * d + f
    kept = model.encoder_layers * encoder + model.decoder_layers * decoder
    if kernels.recomputes:
        kept = model.encoder_layers * d + model.decoder_layers * 4 * d + decoder
    overhead = 1.1 if kernels.packed and kernels.compiled else 1.7
    return int((budget - fixed) / ((kept + 16 * d + 2 * f) * kernels.dtype.itemsize * overhead))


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
    has, asked = asdict(init.card.model), asdict(config.model)
    if changes := [f"{k} {has[k]}, not {asked[k]}" for k in SHAPE_KEYS if has[k] != asked[k]]:
        raise CematError(
            f"{init.path} has another shape: {'; '.join(changes)}. "
            "Leave out --model and the `model:` sizes, and --init supplies them."
        )


def model_writer(
    model: Transformer,
    loader: Loader,
    config: TrainConfig,
    objective: Objective,
    init: ModelFolder | None,
) -> Callable[[Path, int], None]:
    """Return the function that writes the model to a folder, as it is at a step."""
    shards, text_files = loader.shards, loader.shards.text_folder
    card = ModelCard(
        objective=config.objective,
        decoding=objective.decoding,
        directions=tuple(directions_of(loader.streams)),
        preset=config.preset,
        model=config.model,
        encoder_head=objective.has_encoder_head,
        vocabulary=shards.manifest.vocabulary,
        step=0,
        imported_from=init.card.imported_from if init else None,
    )
    cases = cache(partial(learn_cases, shards, loader.streams))

    def write(folder: Path, step: int) -> None:
        if objective.decoding and cases().languages:
            cases().save(folder)
        save_model(folder, model, replace(card, step=step), text_files)

    return write
