"""How `cemat fit` splits its training between stages."""

from collections.abc import Sequence
from typing import NamedTuple

from cemat.fitting.bridge import Bridge
from cemat.schemas.pairs import parse_direction

# The passes over the wanted pairs from which a first stage pays: with monolingual text, with other
# pairs, and with only the same pairs in reverse, which teach least.
_PASSES_TO_BACK_TRANSLATE, _PASSES_FOR_OTHERS, _PASSES_FOR_REVERSE = 10, 30, 100
# The first stage's share of the tokens, and its share if text is then back-translated.
_FIRST_SHARE, _FIRST_SHARE_BEFORE_BACK = 0.5, 0.4
# The most monolingual text to back-translate, as a share of the tokens.
_BACK_TRANSLATED_SHARE = 0.05
# The stages on a bridge, and their shares of the training.
BRIDGE_SHARES = {"word-by-word": 0.15, "pretrained": 0.3, "translator": 0.55}
# The most of each text that is made into pairs there. It is all in memory to be looked up.
_MOST_BRIDGE_SUBWORDS = 2_000_000


class SubwordCounts(NamedTuple):
    """The subwords of the prepared training corpora.

    wanted, offered: the directions to translate, and all that have pairs.
    own, rows: the subwords, on both sides, and the rows of the wanted directions' pairs. With
        unequal weights, they are the `effective_size`.
    other: the subwords of other pairs.
    monolingual: those of text to back-translate, by the direction that does so.
    wanted_share: the wanted pairs' share of the subwords that a run on all directions draws.
    scored: the subwords, on both sides, of the pairs that are translated for the final scores.
    bridge: the route, if few wanted pairs exist. `own` and `rows` are then those of the pairs
        that can be made.
    notes: what the user should know of how the text is used.
    heaviest: the subwords of the wanted corpora to end on, or 0 if the run ends as it began.
    """

    wanted: list[str]
    offered: list[str]
    own: int
    rows: int
    other: int
    monolingual: dict[str, int]
    has_links: bool
    wanted_share: float = 1
    scored: float = 0
    bridge: Bridge | None = None
    notes: Sequence[str] = ()
    heaviest: int = 0

    @property
    def tokens_per_pass(self) -> int:
        """What steps read of the wanted pairs: their subwords, and each side's tag and `</s>`."""
        return self.own + 4 * self.rows


class Portion(NamedTuple):
    """A stage's part of the tokens to train on. `wanted_share` of it is the wanted pairs."""

    name: str
    pairs: list[str]
    tokens: float
    wanted_share: float
    back_translated: dict[str, int]
    why: str


def split_training(tokens: SubwordCounts, total: float, is_continued: bool) -> list[Portion]:
    """Split a run of `total` tokens between pre-training, back-translation and fine-tuning.

    A first stage pays only with time to spare: once the wanted pairs would be read many times.
    """
    if tokens.bridge:
        return _over_bridge(tokens, tokens.bridge, total)
    passes, wanted, back = total / tokens.own, ", ".join(tokens.wanted), {}
    enough = _PASSES_FOR_OTHERS if tokens.other else _PASSES_FOR_REVERSE
    if tokens.monolingual and passes >= _PASSES_TO_BACK_TRANSLATE:
        first = _FIRST_SHARE_BEFORE_BACK * total
        room = int(_BACK_TRANSLATED_SHARE * total / len(tokens.monolingual))
        back = {name: min(count, room) for name, count in tokens.monolingual.items()}
    elif tokens.offered != tokens.wanted and passes >= enough and not is_continued:
        first = _FIRST_SHARE * total
    else:
        return [Portion("translator", tokens.wanted, total, 1, {}, f"{wanted}.")]
    # Back-translating a line costs about as much as training once on the pair that it makes.
    made = 2 * sum(back.values())
    # The corpora of one pair are drawn in proportion to their sizes.
    real_share = tokens.own / (tokens.own + made)
    why_first = f"all {len(tokens.offered)} directions, which teach one another."
    why_last = f"{wanted}, with back-translated text." if back else f"{wanted}."
    return [
        Portion("pretrained", tokens.offered, first, tokens.wanted_share, {}, why_first),
        Portion("translator", tokens.wanted, total - first - made, real_share, back, why_last),
    ]


def _over_bridge(tokens: SubwordCounts, bridge: Bridge, total: float) -> list[Portion]:
    """Split a run between the rounds of iterative back-translation, and making their pairs."""
    wanted, offered = (list(map(parse_direction, x)) for x in (tokens.wanted, tokens.offered))
    most, portions = int(min(_BACK_TRANSLATED_SHARE * total, _MOST_BRIDGE_SUBWORDS)) + 1, []
    # The later stages have about four texts translated, each a quarter of the pairs' subwords.
    training = total - 2 * min(4 * most, tokens.own)
    for number, (name, share) in enumerate(BRIDGE_SHARES.items()):
        stages_left = len(BRIDGE_SHARES) - 1 - number
        if number == 0:
            # No model learns to write what was made word by word.
            trained, how = bridge.trained(offered), "word by word"
        else:
            onward = bridge.trained(offered) if stages_left else set()
            trained, how = onward.union(wanted), "by the stage before"
        made = {"-".join(direction): most for direction in bridge.made(wanted, stages_left)}
        pairs = sorted(map("-".join, trained))
        why = f"{', '.join(pairs)}, after text is translated {' and '.join(made)} {how}."
        tokens_of_stage = share * max(training, total / 2)
        portions.append(Portion(name, pairs, tokens_of_stage, len(wanted) / len(pairs), made, why))
    return portions
