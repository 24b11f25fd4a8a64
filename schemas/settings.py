"""Typed settings from YAML or JSON, with errors that name the file, the line and the key."""

import dataclasses
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from cemat.schemas.errors import CematError, suggest
from cemat.schemas.lines import read_lines

T = TypeVar("T")

_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a list",
    dict: "keys and values",
}


class _Mapping(dict[str, Any]):
    """A YAML mapping that remembers the line of each key."""

    line: int
    lines: dict[str, int]


class _Loader(yaml.SafeLoader):
    """YAML with the scalars of version 1.2: `no` is Norwegian, and `1e-4` is a number."""


def _construct_mapping(loader: _Loader, node: yaml.MappingNode) -> _Mapping:
    seen = set()
    for key, _ in node.value:
        if (name := str(key.value)) in seen:
            raise yaml.MarkedYAMLError(None, None, f"{name!r} is given twice", key.start_mark)
        seen.add(name)
    items = loader.construct_mapping(node, deep=True).items()
    mapping = _Mapping((str(key), value) for key, value in items)
    mapping.line = node.start_mark.line + 1
    mapping.lines = {str(key.value): key.start_mark.line + 1 for key, _ in node.value}
    return mapping


_Loader.add_constructor("tag:yaml.org,2002:map", _construct_mapping)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_yaml(path: Path) -> Any:
    lines = [*read_lines(path), ""]
    try:
        return yaml.load("\n".join(lines), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        text = lines[min(line, len(lines)) - 1]
        raise CematError(
            f"{path}:{line}: not valid YAML: {error.problem}, in {text!r}. "
            "Indent with plain spaces, put one after each colon, and quote odd values."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise CematError(f"{path}: not valid YAML: {error}") from None


@dataclasses.dataclass(frozen=True, slots=True)
class _Place:
    file: str
    line: int | None = None
    keys: tuple[str, ...] = ()

    def inside(self, mapping: Any, key: str) -> "_Place":
        line = mapping.lines.get(key) if isinstance(mapping, _Mapping) else self.line
        return _Place(self.file, line, (*self.keys, key))

    def error(self, message: str) -> CematError:
        where = f"{self.file}:{self.line}" if self.line else self.file
        return CematError(": ".join(filter(None, [where, ".".join(self.keys), message])))


def parse(kind: type[T], data: Any, file: Path | str, defaults: T | None = None) -> T:
    """Build the dataclass `kind` from plain data, laid over `defaults` if they are given."""
    settings: T = _parse(kind, data, _Place(str(file)), defaults)
    return settings


def _parse(kind: Any, data: Any, place: _Place, defaults: Any = None) -> Any:
    if kind is Any:
        return data
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        fitting = [option for option in arguments if _fits(option, data)]
        return _parse((fitting or arguments)[0], data, place, defaults)
    if origin is Literal:
        if data not in arguments:
            raise place.error(f"{data!r} is not known. {suggest(str(data), arguments)}")
        return data
    if not _fits(kind, data):
        found = "nothing" if data is None else repr(data)[:80]
        raise place.error(f"expected {_KINDS[_plain_type(kind)]}, found {found}.")
    if origin is tuple:
        return tuple(_parse(arguments[0], item, place) for item in data)
    if origin is dict:
        return {key: _parse(arguments[1], data[key], place.inside(data, key)) for key in data}
    if dataclasses.is_dataclass(kind):
        return _parse_dataclass(kind, data, place, defaults)
    return None if data is None else kind(data)


def _plain_type(kind: Any) -> Any:
    return dict if dataclasses.is_dataclass(kind) else get_origin(kind) or kind


def _fits(kind: Any, data: Any) -> bool:
    plain = _plain_type(kind)
    if plain is dict:
        return isinstance(data, Mapping)
    wider = {float: (int, float), str: (str, int), tuple: (list, tuple), Literal: (str,)}
    return type(data) in wider.get(plain, (plain or NoneType,))


@cache
def _field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def _parse_dataclass(kind: Any, data: Mapping[str, Any], place: _Place, defaults: Any) -> Any:
    types, values = _field_types(kind), {}
    for key, value in data.items():
        inside = place.inside(data, key)
        if key not in types:
            raise inside.error(f"unknown key. {suggest(key, types)}")
        values[key] = _parse(types[key], value, inside, getattr(defaults, key, None))
    if isinstance(data, _Mapping):
        place = dataclasses.replace(place, line=data.line)
    for field in dataclasses.fields(kind) if defaults is None else ():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in values:
            raise place.error(f"the key {field.name!r} is missing.")
    try:
        return kind(**values) if defaults is None else dataclasses.replace(defaults, **values)
    except CematError as error:
        raise place.error(str(error)) from None


def check_range(settings: Any, low: float, high: float, *names: str) -> None:
    """Refuse a field outside low..high, both included. None passes."""
    for name in names:
        value = getattr(settings, name)
        if value is not None and not low <= value <= high:
            allowed = f"at least {low}" if high == float("inf") else f"from {low} to {high}"
            raise CematError(f"{name} is {value}, but must be {allowed}.")
