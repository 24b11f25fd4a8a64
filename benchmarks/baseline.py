"""CeMAT as the official code trains it, on Hugging Face's mBART.

The encoder gets a head, both heads make logits at all positions, and each sentence is noised by
itself on the CPU. The rates of noise, the loss, the precision and the optimizer are ours. Beside a
GPU, `DataLoader` workers make the noise, so that it costs the step nothing.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import MBartConfig, MBartModel

from cemat.schemas.lexicon import Case
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.examples import Examples
from cemat.trainer.kernels.choice import Kernels
from cemat.trainer.loss import useful_flops
from cemat.trainer.noise.config import NoiseConfig, RatioRange
from cemat.trainer.optimizer import make_optimizer


class SentenceNoise:
    """For bilingual rows."""

    def __init__(self, shards: ShardFolder, config: NoiseConfig) -> None:
        self.lexicon, self.mask, self.config = shards.lexicon, shards.vocabulary.mask, config
        self.pieces, self.rng = np.flatnonzero(shards.vocabulary.is_piece), np.random.default_rng(0)

    def __call__(self, examples: Examples) -> list[Tensor]:
        """The source, its labels, the target and its labels."""
        columns = examples.source.tolist(), examples.target.tolist(), examples.links.tolist()
        rows = map(self._pair, *columns, examples.tags.tolist(), examples.words.tolist())
        return [pad_sequence(list(side), True, PAD) for side in zip(*rows, strict=True)]

    def _pair(
        self,
        source: list[int],
        target: list[int],
        links: list[list[int]],
        tags: list[int],
        words: int,
    ) -> list[Tensor]:
        free, open_target, labels = [True] * len(source), [True] * len(target), [PAD] * len(target)
        chosen = self.rng.permutation(len(links))[: int(self.config.switch_bilingual * words)]
        for start, end, first, last, entry, case, _ in sorted(
            (links[i] for i in chosen), reverse=True
        ):
            table, spellings = self.lexicon.translations, self.lexicon.spellings
            options = table.values[table.offsets[entry] : table.offsets[entry + 1]]
            options = options[self.lexicon.languages[options] != tags[1]]
            row = options[self.rng.integers(len(options))] * len(Case) + case
            word = spellings.values[spellings.offsets[row] : spellings.offsets[row + 1]].tolist()
            source[start:end], free[start:end] = word, [False] * len(word)
            for i in range(first, last):
                labels[i], target[i], open_target[i] = target[i], self.mask, False
        return [
            *self._masked(source, [PAD] * len(source), free, self.config.source, tags[0]),
            *self._masked(target, labels, open_target, self.config.target, tags[1]),
        ]

    def _masked(
        self, ids: list[int], labels: list[int], free: list[bool], ratios: RatioRange, tag: int
    ) -> tuple[Tensor, Tensor]:
        places = self.rng.permutation(np.flatnonzero(free))
        picks = places[: math.ceil(self.rng.uniform(ratios.low, ratios.high) * len(places))]
        for i, fate in zip(picks.tolist(), self.rng.random(len(picks)).tolist(), strict=True):
            labels[i] = ids[i]
            if fate < 0.9:
                ids[i] = (
                    self.mask if fate < 0.8 else self.pieces[self.rng.integers(len(self.pieces))]
                )
        return torch.tensor([tag, *ids, EOS]), torch.tensor([PAD, *labels, PAD])


class TwoHeadedMbart(nn.Module):
    def __init__(self, config: TrainConfig, symbols: int) -> None:
        super().__init__()
        shape = config.model
        settings = MBartConfig(
            vocab_size=symbols,
            d_model=shape.width,
            encoder_layers=shape.encoder_layers,
            decoder_layers=shape.decoder_layers,
            **{f"{stack}_ffn_dim": shape.feed_forward for stack in ("encoder", "decoder")},
            **{f"{stack}_attention_heads": shape.heads for stack in ("encoder", "decoder")},
            activation_function="relu",
            scale_embedding=True,
            dropout=shape.dropout,
            attention_dropout=shape.attention_dropout,
            use_cache=False,
            tie_word_embeddings=shape.tied,
        )
        body = MBartModel(settings)
        self.encoder, self.decoder = body.encoder, body.decoder
        self.heads = nn.ModuleList(nn.Linear(shape.width, symbols, bias=False) for _ in range(2))
        for module in (self.decoder.embed_tokens, *self.heads) if shape.tied else ():
            module.weight = self.encoder.embed_tokens.weight
        for layer in self.decoder.layers:
            layer.self_attn.is_causal = False

    def forward(self, source: Tensor, target: Tensor) -> list[Tensor]:
        encoded = self.encoder(source, source != PAD).last_hidden_state
        # A mask of four dimensions is taken as it is, which makes the decoder bidirectional.
        visible = (target != PAD)[:, None, None, :].expand(-1, 1, target.shape[1], -1)
        decoded = self.decoder(target, visible, encoded, source != PAD).last_hidden_state
        return [head(states) for head, states in zip(self.heads, (encoded, decoded), strict=True)]


def updates(
    shards: ShardFolder, config: TrainConfig, kernels: Kernels, batches: Sequence[Examples]
) -> Iterator[Tensor]:
    """Yields the useful FLOPs of each update, once it is under way."""
    device = kernels.device
    symbols, noise, size = len(shards.vocabulary), config.noise, config.plan(1).batches
    model = TwoHeadedMbart(config, symbols).to(device).train()
    optimizer, on_gpu = make_optimizer(model, config.optimizer), device.type == "cuda"
    optimizer.param_groups[0]["lr"] = 1e-5
    options = {"num_workers": 8, "pin_memory": True} if on_gpu else {}
    loader = DataLoader(batches, None, collate_fn=SentenceNoise(shards, noise), **options)
    labels = flops = 0
    for number, batch in enumerate(loader, 1):
        source, source_labels, target, target_labels = (
            t.to(device, non_blocking=True) for t in batch
        )
        with kernels.autocast():
            mlm, cmlm = (
                F.cross_entropy(
                    logits.flatten(0, 1),
                    wanted.flatten(),
                    ignore_index=PAD,
                    reduction="sum",
                    label_smoothing=config.optimizer.label_smoothing,
                )
                for logits, wanted in zip(
                    model(source, target), (source_labels, target_labels), strict=True
                )
            )
        (noise.decoder_weight * cmlm + (1 - noise.decoder_weight) * mlm).backward()
        count = (source_labels != PAD).sum() + (target_labels != PAD).sum()
        labels += count
        flops += useful_flops(config.model, symbols, source, target, count, causal=False)
        if number % size == 0:
            gradients = [p.grad for p in model.parameters() if p.grad is not None]
            torch._foreach_div_(gradients, labels.float())
            if config.optimizer.clip_norm:
                nn.utils.clip_grad_norm_(
                    model.parameters(), config.optimizer.clip_norm, foreach=True
                )
            optimizer.step()
            optimizer.zero_grad()
            yield flops
            labels = flops = 0
