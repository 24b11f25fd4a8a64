"""What a translator must beat: copying the source, and looking up each word."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from cemat.fitting.corpora import evenly_spaced
from cemat.fitting.word_by_word import Usage, word_by_word, words_of
from cemat.schemas.lexicon import fold_case
from cemat.schemas.pairs import Direction
from cemat.shards.reading import Row, Shards
from cemat.text import word_spans
from cemat.translation import scoring

# With fewer passes over its pairs, a model is short of steps and not of text.
_FEW_PASSES = 10
_NEARLY, _FEWEST_LINES = 0.85, 20


def most_linked(rows: Iterable[Row]) -> dict[str, str]:
    """Return for each source word the text that it is most often linked to."""
    counts = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        source, target = row.source.text or "", (row.target and row.target.text) or ""
        for link in row.links("character"):
            word = fold_case(source[link.source.start : link.source.stop])
            counts[word][target[link.target.start : link.target.stop]] += 1
    return {word: linked.most_common(1)[0][0] for word, linked in counts.items()}


class LookUp:
    """A callable that translates word by word, by the links of some pairs and the lexicon."""

    def __init__(self, shards: Path, direction: Direction, most_pairs: int) -> None:
        self._shards, self._direction = Shards(shards), direction
        pairs = evenly_spaced(self._shards.rows("train", "-".join(direction)), most_pairs)
        self._usage = Usage([words_of(row.target) for row in pairs if row.target], direction[1])
        self._linked = most_linked(pairs)

    def __call__(self, rows: Sequence[Row]) -> list[str]:
        (source, target), lines = self._direction, [words_of(row.source) for row in rows]
        unlinked = {fold_case(word.text) for line in lines for word in line} - self._linked.keys()
        listed = {word: self._shards.translations(word, source).get(target) for word in unlinked}
        table = self._linked | {word: each[0] for word, each in listed.items() if each}
        return [word_by_word(line, table, self._usage) for line in lines]


def ignores_source(said: Sequence[str], references: Sequence[str], language: str) -> bool:
    """Say whether translations score nearly as well against other references of like length."""
    if len(references) < _FEWEST_LINES:
        return False
    by_length = sorted(zip(references, said, strict=True), key=lambda pair: len(pair[0]))
    theirs, ours = zip(*by_length, strict=True)
    own, unrelated = (
        scoring.score(ours[1:], [each], language)["chrf"] for each in (theirs[1:], theirs[:-1])
    )
    return bool(unrelated >= _NEARLY * own)


def untranslated_share(lines: Sequence[str], said: Sequence[str], language: str) -> float:
    """Return the share of the lines' words that their translations have unchanged."""
    unchanged = []
    for pair in zip(lines, said, strict=True):
        source, target = (word_spans.words_of(fold_case(text), language) for text in pair)
        unchanged += [word in target for word in source if word[0].isalpha()]
    return fmean(unchanged or [0])


def remedy(passes: float) -> str:
    """Say what would most help a weak model that has read its pairs so many times."""
    if passes < _FEW_PASSES:
        return (
            f"It read its pairs only {passes:.1f} times, so more time would help most. Give a "
            "higher --max-minutes, and a new --out."
        )
    return (
        "More pairs of the kind that is scored would help most. Next come --init from a model that "
        "knows a related language, and more text in the target language."
    )
