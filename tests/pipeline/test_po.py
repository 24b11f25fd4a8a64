"""gettext's catalogues."""

import gettext
import random
import shutil

import pytest

from cemat.common.errors import CematError
from cemat.pipeline.inputs.po import without_accelerators
from tests.helpers import column, prepare, run, sentences, stats, succeeded, write
from tests.pipeline.test_tables import read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DOG = 'msgid "dog"\nmsgstr "Hund"\n'
ENTRIES = r"""
#. A note
#: a.c:1
msgctxt "verb"
msgid "_Open"
msgstr "Ö_ffnen"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] "%d Dateien"

msgid ""
"Say \"yes\",\n"
"  or n"
"o.\n"
msgstr "Sag „ja“\toder\nnein.\n"

#, fuzzy, c-format
#| msgid "Cat"
msgid "Cats"
msgstr "Katze"

#a comment without a space
msgid "Bird"
msgstr ""

msgid "translator-credits"
msgstr "Anna Alt"

#~ msgid "Old"
#~ msgstr "Alt"
"""
PAIRS = [
    ("Open", "Öffnen"),
    ("%d file", "%d Datei"),
    ("%d files", "%d Dateien"),
    ('Say "yes", or no.', "Sag „ja“ oder nein."),
]


def po(entries, language="de", charset="UTF-8", more=""):
    fields = f"Language: {language}", f"Content-Type: text/plain; charset={charset}", more
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + entries


def test_translated_entries_are_rows_and_the_others_are_counted(tmp_path):
    lines = write(tmp_path / "c.po", po(ENTRIES)).read_text().split("\n")
    succeeded(prepare(tmp_path, [{"name": "c", "po": "c.po", "languages": ["en", "de"]}]))
    shards = tmp_path / "shards"
    assert sorted(zip(column(shards, "tgt_text"), column(shards, "src_text"), strict=True)) == (
        sorted(PAIRS)
    )
    assert sorted(lines[line - 1] for line in column(shards, "line")) == [
        'msgid ""', 'msgid "%d file"', 'msgid "%d file"', 'msgid "_Open"',
    ]  # fmt: skip
    assert stats(shards)["dropped"] == {"fuzzy": 1, "untranslated": 1, "obsolete": 1, "credits": 1}


@pytest.mark.parametrize(
    ("charset", "encoding", "keys"),
    [
        ("CP1252", "cp1252", {}),
        ("CHARSET", "utf-8", {}),
        ("CP1252", "utf-8-sig", {}),
        ("UTF-8", "utf-16", {"encoding": "utf-16"}),
    ],
)
def test_the_declared_encoding_is_used(tmp_path, charset, encoding, keys):
    content = po(ENTRIES, charset=charset).replace("\n", "\r\n").encode(encoding)
    assert read(tmp_path, "c.po", content, **keys) == PAIRS


@pytest.mark.parametrize(
    ("name", "stated", "code", "keys"),
    [
        ("app.po", "de_AT", "de", {}),
        ("c.po", "sr@latin", "sr", {}),
        ("c.po", "nb_NO", "no", {}),
        ("c.po", "qaa", "qaa", {}),
        ("en-de.po", "de", "de", {}),
        ("app.de.po", "", "de", {}),
        ("de/LC_MESSAGES/app.po", "", "de", {}),
        ("de.po", "en", "de", {"msgstr": "de"}),
    ],
)
def test_the_order_of_the_languages_does_not_matter(tmp_path, name, stated, code, keys):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    assert read(tmp_path, name, po(DOG, stated), ("en", code), **keys) == [("dog", "Hund")]
    assert read(tmp_path, name, po(DOG, stated), (code, "en"), **keys) == [("Hund", "dog")]


def test_msgid_need_not_be_english_and_one_side_can_be_taken(tmp_path):
    assert read(tmp_path, "c.po", po('msgid "Hund"\nmsgstr "dog"', "en")) == [("dog", "Hund")]
    assert read(tmp_path, "c.po", po(DOG), ["de"]) == [("Hund",)]
    assert read(tmp_path, "c.po", po(DOG), ["en"]) == [("dog",)]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("app.po", po(DOG, ""), "does not say which language"),
        ("c.po", po(DOG, "fr"), "into 'fr'"),
        ("c.po", po(DOG, more="X-Source-Language: es"), "translates 'es'"),
        ("de.po", po(DOG, "en_US"), "its header says 'en_US'"),
        ("c.po", po(DOG)[:-3], "c.po:7: expected a string"),
        ("c.po", po('msgstr "a"\n'), "line 6"),
        ("c.po", po(DOG, charset="rot13"), "'rot13', is unknown"),
        ("c.po", po(ENTRIES).encode("cp1252"), "c.po:11: not valid UTF-8"),
        ("c.po", po(DOG, more="Plural-Forms: nplurals=2; plural=exit(1);"), "Plural-Forms"),
        ("c.po", b"\xde\x12\x04\x95\0\0\0\0", "msgunfmt"),
        ("c.po", "", "has no entries"),
        ("c.txt", po(DOG), "under `po:`"),
    ],
)
def test_a_doubtful_or_broken_file_is_refused(tmp_path, name, content, said):
    with pytest.raises(CematError, match=said):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("Save _As…", "另存为(_A)…"), ("Save As…", "另存为…")),
        (("E&xit", "Beenden"), ("Exit", "Beenden")),
        (("_Format", "_Formatieren"), ("Format", "Formatieren")),
        (("Bad sh_link", "sh_link falsch"), None),
        (("Give a FILE_NAME", "Gib DATEI_NAME an"), None),
        (("table_name", "Tabellen_name"), None),
        (("Cut & paste", "Ausschneiden & einfügen"), None),
        (("Cut &amp; paste", "Ausschneiden und einfügen"), None),
    ],
)
def test_only_the_keys_of_menus_are_removed(given, expected):
    assert without_accelerators(*given) == (expected or given)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
@pytest.mark.parametrize(
    ("forms", "rule"),
    [(1, "0"), (2, "n > 1"), (6, "n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n<=10 ? 3 : n<100 ? 4 : 5")],
)
def test_the_rows_are_what_a_program_would_show(tmp_path, forms, rule):
    rng, words, entries, asked = random.Random(forms), iter(sentences(900, words=20)), [], []
    for _ in range(60):
        one, many = next(words) + ' "\\ é', next(words)
        escaped = one.replace("\\", "\\\\").replace('"', '\\"')
        entries += ["#, fuzzy"] * (rng.random() < 0.2) + ['msgctxt "c"', f'msgid "{escaped}"']
        if rng.random() < 0.5:
            entries += [f'msgstr "{rng.choice(["", next(words), next(words)])}"']
            asked += [(one, one, 1)]
        else:
            entries += [f'msgid_plural "{many}"']
            entries += [f'msgstr[{form}] "{next(words)}"' for form in range(forms)]
            asked += [(one, many, 1)] * (forms > 1) + [(one, many, 5)]
    header = f"Plural-Forms: nplurals={forms}; plural={rule};"
    source = write(tmp_path / "in.po", po("\n".join(entries), more=header))
    run("msgcat", "--width=30", source, "-o", tmp_path / "wrapped.po")
    run("msgfmt", source, "-o", tmp_path / "c.mo")
    with (tmp_path / "c.mo").open("rb") as file:
        program = gettext.GNUTranslations(file)
    shown = [
        (one, program.pgettext("c", one))
        if one == many
        else ((one if n == 1 else many), program.npgettext("c", one, many, n))
        for one, many, n in asked
    ]
    rows = read(tmp_path, "c.po", (tmp_path / "wrapped.po").read_bytes())
    assert len(rows) > 30
    assert rows == [(msgid, msgstr) for msgid, msgstr in shown if msgid != msgstr]
