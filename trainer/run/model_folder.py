"""A self-contained model: weights, settings, and the files that turn text into ids."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from cemat.common.errors import CematError, DamagedError
from cemat.common.files import atomic, checksum, flush, read_json, write_bytes, write_json
from cemat.common.settings import parse
from cemat.schemas.model_files import CARD_FILE, WEIGHTS_FILE, find_model_file
from cemat.schemas.pairs import describe_directions
from cemat.schemas.text_setup import check_vocabulary, copy_text_files, subword_file
from cemat.schemas.vocabulary import Vocabulary
from cemat.trainer.model import ModelConfig, Transformer
from cemat.trainer.objectives.task import Decoding

# Version 1 has no `trained`, and no length predictor. Versions 1 and 2 have no checksum.
# Versions 1 to 3 have no `model.architecture` and no `imported_from`.
FORMAT_VERSION = 4
_PAGE = """# {title}

A Transformer of {shape.encoder_layers} + {shape.decoder_layers} layers and width {shape.width}, \
{origin}.
Its subwords are those of `{subwords}`.

## Use

With cemat installed, and this folder as `MODEL`:

{use}"""
_TRANSLATE = """```sh
cemat translate MODEL -s {source} -t {target} < input.txt
```

```python
from cemat import Translator

print(Translator("MODEL").translate(["…"], "{source}", "{target}"))
```
"""
_FINE_TUNE = """```sh
cemat prepare recipe.yaml --out shards    # with `vocabulary: {reuse: MODEL}` in the recipe
cemat-train shards --init MODEL --objective at --pairs SRC-TGT --out run
```

It does not translate until it is fine-tuned in this way.
"""


@dataclass(frozen=True, kw_only=True, slots=True)
class Trained:
    """The numbers of symbols and merges that a model had before its vocabulary was extended."""

    symbols: int
    merges: int


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelCard:
    """The description of a model that is saved beside its weights.

    directions: those that it was trained on.
    vocabulary: the fingerprint of its ids and codes.
    trained: how many of those ids and codes it was trained with, if more were added since.
    imported_from: the published model that its weights began as.
    """

    objective: str
    decoding: Decoding | None
    directions: tuple[str, ...]
    preset: str
    model: ModelConfig
    encoder_head: bool
    vocabulary: str
    step: int
    trained: Trained | None = None
    imported_from: str | None = None

    @property
    def origin(self) -> str:
        """How the model was made, as its README says it."""
        trained = f"trained for {self.step:,} steps with the objective `{self.objective}`"
        since = ", and extended to more text since" if self.trained else ""
        source = "".join(c for c in self.imported_from or "" if c.isalnum() or c in " /._-")
        imported = [f"imported from {source}, whose licence applies"] if source else []
        return ", and ".join([*imported, *[trained] * bool(self.step)] or ["imported"]) + since

    def build(self, symbols: int) -> Transformer:
        """Build a model of this shape, with random weights."""
        with torch.random.fork_rng(devices=[]):
            return Transformer(
                self.model, symbols, self.encoder_head, self.decoding == "mask_predict"
            )


def save_model(folder: Path, model: Transformer, card: ModelCard, text_files: Path) -> None:
    """Write a model folder: the weights, the card, a README and the files that turn text into ids.

    The weights' checksum is inside their own file, so a kill cannot leave the two out of step.
    """
    copy_text_files(text_files, folder)
    write_readme(folder, card.model, card.origin, card.directions if card.decoding else None)
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    save_tensors(folder / WEIGHTS_FILE, weights, {"crc32": str(crc32(weights))})
    write_json(folder / CARD_FILE, FORMAT_VERSION, asdict(card))


def crc32(tensors: dict[str, torch.Tensor], start: int = 0) -> int:
    """Return the CRC-32 of the tensors' bytes, in the order of their names."""
    for name in sorted(tensors):
        start = zlib.crc32(tensors[name].contiguous().numpy().data, start)
    return start


def load_weights(path: Path) -> dict[str, torch.Tensor]:
    """Read a weights file and verify its checksum.

    A file without a checksum is refused if a weight is not finite, or a matrix's last row is zero.
    """
    with safe_open(path, "pt") as file:
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        expected = (file.metadata() or {}).get("crc32")
    if expected not in (None, str(crc32(weights))):
        raise ValueError("its checksum is wrong")
    for name, weight in weights.items() if expected is None else ():
        if not weight.isfinite().all() or (weight.ndim == 2 and not weight[-1].any()):
            raise ValueError(f"{name} is blank or not finite")
    return weights


def save_tensors(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file atomically, and flush it to the disk."""
    with atomic(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would leave the file to its owner alone.
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise CematError(f"{path} cannot be written ({error}). Is the disk full?") from None
        partial.chmod(mode)
        flush(partial)
    flush(path.parent)


@dataclass(frozen=True, slots=True)
class ModelFolder:
    """A saved model, with its card and vocabulary read. `load` reads the weights.

    vocabulary: in the order of the model's embeddings.
    """

    path: Path
    card: ModelCard
    vocabulary: Vocabulary

    @classmethod
    def open(cls, run_or_model: Path) -> Self:
        if card_file := find_model_file(str(run_or_model), [CARD_FILE]):
            card = parse(ModelCard, read_json(path := Path(card_file), FORMAT_VERSION), path)
            check_vocabulary(path.parent, card.vocabulary, path)
            return cls(path.parent, card, Vocabulary.load(path.parent).in_model_order())
        if (run_or_model / "config.json").is_file():
            raise CematError(
                f"{run_or_model} is a model for another runtime, which this cannot use. Give the "
                "run that it was exported from."
            )
        raise CematError(
            f"{run_or_model} holds no model. `cemat fit` leaves one in its --out once it has "
            "finished, and `cemat-train` after its first validation. Give that folder, or the "
            "`model` folder in it."
        )

    @property
    def fingerprint(self) -> str:
        return checksum(self.path / WEIGHTS_FILE)[:16]

    def load(self, device: torch.device) -> Transformer:
        model, path = self.card.build(len(self.vocabulary)), self.path / WEIGHTS_FILE
        try:
            model.load_state_dict(load_weights(path))
        except (OSError, SafetensorError, RuntimeError, TypeError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise DamagedError(f"{path} cannot be loaded ({cause}). Copy it again.") from None
        return model.to(device).eval()


def write_readme(
    folder: Path, shape: ModelConfig, origin: str, directions: Sequence[str] | None
) -> None:
    """Write the README of a folder that already holds the model's text files.

    origin: how it was made, as in "trained for 5 steps".
    directions: those that it translates, or None for a model that is only pre-trained.
    """
    title, use = "A pre-trained model", _FINE_TUNE
    if directions:
        source, _, target = directions[0].partition("-")
        title = f"A translator for {describe_directions(directions)}"
        use = _TRANSLATE.format(source=source, target=target)
    subwords = subword_file(folder).name
    page = _PAGE.format(title=title, shape=shape, origin=origin, subwords=subwords, use=use)
    write_bytes(folder / "README.md", page.encode())
