"""Reading a PyTorch checkpoint without running any of it: all but tensors become stand-ins."""

import pickle
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import torch
from torch import Tensor

from cemat.common.errors import CematError

_ZIP, _PICKLED_MAGIC_NUMBER = b"PK\x03\x04", b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"


class StandIn:
    """A placeholder for any class or function that a pickle names. It only keeps its state."""

    state: Any = None

    def __new__(cls, *_arguments: Any, **_keywords: Any) -> Self:
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_arguments: Any) -> "StandIn":
        return StandIn()

    def _ignore(self, *_arguments: Any) -> None:
        pass

    __setitem__ = append = extend = add = _ignore


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *_rest: Any) -> Tensor | StandIn:
    """Rebuild a tensor, or return a stand-in for one that is larger than its storage.

    A tensor that repeats its storage could stand for far more than the file holds.
    """
    tensor = torch.empty(0, dtype=storage.dtype).set_(storage, offset, shape, strides)
    return tensor if tensor.nbytes <= tensor.untyped_storage().nbytes() else StandIn()


class _Unpickler(pickle.Unpickler):
    """An unpickler that builds only tensors and plain containers, and stand-ins for all else.

    torch resolves its storage types itself, before it calls `find_class`.
    """

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        return StandIn


_PICKLE = SimpleNamespace(
    __name__=__name__,
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def load_inertly(path: Path) -> Any:
    """Load a PyTorch checkpoint onto the CPU without running any code that it names."""
    with path.open("rb") as file:
        start = file.read(32)
    try:
        is_zip = start.startswith(_ZIP)
        if not is_zip and _PICKLED_MAGIC_NUMBER not in start:
            raise ValueError("it does not begin as one")
        # torch would hand such an archive to TorchScript, which runs what it holds.
        if is_zip and "constants.pkl" in torch.PyTorchFileReader(str(path)).get_all_records():
            raise ValueError("it is a TorchScript program")
        return torch.load(path, "cpu", _PICKLE, weights_only=False, mmap=is_zip)
    except Exception as error:  # A damaged pickle can raise anything.
        cause = str(error).partition("\n")[0][:120] or type(error).__name__
        raise CematError(
            f"{path} is not a PyTorch checkpoint that can be read ({cause}). Give fairseq's "
            "`.pt` file, unpacked; if it is cut short, download it again."
        ) from None


def look_up(value: Any, *keys: str) -> Any:
    """Follow `keys` down dicts, `argparse` namespaces and OmegaConf nodes, or return None."""
    for key in keys:
        value = _content(value)
        value = value.get(key) if isinstance(value, dict) else None
    return _content(value)


def _content(value: Any) -> Any:
    """Unwrap a stand-in to its state, twice since an OmegaConf node may hold a namespace."""
    for _ in range(2):
        if isinstance(value, StandIn):
            state = value.state if isinstance(value.state, dict) else {}
            value = state.get("_content", state.get("_val", state))
    return value
