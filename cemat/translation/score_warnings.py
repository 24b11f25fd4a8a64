"""Warnings about a test set and its translations, where their score would mislead."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

Lines = Sequence[str]
_TOKENIZED = re.compile(r"\w [.,](?: |$)|@@ |&apos;|&quot;|▁")
_SAMPLE = 200


def score_warnings(
    hypotheses: Lines, references: Lines, sources: Lines, metric: BLEU
) -> Iterator[str]:
    """Yield a warning for each thing but the translations' quality that moves their score."""

    def bleu(ours: Lines, theirs: Lines) -> float:
        return float(metric.corpus_score(ours, [theirs]).score)

    sides = {"translations": hypotheses, "references": references}
    for name, side in sides.items():
        if blank := sum(not line.strip() for line in side):
            kept = [pair for pair in zip(*sides.values(), strict=True) if all(map(str.strip, pair))]
            other = (
                f" Without such lines, BLEU is {bleu(*zip(*kept, strict=True)):.1f}."
                if kept
                else ""
            )
            yield f"{blank:,} of the {len(side):,} {name} are blank, and are scored.{other}"
    composed = [[unicodedata.normalize("NFC", line) for line in side] for side in sides.values()]
    for (name, side), own in zip(sides.items(), composed, strict=True):
        if changed := sum(map(str.__ne__, side, own)):
            yield (
                f"{changed:,} of the {name} are not in Unicode's NFC, so like words may not match. "
                f"With both sides in NFC, BLEU is {bleu(*composed):.1f}."
            )
    for (name, side), (_, opposite) in zip(sides.items(), reversed(sides.items()), strict=True):
        if _share(_TOKENIZED.search, side) > 0.5:
            yield f"The {name} look tokenized. Scores are comparable only on detokenized text."
        if _share(str.islower, side) > 0.9 > 0.5 > _share(str.islower, opposite):
            lowered = ([line.lower() for line in each] for each in sides.values())
            yield f"Only the {name} are in lower case. Ignoring case, BLEU is {bleu(*lowered):.1f}."
    if len(scripts := dict.fromkeys(filter(None, map(_script, sides.values())))) > 1:
        yield "The translations are in {} letters, and the references in {}.".format(*scripts)
    if sum(map(str.__eq__, sources, references)) > len(references) / 2:
        yield "Most references are the same as their sources. Check the files."
    if shift := _better_shift(hypotheses[-_SAMPLE:], references[-_SAMPLE:]):
        yield f"The last translations match the references {shift}. Are the lines in step?"


def _share(test: Callable[[str], object], lines: Lines) -> float:
    return sum(bool(test(line)) for line in lines) / len(lines)


def _script(lines: Lines) -> str | None:
    """Name the script of most letters. Japanese and Korean count as Chinese characters do."""
    letters = (char for line in lines[:_SAMPLE] for char in line if char.isalpha())
    names = Counter(unicodedata.name(char, "?").split()[0].title() for char in letters)
    commonest = max(names, key=names.__getitem__, default=None)
    return "CJK" if commonest in ("Cjk", "Hiragana", "Katakana", "Hangul") else commonest


def _better_shift(hypotheses: Lines, references: Lines) -> str | None:
    """Say which way the lines are out of step, if a shift by one raises chrF by much."""
    if len(references) < 20:
        return None
    ways = {
        None: (hypotheses, references),
        "one line down": (hypotheses[:-1], references[1:]),
        "one line up": (hypotheses[1:], references[:-1]),
    }
    scores = {
        way: CHRF().corpus_score(ours, [theirs]).score for way, (ours, theirs) in ways.items()
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 1.25 * scores[None] else None
