"""Normalizing lines before they are cut into words."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from cemat.schemas.escapes import ESCAPES
from cemat.text.words import PIECE_BREAK, strings

Normalizer = Callable[[pa.StringArray], pa.StringArray]
# A pattern, and the change to make in the lines that match it.
_Step = tuple[str, Callable[[str], str]]

# No cleaning changes a line of printable Latin text alone, so Python need not see it.
NOT_PLAIN = r"[^\x20-\x7e\xa1-\xac\xae-\x{2ff}]"
_CONTROLS = r"\x00-\x1f\x7f-\x9f"
# Unicode 15's format characters less the two joiners, the soft hyphen and the zero-width space.
# They are listed so that tokens do not depend on the Unicode version that Python was built with.
_FORMATS = (
    r"\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u180e\u200e\u200f\u202a-\u202e"
    r"\u2060-\u2064\u2066-\u206f\ufeff\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0001\U000e0020-\U000e007f"
)
_CONTROL = re.compile(f"[{_CONTROLS}]")
UNPRINTED = re.compile(f"[{_CONTROLS}{_FORMATS}]")
_ASCII_CONTROL = re.compile(r"[\x00-\x1f]")
_DIGIT_GROUP = re.compile(r"(?<=\d)\xa0(?=\d)")
ROMANIAN = "șşțţăâîȘŞȚŢĂÂÎ", "ssttaaiSSTTAAI"
_ROMANIAN = str.maketrans(*ROMANIAN)


def clean_raw(line: str) -> str:
    """Apply NFC to a raw line, and turn control and format characters into spaces.

    Soft hyphens and zero-width spaces are removed.
    """
    line = unicodedata.normalize("NFC", line)
    if line.isprintable():
        return line
    return UNPRINTED.sub(" ", line).replace("\xad", "").replace("\u200b", "")


def clean_tokenized(line: str) -> str:
    """Apply NFC to a tokenized line, and turn control characters, such as tabs, into spaces.

    Anything else may be part of the user's tokens.
    """
    line = unicodedata.normalize("NFC", line)
    return line if line.isprintable() else _CONTROL.sub(" ", line)


def mark_pieces(line: str) -> str:
    """Replace the `@@ ` marks in a line of BPE text with `PIECE_BREAK`.

    NFC is not applied, since it could spoil a piece.
    """
    line = _ASCII_CONTROL.sub(" ", f" {line}").rstrip(" ").replace("@@ ", PIECE_BREAK)
    return line.replace(f" {PIECE_BREAK}", " @@ ")[1:]


def unescape(lines: pa.StringArray) -> pa.StringArray:
    """Undo Moses' escapes in tokenized or BPE lines, and join the pieces of each word."""
    for escape, character in ({PIECE_BREAK: ""} | ESCAPES).items():
        lines = pc.replace_substring(lines, escape, character)
    return lines


def change_matching(
    lines: pa.StringArray, pattern: str, change: Callable[[str], str]
) -> pa.StringArray:
    """Apply `change` to the lines that match `pattern`, and leave the others as they are.

    This saves time where `change` is known to leave the other lines alone.
    """
    matches = pc.match_substring_regex(lines, pattern)
    changed = pa.array(map(change, strings(lines.filter(matches))), pa.string())
    return pc.replace_with_mask(lines, matches, changed)


def normalize_bpe(lines: pa.StringArray) -> pa.StringArray:
    """Normalize lines of BPE text, with `mark_pieces`."""
    return pa.array(map(mark_pieces, strings(lines)), pa.string())


def keep_numbers(line: str) -> str:
    """Put a plain space for a no-break one between digits, where Moses would put a decimal mark."""
    return _DIGIT_GROUP.sub(" ", line)


def strip_diacritics(line: str) -> str:
    """Remove Romanian's diacritics, as the paper does."""
    return line.translate(_ROMANIAN)


# For each of sacremoses' rules that is not plain text: text without which it changes nothing.
_NEEDS = {
    r"\r": "\r",
    r"\(": "(",
    r"\)": ")",
    r" +": "  ",
    r"\) ([.!:?;,])": ") ",
    r"\( ": "( ",
    r" \)": " )",
    r"(\d) %": " %",
    "([a-zA-Z])‘([a-zA-Z])": "‘",
    "([a-zA-Z])’([a-zA-Z])": "’",
    "\xa0\\?": "\xa0?",
    "\xa0\\!": "\xa0!",
    r'"([,.]+)': '"',
    r'(\.+)"(\s*[^<])': '."',
    "(\\d)\xa0(\\d)": "\xa0",
}


def _needed_text(pattern: str) -> str:
    """Return text that a line must hold for this rule to change it, or "" if none is known."""
    is_plain = not re.search(r"[\\.^$*+?{}\[\]|()]", pattern)
    return pattern if is_plain else _NEEDS.get(pattern, "")


def _moses_steps(language: str) -> list[_Step]:
    """List the steps for raw text: `clean_raw`, `keep_numbers`, then sacremoses' punctuation rules.

    A rule is skipped for a line that lacks the text that it needs.
    """
    from sacremoses import MosesPunctNormalizer

    moses = MosesPunctNormalizer(language)
    rules = [(_needed_text(rule), re.compile(rule), result) for rule, result in moses.substitutions]

    def apply_rules(line: str) -> str:
        for needed, pattern, replacement in rules:
            if needed in line:
                line = pattern.sub(replacement, line)
        return line.strip()

    triggers = "|".join(["^[ \\p{Z}]|[ \\p{Z}]$", *(rf"\Q{needed}\E" for needed, _, _ in rules)])
    return [(NOT_PLAIN, clean_raw), ("\xa0", keep_numbers), (triggers, apply_rules)]


@lru_cache(maxsize=256)
def load_normalizer(language: str, is_raw: bool, strips_diacritics: bool) -> Normalizer:
    """Load the function that normalizes a language's raw, or else tokenized, lines."""
    steps = _moses_steps(language) if is_raw else [(NOT_PLAIN, clean_tokenized)]
    if strips_diacritics:
        steps.append(("", strip_diacritics))

    def normalize(lines: pa.StringArray) -> pa.StringArray:
        for pattern, change in steps:
            lines = change_matching(lines, pattern, change)
        return lines

    return normalize
