"""The text that a stage's made-up pairs come from, and the recipe's entries for those pairs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from random import Random

from cemat.fitting.bridge import Bridge, texts_in
from cemat.fitting.corpora import text_to_use
from cemat.fitting.inputs import Data
from cemat.fitting.rules import Stage
from cemat.fitting.word_by_word import (
    Usage,
    candidates,
    noisy_back_translation,
    sources_of,
    word_table,
    words_of,
)
from cemat.models.distillation import corpus_file, write_lines
from cemat.schemas.pairs import Direction, parse_direction
from cemat.schemas.shards import ShardFolder
from cemat.shards.reading import Row, Shards, read_rows

_MADE_WEIGHT = 0.25


def rows_to_translate(shards: Path, stage: Stage, name: str) -> Iterator[Row]:
    """Yield the first rows whose sources are translated in the direction `name` before a stage.

    They are monolingual text, from each corpus in proportion. On a bridge they are also the sides
    of pairs, or only those that have the partner beside them.
    """
    (source, _), subwords = parse_direction(name), stage.back_translated[name]
    if stage.bridge:
        opened = Shards(shards)
        names = _texts_on(Bridge(*stage.bridge), source, opened.pairs())
        yield from _first(chain.from_iterable(opened.rows("train", n) for n in names), subwords)
        return
    usable = text_to_use(folder := ShardFolder(shards), source)
    for place, own in usable.items():
        blocks = folder.blocks(*folder.corpora("train")[place].shards)
        rows = (row for block in blocks for row in read_rows(block, False, folder))
        yield from _first(rows, subwords * own / sum(usable.values()))


def _texts_on(bridge: Bridge, source: str, pairs: Sequence[str]) -> list[str]:
    """Name the languages and directions whose sources are translated from `source` on a bridge."""
    if source == bridge.near != bridge.partner:
        return [f"{source}-{bridge.partner}"]
    return texts_in(source, pairs)


def _first(rows: Iterable[Row], subwords: float) -> Iterator[Row]:
    for row in rows:
        yield row
        if (subwords := subwords - len(row.source.ids)) <= 0:
            return


def look_up(shards: Path, stage: Stage, folder: Path) -> None:
    """Translate the two texts of a bridge's first stage into each other, word by word."""
    opened, directions = Shards(shards), list(map(parse_direction, stage.back_translated))
    texts = {
        source: [(row.source.text or "", words_of(row.source)) for row in rows]
        for source, target in directions
        for rows in [rows_to_translate(shards, stage, f"{source}-{target}")]
    }
    usages = {code: Usage([words for _, words in text], code) for code, text in texts.items()}
    tables = {}
    for source, target in directions:
        ours, theirs = usages[source], usages[target]
        listed = {word: opened.translations(word, source).get(target, []) for word in ours.numbers}
        tables[source] = word_table(ours, theirs, candidates(ours, theirs, listed))
    for source, target in directions:
        sources, rng = sources_of(tables[source], tables[target]), Random(stage.config["seed"])
        (out := folder / f"{source}-{target}").mkdir(parents=True, exist_ok=True)
        write_lines((line for line, _ in texts[source]), out / corpus_file(source))
        made = (noisy_back_translation(w, sources, usages[target], rng) for _, w in texts[source])
        write_lines(made, out / corpus_file(target))


def write_partner(shards: Path, stage: Stage, folder: Path) -> None:
    """Write the other side of the true pairs that a stage's translations were made from."""
    lone, near, partner = stage.bridge
    if near != partner:
        rows = rows_to_translate(shards, stage, name := f"{near}-{lone}")
        lines = ((row.target and row.target.text) or "" for row in rows)
        write_lines(lines, folder / name / corpus_file(partner))


def made_corpora(stage: Stage, folder: Path, reader: Stage | None = None) -> list[Data]:
    """Return the recipe's entries for what was translated into `folder` before a stage.

    Beside many true pairs they are tagged. On a bridge they are most of what the model learns
    from, and are only drawn less often by a stage that ends on true pairs.

    reader: a later stage that trains on them again, in the directions that both have.
    """
    config = (reader or stage).config
    is_lighter = stage.bridge and "final_share" in config.get("data", {})

    def taught(made: Direction) -> Sequence[Direction]:
        if not stage.bridge:
            return [made[::-1]]
        trained = set(stage.config["pairs"]).intersection(config["pairs"])
        return [each for each in Bridge(*stage.bridge).taught(made) if "-".join(each) in trained]

    entries = []
    for name in stage.back_translated:
        directions = taught(parse_direction(name))
        title = f"{folder.name}-{name}" if stage.bridge else "back-translated"
        for pair in dict.fromkeys(map(frozenset, directions)):
            own = ["-".join(each) for each in directions if frozenset(each) == pair]
            files = {c: str(folder.absolute() / name / corpus_file(c)) for c in sorted(pair)}
            entries.append(
                {"name": title, "parallel": files}
                | ({"direction": own[0], "tagged": not stage.bridge} if len(own) == 1 else {})
                | ({"weight": _MADE_WEIGHT} if is_lighter else {})
                | {"check_content": False}
            )
    return entries
