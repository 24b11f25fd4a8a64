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
from cemat.trainer.loss import joint_loss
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
