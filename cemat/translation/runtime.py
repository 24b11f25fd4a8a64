"""The interface that `Translator` needs of a model, whichever library runs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cemat.common.errors import require_extra
from cemat.common.ragged import Ragged
from cemat.schemas.model_files import EXPORT_CARD
from cemat.schemas.pairs import Direction
from cemat.trainer.decoding.search import Hypothesis, Search

if TYPE_CHECKING:
    from cemat.text.codec import Codec


class Decoder(Protocol):
    """A model that translates and scores rows of subword ids."""

    def translate(
        self, sources: Ragged, direction: Direction, search: Search
    ) -> list[list[Hypothesis]]:
        """Return each row's hypotheses, best first."""

    def log_probabilities(
        self, sources: Ragged, targets: Ragged, direction: Direction
    ) -> list[list[float]]:
        """Return the log-probability of each subword of each target, and of its `</s>`."""


class Runtime(Decoder, Protocol):
    """A loaded model: a `Decoder` with its folder, its directions and its codec."""

    path: Path
    directions: tuple[str, ...]
    codec: "Codec"
    is_autoregressive: bool


def needs_torch(path: Path) -> bool:
    """Say whether a model needs PyTorch, as all but a CTranslate2 export do."""
    return not (path / EXPORT_CARD).is_file()


def open_runtime(path: Path, device: str | None) -> Runtime:
    """Load the model in a folder, with PyTorch or with CTranslate2 as its files require."""
    if needs_torch(path):
        require_extra("translate")
        from cemat.translation.torch_runtime import TorchRuntime

        return TorchRuntime(path, device)
    require_extra("ctranslate2")
    from cemat.translation.ctranslate2_runtime import CTranslate2Runtime

    return CTranslate2Runtime(path, device)
