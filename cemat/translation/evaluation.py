"""All the scores of one system's translations, with the warnings that go with them."""

from collections.abc import Iterator
from typing import NamedTuple

from cemat.schemas.pairs import Direction
from cemat.text.languages import canonical_code
from cemat.translation import scoring
from cemat.translation.lines import Candidate
from cemat.translation.score_warnings import score_warnings
from cemat.translation.scoring import Lines, References, Scores
from cemat.translation.translator import Translator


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
