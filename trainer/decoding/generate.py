"""Greedy decoding and sampling, in which hypotheses do not compete.

Both wait for the device once a token.
"""

import torch
from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.decoding.choices import Request, constrain, top_k
from cemat.trainer.decoding.search import Search
from cemat.trainer.model import Transformer
from cemat.trainer.noise.sampling import Rng

# Dropping finished rows copies the cache, so it waits until only this share is unfinished.
_WORTH_DROPPING = 0.8


def draw(log_p: Tensor, search: Search, rng: Rng) -> Tensor:
    """Sample an id for each row, as [rows, 1], with temperature, top-k and then top-p filtering."""
    best, ids = top_k(log_p, search.top_k or log_p.shape[1])
    p = (best / search.temperature).softmax(1)
    p = p.masked_fill(p.cumsum(1) - p >= search.top_p, 0) if search.top_p < 1 else p
    return ids.gather(1, torch.multinomial(p, 1, generator=rng))


def generate(model: Transformer, request: Request, rng: Rng) -> tuple[Tensor, Tensor]:
    """Decode each source `n_best` times, greedily or by sampling. Return the ids and their scores.

    The ids are int [sentences × n_best, longest + 2], each row as `[tag] ids </s>`.
    """
    search, cache = request.search, model.start_decoding(request.source)
    sentences = torch.arange(len(request.source), device=request.source.device)
    cache.keep(sentences := sentences.repeat_interleave(search.n_best))
    longest, active = request.longest[sentences], torch.ones_like(sentences).nonzero().flatten()
    generated = sentences.new_full((len(longest), int(longest.max()) + 2), PAD)
    generated[:, 0], totals = request.tags[sentences], torch.zeros_like(longest, dtype=torch.float)
    goes_on = torch.ones_like(active, dtype=torch.bool)
    shortest, first_limit = request.shortest[sentences], int(longest.min())
    for length in range(1, generated.shape[1]):
        log_p = model.decode_step(generated[active, length - 1, None], cache)
        must_end = longest[active] < length if length > first_limit else None
        constrain(log_p, generated[active, 1:length], shortest[active], must_end, request)
        tokens = draw(log_p, search, rng) if search.sample else top_k(log_p, 1)[1]
        generated[active, length] = tokens[:, 0].where(goes_on, PAD)
        totals[active] += log_p.gather(1, tokens)[:, 0].where(goes_on, 0)
        goes_on &= tokens[:, 0] != EOS
        if not len(going := goes_on.nonzero().flatten()):
            break
        if len(going) <= _WORTH_DROPPING * len(active):
            active, goes_on = active[going], goes_on[going]
            cache.keep(going)
    steps = (generated != PAD).sum(1) - 1 + model.config.starts_with_eos
    return generated, totals / steps**search.length_penalty
