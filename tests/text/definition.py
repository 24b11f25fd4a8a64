"""Tokenization as the docs define it, written with the plain libraries and nothing of ours."""

import re
import unicodedata
from functools import cache

from sacremoses import MosesPunctNormalizer, MosesTokenizer


@cache
def _tools(language):
    return MosesPunctNormalizer(language), MosesTokenizer(language)


def _character(c):
    if c in "\xad\u200b":
        return ""
    return " " if unicodedata.category(c) in ("Cc", "Cf") and c not in "\u200c\u200d" else c


def normalized(line, language):
    cleaned = "".join(map(_character, unicodedata.normalize("NFC", line)))
    return _tools(language)[0].normalize(re.sub(r"(?<=\d)\xa0(?=\d)", " ", cleaned))


def moses_tokens(line, language):
    tokenizer = _tools(language)[1]
    return tokenizer.tokenize(normalized(line, language), aggressive_dash_splits=True, escape=True)
