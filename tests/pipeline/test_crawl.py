"""Common Crawl's files, and the sentences taken from them."""

import gzip

import pytest

from cemat.pipeline.inputs.crawl import seeded_slice
from cemat.pipeline.inputs.web_text import page_sentences
from cemat.pipeline.work import chunks
from tests.helpers import column, parallel, prepare, refused, stats, succeeded, write

GERMAN = [
    "Am 3. Oktober kam z.B. Dr. Müller in die kleine Stadt.",
    "Die Kinder spielten den ganzen Nachmittag im Garten.",
    "Wir haben gestern ein neues Fahrrad für unsere Tochter gekauft.",
    "Der Zug nach Berlin fährt heute eine Stunde später ab.",
    "Warum hast du mir das nicht schon früher gesagt?",
]
CHINESE = ["他说：“今天的天气很好，我们出去走走吧！”", "我们明天早上一起去图书馆看书。"]
ENGLISH = "The council has approved a plan to build two new schools."


def record(url, body, kind="conversion", more=""):
    body = body if isinstance(body, bytes) else body.encode()
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n{more}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n"


def wet(*pages):
    return b"".join(gzip.compress(record(url, text), mtime=0) for url, text in pages)


def pages(*texts):
    return wet(*((f"http://example.org/{i}", text) for i, text in enumerate(texts)))


def crawl(folder, files="*.gz", languages=("de",), others=(), **keys):
    corpus = {"name": "web", "crawl": files, "languages": list(languages), **keys}
    return prepare(folder, [corpus, *others])


def test_sentences_keep_their_url_document_and_order(tmp_path):
    header_in_body = "WARC/1.0\nWARC-Type: conversion\nContent-Length: 5\n"
    first = f"Start\nKontakt\n{' '.join(GERMAN[:2])} Mehr dazu\n{header_in_body}\n{GERMAN[2]}"
    write(tmp_path / "1.warc.wet.gz", pages(first, f"{''.join(CHINESE)}\n{ENGLISH}"))
    write(tmp_path / "2.warc.wet.gz", wet(("http://b.de/", f"{GERMAN[0]}\n{GERMAN[3]}")))
    succeeded(crawl(tmp_path, languages=["deu", "zh_CN"]))
    shards = tmp_path / "shards"
    assert column(shards, "src_text") == GERMAN[:4] + CHINESE
    urls = ["http://example.org/0"] * 3 + ["http://b.de/"] + ["http://example.org/1"] * 2
    assert column(shards, "url") == urls
    assert column(shards, "document") == [0, 0, 0, 2**32, 1, 1]
    assert column(shards, "line") == [3, 4, 9, 2, 1, 2]
    assert {c["pair"]: c["dropped"] for c in stats(shards)["corpora"]} == {
        "de": {"duplicate": 1, "fragment": 1},
        "und": {"not_prose": 5, "other_language": 1},
        "zh": {},
    }


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("Home News Sport Weather", "not_prose"),
        ("and then they all went home again.", "fragment"),
        ("The council has approved a plan to...", "fragment"),
        ("Read the story.", "length"),
        ("Write to the council at office@example.org about the plan.", "junk"),
        ("Home | About the council | Contact the office.", "junk"),
        ("The councilâ€™s plan was approved on Monday.", "junk"),
        ("This website uses cookies to improve your experience.", "boilerplate"),
        ("Best Cheap Hotels And Flights To London Today.", "keywords"),
        ("Shoes, boots, sandals, slippers, socks, laces, and more.", "keywords"),
        (f"{ENGLISH} {ENGLISH.replace('two', 'six')} {GERMAN[4]}", "mixed_language"),
        ("She baked cookies for the whole class on Friday.", None),
        ("“It costs $3.50 in the U.S. today,” said Mr. O'Neil (the owner).", None),
    ],
)
def test_each_kind_of_junk_has_its_reason(line, fault):
    assert list(page_sentences(f"{ENGLISH}\n{line}", ["en"]))[-1].fault == fault


@pytest.mark.slow
def test_warc_gives_the_main_text_of_html_pages(tmp_path):
    def response(url, body, status="200 OK", kind="text/html", more=""):
        head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\n{more}\r\n".encode()
        return record(
            url, head + body, "response", "Content-Type: application/http; msgtype=response\r\n"
        )

    def page(text, encoding="utf-8"):
        body = f"<nav><p>{GERMAN[4]}</p></nav><main><p>{text}</p><script>a = 1;</script></main>"
        return f'<html><head><meta charset="{encoding}"></head><body>{body}</body></html>'.encode(
            encoding
        )

    zipped = "Content-Encoding: gzip\r\n"
    records = [
        record("http://a/", b"GET / HTTP/1.1\r\n\r\n", "request"),
        response("http://a/", page(GERMAN[0].replace("Stadt", "<b>Stadt</b>"), "windows-1252")),
        response("http://b/", gzip.compress(page(GERMAN[1])), more=zipped),
        response("http://c/", page(GERMAN[2]), "404 Not Found"),
        response("http://d/", b"%PDF", kind="application/pdf"),
        response("http://e/", gzip.compress(b" " * 2**25), more=zipped),
        response("http://f/", b" " * 10_000_001),
        response("http://deep/", b"<div>" * 200_000),
        response("http://g/", page(GERMAN[3]), kind="Text/HTML; charset=UTF-8"),
    ]
    write(tmp_path / "a.warc", b"".join(records))
    succeeded(crawl(tmp_path, "a.warc"))
    assert column(tmp_path / "shards", "src_text") == [GERMAN[0], GERMAN[1], GERMAN[3]]
    assert stats(tmp_path / "shards")["dropped"] == {"not_html": 2, "large_record": 3}


def test_a_blocklist_takes_domains_and_their_subdomains(tmp_path):
    hosts = (
        "spam.example",
        "WWW.Spam.example:80",
        "notspam.example",
        "xn--bcher-kva.example",
        "a.org",
    )
    write(
        tmp_path / "a.gz", wet(*((f"http://{h}/x", s) for h, s in zip(hosts, GERMAN, strict=True)))
    )
    write(
        tmp_path / "block.txt",
        "\ufeff# list\r\n0.0.0.0 SPAM.example\r\nhttps://bücher.example/\r\n",
    )
    succeeded(crawl(tmp_path, blocklist="block.txt"))
    assert column(tmp_path / "shards", "src_text") == [GERMAN[2], GERMAN[4]]
    assert stats(tmp_path / "shards")["dropped"] == {"blocked_domain": 3}
    write(tmp_path / "block.txt", ["a.org", "b.org/page"])
    refused(crawl(tmp_path, blocklist="block.txt"), "block.txt:2", "not a domain")


def test_a_cap_counts_what_is_left_after_duplicates_and_test_sentences(tmp_path, monkeypatch):
    write(tmp_path / "1.gz", pages(*GERMAN[:2], *GERMAN, "".join(CHINESE)))
    write(tmp_path / "2.gz", pages(*GERMAN * 3))
    write(tmp_path / "3.gz", pages(*GERMAN))
    monkeypatch.setattr(chunks, "_MARGIN", 0)
    test = parallel(tmp_path, "t", {"split": "test"}, de=[f"Ja. {GERMAN[1].replace(' ', '  ')}"])
    succeeded(crawl(tmp_path, languages=["de", "zh"], others=[test], max_sentences={"de": 2}))
    assert column(tmp_path / "shards", "src_text") == [GERMAN[0], GERMAN[2], *CHINESE]
    assert stats(tmp_path / "shards")["dropped"] == {
        "valid_or_test": 5,
        "duplicate": 13,
        "over_cap": 7,
    }


BROKEN = {
    "cut in its third member": pages(*GERMAN[1:4])[:-30],
    "cut before compression": gzip.compress(record("http://a/", GERMAN[1])[:-12]),
    "cut in a header": gzip.compress(record("http://a/", GERMAN[1]) + b"WARC/1.0\r\nWARC-Ty"),
    "not a crawl": gzip.compress(b"<html>Slow down</html>"),
    "not gzip": b"<html>Slow down</html>",
    "empty": b"",
    "a bomb": gzip.compress(record("http://a/", b"a" * 2**23)) * 500,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_listed_and_left_out_whole(tmp_path, kind):
    write(tmp_path / "good.gz", pages(GERMAN[0]))
    write(tmp_path / "bad.gz", BROKEN[kind])
    assert "bad.gz" in succeeded(crawl(tmp_path, max_bad_files=0.5)).err
    assert column(tmp_path / "shards", "src_text") == GERMAN[:1]
    (listed,) = stats(tmp_path / "shards")["bad_files"]
    assert "bad.gz" in listed


def test_a_slice_of_a_listed_crawl_survives_a_busy_server(web, tmp_path):
    names = [f"crawl-data/CC/segments/{i}.warc.wet.gz" for i in range(5)]
    for name, sentence in zip(names, GERMAN, strict=True):
        write(web.folder / name, pages(sentence))
    write(web.folder / "crawl-data/CC/wet.paths.gz", gzip.compress("\n".join(names).encode()))
    chosen = [names.index(name) for name in seeded_slice(names, 3, 7)]
    first, second = (f"{i}.warc.wet.gz" for i in chosen[:2])
    web.faults |= {first: [503, 503, "short"], second: [404]}
    keys = {"files": f"{web.url}/crawl-data/CC/wet.paths.gz"}
    corpus = {"name": "web", "crawl": keys["files"], "languages": ["de"], "files": 3, "seed": 7}
    refused(prepare(tmp_path, [corpus]), "1 of the 3 files", "max_bad_files", second)
    succeeded(prepare(tmp_path, [corpus]))
    assert column(tmp_path / "shards", "src_text") == [GERMAN[i] for i in chosen]
    assert (web.gets[first], web.gets[second]) == (4, 2)


def test_a_larger_slice_begins_with_the_smaller_and_a_seed_changes_it():
    names = [f"{i}.gz" for i in range(100)]
    assert seeded_slice(names, 20, 1)[:5] == seeded_slice(names[::-1], 5, 1)
    assert set(seeded_slice(names, 5, 1)) != set(seeded_slice(names, 5, 2))


def test_a_language_that_is_unknown_or_yields_nothing_is_an_error(tmp_path):
    write(tmp_path / "a.gz", pages(GERMAN[0]))
    refused(crawl(tmp_path, languages=["de", "no"]), "no text in 'no'")
    refused(crawl(tmp_path, languages=["de", "qaa"]), "does not know qaa")
    write(tmp_path / "wet.paths", ["a.gz", "../b.gz"])
    refused(crawl(tmp_path, "wet.paths"), "wet.paths:2", "leads out")


def test_real_crawls_give_sentences_in_the_right_languages(data, tmp_path):
    succeeded(crawl(tmp_path, str(data / "commoncrawl/*"), ["an", "de", "en", "es", "ru", "zh"]))
    shards = tmp_path / "shards"
    kept = {code: row["sentences"] for code, row in stats(shards)["languages"].items()}
    assert kept["en"] > 1_000
    assert min(kept["de"], kept["ru"], kept["zh"]) > 80
    # The crawl's own header calls this page Spanish.
    assert all("an.wikipedia" in url for url in column(shards, "url", "train/an"))
    assert not any("an.wikipedia" in url for url in column(shards, "url", "train/es"))
    russian = zip(
        column(shards, "file", "train/ru"), column(shards, "src_text", "train/ru"), strict=True
    )
    assert any("о" in text for file, text in russian if file == "CC-MAIN-2020-34.warc.gz")


def test_a_row_over_one_cap_is_left_for_a_later_corpus(tmp_path):
    write(tmp_path / "a.gz", pages(*GERMAN * 2))
    later = {"name": "x", "crawl": "a.gz", "languages": ["de"]}
    succeeded(crawl(tmp_path, others=[later], max_sentences=2))
    assert column(tmp_path / "shards", "src_text") == GERMAN


def test_the_preflight_allows_for_caps_and_bad_files(tmp_path):
    write(tmp_path / "good.gz", pages(*GERMAN))
    write(tmp_path / "bad.gz", "no gzip")
    corpus = {"name": "web", "crawl": "*.gz", "languages": ["de"], "max_sentences": 3}
    refused(prepare(tmp_path, [corpus], "--check"), "bad.gz")
    result = succeeded(prepare(tmp_path, [corpus | {"max_bad_files": 0.5}], "--check"))
    assert "bad.gz" in result.err
    assert " 3 " in result.out
