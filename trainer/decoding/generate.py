"""Greedy decoding and sampling, which give one hypothesis for each source."""

import torch
from torch import Tensor

from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.decoding.choices import Request, constrain, top_k
from cemat.trainer.decoding.search import Search
from cemat.trainer.network.model import Transformer
from cemat.trainer.noise.sampling import Rng


def draw(log_p: Tensor, search: Search, rng: Rng) -> Tensor:
    """Sample an id for each row, as [rows, 1], with temperature, top-k and then top-p filtering."""
    best, ids = top_k(log_p, search.top_k or log_p.shape[1])
    p = (best / search.temperature).softmax(1)
    p = p.masked_fill(p.cumsum(1) - p >= search.top_p, 0) if search.top_p < 1 else p
    return ids.gather(1, torch.multinomial(p, 1, generator=rng))


def generate(model: Transformer, request: Request, rng: Rng) -> tuple[Tensor, Tensor]:
    """Decode each source greedily or by sampling, and return the ids and their scores.

    The ids are int [sentences, longest + 2], each row as `[tag] ids </s>`. The scores are
    [sentences].
    """
    search, longest, device = request.search, request.longest, request.source.device
    generated = torch.full((len(longest), int(longest.max()) + 2), PAD, device=device)
    generated[:, 0], totals = request.tags, torch.zeros(len(generated), device=device)
    active, cache = (
        torch.arange(len(generated), device=device),
        model.start_decoding(request.source),
    )
    for length in range(1, generated.shape[1]):
        log_p = model.decode_step(generated[active, length - 1, None], cache)
        constrain(log_p, generated[active, 1:length], longest[active] < length, request)
        tokens = draw(log_p, search, rng) if search.sample else top_k(log_p, 1)[1]
        generated[active, length] = tokens[:, 0]
        totals[active] += log_p.gather(1, tokens)[:, 0]
        if not len(going := (generated[active, length] != EOS).nonzero().flatten()):
            break
        if len(going) < len(active):
            active = active[going]
            cache.keep(going)
    steps = (generated != PAD).sum(1) - 1 + model.config.starts_with_eos
    return generated, totals / steps**search.length_penalty
