"""The real corpora as the look at the content sees them: as they are, and once spoiled."""

import gzip
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.inputs.content import SAMPLE_ROWS, doubts
from cemat.pipeline.inputs.reading import Reading, Rows, Source
from cemat.pipeline.inputs.text_files import MonolingualEntry
from harness import multi30k, ntrex

# Each language's lines.
Text = dict[str, list[str]]
FOLDERS = "multi30k", "wmt", "ntrex", "americasnlp", "sorbian", "paracrawl", "gatitos", "alignment"


def _lines(path: Path) -> list[str]:
    encoding = "cp1252" if path.parent.name == "dialog" else "utf-8"
    return gzip.decompress(path.read_bytes()).decode(encoding).replace("\r", "").split("\n")[:-1]


def corpora(data: Path) -> Iterator[tuple[str, Text]]:
    """Yield every corpus of the folder that is not a crawl, with its name."""
    splits = "train", "val", "test_2016_flickr"
    files = [*ntrex(data), *(multi30k(data, *each) for each in product(splits, ("de", "fr", "cs")))]
    for path in (*data.glob("wmt/*.en-*.en.gz"), *data.glob("americasnlp/*.es.gz")):
        stem = path.name.rsplit(".", 2)[0]
        files.append({c: path.with_name(f"{stem}.{c}.gz") for c in stem.split(".")[1].split("-")})
    for name in ("train", "devel", "devel_test"):
        files.append({code: data / f"sorbian/{name}.{code}.gz" for code in ("de", "hsb")})
    alone = *data.glob("wmt/mono.*"), *data.glob("americasnlp/helsinki*")
    files += [{path.name.split(".")[-2]: path} for path in alone]
    files += [
        {"en": path} for name in ("summarization", "dialog") for path in data.glob(f"{name}/*")
    ]
    for each in files:
        yield max(each.values()).name, {code: _lines(path) for code, path in each.items()}
    for path in (p for name in FOLDERS[-3:] for p in data.glob(f"{name}/*.tsv.gz")):
        rows = [line.split("\t") for line in _lines(path)]
        codes = path.name.split(".")[-3].split("-")
        yield path.name, {code: [row[side] for row in rows] for side, code in enumerate(codes)}


def warnings_of(text: Text, start: int = 0, size: int = SAMPLE_ROWS) -> list[str]:
    """Return the warnings about some of a corpus's rows."""
    sides = [lines[start : start + size] for lines in text.values()]
    reading = Reading(Source(tuple(text), tuple(text)), "c", "train", Limits(), [], str.encode)
    rows = Rows(tuple(text), sides, range(len(sides[0])))
    return list(doubts([rows], MonolingualEntry(name="c", monolingual={}), reading))


def spoiled(text: Text) -> Iterator[tuple[str, Text, str]]:
    """Yield each way to spoil a pair: its name, the text, and what its warning must say."""
    (first, ours), (second, theirs) = text.items()
    yield "swapped", {first: theirs, second: ours}, "swapped"
    yield "one language on both sides", {first: ours, second: ours}, "seems to be in"
    yield "declared as Dutch", {first: ours, "nl": theirs}, "seems to be in"
    if sum(not line.isascii() for line in theirs[:SAMPLE_ROWS]) > 50:
        garbled = [line.encode().decode("latin-1") for line in theirs[:SAMPLE_ROWS]]
        escaped = [line.encode("ascii", "xmlcharrefreplace").decode() for line in theirs]
        yield "mojibake", {first: ours, second: garbled}, "mojibake"
        yield "entities", {first: ours, second: escaped}, "entities"
