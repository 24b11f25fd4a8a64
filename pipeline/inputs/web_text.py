"""Picking the sentences that are worth training on out of web pages' text.

Patterns use `regex` where they need Unicode's properties, and otherwise `re`, which is faster.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, compress, islice, zip_longest
from typing import NamedTuple

import regex

from cemat.pipeline.cleaning.letters import letters
from cemat.text.language_id import as_asked
from cemat.text.sentences import STOP, UNPUNCTUATED, split_sentences
from cemat.text.taught_languages import STOCK, AnyGuess, Identifier

_STOP = rf"(?:{STOP}|;)"
_HAS_STOP = regex.compile(rf"{_STOP}(?![a-z0-9])|[\p{{Thai}}\p{{Lao}}]")
_HAS_ASCII_STOP = re.compile(r"[.!?;](?![a-z0-9])")
_WHOLE = regex.compile(rf"""(?r){_STOP}(?<!\.\.|。。)[\p{{Pe}}\p{{Pf}}\p{{Pi}}"' ]*$""")
_BEGINNING = regex.compile(
    r"""[\p{Ps}\p{Pi}\p{Pf}\p{Pd}"'¿¡ ]*(?:[^\P{L}\p{Ll}]|[\p{Georgian}\p{Myanmar}\d])"""
)
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{1,5}"
)
# The blocks that hold those scripts, among others.
_MAYBE_UNSPACED = re.compile("[\u0e00-\u19ff\u2e80-\U0010ffff]")
# Each branch starts at a rare character and looks back from it, so a search skips ordinary text.
_JUNK = regex.compile(
    r"""(?=[^a-zA-Z\ а-я])(?:
      [|{}<>\\^_=\ufffd\p{Co}\p{Cc}] | &\#?\w+; | \[/?[a-z]+\]  # markup
    | :// | \.(?<=www.) | @(?<=\w.)\w                           # addresses
    | [ÃÂÐÑ][\x80-\xbf] | â€                                    # UTF-8 read as Latin-1
    | [\p{So}--[°№™®]]                                          # pictographs
    | [.:](?<=\p{Ll}{2}.)\p{Lu}\p{Ll}                           # sentences run together
    | ›(?<=[ ].)[ ] | \.(?<=[ ].)\.\.[ ]\d | \[(?<=[ ].)[^\]]*\]$  # paths, page lists and links
    )""",
    regex.V1 | regex.VERBOSE,
)
_REPEATED = re.compile(r"(\D)\1\1\1\1")
_COOKIES = regex.compile(
    r"\bcookies?\b.*\b(?:site|website|browser|consent|accept)|(?:site|website|we use).*\bcookies\b"
)
_STOCK_PHRASE = re.compile(
    r"javascript|all rights reserved|lorem ipsum|privacy policy|terms of (?:use|service)"
    r"|copyright(?<!\w.{9}) ?[\d(]|save my name|powered by|click here|log(?<!\w...) ?in to\b"
    r"|email address will not"
)
_MIN_WORDS, _MAX_WORDS = 4, 150


class PageSentence(NamedTuple):
    """A sentence of a page, with the reason to drop it, if any, in `fault`.

    A line that was dropped before it was split into sentences comes whole, with no language.
    """

    text: str
    language: str | None
    fault: str | None


def _words(sentence: str) -> list[str]:
    """Split a sentence into words. In a script without spaces, a few characters count as one."""
    is_spaced = sentence.isascii() or not _MAYBE_UNSPACED.search(sentence)
    return (sentence if is_spaced else _UNSPACED.sub(r" \g<0> ", sentence)).split()


def fragment(sentence: str, language: str) -> bool:
    """Say whether text fails to begin or end like a sentence, as a heading or a teaser does."""
    return not (
        _BEGINNING.match(sentence) and (language in UNPUNCTUATED or _WHOLE.search(sentence))
    )


def length(sentence: str, language: str) -> bool:
    """Say whether a sentence has too few or too many words."""
    return not _MIN_WORDS <= sum(word[0].isalpha() for word in _words(sentence)) <= _MAX_WORDS


def junk(sentence: str, language: str) -> bool:
    """Say whether a sentence holds debris, or too many digits and signs.

    Debris is markup, addresses, pictographs, and garbled or run-together text.
    """
    characters = len(sentence) - sentence.count(" ")
    has_few_letters = len(letters(sentence)) < 0.7 * characters
    return bool(has_few_letters or _JUNK.search(sentence) or _REPEATED.search(sentence))


def boilerplate(sentence: str, language: str) -> bool:
    """Say whether a sentence has a stock phrase of web sites, such as a cookie notice."""
    folded = sentence.casefold()
    return bool(_STOCK_PHRASE.search(folded) or ("cookie" in folded and _COOKIES.search(folded)))


def keywords(sentence: str, language: str) -> bool:
    """Say whether a sentence looks like a list or a title.

    It does if most of its words are capitalized, repeat, or have a comma each.
    """
    words = _words(sentence)
    capitalized = sum(word[0].isupper() for word in words[1:])
    commas = sum(map(sentence.count, ",，、/"))
    repeated = len(words) - len(set(words))
    return capitalized > 0.75 * len(words) or max(commas, repeated) > 0.5 * len(words)


# Each takes a sentence and the language of its paragraph. True drops the sentence.
SENTENCE_FILTERS: tuple[Callable[[str, str], bool], ...] = (
    *(fragment, length, junk, boilerplate, keywords),
)


def mixed_language(
    sentences: Iterable[str], languages: Iterable[str], identifier: Identifier
) -> Iterator[bool]:
    """Say of each sentence whether it is clearly not in its paragraph's language.

    This rule costs the most, so it comes last and takes many sentences at once.
    """
    for guess, language in zip(identifier.identify(sentences), languages, strict=True):
        yield not guess.could_be(language)


def is_prose(line: str) -> bool:
    """Say whether a line has a full stop and is not very short, unlike a menu or a heading."""
    return len(line) > 8 and bool((_HAS_ASCII_STOP if line.isascii() else _HAS_STOP).search(line))


def paragraph_languages(paragraphs: Sequence[str], guesses: Sequence[AnyGuess]) -> list[str]:
    """Choose the language of each paragraph of a page, preferring the main one where it could fit.

    A paragraph on its own is often mistaken for a related language.
    """
    sizes: Counter[str] = Counter()
    for paragraph, guess in zip(paragraphs, guesses, strict=True):
        sizes[guess.language] += round(len(paragraph.encode()) * guess.probability)
    main = max(sizes, key=sizes.__getitem__, default="")
    return [main if guess.could_be(main) else guess.language for guess in guesses]


def _page_languages(
    paragraphs: Sequence[str],
    guesses: Sequence[AnyGuess],
    header: Collection[str],
    identifier: Identifier,
) -> list[str]:
    """Choose each paragraph's language, and confirm each choice on all that it was made for."""
    chosen = paragraph_languages(paragraphs, guesses)
    groups: defaultdict[str, list[AnyGuess]] = defaultdict(list)
    for language, guess in zip(chosen, guesses, strict=True):
        groups[language].append(guess)
    confirmed = {code: identifier.confirm(code, group, header) for code, group in groups.items()}
    return [confirmed[language] for language in chosen]


def _lines(text: str) -> list[str]:
    """Return the lines of a page that are not blank, with single spaces between their words."""
    # The only white space that counts as printable is the plain space.
    lines = (
        line.strip() if line.isprintable() and "  " not in line else " ".join(line.split())
        for line in text.split("\n")
    )
    return list(filter(None, lines))


def _fault(sentence: str, language: str) -> str | None:
    """Return the name of the first of `SENTENCE_FILTERS` that drops a sentence, if any does."""
    return next((rule.__name__ for rule in SENTENCE_FILTERS if rule(sentence, language)), None)


def _judge(
    paragraphs: Sequence[str],
    languages: Sequence[str],
    wanted: Collection[str],
    identifier: Identifier,
) -> list[list[PageSentence]]:
    """Split each paragraph in a wanted language into sentences, and apply the rules to those."""
    judged = [
        [PageSentence(s, code, _fault(s, code)) for s in split_sentences(text, code)]
        if (code := as_asked(language, wanted))
        else [PageSentence(text, None, "other_language")]
        for text, language in zip(paragraphs, languages, strict=True)
    ]
    # A sentence that is its whole paragraph has been identified already.
    doubtful = [
        (i, j)
        for i, sentences in enumerate(judged)
        for j, sentence in enumerate(sentences)
        if not sentence.fault and sentence.text != paragraphs[i]
    ]
    texts, expected = (judged[i][j].text for i, j in doubtful), (languages[i] for i, _ in doubtful)
    for i, j in compress(doubtful, mixed_language(texts, expected, identifier)):
        judged[i][j] = judged[i][j]._replace(fault=mixed_language.__name__)
    return judged


def _in_order(lines: list[str], prose: dict[str, list[PageSentence]]) -> Iterator[PageSentence]:
    """Yield the sentences of each line that is prose, and each other line whole."""
    for line in lines:
        if line in prose:
            yield from prose[line]
        else:
            yield PageSentence(line, None, "not_prose")


def sentences_by_page(
    texts: Iterable[str],
    languages: Collection[str],
    identifier: Identifier = STOCK,
    headers: Sequence[Collection[str]] = (),
) -> Iterator[Iterator[PageSentence]]:
    """Yield `page_sentences` for each of a batch of pages, which costs less than a call for each.

    No page affects another's result.

    headers: for each page, the languages that the crawl labels it with.
    """
    pages = list(map(_lines, texts))
    prose = [list(dict.fromkeys(filter(is_prose, lines))) for lines in pages]
    paragraphs = list(chain.from_iterable(prose))
    guesses = identifier.identify(paragraphs)
    chosen = (
        _page_languages(own, list(islice(guesses, len(own))), header, identifier)
        for own, header in zip_longest(prose, headers, fillvalue=())
    )
    judged = iter(_judge(paragraphs, list(chain.from_iterable(chosen)), languages, identifier))
    for lines, own in zip(pages, prose, strict=True):
        yield _in_order(lines, {paragraph: next(judged) for paragraph in own})


def page_sentences(text: str, languages: Collection[str]) -> Iterator[PageSentence]:
    """Yield all of a page's text in order, each sentence or line with any reason to drop it."""
    return next(sentences_by_page([text], languages))
