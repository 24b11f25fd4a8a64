"""The parts of a pre-norm Transformer layer. States are packed: [tokens, width]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cemat.trainer.cache import KeysValues, Past
from cemat.trainer.compiling import fused
from cemat.trainer.packing import Packing


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """torch's CPU dropout makes one random draw per element, which costs more than a small
    model's matrix products. Here one 64-bit draw serves four elements.
    """
    if not training or not rate or not x.is_cpu or torch.compiler.is_compiling():
        return F.dropout(x, rate, training)
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
    return (x * (draws >= round(rate * 2**16) - 2**15).view(torch.uint8)).mul_(1 / (1 - rate))


def _linear(inputs: int, outputs: int, parts: int = 1) -> nn.Linear:
    """`parts` projections of one input as one matrix, each initialized as if it stood alone."""
    linear = nn.Linear(inputs, parts * outputs)
    for part in linear.weight.chunk(parts):
        nn.init.xavier_uniform_(part, gain=1 if parts == 1 else 2**-0.5)
    nn.init.zeros_(linear.bias)
    return linear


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
        return mixed.transpose(1, 2).flatten(2)


class SelfAttention(_Attention):
    def __init__(self, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__(width, heads, attention_dropout)
        self.qkv = _linear(width, width, parts=3)

    def mix(self, qkv: Tensor, own: Packing, causal: bool, past: Past | None = None) -> Tensor:
        """`past`, if given, holds the earlier positions, and gains the new ones."""
        rows = own.unpack(qkv)
        q, k, v = self._split(rows, 3)
        if past is not None:
            both = past.extend(rows.unflatten(2, (3, self.heads, -1))[:, :, 1:].movedim(1, 3))
            k, v = both.keys, both.values
        # Padding is on the right, so a causal decoder never sees it from a real token.
        return own.pack(self._attend(q, k, v, None if causal else own.visible, causal))


class CrossAttention(_Attention):
    def __init__(self, width: int, heads: int, attention_dropout: float) -> None:
        super().__init__(width, heads, attention_dropout)
        self.q = _linear(width, width)
        self.kv = _linear(width, width, parts=2)

    def project(self, encoded: Tensor, source: Packing) -> KeysValues:
        return KeysValues(*self._split(source.unpack(self.kv(encoded)), 2))

    def mix(self, q: Tensor, own: Packing, source: KeysValues, visible: Tensor) -> Tensor:
        """There may be several rows per source row, which then share its keys and values."""
        rows = own.unpack(q)
        (q,) = self._split(rows.reshape(len(source.keys), -1, rows.shape[2]), 1)
        mixed = self._attend(q, source.keys, source.values, visible, False)
        return own.pack(mixed.reshape(rows.shape))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = _linear(width, hidden), _linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(F.relu_(self.up(self.norm(x))))
        return out


# What lies between one attention and the next works token by token, and is what gets compiled.


@fused
def before_attention(x: Tensor, attention: SelfAttention) -> Tensor:
    qkv: Tensor = attention.qkv(attention.norm(x))
    return qkv


@fused
def between_attentions(
    x: Tensor, mixed: Tensor, first: SelfAttention, second: CrossAttention, rate: float
) -> tuple[Tensor, Tensor]:
    x = x + dropout(first.out(mixed), rate, first.training)
    return x, second.q(second.norm(x))


@fused
def after_attention(
    x: Tensor, mixed: Tensor, out: nn.Linear, feed_forward: FeedForward, rate: float
) -> Tensor:
    x = x + dropout(out(mixed), rate, out.training)
    return x + dropout(feed_forward(x), rate, out.training)
