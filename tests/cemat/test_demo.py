from cemat.demo.concepts import ADJECTIVES, BEINGS, PLACES, THINGS, TIMES, VERBS, Clause, Phrase
from cemat.demo.grammar import GRAMMARS, sentence, word_pairs
from tests.helpers import cemat, refused, write


def test_the_languages_differ_in_order_and_inflection():
    subject, thing = (
        Phrase(BEINGS[1], True, True, None),
        Phrase(THINGS[4], False, True, ADJECTIVES[5]),
    )
    clause = Clause(subject, VERBS[0], thing, PLACES[4], TIMES[0], negated=True)
    assert [sentence(clause, language) for language in GRAMMARS] == [
        "Today the cats do not find the red flower in the kitchen.",
        "Heute finden die Katzen die rote Blume nicht in der Küche.",
        "Hoy los gatos no encuentran la flor roja en la cocina.",
        "Kediler bugün mutfakta kırmızı çiçeği bulmuyor.",
    ]
    assert {("cats", "katzen"), ("red", "rote")} < word_pairs(clause, "de")


def test_test_sentences_are_unseen(generated):
    corpus = generated / "corpus"
    seen = {line for path in corpus.glob("train.*.en") for line in path.read_text().splitlines()}
    assert not seen & set((corpus / "test.en").read_text().splitlines())


def test_the_demo_leaves_a_foreign_folder_alone(tmp_path):
    recipe = write(tmp_path / "recipe.yaml", "mine")
    refused(cemat("demo", "--out", tmp_path), "did not write")
    assert recipe.read_text() == "mine"
