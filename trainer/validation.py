"""Validation: the loss under fixed masks and, for a translator, BLEU. Ranks split the work."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean

import numpy as np
import pyarrow as pa
import torch

from cemat.schemas.pairs import Direction
from cemat.schemas.rows import SIDES
from cemat.schemas.shards import ShardFolder
from cemat.schemas.spelled import read_spelled
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.examples import Examples
from cemat.trainer.data.loader import batch_by_tokens
from cemat.trainer.data.streams import Stream
from cemat.trainer.decoding.search import Search
from cemat.trainer.decoding.translate import translate_ids
from cemat.trainer.hardware.world import World
from cemat.trainer.kernels.choice import Kernels
from cemat.trainer.loss import joint_loss
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Objective, make_task
from cemat.trainer.run.checkpoint import State
from cemat.trainer.run.metrics import LogRow, Ratios

# The decoding batch follows compute.micro_batch_tokens, so lowering that saves memory here too.
_TOKENS_PER_SENTENCE, _MAX_SENTENCES = 32, 256
# Decoding an untrained model is slow, so a short run leaves some of its validation rounds out.
_MIN_ROUND_STEPS = 100
_MAX_VALIDATION_SHARE = 0.1
# A reference is its original line, or its tokens if the shards were written without text.
Reference = str | list[str]
Scorer = Callable[[Sequence[list[str]], Sequence[Reference], str], float]


@dataclass(frozen=True, slots=True)
class _Set:
    direction: Direction
    examples: Examples
    references: list[Reference]


class Validator:
    """A callable that scores a model on the valid corpora.

    `scorer(hypotheses, references, language)` returns BLEU, for hypotheses as `Vocabulary.tokens`.
    """

    def __init__(
        self,
        shards: ShardFolder,
        streams: Sequence[Stream],
        objective: Objective,
        config: TrainConfig,
        kernels: Kernels,
        scorer: Scorer | None,
        world: World,
    ) -> None:
        self.world, self.kernels = world, kernels.for_inference()
        self.shards, self.objective, self.config, self.scorer = shards, objective, config, scorer
        sets = (self._read(stream, d) for stream in streams for d in stream.directions)
        self.sets = [valid for valid in sets if len(valid.examples)]

    def _read(self, stream: Stream, direction: Direction) -> _Set:
        shards, most = self.shards, self.config.validation.rows
        blocks: list[pa.RecordBatch] = []
        for block in shards.blocks(*stream.corpus.shards):
            blocks.append(block)
            if sum(map(len, blocks)) >= most:
                break
        reader, longest = self.objective.reader, self.config.data.max_length
        read, corpus = reader.with_max_length(longest), stream.corpus
        examples = Examples.concatenate(
            [read(b, np.arange(len(b)), corpus, direction, shards.vocabulary) for b in blocks]
        )
        rows = np.flatnonzero(examples.widths - 2 <= longest)[:most]
        # BLEU says little of a summary or a reply, so those are judged by their loss.
        if not self.scorer or direction[0] == direction[1]:
            return _Set(direction, examples.take(rows), [])
        side = SIDES[corpus.languages.index(direction[1])]
        references = [line for block in blocks for line in self._references(block, side)]
        return _Set(direction, examples.take(rows), [references[row] for row in rows])

    def _references(self, block: pa.RecordBatch, side: str) -> list[Reference]:
        if self.shards.manifest.keep_text:
            return list(block[f"{side}_text"].to_pylist())
        vocabulary = self.shards.vocabulary
        sentences = read_spelled(block, side, vocabulary)
        return [
            sentence.subwords if vocabulary.cuts_lines else sentence.words for sentence in sentences
        ]

    @torch.no_grad()
    def __call__(self, model: Transformer) -> LogRow:
        """Return the model's scores as a log row, which is empty if there is no valid data."""
        model.eval()
        with self.kernels.in_use():
            row = self._losses(model)
            if self.scorer and (scored := [valid for valid in self.sets if valid.references]):
                scores = defaultdict(list)
                for valid in scored:
                    scores["-".join(valid.direction)].append(self._bleu(model, valid, self.scorer))
                row["bleu"] = fmean(score for bleus in scores.values() for score in bleus)
                row |= {f"bleu/{direction}": fmean(bleus) for direction, bleus in scores.items()}
        model.train()
        return {f"valid_{name}": value for name, value in row.items()}

    def _losses(self, model: Transformer) -> LogRow:
        """Return the validation losses, overall and by direction.

        A batch's noise is seeded by its number, so it is the same on whichever rank takes it.
        """
        rng = torch.Generator(self.world.device)
        ratios = Ratios()
        size = self.config.data.batch_tokens
        batches = [(s, rows) for s in self.sets for rows in batch_by_tokens(s.examples, size)]
        parts = self.config.plan(1).parts
        smoothing = self.config.optimizer.label_smoothing
        for number, (valid, rows) in list(enumerate(batches))[self.world.rank :: self.world.size]:
            task = make_task(self.objective, valid.examples.take(rows), rng.manual_seed(number))
            task = task.after_eos() if model.config.starts_with_eos else task
            for part in range(parts):
                loss = joint_loss(model, task.part(part, parts), smoothing)
                both = dict.fromkeys(
                    ("loss", f"loss/{'-'.join(valid.direction)}"), (loss.total, loss.labels)
                )
                ratios.add(both | loss.heads)
            ratios.add({"sentences": (torch.tensor(len(rows)), torch.tensor(0))})
        return dict(sorted(ratios.read(self.world).items()))

    def _bleu(self, model: Transformer, valid: _Set, scorer: Scorer) -> float:
        vocabulary, world = self.shards.vocabulary, self.world
        sources = valid.examples.source.take(np.arange(world.rank, len(valid.examples), world.size))
        beam, tokens = self.config.validation.beam, self.config.compute.micro_batch_tokens or 0
        size = min(tokens // _TOKENS_PER_SENTENCE, _MAX_SENTENCES)
        search = Search(beam=beam, length_beam=beam, batch_size=max(1, size))
        translated = translate_ids(model, vocabulary, sources, valid.direction, search)
        ranks = world.gather([vocabulary.tokens(best.ids) for best, *_ in translated])
        words = [ranks[i % world.size][i // world.size] for i in range(len(valid.examples))]
        return scorer(words, valid.references, valid.direction[1])


def record_validation(state: State, row: LogRow) -> None:
    """Record a validation in `state`, and mark its step as the best if it is.

    The higher BLEU wins. Without BLEU, or on a tie, the lower loss wins.
    """
    bleu, loss = row.get("valid_bleu"), row.get("valid_loss")
    new, best = (
        (a or 0, -inf if b is None else -b)
        for a, b in ((bleu, loss), (state.best_bleu, state.best_loss))
    )
    is_better = new > best or not row
    state.validated_step, state.stale = state.step, 0 if is_better else state.stale + 1
    if is_better:
        state.best_step, state.best_bleu, state.best_loss = state.step, bleu, loss


class ValidationSchedule:
    """The rule for when a run validates. `seconds` is the time spent validating so far."""

    def __init__(self, config: TrainConfig) -> None:
        self._config, self.seconds = config, 0.0

    def is_due(self, state: State, before: float, progress: float) -> bool:
        """Say whether to validate after a step that took the run from `before` to `progress`."""
        config = self._config.validation
        if progress == 1 or state.step % config.every == 0:
            return True
        crossed = int(progress * config.rounds) > int(before * config.rounds)
        cheap = self.seconds < _MAX_VALIDATION_SHARE * state.seconds
        affordable = cheap or not self._config.max_minutes
        return crossed and affordable and state.step >= state.validated_step + _MIN_ROUND_STEPS
