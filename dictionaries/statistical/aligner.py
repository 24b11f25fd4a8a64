"""Using a trained model: each row's links, and entries for a dictionary."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from cemat.common.ragged import Array, Ragged
from cemat.dictionaries.statistical.bitext import Bitext
from cemat.dictionaries.statistical.confidence import confidences, link_features
from cemat.dictionaries.statistical.model import AlignmentModel
from cemat.dictionaries.statistical.symmetrize import symmetrized
from cemat.schemas.pairs import Method
from cemat.schemas.rows import SURE, Origin

# Links from this confidence up, in percent, have the lowest error rate.
LEAST_CONFIDENCE = 45
_ONE_ROW = 1.2
# An entry needs this many sure links, which are this share of those of either word.
_MIN_LINKS, _MIN_SHARE = 3, 0.2


def align(model: AlignmentModel, batches: Iterable[Bitext], method: Method = "confident") -> Ragged:
    """Link the words of each row. A row's links depend on it and the model alone.

    Returns links in the fields of `rows.LINK`, each followed by its confidence in percent.
    """
    return Ragged.concatenate([_links(model, batch, method) for batch in batches])


def _links(model: AlignmentModel, batch: Bitext, method: Method) -> Ragged:
    weighed, features = link_features(model, batch, found := model.posteriors(batch))
    percent = np.floor(100 * confidences(features))
    if method == "confident":
        cells, percent = weighed[percent >= LEAST_CONFIDENCE], percent[percent >= LEAST_CONFIDENCE]
    else:
        cells = symmetrized(batch, found, method)
        percent = batch.dense(weighed, percent)[cells]
    percent = np.where(_is_attested(model, batch, cells), percent, percent.clip(max=SURE - 1))
    rows = batch.lines[0].rows.take((words := batch.words_of(cells))[0])
    i, j = (at - side.offsets.take(rows) for at, side in zip(words, batch.lines, strict=True))
    marks = batch.dense(batch.evidenced, batch.origins + np.uint8(1))[cells]
    origins = np.where(marks, marks - 1, Origin.STATISTICAL)
    values = np.stack([i, i + 1, j, j + 1, origins, percent], 1).astype(np.int32)
    return Ragged.from_rows(values, rows, len(batch.cells) - 1)


def _is_attested(model: AlignmentModel, batch: Bitext, cells: Array) -> Array:
    """Say whether each cell has evidence, or more links than its own row can have given it.

    Otherwise only the words' places speak for it, as they do in a short row that is no translation.
    """
    has_evidence = batch.dense(batch.evidenced, batch.priors > 0)[cells]
    is_attested: Array = has_evidence | (model.link_counts(batch, cells) > _ONE_ROW)
    return is_attested


def best_entries(linked: Mapping[tuple[str, str], int]) -> list[tuple[str, str]]:
    """Choose dictionary entries, given how often each pair of words has a sure link."""
    ours, theirs = Counter[str](), Counter[str]()
    for (source, target), count in linked.items():
        ours[source] += count
        theirs[target] += count
    return sorted(
        (source, target)
        for (source, target), count in linked.items()
        if source != target
        and count >= max(_MIN_LINKS, _MIN_SHARE * min(ours[source], theirs[target]))
    )
