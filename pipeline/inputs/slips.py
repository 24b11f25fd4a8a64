"""Mending two sides that have slipped against each other, where one has lost or gained lines.

Rows are judged in windows of fixed lines, each on its own. So memory is bounded, and a file gives
the same rows whether it is read whole or in parts.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unicodedata import normalize

import numpy as np

from cemat.common import storage, streams
from cemat.common.ragged import Array
from cemat.pipeline.inputs.damage import Damage, SlippedLines, add_damage, judge_damage
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.lines import UnequalLinesError, read_in_lockstep
from cemat.pipeline.inputs.offsets import LinePairing, find_slips
from cemat.pipeline.inputs.reading import Reading, Rows

# A row whose partner is in another window is lost, so a window is much longer than any offset.
WINDOW_LINES = 100_000
_WINDOW_CHARACTERS = 2**25
# A row counts for so many characters more, so that blank ones too fill a window.
_ROW_CHARACTERS = 32


def window_lines(section: int | None) -> int:
    """Return the length of the runs of lines that no window crosses, which are whole sections."""
    return -(-WINDOW_LINES // section) * section if section else WINDOW_LINES


class _LineWindow:
    """Consecutive batches of pairs, with the lengths of their texts as [side, row]."""

    def __init__(self) -> None:
        self.batches: list[Rows] = []
        self.characters = 0
        self._lengths: list[Array] = []

    def add(self, rows: Rows, lengths: Array) -> None:
        self.batches.append(rows)
        self._lengths.append(lengths)
        self.characters += int(lengths.sum()) + _ROW_CHARACTERS * len(rows.lines)

    def room_for(self, lengths: Array) -> int:
        """Count the rows of these lengths up to the one that fills the window."""
        sizes = (lengths[0] + lengths[1] + _ROW_CHARACTERS).cumsum()
        return int(sizes.searchsorted(_WINDOW_CHARACTERS - self.characters)) + 1

    def lines(self) -> Array:
        return np.concatenate([rows.lines for rows in self.batches])

    def side(self, side: int) -> list[str]:
        return list(chain.from_iterable(rows.texts[side] for rows in self.batches))

    def pairing(self) -> LinePairing | None:
        """Find any slips, and then again without NFD and stray spaces, which must not move them."""
        if not self.batches or not (found := find_slips(*(lengths := np.hstack(self._lengths)))):
            return None
        plain = [[len(normalize("NFC", text).strip()) for text in self.side(n)] for n in (0, 1)]
        return found if np.array_equal(plain, lengths) else find_slips(*np.array(plain))


def _lengths(rows: Rows) -> Array:
    lengths = map(len, chain(*rows.texts))
    return np.fromiter(lengths, np.int64, 2 * len(rows.lines)).reshape(2, -1)


def _windows(batches: Iterable[Rows], size: int) -> Iterator[_LineWindow]:
    """Group rows into windows, which end at the same rows however those were batched."""
    window, last_line = _LineWindow(), 0
    for rows in batches:
        while rows.lines:
            if rows.lines[0] > last_line or window.characters >= _WINDOW_CHARACTERS:
                yield window
                window, last_line = _LineWindow(), -(-rows.lines[0] // size) * size
            lengths = _lengths(rows)
            count = min(window.room_for(lengths), _count_up_to(rows.lines, last_line))
            if count == len(rows.lines):
                window.add(rows, lengths)
                break
            window.add(rows.select(slice(count)), lengths[:, :count])
            rows = rows.select(slice(count, None))
    yield window


def _count_up_to(lines: Sequence[int], last: int) -> int:
    """Count the lines before the first one that is past `last`."""
    if lines[-1] <= last:
        return len(lines)
    return next(at for at, line in enumerate(lines) if line > last)


def _usable_partners(window: _LineWindow, partners: Array) -> Array:
    """Return the partners, with -1 for each row that must not get another one.

    Given links and scores are of a row as it was. And where the reader has dropped a row between
    two others, their distance is unknown.
    """
    lines, rows = window.lines(), np.arange(len(partners))
    if window.batches[0].links or window.batches[0].scores:
        return np.where(partners == rows, partners, -1)
    return np.where(lines[partners] - lines == partners - rows, partners, -1)


def _paired_anew(window: _LineWindow, partners: Array, reading: Reading) -> Iterator[Rows]:
    """Yield each row with its partner's second side, and drop those that have no partner."""
    second = window.side(1)
    ends = np.cumsum([len(rows.lines) for rows in window.batches])
    for rows, own in zip(window.batches, np.split(partners, ends[:-1]), strict=True):
        for at in np.flatnonzero(own < 0).tolist():
            texts = [side[at] for side in rows.texts]
            reading.drop(rows.languages, "slipped", texts, rows.lines[at])
        if (own >= 0).any():
            paired = rows._replace(texts=[rows.texts[0], [second[at] for at in own.tolist()]])
            yield paired.select((own >= 0).tolist())


def _slipped_lines(window: _LineWindow, pairing: LinePairing) -> tuple[SlippedLines, ...]:
    lines = window.lines().tolist()
    return tuple(SlippedLines(lines[s.start], lines[s.stop - 1], s.offset) for s in pairing.slips)


def _describe_offset(offset: int, reading: Reading) -> str:
    """Say which side is behind, by its file's name if it has one of its own."""
    names = [storage.file_name(reading.source.path_of(side)) for side in (0, 1)]
    first, second = names if names[0] != names[1] else map(repr, reading.source.languages)
    text = f"line n of {first} goes with line n{offset:+,} of {second}"
    return text.encode(errors="replace").decode()


def _damage(window: _LineWindow, pairing: LinePairing, reading: Reading) -> Damage:
    slips = _slipped_lines(window, pairing)
    return Damage(
        reason="slipped",
        count=int((pairing.partners < 0).sum()),
        first=slips[0].first,
        cause=f"At first, {_describe_offset(slips[0].offset, reading)}: lines were lost, added, "
        "split or joined.",
        remedy=f"If all is as it should be, set `check_content: false` on the corpus "
        f"{reading.corpus!r}.",
        slips=slips,
    )


def _pairing(window: _LineWindow) -> LinePairing | None:
    found = window.pairing()
    return found and found._replace(partners=_usable_partners(window, found.partners))


def without_slips(batches: Iterable[Rows], reading: Reading, section: int | None) -> Iterator[Rows]:
    """Yield a source's pairs, with those that have slipped paired anew or dropped, and report them.

    section: the length of the runs of lines that no chunk crosses, if the source has lines.
    """
    found = []
    for window in _windows(batches, window_lines(section)):
        if pairing := _pairing(window):
            found.append(_damage(window, pairing, reading))
            yield from _paired_anew(window, pairing.partners, reading)
        else:
            yield from window.batches
    if found:
        reading.report(add_damage(found))


def slip_warnings(
    sample: Iterable[Rows], entry: CorpusEntry, reading: Reading, is_whole: bool
) -> list[str]:
    """Return what `without_slips` would warn of in a source's first rows, or raise as it would."""
    windows = _windows(sample if entry.mends_slips else (), WINDOW_LINES)
    found = [_damage(w, pairing, reading) for w in windows if (pairing := _pairing(w))]
    if not found:
        return []
    damage = add_damage(found)
    if not is_whole:
        damage = replace(damage, remedy=f"Only the file's start was checked. {damage.remedy}")
    return [judge_damage(damage, reading.source.paths[0], reading.split)]


def _common_lines(reading: Reading, encoding: str) -> Iterator[Rows]:
    """Yield the lines that both of two unequal files have."""
    try:
        yield from read_in_lockstep(reading, encoding)
    except UnequalLinesError:
        return


def where_files_part(reading: Reading, encoding: str) -> str:
    """Read two files of unequal length again from their start, and say where they first slip."""
    paths = reading.source.paths[:2]
    if not all(storage.is_url(path) or Path(path).is_file() for path in paths):
        return ""  # A pipe cannot be read again.
    with streams.verified(list(map(streams.open_input, paths)), whole=False) as files:
        source = replace(reading.source, paths=paths, part=None)
        again = Reading(source, reading.corpus, "train", reading.limits, files, reading.assets)
        for window in _windows(_common_lines(again, encoding), WINDOW_LINES):
            if pairing := window.pairing():
                slip = _slipped_lines(window, pairing)[0]
                offset = _describe_offset(slip.offset, reading)
                return f"They part at about line {slip.first:,}, after which {offset}."
    return "The lengths of their lines do not show where they part; it may be near the end."
