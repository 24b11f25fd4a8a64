"""Reading paragraphs. The files in `documents/` are our own text, as LibreOffice saved it."""

import gzip
import io
import random
import textwrap
import unicodedata
import zipfile
import zlib
from pathlib import Path

import pypdf
import pytest

from cemat.pipeline.inputs.documents.formats import (
    UnreadableDocumentError,
    is_document,
    read_paragraphs,
)

FILES = Path(__file__).parent / "documents"
LEAFLET = [
    "Clean water",
    "The first office opened in 2019. It is well-known for its maps, which show every well and "
    "every spring in the district. Representatives of neighbouring communities have repeatedly "
    "recommended comprehensive investigations of underground reservoirs, notwithstanding "
    "considerable administrative difficulties that the Minister of Agriculture described in "
    "Parliament.",
    "Boil the water for three minutes, and let it cool in a covered pot.",
    "Keep it in the shade.",
    *("soap", "a clean bucket", "Source", "Advice", "River"),
    "Never drink from it after heavy rain.",
    "Ask our well-known staff for help.",
    "It had a staff of five.",
]
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def saved(name):
    return read_paragraphs((FILES / name).read_bytes(), name)


def read(text, name="a.txt"):
    return read_paragraphs(text.encode(), name)


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def docx(body, before=""):
    xml = f"{before}<w:document {WORD}><w:body>{body}</w:body></w:document>"
    return zipped({"word/document.xml": xml})


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def shown(text, x=50, y=700, size=10):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def column(lines, x=50, y=700):
    return "".join(shown(line, x, y - 12 * number) for number, line in enumerate(lines))


def pdf(*pages, encoding="/WinAnsiEncoding"):
    """A PDF in Helvetica with these content streams. `/I Do` draws a picture."""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding {encoding}>>",
        "<</Subtype/Image/Width 1/Height 1/BitsPerComponent 8/ColorSpace/DeviceGray/Length 1>>\n"
        "stream\nx\nendstream",
    ]
    for page in pages:
        packed = zlib.compress(page.encode("cp1252")).decode("latin-1")
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {len(objects) + 2} 0 R"
            "/Resources<</Font<</F 3 0 R>>/XObject<</I 4 0 R>>>>>>",
            f"<</Filter/FlateDecode/Length {len(packed)}>>\nstream\n{packed}\nendstream",
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + end).encode("latin-1")


def encrypted(password):
    writer = pypdf.PdfWriter(clone_from=FILES / "leaflet.pdf")
    writer.encrypt(password, "owner", permissions_flag=0xFFFFF0C4, algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def prose(seed, count=30):
    rng = random.Random(seed)
    words = [word.strip(".,") for word in LEAFLET[1].split()[6:] if "-" not in word]

    def sentence():
        return f"We {' '.join(rng.choices(words, k=rng.randint(4, 20)))} today."

    return [" ".join(sentence() for _ in range(rng.randint(1, 4))) for _ in range(count)]


def sentences(paragraphs):
    return [each for text in paragraphs for each in text.replace(". ", ".\n").split("\n")]


@pytest.mark.parametrize("suffix", ["fodt", "odt", "docx", "html", "pdf"])
def test_a_document_gives_the_same_paragraphs_in_every_format(suffix):
    assert saved(f"leaflet.{suffix}") == LEAFLET


def test_markdown_gives_them_too_without_its_front_matter_and_code():
    body = textwrap.fill(LEAFLET[1], 60).replace("2019.", "2019.[^a]")
    text = (
        f"---\ntitle: Water\n---\n# Clean *water*\n\n{body.replace('maps', '[maps](a.png)')}\n\n"
        f"[^a]: {LEAFLET[-1]}\n\n1. {LEAFLET[2]}\n2. {LEAFLET[3]}\n\n- soap\n- a clean `bucket`\n\n"
        f"```sh\nmake water\n```\n\n| Source | Advice |\n|-|-|\n| River | {LEAFLET[9]} |\n\n"
        f"<!-- Check. -->\n![A well](a.png)\n\n> {LEAFLET[10]}\n"
    )
    assert read(text, "a.md") == read(text.replace("\n", "\r\n"), "a.md") == LEAFLET


@pytest.mark.parametrize("suffix", ["odt", "docx"])
def test_tracked_changes_are_accepted_and_a_text_box_follows_its_paragraph(suffix):
    assert saved(f"changes.{suffix}") == ["Drink boiled water every day.", "Call us first."]


def test_words_fields_hidden_text_and_deleted_paragraph_ends():
    body = (
        f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('See pa')}<w:r><w:softHyphen/></w:r>"
        f"{run('ge ')}</w:p><w:p><w:r><w:instrText>PAGEREF a</w:instrText></w:r>{run('4')}"
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>secret</w:t></w:r>"
        f"<w:moveFrom>{run('moved')}</w:moveFrom><w:r><w:tab/></w:r>{run('ﬁrst.')}"
        f"<w:r><w:br/><w:br/></w:r>{run('Next')}</w:p>"
    )
    assert read_paragraphs(docx(body), "a.docx") == ["See page 4 first.", "Next"]


def test_a_word_file_with_a_paragraph_for_each_line_is_unwrapped():
    lines = [line for text in prose(0) for line in textwrap.wrap(text, 70)]
    content = docx("".join(f"<w:p>{run(line)}</w:p>" for line in lines))
    assert sentences(read_paragraphs(content, "a.docx")) == sentences(prose(0))


def test_html_is_read_without_scripts_navigation_and_note_marks():
    page = (
        "<title>Site</title><header><a>Home</a></header><nav>About</nav><script>a = '<p>b'</script>"
        "<div>Fish &amp;\n <b>ch</b>ips<sup><a href='#n'>[1]</a></sup> are<br>good<p hidden>No</p>"
        "<ul><li>One<li><ruby>水<rt>みず</rt></ruby>を\n飲む</ul></div>"
        "<footer>©  Us</footer></html>End"
    )
    assert read(page, "a.html") == ["Fish & chips are good", "One", "水を飲む", "End"]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [("windows-1251", "cp1251", "Вода"), ("ISO-8859-1", "cp1252", "“Café”"), ("x", "utf-16", "水")],
)
def test_html_is_read_in_the_encoding_that_it_declares(label, encoding, text):
    page = f'<meta http-equiv="Content-Type" content="text/html; charset={label}"><p>{text}'
    assert read_paragraphs(page.encode(encoding), "a.htm") == [text]


@pytest.mark.parametrize("seed", range(5))
def test_plain_text_is_read_however_its_lines_are_broken(seed):
    true, width = prose(seed), 45 + 15 * seed
    assert read("\n".join(true)) == read("\n\n".join(true)) == true
    assert read("\n".join(sentences(true))) == sentences(true)
    bare = [sentence.removesuffix(".") for sentence in sentences(true)]
    assert read("\n".join(bare)) == bare
    assert read("\n\n".join(textwrap.fill(text, width) for text in true)) == true
    assert read("\n".join(textwrap.fill(text, width, initial_indent="  ") for text in true)) == true
    for line_end in ("\n", "\n\n", "\r\n", "\r"):
        wrapped = line_end.join(line for text in true for line in textwrap.wrap(text, width))
        assert sentences(read(wrapped)) == sentences(true)


def test_text_is_the_same_however_it_was_saved():
    text = "Café au lait.\nThé vert.\n"
    true = text.splitlines()
    assert read("\ufeff" + unicodedata.normalize("NFD", text)) == true
    assert read_paragraphs(text.encode("utf-16"), "a.txt") == true
    assert read_paragraphs(gzip.compress(text.encode("cp1252")), "a.TXT.gz", "cp1252") == true


def test_a_hyphen_at_a_lines_end_is_judged_by_the_documents_own_words():
    text = (
        "Our co-op and its pre- and post-war inter-\nnational friends met at the old co-\n"
        "op to mend the roof and the pipes, pre-\nand post-flood, with some of the anti-\n"
        "Apartheid veterans and an interna\xad\ntional team of twenty-one engin-\neers."
    )
    assert read(text) == [
        "Our co-op and its pre- and post-war international friends met at the old co-op to mend "
        "the roof and the pipes, pre- and post-flood, with some of the anti-Apartheid veterans and "
        "an international team of twenty-one engineers."
    ]


def test_wrapped_chinese_gains_no_spaces():
    text = "大雨之后请不要喝河里的水，先把水烧开3分钟再喝。" * 6
    assert read(textwrap.fill(text, 18)) == [text]


def test_only_numbers_that_count_up_are_list_markers():
    text = "7. Oktober war es.\n1. Eins.\n2. Zwei.\n(a) Drei.\n(b) Vier.\n• Fünf.\n* * *\n— Ja."
    true = ["7. Oktober war es.", "Eins.", "Zwei.", "Drei.", "Vier.", "Fünf.", "— Ja."]
    assert read(text) == true
    assert read("1.Eins.\n2.Zwei.\nIV. Drei.\nV. Vier.") == true[1:5]


@pytest.mark.parametrize("seed", range(3))
def test_sentences_stay_whole_over_columns_and_pages_without_running_heads(seed):
    true = prose(seed, 14)
    lines = [line for text in true for line in textwrap.wrap(text, 48, initial_indent="   ")]
    pages = [
        shown(f"Annual report {number + 7}", y=770)
        + shown(f"- {number + 1} -", 290, 30)
        + "BT /F 40 Tf 0.7 0.7 -0.7 0.7 100 300 Tm (DRAFT) Tj ET\n"
        + column(lines[start : start + 12])
        + column(lines[start + 12 : start + 24], x=320)
        for number, start in enumerate(range(0, len(lines), 24))
    ]
    assert sentences(read_paragraphs(pdf(*pages), "a.pdf")) == sentences(true)


def test_a_footnote_that_runs_over_a_page_stays_whole_and_out_of_the_sentence():
    lines = textwrap.wrap(LEAFLET[1], 80)
    first = f"BT /F 10 Tf 50 712 Td (Water) Tj /F 6 Tf 4 Ts (1) Tj 0 Ts ET\n{column(lines[:2])}"
    pages = (
        first + shown("1 This note goes", y=90, size=8),
        column(lines[2:]) + shown("on here.", y=90, size=8),
    )
    assert read_paragraphs(pdf(*pages), "a.pdf") == ["Water", LEAFLET[1], "This note goes on here."]


def test_pdfs_in_other_scripts_come_out_in_logical_order():
    assert saved("arabic.pdf")[1:] == [
        "افتُتح المكتب الأول في عام 2019 (في الشمال)، وهو يعمل حاليًا مع Water Aid على فحص 12.5 "
        "ألف بئر في كل القرى القريبة من النهر.",
        "אין לשתות מים מהנהר אחרי גשם.",
    ]
    assert saved("hindi.pdf")[1:] == [
        "पीने का पानी किसी साफ़ बर्तन में रखें, और बच्चों की चिंता करें क्योंकि नदी का पानी "
        "बारिश के बाद गंदा हो जाता है।"
    ]
    assert saved("asian.pdf")[1:] == [
        "大雨の後は川の水を飲まないでください。水は3分間沸かしてから、ふたのある鍋で冷ましてください。",
        "โปรดต้มน้ำก่อนดื่มทุกครั้งและเก็บน้ำไว้ในภาชนะที่สะอาดและมีฝาปิดเพื่อป้องกันแมลงและฝุ่น",
    ]


def test_a_pdf_that_is_only_restricted_is_read():
    assert read_paragraphs(encrypted(""), "a.pdf") == LEAFLET


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
PRIVATE = f"<</Differences[97 {' '.join(f'/uniE0{n:02}' for n in range(26))}]>>"
BURMESE = PRIVATE.replace("uniE0", "uni10")
UNREADABLE = {
    "scan.pdf": ("scan", lambda: pdf("/I Do")),
    "stamped.pdf": ("scan", lambda: pdf(*(f"/I Do {shown(f'Page {n}')}" for n in range(3)))),
    "private.pdf": ("garbled", lambda: pdf(shown(LEAFLET[2]), encoding=PRIVATE)),
    "burmese.pdf": ("garbled", lambda: pdf(shown(LEAFLET[2]), encoding=BURMESE)),
    "signs.pdf": ("garbled", lambda: pdf(shown('!"#$% &*+#! ' * 8))),
    "password.pdf": ("locked", lambda: encrypted("secret")),
    "password.docx": ("locked", lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16")),
    "password.odt": (
        "locked",
        lambda: zipped({"META-INF/manifest.xml": "<m><e><encryption-data/></e></m>"}),
    ),
    "cut.pdf": ("damaged", lambda: (FILES / "leaflet.pdf").read_bytes()[:300]),
    "cut.docx": ("damaged", lambda: (FILES / "leaflet.docx").read_bytes()[:3_000]),
    "cut.txt.gz": ("damaged", lambda: gzip.compress(b"Some text.")[:-9]),
    "laughs.docx": (
        "damaged",
        lambda: docx(run("&e9;"), f'<!DOCTYPE d [<!ENTITY e0 "ha">{LAUGHS}]>'),
    ),
    "bomb.docx": ("too_large", lambda: docx("<w:p/>" * 2_000_000)),
    "bomb.txt.gz": ("too_large", lambda: gzip.compress(b"a" * 12_000_000)),
    "bomb.pdf": ("too_large", lambda: pdf("q Q " * 3_000_000)),
    "deep.html": ("too_large", lambda: b"<div>" * 5_000 + b"Text"),
    "old.doc": ("unsupported", lambda: b"\xd0\xcf\x11\xe0"),
    "rtf.docx": ("unsupported", lambda: rb"{\rtf1 Text}"),
    "pdf.txt": ("unsupported", lambda: pdf(shown("Text"))),
    "latin.txt": ("encoding", lambda: "Café".encode("latin-1")),
    "wide.txt": ("encoding", lambda: "Some text".encode("utf-16-le")),
    "blank.docx": ("empty", lambda: docx("<w:p/>")),
    "blank.html": ("empty", lambda: b" "),
    "nothing.pdf": ("empty", bytes),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_is_named_with_its_reason(name):
    reason, make = UNREADABLE[name]
    with pytest.raises(UnreadableDocumentError, match=f"^{name}:") as caught:
        read_paragraphs(make(), name)
    assert caught.value.reason == reason


@pytest.mark.parametrize("suffix", ["odt", "docx", "html", "pdf"])
def test_random_damage_raises_no_other_error(suffix):
    rng, content = random.Random(0), (FILES / f"leaflet.{suffix}").read_bytes()
    for _ in range(15):
        place = rng.randrange(len(content))
        damaged = content[:place] + rng.randbytes(3) + content[place + rng.choice((3, 500)) :]
        try:
            paragraphs = read_paragraphs(damaged, f"a.{suffix}")
        except UnreadableDocumentError:
            continue
        assert all(text and text == " ".join(text.split()) for text in paragraphs)


def test_which_files_of_a_folder_are_documents():
    documents = ["a.docx", "b/A.PDF", "a.txt.gz", "a.doc", "a.rtf", "speech.zu", "a.md"]
    others = ["a.png", ".DS_Store", "b/~$a.docx", ".~lock.a.odt#", "b/._a.pdf", "Thumbs.db", "a.sh"]
    assert list(filter(is_document, documents + others)) == documents
