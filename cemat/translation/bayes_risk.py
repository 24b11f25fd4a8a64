"""Minimum Bayes risk decoding (Eikema and Aziz, 2020): the translation most like the samples."""

from collections.abc import Sequence
from dataclasses import replace

from cemat.common.errors import CematError, require_extra
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import Direction
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.translation.runtime import Runtime

# Samples from the whole distribution ramble, and cooler ones are as short as a beam's output.
_TEMPERATURE, _TOP_K, _SEED = 0.7, 10, 1
# A batch has this many samples for each sentence of `batch_size`.
_SAMPLES_TOGETHER = 8


def expected_chrf(others: Sequence[str], samples: Sequence[str]) -> list[float]:
    """Score some other candidates against all the samples, and then each sample against the rest.

    A score is chrF, from 0 to 1, against mean n-gram counts (Vamvas and Sennrich, 2024).
    """
    from fastchrf import aggregate_chrf

    rests = ([*samples[:n], *samples[n + 1 :]] for n in range(len(samples)))
    scores = aggregate_chrf([list(others), *([s] for s in samples)], [list(samples), *rests])
    return [score / 100 for row in scores for score in row]


def minimum_bayes_risk(
    runtime: Runtime, sources: Ragged, direction: Direction, search: Search
) -> list[list[Hypothesis]]:
    """Rank each source's samples, and its beam search's best, by their expected chrF."""
    if not runtime.is_autoregressive:
        raise CematError("`mbr` draws samples, and so needs an autoregressive model.")
    require_extra("scoring")

    def text(hypothesis: Hypothesis) -> str:
        return runtime.codec.join(runtime.codec.vocabulary.tokens(hypothesis.ids), direction[1])

    def ranked(likeliest: list[Hypothesis], samples: list[Hypothesis]) -> list[Hypothesis]:
        texts = list(map(text, candidates := [*likeliest, *samples]))
        scores = expected_chrf(texts[: len(likeliest)], texts[len(likeliest) :])
        distinct = {
            t: Hypothesis(h.ids, s) for t, h, s in zip(texts, candidates, scores, strict=True)
        }
        return sorted(distinct.values(), key=lambda each: -each.score)[: search.n_best]

    beam = replace(search, mbr=None, sample=False, temperature=1, top_k=None, top_p=1)
    found = (runtime.translate(sources, direction, way) for way in (beam, _sampling(search)))
    return list(map(ranked, *found))


def _sampling(search: Search) -> Search:
    """Return the search that draws the samples: as the user set it, if `sample` is on."""
    count = search.mbr or 1
    if not search.sample:
        search = replace(search, sample=True, temperature=_TEMPERATURE, top_k=_TOP_K)
    return replace(
        search,
        mbr=None,
        n_best=count,
        batch_size=max(1, _SAMPLES_TOGETHER * search.batch_size // count),
        seed=_SEED if search.seed is None else search.seed,
    )
