"""Translating the segments of many lines together, and joining each line's again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from statistics import fmean
from typing import NamedTuple

from cemat.common.ragged import Array, Ragged
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.pairs import Direction, base_language
from cemat.schemas.vocabulary import EOS, UNK, Vocabulary
from cemat.text.word_spans import words_of
from cemat.trainer.decoding.search import Hypothesis, Search
from cemat.translation.bayes_risk import minimum_bayes_risk
from cemat.translation.losses import losses
from cemat.translation.occlusion import prediction_differences
from cemat.translation.runtime import Runtime
from cemat.translation.segments.checking import faults, has_word, needs_evidence, number_doubts
from cemat.translation.segments.marks import Doubt, MarkKind, Part, Segment
from cemat.translation.segments.restoring import restore

# The longest source that the paper trains on.
PART_SUBWORDS = 250
_SENTENCE_ENDS = frozenset(".!?。！？।؟။")


class Candidate(NamedTuple):
    """One translation of a line, with its score.

    words: its words, as the tokenizer writes them.
    """

    text: str
    score: float
    words: list[str]


@dataclass(slots=True)
class _Output:
    """One translation of a segment, as the model wrote it.

    source: the segment's ids.
    scores: that of each run of ids that the segment was translated in.
    """

    source: list[int]
    text: str
    ids: list[int]
    scores: list[float]
    evidence: Array | None = None


def segments_of(parts: Iterable[Part]) -> Iterator[Segment]:
    """Yield the segments among some parts, and those in the branches of their messages."""
    for segment in (part for part in parts if isinstance(part, Segment)):
        yield segment
        yield from segments_of(part for mark in segment.marks for part in mark.parts)


class LineTranslator:
    """Translates lines that are cut into parts.

    is_raw: the model gets even the segments that have no words.
    """

    def __init__(
        self, runtime: Runtime, direction: Direction, search: Search, is_raw: bool
    ) -> None:
        self._runtime, self._direction, self._search = runtime, direction, search
        self._languages = base_language(direction[0]), base_language(direction[1])
        self._is_paired, self._is_raw = direction[0] == direction[1], is_raw
        # By the `id` of each segment, its translations, best first.
        self._outputs: dict[int, list[_Output]] = {}

    def __call__(self, lines: Sequence[list[Part]]) -> list[tuple[list[Candidate], list[Doubt]]]:
        """Return each line's candidates, and what is doubtful in the best of them."""
        search, plain, asking = self._search, list[Segment](), list[Segment]()
        for segment in segments_of(chain.from_iterable(lines)):
            (asking if segment.of_kind(MarkKind.COPY, MarkKind.TERM) else plain).append(segment)
        self._translate(plain, search)
        # Of the hypotheses that the search has anyway, those that meet the marks come first.
        width = search.beam if self._runtime.is_autoregressive else search.length_beam
        n_best = search.n_best if search.sample else max(search.n_best, width)
        self._translate(asking, replace(search, n_best=n_best))
        for segment in asking:
            ranked = sorted(self._outputs[id(segment)], key=lambda o: faults(segment, o.text))
            self._outputs[id(segment)] = ranked[: search.n_best]
        self._add_evidence([segment for segment in (*plain, *asking) if segment.marks])
        return list(map(self._candidates, lines))

    def _translate(self, segments: Sequence[Segment], search: Search) -> None:
        runtime, codec = self._runtime, self._runtime.codec
        texts = [s.text if self._is_raw or s.is_translatable else "" for s in segments]
        rows = codec.encode(texts, self._direction[0]).tolist()
        # An article has one summary, so a task within one language is never split.
        runs = [
            [row[:MAX_SUBWORDS]]
            if row and self._is_paired
            else [*split_long(row, codec.vocabulary)]
            for row in rows
        ]
        decode = partial(minimum_bayes_risk, runtime) if search.mbr else runtime.translate
        said = iter(decode(Ragged.from_lists([*chain(*runs)]), self._direction, search))
        for segment, row, its_runs in zip(segments, rows, runs, strict=True):
            ranks = zip(*islice(said, len(its_runs)), strict=False)
            outputs = [self._output(row, hypotheses) for hypotheses in ranks]
            self._outputs[id(segment)] = outputs or [_Output(row, segment.text.strip(), [], [])]

    def _output(self, source: list[int], hypotheses: Sequence[Hypothesis]) -> _Output:
        """Join the hypotheses for the runs of a segment's ids."""
        codec = self._runtime.codec
        tokens = [token for each in hypotheses for token in codec.vocabulary.tokens(each.ids)]
        ids, scores = [i for h in hypotheses for i in h.ids], [h.score for h in hypotheses]
        return _Output(source, codec.join(tokens, self._direction[1]), ids, scores)

    def _add_evidence(self, segments: Sequence[Segment]) -> None:
        """Ask the model which words translate which, where that is needed for a whole sentence."""
        asking = [
            (segment, output)
            for segment in segments
            for output in self._outputs[id(segment)]
            if len(output.scores) == 1 and needs_evidence(segment, output.text)
        ]
        pairs = [(segment.text, output.ids) for segment, output in asking]
        found = prediction_differences(pairs, self._direction, self._runtime)
        for (_, output), evidence in zip(asking, found, strict=True):
            output.evidence = evidence

    def _candidates(self, parts: list[Part]) -> tuple[list[Candidate], list[Doubt]]:
        """Return a line's candidates. Its n-th has each segment's n-th, and their mean score."""
        outputs = [self._outputs[id(segment)] for segment in segments_of(parts)]
        ranks = list(zip(*(ranked for ranked in outputs if ranked[0].scores), strict=False)) or [()]
        candidates, doubts = list[Candidate](), list[Doubt]()
        for rank, chosen in enumerate(ranks):
            text = "".join(self._written(parts, rank, [] if rank else doubts))
            if self._search.sample or all(text != other.text for other in candidates):
                scores = [score for output in chosen for score in output.scores]
                candidates.append(Candidate(text, fmean(scores or [0]), self._words(text, chosen)))
        return candidates, doubts

    def _written(self, parts: Iterable[Part], rank: int, doubts: list[Doubt]) -> Iterator[str]:
        """Yield the text of each part in its translation of a rank, and add to `doubts`."""
        for part in parts:
            if isinstance(part, Doubt):
                doubts.append(part)
            elif isinstance(part, str):
                yield part
            else:
                outputs = self._outputs[id(part)]
                output = outputs[rank if outputs[0].scores else 0]
                marks = (
                    replace(m, text="".join(self._written(m.parts, rank, doubts))) if m.parts else m
                    for m in part.marks
                )
                segment = replace(part, marks=tuple(marks))
                text, unsure = restore(segment, output.text, self._languages, output.evidence)
                doubts += [*self._doubts(segment, output), *unsure]
                yield text

    def _doubts(self, segment: Segment, output: _Output) -> Iterator[Doubt]:
        """Check what the model wrote."""
        if UNK in output.source and not segment.marks:
            yield Doubt.UNKNOWN
        if has_word(segment.text) and not has_word(output.text):
            yield Doubt.NO_WORDS
        if len(output.source) > (MAX_SUBWORDS if self._is_paired else PART_SUBWORDS):
            yield Doubt.CUT_SHORT if self._is_paired else Doubt.IN_PARTS
        if not self._is_paired:
            yield from number_doubts(segment, output.text, self._direction)
        yield from losses(
            output.source, output.ids, self._is_paired or bool(self._search.max_length)
        )

    def _words(self, text: str, outputs: Sequence[_Output]) -> list[str]:
        codec, language = self._runtime.codec, self._direction[1]
        if codec.vocabulary.cuts_lines:
            return words_of(text, language)
        if len(outputs) == 1 and outputs[0].text == text:
            return codec.vocabulary.words(outputs[0].ids)
        (words,) = codec.words([" ".join(text.split())], language).tolist()
        return words


def split_long(ids: Sequence[int], vocabulary: Vocabulary) -> Iterator[Sequence[int]]:
    """Yield a line's ids in parts of at most `PART_SUBWORDS`.

    A line that fits stays whole. A longer one is split into sentences, or else between words.
    """
    if 0 < len(ids) <= PART_SUBWORDS:
        yield ids
        return
    start = last_word_end = 0
    for end, (own, following) in enumerate(pairwise([*ids, EOS]), 1):
        if ends_word := vocabulary.may_end_word[own] and vocabulary.may_begin_word[following]:
            last_word_end = end
        ends_sentence = ends_word and vocabulary.texts[own] in _SENTENCE_ENDS
        if ends_sentence or end - start == PART_SUBWORDS:
            cut = last_word_end if last_word_end > start else end
            yield ids[start:cut]
            start = cut
    if start < len(ids):
        yield ids[start:]
