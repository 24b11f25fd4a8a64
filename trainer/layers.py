"""The parts of a pre-norm Transformer layer."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """torch's CPU dropout makes one random draw per element, which costs more than a small
    model's matrix products. Here one 64-bit draw serves four elements.
    """
    if not training or not rate or x.device.type != "cpu":
        return F.dropout(x, rate, training)
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
    return x * (draws >= round(rate * 2**16) - 2**15).to(x.dtype).mul_(1 / (1 - rate))


def _linear(inputs: int, outputs: int, parts: int = 1) -> nn.Linear:
    """`parts` projections of one input as one matrix, each initialized as if it stood alone."""
    linear = nn.Linear(inputs, parts * outputs)
    for part in linear.weight.chunk(parts):
        nn.init.xavier_uniform_(part, gain=1 if parts == 1 else 2**-0.5)
    nn.init.zeros_(linear.bias)
    return linear


@dataclass(slots=True)
class KeysValues:
    """Both [batch, heads, length, head width]."""

    keys: Tensor
    values: Tensor

    def take(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__()
        self.heads, self.attention_dropout = heads, attention_dropout
        self.norm = nn.LayerNorm(width)
        self.out = _linear(width, width)

    def _split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        """[batch, length, parts × width] to `parts` of [batch, heads, length, head width]."""
        return tuple(p.transpose(1, 2) for p in x.unflatten(2, (parts, self.heads, -1)).unbind(2))

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, causal: bool
    ) -> Tensor:
        rate = self.attention_dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(q, k, v, visible, rate, is_causal=causal)
        out: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return out


class SelfAttention(_Attention):
    def __init__(self, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__(width, heads, attention_dropout)
        self.qkv = _linear(width, width, parts=3)

    def forward(
        self, x: Tensor, visible: Tensor | None, causal: bool, past: KeysValues | None = None
    ) -> Tensor:
        """`past`, if given, holds the earlier positions, and gains those of `x`."""
        q, k, v = self._split(self.qkv(self.norm(x)), 3)
        if past is not None:
            k = past.keys = torch.cat([past.keys, k], dim=2)
            v = past.values = torch.cat([past.values, v], dim=2)
        return self._attend(q, k, v, visible, causal)


class CrossAttention(_Attention):
    def __init__(self, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__(width, heads, attention_dropout)
        self.q = _linear(width, width)
        self.kv = _linear(width, width, parts=2)

    def project(self, encoded: Tensor) -> KeysValues:
        return KeysValues(*self._split(self.kv(encoded), 2))

    def forward(self, x: Tensor, source: KeysValues, visible: Tensor) -> Tensor:
        """`x` may have several rows per source row. Beams then share its keys and values."""
        (q,) = self._split(self.q(self.norm(x)).view(len(source.keys), -1, x.shape[2]), 1)
        return self._attend(q, source.keys, source.values, visible, False).view(x.shape)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = _linear(width, hidden), _linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(F.relu(self.up(self.norm(x))))
        return out
