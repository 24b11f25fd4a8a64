"""The rules by which `cemat fit` chooses: pure functions of the data's size and the budget."""

from dataclasses import dataclass, field, replace
from math import floor, inf
from typing import NamedTuple, Self

from cemat.fitting.inputs import Data
from cemat.schemas.sizing import alphabet_symbols, suitable_symbols
from cemat.trainer.model import ModelConfig
from cemat.trainer.presets import suitable_dropout, suitable_recombination

VALID_ROWS = 1_000
DEFAULT_MINUTES = 60
# No run is longer than this many passes, or than the second number if no time was given.
_MOST_PASSES, _DEFAULT_PASSES = 400, 100
# From this many pairs on, the aligner knows enough words to judge a pair.
_PAIRS_TO_FILTER = 25_000
# The share of the peak FLOP/s that a small model reaches. The GPU's is a cautious guess.
_CPU_EFFICIENCY, _GPU_EFFICIENCY = 0.4, 0.005
# What is set aside for starting the stages, and for scoring each direction. A longer run
# has a larger model, which takes longer to score.
_STARTING_SECONDS, _DIRECTION_SECONDS, _SCORING_SHARE = 15, 8, 0.025
# Recombined pairs are not always grammatical, which a large model may learn. None was tried.
_WIDEST_RECOMBINED = 256
# The passes over the wanted pairs from which a first stage pays: with monolingual text, with other
# pairs, and with only the same pairs in reverse, which teach least.
_PASSES_TO_BACK_TRANSLATE, _PASSES_FOR_OTHERS, _PASSES_FOR_REVERSE = 10, 30, 100
# The first stage's share of the tokens, and its share if text is then back-translated.
_FIRST_SHARE, _FIRST_SHARE_BEFORE_BACK = 0.5, 0.4
# The most monolingual text to back-translate, as a share of the tokens.
_BACK_TRANSLATED_SHARE = 0.05
# The share of a corpus that is held out to validate on, its fewest rows, and its largest share.
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD_SHARE = 0.04, 50, 0.25
# A weight's FLOPs for each token: forward and backward, on one of the two sides.
_FLOPS_PER_WEIGHT = 3
# Encoder and decoder layers, width and feed-forward, and the FLOPs from which each is the best.
_SHAPES = (
    ((4, 2, 128, 256), 0),
    ((3, 2, 192, 512), 4e13),
    ((4, 2, 256, 768), 3e14),
    ((6, 3, 384, 1536), 5e15),
    ((6, 6, 512, 2048), 3e16),
)


@dataclass(frozen=True, slots=True)
class TimeLimit:
    """The time that was asked for, if any, the seconds of it that are spent, and the device."""

    minutes: float | None
    peak_flops: float
    is_gpu: bool
    spent: float = 0

    def after(self, seconds: float) -> Self:
        return replace(self, spent=self.spent + seconds)

    @property
    def seconds(self) -> float:
        """The time for training: what is left, but at least a third of the whole."""
        whole = 60 * (self.minutes or DEFAULT_MINUTES)
        return max(whole - self.spent, whole / 3)

    @property
    def flops(self) -> float:
        efficiency = _GPU_EFFICIENCY if self.is_gpu else _CPU_EFFICIENCY
        return self.seconds * self.peak_flops * efficiency


class Sample(NamedTuple):
    """Estimates of the training corpora, made before they are prepared.

    pairs: the rows of the smallest bitext.
    characters: how many different ones there are.
    unvalidated: the rows of each bitext that has no validation set, by its place in the recipe.
    """

    pairs: int
    words: float
    characters: int
    unvalidated: dict[int, int]


class SubwordCounts(NamedTuple):
    """The subwords of the prepared training corpora.

    wanted, offered: the directions to translate, and all that have pairs.
    own, rows: the subwords, on both sides, and the rows of the wanted directions' pairs.
    other: the subwords of other pairs.
    monolingual: those of text to back-translate, by the direction that does so.
    wanted_share: the wanted pairs' share of the subwords that a run on all directions draws.
    """

    wanted: list[str]
    offered: list[str]
    own: int
    rows: int
    other: int
    monolingual: dict[str, int]
    symbols: int
    has_links: bool
    wanted_share: float = 1


@dataclass(frozen=True, slots=True)
class Stage:
    """One run of `cemat-train`, which starts from the stage before it.

    back_translated: the subwords of monolingual text that are first translated, by direction.
    """

    name: str
    config: Data
    reasons: list[str]
    back_translated: dict[str, int] = field(default_factory=dict)


def choose_recipe(draft: Data, sample: Sample, budget: TimeLimit) -> tuple[Data, list[str]]:
    """Fill in what a recipe leaves open, and give the reasons."""
    recipe: Data = draft | {"corpora": list(draft["corpora"])}
    reasons = []
    if "vocabulary" not in draft:
        width = _shape(budget.flops, inf)["width"]
        size = max(
            min(suitable_symbols(sample.words), 32 * width), alphabet_symbols(sample.characters)
        )
        recipe["vocabulary"] = {"sentencepiece": size}
        reasons.append(
            f"{size:,} subwords, so that most are met often in about {sample.words:,.0f} words, "
            "and predicting one stays cheap."
        )
    if "alignment" not in draft:
        recipe["alignment"] = {"statistical": True}
        reasons.append("Words are aligned statistically, to guide attention and make new pairs.")
    if "cleaning" not in draft:
        is_judged = sample.pairs >= _PAIRS_TO_FILTER and not recipe["alignment"].get("strict")
        recipe["cleaning"] = {"filters": ["copy", "mojibake", *["misaligned"] * is_judged]}
        reasons.append(
            "Duplicates, untranslated copies and garbled text are dropped"
            + (", and so are pairs whose words do not align." if is_judged else ".")
        )
    for number, rows in sample.unvalidated.items():
        held = min(max(_HELD_SHARE * rows, _FEWEST_HELD), VALID_ROWS, _MOST_HELD_SHARE * rows)
        recipe["corpora"][number] = entry = recipe["corpora"][number] | {
            "held_out": float(f"{held / rows:.2g}")
        }
        reasons.append(f"About {held:,.0f} pairs of {entry['name']!r} are held out to validate on.")
    return recipe, reasons


def choose_stages(
    tokens: SubwordCounts, budget: TimeLimit, start: ModelConfig | None, seed: int
) -> list[Stage]:
    """Choose the model, and how the time is split, batched and regularized.

    start: the shape of the model to start from, if there is one.
    """
    scoring = len(tokens.wanted) * _DIRECTION_SECONDS + _SCORING_SHARE * budget.seconds
    budget = budget.after(_STARTING_SECONDS + scoring)
    data = tokens.own + tokens.other + 2 * sum(tokens.monolingual.values())
    shape = {} if start else _shape(budget.flops, data)
    model = start or ModelConfig(**shape)
    weights = model.layer_weights + tokens.symbols * model.width
    affordable = budget.flops / (_FLOPS_PER_WEIGHT * weights)
    total = min(affordable, data * (_MOST_PASSES if budget.minutes else _DEFAULT_PASSES))

    stages, passes = [], 0.0
    recombines = tokens.has_links and model.width <= _WIDEST_RECOMBINED
    for part in _split(tokens, total, is_continued=bool(start)):
        passes += part.tokens * part.wanted_share / tokens.own
        minutes = budget.seconds / 60 * part.tokens / affordable
        noise, why = _regularization(passes, recombines)
        config: Data = {"objective": "at", "pairs": part.pairs, "seed": seed}
        config["max_minutes"] = max(floor(1000 * minutes), 1) / 1000
        config["validation"] = _validation(part.pairs)
        config |= noise if start else _from_scratch(shape, noise, part.tokens)
        reasons = [
            f"{minutes:,.1f} minutes on {part.why}",
            f"By its end your {tokens.rows:,} pairs are read about {passes:,.1f} times, so {why}.",
        ]
        stages.append(Stage(part.name, config, reasons, part.back_translated))
    if shape:
        stages[0].reasons.append(
            f"The model has {model.encoder_layers} + {model.decoder_layers} layers of width "
            f"{model.width}: a larger one would get too few steps, or too little text."
        )
    if total < affordable:
        stages[-1].reasons.append("More time would only be spent learning the pairs by heart.")
    if tokens.monolingual and not stages[-1].back_translated:
        stages[-1].reasons.append("The time is too short to use the monolingual text.")
    return stages


class _Portion(NamedTuple):
    """A stage's part of the tokens to train on. `wanted_share` of it is the wanted pairs."""

    name: str
    pairs: list[str]
    tokens: float
    wanted_share: float
    back_translated: dict[str, int]
    why: str


def _split(tokens: SubwordCounts, total: float, is_continued: bool) -> list[_Portion]:
    """Split a run of `total` tokens between pre-training, back-translation and fine-tuning.

    A first stage pays only with time to spare: once the wanted pairs would be read many times.
    """
    passes, wanted, back = total / tokens.own, ", ".join(tokens.wanted), {}
    enough = _PASSES_FOR_OTHERS if tokens.other else _PASSES_FOR_REVERSE
    if tokens.monolingual and passes >= _PASSES_TO_BACK_TRANSLATE:
        first = _FIRST_SHARE_BEFORE_BACK * total
        room = int(_BACK_TRANSLATED_SHARE * total / len(tokens.monolingual))
        back = {name: min(count, room) for name, count in tokens.monolingual.items()}
    elif tokens.offered != tokens.wanted and passes >= enough and not is_continued:
        first = _FIRST_SHARE * total
    else:
        return [_Portion("translator", tokens.wanted, total, 1, {}, f"{wanted}.")]
    # Back-translating a line costs about as much as training once on the pair that it makes.
    made = 2 * sum(back.values())
    # The corpora of one pair are drawn in proportion to their sizes.
    real_share = tokens.own / (tokens.own + made)
    why_first = f"all {len(tokens.offered)} directions, which teach one another."
    why_last = f"{wanted}, with back-translated text." if back else f"{wanted}."
    return [
        _Portion("pretrained", tokens.offered, first, tokens.wanted_share, {}, why_first),
        _Portion("translator", tokens.wanted, total - first - made, real_share, back, why_last),
    ]


def _shape(flops: float, tokens: float) -> Data:
    """Return the largest shape that the FLOPs can train and that so many tokens can fill."""
    fitting = (
        s for s, least in _SHAPES if not least or (flops >= least and tokens >= 4 * s[2] ** 2)
    )
    *_, (encoder, decoder, width, hidden) = fitting
    layers = {"encoder_layers": encoder, "decoder_layers": decoder}
    return layers | {"width": width, "feed_forward": hidden, "heads": max(4, width // 64)}


def _validation(pairs: list[str]) -> Data:
    return {"rounds": 4, "rows": max(100, VALID_ROWS // 2 // len(pairs)), "every": 100_000}


def _from_scratch(shape: Data, noise: Data, tokens: float) -> Data:
    """Return the settings for a stage of so many tokens. Batches grow with their square root."""
    batch = min(max(round(0.4 * tokens**0.5 / 128) * 128, 640), 16_384)
    # Weight decay grows with the stronger of the two kinds of noise.
    decay = 0.03 + max(noise["model"]["dropout"] / 3, noise["at"].get("substitution", 0) / 6)
    return {
        "initialization": "mimetic",
        "model": shape | noise["model"],
        "data": {"batch_tokens": batch},
        "optimizer": {
            "learning_rate": round(6e-3 * (128 / shape["width"]) ** 0.5, 4),
            "muon_gain": 2,
            "weight_decay": round(decay, 2),
            "warmup_share": 0.05,
        },
        "at": {"guided_alignment": 0.5, **noise["at"]},
    }


def _regularization(passes: float, recombines: bool) -> tuple[Data, str]:
    """Return the settings against learning the pairs by heart, and say what they do."""
    dropout = suitable_dropout(passes, recombines)
    at, why = suitable_recombination(passes) if recombines else {}, f"dropout is {dropout:g}"
    if at.get("crossover"):
        why = f"they are recombined into new ones by their links, and {why}"
    return {"model": {"dropout": dropout}, "at": at}, why
