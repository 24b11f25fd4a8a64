from dataclasses import replace
from itertools import product

import pytest
import torch

from cemat.schemas.ragged import Ragged
from cemat.schemas.vocabulary import EOS, Vocabulary
from cemat.trainer import search
from cemat.trainer.model import Transformer
from tests.trainer.test_model import CONFIG

VOCABULARY = Vocabulary.build([(letter, True) for letter in "abc"], ["de", "en"])
PIECES = (4, 5, 6)
SOURCES = [[4], [5, 6, 4, 4], [6, 6], [5], [4, 5, 6]]


def make_model(seed):
    torch.manual_seed(seed)
    return Transformer(replace(CONFIG, tied=False), len(VOCABULARY), False).eval()


def translate(model, sources, *options):
    return search.translate_ids(
        model, VOCABULARY, Ragged.from_lists(sources), ("en", "de"), *options
    )


@torch.no_grad()
def log_p(model, source, prefix):
    framed = torch.tensor([[VOCABULARY.tags["en"], *source, EOS]])
    states = model(framed, torch.tensor([[VOCABULARY.tags["de"], *prefix]]), True)[1][0]
    return (states @ model.table("decoder_head").T).log_softmax(1)


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_the_best_of_all_sequences(seed, penalty, monkeypatch):
    monkeypatch.setattr(search, "_MAX_RATIO", 0)
    monkeypatch.setattr(search, "_MAX_EXTRA", 4)
    model = make_model(seed)

    def best(source):
        def score(ids):
            steps = log_p(model, source, ids)[range(len(ids) + 1), [*ids, EOS]]
            return steps.sum() / len(steps) ** penalty

        return max((list(ids) for n in (1, 2, 3) for ids in product(PIECES, repeat=n)), key=score)

    assert translate(model, SOURCES, 40, 64, penalty) == list(map(best, SOURCES))


@pytest.mark.parametrize("seed", range(3))
def test_beam_one_is_greedy(seed):
    model = make_model(seed)

    def greedy(source):
        ids = []
        while len(ids) < 3 * len(source) + 9:
            step = log_p(model, source, ids)[-1]
            if (best := max([*PIECES, EOS] if ids else PIECES, key=lambda i: step[i])) == EOS:
                break
            ids.append(best)
        return ids

    assert translate(model, SOURCES, 1) == list(map(greedy, SOURCES))


@pytest.mark.parametrize("seed", range(3))
def test_the_batch_size_changes_nothing(seed):
    model = make_model(seed)
    assert translate(model, SOURCES, 3, 1) == translate(model, SOURCES, 3, 64)
