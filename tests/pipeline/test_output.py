"""The output folder: what a job replaces, what it reuses, and what it survives."""

import json
import re
import shutil
from pathlib import Path

import pytest

from cemat.common.files import checksum
from cemat.common.locks import locked
from tests.helpers import (
    cemat,
    column,
    contents,
    exported,
    parallel,
    prepare,
    refused,
    sentences,
    stats,
    succeeded,
    work_of,
    write,
)


def test_a_second_job_replaces_only_our_files_and_a_failed_one_nothing(tmp_path):
    shards = tmp_path / "shards"
    succeeded(prepare(tmp_path, [parallel(tmp_path, "old", fr=["un chien"])]))
    notes = [write(shards / name, "mine") for name in ("notes.txt", "train/fr/notes.txt")]
    before = contents(shards)
    refused(prepare(tmp_path, [parallel(tmp_path, en=["a", "b"], de=["a"])]))
    assert contents(shards) == before
    succeeded(prepare(tmp_path, [parallel(tmp_path, "new", de=["ein Hund"])]))
    assert [path.name for path in shards.glob("train/*/*.arrow")] == ["new-00000-00000.arrow"]
    assert all(path.read_text() == "mine" for path in notes)

    mine = write(shards / "train/es/next-00000-00000.arrow", "mine")
    refused(prepare(tmp_path, [parallel(tmp_path, "next", es=["un perro"])]), mine, "in the way")
    assert (mine.read_text(), stats(shards)["corpora"][0]["name"]) == ("mine", "new")


@pytest.mark.slow
@pytest.mark.parametrize("writes", [0, 3, 6])
@pytest.mark.parametrize("then", ["second", "third"])
def test_a_job_cut_short_while_publishing_leaves_nothing_stale(tmp_path, monkeypatch, writes, then):
    shards, allowed = tmp_path / "shards", iter(range(writes))
    succeeded(prepare(tmp_path, [parallel(tmp_path, "first", fr=["un chien"])]))

    def failing(move):
        def limited(path, target):
            if (
                shards in Path(target).parents
                and ".cemat" not in str(target)
                and next(allowed, None) is None
            ):
                raise OSError(28, "No space left on device")
            return move(path, target)

        return limited

    second = [parallel(tmp_path, "second", es=["un perro", "otro perro", "sí"])]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing(Path.replace))
        patch.setattr(shutil, "move", failing(shutil.move))
        refused(prepare(tmp_path, second, shard_lines=1), "No space left", "same command")
    assert not (shards / "manifest.json").exists()
    corpora = second if then == "second" else [parallel(tmp_path, "third", de=["ein Hund"])]
    succeeded(prepare(tmp_path, corpora, shard_lines=1))
    succeeded(prepare(tmp_path, corpora, shard_lines=1, out="fresh"))
    assert contents(shards, work=True) == contents(tmp_path / "fresh", work=True)


def test_a_full_disk_is_an_error_that_the_same_command_gets_past(tmp_path, monkeypatch):
    corpora, room = [parallel(tmp_path, de=sentences(50))], iter(range(25))
    write_bytes = Path.write_bytes

    def filling(path, data):
        if ".cemat-work" in str(path) and next(room, None) is None:
            write_bytes(path, data[:5])
            raise OSError(28, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        refused(prepare(tmp_path, corpora, shard_lines=10), "No space left on device", "Make room")
    assert "Read" not in redone(prepare(tmp_path, corpora, shard_lines=10))
    assert stats(tmp_path / "shards")["kept"] == 50


def test_a_folder_that_is_foreign_or_in_use_is_refused(tmp_path):
    corpora = [parallel(tmp_path, de=["ein Hund"])]
    refused(prepare(tmp_path, corpora, out="."), "not shards")
    refused(prepare(tmp_path, corpora, out="c.de"), "is a file")
    with locked(tmp_path / "shards", writing=True):
        refused(prepare(tmp_path, corpora), "Another job")
        refused(prepare(tmp_path, corpora, "--check"), "Another job")


def redone(result):
    """How many tasks were not skipped, for each stage that works on shards and had any."""
    skipped = re.findall(r"(\w+): (\d+) of (\d+) tasks were already", succeeded(result).err)
    counts = dict.fromkeys(("Read", "Clean", "Tokenize", "Encode"), "all")
    counts |= {stage: int(n) - int(k) for stage, k, n in skipped if stage in counts}
    return {stage: count for stage, count in counts.items() if count}


def stamps(shards):
    return {path: path.stat().st_mtime_ns for path in shards.glob("train/*/*.arrow")}


@pytest.mark.slow
def test_a_change_redoes_only_what_it_affects(generated, tmp_path):
    shards, english, german = tmp_path / "shards", sentences(30, 1), sentences(30, 2)
    corpora = [parallel(tmp_path, en=english, de=german), parallel(tmp_path, "m", de=german)]
    write(tmp_path / "muse/en-de.txt", [f"{english[0].split()[0]} {german[0].split()[0]}"])
    recipe = {"vocabulary": {"reuse": str(generated / "shards")}, "shard_lines": 10}
    recipe |= {"dictionaries": "muse", "cleaning": {}}

    def again():
        """Whatever is reused, the result is that of a job from nothing."""
        result = prepare(tmp_path, corpora, **recipe)
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        succeeded(prepare(tmp_path, corpora, out="fresh", **recipe))
        assert contents(shards, work=True) == contents(tmp_path / "fresh", work=True)
        return redone(result)

    succeeded(prepare(tmp_path, corpora, **recipe))
    before = stamps(shards)
    (tmp_path / "c.en").touch()
    assert again() == {}

    corpora.insert(0, parallel(tmp_path, "new", ru=["новый"], en=["new"]))
    assert again() == {"Read": 1, "Clean": 1, "Tokenize": 1, "Encode": 1}
    assert before.items() < stamps(shards).items()

    parallel(tmp_path, en=[*english[:15], "Another line is here now.", *english[16:]], de=german)
    assert again() == {"Read": 1, "Clean": 1, "Tokenize": 1, "Encode": 1}

    recipe["cleaning"] = {"max_ratio": 1.2}
    assert again() == {"Clean": 4, "Encode": 4}
    recipe["cleaning"] = {"max_ratio": 1.25}
    assert again() == {"Encode": 4}

    write(tmp_path / "muse/en-de.txt", [f"{english[1].split()[0]} {german[1].split()[0]}"])
    assert again() == {"Encode": 1}  # The links of the other shards are as they were.

    corpora.append(parallel(tmp_path, "t", {"split": "test"}, de=german[25:26]))
    assert again() == {"Read": 1, "Clean": 1, "Tokenize": 3, "Encode": 3}


@pytest.mark.slow
def test_damaged_shards_and_work_files_are_made_anew(tmp_path):
    shards, corpora = tmp_path / "shards", [parallel(tmp_path, de=sentences(20))]
    succeeded(prepare(tmp_path, corpora, shard_lines=10))
    before = contents(shards, work=True)
    first, second = stamps(shards)
    write(first, "damaged")
    assert redone(prepare(tmp_path, corpora, shard_lines=10)) == {"Encode": 1}

    kept = stamps(shards)
    shutil.rmtree(work_of(shards))
    succeeded(prepare(tmp_path, corpora, shard_lines=10))
    assert stamps(shards) == kept

    second.unlink()
    for path in work_of(shards).glob("store/*/*"):
        if path.read_bytes().startswith(b"ARROW"):
            write(path, "damaged")
    refused(prepare(tmp_path, corpora, shard_lines=10), "was damaged", "same command")
    succeeded(prepare(tmp_path, corpora, shard_lines=10))
    assert contents(shards, work=True) == before


@pytest.mark.parametrize("name", ["shards-1", "shards-2"])
def test_released_shards_open_and_can_be_reused_and_replaced(tmp_path, name):
    shards = shutil.copytree(Path(__file__).parents[1] / "released" / name, tmp_path / "shards")
    succeeded(cemat("shards", "report", shards, "--out", tmp_path))
    succeeded(
        cemat("shards", "export", shards, "--format", "webdataset", "--out", tmp_path / "tars")
    )
    assert exported(tmp_path / "tars") == exported(shards)
    assert "4 rows" in succeeded(cemat("shards", "verify", shards)).out
    assert stats(shards)["dropped"] == {"empty": 1}
    assert "Hund" in succeeded(cemat("shards", "show", shards, "-n", 3)).out
    ids = column(shards, "src_ids", "train/de-en")[0]
    corpora = [parallel(tmp_path, "again", de=["Der Hund läuft."])]
    succeeded(prepare(tmp_path, corpora, vocabulary={"reuse": "shards"}))
    assert column(shards, "src_ids") == [ids]


def test_the_preflight_sizes_a_job_and_writes_nothing(tmp_path):
    lines = sentences(100_000, words=14)
    corpora = [parallel(tmp_path, de=lines), parallel(tmp_path, "small", en=lines[:7])]
    out = succeeded(prepare(tmp_path, corpora, "--check")).out
    rows = [int(row.replace(",", "")) for row in re.findall(r"(?:B|bytes) +([\d,]+) ", out)]
    assert rows == [pytest.approx(100_000, rel=0.1), 7]
    assert re.search(r"small +en +1 ", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.de", "recipe.yaml", "small.en"]

    refused(prepare(tmp_path, corpora, "--check", out="."), "not shards")
    refused(prepare(tmp_path, [parallel(tmp_path, de="süß".encode("utf-16"))], "--check"), "UTF-16")
    write(tmp_path / "muse/en-de.txt", ["no pairs of words"])
    refused(prepare(tmp_path, corpora, "--check", dictionaries="muse"), "en-de.txt:1")


def test_a_work_folder_that_is_a_link_keeps_its_other_files(tmp_path):
    mine = [
        write(tmp_path / "scratch" / name, "mine") for name in (".notes", "runs/a/b", "store/x")
    ]
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/.cemat-work").symlink_to(tmp_path / "scratch")
    flags = "--work", tmp_path / "scratch"
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=["ein Hund"])], *flags))
    assert all(path.exists() for path in mine)


@pytest.mark.slow
def test_a_shard_that_was_left_short_is_never_published(tmp_path):
    shards, corpora = tmp_path / "shards", [parallel(tmp_path, de=["ein Hund"])]
    succeeded(prepare(tmp_path, corpora))
    (shard,) = stamps(shards)
    name = checksum(shard)
    shard.unlink()
    write(work_of(shards) / "store" / name[:2] / name, "short")
    succeeded(prepare(tmp_path, corpora))
    assert checksum(shard) == name


def test_a_worker_of_another_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cemat.pipeline.plan.program_versions", lambda: {"sacremoses": "0.0"})
    refused(
        prepare(tmp_path, [parallel(tmp_path, de=["a"])]), "A worker has sacremoses", "with 0.0"
    )


@pytest.mark.parametrize("damage", [(b'"rows": 4', b'"rows": 5'), (b'"files"', b'"filed"')])
def test_a_damaged_receipt_is_not_trusted(tmp_path, damage):
    corpora = [parallel(tmp_path, en=sentences(40))]
    succeeded(prepare(tmp_path, corpora))
    before = contents(tmp_path / "shards", work=True)
    for receipt in work_of(tmp_path / "shards").rglob("*.receipt"):
        receipt.write_bytes(receipt.read_bytes().replace(*damage))
    assert contents(tmp_path / "shards", work=True) != before
    succeeded(prepare(tmp_path, corpora))
    assert contents(tmp_path / "shards", work=True) == before


def test_a_damaged_manifest_is_refused_with_a_remedy_that_works(tmp_path):
    corpora, out = [parallel(tmp_path, en=sentences(40))], tmp_path / "shards"
    succeeded(prepare(tmp_path, corpora))
    before = contents(out)
    write(out / "manifest.json", "{")
    refused(prepare(tmp_path, corpora), "empty their folder")
    for path in list(out.glob("[!.]*")):
        path.rename(tmp_path / f"moved-{path.name}")
    assert "already done" in succeeded(prepare(tmp_path, corpora)).err
    assert contents(out) == before


def test_check_reports_an_unfinished_dataflow_job(tmp_path):
    claim = {"run": "r", "dataflow": {"project": "p", "region": "r", "name": "n", "id": "7"}}
    write(tmp_path / "shards/.cemat-work/claim", json.dumps(claim))
    refused(prepare(tmp_path, [parallel(tmp_path, en=["a"])], "--check"), "Dataflow job 7")
