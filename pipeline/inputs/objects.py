"""Finding the languages among the named fields of JSON and Parquet, by the rule for tables."""

from collections.abc import Mapping, Sequence

from cemat.common.errors import suggest
from cemat.pipeline.inputs.fields import UnclearFieldsError, Wanted, advice, find_places
from cemat.pipeline.inputs.labels import fields_naming


def keys_of(objects: Sequence[Mapping[str, str]], wanted: Wanted) -> list[str]:
    """Return each language's key, given a file's first objects. A dot leads into an inner one."""
    keys = list(dict.fromkeys(key for each in objects for key in each))
    rows = [[each.get(key, "") for key in keys] for each in objects]
    try:
        return _chosen(keys, rows, wanted)
    except UnclearFieldsError as error:
        hint = advice([keys, *rows], wanted, by_name=True) if keys else "No field holds a string."
        raise UnclearFieldsError(f"{error} {hint}") from None


def _chosen(keys: list[str], rows: Sequence[Sequence[str]], wanted: Wanted) -> list[str]:
    for column in map(str, wanted.columns):
        if column not in keys:
            raise UnclearFieldsError(f"has no text under {column!r}. {suggest(column, keys)}")
    if wanted.columns:
        return list(map(str, wanted.columns))
    # Beside `translation.id`, an `id` is the row's.
    inner = [key.rpartition(".")[2] for key in keys]
    nested = [label * ("." in key) for key, label in zip(keys, inner, strict=True)]
    for labels in (nested * (len(set(inner)) < len(inner)), inner, keys):
        if places := find_places(labels, rows, wanted):
            return [keys[place] for place in places]
    missing = [code for code in wanted.languages if not fields_naming(code, keys)]
    raise UnclearFieldsError(f"has no text under {(missing or wanted.languages)[0]!r}.")
