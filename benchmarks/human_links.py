"""The sets of human links, each with NTREX's 1,500 pairs to learn from, and their error rate."""

from collections.abc import Iterator
from pathlib import Path

from cemat.text.tokenizers.moses import UnescapedMoses
from cemat.text.tokenizers.tokenizer import load_tokenizer
from harness import lines
from link_quality import Gold, Links, read_gold

Sentences = list[tuple[list[str], list[str]]]
# Settings are chosen on the rows of the first kind, counted from 0, and the others are scored.
CHOSEN_ON, SCORED = 0, 1


def read_xl_wa(data: Path, language: str) -> Gold:
    gold = Gold(("en", language), [], set(), set())
    for row, line in enumerate(lines(data / f"alignment/xl-wa.en-{language}.tsv.gz")):
        source, target, links = (field.split() for field in line.split("\t"))
        gold.sentences.append((source, target))
        gold.sure.update((row, int(i), int(j)) for i, j in (link.split("-") for link in links))
    return gold


def human_sets(data: Path) -> Iterator[tuple[Gold, Sentences]]:
    """Yield each set with all its text: its own sentences, and then NTREX's."""
    sets = read_gold(data, "en", "fr"), read_gold(data, "ro", "en")
    for gold in (*sets, *(read_xl_wa(data, code) for code in ("es", "et", "ru"))):
        news = (
            load_tokenizer(code, UnescapedMoses())(lines(data / f"ntrex/newstest2019.{code}.gz"))
            for code in gold.languages
        )
        yield gold, [*gold.sentences, *zip(*(words.tolist() for words in news), strict=True)]


def half(links: Links, gold: Gold, which: int) -> Links:
    return {link for link in links if link[0] % 2 == which and link[0] < len(gold.sentences)}


def error_rate(found: Links, gold: Gold, which: int = SCORED) -> float:
    """Return Och and Ney's alignment error rate on one half of a set."""
    found, sure = half(found, gold, which), half(gold.sure, gold, which)
    return 1 - (len(found & sure) + len(found & (sure | gold.possible))) / (len(found) + len(sure))
