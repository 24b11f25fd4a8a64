"""Word links beside model-labelled ones, for languages with no human alignments at hand.

Multilingual BERT's eighth layer links each subword to its nearest on the other side (SimAlign:
Jalili Sabet et al. 2020). A link found both ways counts as sure, and one found one way as possible.
The model errs too, and is downloaded from the Hugging Face hub. The lines are every sixth of NTREX
from the fourth; the aligner's settings were chosen on other lines.
"""

import tempfile
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from cemat.schemas.escapes import unescaped
from cemat.text.tokenizers.registry import TOKENIZERS
from cemat.text.tokenizers.tokenizer import load_tokenizer
from harness import data_folder, lines
from link_quality import Gold, links_of, official_rule, precision_recall, prepared

MODEL = "google-bert/bert-base-multilingual-cased"
LANGUAGES = "zh", "ja", "ar", "hi", "ru", "tr"
LABELLED = slice(3, None, 6)
Embedded = tuple[torch.Tensor, list[int]]


def words_of(data: Path, code: str, rows: slice = LABELLED) -> list[list[str]]:
    settings = TOKENIZERS[{"zh": "jieba", "ja": "fugashi"}.get(code, "moses")]()
    sentences = load_tokenizer(code, settings)(lines(data / f"ntrex/newstest2019.{code}.gz")[rows])
    return [list(map(unescaped, words)) for words in sentences.tolist()]


@torch.no_grad()
def embed(sentences: list[list[str]]) -> list[Embedded]:
    """Each subword's unit vector, and its word."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    model.encoder.layer, found = model.encoder.layer[:8], []
    for words in sentences:
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        vectors = model(**inputs).last_hidden_state[0, 1:-1]
        found.append((torch.nn.functional.normalize(vectors), inputs.word_ids()[1:-1]))
    return found


def label(gold: Gold, sources: list[Embedded], targets: list[Embedded]) -> None:
    for row, ((ours, i), (theirs, j)) in enumerate(zip(sources, targets, strict=True)):
        similarity = ours @ theirs.T
        forward = set(enumerate(similarity.argmax(1).tolist()))
        backward = {pair[::-1] for pair in enumerate(similarity.argmax(0).tolist())}
        gold.sure.update((row, i[a], j[b]) for a, b in forward & backward)
        gold.possible.update((row, i[a], j[b]) for a, b in forward | backward)


if __name__ == "__main__":
    data = data_folder("ntrex", "muse")
    english = words_of(data, "en")
    vectors = embed(english)
    print("pair   official rule | ours          | recall, times the official")
    for code in LANGUAGES:
        other = words_of(data, code)
        gold = Gold(("en", code), list(zip(english, other, strict=True)), set(), set())
        label(gold, vectors, embed(other))
        with tempfile.TemporaryDirectory() as folder:
            settings = {
                "dictionaries": str(data / "muse"),
                "tokenizers": {"ja": {"name": "fugashi"}},
            }
            ours = links_of(prepared(gold, [], Path(folder), **settings), gold)
        (p, r), (q, s) = (
            precision_recall(x, gold) for x in (official_rule(gold, data / "muse"), ours)
        )
        print(f"en-{code}  {p:.3f} / {r:.3f} | {q:.3f} / {s:.3f} | {s / r:.1f}×", flush=True)
