"""What `cemat fit` needs to know of the corpora: before `prepare` by a sample, and then exactly."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from cemat.common.errors import CematError
from cemat.fitting.inputs import Data, FitRequest
from cemat.fitting.rules import Sample, SubwordCounts
from cemat.pipeline import preflight
from cemat.pipeline.plan import plan_job
from cemat.schemas.manifest import Split
from cemat.schemas.pairs import Direction, is_bitext
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Shards
from cemat.text.variants import directions_between
from cemat.trainer.data.streams import select_streams

# A word takes about this many bytes, with its space.
_WORD_BYTES = 6.5


def sample_corpora(draft: Data, path: Path, out: Path) -> Sample:
    """Check the recipe `draft`, which is saved at `path`, and estimate its corpora's sizes."""
    sizes = preflight.check(plan_job(path, out)).entries
    entries = list(zip(draft["corpora"], sizes, strict=True))
    training = [size for entry, size in entries if entry.get("split", "train") == "train"]
    validated = {
        pair
        for entry, size in entries
        if entry.get("split") == "valid" or entry.get("held_out")
        for pair in size.pairs
    }
    bitexts = [size for size in training if any("-" in pair for pair in size.pairs)]
    if not bitexts:
        raise CematError(
            "There are no sentence pairs to train on. With monolingual text alone, use "
            "`cemat-train --objective unsupervised`."
        )
    return Sample(
        pairs=min(size.rows for size in bitexts),
        words=sum(size.text for size in training) / _WORD_BYTES,
        characters=len(frozenset[str]().union(*(size.characters for size in training))),
        unvalidated={
            number: size.rows
            for number, size in enumerate(sizes)
            if size in bitexts and not validated.issuperset(size.pairs)
        },
    )


def wanted_directions(shards: ShardFolder, request: FitRequest) -> list[Direction]:
    """Return the directions with training pairs that fit `--source`, `--target` and `--both`."""
    offered, source, target = _offered(shards), request.source, request.target
    wanted = directions_between(source, target, offered)
    if request.both:
        wanted += directions_between(target, source, offered)
    if wanted:
        return sorted(set(wanted))
    raise CematError(
        f"No training pair goes from {source or 'any language'} to {target or 'any language'}. "
        f"After cleaning there are: {', '.join(map('-'.join, offered)) or 'none'}."
    )


def _offered(shards: ShardFolder) -> list[Direction]:
    streams = select_streams(shards, "train", (), "pairs")
    return sorted({d for stream in streams for d in stream.directions if is_bitext(d)})


def count_tokens(shards: ShardFolder, wanted: Sequence[Direction]) -> SubwordCounts:
    """Count the training subwords that bear on the wanted directions."""
    pairs, own, targets = {tuple(sorted(d)) for d in wanted}, 0, {t for _, t in wanted}
    other, alone, rows = 0, dict.fromkeys(targets, 0), 0
    for corpus in shards.corpora("train"):
        sides = [
            sum(shard.sides[side].subwords for shard in corpus.shards)
            for side in range(len(corpus.languages))
        ]
        if corpus.languages in pairs:
            own, rows = own + sum(sides), rows + corpus.kept
        elif len(sides) == 2:
            other += sum(sides)
        elif corpus.pair in targets:
            alone[corpus.pair] += sum(sides)
    offered = _offered(shards)
    return SubwordCounts(
        wanted=["-".join(direction) for direction in wanted],
        offered=["-".join(direction) for direction in offered],
        own=own,
        rows=rows,
        other=other,
        monolingual={f"{t}-{s}": alone[t] for s, t in wanted if alone[t] and (t, s) in offered},
        symbols=len(shards.vocabulary),
        has_links=shards.has_links,
    )


def monolingual_lines(shards: Path, language: str, subwords: int) -> Iterable[str]:
    """Yield a language's first cleaned monolingual lines, up to about this many subwords."""
    for row in Shards(shards).rows("train", language):
        yield row.source.text or ""
        if (subwords := subwords - len(row.source.ids)) <= 0:
            return


def scored_pairs(
    shards: Path, split: Split, direction: Direction, most: int | None
) -> list[tuple[str, str]]:
    """Return a split's first pairs in a direction, but for those with a blank side."""
    opened = Shards(shards)
    if "-".join(sorted(direction)) not in opened.pairs(split):
        return []
    rows = islice(opened.rows(split, "-".join(direction)), most)
    pairs = ((row.source.text or "", (row.target and row.target.text) or "") for row in rows)
    return [pair for pair in pairs if all(side.strip() for side in pair)]
