from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cemat.common.ragged import Ragged
from cemat.schemas.vocabulary import EOS, Vocabulary
from cemat.trainer.decoding.choices import top_k
from cemat.trainer.decoding.search import Search
from cemat.trainer.decoding.translate import log_probabilities, translate_ids
from cemat.trainer.model import Transformer
from tests.trainer.test_model import CONFIG

VOCABULARY = Vocabulary.build([(letter, True) for letter in "abc"], ["de", "en"])
PIECES = (4, 5, 6)
SOURCES = [[4], [5, 6, 4, 4], [6, 6], [5], [4, 5, 6]]


def make_model(seed):
    torch.manual_seed(seed)
    return Transformer(replace(CONFIG, tied=False), len(VOCABULARY), False).eval()


def hypotheses(model, sources, **search):
    rows = Ragged.from_lists(sources)
    return translate_ids(model, VOCABULARY, rows, ("en", "de"), Search(**search))


def translate(model, sources, **search):
    return [best.ids for best, *_ in hypotheses(model, sources, **search)]


@torch.no_grad()
def log_p(model, source, prefix):
    framed = torch.tensor([[VOCABULARY.tags["en"], *source, EOS]])
    states = model(framed, torch.tensor([[VOCABULARY.tags["de"], *prefix]]), True)[1][0]
    return (states @ model.table("decoder_head").T).log_softmax(1)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "penalty"), [(0, 0.0), (1, 1.0), (2, 2.0)])
def test_a_wide_beam_finds_the_best_of_all_sequences_and_their_scores(seed, penalty):
    model, rows = make_model(seed), [ids for n in (1, 2, 3) for ids in product(PIECES, repeat=n)]
    search = {"beam": 40, "n_best": 4, "max_length": 3, "length_penalty": penalty}
    for source, found in zip(SOURCES, hypotheses(model, SOURCES, **search), strict=True):
        steps = {ids: log_p(model, source, ids)[range(len(ids) + 1), [*ids, EOS]] for ids in rows}
        scores = {ids: float(each.sum()) / len(each) ** penalty for ids, each in steps.items()}
        best = sorted(scores, key=scores.get, reverse=True)[:4]
        assert [tuple(each.ids) for each in found] == best
        assert [each.score for each in found] == pytest.approx([scores[i] for i in best], abs=1e-4)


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

    assert translate(model, SOURCES, beam=1) == list(map(greedy, SOURCES))


@pytest.mark.parametrize("seed", range(3))
def test_the_batch_size_changes_nothing(seed):
    model = make_model(seed)
    assert translate(model, SOURCES, beam=3, batch_size=1) == translate(model, SOURCES, beam=3)


@pytest.mark.parametrize(
    "way", [{"beam": 1}, {"beam": 4, "n_best": 3}, {"sample": True, "seed": 0}]
)
@pytest.mark.parametrize("seed", range(3))
def test_lengths_and_blocked_ngrams_hold_in_every_search(seed, way):
    limits = {"min_length": 6, "max_length": 12, "no_repeat_ngram": 3}
    for found in hypotheses(make_model(seed), SOURCES, **way, **limits):
        for ids, _ in found:
            assert 6 <= len(ids) <= 12
            assert len({tuple(ids[i : i + 3]) for i in range(len(ids) - 2)}) == len(ids) - 2


@pytest.mark.parametrize("way", [{"beam": 1}, {"beam": 4}, {"sample": True, "seed": 0}])
@pytest.mark.parametrize("seed", range(3))
def test_a_ratio_sets_each_sentences_own_least_length(seed, way):
    model = make_model(seed)
    with torch.no_grad():  # It would rather end at once.
        model.decoder_norm.bias += 30 * model.table("decoder_head")[EOS]
    assert [len(ids) for ids in translate(model, SOURCES, **way)] == [1] * 5
    found = translate(model, SOURCES, min_ratio=2.5, min_length=3, max_length=9, **way)
    assert list(map(len, found)) == [3, 9, 5, 3, 7]


@pytest.mark.parametrize("beam", [1, 5])
def test_limits_that_leave_nothing_to_say_still_give_a_line(beam):
    found = translate(make_model(0), SOURCES, beam=beam, min_length=5, no_repeat_ngram=1)
    assert len(found) == len(SOURCES)
    assert all(sorted(ids) == list(PIECES) for ids in found)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({}, 3), ({"temperature": 0.5}, 3), ({"top_k": 2}, 2), ({"top_p": 0.01}, 1)],
)
def test_samples_follow_the_models_distribution(settings, kept):
    model, search = make_model(1), {"sample": True, "seed": 1, "max_length": 1, "n_best": 1000}
    (found,) = hypotheses(model, [[4]], **search, **settings)
    best, places = log_p(model, [4], [])[0, list(PIECES)].topk(kept)
    expected = (best / settings.get("temperature", 1)).softmax(0).tolist()
    counts = Counter(ids[0] for ids, _ in found)
    assert [counts[PIECES[i]] / 1000 for i in places] == pytest.approx(expected, abs=0.05)
    assert len(counts) == kept
    assert [found] == hypotheses(model, [[4]], **search, **settings)


def test_log_probabilities_are_those_of_single_rows():
    model, targets = make_model(0), SOURCES[::-1]
    rows = map(Ragged.from_lists, (SOURCES, targets))
    found = log_probabilities(model, VOCABULARY, *rows, ("en", "de"))
    for source, ids, steps in zip(SOURCES, targets, found, strict=True):
        wanted = log_p(model, source, ids)[range(len(ids) + 1), [*ids, EOS]]
        assert steps == pytest.approx(wanted.tolist(), abs=1e-5)


@pytest.mark.parametrize("width", [5, 1536, 4001])
def test_top_k_equals_torchs(width):
    values = torch.randn(50, width, generator=torch.Generator().manual_seed(width))
    torch.testing.assert_close(top_k(values, 5), tuple(values.topk(5)))


class Waits(TorchDispatchMode):
    """Counts the operations for which a GPU's host must read a result."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        name = operation.overloadpacket.__name__
        indexes = arguments[1] if name in ("index", "index_put_") else ()
        by_mask = any(index is not None and index.dtype == torch.bool for index in indexes)
        reads = "item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal"
        self.count += by_mask or name in reads
        return operation(*arguments, **keywords or {})


@pytest.mark.parametrize(
    "search", [{"beam": 3}, {"beam": 1}, {"sample": True, "top_p": 0.9}, {"no_repeat_ngram": 9}]
)
def test_decoding_waits_for_the_device_once_a_token(search):
    model, counts = make_model(0), []
    for length in (5, 15):
        with Waits() as waits:
            translate(model, SOURCES, min_length=length, max_length=length, **search)
        counts.append(waits.count)
    assert counts[1] - counts[0] == 10
