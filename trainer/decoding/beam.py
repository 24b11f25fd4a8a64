"""Batched beam search with a key-value cache. It waits for the device once a token."""

from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.decoding.choices import Request, constrain, ranked, top_k
from cemat.trainer.decoding.search import Hypothesis
from cemat.trainer.model import Transformer


class _Finished:
    """Each sentence's best hypotheses that have ended, by length-normalized score."""

    def __init__(self, sentences: int, kept: int, longest: int, device: torch.device) -> None:
        self.ids = torch.full((sentences, kept, longest), PAD, device=device)
        self.scores = torch.full((sentences, kept), -inf, device=device)
        self.count = torch.zeros(sentences, dtype=torch.int64, device=device)

    def offer(self, sentences: Tensor, scores: Tensor, ids: Tensor) -> None:
        """Add the candidates that have just ended, and keep each sentence's best.

        scores: [sentences, beam], -inf for a candidate that has not ended.
        ids: [sentences, beam, length].
        """
        _, kept, longest = self.ids.shape
        self.count[sentences] += (scores > -inf).sum(1)
        ids = torch.cat(
            [self.ids[sentences], F.pad(ids, (0, longest - ids.shape[2]), value=PAD)], 1
        )
        self.scores[sentences], places = torch.cat([self.scores[sentences], scores], 1).topk(kept)
        self.ids[sentences] = ids.take_along_dim(places[..., None], 1)


def beam_search(model: Transformer, request: Request) -> list[list[Hypothesis]]:
    """Return each source's `n_best` hypotheses by beam search, best first.

    A score is log-probability / length ** `length_penalty`, where the length is the number of the
    decoder's steps. The target tag is forced. A sentence leaves the batch once `beam` hypotheses
    have ended and no live one scores better so far, so its neighbours do not affect it.
    """
    search, device = request.search, request.source.device
    beam, longest = max(search.beam, search.n_best), request.longest
    finished = _Finished(len(longest), search.n_best, int(longest.max()), device)
    active, cache = torch.arange(len(longest), device=device), model.start_decoding(request.source)
    # [sentences, hypotheses, length]: one hypothesis at first, and `beam` from the second step on.
    prefixes, scores = request.tags[:, None, None], torch.zeros(len(active), 1, device=device)
    first_limit = int(longest.min())
    while len(active):
        _, width, length = prefixes.shape
        log_p, at_limit = model.decode_step(prefixes[..., -1], cache), longest[active] < length
        must_end = at_limit[:, None].expand(-1, width).flatten() if length > first_limit else None
        shortest = request.shortest[active, None].expand(-1, width).flatten()
        constrain(log_p, prefixes.flatten(0, 1)[:, 1:], shortest, must_end, request)
        totals, parents, tokens = _best_continuations(log_p, scores, beam)

        ends, norm = tokens == EOS, cache.steps**search.length_penalty
        ended = prefixes[..., 1:].take_along_dim(parents[:, :beam, None], 1)
        finished.offer(active, (totals / norm).where(ends, -inf)[:, :beam], ended)
        scores, places = totals.masked_fill(ends, -inf).topk(min(beam, totals.shape[1]))
        parents, tokens = parents.gather(1, places), tokens.gather(1, places)
        prefixes = torch.cat([prefixes.take_along_dim(parents[..., None], 1), tokens[..., None]], 2)
        cache.follow(parents)

        is_beaten = scores[:, 0] / norm <= finished.scores[active, 0]
        going = (~(at_limit | (is_beaten & (finished.count[active] >= beam)))).nonzero().flatten()
        if len(going) < len(active):
            active, prefixes, scores = active[going], prefixes[going], scores[going]
            cache.keep(going)
    return ranked(finished.ids, finished.scores, search.n_best)


def _best_continuations(log_p: Tensor, scores: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the totals, parents and ids of each sentence's 2 × `beam` best continuations.

    log_p: [sentences × width, vocabulary]. scores: [sentences, width].
    """
    # One of a hypothesis's steps may end it, so one more than `beam` is all that can matter.
    steps, tokens = top_k(log_p, beam + 1)
    totals = (steps + scores.view(-1, 1)).view(len(scores), -1)
    totals, places = totals.topk(min(2 * beam, totals.shape[1]))
    return totals, places // steps.shape[1], tokens.view(len(scores), -1).gather(1, places)
