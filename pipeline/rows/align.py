"""Adding an aligner's links to a caller's rows."""

from collections.abc import Sequence
from threading import Lock

from cemat.dictionaries.aligner import Aligner
from cemat.pipeline.rows.fields import Fields, TextRow

# The attributes of an `AlignedPair` that a row gets as fields.
_ADDED = "links", "confidences", "character_links", "source_words", "target_words"
# The ledger's names for the pairs that an aligner skips.
_REASONS = {"blank": "empty", "overlong": "too_long"}


class RowAligner:
    """A loaded aligner, with which a worker's threads take turns."""

    def __init__(self, place: str, source: str, target: str, tokenized: bool | None) -> None:
        self._aligner = Aligner.load(place, source, target)
        self._tokenized = tokenized
        self._lock = Lock()

    def __call__(self, rows: Sequence[TextRow]) -> list[TextRow]:
        """Return each row with its links, or with the reason why it could have none."""
        pairs = [(row.texts[0], row.texts[1]) for row in rows]
        # The runner spreads its workers over the cores.
        with self._lock:
            aligned = list(self._aligner.align(pairs, tokenized=self._tokenized, threads=1))
        return [
            row._replace(
                fields=row.fields | {name: getattr(pair, name) for name in _ADDED},
                reason=pair.skipped and _REASONS[pair.skipped],
            )
            for row, pair in zip(rows, aligned, strict=True)
        ]


def with_link_fields(row: TextRow) -> Fields:
    """Return a row's fields. One that could not be read gets the added ones too, but empty."""
    return row.fields if row.texts else row.fields | {name: [] for name in _ADDED}
