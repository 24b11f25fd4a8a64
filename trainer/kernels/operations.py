"""The operations that the model is written in. Each hands its work to the kernel that suits it."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from cemat.trainer.kernels import cpu
from cemat.trainer.kernels.choice import kernels_in_use
from cemat.trainer.kernels.packing import Packing, PaddedLayout
from cemat.trainer.kernels.tiled_attention import TiledAttention
from cemat.trainer.kernels.torch_internals import flash_attention

# cuDNN's attention makes a plan for each new shape, and batches come in hundreds of shapes.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()


def padded_size(size: int, device: torch.device) -> int:
    """Round a number of tokens up to a number of rows that suits the device's kernels."""
    return (
        cpu.bucketed_size(max(size, 1), bits=5)
        if device.type == "cpu" and not torch.compiler.is_compiling()
        else -(-max(size, 1) // 16) * 16
    )


def in_precision(x: Tensor) -> Tensor:
    """Cast to the precision of the run's states."""
    kind = x.device.type
    is_half = not x.is_meta and torch.is_autocast_enabled(kind)
    return x.to(torch.get_autocast_dtype(kind)) if is_half else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """Return x · weightᵀ + bias for `x` [rows, inputs], after a ReLU if `relu` is set."""
    if _is_eager_cpu(x) and cpu.suits_onednn(x, len(weight)):
        out: Tensor = cpu.OnednnLinear.apply(x, weight, bias, relu)  # type: ignore[no-untyped-call]
        return out
    out = F.linear(x, weight, bias)
    return out.relu_() if relu else out


def dropout(x: Tensor, rate: float, onto: Tensor | None = None) -> Tensor:
    """Apply dropout to `x`, and add the residual `onto` if there is one."""
    if rate and _is_eager_cpu(x):
        residual = x.new_zeros(()) if onto is None else onto
        return residual.addcmul(x, cpu.dropout_mask(x, rate), value=1 / (1 - rate))
    x = F.dropout(x, rate) if rate else x
    return x if onto is None else onto + x


def run_layer(layer: Callable[..., Tensor], *arguments: object) -> Tensor:
    """Apply a layer, with activation checkpointing (Chen et al., 2016) if the kernels ask for it.

    The second run has the same kernels and the same draws of dropout, so no gradient changes.
    """
    if not (kernels := kernels_in_use()).recomputes:
        return layer(*arguments)
    out: Tensor = checkpoint(
        layer, *arguments, use_reentrant=False, context_fn=lambda: (nullcontext(), kernels.in_use())
    )
    return out


class Attention(Protocol):
    """Multi-head attention over packed tokens, set up for one micro-batch."""

    def __call__(self, x: Tensor, keys_values: Tensor | None = None, rate: float = 0.0) -> Tensor:
        """Return each token's context, with attention dropout at `rate`. All tensors are packed.

        x: queries, keys and values side by side; or the queries alone, with `keys_values`.
        """


def attention_between(
    queries: Packing, keys: Packing, heads: int, causal: bool, visible: Tensor | None = None
) -> Attention:
    """Set up, once for all layers, the attention of each query to its own sentence's keys.

    visible: bool, for each key. A query that sees none gets zeros.
    """
    visible = keys.is_token if visible is None else visible & keys.is_token
    if kernels_in_use().packed:
        return VariableLengthAttention(queries, keys, heads, causal, visible)
    kind = TiledAttention if _is_eager_cpu(visible) else PaddedAttention
    return kind(queries, keys, heads, causal, visible)


def split_heads(x: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """Split [rows, length, parts × width] into `parts` of [rows, heads, length, head width]."""
    return tuple(part.transpose(1, 2) for part in x.unflatten(2, (parts, heads, -1)).unbind(2))


def attend(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, rate: float = 0.0, causal: bool = False
) -> Tensor:
    """Apply torch's fused attention to split heads, and return [rows, length, width]."""
    with sdpa_kernel(_WITHOUT_CUDNN) if q.is_cuda else nullcontext():
        context = F.scaled_dot_product_attention(q, k, v, visible, rate, is_causal=causal)
    return context.transpose(1, 2).flatten(2)


class PaddedAttention:
    """Attention by torch's fused kernel, for which the packed tokens are padded again."""

    def __init__(
        self, queries: Packing, keys: Packing, heads: int, causal: bool, visible: Tensor
    ) -> None:
        self._queries, self._heads, self._causal = PaddedLayout.of(queries), heads, causal
        self._keys = self._queries if keys is queries else PaddedLayout.of(keys)
        # Padding is on the right, so a causal decoder never sees it from a real token.
        seen = keys.padded(visible, False)
        # Kernels differ in what they give a query that sees no key, so they are handed none.
        self._is_blind = ~seen.any(1)[:, None, None]
        self._visible = None if causal else (seen[:, None] | self._is_blind)[:, None]

    def __call__(self, x: Tensor, keys_values: Tensor | None = None, rate: float = 0.0) -> Tensor:
        if keys_values is None:
            q, k, v = split_heads(self._queries.unpack(x), 3, self._heads)
        else:
            (q,) = split_heads(self._queries.unpack(x), 1, self._heads)
            k, v = split_heads(self._keys.unpack(keys_values), 2, self._heads)
            v = v.masked_fill(self._is_blind[:, None], 0)
        return self._queries.pack(attend(q, k, v, self._visible, rate, self._causal))


class VariableLengthAttention:
    """Attention by FlashAttention (Dao, 2023), which reads the packed row.

    The kernel takes no mask, so the visible keys are moved to the front. It writes nothing for the
    tokens after the last sentence, so their outputs and gradients are set to zero here.
    """

    def __init__(
        self, queries: Packing, keys: Packing, heads: int, causal: bool, visible: Tensor
    ) -> None:
        self._heads, self._causal = heads, causal
        self._starts = _starts(queries, queries.is_token), _starts(keys, visible)
        self._longest = queries.shape[1], keys.shape[1]
        self._is_query, self._is_key = queries.is_token[:, None], visible[:, None]
        self._visible_first = (~visible).argsort(stable=True)

    def __call__(self, x: Tensor, keys_values: Tensor | None = None, rate: float = 0.0) -> Tensor:
        parts = [x.where(self._is_query, 0)]
        if keys_values is not None:
            parts.append(keys_values.where(self._is_key, 0).index_select(0, self._visible_first))
        width = x.shape[1] // (3 if keys_values is None else 1)
        qkv = [y.unflatten(1, (self._heads, -1)) for p in parts for y in p.split(width, 1)]
        context = flash_attention(qkv, self._starts, self._longest, rate, self._causal)
        return context.flatten(1).where(self._is_query, 0)


def _starts(packing: Packing, is_counted: Tensor) -> Tensor:
    """Return int32 [rows + 1], the number of counted tokens before each sentence."""
    counts = packing.sentences.new_zeros(packing.shape[0] + 2)
    return counts.scatter_add(0, packing.sentences + 1, is_counted.long())[:-1].cumsum(0).int()
