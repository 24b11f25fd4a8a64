"""Choosing a trained model's search, and the listed words to give it, on the validation set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cemat.fitting.unlearned import Entry
from cemat.schemas.cases import LEAST_COUNT
from cemat.schemas.pairs import Direction
from cemat.shards.reading import Row
from cemat.text.languages import canonical_code
from cemat.trainer.decoding.search import MAX_RATIO
from cemat.translation import scoring
from cemat.translation.translator import Translator
from cemat.translation.tuning import Tuning

# A listed word is given to the model if its pairs have the word fewer times than one of these.
_RARE = 1, LEAST_COUNT, 20
# What a search must gain over a plainer one, and what the unseen words may lose, by chance.
_MARGIN = 0.2
# Names are copied at any gain, since a wrong one misleads more than it costs in score.
_ANY_GAIN = 0.01
_LONGER, _NGRAM = 1.5, 4
# The shortest translations that are tried, as shares of the references' length.
_LEAST_SHARES = 0.8, 1


def searches(rows: Sequence[Row]) -> list[dict[str, float]]:
    """List searches from the plainest to the one that does most for a model that stops too soon."""
    sources, targets = zip(*((row.source, row.target or row.source) for row in rows), strict=True)
    ratio = sum(len(side.ids) for side in targets) / sum(len(side.ids) for side in sources)
    longer: dict[str, float] = {"length_penalty": _LONGER}
    # A model that must go on would else repeat itself.
    forced = (
        longer | {"min_ratio": round(min(share * ratio, MAX_RATIO), 2), "no_repeat_ngram": _NGRAM}
        for share in _LEAST_SHARES
    )
    return [{}, longer, *forced]


def chrf_plus_bleu(
    translator: Translator, rows: Sequence[Row], direction: Direction, tried: Tuning
) -> float:
    """Score a tuning. A weak model has little BLEU, and chrF alone rewards padding."""
    translator.tunings["-".join(direction)] = tried
    said = translator.translate([row.source.text or "" for row in rows], *direction)
    references = [(row.target and row.target.text) or "" for row in rows]
    scores = scoring.score(said, [references], canonical_code(direction[1]))
    return float(scores["chrf"] + scores["bleu"])


def rare_words(entries: Sequence[Entry], least: int = _RARE[0]) -> dict[str, str]:
    """Return the translations of the words that the pairs have under `least` times."""
    return {entry.word: entry.translation for entry in entries if entry.seen < least}


class _Contest:
    """The best tuning so far, which another replaces if it scores more by a margin."""

    def __init__(self, score: Callable[[Tuning], float]) -> None:
        self._score, self.best, self._best_score = score, Tuning(), score(Tuning())

    def wins(self, margin: float, **changes: Any) -> bool:
        if (tried := replace(self.best, **changes)) != self.best:
            if (found := self._score(tried)) < self._best_score + margin:
                return False
            self.best, self._best_score = tried, found
        return True


def _look_up(contest: _Contest, entries: Sequence[Entry]) -> None:
    """Look up the unseen words unless that loses, and then commoner ones while that gains."""
    for least in _RARE:
        margin = _MARGIN if contest.best.words else -_MARGIN
        if not contest.wins(margin, words=rare_words(entries, least)):
            return


def _copy(contest: _Contest, entries: Sequence[Entry], seen: Mapping[int, float]) -> None:
    """Copy rare names if that gains, and then the rare words that cannot be looked up."""
    known = tuple(sorted(key for key, count in seen.items() if count >= LEAST_COUNT))
    if contest.wins(_ANY_GAIN, copied="names", known=known):
        words = contest.best.words and contest.best.words | rare_words(entries, LEAST_COUNT)
        contest.wins(_MARGIN, copied="words", words=words)


def tune(
    score: Callable[[Tuning], float],
    searches: Sequence[dict[str, float]],
    entries: Sequence[Entry],
    seen: Mapping[int, float],
) -> Tuning:
    """Choose the words to look up, then those to copy, and then the search.

    seen: the `word_counts` of the pairs' sources.
    """
    contest = _Contest(score)
    _look_up(contest, entries)
    _copy(contest, entries, seen)
    for search in searches:
        contest.wins(_MARGIN, search=search)
    return contest.best
