"""Objectives by the name that `--objective` takes."""

from cemat.schemas.errors import CematError, suggest
from cemat.trainer.objectives.autoregressive import Autoregressive
from cemat.trainer.objectives.cemat import Cemat
from cemat.trainer.objectives.task import Objective

OBJECTIVES: dict[str, type[Objective]] = {"cemat": Cemat, "at": Autoregressive}


def find_objective(name: str) -> type[Objective]:
    if name not in OBJECTIVES:
        raise CematError(f"{name!r} is not an objective. {suggest(name, OBJECTIVES)}")
    return OBJECTIVES[name]
