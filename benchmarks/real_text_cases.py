"""The figures of real_text.py. Each changes a test set as real text differs from it, and scores it.

The changes follow the statistical aligner's sure links between each source and its reference.
"""

import random
import re
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple
from xml.etree import ElementTree

from sacrebleu.metrics.bleu import BLEU

import cemat
from cemat.common.icu import notation_of
from cemat.shards.reading import sure_links

Translate = Callable[..., list[str]]
Span = tuple[int, int]
THINGS = (
    *("https://example.org/a?b=1", "ann@example.org", "`run_all()`", "%s", "{name}", "%(n)d"),
    *("Москва", "東京"),
)


class Pair(NamedTuple):
    """A test pair, with its sure links as spans of characters, in the source's order.

    usual: the model's translation of the source as it is.
    """

    source: str
    reference: str
    links: list[tuple[Span, Span]]
    languages: tuple[str, str]
    usual: str = ""

    @classmethod
    def of(cls, row: cemat.Row) -> "Pair":
        spans = ((link.source, link.target) for link in sure_links(row, "character"))
        links = sorted(((a.start, a.stop), (b.start, b.stop)) for a, b in spans)
        return cls(
            row.source.text, row.target.text, links, (row.source.language, row.target.language)
        )

    def texts(self, link: tuple[Span, Span]) -> tuple[str, str]:
        return self.source[slice(*link[0])], self.reference[slice(*link[1])]

    def with_texts(self, link: tuple[Span, Span], form: str) -> tuple[str, str]:
        """Return both sides with a link's words rewritten. `$` in `form` is the word."""
        forms = (in_notation(form, language) for language in self.languages)
        source, reference = (
            text[:start] + written.replace("$", text[start:end]) + text[end:]
            for text, (start, end), written in zip(self[:2], link, forms, strict=True)
        )
        return source, reference

    @property
    def content_links(self) -> list[tuple[Span, Span]]:
        return [k for k in self.links if all(len(w) > 3 and w.isalpha() for w in self.texts(k))]


def in_notation(text: str, language: str) -> str:
    return re.sub(r"(?<=\d)[.,](?=\d(?!\d))", notation_of(language).decimal, text)


def with_warnings(translate: Translate, lines: Sequence[str], cause: str = "", **flags: object):
    """Return the translations, and the places of the lines that got a warning with `cause`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        outputs = translate(lines, **flags)
    told = (warning.message for warning in caught if cause in str(warning.message))
    return outputs, {number - 1 for each in told for number in getattr(each, "lines", ())}


def bleu(outputs: Sequence[str], references: Sequence[str], lowercase: bool = False) -> float:
    return BLEU(lowercase=lowercase).corpus_score(outputs, [references]).score


def share(flags: Sequence[bool]) -> str:
    return f"{sum(flags) / len(flags):.1%}"


def score(translate: Translate, pairs: list[Pair]) -> str:
    return f"BLEU {bleu([pair.usual for pair in pairs], [pair.reference for pair in pairs]):.2f}"


def plain(translate: Translate, pairs: list[Pair]) -> str:
    sources, references, *_ = zip(*pairs, strict=True)
    seconds, scores = dict.fromkeys((True, False), 0.0), {}
    for raw in (True, False, False, True):
        started = time.process_time()
        outputs = translate(sources, raw=raw)
        seconds[raw] += time.process_time() - started
        scores[raw] = bleu(outputs, references)
    speed = seconds[True] / seconds[False]
    return f"BLEU {scores[False]:.2f}, raw {scores[True]:.2f}; speed {speed:.2f}× raw"


def paragraphs(translate: Translate, pairs: list[Pair]) -> str:
    def joined(side: Sequence[str]) -> list[str]:
        return [" ".join(side[n : n + 4]) for n in range(0, len(side), 4)]

    sources, references, *_ = zip(*pairs, strict=True)
    singly = bleu(joined([pair.usual for pair in pairs]), joined(references))
    ours, raw = (bleu(translate(joined(sources), raw=r), joined(references)) for r in (False, True))
    return f"{ours / singly:.1%} of single sentences; raw {raw / singly:.0%}"


def title_case(text: str) -> str:
    return re.sub(r"(?<!\S)\w", lambda first: first[0].upper(), text)


def capitals(translate: Translate, pairs: list[Pair]) -> str:
    sources, references, *_ = zip(*pairs, strict=True)
    # In capitals, ß and ss are one.
    references, shown = [line.casefold() for line in references], []
    usual = bleu([pair.usual.casefold() for pair in pairs], references)
    for name, change in (("capitals", str.upper), ("title", title_case)):
        outputs = translate(list(map(change, sources)))
        score = bleu([line.casefold() for line in outputs], references)
        own = share([change(line) == line for line in outputs])
        shown.append(f"{name} {score / usual:.1%} of plain, {own} in that case")
    return "; ".join(shown)


def _neighbours(text: str, thing: str) -> set[tuple[int, str]]:
    before, found, after = text.partition(thing)
    if not found:
        return set()
    return {(0, ["", *before.split()][-1]), (1, [*after.split(), ""][0])}


def _changed(translate: Translate, pairs: list[Pair], forms: Sequence[str]) -> str:
    """Rewrite a linked word on both sides, and see whether what was written comes through.

    It is in place if a neighbour is the reference's. That is counted where the plain translation
    has the word itself, which shows how often a neighbour can be right.
    """
    rng, rows = random.Random(1), []
    pairs = [pair for pair in pairs if pair.content_links]
    for pair in pairs:
        link, form = rng.choice(pair.content_links), rng.choice(forms)
        word, usual = pair.texts(link)[1], pair.usual
        fits = word in usual and bool(_neighbours(usual, word) & _neighbours(pair.reference, word))
        thing = in_notation(form.strip("$ "), pair.languages[1])
        rows.append((*pair.with_texts(link, form), thing, word in usual, fits))
    sources, references, things, has_word, fits = zip(*rows, strict=True)
    outputs, warned = with_warnings(translate, sources)
    # 58.5 and 58,5 have one value in any language.
    outputs = [in_notation(output, pairs[0].languages[1]) for output in outputs]
    judged = list(zip(outputs, references, things, strict=True))
    once = [output.count(thing) == reference.count(thing) for output, reference, thing in judged]
    placed = [bool(_neighbours(o, thing) & _neighbours(r, thing)) for o, r, thing in judged]
    return (
        f"{share(once)} once, {share([n in warned or own for n, own in enumerate(once)])} once or "
        f"told, {share([*compress(placed, has_word)])} in place "
        f"(words {sum(fits) / sum(has_word):.1%}; where the word is, "
        f"{share([*compress(placed, fits)])}), BLEU {bleu(outputs, references):.1f}"
    )


def copies(translate: Translate, pairs: list[Pair]) -> str:
    return _changed(translate, pairs, THINGS)


def emoji(translate: Translate, pairs: list[Pair]) -> str:
    return _changed(translate, pairs, ("$ 🐶", "$ 👍🏽", "$ 👩‍💻"))


def numbers(translate: Translate, pairs: list[Pair]) -> str:
    return _changed(translate, pairs, ("37", "4096", "1873", "58.5", "902113"))


def real_numbers(translate: Translate, pairs: list[Pair]) -> str:
    """Of the sentences whose reference has the source's digits, those whose translation does."""

    def digits(text: str) -> list[str]:
        return sorted(re.findall(r"\d+", text))

    sources = [p.source for p in pairs if digits(p.source) == digits(p.reference) != []]
    if not sources:
        return "none"
    outputs, warned = with_warnings(translate, sources)
    kept = [digits(a) == digits(b) for a, b in zip(sources, outputs, strict=True)]
    told = [n in warned or is_kept for n, is_kept in enumerate(kept)]
    return f"{share(kept)} of {len(kept)} kept, {share(told)} kept or told"


def many_numbers(translate: Translate, pairs: list[Pair]) -> str:
    line, seconds = f"{pairs[0].source[:-1]} {', '.join(map(str, range(7, 2107, 7)))}.", {}
    for raw in (True, False, True, False):
        started = time.process_time()
        translate([line], raw=raw)
        seconds[raw] = time.process_time() - started
    return f"300 in a line take {seconds[False] / seconds[True]:.2f}× the time of raw"


def phrases(pair: Pair) -> list[tuple[Span, Span]]:
    """List the runs of up to three linked words whose translations hold no other linked word."""
    found = []
    for first in range(len(pair.links)):
        for run in (pair.links[first : first + size] for size in (1, 2, 3)):
            ours, theirs = ((min(k[s][0] for k in run), max(k[s][1] for k in run)) for s in (0, 1))
            inside = [k for k in pair.links if theirs[0] <= k[1][0] < theirs[1]]
            texts = pair.texts((ours, theirs))
            is_plain = all(re.fullmatch(r"\w+( \w+){0,3}", text) for text in texts)
            if inside == run and is_plain and set(run) & set(pair.content_links):
                found.append((ours, theirs))
    return found


def is_well_nested(text: str) -> bool:
    try:
        ElementTree.fromstring(f"<p>{text.replace('&', '')}</p>")
    except ElementTree.ParseError:
        return False
    return True


def markup(translate: Translate, pairs: list[Pair]) -> str:
    """Tags go around a phrase. They are judged where the output has the reference's phrase."""
    rng, rows = random.Random(1), []
    for pair in (pair for pair in pairs if phrases(pair) and "<" not in pair.source):
        link = rng.choice(phrases(pair))
        rows.append((f"<i>{pair.with_texts(link, '<b>$</b>')[0]}</i>", pair.texts(link)[1]))
    outputs = translate([source for source, _ in rows])
    exact = [
        f"<b>{phrase}</b>" in output
        for output, (_, phrase) in zip(outputs, rows, strict=True)
        if len(re.findall(rf"\b{phrase}\b", re.sub("</?[bi]>", "", output))) == 1
    ]
    nested = [is_well_nested(output) and output.count("<") == 4 for output in outputs]
    return f"{share(nested)} well nested, {share(exact)} around the right words"


def right_terms(pairs: list[Pair]) -> dict[str, str]:
    """Return the linked words that every reference translates in one way."""
    linked, counts = defaultdict(Counter), Counter[str]()
    for pair in pairs:
        counts.update(re.findall(r"\w+", pair.source.casefold()))
        for term, translation in map(pair.texts, pair.content_links):
            linked[term.casefold()][translation] += 1
    return {t: next(iter(own)) for t, own in linked.items() if [*own.values()] == [counts[t]]}


def glossary(translate: Translate, pairs: list[Pair], seen: set[str]) -> str:
    """seen: the words of the training data's target side."""
    (sources, references, *_), terms = zip(*pairs, strict=True), right_terms(pairs)
    without = [pair.usual for pair in pairs]
    outputs, warned = with_warnings(translate, sources, "glossary", glossary=terms)
    rows = [
        (
            terms[word] in seen,
            n in warned,
            *(terms[word].casefold() in side[n].casefold() for side in (outputs, without)),
        )
        for n, source in enumerate(sources)
        for word in re.findall(r"\w+", source.casefold())
        if word in terms
    ]
    _, told, used, unaided = zip(*rows, strict=True)
    return (
        f"{share(used)} of {len(rows):,} terms ({share(unaided)} without), "
        f"{share([is_used for is_seen, _, is_used, _ in rows if not is_seen])} of the unseen, "
        f"{share([*map(max, told, used)])} used or told; "
        f"BLEU {bleu(without, references):.1f} → {bleu(outputs, references):.1f}"
    )
