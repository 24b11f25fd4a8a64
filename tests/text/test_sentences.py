import pytest

from cemat.pipeline.inputs.web_text import page_sentences
from cemat.text.sentences import split_sentences

AMHARIC = ["ልጁ በቤቱ ውስጥ ተኝቷል፡፡ ", "ቤቱ በጣም ትልቅ እና ቆንጆ ነው:: ", "እኛ ነገ ወደ ከተማ እንሄዳለን።"]
ARMENIAN = ["Երեխան քնած է իր սենյակում: ", "Տունը շատ մեծ է և գեղեցիկ։"]


@pytest.mark.parametrize(
    ("language", "parts"),
    [
        ("pl", ["Mam lat 25. ", "Mieszkam na 12. piętrze."]),
        ("de", ["Er wurde 25. ", "Seine Frau kam am 3. Mai."]),
        ("en", ["Dr. Lee met John F. Kennedy at 5. ", "He said: “Why? ", "Go!” ", "So did I."]),
        ("en", ['"Why?" she asks, e.g. now. ', "It is a.k.a.Rex... and 2.5 kg."]),
        ("en", ["a dog runs. ", "a cat sleeps."]),
        ("de", ["Sie wohnt im 3. Stock. ", "Er wurde 2. ", "Dann kam Heinrich VIII. Tudor."]),
        ("de_CH", ["Es war 2019. ", "Hunde gewannen 3:1. ", "70 Katzen sahen vom 1.-3. Platz zu."]),
        ("tr", ["2. Dünya Savaşı bitti. ", "Barış geldi."]),
        ("fr", ["Il dit : « Viens ! » ", "« Non. »"]),
        ("af", ["Mnr. Adams kom. ", "’n Hond blaf."]),
        ("el", ["Πού είναι; ", "Εδώ είναι."]),
        ("ka", ["ძაღლი დარბის. ", "კატას სძინავს."]),
        ("am", AMHARIC),
        ("hy", ["Ժամը 10:30 է․ նա եկավ: ", *ARMENIAN]),
        ("ja", ["彼は「はい。そうです。」と言った。", "３．５度ですか?", "今日は雨です！"]),
        ("hi", ["यह एक किताब है। ", "वह कल आएगा।"]),
        ("my", ["သူ၏ အိမ်၊ ဖြစ်သည်။ ", "ကောင်းသည်။"]),
        ("zh", ["很好。"] * 30_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sentences_end_where_people_end_them(language, parts):
    assert split_sentences("".join(parts), language) == [part.strip() for part in parts]


@pytest.mark.parametrize(("language", "parts"), [("am", AMHARIC), ("hy", ARMENIAN)])
def test_a_crawl_keeps_sentences_with_stops_as_they_are_typed(language, parts):
    for page in ("".join(parts), "\n".join(parts)):
        kept = [each.text for each in page_sentences(page, [language]) if not each.fault]
        assert kept == [part.strip() for part in parts]
