"""What `cemat fit` needs to know of the corpora: before `prepare` by a sample, and then exactly."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress
from math import ceil
from pathlib import Path

from cemat.common.errors import CematError
from cemat.fitting.bridge import FEWEST_LINES, Bridge, find_bridge, lines_of, texts_in
from cemat.fitting.inputs import FitRequest
from cemat.fitting.likeness import effective_size
from cemat.fitting.portions import SubwordCounts
from cemat.fitting.rules import SCORED_ROWS, Sample
from cemat.pipeline import preflight
from cemat.pipeline.plan import plan_job
from cemat.schemas.manifest import Split
from cemat.schemas.pairs import Direction, Languages, is_bitext
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row, Shards
from cemat.text.variants import directions_between, language_among
from cemat.trainer.data.streams import heaviest, sampling_probabilities, select_streams

# A word takes about this many bytes, with its space.
_WORD_BYTES = 6.5
# A list that translates a smaller share of the words is next to none.
_LITTLE_LISTED = 0.1


def sample_corpora(path: Path, out: Path, asked: Sequence[str] = ()) -> Sample:
    """Check the recipe at `path`, and estimate its corpora's sizes.

    asked: the languages of `--source` and `--target`, as far as they are given.
    """
    plan = plan_job(path, out)
    entries = list(zip(plan.job.entries, preflight.check(plan).entries, plan.places, strict=True))
    training = [(size, place) for entry, size, place in entries if entry.split == "train"]
    validated = {
        pair
        for entry, size, _ in entries
        if entry.split == "valid" or entry.held_out
        for pair in size.pairs
    }
    bitexts = [(size, place) for size, place in training if any("-" in p for p in size.pairs)]
    if not bitexts and len(asked) < 2:
        raise CematError("There are no sentence pairs. To learn from text alone, give -s and -t.")
    unvalidated = Counter[int]()
    # A language that is in no pair at all is validated by round trip, on its own text.
    known = {code for _, size, _ in entries for pair in size.pairs for code in pair.split("-")}
    paired = {
        c for _, size, _ in entries for pair in size.pairs if "-" in pair for c in pair.split("-")
    }
    lone = {language_among(c, known) for c in asked} - paired
    for size, place in training:
        is_wanted = (size, place) in bitexts or lone.issuperset(size.pairs)
        if is_wanted and not validated.issuperset(size.pairs):
            unvalidated[place] += size.rows
    return Sample(
        pairs=min((size.rows for size, _ in bitexts), default=0),
        words=sum(size.text for size, _ in training) / _WORD_BYTES,
        characters=len(frozenset[str]().union(*(size.characters for size, _ in training))),
        unvalidated=unvalidated,
    )


def count_for(shards: ShardFolder, request: FitRequest) -> SubwordCounts:
    """Count the subwords that bear on a request, over a bridge if it has few pairs or none."""
    known = {code for corpus in shards.corpora("train") for code in corpus.languages}
    asked = [language_among(code, known) for code in (request.source, request.target) if code]
    if len(known.intersection(asked)) == 2 and (bridge := find_bridge(shards, *asked)):
        there, back = (asked[0], asked[1]), (asked[1], asked[0])
        has_references = any(c.languages == tuple(sorted(asked)) for c in shards.corpora("valid"))
        both = request.both or not has_references
        return _count_over_bridge(shards, bridge, sorted([there, back]) if both else [there])
    return count_tokens(shards, wanted_directions(shards, request))


def _count_over_bridge(
    shards: ShardFolder, bridge: Bridge, wanted: Sequence[Direction]
) -> SubwordCounts:
    """Count the pairs that the text of a bridge's two ends would make."""
    sides = [
        (corpus.kept, corpus.subwords(side))
        for corpus in shards.corpora("train")
        for side, code in enumerate(corpus.languages)
        if code in (bridge.lone, bridge.near)
    ]
    rows, subwords = (sum(column) for column in zip(*sides, strict=True))
    names, offered = (list(map("-".join, each)) for each in (wanted, _offered(shards)))
    # A round trip translates its text twice.
    trips = 4 * sum(_scored_subwords(shards, direction[:1]) for direction in wanted)
    scored = sum(_scored_subwords(shards, direction) for direction in wanted) or trips
    ends = {bridge.lone, bridge.partner}
    return SubwordCounts(
        wanted=names,
        offered=offered,
        own=2 * subwords,
        rows=rows,
        other=0,
        monolingual={},
        has_links=True,
        scored=scored,
        bridge=bridge,
        notes=_bridge_notes(shards, bridge),
        heaviest=sum(c.subwords() for c in shards.corpora("train") if set(c.languages) == ends),
    )


def listed_share(shards: Shards, source: str, target: str) -> float:
    """Return the share of a language's running words that the lexicon translates into another."""
    rows = evenly_spaced(shards.rows("train", texts_in(source, shards.pairs())[0]), FEWEST_LINES)
    words = Counter(word for row in rows for word in row.source.words if word[0].isalpha())
    listed = sum(n for word, n in words.items() if target in shards.translations(word, source))
    return listed / max(words.total(), 1)


def _bridge_notes(shards: ShardFolder, bridge: Bridge) -> list[str]:
    """Say how far the word lists reach, and which text the route does not use."""
    lone, near, _ = bridge
    share = listed_share(Shards(shards.folder), lone, near)
    notes = [f"Word lists and pairs translate {share:.0%} of the {lone} text's words into {near}."]
    if share < _LITTLE_LISTED:
        notes.append(
            "THAT IS TOO LITTLE, so words are matched by their spelling and neighbours, which may "
            f"fail. Give a --word-list of common {lone} and {near} words, with its columns in the "
            "order of its name."
        )
    used = {lone, near} if near == bridge.partner else {lone}
    if alone := {c.pair for c in shards.corpora("train") if len(c.languages) == 1} - used:
        notes.append(f"The monolingual text in {', '.join(sorted(alone))} is not used.")
    return notes


def wanted_directions(shards: ShardFolder, request: FitRequest) -> list[Direction]:
    """Return the directions with training pairs that fit `--source`, `--target` and `--both`."""
    offered, source, target = _offered(shards), request.source, request.target
    wanted = directions_between(source, target, offered)
    if request.both:
        wanted += directions_between(target, source, offered)
    if wanted:
        return sorted(set(wanted))
    lines = ", ".join(f"{count:,} in {code}" for code, count in sorted(lines_of(shards).items()))
    raise CematError(
        f"No training pair goes from {source or 'any language'} to {target or 'any language'}. "
        f"After cleaning there are: {', '.join(map('-'.join, offered)) or 'none'}. Without pairs, "
        f"each language needs at least {FEWEST_LINES} lines to train on, and there are {lines}."
    )


def _offered(shards: ShardFolder) -> list[Direction]:
    streams = select_streams(shards, "train", (), "pairs")
    return sorted({d for stream in streams for d in stream.directions if is_bitext(d)})


def count_tokens(shards: ShardFolder, wanted: Sequence[Direction]) -> SubwordCounts:
    """Count the training subwords that bear on the wanted directions."""
    pairs, training = {tuple(sorted(d)) for d in wanted}, shards.corpora("train")
    own = [corpus for corpus in training if corpus.languages in pairs]
    sizes, weights = [corpus.subwords() for corpus in own], [corpus.weight for corpus in own]
    other = sum(c.subwords() for c in training if len(c.languages) == 2 and c not in own)
    alone = {target: sum(text_to_use(shards, target).values()) for _, target in wanted}
    offered = _offered(shards)
    return SubwordCounts(
        wanted=["-".join(direction) for direction in wanted],
        offered=["-".join(direction) for direction in offered],
        own=round(effective_size(sizes, weights)),
        rows=round(effective_size([corpus.kept for corpus in own], weights)),
        other=other,
        monolingual={f"{t}-{s}": alone[t] for s, t in wanted if alone[t] and (t, s) in offered},
        has_links=shards.has_links,
        wanted_share=_share_of_subwords(shards, pairs),
        scored=sum(_scored_subwords(shards, direction) for direction in wanted),
        heaviest=0 if all(is_heavy := heaviest(own)) else sum(compress(sizes, is_heavy)),
    )


def text_to_use(shards: ShardFolder, language: str) -> dict[int, int]:
    """Return the subwords to back-translate of each corpus in a language, by its place in `train`.

    A weight below 1 is the share of them.
    """
    return {
        place: ceil(corpus.subwords() * min(corpus.weight, 1))
        for place, corpus in enumerate(shards.corpora("train"))
        if corpus.languages == (language,)
    }


def _scored_subwords(shards: ShardFolder, direction: Languages) -> float:
    """Estimate the subwords, on both sides, of the pairs that a direction is scored on."""
    total = 0.0
    for split, most in SCORED_ROWS.items():
        corpora = [c for c in shards.corpora(split) if c.languages == tuple(sorted(direction))]
        subwords = sum(corpus.subwords() for corpus in corpora)
        if rows := sum(corpus.kept for corpus in corpora):
            total += subwords * min(rows, most or rows) / rows
    return total


def _share_of_subwords(shards: ShardFolder, pairs: Collection[Languages]) -> float:
    """Return these pairs' share of the subwords that a run on all directions draws."""
    corpora = [corpus for corpus in shards.corpora("train") if is_bitext(corpus.languages)]
    row_lengths = [corpus.subwords() / corpus.kept for corpus in corpora]
    drawn = sampling_probabilities(corpora) * row_lengths
    return float(drawn[[corpus.languages in pairs for corpus in corpora]].sum() / drawn.sum())


def scored_rows(shards: Path, split: Split, languages: Languages, most: int | None) -> list[Row]:
    """Return a split's rows in a direction or a language, but for those with a blank side."""
    opened = Shards(shards)
    if "-".join(sorted(languages)) not in opened.pairs(split):
        return []
    rows = evenly_spaced(opened.rows(split, "-".join(languages)), most)
    return [r for r in rows if all((s.text or "").strip() for s in (r.source, r.target) if s)]


def evenly_spaced(rows: Sequence[Row], most: int | None) -> list[Row]:
    """Return all the rows, or `most` from all over them, so that every corpus has its share."""
    if most is None or len(rows) <= most:
        return list(rows)
    return [rows[n * len(rows) // most] for n in range(most)]
