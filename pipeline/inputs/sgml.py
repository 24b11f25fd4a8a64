"""The reader for the test sets of IWSLT and of WMT up to 2020, whose text has bare `&` and `<`."""

import re

from cemat.common.errors import CematError
from cemat.pipeline.inputs.lines import numbered_lines
from cemat.pipeline.inputs.reading import Reading, on_one_line
from cemat.pipeline.inputs.repair import unescape
from cemat.pipeline.inputs.signatures import FileKind
from cemat.pipeline.inputs.xml import entity_error

Segments = dict[tuple[str, str], tuple[int, str]]

_TAG = re.compile(r"<(doc|seg|/seg)\b([^<>]*)>", re.IGNORECASE)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|$)")
_EMPTY = re.compile(r"(<seg\b[^<>]*)/>", re.IGNORECASE)


def _attribute(name: str, attributes: str) -> str:
    found = re.search(rf"""\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""", attributes, re.I)
    return "".join(found.groups("")) if found else ""


def sgml_segments(reading: Reading, encoding: str) -> Segments:
    """Return each segment's line number and text, keyed by its document and id.

    Of a document with several references, only the first is kept.
    """
    path, segments = reading.source.paths[0], Segments()
    document, system, systems = "", "", dict[str, str]()
    key, start, parts = ("", ""), 0, list[str]()
    for number, line in numbered_lines(reading, encoding, FileKind.SGML):
        if not segments and not start and "<!ENTITY" in line:
            raise entity_error(path, number)
        text, *rest = _TAG.split(_EMPTY.sub(r"\1></seg>", line))
        if start:
            parts.append(text)
        for tag, attributes, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if bool(start) != (tag.lower() == "/seg"):
                raise CematError(
                    f"{path}:{start or number}: <seg> and </seg> do not pair. Mend it."
                )
            if tag.lower() == "doc":
                document, system = _attribute("docid", attributes), _attribute("sysid", attributes)
            elif tag.lower() == "seg":
                key, start, parts = (document, _attribute("id", attributes)), number, [text]
            else:
                if systems.setdefault(document, system) != system:
                    reading.drop(reading.source.languages, "other_reference", parts, start)
                elif key in segments:
                    raise CematError(f"{path}:{start}: segment {key[1]!r} repeats. Renumber it.")
                else:
                    pieces = enumerate(_CDATA.split(" ".join(parts)))
                    whole = "".join(piece if n % 2 else unescape(piece) for n, piece in pieces)
                    segments[key] = start, on_one_line(whole).strip()
                start = 0
    if start:
        raise CematError(f"{path}:{start}: this <seg> never ends. Fetch the file again.")
    if not segments:
        raise CematError(
            f"{path}:1: no <seg> here, so it is no test set of WMT or IWSLT. Extract the text of "
            "other XML, and give plain text a name that does not end in .sgm or .xml."
        )
    return segments
