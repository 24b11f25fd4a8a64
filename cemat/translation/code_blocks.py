"""Following blocks of code through a file that is translated line by line."""

from cemat.translation.segments.syntax import OPENS_CODE


class CodeBlocks:
    """A callable that says of each line in turn whether it is code.

    opened_at: the number of the line that began the block which is still open, or 0.
    """

    def __init__(self) -> None:
        self.opened_at, self._number, self._end = 0, 0, ""

    def __call__(self, line: str) -> bool:
        self._number += 1
        if self.opened_at:
            if line.strip().startswith(self._end) or (
                self._end[0] == "<" and self._end in line.lower()
            ):
                self.opened_at = 0
            return True
        if found := OPENS_CODE.match(line):
            self.opened_at, self._end = (
                self._number,
                found["fence"] or f"</{found['element'].lower()}>",
            )
        return bool(found)
