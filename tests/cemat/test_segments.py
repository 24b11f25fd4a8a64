"""The pure layer between users' text and a model, with functions in the model's place."""

import random
import re
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from icu4py.messageformat import MessageFormat
from markdown_it import MarkdownIt

from cemat.translation.losses import losses
from cemat.translation.segments.checking import number_doubts
from cemat.translation.segments.marks import Casing, Doubt, Segment
from cemat.translation.segments.projection import word_spans
from cemat.translation.segments.restoring import restore
from cemat.translation.segments.splitting import Segmenter
from cemat.translation.segments.terms import Glossary
from tests.helpers import cpu_seconds

LANGUAGES = "en", "de"
WORDS = {"a": "ein", "the": "der", "red": "rot", "dog": "Hund", "sees": "sieht", "car": "Auto"}
THINGS = [
    *("https://example.org/a_(b)?c=1&d=2", "www.example.org/a", "ann.b+c@example.co.uk"),
    *("`a < b. C`", "<code>x = 1</code>", "%s", "%(name)s", "%1$d", "%.2f", "{0}", "{}", "{name}"),
    *("{{ user }}", "${HOME}", "$PATH", "max_length", "run()", "--dry-run", "/usr/bin/env"),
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

    spelling = SimpleNamespace(unknown=lacking, truecase=truecase, known_case=truecase)
    glossary = Glossary(terms, languages[0]) if terms else None
    return Segmenter(languages, spelling, glossary=glossary, **settings)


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


def told(text, model, languages=LANGUAGES, **settings):
    """Return a text's translation by a function, and its doubts."""
    doubts = set()

    def written(parts):
        for part in parts:
            if isinstance(part, Segment):
                marks = [replace(m, text="".join(written(m.parts)) or m.text) for m in part.marks]
                output, evidence = model(part.text) if part.is_translatable else (part.text, None)
                doubts.update(number_doubts(part, output, languages))
                text, more = restore(replace(part, marks=tuple(marks)), output, languages, evidence)
                doubts.update(more)
                yield text
            elif isinstance(part, Doubt):
                doubts.add(part)
            else:
                yield part

    return "".join(written(segmenter(languages=languages, **settings)(text))), doubts


def translated(text, model, languages=LANGUAGES, **settings):
    return told(text, model, languages, **settings)[0]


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
        ("A basket<wbr>ball, un<b>real</b> H<sub>2</sub>O", ["A basketball, unreal X1"]),
        ("An X1 or X3 at %s or %d", ["An X1 or X3 at X2 or X4"]),
        ("[00:00:05.000 --> 00:00:07.500] A dog. [00:09] A car.", ["A dog.", "A car."]),
        ("7:30 is late", ["7:30 is late"]),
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


def test_a_lost_stand_in_is_supplied_and_told():
    for text, model, wanted in (
        ("a dog sees %s.", said("ein Hund sieht Gras.", *range(5)), "ein Hund sieht %s."),
        ("a %s dog", said("ein Hund", 0, 2), "ein %s Hund"),
        ("a %s dog", said("X1 X1 ein X4 Hund", 1, 1, 0, 1, 2), "%s ein Hund"),
        ("7 %s dog", said("7 Hund", 1, 2), "7 %s Hund"),
    ):
        assert told(text, model) == (wanted, {Doubt.NOT_COPIED})
    assert translated("# A dog", said("Ein Hund.", 0, 1, 1)) == "# Ein Hund"
    assert translated("a ⟨dog⟩ sees", same) == "a ⟨dog⟩ sees"


@pytest.mark.parametrize(
    ("text", "output", "doubt"),
    [
        ("It is 50 degrees Fahrenheit.", "Es hat 10 Grad Celsius.", Doubt.NUMBER_CHANGED),
        ("We meet at 7:30.", "Wir treffen uns um halb acht.", Doubt.NUMBER_LOST),
        ("It is on March 5.", "Es ist am 5.3.", Doubt.NUMBER_CHANGED),
        ("It has 7 legs.", "Es hat 7 oder 7 Beine.", Doubt.NUMBER_ADDED),
        ("He buys 1,250 apples.", "Er kauft 1,250 Äpfel.", Doubt.NUMBER_CHANGED),
        ("He buys 1,250.5 apples.", "Er kauft 1.250,5 Äpfel.", None),
    ],
)
def test_numbers_stay_the_models_and_a_difference_is_told(text, output, doubt):
    assert told(text, said(output)) == (output, {doubt} - {None})


def test_a_number_that_is_only_copied_is_checked_too():
    assert told("It is €1,250.", same) == ("It is €1,250.", {Doubt.NUMBER_CHANGED})
    assert told("1,250", same) == ("1,250", {Doubt.NUMBER_CHANGED})
    assert told("See http://a.org/1.250 now", same)[1] == set()


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("%s sees %d dog %.2f", ("a", 1, 2.0)),
        ("%s sees 100%% %5d", ("a", 1)),
        ('<a href="%s">a dog</a> sees %d', ("a", 1)),
        ("{} sees {:d} {name} dog {!r}", ("a", 1, None)),
    ],
)
def test_placeholders_that_go_by_position_keep_their_order(text, arguments):
    output, doubts = told(text, backwards)
    assert "sieht" in (output % arguments if "%" in text else output.format(*arguments, name=""))
    assert doubts == {Doubt.REORDERED}
    assert told(text, same) == (text, set())


def test_placeholders_with_names_and_the_escapes_of_urls_may_move():
    assert told("%2$s sees %1$d", backwards) == ("%1$d sieht %2$s", set())
    wanted = "http://b.org/%20d sieht http://a.org/%20s"
    assert told("http://a.org/%20s sees http://b.org/%20d", backwards) == (wanted, set())


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("{n, plural, one {# dog} other {the # dog}}", ["Hund 1", "Hund 2 der"]),
        (
            "the {n, plural, offset:1 =1 {dog} other {# car}} sees",
            ["sieht Hund der", "sieht Auto 1 der"],
        ),
        (
            "{g, select, dog {{n, plural, one {a dog} other {red {g}}}} other {car}}",
            ["Hund ein", "dog rot"],
        ),
        ("{n, selectordinal,\n  one {#st dog}\n  other {#nd dog}\n}", ["Hund 1st", "Hund 2nd"]),
        ("a {n, number, percent} dog", ["Hund 100% ein", "Hund 200% ein"]),
    ],
)
def test_icu_formats_a_translated_message(text, wanted):
    message = MessageFormat(translated(text, backwards), "en")
    assert [message.format({"n": n, "g": "dog"}) for n in (1, 2)] == wanted


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("the '{' sees '{name}' now", ["the X1 sees X2 now"]),
        ("a %dmin dog %.*f car %Lf", ["a X1 dog X2 car X3"]),
        (r"A dog.\nA car.%nThe \textbf car", ["A dog.", "A car.", "The X1 car"]),
        ("{% if a %}A dog.{% endif %} {{#b}}A car{{/b}}", ["A dog.", "A car"]),
        ("a dog for 1.5 € now", ["a dog for X1 now"]),
        ("12:05 A dog", ["A dog"]),
        ("05:30 is late", ["05:30 is late"]),
        ("12:05 PM is late", ["12:05 PM is late"]),
        ("ok = a dog", ["a dog"]),
        ('a dog<hr translate="no">a car', ["a dog", "a car"]),
    ],
)
def test_the_model_sees_the_prose_and_none_of_the_syntax(text, seen):
    assert sentences(text) == seen
    assert translated(text, same) == text


@pytest.mark.parametrize(
    "text", ["{b}Dog{/b}", "{n, plural, one {a dog}", "```\na dog", "<script>\na dog"]
)
def test_what_is_left_untranslated_is_told(text):
    assert told(text, backwards) == (text, {Doubt.CODE})


def test_a_word_that_only_rhymes_with_a_term_is_told():
    said = told("a car", lambda _: ("ein Tisch", 20.0 * np.eye(2)), terms=[("car", "Fisch")])
    assert said == ("ein Tisch", {Doubt.TERM})


def test_an_elision_before_a_variable_does_not_quote_it():
    text = translated("the {g} sees", lambda text: (text.replace("the ", "l'"), None))
    assert MessageFormat(text, "fr").format({"g": "ours"}) == "l’ours sees"


def test_a_fluent_message_keeps_its_syntax_whole_and_line_by_line():
    text = "dog-count = { $n ->\n    [one] a dog\n   *[other] { $n } dog\n}\n"
    text += "    .title = { -car } sees"
    wanted = text.replace("a dog", "Hund ein").replace("{ $n } dog", "Hund { $n }")
    wanted = wanted.replace("{ -car } sees", "sieht { -car }")
    assert told(text, backwards) == (wanted, set())
    assert "\n".join(translated(line, backwards) for line in text.split("\n")) == wanted


@pytest.mark.parametrize(
    "kept",
    [
        '<span translate="no">the red dog</span>',
        "<b class='x notranslate'>a <b>red</b> dog. The car</b>",
        "<I TRANSLATE=NO>dog</I>",
    ],
)
def test_what_is_marked_as_not_to_be_translated_is_copied(kept):
    assert told(f"a {kept} sees", backwards) == (f"sieht {kept} ein", set())
    block = f'<div translate="no"><div>a dog</div>{kept}</div>'
    assert told(f"a car{block}a dog", backwards) == (f"Auto ein{block}Hund ein", set())


@pytest.mark.parametrize(
    "stamp",
    [
        *("[00:00:05.000 --> 00:00:07.500] ", "00:00:05,000 --> 00:00:07,500 ", "[01:23.45]"),
        *("(12:05) ", "00:05 ", "1:02:03 ", "[2021-03-04 10:00:00] ", "2021-03-04T10:00:00Z "),
    ],
)
def test_a_time_stamp_stays_whole_and_in_front(stamp):
    assert told(f"{stamp}a dog sees.", backwards) == (f"{stamp}sieht Hund ein.", set())


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("~~~~~~~~\nA dog runs.\n~~~~~~~~", Doubt.CODE),
        ("a <pre>dog</pre>", Doubt.CODE),
        ("a `dog sees the car` now", Doubt.CODE),
        ('a <b translate="no">dog sees the car', Doubt.CODE),
        ('msgid "A dog"', Doubt.NOT_RUNNING_TEXT),
        ("WEBVTT", Doubt.NOT_RUNNING_TEXT),
        ("00:00:05,000 --> 00:00:07,500", Doubt.NOT_RUNNING_TEXT),
        ("\\v 1 A dog", Doubt.NOT_RUNNING_TEXT),
    ],
)
def test_code_and_other_formats_are_told(text, doubt):
    assert told(text, same) == (text, {doubt})


def test_an_ordinal_at_a_lines_start_is_no_bullet():
    known = {"lacking": lambda text: set()}
    for language, text, wanted in (
        ("tr", "2. Dünya Savaşı bitti.", "2. Dünya Savaşı bitti."),
        ("de", "3. Hund von links", "3. Hund von links"),
        ("de", "3. Der Hund läuft.", "Der Hund läuft."),
        ("en", "3. Ann runs.", "Ann runs."),
        ("tr", "Halkın %5 kadarı geldi.", "Halkın %5 kadarı geldi."),
    ):
        assert sentences(text, languages=(language, "en"), **known) == [wanted]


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


@pytest.mark.parametrize(
    ("listed", "written"),
    [
        *(("ukhetho", "yokhetho"), ("ukhetho", "okhethweni"), ("kitabu", "vitabu")),
        *(("Haus", "Häusern"), ("книга", "книгой"), ("بيت", "البيت"), ("선거", "선거를")),
        ("rotes Auto", "roten Autos"),
    ],
)
def test_a_term_that_the_model_has_inflected_is_left(listed, written):
    output, terms = f"ein {written}", [("dog", listed)]
    links = [1] * len(written.split())
    assert told("a dog", said(output, 0, *links), terms=terms) == (output, set())
    # Nor does it replace another word if the links are wrong.
    assert told("a dog", said(output, 1, *[0] * len(links)), terms=terms) == (output, {Doubt.TERM})


def test_a_term_whose_words_are_unsure_is_told_and_not_written():
    terms = [("dog", "Regenschirm")]
    assert told("a dog sees", said("ein sieht", 0, 2), terms=terms) == ("ein sieht", {Doubt.TERM})
    wanted = "ein Sonnenschirm", {Doubt.TERM}
    assert told("a dog", said(wanted[0], 0, 1), terms=terms) == wanted


@pytest.mark.parametrize(
    ("language", "term", "apart", "within"),
    [
        ("zh", "和服", "她穿着和服。", "我们提供产品和服务。"),
        ("ja", "京都", "京都に行く。", "東京都に行く。"),
        ("th", "ตา", "ตาของเขาสวย", "เขาตายแล้ว"),
    ],
)
def test_a_term_is_a_whole_word_in_scripts_without_spaces(language, term, apart, within):
    glossary = Glossary([(term, "x")], language)
    assert [len(list(glossary.marks(text))) for text in (apart, within)] == [1, 0]


@pytest.mark.parametrize("text", ["ᎣᏏᏲ ᏂᎦᏓ ᏣᎳᎩ.", "MORGEN REGEN NORD", "NATO, UNESCO"])
def test_capitals_that_are_the_usual_case_are_plain_text(text):
    spelling = SimpleNamespace(unknown=lambda _: set(), truecase=str.upper, known_case=str.upper)
    assert list(filter(None, Segmenter(LANGUAGES, spelling)(text))) == [Segment(text)]


@pytest.mark.parametrize(
    ("language", "casing", "said", "wanted"),
    [
        ("tr", Casing.CAPITALS, "iki ılık", "İKİ ILIK"),
        ("el", Casing.CAPITALS, "Η πόρτα είναι κλειστή.", "Η ΠΟΡΤΑ ΕΙΝΑΙ ΚΛΕΙΣΤΗ."),
        ("el", Casing.CAPITALS, "τσάι ή καφές", "ΤΣΑΪ Ή ΚΑΦΕΣ"),
        ("de", Casing.CAPITALS, "Straße 𐐨", "STRASSE 𐐀"),
        ("ka", Casing.EVERY_WORD, "დიდი ძაღლი", "დიდი ძაღლი"),
        ("tr", Casing.EVERY_WORD, "iki ılık", "İki Ilık"),
    ],
)
def test_case_follows_the_rules_of_the_target(language, casing, said, wanted):
    assert restore(Segment("A", casing=casing), said, ("en", language), None) == (wanted, [])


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
        in_turn = [re.findall(r"%s|%\.2f|\{\}", side) for side in (text, output)]
        assert in_turn[0] == in_turn[1], (text, output)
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
        "1 ",
        "{a, plural, one {",
        "{ a ",
        "[a] ",
        '<i translate="no">',
        "a<sub>",
        "http://a%s",
        "「",
    ],
)
def test_the_work_grows_with_the_text_and_no_faster(unit):
    def seconds(count):
        def segment():
            assert list(segmenter()(f"a {unit * count}"))

        return cpu_seconds(segment)

    assert seconds(16_000) < 25 * max(seconds(2_000), 0.01)


def test_a_loop_and_a_short_output_are_noticed():
    source = list(range(12))
    assert [*losses(source, source)] == []
    assert [*losses(source, [1, 2, 3])] == [Doubt.TOO_SHORT]
    assert [*losses(source, [9, *[1, 2, 3] * 3])] == [Doubt.LOOP]
    assert [*losses([5] * 12, [7] * 12)] == []
