import io
import random
import re
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest
from subword_nmt import apply_bpe
from subword_nmt import learn_bpe as subword_nmt_learn

from cemat.common.errors import CematError
from cemat.common.lines import read_lines
from cemat.common.ragged import Ragged
from cemat.schemas.vocabulary import UNK, Vocabulary
from cemat.text.bpe.apply import Bpe
from cemat.text.bpe.codes import Codes
from cemat.text.bpe.learn import language_weights, learn_bpe
from cemat.text.encoder import SubwordEncoder
from cemat.text.subwords.bpe import BpeModel
from cemat.text.words import WordCache, Words
from tests.helpers import write


def random_words(seed, count, alphabet="aaabbc#é中😀"):
    rng = random.Random(seed)
    return ["".join(rng.choices(alphabet, k=rng.randint(1, 9))) for _ in range(count)]


def their_codes(words, merges):
    out = io.StringIO()
    subword_nmt_learn.learn_bpe([" ".join(words)], out, merges)
    return out.getvalue()


def marked(codes, words):
    return " ".join("@@ ".join(pieces) for pieces in Bpe(codes)(words).tolist())


@pytest.mark.parametrize("seed", range(12))
def test_merges_and_pieces_equal_subword_nmt(seed):
    words, unseen = random_words(seed, 400), random_words(-seed - 1, 200)
    codes = learn_bpe(Counter(words), 1_000)
    assert codes.text == their_codes(words, 1_000)
    assert marked(codes, unseen) == apply_bpe.BPE(io.StringIO(codes.text)).segment(" ".join(unseen))


def recounted_merges(counts):
    """BPE by its definition: every pair is counted again before each merge."""
    words = {" ".join(word) + "</w>": count for word, count in counts.items()}
    while True:
        pairs = Counter()
        for word, count in words.items():
            for pair in pairwise(word.split()):
                pairs[pair] += count
        best = max(pairs, key=lambda pair: (pairs[pair], pair), default=None)
        if pairs[best] < 2:
            return
        yield best
        pattern, cut = re.compile(rf"(?<!\S){' '.join(best)}(?!\S)"), Counter()
        for word, count in words.items():
            cut[pattern.sub("".join(best), word)] += count
        words = cut


@pytest.mark.parametrize("seed", range(6))
def test_merges_are_exact_for_counts_of_any_size_and_a_literal_end_mark(seed):
    rng = random.Random(seed)
    words = random_words(seed, 80, ["a", "a", "b", "</w>"])
    counts = {word: int(10 ** rng.uniform(0, 12)) for word in words}
    assert learn_bpe(counts, 10_000).merges == tuple(recounted_merges(counts))


def test_a_word_far_longer_than_the_others_is_cut_as_in_subword_nmt():
    words = [*random_words(0, 300), "".join(random_words(1, 200)), "a" * 999]
    codes = learn_bpe(Counter(words), 200)
    assert marked(codes, words) == apply_bpe.BPE(io.StringIO(codes.text)).segment(" ".join(words))


def test_merges_equal_subword_nmt_on_real_text(data):
    words = " ".join(read_lines(data / "multi30k/val.de.gz")).split()
    assert learn_bpe(Counter(words), 1_500).text == their_codes(words, 1_500)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("header", ["#version: 0.2\n", ""])
def test_shuffled_and_repeated_merges_apply_as_in_subword_nmt(tmp_path, seed, header):
    words, rng = random_words(seed, 300), random.Random(seed)
    merges = [*learn_bpe(Counter(words), 60).merges, ("a", "</w>"), ("b", "a</w>")] * 2
    rng.shuffle(merges)
    text = header + "".join(f"{left} {right}\n" for left, right in merges)
    codes = Codes.load(write(tmp_path / "codes", text))
    assert marked(codes, words) == apply_bpe.BPE(io.StringIO(text)).segment(" ".join(words))
    vocabulary = Vocabulary.build(pieces_of(codes, set("".join(words))), [])
    assert UNK not in SubwordEncoder(vocabulary, Bpe(codes))(Words.from_lists([words])).ids.values


def test_fastbpe_codes_mean_what_version_two_does(tmp_path):
    codes = Codes.load(write(tmp_path / "codes", ["# # 9", "a b</w> 7"]))
    assert codes == Codes((("#", "#"), ("a", "b</w>")))
    with pytest.raises(CematError, match="codes:2: expected a merge"):
        Codes.load(write(tmp_path / "codes", ["a b", "a b c d"]))


@pytest.mark.parametrize("count", ["", " 5"], ids=["subword-nmt", "fastBPE"])
def test_no_merge_is_skipped_for_looking_like_a_comment_or_a_blank(tmp_path, count):
    merges = ["# #", "a \xa0", "# #", "a\xa0 b</w>", "\u2028 \x85", "\xa0 \u2028"]
    text = "#version: 0.2\n" + "".join(f"{merge}\n" for merge in merges)
    saved = [merge + count for merge in merges] if count else text
    words = ["###", "a\xa0b", "x\u2028\x85y", "\xa0\u2028z"]
    expected = " ".join(apply_bpe.BPE(io.StringIO(text)).segment_tokens(words))
    assert marked(Codes.load(write(tmp_path / "codes", saved)), words) == expected
    assert "\xa0\u2028@@" in expected


def test_balancing_scales_small_languages_up():
    sentences = {"en": 800, "kk": 100}
    assert language_weights(sentences, 1) == {"en": 1, "kk": 1}
    assert language_weights(sentences, 3) == pytest.approx({"en": 1, "kk": 4})


def test_a_literal_marker_survives_and_a_real_one_does_not():
    words = ["to@@", "do", "@@", "garden"]
    codes = learn_bpe(Counter(words * 2), 3)
    vocabulary = Vocabulary.build(pieces_of(codes, set("".join(words))), [])
    ids = SubwordEncoder(vocabulary, Bpe(codes))(Words.from_lists([words])).ids.values
    assert vocabulary.words(ids) == words
    assert Vocabulary.build([("gar", False), ("den", False)], []).words([4, 5]) == ["garden"]


def test_the_word_cache_computes_each_word_once_and_stays_bounded():
    computed = []

    def compute(words):
        computed.extend(words)
        return Ragged.from_lists([list(word.encode()) for word in words])

    cache = WordCache(compute, limit=3)
    for words in (["a", "bb"], ["c", "a"], ["bb", "d"], ["a"]):
        assert cache(pa.array(words)).tolist() == [list(word.encode()) for word in words]
    assert computed == ["a", "bb", "c", "d", "a"]


def pieces_of(codes, alphabet):
    with tempfile.TemporaryDirectory() as folder:
        codes.save(path := Path(folder, "codes"))
        return BpeModel.pieces(path, alphabet)
