"""Translation and scoring of rows of ids, with the decoder that suits the model."""

from math import inf

import numpy as np
import torch
from torch import Tensor

from cemat.common.errors import CematError
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import Direction
from cemat.schemas.vocabulary import EOS, PAD, Vocabulary
from cemat.trainer.data.batch import frame
from cemat.trainer.decoding.beam import beam_search
from cemat.trainer.decoding.choices import Request
from cemat.trainer.decoding.generate import generate
from cemat.trainer.decoding.mask_predict import translate_in_parallel
from cemat.trainer.decoding.search import Hypothesis, Search, batches_by_length
from cemat.trainer.model import Transformer, with_length_slot

_SCORED_TOGETHER, _STRIDE = 16, 3
# A beam's memory grows with the square of its width, so a very wide one gets a smaller batch.
_BEAM_PAIRS = 2**20


def banned_ids(vocabulary: Vocabulary, device: torch.device) -> Tensor:
    """Return the ids that no translation may hold, as a tensor on the device."""
    return torch.tensor(vocabulary.suppressed_ids, device=device)


@torch.inference_mode()
def translate_ids(
    model: Transformer,
    vocabulary: Vocabulary,
    sources: Ragged,
    direction: Direction,
    search: Search,
) -> list[list[Hypothesis]]:
    """Translate rows of ids, and return each row's hypotheses, best first.

    Rows are batched by length, and the results come back in the rows' own order.
    """
    if model.lengths is not None and (search.sample or search.no_repeat_ngram):
        raise CematError("Sampling and n-gram blocking need an autoregressive model.")
    device, by_row = model.positions.device, [list[Hypothesis]() for _ in range(len(sources))]
    source_tag, target_tag = (vocabulary.tags[language] for language in direction)
    banned, rng = banned_ids(vocabulary, device), torch.Generator(device)
    rng.seed() if search.seed is None else rng.manual_seed(search.seed)
    is_beam = not search.sample and model.lengths is None
    most = max(1, _BEAM_PAIRS // max(search.beam, search.n_best) ** 2) if is_beam else inf
    for rows in batches_by_length(sources, int(min(search.batch_size, most))):
        batch = sources.take(rows)
        arrays = (
            frame(batch, source_tag),
            np.full(len(batch), target_tag),
            search.shortest(batch.lengths),
            search.longest(batch.lengths),
        )
        source, tags, shortest, longest = (torch.from_numpy(array).to(device) for array in arrays)
        request = Request(source, tags, shortest, longest, banned, search)
        if model.lengths is not None:
            hypotheses = translate_in_parallel(model, request, vocabulary.mask)
        elif search.sample or search.beam == search.n_best == 1:
            hypotheses = _generated(model, request, rng)
        else:
            hypotheses = beam_search(model, request)
        for row, ranking in zip(rows, hypotheses, strict=True):
            by_row[row] = ranking
    return by_row


def _generated(
    model: Transformer, request: Request, rng: torch.Generator
) -> list[list[Hypothesis]]:
    """Decode each source `n_best` times, independently, so samples may repeat."""
    count = request.search.n_best
    generated, scores = generate(model, request, rng)
    flat = [
        Hypothesis(row[1 : row.index(EOS)], score)
        for row, score in zip(generated.tolist(), scores.tolist(), strict=True)
    ]
    groups = (flat[start : start + count] for start in range(0, len(flat), count))
    return [sorted(group, key=lambda hypothesis: -hypothesis.score) for group in groups]


@torch.inference_mode()
def log_probabilities(
    model: Transformer,
    vocabulary: Vocabulary,
    sources: Ragged,
    targets: Ragged,
    direction: Direction,
) -> list[list[float]]:
    """Score each target's subwords and its `</s>`.

    A non-autoregressive model scores each subword with its two neighbours on either side in view.
    """
    device, by_row = model.positions.device, [list[float]() for _ in range(len(sources))]
    for rows in batches_by_length(sources, _SCORED_TOGETHER):
        source, target = (
            torch.from_numpy(frame(ids.take(rows), vocabulary.tags[code])).to(device)
            for ids, code in zip((sources, targets), direction, strict=True)
        )
        if model.lengths is None:
            states = model(source, target[:, :-1], True)[1]
        else:
            states = _masked_in_turn(model, source, target, vocabulary.mask)[:, 1:]
        labels = target[:, 1:]
        for row, row_states, ids in zip(rows, states, labels, strict=True):
            log_p = model.logits(row_states[ids != PAD]).log_softmax(1)
            by_row[row] = log_p.gather(1, ids[ids != PAD, None])[:, 0].tolist()
    return by_row


def _masked_in_turn(model: Transformer, source: Tensor, target: Tensor, mask: int) -> Tensor:
    """Return each target token's state from a pass in which it is masked, with every third."""
    cache = model.start_decoding(with_length_slot(source))
    turns = torch.arange(target.shape[1], device=target.device) % _STRIDE
    is_word = (target != PAD) & (target != EOS) & (target != target[:, :1])
    states = torch.stack(
        [
            model.decode(target.masked_fill(is_word & (turns == n), mask), cache)
            for n in range(_STRIDE)
        ]
    )
    return states.take_along_dim(turns[None, None, :, None], 0)[0]
