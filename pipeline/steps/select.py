"""The verdicts that need the whole job: overlap with valid and test sets, duplicates, caps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from cemat.pipeline.clean import add_faults, kept_rows
from cemat.pipeline.dedup import among, as_pairs, comparable, repeats, sentence_hashes
from cemat.pipeline.job import CorpusPlan, Job
from cemat.pipeline.steps.slabs import Slab, read_normalized
from cemat.pipeline.store import Store, column
from cemat.pipeline.text.sentences import split_sentences
from cemat.pipeline.text.words import strings
from cemat.schemas.integer_map import sorted_distinct
from cemat.schemas.ragged import Array

# Rows whose hashes are in memory at once. A larger group takes several passes, up to a limit.
ROWS_PER_PASS = 2**23
_MAX_PASSES = 64


@dataclass(frozen=True, slots=True)
class Group:
    """The slabs in which a row can repeat, in the recipe's order, and what none may hold.

    forbidden: files of sorted `sentence_hashes`, for text corpora and then for crawls.
    """

    slabs: tuple[Slab, ...]
    forbidden: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Verdicts:
    reasons: tuple[str, ...]


def group_slabs(slabs: Sequence[Slab], job: Job, store: Store) -> list[Group]:
    held = [b for b in slabs if b.corpus.split != "train" and job.cleaning.remove_valid_and_test]
    tests = [slab for slab in held if not slab.corpus.held_out]
    crawled = {b.corpus.languages[0] for b in slabs if b.corpus.crawled}
    for_training, for_held_out = (_forbidden(part, crawled, store) for part in (held, tests))
    groups = defaultdict(list)
    for slab in slabs:
        groups[slab.corpus.languages, slab.corpus.is_cleaned, slab.corpus.held_out].append(slab)
    return [
        Group(tuple(members), for_held_out if held_out else for_training)
        for (_, _, held_out), members in groups.items()
    ]


def _forbidden(slabs: list[Slab], crawled: set[str], store: Store) -> tuple[str, ...]:
    """A crawl has a test line of two sentences as two rows, so there its sentences count too."""
    lines, sentences = [np.empty(0, np.uint64)], []
    for slab in slabs:
        screened = store.get_table(slab.screened)
        for number, (side, language) in enumerate(slab.sides):
            lines.append(screened[side].to_numpy())
            if language in crawled:
                normalized = read_normalized(slab, store)[number]
                texts = strings(comparable(normalized, slab.corpus.stage == "raw"))
                split = [part for text in texts for part in split_sentences(text, language)]
                sentences.append(sentence_hashes(pa.array(split, pa.string())))
    return tuple(
        store.put(sorted_distinct(np.concatenate(h)).tobytes()) for h in (lines, lines + sentences)
    )


def select_rows(group: Group, job: Job, store: Store) -> list[Slab]:
    inputs = (
        [(slab.hashes, slab.screened, slab.corpus) for slab in group.slabs],
        (group.forbidden, job.cleaning.deduplicate),
    )
    done = store.remember(Verdicts, inputs, lambda: Verdicts(tuple(_select(group, job, store))))
    return [replace(b, reasons=name) for b, name in zip(group.slabs, done.reasons, strict=True)]


def _select(group: Group, job: Job, store: Store) -> Iterator[str]:
    is_cleaned = group.slabs[0].corpus.is_cleaned
    forbidden = [np.frombuffer(store.get(name), np.uint64) for name in group.forbidden]
    rivals = np.full(
        sum(slab.rows for slab in group.slabs), is_cleaned and job.cleaning.deduplicate
    )
    duplicates, is_stale = find_duplicates(rivals, group.slabs, store), False
    taken: Counter[CorpusPlan] = Counter()
    for slab, start in _with_starts(group.slabs):
        corpus, screened = slab.corpus, store.get_table(slab.screened)
        if is_stale and corpus not in taken:
            duplicates, is_stale = find_duplicates(rivals, group.slabs, store), False
        reasons = column(screened, "reason")
        if is_cleaned:
            kept = kept_rows(reasons)
            # Within one language, a common reply gives no test pair away. Its source would.
            telling = slab.sides if corpus.is_bitext else slab.sides[:1]
            sides = (screened[side].to_numpy()[kept] for side, _ in telling)
            overlaps = np.any([among(side, forbidden[corpus.crawled]) for side in sides], axis=0)
            faults = {"valid_or_test": overlaps, "duplicate": duplicates[start + kept]}
            reasons = add_faults(reasons, faults)
        if corpus.cap:
            kept = kept_rows(reasons)
            is_over = taken[corpus] + np.arange(len(kept)) >= corpus.cap
            taken[corpus] += len(kept)
            reasons = add_faults(reasons, {"over_cap": is_over})
            # A later corpus may keep a row that this one has no room for.
            rivals[start : start + slab.rows] &= reasons.is_null().to_numpy(zero_copy_only=False)
            is_stale |= bool(is_over.any())
        yield store.put_table({"reason": reasons})


def _with_starts(slabs: Sequence[Slab]) -> Iterator[tuple[Slab, int]]:
    return zip(slabs, accumulate((slab.rows for slab in slabs), initial=0), strict=False)


def find_duplicates(rivals: Array, slabs: Sequence[Slab], store: Store) -> Array:
    """True for each rival that equals an earlier one. A pass takes a share of the hashes."""
    duplicates = np.zeros(len(rivals), bool)
    passes = min(-(-int(rivals.sum()) // ROWS_PER_PASS), _MAX_PASSES)
    for share in range(passes):
        hashes, rows = bytearray(), bytearray()
        for slab, start in _with_starts(slabs):
            pairs = as_pairs(store.get(slab.hashes))
            chosen = np.flatnonzero(
                (pairs[:, 1] % passes == share) & rivals[start : start + slab.rows]
            )
            hashes += pairs[chosen].tobytes()
            rows += (start + chosen).tobytes()
        duplicates[np.frombuffer(rows, np.int64)[repeats(as_pairs(hashes))]] = True
    return duplicates
