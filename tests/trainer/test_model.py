import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from cemat.schemas.vocabulary import PAD
from cemat.trainer import loss
from cemat.trainer.config import learning_rate
from cemat.trainer.data.batch import Shapes
from cemat.trainer.kernels import cpu, cross_entropy, operations
from cemat.trainer.kernels.operations import PaddedAttention, dropout, padded_size
from cemat.trainer.loss import useful_flops
from cemat.trainer.model import ModelConfig, Transformer, sinusoids
from cemat.trainer.objectives.task import Labels, Task
from cemat.trainer.presets import preset_config

CONFIG = ModelConfig(encoder_layers=2, decoder_layers=2, width=16, feed_forward=32, heads=2)
SOURCE = torch.tensor([[5, 6, 7, 8, 2], [9, 10, 2, PAD, PAD]])
TARGET = torch.tensor([[11, 12, 2, PAD], [13, 14, 15, 2]])


def make_model(**changes):
    torch.manual_seed(0)
    model = Transformer(replace(CONFIG, **changes), 20, encoder_head=True).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def as_torch_transformer(model):
    """torch's own pre-norm Transformer, holding the same weights."""
    with pytest.warns(UserWarning, match="nested"):
        reference = nn.Transformer(16, 2, 2, 2, 32, 0, batch_first=True, norm_first=True)
    reference.encoder.norm, reference.decoder.norm = model.encoder_norm, model.decoder_norm
    layers = [*reference.encoder.layers, *reference.decoder.layers]
    for theirs, ours in zip(layers, [*model.encoder_layers, *model.decoder_layers], strict=True):
        own, forward = ours.attention, ours.feed_forward
        theirs.norm1, theirs.linear1, theirs.linear2 = own.norm, forward.up, forward.down
        theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = own.qkv.parameters()
        theirs.self_attn.out_proj, theirs.norm2 = own.out, forward.norm
        if cross := getattr(ours, "cross_attention", None):
            theirs.norm2, theirs.norm3, attention = cross.norm, forward.norm, theirs.multihead_attn
            attention.in_proj_weight.data = torch.cat([cross.q.weight, cross.kv.weight])
            attention.in_proj_bias.data = torch.cat([cross.q.bias, cross.kv.bias])
            attention.out_proj = cross.out
    return reference


@pytest.mark.parametrize("causal", [False, True])
def test_the_network_equals_torchs_transformer(causal):
    model = make_model(tied=False)
    source = model.source_norm(4 * model.table("source")[SOURCE] + sinusoids(16)[:5])
    target = model.target_norm(4 * model.table("target")[TARGET] + sinusoids(16)[:4])
    wanted = as_torch_transformer(model)(
        source,
        target,
        tgt_mask=torch.ones(4, 4, dtype=torch.bool).triu(1) if causal else None,
        src_key_padding_mask=SOURCE == PAD,
        memory_key_padding_mask=SOURCE == PAD,
        tgt_key_padding_mask=TARGET == PAD,
    )
    real = TARGET != PAD
    torch.testing.assert_close(model(SOURCE, TARGET, causal)[1][real], wanted[real])


@pytest.mark.parametrize("causal", [False, True])
def test_only_a_causal_decoder_is_blind_to_later_tokens(causal):
    model, changed = make_model(), TARGET.clone()
    changed[1, 2] = 19
    before, after = (model(SOURCE, target, causal)[1][1, :2] for target in (TARGET, changed))
    assert torch.equal(before, after) == causal


def test_cached_decoding_equals_the_full_pass():
    model = make_model()
    cache = model.start_decoding(SOURCE)
    steps = torch.stack([model.decode_step(TARGET[:, i, None], cache) for i in range(3)], dim=1)
    full = model(SOURCE, TARGET, True)[1] @ model.table("decoder_head").T
    torch.testing.assert_close(steps, full[:, :3].log_softmax(2))


def test_sinusoids_are_in_halves_from_position_two():
    angles = [2 * 10_000 ** (-i / 2) for i in range(3)]
    assert sinusoids(6)[0].tolist() == pytest.approx(
        [*map(math.sin, angles), *map(math.cos, angles)]
    )


@pytest.mark.parametrize(
    ("tied", "encoder_head", "millions"),
    [(False, True, 442.2), (False, False, 375.8), (True, True, 242.8)],
)
def test_big_has_the_papers_number_of_parameters(tied, encoder_head, millions):
    with torch.device("meta"):
        model = Transformer(
            replace(preset_config("big", "cemat").model, tied=tied), 64_905, encoder_head
        )
    assert round(sum(p.numel() for p in model.parameters()) / 1e6, 1) == millions


@pytest.mark.parametrize("sizes", [None, Shapes(9, 3, 7, 8, 7), Shapes(9, 4, 40, 9, 30)])
@pytest.mark.parametrize("tied", [False, True])
def test_loss_and_gradients_equal_plain_cross_entropy_at_all_positions(tied, sizes, monkeypatch):
    monkeypatch.setattr(cross_entropy, "_CPU_LOGITS", 1)
    model = make_model(tied=tied, width=4).double()
    source_labels, target_labels = (
        SOURCE.where(SOURCE % 2 == 1, PAD),
        TARGET.where(TARGET > 11, PAD),
    )
    task = Task(
        source=SOURCE,
        target=TARGET,
        causal=False,
        decoder=Labels(target_labels, weight=0.7),
        encoder=Labels(source_labels, weight=0.3),
    )
    ours = loss.joint_loss(model, replace(task, shapes=sizes), 0.1)

    def plain(states, head, labels):
        logits = states.flatten(0, 1) @ model.table(head).T
        options = {"ignore_index": PAD, "reduction": "sum", "label_smoothing": 0.1}
        return F.cross_entropy(logits, labels.flatten(), **options)

    encoded, decoded = model(SOURCE, TARGET, False)
    wanted = 0.7 * plain(decoded, "decoder_head", target_labels)
    wanted += 0.3 * plain(encoded, "encoder_head", source_labels)
    assert ours.labels == 3 + 4
    torch.testing.assert_close(ours.total, wanted)
    gradients = (torch.autograd.grad(x, list(model.parameters())) for x in (ours.total, wanted))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
def test_useful_flops_are_those_that_torch_counts_without_padding(causal, monkeypatch):
    monkeypatch.setattr(operations, "TiledAttention", PaddedAttention)
    model, source, target = make_model(), SOURCE[:1], TARGET[1:]
    task = Task(
        source=source,
        target=target,
        causal=causal,
        decoder=Labels(target.where(target > 13, PAD)),
    )
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        states = model(source, target, causal)[1]
        (states[task.decoder.ids != PAD] @ model.table("decoder_head").T).sum().backward()
    # torch also counts the half of causal attention that is masked.
    masked = causal * 6 * 16 * 2 * 4 * 4
    assert useful_flops(CONFIG, 20, source, target, 2, causal) + masked == counter.get_total_flops()


def test_few_sizes_serve_all_batches_and_waste_little(monkeypatch):
    monkeypatch.setattr(cpu, "has_bfloat16_units", lambda: True)
    sizes = {tokens: padded_size(tokens, torch.device("cpu")) for tokens in range(1_024, 2_049)}
    assert len(set(sizes.values())) == 17
    assert all(tokens <= size < 1.07 * tokens for tokens, size in sizes.items())


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_001, 4), 0.3)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.005)


def test_big_follows_the_papers_schedules():
    def rates(objective, *steps):
        config = preset_config("big", objective).optimizer
        return [learning_rate(config, step, step / 300_000) for step in steps]

    assert rates("cemat", 5_000, 10_000, 155_000) == pytest.approx([2.5e-4, 5e-4, 2.5e-4])
    assert rates("at", 2_000, 4_000, 16_000) == pytest.approx([2.5e-4, 5e-4, 2.5e-4])


def test_a_short_run_still_warms_up_and_decays():
    config = replace(preset_config("big", "cemat").optimizer, learning_rate=1)
    rates = [learning_rate(config, 50, progress) for progress in (0.05, 0.1, 0.55, 1)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0])
