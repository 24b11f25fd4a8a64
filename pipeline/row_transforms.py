"""The Beam wiring of `pipeline/rows/`: rows in, rows out, each in its own window."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from cemat.common.errors import CematError
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.rows.align import RowAligner, with_link_fields
from cemat.pipeline.rows.clean import judge_rows, keep_one, score_rows
from cemat.pipeline.rows.fields import Fields, TextRow, read_row
from cemat.pipeline.rows.rules import RowRules
from cemat.pipeline.transforms import NAMESPACE, box
from cemat.pipeline.versions import check_same_program, program_versions
from cemat.schemas.pairs import pair_name

BatchFunction = Callable[[Sequence[TextRow]], list[TextRow]]
_BATCH_ROWS, _BATCH_CHARACTERS = 1_000, 2**22


class CleanedRows(NamedTuple):
    """The rows that are kept, and those that are dropped, each with its `reason`."""

    kept: PCollection[Fields]
    dropped: PCollection[Fields]


def clean_rows(rows: PCollection[Any], rules: RowRules) -> CleanedRows:
    """Judge, deduplicate and score rows, in the order in which `prepare` does."""
    if rules.cleaning.deduplicate:
        _check_can_deduplicate(rows)
    judged = rows | Read(rules.keys, rules.limits) | "Judge" >> InBatches(judge_rows, rules)
    if rules.cleaning.deduplicate:
        judged |= Deduplicate()
    if rules.cleaning.scorers:
        judged |= "Score" >> InBatches(score_rows, rules)
    sort = beam.FlatMap(_kept_or_dropped, pair_name(rules.languages)).with_output_types(Fields)
    outputs = judged | "Count" >> sort.with_outputs("dropped", main="kept")
    return CleanedRows(outputs.kept, outputs.dropped)


def align_rows(
    rows: PCollection[Any], keys: Sequence[str], pair: str, load: Callable[[], RowAligner]
) -> PCollection[Fields]:
    """Link the words of each row, by an aligner that all of a worker's threads share."""
    link = beam.ParDo(_BatchFn(partial(Shared().acquire, load)))
    linked = rows | Read(keys, Limits()) | "Link" >> link
    return linked | "Count" >> beam.Map(_linked_or_not, pair).with_output_types(Fields)


@box
def Read(rows: PCollection[Any], keys: Sequence[str], limits: Limits) -> PCollection[TextRow]:
    """Find each row's sentences, or the reason why it has none."""
    return rows | beam.Map(read_row, keys, limits.line_characters).with_output_types(Any)


@box
def InBatches(
    rows: PCollection[TextRow], function: Callable[..., list[TextRow]], rules: RowRules
) -> PCollection[TextRow]:
    """Call a function on batches of the rows that are not yet dropped."""
    return rows | beam.ParDo(_BatchFn(lambda: partial(function, rules=rules)))


@box
def Deduplicate(rows: PCollection[TextRow]) -> PCollection[TextRow]:
    """Drop all but one of the rows that have the same text and the same window."""
    candidates, dropped = rows | beam.Partition(lambda row, _: int(bool(row.reason)), 2)
    copies = candidates | beam.Map(_by_digest).with_output_types(tuple[bytes, Any])
    decided = copies | beam.GroupByKey() | beam.FlatMap(_keep_one, rows.is_bounded)
    return (decided, dropped) | beam.Flatten()


class _BatchFn(beam.DoFn):  # type: ignore[misc]
    """Holds rows until they fill a batch or their bundle ends. A row with a reason passes by.

    `BatchElements` would give each row the time of its batch, and make a batch for each window.

    load: gives the function to call on a batch, on the worker.
    """

    def __init__(self, load: Callable[[], BatchFunction]) -> None:
        self._load = load
        self._program = program_versions()

    def setup(self) -> None:
        check_same_program(self._program)
        self._function = self._load()

    def start_bundle(self) -> None:
        self._held: list[WindowedValue] = []
        self._characters = 0

    def process(
        self,
        row: Any,
        time: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Any:
        if row.reason:
            yield row
        else:
            self._held.append(WindowedValue(row, time, (window,), pane))
            self._characters += sum(map(len, row.texts))
        if len(self._held) == _BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Any:
        held = self._held
        self.start_bundle()
        if held:
            results = self._function([windowed.value for windowed in held])
            for windowed, row in zip(held, results, strict=True):
                yield windowed.with_value(row)


def _check_can_deduplicate(rows: PCollection[Any]) -> None:
    """Refuse windows in which the copies of a row would never meet, or would meet several times."""
    windowing = rows.windowing
    if not rows.is_bounded and windowing.windowfn == GlobalWindows():
        cause = "this stream has no windows"
    elif windowing.windowfn.is_merging():
        cause = "these windows merge"
    elif windowing.triggerfn != DefaultTrigger() or windowing.allowed_lateness != 0:
        cause = "these windows have a trigger or allow late rows"
    else:
        return
    raise CematError(
        f"Clean drops duplicates once, when a window closes, but {cause}. Use plain fixed or "
        "sliding windows, or a recipe with `cleaning: {deduplicate: false}`."
    )


def _by_digest(row: Any, time: Any = beam.DoFn.TimestampParam) -> Any:
    return row.digest, (time.micros, row)


def _keep_one(
    group: Any,
    is_bounded: bool,
    end: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
) -> Any:
    """Give rows their own times back, but not in a stream, where that would make them late."""
    for micros, row in keep_one(group[1]):
        yield WindowedValue(row, Timestamp(micros=micros) if is_bounded else end, (window,))


def _kept_or_dropped(row: Any, pair: str) -> Iterator[Any]:
    _count("rows_read", f"read/{pair}")
    if row.reason:
        _count("rows_dropped", f"dropped/{row.reason}/{pair}")
        yield TaggedOutput("dropped", row.fields | {"reason": row.reason})
    else:
        _count("rows_kept", f"kept/{pair}")
        yield row.fields


def _linked_or_not(row: Any, pair: str) -> Any:
    if row.reason:
        _count("rows_unaligned", f"unaligned/{row.reason}/{pair}")
    else:
        _count("rows_aligned", f"aligned/{pair}")
    return with_link_fields(row)


def _count(*names: str) -> None:
    for name in names:
        _counter(name).inc()


@cache
def _counter(name: str) -> Any:
    return beam.metrics.Metrics.counter(NAMESPACE, name)
