"""What all decoders use to constrain the next token and to rank their choices."""

from dataclasses import dataclass
from math import inf

import torch
from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.decoding.search import Hypothesis, Search

_GROUP = 64


@dataclass(frozen=True, slots=True)
class Request:
    """A batch of sources to decode, with the limits on their translations.

    source: int [sentences, width], each row as `[tag] ids </s>`.
    tags: int [sentences], the tags of the target languages.
    shortest, longest: int [sentences], the fewest and the most subwords in each translation.
    banned: the ids that are neither pieces nor `</s>`.
    """

    source: Tensor
    tags: Tensor
    shortest: Tensor
    longest: Tensor
    banned: Tensor
    search: Search


def constrain(
    log_p: Tensor, generated: Tensor, shortest: Tensor, must_end: Tensor | None, request: Request
) -> Tensor:
    """Set the log-probabilities of the ids that may not come next to -inf, in place.

    log_p: [rows, vocabulary].
    generated: [rows, n], the ids generated so far.
    shortest: int [rows], the fewest ids that each row may end with.
    must_end: bool [rows], True where only `</s>` may follow. None if no row is at its limit yet.
    """
    log_p.index_fill_(1, request.banned, -inf)
    ending = log_p[:, EOS].clone()
    log_p[:, EOS] = ending.masked_fill(generated.shape[1] < shortest, -inf)
    if 0 < (n := request.search.no_repeat_ngram) <= generated.shape[1]:
        log_p.scatter_(1, repeating_ngrams(generated, n), -inf)
        # A row with nothing left to say ends early.
        log_p[:, EOS] = ending.where(log_p.amax(1) == -inf, log_p[:, EOS])
    if must_end is not None:
        for others in (log_p[:, :EOS], log_p[:, EOS + 1 :]):
            others.masked_fill_(must_end[:, None], -inf)
    return log_p


def repeating_ngrams(generated: Tensor, n: int) -> Tensor:
    """Return the ids that would make each row repeat one of its n-grams, filled with PAD."""
    ngrams, begun = generated.unfold(1, n, 1), generated[:, None, generated.shape[1] - n + 1 :]
    return ngrams[..., -1].where((ngrams[..., :-1] == begun).all(2), PAD)


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `values.topk(k)`, by a method that is several times as fast for wide rows on a CPU.

    The k best lie in the k groups of columns with the best maxima, and those are cheap to find.
    """
    rows, width = values.shape
    if not values.is_cpu or width < 4 * k * _GROUP:
        best, places = values.topk(min(k, width))
        return best, places
    whole = width - width % _GROUP
    groups = values[:, :whole].view(rows, -1, _GROUP).amax(2).topk(k, sorted=False).indices
    columns = (groups[..., None] * _GROUP + torch.arange(_GROUP)).flatten(1)
    columns = torch.cat([columns, torch.arange(whole, width).expand(rows, -1)], dim=1)
    best, places = values.gather(1, columns).topk(k)
    return best, columns.gather(1, places)


def ranked(ids: Tensor, scores: Tensor, count: int) -> list[list[Hypothesis]]:
    """Return each sentence's `count` best distinct rows as hypotheses, best first.

    ids: [sentences, rows, width], filled with PAD. scores: [sentences, rows].
    """
    scores, order = scores.sort(descending=True, stable=True)
    by_sentence = []
    for rows, places, values in zip(ids.tolist(), order.tolist(), scores.tolist(), strict=True):
        distinct: dict[tuple[int, ...], float] = {}
        for place, value in zip(places, values, strict=True):
            if len(distinct) < count and (value > -inf or not distinct):
                distinct.setdefault(tuple(i for i in rows[place] if i != PAD), value)
        by_sentence.append([Hypothesis(list(row), value) for row, value in distinct.items()])
    return by_sentence
