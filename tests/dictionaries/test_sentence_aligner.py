"""The sentence aligner: its searches against brute force, and what it finds."""

import math
import random
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest

from cemat.dictionaries.sentences import aligner, rough, search
from cemat.dictionaries.sentences.groups import Groups, heaviest_chain
from cemat.dictionaries.sentences.word_model import Knowledge
from cemat.pipeline.inputs.documents.pairs import NamedDocument, matched_documents
from cemat.pipeline.inputs.entry import MIN_PAIR_SCORE
from tests.made_documents import WORDS, damaged, translated

NOTHING = Knowledge()


def paired(sources, targets, sites=None, knowledge=NOTHING):
    sides = [
        [NamedDocument(n, texts, range(1, len(texts) + 1)) for n, texts in enumerate(side)]
        for side in (sources, targets)
    ]
    given = [] if sites else [(n, n) for n in range(len(sources))]
    return list(matched_documents(sides, ("qaa", "qab"), given, sites, knowledge, False))


def groups_of(match, least=0):
    return {tuple(map(tuple, pair.numbers)) for pair in match.pairs if pair.score >= least}


def test_posteriors_are_those_of_listing_every_path():
    documents, rng = (np.array([0, 3]), np.array([0, 4])), random.Random(1)
    band = search.Band.around((np.array([], int),) * 2, 20, documents)
    listed = sorted(
        (group for groups in band.groups(documents) for group in zip(*groups, strict=True)),
        key=lambda group: (group[0], group[2]),
    )
    scores, weights = {group: rng.uniform(-6, 1) for group in listed}, Counter()

    def walk(i, j, in_gap, score, taken):
        if (i, j) == (3, 4):
            weights.update(dict.fromkeys((*taken, "all"), math.exp(score)))
        for a, b in ((i + 1, j), (i, j + 1)):
            if a <= 3 and b <= 4:
                walk(
                    a,
                    b,
                    True,
                    score + (search._GAP_GOES_ON if in_gap else search._GAP_OPENS),
                    taken,
                )
        for group in (group for group in listed if (group[0], group[2]) == (i, j)):
            closed = score + search._GAP_CLOSES * in_gap
            walk(group[1], group[3], False, closed + scores[group], (*taken, group))

    walk(0, 0, False, 0, ())
    found = search.posteriors(band, Groups(*np.array(listed).T), np.array(list(scores.values())))
    assert len(listed) == 59
    assert found.tolist() == pytest.approx([weights[group] / weights["all"] for group in listed])


@pytest.mark.parametrize("seed", range(10))
def test_the_chain_is_the_heaviest_of_all(seed):
    rng = np.random.default_rng(seed)
    (i, j), (a, b), weights = rng.integers(0, 9, (2, 9)), rng.integers(1, 3, (2, 9)), rng.random(9)

    def follows(chain):
        return all(i[m] + a[m] <= i[n] and j[m] + b[m] <= j[n] for m, n in pairwise(chain))

    chains = (chain for size in range(1, 10) for chain in combinations(i.argsort(), size))
    best = max(filter(follows, chains), key=lambda chain: weights[list(chain)].sum())
    assert heaviest_chain(Groups(i, i + a, j, j + b), weights).tolist() == list(best)


def test_groups_are_learned_from_lengths_alone_and_a_wrong_match_gives_nothing():
    made = [damaged(100, seed) for seed in range(4)]
    sources, targets = ([sides[n] for sides, _ in made] for n in (0, 1))
    *matches, wrong = paired([*sources, damaged(80, 8)[0][0]], [*targets, damaged(80, 9)[0][1]])
    for match, (_, gold) in zip(matches, made, strict=True):
        assert len(groups_of(match) & gold) >= 0.96 * len(gold)
        assert groups_of(match, MIN_PAIR_SCORE) <= gold
    assert {(1, 3), (2, 1)} <= {(len(a), len(b)) for m in matches for a, b in groups_of(m)}
    assert not groups_of(wrong, MIN_PAIR_SCORE)


def test_a_missing_chapter_and_other_prefaces_cost_only_themselves():
    chapter = 3 * rough._MARGIN
    source, target = zip(*translated(500 + chapter, 1), strict=True)
    ours, theirs = translated(30, 2), translated(20, 3)
    source = [*(pair[0] for pair in ours), *source[:250], *source[250 + chapter :]]
    (match,) = paired([source], [[*(pair[1] for pair in theirs), *target]])
    gold = {((30 + n,), (20 + n + chapter * (n >= 250),)) for n in range(500)}
    assert groups_of(match, MIN_PAIR_SCORE) <= gold
    assert len(groups_of(match, MIN_PAIR_SCORE)) >= 490


def test_a_long_document_is_learned_from_though_a_short_one_comes_first(monkeypatch):
    monkeypatch.setattr(aligner, "_SENTENCES_TO_LEARN_FROM", 100)
    (leaflet, _), (book, gold) = damaged(5, 1), damaged(300, 2)
    _, match = paired(*zip(leaflet, book, strict=True))
    assert len(groups_of(match, MIN_PAIR_SCORE) & gold) > 0.9 * len(gold)


def test_any_documents_give_groups_in_order_within_their_bounds():
    rng = random.Random(1)
    texts = ["…", "\u200b", "7", "a " * 2_000, "Yes.", *(pair[0] for pair in translated(5, 1))]
    for _ in range(12):
        sides = [[rng.choices(texts, k=rng.choice((1, 2, 9, 40))) for _ in range(3)] for _ in "ab"]
        for match in paired(*sides):
            assert all(0 <= pair.score <= 1 for pair in match.pairs)
            for side, document in enumerate(match.documents):
                numbers = [n for pair in match.pairs for n in pair.numbers[side]]
                assert numbers == sorted(set(numbers) & set(range(len(document.sentences))))


@pytest.mark.parametrize(
    "knowledge", [Knowledge(pairs=translated(300, 99)), Knowledge(entries=WORDS[::2])]
)
def test_content_finds_partners_on_their_own_site_alone(knowledge):
    pages = [list(zip(*translated(6, seed), strict=True)) for seed in range(60)]
    sources, targets = [page[0] for page in pages[:40]], [page[1] for page in pages[:19:-1]]
    sites = [0] * 39 + [1], [0] * 40
    found = paired(sources, targets, sites, knowledge)
    assert [[d.path for d in m.documents] for m in found] == [[n, 59 - n] for n in range(20, 39)]
