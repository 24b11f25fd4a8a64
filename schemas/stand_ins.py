"""The words that stand in a model's input for things to copy, such as a URL: `X1` to `X9`."""

from cemat.schemas.vocabulary import Vocabulary

STAND_IN, DIGITS = "X", "123456789"


def spell_stand_in(digit: str, is_attached: bool, vocabulary: Vocabulary) -> list[int] | None:
    """Return a stand-in's ids, or None if the vocabulary cannot spell it.

    is_attached: no space comes before it.
    """
    mark, known = vocabulary.word_mark, vocabulary.piece_ids
    if not vocabulary.cuts_lines:
        ways = [[(STAND_IN + digit, True)], [(STAND_IN, False), (digit, True)]]
    else:
        ends = mark * mark.startswith("</")
        inner = mark * (mark == "##")
        space = mark * (not (ends or inner or is_attached))
        letters = [space + STAND_IN], [space, STAND_IN], [space, f"<0x{ord(STAND_IN):02X}>"]
        lasts = inner + digit + ends, f"<0x{ord(digit):02X}>"
        texts = [[space + STAND_IN + digit + ends], *([*a, b] for a in letters for b in lasts)]
        ways = [[(text, True) for text in way if text] for way in texts]
    return next(([known[p] for p in way] for way in ways if all(p in known for p in way)), None)
