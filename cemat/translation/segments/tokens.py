"""Cutting a text into what the model may see, markup, and things to copy."""

import html
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import regex

from cemat.text.word_spans import segments
from cemat.translation.segments.listed import ListedWords
from cemat.translation.segments.syntax import INLINE, LETTER, MAY_HAVE_SYNTAX, MESSAGE
from cemat.translation.segments.terms import Glossary

# Gives those of a text's characters that the model lacks.
Unknown = Callable[[str], set[str]]
# A model that lacks these marks may have their other forms.
_OTHER_FORMS = {
    **dict.fromkeys("‘’‚ʼ´", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑–—", "-"),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", ""),
    "…": "...",
    "'": "’",
}
# An entity for one of these would become markup, or a line break.
_SYNTAX = regex.compile(r"[&<>*_`\[\]|#~\p{Cc}\p{Zl}\p{Zp}]")
_STOP = regex.compile(r"\p{Sentence_Terminal}")
# In these, `%5` is five per cent.
_PERCENT_FIRST = ("ar", "az", "eu", "fa", "he", "ku", "tr", "ur")
_WORD_START = regex.compile(rf"{LETTER}*+(?:(?<=\d)[.,]\d++)*+", regex.V1)
_WORD_END = regex.compile(rf"(?r)(?:(?<!\S)-)?(?:\d+[ .,](?=\d))*{LETTER}*\Z", regex.V1)
# A sign such as these goes with its number, even after a space.
_UNIT = regex.compile(r"[\p{Sc}%‰°]")
_AMOUNT = regex.compile(rf"(?r)(?:(?<!\S)-)?(?:\d+[ .,](?=\d))*(?:\d+\s|{LETTER}*)\Z", regex.V1)


class Token(NamedTuple):
    """A part of a text.

    kind: `unknown` is copied for its characters, and a `stop` is a sentence's end that the model
        lacks. A `message` has branches to translate. `open` and `close` come in nested pairs.
        `listed` is already translated.
    """

    kind: Literal["text", "copy", "message", "listed", "unknown", "point", "stop", "open", "close"]
    raw: str


def _roles(found: regex.Match[str]) -> tuple[str, bool, bool]:
    """Return what a tag or delimiter pairs by, whether it can open, and whether it can close."""
    raw, (start, end) = found[0], found.span()
    if found["tag"]:
        return f"<{found['name'].lower()}", raw[1] != "/" and raw[-2] != "/", raw[1] == "/"
    if found["link"]:
        return "[", raw[0] != "]", raw[0] == "]"
    before, after = found.string[start - 1 : start], found.string[end : end + 1]
    within_word = raw in ("**", "~~")
    opens = bool(after.strip()) and (within_word or not before.isalnum())
    return raw, opens, bool(before.strip()) and (within_word or not after.isalnum())


def _alone(found: regex.Match[str], language: str) -> Token:
    """Return the token for inline syntax that has no partner."""
    raw = found[0]
    if found["entity"] and not _SYNTAX.search(text := html.unescape(raw)):
        return Token("text", text.replace("\xa0", " "))
    if language in _PERCENT_FIRST and raw[0] == "%" and raw[1:].isdecimal():
        return Token("text", raw)
    if found["entity"] or found["copy"]:
        return Token("message" if MESSAGE.fullmatch(raw) else "copy", raw)
    is_address = raw[0] == "]" and len(raw) > 1
    return Token("point" if found["point"] or found["tag"] or is_address else "text", raw)


def at_syntax(text: str, language: str) -> list[Token]:
    """Cut a text at its inline syntax, and pair its tags and delimiters."""
    tokens, end = list[Token](), 0
    opened, places = list[str](), dict[str, list[int]]()
    for found in INLINE.finditer(text) if MAY_HAVE_SYNTAX.search(text) else ():
        tokens += [Token("text", text[end : found.start()]), _alone(found, language)]
        end = found.end()
        if not (found["tag"] or found["link"] or found["emphasis"]):
            continue
        key, opens, closes = _roles(found)
        if closes and places.get(key):
            while (last := opened.pop()) != key:
                places[last].pop()
            first = places[key].pop()
            if found[0] != "]":
                tokens[first], tokens[-1] = (
                    Token("open", tokens[first].raw),
                    Token("close", found[0]),
                )
        elif opens:
            opened.append(key)
            places.setdefault(key, []).append(len(tokens) - 1)
    return [*tokens, Token("text", text[end:])]


def joined(tokens: Iterable[Token]) -> Iterator[Token]:
    """Join each run of text tokens into one, in NFC."""
    run: list[str] = []
    for token in (*tokens, None):
        if token and token.kind == "text":
            run.append(token.raw)
            continue
        if text := unicodedata.normalize("NFC", "".join(run)):
            yield Token("text", text)
        run = []
        yield from filter(None, [token])


def at_unseen_terms(token: Token, glossary: Glossary, unknown: Unknown) -> Iterator[Token]:
    """Make a thing to copy of the translation of each term that the model would not be shown."""
    raw, end = token.raw, 0
    if token.kind == "copy" or (token.kind == "text" and unknown(raw)):
        for term in glossary.marks(raw):
            own = raw[term.start : term.end]
            if own == raw if token.kind == "copy" else unknown(own):
                yield from (Token("text", raw[end : term.start]), Token("copy", term.text))
                end = term.end
    yield Token("text", raw[end:]) if end else token


def at_listed_words(token: Token, listed: ListedWords, glossary: Glossary | None) -> list[Token]:
    """Cut the words that are translated by a list out of a text token."""
    if token.kind != "text":
        return [token]
    parts = listed.cut(token.raw, glossary)
    return [*joined(Token("listed" if is_listed else "text", raw) for raw, is_listed in parts)]


def at_unknown(token: Token, unknown: Unknown, language: str) -> Iterator[Token]:
    """Cut the words and symbols with characters that the model lacks out of a text token."""
    if token.kind != "text" or not (lacking := unknown(token.raw)):
        yield token
        return
    forms = {c: _OTHER_FORMS[c] for c in lacking.intersection(_OTHER_FORMS)}
    table = {ord(c): form for c, form in forms.items() if not unknown(form)}
    words = segments(token.raw.translate(table), language)
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_in_number = (
            bool(_UNIT.match(word))
            or after[:1].isdecimal()
            or (before[-1:].isdecimal() and word not in ":;,)")
        )
        if lacking.isdisjoint(word):
            yield Token("text", word)
        elif any(map(str.isalnum, word)):
            yield Token("unknown", word)
        elif _STOP.match(word) and not _STOP.match(before):
            yield Token("stop", word)
        else:
            yield Token("copy" if is_in_number else "point", word)


def whole_words(tokens: list[Token]) -> list[Token]:
    """Widen each thing to copy by the letters and digits that touch it."""
    found = list(tokens)
    for at, (kind, raw) in enumerate(found):
        if kind not in ("copy", "unknown"):
            continue
        touching = _AMOUNT if _UNIT.fullmatch(raw) else _WORD_END
        if at and found[at - 1].kind == "text" and (end := touching.search(found[at - 1].raw)):
            found[at - 1], raw = Token("text", end.string[: end.start()]), end[0] + raw
        for following in found[at + 1 : at + 2]:
            if following.kind == "text" and (start := _WORD_START.match(following.raw)):
                found[at + 1], raw = Token("text", following.raw[start.end() :]), raw + start[0]
        found[at] = Token(kind, raw)
    return [token for token in found if token.raw]


def tokenize(
    text: str,
    unknown: Unknown,
    glossary: Glossary | None,
    listed: ListedWords | None,
    language: str,
) -> list[Token]:
    """Cut a text into tokens, so that those of text hold only characters that the model has."""
    tokens = list(joined(at_syntax(text, language)))
    if glossary:
        tokens = [own for token in tokens for own in at_unseen_terms(token, glossary, unknown)]
    if listed:
        tokens = [own for token in tokens for own in at_listed_words(token, listed, glossary)]
    return whole_words(
        list(joined(t for own in tokens for t in at_unknown(own, unknown, language)))
    )
