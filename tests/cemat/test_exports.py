"""Each export, loaded by the tool that it is for."""

import csv
import json

import pytest
import yaml
from subword_nmt.apply_bpe import BPE

import cemat as package
from cemat.common.locks import staging_folder
from cemat.schemas.shards import ShardFolder
from tests.helpers import (
    cemat,
    column,
    consumer,
    contents,
    exported,
    parallel,
    prepare,
    refused,
    run,
    succeeded,
    write,
)


def export(shards, kind, out, *flags):
    succeeded(cemat("shards", "export", shards, "--format", kind, "--out", out, *flags))
    return out


def lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def subword_pairs(row):
    return sorted(pair for link in row.links("subword") for pair in link.pairs)


def test_text_links_count_words_or_subwords_in_the_direction_asked_for(awkward, tmp_path):
    out = export(awkward, "text", tmp_path, "--pair", "en-de", "--split", "train")
    suffixes = "de", "en", "tok.de", "tok.en", "bpe.de", "bpe.en", "align", "bpe.align"
    assert {path.name for path in out.iterdir()} == {f"train.en-de.{s}" for s in suffixes}
    assert lines(out / "train.en-de.align")[:3] == ["0-0 1-1", "1-1 4-4", ""]
    english, german, links = (
        lines(out / f"train.en-de.bpe.{s}")[0].split() for s in ("en", "de", "align")
    )
    pairs = [tuple(map(int, link.split("-"))) for link in links]
    compound = [j for i, j in pairs if i == len(english) - 1]
    assert len(compound) > 1
    assert "".join(german[j] for j in compound).replace("@@", "") == "Hundehütte"
    for row, line in zip(
        package.Shards(awkward).rows(pairs="en-de"),
        lines(out / "train.en-de.bpe.align"),
        strict=True,
    ):
        assert line.split() == [f"{i}-{j}" for i, j in subword_pairs(row)]


def test_exported_words_give_the_subwords_and_come_back_with_their_links(shards, tmp_path):
    text = export(shards.folder, "text", tmp_path / "text", "--pair", "de-en", "--split", "train")
    with (shards.folder / "bpe.codes").open(encoding="utf-8") as codes:
        cut = list(map(BPE(codes).process_line, lines(text / "train.de-en.tok.de")))
    assert cut == lines(text / "train.de-en.bpe.de")
    files = {code: f"text/train.de-en.tok.{code}" for code in ("de", "en")}
    corpus = {
        "name": "c",
        "parallel": files,
        "stage": "tokenized",
        "links": "text/train.de-en.align",
    }
    succeeded(prepare(tmp_path, [corpus], vocabulary={"reuse": str(shards.folder)}))
    assert exported(tmp_path / "shards")["train.de-en.bpe.align"] == lines(
        text / "train.de-en.bpe.align"
    )


def test_choosing_rows_that_are_not_there_writes_nothing(awkward, tmp_path):
    command = "shards", "export", awkward, "--out", tmp_path
    refused(cemat(*command, "--pair", "en-de,en-fr"), "en-fr", "train de-en")
    refused(cemat(*command, "--split", "dev"), "'dev' is not a split")
    refused(cemat(*command[:-1], "s3://bucket/x"), "local path")
    refused(cemat(*command, "--split", "valid", "--pair", "no"), "No such rows")
    assert not contents(tmp_path)
    export(awkward, "tsv", tmp_path, "--pair", "no", "--pair", "en-de", "--split", "train,test")
    assert set(map(str, contents(tmp_path))) == {
        "train.no.tsv",
        "train.en-de.tsv",
        "test.en-de.tsv",
    }


def test_a_second_export_adds_to_a_folder_or_leaves_it_whole(awkward, tmp_path):
    for kind in ("fairseq", "marian"):
        for flags in (("--pair", "no"), ("--pair", "de-en")):
            export(awkward, kind, tmp_path / f"{kind}-parts", *flags)
        whole = export(awkward, kind, tmp_path / kind)
        assert contents(tmp_path / f"{kind}-parts") == contents(whole)
    for kind in ("parquet", "webdataset"):
        before = contents(out := export(awkward, kind, tmp_path / kind, "--pair", "no"))
        flags = "--format", kind, "--out", out, "--pair", "de-en", "--overwrite"
        refused(cemat("shards", "export", awkward, *flags), "one command")
        assert contents(out) == before


def test_missing_links_and_another_vocabulary_are_named(awkward, tmp_path):
    command = "shards", "export", "--format", "marian", "--out", tmp_path / "out"
    assert "linked" not in succeeded(cemat(*command, awkward)).err
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=["the dog"], fr=["le chien"])]))
    refused(cemat(*command, tmp_path / "shards"), "another vocabulary")
    result = succeeded(cemat(*command, tmp_path / "shards", "--overwrite"))
    assert "No word of en-fr is linked" in result.err


def test_a_part_of_the_shards_holds_no_text_of_the_rest(tmp_path):
    corpora = [parallel(tmp_path, c, **{c: [f"{c} text"] * 2}) for c in ("de", "fr")]
    succeeded(prepare(tmp_path, corpora))
    out = export(tmp_path / "shards", "arrow", tmp_path / "part", "--pair", "de")
    succeeded(cemat("shards", "verify", out))
    assert [json.loads(line)["text"] for line in lines(out / "dropped.jsonl")] == [["de text"]]


def test_tsv_keeps_its_columns_and_holds_no_formula(awkward, tmp_path):
    with (export(awkward, "tsv", tmp_path, "--pair", "en-de") / "train.en-de.tsv").open(
        encoding="utf-8", newline=""
    ) as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows.pop(3) == [" =1+1 a tab", "- ein CR"]
    wanted = [[r.source.text, r.target.text] for r in package.Shards(awkward).rows(pairs="en-de")]
    assert rows == wanted[:3] + wanted[4:]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "tsv", "parquet", "fairseq", "marian", "webdataset"])
def test_shards_without_text_are_exported_too(tmp_path, kind):
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=["Yes."], de=["Ja."])], keep_text=False))
    files = contents(export(tmp_path / "shards", kind, tmp_path / "out"))
    assert files == contents(export(tmp_path / "shards", kind, tmp_path / "out"))
    assert kind != "tsv" or list(files.values()) == [b"Ja .\tYes .\n"]


def test_datasets_loads_the_parquet_by_its_card(awkward, tmp_path):
    from datasets import get_dataset_config_names, load_dataset

    out = export(awkward, "parquet", tmp_path / "hub", "--pair", "en-de,no")
    assert get_dataset_config_names(str(out)) == ["en-de", "no"]
    pairs = load_dataset(str(out), "en-de")
    assert pairs.num_rows == {"train": 24, "validation": 1, "test": 1}
    assert list(pairs["train"]["src_ids"]) == column(awkward, "tgt_ids", "train/de-en")
    row = pairs["validation"][0]
    assert (row["src_words"], row["tgt_words"]) == (["Ω", "dog"], ["Hund", "Ωx"])
    assert row["links"] == [
        {"src_start": 1, "src_end": 2, "tgt_start": 0, "tgt_end": 1, "origin": 0}
    ]
    assert len(load_dataset(str(out), "no", split="train")) == 3
    assert "<b>" not in (out / "README.md").read_text("utf-8")


def test_every_id_has_a_name_of_its_own(awkward, tmp_path):
    vocabulary = ShardFolder(awkward).vocabulary
    marked, names = [symbol.marked for symbol in vocabulary.symbols], vocabulary.unique_names
    assert {"null", "no", ":", "#", '"'} < set(names)
    assert all(marked.count(name) == 2 for name in ("<unk>", "</s>", "[de]", "<mask>", "a@@"))
    assert names.index("<mask>") == vocabulary.mask
    loaded = yaml.safe_load((export(awkward, "marian", tmp_path) / "vocab.yml").read_text("utf-8"))
    assert list(loaded.items()) == list(zip(names, range(len(vocabulary)), strict=True))


IN_FAIRSEQ = """
import json, sys
from fairseq.data import Dictionary
from fairseq.data.data_utils import load_indexed_dataset
from fairseq.tasks.translation import load_langpair_dataset

folder, found = sys.argv[1], {}
symbols = Dictionary.load(f"{folder}/dict.txt")
for split in ("train", "valid", "test"):
    pairs = load_langpair_dataset(
        folder, split, "en", symbols, "de", symbols, False, None, 1, False, False, 1024, 1024,
        load_alignments=True,
    )
    rows = (pairs[i] for i in range(len(pairs)))
    found[split] = [[row[k].tolist() for k in ("source", "target", "alignment")] for row in rows]
mono = load_indexed_dataset(f"{folder}/no/train", symbols)
found["no"] = [mono[i].tolist() for i in range(len(mono))]
print(json.dumps(found | {"symbols": symbols.symbols}))
"""


@pytest.mark.slow
def test_fairseq_loads_the_same_ids_and_links_and_trains(awkward, tmp_path):
    python, shards = consumer("fairseq/bin/python"), package.Shards(awkward)
    out = export(awkward, "fairseq", tmp_path)
    found = json.loads(run(python, "-c", IN_FAIRSEQ, out).stdout.splitlines()[-1])
    assert found["symbols"] == ShardFolder(awkward).vocabulary.unique_names
    assert found["no"] == [[*row.source.ids, 2] for row in shards.rows(pairs="no")]
    for split in ("train", "valid", "test"):
        assert found[split] == [
            [[*row.source.ids, 2], [*row.target.ids, 2], [n for p in subword_pairs(row) for n in p]]
            for row in shards.rows(split, "en-de")
        ]
    sizes = [
        f"--{s}coder-{key}" for s in ("en", "de") for key in ("embed-dim=16", "ffn-embed-dim=16")
    ]
    flags = (
        "-s en -t de --load-alignments --arch transformer_align --optimizer adam --max-tokens 4096 "
        "--criterion label_smoothed_cross_entropy_with_alignment --max-update 1 --no-save --cpu "
        "--num-workers 0 --log-format json"
    )
    done = run(python.with_name("fairseq-train"), out, *flags.split(), *sizes)
    assert (
        float((done.stdout + done.stderr).split('"train_alignment_loss": "')[1].split('"')[0]) > 0
    )


@pytest.mark.slow
def test_marian_trains_with_the_links_and_knows_every_token(awkward, tmp_path):
    marian, out = consumer("marian/bin/pymarian"), export(awkward, "marian", tmp_path)
    text, vocabularies = (
        [out / f"train.de-en.{code}" for code in ("en", "de")],
        [out / "vocab.yml"] * 2,
    )
    common = "--train-sets", *text, "--vocabs", *vocabularies, "--model", out / "model.npz"
    common += "--cpu-threads", 1, "--workspace", 200
    flags = (
        "--type transformer --dim-emb 16 --enc-depth 1 --dec-depth 1 --max-length 200 --after 2e"
    )
    log = run(
        marian, "train", *common, *flags.split(), "--guided-alignment", out / "train.en-de.align"
    ).stderr
    assert "Using word alignments" in log
    assert "Seen 24 samples" in log
    # Made to write every token, it would write <unk> for one that it had misread.
    forced = " ".join(ShardFolder(awkward).vocabulary.unique_names[4:])
    text[0].write_text("x\n", "utf-8")
    text[1].write_text(f"{forced}\n", "utf-8")
    flags = "--force-decode --beam-size 1 --max-length-factor 100 --cpu-threads 1 --workspace 200"
    files = "--input", *text, "--vocabs", *vocabularies, "--models", out / "model.npz"
    assert run(marian, "decode", *files, *flags.split()).stdout.startswith(forced)


def test_what_a_killed_export_left_is_cleared_and_a_live_one_is_not(awkward, tmp_path):
    with staging_folder(tmp_path) as live:
        write(left := tmp_path / ".cemat-partial-killed/train.de-en.de", "half")
        succeeded(cemat("shards", "export", awkward, "--format", "tsv", "--out", tmp_path))
        assert (live.exists(), left.parent.exists()) == (True, False)


def test_every_formula_is_guarded_in_tsv(tmp_path):
    formulas = ["+A1&B1", "-2+3", "=1", "@SUM(A1)", "- A1", "-cmd|x", '"=1"']
    succeeded(prepare(tmp_path, [parallel(tmp_path, en=[*formulas, "- Hello, you!", "a=1"])]))
    succeeded(
        cemat("shards", "export", tmp_path / "shards", "--format", "tsv", "--out", tmp_path / "o")
    )
    lines = (tmp_path / "o/train.en.tsv").read_text().splitlines()
    assert lines == [*(f" {each}" for each in formulas), "- Hello, you!", "a=1"]


def test_opustrainers_columns_hold_no_formula(tmp_path):
    succeeded(prepare(tmp_path, [parallel(tmp_path, de=["=A1 x"], en=["@SUM(A1)"])]))
    flags = "--format", "opustrainer", "--out", tmp_path / "o"
    succeeded(cemat("shards", "export", tmp_path / "shards", *flags))
    assert (tmp_path / "o/train.de-en.tsv").read_text() == " =A1 x\t @SUM(A1)\t\n"
