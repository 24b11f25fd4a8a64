"""BLEU and chrF by sacreBLEU, on detokenized text against untouched references."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from cemat.pipeline.text.tokenizer import detokenize
from cemat.schemas.text_setup import load_tokenizers
from cemat.trainer.validation import Reference, Scorer

# Scripts without spaces between words. sacreBLEU's default would score whole clauses there.
_BLEU_TOKENIZERS = {"zh": "zh"} | dict.fromkeys(("ja", "km", "lo", "my", "th"), "char")


def _bleu(language: str) -> BLEU:
    return BLEU(tokenize=_BLEU_TOKENIZERS.get(language, "13a"), force=True)


def score(hypotheses: Sequence[str], references: Sequence[str], language: str) -> dict[str, Any]:
    """The object that `cemat evaluate --json` prints."""
    scores: dict[str, Any] = {}
    for name, metric in (("bleu", _bleu(language)), ("chrf", CHRF())):
        scores[name] = metric.corpus_score(hypotheses, [references]).score
        scores[f"{name}_signature"] = str(metric.get_signature())
    return scores | {"sentences": len(references)}


def validation_scorer(shards: Path) -> Scorer:
    """BLEU for the training loop, which has no detokenizer of its own."""
    tokenizers = load_tokenizers(shards)

    def bleu(hypotheses: Sequence[list[str]], references: Sequence[Reference], code: str) -> float:
        found, wanted = (
            [s if isinstance(s, str) else detokenize(s, code, tokenizers[code]) for s in sentences]
            for sentences in (hypotheses, references)
        )
        return float(_bleu(code).corpus_score(found, [wanted]).score)

    return bleu
