"""Typed settings from plain data, by pydantic, with errors that name the file, line and key."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, fields
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from cemat.common.errors import CematError, suggest

T = TypeVar("T")
Count = Annotated[int, Field(ge=1)]
Proportion = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]

# What was expected, by the first word of the type of pydantic's error.
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "tuple": "a list",
    "dict": "keys and values",
    "dataclass": "keys and values",
}


class LocatedMapping(dict[str, Any]):
    """A mapping that knows the line where it starts, and the line of each key."""

    line: int
    lines: dict[str, int]


class _SettingError(ValueError):
    """An error for pydantic to report, about a whole mapping or about one `key` of it."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class Settings:
    """The base of every dataclass that users fill in, which `parse` checks against its types.

    A rule that spans several keys goes in `__post_init__`, which raises `CematError`.
    """

    __slots__ = ()

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls: Any, data: Any, build: Callable[[Any], Any]) -> Any:
        if isinstance(data, Mapping):
            _check_keys(data, [field.name for field in fields(cls)])
            for key, kinds in _scalar_types(cls).items():
                _check_scalar(key, data.get(key), kinds)
        try:
            return build(data)
        except CematError as error:
            raise _SettingError(str(error)) from None


def _check_keys(data: Mapping[str, Any], known: Collection[str]) -> None:
    for key in data:
        if key not in known:
            section, _, inner = str(key).partition(".")
            if section in known:
                raise _SettingError(f"unknown key. Put `{inner}:` under `{section}:`.", key)
            raise _SettingError(f"unknown key. {suggest(key, known)}", key)


def _check_scalar(key: str, value: Any, kinds: set[Any]) -> None:
    """Refuse what pydantic would misread: true as the number 1, and 1.10 as the text `1.1`."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_scalar(key, item, kinds)
    elif isinstance(value, bool) and bool not in kinds:
        raise _SettingError(f"takes a value, and not {str(value).lower()}.", key)
    elif isinstance(value, float) and str in kinds and float not in kinds:
        raise _SettingError(f"expected text, found {value}. Put it in quotes.", key)


@cache
def _scalar_types(kind: type) -> dict[str, set[Any]]:
    """Find the types of single values in each field that holds nothing but such values."""

    def leaves(hint: Any) -> set[Any]:
        return {leaf for part in get_args(hint) for leaf in leaves(part)} or {hint}

    found = {key: leaves(hint) for key, hint in get_type_hints(kind).items()}
    plain = {bool, int, float, str, type(None), ...}
    return {key: kinds for key, kinds in found.items() if kinds <= plain}


_REFERENCE = Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]


class _OutsideSettings(BaseModel, extra="allow"):
    """A class from another package, with its own settings."""

    name: _REFERENCE


_OUTSIDE = _REFERENCE | _OutsideSettings


def chosen_by_name(
    table: Mapping[str, Any], what: str, default: str = "", load: Callable[[str], Any] | None = None
) -> PlainValidator:
    """Return a validator that picks a setting's class from `table` by the setting's `name`.

    A name alone stands for that class's defaults. `what` is what messages call such a thing.

    load: gives the class for a name of the form `module:name`.
    """

    def choose(data: Any) -> Any:
        data = data if isinstance(data, Mapping) else {"name": data}
        if not data.get("name", default):
            raise _SettingError(f"give {what} a `name:`. {suggest('', table)}")
        if ":" in (name := str(data.get("name", default))) and load:
            try:
                kind = load(name)
            except CematError as error:
                raise _SettingError(str(error), "name") from error
            settings = {key: value for key, value in data.items() if key != "name"}
            return _adapter(kind).validate_python([settings])[0]
        if name not in table:
            raise _SettingError(f"{name!r} is not {what}. {suggest(name, table)}", "name")
        return _adapter(table[name]).validate_python([data])[0]

    names = Literal[tuple(table)]  # type: ignore[valid-type]
    forms = reduce(or_, table.values()) | names
    return PlainValidator(choose, json_schema_input_type=forms | _OUTSIDE if load else forms)


def chosen_by_key(table: Mapping[str, Any], default: str = "") -> PlainValidator:
    """Return a validator that picks a setting's class by which key of `table` the setting has."""

    def choose(data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise _SettingError(f"expected keys and values, found {_shown(data)}.")
        _check_keys(data, {field.name for kind in table.values() for field in fields(kind)})
        if len(keys := [key for key in table if data.get(key)] or [default]) > 1 or not keys[0]:
            named = ", ".join(f"`{key}:`" for key in (keys if keys[0] else table))
            raise _SettingError(f"give exactly one of {named}, with a value.")
        known = {field.name for field in fields(table[keys[0]])}
        for key in (key for key in data if key not in known):
            raise _SettingError(f"`{key}:` does not go with `{keys[0]}:`. Remove it.", key)
        return _adapter(table[keys[0]]).validate_python([data])[0]

    return PlainValidator(choose, json_schema_input_type=reduce(or_, table.values()))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """Make the validator of a list of `kind`. A bare dataclass could not be given a config."""
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid", coerce_numbers_to_str=True))


def parse(kind: type[T], data: Any, file: Path | str, defaults: T | None = None) -> T:
    """Build `kind` from plain data, laid over `defaults` if they are given.

    `file` is where messages say that the data came from.
    """
    whole = data if defaults is None else _overlay(asdict(defaults), data)  # type: ignore[call-overload]
    try:
        settings: T = _adapter(kind).validate_python([whole])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise CematError(_explain(error.errors(), data, str(file))) from None
    except CematError as error:
        raise CematError(f"{file}: {error}") from None
    return settings


def json_schema(kind: Any) -> dict[str, Any]:
    """Describe the data that `parse` takes for `kind`, as a JSON Schema."""
    schema = _adapter(kind).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | {
        **schema["$defs"].pop(kind.__name__),
        "$defs": schema["$defs"],
    }


def _overlay(defaults: Any, data: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(data, Mapping)):
        return data
    return defaults | {key: _overlay(defaults.get(key), value) for key, value in data.items()}


def _explain(errors: list[ErrorDetails], data: Any, file: str) -> str:
    """Return the message for the first invalid value.

    A value that fits no member of a union has an error for each member.
    """
    places = [_locate(error, data) for error in errors]
    related = [place for place in places if place[0][: len(places[0][0])] == places[0][0]]
    keys, line = place = max(related, key=lambda place: len(place[0]))
    cause = _cause([error for error, where in zip(errors, places, strict=True) if where == place])
    path = ".".join(key for key in keys if isinstance(key, str))
    return ": ".join(filter(None, [f"{file}:{line}" if line else file, path, cause]))


def _locate(error: ErrorDetails, data: Any) -> tuple[list[str | int], int | None]:
    """Find the keys and indexes that lead to an error's value, and its line if that is known."""
    keys, line = list[str | int](), getattr(data, "line", None)
    steps = *error["loc"][1:], getattr(error.get("ctx", {}).get("error"), "key", None)
    for step in (step for step in steps if step is not None):
        if isinstance(data, LocatedMapping):
            line = data.lines.get(str(step), line)
        is_index = isinstance(data, list) and step in range(len(data))
        if is_index or (isinstance(data, Mapping) and step in data):
            keys.append(step)
            data = data[step]
            line = getattr(data, "line", line) if is_index else line
    return keys, line


def _cause(errors: list[ErrorDetails]) -> str:
    """Say what is wrong with one value, given all of pydantic's errors about it."""
    value = errors[0]["input"]
    for error in errors:
        context = error.get("ctx", {})
        match error["type"]:
            case "value_error":
                return str(context["error"])
            case "missing":
                return f"the key {error['loc'][-1]!r} is missing."
            case "unexpected_keyword_argument":
                return "unknown key."
            case "literal_error" | "enum":
                known = context["expected"].split("'")[1::2]
                return f"{error['input']!r} is not known. {suggest(str(error['input']), known)}"
            case "greater_than_equal":
                return f"is {value}, but must be at least {context['ge']:g}."
            case "less_than_equal":
                return f"is {value}, but must be at most {context['le']}."
    kinds = dict.fromkeys(_EXPECTED.get(error["type"].partition("_")[0]) for error in errors)
    if expected := " or ".join(filter(None, kinds)):
        return f"expected {expected}, found {_shown(value)}."
    return f"{errors[0]['msg']}."


def _shown(value: Any) -> str:
    return "nothing" if value is None else repr(value)[:80]


def flattened(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of nested settings, under a key such as `model.width`."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
