"""Batched beam search with a key-value cache."""

from collections.abc import Sequence
from math import inf

import numpy as np
import torch
from torch import Tensor

from cemat.schemas.ragged import Ragged
from cemat.schemas.vocabulary import EOS, PAD, Vocabulary
from cemat.trainer.data.batch import frame
from cemat.trainer.model import MAX_POSITIONS, Transformer

# A translation may be this many times as long as its source, plus a constant. The ratio is
# generous since, under a small vocabulary, one script may need far more pieces than another.
_MAX_RATIO, _MAX_EXTRA = 3, 10


def translate_ids(
    model: Transformer,
    vocabulary: Vocabulary,
    sources: Ragged,
    direction: tuple[str, str],
    beam: int,
    batch_size: int = 64,
    length_penalty: float = 1.0,
) -> list[list[int]]:
    """The best translation of each row, in the rows' order. Like lengths share a batch."""
    device = model.positions.device
    source_tag, target_tag = (vocabulary.tags[language] for language in direction)
    banned = torch.tensor(np.setdiff1d(np.flatnonzero(~vocabulary.is_piece), EOS), device=device)
    order = sources.lengths.argsort(kind="stable")
    translations: list[list[int]] = [[] for _ in order]
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        source = torch.from_numpy(frame(sources.take(rows), source_tag)).to(device)
        found = beam_search(model, source, target_tag, banned, beam, length_penalty)
        for row, ids in zip(rows, found, strict=True):
            translations[row] = ids
    return translations


class _Finished:
    """Each sentence's best hypothesis that has ended, by length-normalized score."""

    def __init__(self, sentences: int, longest: int, device: torch.device) -> None:
        self.ids = torch.full((sentences, longest), PAD, device=device)
        self.scores = torch.full((sentences,), -inf, device=device)
        self.count = torch.zeros(sentences, dtype=torch.int64, device=device)

    def offer(self, sentences: Tensor, scores: Tensor, parents: Tensor, prefixes: Tensor) -> None:
        """scores, parents: [sentences, beam]; -inf for a candidate that has not ended."""
        self.count[sentences] += (scores > -inf).sum(1)
        best, place = scores.max(1)
        better = best > self.scores[sentences]
        winners = parents.gather(1, place[:, None])[better, 0]
        self.scores[sentences[better]] = best[better]
        self.ids[sentences[better], : prefixes.shape[1] - 1] = prefixes[winners, 1:]


@torch.inference_mode()
def beam_search(
    model: Transformer, source: Tensor, tag: int, banned: Tensor, beam: int, length_penalty: float
) -> Sequence[list[int]]:
    """For each source row, the ids with the best log-probability / length ** `length_penalty`.

    The target tag is forced. A sentence leaves the batch once `beam` hypotheses have ended and
    none that goes on scores better so far, so its result does not depend on its neighbours.
    """
    device = source.device
    limits = (((source != PAD).sum(1) - 2) * _MAX_RATIO + _MAX_EXTRA).clamp(max=MAX_POSITIONS)
    finished = _Finished(len(source), int(limits.max()), device)
    active = torch.arange(len(source), device=device)
    cache = model.start_decoding(source)
    # Each sentence starts with one hypothesis, and has `beam` from the second step on.
    prefixes = torch.full((len(source), 1), tag, device=device)
    scores = torch.zeros(len(source), 1, device=device)
    while len(active):
        length, width = prefixes.shape[1], scores.shape[1]
        log_p = (
            model.decode_step(prefixes[:, -1], cache).log_softmax(1).index_fill_(1, banned, -inf)
        )
        if length == 1:
            log_p[:, EOS] = -inf
        at_limit = limits[active] <= length
        if at_limit.any():
            rows = at_limit.repeat_interleave(width)
            log_p[rows, :EOS] = log_p[rows, EOS + 1 :] = -inf
        totals, parents, tokens = _best_continuations(log_p, scores, 2 * beam)

        ends, norm = tokens == EOS, length**length_penalty
        finished.offer(active, (totals / norm).where(ends, -inf)[:, :beam], parents, prefixes)
        scores, places = totals.masked_fill(ends, -inf).topk(min(beam, totals.shape[1]))
        parents, tokens = parents.gather(1, places), tokens.gather(1, places)

        beaten = (finished.count[active] >= beam) & (scores[:, 0] / norm <= finished.scores[active])
        going = (~(beaten | at_limit)).nonzero().flatten()
        beams = parents[going].flatten()
        cache = cache.take(beams, None if len(going) == len(active) else going)
        prefixes = torch.cat([prefixes[beams], tokens[going].view(-1, 1)], dim=1)
        active, scores = active[going], scores[going]
    return [[i for i in row if i != PAD] for row in finished.ids.tolist()]


def _best_continuations(log_p: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's `count` best next steps: their totals, the rows they extend, their ids.

    log_p: [sentences × width, vocabulary]. scores: [sentences, width].
    """
    sentences, width = scores.shape
    steps, tokens = log_p.topk(min(count, log_p.shape[1]))
    totals = (steps + scores.view(-1, 1)).view(sentences, -1)
    totals, places = totals.topk(min(count, totals.shape[1]))
    first_rows = torch.arange(sentences, device=scores.device)[:, None] * width
    return (
        totals,
        first_rows + places // steps.shape[1],
        tokens.view(sentences, -1).gather(1, places),
    )
