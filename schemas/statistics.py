"""The totals of a manifest: the ledger, volumes per language, and links per pair."""

from collections import defaultdict
from typing import Any

from cemat.schemas.manifest import Corpus, Manifest, add_counts, corpora_by_licence
from cemat.schemas.pairs import is_bitext

Counts = dict[str, int]


def _ledger(corpus: Corpus) -> dict[str, Any]:
    counts = {"read": corpus.read, "kept": corpus.kept, "dropped": add_counts([corpus.dropped])}
    return {"name": corpus.name, "split": corpus.split, "pair": corpus.pair, **counts}


def _volume(corpus: Corpus, side: int, sentences: int) -> Counts:
    """Total one side of a corpus."""
    words = subwords = unknown = linked_words = 0
    for shard in corpus.shards:
        counts = shard.sides[side]
        words += counts.words
        subwords += counts.subwords
        unknown += counts.unknown
        linked_words += counts.linked_words
    return {
        "sentences": sentences,
        "words": words,
        "subwords": subwords,
        "unknown": unknown,
        "linked_words": linked_words,
        "parallel_words": words if is_bitext(corpus.languages) else 0,
    }


def _coverage(manifest: Manifest, pair: str, total: Counts) -> dict[str, Any]:
    return {
        "entries": manifest.entries.get(pair, {}),
        "words": total["words"],
        "linked_words": total["linked_words"],
        "coverage": total["linked_words"] / max(total["words"], 1),
        "links": add_counts(s.links for c in manifest.corpora if c.pair == pair for s in c.shards),
    }


def summarize(manifest: Manifest) -> dict[str, Any]:
    """Total a manifest by corpus, language and pair, as `cemat shards stats --json` prints it."""
    rows = list(map(_ledger, manifest.corpora))
    languages: defaultdict[str, list[Counts]] = defaultdict(list)
    pairs: defaultdict[str, list[Counts]] = defaultdict(list)
    for corpus, row in zip(manifest.corpora, rows, strict=True):
        for side, code in enumerate(corpus.languages if corpus.shards else ()):
            languages[code].append(volume := _volume(corpus, side, row["kept"]))
            if is_bitext(corpus.languages):
                pairs[corpus.pair].append(volume)
    return {
        "read": sum(row["read"] for row in rows),
        "kept": sum(row["kept"] for row in rows),
        "dropped": add_counts(row["dropped"] for row in rows),
        "corpora": rows,
        "languages": {code: add_counts(languages[code]) for code in sorted(languages)},
        "pairs": {
            pair: _coverage(manifest, pair, add_counts(pairs[pair])) for pair in sorted(pairs)
        },
        "vocabulary": manifest.vocabulary,
        "licences": corpora_by_licence(manifest.corpora),
        "warnings": list(manifest.warnings),
        "bad_files": list(manifest.bad_files),
    }
