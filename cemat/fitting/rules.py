"""The rules by which `cemat fit` chooses: pure functions of the data's size and the budget."""

from dataclasses import dataclass, field, replace
from math import floor, inf
from typing import NamedTuple, Self

from cemat.fitting.inputs import Data
from cemat.schemas.sizing import suitable_symbols
from cemat.trainer.config.overfitting import suitable_dropout
from cemat.trainer.network.model import ModelConfig

VALID_ROWS = 1_000
DEFAULT_MINUTES = 60
# No run is longer than this many passes, or than the second number if no time was given.
_MOST_PASSES, _DEFAULT_PASSES = 400, 100
# From this many pairs on, the aligner knows enough words to judge a pair.
_PAIRS_TO_FILTER = 25_000
# The share of the peak FLOP/s that a small model reaches. The GPU's is a cautious guess.
_CPU_EFFICIENCY, _GPU_EFFICIENCY = 0.4, 0.005
# Starting and last validating a stage, and scoring a direction.
_STAGE_SECONDS, _DIRECTION_SECONDS = 12, 12
# A weight's FLOPs for each token: forward and backward, on one of the two sides.
_FLOPS_PER_WEIGHT = 3
# Encoder and decoder layers, width and feed-forward, and the FLOPs from which each is the best.
_SHAPES = (
    ((4, 2, 128, 256), 0),
    ((4, 2, 192, 512), 1e14),
    ((5, 3, 256, 768), 6e14),
    ((6, 3, 384, 1536), 5e15),
    ((6, 6, 512, 2048), 3e16),
)


@dataclass(frozen=True, slots=True)
class Budget:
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


class Tokens(NamedTuple):
    """The subwords of the prepared training corpora.

    wanted, offered: the directions to translate, and all that have pairs.
    own, rows: the subwords, on both sides, and the rows of the wanted directions' pairs.
    other: the subwords of other pairs.
    monolingual: those of text to back-translate, by the direction that does so.
    """

    wanted: list[str]
    offered: list[str]
    own: int
    rows: int
    other: int
    monolingual: dict[str, int]
    symbols: int


@dataclass(frozen=True, slots=True)
class Stage:
    """One run of `cemat-train`, which starts from the stage before it.

    back_translated: the subwords of monolingual text that are first translated, by direction.
    """

    name: str
    config: Data
    reasons: list[str]
    back_translated: dict[str, int] = field(default_factory=dict)


def choose_recipe(draft: Data, sample: Sample, budget: Budget) -> tuple[Data, list[str]]:
    """Fill in what a recipe leaves open, and give the reasons."""
    recipe: Data = draft | {"corpora": list(draft["corpora"])}
    reasons = []
    if "vocabulary" not in draft:
        width = _shape(budget.flops, inf)["width"]
        size = max(min(suitable_symbols(sample.words), 32 * width), 2 * sample.characters + 300)
        recipe["vocabulary"] = {"sentencepiece": size}
        reasons.append(
            f"{size:,} subwords, so that most are met often in about {sample.words:,.0f} words, "
            "and predicting one stays cheap."
        )
    if "alignment" not in draft:
        recipe["alignment"] = {"statistical": True}
        reasons.append("Words are aligned statistically: the links guide attention.")
    if "cleaning" not in draft:
        is_judged = sample.pairs >= _PAIRS_TO_FILTER and not recipe["alignment"].get("strict")
        recipe["cleaning"] = {"filters": ["copy", "mojibake", *["misaligned"] * is_judged]}
        reasons.append(
            "Duplicates, untranslated copies and garbled text are dropped"
            + (", and so are pairs whose words do not align." if is_judged else ".")
        )
    for number, rows in sample.unvalidated.items():
        held = min(max(0.04 * rows, 50), VALID_ROWS, 0.25 * rows)
        recipe["corpora"][number] = entry = recipe["corpora"][number] | {
            "held_out": float(f"{held / rows:.2g}")
        }
        reasons.append(f"About {held:,.0f} pairs of {entry['name']!r} are held out to validate on.")
    return recipe, reasons


def choose_stages(
    tokens: Tokens, budget: Budget, start: ModelConfig | None, seed: int
) -> list[Stage]:
    """Choose the model, and how the time is split, batched and regularized.

    start: the shape of the model to start from, if there is one.
    """
    budget = budget.after(2 * _STAGE_SECONDS + _DIRECTION_SECONDS * len(tokens.wanted))
    data = tokens.own + tokens.other + 2 * sum(tokens.monolingual.values())
    shape = {} if start else _shape(budget.flops, data)
    weights = (start or ModelConfig(**shape)).layer_weights
    weights += tokens.symbols * (start.width if start else shape["width"])
    speed = budget.flops / budget.seconds / (_FLOPS_PER_WEIGHT * weights)
    total = min(
        budget.seconds * speed, data * (_MOST_PASSES if budget.minutes else _DEFAULT_PASSES)
    )
    first = _pre_training_share(tokens, total, is_continued=bool(start))
    # Back-translating a token costs about as much as training on it once.
    room = int(0.05 * total / max(len(tokens.monolingual), 1))
    back = {name: min(count, room) for name, count in tokens.monolingual.items()} if first else {}
    last = 1 - first - 2 * sum(back.values()) / total

    def stage(name: str, share: float, pairs: list[str], seen: int, why: str) -> Stage:
        passes, minutes = share * total / seen, share * total / speed / 60
        # The last stage also has to make up for what the first has learned by heart.
        dropout = suitable_dropout(passes + (name == "translator") * first * total / data / 2)
        config = {"objective": "at", "pairs": pairs, "seed": seed}
        config |= {
            "max_minutes": max(floor(1000 * minutes), 1) / 1000,
            "validation": _validation(pairs),
        }
        config |= _continuing(dropout) if start else _from_scratch(shape, dropout, share * total)
        reasons = [
            f"{minutes:,.1f} minutes on {why}",
            f"That is about {passes:,.1f} passes over the data, so dropout is {dropout:g}.",
        ]
        return Stage(name, config, reasons)

    stages = []
    if first:
        why = f"all {len(tokens.offered)} directions, which teach one another."
        stages.append(stage("pretrained", first, tokens.offered, tokens.own + tokens.other, why))
    added = " and back-translated text" * bool(back)
    why = f"{', '.join(tokens.wanted)}, with {tokens.rows:,} pairs{added}."
    final = stage("translator", last, tokens.wanted, tokens.own + 2 * sum(back.values()), why)
    stages.append(replace(final, back_translated=back))
    if shape:
        stages[0].reasons.append(
            f"The model has {shape['encoder_layers']} + {shape['decoder_layers']} layers of width "
            f"{shape['width']}: a larger one would get too few steps, or too little text."
        )
    if total < 0.99 * budget.seconds * speed:
        stages[-1].reasons.append("More time would only be spent learning the pairs by heart.")
    if tokens.monolingual and not back:
        stages[-1].reasons.append("The time is too short to use the monolingual text.")
    return stages


def _shape(flops: float, tokens: float) -> Data:
    """Return the largest shape that the FLOPs can train and that so many tokens can fill."""
    fitting = (
        s for s, least in _SHAPES if not least or (flops >= least and tokens >= 8 * s[2] ** 2)
    )
    *_, (encoder, decoder, width, hidden) = fitting
    layers = {"encoder_layers": encoder, "decoder_layers": decoder}
    return layers | {"width": width, "feed_forward": hidden, "heads": max(4, width // 64)}


def _pre_training_share(tokens: Tokens, total: float, is_continued: bool) -> float:
    """Return the share of a run of `total` tokens that first goes to all directions.

    That pays only with time to spare: once the wanted pairs would be read many times.
    """
    passes = total / tokens.own
    if tokens.monolingual and passes >= 10:
        return 0.4
    is_wider = tokens.offered != tokens.wanted and not is_continued
    return 0.5 if is_wider and passes >= 30 else 0


def _validation(pairs: list[str]) -> Data:
    return {"rounds": 4, "rows": max(100, VALID_ROWS // 2 // len(pairs)), "every": 100_000}


def _from_scratch(shape: Data, dropout: float, tokens: float) -> Data:
    """Return the settings for a stage of so many tokens. Batches grow with their square root."""
    batch = min(max(round(0.4 * tokens**0.5 / 128) * 128, 640), 16_384)
    return {
        "initialization": "mimetic",
        "model": shape | {"dropout": dropout},
        "data": {"batch_tokens": batch},
        "optimizer": {
            "learning_rate": round(6e-3 * (128 / shape["width"]) ** 0.5, 4),
            "muon_gain": 2,
            "weight_decay": round(0.03 + dropout / 3, 2),
            "warmup_share": 0.05,
        },
        "at": {"guided_alignment": 0.5, **_word_dropout(dropout)},
    }


def _continuing(dropout: float) -> Data:
    """Return the changes to the settings that a model's own preset has."""
    return {"model": {"dropout": dropout}, "at": _word_dropout(dropout)}


def _word_dropout(dropout: float) -> Data:
    return {"source_dropout": round(dropout / 2, 2), "target_dropout": dropout}
