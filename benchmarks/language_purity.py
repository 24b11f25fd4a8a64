"""How pure a crawl's sentences are in languages that the recipe teaches, and how many are kept.

Each language is taught from 1,000 lines. The crawl is a WET file of other text: pages of 1 to 16
lines, some joined into paragraphs, with up to 400 lines of each language. It is read with no
headers, and with those of CLD2, which labels Common Crawl (`pip install pycld2`). The stock
identifier alone is asked for the label that it gives a language most. Kept is a share of the
sentences that pass the crawl's other rules.

`--locales` adds families of close relatives, from folders CODE/LC_MESSAGES/*.mo such as those of
Debian's libreoffice-l10n-{zu,ss,nr,xh,bs,hr,sr,cs,sk,pl,sl,st,nso,tn,ast,gl,es}.

The constants were chosen on the cases marked "tuning", and revised after runs of the others.
"""

import argparse
import gettext
import io
import random
import re
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pycld2

from cemat.pipeline.cleaning.filters.wrong_language import WrongLanguage
from cemat.pipeline.cleaning.settings import Limits
from cemat.pipeline.inputs.reading import NO_LESSONS, Lessons, Reading, Source
from cemat.pipeline.inputs.warc import read_warc
from cemat.pipeline.inputs.web_text import SENTENCE_FILTERS
from cemat.text.language_id import identify
from cemat.text.sentences import split_sentences
from cemat.text.taught_languages import Identifier, TaughtLanguage
from harness import data_folder, lines

TAUGHT_LINES, CRAWLED_LINES = 1_000, 400
AMERICAN = "aym", "bzd", "cni", "gn", "hch", "nah", "oto", "shp", "tar"


class Text(NamedTuple):
    teaching: list[str]
    crawled: list[str]


class Case(NamedTuple):
    """The languages that the crawl asks for, that are only taught, and that nobody teaches."""

    wanted: str
    taught: str
    strangers: str


CASES = {
    "tuning: American": Case("ay cni hch oto tar", "es", "en fi ms tr it"),
    "tuning: Sotho": Case("st nso tn", "", ""),
    "tuning: Tswana alone": Case("tn", "", "st nso"),
    "tuning: Asturian": Case("ast", "es", "gl"),
    "American": Case("bzd gn nah shp", "es", "ay cni hch oto tar en fi ms tr it"),
    "Sorbian": Case("hsb", "de", "cs en lt"),
    "Sorbian, more relatives": Case("hsb", "de", "cs sk pl sl hr"),
    "Nguni": Case("zu ss nr xh", "", "en st"),
    "Nguni, two asked for": Case("zu ss", "nr xh", "en st"),
    "Nguni, two untaught": Case("zu ss", "", "nr xh en st"),
    "Bosnian and Croatian": Case("bs hr", "sr", "sl"),
    "Bosnian alone": Case("bs", "", "hr sr sl"),
    # Well-known languages under private codes, so that they are taught.
    "Czech, Europarl to news": Case("qaa", "en", "hsb lt lv"),
    "Belarusian, Kazakh": Case("qab qac", "", "ru bg mn"),
    "Hindi, Japanese": Case("qad qae", "", "gu zh ko"),
}


FILTER_CASES = "hsb de en cs", "gn es en ay", "nah es en shp", "shp es en gn", "ss zu en nr"


def text_of(teaching: list[str], crawled: list[str]) -> Text:
    """Take evenly spaced lines to teach, and give each crawled line a capital and a full stop."""
    taught = teaching[:: len(teaching) // TAUGHT_LINES or 1][:TAUGHT_LINES]
    new = [" ".join(line.split()) for line in crawled if line.strip() and line not in taught]
    ended = (line + "." * line[-1].isalnum() for line in new[:CRAWLED_LINES])
    return Text(taught, [line[0].upper() + line[1:] for line in ended])


def corpora(data: Path) -> dict[str, Text]:
    texts = {}
    for path in (data / "ntrex").iterdir():
        news = lines(path)
        texts[path.name.split(".")[1]] = text_of(news[:TAUGHT_LINES], news[TAUGHT_LINES:])
    for code in AMERICAN:
        splits = (data / f"americasnlp/{split}.es-{code}.{code}.gz" for split in ("train", "dev"))
        texts["ay" if code == "aym" else code] = text_of(*map(lines, splits))
    texts["hsb"] = text_of(*(lines(data / f"sorbian/{s}.hsb.gz") for s in ("train", "devel")))
    texts["qaa"] = text_of(*(lines(data / f"wmt/{s}.en-cs.cs.gz") for s in ("train", "dev")))
    return texts | {"qab": texts["be"], "qac": texts["kk"], "qad": texts["hi"], "qae": texts["ja"]}


def locale(folder: Path) -> Text:
    """Split a program's translated sentences by their English, so that all locales split alike."""
    messages = {}
    for path in sorted(folder.glob("LC_MESSAGES/*.mo")):
        for key, text in gettext.GNUTranslations(io.BytesIO(path.read_bytes()))._catalog.items():
            english = key.rpartition("\x04")[2] if isinstance(key, str) else ""
            if len(english.split()) >= 5 and text != english and not re.search(r"[%$<#\n]", text):
                messages[zlib.crc32(english.encode())] = re.sub("[~_]", "", text)
    ordered = sorted(messages.items())
    return text_of([t for key, t in ordered if key % 3], [t for key, t in ordered if not key % 3])


def pages_of(text: Sequence[str]) -> Iterator[str]:
    rng, start = random.Random(1), 0
    while start < len(text):
        page = text[start : (start := start + rng.choice([1, 2, 4, 8, 16]))]
        yield "".join(line + rng.choice(" \n") for line in page)


def wet_file(crawled: dict[str, list[str]], has_headers: bool) -> bytes:
    """Return a WET file in which each page's address is its true language."""
    records = []
    for language, text in crawled.items():
        for page in pages_of(text):
            head = f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: {language}\r\n"
            found = pycld2.detect("".join(filter(str.isprintable, page.replace("\n", " "))))[2]
            if has_headers and (labels := [code for _, code, *_ in found if code != "un"]):
                head += f"WARC-Identified-Content-Language: {','.join(labels)}\r\n"
            records.append(f"{head}Content-Length: {len(page.encode())}\r\n\r\n{page}\r\n\r\n")
    return "".join(records).encode()


def read(wet: bytes, asked: Sequence[str], models: dict[str, bytes]) -> Counter[tuple[str, str]]:
    """Count the sentences that are kept, by the language that they get and their true one."""
    stored = {f"{zlib.crc32(model)}": model for model in models.values()}
    lessons = Lessons(tuple(zip(models, stored, strict=True))) if models else NO_LESSONS
    source = Source(("generated.wet",), tuple(asked))
    reading = Reading(source, "web", "train", Limits(), [io.BytesIO(wet)], stored.get, lessons)
    kept = Counter()
    for rows in read_warc(reading, frozenset(), trust_header=False):
        kept[rows.languages[0], rows.url] += len(rows.lines)
    return kept


def scores(kept: Counter[tuple[str, str]], label: str, language: str, text: list[str]) -> str:
    sentences = (sentence for line in text for sentence in split_sentences(line, label))
    good = sum(not any(rule(s, label) for rule in SENTENCE_FILTERS) for s in sentences)
    total = sum(count for (given, _), count in kept.items() if given == label)
    purity = f"{kept[label, language] / total:.1%}" if total else "-"
    return f"{purity:>7}{kept[label, language] / good:6.0%}"


def measure_crawl(case: Case, texts: dict[str, Text]) -> None:
    wanted, taught = case.wanted.split(), f"{case.wanted} {case.taught}".split()
    models = {code: TaughtLanguage.learn(texts[code].teaching).to_bytes() for code in taught}
    crawled = {code: texts[code].crawled for code in " ".join(case).split()}
    plain, labelled = (wet_file(crawled, has_headers) for has_headers in (False, True))
    guesses = {code: Counter(g.language for g in identify(texts[code].teaching)) for code in wanted}
    nearest = {code: labels.most_common(1)[0][0] for code, labels in guesses.items()}
    started = time.process_time()
    stock = read(plain, sorted(set(nearest.values())), {})
    middle = time.process_time()
    results = [read(plain, wanted, models)]
    ratio = (time.process_time() - middle) / (middle - started)
    results.append(read(labelled, wanted, models))
    for code in wanted:
        cells = [scores(stock, nearest[code], code, crawled[code])]
        cells += (scores(kept, code, code, crawled[code]) for kept in results)
        print(f"  {code:4}{len(texts[code].teaching):6}  {nearest[code]:4}", *cells, sep="  ")
    print(f"  Reading takes {ratio:.1f} times the stock identifier's CPU time.")


def measure_filter(language: str, others: Sequence[str], texts: dict[str, Text]) -> None:
    """Put 30 lines of each other language among a corpus's own, and let the mixture teach."""
    own = texts[language].teaching
    strays = {code: texts[code].crawled[:30] for code in others}
    mixture = own + [line for text in strays.values() for line in text]
    taught = {language: TaughtLanguage.learn(mixture)}
    taught[others[0]] = TaughtLanguage.learn(texts[others[0]].teaching)
    identifier = Identifier(taught)
    for code, text in {language: own, **strays}.items():
        drops = WrongLanguage().drops_batch([[line] for line in text], [language], identifier)
        print(f"  {code} {sum(drops) / len(drops):.1%}", end="")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locales", type=Path)
    locales = parser.parse_args().locales
    texts = corpora(data_folder("americasnlp", "ntrex", "sorbian", "wmt"))
    # Serbian in Latin letters, `sr@latin`, comes after the Cyrillic and takes its place.
    for folder in sorted(locales.iterdir()) if locales else ():
        texts[folder.name.partition("@")[0]] = locale(folder)
    print("Language, lines taught, stock label; purity and kept: stock, taught, with headers")
    for name, case in CASES.items():
        if texts.keys() >= set(" ".join(case).split()):
            print(f"{name} (also taught: {case.taught or '-'}; strangers: {case.strangers or '-'})")
            measure_crawl(case, texts)
    print("Dropped by wrong_language: a language's own lines, its pair's, and two strangers'")
    for language, *others in map(str.split, FILTER_CASES):
        if texts.keys() >= {language, *others}:
            measure_filter(language, others, texts)


if __name__ == "__main__":
    main()
