"""Scoring with sacreBLEU and rouge-score, on detokenized text unless a function says otherwise."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

from cemat.pipeline.text.codec import load_codec
from cemat.schemas.pairs import base_language

Scores = dict[str, Any]
Lines = Sequence[str]
ROUGES = ("rouge1", "rouge2", "rougeL")
# Scripts without spaces between words. sacreBLEU's default would score whole clauses there.
_BLEU_TOKENIZERS = {"zh": "zh"} | dict.fromkeys(("ja", "km", "lo", "my", "th"), "char")
_RESAMPLES = 1_000


def bleu_metric(language: str) -> BLEU:
    """Make sacreBLEU's metric, with the tokenizer that suits the language."""
    return BLEU(tokenize=_BLEU_TOKENIZERS.get(base_language(language), "13a"), force=True)


def _with_signature(name: str, metric: BLEU | CHRF, hypotheses: Lines, references: Lines) -> Scores:
    """Return a metric's corpus score under `name`, together with its sacreBLEU signature."""
    value = metric.corpus_score(hypotheses, [references]).score
    return {name: value, f"{name}_signature": str(metric.get_signature())}


def score(hypotheses: Lines, references: Lines, language: str) -> Scores:
    """Return corpus BLEU and chrF, their signatures, and the number of sentences."""
    bleu = _with_signature("bleu", bleu_metric(language), hypotheses, references)
    return (
        bleu
        | _with_signature("chrf", CHRF(), hypotheses, references)
        | {"sentences": len(references)}
    )


def tokenized_bleu(hypotheses: Sequence[Lines], references: Sequence[Lines]) -> Scores:
    """Return the paper's kind of BLEU, on words as the model's tokenizer cuts and spells them."""
    sides = ([" ".join(words) for words in side] for side in (hypotheses, references))
    return _with_signature("tokenized_bleu", BLEU(tokenize="none", force=True), *sides)


def paired_bootstrap(ours: Lines, theirs: Lines, references: Lines, language: str) -> Scores:
    """Compare two systems' BLEU and chrF by paired bootstrap resampling.

    For each metric, returns the other system's score, the difference, the p-value, and half of each
    system's 95% confidence interval.
    """
    systems, metrics = [("a", theirs), ("b", ours)], {"bleu": bleu_metric(language), "chrf": CHRF()}
    _, table = PairedTest(systems, metrics, [references], "bs", _RESAMPLES)()
    results: list[Any] = [column for name, column in table.items() if name != "System"]
    return {
        name: {
            "other": other.score,
            "difference": own.score - other.score,
            # sacreBLEU finds no resample with a greater difference than none, and would say 0.001.
            "p_value": 1.0 if own.score == other.score else float(own.p_value),
            "interval": float(own.ci),
            "other_interval": float(other.ci),
        }
        for name, (other, own) in zip(metrics, results, strict=True)
    }


def rouge(hypotheses: Lines, references: Lines, language: str) -> Scores:
    """Return the mean F1 of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 100.

    The library's own tokenizer and stemmer know only a to z, so they are used for English alone.
    """
    from rouge_score.rouge_scorer import RougeScorer

    cut = BLEU(tokenize=_BLEU_TOKENIZERS.get(base_language(language), "intl")).tokenizer

    def words(text: str) -> list[str]:
        return [word for word in cut(text.casefold()).split() if any(map(str.isalnum, word))]

    scorer = RougeScorer(
        ROUGES, True, tokenizer=None if language == "en" else SimpleNamespace(tokenize=words)
    )
    rows = list(map(scorer.score, references, hypotheses))
    return {name: 100 * fmean(row[name].fmeasure for row in rows) for name in ROUGES}


def validation_bleu(
    shards: Path, hypotheses: Sequence[list[str]], references: Sequence[str | list[str]], code: str
) -> float:
    """Return BLEU for the training loop, detokenizing each sentence that is a list of tokens.

    The loop has no detokenizer of its own, so the one in the folder `shards` is used.
    """
    codec = load_codec(shards)
    found, wanted = (
        [each if isinstance(each, str) else codec.join(each, code) for each in sentences]
        for sentences in (hypotheses, references)
    )
    return float(bleu_metric(code).corpus_score(found, [wanted]).score)
