"""Reading YAML files so that each key remembers its line."""

import re
from math import inf
from pathlib import Path
from typing import Any

import yaml

from cemat.common.errors import CematError
from cemat.common.lines import read_lines
from cemat.common.settings import LocatedMapping

_MAX_DEPTH, _MAX_VALUES = 50, 500_000


class _Loader(yaml.SafeLoader):
    """A loader with the scalars of YAML 1.2: `no` is Norwegian, and `1e-4` is a number."""


def _construct_mapping(loader: _Loader, node: yaml.MappingNode) -> LocatedMapping:
    seen = set()
    for key, _ in node.value:
        if (name := str(key.value)) in seen:
            raise yaml.MarkedYAMLError(None, None, f"{name!r} is given twice", key.start_mark)
        seen.add(name)
    items = loader.construct_mapping(node, deep=True).items()
    mapping = LocatedMapping((str(key), value) for key, value in items)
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


def _check_size(text: str, path: Path | str) -> None:
    """Refuse YAML that is too deep or too large once its aliases are expanded."""
    # Each open collection's anchor, number of values and height; the document comes first.
    anchors: dict[str | None, tuple[float, int]] = {}
    opened: list[tuple[str | None, float, int]] = [(None, 0, 0)]
    for event in yaml.parse(text, _Loader):
        anchor = getattr(event, "anchor", None)
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[anchor] = inf, 0  # An alias inside its own anchor has no end.
            opened.append((anchor, 1, 1))
        elif isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
            if isinstance(event, yaml.CollectionEndEvent):
                anchor, *own = opened.pop()
                anchors[anchor] = own[0], int(own[1])
            elif isinstance(event, yaml.ScalarEvent):
                anchors[anchor] = 1, 0
            (values, height), (outer, total, highest) = anchors.get(anchor, (1, 0)), opened.pop()
            opened.append((outer, total + values, max(highest, height + 1)))
        if opened[-1][1] > _MAX_VALUES or len(opened) + opened[-1][2] > _MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise CematError(
                f"{path}:{line}: with its aliases expanded, this is nested over {_MAX_DEPTH} deep "
                f"or has over {_MAX_VALUES:,} values. Check its brackets and aliases."
            )


def read_yaml(path: Path) -> Any:
    """Read a YAML file into plain data, in which each mapping is a `LocatedMapping`."""
    return parse_yaml(read_lines(path), path)


def parse_yaml(lines: list[str], path: Path | str) -> Any:
    """Parse lines of YAML. `path` is where messages say that they came from."""
    lines = [*lines, ""]
    try:
        _check_size(text := "\n".join(lines), path)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        text = lines[min(line, len(lines)) - 1]
        raise CematError(
            f"{path}:{line}: not valid YAML: {error.problem}, in {text!r}. "
            "Indent with plain spaces, put one after each colon, and quote odd values."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise CematError(f"{path}: not valid YAML: {error}") from None
