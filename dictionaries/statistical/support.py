"""How far the rest of a corpus supports each row as a translation."""

from collections.abc import Iterable

import numpy as np

from cemat.common.ragged import Array
from cemat.dictionaries.statistical.bitext import LEVELS, Bitext
from cemat.dictionaries.statistical.counts import SoftLinks
from cemat.dictionaries.statistical.model import BACK_OFF, DISCOUNT, AlignmentModel, Posteriors
from cemat.dictionaries.statistical.training import agreed_links
from cemat.schemas.rows import Origin

# A link counts in full from these log odds up. Copied words also meet in rows that are misaligned.
_FULL_LOG_ODDS, _COPIED = 4, 0.5
# Each side has one more word, of this weight and support, which steadies the score of a short row.
_USUAL_WEIGHT, _USUAL_SUPPORT = 8, 0.4


def support(model: AlignmentModel, batches: Iterable[Bitext]) -> Array:
    """Return for each row the share of its words with links that other rows or a dictionary back.

    The side with the lower share counts. A word weighs more if it is rare, and if it is usually
    linked. A row's own links are left out of the counts.
    """
    return np.concatenate([_support(model, batch) for batch in batches])


def _support(model: AlignmentModel, batch: Bitext) -> Array:
    own = agreed_links(model.posteriors(batch))
    found = model.posteriors(batch, own)
    links, shares = agreed_links(found), []
    backed = links.weights * _backing(model, batch, found, links.cells, own)
    sides = zip(batch.lines, batch.is_mark, found.words, batch.words_of(links.cells), strict=True)
    for lines, is_mark, words, linked in sides:
        supported = np.bincount(linked, backed, len(lines.values)).clip(max=1)
        weights = ~is_mark[lines.values] * (1 - words.unlinked) * np.log(words.rarity[:, -1])
        part, whole = (
            np.bincount(lines.rows, w, len(lines)) for w in (weights * supported, weights)
        )
        shares.append((part + _USUAL_WEIGHT * _USUAL_SUPPORT) / (whole + _USUAL_WEIGHT))
    lower: Array = np.minimum(*shares)
    return lower


def _backing(
    model: AlignmentModel, batch: Bitext, found: Posteriors, cells: Array, own: SoftLinks
) -> Array:
    """Return how far each cell's words are known as translations, from 0 to 1."""
    counts = (model.link_counts(batch, cells) - batch.dense(*own)[cells]).clip(0)
    odds = counts**2 / (counts + DISCOUNT) + batch.dense(batch.evidenced, batch.priors)[cells]
    for words, i in zip(found.words, batch.words_of(cells), strict=True):
        odds = odds * np.sqrt(
            words.rarity[i, -LEVELS] / (words.links[i, -LEVELS] + BACK_OFF[-LEVELS])
        )
    is_copied = batch.dense(batch.evidenced, batch.origins)[cells] == Origin.SAME_SPELLING
    backing: Array = (np.log1p(odds) / _FULL_LOG_ODDS).clip(max=1) * np.where(is_copied, _COPIED, 1)
    return backing
