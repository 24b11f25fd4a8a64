"""The route between two languages that have few pairs or none: iterative back-translation.

The first pairs are made word by word. Each stage's model then makes better ones for the next
(Lample et al., 2018).
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from cemat.dictionaries.muse import PIVOT
from cemat.schemas.pairs import Direction, Languages
from cemat.schemas.shards import ShardFolder

# Fewer lines say too little of how a language uses its words.
FEWEST_LINES = 200
# The route is for fewer true pairs than this, and needs so many lines of other text for each.
_MANY_PAIRS, _LINES_PER_PAIR = 2_000, 5


class Bridge(NamedTuple):
    """The languages of the route.

    lone, partner: the two that are wanted, of which the first has the less text in pairs.
    near: the language that the word list leads to. It has pairs with `partner`, or is that.
    """

    lone: str
    near: str
    partner: str

    def made(self, wanted: Collection[Direction], stages_left: int) -> list[Direction]:
        """List the directions in which text is translated before a stage, with so many after it."""
        lone, near, partner = self
        if stages_left:
            return [(lone, near), (near, lone)]
        into_lone = [(lone, partner)] if (partner, lone) in wanted else []
        has_use = near != partner or (lone, partner) in wanted
        return into_lone + [(near, lone)] * has_use

    def trained(self, offered: Collection[Direction]) -> set[Direction]:
        """Return the directions that a stage before the last must learn.

        They are those that the next may translate, and that of the true pairs if it is `offered`.
        """
        lone, near, partner = self
        true = {(near, partner)}.intersection(offered)
        return {(lone, near), (near, lone), (lone, partner), *true}

    def taught(self, made: Direction) -> list[Direction]:
        """List the directions that a translated text teaches.

        It teaches the way back. A side of true pairs also joins the other side to `lone`.
        """
        lone, near, partner = self
        joins = made == (near, lone) and near != partner
        return [made[::-1], *[(lone, partner), (partner, lone)] * joins]


def lines_of(shards: ShardFolder) -> Counter[str]:
    """Count each language's training lines, in pairs or alone."""
    lines = Counter[str]()
    for corpus in shards.corpora("train"):
        lines.update(dict.fromkeys(corpus.languages, corpus.kept))
    return lines


def texts_in(language: str, pairs: Iterable[str]) -> list[str]:
    """Name what has a language as its source: its text alone, and then the directions from it."""
    held = (pair.split("-") for pair in pairs)
    others = ([code for code in pair if code != language] for pair in held if language in pair)
    return ["-".join([language, *other]) for other in sorted(others)]


def find_bridge(shards: ShardFolder, source: str, target: str) -> Bridge | None:
    """Return the route between two languages, unless they have many pairs or there is none."""
    pairs, lines = Counter[Languages](), lines_of(shards)
    for corpus in shards.corpora("train"):
        pairs[tuple(sorted(corpus.languages))] += corpus.kept

    def between(*codes: str) -> int:
        return pairs[tuple(sorted(codes))]

    lone, partner = sorted(
        (source, target), key=lambda code: (lines[code] - between(code), lines[code])
    )
    direct = between(source, target)
    enough = max(FEWEST_LINES, _LINES_PER_PAIR * direct)
    if direct >= _MANY_PAIRS or lines[lone] - direct < enough:
        return None
    others = [c for c in lines if c not in (lone, partner) and between(c, partner) >= enough]
    nearest = [partner] * (lines[partner] - direct >= enough) + others
    # A list to English also gives translations through it, which are far worse.
    listed = {code: listed_words(shards, lone, code) * (1 + (code == PIVOT)) for code in nearest}
    near = max(listed, key=listed.__getitem__, default=None)
    return Bridge(lone, near, partner) if near else None


def listed_words(shards: ShardFolder, source: str, target: str) -> int:
    """Count the words of one language's text that the lexicon translates into another."""
    lexicon, tags = shards.lexicon, shards.vocabulary.tags
    is_into_target = lexicon.languages[lexicon.translations.values] == tags[target]
    words = lexicon.translations.rows[is_into_target]
    return int((lexicon.languages[np.unique(words)] == tags[source]).sum())
