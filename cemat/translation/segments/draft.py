"""A translation as words that are linked to its source's, into which what is missing is written."""

from dataclasses import dataclass, field

import numpy as np

from cemat.common.icu import capitalized, upper
from cemat.common.ragged import Array
from cemat.schemas.pairs import Direction
from cemat.translation.segments.checking import STAND_IN, Places, has_word
from cemat.translation.segments.marks import Mark, MarkKind, Segment, Span
from cemat.translation.segments.projection import best_run, link_probabilities, word_spans
from cemat.translation.segments.terms import resembles

# A word is taken for the translation of a span if it is so likely to be that.
_SURE_ENOUGH = 0.3
_UNSPACED = ("ja", "km", "lo", "my", "th", "yue", "zh")


@dataclass(slots=True)
class OutputWord:
    """A word of a translation, with the space before it.

    links: the probability that it translates each word of the source.
    is_claimed: it is what a mark asks for.
    copies: for each stand-in in it, by its place in `text`, what it stands for.
    """

    space: str
    text: str
    links: Array
    is_claimed: bool = False
    copies: dict[int, str] = field(default_factory=dict)


class Draft:
    """A segment's translation while its marks are carried out."""

    def __init__(
        self, segment: Segment, output: str, languages: Direction, evidence: Array | None
    ) -> None:
        self.segment, self._language = segment, languages[1]
        source = word_spans(segment.text, languages[0]) or [(0, 0)]
        self._spans = word_spans(output, languages[1]) or [(0, 0)]
        self._starts, self._ends = np.array(source).T
        ours, theirs = [segment.text[a:b] for a, b in source], [output[a:b] for a, b in self._spans]
        if evidence is None or not evidence.size:
            evidence = np.zeros((len(theirs), len(ours)))
        gaps = zip([(0, 0), *self._spans], self._spans, strict=False)
        spaces = (output[end:start] for (_, end), (start, _) in gaps)
        self.words = list(
            map(OutputWord, spaces, theirs, link_probabilities(ours, theirs, evidence))
        )

    def _source_words(self, start: int, end: int) -> Array:
        """Return True for each word of the source that a span touches."""
        touched: Array = (self._starts < end) & (self._ends > start)
        return touched

    def inside(self, start: int, end: int) -> Array:
        """Return each word's probability of translating a word in a span of the source."""
        links = np.array([word.links for word in self.words])
        inside: Array = links @ self._source_words(start, end)
        return inside

    def claim(self, found: Places) -> list[Mark]:
        """Claim the words that already are what their marks ask for. This comes before any edit.

        Returns the marks whose words do not seem to translate them.
        """
        unlinked = []
        for mark, (start, end) in found.items():
            places = [n for n, (a, b) in enumerate(self._spans) if a < end and b > start]
            if self.inside(mark.start, mark.end)[places].max() < _SURE_ENOUGH:
                unlinked.append(mark)
            for place in places:
                self._claim(self.words[place], mark, start - self._spans[place][0])
        return unlinked

    def _claim(self, word: OutputWord, mark: Mark, offset: int) -> None:
        linked = self._source_words(mark.start, mark.end)
        word.links, word.is_claimed = linked / linked.sum(), True
        if mark.kind is MarkKind.COPY:
            word.copies[offset] = mark.text

    def _translation_of(self, mark: Mark) -> Span | None:
        """Return the words that surely translate a mark's span. A number is never among them."""
        inside = self.inside(mark.start, mark.end)
        free = [not w.is_claimed and any(map(str.isalpha, w.text)) for w in self.words]
        run = best_run(inside, np.array(free))
        if not run or inside[slice(*run)].max() < _SURE_ENOUGH:
            return None
        size = min(int(self._source_words(mark.start, mark.end).sum()), run[1] - run[0])
        first = run[0] + int(np.convolve(inside[slice(*run)], np.ones(size), "valid").argmax())
        return first, first + size

    def _write(self, text: str, run: Span, mark: Mark) -> None:
        """Write a mark's text in the place of a run of words, which may be empty."""
        (first, last), space = run, "" if self._language in _UNSPACED else " "
        before = self.words[first].space if last > first else space * bool(first)
        self.words[first:last] = [OutputWord(before, text, self._starts)]
        self._claim(self.words[first], mark, 0)
        for following in self.words[first + 1 : first + 2]:
            following.space = following.space or space * has_word(following.text)

    def supply_stand_in(self, mark: Mark) -> None:
        """Write a lost stand-in over what the model made of it, or else after its neighbour."""
        place = self.place_after(mark.start)
        stand_in = self.segment.text[mark.start : mark.end]
        run = None if mark.is_listed else self._translation_of(mark)
        self._write(stand_in, run or (place, place), mark)

    def supply_term(self, mark: Mark) -> bool:
        """Write a term over the words that translate it, if those are sure. Say whether it was."""
        run = self._translation_of(mark)
        if not run or resembles(mark, " ".join(word.text for word in self.words[slice(*run)])):
            return False
        opens = not run[0] and mark.text.islower() and self.segment.text[:1].isupper()
        self._write(capitalized(mark.text, self._language) if opens else mark.text, run, mark)
        return True

    def capitalize_listed_opening(self) -> None:
        """Give a listed word that opens the translation a capital, unless the source has none."""
        copies = self.segment.of_kind(MarkKind.COPY)
        opening = next((mark.text for mark in copies if not mark.start), self.segment.text)
        first = next((word for word in self.words if has_word(word.text)), self.words[0])
        is_listed = any(mark.is_listed and mark.text == first.copies.get(0) for mark in copies)
        if is_listed and not opening[:1].islower():
            first.copies[0] = capitalized(first.copies[0], self._language)

    def place_after(self, point: int) -> int:
        """Count the words up to the translation of the source's last word before a point."""
        text, place = self.segment.text, len(self.words)
        if not text[:point].strip():
            return 0
        if not has_word(text[point:]):
            while text[point:].strip() and place > 1 and not has_word(self.words[place - 1].text):
                place -= 1
            return place
        start = int(self._starts[self._starts < point][-1])
        return (best_run(self.inside(start, point), np.ones(place, bool)) or (0, 0))[1]

    def end_with(self, stop: Mark) -> None:
        """Write a sentence's own last mark, or none, in the place of the model's."""
        words, place = self.words, len(self.words)
        while place > 1 and not has_word(words[place - 1].text):
            place -= 1
        stops = [word for word in words[place:] if word.text in (".", "。", "।")]
        if stops:
            stops[-1].space, stops[-1].text = "", stop.text
        elif stop.text:
            words.insert(place, OutputWord("", stop.text, words[place - 1].links))

    def emphasize(self, mark: Mark) -> None:
        """Write the words that translate a span in capitals."""
        run = best_run(self.inside(mark.start, mark.end), np.ones(len(self.words), bool))
        for word in self.words[slice(*run or (0,))]:
            word.text = word.text if word.copies else upper(word.text, self._language)

    def drop_stray_stand_ins(self) -> bool:
        """Delete the stand-ins that the model doubled or made up, and say if there were any."""
        text, before = self.segment.text, len(self.words)
        if copies := self.segment.of_kind(MarkKind.COPY):
            meant = set(STAND_IN.findall(text)) - {text[mark.start : mark.end] for mark in copies}
            self.words = [
                word
                for word in self.words
                if word.is_claimed or word.text in meant or not STAND_IN.fullmatch(word.text)
            ]
            self.words[0].space = ""
        return len(self.words) < before
