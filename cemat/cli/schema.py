"""The `cemat schema` command, which prints the JSON Schema of a settings file."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from cemat.common.errors import require_extra
from cemat.common.settings import json_schema


class SchemaKind(StrEnum):
    """The kinds of file that `cemat schema` describes."""

    RECIPE = "recipe"
    TRAINING = "training"


def schema(
    kind: Annotated[SchemaKind, typer.Argument(help="A recipe, or a --config file.")],
) -> None:
    """Print the JSON Schema of a recipe or a training config."""
    if kind == SchemaKind.RECIPE:
        require_extra("pipeline")
        from cemat.pipeline.recipe import Recipe

        found = json_schema(Recipe)
    else:
        require_extra("train")
        from cemat.trainer.config import TrainConfig

        found = json_schema(TrainConfig)
        # A config is laid over a preset, which gives each key its default.
        for section in (found, *found["$defs"].values()):
            section.pop("required", None)
            for key in section["properties"].values():
                key.pop("default", None)
    print(json.dumps(found, indent=1, ensure_ascii=False))
