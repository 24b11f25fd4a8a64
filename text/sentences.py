"""Splitting a paragraph into sentences, for translation and for crawls alike.

Unicode says which marks can end a sentence, and sentencex which words are abbreviations.
"""

from collections.abc import Iterator

import regex

from cemat.schemas.pairs import base_language

# These mark the end of a sentence with no more than a space.
UNPUNCTUATED = ("lo", "th")
# These write "3rd" as "3.".
ORDINAL_DOT = (
    *("bs", "cs", "da", "de", "dsb", "et", "eu", "fi", "fo", "gsw", "hr", "hsb", "hu", "is", "kl"),
    *("lb", "lv", "nb", "nn", "no", "pl", "se", "sk", "sl", "sr", "tr"),
)
# Unicode's stops, without Burmese's comma and Armenian's colon, and with Tibetan's and Greek's.
# People also type Ethiopic's as two word spaces or colons, and Armenian's and Greek's in ASCII.
STOP = (
    r"(?:(?![၊\u2024])[\p{Sentence_Terminal}\u037e\u0f0d]|፡\ ?፡|::(?<=\p{Ethiopic}.{2,30})"
    r"|:(?<=\p{Armenian}.{1,30})|;(?<=\p{Greek}{2}.{1,30}))"
)
# A quotation mark closes if no word follows it directly. French sets a space before its own.
_CLOSER = r"""(?:[\p{Pe}”’]|(?:[\p{Pi}\p{Pf}"']|\s[»”])(?![\w¿¡]))"""
# A Japanese quotation that a particle follows is part of a sentence.
_END = regex.compile(
    r"「[^「」]{0,200}+」(?=と(?!ころ)|って|[をのがはに])(*SKIP)(*FAIL)"
    rf"|(?P<stop>{STOP}|…)(?:{STOP}|…|{_CLOSER})*+(?P<space>\s*+)"
)
_LAST_WORD = regex.compile(r"(?r)\w[\w.,:/'’–-]{0,30}")
_NEXT_WORD = regex.compile(r"(?:['’]n\s|[^\w,;，、]){0,9}+(?P<word>\w{1,30}\.?)")
_LOWER_CASE = regex.compile(r"\W{0,9}+(?!\p{Georgian})\p{Ll}")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_ORDINAL = regex.compile(r"\d{1,3}|(?:\d\d?\.[-–/]?){1,2}\d\d?|[IVX]{1,5}")
# German has capitals on its nouns, so only such a word shows that a number was no ordinal.
_OPENS_IN_GERMAN = regex.compile(
    "D(?:er|ie|as|ann|anach|abei|och)|(?:Ein|Sein|Mein|Ihr|Dies)(?:e[mnrs]?)?|E[rs]|Sie|Ich|Wir"
    "|Aber|Und|Auch|Als|Am|Auf|Bei|Für|I[mn]|Mit|Nach|Seit|Von|Wenn"
)
# In these, a capital often follows an ordinal. In the others, it does only after a low one.
_CAPITAL_AFTER_ORDINAL = "de", "gsw", "lb", "tr"
# sentencex has lists for few languages. In any, an initial is an abbreviation, and so is a title
# without vowels such as `St`, or a word with a dot in it in a script that has no capitals.
_ABBREVIATION = regex.compile(
    r"(?!I)\p{Lu}|[A-Z][b-df-hj-np-tv-xz]{1,3}|(?:[\p{Lo}\p{M}]{1,4}\.)+[\p{Lo}\p{M}]{1,4}"
)
_LONGEST_ABBREVIATION = 6


def _is_abbreviation(word: str, following: str, language: str) -> bool:
    """Say whether the dot between two words belongs to the first, as an ordinal's does."""
    import sentencex

    if language in ORDINAL_DOT and _ORDINAL.fullmatch(word):
        if language in _CAPITAL_AFTER_ORDINAL or not word.isdecimal() or int(word) < 5:
            return not _OPENS_IN_GERMAN.fullmatch(following)
        return not following[0].isupper()
    if word[-1].isdecimal() or (len(word) > _LONGEST_ABBREVIATION and word.isalpha()):
        return False
    if _ABBREVIATION.fullmatch(word):
        return True
    return len(sentencex.segment(language, f"a {word}. {following}")) == 1


def _ends_sentence(end: regex.Match[str], start: int, language: str) -> bool:
    """Say whether a stop ends the sentence that began at `start`."""
    text, stop = end.string, end["stop"]
    if not (following := _NEXT_WORD.match(text, end.end())):
        return False
    if stop not in (".", "!", "?", "…", ":", ";", "．"):
        return True
    if not end["space"]:
        return end[0][-1] not in ".…" and bool(_UNSPACED.match(following["word"]))
    # A sentence begins in lower case only in text whose sentences do.
    if _LOWER_CASE.match(following["word"]) and not _LOWER_CASE.match(text, start):
        return False
    last = _LAST_WORD.match(text, max(end.start() - 30, 0), end.start())
    is_bare_dot = end[0].rstrip() == "."
    return not (last and is_bare_dot and _is_abbreviation(last[0], following["word"], language))


def sentence_spans(paragraph: str, language: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each sentence, without the spaces between them."""
    start = 0
    for end in _END.finditer(paragraph):
        if _ends_sentence(end, start, base_language(language)):
            yield start, end.start("space")
            start = end.end()
    yield start, len(paragraph)


def split_sentences(paragraph: str, language: str) -> list[str]:
    """Split a paragraph into sentences."""
    spans = sentence_spans(paragraph, language)
    return [sentence for start, end in spans if (sentence := paragraph[start:end].strip())]
