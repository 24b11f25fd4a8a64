"""All the scores of one system's translations, with the warnings that go with them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from cemat.schemas.pairs import Direction
from cemat.text.languages import canonical_code
from cemat.translation import scoring
from cemat.translation.lines import Candidate
from cemat.translation.scoring import Lines, References, Scores
from cemat.translation.translator import Translator

# The translations and the references, each under that name.
Sides = dict[str, Lines]
Bleu = Callable[..., str]
_TOKENIZED = re.compile(r"\w [.,](?: |$)|@@ |&apos;|&quot;|▁")
_SAMPLE, _SHIFTS = 100, (0, 1, -1, 2, -2, 3, -3)


class Evaluation(NamedTuple):
    """A test set, and how it is scored.

    sources: none, if only files of translations are scored.
    is_paired: the task is within one language.
    tokenize: BLEU's tokenizer, if not the language's.
    """

    sources: Lines
    references: References
    direction: Direction
    is_paired: bool
    tokenize: str | None

    def scores(self, ours: Lines, theirs: Lines | None) -> Scores:
        """Score translations, and compare them with another system's if there is one."""
        language, references = canonical_code(self.direction[1]), self.references
        bleu = scoring.bleu_metric(language, references[0], self.tokenize, warns=True)

        def warnings(lines: Lines) -> Iterator[str]:
            for number, reference in enumerate(references, 1):
                name = f"Reference {number} alone: " if len(references) > 1 else ""
                yield from (name + m for m in score_warnings(lines, reference, self.sources, bleu))

        found = scoring.score(ours, references, language, self.tokenize)
        if self.is_paired:
            found |= scoring.rouge(ours, references, language)
        found["warnings"] = own = list(warnings(ours))
        if theirs:
            found["against"] = scoring.paired_bootstrap(
                ours, theirs, references, language, self.tokenize
            )
            other = warnings(theirs)
            own += [f"--against: {message}" for message in other if message not in own]
        return found

    def model_scores(self, model: Translator, said: list[Candidate]) -> Scores:
        """Return the scores that need the model itself."""
        words = (model.tokenize(reference, self.direction[1]) for reference in self.references)
        found = scoring.tokenized_bleu([each.words for each in said], *words)
        if self.is_paired and model.is_autoregressive:
            found["perplexity"] = model.perplexity(
                self.sources, self.references[0], *self.direction
            )
        return found


def score_warnings(
    hypotheses: Lines, references: Lines, sources: Lines, metric: BLEU
) -> Iterator[str]:
    """Yield a warning for each thing but the translations' quality that moves their score."""

    def bleu(ours: Lines, theirs: Lines) -> str:
        return f"BLEU is {metric.corpus_score(ours, [theirs]).score:.1f}."

    sides = {"translations": hypotheses, "references": references}
    for check in (blank_lines, not_composed, tokenized, lower_cased, other_scripts, out_of_step):
        yield from check(sides, bleu)
    for name, side in sides.items():
        if sum(map(str.__eq__, sources, side)) > len(side) / 2:
            yield f"Most {name} are the same as their sources. Check the files."


def _share(test: Callable[[str], object], lines: Lines) -> float:
    return sum(bool(test(line)) for line in lines) / len(lines)


def blank_lines(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn of blank lines, with the score of the others."""
    kept = [pair for pair in zip(*sides.values(), strict=True) if all(map(str.strip, pair))]
    for name, side in sides.items():
        if blank := sum(not line.strip() for line in side):
            other = f" Without such lines, {bleu(*zip(*kept, strict=True))}" if kept else ""
            yield f"{blank:,} of the {len(side):,} {name} are blank, and are scored.{other}"


def not_composed(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn of text that is not in NFC, with its score in NFC."""
    composed = [[unicodedata.normalize("NFC", line) for line in side] for side in sides.values()]
    for (name, side), own in zip(sides.items(), composed, strict=True):
        if changed := sum(map(str.__ne__, side, own)):
            yield (
                f"{changed:,} of the {name} are not in Unicode's NFC, so like words may not match. "
                f"With both sides in NFC, {bleu(*composed)}"
            )


def tokenized(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn of a side that is tokenized or in subwords."""
    for name, side in sides.items():
        if _share(_TOKENIZED.search, side) > 0.5:
            yield f"The {name} look tokenized. Scores are comparable only on detokenized text."


def lower_cased(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn if one side alone is in lower case, with the score of both so."""
    shares = {name: _share(str.islower, side) for name, side in sides.items()}
    for name, share in shares.items():
        if share > 0.9 and min(shares.values()) < 0.5:
            lowered = ([line.lower() for line in side] for side in sides.values())
            yield f"Only the {name} are in lower case. Ignoring case, {bleu(*lowered)}"


def _script(lines: Lines) -> str | None:
    """Name the script of most letters. Japanese and Korean count as Chinese characters do."""
    letters = (char for line in lines[:_SAMPLE] for char in line if char.isalpha())
    names = Counter(unicodedata.name(char, "?").split()[0].title() for char in letters)
    commonest = max(names, key=names.__getitem__, default=None)
    return "CJK" if commonest in ("Cjk", "Hiragana", "Katakana", "Hangul") else commonest


def other_scripts(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn if the sides are in different scripts."""
    if len(scripts := dict.fromkeys(filter(None, map(_script, sides.values())))) > 1:
        yield "The translations are in {} letters, and the references in {}.".format(*scripts)


def out_of_step(sides: Sides, bleu: Bleu) -> Iterator[str]:
    """Warn if moving the last translations by a few lines raises their chrF by much."""
    ours, theirs = (side[-_SAMPLE:] for side in sides.values())
    if (end := len(theirs) - 3) < 15:
        return
    scores = {n: CHRF().corpus_score(ours[3:end], [theirs[3 + n : end + n]]).score for n in _SHIFTS}
    if scores[best := max(scores, key=scores.__getitem__)] > 1.25 * scores[0]:
        way = f"{abs(best)} line(s) {'down' if best > 0 else 'up'}"
        yield f"The last translations match the references {way}. Are the lines in step?"
