"""Language pairs, and the directions in which they are translated."""

from collections.abc import Sequence
from typing import Literal

from cemat.common.errors import CematError

# A corpus's languages, in alphabetical order unless a direction was asked for.
Languages = tuple[str, ...]
Direction = tuple[str, str]
# The ways to choose a pair's links. All but the first are named as in fast_align's `atools`.
Method = Literal[
    "confident",
    "forward",
    "reverse",
    "intersect",
    "union",
    "grow-diag",
    "grow-diag-final",
    "grow-diag-final-and",
]


def is_bitext(languages: tuple[str, ...]) -> bool:
    """Say whether a corpus has two different languages, whose sides translate each other.

    Monolingual text and a task within one language are not bitext.
    """
    return languages[0] != languages[-1]


def base_language(name: str) -> str:
    """Return the language of which a name such as `zh_Hant` is a variant."""
    return name.partition("_")[0]


def pair_name(languages: tuple[str, ...]) -> str:
    """Return a name such as `de-en`, or a single language's code."""
    return "-".join(languages)


def parse_direction(name: str) -> Direction:
    """Split a name such as `en-de` into its source and target languages."""
    match name.strip().split("-"):
        case [source, target] if source and target:
            return in_usual_case(source), in_usual_case(target)
        case _:
            raise CematError(f"{name!r} is not a direction. Write source-target, as in en-de.")


def in_usual_case(language: str) -> str:
    """Write a language in lower case, and a variant's script and region as in `sr_Latn_RS`."""
    code, *rest = language.split("_")
    return "_".join([code.lower(), *(p.title() if len(p) == 4 else p.upper() for p in rest)])


def describe_directions(directions: Sequence[str]) -> str:
    """List directions, or count their languages if they are all those between more than four."""
    count = len({code for name in directions for code in name.split("-")})
    is_every = count > 4 and len(directions) == count * (count - 1)
    return f"any two of {count} languages" if is_every else ", ".join(directions)
