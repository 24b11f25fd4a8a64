"""MASS, mBART, mRASP, NAT and back-translation: their rates, their secrets, that they learn."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean

import pytest
import torch

from cemat import CematError, Labels, Task, Translator
from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD
from cemat.trainer.assemble import initial_model, make_objective, training_streams
from cemat.trainer.data.batch import PaddedBatch
from cemat.trainer.data.loader import Loader, Position
from cemat.trainer.kernels.packing import Packing, PaddedLayout
from cemat.trainer.loss import joint_loss
from cemat.trainer.objectives.task import make_task
from cemat.trainer.presets import resolve_config
from cemat.trainer.run.model_folder import ModelFolder
from cemat.translation.scoring import score
from tests.helpers import (
    cemat_train,
    metrics,
    parallel,
    prepare,
    refused,
    succeeded,
    write,
    write_yaml,
)
from tests.trainer.test_noise import CPU, LISTED, word

RECIPES = Path(__file__).parents[2] / "recipes/training"
SMALL = {"encoder_layers": 1, "decoder_layers": 1, "width": 16, "feed_forward": 16}


def assembled(shards, name, device=CPU, **settings):
    flags = {"objective": name, "model": SMALL, "data": {"window_rows": 2_000}} | settings
    config = resolve_config(flags)
    objective = make_objective(shards, config, device)
    loader = Loader(shards, training_streams(shards, config), config.data, 1, objective.reader)
    model = initial_model(shards, config, objective, None).to(device)
    return objective, model, (examples for examples, _ in loader.batches(Position()))


def rows(shards, name, batches=25, **settings):
    """Each row's clean source and target, and its task's source, target, labels and positions."""
    (objective, _, found), rng = (
        assembled(shards, name, **settings),
        torch.Generator().manual_seed(0),
    )
    for examples in islice(found, batches):
        batch, task = PaddedBatch.of(examples, None, CPU), make_task(objective, examples, rng)
        assert (task.decoder.ids != PAD).sum() <= objective.shapes(examples).decoder_labels
        sizes = objective.shapes(examples)
        assert (task.source != PAD).sum() <= sizes.source_tokens
        assert (task.target != PAD).sum() <= sizes.target_tokens
        for i in range(len(examples)):
            inputs = [
                [x for x in ids[i].tolist() if x != PAD]
                for ids in (batch.source, batch.target, task.source, task.target)
            ]
            places = None if task.positions is None else task.positions[i].tolist()
            yield *inputs, task.decoder.ids[i].tolist(), places


def test_mass_hides_half_as_one_span_that_keeps_its_place(numbered):
    fates, starts = Counter(), Counter()
    for clean, _, source, target, labels, places in rows(numbered, "mass"):
        m, k, first = len(clean) - 1, len(target), places[0] + 1
        span = range(first, first + k)
        assert k == (m + 1) // 2
        assert labels == [clean[i] for i in span] + [PAD] * (len(labels) - k)
        assert (target, places[:k]) == ([clean[0], *labels[: k - 1]], [i - 1 for i in span])
        assert all(x == clean[i] for i, x in enumerate(source) if i not in span)
        mask = numbered.vocabulary.mask
        fates.update("mask" if source[i] == mask else source[i] == clean[i] for i in span)
        starts.update(["start" if first == 1 else "end" if m in span else "free"] * (m > 60))
    assert [fates[key] / fates.total() for key in ("mask", True, False)] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.015
    )
    assert starts["free"] / starts.total() == pytest.approx(0.57, abs=0.08)
    assert starts["start"] / starts.total() == pytest.approx(0.215, abs=0.07)


@pytest.mark.parametrize("ratio", [0, 1])
def test_k_goes_from_berts_one_token_to_gpts_whole_sentence(numbered, ratio):
    for clean, _, _, target, _, _ in rows(numbered, "mass", 3, mass={"ratio": ratio}):
        assert target == (clean[:-1] if ratio else clean[:1])


def test_discrete_scatters_and_feed_shows_the_decoder_the_rest(numbered):
    gaps = []
    for clean, _, _, target, labels, places in rows(
        numbered, "mass", 3, mass={"variant": "discrete"}
    ):
        assert labels[: len(target)] == [clean[i + 1] for i in places[: len(target)]]
        gaps.append(places[len(target) - 1] - places[0] >= len(target))
    assert fmean(gaps) > 0.8
    for clean, _, _, target, labels, _ in rows(numbered, "mass", 3, mass={"variant": "feed"}):
        span = [i for i, label in enumerate(labels) if label != PAD]
        assert target[: len(clean) - 1] == clean[:-1]
        assert span == list(range(span[0], span[0] + len(clean) // 2))


@pytest.mark.parametrize("variant", ["mass", "discrete", "feed", "bert_lm"])
def test_no_masked_token_leaks_to_the_decoder(numbered, variant):
    """A prediction stays as it is when its own token, and the masked ones after it, are changed."""
    objective, model, found = assembled(numbered, "mass", mass={"variant": variant})
    examples = next(each for each in found if each.widths.min() > 12)
    batch, shapes = PaddedBatch.of(examples, None, CPU), objective.shapes(examples)

    def states(clean):
        task = objective(replace(batch, source=clean), shapes, torch.Generator().manual_seed(0))
        source, target = Packing.of(task.source), Packing.of(task.target)
        positions = None if task.positions is None else target.pack(task.positions, 0)
        given = source, target, task.causal, positions, source.pack(task.attended, False)
        return task, PaddedLayout.of(target).unpack(model.eval().packed_states(*given)[1])

    task, before = states(batch.source)
    places = torch.arange(task.target.shape[1]) if task.positions is None else task.positions
    is_later = torch.arange(batch.source.shape[1]) > 6
    hidden = is_later & (task.source == numbered.vocabulary.mask) & (batch.source != EOS)
    after = states(batch.source.masked_fill(hidden, numbered.vocabulary.piece_ids["de00", True]))[1]
    first = hidden.long().argmax(1, keepdim=True).where(hidden.any(1, keepdim=True), 9_999)
    is_same = (before == after).all(2)
    assert is_same[(places < first) & (task.decoder.ids != PAD)].all()
    assert not is_same.all()


def test_bert_lm_trains_the_stacks_apart(numbered):
    objective, model, found = assembled(numbered, "mass", mass={"variant": "bert_lm"})
    task = make_task(objective, next(found), torch.Generator().manual_seed(0))
    assert (task.encoder.ids != PAD).sum() / (task.source != PAD).sum() == pytest.approx(
        0.15, abs=0.03
    )
    joint_loss(model, replace(task, encoder=None), 0.0).total.backward()
    assert not any(weight.grad.any() for weight in model.encoder_layers.parameters())
    assert model.decoder_layers[0].feed_forward.up.weight.grad.any()


def test_mbart_puts_one_mask_for_each_span_of_whole_words(numbered):
    vocabulary, hidden, words, spans = numbered.vocabulary, 0, 0, 0
    for clean, _, source, target, labels, _ in rows(numbered, "mbart"):
        assert (target[: len(clean) - 1], labels[: len(clean) - 1]) == (clean[:-1], clean[1:])
        before, after = vocabulary.words(clean), vocabulary.words(source)
        pattern = "".join(r"(\S+ )*" if w == "<mask>" else f"{re.escape(w)} " for w in after)
        assert re.fullmatch(pattern, " ".join([*before, ""]))
        if len(before) > 30 and "<unk>" in after:
            masks = after.count("<mask>")
            hidden, words, spans = (
                hidden + len(before) - len(after) + masks,
                words + len(before) - 3,
                spans + masks,
            )
    assert hidden / words == pytest.approx(0.35, abs=0.02)
    assert 2.7 < hidden / spans < 3.5  # A row's last span is cut short.


def test_mbart_shuffles_sentences_where_documents_are_known(tmp_path):
    documents = (
        line
        for d in range(50)
        for line in (
            f'<doc docid="{d}">',
            *(f'<seg id="{s}">d{d} s{s}</seg>' for s in range(4)),
            "</doc>",
        )
    )
    write(tmp_path / "news.sgm", ["<srcset>", *documents, "</srcset>"])
    succeeded(prepare(tmp_path, [{"name": "news", "monolingual": {"en": "news.sgm"}}]))
    shards, orders = ShardFolder(tmp_path / "shards"), Counter()
    for clean, _, source, *_ in rows(shards, "mbart", 3, mbart={"ratio": 0}):
        wanted, found = (shards.vocabulary.words(ids)[1:] for ids in (clean, source))
        assert wanted == [w for s in range(4) for w in (wanted[0], f"s{s}", "</s>")]
        assert (found[::3], found[2::3], sorted(found)) == (
            wanted[::3],
            wanted[2::3],
            sorted(wanted),
        )
        orders[tuple(found[1::3])] += 1
    assert len(orders) == 24


def test_mrasp_replaces_three_in_ten_listed_source_words(numbered):
    vocabulary, changes, languages = numbered.vocabulary, [], Counter()
    for clean, wanted, source, target, labels, _ in rows(numbered, "mrasp"):
        assert (target[: len(wanted) - 1], labels[: len(wanted) - 1]) == (wanted[:-1], wanted[1:])
        for old, new in zip(vocabulary.words(clean), vocabulary.words(source), strict=True):
            is_listed = old[2:4].isdigit() and int(old[2:4]) < LISTED
            assert new == (word(new[:2], int(old[2:4])) if is_listed else old)
            changes += [new != old] * is_listed
            languages.update([new[:2]] * (new != old and old[:2] == "en"))
    assert fmean(changes) == pytest.approx(0.3, abs=0.015)
    assert languages.keys() == {"de", "es", "fr"}


def test_nat_masks_from_one_token_to_all(numbered):
    shares, mask = [], numbered.vocabulary.mask
    for _, clean, _, target, labels, _ in rows(numbered, "nat"):
        assert [PAD if x != mask else y for x, y in zip(target, clean, strict=True)] == labels[
            : len(clean)
        ]
        assert (target[0], target[-1]) == (clean[0], EOS)
        shares.append(target.count(mask) / (len(clean) - 1))
    assert fmean(shares) == pytest.approx(0.5, abs=0.03)
    assert max(shares) > 0.97


def test_back_translation_trains_towards_the_clean_text_in_both_directions(numbered):
    objective, model, found = assembled(numbered, "unsupervised", unsupervised={"dictionary": 0.25})
    objective.model, rng, tags, shares = model, torch.Generator().manual_seed(0), set(), []
    for examples in islice(found, 8):
        task = make_task(objective, examples, rng)
        assert torch.equal(task.decoder.ids, PaddedBatch.of(examples, None, CPU).target[:, 1:])
        assert model.training
        tags |= set(zip(task.source[:, 0].tolist(), task.target[:, 0].tolist(), strict=True))
        shares.append(task.rates["back_translated"])
    es, fr = (numbered.vocabulary.tags[code] for code in ("es", "fr"))
    assert tags == {(es, fr), (fr, es)}
    assert sum(a for a, _ in shares) / sum(b for _, b in shares) == pytest.approx(0.75, abs=0.08)


@pytest.mark.parametrize("name", ["mass", "mbart", "mrasp", "nat"])
def test_no_noise_waits_for_the_device(numbered, name):
    objective, model, found = assembled(numbered, name, meta := torch.device("meta"))
    examples = next(found)
    task = objective(PaddedBatch.of(examples, None, CPU).to(meta), objective.shapes(examples), None)
    joint_loss(model, replace(task, shapes=objective.shapes(examples)), 0.1).total.backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


@pytest.mark.parametrize("name", ["mass", "mbart", "mrasp"])
def test_each_recipe_learns_and_starts_both_kinds_of_translator(
    name, shards, small_config, tmp_path
):
    settings = {"validation": {"rows": 5}, "optimizer": {"muon_turns": 1}}
    small = "--config", small_config, "--config", write_yaml(tmp_path / "quick.yaml", settings)
    recipe = "--config", RECIPES / f"{name}.yaml"
    succeeded(
        cemat_train(shards.folder, "--out", tmp_path / name, *recipe, *small, "--max-steps", 150)
    )
    first, *_, last = metrics(tmp_path / name)
    assert last["valid_loss"] < 0.65 * first["loss"]
    start = ModelFolder.open(tmp_path / name).load(CPU).state_dict()
    for kind in ("at", "nat"):
        flags = "--objective", kind, "--pairs", "en-de", "--max-steps", 1, *small
        succeeded(
            cemat_train(shards.folder, "--out", tmp_path / kind, "--init", tmp_path / name, *flags)
        )
        tuned = ModelFolder.open(tmp_path / kind).load(CPU).state_dict()
        # One step of Adam moves no weight by more than the learning rate.
        assert all(0 < (tuned[key] - start[key]).abs().max() < 0.0051 for key in start)
    assert metrics(tmp_path / "at")[0]["decoder_nll"] < 0.85 * first["decoder_nll"]


@pytest.mark.parametrize("path", sorted(RECIPES.glob("mass/*.yaml")), ids=lambda path: path.stem)
def test_each_variant_of_mass_learns(path, shards, small_config, tmp_path):
    files = (
        flag for each in (RECIPES / "mass.yaml", path, small_config) for flag in ("--config", each)
    )
    succeeded(cemat_train(shards.folder, "--out", tmp_path, *files, "--max-steps", 60))
    assert metrics(tmp_path)[-1]["valid_loss"] < 0.85 * metrics(tmp_path)[0]["loss"]


def test_it_learns_to_translate_without_a_pair(generated, small_config, test_set, tmp_path):
    corpus = generated / "corpus"
    texts = {
        "en": (corpus / "train.en-es.en").read_bytes(),
        "de": (corpus / "train.en-de.de").read_bytes(),
    }
    corpora = [parallel(tmp_path, code, **{code: text}) for code, text in texts.items()]
    settings = {"dictionaries": str(generated / "dictionaries"), "vocabulary": {"merges": 400}}
    succeeded(prepare(tmp_path, corpora, **settings))
    mostly = write_yaml(tmp_path / "mostly.yaml", {"unsupervised": {"dictionary": 0.8}})
    for name, steps, start in (
        ("mass", 150, ()),
        ("unsupervised", 700, ("--init", tmp_path / "mass", "--config", mostly)),
    ):
        flags = "--config", RECIPES / f"{name}.yaml", "--config", small_config, "--max-steps", steps
        succeeded(cemat_train(tmp_path / "shards", "--out", tmp_path / name, *flags, *start))
    translator = Translator(tmp_path / "unsupervised")
    assert translator.directions == ("de-en", "en-de")
    for direction, (lines, references) in (("en de", test_set), ("de en", test_set[::-1])):
        found = translator.translate(lines, *direction.split())
        chrf, shifted = (score(found, [r], "en")["chrf"] for r in (references, references[::-1]))
        assert chrf > shifted + 10


def test_what_an_objective_cannot_use_is_refused(shards, tmp_path):
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=["a b"], de=["c d"])]))
    flags = "--out", tmp_path / "run", "--objective"
    refused(cemat_train(tmp_path / "shards", *flags, "unsupervised"), "`monolingual:`")
    refused(cemat_train(shards.folder, *flags, "nowhere:Class"), "cannot be imported")
    refused(cemat_train(shards.folder, *flags, "json:JSONDecoder"), "no subclass")
    config = write_yaml(tmp_path / "config.yaml", {"objective": "this:Zen"})
    refused(cemat_train(shards.folder, *flags[:2], "--config", config), "cannot name code")


@pytest.mark.parametrize(("ratio", "span"), [(0.9, 3.5), (1, 3.5), (0.5, 1)])
def test_mbart_hides_its_share_when_there_are_few_gaps_for_spans(numbered, ratio, span):
    objective, _, found = assembled(numbered, "mbart", mbart={"ratio": ratio, "span": span})
    rng = torch.Generator().manual_seed(0)
    rates = [make_task(objective, each, rng).rates["masked_words"] for each in islice(found, 25)]
    hidden, words = map(sum, zip(*rates, strict=True))
    assert hidden / words == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize("masks", [True, False])
def test_cemat_can_switch_without_masking_the_target(numbered, masks):
    noise = {name: {"low": 0, "high": 0} for name in ("source", "target", "monolingual")}
    found = list(rows(numbered, "cemat", noise=noise | {"mask_switched": masks}))
    assert any(clean != source for clean, _, source, *_ in found)
    assert any(clean != target for _, clean, _, target, *_ in found) == masks


def test_back_translation_needs_the_reverse_of_each_direction():
    assert resolve_config({"objective": "unsupervised", "pairs": ["fr-es"]}).pairs == (
        "es-fr",
        "fr-es",
    )


def test_slips_in_an_objective_of_ones_own_are_named(monkeypatch):
    ids = torch.ones(2, 5, dtype=torch.int64)
    inputs = {"source": ids, "target": ids, "causal": True}
    with pytest.raises(CematError, match=r"\[2, 5\] and labels of shape \[2, 4\]"):
        Task(**inputs, decoder=Labels(ids[:, 1:]))
    with pytest.raises(CematError, match="'kept'"):
        Task(**inputs, decoder=Labels(ids), rates={"kept": (ids.sum(), 10)})
    monkeypatch.setattr("cemat.trainer.objectives.mass.Mass.reads", "sentence")
    with pytest.raises(CematError, match="sentences"):
        resolve_config({"objective": "cemat.trainer.objectives.mass:Mass"})
