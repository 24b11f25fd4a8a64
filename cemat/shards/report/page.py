"""Rendering the report's page. Every value is escaped, and the page may run and fetch nothing."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import jinja2

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.common.secrets import without_secrets
from cemat.common.terminal import printable
from cemat.schemas.documents import DOCUMENTS_FILE, DocumentRecord, read_documents, yields
from cemat.schemas.escapes import unescaped
from cemat.schemas.manifest import DROPPED_FILE, Corpus
from cemat.schemas.rows import Origin
from cemat.schemas.shards import ShardFolder
from cemat.schemas.statistics import summarize
from cemat.shards.reading import Row, Sentence
from cemat.shards.report import measures
from cemat.trainer.data.streams import TEMPERATURE

# In pixels, at the page's font size. No script is run, so widths are estimates on the safe side.
_NARROW, _WIDE, _GAP = 8.6, 15.0, 10.0
_MAX_WORDS, _MAX_LETTERS = 60, 40
_GENERATOR = b'<meta name="generator" content="cemat">'


class PlacedWord(NamedTuple):
    """A word in a drawing, with the x coordinate of its middle."""

    text: str
    middle: float
    is_linked: bool


class Line(NamedTuple):
    """A line between two linked words, by the x coordinates of its source and target ends."""

    top: float
    bottom: float
    origin: str


@dataclass(frozen=True, slots=True)
class Drawing:
    """The layout of one sentence pair and its links, in pixels."""

    row: Row
    width: float
    sides: list[tuple[Sentence, list[PlacedWord]]]
    lines: list[Line]


def direction(text: str) -> str:
    """Return the writing direction of most of a text's letters, "rtl" or "ltr".

    Browsers go by the first letter, but that may begin a foreign name.
    """
    kinds = [unicodedata.bidirectional(character) for character in text]
    return "rtl" if kinds.count("R") + kinds.count("AL") > kinds.count("L") else "ltr"


def _width(word: str) -> float:
    letters = (c for c in word if unicodedata.category(c) not in ("Mn", "Cf"))
    return _GAP + sum(
        _WIDE if unicodedata.east_asian_width(c) in ("W", "F") else _NARROW for c in letters
    )


def _middles(words: Sequence[str], width: float) -> list[float]:
    """Spread words over the width in their writing direction, and return each one's middle."""
    sizes = [_width(word) * width / sum(map(_width, words)) for word in words]
    middles = [end - size / 2 for size, end in zip(sizes, accumulate(sizes), strict=True)]
    is_rtl = direction("".join(words)) == "rtl"
    return [round(width - middle if is_rtl else middle, 1) for middle in middles]


def draw(row: Row, is_escaped: bool = True) -> Drawing:
    """Lay out a row's words and links, up to `_MAX_WORDS` words a side.

    is_escaped: its words may have Moses' escapes.
    """
    sentences = row.source, row.target or row.source
    shown: Callable[[str], str] = unescaped if is_escaped else str
    texts = [[shown(word)[:_MAX_LETTERS] for word in s.words[:_MAX_WORDS]] for s in sentences]
    width = round(max(sum(map(_width, words)) for words in texts), 1)
    middles = [_middles(words, width) for words in texts]
    pairs = [(*p, link.origin) for link in row.links() for p in link.pairs if max(p) < _MAX_WORDS]
    linked = {i for i, _, _ in pairs}, {j for _, j, _ in pairs}
    sides = [
        (sentence, [PlacedWord(text, places[n], n in held) for n, text in enumerate(words)])
        for sentence, words, places, held in zip(sentences, texts, middles, linked, strict=True)
    ]
    lines = [Line(middles[0][i], middles[1][j], origin) for i, j, origin in pairs]
    return Drawing(row, width, sides, lines)


def write_report(
    shards: ShardFolder, out: Path, temperature: float | None, seed: int
) -> tuple[Path, list[str]]:
    """Write the HTML report, and return its path and its warnings.

    An existing file is replaced only if it is empty or an earlier report.
    """
    path = out / "report.html" if out.is_dir() or not out.suffix else out
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(1000)) and _GENERATOR not in start:
                raise CematError(f"{path} exists, and is not a report. Choose another --out.")
    facts = _facts(shards, temperature or TEMPERATURE, seed)
    write_bytes(path, _environment().get_template("page.html").render(facts).encode())
    return path, facts["warnings"]


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cemat.shards.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "direction": direction,
        "of": lambda part, whole: part / (whole or 1),
    }
    return environment


def _share_cut(corpus: Corpus, score: str) -> float:
    dropped = corpus.dropped.get(score, 0) + corpus.dropped.get(f"{score}_score", 0)
    return dropped / (dropped + corpus.kept)


def _documents(shards: ShardFolder) -> list[DocumentRecord]:
    """List the documents that pairs were sought in, the lowest yield first."""
    if DOCUMENTS_FILE not in shards.manifest.assets:
        return []
    return sorted(yields(read_documents(shards.asset(DOCUMENTS_FILE))), key=attrgetter("share"))


def _facts(shards: ShardFolder, temperature: float, seed: int) -> dict[str, Any]:
    """Gather the values that the template shows."""
    manifest, sampled = shards.manifest, measures.sample(shards, seed)
    summary, shares = summarize(manifest), measures.sampling_shares(manifest, temperature)
    dropped, is_escaped = defaultdict(list), not shards.vocabulary.cuts_lines
    for row in shards.dropped_samples() if DROPPED_FILE in manifest.assets else ():
        dropped[row["corpus"], row["split"], row["pair"], row["reason"]].append(row)
    corpora = {(corpus.name, corpus.pair): corpus for corpus in shards.corpora("train")}
    return {
        "name": PurePath(without_secrets(shards.name)).name or shards.folder.resolve().name,
        "written_by": manifest.written_by,
        "symbols": len(shards.vocabulary),
        "summary": summary,
        "temperature": temperature,
        "shares": shares,
        "dropped": dropped,
        "histograms": measures.histograms(sampled.lengths),
        "scores": {key: measures.score_bins(own) for key, own in sampled.scores.items()},
        "cuts": {
            key: list(measures.score_cuts(own, _share_cut(corpora[key[:2]], key[2])))
            for key, own in sampled.scores.items()
        },
        "drawings": {
            pair: [draw(row, is_escaped) for row in rows] for pair, rows in sampled.examples.items()
        },
        "documents": _documents(shards),
        "origins": [origin.name.lower() for origin in Origin],
        "warnings": list(measures.needs_attention(shards, summary, shares)),
    }
