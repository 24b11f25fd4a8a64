"""Writing the demo's generated corpus, its dictionaries and its recipe."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from cemat.common.files import write_bytes
from cemat.demo.concepts import Clause, draw_clause
from cemat.demo.grammar import sentence, word_pairs

RECIPE = """\
# Written by `cemat demo`. All of this text is generated from a toy grammar.
corpora:
  - name: generated
    parallel: {en: corpus/train.en-de.en, de: corpus/train.en-de.de}
  - name: generated
    parallel: {en: corpus/train.en-es.en, es: corpus/train.en-es.es}
  - name: generated
    parallel: {en: corpus/train.en-tr.en, tr: corpus/train.en-tr.tr}
  - name: generated
    monolingual: {de: corpus/mono.de, tr: corpus/mono.tr}
  - name: generated
    parallel: {en: corpus/valid.en, de: corpus/valid.de}
    split: valid
  - name: generated
    parallel: {en: corpus/test.en, de: corpus/test.de}
    split: test
dictionaries: dictionaries/
vocabulary: {sentencepiece: 800}
"""
_DICTIONARY_CLAUSES = 3_000


def _distinct_clauses(seed: int) -> Iterator[Clause]:
    """Yield random clauses without repeats, so that training sees no valid or test sentence."""
    rng, seen = random.Random(seed), set()
    while True:
        if (clause := draw_clause(rng)) not in seen:
            seen.add(clause)
            yield clause


def _write(path: Path, lines: Iterable[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def write_corpus(folder: Path, pairs: int = 4_000, held_out: int = 200, seed: int = 1) -> Path:
    """Write the demo's corpus, dictionaries and recipe, and return the recipe's path."""
    clauses = _distinct_clauses(seed)
    files = [
        *((f"train.en-{code}", ("en", code), pairs) for code in ("de", "es", "tr")),
        *(("mono", (code,), pairs // 2) for code in ("de", "tr")),
        *((split, ("en", "de"), held_out) for split in ("valid", "test")),
    ]
    for name, languages, count in files:
        drawn = list(islice(clauses, count))
        for code in languages:
            _write(folder / "corpus" / f"{name}.{code}", (sentence(c, code) for c in drawn))
    drawn = list(islice(clauses, _DICTIONARY_CLAUSES))
    for code in ("de", "es", "tr"):
        entries = sorted({entry for clause in drawn for entry in word_pairs(clause, code)})
        _write(folder / "dictionaries" / f"en-{code}.txt", map(" ".join, entries))
    write_bytes(folder / "recipe.yaml", RECIPE.encode())
    return folder / "recipe.yaml"
