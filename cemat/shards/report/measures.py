"""The report's numbers. Totals are the manifest's; lengths and examples come from a sample."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cemat.common.ragged import Array
from cemat.schemas.manifest import Corpus, Manifest, Shard
from cemat.schemas.pairs import is_bitext
from cemat.schemas.rows import SCORES, SIDES
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row, read_rows
from cemat.trainer.data.streams import sampling_probabilities

_BLOCKS_PER_CORPUS, _EXAMPLES = 8, 3
_BINS = 40
_SHARES_TO_KEEP = 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25
# A drawing of so many words is neither trivial nor too wide.
_DRAWN_WORDS = range(5, 17)
_HIGH_UNKNOWN, _HIGH_FERTILITY, _LOW_COVERAGE, _MANY_REPEATS = 0.01, 3.0, 0.1, 10


def sampling_shares(manifest: Manifest, temperature: float) -> dict[str, tuple[float, float]]:
    """Return each language's share of the training sentences, as stored and as sampled."""
    corpora = [corpus for corpus in manifest.corpora if corpus.split == "train" and corpus.shards]
    sizes = np.array([corpus.kept for corpus in corpora])
    both = np.stack([sizes / sizes.sum(), sampling_probabilities(corpora, temperature)], axis=1)
    shares: defaultdict[str, Array] = defaultdict(lambda: np.zeros(2))
    for corpus, share in zip(corpora, both, strict=True):
        for language in corpus.languages:
            shares[language] += share / len(corpus.languages)
    return {language: (float(a), float(b)) for language, (a, b) in shares.items()}


@dataclass(slots=True)
class Sampled:
    """The sentence lengths and the example rows from a sample of the shards.

    lengths: per language, the estimated number of sentences with each number of subwords.
    examples: per pair, a few rows to draw.
    scores: per training corpus, pair and name, the scores of the sampled rows.
    """

    lengths: defaultdict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    examples: defaultdict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    scores: dict[tuple[str, str, str], Array] = field(default_factory=dict)


def sample(shards: ShardFolder, seed: int) -> Sampled:
    """Read a few blocks of each corpus, to estimate sentence lengths and to pick example rows."""
    found, rng = Sampled(), np.random.default_rng(seed)
    for corpus in sorted(shards.manifest.corpora, key=lambda corpus: corpus.split != "train"):
        blocks = [shards.block(*place) for place in _spread_blocks(corpus, shards)]
        weight = round(corpus.kept / max(sum(map(len, blocks)), 1))
        for block in blocks:
            for side, language in zip(SIDES, corpus.languages, strict=False):
                lengths = Counter(block[f"{side}_ids"].value_lengths().to_pylist())
                found.lengths[language].update({n: c * weight for n, c in lengths.items()})
        if blocks and corpus.split == "train" and SCORES in blocks[0].column_names:
            for name in blocks[0][SCORES].type.names:
                scores = np.concatenate([block[SCORES].field(name) for block in blocks])
                if (is_given := np.isfinite(scores)).any():
                    found.scores[corpus.name, corpus.pair, name] = scores[is_given]
        if blocks and is_bitext(corpus.languages):
            block, examples = blocks[rng.integers(len(blocks))], found.examples[corpus.pair]
            words = np.maximum(*(block[f"{side}_keys"].value_lengths() for side in SIDES))
            misfit = np.abs(words - words.clip(_DRAWN_WORDS[0], _DRAWN_WORDS[-1]))
            for row in (misfit + rng.random(len(block))).argsort()[: _EXAMPLES - len(examples)]:
                examples += read_rows(block.slice(row, 1), False, shards)
    return found


def _spread_blocks(corpus: Corpus, shards: ShardFolder) -> list[tuple[Shard, int]]:
    places = [(shard, n) for shard in corpus.shards for n in range(shards.block_count(shard))]
    return places[:: -(-len(places) // _BLOCKS_PER_CORPUS) or 1]


@dataclass(frozen=True, slots=True)
class Histogram:
    """The distribution of one language's sentence lengths, in subwords.

    shares: the share of the sentences in each bin of `step` subwords. The last bin holds all longer
        ones too.
    """

    shares: list[float]
    step: int
    median: int
    longest: int


def histograms(lengths: dict[str, Counter[int]]) -> dict[str, Histogram]:
    """Make each language's histogram of lengths, on one scale that holds 99% of every language."""
    counts = {code: np.bincount(list(c), list(c.values())) for code, c in sorted(lengths.items())}
    below = {code: count.cumsum() / count.sum() for code, count in counts.items()}
    step = max((int(share.searchsorted(0.99)) for share in below.values()), default=0) // _BINS + 1
    return {
        code: Histogram(
            (
                np.bincount(np.minimum(np.arange(len(n)) // step, _BINS - 1), n, _BINS) / n.sum()
            ).tolist(),
            step,
            int(below[code].searchsorted(0.5)),
            len(n) - 1,
        )
        for code, n in counts.items()
    }


def score_bins(scores: Array) -> list[tuple[float, float, float]]:
    """List the bins of scores: each one's start, its share, and the share below it.

    They span 0 to 1 if nearly all scores do. Outliers join the first bin or the last. One more
    bin, with no share, marks the end.
    """
    low, high = np.quantile(scores.astype(float), [0.005, 0.995], method="nearest")
    span = (0, 1) if 0 <= low <= high <= 1 else (low, max(high, low + 1e-3 * (1 + abs(low))))
    counts, edges = np.histogram(scores.astype(float).clip(*span), _BINS, span)
    shares = np.append(counts / len(scores), 0)
    return list(
        zip(edges.tolist(), shares.tolist(), (shares.cumsum() - shares).tolist(), strict=True)
    )


def score_cuts(scores: Array, dropped: float) -> Iterator[tuple[float, float]]:
    """Yield shares of the scored rows that could be kept, each with the cut that keeps it.

    dropped: the share that is cut already, and so is missing from the `scores`.
    """
    for share in (share for share in _SHARES_TO_KEEP if share <= 1 - dropped):
        yield share, float(np.quantile(scores, 1 - share / (1 - dropped), method="nearest"))


def needs_attention(
    shards: ShardFolder, summary: dict[str, Any], shares: dict[str, tuple[float, float]]
) -> Iterator[str]:
    """Yield the report's warnings: those of `prepare`, and those that only the totals reveal."""
    manifest = shards.manifest
    larger = (
        "a `vocabulary:` with more pieces" if shards.vocabulary.cuts_lines else "more `merges:`"
    )
    chosen = manifest.settings.get("vocabulary", {})
    is_learned = chosen.get("merges") or re.fullmatch(r"\d+|auto", str(chosen.get("sentencepiece")))
    remedy = f"Use {larger}." if is_learned else "The given tokenizer hardly knows the language."
    yield from manifest.warnings
    for code, row in summary["languages"].items():
        if (unknown := row["unknown"] / max(row["subwords"], 1)) > _HIGH_UNKNOWN:
            yield f"{code}: {unknown:.1%} of its subwords are <unk>. The vocabulary lacks its text."
        if (pieces := row["subwords"] / max(row["words"], 1)) > _HIGH_FERTILITY:
            yield f"{code}: a word takes {pieces:.1f} subwords. {remedy}"
        natural, drawn = shares.get(code, (1, 1))
        if drawn > _MANY_REPEATS * natural:
            yield (
                f"{code}: training sees its text {drawn / natural:.0f} times in one pass over the "
                "data, and may learn it by heart. Add text, or lower its `weight` or "
                "`data.temperature`."
            )
    for pair, row in summary["pairs"].items():
        # With dictionaries and no link at all, `prepare` has warned already.
        is_known = not row["linked_words"] and bool(manifest.settings.get("dictionaries"))
        # Punctuation and numbers meet even in lines that are out of step.
        alike = row["links"].get("same_spelling", 0) / max(sum(row["links"].values()), 1)
        if (translated := row["coverage"] * (1 - alike)) < _LOW_COVERAGE and not is_known:
            is_statistical = manifest.settings.get("alignment", {}).get("statistical")
            more = (
                "text"
                if is_statistical or "induced" in row["entries"]
                else f"`alignment: {{induce: [{pair}]}}`"
            )
            yield (
                f"{pair}: {translated:.0%} of its words are linked to a translation, so few can be "
                f"code-switched. Check that its lines are in step, or add {more}."
            )
    if not any(corpus.split == "valid" and corpus.shards for corpus in manifest.corpora):
        yield "There is no `split: valid` corpus, so training cannot choose its best weights."
