"""From two languages' documents to their sentence pairs: match, learn, and align."""

from collections.abc import Iterator, Sequence

import numpy as np

from cemat.dictionaries.sentences.aligner import (
    Aligned,
    SentenceModel,
    align_matches,
    learn_model,
    sample_of,
)
from cemat.dictionaries.sentences.matching import match_by_content
from cemat.dictionaries.sentences.side import Document, Side
from cemat.dictionaries.sentences.word_model import Knowledge


def pair_sentences(
    documents: Sequence[Sequence[Document]],
    languages: Sequence[str],
    given: Sequence[tuple[int, int]],
    sites: Sequence[Sequence[int]] | None,
    knowledge: Knowledge,
) -> Iterator[tuple[int, int, Aligned]]:
    """Yield the numbers of each two documents that match, and the groups of their sentences.

    documents, languages: in the languages' alphabetical order.
    given: the matches that are known.
    sites: the number of each document's site, if more matches are to be found by content.
    """
    if not all(documents) or not (given or sites):
        return
    source, target = (Side.of(documents[n], languages[n], n) for n in (0, 1))
    matches = np.array(given, np.int64).reshape(-1, 2)
    start = sample_of(source, target, matches) if given else (source, target)
    model = SentenceModel.guess(*start, knowledge.to_counts(source, target))
    if sites:
        numbers = np.array(sites[0]), np.array(sites[1])
        matches, model = match_by_content(source, target, numbers, model, matches)
    if len(matches):
        matches = matches[matches[:, 0].argsort()]
        model = learn_model(*sample_of(source, target, matches), model)
    alignments = align_matches(source, target, matches, model)
    for (i, j), aligned in zip(matches.tolist(), alignments, strict=True):
        yield i, j, aligned
