"""Rendering the report's page. Every value is escaped, and the page may run and fetch nothing."""

from collections import defaultdict
from pathlib import Path, PurePath
from typing import Any

import jinja2

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.common.secrets import without_secrets
from cemat.common.terminal import printable
from cemat.schemas.manifest import DROPPED_FILE, Corpus
from cemat.schemas.rows import Origin
from cemat.schemas.shards import ShardFolder
from cemat.schemas.statistics import summarize
from cemat.shards.report import measures
from cemat.shards.report.drawing import direction, draw
from cemat.trainer.data.streams import TEMPERATURE

_GENERATOR = b'<meta name="generator" content="cemat">'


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
        "origins": [origin.name.lower() for origin in Origin],
        "warnings": list(measures.needs_attention(shards, summary, shares)),
    }
