"""SentencePiece as a subword model: learned with byte fallback, or given as a file."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cemat.common.errors import CematError
from cemat.common.files import write_bytes
from cemat.common.ragged import Ragged
from cemat.schemas.sizing import MOST_SYMBOLS, alphabet_symbols, suitable_symbols
from cemat.schemas.vocabulary import Symbol, Vocabulary
from cemat.text.bpe.cut_text import CutText
from cemat.text.bpe.learn import best_merges
from cemat.text.spans import (
    END,
    START,
    VALUE,
    chunk_by_chunk,
    running_totals,
    span_table,
    with_cache,
)
from cemat.text.subwords.model import LineCutter, LineModel, RecipeFiles, pieces_of_offsets
from cemat.text.subwords.sentencepiece_file import FIXED_PIECES, SPACE, model_bytes
from cemat.text.words import strings

MIN_SIZE, AUTO = 300, "auto"
# These stand between words, so no word's count shows how common they are.
_SEPARATORS = SPACE, "\xa0", "\u200b", "\u202f", "\u3000"
# Characters get pieces until they cover this share of the text, or fill this share of the room.
_COVERAGE, _MOST_CHARACTERS = 0.9999, 2 / 3
# The library reads a `SPACE` in the text as a space. This is encoded in its place.
_STAND_IN = "\x01"


@dataclass(frozen=True, kw_only=True)
class SentencePieceModel(LineModel):
    """A SentencePiece model, whose ids are the library's.

    sentencepiece: the number of pieces to learn, `auto`, or the path of a model's file.
    """

    sentencepiece: int | str

    key: ClassVar[str] = "sentencepiece"
    file: ClassVar[str] = "sentencepiece.model"

    def __post_init__(self) -> None:
        size = self.sentencepiece
        if isinstance(size, int) and size < MIN_SIZE:
            raise CematError(
                f"`sentencepiece:` needs at least {MIN_SIZE} pieces, since 256 are bytes. "
                "Try 8000, or give the path of a .model file."
            )

    def import_files(self, files: RecipeFiles, folder: Path) -> None:
        if isinstance(self.sentencepiece, str) and self.sentencepiece != AUTO:
            content, name = files.read(self.sentencepiece)
            write_bytes(folder / self.file, content)
            load_processor(content, name)
            self.vocabulary(folder / self.file).save(folder)

    def suited_to(self, words: int, characters: int) -> Self:
        size = max(suitable_symbols(words), min(alphabet_symbols(characters), MOST_SYMBOLS))
        return replace(self, sentencepiece=size) if self.sentencepiece == AUTO else self

    def learn(self, words: Mapping[str, int], path: Path) -> None:
        assert isinstance(self.sentencepiece, int)
        write_bytes(path, model_bytes(learn_pieces(words, self.sentencepiece - FIXED_PIECES)))

    @staticmethod
    def vocabulary(path: Path) -> Vocabulary:
        model = load_processor(path.read_bytes(), str(path))
        symbols = [
            Symbol(text, "special" if model.is_control(i) or model.is_unknown(i) else "piece")
            for i, text in enumerate(model.id_to_piece(list(range(len(model)))))
        ]
        ids = model.bos_id(), model.pad_id(), model.eos_id(), model.unk_id(), -1
        return Vocabulary.of_tokenizer(symbols, [i if i >= 0 else None for i in ids], SPACE)

    @staticmethod
    def load(path: Path) -> LineCutter:
        return load_cutter(path.read_bytes(), str(path))


def learn_pieces(words: Mapping[str, int], room: int) -> list[str]:
    """Learn up to `room` pieces by BPE: merged ones in their order, and then single characters.

    words: their counts. A word that follows a space begins with one, and no piece joins two words.
    """
    usable = {word: count for word, count in words.items() if SPACE not in word}
    common, rare = _characters(usable, room)
    text = CutText((list(word.replace(" ", SPACE)) for word in usable), usable.values())
    left_out, merged = set(rare), dict[str, None]()
    for merge in best_merges(text, left_out.isdisjoint):
        if len(merged) + len(common) == room:
            break
        merged["".join(merge)] = None
    return [*merged, *common, *rare][:room]


def _characters(words: Mapping[str, int], room: int) -> tuple[list[str], list[str]]:
    """Divide the characters into those that get a piece and the rest, commonest first."""
    counts = Counter[str]()
    for word, count in words.items():
        for character in word.lstrip(" "):
            counts[character] += count
    ranked = sorted(counts.keys() - _SEPARATORS, key=lambda each: (-counts[each], each))
    covered = np.cumsum([0.0, *(counts[each] for each in ranked)])
    size = min(int(covered.searchsorted(_COVERAGE * covered[-1])), int(_MOST_CHARACTERS * room))
    return [*_SEPARATORS, *ranked[:size]], ranked[size:]


def load_processor(content: bytes, name: str = SentencePieceModel.file) -> Any:
    """Load a model's file with the library. `name` is what messages call it."""
    import sentencepiece

    try:
        model: Any = sentencepiece.SentencePieceProcessor(model_proto=content, num_threads=1)
    except (OSError, RuntimeError, ValueError):
        model = ()
    if not (content and len(model)):
        raise CematError(f"{name} is no SentencePiece model. Give the .model file, not the .vocab.")
    return model


@lru_cache(maxsize=2)
def load_cutter(content: bytes, name: str = SentencePieceModel.file) -> LineCutter:
    """Load the cutter of a model's file."""
    return _SentencePieceCutter(content, name)


class _SentencePieceCutter:
    """Cuts lines in NFC. Our own models cut each distinct chunk once, and others whole lines."""

    def __init__(self, content: bytes, name: str) -> None:
        self._model = model = load_processor(content, name)
        texts = model.id_to_piece(list(range(len(model))))
        # What `cemat extend` appends to a model begins with a control piece.
        end = next(filter(model.is_control, range(FIXED_PIECES, len(texts))), None)
        self._is_ours = content.startswith(model_bytes(texts[FIXED_PIECES:end]))
        self._stand_in, *self._space_bytes = (
            model.piece_to_id(f"<0x{byte:02X}>") for byte in f"{_STAND_IN}{SPACE}".encode()
        )
        self._spells_space = model.is_byte(self._stand_in) and self._stand_in in model.encode(
            _STAND_IN
        )
        if self._is_ours:
            # The characters that begin in each piece. None does in a later byte of a character.
            self._widths = np.array(list(map(len, texts)))
            self._widths[4:FIXED_PIECES] = np.arange(256) >> 6 != 0b10
        self._chunks = with_cache(self._cut)

    def __call__(self, lines: pa.StringArray) -> Ragged:
        blanked = pc.replace_substring_regex(lines, "[\0-\x1f\x7f-\x9f]", " ")
        return (
            chunk_by_chunk(blanked, self._chunks) if self._is_ours else self._cut(strings(blanked))
        )

    def join(self, pieces: Sequence[str]) -> str:
        return str(self._model.decode(list(pieces)))

    def _cut(self, texts: list[str]) -> Ragged:
        composed = [unicodedata.normalize("NFC", text) for text in texts]
        given = [t.replace(SPACE, _STAND_IN) for t in composed] if self._spells_space else composed
        if self._is_ours:
            found = self._spans_by_width(Ragged.from_lists(self._model.encode(given)))
        else:
            each = self._model.encode_as_offset_mapping(given)
            found = pieces_of_offsets(given, [e["ids"] for e in each], [e["offsets"] for e in each])
        for row, text in enumerate(texts):
            if text != composed[row]:
                _undo_nfc(found.slice(row, row + 1).values, text)
        return self._with_spaces_spelled(found) if self._spells_space else found

    def _spans_by_width(self, ids: Ragged) -> Ragged:
        widths = self._widths.take(ids.values)
        # The text begins after the space that the model puts before it.
        ends = running_totals(ids.with_values(widths)) - 1
        starts = np.maximum(ends - np.maximum(widths, 1), 0)
        return span_table(ids.values, starts, np.maximum(ends, 1), ids.lengths)

    def _with_spaces_spelled(self, found: Ragged) -> Ragged:
        """Put the three bytes of a literal `SPACE` in the place of each `_STAND_IN`."""
        if not (is_marked := found.values[:, VALUE] == self._stand_in).any():
            return found
        copies = 1 + 2 * is_marked
        spans = found.values.repeat(copies, 0)
        spans[is_marked.repeat(copies), VALUE] = np.tile(self._space_bytes, is_marked.sum())
        return Ragged.from_lengths(spans, found.with_values(copies).sums())


def _undo_nfc(spans: Any, text: str) -> None:
    """Turn spans in a text's NFC into spans in the text, in place."""
    from icu4py.breakers import CharacterBreaker

    def origins(start: int, end: int) -> list[tuple[int, int]]:
        composed = unicodedata.normalize("NFC", cluster := text[start:end])
        if composed != cluster:
            return [(start, end)] * len(composed)
        return [(place, place + 1) for place in range(start, end)]

    clusters = CharacterBreaker(text, "root").segments()
    places = np.array(list(chain.from_iterable(origins(*cluster) for cluster in clusters)))
    spans[:, START] = places[:, 0].take(spans[:, START], mode="clip")
    spans[:, END] = places[:, 1].take(spans[:, END] - 1, mode="clip")
