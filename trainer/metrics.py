"""Running sums that stay on the device until they are logged, and `metrics.jsonl`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from cemat.schemas.files import write_bytes
from cemat.trainer.loss import Loss

METRICS_FILE = "metrics.jsonl"
Row = dict[str, float]


class Ratios:
    def __init__(self) -> None:
        self._sums: dict[str, tuple[Tensor, Tensor]] = {}

    def add(self, loss: Loss, rates: Mapping[str, tuple[Tensor, Tensor]]) -> None:
        terms = {"loss": (loss.total.detach(), loss.labels), **loss.heads, **rates}
        for name, (numerator, denominator) in terms.items():
            before = self._sums.get(name, (0, 0))
            self._sums[name] = before[0] + numerator, before[1] + denominator

    def read(self) -> Row:
        """Each ratio since the last reading. This waits for the device."""
        sums, self._sums = self._sums, {}
        return {name: float(top) / max(float(bottom), 1) for name, (top, bottom) in sums.items()}


def append_row(run: Path, row: Row) -> None:
    rounded = {k: v if isinstance(v, int) else float(f"{v:.6g}") for k, v in row.items()}
    with (run / METRICS_FILE).open("a", encoding="utf-8") as file:
        print(json.dumps(rounded), file=file)


def drop_rows_after(run: Path, step: int) -> None:
    """Forget what was logged after the checkpoint that a run resumes from."""
    path, kept = run / METRICS_FILE, []
    for line in path.read_bytes().splitlines(keepends=True) if path.exists() else []:
        with suppress(ValueError):  # A kill may have cut the last line short.
            if json.loads(line)["step"] <= step:
                kept.append(line)
    write_bytes(path, b"".join(kept))
