"""The paper's Transformer: pre-norm, sinusoidal positions, and a head on each stack.

States are packed, [tokens, width], and only attention sees where sentences end.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from math import inf, sqrt
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from cemat.common.errors import CematError
from cemat.common.settings import Count, Settings
from cemat.schemas.lengths import MAX_POSITIONS
from cemat.schemas.vocabulary import BOS, EOS, PAD
from cemat.trainer.kernels.cache import Attend, DecoderCache, KeysValues
from cemat.trainer.kernels.choice import fused
from cemat.trainer.kernels.operations import (
    attention_between,
    dropout,
    in_precision,
    linear,
    run_layer,
    split_heads,
)
from cemat.trainer.kernels.packing import Packing, PaddedLayout

_FIRST_POSITION = 2


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelConfig(Settings):
    """The Transformer's shape, dropout and initialization.

    tied: one matrix serves as both embeddings and both heads. The paper's model has four.
    input_gain: the initial gain of the LayerNorm on the embeddings. Above 1, the untrained layers
        drown the tokens out less, and a short run learns faster.
    architecture: `m2m_100`, which is also NLLB's, has no LayerNorm on the embeddings, and its
        decoder reads `</s>` before the target's tag.
    """

    encoder_layers: Count
    decoder_layers: Count
    width: Annotated[int, Field(ge=4)]
    feed_forward: Count
    heads: Count
    tied: bool = True
    dropout: Annotated[float, Field(ge=0, le=0.99)] = 0.1
    attention_dropout: Annotated[float, Field(ge=0, le=0.99)] = 0.1
    input_gain: float = 1.0
    architecture: Literal["cemat", "m2m_100"] = "cemat"

    @property
    def norms_embeddings(self) -> bool:
        return self.architecture == "cemat"

    @property
    def starts_with_eos(self) -> bool:
        return self.architecture == "m2m_100"

    @property
    def layer_weights(self) -> int:
        """The number of weights in the matrices of all encoder and decoder layers."""
        d, f = self.width, self.feed_forward
        return d * (self.encoder_layers * (4 * d + 2 * f) + self.decoder_layers * (8 * d + 2 * f))

    def __post_init__(self) -> None:
        if self.width % self.heads or self.width % 2:
            raise CematError(f"width ({self.width}) must be even and a multiple of heads.")


class Linear(nn.Linear):
    """A linear layer that fuses `parts` projections, each initialized as if it stood alone."""

    def __init__(self, inputs: int, outputs: int, parts: int = 1) -> None:
        super().__init__(inputs, parts * outputs)
        for part in self.weight.chunk(parts):
            nn.init.xavier_uniform_(part, gain=1 if parts == 1 else 2**-0.5)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor, relu: bool = False) -> Tensor:
        return linear(input, self.weight, self.bias, relu)


class SelfAttention(nn.Module):
    """The weights of a self-attention block: its LayerNorm and projections."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), Linear(width, width)
        self.qkv = Linear(width, width, parts=3)


class CrossAttention(nn.Module):
    """The weights of a cross-attention block: its LayerNorm and projections."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), Linear(width, width)
        self.q, self.kv = Linear(width, width), Linear(width, width, parts=2)


class FeedForward(nn.Module):
    """A pre-norm feed-forward block with ReLU, without the residual connection."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(self.up(self.norm(x), relu=True))
        return out


# What lies between one attention and the next works token by token, and is what gets compiled.


@fused
def before_attention(x: Tensor, attention: SelfAttention) -> Tensor:
    """Normalize the states, and project them to self-attention's queries, keys and values."""
    qkv: Tensor = attention.qkv(attention.norm(x))
    return qkv


@fused
def between_attentions(
    x: Tensor, context: Tensor, first: SelfAttention, second: CrossAttention, rate: float
) -> tuple[Tensor, Tensor]:
    """Add self-attention's output to the states, and return them and cross-attention's queries."""
    x = dropout(first.out(context), rate, onto=x)
    return x, second.q(second.norm(x))


@fused
def after_attention(
    x: Tensor, context: Tensor, out: Linear, feed_forward: FeedForward, rate: float
) -> Tensor:
    """Finish a layer: add the attention's output to the states, and then the feed-forward's."""
    x = dropout(out(context), rate, onto=x)
    return dropout(feed_forward(x), rate, onto=x)


def frequencies(width: int) -> Tensor:
    """Return the angle by which each sinusoid turns from one position to the next."""
    half = width // 2
    return 10_000 ** -(torch.arange(half, dtype=torch.float64) / (half - 1))


def sinusoids(width: int) -> Tensor:
    """Return the position encodings, [MAX_POSITIONS, width].

    They are laid out as in fairseq: sines and then cosines, from position 2.
    """
    angles = (torch.arange(MAX_POSITIONS)[:, None] + _FIRST_POSITION) * frequencies(width)
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


class EncoderLayer(nn.Module):
    """A pre-norm encoder layer: self-attention and feed-forward."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width)
        self.feed_forward = FeedForward(config.width, config.feed_forward)

    def forward(self, x: Tensor, to_self: Attend, rate: float) -> Tensor:
        context = to_self(before_attention(x, self.attention))
        return after_attention(x, context, self.attention.out, self.feed_forward, rate)


class DecoderLayer(nn.Module):
    """A pre-norm decoder layer: self-attention, cross-attention and feed-forward."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width)
        self.cross_attention = CrossAttention(config.width)
        self.feed_forward = FeedForward(config.width, config.feed_forward)

    def forward(self, x: Tensor, to_self: Attend, to_source: Attend, rate: float) -> Tensor:
        first, second = self.attention, self.cross_attention
        x, q = between_attentions(x, to_self(before_attention(x, first)), first, second, rate)
        return after_attention(x, to_source(q), second.out, self.feed_forward, rate)


@fused
def embed(tokens: Tensor, positions: Tensor, norm: nn.LayerNorm, rate: float) -> Tensor:
    """Return dropout(LayerNorm(√d · E[token] + PE(p))), given the looked-up rows of E and PE."""
    x = torch.add(positions, tokens, alpha=sqrt(norm.normalized_shape[0]))
    return dropout(in_precision(norm(x)), rate)


@fused
def embed_without_norm(tokens: Tensor, positions: Tensor, rate: float) -> Tensor:
    """Return dropout(√d · E[token] + PE(p)), as M2M-100 does."""
    return dropout(in_precision(positions + tokens * tokens.shape[1] ** 0.5), rate)


@fused
def final_norm(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    """Apply a stack's last LayerNorm, and cast to the run's precision."""
    return in_precision(norm(x))


def with_length_slot(source: Tensor) -> Tensor:
    """Prepend the column that a length predictor reads, the length slot, to a padded source."""
    return nn.functional.pad(source, (1, 0), value=BOS)


class Transformer(nn.Module):
    """The encoder-decoder model, with an optional encoder head and length predictor.

    lengths: the length predictor's [MAX_POSITIONS, width] matrix, or None without `length_head`.
        Row 0 is the length slot's input embedding, and row n scores the length n.
    """

    positions: Tensor

    def __init__(
        self,
        config: ModelConfig,
        vocabulary_size: int,
        encoder_head: bool,
        length_head: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        untied = ["source", "target", "decoder_head"]
        if encoder_head:
            untied.append("encoder_head")
        self.tables = nn.ParameterDict(
            {name: self._table(vocabulary_size) for name in (["tied"] if config.tied else untied)}
        )
        self.encoder_layers = nn.ModuleList(
            EncoderLayer(config) for _ in range(config.encoder_layers)
        )
        self.decoder_layers = nn.ModuleList(
            DecoderLayer(config) for _ in range(config.decoder_layers)
        )
        self.source_norm, self.target_norm = self._embedding_norm(), self._embedding_norm()
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder_norm = nn.LayerNorm(config.width)
        self.register_buffer("positions", sinusoids(config.width), persistent=False)
        if config.tied:
            # A state still holds its input's embedding, so a tied head would start out sure of
            # that very token. Random signs on the last gain undo the likeness.
            for norm in (self.encoder_norm, self.decoder_norm):
                norm.weight.data = torch.randn(config.width).sign()
        shape = MAX_POSITIONS, config.width
        self.lengths = nn.Parameter(0.02 * torch.randn(shape)) if length_head else None

    def _table(self, size: int) -> nn.Parameter:
        table = torch.randn(size, self.config.width) / sqrt(self.config.width)
        table[PAD] = 0
        return nn.Parameter(table)

    def _embedding_norm(self) -> nn.LayerNorm | None:
        if not self.config.norms_embeddings:
            return None
        norm = nn.LayerNorm(self.config.width)
        nn.init.constant_(norm.weight, self.config.input_gain)
        return norm

    def table(self, role: str) -> Tensor:
        """Return the [vocabulary, width] matrix that serves in a role.

        role: "source", "target", "encoder_head" or "decoder_head".
        """
        table: Tensor = self.tables["tied" if self.config.tied else role]
        return table

    @property
    def _rate(self) -> float:
        return self.config.dropout * self.training

    def _attention(
        self, queries: Packing, keys: Packing, causal: bool, visible: Tensor | None = None
    ) -> Callable[..., Tensor]:
        attention = attention_between(queries, keys, self.config.heads, causal, visible)
        return partial(attention, rate=self.config.attention_dropout * self.training)

    def _embed(
        self, ids: Tensor, positions: Tensor, role: str, norm: nn.LayerNorm | None
    ) -> Tensor:
        tokens = nn.functional.embedding(ids, self.table(role), PAD)
        encodings = self.positions.index_select(0, positions.clamp(0, MAX_POSITIONS - 1))
        if norm is None:
            return embed_without_norm(tokens, encodings, self._rate)
        return embed(tokens, encodings, norm, self._rate)

    def _started(self, target: Tensor) -> Tensor:
        """Put `</s>` before each row of a padded target, if the decoder starts with it."""
        return nn.functional.pad(target, (int(self.config.starts_with_eos), 0), value=EOS)

    def _encode(self, source: Packing) -> Tensor:
        positions = source.columns - int(self.lengths is not None)
        x = self._embed(source.ids, positions, "source", self.source_norm)
        if self.lengths is not None:
            x = self.lengths[0].to(x.dtype).where(positions[:, None] < 0, x)
        to_self = self._attention(source, source, False)
        for layer in self.encoder_layers:
            x = run_layer(layer, x, to_self, self._rate)
        return final_norm(x, self.encoder_norm)

    def _visible(self, source: Packing) -> Tensor:
        """Mark the source tokens that the decoder may attend to: all but the length slot."""
        return source.is_token & (source.columns >= int(self.lengths is not None))

    def _keys_values(self, encoded: Tensor) -> list[Tensor]:
        layers = (layer for layer in self.decoder_layers if isinstance(layer, DecoderLayer))
        return [layer.cross_attention.kv(encoded) for layer in layers]

    def _decode(
        self, ids: Tensor, positions: Tensor, to_self: Iterable[Attend], to_source: Iterable[Attend]
    ) -> Tensor:
        x = self._embed(ids, positions, "target", self.target_norm)
        for layer, *attentions in zip(self.decoder_layers, to_self, to_source, strict=False):
            x = run_layer(layer, x, *attentions, self._rate)
        return final_norm(x, self.decoder_norm)

    def packed_states(
        self,
        source: Packing,
        target: Packing,
        causal: bool,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        crossings: list[tuple[Tensor, Tensor]] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Run both stacks on packed tokens, and return their final states, [tokens, width].

        The heads are not applied here, but in the loss. The target already has any `</s>` that the
        decoder starts with.

        positions: each target token's position, if they are not 0, 1, 2, ...
        attended: bool for each source token, whether the decoder may attend to it.
        crossings: gets each layer's cross-attention queries, and its keys and values.
        """
        encoded, visible = self._encode(source), self._visible(source)
        visible = visible if attended is None else visible & attended
        to_source = self._attention(target, source, False, visible)

        def across(queries: Tensor, keys_values: Tensor) -> Tensor:
            if crossings is not None:
                crossings.append((queries, keys_values))
            return to_source(queries, keys_values)

        return encoded, self._decode(
            target.ids,
            target.columns if positions is None else positions,
            repeat(self._attention(target, target, causal)),
            (partial(across, keys_values=kv) for kv in self._keys_values(encoded)),
        )

    def forward(self, source: Tensor, target: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
        """Run both stacks on padded ids, and return their final states, [batch, length, width]."""
        sources, targets = Packing.of(source), Packing.of(self._started(target))
        encoded, decoded = self.packed_states(sources, targets, causal)
        decoded = PaddedLayout.of(targets).unpack(decoded)[:, -target.shape[1] :]
        return PaddedLayout.of(sources).unpack(encoded), decoded

    def length_logits(self, slots: Tensor) -> Tensor:
        """Score each target length from the length slots' states: [batch, MAX_POSITIONS].

        The length 0 gets -inf.
        """
        assert self.lengths is not None
        return nn.functional.pad(linear(slots, self.lengths[1:]).float(), (1, 0), value=-inf)

    def logits(self, states: Tensor) -> Tensor:
        """Apply the decoder's head, and return the logits in float32."""
        return linear(states, self.table("decoder_head")).float()

    def start_decoding(self, ids: Tensor) -> DecoderCache:
        """Encode padded source ids, and return the cache for `decode` or `decode_step`."""
        source = Packing.of(ids)
        encoded, rows = self._encode(source), PaddedLayout.of(source)
        keys_values = [
            KeysValues(*split_heads(rows.unpack(kv), 2, self.config.heads))
            for kv in self._keys_values(encoded)
        ]
        visible = source.padded(self._visible(source), False)[:, None, None]
        return DecoderCache(encoded[rows.slots[:, 0]], keys_values, visible)

    def decode(self, target: Tensor, cache: DecoderCache) -> Tensor:
        """Run the decoder bidirectionally on whole targets, and return its final states.

        target: padded ids, grouped by sentence, with the same number of rows for each.
        """
        packed = Packing.of(self._started(target))
        rows = PaddedLayout.of(packed)
        to_self = repeat(self._attention(packed, packed, False))

        def to_source(attend: Attend, q: Tensor) -> Tensor:
            return rows.pack(attend(rows.unpack(q)))

        across = (partial(to_source, attend) for attend in cache.to_source())
        states = rows.unpack(self._decode(packed.ids, packed.columns, to_self, across))
        return states[:, -target.shape[1] :]

    def decode_step(self, last: Tensor, cache: DecoderCache) -> Tensor:
        """Run the causal decoder for one step, and return the next token's log-probabilities.

        last: [sentences, hypotheses], each hypothesis's latest id.
        Returns [sentences × hypotheses, vocabulary].
        """
        if self.config.starts_with_eos and not cache.steps:
            self._advance(torch.full_like(last, EOS), cache)
        logits = self.logits(self._advance(last, cache))
        return torch.log_softmax(logits, 1, out=None if logits.requires_grad else logits)

    def _advance(self, last: Tensor, cache: DecoderCache) -> Tensor:
        positions = last.new_full((1,), cache.steps)
        to_self = cache.advance(last.shape[1])
        return self._decode(last.flatten(), positions, to_self, cache.to_source())
