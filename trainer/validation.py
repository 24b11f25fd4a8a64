"""Validation: the loss under fixed masks and, for a translator, BLEU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pyarrow as pa
import torch

from cemat.schemas.rows import SIDES, read_words
from cemat.schemas.shards import Shards
from cemat.trainer.config import TrainConfig
from cemat.trainer.data.examples import Examples, read_examples
from cemat.trainer.data.loader import batch_by_tokens
from cemat.trainer.data.streams import Direction, Stream
from cemat.trainer.loss import joint_loss
from cemat.trainer.metrics import Ratios, Row
from cemat.trainer.model import Transformer
from cemat.trainer.objectives.task import Objective, make_task
from cemat.trainer.search import translate_ids

# A reference is its original line, or its words if the shards were written without text.
Reference = str | list[str]
Scorer = Callable[[Sequence[list[str]], Sequence[Reference], str], float]
_MASK_SEED = 0


@dataclass(frozen=True, slots=True)
class _Set:
    direction: Direction
    examples: Examples
    references: list[Reference]


class Validator:
    """`scorer(hypotheses, references, language)` gives BLEU, for hypotheses as lists of words."""

    def __init__(
        self,
        shards: Shards,
        streams: Sequence[Stream],
        objective: Objective,
        config: TrainConfig,
        scorer: Scorer | None,
    ) -> None:
        self.shards, self.objective, self.config, self.scorer = shards, objective, config, scorer
        sets = (self._read(stream, d) for stream in streams for d in stream.directions)
        self.sets = [found for found in sets if len(found.examples)]

    def _read(self, stream: Stream, direction: Direction) -> _Set:
        shards, most = self.shards, self.config.validation.rows
        blocks: list[pa.RecordBatch] = []
        for block in shards.blocks(*stream.corpus.shards):
            blocks.append(block)
            if sum(map(len, blocks)) >= most:
                break
        source, target = direction
        tags = shards.vocabulary.tags[source], shards.vocabulary.tags[target]
        examples = Examples.concatenate(
            [
                read_examples(block, tags, source > target, self.objective.lexicon)
                for block in blocks
            ]
        )
        side = SIDES[stream.corpus.languages.index(target)]
        references = [line for block in blocks for line in self._references(block, side)]
        rows = np.flatnonzero(examples.widths - 2 <= self.config.data.max_length)[:most]
        return _Set(direction, examples.take(rows), [references[row] for row in rows])

    def _references(self, block: pa.RecordBatch, side: str) -> list[Reference]:
        if self.shards.manifest.keep_text:
            return list(block[f"{side}_text"].to_pylist())
        return [sentence.words for sentence in read_words(block, side, self.shards.vocabulary)]

    @torch.no_grad()
    def __call__(self, model: Transformer) -> Row:
        """Figures for the log; none if there is no valid data."""
        model.eval()
        rng = torch.Generator(model.positions.device).manual_seed(_MASK_SEED)
        ratios = Ratios()
        for examples in (found.examples for found in self.sets):
            for rows in batch_by_tokens(examples, self.config.data.batch_tokens):
                task = make_task(self.objective, examples.take(rows), rng)
                ratios.add(joint_loss(model, task, self.config.optimizer.label_smoothing), {})
        row = ratios.read()
        if self.scorer and self.objective.decoding and self.sets:
            row["bleu"] = fmean(self._bleu(model, found, self.scorer) for found in self.sets)
        model.train()
        return {f"valid_{name}": value for name, value in row.items()}

    def _bleu(self, model: Transformer, found: _Set, scorer: Scorer) -> float:
        vocabulary, beam = self.shards.vocabulary, self.config.validation.beam
        ids = translate_ids(model, vocabulary, found.examples.source, found.direction, beam)
        return scorer([vocabulary.words(row) for row in ids], found.references, found.direction[1])
