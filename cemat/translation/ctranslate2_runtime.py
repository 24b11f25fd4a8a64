"""Running an exported model with CTranslate2, which needs no torch."""

import json
import os
import warnings
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np

from cemat.common.errors import CematError, DamagedError
from cemat.common.files import checksum, read_json, write_json
from cemat.common.ragged import Ragged
from cemat.common.settings import parse
from cemat.schemas.model_files import EXPORT_CARD, EXPORT_WEIGHTS
from cemat.schemas.pairs import Direction
from cemat.schemas.text_setup import check_vocabulary
from cemat.schemas.vocabulary import EOS
from cemat.text.codec import load_codec
from cemat.trainer.decoding.search import Hypothesis, Search, batches_by_length

# Version 1 has no `sha256`.
FORMAT_VERSION = 2
_CUBLAS_REMEDY = (
    "It needs CUDA 12's cuBLAS, whatever torch has: pip install nvidia-cublas-cu12, and add that "
    "package's folder nvidia/cublas/lib to LD_LIBRARY_PATH."
)


@dataclass(frozen=True, kw_only=True, slots=True)
class ExportCard:
    """The content of an export's `cemat.json`: what CTranslate2's own files do not record.

    vocabulary: the fingerprint of the vocabulary and the subword model.
    sha256: the checksum of the weights' file.
    """

    directions: tuple[str, ...]
    vocabulary: str
    sha256: str | None = None

    def save(self, folder: Path) -> None:
        write_json(folder / EXPORT_CARD, FORMAT_VERSION, asdict(self))


def _load(path: Path, device: str | None, token: str) -> ctranslate2.Translator:
    """Load an export on the named device or, without a name, on a GPU if that works."""
    name = device or ("cuda" if ctranslate2.get_cuda_device_count() else "cpu")
    kind, _, index = name.partition(":")
    try:
        if kind == "cuda":
            return _load_on_gpu(path, int(index or 0), token)
        return ctranslate2.Translator(os.fspath(path), kind, device_index=int(index or 0))
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        is_cublas = "cublas" in str(error) and "cannot be loaded" in str(error)
        remedy = _CUBLAS_REMEDY if is_cublas else "Check --device, or export the model again."
        fault = f"CTranslate2 cannot load {path} on the device {kind!r} ({error}). {remedy}"
    if device or kind == "cpu":
        raise CematError(fault)
    warnings.warn(f"Using the CPU, not the GPU. {fault}", stacklevel=2)
    return _load(path, "cpu", token)


def _load_on_gpu(path: Path, index: int, token: str) -> ctranslate2.Translator:
    """Load an export in half precision, and try it: CTranslate2 loads cuBLAS only at first use."""
    has_half = "float16" in ctranslate2.get_supported_compute_types("cuda", index)
    precision = "float16" if has_half else "default"
    model = ctranslate2.Translator(
        os.fspath(path), "cuda", device_index=index, compute_type=precision
    )
    model.score_batch([[token]], [[token, token]])
    return model


class CTranslate2Runtime:
    """The `Runtime` of a CTranslate2 export, whose files are checked as it is loaded."""

    is_autoregressive = True

    def __init__(self, path: Path, device: str | None) -> None:
        card = parse(ExportCard, read_json(path / EXPORT_CARD, FORMAT_VERSION), path / EXPORT_CARD)
        check_vocabulary(path, card.vocabulary, path / EXPORT_CARD)
        if card.sha256 and checksum(path / EXPORT_WEIGHTS) != card.sha256:
            raise DamagedError(
                f"{path / EXPORT_WEIGHTS} is damaged: its checksum is not the one in "
                f"{EXPORT_CARD}. Copy or export it again."
            )
        self.path, self.directions, self.codec = path, card.directions, load_codec(path)
        self._names = self.codec.vocabulary.unique_names
        self._ids = {name: number for number, name in enumerate(self._names)}
        self._model = _load(path, device, self._names[EOS])
        # After a start token, the tag counts as a step of the output, and is returned with it.
        self._tags = int(
            bool(json.loads((path / "config.json").read_bytes())["decoder_start_token"])
        )

    def _framed(self, rows: Ragged, language: str) -> list[list[str]]:
        """Return each row as token names, between its language's tag and `</s>`."""
        tag = self.codec.vocabulary.tags[language]
        return [[self._names[i] for i in (tag, *row, EOS)] for row in rows.tolist()]

    def translate(
        self, sources: Ragged, direction: Direction, search: Search
    ) -> list[list[Hypothesis]]:
        found = [list[Hypothesis]()] * len(sources)
        if search.seed is not None:
            ctranslate2.set_random_seed(search.seed)
        framed, longest = self._framed(sources, direction[0]), search.longest(sources.lengths)
        shortest = search.shortest(sources.lengths)
        # A batch has one limit on length at either end.
        for least in np.unique(shortest).tolist():
            alike = np.flatnonzero(shortest == least)
            decode = partial(self._search, language=direction[1], shortest=least, search=search)
            for places in batches_by_length(sources.take(alike), search.batch_size):
                most = longest[rows := alike[places]].max()
                for row, said in zip(rows, decode([framed[n] for n in rows], most), strict=True):
                    # A row that reached its own limit is decoded by itself.
                    is_over = longest[row] < most and any(len(h.ids) >= longest[row] for h in said)
                    found[row] = decode([framed[row]], longest[row])[0] if is_over else said
        return found

    def _search(
        self, batch: list[list[str]], longest: int, language: str, shortest: int, search: Search
    ) -> list[list[Hypothesis]]:
        vocabulary = self.codec.vocabulary
        copies = search.n_best if search.sample and search.top_k == 1 else 1
        results = self._model.translate_batch(
            batch,
            [[self._names[vocabulary.tags[language]]]] * len(batch),
            beam_size=1 if search.sample else max(search.beam, search.n_best),
            num_hypotheses=search.n_best // copies,
            length_penalty=search.length_penalty,
            no_repeat_ngram_size=search.no_repeat_ngram,
            suppress_sequences=[[self._names[i]] for i in vocabulary.suppressed_ids],
            max_input_length=0,
            min_decoding_length=shortest + self._tags,
            max_decoding_length=int(longest) + self._tags,
            sampling_topk=min(search.top_k or 0, len(vocabulary)) if search.sample else 1,
            sampling_topp=search.top_p,
            sampling_temperature=search.temperature,
            return_scores=True,
        )
        return [
            [
                Hypothesis([self._ids[name] for name in names[self._tags :]], score)
                for names, score in zip(result.hypotheses, result.scores, strict=True)
            ]
            * copies
            for result in results
        ]

    def log_probabilities(
        self, sources: Ragged, targets: Ragged, direction: Direction
    ) -> list[list[float]]:
        results = self._model.score_batch(
            self._framed(sources, direction[0]),
            [row[:-1] for row in self._framed(targets, direction[1])],
            max_batch_size=16,
            max_input_length=0,
        )
        return [result.log_probs[self._tags :] for result in results]
