"""Translating the segments of many lines together, and joining each line's again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

from cemat.common.ragged import Array, Ragged
from cemat.pipeline.text.codec import Codec
from cemat.pipeline.text.word_spans import words_of
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.pairs import Direction, base_language
from cemat.schemas.vocabulary import UNK
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.translation.bayes_risk import minimum_bayes_risk
from cemat.translation.long_lines import PART_SUBWORDS, split_long
from cemat.translation.losses import CUT_SHORT, IN_PARTS, UNKNOWN, losses
from cemat.translation.occlusion import prediction_differences
from cemat.translation.runtime import Runtime
from cemat.translation.segments.checking import (
    has_all_stand_ins,
    needs_evidence,
    shielding_lost_numbers,
)
from cemat.translation.segments.marks import Segment
from cemat.translation.segments.restoring import restore
from cemat.translation.segments.splitting import Part


class Candidate(NamedTuple):
    """One translation of a line, with its score.

    words: its words, as the tokenizer writes them.
    """

    text: str
    score: float
    words: list[str]


@dataclass(slots=True)
class _Output:
    """One translation of a segment.

    source: the segment's ids.
    scores: that of each run of ids that the segment was translated in.
    """

    segment: Segment
    source: list[int]
    text: str
    ids: list[int]
    tokens: list[str]
    scores: list[float]
    evidence: Array | None = None


def translate_parts(
    lines: Sequence[Sequence[Part]],
    direction: Direction,
    search: Search,
    runtime: Runtime,
    raw: bool,
) -> tuple[list[list[Candidate]], dict[str, list[int]]]:
    """Return each line's candidates, and for each loss the numbers of the lines that have it.

    raw: the model gets even the segments that have no words.
    """
    codec, is_paired = runtime.codec, direction[0] == direction[1]
    numbered = [(n, p) for n, line in enumerate(lines, 1) for p in line if isinstance(p, Segment)]
    translate = partial(_translate, direction=direction, search=search, runtime=runtime, raw=raw)
    outputs = _keeping_numbers(translate([s for _, s in numbered]), translate, _base(direction))
    faults = defaultdict(list)
    for (number, _), (best, *_) in zip(numbered, outputs, strict=True):
        for cause in _losses(best, is_paired, search):
            faults[cause].append(number)
    _add_evidence([each for own in outputs for each in own], direction, runtime)
    found = iter(outputs)
    own_outputs = ([next(found) for p in line if isinstance(p, Segment)] for line in lines)
    joined = (_joined(*each, direction, codec) for each in zip(lines, own_outputs, strict=True))
    return [own if search.sample else _distinct(own) for own in joined], faults


def _translate(
    segments: Sequence[Segment], direction: Direction, search: Search, runtime: Runtime, raw: bool
) -> list[list[_Output]]:
    """Return each segment's translations as the model writes them, best first."""
    codec, is_paired = runtime.codec, direction[0] == direction[1]
    texts = [s.text if raw or is_paired or s.is_translatable else "" for s in segments]
    rows = codec.encode(texts, direction[0]).tolist()
    # An article has one summary, so a task within one language is never split.
    runs = [
        [row[:MAX_SUBWORDS]] if row and is_paired else list(split_long(row, codec.vocabulary))
        for row in rows
    ]
    decode = partial(minimum_bayes_risk, runtime) if search.mbr else runtime.translate
    said = iter(decode(Ragged.from_lists([*chain(*runs)]), direction, search))
    return [
        _outputs(segment, row, list(islice(said, len(own))), direction[1], codec)
        for segment, row, own in zip(segments, rows, runs, strict=True)
    ]


def _keeping_numbers(
    outputs: list[list[_Output]],
    translate: Callable[[list[Segment]], list[list[_Output]]],
    languages: Direction,
) -> list[list[_Output]]:
    """Translate again with stand-ins where a number was lost, and take that if they are copied."""
    tries = (shielding_lost_numbers(own[0].segment, own[0].text, languages) for own in outputs)
    again, kept = {n: segment for n, segment in enumerate(tries) if segment}, list(outputs)
    for number, own in zip(again, translate([*again.values()]) if again else (), strict=True):
        if has_all_stand_ins(own[0].segment, own[0].text, languages):
            kept[number] = own
    return kept


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Keep the first of those that have become one text."""
    first: dict[str, Candidate] = {}
    return [each for each in candidates if first.setdefault(each.text, each) is each]


def _outputs(
    segment: Segment, source: list[int], runs: list[list[Hypothesis]], language: str, codec: Codec
) -> list[_Output]:
    """Return a segment's translations. Its n-th is the n-th of each of its runs of ids."""
    found = []
    for chosen in zip(*runs, strict=False):
        tokens = [token for each in chosen for token in codec.vocabulary.tokens(each.ids)]
        ids, scores = [i for each in chosen for i in each.ids], [each.score for each in chosen]
        found.append(_Output(segment, source, codec.join(tokens, language), ids, tokens, scores))
    return found or [_Output(segment, source, segment.text.strip(), [], [], [])]


def _losses(best: _Output, is_paired: bool, search: Search) -> Iterator[str]:
    source = best.source
    if best.segment.has_unknown or (UNK in source and not best.segment.marks):
        yield UNKNOWN
    if is_paired and len(source) > MAX_SUBWORDS:
        yield CUT_SHORT
    if not is_paired and len(source) > PART_SUBWORDS:
        yield IN_PARTS
    yield from losses(source, best.ids, may_be_short=is_paired or bool(search.max_length))


def _base(direction: Direction) -> tuple[str, str]:
    return base_language(direction[0]), base_language(direction[1])


def _add_evidence(outputs: list[_Output], direction: Direction, runtime: Runtime) -> None:
    """Ask the model which words translate which, where that is needed and the sentence is whole."""
    asking = [
        each
        for each in outputs
        if each.segment.marks
        and len(each.scores) == 1
        and needs_evidence(each.segment, each.text, _base(direction))
    ]
    pairs = [(each.segment.text, each.ids) for each in asking]
    for each, found in zip(asking, prediction_differences(pairs, direction, runtime), strict=True):
        each.evidence = found


def _joined(
    parts: Sequence[Part], outputs: list[list[_Output]], direction: Direction, codec: Codec
) -> list[Candidate]:
    """Return a line's candidates. Its n-th has the n-th of each segment, and their mean score."""
    found, language = [], direction[1]
    for rank in range(min((len(own) for own in outputs if own[0].scores), default=1)):
        chosen = [own[rank] if own[0].scores else own[0] for own in outputs]
        restored = (restore(e.segment, e.text, _base(direction), e.evidence) for e in chosen)
        text = "".join(part if isinstance(part, str) else next(restored) for part in parts)
        if codec.vocabulary.cuts_lines:
            words = words_of(text, language)
        elif len(chosen) == 1 and chosen[0].scores and chosen[0].text == text:
            words = chosen[0].tokens
        else:
            (words,) = codec.words([" ".join(text.split())], language).tolist()
        scores = [score for each in chosen for score in each.scores]
        found.append(Candidate(text, fmean(scores or [0]), words))
    return found
