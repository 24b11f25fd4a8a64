"""Raw text in, detokenized text out, from one model folder."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import overload

from cemat.pipeline.text.encoder import Encoder
from cemat.pipeline.text.languages import canonical_code
from cemat.pipeline.text.tokenizer import detokenize, load_tokenizer
from cemat.schemas.errors import CematError
from cemat.schemas.ragged import Ragged
from cemat.schemas.text_setup import load_tokenizers
from cemat.schemas.vocabulary import Vocabulary
from cemat.trainer.device import choose_device
from cemat.trainer.model_folder import ModelFolder
from cemat.trainer.search import translate_ids

# The longest source that the paper trains on.
MAX_SUBWORDS = 250
_SENTENCE_ENDS = frozenset(".!?。！？।؟။")


class Translator:
    """A trained translator, loaded from a run's folder or the `model` folder in it.

    >>> translator = Translator("run")
    >>> translator.translate(["A dog runs."], "en", "de")
    ['Ein Hund rennt.']
    """

    def __init__(self, path: str | os.PathLike[str], *, device: str | None = None) -> None:
        self._folder = folder = ModelFolder.open(Path(path))
        if folder.card.decoding is None:
            raise CematError(
                f"{path} is pre-trained ({folder.card.objective}) and does not translate yet. "
                f"Fine-tune it: cemat-train SHARDS --init {path} --objective at --pairs SRC-TGT "
                "--out RUN"
            )
        self._model = folder.load(choose_device(device))
        self._encoder = Encoder.load(folder.path)
        self._tokenizers = load_tokenizers(folder.path)

    @property
    def directions(self) -> tuple[str, ...]:
        """The directions that it was trained on, such as "en-de"."""
        return self._folder.card.directions

    @overload
    def translate(  # type: ignore[overload-overlap]
        self,
        text: str,
        source: str,
        target: str,
        *,
        beam: int = ...,
        batch_size: int = ...,
        length_penalty: float = ...,
    ) -> str: ...

    @overload
    def translate(
        self,
        text: Iterable[str],
        source: str,
        target: str,
        *,
        beam: int = ...,
        batch_size: int = ...,
        length_penalty: float = ...,
    ) -> list[str]: ...

    def translate(
        self,
        text: str | Iterable[str],
        source: str,
        target: str,
        *,
        beam: int = 5,
        batch_size: int = 64,
        length_penalty: float = 1.0,
    ) -> str | list[str]:
        """Translate one sentence, or several into a list of the same length and order.

        A blank sentence gives "". One of more than 250 subwords is translated in parts, with
        a warning. Hypotheses are ranked by log-probability / length ** `length_penalty`.
        """
        source, target = self._check_direction(source, target)
        if beam < 1 or batch_size < 1 or not 0 <= length_penalty <= 5:
            raise CematError("beam and batch_size must be at least 1, and length_penalty 0 to 5.")
        lines = [text] if isinstance(text, str) else list(text)
        vocabulary = self._folder.vocabulary
        ids = self._encoder(load_tokenizer(source, self._tokenizers[source])(lines)).ids
        if too_long := int((ids.lengths > MAX_SUBWORDS).sum()):
            message = f"{too_long} line(s) over {MAX_SUBWORDS} subwords were translated in parts."
            warnings.warn(message, stacklevel=2)
        parts = [list(split_long(row, vocabulary)) for row in ids.tolist()]
        sources = Ragged.from_lists(list(chain.from_iterable(parts)))
        found = iter(
            translate_ids(
                self._model, vocabulary, sources, (source, target), beam, batch_size, length_penalty
            )
        )
        words = ([w for _ in line for w in vocabulary.words(next(found))] for line in parts)
        translations = [detokenize(line, target, self._tokenizers[target]) for line in words]
        return translations[0] if isinstance(text, str) else translations

    def _check_direction(self, source: str, target: str) -> tuple[str, str]:
        source, target = canonical_code(source), canonical_code(target)
        if f"{source}-{target}" not in self.directions:
            path = self._folder.path
            raise CematError(
                f"{path} was trained on {', '.join(self.directions)}, not on {source}-{target}. "
                f"Train that direction: cemat-train SHARDS --init {path} --objective at "
                f"--pairs {source}-{target} --out RUN"
            )
        return source, target


def split_long(ids: Sequence[int], vocabulary: Vocabulary) -> Iterator[Sequence[int]]:
    """A line that fits, whole. A longer one sentence by sentence, or else between words."""
    if 0 < len(ids) <= MAX_SUBWORDS:
        yield ids
        return
    start = last_word_end = 0
    for end, symbol in enumerate((vocabulary.symbols[i] for i in ids), 1):
        if symbol.ends_word:
            last_word_end = end
        ends_sentence = symbol.ends_word and symbol.text in _SENTENCE_ENDS
        if ends_sentence or end - start == MAX_SUBWORDS:
            cut = last_word_end if last_word_end > start else end
            yield ids[start:cut]
            start = cut
    if start < len(ids):
        yield ids[start:]
