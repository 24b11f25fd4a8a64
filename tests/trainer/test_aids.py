"""Muon, guided alignment and mimetic initialization."""

from copy import deepcopy
from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import cemat
from cemat.schemas.model_order import in_model_order
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import PAD
from cemat.trainer.config import OptimizerConfig
from cemat.trainer.data.copying import CopyingConfig
from cemat.trainer.data.loader import DataConfig, Loader, Position
from cemat.trainer.data.streams import select_streams
from cemat.trainer.graphs import LargestSizes
from cemat.trainer.hardware.world import World
from cemat.trainer.initialization import mimic_translator
from cemat.trainer.kernels.cross_entropy import smoothed_cross_entropy
from cemat.trainer.loss import joint_loss, sampled_symbols
from cemat.trainer.model import ModelConfig, Transformer
from cemat.trainer.objectives.autoregressive import Autoregressive, AutoregressiveConfig
from cemat.trainer.objectives.task import Labels, Task, join, make_task
from cemat.trainer.optimizer import Muon, orthogonalize
from cemat.trainer.presets import resolve_config
from cemat.trainer.train import Trainer
from tests.helpers import cemat_train, metrics, parallel, prepare, sentences, succeeded, write_yaml

CPU, ROWS = torch.device("cpu"), 200
SHAPE = {"encoder_layers": 1, "decoder_layers": 2, "width": 32, "feed_forward": 48, "heads": 4}


def model_of(**changes):
    torch.manual_seed(0)
    config = ModelConfig(**SHAPE | {"dropout": 0, "attention_dropout": 0} | changes)
    return Transformer(config, 400, False)


@pytest.fixture(scope="module")
def reversed_words(tmp_path_factory):
    """Shards whose targets have the sources' words in reverse, and links that say so."""
    folder, lines = tmp_path_factory.mktemp("reversed"), sentences(ROWS)
    sides = {"en": lines, "de": [" ".join(line.split()[::-1]) for line in lines]}
    (folder / "links").write_text((" ".join(f"{i}-{6 - i}" for i in range(7)) + "\n") * ROWS)
    corpus = parallel(folder, settings={"stage": "tokenized", "links": "links"}, **sides)
    valid = parallel(folder, "v", {"split": "valid"}, en=["aa bb"], de=["bb aa"])
    succeeded(prepare(folder, [corpus, valid], vocabulary={"sentencepiece": 340}))
    return folder / "shards"


def task_of(folder, share=0, direction=("en", "de"), **aids):
    shards = in_model_order(ShardFolder(folder))
    objective = Autoregressive(
        shards, CopyingConfig(share=share, numbers=0), CPU, AutoregressiveConfig(**aids)
    )
    (corpus,) = shards.corpora("train")
    block = shards.block(corpus.shards[0], 0)
    examples = objective.reader(block, np.arange(ROWS), corpus, direction, shards.vocabulary)
    examples = objective.reader.recombined(
        examples, shards.vocabulary, passes=3, rng=np.random.default_rng(1)
    )
    return make_task(objective, examples, torch.Generator().manual_seed(1))


@pytest.mark.parametrize("shape", [(3, 32, 32), (2, 16, 64)])
def test_orthogonalizing_nears_the_polar_factor(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-4
    u, _, vh = torch.linalg.svd(x, full_matrices=False)
    found = orthogonalize(x)
    assert torch.cosine_similarity(found.flatten(1), (u @ vh).flatten(1)).min() > 0.95
    assert torch.linalg.matrix_norm(found, 2).max() < 1.25
    assert not orthogonalize(torch.zeros(shape)).any()


@pytest.mark.parametrize("hidden", [16, 32, 96])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_muon_moves_each_matrix_as_torchs_does_and_skips_a_bad_step(hidden, dtype):
    model = model_of(feed_forward=hidden)
    before = deepcopy(model.state_dict())
    muon = Muon(model, OptimizerConfig(weight_decay=0.1), dtype)
    names = [n for n, w in model.named_parameters() if w in muon.momenta]
    assert names == [n for n, w in before.items() if "layers" in n and w.ndim == 2]
    parts = {n: len(before[n]) // 32 if "attention" in n else 1 for n in names}
    theirs = {n: [p.clone().requires_grad_() for p in before[n].chunk(parts[n])] for n in names}
    reference = torch.optim.Muon(
        [p for own in theirs.values() for p in own], 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"
    )
    for is_bad in (False, True, False):
        for name in names:
            weight = model.get_parameter(name)
            weight.grad = torch.randn_like(weight) * (float("nan") if is_bad else 3)
            for part, gradient in zip(theirs[name], weight.grad.chunk(parts[name]), strict=True):
                part.grad = gradient / 3
        muon.step(0.01, torch.tensor(3.0), torch.tensor(is_bad))
        if not is_bad:
            reference.step()
    for name in names:
        ours, wanted = (
            model.get_parameter(name) - before[name],
            torch.cat(theirs[name]) - before[name],
        )
        assert (ours - wanted).norm() < 0.4 * wanted.norm(), name


@pytest.mark.parametrize("turns", [2, 3, 8])
def test_in_its_turns_each_matrix_moves_once_as_far_as_in_as_many_steps(turns):
    models = model_of(), model_of()
    models[1].load_state_dict(before := deepcopy(models[0].state_dict()))
    gradients = [torch.randn_like(weight) for weight in models[0].parameters()]
    for model, own in zip(models, (1, turns), strict=True):
        muon = Muon(model, OptimizerConfig(weight_decay=0, muon_turns=own), torch.float32)
        for number in range(turns):
            for weight, gradient in zip(model.parameters(), gradients, strict=True):
                weight.grad = gradient.clone()
            muon.step(0.01, torch.tensor(1.0), torch.tensor(False), number)
    assert any(not weight.equal(before[name]) for name, weight in models[1].state_dict().items())
    torch.testing.assert_close(models[1].state_dict(), models[0].state_dict())


def test_a_sample_has_the_batchs_symbols_and_stands_for_the_whole_vocabulary():
    torch.manual_seed(0)
    met, total = torch.tensor([7, 99, 7, 40]), torch.zeros(100)
    for _ in range(2_000):
        symbols, counts = sampled_symbols(met, 100, 0.25)
        assert symbols[PAD] == PAD
        assert len(symbols) < 35
        total[symbols] += counts / 2_000
    torch.testing.assert_close(total[met], torch.ones(4), atol=1e-3, rtol=0)
    assert (total - 1).abs().max() < 0.2
    assert sampled_symbols(torch.arange(9), 9, 0.25)[1].tolist() == [1] * 9


def test_a_row_that_stands_for_several_symbols_counts_as_so_many_copies_of_it():
    torch.manual_seed(0)
    states, table = (torch.randn(rows, 8, requires_grad=True) for rows in (5, 7))
    ids, counts = torch.tensor([0, 2, PAD, 3, 2]), torch.tensor([1, 1, 1, 1, 3, 3, 2])
    ours, _ = smoothed_cross_entropy(states, table, ids, 0.1, counts.float())
    logits = states @ table.repeat_interleave(counts, 0).T
    theirs = torch.nn.functional.cross_entropy(
        logits, ids, ignore_index=PAD, reduction="sum", label_smoothing=0.1
    )
    found, wanted = ((x, *torch.autograd.grad(x, (states, table))) for x in (ours, theirs))
    torch.testing.assert_close(found, wanted)


def test_the_sampled_loss_is_near_the_whole_one(reversed_words):
    task, model = task_of(reversed_words, 0), Transformer(model_of().config, 5_000, False).eval()
    whole, sampled = (joint_loss(model, task, 0.1, 0, share).total.item() for share in (1, 0.33))
    assert sampled != whole
    assert sampled == pytest.approx(whole, rel=0.005)


@pytest.mark.parametrize("direction", [("en", "de"), ("de", "en")])
@pytest.mark.parametrize("share", [0, 0.5])
def test_each_label_is_guided_to_its_own_piece_in_the_source(reversed_words, share, direction):
    task = task_of(reversed_words, share, direction=direction, guided_alignment=1)
    is_guided = task.aligned > 0
    assert task.source.gather(1, task.aligned)[is_guided].equal(task.decoder.ids[is_guided])
    assert is_guided.equal(task.decoder.ids != PAD)


def test_the_guided_loss_is_that_of_the_models_own_attention(reversed_words):
    model, task = model_of(), task_of(reversed_words, guided_alignment=1)
    halves = [task.part(number, 2) for number in range(2)]
    batch = LargestSizes()(join(halves))
    plain, guided = (joint_loss(model, batch, 0.1, weight) for weight in (0, 0.5))
    seen, expected = [], 0
    for layer in model.decoder_layers:
        for module in (layer.cross_attention.q, layer.cross_attention.kv):
            module.register_forward_hook(lambda _m, _i, out: seen.append(out))
    for source, target, aligned in zip(task.source, task.target, task.aligned, strict=True):
        seen.clear()
        model(source[source != PAD][None], target[target != PAD][None], True)
        for keys, queries in zip(seen[:2], seen[2:], strict=True):
            for head in (slice(0, 8), slice(8, 16)):
                log_p = (queries[:, head] @ keys[:, head].T / 8**0.5).log_softmax(1)
                expected -= log_p.gather(1, aligned[aligned > 0][:, None]).sum().item() / 4
    assert (guided.total - plain.total).item() == pytest.approx(0.5 * expected, rel=1e-3)
    assert guided.labels == plain.labels


def test_mimetic_heads_begin_by_attending_to_the_neighbours():
    model, seen = model_of(width=128), []
    mimic_translator(model)
    for layers in (model.encoder_layers, model.decoder_layers):
        layers[0].attention.qkv.register_forward_hook(lambda _m, _i, out: seen.append(out))
    ids = torch.randint(4, 400, (1, 30))
    model(ids, ids, False)
    for qkv, offsets in zip(seen, ((-1, 1), (-1, -2)), strict=True):
        queries, keys, _ = qkv.view(30, 3, 4, 32).permute(1, 2, 0, 3)
        found = (queries @ keys.mT).argmax(2) - torch.arange(30)
        assert tuple(found[:2].median(1).values.tolist()) == offsets


@pytest.mark.parametrize("changes", [{"heads": 1}, {"width": 4, "heads": 2}, {"tied": False}])
def test_mimetic_initialization_suits_any_shape(changes):
    model = model_of(**changes)
    mimic_translator(model)
    ids = torch.randint(4, 400, (2, 5))
    task = Task(source=ids, target=ids, causal=True, decoder=Labels(ids))
    assert joint_loss(model, task, 0.1).total.isfinite()
    assert model.table("source").any(1).sum() == 399


@pytest.mark.parametrize("until", [0.25, 0.75])
def test_a_guided_run_learns_the_links_and_resumes_exactly(reversed_words, tmp_path, until):
    settings = {
        "model": SHAPE | {"dropout": 0.1},
        "at": {"substitution": 0.3, "crossover": 0.5, "recombine_until": until},
        "checkpoint": {"every": 30},
        "log_every": 10,
    }
    config = write_yaml(tmp_path / "c.yaml", settings)
    flags = reversed_words, "--objective", "at", "--config", config, "--max-steps", 60
    succeeded(cemat_train(*flags, "--out", run := tmp_path / "run"))
    losses = [row["alignment_nll"] for row in metrics(run)]
    assert losses[-1] < 0.8 * losses[0]
    whole = load_file(last := run / "checkpoints/step-000000060.safetensors")
    assert whole["momentum/encoder_layers.0.attention.qkv.weight"].any()
    last.unlink()
    assert "from step 30" in succeeded(cemat_train(*flags, "--out", run)).err
    assert all(tensor.equal(whole[name]) for name, tensor in load_file(last).items())
    assert cemat.Translator(run).directions == ("de-en", "en-de")


def test_each_window_is_recombined_afresh_into_true_pairs(reversed_words):
    shards = in_model_order(ShardFolder(reversed_words))
    streams, rows = select_streams(shards, "train", ["en-de"], "pairs"), []
    for aids in ({}, {"substitution": 0.5}):
        objective = Autoregressive(shards, None, CPU, AutoregressiveConfig(**aids))
        loader = Loader(shards, streams, DataConfig(batch_tokens=10**6), 1, objective.reader)
        for examples, _ in islice(loader.batches(Position()), 2):
            sides = examples.source.tolist(), examples.target.tolist()
            texts = ([shards.vocabulary.tokens(row) for row in side] for side in sides)
            words = [["".join(row).replace("▁", " ").split() for row in side] for side in texts]
            assert [row[::-1] for row in words[0]] == words[1]
            rows.append(set(map(tuple, words[0])))
    clean, again, first, second = rows
    assert clean == again
    assert len(first & (clean | second)) < 0.3 * ROWS


@pytest.mark.parametrize("until", [0, 0.5, 1])
def test_a_run_ends_on_the_pairs_as_written(reversed_words, tmp_path, until):
    def sources(out, **at):
        flags = {"objective": "at", "model": SHAPE, "max_steps": 8, "at": at}
        config = resolve_config(flags | {"data": {"batch_tokens": 10**5}})
        trainer = Trainer(ShardFolder(reversed_words), tmp_path / out, config, World(CPU))
        for batches, _ in islice(trainer.updates(), 8):
            yield batches[0].source.tolist()
            trainer.state.step += 1

    found = sources("recombined", substitution=0.5, crossover=0.5, recombine_until=until)
    is_written = [ours == plain for ours, plain in zip(found, sources("plain"), strict=True)]
    assert is_written == [step >= 8 * until for step in range(8)]
