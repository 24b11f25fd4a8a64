"""Reading and writing a SentencePiece model's file, which is one protocol buffer.

The library's own classes for that need a later protobuf than Beam allows.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

SPACE = "▁"
# The kinds of piece, and the two algorithms that cut words into pieces.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 1, 2, 3, 4, 6
UNIGRAM, BPE = 1, 2
# The special tokens have the ids that the trainer gives them.
_FIRST = (
    *(("<s>", CONTROL), ("<pad>", CONTROL), ("</s>", CONTROL), ("<unk>", UNKNOWN)),
    *((f"<0x{byte:02X}>", BYTE) for byte in range(256)),
)
FIXED_PIECES = len(_FIRST)


class ScoredPiece(NamedTuple):
    """One entry of a model. Its id is its place among the entries."""

    text: str
    score: float
    kind: int


class ModelFile(NamedTuple):
    """What a model's file says about cutting text.

    character_map: its normalization rules, compiled.
    adds_space: whether it puts a space before each line.
    squeezes_spaces: whether it strips each line, and makes one space of a run.
    """

    pieces: list[ScoredPiece]
    algorithm: int
    has_byte_fallback: bool
    character_map: bytes
    adds_space: bool
    squeezes_spaces: bool

    @classmethod
    def parse(cls, content: bytes) -> Self:
        fields = list(_fields(content))
        entries = (dict(_fields(value)) for number, value in fields if number == 1)
        trainer, normalizer = (
            dict(_fields(b"".join(value for number, value in fields if number == wanted)))
            for wanted in (2, 3)
        )
        return cls(
            [ScoredPiece(e[1].decode(), e.get(2, 0.0), e.get(3, NORMAL)) for e in entries],
            algorithm=trainer.get(3, UNIGRAM),
            has_byte_fallback=bool(trainer.get(35)),
            character_map=normalizer.get(2, b""),
            adds_space=bool(normalizer.get(3, True)),
            squeezes_spaces=bool(normalizer.get(4, True)),
        )


def with_pieces(content: bytes, pieces: Iterable[ScoredPiece]) -> bytes:
    """Return a model's file with more pieces after its own."""
    return content + b"".join(_piece(*piece) for piece in pieces)


def with_only_pieces(content: bytes, pieces: Iterable[ScoredPiece]) -> bytes:
    """Return a model's file with these pieces in the place of its own."""
    # Field 4 is a self-test, which other pieces would fail.
    settings = (_field(*field) for field in _fields(content) if field[0] not in (1, 4))
    return b"".join([*(_piece(*piece) for piece in pieces), *settings])


def with_spaces_as_given(content: bytes) -> bytes:
    """Return the file of a model that neither adds spaces nor removes them."""
    return content + _field(3, _field(3, 0) + _field(4, 0))


def model_bytes(pieces: Sequence[str]) -> bytes:
    """Serialize a BPE model with byte fallback, which normalizes nothing but runs of spaces.

    pieces: those after the special tokens and the bytes. An earlier one is merged first.
    """
    # In order: the type BPE, the size, byte fallback, and the ids of unk, bos, eos and pad.
    trainer = {3: 2, 4: FIXED_PIECES + len(pieces), 35: 1, 40: 3, 41: 0, 42: 2, 43: 1}
    return b"".join(
        [
            *(_piece(text, 0.0, kind) for text, kind in _FIRST),
            *(_piece(text, -float(rank), NORMAL) for rank, text in enumerate(pieces)),
            _field(2, b"".join(_field(*item) for item in trainer.items())),
            _field(3, _field(1, b"identity")),
        ]
    )


def _piece(text: str, score: float, kind: int) -> bytes:
    return _field(1, _field(1, text.encode()) + _field(2, score) + _field(3, kind))


def _field(number: int, value: int | float | bytes) -> bytes:
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    return _varint(number << 3) + _varint(value)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each field of a message that the library has accepted."""
    place = 0
    while place < len(message):
        key, place = _read_varint(message, place)
        if key & 7 in (1, 5):
            layout = "<d" if key & 7 == 1 else "<f"
            yield key >> 3, struct.unpack_from(layout, message, place)[0]
            place += struct.calcsize(layout)
            continue
        number, place = _read_varint(message, place)
        if key & 7 == 2:
            yield key >> 3, message[place : place + number]
            place += number
        else:
            yield key >> 3, number


def _read_varint(message: bytes, place: int) -> tuple[int, int]:
    """Return the number that begins at `place`, and the place after it."""
    if message[place] < 128:
        return message[place], place + 1
    rest, end = _read_varint(message, place + 1)
    return rest << 7 | message[place] & 127, end


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
