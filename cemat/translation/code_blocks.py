"""Following the blocks that are not translated through a file that is read line by line."""

import re

from cemat.translation.segments.syntax import OPENS_BLOCK


class CodeBlocks:
    """A callable that says of each line in turn whether it is in a block of several lines.

    opened_at: the number of the line that began the block which is still open, or 0.
    closed: the first and the last line of each block that has ended.
    """

    def __init__(self) -> None:
        self.opened_at, self.closed = 0, list[tuple[int, int]]()
        self._number, self._depth, self._opening, self._closing = 0, 0, "", ""

    def __call__(self, line: str) -> bool:
        self._number += 1
        if self.opened_at:
            self._depth += self._deepens(line)
            if self._depth <= 0:
                self.closed.append((self.opened_at, self._number))
                self.opened_at = 0
            return True
        if not (found := OPENS_BLOCK.search(line)):
            return False
        if found["fence"]:
            self._opening, self._closing = "(?!)", rf"^\s*{found['fence']}"
        elif name := found["element"] or found["kept"]:
            self._opening, self._closing = rf"(?i)<{name}\b", rf"(?i)</{name}\s*>"
        else:
            self._opening, self._closing = ("<!--", "-->") if found["comment"] else ("{", "}")
        self._depth = 1 if found["fence"] else self._deepens(line[found.start() :])
        self.opened_at = self._number if self._depth > 0 else 0
        return self._depth > 0

    def _deepens(self, line: str) -> int:
        return len(re.findall(self._opening, line)) - len(re.findall(self._closing, line))
