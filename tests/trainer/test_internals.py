"""What the trainer relies on in torch beyond its public functions, against those functions."""

import sys

import pytest
import torch

from cemat.trainer.hardware.cores import set_threads
from cemat.trainer.kernels import torch_internals
from cemat.trainer.optimizer import step_unless_bad


def test_the_private_gradients_are_autograds():
    torch.manual_seed(0)
    x, gradient = torch.randn(3, 5, 7, requires_grad=True), torch.randn(3, 5, 7)
    for output, private in (
        (x.relu(), torch_internals.relu_gradient),
        (x.softmax(-1), torch_internals.softmax_gradient),
    ):
        torch.testing.assert_close(
            private(gradient, output), *torch.autograd.grad(output, x, gradient)
        )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednns_linear_is_torchs():
    torch.manual_seed(0)
    x, weight, bias = torch.randn(9, 16), torch.randn(8, 16), torch.randn(8)
    wanted = torch.nn.functional.linear(x, weight, bias)
    torch.testing.assert_close(torch_internals.onednn_linear(x, weight, bias, False), wanted)
    torch.testing.assert_close(torch_internals.onednn_linear(x, weight, bias, True), wanted.relu())
    assert torch_internals.onednn_takes_bfloat16() or not torch.cpu.get_capabilities().get(
        "avx512_bf16"
    )


def test_rows_that_are_marked_dynamic_are_compiled_once():
    graphs = []
    double = torch.compile(
        lambda x: 2 * x, backend=lambda graph, _: graphs.append(graph) or graph, dynamic=False
    )
    for x in (torch.ones(5, 4), torch.ones(9, 4)):
        torch_internals.mark_rows_dynamic(x)
        double(x)
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.AdamW, {}),
        (torch.optim.SGD, {"momentum": 0.9}),
    ],
)
def test_any_optimizer_skips_a_bad_step_and_scales_a_good_one(kind, options):
    ours, theirs = (torch.nn.Parameter(torch.arange(4.0)) for _ in range(2))
    optimizer, plain = kind([ours], 9.0, **options), kind([theirs], 0.1, **options)
    for gradient, scale in ((1.0, 2.0), (torch.inf, 2.0), (3.0, 16.0)):
        ours.grad, is_bad = torch.full((4,), gradient), gradient == torch.inf
        step_unless_bad(optimizer, 0.1, torch.tensor(scale), torch.tensor(is_bad))
        if not is_bad:
            theirs.grad = torch.full((4,), gradient / scale)
            plain.step()
        torch.testing.assert_close(ours, theirs)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch's own call is made")
def test_the_threads_are_set_without_torchs_own_call(monkeypatch):
    monkeypatch.delattr(torch, "set_num_threads")
    for count in (3, torch.get_num_threads()):
        set_threads(count)
        assert torch.get_num_threads() == count
