"""An experiment's rows, each compared with another by a paired bootstrap test."""

import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sacrebleu.metrics.bleu import BLEU

from cemat.common.files import write_bytes
from cemat.common.settings import Settings
from cemat.translation.scoring import bleu_metric

SIGNIFICANCE = 0.05
_RESAMPLES, _SEED = 1_000, 12345


@dataclass(frozen=True, kw_only=True)
class Row(Settings):
    """against: the key of the row to compare with. paper: the difference that a paper reports.
    steps_of: the key of the row whose steps, seed by seed, replace this one's budgets.
    stretch: how many times those steps the first stage gets.
    """

    name: str
    pretraining: dict[str, Any] | None = None
    tuning: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (1,)
    against: str | None = None
    paper: float | None = None
    steps_of: str | None = None
    stretch: float = 1


class Scored(NamedTuple):
    """One seed's steps, and the counts that BLEU is made from. No translation is kept.

    counts: for each sentence, its length, its reference's, and of 1- to 4-grams the matches and
        then the totals.
    """

    steps: list[int]
    counts: list[list[int]]

    @classmethod
    def of(
        cls, steps: list[int], translations: Sequence[str], references: Sequence[str], language: str
    ) -> "Scored":
        metric = bleu_metric(language, references)
        pairs = zip(translations, references, strict=True)
        scores = (metric.corpus_score([said], [[wanted]]) for said, wanted in pairs)
        return cls(steps, [[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores])

    @classmethod
    def load(cls, path: Path) -> "Scored":
        return cls(**json.loads(gzip.decompress(path.read_bytes())))

    def save(self, path: Path) -> None:
        write_bytes(path, gzip.compress(json.dumps(self._asdict()).encode(), mtime=0))


def bleu_of(sums: Sequence[int]) -> float:
    return BLEU.compute_bleu(list(sums[2:6]), list(sums[6:]), *sums[:2], "exp").score


class Bootstrap(NamedTuple):
    """BLEU on a test set, and on resamples of its sentences, which are sacreBLEU's own draws."""

    bleu: float
    resampled: np.ndarray

    @classmethod
    def of(cls, scored: Scored) -> "Bootstrap":
        counts = np.array(scored.counts)
        draws = np.random.default_rng(_SEED).choice(len(counts), (_RESAMPLES, len(counts)))
        resampled = [bleu_of(counts[rows].sum(0).tolist()) for rows in draws]
        return cls(bleu_of(counts.sum(0).tolist()), np.array(resampled))

    @property
    def interval(self) -> float:
        """Half the width of the 95% interval."""
        ordered, tail = np.sort(self.resampled), _RESAMPLES // 40
        return float(ordered[-tail - 1] - ordered[tail]) / 2

    def p_value(self, other: "Bootstrap") -> float:
        """Test the difference from another system on the same resamples (Koehn, 2004)."""
        if not (difference := abs(self.bleu - other.bleu)):
            return 1.0
        gaps = np.abs(self.resampled - other.resampled)
        return (int((gaps - gaps.mean() > difference).sum()) + 1) / (_RESAMPLES + 1)


class Result(NamedTuple):
    """steps, bleu: for each of the `seeds`. differences: by seed, where the `other` row has it too.
    interval: half the width of the 95% one.
    """

    row: Row
    seeds: list[int]
    steps: list[list[int]]
    bleu: list[float]
    interval: float
    other: Row | None
    differences: dict[int, float]
    verdict: str


def widest_gap(bleu: Mapping[str, Sequence[float]]) -> tuple[float, str]:
    """The most that the seeds of one row differ by, and that row."""
    return max((max(seeds) - min(seeds), row) for row, seeds in bleu.items())


def verdict(
    differences: Sequence[float], p_values: Sequence[float], spread: float, paper: float | None
) -> str:
    """A difference counts if every seed has it beyond chance, and beyond the seeds' `spread`."""
    if max(p_values) >= SIGNIFICANCE or max(min(differences), -max(differences)) <= spread:
        return "within noise"
    return "against the paper" if (paper or 0) * differences[0] < 0 else ""


def compare(rows: Mapping[str, Row], scored: Mapping[str, Mapping[int, Scored]]) -> list[Result]:
    tested = {key: {n: Bootstrap.of(s) for n, s in seeds.items()} for key, seeds in scored.items()}
    bleu = {key: [each.bleu for each in seeds.values()] for key, seeds in tested.items()}
    spread, _ = widest_gap(bleu)
    results = []
    for key, row in ((key, row) for key, row in rows.items() if key in scored):
        ours, theirs = tested[key], tested.get(row.against, {})
        shared = [seed for seed in ours if seed in theirs]
        differences = [ours[seed].bleu - theirs[seed].bleu for seed in shared]
        p_values = [ours[seed].p_value(theirs[seed]) for seed in shared]
        results.append(
            Result(
                row,
                list(ours),
                [each.steps for each in scored[key].values()],
                bleu[key],
                fmean(each.interval for each in ours.values()),
                rows[row.against] if shared else None,
                dict(zip(shared, differences, strict=True)),
                verdict(differences, p_values, spread, row.paper) if shared else "",
            )
        )
    return results


def table(results: Sequence[Result]) -> Iterator[str]:
    yield "| Training | Seeds | Steps | BLEU | Compared with | Difference | Paper's scale |"
    yield "|---|---|---|---|---|---|---|"
    for each in results:
        differences = "; ".join(f"{value:+z.1f}" for value in each.differences.values())
        if 0 < len(each.differences) < len(each.seeds):
            differences += f" (seed {'; '.join(map(str, each.differences))})"
        cells = (
            each.row.name,
            "; ".join(map(str, each.seeds)),
            "; ".join(" + ".join(f"{steps:,}" for steps in stages) for stages in each.steps),
            f"{'; '.join(f'{value:.1f}' for value in each.bleu)} ± {each.interval:.1f}",
            each.other.name if each.other else "",
            ", ".join(filter(None, [differences, each.verdict])),
            "" if each.row.paper is None else f"{each.row.paper:+.1f}",
        )
        yield f"| {' | '.join(cells)} |"


def noise_note(results: Sequence[Result]) -> str:
    if all(len(each.seeds) == 1 for each in results):
        return "No row has two seeds, so the noise is only that of the choice of test sentences."
    gap, name = widest_gap({each.row.name: each.bleu for each in results})
    return f'The widest gap between seeds is {gap:.1f}, in "{name}".'


def plot(results: Sequence[Result], path: Path) -> None:
    figure = Figure(figsize=(7, 0.9 + 0.3 * len(results)), layout="constrained")
    axes, names = figure.subplots(), [each.row.name for each in results]
    colours = ["tab:blue" if each.row.pretraining else "tab:gray" for each in results]
    means, intervals = [fmean(each.bleu) for each in results], [each.interval for each in results]
    axes.bar_label(axes.barh(names, means, xerr=intervals, color=colours), fmt="%.1f", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("BLEU, with its 95% bootstrap interval")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
