import random

import pytest
from icu4py.messageformat import MessageFormat

from cemat.pipeline.cleaning.filters.different_numbers import DifferentNumbers
from cemat.text.numbers import different_numbers
from tests.helpers import cpu_seconds

SAME = [
    ("en fr", "10,000", "10\u202f000"),
    ("en de", "1,250.5", "1.250,5"),
    ("en de", "2.5 ml", "2.5 ml"),
    ("en de", ".5 liter", "0,5 Liter"),
    ("en de", "(-3 degrees)", "(−3 Grad)"),
    ("en de", "1/2", "½"),
    ("en de", "10-20", "10 bis 20"),
    ("en de", "5%-10%", "5 bis 10 Prozent"),
    ("en de", "03/04/2021", "4.3.2021"),
    ("en de", "7 p.m.", "19 Uhr"),
    ("en de", "7:30 pm", "19.30 Uhr"),
    ("en de", "$5", "5 Dollar"),
    ("en de", "£2.8bn", "2,8 Mrd. Pfund"),
    ("en de", "COVID-19 in the 1930s", "Covid 19 in den 30ern"),
    ("en es", "2.5 billion", "2.500 millones"),
    ("en hi", "1,234,567", "१२,३४,५६७"),
    ("en hi", "2 million", "20 लाख"),
    ("en sw", "2 million", "milioni 2"),
    ("en ar", "2019", "٢٠١٩"),
    ("en fa", "3.5", "۳/۵"),
    ("en zh", "2 million", "200万"),
    ("en zh", "3-5 days at -3", "3日-5日气温-3度"),
    ("en ja", "120 million at 19:00", "午後7時に1億2000万"),
    ("en gn", "1,250", "1.250"),
]
DIFFERENT = [
    ("en de", "1,250", "1,250"),
    ("en de", "2.5 mg", "25 mg"),
    ("en de", "0.125", "125"),
    ("en de", "1,000,000", "10.000.000"),
    ("en de", ".5 liter", "5 Liter"),
    ("en de", "(-3 points)", "(3 Punkte)"),
    ("en de", "1/2", "1 einer 2"),
    ("en de", "2**8", "2 8"),
    ("en de", "2 billion", "2 Billionen"),
    ("en de", "2 million dogs", "2 Hunde"),
    ("en de", "7 dogs", "19 Hunde"),
    ("en zh", "2", "200"),
]


@pytest.mark.parametrize(("languages", "source", "target"), SAME + DIFFERENT)
def test_values_are_compared_in_each_languages_notation(languages, source, target):
    differs, codes = (languages, source, target) in DIFFERENT, languages.split()
    for way in (1, -1):
        sides = different_numbers((source, target)[::way], codes[::way])
        assert list(map(bool, sides)) == [differs] * 2
        assert DifferentNumbers().drops((source, target)[::way], codes[::way]) is differs


@pytest.mark.parametrize(
    ("source", "target", "wanted"),
    [
        ("10-20", "10 20", [["-"], []]),
        ("03/04/2021", "03 04 2021", [["/", "/"], []]),
        ("$5", "5", [["$"], []]),
        ("7 days", "sieben Tage", [["7"], []]),
        ("12, 19", "12, 17, 19, 19", [[], ["17", "19"]]),
    ],
)
def test_what_one_side_alone_has_is_found_but_drops_no_pair(source, target, wanted):
    assert different_numbers((source, target), ("en", "de")) == wanted
    assert not DifferentNumbers().drops((source, target), ("en", "de"))


def test_whatever_icu_writes_is_read_back():
    rng = random.Random(1)
    for language in ("de", "de_CH", "fr", "es", "hi", "bn", "fa", "ar_EG", "my", "ru", "sv", "zh"):
        for _ in range(50):
            value = (
                rng.randrange(-(10**9), 10**9) // 10 ** rng.randrange(9) / 10 ** rng.randrange(4)
            )
            codes = "en", language
            texts = [MessageFormat("{n, number}", code).format({"n": value}) for code in codes]
            assert different_numbers(texts, codes) == [[], []], texts
            other = MessageFormat("{n, number}", "en").format({"n": 10 * value + 1})
            assert all(different_numbers((other, texts[1]), codes)), texts


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["1", "1, ", "1.", "12 ", "1万", "-1/"])
def test_the_work_grows_with_the_numbers_and_no_faster(unit):
    def seconds(count):
        def compare():
            assert any(different_numbers(texts, ("en", "zh")))

        texts = unit * count, unit.replace("1", "2") * count
        return cpu_seconds(compare)

    assert seconds(16_000) < 25 * max(seconds(2_000), 0.02)


@pytest.mark.parametrize(
    ("english", "german", "differ"),
    [
        ("15 people meet at 7:30", "3 Leute treffen sich um 7:30", True),
        ("1990 dogs", "90 Hunde", True),
        ("5 T-shirts", "5 T-Shirts", False),
        ("1½ or 2 1/4", "1,5 oder 2,25", False),
    ],
)
def test_a_reading_applies_only_where_its_sign_is(english, german, differ):
    assert any(different_numbers([english, german], ["en", "de"])) == differ
