"""A look at a sample of a source's text, which warns if it is not what the recipe says.

Only clear evidence counts, since the identifier knows few of the languages that users bring.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import regex
from langcodes import Language

from cemat.common import storage
from cemat.dictionaries.forms import convert_chinese
from cemat.pipeline.cleaning.letters import letters
from cemat.pipeline.inputs.entry import CorpusEntry
from cemat.pipeline.inputs.reading import Reading, Rows, first_rows
from cemat.pipeline.inputs.repair import fix_mojibake, unescape
from cemat.text.language_id import identify, is_identifiable
from cemat.text.languages import are_kin, canonical_code, scripts_of
from cemat.text.well_known import WELL_KNOWN

SAMPLE_ROWS = 1_000
# The identifier is given up to so many passages, each of lines that are joined to this size.
_MOST_PASSAGES, _LEAST_PASSAGES, _PASSAGE_BYTES = 100, 3, 40
_LEAST_LETTERS, _MOSTLY = 15, 0.8
# It takes a language that it lacks for a neighbour, as Aymara for Quechua, but seldom for these.
_WIDESPREAD = "ar", "de", "en", "es", "fr", "pt", "ru", "zh"
# Web text has a little of each, which is not worth a warning.
_NOTABLE_ENTITIES, _NOTABLE_MOJIBAKE = 0.02, 0.05
_LOST = regex.compile(r"\ufffd|\?(?=\p{Ll})|\?{2} \?{2}")
_KEY = regex.compile(r"(?=.*(?:[\d_]|\w[.:/]\w|[a-z][A-Z]))[!-~]{1,100}")
_SCRIPTS = [
    "Latn",
    "Cyrl",
    "Arab",
    "Hani",
    "Hira",
    "Hang",
    "Deva",
    "Grek",
    "Hebr",
    "Thai",
    "Beng",
    "Taml",
    "Ethi",
    "Geor",
    "Armn",
    "Mymr",
]


class Verdict(Enum):
    """Whether a text is in a language."""

    YES, NO, UNKNOWN = range(3)


class Judgement(NamedTuple):
    """A verdict, and for a `NO` what the text seems to be in."""

    verdict: Verdict
    seems: str = ""


def share_in_script(text: str, scripts: Sequence[str]) -> float:
    """Return the share of a text's characters that are of these scripts."""
    own = "".join(rf"\p{{Script_Extensions={script}}}" for script in scripts)
    return len(regex.sub(f"[^{own}]+", "", text)) / len(text)


def judge_script(lines: Sequence[str], language: str) -> Judgement:
    """Say `NO` if few of the letters are in a language's scripts."""
    text, parsed = letters("".join(lines)[:20_000]), Language.get(language)
    if len(text) < _LEAST_LETTERS or not (scripts := scripts_of(language)):
        return Judgement(Verdict.UNKNOWN)
    try:
        is_foreign = share_in_script(text, scripts) < 1 - _MOSTLY
    except regex.error:  # Unicode lacks this script.
        return Judgement(Verdict.UNKNOWN)
    if is_foreign:
        found = max(_SCRIPTS, key=lambda script: share_in_script(text, [script]))
        is_named = share_in_script(text, [found]) > _MOSTLY / 2
        return Judgement(Verdict.NO, f"the script {found}" if is_named else "another script")
    if canonical_code(language) == "zh" and (parsed.script or parsed.territory):
        whole = pa.array([text])
        changes = {d: _changed(text, convert_chinese(whole, d)[0].as_py()) for d in ("s2t", "t2s")}
        own, other = ("s2t", "t2s") if parsed.maximize().script == "Hant" else ("t2s", "s2t")
        if changes[own] > 5 * (changes[other] + 1):
            found = "Simplified" if own == "s2t" else "Traditional"
            return Judgement(Verdict.NO, f"{found} Chinese")
    return Judgement(Verdict.UNKNOWN)


def _changed(before: str, after: str) -> int:
    return sum(a != b for a, b in zip(before, after, strict=False))


def passages(lines: Sequence[str]) -> list[str]:
    """Return an even sample of the distinct lines, with short ones joined."""
    found = [""]
    for line in dict.fromkeys(lines):
        found[-1] += f"{line[:1_000]} "
        found += [""] * (len(letters(found[-1][-200:]).encode()) >= _PASSAGE_BYTES)
    return found[: -1 : -(-len(found) // _MOST_PASSAGES)]


def judge(lines: Sequence[str], language: str) -> Judgement:
    """Say whether lines are in a language: by their script, and then by the identifier."""
    by_script, sample = judge_script(lines, language), passages(lines)
    if by_script.verdict == Verdict.NO or len(sample) < _LEAST_PASSAGES:
        return by_script
    guesses, code = list(identify(sample)), canonical_code(language)
    likeliest, votes = Counter(guess.language for guess in guesses).most_common(1)[0]
    if are_kin(code, likeliest):
        return Judgement(Verdict.YES)
    # It takes a lesser language that it knows for another such, as Occitan for a creole.
    if is_identifiable(code) and not WELL_KNOWN.isdisjoint((code, likeliest)):
        against = sum(not guess.could_be(code) for guess in guesses)
    else:
        against = votes * (likeliest in _WIDESPREAD)
    if against < _MOSTLY * len(guesses):
        return Judgement(Verdict.UNKNOWN)
    return Judgement(
        Verdict.NO, repr(likeliest) if 2 * votes > len(guesses) else "another language"
    )


def seem_swapped(own: Sequence[Judgement], crossed: Sequence[Judgement]) -> bool:
    """Say whether two sides fit each other's languages, and not their own."""
    ours, theirs = ([each.verdict for each in sides] for sides in (own, crossed))
    is_wrong = Verdict.NO in ours and Verdict.YES not in ours
    is_right = Verdict.NO not in theirs and (Verdict.YES in theirs or Verdict.UNKNOWN not in ours)
    return is_wrong and is_right


def doubts(sample: Sequence[Rows], entry: CorpusEntry, reading: Reading) -> Iterator[str]:
    """Yield a warning, with its remedy, for each thing that looks wrong in rows of one pair."""
    languages = list(map(entry.spelling, sample[0].languages))
    numbers = [number for rows in sample for number in rows.lines]
    sides = [
        list(chain.from_iterable(side)) for side in zip(*(r.texts for r in sample), strict=True)
    ]
    names = [storage.file_name(reading.source.path_of(side)) for side in range(len(sides))]
    on_entry, is_raw = f"on the corpus {entry.name!r}", entry.stage == "raw"
    for name, lines in zip(names, sides, strict=True):
        # A whole file in the wrong encoding spoils only the lines that are not ASCII.
        half = max(2, sum(not line.isascii() for line in lines) / 2)
        changed, notable = (
            partial(_changed_lines, lines, numbers),
            min(half, _NOTABLE_MOJIBAKE * len(lines)),
        )
        if is_raw and (found := changed(unescape, _NOTABLE_ENTITIES * len(lines))):
            yield f"{name}:{found} has HTML entities. Set `unescape: true` {on_entry}."
        if found := changed(fix_mojibake, notable):
            yield (
                f"{name}:{found} has mojibake: UTF-8 that was read in another encoding. Remove a "
                f"wrong `encoding:`, or set `fix_mojibake: true` {on_entry}."
            )
        if len(lines) >= _LEAST_PASSAGES and are_keys(lines):
            yield (
                f"{name}: most texts of one side are keys, such as `btn_save`, and not words. "
                "Export that language's own text, or check the columns."
            )
        if found := changed(_without_losses, _NOTABLE_MOJIBAKE * len(lines)):
            yield (
                f"{name}:{found} has `?` or U+FFFD for characters that were lost to mojibake. "
                "Export the file again from its origin, as UTF-8."
            )
    words = [[_as_meant(line[:1_000]) for line in lines] for lines in sides]
    own = list(map(judge, words, languages))
    unless = f"If all is as it should be, set `check_content: false` {on_entry}."
    is_doubted = any(each.verdict == Verdict.NO for each in own) and len(set(languages)) == 2
    if is_doubted and seem_swapped(own, list(map(judge, words, languages[::-1]))):
        yield (
            f"{' and '.join(dict.fromkeys(names))}: the sides seem swapped, with {languages[1]!r} "
            f"in the place of {languages[0]!r}. Swap the two languages in the command or "
            f"recipe, or in the file's header. {unless}"
        )
        return
    for name, language, (verdict, seems) in zip(names, languages, own, strict=True):
        if verdict == Verdict.NO:
            yield (
                f"{name}: the text that is declared {language!r} seems to be in {seems}. Check the "
                f"file, and the language's code in the recipe. {unless}"
            )


def are_keys(lines: Sequence[str]) -> bool:
    """Say whether most lines are a program's names or numbers for texts."""
    return 2 * sum(map(bool, map(_KEY.fullmatch, lines))) > len(lines)


def _without_losses(line: str) -> str:
    """Remove the marks that an encoding leaves for characters that it lacks."""
    return line if "/" in line else _LOST.sub("", line)


def _as_meant(line: str) -> str:
    return unescape(fix_mojibake(line.replace("@@ ", "")))


def _changed_lines(
    lines: Sequence[str], numbers: Sequence[int], mend: Callable[[str], str], least: float
) -> str:
    """Describe the lines that mending changes, if there are at `least` so many, or return ""."""
    starts = zip(numbers, (line[:1_000] for line in lines), strict=True)
    if len(changed := [number for number, line in starts if mend(line) != line]) < max(1, least):
        return ""
    return f"{changed[0]}: this line, like {len(changed) / len(lines):.0%} of a sample,"


def look_at_content(
    batches: Iterator[Rows], entry: CorpusEntry, reading: Reading
) -> Iterator[Rows]:
    """Add the doubts about a source's first rows to its warnings, and return all its rows."""
    sample, rest = first_rows(batches, SAMPLE_ROWS)
    if filled := [rows for rows in sample if rows.lines]:
        own = [rows for rows in filled if rows.languages == filled[0].languages]
        found = dict.fromkeys(doubts(own, entry, reading))
        reading.warnings += (warning.encode(errors="replace").decode() for warning in found)
    return rest
