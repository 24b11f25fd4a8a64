"""Finding the languages among the named fields of JSON and Parquet, by the rule for tables."""

from collections.abc import Sequence
from functools import lru_cache

from cemat.common.errors import suggest
from cemat.pipeline.inputs.layout import UnclearFieldsError, Wanted, places_by_label, places_by_role


@lru_cache(maxsize=256)
def keys_of(keys: tuple[str, ...], wanted: Wanted) -> Sequence[str]:
    """Return each language's key among an object's. A dot in a key leads into an inner object."""
    for column in map(str, wanted.columns):
        if column not in keys:
            raise UnclearFieldsError(f"has no text under {column!r}. {suggest(column, keys)}")
    if wanted.columns:
        return list(map(str, wanted.columns))
    inner = [key.rpartition(".")[2] for key in keys]
    for find, labels in (
        (places_by_label, inner),
        (places_by_label, keys),
        (places_by_role, inner),
    ):
        if places := find(labels, wanted):
            return [keys[place] for place in places]
    missing = [code for code in wanted.languages if not places_by_label(keys, Wanted((code,)))]
    raise UnclearFieldsError(f"has no text under {(missing or wanted.languages)[0]!r}.")
