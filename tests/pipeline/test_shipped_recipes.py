"""The recipes in `recipes/` and their downloads, against a server that stands in for the hosts."""

import gzip
import importlib.util
import io
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from cemat.common.lines import read_lines
from cemat.pipeline.inputs.paths import expand_variables
from cemat.pipeline.plan import plan_job
from cemat.pipeline.recipe import load_recipe
from cemat.text.languages import PC32_LANGUAGES
from tests.helpers import Result, cemat, column, contents, prepare, refused, stats, succeeded, write
from tests.pipeline.test_crawl import GERMAN, record

ROOT = Path(__file__).parents[2]
needs_make = pytest.mark.skipif(not all(map(shutil.which, ("curl", "make"))), reason="needs make")
PARTS = [f"32-lang-pairs.tar.a{letter}" for letter in "abc"]
# One pair's English and French, at each stage.
PAIR = {
    "raw": ("It's a well-known dog.", "C'est un chien connu, non."),
    "tokenized": ("It 's a well @-@ known dog .", "C' est un chien connu , non ."),
    "bpe": ("It 's a well @-@ known do@@ g .", "C' est un chi@@ en connu , non ."),
}


@pytest.fixture
def hosts(web, tmp_path, monkeypatch):
    monkeypatch.setenv("CEMAT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("COMMON_CRAWL", web.url)
    monkeypatch.setenv("MUSE", f"{web.url}/muse")
    monkeypatch.setenv("NEWS_CRAWL", f"{web.url}/news")
    monkeypatch.setenv("MRASP", f"{web.url}/mrasp")
    monkeypatch.setenv("KYTEA", f"{web.url}/jp.mod.gz")
    monkeypatch.delenv("PC32", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("en-de", "de-en", "en-fr"):
        write(web.folder / f"muse/{name}.txt", ["dog hund"])
    return web


def serve_crawl(web, texts):
    """One WET file. `texts` has a page for each language, as the crawl's header would name it."""
    name = "crawl-data/CC-MAIN-2026-12/segments/1.warc.wet.gz"
    header = "WARC-Identified-Content-Language: {}\r\n"
    pages = (
        record("http://a.org/", text, more=header.format(code)) for code, text in texts.items()
    )
    write(web.folder / name, gzip.compress(b"".join(pages)))
    write(web.folder / "crawl-data/CC-MAIN-2026-12/wet.paths.gz", gzip.compress(name.encode()))


@needs_make
def test_make_data_fetches_what_the_multi30k_recipe_reads(hosts, tmp_path):
    splits = "train", "val", "test_2016_flickr"
    for name in (f"multi30k/{split}.{code}.gz" for split in splits for code in ("en", "de", "fr")):
        write(hosts.folder / name, name)
    command = ["make", "data", f"MULTI30K={hosts.url}/multi30k", f"MUSE={hosts.url}/muse"]
    subprocess.run(command, cwd=ROOT, check=True)
    assert contents(tmp_path / "data") == contents(hosts.folder)
    plan = plan_job(ROOT / "recipes/multi30k.yaml", tmp_path / "shards")
    assert (len(plan.sources), len(plan.job.dictionaries)) == (5, 3)


def test_the_crawl_recipe_fetches_its_own_files_and_trusts_their_headers(hosts, tmp_path):
    french = "Les enfants ont joué dans le jardin pendant tout l'après-midi."
    serve_crawl(hosts, {"eng,deu": GERMAN[0], "fra": french, "eng": GERMAN[1], "": GERMAN[2]})
    succeeded(
        cemat("prepare", ROOT / "recipes/crawl.yaml", "--out", tmp_path / "s", "--workers", 1)
    )
    ledger = stats(tmp_path / "s")
    assert (ledger["kept"], ledger["dropped"]) == (3, {"other_language": 1})


def test_the_papers_two_recipes_have_its_amounts_and_differ_only_in_their_source():
    crawl, news = (load_recipe(ROOT / f"recipes/{name}.yaml") for name in ("paper", "paper-news"))
    capped = (entry.budget.max_sentences or {} for entry in crawl.corpora)
    caps = {code: n for by_language in capped for code, n in by_language.items()}
    assert (len(caps), round(sum(caps.values()) / 1e6)) == (21, pytest.approx(186, abs=5))
    assert news.corpora[1].budget.max_sentences == caps
    assert replace(news, corpora=news.corpora[:1]) == replace(crawl, corpora=crawl.corpora[:1])
    unescaped = {code for code, each in crawl.tokenizers.items() if each.name == "moses_unescaped"}
    assert unescaped == set(PC32_LANGUAGES) - {"ja", "zh"}


def serve_pc32(web, files, mode="w:gz"):
    """mRASP's folder. Its script names another host, and would leave a file if it were run."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode=mode) as tar:
        for name, lines in files.items():
            tar.add(write(web.folder.with_name("member"), lines), f"all/{name}")
    whole, folder = archive.getvalue(), web.folder / "mrasp/train/32-lang-pairs"
    for name, content in zip(PARTS, (whole[:60], whole[60:120], whole[120:]), strict=True):
        write(folder / name, content)
    wgets = [f"wget -c http://127.0.0.1:1/dead/{name}" for name in reversed(PARTS)]
    write(folder / "download.sh", [f"touch {web.folder}/ran", *wgets, "cat 32-lang-pairs.tar.*"])
    write(web.folder / "mrasp/codes.bpe.32000", ["#version: 0.2", "' s</w>"])
    write(web.folder / "mrasp/vocab.bpe.32000", ["'s\t5"])
    write(web.folder / "jp.mod.gz", gzip.compress(b"a model, long enough to be cut short"))


def merged():
    english, french = f"LANG_TOK_EN {PAIR['bpe'][0]}", f"LANG_TOK_FR {PAIR['bpe'][1]}"
    return {"train.src": [english, french], "train.trg": [french, english]}


def serve_news(web, data):
    """Every file of the News Crawl recipe, each with a line of its own."""
    ntrex = {p.name.split(".")[1]: read_lines(p)[1:9] for p in (data / "ntrex").iterdir()}
    ntrex["en"] = ["The cat's here."]
    for code, urls in load_recipe(ROOT / "recipes/paper-news.yaml").corpora[1].monolingual.items():
        for url, line in zip(urls, ntrex[code], strict=False):
            name = expand_variables(url).removeprefix(f"{web.url}/")
            write(web.folder / name, gzip.compress(f"{line}\n".encode()))


def make(target, folder, **settings):
    """`hosts` has replaced every address, through the environment."""
    tools = {"BIN": Path(sys.executable).parent, "PYTHON": sys.executable, "INSTALLED": ""}
    settings = tools | {"OUT": folder / "shards", "FLAGS": "--workers 1"} | settings
    command = ["make", target, *(f"{key}={value}" for key, value in settings.items())]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return Result(min(done.returncode, 1), done.stdout, done.stderr)


@pytest.fixture
def script(hosts, monkeypatch):
    spec = importlib.util.spec_from_file_location("paper", ROOT / "recipes/paper.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setattr(module, "FIRST_WAIT", 0)
    return module


@needs_make
@pytest.mark.slow
def test_make_paper_downloads_and_prepares_everything(data, hosts, tmp_path):
    news = {p.name.split(".")[1]: read_lines(p)[1:9] for p in (data / "ntrex").iterdir()}
    serve_crawl(hosts, {code: "\n".join(lines) for code, lines in news.items()})
    serve_pc32(hosts, merged())
    write(
        hosts.folder / "jp.mod.gz", gzip.compress((data / "kytea/ja-wiki-ws.mod").read_bytes(), 1)
    )
    hosts.faults[PARTS[1]] = ["short", 503]
    succeeded(make("paper", tmp_path))
    pc32, *others = stats(tmp_path / "shards")["corpora"]
    assert (pc32["pair"], pc32["kept"], pc32["dropped"]) == ("en-fr", 1, {"duplicate": 1})
    assert sum(c["kept"] > 0 for c in others if c["split"] == "train") == 21
    assert not (hosts.folder / "ran").exists()
    assert not list((tmp_path / "data").rglob("32-lang-pairs*"))


@needs_make
@pytest.mark.slow
def test_make_paper_takes_links_raw_pairs_news_crawl_and_a_model_at_hand(data, hosts, tmp_path):
    serve_news(hosts, data)
    serve_pc32(hosts, dict(zip(("en_fr/train.en", "en_fr/train.fr"), PAIR["raw"], strict=True)))
    write(tmp_path / "data/kytea/ja-0.4.7-1.mod", (data / "kytea/ja-wiki-ws.mod").read_bytes())
    names = *(f"train/32-lang-pairs/{name}" for name in PARTS), "vocab.bpe.32000", "codes.bpe.32000"
    links = " ".join(f"{hosts.url}/mrasp/{name}" for name in names)
    news = "recipes/paper-news.yaml"
    succeeded(make("paper", tmp_path, PC32=links, MRASP=f"{hosts.url}/gone", RECIPE=news))
    corpora = stats(tmp_path / "shards")["corpora"]
    assert sum(c["kept"] > 0 for c in corpora if c["split"] == "train") == 1 + 21
    lines = [column(tmp_path / "shards", "src_ids", f"train/{pair}") for pair in ("en", "en-fr")]
    apostrophe_s = 4
    assert [apostrophe_s in ids for (ids,) in lines] == [True, True]
    assert not hosts.gets["jp.mod.gz"]


@needs_make
def test_checking_fetches_nothing_large_and_misses_no_part(data, hosts, tmp_path):
    serve_news(hosts, data)
    serve_pc32(hosts, merged())
    settings = {"RECIPE": "recipes/paper-news.yaml", "FLAGS": "--check"}
    out = succeeded(make("paper", tmp_path, **settings)).out
    assert all(text in out for text in ("PC32: 3 file(s)", "model: 1 file(s)", "Ready"))
    assert not any(hosts.gets[name] for name in (*PARTS, "jp.mod.gz"))
    (hosts.folder / "mrasp/train/32-lang-pairs" / PARTS[2]).unlink()
    refused(make("paper", tmp_path, **settings), PARTS[2], "404")


@needs_make
def test_a_failed_download_is_explained_and_nothing_is_fetched_twice(hosts, tmp_path):
    serve_pc32(hosts, merged(), "w")
    hosts.faults[PARTS[2]] = [404]
    refused(make("paper-data", tmp_path), PARTS[2], "MRASP=")
    for _ in range(2):
        succeeded(make("paper-data", tmp_path))
    assert [hosts.gets[name] for name in (*PARTS, "jp.mod.gz")] == [1, 1, 2, 1]
    assert read_lines(tmp_path / "data/pc32/all/train.src") == merged()["train.src"]


@needs_make
@pytest.mark.parametrize(
    ("name", "phrase"),
    [(PARTS[1], "a part is damaged"), ("download.sh", "PC32="), ("jp.mod.gz", "KYTEA=")],
)
def test_a_web_page_in_place_of_a_file_is_refused(hosts, tmp_path, name, phrase):
    serve_pc32(hosts, merged())
    write(next(hosts.folder.rglob(name)), "<html>Moved</html>")
    refused(make("paper-data", tmp_path), phrase)
    assert not (tmp_path / "data/pc32/.unpacked").exists()


@pytest.mark.parametrize(("have", "asked"), [(0, [0, 4, 8]), (7, [7]), (10, [10, 0, 4, 8])])
def test_a_broken_download_goes_on_from_its_end(script, hosts, tmp_path, have, asked):
    content, starts = b"0123456789", []

    def send_four_bytes(handler):
        starts.append(start := int(handler.headers.get("Range", "bytes=0-")[len("bytes=") : -1]))
        handler.send_response(416 if start == len(content) else 206 if start else 200)
        handler.send_header("Content-Length", len(content) - start)
        handler.end_headers()
        handler.wfile.write(content[start : start + 4])

    hosts.do_GET, script.ATTEMPTS = send_four_bytes, 2
    write(tmp_path / "file.part", content[:have])
    script.fetch(f"{hosts.url}/file", tmp_path / "file")
    assert ((tmp_path / "file").read_bytes(), starts) == (content, asked)


def test_a_download_that_gets_no_further_is_given_up(script, hosts, tmp_path):
    write(hosts.folder / "file", b"0" * 99)
    hosts.faults["file"] = ["short"] * 99
    with pytest.raises(script.DownloadError, match="ended early"):
        script.fetch(f"{hosts.url}/file", tmp_path / "file")
    assert hosts.gets["file"] == script.ATTEMPTS


@pytest.mark.parametrize(
    ("text", "suffixes"),
    [
        ('wget "$root/NAME.10"\r\nwget NAME.9;\n# NAME.8\ncat NAME.* > NAME.gz', ["9", "10"]),
        ("wget NAME.gz", ["gz"]),
        ("wget NAME.part$i NAME.a{a..c}", []),
    ],
)
def test_only_whole_names_in_the_script_are_parts(script, text, suffixes):
    names = script.part_names(text.replace("NAME", "32-lang-pairs.tar"))
    assert names == [f"32-lang-pairs.tar.{suffix}" for suffix in suffixes]


@pytest.mark.parametrize("stage", PAIR)
@pytest.mark.parametrize("layout", ["en_fr/train", "train.en-fr"])
def test_the_recipe_is_fitted_to_the_stage_of_the_files(script, tmp_path, layout, stage):
    for code, line in zip(("en", "fr"), PAIR[stage], strict=True):
        write(tmp_path / f"data/pc32/{layout}.{code}", [line])
    write(tmp_path / "data/pc32/.unpacked", "")
    found = script.fitted(ROOT / "recipes/paper.yaml", tmp_path / "data")
    assert found["corpora"][0]["stage"] == stage
    if stage != "bpe":
        corpus = {"name": "pc32", "pc32": "data/pc32", "stage": "bpe"}
        refused(prepare(tmp_path, [corpus]), f"`stage: {stage}`")


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("monolingual", {"de", "en"}),
        ("summarization", {"en", "en-en"}),
        ("dialog", {"en", "en-en"}),
    ],
)
def test_the_recipes_for_mass_keep_nearly_all_of_their_text(data, tmp_path, name, pairs):
    succeeded(cemat("prepare", ROOT / f"recipes/{name}.yaml", "--out", tmp_path, "--workers", 1))
    found = stats(tmp_path)
    assert {corpus["pair"] for corpus in found["corpora"] if corpus["split"] == "train"} == pairs
    assert found["kept"] > 0.9 * found["read"]
