import gzip
import json
import os
import pickle
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import cemat as package
from cemat.dictionaries import aligner as aligner_module
from cemat.dictionaries.statistical import training
from cemat.dictionaries.statistical.confidence import WEIGHTS, add_distant_links
from cemat.dictionaries.statistical.counts import ROWS, Counts
from cemat.dictionaries.statistical.symmetrize import grow_diag_final
from statistical_aligner import grow_diag, numbered, parsed
from tests.dictionaries.made_up import made_up
from tests.helpers import cemat, parallel, prepare, refused, succeeded, write

TEXT, GOLD, ENTRIES = made_up(600, 1)
PAIRS = list(zip(TEXT["en"], TEXT["tr"], strict=True))
LANGUAGES = "-s", "en", "-t", "tr"


def bars(pairs):
    return "".join(f"{source} ||| {target}\n" for source, target in pairs)


def printed(*arguments, stdin=""):
    return succeeded(cemat("align", *arguments, stdin=stdin.encode())).out.split("\n")[:-1]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligner")
    package.Aligner.learn(PAIRS, "en", "tr").save(folder)
    return folder


@pytest.fixture(scope="module")
def lines(saved):
    return [pair.pharaoh for pair in package.Aligner.load(saved, "en", "tr").align(PAIRS)]


def test_the_links_are_the_true_ones(lines):
    assert len(numbered(parsed("\n".join(lines), 600)) ^ GOLD) < 0.03 * len(GOLD)


def test_every_kind_of_file_gives_the_same_lines(tmp_path, lines):
    files = {
        "a.en": "\ufeff" + "\r\n".join(TEXT["en"]),
        "a.tr.gz": gzip.compress("\n".join(TEXT["tr"]).encode()),
        "a.txt": bars(PAIRS),
        "a.jsonl": "".join(json.dumps({"tr": b, "en": a}) + "\n" for a, b in PAIRS),
        "a.csv": "tr,en\n" + "".join(f"{b},{a}\n" for a, b in PAIRS),
    }
    en, tr, txt, jsonl, csv = (write(tmp_path / name, text) for name, text in files.items())
    for given in ([en, tr], [txt], [jsonl], ["-"], [txt, "--tokenized", "--threads", 3]):
        assert printed(*given, *LANGUAGES, stdin=files["a.txt"]) == lines
    assert printed(csv, *LANGUAGES) == ["", *lines]


def test_blank_repeated_and_overlong_lines_keep_their_places(tmp_path, saved, lines):
    pairs = [("", ""), PAIRS[0], (PAIRS[1][0], ""), PAIRS[0], ("a " * 1_001, "b"), PAIRS[1]]
    path = write(tmp_path / "a.txt", bars(pairs) + "\n")
    result = succeeded(cemat("align", path, *LANGUAGES, "--aligner", saved))
    assert result.out.split("\n") == ["", lines[0], "", lines[0], "", lines[1], "", ""]
    assert "3 of 7 lines have a blank side" in result.err
    assert "over 1,000 words, so they have no links. The first is line 5." in result.err
    rows = ["\t".join(pair) for pair in PAIRS]
    rows[3], rows[300], rows[-1] = "", "no tab", "none"
    expected = ["" if n in (3, 300, 599) else line for n, line in enumerate(lines)]
    path = write(tmp_path / "a.tsv", "\n".join(rows) + "\n\t\n\n")
    assert printed(path, *LANGUAGES, "--aligner", saved) == [*expected, "", ""]


def test_the_pipeline_makes_the_same_links_and_each_opens_the_others_model(tmp_path, saved, lines):
    corpora = [parallel(tmp_path, **TEXT)]
    for name, alignment in (("own", {"statistical": True}), ("reused", {"reuse": str(saved)})):
        succeeded(prepare(tmp_path, corpora, out=name, alignment=alignment))
        rows = package.Shards(tmp_path / name).rows(pairs="en-tr")
        links = [" ".join("{}-{}".format(*k.pairs[0]) for k in row.links()) for row in rows]
        assert links == lines
    assert printed("-", *LANGUAGES, "--aligner", tmp_path / "own", stdin=bars(PAIRS)) == lines


def test_each_method_does_what_its_name_says_in_either_order_of_languages(saved):
    rng = np.random.default_rng(0)
    pairs = [(f"{a} {a.split()[0]}", " ".join(rng.choice(b.split(), 9))) for a, b in PAIRS[:99]]
    aligner, turned = (
        package.Aligner.load(saved, *codes) for codes in (("en", "tr"), ("tr", "en"))
    )
    methods = "forward", "reverse", "intersect", "union", "grow-diag", "grow-diag-final"
    found = {m: numbered([p.links for p in aligner.align(pairs, method=m)]) for m in methods}
    forward, reverse = found["forward"], found["reverse"]
    assert len({(row, j) for row, _, j in forward}) == len(forward)
    assert len({(row, i) for row, i, _ in reverse}) == len(reverse)
    assert (found["intersect"], found["union"]) == (forward & reverse, forward | reverse)
    assert found["intersect"] < found["grow-diag"] < found["grow-diag-final"] <= found["union"]
    back = turned.align([pair[::-1] for pair in pairs], method="forward")
    links = [pair.links for pair in back]
    assert {(row, j, i) for row, i, j in numbered(links)} == reverse
    assert links == list(map(sorted, links))


def test_growing_agrees_with_a_plain_implementation():
    rng = np.random.default_rng(0)
    for _ in range(200):
        ways = rng.random((2, *rng.integers(1, 9, 2))) < 0.25
        grow_diag_final(links := ways[0] & ways[1], *ways, 3)
        forward, reverse, grown = (set(map(tuple, np.argwhere(m))) for m in (*ways, links))
        assert grown == grow_diag(forward, reverse, final_and=False)
        grow_diag_final(links, *ways, 2)
        rest = np.argwhere(ways[0] | ways[1])
        assert all(links[i].any() or links[:, j].any() for i, j in rest)


def test_raw_text_has_words_characters_confidences_and_a_score(saved):
    (a, x), (b, y) = sorted(ENTRIES)[:2]
    pairs = [(f"😀 {a.title()},\xa0{b}.", f"{x} ({y})."), PAIRS[0], (PAIRS[0][0], PAIRS[1][1])]
    flags = "-", *LANGUAGES, "--aligner", saved
    raw, right, wrong = map(json.loads, printed(*flags, "--json", stdin=bars(pairs)))
    assert raw["source_words"] == ["😀", a.title(), ",", b, "."]
    spelled = [(pairs[0][0][slice(*i)], pairs[0][1][slice(*j)]) for i, j in raw["character_links"]]
    assert {(a.title(), x), (b, y)} <= set(spelled)
    assert len(raw["confidences"]) == len(raw["links"])
    assert right["score"] > 0.5 > 0.3 > wrong["score"]
    assert float(printed(*flags, "--scores", stdin=bars(pairs))[1].split("\t")[0]) == right["score"]


def test_only_ascii_whitespace_parts_tokenized_words(saved):
    (a, x), aligner = min(ENTRIES), package.Aligner.load(saved, "en", "tr")
    (pair,) = aligner.align([(f" 1\xa0000\tq\x96q  \x01 ▁{a}", f"{x}@@ q")], tokenized=True)
    assert pair.source_words == ["1\xa0000", "q\x96q", "\x01", f"▁{a}"]
    assert (3, 0) in pair.links


@pytest.mark.parametrize(
    ("name", "text"),
    [("w.txt", "{en} {tr}"), ("tr-en.txt", "{tr} {en}"), ("w.csv", "tr,en\n{tr},{en}")],
)
def test_a_dictionary_is_used_and_saved(tmp_path, name, text):
    words = write(tmp_path / name, text.format(en="walrus", tr="mors"))
    flags = "--dictionary", words, "--save", tmp_path / "saved"
    printed("-", *LANGUAGES, *flags, stdin=bars(PAIRS))
    aligner = pickle.loads(pickle.dumps(package.Aligner.load(tmp_path / "saved", "tr", "en")))
    assert (0, 2) in next(aligner.align([("mors xxx yyy", "qqq zzz walrus")])).links


def test_later_rounds_count_each_row_once_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(aligner_module, "ROUNDS", (200, 400, 9_000))
    learned = (package.Aligner.learn(iter(PAIRS * 9), "en", "tr", threads=n) for n in (1, 3))
    one, three = (dict(zip(*aligner._counts, strict=True)) for aligner in learned)
    assert one == three
    assert one[ROWS] == 5_400


def inflected(count, seed):
    """Pairs in which each word is new but for its ending, in any order, and their links."""
    rng, pairs, links = random.Random(seed), [], []
    endings = [("ly", "ca"), ("ed", "mu"), ("er", "ki"), ("ng", "or"), ("al", "sa"), ("ty", "ik")]

    def word(letters, ending):
        return "".join(rng.choices(letters, k=6)) + ending

    for _ in range(count):
        ours, theirs = rng.sample(endings, 2), rng.sample(range(2), 2)
        source = " ".join(word("abcdefgiklm", ending) for ending, _ in ours)
        pairs.append((source, " ".join(word("noprstuv", ours[i][1]) for i in theirs)))
        links.append([(i, theirs.index(i)) for i in range(2)])
    return pairs, numbered(links)


def share_found(aligner):
    pairs, gold = inflected(50, 1)
    return len(numbered([pair.links for pair in aligner.align(pairs)]) & gold) / len(gold)


def test_in_a_short_text_endings_link_words_that_were_never_seen(monkeypatch):
    pairs = inflected(300, 0)[0]
    assert share_found(package.Aligner.learn(pairs, "en", "tr")) > 0.9
    monkeypatch.setattr(training, "_FEW_ROWS", 300)
    assert share_found(package.Aligner.learn(pairs, "en", "tr")) < 0.7


def test_a_released_aligner_still_knows_its_endings():
    folder = Path(__file__).parents[1] / "released/aligner-1-endings"
    assert share_found(package.Aligner.load(folder, "en", "tr")) > 0.9


def test_distant_links_agree_with_a_plain_implementation():
    rng = np.random.default_rng(0)
    cells = np.argwhere(rng.random((9, 7)) < 0.5)
    features, weights = rng.normal(size=(len(cells), len(WEIGHTS))), rng.normal(size=len(WEIGHTS))
    first = 1 / (1 + np.exp(-features[:, :-2] @ weights[:-2]))
    add_distant_links(features, *cells.T.copy(), weights)
    for cell, found in zip(cells, features[:, -2:], strict=True):
        down, across = abs(cells - cell).T
        all_i, far_i = (first[(down == 0) & (across > least)].sum() for least in (0, 1))
        all_j, far_j = (first[(across == 0) & (down > least)].sum() for least in (0, 1))
        assert np.allclose(found, [far_i + far_j, min(all_i, 1) * far_j + min(all_j, 1) * far_i])


def test_counts_add_up_as_a_counter_does_while_their_table_grows():
    rng = np.random.default_rng(0)
    keys = rng.integers(-(2**63), 2**63 - 1, 2_000)
    parts = [rng.choice(keys, size) for size in (0, 1, 5, 40, 0, 900, 30, 3_000)]
    total = Counts.total(Counts(part, np.ones(len(part), np.float32)) for part in parts)
    assert list(zip(*total, strict=True)) == list(Counter(np.concatenate(parts)).items())


def test_bad_input_is_refused_with_its_place(tmp_path, saved):
    en, tr = write(tmp_path / "a.en", "a\nb\nc\n"), write(tmp_path / "a.tr", "x\ny\n\n")
    for content, phrase in (
        (b"a ||| x\nb\ty\n", "stdin:2: lacks |||"),
        (b"a ||| x ||| 1\n", "stdin:1: has ||| 2 times"),
        (b"a ||| x\n\xe9 ||| y\n", "stdin:2: this line is not UTF-8"),
        (b"\n", "no pair to learn from"),
    ):
        refused(cemat("align", "-", *LANGUAGES, stdin=content), phrase)
    assert len(printed(en, tr, *LANGUAGES)) == 3
    refused(cemat("align", en, write(tr, "x\ny\n"), *LANGUAGES), f"{en}:3: has no partner")
    refused(cemat("align", en, en, *LANGUAGES, "--save", saved), "already")
    refused(cemat("align", en, en, "-s", "en", "-t", "de", "--aligner", saved), "for de-en")
    refused(cemat("align", en, en, *LANGUAGES, "--aligner", tmp_path), "has no aligner")
    for pairs in ([("a", None)], [None], ("ab", "cd"), [{"en": "a", "tr": "b"}]):
        with pytest.raises(package.CematError, match="no pair of texts"):
            package.Aligner.learn(pairs, "en", "tr")


def test_remedies_are_for_the_command_and_not_for_a_recipe(tmp_path, saved):
    flags = *LANGUAGES, "--aligner", saved
    packed = gzip.compress(bars(PAIRS).encode(), mtime=0)
    refused(cemat("align", "-", *flags, stdin=packed), "put zcat in the pipe")
    table = write(tmp_path / "a.tsv", ["en-GB\ttr", *(f"{a} &amp;\t{b}" for a, b in PAIRS)])
    told = succeeded(cemat("align", table, "-s", "en-US", *flags[2:])).err
    assert "Set --read-as 'unescape: true'." in told
    assert "both become 'en'.\n" in told
    assert "recipe" not in told
    refused(cemat("align", table, *flags, "--read-as", "weight: 2"), "`weight` would do nothing")
    table = write(table, [f"{n}\t{a}\t{b}" for n, (a, b) in enumerate(PAIRS)])
    refused(cemat("align", table, *flags), "--read-as 'columns: {en: 2, tr: 3}'")


def test_a_saved_model_cuts_words_as_it_learned_them_and_other_words_are_told(tmp_path):
    text = bars((f"▁{a}.", b) for a, b in PAIRS[:50])
    learned = printed("-", *LANGUAGES, "--tokenized", "--save", tmp_path, stdin=text)
    applied = cemat("align", "-", *LANGUAGES, "--aligner", tmp_path, stdin=text.encode())
    assert (applied.out.splitlines(), applied.err) == (learned, "")
    assert "line 1 are not what spaces" in cemat("align", "-", *LANGUAGES, stdin=text.encode()).err


@pytest.mark.slow
def test_a_pipe_is_answered_line_by_line_without_beam_or_torch(saved, lines):
    code = "import sys; sys.modules.update(torch=None, apache_beam=None)"
    code += "; from cemat.cli.main import main; main()"
    command = [sys.executable, "-c", code, "align", "-", *LANGUAGES, "--aligner", saved]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        for pair, line in zip(PAIRS[:3], lines, strict=False):
            print(bars([pair]), end="", file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{line}\n"
    assert process.returncode == 0


def test_a_table_comes_through_a_pipe(saved, lines):
    reader, writer = os.pipe()
    with open(writer, "w") as file:
        file.writelines(f"{a}\t{b}\n" for a, b in PAIRS[:9])
    with open(reader):
        flags = "--format", "tsv", "--aligner", saved
        assert printed(f"/dev/fd/{reader}", *LANGUAGES, *flags) == lines[:9]
