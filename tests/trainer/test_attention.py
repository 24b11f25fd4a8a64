"""Each attention kernel against the definition, sentence by sentence in float64.

`make gpu` runs this file with unittest.
"""

import unittest
from itertools import product
from math import nan
from unittest import mock

import torch
import torch.nn.functional as F

from cemat.schemas.vocabulary import PAD
from cemat.trainer.hardware.device import choose_device
from cemat.trainer.kernels import operations
from cemat.trainer.kernels.choice import fastest_dtype
from cemat.trainer.kernels.operations import PaddedAttention
from cemat.trainer.kernels.packing import Packing
from cemat.trainer.kernels.tiled_attention import TiledAttention
from cemat.trainer.kernels.torch_internals import flash_attention

CPU, DEVICE = torch.device("cpu"), choose_device(None)
HEADS = 2
LENGTHS = [3, 70, 1, 9, 9, 30, 5], [6, 41, 2, 1, 12, 75, 5]


def packing(lengths, device, filler=5):
    is_token = torch.arange(max(lengths) + 1) < torch.tensor(lengths)[:, None]
    return Packing.of(torch.where(is_token, 7, PAD).to(device), sum(lengths) + filler)


def by_definition(q, k, v, queries, keys, causal, visible, kept=1):
    sees = (queries.sentences[:, None] == keys.sentences) & visible
    q, k, v = (x.unflatten(1, (HEADS, -1)).transpose(0, 1) for x in (q, k, v))
    weights = (q @ k.mT / q.shape[2] ** 0.5).exp() * (sees.tril() if causal else sees)
    weights = weights / weights.sum(2, keepdim=True).clamp(min=1e-100)
    return (weights * kept @ v).transpose(0, 1).flatten(1)


class Cases:
    device, dtype, tolerance = CPU, torch.float32, 1e-5

    def compare(self, kind, width, rate=0.0):
        torch.manual_seed(0)
        queries = packing(LENGTHS[0], self.device)
        keys = packing(LENGTHS[1], self.device, 160) if kind == "cross" else queries
        visible = keys.is_token
        if kind == "cross":
            visible = visible & (keys.columns % 3 != 1) & (keys.sentences != 4)
        attention = self.kernel()(queries, keys, HEADS, kind == "causal", visible)
        shapes = [(queries, 1), (keys, 2)] if kind == "cross" else [(queries, 3)]
        inputs = [
            torch.randn(len(side.ids), parts * HEADS * width).to(self.device, self.dtype)
            for side, parts in shapes
        ]
        kept = self.dropout_of(attention, inputs, width, rate) if rate else 1
        exact = [x.double().requires_grad_() for x in inputs]
        qkv = [part for x in exact for part in x.split(HEADS * width, 1)]
        wanted = by_definition(*qkv, queries, keys, kind == "causal", visible, kept)
        torch.manual_seed(1)
        found = attention(*(x.requires_grad_() for x in inputs), rate=rate)
        real = queries.is_token[:, None]
        direction = torch.randn_like(found) * real
        ours = found * real, *torch.autograd.grad(found, inputs, direction)
        theirs = wanted * real, *torch.autograd.grad(wanted, exact, direction.double())
        for a, b in zip(ours, theirs, strict=True):
            assert (a - b).norm() < self.tolerance * b.norm(), (kind, width)
        return kept

    def dropout_of(self, attention, inputs, width, rate):
        """[heads, queries, keys]: the kernel's own mask, read out through one-hot values."""
        keys, columns = len(inputs[-1]), []
        for one_hot in torch.eye(keys, -(-keys // width) * width).split(width, 1):
            probe = [torch.zeros_like(x) for x in inputs]
            probe[-1][:, -HEADS * width :] = one_hot.repeat(1, HEADS)
            torch.manual_seed(1)
            columns.append(attention(*probe, rate=rate).unflatten(1, (HEADS, -1)).transpose(0, 1))
        return (torch.cat(columns, 2)[:, :, :keys] > 0) / (1 - rate)

    def test_values_and_gradients(self):
        for kind, width in product(("self", "causal", "cross"), (24, 64)):
            self.compare(kind, width)

    def test_dropout_drops_its_share_and_the_same_weights_going_back(self):
        kept = self.compare("self", 64, rate=0.25)[:, 3:73, 3:73] > 0
        assert abs(kept.float().mean() - 0.75) < 0.02
        for other in (kept.flip(0), kept.roll(1, 1), kept.roll(1, 2)):
            assert abs((kept & other).float().mean() - 0.75**2) < 0.03


class TestTiled(Cases, unittest.TestCase):
    def kernel(self):
        return TiledAttention


class TestPadded(Cases, unittest.TestCase):
    device = DEVICE

    def kernel(self):
        return PaddedAttention


def sentence_by_sentence(qkv, starts, longest, rate, causal):
    """Stands in for `flash_attention`, which needs a GPU. On meta tensors it runs itself."""
    on_meta = ([x.to("meta") for x in tensors] for tensors in (qkv, starts))
    assert flash_attention(*on_meta, longest, rate, causal).shape == qkv[0].shape
    sides = []
    for x, side in zip(qkv, (0, 1, 1), strict=True):
        lengths, end = starts[side].diff(), starts[side][-1]
        assert (starts[side].dtype, starts[side][0]) == (torch.int32, 0)
        assert lengths.max() <= longest[side]
        if x.requires_grad:  # What the kernel does not write may hold anything.
            x.register_hook(lambda g, end=end: g.index_fill(0, torch.arange(end, len(g)), nan))
        sides.append(x[:end].transpose(0, 1).split(lengths.tolist(), 1))
    contexts = (
        F.scaled_dot_product_attention(*sentence, None, rate, causal)
        for sentence in zip(*sides, strict=True)
    )
    context = torch.cat(list(contexts), 1).transpose(0, 1)
    return F.pad(context, (0, 0, 0, 0, 0, len(qkv[0]) - len(context)), value=nan)


@unittest.skipIf(DEVICE != CPU and fastest_dtype(DEVICE) != torch.bfloat16, "needs Ampere")
class TestVariableLength(Cases, unittest.TestCase):
    if DEVICE != CPU:
        device, dtype, tolerance = DEVICE, torch.bfloat16, 1e-2

    def kernel(self):
        if DEVICE == CPU:
            self.enterContext(
                mock.patch.object(operations, "flash_attention", sentence_by_sentence)
            )
        return operations.VariableLengthAttention
