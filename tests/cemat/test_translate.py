import gzip
import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from inspect import signature
from itertools import islice, repeat

import pytest
import sacrebleu
from sacremoses import MosesTokenizer

from cemat import CematError, Translator
from cemat.cli.decoding import with_search
from cemat.common.streaming import chunks, stream_chunks
from cemat.trainer.decoding.search import TUNED, Search
from cemat.translation.bayes_risk import expected_chrf
from cemat.translation.lines import PART_SUBWORDS, split_long
from cemat.translation.scoring import paired_bootstrap, rouge, score, tokenized_bleu
from tests.helpers import altered, cemat, refused, succeeded, write

EN_DE = "-s", "en", "-t", "de"


@pytest.fixture(scope="module")
def test_files(generated):
    return generated / "corpus/test.en", generated / "corpus/test.de"


def test_a_copied_model_folder_translates_raw_text(translator, test_files, tmp_path):
    lines, references = (path.read_text("utf-8").splitlines() for path in test_files)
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
    out = succeeded(
        cemat("translate", translator, *EN_DE, "--raw", stdin="\n".join(lines).encode())
    ).out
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


def test_evaluate_equals_sacrebleu_on_the_translations(translator, test_files, tmp_path):
    files = "--input", test_files[0], "--reference", test_files[1]
    result = cemat("evaluate", translator, *EN_DE, *files, "--json", "--output", tmp_path / "out")
    scores = json.loads(succeeded(result).out)
    found = succeeded(cemat("translate", translator, *EN_DE, stdin=test_files[0].read_bytes())).out
    assert found == (tmp_path / "out").read_text("utf-8")
    pair = found.splitlines(), [test_files[1].read_text("utf-8").splitlines()]
    assert scores["bleu"] == sacrebleu.corpus_bleu(*pair).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(*pair).score
    assert "case:mixed|eff:no|tok:13a" in scores["bleu_signature"]
    assert "nc:6" in scores["chrf_signature"]


def test_evaluate_refuses_unequal_files_and_overwriting_them(translator, test_files, tmp_path):
    command = "evaluate", translator, *EN_DE, "--input", test_files[0], "--reference"
    refused(cemat(*command, write(tmp_path / "short", ["x"])), "has 40 lines", "short has 1")
    refused(cemat(*command, test_files[1], "--output", test_files[1]), "would overwrite")


def test_references_are_untouched_and_chinese_is_scored_by_character():
    reference = ["Este o țară foarte mare"]
    assert score(reference, [reference], "ro")["bleu"] == pytest.approx(100)
    assert score(["Este o tara foarte mare"], [reference], "ro")["bleu"] < 50
    assert score(["我们今天去北京"], [["我们今天去上海"]], "zh")["bleu"] > 50


def test_n_best_lists_and_scores(translator):
    stdin = b"The dog finds a book.\n\nThe cats buy the key.\n"
    plain, scored, listed = (
        succeeded(cemat("translate", translator, *EN_DE, *flags, stdin=stdin)).out.splitlines()
        for flags in ((), ("--scores",), ("--n-best", 3))
    )
    rows = [line.split("\t") for line in listed]
    assert [number for number, *_ in rows] == list("1112333")
    assert [line.split("\t")[1] for line in scored] == plain == [rows[i][2] for i in (0, 3, 4)]
    assert (
        0 > float(scored[0].split()[0]) == float(rows[0][1]) > float(rows[1][1]) > float(rows[2][1])
    )
    refused(cemat("translate", translator, *EN_DE, "--top-k", 3), "sample")
    refused(
        cemat("translate", translator, *EN_DE, "--min-length", 9, "--max-length", 3),
        "at least min_length, which is 9",
    )


def test_a_pipe_is_answered_while_it_is_open(translator):
    command = [sys.executable, "-m", "cemat", "translate", translator, *EN_DE]
    lines = ["The dog finds a book.", "The cats buy the key."]
    wanted = Translator(translator).translate(lines, "en", "de")
    with subprocess.Popen(
        ["timeout", "100", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        # The first write stops inside the second line.
        for written, answer in zip((f"{lines[0]}\nThe", f"{lines[1][3:]}\n"), wanted, strict=True):
            process.stdin.write(written.encode())
            assert process.stdout.readline().decode() == f"{answer}\n"
    assert process.returncode == 0


def test_chunks_of_an_endless_input_are_bounded_in_lines_and_characters():
    assert [len(chunk) for chunk in islice(chunks(repeat("a")), 2)] == [2_000] * 2
    assert len(next(chunks(repeat("a" * 400_000)))) == 3


def test_tokenized_bleu_and_the_bootstrap_are_labelled_apart(translator, nat, test_files, tmp_path):
    files = "--input", test_files[0], "--reference", test_files[1]
    command = "evaluate", translator, *EN_DE, *files, "--against", nat, "--iterations", 1
    scores = json.loads(succeeded(cemat(*command, "--json", "--output", tmp_path / "out")).out)
    found, wanted = (
        [
            MosesTokenizer("de").tokenize(line, True, True)
            for line in path.read_text("utf-8").splitlines()
        ]
        for path in (tmp_path / "out", test_files[1])
    )
    assert scores["tokenized_bleu"] == sacrebleu.corpus_bleu(found, [wanted], tokenize="none").score
    assert "tok:none" in scores["tokenized_bleu_signature"]
    other = json.loads(cemat("evaluate", nat, *EN_DE, *files, "--iterations", 1, "--json").out)
    assert scores["against"]["bleu"]["difference"] == pytest.approx(scores["bleu"] - other["bleu"])
    out = succeeded(cemat(*command)).out
    assert "Tokenized BLEU" in out
    assert out.count("p = ") == 3


def test_the_bootstrap_tells_a_real_gap_from_noise(test_set):
    right = test_set[1]
    odd, even = (
        [line if i % 2 == n else "falsch ist das" for i, line in enumerate(right)] for n in (0, 1)
    )
    p = [paired_bootstrap(a, odd, [right], "de")["bleu"]["p_value"] for a in (right, even, odd)]
    assert p[0] < 0.01 < 0.1 < p[1] < p[2] == 1


def test_tokenized_bleu_takes_words_as_they_are():
    words = [["a", "@-@", "b", "&apos;s", "c"]]
    assert tokenized_bleu(words, words)["tokenized_bleu"] == pytest.approx(100)
    assert tokenized_bleu([["a", "@-@", "b", "&apos;", "s", "c"]], words)["tokenized_bleu"] < 60


def test_rouge_by_hand_in_three_scripts():
    wanted = pytest.approx({"rouge1": 75, "rouge2": 100 / 3, "rougeL": 50})
    assert rouge(["Cats sat there, on"], [["the on cat sat"]], "en") == wanted
    assert rouge(["Кот сел там, на"], [["вот на кот сел"]], "ru") == wanted
    assert rouge(["猫坐那，上"], [["这上猫坐"]], "zh") == wanted


def test_a_steady_trickle_is_answered_in_parts():
    command = ["sh", "-c", "while echo a; do sleep 0.01; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        assert len(next(islice(stream_chunks(writer.stdout, "stdin"), 1, None))) < 500


def test_the_lines_before_a_bad_one_are_translated(translator):
    result = cemat("translate", translator, *EN_DE, stdin=b"The dog.\nThe cat.\ncaf\xe9\n")
    refused(result, "stdin:3")
    assert len(result.out.splitlines()) == 3
    refused(cemat("translate", translator, *EN_DE, stdin=gzip.compress(b"a\n", mtime=0)), "zcat")


def test_evaluate_takes_a_last_reference_that_is_blank(translator, tmp_path):
    command = (
        "evaluate",
        translator,
        *EN_DE,
        "--json",
        "--input",
        write(tmp_path / "a", ["a", "b", ""]),
    )
    result = succeeded(cemat(*command, "--reference", write(tmp_path / "b", ["c", ""])))
    assert json.loads(result.out)["sentences"] == 2
    refused(cemat(*command, "--reference", write(tmp_path / "b", ["", ""])), "is empty")


def test_a_misspelt_setting_is_named(translator):
    with pytest.raises(CematError, match="Did you mean 'beam'"):
        Translator(translator).translate("A dog.", "en", "de", beams=3)


def test_the_flags_of_a_search_have_its_defaults():
    flags = signature(with_search(lambda search: None)).parameters
    assert {name: flag.default for name, flag in flags.items()} | {"n_best": 1} == asdict(
        Search()
    ) | {"split": True, "raw": False, "glossary": None} | dict.fromkeys(TUNED)


def test_expected_chrf_is_sacrebleus_against_one_sample_and_favours_the_consensus():
    candidates = ["Der Hund findet ein Buch.", "Die Katze findet das Buch.", "Schlüssel kaufen"]
    for sample in candidates:
        theirs = [sacrebleu.sentence_chrf(each, [sample]).score / 100 for each in candidates]
        assert expected_chrf(candidates, [sample] * 2)[:3] == pytest.approx(theirs, abs=1e-4)
    scores = expected_chrf([], [*candidates, "Die Katze findet ein Buch."])
    assert scores[2] < min(scores[:2])


def test_a_sample_is_not_scored_against_itself():
    first, second = "Der Hund findet ein Buch.", "Die Katze findet das lange Buch."
    pairs = (first, second), (second, first)
    theirs = [sacrebleu.sentence_chrf(sample, [other]).score / 100 for sample, other in pairs]
    assert expected_chrf([], [first, second]) == pytest.approx(theirs, abs=1e-4)


def test_mbr_takes_the_candidate_that_is_most_like_the_samples(translator, test_files):
    lines, model = test_files[0].read_text("utf-8").splitlines()[:8], Translator(translator)
    hot = {"sample": True, "temperature": 2.0, "seed": 3, "raw": True}
    drawn = model.candidates(lines, "en", "de", n_best=8, **hot)
    chosen = model.candidates(lines, "en", "de", mbr=8, **hot)
    likeliest = model.translate(lines, "en", "de", raw=True)
    for (best,), samples, own in zip(chosen, drawn, likeliest, strict=True):
        texts = [each.text for each in samples]
        scores = dict(zip([own, *texts], expected_chrf([own], texts), strict=True))
        assert best.score == pytest.approx(scores[best.text]) == max(scores.values())
    assert [best.text for (best,) in chosen] != likeliest


def test_mbr_gives_the_same_lines_each_time_and_keeps_blank_ones(translator):
    stdin = b"The dog finds a book.\n\nThe cats buy the key. The dog finds a book.\n"
    first, second = (
        succeeded(cemat("translate", translator, *EN_DE, "--mbr", 4, "--scores", stdin=stdin)).out
        for _ in range(2)
    )
    assert first == second
    assert [bool(line.split("\t")[1]) for line in first.splitlines()] == [True, False, True]
    refused(cemat("translate", translator, *EN_DE, "--mbr", 1), "mbr")
