"""Where tags land, judged by human links: each reference is taken as the model's output.

The model learns from Multi30k, NTREX and the linked sentences themselves, as an aligner would.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import cemat
from cemat.translation.occlusion import prediction_differences
from cemat.translation.segments.marks import Mark, MarkKind, Segment
from cemat.translation.segments.restoring import restore
from harness import multi30k, ntrex, prepare, train, write_lines
from human_links import CHOSEN_ON, SCORED
from link_quality import Gold, read_gold

DIRECTION = "en", "fr"


def linked_phrases(gold: Gold, row: int) -> Iterator[tuple[range, range, range]]:
    """Yield each run of up to three words whose sure links lead to a run with no other.

    With it come that run, and the widest that its possible links allow.
    """
    sure, every = (
        [(i, j) for n, i, j in links if n == row]
        for links in (gold.sure, gold.sure | gold.possible)
    )
    words = gold.sentences[row][0]
    for run in (range(i, i + size) for size in (1, 2, 3) for i in range(len(words) - size + 1)):
        if {run[0], run[-1]} <= {i for i, _ in sure} and all(words[i].isalpha() for i in run):
            own, wide = ([j for i, j in links if i in run] for links in (sure, every))
            least = range(min(own), max(own) + 1)
            if all(i in run for i, j in sure if j in least):
                yield run, least, range(min(wide), max(wide) + 1)


def is_right(tagged: str, least: range, most: range) -> bool:
    before, inside, _ = (part.split() for part in re.split("</?b>", tagged))
    first, end = len(before), len(before) + len(inside)
    return most.start <= first <= least.start and least.stop <= end <= most.stop


def tags_on_human_links(data: Path, out: Path, split: str) -> Iterator[str]:
    gold = read_gold(data, *DIRECTION)
    sides = [[" ".join(words) for words in side] for side in zip(*gold.sentences, strict=True)]
    if not (out / "run/finished").exists():
        own = {
            c: write_lines(out.resolve() / c, s * 5) for c, s in zip(DIRECTION, sides, strict=True)
        }
        corpora = [own, multi30k(data, "train", "fr"), *(c for c in ntrex(data) if "fr" in c)]
        settings = {"vocabulary": {"sentencepiece": 4_000}, "cleaning": {"deduplicate": False}}
        prepare(corpora, "--workers", 1, out=out / "shards", **settings)
        train(
            out / "shards",
            out / "run",
            "--objective",
            "at",
            "--pairs",
            "en-fr",
            "--max-steps",
            2_500,
        )
        (out / "run/finished").touch()
    runtime = cemat.Translator(out / "run")._runtime
    rows = range(SCORED if split == "test" else CHOSEN_ON, len(gold.sentences), 2)
    pairs = [(sides[0][n], runtime.codec.encode([sides[1][n]], "fr").tolist()[0]) for n in rows]
    found = prediction_differences(pairs, DIRECTION, runtime)
    for name, evidence in (("the model", found), ("place and spelling alone", [None] * len(rows))):
        right = []
        for row, own in zip(rows, evidence, strict=True):
            words = gold.sentences[row][0]
            for run, least, most in linked_phrases(gold, row):
                start, end = (len(" ".join(words[:at])) for at in (run.start, run.stop))
                segment = Segment(sides[0][row], (Mark(MarkKind.PAIR, start, end, "<b>", "</b>"),))
                right.append(
                    is_right(restore(segment, sides[1][row], DIRECTION, own)[0], least, most)
                )
        yield f"human links | by {name} | {sum(right) / len(right):.1%} of {len(right):,} phrases"
