"""Formats with a row of the corpus on each line, which may be malformed."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from cemat.pipeline.inputs.lines import MAX_BROKEN_SHARE
from cemat.pipeline.inputs.reading import Reading, Rows
from cemat.schemas.errors import CematError


class MalformedError(Exception):
    """The cause and the remedy."""


def parsed_records(
    reading: Reading, lines: Iterable[tuple[int, str]], parse: Callable[[str], Sequence[str]]
) -> Iterator[Rows]:
    """A few malformed lines in training data are dropped. More of them stop the job."""
    languages, number, first_fault = reading.source.languages, 0, ""
    for number, line in lines:
        if not line.strip(" "):
            reading.drop(languages, "empty", (), number)
            continue
        try:
            yield Rows(languages, [(text,) for text in parse(line)], (number,))
        except MalformedError as error:
            first_fault = first_fault or f":{number}: {error}"
            reading.drop(languages, "malformed", (line,), number)
    if count := reading.drops[languages].counts["malformed"]:
        share = f"{count:,} of {number:,} lines"
        if count > MAX_BROKEN_SHARE * number or reading.entry.split != "train":
            raise CematError(f"{reading.source.paths[0]}{first_fault} ({share} are malformed.)")
        reading.warnings.append(f"{reading.name}{first_fault} ({share} were dropped.)")
