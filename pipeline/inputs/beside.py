"""Reading a file that has a line for each line of a corpus, such as its links or its scores."""

from collections.abc import Iterator
from itertools import islice

from cemat.common.errors import CematError
from cemat.common.lines import decode_lines, refuse_undecodable
from cemat.pipeline.inputs.reading import Reading, Rows


def lines_beside(
    batches: Iterator[Rows], reading: Reading, file: int, key: str
) -> Iterator[tuple[Rows, list[str]]]:
    """Yield each batch with its rows' lines in one more of the source's files.

    key: what the recipe calls that file.
    """
    path = reading.source.paths[file]
    lines = refuse_undecodable(decode_lines(reading.content(file), path), path)
    remedy = (
        f"`{key}:` needs a line for each line of {reading.source.paths[0]}, and a blank one for a "
        f"pair without {key}."
    )
    read = kept = 0
    for rows in batches:
        own = []
        for number in rows.lines:
            if (line := next(islice(lines, number - read - 1, None), None)) is None:
                raise CematError(f"{path}: has no line {number:,}. {remedy}")
            own.append(line)
            read, kept = number, kept + 1
        yield rows, own
    unread = (d.counts[why] for d in reading.drops.values() for why in ("encoding", "long_line"))
    total = kept + sum(unread)
    for number, line in enumerate(lines, read + 1):
        if number > total and line.strip():
            raise CematError(f"{path}:{number}: the corpus has only {total:,} lines. {remedy}")
