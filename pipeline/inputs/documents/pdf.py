"""PDFs that have a text layer."""

from collections.abc import Sequence

import regex

from cemat.pipeline.inputs.documents.layout import Page, paragraphs_on, without_running_heads
from cemat.pipeline.inputs.documents.pdf_glyphs import UNKNOWN, drawn_pages
from cemat.pipeline.inputs.documents.pdf_lines import RIGHT_TO_LEFT, lines_of
from cemat.pipeline.inputs.documents.unreadable import UnreadableDocumentError, explaining_damage

# A page with a picture and fewer letters than this is a scan, with at most a stamp on it.
_STAMP_LETTERS = 40
# Glyphs with no character, and vowel signs that begin a word because they are drawn there.
_UNMAPPED = regex.compile(rf"[{UNKNOWN}\p{{Co}}\x00-\x08\x0e-\x1f\x80-\x9f]|(?<=\s)\p{{Mc}}")
_LEADERS_AND_SPACES = regex.compile(r"([._…·-])(?: ?\1){3,}|\s+|(?<=^|\s)[\uf000-\uf0ff](?=\s)")
# Burmese signs are drawn out of order, and most of them mid-word, where that cannot be seen.
_BURMESE = regex.compile(r"\p{Myanmar}")
_SIGN = regex.compile(r"[!-&(-+/:-@\[-`{-~]")
_OPENING, _CLOSING = (regex.compile(rf"\s{bracket}\w") for bracket in (r"[(\[]", r"[)\]]"))
_MIRRORED = str.maketrans("()[]{}«»", ")(][}{»«")


def _is_garbled(text: str) -> bool:
    """Say whether a text layer holds the fonts' own codes in place of characters."""
    text = _LEADERS_AND_SPACES.sub(" ", text)
    unmapped = len(_UNMAPPED.findall(text)) + len(_BURMESE.findall(text))
    length = len(text) - text.count(" ")
    return unmapped > 2 + length / 50 or len(_SIGN.findall(text)) > 10 + length / 4


def _with_brackets_turned(paragraphs: Sequence[str]) -> list[str]:
    """Turn the brackets of right-to-left text, if the file gives them by their look."""
    turnable = "\n".join(text for text in paragraphs if RIGHT_TO_LEFT.search(text))
    if len(_CLOSING.findall(turnable)) <= len(_OPENING.findall(turnable)):
        return list(paragraphs)
    return [
        text.translate(_MIRRORED) if RIGHT_TO_LEFT.search(text) else text for text in paragraphs
    ]


def _letters(page: Page) -> int:
    return sum(character.isalpha() for line in page for character in line.text)


def read(content: bytes, name: str, encoding: str) -> list[str]:
    with explaining_damage(name, "a PDF"):
        drawn = [(lines_of(page.glyphs), page.has_picture) for page in drawn_pages(content, name)]
        if not drawn:
            raise ValueError("no page was found")
    pages = without_running_heads([lines for lines, _ in drawn])
    remedy = "Run OCR on it, as with `ocrmypdf --force-ocr`, or use the file that it was made from."
    if _is_garbled("\n".join(line.text for page in pages for line in page)):
        raise UnreadableDocumentError(
            f"{name}: its text layer is not readable text. {remedy}", "garbled"
        )
    # A scan may have a cover sheet with text.
    text_pages = sum(_letters(page) >= _STAMP_LETTERS for page in pages)
    if 10 * text_pages < sum(has_picture for _, has_picture in drawn):
        raise UnreadableDocumentError(f"{name}: is a scan, with no text layer. {remedy}", "scan")
    return _with_brackets_turned(paragraphs_on(pages))
