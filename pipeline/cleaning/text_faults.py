"""Judging rows by their text alone, before they are compared with any other row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.ragged import Array
from cemat.pipeline.cleaning.filters.applying import dropped_by, set_up_once
from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.pipeline.cleaning.rules import add_faults, kept_rows, letter_faults
from cemat.pipeline.cleaning.settings import Cleaning
from cemat.schemas.pairs import Languages, is_bitext
from cemat.text.taught_languages import STOCK, Identifier


def text_faults(
    sides: Sequence[pa.StringArray],
    is_long: Array,
    languages: Languages,
    cleaning: Cleaning,
    identifier: Identifier = STOCK,
) -> pa.StringArray:
    """Return the first rule that each row breaks, or null if it breaks none.

    sides: each side's `comparable` lines.
    is_long: True for each row that `has_long_word`.
    identifier: what `wrong_language` judges by.
    """
    is_empty = np.any([pc.binary_length(side).to_numpy() == 0 for side in sides], axis=0)
    reasons = pa.nulls(len(is_empty), pa.string())
    reasons = add_faults(reasons, {"empty": is_empty, "long_word": is_long})
    for rule in cleaning.text_filters if is_bitext(languages) else ():
        kept = [side.take(kept_rows(reasons)) for side in sides]
        loaded = identifier if isinstance(rule, WrongLanguage) else set_up_once(rule)
        reasons = add_faults(reasons, {rule.name: dropped_by(rule, kept, languages, loaded)})
    if len(sides) == 2:
        kept = [side.take(kept_rows(reasons)) for side in sides]
        reasons = add_faults(reasons, letter_faults(kept, cleaning))
    return reasons


def has_long_word(sides: Sequence[pa.StringArray], limit: int) -> Array:
    """Return True for each row with a run of over `limit` characters without a space.

    Tokenizers and BPE take more than linear time in the length of such a run.
    """
    is_long = np.zeros(len(sides[0]), bool)
    for lines in sides:
        for row in np.flatnonzero(pc.binary_length(lines).to_numpy() > limit):
            is_long[row] |= max(map(len, lines[row].as_py().split(" "))) > limit
    return is_long
