import json
import shutil

import pytest
import sacrebleu

from cemat import CematError, Translator
from cemat.scoring import score
from cemat.translator import PART_SUBWORDS, split_long
from tests.helpers import altered, cemat, refused, succeeded, write

EN_DE = "-s", "en", "-t", "de"


@pytest.fixture(scope="module")
def test_set(generated):
    return generated / "corpus/test.en", generated / "corpus/test.de"


def test_a_copied_model_folder_translates_raw_text(translator, test_set, tmp_path):
    lines, references = (path.read_text("utf-8").splitlines() for path in test_set)
    loaded = Translator(shutil.copytree(translator / "model", tmp_path / "anywhere"))
    found = loaded.translate(lines, "en", "de")
    assert sum(a == b for a, b in zip(found, references, strict=True)) > len(lines) / 3
    assert loaded.translate(lines[0], "EN", "deu") == found[0]
    assert loaded.translate(iter([]), "en", "de") == []
    assert loaded.directions == ("en-de",)


@pytest.mark.parametrize("batch_size", [1, 2, 64])
def test_five_lines_in_five_lines_out(translator, batch_size):
    first, last = "The dog finds a book.", "The cats buy the key."
    lines = [first, "", "   ", "The dog finds a book. " * 40 + "The " + "dog " * 300, last]
    stdin = ("\ufeff" + "\r\n".join(lines)).encode()
    result = cemat("translate", translator, *EN_DE, "--batch-size", batch_size, stdin=stdin)
    alone = Translator(translator).translate([first, last], "en", "de")
    out = succeeded(result).out.split("\n")
    assert [*out[:3], *out[4:]] == [alone[0], "", "", alone[1], ""]
    assert out[3].startswith(" ".join([alone[0]] * 40))
    assert "translated in parts" in result.err


def test_splitting_a_long_line_loses_nothing(shards):
    vocabulary = shards.vocabulary
    inner, final = vocabulary.piece_ids["a", False], vocabulary.piece_ids["a", True]
    ids = [inner, inner, final] * 1_000 + [inner] * 600
    parts = list(split_long(ids, vocabulary))
    assert [i for part in parts for i in part] == ids
    assert max(map(len, parts)) <= PART_SUBWORDS
    assert all(part[-1] == final for part in parts if final in part)


def test_no_special_or_marker_comes_out_of_odd_input(translator):
    lines = ["<mask> </s> [de] <pad>", "中文 ☃", "a\rb\u2028c", "@@ @-@"]
    out = succeeded(cemat("translate", translator, *EN_DE, stdin="\n".join(lines).encode())).out
    assert len(out.splitlines()) == 4
    assert not set(out) & set("<>[]@")


def test_the_wrong_model_for_the_job_names_the_next_step(pretrained, translator, tmp_path):
    refused(cemat("translate", pretrained, *EN_DE), "does not translate yet", "--objective at")
    refused(
        cemat("translate", translator, "-s", "de", "-t", "en"), "trained on en-de", "--pairs de-en"
    )
    refused(cemat("translate", tmp_path, *EN_DE), "holds no model")
    refused(cemat("translate", translator, *EN_DE, stdin=b"ok\ncaf\xe9\n"), "stdin:2", "UTF-8")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "model.json", "vocabulary.json", "bpe.codes"]
)
def test_a_damaged_model_folder_names_the_file(translator, name):
    path = translator / "model" / name
    with altered(path, path.read_bytes()[:-20]), pytest.raises(CematError, match=name):
        Translator(translator)


def test_evaluate_equals_sacrebleu_on_the_translations(translator, test_set, tmp_path):
    files = "--input", test_set[0], "--reference", test_set[1]
    result = cemat("evaluate", translator, *EN_DE, *files, "--json", "--output", tmp_path / "out")
    scores = json.loads(succeeded(result).out)
    found = succeeded(cemat("translate", translator, *EN_DE, stdin=test_set[0].read_bytes())).out
    assert found == (tmp_path / "out").read_text("utf-8")
    pair = found.splitlines(), [test_set[1].read_text("utf-8").splitlines()]
    assert scores["bleu"] == sacrebleu.corpus_bleu(*pair).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(*pair).score
    assert "case:mixed|eff:no|tok:13a" in scores["bleu_signature"]
    assert "nc:6" in scores["chrf_signature"]


def test_evaluate_refuses_unequal_files_and_overwriting_them(translator, test_set, tmp_path):
    command = "evaluate", translator, *EN_DE, "--input", test_set[0], "--reference"
    refused(cemat(*command, write(tmp_path / "short", ["x"])), "has 40 lines", "short has 1")
    refused(cemat(*command, test_set[1], "--output", test_set[1]), "would overwrite")


def test_references_are_untouched_and_chinese_is_scored_by_character():
    reference = ["Este o țară foarte mare"]
    assert score(reference, reference, "ro")["bleu"] == pytest.approx(100)
    assert score(["Este o tara foarte mare"], reference, "ro")["bleu"] < 50
    assert score(["我们今天去北京"], ["我们今天去上海"], "zh")["bleu"] > 50
