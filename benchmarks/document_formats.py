"""How many sentences come back exactly from documents that LibreOffice saved.

NTREX is set as a document with headings, a running head, page numbers and footnotes, in one
column and in two. The baseline is pdfminer's own paragraphs of the PDF in one column.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from pdfminer.high_level import extract_text

from cemat.pipeline.inputs.documents.formats import UnreadableDocumentError, read_paragraphs
from cemat.text.sentences import split_sentences
from harness import data_folder, lines

LANGUAGES = "en", "de", "fi", "ru", "el", "vi", "ko", "zh", "ja", "ar", "he", "hi", "my"
FORMATS = "docx", "odt", "html", "pdf", "columns.pdf", "txt"
NAMESPACES = {
    **{name: name for name in ("office", "style", "text")},
    "fo": "xsl-fo-compatible",
}


def flat_odt(paragraphs: Sequence[str], language: str, columns: int) -> str:
    """Every tenth paragraph is a heading, and every seventh is a footnote to the one before."""
    body: list[str] = []
    for number, paragraph in enumerate(map(escape, paragraphs)):
        if number % 10 == 0:
            body.append(f'<text:h text:style-name="Title">{paragraph}</text:h>')
        elif number % 7 == 0 and number % 10 > 1:
            body[-1] = body[-1].removesuffix("</text:p>") + (
                f'<text:note text:id="n{number}" text:note-class="footnote"><text:note-citation/>'
                f'<text:note-body><text:p text:style-name="Note">{paragraph}</text:p>'
                "</text:note-body></text:note></text:p>"
            )
        else:
            body.append(f'<text:p text:style-name="Body">{paragraph}</text:p>')
    declared = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in NAMESPACES.items()
    )
    direction = "rl-tb" if language in ("ar", "he") else "lr-tb"
    western = "en" if language in ("zh", "ja", "ko") else language
    start = "end" if direction == "rl-tb" else "start"
    spacing = (
        'fo:text-align="justify" fo:text-indent="5mm"'
        if columns > 1
        else f'fo:text-align="{start}" fo:margin-bottom="2mm"'
    )

    def style(name: str, size: int, layout: str) -> str:
        sizes = "fo:font-size", "style:font-size-asian", "style:font-size-complex"
        font = " ".join(f'{key}="{size}pt"' for key in sizes)
        return (
            f'<style:style style:name="{name}" style:family="paragraph">'
            f'<style:paragraph-properties style:writing-mode="{direction}" {layout}/>'
            f'<style:text-properties {font} fo:language="{western}" fo:hyphenate="true"/>'
            "</style:style>"
        )

    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {declared} office:mimetype="application/vnd.oasis.opendocument.text">
<office:styles>{style("Title", 15, f'fo:text-align="{start}"')}{style("Body", 11, spacing)}
{style("Note", 9, f'fo:text-align="{start}"')}
<style:style style:name="Mark" style:family="text">
<style:text-properties style:text-position="super 58%"/></style:style>
<text:notes-configuration text:note-class="footnote" text:citation-body-style-name="Mark"
 style:num-format="1"/></office:styles>
<office:automatic-styles><style:page-layout style:name="Page">
<style:page-layout-properties fo:page-width="21cm" fo:page-height="29.7cm" fo:margin="2cm"
 style:writing-mode="{direction}"><style:columns fo:column-count="{columns}" fo:column-gap="8mm"/>
</style:page-layout-properties></style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="Page">
<style:header><text:p>News of the year 2019</text:p></style:header>
<style:footer><text:p>Page <text:page-number text:select-page="current"/></text:p></style:footer>
</style:master-page></office:master-styles>
<office:body><office:text>{"".join(body)}</office:text></office:body></office:document>"""


def paragraphs_of(rows: Sequence[str], language: str) -> list[str]:
    """Join the rows in groups of one to four."""
    space, paragraphs, start = "" if language in ("zh", "ja") else " ", [], 0
    while start < len(rows):
        count = 1 if len(paragraphs) % 10 == 0 else 1 + len(paragraphs) % 4
        paragraphs.append(" ".join(space.join(rows[start : start + count]).split()))
        start += count
    return paragraphs


def save_documents(texts: dict[str, list[str]], folder: Path) -> None:
    for language, paragraphs in texts.items():
        for name, columns in ((language, 1), (f"{language}.columns", 2)):
            (folder / f"{name}.fodt").write_text(flat_odt(paragraphs, language, columns), "utf-8")
        wrapped = (
            textwrap.fill(each, 36 if language in ("zh", "ja") else 72) for each in paragraphs
        )
        (folder / f"{language}.txt").write_text("\n".join(wrapped), "utf-8")
    for suffix in ("docx", "odt", "html", "pdf"):
        names = [*texts, *(f"{language}.columns" for language in texts if suffix == "pdf")]
        if missing := [f"{n}.fodt" for n in names if not (folder / f"{n}.{suffix}").exists()]:
            profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
            command = ["soffice", profile, "--headless", "--convert-to", suffix, *missing]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)


def sentences_of(paragraphs: Sequence[str], language: str) -> Counter[str]:
    composed = (unicodedata.normalize("NFC", paragraph) for paragraph in paragraphs)
    return Counter(s for paragraph in composed for s in split_sentences(paragraph, language))


def pdfminer_paragraphs(content: bytes) -> list[str]:
    return [" ".join(box.split()) for box in extract_text(io.BytesIO(content)).split("\n\n")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=LANGUAGES)
    parser.add_argument("--start", type=int, default=1_000, help="the first of 300 lines")
    parser.add_argument("--keep", type=Path, help="a folder for the documents")
    options = parser.parse_args()
    data = data_folder("ntrex")
    if not shutil.which("soffice"):
        sys.exit("This needs LibreOffice's soffice, and fonts for the languages.")
    texts = {
        code: paragraphs_of(
            lines(data / f"ntrex/newstest2019.{code}.gz")[options.start :][:300], code
        )
        for code in options.languages
    }
    seconds = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        save_documents(texts, folder.resolve())
        print("".join(f"{name:>12}" for name in ("% exact", *FORMATS, "pdfminer")))
        for code, paragraphs in texts.items():
            true, cells = sentences_of(paragraphs, code), [code]
            for suffix in (*FORMATS, None):
                path, began = folder / f"{code}.{suffix or 'pdf'}", time.process_time()
                try:
                    content = path.read_bytes()
                    read = (
                        read_paragraphs(content, path.name)
                        if suffix
                        else pdfminer_paragraphs(content)
                    )
                    seconds[suffix or "lines"] += time.process_time() - began
                    cells.append(
                        f"{100 * (true & sentences_of(read, code)).total() / true.total():.1f}"
                    )
                except UnreadableDocumentError as error:
                    cells.append(error.reason)
            print("".join(f"{cell:>12}" for cell in cells))
    print(f"{'CPU-s':>12}" + "".join(f"{seconds[name]:12.2f}" for name in (*FORMATS, "lines")))


if __name__ == "__main__":
    main()
