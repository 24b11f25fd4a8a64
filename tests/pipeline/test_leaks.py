"""What leaves with the shards, and what training may not see."""

import errno
import gzip
import json
import random
import shutil
import traceback
from unittest import mock

import pytest

from cemat import CematError, Shards
from cemat.common import locks, storage
from cemat.common.secrets import without_secrets
from cemat.pipeline.output import work_folder
from harness import lines, ntrex
from tests.helpers import (
    cemat,
    column,
    contents,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    work_of,
    write,
)
from tests.test_released import RELEASED

ENGLISH, GERMAN = sentences(30), sentences(30, 1)


def files_with(text, folder):
    def unpacked(path, data):
        return gzip.decompress(data) if path.name.endswith(".jsonl.gz") else data

    return [p for p, data in contents(folder).items() if text.encode() in unpacked(p, data)]


def test_the_work_folder_lies_beside_the_shards_or_where_it_is_asked_for(tmp_path):
    corpora, shards = [parallel(tmp_path, en=ENGLISH)], tmp_path / "shards"
    said = succeeded(prepare(tmp_path, corpora)).err
    size = sum(map(len, contents(work_of(shards)).values()))
    assert f"{work_of(shards)} takes {size / 1000:.1f} kB" in said
    assert not list(shards.glob(".*"))
    assert "already done" not in succeeded(prepare(tmp_path, corpora, "--work", tmp_path / "w")).err
    again = prepare(tmp_path, corpora, "--work", tmp_path / "w", out="other")
    assert "already done" in succeeded(again).err
    assert contents(tmp_path / "other") == contents(shards)
    (tmp_path / "link").symlink_to(shards)
    for inside in (shards, shards / "a/b", tmp_path / "link/w", tmp_path):
        refused(prepare(tmp_path, corpora, "--work", inside), "must lie apart")
    refused(prepare(tmp_path, corpora, "--work", tmp_path / "other"), "files of its own")
    assert (tmp_path / "w/.gitignore").read_text() == "*\n"


def test_without_room_beside_the_shards_the_work_folder_is_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CEMAT_CACHE", str(tmp_path / "cache"))
    assert work_folder("gs://b/a/shards", None) == "gs://b/a/.shards.cemat-work"
    assert work_folder("gs://b", None).startswith(str(tmp_path / "cache"))
    with mock.patch("os.access", return_value=False):
        assert work_folder(str(tmp_path / "out"), None).startswith(str(tmp_path / "cache"))


@pytest.mark.parametrize("is_work_local", [False, True])
def test_a_bucket_gets_the_shards_alone(tmp_path, bucket, is_work_local):
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=ENGLISH)]))
    storage.write_bytes(f"{bucket}/s/.cemat-work/store/ab/old", b"raw text")
    flags = "--workers", 1, *("--work", tmp_path / "w") * is_work_local
    succeeded(cemat("prepare", tmp_path / "recipe.yaml", "--out", f"{bucket}/s", *flags))
    assert storage.files_under(f"{bucket}/s") == sorted(map(str, contents(tmp_path / "shards")))
    assert bool(storage.files_under(f"{bucket}/.s.cemat-work")) != is_work_local


def test_an_earlier_releases_work_folder_is_removed_and_its_journal_obeyed(tmp_path):
    shards = shutil.copytree(RELEASED / "shards-2", tmp_path / "shards")
    write(shards / ".cemat-work/store/ab/old", "raw text")
    assert len(Shards(shards).rows())
    ours = [str(path) for path in contents(shards) if path.parts[0] != ".cemat-work"]
    (shards / "manifest.json").unlink()
    write(shards / ".cemat-work/journal", json.dumps(ours))
    succeeded(prepare(tmp_path, corpora := [parallel(tmp_path, en=ENGLISH)]))
    succeeded(prepare(tmp_path, corpora, out="fresh"))
    assert contents(shards) == contents(tmp_path / "fresh")


def test_without_text_a_dropped_row_has_only_its_place_and_reason(tmp_path):
    secret, shards = "Ann Lee &amp; her account 4711", tmp_path / "shards"
    rows = [f"{secret}\t", f"{secret}\ta\tb", f"{secret} and so on and on\tJa"]
    write(tmp_path / "c.tsv", [*rows * 2, *map("\t".join, zip(ENGLISH * 9, GERMAN * 9))])  # noqa: B905
    corpora = [{"name": "c", "tsv": "c.tsv", "languages": ["en", "de"]}]
    settings = {"cleaning": {"keep_dropped": True}}
    succeeded(prepare(tmp_path, corpora, **settings))
    assert len(files_with(secret, shards)) > 2
    # An earlier release wrote the text although its manifest said otherwise.
    old = shutil.copytree(shards, tmp_path / "old")
    manifest = json.loads((old / "manifest.json").read_text())
    write(old / "manifest.json", json.dumps(manifest | {"keep_text": False}))
    succeeded(prepare(tmp_path, corpora, keep_text=False, **settings))
    assert not files_with("Ann Lee", shards)
    for folder in (shards, old):
        out = tmp_path / f"from-{folder.name}"
        succeeded(cemat("shards", "export", folder, "--format", "arrow", "--out", out))
        succeeded(cemat("shards", "report", folder, "--out", out))
        said = succeeded(cemat("shards", "dropped", folder, "--all")).out
        assert "ratio: c.tsv:3" in said
        assert ("Ann Lee" in said, files_with("Ann Lee", out)) == (False, [])


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("http://me:p@ss@h/a.tsv: no", "http://***@h/a.tsv: no"),
        ("https://me:p/s#s@h:80/a", "https://***@h:80/a"),
        ("http://me:a b@h/my file.tsv?t=x", "http://***@h/my file.tsv?***"),
        ("s3://key:secret@b/a?.gz", "s3://***@b/a?.gz"),
        ("no 'https://h/a?sig=x%3D&b=1'. Why?", "no 'https://h/a?***'. Why?"),
        ("http://h:80/@ann or ann@h.org?", "http://h:80/@ann or ann@h.org?"),
    ],
)
def test_the_secrets_of_a_url_are_its_user_and_its_query(text, hidden):
    assert without_secrets({"a": [text]}) == without_secrets({"a": [hidden]}) == {"a": [hidden]}


def test_no_output_of_a_job_has_a_urls_secrets(tmp_path, web):
    def url(name):
        return f"{web.url.replace('//', '//me:hunter2@')}/{name}?token=hunter2"

    write(web.folder / "c.tsv", ["a\tb\tc", *map("\t".join, zip(ENGLISH * 9, GERMAN * 9))])  # noqa: B905
    write(web.folder / "codes", ["#version: 0.2", "a b"])
    write(web.folder / "bad.gz", "not gzip")
    good = {"name": "c", "tsv": url("c.tsv"), "languages": ["en", "de"]}
    settings, said = {"vocabulary": {"codes": url("codes")}}, []
    for flags in (["--check"], []):
        said += [succeeded(prepare(tmp_path, [good], *flags, **settings))]
        for name in ("gone.tsv", "bad.gz"):
            said += [refused(prepare(tmp_path, [good | {"tsv": url(name)}], *flags, out="x"), name)]
    assert web.requests[0][2]["Authorization"]
    (tmp_path / "recipe.yaml").unlink()
    shutil.copytree(tmp_path / "shards", web.folder / "shards")
    remote = url("shards").partition("?")[0]
    for command in (["report", "--out", tmp_path], ["export", "--out", tmp_path / "e"], ["stats"]):
        said += [succeeded(cemat("shards", command[0], remote, *command[1:]))]
    said += [refused(cemat("shards", "verify", url("shards")))]
    said += [refused(cemat("translate", remote, "-s", "en", "-t", "de"))]
    web.faults["c.tsv?token=hunter2"] = [401]
    with pytest.raises(CematError) as caught:
        storage.read_bytes(good["tsv"])
    assert "hunter2" not in f"{said} {traceback.format_exception(caught.value)}"
    assert not files_with("hunter2", tmp_path)


def test_a_file_system_without_locks_is_told(tmp_path, caplog):
    locks._warn_once.cache_clear()
    failing = mock.patch("fcntl.flock", side_effect=OSError(errno.ENOLCK, "No locks available"))
    with failing, locks.locked(tmp_path, writing=False):
        assert "has no locks" in caplog.text


TESTS = {
    "en": ["Dr. Lee bought 3.5 kg of apples. Then she went home!", "The dog sleeps.", "Yes."],
    "zh": ["李医生买了苹果。然后她回家了！", "狗在睡觉。", "是。"],
}
LEAKS = [
    *("Then she went home!", "dr. lee bought 3.5 kg of apples", "THE DOG SLEEPS", "yes"),
    *("It is late. The dog sleeps. We go.", "Look: “Dr. Lee bought 3.5 kg of apples.” So what?"),
    *('"The dog sleeps," she said.', "<p>The dog sleeps.</p>"),
    *("然后她回家了", "天黑了。狗在睡觉。"),
]
SOUND = [
    "Our team sold 2.5 kg of apples.",
    "The dog sleeps on the mat.",
    "Yes. We have no bananas.",
    "I saw Dr. Lee.",
    "Then she went.",
]


@pytest.mark.parametrize("side", ["en", "zh"])
@pytest.mark.parametrize("vocabulary", [{"merges": 50}, {"sentencepiece": 400}])
def test_a_test_sentence_is_removed_in_any_ordinary_shape(tmp_path, side, vocabulary):
    sides = dict.fromkeys(TESTS, GERMAN[: len(LEAKS + SOUND)]) | {side: LEAKS + SOUND}
    corpora = [parallel(tmp_path, **sides), parallel(tmp_path, "t", {"split": "test"}, **TESTS)]
    succeeded(prepare(tmp_path, corpora, cleaning={"max_ratio": None}, vocabulary=vocabulary))
    assert column(tmp_path / "shards", "src_text" if side == "en" else "tgt_text") == SOUND
    assert stats(tmp_path / "shards")["dropped"] == {"valid_or_test": len(LEAKS)}


@pytest.mark.parametrize("joined", ["train", "test"])
def test_news_sentences_are_found_in_paragraphs(data, tmp_path, joined):
    files = next(corpus for corpus in ntrex(data) if "de" in corpus)
    pairs = [
        p for p in zip(*map(lines, files.values()), strict=True) if p[0][-1] == p[1][-1] == "."
    ]
    shared, own, corpora = pairs[:400], pairs[400:800], []
    fours = [list(map(" ".join, zip(*shared[n : n + 4], strict=True))) for n in range(0, 400, 4)]
    for split in ("train", "test"):
        rows = [*(fours if split == joined else shared), *own * (split == "train")]
        sides = dict(zip(files, map(list, zip(*rows, strict=True)), strict=True))
        corpora.append(parallel(tmp_path, split, {"split": split}, **sides))
    succeeded(prepare(tmp_path, corpora))
    kept, leaked = column(tmp_path / "shards", "line"), len(fours if joined == "train" else shared)
    assert min(kept) > leaked
    assert len(kept) > 0.98 * len(own)


def test_a_held_out_rows_near_duplicates_leave_training_but_a_template_stays(tmp_path):
    rng, sides = random.Random(1), {}
    for seed, code in enumerate(("en", "de")):
        rows = sentences(100, seed, words=40)
        sides[code] = [*rows, *(f"{rng.choice(['so', 'and'])} {row}" for row in rows)]
        sides[code] += [f"The parcel number {n} has left our house, {code}." for n in range(100)]
    succeeded(prepare(tmp_path, [parallel(tmp_path, settings={"held_out": 0.2}, **sides)]))
    train, valid = ({*column(tmp_path / "shards", "line", f"{s}/*")} for s in ("train", "valid"))
    twins = {(line + 99) % 200 + 1 for line in valid if line <= 200}
    assert len(twins) > 20
    assert train == {*range(1, 301)} - valid - twins
