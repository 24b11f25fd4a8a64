"""Scoring with sacreBLEU and rouge-score, on detokenized text unless a function says otherwise."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

from cemat.common.errors import CematError
from cemat.schemas.pairs import base_language
from cemat.text.codec import load_codec

Scores = dict[str, Any]
Lines = Sequence[str]
# Each holds one reference translation of every line.
References = Sequence[Lines]
ROUGES = ("rouge1", "rouge2", "rougeL")
# sacreBLEU's own choices.
_OWN_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
# Scripts without spaces between words. sacreBLEU's default would score whole clauses there.
_BY_SCRIPT = {
    "char": regex.compile(
        r"[\p{Hiragana}\p{Katakana}\p{Khmer}\p{Lao}\p{Myanmar}\p{Thai}\p{Tibetan}]"
    ),
    "zh": regex.compile(r"\p{Han}"),
}
_RESAMPLES = 1_000


def tokenizer_for_script(references: Lines, usual: str) -> str:
    """Name the tokenizer for text without spaces, or else the `usual` one."""
    text = "".join(references[:1_000])
    least = sum(map(str.isalpha, text)) / 4
    return next((name for name, s in _BY_SCRIPT.items() if len(s.findall(text)) > least), usual)


def bleu_metric(
    language: str, references: Lines, asked: str | None = None, warns: bool = False
) -> BLEU:
    """Make BLEU with the tokenizer that is `asked` for, or sacreBLEU's own, or the script's."""
    by_script = tokenizer_for_script(references, "13a")
    name = str(asked or _OWN_TOKENIZERS.get(base_language(language), by_script))
    try:
        return BLEU(tokenize=name, force=True)
    except RuntimeError:
        remedy = f"BLEU's tokenizer {name} needs: pip install 'sacrebleu[{name[:2]}]'"
        if asked:
            raise CematError(remedy) from None
        if warns:
            warnings.warn(
                f"{remedy}. This score uses {by_script}, and is not comparable.", stacklevel=2
            )
        return BLEU(tokenize=by_script, force=True)


def _metrics(bleu: BLEU) -> dict[str, BLEU | CHRF]:
    return {"bleu": bleu, "chrf": CHRF(), "chrf++": CHRF(word_order=2)}


def _with_signature(
    name: str, metric: BLEU | CHRF, hypotheses: Lines, references: References
) -> Scores:
    """Return a metric's corpus score under `name`, together with its sacreBLEU signature."""
    value = metric.corpus_score(hypotheses, references).score
    return {name: value, f"{name}_signature": str(metric.get_signature())}


def score(
    hypotheses: Lines, references: References, language: str, tokenize: str | None = None
) -> Scores:
    """Return corpus BLEU, chrF and chrF++, their signatures, and the number of sentences."""
    bleu = bleu_metric(language, references[0], tokenize)
    scores = (_with_signature(*each, hypotheses, references) for each in _metrics(bleu).items())
    return {key: value for own in scores for key, value in own.items()} | {
        "sentences": len(hypotheses)
    }


def tokenized_bleu(hypotheses: Sequence[Lines], *references: Sequence[Lines]) -> Scores:
    """Return the paper's kind of BLEU, on words as the model's tokenizer cuts and spells them."""
    ours, *theirs = ([" ".join(words) for words in side] for side in (hypotheses, *references))
    return _with_signature("tokenized_bleu", BLEU(tokenize="none", force=True), ours, theirs)


def paired_bootstrap(
    ours: Lines, theirs: Lines, references: References, language: str, tokenize: str | None = None
) -> Scores:
    """Compare two systems' scores by paired bootstrap resampling.

    For each metric, returns the other system's score, the difference, the p-value, and half of each
    system's 95% confidence interval.
    """
    systems, metrics = (
        [("a", theirs), ("b", ours)],
        _metrics(bleu_metric(language, references[0], tokenize)),
    )
    _, table = PairedTest(systems, metrics, references, "bs", _RESAMPLES)()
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


def rouge(hypotheses: Lines, references: References, language: str) -> Scores:
    """Return the mean F1 of ROUGE-1, ROUGE-2 and ROUGE-L, from 0 to 100.

    The library's own tokenizer and stemmer know only a to z, so they are used for English alone.
    """
    from rouge_score.rouge_scorer import RougeScorer

    cut = BLEU(tokenize=tokenizer_for_script(references[0], "intl")).tokenizer

    def words(text: str) -> list[str]:
        return [word for word in cut(text.casefold()).split() if any(map(str.isalnum, word))]

    scorer = RougeScorer(
        ROUGES, True, tokenizer=None if language == "en" else SimpleNamespace(tokenize=words)
    )
    rows = list(map(scorer.score_multi, zip(*references, strict=True), hypotheses))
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
    return float(bleu_metric(code, wanted).corpus_score(found, [wanted]).score)
