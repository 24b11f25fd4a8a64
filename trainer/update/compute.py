"""The fitting of a run to its machine: its kernels, and the size of its micro-batches."""

from dataclasses import replace

import torch

from cemat.trainer.config.train import TrainConfig
from cemat.trainer.hardware.world import World
from cemat.trainer.network.kernels.choice import Kernels, choose_kernels, with_graphs
from cemat.trainer.network.kernels.compiling import why_compiling_fails
from cemat.trainer.network.kernels.cross_entropy import GPU_LOGITS
from cemat.trainer.network.kernels.self_test import why_packed_attention_fails
from cemat.trainer.network.model import ModelConfig

# A larger micro-batch is no faster on a CPU.
_CPU_TOKENS = 2048
_MIN_TOKENS = 512
# The fraction of a GPU's free memory that is planned for. The rest is for its allocator's gaps.
_PLANNED = 0.85


def fit_to_machine(
    config: TrainConfig, symbols: int, world: World
) -> tuple[TrainConfig, Kernels, list[str]]:
    """Choose the kernels and the micro-batch size for this machine, alike on all ranks.

    Returns the config with `compute.micro_batch_tokens` set, the kernels, and any warnings.
    """
    model, warnings = config.model, []
    kernels = choose_kernels(config.compute, world.device, model.width // model.heads)
    faults = world.gather(why_compiling_fails(kernels) if kernels.compiled else None)
    if fault := next(filter(None, faults), None):
        kernels = kernels.without_compiler()
        warnings.append(
            f"Compiling does not work here ({fault}), so this run trains without it, more slowly. "
            "It needs a C and C++ compiler and Python's headers: on Debian, g++ and python3-dev."
        )
    fault = (
        why_packed_attention_fails(kernels, model.heads, model.width) if kernels.packed else None
    )
    if fault := next(filter(None, world.gather(fault)), None):
        kernels = replace(kernels, packed=False)
        warnings.append(
            f"Our attention kernels do not work here ({fault}), so this run takes torch's, which "
            "is slower."
        )
    tokens = config.compute.micro_batch_tokens or _CPU_TOKENS
    if world.device.type == "cuda" and not config.compute.micro_batch_tokens:
        free = min(world.gather(torch.cuda.mem_get_info(world.device)[0]))
        tokens = tokens_that_fit(model, symbols, kernels, free)
    config = replace(config, compute=replace(config.compute, micro_batch_tokens=tokens))
    if config.at.guided_alignment:
        # Its loss pads the batch again, to a shape that a CUDA graph would not see change.
        return config, kernels, warnings
    work = config.tokens_per_micro_batch(kernels, world.size) * model.layer_weights
    return config, with_graphs(kernels, work, world.size), warnings


def tokens_that_fit(model: ModelConfig, symbols: int, kernels: Kernels, free_bytes: int) -> int:
    """Estimate how many tokens a side a micro-batch can have within `free_bytes` of GPU memory."""
    d, f, table = model.width, model.feed_forward, symbols * model.width
    # A weight has its gradient, Adam's two moments and a half-precision copy. The loss holds
    # a few more copies of the embedding table, and its logits.
    weights = model.layer_weights + table * (1 if model.tied else 4)
    fixed = 18 * weights + 16 * table + 4 * GPU_LOGITS
    # The values that each token leaves for the backward pass. Uncompiled, nothing is fused.
    kept = (
        model.encoder_layers * (12 * d + f) + model.decoder_layers * (19 * d + f) + 16 * d + 2 * f
    )
    per_token = kept * kernels.dtype.itemsize * (1.1 if kernels.packed else 1.7)
    return max(_MIN_TOKENS, int((_PLANNED * free_bytes - fixed) / per_token))
