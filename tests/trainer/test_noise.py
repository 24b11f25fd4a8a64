"""CeMAT's noise, measured on a corpus in which every word tells where it came from.

Word n of language xx is `xx` + n in two digits + a tail of 0 to 3 letters. There are no merges
but of the first four characters, so words differ in length within and across languages.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil

import pytest
import torch

from cemat.schemas.shards import ShardFolder
from cemat.schemas.vocabulary import EOS, PAD, UNK
from cemat.trainer.data.batch import PaddedBatch, Shapes
from cemat.trainer.data.loader import DataConfig, Loader, Position
from cemat.trainer.data.reader import Reader
from cemat.trainer.data.streams import select_streams
from cemat.trainer.loss import joint_loss
from cemat.trainer.model import ModelConfig, Transformer
from cemat.trainer.noise.config import NoiseConfig, RatioRange
from cemat.trainer.noise.sampling import choose
from cemat.trainer.objectives.cemat import Cemat
from tests.helpers import parallel, prepare, succeeded, write

CPU = torch.device("cpu")
LANGUAGES = ("de", "en", "es", "fr")
WORDS, LISTED = 90, 70
NONE = RatioRange(low=0, high=0)
ONLY_SWITCHING = NoiseConfig(source=NONE, target=NONE, monolingual=NONE)
ONLY_MASKING = NoiseConfig(switch_bilingual=0, switch_monolingual=0)


def word(language, n):
    return f"{language}{n:02d}" + "x" * ((n + LANGUAGES.index(language) * (n % 3)) % 4)


@pytest.fixture(scope="module")
def shards(numbered):
    return numbered


def numbered_shards(folder):
    rng = random.Random(0)
    rows = [rng.sample(range(WORDS), rng.randint(1, 40)) for _ in range(1_500)]

    def lines(language, order=1):
        return [" ".join(word(language, n) for n in row[::order]) + " ☃" for row in rows]

    stems = [f"{language}{n:02d}" for language in LANGUAGES for n in range(WORDS)]
    merges = [f"{s[:i]} {s[i]}{end}" for i in (1, 2, 3) for s in stems for end in ("", "</w>")]
    write(folder / "codes", ["#version: 0.2", *merges])
    write(folder / "symbols", [f"{s}{mark} 1" for s in (*stems, "x") for mark in ("", "@@")])
    for language in ("de", "es", "fr"):
        entries = [f"{word('en', n)} {word(language, n)}" for n in range(LISTED)]
        write(folder / f"muse/en-{language}.txt", entries)
    tokenized = {"stage": "tokenized"}
    corpora = [parallel(folder, "p", tokenized, en=lines("en"), de=lines("de", -1))]
    corpora += [parallel(folder, code, tokenized, **{code: lines(code)}) for code in ("es", "fr")]
    vocabulary = {"codes": "codes", "symbols": "symbols"}
    succeeded(prepare(folder, corpora, vocabulary=vocabulary, dictionaries="muse"))
    return ShardFolder(folder / "shards")


def batches(shards, *, monolingual, bilingual=None, count=60):
    bilingual = not monolingual if bilingual is None else bilingual
    streams = select_streams(shards, "train", (), bilingual=bilingual, monolingual=monolingual)
    loader = Loader(
        shards, streams, DataConfig(batch_tokens=2048), 0, Reader(lexicon=shards.lexicon)
    )
    return [examples for examples, _ in islice(loader.batches(Position()), count)]


@dataclass
class Side:
    clean: list
    noised: list
    labels: list

    @property
    def picks(self):
        return [i for i, label in enumerate(self.labels) if label != PAD]

    @property
    def restored(self):
        return [x if y == PAD else y for x, y in zip(self.noised, self.labels, strict=True)]


def noised(shards, config, shrink=None, **kinds):
    """(source, target) for each row, with room for everything unless `shrink` changes it."""
    objective, rng, rows = Cemat(shards, config, CPU), torch.Generator().manual_seed(0), []
    for examples in batches(shards, **kinds):
        batch = PaddedBatch.of(examples, None, CPU)
        shapes = shrink(objective.shapes(examples), batch) if shrink else Shapes(300, *[99_999] * 4)
        task = objective(batch, shapes, rng)
        assert task.source.shape[1] == shapes.source_width
        assert (task.source != PAD).sum() <= shapes.source_tokens
        sides = (batch.source, task.source, task.encoder), (batch.target, task.target, task.decoder)
        assert (task.encoder.ids != PAD).sum() <= shapes.encoder_labels
        assert (task.decoder.ids != PAD).sum() <= shapes.decoder_labels
        for i in range(len(examples)):
            row = []
            for clean, ids, labels in sides:
                real = ids[i] != PAD
                assert not (labels.ids[i][~real] != PAD).any()
                parts = clean[i][clean[i] != PAD], ids[i][real], labels.ids[i][real]
                row.append(Side(*(part.tolist() for part in parts)))
            rows.append(row)
    return rows


def switches(source, vocabulary):
    """(old, new) for each word of the source that was replaced."""
    before, after = (vocabulary.words(ids) for ids in (source.clean, source.restored))
    return [(old, new) for old, new in zip(before, after, strict=True) if old != new]


@pytest.mark.parametrize(("monolingual", "percent"), [(False, 15), (True, 30)])
def test_words_are_replaced_up_to_the_cap_and_their_targets_masked(shards, monolingual, percent):
    vocabulary, languages, growth = shards.vocabulary, Counter(), set()
    for source, target in noised(shards, ONLY_SWITCHING, monolingual=monolingual):
        tag, *words, _ = vocabulary.words(source.clean)
        changed = switches(source, vocabulary)
        linked = sum(w != "<unk>" and int(w[2:4]) < LISTED for w in words)
        assert len(changed) == min(linked, len(words) * percent // 100)
        assert all(new == word(new[:2], int(old[2:4])) for old, new in changed)
        goal = vocabulary.symbols[target.clean[0]].text[1:3]
        masked = vocabulary.words([target.labels[i] for i in target.picks])
        assert sorted(masked) == sorted(word(goal, int(old[2:4])) for old, _ in changed)
        assert all(target.noised[i] == vocabulary.mask for i in target.picks)
        assert (target.restored, source.picks) == (target.clean, [])
        languages.update((tag[1:3], new[:2]) for _, new in changed)
        growth.add(len(source.noised) - len(source.clean))
    assert min(growth) < 0 < max(growth)
    third = ("es", "fr")
    if monolingual:
        assert set(languages) == {(a, b) for a in third for b in LANGUAGES if a != b}
    else:
        assert set(languages) == {(a, b) for a in ("de", "en") for b in third}
    assert max(languages.values()) < 1.25 * min(languages.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("monolingual", "side", "low", "high"),
    [(False, 0, 0.1, 0.2), (False, 1, 0.2, 0.5), (True, 0, 0.3, 0.4), (True, 1, 0.3, 0.4)],
)
def test_ratios_fill_their_ranges_and_picks_are_80_10_10(shards, monolingual, side, low, high):
    vocabulary, ratios, fates = shards.vocabulary, [], Counter()
    for row in noised(shards, ONLY_MASKING, monolingual=monolingual):
        text = row[side]
        eligible = int(vocabulary.is_piece[text.clean].sum())
        assert ceil(low * eligible - 1e-6) <= len(text.picks) <= ceil(high * eligible)
        assert text.restored == text.clean
        if eligible > 50:
            ratios.append((len(text.picks) - 0.5) / eligible)
        for seen, wanted in ((text.noised[i], text.clean[i]) for i in text.picks):
            fates[
                "mask" if seen == vocabulary.mask else "same" if seen == wanted else "random"
            ] += 1
    quartiles = torch.tensor(ratios).quantile(torch.tensor([0.25, 0.5, 0.75]))
    assert ((quartiles - low) / (high - low)).tolist() == pytest.approx([0.25, 0.5, 0.75], abs=0.06)
    shares = [fates[fate] / fates.total() for fate in ("mask", "random", "same")]
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.012)


def cramped(shapes, batch):
    labels, tokens = (
        (shapes.encoder_labels // 2, shapes.decoder_labels // 4),
        int((batch.source != PAD).sum()),
    )
    return Shapes(batch.source.shape[1], *labels, tokens, shapes.target_tokens)


@pytest.mark.parametrize("shrink", [None, cramped], ids=["roomy", "cramped"])
def test_specials_stay_and_a_monolingual_source_gives_nothing_away(shards, shrink):
    vocabulary, monolingual_picks = shards.vocabulary, 0
    for source, target in noised(shards, NoiseConfig(), shrink, monolingual=True, bilingual=True):
        for side in (source, target):
            assert [side.noised[0], *side.noised[-2:]] == [side.clean[0], UNK, EOS]
            assert all(vocabulary.is_piece[side.labels[i]] for i in side.picks)
            assert all(vocabulary.is_piece[i] or i == vocabulary.mask for i in side.noised[1:-2])
        assert target.restored == target.clean
        replaced = switches(source, vocabulary)
        assert all(new == word(new[:2], int(old[2:4])) for old, new in replaced)
        own = vocabulary.symbols[source.clean[0]].text[1:3]
        picked = [vocabulary.symbols[source.labels[i]].text for i in source.picks]
        assert all(text == "x" or text.startswith(own) for text in picked)
        if source.clean[0] == target.clean[0]:
            # Each stem occurs once in a sentence, so one that the source shows can be copied.
            shown = {x for x, y in zip(source.noised, source.restored, strict=True) if x == y}
            hidden = {target.clean[i] for i, x in enumerate(target.noised) if x == vocabulary.mask}
            assert all(vocabulary.symbols[i].text == "x" for i in shown & hidden)
            switched = sum(len(re.findall(r"\d\d|x", old)) for old, _ in replaced)
            assert len(target.picks) == len(source.picks) + switched
            monolingual_picks += len(source.picks)
    assert monolingual_picks > 500


def test_masking_reaches_the_tokens_after_a_replacement(shards):
    vocabulary, before, after = shards.vocabulary, [], []
    for source, _ in noised(shards, NoiseConfig(), monolingual=False):
        texts = [vocabulary.symbols[i].text[:2] for i in source.restored]
        own = [i for i, text in enumerate(texts) if text in ("de", "en")]
        foreign = [i for i, text in enumerate(texts) if text in ("es", "fr")]
        for i in own if foreign else ():
            (before if i < foreign[0] else after).append(source.labels[i] != PAD)
    assert sum(after) / len(after) == pytest.approx(sum(before) / len(before), abs=0.02)


def test_planned_shapes_overflow_rarely_and_waste_little(shards):
    objective, rng = Cemat(shards, NoiseConfig(), CPU), torch.Generator().manual_seed(0)
    totals = Counter()
    for examples in batches(shards, monolingual=True, bilingual=True, count=150):
        task = objective(PaddedBatch.of(examples, None, CPU), objective.shapes(examples), rng)
        for name, (top, bottom) in task.rates.items():
            totals.update({name: int(top), f"{name} of": int(bottom)})
        totals.update(
            labels=int((task.decoder.ids != PAD).sum()),
            slots=objective.shapes(examples).decoder_labels,
        )
    for name in ("switch_overflow", "pick_overflow"):
        assert totals[name] / totals[f"{name} of"] < 0.005
    assert totals["labels"] / totals["slots"] > 0.85


def test_overflow_is_counted(shards):
    objective, (examples,) = (
        Cemat(shards, NoiseConfig(), CPU),
        batches(shards, monolingual=False, count=1),
    )
    shapes = objective.shapes(examples)._replace(encoder_labels=0, decoder_labels=0)
    task = objective(PaddedBatch.of(examples, None, CPU), shapes, torch.Generator())
    for name in ("switch_overflow", "pick_overflow"):
        assert task.rates[name][0] == task.rates[name][1] > 0


def test_every_position_of_a_long_row_is_equally_likely():
    eligible = torch.ones(20_000, 150, dtype=torch.bool)
    chosen = choose(eligible, torch.full((20_000, 1), 30), torch.Generator().manual_seed(0))
    assert (chosen.float().mean(0) - 0.2).abs().max() < 0.012


def test_a_translation_spelled_like_the_target_word_is_never_used(tmp_path):
    corpora = [
        parallel(tmp_path, en=["cab " * 7] * 20, de=["taxi " * 7] * 20),
        parallel(tmp_path, "m", fr=["taxi"]),
    ]
    for name in ("en-de", "en-fr"):
        write(tmp_path / f"muse/{name}.txt", ["cab taxi"])
    succeeded(prepare(tmp_path, corpora, dictionaries="muse"))
    rows = noised(ShardFolder(tmp_path / "shards"), ONLY_SWITCHING, monolingual=False, count=2)
    assert rows
    assert all(source.noised == source.clean and not target.picks for source, target in rows)


def noise_and_loss(shards, device):
    """A function of the batch alone, with its model and a batch."""
    (examples,) = batches(shards, monolingual=True, bilingual=True, count=1)
    objective = Cemat(shards, NoiseConfig(), device)
    shape = ModelConfig(encoder_layers=1, decoder_layers=1, width=8, feed_forward=8, heads=2)
    model = Transformer(shape, len(shards.vocabulary), True).to(device).eval()
    shapes = objective.shapes(examples)

    def run(batch):
        task = objective(batch, shapes, None)
        return joint_loss(model, replace(task, shapes=shapes), 0.1).total

    return run, model, PaddedBatch.of(examples, None, CPU).to(device)


def test_noise_and_loss_never_read_a_value_on_the_host(shards):
    """Tensors on the meta device have no values, so any wait on the device would fail."""
    run, model, batch = noise_and_loss(shards, torch.device("meta"))
    run(batch).backward()
    assert all(weight.grad.is_meta for weight in model.parameters())


@pytest.mark.slow
def test_noise_and_loss_trace_as_one_graph(shards):
    run, model, batch = noise_and_loss(shards, CPU)
    found = []
    for function in (run, torch.compile(run, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        found.append((loss := function(batch), torch.autograd.grad(loss, model.table("source"))))
    torch.testing.assert_close(*found)
