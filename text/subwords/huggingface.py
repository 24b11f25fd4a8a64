"""A Hugging Face tokenizer as a subword model. Text gets exactly that tokenizer's ids."""

import sys
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError, require_extra
from cemat.common.files import write_bytes
from cemat.common.ragged import Ragged
from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.spans import START, VALUE, chunk_by_chunk, with_cache
from cemat.text.subwords.model import LineCutter, LineModel, RecipeFiles, pieces_of_offsets
from cemat.text.words import matches, strings

# A line with any of this is cut whole, since tokenizers differ in how they group such spaces.
_ODD_SPACING = (
    r"^ | $|  |[\x00-\x1f\x7f-\xa0\x{1680}\x{2000}-\x{200f}\x{2028}-\x{202f}\x{205f}\x{2581}"
    r"\x{3000}\x{feff}\x{fffd}]"
)
_FILES = "tokenizer.json", "vocab.json", "vocab.txt"
_LINE_START = "\0"
_PROBE = "A dog's 12 (red) toys - 3.5 % « über » 你好 , a"


@dataclass(frozen=True, kw_only=True)
class HuggingFaceModel(LineModel):
    """The tokenizer of a Hugging Face model.

    huggingface: the model's name on the hub, or its folder.
    """

    huggingface: str

    key: ClassVar[str] = "huggingface"
    file: ClassVar[str] = "tokenizer.json"

    def import_files(self, files: RecipeFiles, folder: Path) -> None:
        place = files.locate(self.huggingface)
        name = place if Path(place).exists() else self.huggingface
        if not hasattr(tokenizer := open_any_tokenizer(name), "backend_tokenizer"):
            raise CematError(
                f"{name} has no tokenizer.json. If it has a SentencePiece model, name that file "
                "with `sentencepiece:`. For M2M-100, use `cemat import` and then `reuse:`."
            )
        write_bytes(folder / self.file, tokenizer_file(tokenizer))
        tokenizer_vocabulary(tokenizer).save(folder)

    @staticmethod
    def load(path: Path) -> LineCutter:
        return load_hub_cutter(path.read_bytes())


def open_any_tokenizer(name: str) -> Any:
    """Load a tokenizer by its name or folder with transformers, and run none of its own code."""
    require_extra("tokenizers")
    from transformers import AutoTokenizer

    _mend_sentencepiece_schema()
    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if Path(name).is_dir() and not any(Path(name, each).exists() for each in _FILES):
            cause = f"it has no {_FILES[0]}: copy that file from the model's page on the hub"
        raise CematError(
            f"No tokenizer can be loaded from {name!r} ({cause}). "
            "Give a model's name on the Hugging Face hub, or a folder that `save_pretrained` wrote."
        ) from None


def _mend_sentencepiece_schema() -> None:
    """Give transformers its own schema of a SentencePiece file, if the library's cannot be loaded.

    That one may be made for a later protobuf than Beam allows.
    """
    try:
        import_module(name := "sentencepiece.sentencepiece_model_pb2")
    except Exception:
        with suppress(ImportError):
            sys.modules[name] = import_module("transformers.utils.sentencepiece_model_pb2_new")


def tokenizer_file(tokenizer: Any) -> bytes:
    """Return the `tokenizer.json` of a tokenizer, without padding and truncation."""
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return str(backend.to_str()).encode()


def tokenizer_vocabulary(tokenizer: Any) -> Vocabulary:
    """Return the vocabulary of a tokenizer, with its own ids."""
    backend = tokenizer.backend_tokenizer
    texts = {number: text for text, number in backend.get_vocab().items()}
    added = backend.get_added_tokens_decoder()
    special = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
    roles = ("bos", "cls"), ("pad",), ("eos", "sep"), ("unk",), ("mask",)
    ids = ((getattr(tokenizer, f"{name}_token_id") for name in names) for names in roles)
    firsts = [next((i for i in own if i is not None), None) for own in ids]
    return Vocabulary.of_tokenizer(listed_symbols(texts, special), firsts, _word_mark(backend))


def listed_symbols(texts: Mapping[int, str], special: Container[int]) -> list[Symbol]:
    """List a tokenizer's symbols by id. An id that it leaves out is a special token."""
    return [
        Symbol(texts[i], "special" if i in special else "piece")
        if i in texts
        else Symbol(f"<unused{i}>", "special")
        for i in range(max(texts) + 1)
    ]


def _word_mark(tokenizer: Any) -> str:
    """Return the mark by which a tokenizer's pieces show where words begin or end."""
    if mark := getattr(tokenizer.model, "end_of_word_suffix", None):
        return str(mark)
    if mark := getattr(tokenizer.model, "continuing_subword_prefix", None):
        return str(mark)
    last = tokenizer.encode("a a", add_special_tokens=False).tokens[1:]
    return next((mark for mark in "▁Ġ " if any(piece.startswith(mark) for piece in last)), "")


@lru_cache(maxsize=2)
def load_hub_cutter(content: bytes) -> LineCutter:
    """Load the cutter of a `tokenizer.json`."""
    return _HuggingFaceCutter(content)


class _HuggingFaceCutter:
    """Cuts lines as they are. Where no piece can cross a space, it cuts each chunk only once."""

    def __init__(self, content: bytes) -> None:
        require_extra("tokenizers")
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_buffer(content)
        # `</s>` in a corpus is text.
        self._tokenizer.encode_special_tokens = True
        self._chunks = with_cache(self._cut_chunks)
        self._is_by_chunk = self._splits_at_spaces()

    def _splits_at_spaces(self) -> bool:
        splitter, added = self._tokenizer.pre_tokenizer, self._tokenizer.get_added_tokens_decoder()
        if not splitter or len(splitter.pre_tokenize_str("of the")) < 2:
            return False
        whole, chunked = self._cut([_PROBE]), self._by_chunk(pa.array([_PROBE]))
        has_phrases = any(" " in token.content.strip() for token in added.values())
        return not has_phrases and np.array_equal(whole.values[:, VALUE], chunked.values[:, VALUE])

    def __call__(self, lines: pa.StringArray) -> Ragged:
        if not self._is_by_chunk:
            return self._cut(strings(lines))
        is_odd = matches(lines, f"^$|{_ODD_SPACING}")
        parts = self._by_chunk(lines.filter(~is_odd)), self._cut(strings(lines.filter(is_odd)))
        return Ragged.concatenate(parts).take(is_odd.argsort(kind="stable").argsort())

    def join(self, pieces: Sequence[str]) -> str:
        decoder = self._tokenizer.decoder
        return str(decoder.decode(list(pieces))) if decoder else " ".join(pieces)

    def _by_chunk(self, lines: pa.StringArray) -> Ragged:
        found = chunk_by_chunk(pc.binary_join_element_wise(_LINE_START, lines, ""), self._chunks)
        found.values[:, START:] -= 1
        return found

    def _cut_chunks(self, chunks: list[str]) -> Ragged:
        """Cut chunks, each with the space before it unless it begins with `_LINE_START`."""
        opens = np.array([chunk[0] == _LINE_START for chunk in chunks])
        found = self._cut([c[1:] if c[0] == _LINE_START else f" {c}" for c in chunks])
        found.values[:, START:] += np.where(opens, 1, -1).repeat(found.lengths)[:, None]
        return found

    def _cut(self, texts: list[str]) -> Ragged:
        # One at a time, since the library's threads would take the other workers' cores.
        encoded = (self._tokenizer.encode(text, add_special_tokens=False) for text in texts)
        pairs = [(each.ids, each.offsets) for each in encoded]
        return pieces_of_offsets(texts, [ids for ids, _ in pairs], [spans for _, spans in pairs])
