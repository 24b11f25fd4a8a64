"""Multilingual machine-translation pre-training.

The public API is what `__all__` names. Every other module may change between releases.
"""

from typing import TYPE_CHECKING, Any

from cemat.schemas.errors import CematError

if TYPE_CHECKING:
    from cemat.translator import Translator

__version__ = "0.1.0"
__all__ = ["CematError", "Translator", "__version__"]


def __getattr__(name: str) -> Any:
    """Import `Translator` at first use, so that `import cemat` needs no torch."""
    if name != "Translator":
        raise AttributeError(f"module 'cemat' has no attribute {name!r}")
    from cemat.schemas.errors import require_extra

    require_extra("translate")
    from cemat.translator import Translator

    return Translator
