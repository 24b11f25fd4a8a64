"""Exporting a translator, and checking the export against our own decoder."""

from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cemat.common.errors import CematError
from cemat.common.files import new_folder
from cemat.common.lines import stream_lines
from cemat.common.ragged import Ragged
from cemat.schemas.pairs import Direction, parse_direction
from cemat.trainer.decoding.search import Search
from cemat.translation.runtime import Decoder
from cemat.translation.torch_runtime import TorchRuntime

_SENTENCES, _SUBWORDS = 32, 40
_GREEDY = Search(beam=1, max_length=_SUBWORDS)
# The mean difference of log-probabilities that rounding can explain, and the least share of
# greedy translations that it leaves the same. A misplaced weight gives over 1, and none.
_TOLERANCES = {"float32": (0.002, 0.9), "float16": (0.02, 0.5), "int8": (0.25, 0.0)}


class Agreement(NamedTuple):
    """How closely an export matches our own decoder.

    difference: the mean absolute difference of their log-probabilities.
    same: the share of greedy translations that are identical.
    """

    difference: float
    same: float

    @property
    def is_low(self) -> bool:
        """Whether most translations differ, which int8 can do to a weak model on some CPUs."""
        return self.same < 0.5

    def __str__(self) -> str:
        return (
            f"{self.same:.0%} of the greedy translations are the same, and log-probabilities "
            f"differ by {self.difference:.1g} on average"
        )


def agreement(ours: Decoder, theirs: Decoder, sources: Ragged, direction: Direction) -> Agreement:
    """Compare two decoders' greedy translations, and their log-probabilities of ours."""
    said, other = (
        [best.ids for best, *_ in model.translate(sources, direction, _GREEDY)]
        for model in (ours, theirs)
    )
    first, second = (
        np.array(list(chain(*model.log_probabilities(sources, Ragged.from_lists(said), direction))))
        for model in (ours, theirs)
    )
    same = sum(a == b for a, b in zip(said, other, strict=True)) / len(said)
    return Agreement(float(np.abs(first - second).mean()), same)


def _probes(ours: TorchRuntime, language: str, text: Path | None) -> tuple[Ragged, list[str]]:
    """Return the sources on which to check an export, and the lines of `text` that they are from.

    Without `text`, they are random ids.
    """
    if text is None:
        rng, pieces = np.random.default_rng(0), np.flatnonzero(ours.codec.vocabulary.is_piece)
        drawn = [rng.choice(pieces, n // 2 + 1).tolist() for n in range(_SENTENCES)]
        return Ragged.from_lists(drawn), []
    lines = list(islice(filter(str.strip, stream_lines(text)), 200))
    ids = ours.codec.encode(lines, language)
    if not (rows := [row[:_SUBWORDS] for row in ids.tolist() if row]):
        raise CematError(f"{text} holds no words. Give --check raw text in {language}.")
    return Ragged.from_lists(rows), lines


def export_model(
    run: Path, kind: str, quantization: str, text: Path | None, out: Path
) -> Agreement:
    """Export a translator in the format `kind`, and return how well it agrees with our decoder.

    `out` appears only if the export passes its check.
    """
    ours = TorchRuntime(run, "cpu")
    if not ours.is_autoregressive:
        raise CematError(
            f"{run} is non-autoregressive, which {kind} cannot run. Export an `at` model."
        )
    if ours.card.trained:
        raise CematError(
            f"{run} was extended and not trained since. Export the model that it came from."
        )
    if not ours.directions:
        raise CematError(f"{run} has no direction to translate. Fine-tune it first.")
    direction = parse_direction(ours.directions[0])
    sources, lines = _probes(ours, direction[0], text)
    with new_folder(out) as folder:
        theirs: Decoder
        if kind == "ctranslate2":
            from cemat.models.to_ctranslate2 import write_ctranslate2

            theirs = write_ctranslate2(ours, quantization, folder)
        else:
            from cemat.models.to_huggingface import write_huggingface

            theirs = write_huggingface(ours, sources, lines, folder)
        found, (most, least) = (
            agreement(ours, theirs, sources, direction),
            _TOLERANCES[quantization],
        )
        if not (found.difference <= most and found.same >= least):
            raise CematError(
                f"The export fails its check, and was not written: {found}. Try float32, and the "
                "library's version that constraints.txt names."
            )
    return found
