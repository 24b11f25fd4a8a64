"""Listed words that a model has not learned. It gets a stand-in for each, and so only places it."""

from collections.abc import Callable, Iterator, Mapping

import regex

from cemat.common.icu import capitalized, upper
from cemat.schemas.lexicon import fold_case
from cemat.schemas.pairs import Direction
from cemat.text.word_spans import segments
from cemat.translation.segments.casing import CAPITALIZES_NOUNS
from cemat.translation.segments.terms import Glossary

_OPENS_SENTENCE = regex.compile(r"(?r)(?:^|[\p{Sentence_Terminal}:])\W*\Z")


class ListedWords:
    """Finds the words of a table in a text, and writes their translations in the text's case.

    truecase: gives a word of the target language its usual case.
    """

    def __init__(
        self, table: Mapping[str, str], languages: Direction, truecase: Callable[[str], str]
    ) -> None:
        self._table, (self._source, self._target) = table, languages
        # MUSE's lists are all in lower case.
        is_uncased = not any(word[0].isupper() for word in table.values())
        self._truecase = truecase if is_uncased and self._target in CAPITALIZES_NOUNS else str

    def cut(self, text: str, glossary: Glossary | None) -> Iterator[tuple[str, bool]]:
        """Yield a text's words and the gaps between them. True marks a word that is translated.

        A glossary's terms are left to it.
        """
        terms = glossary.marks(text) if glossary else ()
        reserved, start = {at for term in terms for at in range(term.start, term.end)}, 0
        for word in segments(text, self._source):
            listed = self._table.get(fold_case(word))
            if listed and reserved.isdisjoint(range(start, start + len(word))):
                opens = bool(_OPENS_SENTENCE.search(text, 0, start))
                yield self._cased_like(word, listed, opens), True
            else:
                yield word, False
            start += len(word)

    def _cased_like(self, word: str, translation: str, opens_sentence: bool) -> str:
        if len(word) > 1 and word.isupper():
            return upper(translation, self._target)
        if word[0].isupper() and (opens_sentence or self._source not in CAPITALIZES_NOUNS):
            return capitalized(translation, self._target)
        return self._truecase(translation)
