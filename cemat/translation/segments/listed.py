"""Words that a model has not learned. It gets a stand-in for each, and so only places it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import regex

from cemat.common.icu import capitalized, upper
from cemat.schemas.lexicon import fold_case, word_keys
from cemat.schemas.pairs import Direction
from cemat.text.sentences import sentence_spans
from cemat.text.word_spans import segments
from cemat.translation.segments.casing import CAPITALIZES_NOUNS, Spelling, casing_of
from cemat.translation.segments.marks import Casing
from cemat.translation.segments.terms import Glossary

Copied = Literal["nothing", "names", "words"]
# It is matched backwards, from a word's start.
_OPENS_SENTENCE = regex.compile(r"(?r)(?:^|[\p{Sentence_Terminal}:])\W*")
_WORD = regex.compile(r"[\p{L}\p{M}]{3,}")
_TITLE = regex.compile(r"\b\p{Lu}\p{Ll}{1,4}\.\s")


def _after_titles(text: str, language: str) -> set[int]:
    """Return the places that follow a title such as "Dr.", whose dot ends no sentence."""
    places = {title.end() for title in _TITLE.finditer(text)}
    return places and places - {start for start, _ in sentence_spans(text, language)}


class ListedWords:
    """Finds the words of a text that are looked up in a table, or copied.

    copied: of the other words, whose keys are not `known`, none, those with a capital, or all.
    spellings: what the model knows of the source language and of the target's.
    """

    def __init__(
        self,
        table: Mapping[str, str],
        copied: Copied,
        known: Iterable[int],
        languages: Direction,
        spellings: tuple[Spelling, Spelling],
    ) -> None:
        self._table, self._copied, self._known = table, copied, set(known)
        self._source, self._target = languages
        self._spelling, truecase = spellings[0], spellings[1].truecase
        # MUSE's lists are all in lower case.
        is_uncased = not any(word[0].isupper() for word in self._table.values())
        self._truecase = truecase if is_uncased and self._target in CAPITALIZES_NOUNS else str

    def cut(self, text: str, glossary: Glossary | None) -> Iterator[tuple[str, bool]]:
        """Yield a text's words and the gaps between them. True marks a word that is translated.

        A glossary's terms are left to it. A capitalized word after a name or a title is a name.
        """
        terms = glossary.marks(text) if glossary else ()
        reserved, start = {at for term in terms for at in range(term.start, term.end)}, 0
        is_plain = (
            casing_of(text, self._spelling.truecase, self._spelling.known_case) is Casing.PLAIN
        )
        follows_name, titled = False, _after_titles(text, self._source)
        for word in segments(text, self._source):
            is_free = reserved.isdisjoint(range(start, start + len(word)))
            has_title = start in titled
            is_inner = word[0].isupper() and (
                has_title or not _OPENS_SENTENCE.match(text, 0, start)
            )
            is_name = is_inner and (follows_name or has_title)
            listed = None if is_name else self._table.get(fold_case(word))
            if is_free and listed:
                yield self._cased_like(word, listed, is_inner), True
            else:
                yield word, is_free and self._is_copied(word, is_inner and is_plain)
            if word != " ":
                follows_name = is_plain and word.istitle() and not listed and self._is_copied(word)
            start += len(word)

    def _is_copied(self, word: str, may_be_name: bool = True) -> bool:
        is_of_kind = self._copied == "words" or (self._copied == "names" and may_be_name)
        return (
            is_of_kind and bool(_WORD.fullmatch(word)) and word_keys([word])[0] not in self._known
        )

    def _cased_like(self, word: str, translation: str, is_inner: bool) -> str:
        if len(word) > 1 and word.isupper():
            return upper(translation, self._target)
        if word[0].isupper() and not (is_inner and self._source in CAPITALIZES_NOUNS):
            return capitalized(translation, self._target)
        return self._truecase(translation)
