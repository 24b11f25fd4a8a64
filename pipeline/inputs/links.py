"""Reading a file of Pharaoh links in step with the two sides of its corpus."""

import re
from collections.abc import Iterator

from cemat.common.errors import CematError
from cemat.dictionaries.pharaoh import parse_links
from cemat.pipeline.inputs.beside import lines_beside
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.schemas.pairs import Languages

# What `stage: tokenized` keeps as a word.
_WORD = re.compile("[^\x00-\x20\x7f-\x9f]+")


def with_links(batches: Iterator[Rows], reading: Reading, order: Languages) -> Iterator[Rows]:
    """Yield the rows with their links, which are read from the source's last file.

    order: the languages as the recipe and the links have them. Rows have them alphabetically.
    """
    path = reading.source.paths[-1]
    step = 1 if order == reading.source.languages else -1
    for rows, lines in lines_beside(batches, reading, -1, "links"):
        links = []
        for number, line, *texts in zip(rows.lines, lines, *rows.texts[::step], strict=True):
            try:
                found = parse_links(line, tuple(len(_WORD.findall(t)) for t in texts), order)
            except CematError as error:
                raise CematError(f"{path}:{number}: {error}") from None
            links.append([word for link in found for word in link[::step]])
        yield rows._replace(links=links)
