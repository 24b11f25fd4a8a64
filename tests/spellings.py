"""One small corpus in every input format, as Windows, Macs and spreadsheets save it.

A spelling holds if it gives exactly the corpus's pairs, or if it is refused by a message that names
its cause. Recipes, training configs and word lists are tried in the same way.
"""

import codecs
import csv
import gzip
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from cemat.common.errors import CematError
from cemat.pipeline.assets import RecipeAssets
from cemat.pipeline.inputs.files import read_rows
from cemat.pipeline.recipe import load_recipe
from cemat.pipeline.work.word_lists import read_dictionary
from cemat.trainer.presets import resolve_config

PAIRS = [
    ("Yes, sir; the café is open.", "Ja, mein Herr; das Café ist geöffnet."),
    ('She said "stop" twice.', "Sie sagte zweimal „Halt“."),
    ("R&D is <big>.", "F&E ist groß."),
    ("No", "Nein"),
    ("It costs 3.50 euros.", "Es kostet 3,50 Euro."),
]
WORDS = [("dog", "Hund"), ("ice cream", "Eis"), ("door", "Tür"), ("big", "groß")]
# The labels of English and of German.
LABELS = [
    *[("en", "de"), ("EN", "DE"), ("eng", "deu"), ("en-US", "de-DE"), ("eng_Latn", "deu_Latn")],
    *[("English", "German"), ("Englisch", "Deutsch"), ("text_en", "text_de"), ("enText", "deText")],
    *[("Source (English)", "Target (German)"), ("English sentence", "German translation")],
]
Table = list[list[str]]
Pairs = list[tuple[str, str]]


class Saving(NamedTuple):
    """A way to save text, the keys that it needs, and a phrase of its refusal, if any."""

    save: Callable[[str], bytes]
    keys: dict[str, str] = {}  # noqa: RUF012
    refusal: str = ""


def _crlf(text: str) -> str:
    return text.replace("\n", "\r\n")


SAVINGS = {
    "Unix": Saving(str.encode),
    "Windows": Saving(lambda t: _crlf(t).encode()),
    "Windows with a BOM": Saving(lambda t: _crlf(t).encode("utf-8-sig")),
    "no last line end": Saving(lambda t: t.rstrip("\n").encode()),
    "blank lines at the end": Saving(lambda t: f"{t}\n\n".encode()),
    "macOS, NFD": Saving(lambda t: unicodedata.normalize("NFD", t).encode()),
    "UTF-16, declared": Saving(lambda t: _crlf(t).encode("utf-16"), {"encoding": "utf-16"}),
    "cp1252, declared": Saving(lambda t: _crlf(t).encode("cp1252"), {"encoding": "cp1252"}),
    "Mac Roman, declared": Saving(lambda t: t.encode("mac-roman"), {"encoding": "mac-roman"}),
    "UTF-16, undeclared": Saving(lambda t: _crlf(t).encode("utf-16"), refusal="UTF-16"),
    "cp1252, undeclared": Saving(lambda t: _crlf(t).encode("cp1252"), refusal="(?i)utf-8"),
    "old Mac line ends": Saving(lambda t: t.replace("\n", "\r").encode(), refusal="in CR"),
}


class Spelling(NamedTuple):
    """The files of one spelling, by name."""

    format: str
    name: str
    files: dict[str, bytes]
    keys: dict[str, Any] = {}  # noqa: RUF012
    refusal: str = ""


def tables(pairs: Pairs) -> Iterator[tuple[str, Table]]:
    """Yield the pairs under each kind of header, with German first wherever a header says so."""
    turned = [[de, en] for en, de in pairs]
    yield "no header", [list(pair) for pair in pairs]
    yield "source and target", [["Source", "Target"], *map(list, pairs)]
    yield "German and its translation", [["German", "Translation"], *turned]
    yield from ((f"{de}, {en}", [[de, en], *turned]) for en, de in LABELS)
    yield "a title", [["My English-German corpus"], [], ["de", "en"], *turned]
    yield "a padded title", [["Corpus", ""], ["", ""], ["Made:", "2024"], ["de", "en"], *turned]
    yield "blank rows", [[], [], ["de", "en"], *turned]
    yield "a title and no header", [["My corpus"], [], *map(list, pairs)]
    yield "a repeated header", [["de", "en"], *turned[:2], ["de", "en"], *turned[2:]]
    yield "an empty last column", [[*row, ""] for row in (["de", "en"], *turned)]
    numbered = ([str(n), *row, "ok"] for n, row in enumerate(turned))
    yield "more columns", [["id", "German", "English", "Comment (en)"], *numbered]


def delimited(table: Table, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(table)
    return text.getvalue()


def workbook(*sheets: Table, corner: tuple[int, int] = (0, 0)) -> bytes:
    book = openpyxl.Workbook()
    for number, table in enumerate(sheets):
        sheet = book.create_sheet(f"Part {number}", number)
        for i, row in enumerate(table, 1 + corner[0]):
            for j, text in enumerate(row, 1 + corner[1]):
                sheet.cell(i, j, text or None)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(rows: list[dict[str, Any]], **settings: Any) -> bytes:
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **settings)
    return file.getvalue()


def zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def xml_bodies(pairs: Pairs, en: str, de: str) -> dict[str, str]:
    """Return the pairs in each XML format that has both sides in a file, by its suffix."""

    def each(template: str) -> str:
        rows = (template.format(n, *map(escape, pair)) for n, pair in enumerate(pairs, 1))
        return "\n".join(["", *rows, ""])

    tuv = '<tuv xml:lang="{}"><seg>{{{}}}</seg></tuv>'.format
    both, seg = "<source>{1}</source>\n<target>{2}</target>", '<seg id="{{0}}">{{{}}}</seg>'.format
    units = each(f'<trans-unit id="{{0}}">{both}</trans-unit>')
    segments = each(f'<unit id="{{0}}"><segment>{both}</segment></unit>')
    sides = f'<src lang="{en}"><p>{each(seg(1))}</p></src><ref lang="{de}">{each(seg(2))}</ref>'
    return {
        "tmx": f"<tmx><header/><body>{each(f'<tu>{tuv(de, 2)}{tuv(en, 1)}</tu>')}</body></tmx>",
        "xlf": f'<xliff version="1.2"><file source-language="{en}" target-language="{de}">'
        f"<body>{units}</body></file></xliff>",
        "xliff": f'<xliff version="2.0" srcLang="{en}" trgLang="{de}">'
        f"<file>{segments}</file></xliff>",
        "xml": f'<dataset id="test"><collection><doc id="a">{sides}</doc></collection></dataset>',
    }


def _texts() -> Iterator[tuple[str, str, dict[str, str], dict[str, Any]]]:
    """Yield the spellings that are text in lines: format, name, each file's text, and keys."""
    sides = {code: [pair[side] for pair in PAIRS] for side, code in enumerate(("en", "de"))}
    yield "text", "", {f"c.{code}": "\n".join([*own, ""]) for code, own in sides.items()}, {}
    for suffix, root, spell in (("sgm", "srcset", str), ("xml", "mteval", escape)):
        segments = {
            code: "".join(f'<seg id="{n}"> {spell(t)} </seg>\n' for n, t in enumerate(own))
            for code, own in sides.items()
        }
        files = {
            f"{c}.{suffix}": f'<{root}>\n<doc docid="a">\n{s}</doc>\n' for c, s in segments.items()
        }
        yield "test sets", suffix, files, {}
    for name, table in tables(PAIRS):
        yield "tsv", name, {"c.tsv": "".join("\t".join(row) + "\n" for row in table)}, {}
        yield "tsv", f"{name}, quoted", {"c.tsv": delimited(table, "\t")}, {"quoted": True}
        for separator, quoting in product(",;\t|", (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)):
            text = delimited(table, separator, quoting)
            yield "csv", f"{name}, {separator!r}, {quoting}", {"c.csv": text}, {}
    yield "csv", "sep=", {"c.csv": "sep=;\n" + delimited(list(map(list, PAIRS)), ";")}, {}
    for name, rows in _objects():
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        yield "jsonl", name, {"c.jsonl": text}, {}


def _objects() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for en, de in (*LABELS, ("source", "target")):
        rows = [{"id": str(n), de: pair[1], en: pair[0]} for n, pair in enumerate(PAIRS)]
        yield en, rows
        yield f"translation.{en}", [{"translation": row, "score": 1.0} for row in rows]


def corpora() -> Iterator[Spelling]:
    """Yield every spelling of the corpus."""
    for (kind, name, texts, keys), (way, saving) in product(_texts(), SAVINGS.items()):
        files = {file: saving.save(text) for file, text in texts.items()}
        yield Spelling(kind, f"{name}; {way}", files, keys | saving.keys, saving.refusal)
        if kind == "text":
            members = {f"Corpus.de-en.{file[2:]}": content for file, content in files.items()}
            members |= {"README": b"", "Corpus.de-en.ids": b"", "__MACOSX/._Corpus.de-en.de": b"\0"}
            yield Spelling("opus", way, {"c.zip": zipped(members)}, saving.keys, saving.refusal)
            packed = {f"{file}.gz": gzip.compress(content) for file, content in files.items()}
            yield Spelling(kind, f"gzip; {way}", packed, saving.keys, saving.refusal)
    for (name, table), corner in product(tables(PAIRS), ((0, 0), (2, 1))):
        yield Spelling("xlsx", f"{name} from {corner}", {"c.xlsx": workbook(table, corner=corner)})
    for (name, rows), packing in product(_objects(), ("snappy", "zstd")):
        content = parquet(rows, compression=packing, row_group_size=2)
        yield Spelling("parquet", f"{name}, {packing}", {"c.parquet": content})
    encodings = ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "macintosh", "gb18030")
    for labels, encoding, end in product(
        (*LABELS[:5], ("EN-GB", "DE-01")), encodings, ("\n", "\r\n", "\r")
    ):
        declared = codecs.lookup(encoding).name.removesuffix("-sig").removesuffix("-be")
        for suffix, body in xml_bodies(PAIRS, *labels).items():
            text = f'<?xml version="1.0" encoding="{declared}"?>\n{body}\n'.replace("\n", end)
            kind = {"xlf": "xliff", "xml": "test sets"}.get(suffix, suffix)
            yield Spelling(
                kind, f"{labels}, {encoding}, {end!r}", {f"c.{suffix}": text.encode(encoding)}
            )


def others() -> Iterator[Spelling]:
    """Yield every spelling of a word list, a recipe and a training config."""
    recipe = "# café\ncorpora:\n  - name: café\n    csv: c.csv\n    languages: [en, de]\n\n\n"
    config = "# café\nobjective: at\noptimizer:\n  learning_rate: 1e-4\n\n\n"
    savings = {way: saving for way, saving in SAVINGS.items() if not saving.keys}
    for way, saving in savings.items():
        yield Spelling("recipe", way, {"r.yaml": saving.save(recipe)}, {}, saving.refusal)
        yield Spelling("config", way, {"c.yaml": saving.save(config)}, {}, saving.refusal)
    for name, table in tables(WORDS):
        yield Spelling("word list", name, {"en-de.xlsx": workbook(table)})
        if name.startswith("de") or name == "more columns":
            yield Spelling("word list", f"{name}, unnamed", {"terms.xlsx": workbook(table)})
        for (way, saving), (suffix, separator) in product(
            savings.items(), (("tsv", "\t"), ("csv", ","), ("csv", ";"))
        ):
            if suffix == "csv" or name != "a title and no header":
                files = {f"en-de.{suffix}": saving.save(delimited(table, separator))}
                yield Spelling(
                    "word list", f"{name}; {separator!r}; {way}", files, {}, saving.refusal
                )


def _composed(rows: Any) -> list[tuple[str, ...]]:
    return [tuple(unicodedata.normalize("NFC", text) for text in row) for row in rows]


def is_read_right(spelling: Spelling, paths: list[Path]) -> bool:
    """Say whether a spelling's files give what the clean file does."""
    match spelling.format:
        case "recipe":
            (entry,) = load_recipe(paths[0]).corpora
            return _composed([[entry.name, *entry.codes]]) == [("café", "en", "de")]
        case "config":
            return resolve_config({}, paths[0]).optimizer.learning_rate == 1e-4
        case "word list":
            assets = RecipeAssets(paths[0].parent)
            (found,) = assets.word_lists(paths[0].name, ["de", "en"], "/out", [])
            words = read_dictionary(found, assets.contents[0]).words
            sides = (words[found.languages.index(code)].to_pylist() for code in ("en", "de"))
            return _composed(zip(*sides, strict=True)) == WORDS
    return _composed(read_rows([paths[0], paths[-1]], ("en", "de"), spelling.keys)) == PAIRS


def outcome(spelling: Spelling, folder: Path) -> str:
    """Return `read`, `refused` if that is right for the spelling, or else what went wrong."""
    paths = [folder / name for name in spelling.files]
    for path, content in zip(paths, spelling.files.values(), strict=True):
        path.write_bytes(content)
    try:
        return "read" if is_read_right(spelling, paths) else "misread"
    except CematError as error:
        return "refused" if re.search(spelling.refusal or "$^", str(error)) else str(error)
