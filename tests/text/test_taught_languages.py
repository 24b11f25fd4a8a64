"""The character model against a plain one, and the identifier on made-up and real languages."""

import math
import random
import unicodedata
from collections import Counter
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cemat.common.lines import read_lines
from cemat.pipeline.inputs.web_text import sentences_by_page
from cemat.text.character_model import ORDER, CharacterModel, NGrams, spelling
from cemat.text.taught_languages import STOCK, Identifier, TaughtLanguage
from cemat.text.well_known import doubted_among

ENGLISH = "The council has approved a plan to build two new schools."
# Relatives share a lexicon, and differ by changes of sound.
SOUNDS = {
    "qaa": {},
    "qab": {"z": "t", "k": "kh", "e": "é"},
    "qac": {"l": "r", "m": "mb", "o": "oo"},
}


def made_up(language, count, seed=0):
    rng = random.Random(7)
    syllables = [consonant + vowel for consonant in "bklmnszwq" for vowel in "aeiou"]
    lexicon = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(400)]
    rng.seed(f"{language}{seed}")
    lines = (" ".join(rng.sample(lexicon, rng.randint(6, 12))) for _ in range(count))
    sounds = str.maketrans(SOUNDS[language])
    return [f"{line.translate(sounds).capitalize()}." for line in lines]


@cache
def taught(language):
    return TaughtLanguage.learn(made_up(language, 300))


def kept(lines, asked, identifier, header=()):
    """Count by language the sentences that are kept of pages of five lines."""
    pages = ["\n".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]
    found = sentences_by_page(pages, asked, identifier, [header] * len(pages))
    return Counter(s.language for page in found for s in page if not s.fault)


def plain_loss(training, text, order):
    def grams(line, n):
        padded = " " * (ORDER - 1) + spelling(line)
        return [padded[end - n : end] for end in range(ORDER, len(padded) + 1)]

    counts = Counter(g for line in training for n in range(1, order + 1) for g in grams(line, n))

    def probability(gram):
        if not gram:
            return 1e-3
        seen = [count for other, count in counts.items() if other[:-1] == gram[:-1]]
        if not seen:
            return probability(gram[1:])
        return (max(counts[gram] - 0.8, 0) + 0.8 * len(seen) * probability(gram[1:])) / sum(seen)

    return -sum(math.log(probability(gram)) for gram in grams(text, order))


LINES = st.lists(st.text("abЖ語𐌰 1\ud800", max_size=12), max_size=4)


@settings(max_examples=40)
@given(LINES, LINES)
def test_losses_are_those_of_a_plain_model(training, texts):
    training = [*training, "ab"]
    losses = CharacterModel.learn(training).losses(NGrams.of(texts))
    for order, row in enumerate(losses, 1):
        assert row.tolist() == pytest.approx([plain_loss(training, t, order) for t in texts])


def test_spelling_ignores_how_a_text_was_typed_and_its_names():
    typed = unicodedata.normalize("NFD", "\ufeffMba’e  ñe´ẽ, 12 ha Smith!\r")
    assert spelling(typed) == "mba'e ñe'ẽ ha "
    assert spelling("ALL IN CAPITALS") == "all in capitals "


def test_relatives_are_told_apart_and_one_that_nobody_taught_is_kept_out():
    identifier = Identifier({code: taught(code) for code in ("qaa", "qab")})
    found = {code: kept(made_up(code, 100, 1), ["qaa", "qab"], identifier) for code in SOUNDS}
    assert found["qaa"].keys() == {"qaa"}
    assert found["qab"].keys() == {"qab"}
    assert min(found["qaa"].total(), found["qab"].total()) > 90
    assert found["qac"].total() < 5


def test_a_page_may_have_a_stranger_in_a_paragraph_or_a_sentence():
    lines = made_up("qaa", 12, 1)
    page = "\n".join([" ".join([*lines[:9], ENGLISH]), *lines[9:], ENGLISH])
    (found,) = sentences_by_page([page], ["en", "qaa"], Identifier({"qaa": taught("qaa")}))
    good, mixed = ("qaa", None), ("qaa", "mixed_language")
    assert [s[1:] for s in found] == [*[good] * 9, mixed, *[good] * 3, ("en", None)]


def test_a_header_counts_only_for_a_language_that_it_can_name():
    lines = made_up("qaa", 50, 1)
    zulu, private = (Identifier({code: taught("qaa")}) for code in ("zu", "qaa"))
    assert kept(lines, ["zu"], zulu, ["en", "zu"]).total() > 40
    assert kept(lines, ["zu"], zulu, ["xh"]).total() == 0
    assert kept(lines, ["qaa"], private, ["xh"]).total() > 40


def test_a_header_counts_with_no_teaching_too_but_not_against_a_well_known_language():
    galician = ["Os nenos xogaron toda a tarde no xardín da súa avoa, e despois foron á praia."]
    assert kept(galician, ["gl"], STOCK) == kept(galician, ["gl"], STOCK, ["gl"]) == {"gl": 1}
    assert not kept(galician, ["gl"], STOCK, ["pt"])
    assert kept([ENGLISH], ["en"], STOCK, ["pt"]) == {"en": 1}


@pytest.mark.parametrize("lines", [[], [""], ["12 34"] * 9, made_up("qaa", 20) * 50])
def test_too_little_text_teaches_nothing(lines):
    assert TaughtLanguage.learn(lines) is None


def test_blank_lines_and_spaces_change_nothing():
    untidy = [text for line in made_up("qaa", 300) for text in (f" {line}\t\r", " ")]
    assert TaughtLanguage.learn(untidy).to_bytes() == taught("qaa").to_bytes()


def test_a_stored_language_judges_alike_in_any_batch():
    stored = Identifier({"qaa": TaughtLanguage.from_bytes(taught("qaa").to_bytes())})
    texts = [*made_up("qab", 3), "", ENGLISH, "12"]
    one_by_one = [next(Identifier({"qaa": taught("qaa")}).identify([text])) for text in texts]
    assert list(stored.identify(texts)) == one_by_one


def test_look_alikes_are_doubted_only_together():
    assert doubted_among(["en", "sr", "ms"]) == set()
    assert doubted_among(["en", "sr", "hr", "zu"]) == {"hr", "sr", "zu"}


def test_sorbian_is_told_from_czech_and_german(data):
    def lines(name, count):
        return list(read_lines(data / name))[:count]

    identifier = Identifier({"hsb": TaughtLanguage.learn(lines("sorbian/devel.hsb.gz", 1_000))})
    asked = ["cs", "de", "hsb", "pl"]
    assert kept(lines("sorbian/devel_test.hsb.gz", 200), asked, identifier)["hsb"] > 170
    for name in "ntrex/newstest2019.cs.gz", "sorbian/devel_test.de.gz":
        assert kept(lines(name, 200), asked, identifier) == kept(lines(name, 200), asked, STOCK)
