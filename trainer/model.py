"""The paper's Transformer: pre-norm, sinusoidal positions, and a head on each stack."""

from dataclasses import dataclass
from math import inf, sqrt

import torch
from torch import Tensor, nn

from cemat.schemas.errors import CematError
from cemat.schemas.settings import check_range
from cemat.schemas.vocabulary import BOS, PAD
from cemat.trainer.cache import DecoderCache, KeysValues, Past
from cemat.trainer.layers import (
    CrossAttention,
    FeedForward,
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
        past: Past | None = None,
    ) -> Tensor:
        first, second = self.attention, self.cross_attention
        mixed = first.mix(before_attention(x, first), own, causal, past)
        x, q = between_attentions(x, mixed, first, second, self.rate)
        mixed = second.mix(q, own, source, source_visible)
        return after_attention(x, mixed, second.out, self.feed_forward, self.rate)


def with_length_slot(source: Tensor) -> Tensor:
    """A model with a length predictor takes its source's first column for the length slot."""
    return nn.functional.pad(source, (1, 0), value=BOS)


class Transformer(nn.Module):
    """lengths: [MAX_POSITIONS, width] with `length_head`. Row 0 is the length slot's input."""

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
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder_norm = nn.LayerNorm(config.width)
        self.register_buffer("positions", sinusoids(config.width), persistent=False)
        for norm in (self.source_norm, self.target_norm):
            nn.init.constant_(norm.weight, config.input_gain)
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

    def _embed_source(self, source: Packing) -> Tensor:
        if self.lengths is None:
            return self._embed(source, "source", self.source_norm, None)
        places = torch.arange(source.ids.shape[1], device=source.ids.device) - 1
        x = self._embed(source, "source", self.source_norm, places.clamp(0, MAX_POSITIONS - 1))
        is_slot = source.pack((places < 0).expand_as(source.ids))
        return self.lengths[0].where(is_slot[:, None], x)

    def _encode(self, source: Packing, attended: Tensor | None = None) -> DecoderCache:
        x, visible = self._embed_source(source), source.visible
        for layer in self.encoder_layers:
            x = layer(x, source)
        encoded, width = self.encoder_norm(x), visible.shape[3]
        # Under autocast, one copy in its precision serves all layers.
        is_half = not x.is_meta and torch.is_autocast_enabled(x.device.type)
        shared = encoded.bfloat16() if is_half else encoded
        layers = (layer for layer in self.decoder_layers if isinstance(layer, DecoderLayer))
        if attended is not None:
            attended = nn.functional.pad(attended, (0, width - attended.shape[1]))
            visible = visible & attended[:, None, None]
        if self.lengths is not None:
            visible = visible & (torch.arange(width, device=x.device) > 0)
        projected = [layer.cross_attention.project(shared, source) for layer in layers]
        return DecoderCache(source.unpack(encoded), projected, visible)

    def _decode(
        self, own: Packing, cache: DecoderCache, causal: bool, positions: Tensor | None
    ) -> Tensor:
        x = self._embed(own, "target", self.target_norm, positions)
        for layer, keys in zip(self.decoder_layers, cache.source, strict=True):
            x = layer(x, own, causal, keys, cache.source_visible)
        return own.unpack(self.decoder_norm(x))

    def forward(
        self,
        source: Tensor,
        target: Tensor,
        causal: bool,
        positions: Tensor | None = None,
        sizes: tuple[int, int] | None = None,
        attended: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The final states of the two stacks, [batch, length, width]. The loss applies the heads.

        sizes: for each side, a fixed number of tokens that is at least its own.
        attended: bool like `source`, where the decoder may look.
        """
        theirs, own = map(Packing.of, (source, target), sizes or (None, None))
        cache = self._encode(theirs, attended)
        decoded = self._decode(own, cache, causal, positions)
        return cache.encoded[:, : source.shape[1]], decoded[:, : target.shape[1]]

    def length_logits(self, encoded: Tensor) -> Tensor:
        """[batch, MAX_POSITIONS], over the target's number of subwords. 0 is barred."""
        assert self.lengths is not None
        logits = nn.functional.linear(encoded[:, 0], self.lengths[1:]).float()
        return nn.functional.pad(logits, (1, 0), value=-inf)

    def start_decoding(self, source: Tensor) -> DecoderCache:
        return self._encode(Packing.of(source))

    def decode(self, target: Tensor, cache: DecoderCache) -> Tensor:
        """A bidirectional decoder's states. Each sentence has the same number of rows, in turn."""
        return self._decode(Packing.of(target), cache, False, None)

    def decode_step(self, last: Tensor, cache: DecoderCache) -> Tensor:
        """The latest ids [sentences, hypotheses] to log-probabilities, a row for each."""
        places = last.new_full(last.shape[1:], cache.steps)
        own = Packing(last, cache.advance(last.shape[1]), None)
        x = self._embed(own, "target", self.target_norm, places)
        for layer, keys, past in zip(self.decoder_layers, cache.source, cache.past, strict=True):
            x = layer(x, own, False, keys, cache.source_visible, past)
        logits = nn.functional.linear(self.decoder_norm(x), self.table("decoder_head")).float()
        return torch.log_softmax(logits, 1, out=None if logits.requires_grad else logits)
