"""Fits the weights of a link's confidence, on half of each set of human links, and prints them.

Each set counts alike, with MUSE and without. To show that the weights carry over to other
languages, each set's error rate on that half is also given with weights from the other four.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cemat.common.ragged import Array
from cemat.dictionaries.candidates import EntryIndex
from cemat.dictionaries.matching import MAX_WORDS
from cemat.dictionaries.muse import parse_dictionary
from cemat.dictionaries.statistical.aligner import LEAST_CONFIDENCE
from cemat.dictionaries.statistical.bitext import Bitext, batches
from cemat.dictionaries.statistical.confidence import WEIGHTS, add_distant_links, link_features
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.training import train
from cemat.dictionaries.word_pairs import WordPairs
from cemat.text.words import Words
from harness import data_folder, lines
from human_links import CHOSEN_ON, Sentences, error_rate, human_sets
from link_quality import Gold


class Cells(NamedTuple):
    gold: Gold
    links: list[tuple[int, int, int]]
    features: Array

    def under(self, weights: Array) -> Array:
        """Return the features, with those from a first pass as these weights make them."""
        rows, i, j = np.transpose(self.links)
        add_distant_links(self.features, rows * MAX_WORDS + i, rows * MAX_WORDS + j, weights)
        return self.features


def batches_of(text: Sentences, languages: tuple[str, str], muse: Path | None) -> list[Bitext]:
    paths = (
        (p for p in muse.iterdir() if set(p.name[:5].split("-")) == set(languages)) if muse else ()
    )
    lists = [parse_dictionary(lines(p), p.name, tuple(p.name[:5].split("-"))) for p in paths]
    known = EntryIndex.of(WordPairs(lists, lambda _, words: words).entries(*languages))
    return list(batches(list(map(Words.from_lists, zip(*text, strict=True))), languages, known))


def candidates(data: Path) -> Iterator[Cells]:
    for gold, text in human_sets(data):
        for muse in (None, data / "muse"):
            own = batches_of(text, gold.languages, muse)
            model, links, features, first = AlignmentModel(train(own)), [], [], 0
            for batch in own:
                if first >= len(gold.sentences):
                    break
                cells, values = link_features(model, batch, model.posteriors(batch))
                rows = batch.cells.searchsorted(cells, "right") - 1
                i, j = (
                    at - s.offsets[rows]
                    for at, s in zip(batch.words_of(cells), batch.lines, strict=True)
                )
                is_used = ((rows + first) % 2 == CHOSEN_ON) & (rows + first < len(gold.sentences))
                links += map(tuple, np.column_stack([rows + first, i, j])[is_used].tolist())
                features.append(values[is_used])
                first += len(batch.cells) - 1
            yield Cells(gold, links, np.concatenate(features).astype(np.float64))


def fit(sets: list[Cells]) -> Array:
    """Logistic regression by Newton's method. A link that is only possible counts for nothing."""
    pairs = [(each.gold, link) for each in sets for link in each.links]
    is_sure = np.array([link in gold.sure for gold, link in pairs])
    shares = np.array([(link not in gold.possible) / len(gold.sure) for gold, link in pairs])
    shares, weights = shares / shares.sum(), np.zeros(len(WEIGHTS))
    for _ in range(30):
        features = np.concatenate([each.under(weights) for each in sets])
        p = 1 / (1 + np.exp(-features @ weights))
        curvature = (features.T * shares * p * (1 - p)) @ features + 4e-5 * np.eye(len(weights))
        weights -= np.linalg.solve(
            curvature, features.T @ (shares * (p - is_sure)) + 4e-5 * weights
        )
    return weights


def rate(own: Cells, weights: Array) -> float:
    is_linked = 100 / (1 + np.exp(-own.under(weights) @ weights)) >= LEAST_CONFIDENCE
    found = {link for link, linked in zip(own.links, is_linked, strict=True) if linked}
    return error_rate(found, own.gold, CHOSEN_ON)


if __name__ == "__main__":
    sets = list(candidates(data_folder("alignment", "muse", "ntrex")))
    weights = fit(sets)
    for number, own in enumerate(sets):
        others = fit([each for each in sets if each.gold is not own.gold])
        name = "-".join(own.gold.languages) + ", MUSE" * (number % 2)
        print(f"{name}: {rate(own, weights):.3f}; with the others' weights {rate(own, others):.3f}")
    for name, weight in zip(WEIGHTS, weights, strict=True):
        print(f'    "{name}": {weight:.2f},')
