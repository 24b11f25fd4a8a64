"""Aligned substitution, crossover and linked embeddings, on pairs whose translation is known."""

from collections import Counter

import numpy as np
import pytest
import torch

from cemat.common.ragged import Ragged
from cemat.schemas.vocabulary import BOS, Vocabulary
from cemat.trainer.data.examples import Examples, LinkField, linked_subwords
from cemat.trainer.data.recombination import aligned_substitution, consistent_cuts, crossover
from cemat.trainer.initialization import link_embeddings
from cemat.trainer.model import ModelConfig, Transformer

WORDS, SECOND, ROWS = 30, 100, 400
# Ids from 20 to 29 begin with a capital. A target's pieces are its source's, plus 100 or 200.
VOCABULARY = Vocabulary.of_pieces(
    (f"{'A' if 20 <= (n + 4) % 100 < 30 else 'a'}{n}", True) for n in range(300)
)


def translation(word, tag):
    return [word[0] + SECOND * tag] * (1 + word[0] % 2)


def window(seed, rows=ROWS):
    """Rows into two languages, with Zipf's words, unlinked ones, and some words out of order."""
    rng, sources, targets, links = np.random.default_rng(seed), [], [], []
    tags = rng.integers(1, 3, rows)
    for tag in tags:
        source, target, own = [BOS] * (rng.random() < 0.2), [], []
        for _ in range(rng.integers(1, 9)):
            word = [(n := 10 + min(rng.zipf(1.3), WORDS))] * (1 + n % 3)
            own.append([len(source), len(source) + len(word), 0, 0, n != 11, 0, 0])
            source += word + [5] * (rng.random() < 0.2)
        for link in sorted(own, key=lambda link: link[0] + 4 * rng.random()):
            word = translation(source[link[0] : link[1]], tag)
            link[2:4] = len(target), len(target) + len(word)
            target += word
        sources.append(source), targets.append(target), links.append(own[::-1])
    flat = np.array([link for own in links for link in own], np.int64).reshape(-1, len(LinkField))
    return Examples(
        Ragged.from_lists(sources),
        Ragged.from_lists(targets),
        np.stack([0 * tags, tags], 1),
        np.zeros(rows, bool),
        np.ones(rows, int),
        Ragged.from_lengths(flat, list(map(len, links))),
        np.empty((rows, 0)),
    )


def linked_words(examples):
    """Check that each row is a translation, as its links say, and return its source's words."""
    rows = []
    sides = examples.source, examples.target, examples.links
    for source, target, links, tag in zip(
        *(side.tolist() for side in sides), examples.tags[:, 1], strict=True
    ):
        for start, end, first, last, *_ in links:
            assert source[start:end] == [source[start]] * (1 + source[start] % 3)
            assert target[first:last] == translation(source[start:end], tag)
        assert sum(link[3] - link[2] for link in links) == len(target)
        assert sum(link[1] - link[0] for link in links) == sum(n >= 10 for n in source)
        assert BOS not in source[1:]
        rows.append([source[link[0]] for link in sorted(links)])
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_substitution_keeps_pairs_true_and_draws_rare_words_as_often_as_common_ones(seed):
    clean, rng = window(seed), np.random.default_rng(seed)
    before = np.concatenate(linked_words(clean))
    some, every = (
        np.concatenate(linked_words(aligned_substitution(clean, rate, VOCABULARY, rng)))
        for rate in (0.3, 1)
    )
    assert (some != before)[before != 11].mean() == pytest.approx(0.28, abs=0.05)
    assert ((every == 11) == (before == 11)).all()
    assert (VOCABULARY.is_capital[every] == VOCABULARY.is_capital[before]).all()
    assert VOCABULARY.is_capital[before].any()
    assert Counter(every)[12] < 0.5 * Counter(before)[12]
    assert (np.concatenate(linked_words(clean)) == before).all()


@pytest.mark.parametrize("seed", range(3))
def test_crossover_keeps_pairs_true_and_loses_no_word(seed):
    clean = window(seed)
    before, after = map(linked_words, (clean, crossover(clean, 0.5, np.random.default_rng(seed))))
    assert Counter(np.concatenate(before)) == Counter(np.concatenate(after))
    assert [row[0] for row in before] == [row[0] for row in after]
    changed = sum(old != new for old, new in zip(before, after, strict=True))
    assert changed / len(set(consistent_cuts(clean)[0])) == pytest.approx(0.48, abs=0.08)


def test_the_cuts_are_those_that_a_search_of_all_finds():
    examples, expected = window(0, 60), set()
    for row, links in enumerate(examples.links.tolist()):
        for i in {link[0] for link in links}:
            for j in {link[2] for link in links}:
                sides = [(link[1] <= i, link[3] <= j) for link in links]
                if all(a == b for a, b in sides) and len(set(sides)) == 2:
                    expected.add((row, i, j))
    rows, cuts = consistent_cuts(examples)
    assert set(zip(rows, *cuts, strict=True)) == expected != set()


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_window_without_links_stays_as_it_is(rows):
    clean, rng = window(0, rows), np.random.default_rng(0)
    clean.links.offsets[:] = 0
    object.__setattr__(clean.links, "values", clean.links.values[:0])
    found = aligned_substitution(crossover(clean, 1, rng), 1, VOCABULARY, rng)
    assert found.source.tolist() == clean.source.tolist()
    assert found.target.tolist() == clean.target.tolist()
    assert linked_subwords(clean).shape == (2, 0)


def test_a_subwords_embedding_begins_nearest_to_those_of_its_translations():
    examples, shape = window(0), {"width": 128, "feed_forward": 8, "heads": 1}
    torch.manual_seed(0)
    model = Transformer(ModelConfig(encoder_layers=1, decoder_layers=1, **shape), 304, False)
    table = model.table("source").detach()
    ids = torch.from_numpy(np.append(examples.source.values, examples.target.values))
    before, counts = table.clone(), ids.bincount(minlength=304)
    link_embeddings(model, torch.from_numpy(linked_subwords(examples)), counts)
    common = (counts[:SECOND] > 30).nonzero().flatten()
    common = common[common >= 10]
    assert len(common) > 3
    assert ((table[common] @ table[SECOND:].T).argmax(1) % SECOND).equal(common)
    assert table[counts == 0].allclose(before[counts == 0], atol=1e-6)
    assert table.norm(dim=1).allclose(before.norm(dim=1))
