import pyarrow as pa
import pytest

from cemat.text.subwords import commonest
from cemat.text.subwords.commonest import CommonestWords, in_batches


def chosen(counts, limit):
    words = CommonestWords(limit)
    for batch in in_batches(pa.table({"word": list(counts), "count": list(counts.values())})):
        words.extend(*batch)
    return words


@pytest.fixture(autouse=True, params=[1, 2**24], ids=["word by word", "at once"])
def _batch_bytes(request, monkeypatch):
    monkeypatch.setattr(commonest, "_BATCH_BYTES", request.param)


def test_the_commonest_words_stay_and_a_tie_goes_to_the_earlier():
    counts = {"a": 1, "b": 2, "valid": 0, "c": 2, "x" * 1_001: 9, "d": 3, "e": 2}
    assert chosen(counts, 3).pop_all() == {"d": 3, "b": 2, "c": 2}
    assert list(chosen(counts, None).pop_all()) == list("abcde")


def test_languages_are_added_by_their_weights():
    words = CommonestWords(2)
    words.add(chosen({"a": 4, "b": 3}, 2), 1.0)
    words.add(chosen({"c": 2, "b": 1}, 2), 2.6)
    assert words.pop_all() == {"b": 6, "c": 5}


def test_long_words_are_bounded_by_their_characters(monkeypatch):
    monkeypatch.setattr(commonest, "MAX_CHARACTERS", 100)
    counts = {"ก" * 40: 3, "ข" * 40: 5, "ค" * 40: 4, "a": 1}
    assert chosen(counts, 4).pop_all() == {"ข" * 40: 5, "ค" * 40: 4}
    assert chosen(counts, 7).pop_all() == chosen(counts, None).pop_all() == counts
