"""The pure layer between users' text and a model, with functions in the model's place."""

import random
import re
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from cemat.pipeline.text.numbers import have_one_value
from cemat.translation.losses import LOOP, TOO_SHORT, losses
from cemat.translation.segments.checking import shielding_lost_numbers
from cemat.translation.segments.marks import Casing, Segment
from cemat.translation.segments.projection import word_spans
from cemat.translation.segments.restoring import restore
from cemat.translation.segments.splitting import Segmenter
from cemat.translation.segments.terms import Glossary

LANGUAGES = "en", "de"
WORDS = {"a": "ein", "the": "der", "red": "rot", "dog": "Hund", "sees": "sieht", "car": "Auto"}
THINGS = [
    *("https://example.org/a_(b)?c=1&d=2", "www.example.org/a", "ann.b+c@example.co.uk"),
    *("`a < b. C`", "<code>x = 1</code>", "%s", "%(name)s", "%1$d", "%.2f", "{0}", "{}", "{name}"),
    *("{{ user }}", "${HOME}", "$PATH", "max_length", "run()", "--dry-run", "/usr/bin/env", "X7"),
    *(
        "setup.py",
        "@ann",
        "&amp;",
        "Москва",
        "東京",
        "🐶",
        "👩‍💻",
        "👍🏽",
        "🇩🇪",
        "1️⃣",
        "<img src='a'/>",
    ),
]


def unknown(text):
    return {char for char in text if ord(char) > 0xFF}


def segmenter(terms=(), languages=LANGUAGES, lacking=unknown, **settings):
    def truecase(word):
        return word.title() if word.lower() in ("ann", "hund") else word.lower()

    return Segmenter(
        languages, lacking, truecase, glossary=Glossary(terms, "en") if terms else None, **settings
    )


def sentences(text, **settings):
    parts = segmenter(**settings)(text)
    return [part.text for part in parts if isinstance(part, Segment) and part.text]


def backwards(sentence):
    """A model that translates word for word and in reverse. It knows what it did."""
    words = [sentence[a:b] for a, b in word_spans(sentence, "en")]
    order = [n for n in reversed(range(len(words))) if words[n] != "."]
    output = " ".join(WORDS.get(words[n].lower(), words[n]) for n in order)
    order += [len(words) - 1] * (words[-1] == ".")
    return output + "." * (words[-1] == "."), 20.0 * np.eye(len(words))[order]


def same(sentence):
    return sentence, 20.0 * np.eye(len(word_spans(sentence, "en")))


def translated(text, model, languages=LANGUAGES, **settings):
    def finished(segment):
        output, evidence = model(segment.text) if segment.is_translatable else (segment.text, None)
        return restore(segment, output, languages, evidence)

    parts = segmenter(languages=languages, **settings)(text)
    return "".join(part if isinstance(part, str) else finished(part) for part in parts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A dog runs. Dr. Lee reads!  Why?", ["A dog runs.", "Dr. Lee reads!", "Why?"]),
        ("A dog\n\nA cat\tA car", ["A dog", "A cat", "A car"]),
        ("See https://a.org/B.C. Then go.", ["See X1.", "Then go."]),
        ("<ul><li>Red</li><li>A <b>car</b></li></ul>", ["Red", "A car"]),
        ("## A dog\n- [x] A cat\n1. A car\n| A | dog |", ["A dog", "A cat", "A car", "A", "dog"]),
        ("A dog\n```\nnot this\n```\n<script>nor(); this</script>", ["A dog"]),
        ("Don&#39;t 🐶 go “there”…", ['Don\'t go "there"...']),
        (
            "If a < b and c > d, 2 * 3 is [sic] 50% off",
            ["If a < b and c > d, 2 * 3 is [sic] 50% off"],
        ),
        ("ANN SEES THE DOG. The Dog Sees Ann", ["Ann sees the dog.", "The dog sees Ann"]),
        ("The dog sees Ann Lee and NATO", ["The dog sees Ann Lee and NATO"]),
        ("🙂 ... 12345 <b>%s</b>", []),
        ('He said: "A dog runs. Why?" she asks.', ['He said: "A dog runs.', 'Why?" she asks.']),
        ("AT&amp;T has größe_max and R拜3.0 too", ["X1 has X2 and X3 too"]),
        ('A {{ a | b }} and `a | b` <a title="a | b"\nid=1>dog</a>', ["A X1 and X2 dog"]),
        ("Use <pre> or <pre-order> for a dog", ["Use or for a dog"]),
        (
            "Ask jörg@müller.de, bbc.co.uk/a or src/main.rs, e.g. now",
            ["Ask X1, X2 or X3, e.g. now"],
        ),
        ("A&nbsp;dog&#10;\u200f runs", ["A X1 runs"]),
        ("It costs €10 or 365 000€ now", ["It costs X1 or X2 now"]),
        ("He is O.K.Now go", ["He is O.K.Now go"]),
        ("|A dog|A cat|", ["A dog", "A cat"]),
        ("A dog<sup>1</sup> runs.[2] A \\*cat\\*", ["A dog runs.", "A cat"]),
        ("It`s 20 %ig, that`s x<y and a=b or y>z", ["It`s 20 %ig, that`s x<y and a=b or y>z"]),
        ("Visit New Ann.", ["Visit New Ann."]),
    ],
)
def test_the_model_gets_plain_sentences(text, expected):
    assert sentences(text) == expected


def test_splitting_can_be_turned_off_and_spaces_follow_the_target():
    assert sentences("A dog. A cat.\nA car.", splits=False) == ["A dog. A cat.", "A car."]
    assert translated("A dog. A cat.", same, ("en", "zh")) == "A dog.A cat."
    known = {"lacking": lambda text: set()}
    assert translated("狗跑了。猫睡了。", same, ("zh", "en"), **known) == "狗跑了。 猫睡了。"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <b>red</b> car.", "Auto <b>rot</b> ein."),
        ("<i>a <b>red dog</b></i> sees.", "sieht <i><b>Hund rot</b> ein</i>."),
        (
            "**a dog** sees [the car](http://a.b/c_(d))",
            "[Auto der](http://a.b/c_(d)) sieht **Hund ein**",
        ),
        ("<b>A dog sees.</b>", "<b>sieht Hund ein.</b>"),
        ("<b>A dog sees</b>.", "<b>sieht Hund ein</b>."),
        ("A <b>dog sees. The</b> car.", "<b>sieht Hund ein. Auto der</b>."),
        ("a dog 🐶 sees", "sieht Hund 🐶 ein"),
        ("a <b>dog</b> 🐶 sees", "sieht <b>Hund</b> 🐶 ein"),
        ("🙂 a dog. 🙂", "🙂 Hund ein. 🙂"),
        ("a RED DOG sees a car", "Auto ein sieht HUND ROT ein"),
        ("a dog sees？", "sieht Hund ein？"),
        ("%s sees {car}", "{car} sieht %s"),
        ("THE DOG SEES www.a.org/x", "www.a.org/x SIEHT HUND DER"),
        ("The Dog Sees A Car", "Auto Ein Sieht Hund Der"),
        ("The Red Dog Sees a Car", "Auto ein Sieht Hund rot der"),
    ],
)
def test_marks_follow_their_words(text, expected):
    assert translated(text, backwards) == expected


def said(output, *links):
    """A model with one output, whose words come from these words of the source."""
    return lambda text: (output, 20.0 * np.eye(len(word_spans(text, "en")))[list(links)])


def test_what_the_model_loses_is_written_over_its_mistake_or_after_its_neighbour():
    assert (
        translated("a dog sees %s.", said("ein Hund sieht Gras.", *range(5)))
        == "ein Hund sieht %s."
    )
    assert translated("a %s dog", said("ein Hund", 0, 2)) == "ein %s Hund"
    assert translated("a %s dog", said("X1 X1 ein X4 Hund", 1, 1, 0, 1, 2)) == "%s ein Hund"
    assert translated("37 dogs in A380", said("73 Hunde im Bus", *range(4))) == "37 Hunde im A380"
    assert translated("at -5 now", said("bei 5 jetzt", 0, 2, 3)) == "bei -5 jetzt"
    assert translated("# A dog", said("Ein Hund.", 0, 1, 1)) == "# Ein Hund"
    assert translated("a ⟨dog⟩ sees", same) == "a ⟨dog⟩ sees"
    assert translated("1,250.5 dogs", said("1.250,5 Hunde", 0, 1)) == "1.250,5 Hunde"


@pytest.mark.parametrize(
    ("pair", "languages", "is_kept"),
    [
        (("10,000", "10 000"), "en fr", True),
        (("2019", "٢٠١٩"), "en ar", True),
        (("7 p.m.", "19 Uhr"), "en de", True),
        (("2 million", "200万"), "en zh", True),
        (("2", "200"), "en zh", False),
        (("1.5", "15"), "en de", False),
        (("0.125", "125"), "en de", False),
        (("1,000,000", "10.000.000"), "en de", False),
    ],
)
def test_a_number_may_be_written_in_the_targets_way(pair, languages, is_kept):
    numbers = [re.match(r"[\d., ]*\d", side)[0] for side in pair]
    assert have_one_value(numbers, pair, languages.split()) is is_kept


def test_a_term_is_left_if_it_is_there_and_else_replaces_its_words():
    terms = [("dog", "Köter"), ("red car", "Flitzer"), ("car", "Wagen"), ("US", "USA")]
    assert translated("a Dog sees us", backwards, terms=terms) == "us sieht Köter ein"
    assert (
        translated("the red car sees a car", backwards, terms=terms)
        == "Wagen ein sieht Flitzer der"
    )
    unseen = [("Łódź", "Lodsch"), ("Node.js", "Knoten"), ("example", "Beispiel")]
    assert translated("Łódź sees Node.js", backwards, terms=unseen) == "Knoten sieht Lodsch"
    assert translated("Łódź example.org", backwards, terms=unseen) == "Lodsch example.org"
    assert translated("A DOG", backwards, terms=terms) == "KÖTER EIN"
    assert translated("a dogma", backwards, terms=terms) == "dogma ein"
    assert translated("a dog", said("eines Köters", 0, 1), terms=terms) == "eines Köters"
    assert translated("a dog", backwards, terms=[*terms, ("dog", "Hund")]) == "Hund ein"
    assert (
        translated("a dog", said("一只小狗", 0, 1), ("en", "zh"), terms=[("dog", "狗")])
        == "一只小狗"
    )


def test_a_lost_number_gets_a_stand_in_and_the_other_marks_move():
    (segment,) = segmenter()("a <b>A380</b> sees 7 or 12345 <i>dog</i> %s")
    assert shielding_lost_numbers(segment, "380 7 12345", LANGUAGES) is None
    again = shielding_lost_numbers(segment, "ein 7", LANGUAGES)
    assert again.text == "a X9 sees 7 or X8 dog X1"
    output, evidence = backwards(again.text)
    wanted = "%s <i>Hund</i> 12345 or 7 sieht <b>A380</b> ein"
    assert restore(again, output, LANGUAGES, evidence) == wanted


def test_turkish_capitals_keep_their_dots():
    assert (
        restore(Segment("A", casing=Casing.CAPITALS), "iki ılık", ("en", "tr"), None) == "İKİ ILIK"
    )


@pytest.mark.parametrize("text", ["ᎣᏏᏲ ᏂᎦᏓ ᏣᎳᎩ.", "MORGEN REGEN NORD", "NATO, UNESCO"])
def test_capitals_that_are_the_usual_case_are_plain_text(text):
    assert Segmenter(LANGUAGES, lambda _: set(), str.upper)(text) == [Segment(text)]


@pytest.mark.parametrize(
    ("language", "said", "title"),
    [("ka", "დიდი ძაღლი", "დიდი ძაღლი"), ("tr", "iki ılık", "İki Ilık")],
)
def test_a_title_follows_the_rules_of_the_targets_script(language, said, title):
    assert restore(Segment("A", casing=Casing.EVERY_WORD), said, ("en", language), None) == title


def random_text(rng, things, depth=0):
    parts = []
    for _ in range(rng.randint(1, 5)):
        if things and rng.random() < 0.25:
            parts.append(things.pop())
        elif depth < 3 and rng.random() < 0.3:
            tag = rng.choice("abiu")
            parts.append(f"<{tag}>{random_text(rng, things, depth + 1)}</{tag}>")
        else:
            parts.append(rng.choice([*WORDS, "dog. The", "car,", "41"]))
    return " ".join(parts)


def garbling(rng):
    def model(sentence):
        words = rng.choices([*sentence.split(), "Gras", ".", "X1"], k=rng.randint(0, 9))
        shape = (len(word_spans(text, "en")) for text in (" ".join(words), sentence))
        return " ".join(words), np.random.default_rng(rng.randrange(99)).exponential(size=[*shape])

    return model


def test_whatever_the_model_says_nothing_is_lost_and_tags_nest():
    rng = random.Random(1)
    for _ in range(600):
        text = random_text(rng, rng.sample(THINGS, 4))
        output = translated(text, garbling(rng))
        counts = [{thing: side.count(thing) for thing in THINGS} for side in (text, output)]
        assert counts[0] == counts[1], (text, output)
        assert output.count("41") >= text.count("41"), (text, output)
        tags = [re.findall("</?[abiu]>", side) for side in (text, output)]
        assert sorted(tags[0]) == sorted(tags[1]), (text, output)
        ElementTree.fromstring(f"<p>{''.join(tags[1])}</p>")


def test_a_model_that_changes_nothing_gives_the_text_back():
    rng = random.Random(2)
    for _ in range(600):
        text = random_text(rng, rng.sample(THINGS, 4))
        assert translated(text, same) == text


def test_markdown_renders_to_the_same_elements():
    text = '# The *red* dog\n\n- a __dog__ sees ![a car](a.png "x")\n\n> `car` **the _red_ car**\n'
    tags = [
        re.findall(r"</?\w+", MarkdownIt().render(s)) for s in (text, translated(text, backwards))
    ]
    assert sorted(tags[0]) == sorted(tags[1])
    assert len(tags[0]) > 15


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "<b>",
        "<a ",
        "[",
        "*a ",
        "`",
        "a.",
        "{",
        "🐶 a ",
        "%s ",
        "a@",
        ".",
        "! ",
        "<pre>",
        "|",
        "a/",
        "a_",
        'a. "B',
        "1,",
    ],
)
def test_the_work_grows_with_the_text_and_no_faster(unit):
    def seconds(count):
        started = time.process_time()
        assert segmenter()(f"a {unit * count}")
        return time.process_time() - started

    assert seconds(32_000) < 25 * max(seconds(4_000), 0.02)


def test_a_loop_and_a_short_output_are_noticed():
    source = list(range(12))
    assert [*losses(source, source)] == []
    assert [*losses(source, [1, 2, 3])] == [TOO_SHORT]
    assert [*losses(source, [9, *[1, 2, 3] * 3])] == [LOOP]
    assert [*losses([5] * 12, [7] * 12)] == []
