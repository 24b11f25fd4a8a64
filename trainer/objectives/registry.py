"""Objectives by the name that `--objective` takes."""

import os
import sys
from typing import get_args

from cemat.common.errors import CematError, suggest
from cemat.common.plugins import import_subclass
from cemat.trainer.data.streams import Reads
from cemat.trainer.objectives.autoregressive import Autoregressive
from cemat.trainer.objectives.cemat import Cemat
from cemat.trainer.objectives.mass import Mass
from cemat.trainer.objectives.mbart import Mbart
from cemat.trainer.objectives.mrasp import Mrasp
from cemat.trainer.objectives.nat import NonAutoregressive
from cemat.trainer.objectives.task import Decoding, Objective
from cemat.trainer.objectives.unsupervised import Unsupervised

OBJECTIVES: dict[str, type[Objective]] = {
    "cemat": Cemat,
    "mass": Mass,
    "mrasp": Mrasp,
    "mbart": Mbart,
    "at": Autoregressive,
    "nat": NonAutoregressive,
    "unsupervised": Unsupervised,
}
OBJECTIVE_SECTIONS = {
    section
    for kind in OBJECTIVES.values()
    for section in (kind.section, *kind.further_sections)
    if section
}


def find_objective(name: str) -> type[Objective]:
    """Return the class of a built-in objective, or import the user's `module:Class`."""
    if ":" in name:
        return _imported(name)
    if name not in OBJECTIVES:
        raise CematError(f"{name!r} is not an objective. {suggest(name, OBJECTIVES)}")
    return OBJECTIVES[name]


def _imported(name: str) -> type[Objective]:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    kind = import_subclass(name, (Objective,), "in the current folder")
    if kind.reads not in (kinds := get_args(Reads)):
        raise CematError(f"{name} has reads = {kind.reads!r}. {suggest(kind.reads, kinds)}")
    if kind.decoding not in (None, *(kinds := get_args(Decoding))):
        raise CematError(f"{name} has decoding = {kind.decoding!r}. Choose from {kinds}, or None.")
    return kind
