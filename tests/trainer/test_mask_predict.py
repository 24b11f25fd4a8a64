"""Non-autoregressive translation, beside plain versions of its three orders."""

from dataclasses import replace

import pytest
import torch

from cemat import Translator
from cemat.schemas.lengths import MAX_SUBWORDS
from cemat.schemas.vocabulary import BOS, EOS
from cemat.trainer.assemble import initial_model, make_objective
from cemat.trainer.model import Transformer
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.model_folder import ModelFolder
from tests.helpers import cemat, refused, succeeded
from tests.trainer.test_model import CONFIG
from tests.trainer.test_search import PIECES, SOURCES, VOCABULARY, hypotheses, translate

MASK, CPU = VOCABULARY.mask, torch.device("cpu")


def make_model(seed):
    torch.manual_seed(seed)
    return Transformer(replace(CONFIG, tied=False), len(VOCABULARY), False, True).eval()


@torch.no_grad()
def predict(model, source, ids):
    """The length logits, and each slot's log-probabilities."""
    framed = torch.tensor([[BOS, VOCABULARY.tags["en"], *source, EOS]])
    encoded, states = model(framed, torch.tensor([[VOCABULARY.tags["de"], *ids, EOS]]), False)
    log_p = (states[0, 1:-1] @ model.table("decoder_head").T).log_softmax(1)
    return model.length_logits(encoded[:, 0])[0].tolist(), log_p.tolist()


def plain_mask_predict(model, source, length, passes):
    ids, scores, again = [MASK] * length, [0] * length, range(length)
    for t in range(1, passes + 1):
        log_p = predict(model, source, [MASK if i in again else x for i, x in enumerate(ids)])[1]
        for i in again:
            scores[i], ids[i] = max((log_p[i][piece], piece) for piece in PIECES)
        again = sorted(range(length), key=scores.__getitem__)[
            : max(1, length * (passes - t) // passes)
        ]
    return sum(scores) / length, ids


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "plain"),
    [
        ({"iterations": 1}, lambda *given: plain_mask_predict(*given, 1)),
        ({"iterations": 4}, lambda *given: plain_mask_predict(*given, 4)),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_batch_equals_the_plain_algorithm_on_each_sentence(seed, search, plain):
    model = make_model(seed)
    found = hypotheses(model, SOURCES, length_beam=3, max_length=7, **search)
    for source, (best,) in zip(SOURCES, found, strict=True):
        lengths = sorted(range(1, 8), key=predict(model, source, [MASK])[0].__getitem__)[-3:]
        score, ids = max(plain(model, source, length) for length in lengths)
        assert (best.ids, best.score) == (ids, pytest.approx(score, abs=1e-4))


@pytest.mark.parametrize(("liked", "length"), [(0, 1), (MAX_SUBWORDS + 2, 12)])
def test_a_wild_length_is_clamped_and_no_mask_comes_out(liked, length, monkeypatch):
    model = make_model(0)
    model.tables["decoder_head"].data[MASK] = 100 * model.decoder_norm.bias.data.fill_(1)
    logits = -(torch.arange(1024.0) - liked).abs()
    monkeypatch.setattr(model, "length_logits", lambda encoded: logits.expand(len(encoded), -1))
    (ids,) = translate(model, [[4]], length_beam=1)
    assert len(ids) == length
    assert set(ids) <= set(PIECES)


def test_every_body_weight_comes_from_cemat(shards, pretrained):
    start = ModelFolder.open(pretrained)
    config = resolve_config({"objective": "nat"}, init=start)
    weights = initial_model(shards, config, make_objective(shards, config, CPU), start).state_dict()
    assert weights.pop("lengths").std() == pytest.approx(0.02, rel=0.05)
    torch.testing.assert_close(weights, start.load(CPU).state_dict(), rtol=0, atol=0)


def test_the_models_own_kind_chooses_the_decoder(nat, test_set):
    (lines, references), flags = test_set, ("-s", "en", "-t", "de")
    out = succeeded(cemat("translate", nat, *flags, stdin="\n".join(["", *lines]).encode())).out
    assert out.splitlines() == [
        "",
        *(found := Translator(nat).translate(lines, "en", "de")),
    ]
    assert sum(a == b for a, b in zip(found, references, strict=True)) > len(lines) / 10
    refused(cemat("translate", nat, *flags, "--sample"), "autoregressive")
    refused(cemat("translate", nat, *flags, "--mbr", 4), "autoregressive")
