"""Warnings about a finished corpus, drawn from its counts."""

from collections.abc import Iterator

from cemat.pipeline.inputs.reading import UNDETERMINED
from cemat.pipeline.steps.job import CorpusPlan, Job
from cemat.schemas.manifest import Corpus

_NOTABLE_DROP, _NOTABLE_DROP_IN_CRAWL = 0.1, 0.5
_NOTABLE_UNKNOWN = 0.01
_ASKED_FOR = ("header", "other_language", "other_reference", "over_cap", "test_suite")
_LOOSEN = " If they are good text, loosen `cleaning:`."
_ADVICE = {
    "valid_or_test": " They are in a valid or test set, and would make its scores too high.",
    "too_long": " If they are paragraphs or documents, split them into sentences first.",
    "ratio": " Check that the sides are in step, and split into sentences alike.",
    "too_short": _LOOSEN,
}


def _advice(reason: str, job: Job) -> str:
    if reason in ("too_long", "ratio"):
        key = "max_ratio" if reason == "ratio" else "max_length"
        is_set = getattr(job.cleaning, key) != "auto"
        return _ADVICE[reason] + f" Or {'raise' if is_set else 'set'} `{key}` under `cleaning:`."
    is_filter = any(each.name == reason for each in job.cleaning.filters)
    return _LOOSEN if is_filter else _ADVICE.get(reason, "")


def corpus_warnings(corpus: Corpus, plan: CorpusPlan, job: Job) -> Iterator[str]:
    """Yield a warning if a corpus has many dropped rows, many `<unk>`, or no linked word."""
    label = f"{corpus.name} ({corpus.split}, {corpus.pair})"
    notable = (_NOTABLE_DROP_IN_CRAWL if plan.crawled else _NOTABLE_DROP) * corpus.read
    cut_on = job.entries[plan.entry].given_scores
    is_share = job.cleaning.misaligned and job.cleaning.misaligned.keep
    asked_for = *_ASKED_FOR, *["misaligned"] * bool(is_share)
    for reason, count in corpus.dropped.items():
        is_asked_for = reason in asked_for or reason.removesuffix("_score") in cut_on
        if count > notable and not is_asked_for and plan.languages != UNDETERMINED:
            yield (
                f"{label}: {count / corpus.read:.0%} of its lines were dropped as {reason!r}. "
                f"`cemat shards dropped` shows some.{_advice(reason, job)}"
            )
    sides = [side for shard in corpus.shards for side in shard.sides]
    unknown, subwords = sum(s.unknown for s in sides), sum(s.subwords for s in sides)
    if unknown > _NOTABLE_UNKNOWN * subwords:
        yield (
            f"{label}: {unknown / subwords:.1%} of its subwords are <unk>. Learn the vocabulary "
            "from text in the same scripts. To keep a model of cemat's, or an imported one, add "
            "those with `cemat extend`."
        )
    wants_links = (job.dictionaries is not None or job.alignment.induce) and plan.is_bitext
    if wants_links and sides and not any(side.linked_words for side in sides):
        remedy = (
            "Inducing a dictionary takes some hundreds of training pairs."
            if job.induces(corpus.languages) or job.alignment.statistical
            else f"Add a dictionary for it, or write `alignment: {{induce: [{corpus.pair}]}}`."
        )
        yield f"{label}: no word is linked. {remedy}"
