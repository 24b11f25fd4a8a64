"""The paper's Transformer: pre-norm, sinusoidal positions, and a head on each stack."""

from dataclasses import dataclass
from math import inf, sqrt

import torch
from torch import Tensor, nn

from cemat.schemas.errors import CematError
from cemat.schemas.settings import check_range
from cemat.schemas.vocabulary import PAD
from cemat.trainer.layers import (
    CrossAttention,
    FeedForward,
    KeysValues,
    SelfAttention,
    after_attention,
    before_attention,
    between_attentions,
    dropout,
)
from cemat.trainer.packing import Packing

MAX_POSITIONS = 1024
_FIRST_POSITION = 2


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelConfig:
    """tied: one matrix serves both embeddings and both heads. The paper's model has four.
    input_gain: the initial gain of the LayerNorm on the embeddings. Above 1, the untrained
        layers drown the tokens out less, and a short run learns faster.
    """

    encoder_layers: int
    decoder_layers: int
    width: int
    feed_forward: int
    heads: int
    tied: bool = True
    dropout: float = 0.1
    attention_dropout: float = 0.1
    input_gain: float = 1.0

    def __post_init__(self) -> None:
        check_range(self, 1, inf, "encoder_layers", "decoder_layers", "feed_forward", "heads")
        check_range(self, 4, inf, "width")
        check_range(self, 0, 0.99, "dropout", "attention_dropout")
        if self.width % self.heads or self.width % 2:
            raise CematError(f"width ({self.width}) must be even and a multiple of heads.")


def sinusoids(width: int) -> Tensor:
    """[MAX_POSITIONS, width], as fairseq has them: sines then cosines, from position 2."""
    half = width // 2
    frequencies = 10_000 ** -(torch.arange(half, dtype=torch.float64) / (half - 1))
    angles = (torch.arange(MAX_POSITIONS)[:, None] + _FIRST_POSITION) * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.rate = config.dropout
        self.attention = SelfAttention(config.width, config.heads, config.attention_dropout)
        self.feed_forward = FeedForward(config.width, config.feed_forward)

    def forward(self, x: Tensor, own: Packing) -> Tensor:
        mixed = self.attention.mix(before_attention(x, self.attention), own, False)
        return after_attention(x, mixed, self.attention.out, self.feed_forward, self.rate)


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.rate = config.dropout
        self.attention = SelfAttention(config.width, config.heads, config.attention_dropout)
        self.cross_attention = CrossAttention(config.width, config.heads, config.attention_dropout)
        self.feed_forward = FeedForward(config.width, config.feed_forward)

    def forward(
        self,
        x: Tensor,
        own: Packing,
        causal: bool,
        source: KeysValues,
        source_visible: Tensor,
        past: KeysValues | None = None,
    ) -> Tensor:
        first, second = self.attention, self.cross_attention
        mixed = first.mix(before_attention(x, first), own, causal, past)
        x, q = between_attentions(x, mixed, first, second, self.rate)
        mixed = second.mix(q, own, source, source_visible)
        return after_attention(x, mixed, second.out, self.feed_forward, self.rate)


@dataclass(frozen=True, slots=True)
class DecoderCache:
    """Per layer: the source's keys and values, a row per sentence; the target's, a row per beam."""

    source: list[KeysValues]
    source_visible: Tensor
    past: list[KeysValues]

    def take(self, beams: Tensor, sentences: Tensor | None = None) -> "DecoderCache":
        past = [layer.take(beams) for layer in self.past]
        if sentences is None:
            return DecoderCache(self.source, self.source_visible, past)
        source = [layer.take(sentences) for layer in self.source]
        return DecoderCache(source, self.source_visible[sentences], past)


class Transformer(nn.Module):
    positions: Tensor

    def __init__(self, config: ModelConfig, vocabulary_size: int, encoder_head: bool) -> None:
        super().__init__()
        self.config = config
        untied = ["source", "target", "decoder_head", *["encoder_head"] * encoder_head]
        self.tables = nn.ParameterDict(
            {name: self._table(vocabulary_size) for name in (["tied"] if config.tied else untied)}
        )
        self.encoder_layers = nn.ModuleList(
            EncoderLayer(config) for _ in range(config.encoder_layers)
        )
        self.decoder_layers = nn.ModuleList(
            DecoderLayer(config) for _ in range(config.decoder_layers)
        )
        self.source_norm, self.target_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.encoder_norm, self.decoder_norm = (
            nn.LayerNorm(config.width),
            nn.LayerNorm(config.width),
        )
        self.register_buffer("positions", sinusoids(config.width), persistent=False)
        for norm in (self.source_norm, self.target_norm):
            nn.init.constant_(norm.weight, config.input_gain)
        if config.tied:
            # A state still holds its input's embedding, so a tied head would start out sure of
            # that very token. Random signs on the last gain undo the likeness.
            for norm in (self.encoder_norm, self.decoder_norm):
                norm.weight.data = torch.randn(config.width).sign()

    def _table(self, size: int) -> nn.Parameter:
        table = torch.randn(size, self.config.width) / sqrt(self.config.width)
        table[PAD] = 0
        return nn.Parameter(table)

    def table(self, role: str) -> Tensor:
        """[vocabulary, width], for "source", "target", "encoder_head" or "decoder_head"."""
        table: Tensor = self.tables["tied" if self.config.tied else role]
        return table

    def _embed(self, own: Packing, role: str, norm: nn.LayerNorm, places: Tensor | None) -> Tensor:
        """places: each token's position, if not 0, 1, 2, ..."""
        rows, width = own.ids.shape
        if places is None:
            places = torch.arange(width, device=own.ids.device).clamp(max=MAX_POSITIONS - 1)
        places = own.pack(nn.functional.pad(places, (0, width - places.shape[-1])).expand(rows, -1))
        tokens = nn.functional.embedding(own.pack(own.ids), self.table(role), PAD)
        x = torch.add(self.positions.index_select(0, places), tokens, alpha=sqrt(self.config.width))
        return dropout(norm(x), self.config.dropout, self.training)

    def _encode(self, source: Packing) -> tuple[Tensor, list[KeysValues]]:
        """The normalized states, and what each decoder layer makes of them."""
        x = self._embed(source, "source", self.source_norm, None)
        for layer in self.encoder_layers:
            x = layer(x, source)
        encoded = self.encoder_norm(x)
        # Under autocast, one copy in its precision serves all layers.
        is_half = not x.is_meta and torch.is_autocast_enabled(x.device.type)
        shared = encoded.bfloat16() if is_half else encoded
        layers = (layer for layer in self.decoder_layers if isinstance(layer, DecoderLayer))
        return encoded, [layer.cross_attention.project(shared, source) for layer in layers]

    def forward(
        self,
        source: Tensor,
        target: Tensor,
        causal: bool,
        positions: Tensor | None = None,
        sizes: tuple[int, int] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The final states of the two stacks, [batch, length, width]. The loss applies the heads.

        sizes: for each side, a fixed number of tokens that is at least its own.
        """
        theirs, own = map(Packing.of, (source, target), sizes or (None, None))
        encoded, projected = self._encode(theirs)
        x = self._embed(own, "target", self.target_norm, positions)
        for layer, keys in zip(self.decoder_layers, projected, strict=True):
            x = layer(x, own, causal, keys, theirs.visible)
        encoded, decoded = theirs.unpack(encoded), own.unpack(self.decoder_norm(x))
        return encoded[:, : source.shape[1]], decoded[:, : target.shape[1]]

    def start_decoding(self, source: Tensor) -> DecoderCache:
        _, projected = self._encode(packing := Packing.of(source))
        past = [KeysValues(kv.keys[:, :, :0], kv.values[:, :, :0]) for kv in projected]
        return DecoderCache(projected, packing.visible, past)

    def decode_step(self, last: Tensor, cache: DecoderCache) -> Tensor:
        """Each beam's latest id [beams] to logits [beams, vocabulary]. The cache grows by one."""
        own, step = Packing(last[:, None], cache.source_visible, None), cache.past[0].keys.shape[2]
        x = self._embed(own, "target", self.target_norm, last.new_full((1,), step))
        for layer, keys, past in zip(self.decoder_layers, cache.source, cache.past, strict=True):
            x = layer(x, own, False, keys, cache.source_visible, past)
        return nn.functional.linear(self.decoder_norm(x), self.table("decoder_head"))
