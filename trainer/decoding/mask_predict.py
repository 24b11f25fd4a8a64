"""Non-autoregressive decoding (Ghazvininejad et al., 2019): choose lengths, then fill them in."""

from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.decoding.choices import Request, ranked, top_k
from cemat.trainer.decoding.search import Hypothesis
from cemat.trainer.kernels.cache import DecoderCache
from cemat.trainer.model import Transformer, with_length_slot

_LOGITS_AT_ONCE = 2**22


class _Filler:
    """A callable that predicts the masked slots of rows that are grouped by sentence."""

    def __init__(self, model: Transformer, cache: DecoderCache, request: Request) -> None:
        self._model, self._cache = model, cache
        self._banned = F.pad(request.banned, (0, 1), value=EOS)

    def __call__(self, ids: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities and ids, [slots, 1], of each slot's best piece."""
        states = self._model.decode(ids, self._cache)[slots]
        rows = max(64, _LOGITS_AT_ONCE // len(self._model.table("decoder_head")))
        parts = [
            top_k(self._model.logits(x).log_softmax(1).index_fill_(1, self._banned, -inf), 1)
            for x in states.split(rows)
        ]
        return torch.cat([best for best, _ in parts]), torch.cat([tokens for _, tokens in parts])


def translate_in_parallel(
    model: Transformer, request: Request, mask: int
) -> list[list[Hypothesis]]:
    """Decode with a non-autoregressive model, and rank by mean log-probability per token."""
    search, cache = request.search, model.start_decoding(with_length_slot(request.source))
    lengths = length_beam(model.length_logits(cache.first_states), request)
    ids, fill = all_masked(lengths, request.tags, mask), _Filler(model, cache, request)
    ids, totals = mask_predict(fill, ids, mask, search.iterations)
    means = totals.view(lengths.shape) / lengths
    return ranked(ids.where(ids != EOS, PAD)[:, 1:].view(*means.shape, -1), means, search.n_best)


def length_beam(logits: Tensor, request: Request) -> Tensor:
    """Return each sentence's likeliest allowed target lengths, in subwords.

    The result is [sentences, max(length_beam, n_best)].
    """
    search, least, most = request.search, request.shortest[:, None], request.longest[:, None]
    lengths = torch.arange(logits.shape[1], device=logits.device)
    allowed = logits.where((lengths >= least) & (lengths <= most), -inf)
    chosen = allowed.topk(max(search.length_beam, search.n_best)).indices
    return chosen.clamp(least, most)


def all_masked(lengths: Tensor, tags: Tensor, mask: int) -> Tensor:
    """Build a row `[tag] <mask> … <mask> </s>` for each length."""
    places, last = torch.arange(int(lengths.max()) + 2, device=tags.device), lengths.view(-1, 1)
    ids = torch.where(places <= last, mask, torch.where(places == last + 1, EOS, PAD))
    ids[:, 0] = tags.repeat_interleave(lengths.shape[1])
    return ids


def mask_predict(fill: _Filler, ids: Tensor, mask: int, iterations: int) -> tuple[Tensor, Tensor]:
    """Fill the masks by Mask-Predict, and return the ids and each row's total log-probability.

    Of N tokens, iteration t of T predicts the ⌊N · (T − t) / T⌋ least probable again, and at least
    one.
    """
    is_word = masked = ids == mask
    log_p, lengths = torch.zeros(ids.shape, device=ids.device), is_word.sum(1, keepdim=True)
    for t in range(iterations):
        if t:
            rank = log_p.where(is_word, inf).argsort(stable=True).argsort()
            masked = rank < (lengths * (iterations - t) // iterations).clamp(min=1)
        ids = ids.masked_fill(masked, mask)
        best, tokens = fill(ids, masked)
        ids[masked], log_p[masked] = tokens[:, 0], best[:, 0]
    return ids, log_p.sum(1)
