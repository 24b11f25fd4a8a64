"""The table of ids. An id's kind, and whether it ends a word, are stored and never inferred."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from cemat.common.errors import CematError
from cemat.common.files import fingerprint, read_json, write_json
from cemat.common.ragged import Array

# Version 2 is written for a line model alone. It has `roles` and `word_mark`, and no `ends_word`.
FORMAT_VERSION = 2
VOCABULARY_FILE = "vocabulary.json"

# A model's first four ids are fairseq's, so that its dictionaries and weights keep theirs.
BOS, PAD, EOS, UNK = range(4)
# A subword's text, and whether it ends a word.
Piece = tuple[str, bool]


class Symbol(NamedTuple):
    """One entry of the vocabulary: a special token, a language tag or a subword."""

    text: str
    kind: Literal["special", "tag", "piece"]
    ends_word: bool = True

    @property
    def marked(self) -> str:
        """The symbol as subword-nmt writes it."""
        return self.text if self.ends_word else f"{self.text}@@"


_FIRST = tuple(Symbol(text, "special") for text in ("<s>", "<pad>", "</s>", "<unk>"))
_MASK = Symbol("<mask>", "special")


# Bytes, and the letters of scripts that are written with spaces, carry on the word before them.
_BYTE = re.compile(r"<0x..>")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\U00020000-\U0003ffff]")
_SPACE_MARKS = "▁", "Ġ", " "


class Roles(NamedTuple):
    """The ids of the special tokens."""

    bos: int
    pad: int
    eos: int
    unk: int
    mask: int


def _carries_on(piece: str) -> bool:
    is_letter = unicodedata.category(piece[:1] or " ")[0] in "LMN"
    return bool(_BYTE.fullmatch(piece)) or (is_letter and not _UNSPACED.match(piece))


def _tag(language: str) -> Symbol:
    return Symbol(f"[{language}]", "tag")


@dataclass(frozen=True)
class Vocabulary:
    """The symbols that a model knows. A symbol's id is its index in `symbols`.

    A line model, such as SentencePiece, brings the other two fields. Its ids are its own.

    word_mark: what its pieces hold for a space (`▁`), within a word (`##`) or at its end (`</w>`).
    """

    symbols: tuple[Symbol, ...]
    given_roles: Roles | None = None
    word_mark: str = ""

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece]) -> Self:
        """Make a vocabulary of the four special tokens and then the pieces.

        These are the ids that fairseq gives to a `dict.txt`.
        """
        return cls((*_FIRST, *(Symbol(text, "piece", ends_word) for text, ends_word in pieces)))

    @classmethod
    def of_tokenizer(
        cls, symbols: Iterable[Symbol], ids: Sequence[int | None], word_mark: str
    ) -> Self:
        """Make the vocabulary of a line model, given its ids for `Roles` or else None.

        A role that has no id, or shares it with the end mark or an earlier role, gets a new one.
        """
        listed, chosen = list(symbols), dict[int, int]()
        for role in (EOS, UNK, PAD, BOS, len(_FIRST)):
            if (number := ids[role]) is None or number in chosen.values():
                number = len(listed)
                listed.append((*_FIRST, _MASK)[role])
            chosen[role] = number
        return cls(tuple(listed), Roles(*(chosen[role] for role in sorted(chosen))), word_mark)

    @classmethod
    def build(cls, pieces: Iterable[Piece], languages: Iterable[str]) -> "Vocabulary":
        """Make a whole vocabulary: special tokens, pieces, language tags and `<mask>`."""
        return cls.of_pieces(pieces).with_languages(languages)

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / VOCABULARY_FILE
        data = read_json(path, FORMAT_VERSION)
        try:
            ends = data.get("ends_word") or [True] * len(data["text"])
            columns = zip(data["text"], data["kind"], ends, strict=True)
            given = (Roles(**data["roles"]), data["word_mark"]) if "ends_word" not in data else ()
            return cls(tuple(map(partial(tuple.__new__, Symbol), columns)), *given)
        except (KeyError, TypeError, ValueError):
            raise CematError(f"{path} is damaged. Restore it or make it again.") from None

    def save(self, folder: Path) -> None:
        columns = dict(zip(Symbol._fields, zip(*self.symbols, strict=True), strict=True))
        if not self.given_roles:
            write_json(folder / VOCABULARY_FILE, 1, columns)
            return
        del columns["ends_word"]
        given = {"roles": self.given_roles._asdict(), "word_mark": self.word_mark}
        write_json(folder / VOCABULARY_FILE, FORMAT_VERSION, given | columns)

    def with_languages(self, languages: Iterable[str]) -> "Vocabulary":
        """Return a copy with any missing tags appended, and then `<mask>` if it is missing.

        No id changes.
        """
        new = [_tag(language) for language in languages if language not in self.tags]
        lacks_mask = not self.cuts_lines and _MASK not in self.symbols
        return replace(self, symbols=(*self.symbols, *new, *[_MASK] * lacks_mask))

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.symbols, self.roles] if self.cuts_lines else self.symbols)

    @property
    def cuts_lines(self) -> bool:
        """Whether the pieces are those of a line model, and not parts of a tokenizer's words."""
        return self.given_roles is not None

    @cached_property
    def roles(self) -> Roles:
        return self.given_roles or Roles(BOS, PAD, EOS, UNK, self.symbols.index(_MASK))

    @property
    def is_in_model_order(self) -> bool:
        """Whether `<s>`, `<pad>`, `</s>` and `<unk>` are the first four ids, as in every model."""
        return not self.given_roles or self.given_roles[:4] == (BOS, PAD, EOS, UNK)

    @cached_property
    def stored_ids(self) -> Array:
        """For each of a model's ids, the id here. Only the first four and their swaps differ."""
        ids = np.arange(len(self), dtype=np.int32)
        for role, number in enumerate(self.given_roles[:4] if self.given_roles else ()):
            place = np.flatnonzero(ids == number)[0]
            ids[[role, place]] = ids[[place, role]]
        return ids

    @cached_property
    def model_ids(self) -> Array:
        """For each id here, a model's id."""
        return self.stored_ids.argsort().astype(np.int32)

    def in_model_order(self) -> "Vocabulary":
        """Return the vocabulary as a model's embeddings have it."""
        if self.is_in_model_order:
            return self
        symbols = tuple(map(self.symbols.__getitem__, self.stored_ids.tolist()))
        return Vocabulary(symbols, Roles(*self.model_ids.take(self.roles).tolist()), self.word_mark)

    @cached_property
    def texts(self) -> list[str]:
        return [symbol.text for symbol in self.symbols]

    @property
    def mask(self) -> int:
        return self.roles.mask

    @cached_property
    def tags(self) -> dict[str, int]:
        """The id of each language's tag, by language code."""
        return {s.text[1:-1]: i for i, s in enumerate(self.symbols) if s.kind == "tag"}

    @cached_property
    def piece_ids(self) -> dict[Piece, int]:
        """The id of each subword.

        Text is looked up only here, so `<mask>` in a corpus never becomes the special token.
        """
        return {(s.text, s.ends_word): i for i, s in enumerate(self.symbols) if s.kind == "piece"}

    @cached_property
    def is_piece(self) -> Array:
        return np.array([symbol.kind == "piece" for symbol in self.symbols])

    @cached_property
    def is_byte(self) -> Array:
        """For each id, whether it is a byte of a character that has no piece of its own."""
        return np.array([bool(_BYTE.fullmatch(text)) for text in self.texts])

    @cached_property
    def text_bytes(self) -> Array:
        """For each id, about how many bytes of a word it spells."""
        sizes = [len(text.replace(self.word_mark, "").encode()) for text in self.texts]
        return np.where(self.is_byte, 1, sizes) * self.is_piece

    @cached_property
    def is_attached(self) -> Array:
        """For each id, whether a word that begins with it lacks the mark of a space."""
        marks = self.word_mark in _SPACE_MARKS
        return np.array([marks and not text.startswith(self.word_mark) for text in self.texts])

    @cached_property
    def is_capital(self) -> Array:
        """For each id, whether a word that begins with it begins with a capital."""
        return np.array([text.removeprefix(self.word_mark)[:1].isupper() for text in self.texts])

    @cached_property
    def may_end_word(self) -> Array:
        """For each id, whether a word can end with it. One does if the next `may_begin_word`."""
        if self.word_mark.startswith("</"):
            return np.array(
                [s.kind != "piece" or s.text.endswith(self.word_mark) for s in self.symbols]
            )
        return np.array([symbol.ends_word for symbol in self.symbols])

    @cached_property
    def may_begin_word(self) -> Array:
        """For each id, whether a word can begin with it.

        In a script without spaces, ids cannot show that, so each of its pieces counts as a word.
        """
        mark = self.word_mark
        if mark in _SPACE_MARKS:
            begins = [text.startswith(mark) or not _carries_on(text) for text in self.texts]
        else:
            begins = [not (mark and text.startswith(mark)) for text in self.texts]
        return np.where(self.is_piece, begins, True)

    @cached_property
    def suppressed_ids(self) -> list[int]:
        """The ids that decoding must never output: all but the subwords and `</s>`."""
        return [i for i, s in enumerate(self.symbols) if s.kind != "piece" and i != self.roles.eos]

    @cached_property
    def unique_names(self) -> list[str]:
        """A distinct name for each id, for tools that know an id by its text.

        A piece whose text another id also has gets the suffix `#id`.
        """
        names = [symbol.marked for symbol in self.symbols]
        taken, seen = set(names), set[str]()
        for number in np.argsort(self.is_piece, kind="stable"):
            if names[number] in seen:
                while names[number] in taken:
                    names[number] += f"#{number}"
            seen.add(names[number])
            taken.add(names[number])
        return names

    def tokens(self, ids: Sequence[int]) -> list[str]:
        """Return what a detokenizer takes for these ids: a line model's pieces, or else words."""
        return [self.texts[i] for i in ids] if self.cuts_lines else self.words(ids)

    def words(self, ids: Sequence[int]) -> list[str]:
        """Join pieces into words. A word that is left open at the end is closed."""
        symbols = (self.symbols[i] for i in ids)
        text = "".join(f"{s.text} " if s.ends_word else s.text for s in symbols)
        return [word for word in text.split(" ") if word]
