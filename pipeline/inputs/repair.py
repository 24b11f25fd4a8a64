"""Undoing HTML entities and mojibake, where a recipe asks for that."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from html.entities import html5

from cemat.common.errors import require_extra
from cemat.pipeline.inputs.reading import Rows, on_one_line

_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|\w{2,31};)")
# Each mangled character becomes two or more that are not ASCII, or one and a space.
_SUSPECT = re.compile("[^\0-\x7f]{2}|[ÂÃ] ")


def unescape(text: str, fully: bool = False) -> str:
    """Undo HTML entities. Only those that end in `;` count, so `?a=1&copy=2` stays as it is.

    fully: also undo those that were escaped again, such as `&amp;#39;`.
    """

    def character(match: re.Match[str]) -> str:
        name = match[1]
        if match[0].startswith("&amp;") and not (fully and (name[0] == "#" or name in html5)):
            return "&" + match[0].removeprefix("&amp;")
        return html.unescape(f"&{name}") if name[0] == "#" or name in html5 else match[0]

    return _ENTITY.sub(character, text) if "&" in text else text


def fix_mojibake(text: str) -> str:
    """Undo UTF-8 that was read in another encoding, such as `Ã©` for `é`."""
    if not _SUSPECT.search(text):
        return text
    from ftfy import fix_encoding

    return fix_encoding(text)


def repaired(batches: Iterable[Rows], entities: bool, mojibake: bool) -> Iterator[Rows]:
    """Yield the rows with their entities, their mojibake, or both undone."""
    if mojibake:
        require_extra("pipeline")
    steps: list[Callable[[str], str]] = [fix_mojibake] * mojibake
    steps += [lambda text: on_one_line(unescape(text, fully=True))] * entities
    for rows in batches:
        for step in steps:
            rows = rows._replace(texts=[list(map(step, side)) for side in rows.texts])
        yield rows
