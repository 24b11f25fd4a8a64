"""An export beside a GPU, for which the CPU stands in."""

import ctranslate2
import pytest

from cemat import Translator
from cemat.common.errors import CematError
from tests.test_released import RELEASED

EXPORT = RELEASED / "ctranslate2-2"


@pytest.fixture
def gpu(monkeypatch):
    class Gpu(ctranslate2.Translator):
        fault, precision = None, None

        def __init__(self, path, device, device_index, compute_type="default"):
            super().__init__(path, "cpu")
            self.is_gpu, Gpu.precision = device == "cuda", compute_type

        def score_batch(self, *arguments, **keywords):
            if self.is_gpu and self.fault:
                raise RuntimeError(self.fault)
            return super().score_batch(*arguments, **keywords)

    monkeypatch.setattr(ctranslate2, "Translator", Gpu)
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda *_: {"float16"})
    return Gpu


def test_a_gpu_translates_in_half_precision(gpu):
    Translator(EXPORT)
    assert gpu.precision == "float16"


def test_without_cublas_the_cpu_translates_unless_the_gpu_was_asked_for(gpu):
    gpu.fault = "Library libcublas.so.12 is not found or cannot be loaded"
    with pytest.warns(UserWarning, match="Using the CPU.*libcublas.*nvidia-cublas-cu12"):
        Translator(EXPORT)
    assert gpu.precision == "default"
    with pytest.raises(CematError, match=r"libcublas.*nvidia-cublas-cu12"):
        Translator(EXPORT, device="cuda")
