"""Multilingual machine-translation pre-training.

The public API is what `__all__` names. Every other module may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cemat.common.errors import CematError, require_extra

if TYPE_CHECKING:
    from cemat.dictionaries.aligned_pair import AlignedPair
    from cemat.dictionaries.aligner import Aligner
    from cemat.pipeline.cleaning.filters.filter import Filter, Scorer
    from cemat.shards.batches import Batch, Batches, Noise, Noised
    from cemat.shards.reading import Link, Row, Sentence, Shards
    from cemat.trainer.objectives.task import Labels, Objective, Task
    from cemat.translation.lines import Candidate
    from cemat.translation.translator import Translator

__version__ = "0.1.0"
__all__ = [
    "AlignedPair", "Aligner", "Batch", "Batches", "Candidate", "CematError", "Filter", "Labels",
    "Link", "Noise", "Noised", "Objective", "Row", "Scorer", "Sentence", "Shards", "Task",
    "Translator", "__version__",
]  # fmt: skip

# Each name's module, and the extra that it needs.
_HOMES = {
    **dict.fromkeys(("AlignedPair", "Aligner"), ("dictionaries.aligner", "align")),
    **dict.fromkeys(("Filter", "Scorer"), ("pipeline.cleaning.filters.filter", None)),
    **dict.fromkeys(("Link", "Row", "Sentence", "Shards"), ("shards.reading", None)),
    **dict.fromkeys(("Batch", "Batches", "Noise", "Noised"), ("shards.batches", "train")),
    **dict.fromkeys(("Labels", "Objective", "Task"), ("trainer.objectives.task", "train")),
    **dict.fromkeys(("Candidate", "Translator"), ("translation.translator", "text")),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Import a name at its first use, so that `import cemat` needs no torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'cemat' has no attribute {name!r}")
    module, extra = _HOMES[name]
    if extra:
        require_extra(extra)
    return getattr(import_module(f"cemat.{module}"), name)
