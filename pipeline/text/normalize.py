"""What happens to a line before it is cut into words."""

import re
import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from sacremoses import MosesPunctNormalizer

_CONTROLS = r"\x00-\x1f\x7f-\x9f"
# Unicode 15's format characters less the two joiners, the soft hyphen and the zero-width space.
# They are listed so that tokens do not depend on the Unicode version that Python was built with.
_FORMATS = (
    r"\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u180e\u200e\u200f\u202a-\u202e"
    r"\u2060-\u2064\u2066-\u206f\ufeff\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0001\U000e0020-\U000e007f"
)
_CONTROL = re.compile(f"[{_CONTROLS}]")
_CONTROL_OR_FORMAT = re.compile(f"[{_CONTROLS}{_FORMATS}]")
_ROMANIAN = str.maketrans("șşțţăâîȘŞȚŢĂÂÎ", "ssttaaiSSTTAAI")


def clean_raw(line: str) -> str:
    """NFC, then control characters become spaces. Soft hyphens and zero-width spaces go."""
    line = unicodedata.normalize("NFC", line)
    if line.isprintable():
        return line
    return _CONTROL_OR_FORMAT.sub(" ", line).replace("\xad", "").replace("\u200b", "")


def clean_tokenized(line: str) -> str:
    """NFC, and spaces for tabs and the like. Anything else may be part of the user's tokens."""
    line = unicodedata.normalize("NFC", line)
    return line if line.isprintable() else _CONTROL.sub(" ", line)


def strip_diacritics(line: str) -> str:
    """The paper's treatment of Romanian."""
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
    is_plain = not re.search(r"[\\.^$*+?{}\[\]|()]", pattern)
    return pattern if is_plain else _NEEDS.get(pattern, "")


def punctuation_normalizer(language: str) -> Callable[[list[str]], list[str]]:
    """sacremoses' normalizer for many lines, skipping each rule whose text is not in a line."""
    rules = [
        (_needed_text(pattern), re.compile(pattern), replacement)
        for pattern, replacement in MosesPunctNormalizer(language).substitutions
    ]
    any_needed = "|".join(rf"\Q{needed}\E" for needed, _, _ in rules)

    def apply_rules(line: str) -> str:
        for needed, pattern, replacement in rules:
            if needed in line:
                line = pattern.sub(replacement, line)
        return line

    def normalize(lines: list[str]) -> list[str]:
        hits = pc.match_substring_regex(pa.array(lines, pa.string()), any_needed).to_pylist()
        return [(apply_rules(x) if hit else x).strip() for x, hit in zip(lines, hits, strict=True)]

    return normalize
