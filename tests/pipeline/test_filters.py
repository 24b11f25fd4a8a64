import json
import sys

import pytest

from cemat.fitting.versions import changed_files, input_versions
from cemat.pipeline.cleaning.filters.registry import FILTERS
from tests.helpers import column, parallel, prepare, refused, stats, succeeded, write
from tests.test_docs import examples

KEPT = {
    "different_numbers": [
        ("It cost 1,250.50 euros.", "de", "Es kostete 1.250,50 Euro."),
        ("10,000 people", "fr", "10 000 personnes"),
        ("In 2019", "ar", "في ٢٠١٩"),
        ("2 million people", "zh", "200万人"),
        ("for £125m", "ja", "1億2,500万ポンドで"),
        ("at 7 p.m.", "de", "um 19:00 Uhr"),
        ("three of 40", "de", "3 von 40"),
        ("on 5 May 2020", "de", "am 05.05.2020"),
        ("85 mph", "de", "135 km/h"),
        ("the 1930s", "es", "los años 30"),
    ],
    "truncated": [
        ("We are going home now.", "zh", "我们现在回家"),
        ("A headline about the weather", "de", "Das Wetter"),
        ("“Yes.”", "de", "Ja, das kann man wohl so sagen."),
    ],
    "markup": [("If a < b and c > d, call AT&T.", "de", "Wenn a<b und c>d, ruf [sic] AT&T an.")],
    "mojibake": [
        ("No.", "pt", "NÃO É."),
        ("“Against”", "fi", "”Näitä”, hän sanoi."),
    ],
}
DROPPED = {
    "different_numbers": [
        ("In 2019", "de", "Im Jahr 2018"),
        ("100 of 2019", "de", "1000 von 2019"),
        ("In 2019", "ar", "في ٢٠١٨"),
        ("19% tax, 78.00€", "fr", "19 % de taxe, 52,00€"),
    ],
    "truncated": [
        ("We are all going home now.", "de", "Wir gehen"),
        ("We are...", "zh", "我们现在都要回家了。"),
    ],
    "markup": [
        ("<b>Yes</b>", "de", "<b>Ja</b>"),
        ("Yes", "de", 'Ja <a href="x">'),
        ("Tom &amp; Ann", "de", "Tom und Ann"),
        ("&frac12; cup", "fr", "½ tasse"),
    ],
    "mojibake": [("Size", "de", "GrÃ¶ÃŸe"), ("Yes", "ru", "Ð”Ð°"), ("Caf\ufffd", "de", "Café")],
}


@pytest.mark.parametrize("name", KEPT)
def test_a_filter_drops_its_fault_and_not_what_resembles_it(name):
    for cases, expected in ((KEPT, False), (DROPPED, True)):
        for english, code, other in cases[name]:
            assert FILTERS[name]().drops((english, other), ("en", code)) is expected, other
            assert FILTERS[name]().drops((other, english), (code, "en")) is expected, other


def test_the_filters_see_their_faults_after_normalizing_and_take_settings(tmp_path):
    rows = [(en, de) for cases in DROPPED.values() for en, code, de in cases if code == "de"]
    corpus = parallel(tmp_path, en=[row[0] for row in rows], de=[row[1] for row in rows])
    filters = ["different_numbers", "truncated", {"name": "markup", "keep_matching": True}]
    succeeded(prepare(tmp_path, [corpus], cleaning={"filters": [*filters, "mojibake"]}))
    expected = {"different_numbers": 2, "truncated": 1, "markup": 2, "mojibake": 2}
    assert stats(tmp_path / "shards")["dropped"] == expected
    assert column(tmp_path / "shards", "tgt_text") == ["<b>Yes</b>"]


@pytest.fixture
def own_filter(tmp_path, monkeypatch):
    """Write the manual's filter as a module, with some changes."""
    (code,) = examples("docs/cleaning.md", "python")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(tmp_path / "blocked.txt", ["casino"])

    def save(old="", new=""):
        sys.modules.pop("my_filters", None)
        write(tmp_path / "my_filters.py", code.replace(old, new))

    save()
    yield save
    sys.modules.pop("my_filters", None)


@pytest.mark.slow
def test_an_outside_filter_runs_in_the_workers_and_again_after_an_edit(tmp_path, own_filter):
    corpus = parallel(tmp_path, en=["A casino", "A dog", "A cat"], de=["Eins", "Zwei", "Drei"])
    cleaning = {"filters": [{"name": "my_filters:Blocked", "path": "blocked.txt"}]}
    succeeded(prepare(tmp_path, [corpus], "--workers", 2, cleaning=cleaning))
    assert stats(tmp_path / "shards")["dropped"] == {"blocked": 1}
    own_filter("not loaded.isdisjoint", "loaded.isdisjoint")
    succeeded(prepare(tmp_path, [corpus], cleaning=cleaning))
    assert stats(tmp_path / "shards")["dropped"] == {"blocked": 2}
    write(tmp_path / "blocked.txt", ["casino", "dog"])
    succeeded(prepare(tmp_path, [corpus], cleaning=cleaning))
    assert stats(tmp_path / "shards")["dropped"] == {"blocked": 1}


def test_fit_notices_a_change_in_a_filters_file(tmp_path, own_filter):
    corpora = [parallel(tmp_path, en=["A dog"], de=["Eins"])]
    recipe = {"corpora": corpora, "cleaning": {"filters": ["my_filters:Blocked"]}}
    path = write(tmp_path / "r.yaml", json.dumps(recipe))
    before = input_versions(path, tmp_path / "shards", None)
    blocked = write(tmp_path / "blocked.txt", ["dog"])
    assert changed_files(before, input_versions(path, tmp_path / "shards", None)) == [str(blocked)]


def test_a_faulty_outside_filter_is_named(tmp_path, own_filter):
    corpus = parallel(tmp_path, en=["A casino", "A dog"], de=["Eins", "Zwei"])
    for entry, message in (
        ("nowhere:Blocked", "PYTHONPATH"),
        ("my_filters:dataclass", "subclass"),
        ({"name": "my_filters:Blocked", "paht": "x"}, "Did you mean 'path'"),
    ):
        refused(prepare(tmp_path, [corpus], cleaning={"filters": [entry]}), message)
    refused(prepare(tmp_path, [corpus], cleaning={"filters": ["misaligned"] * 2}), "twice")
    for old, new, message in (
        ("in pairs]", "in pairs[1:]]", "True or False"),
        ("def drops_batch", "def drop", "must define"),
        ("@dataclass(frozen=True, kw_only=True)", "", "has no name"),
    ):
        own_filter(old, new)
        refused(prepare(tmp_path, [corpus], cleaning={"filters": ["my_filters:Blocked"]}), message)
