"""The rules by which `cemat fit` chooses: functions of the data's size, the time and the speed."""

from dataclasses import dataclass, field, replace
from math import floor, inf
from typing import NamedTuple, Protocol

from cemat.fitting.inputs import Data
from cemat.fitting.portions import BRIDGE_SHARES, SubwordCounts, split_training
from cemat.schemas.manifest import Split
from cemat.schemas.sizing import alphabet_symbols, suitable_symbols
from cemat.trainer.model import ModelConfig
from cemat.trainer.presets import suitable_dropout, suitable_recombination
from cemat.trainer.timing import Speed

VALID_ROWS = 1_000
# The most pairs of each split that a direction is scored on.
SCORED_ROWS: dict[Split, int | None] = {"valid": VALID_ROWS, "test": None}
DEFAULT_MINUTES = 60
# No run is longer than this many passes, or than the second number if no time was given.
_MOST_PASSES, _DEFAULT_PASSES = 400, 100
_BY_HEART = "More time would only be spent learning the pairs by heart."
# From this many pairs on, the aligner knows enough words to judge a pair.
_PAIRS_TO_FILTER = 25_000
# Scoring a pair takes as long as training on it this many times.
_SCORING_COST = 4
# The rows that all directions are tuned on for each minute, the fewest that tell anything of one,
# and how often they are translated.
_TUNING_ROWS, FEWEST_TUNING_ROWS, _TUNING_TRIES = 20, 50, 8
# The share of the time that is set aside for what was not timed, such as saving.
_MARGIN = 0.02
# Steps are timed for these seconds, or for this share of the job if that is less.
_TIMED_SECONDS, _TIMED_SHARE = 2, 0.003
# The speed holds for a batch up to this many times the size that was timed.
_BATCH_TOLERANCE = 1.5
_LEAST_BATCH, _MOST_BATCH = 640, 16_384
_SYMBOLS_PER_WIDTH = 32
# Recombined pairs are not always grammatical, which a large model may learn. None was tried.
_WIDEST_RECOMBINED = 256
# The share of a corpus that is held out to validate on, its fewest rows, and its largest share.
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD_SHARE = 0.04, 50, 0.25
# The most of the last stage that reads only the heaviest corpora, and its most passes over them.
_FINAL_SHARE, _FINAL_PASSES = 0.2, 20
# Encoder and decoder layers, width and feed-forward, and the tokens from which each is the best.
_SHAPES = (
    ((4, 2, 128, 256), 0),
    ((3, 2, 192, 512), 6e6),
    ((4, 2, 256, 768), 2.6e7),
    ((6, 3, 384, 1536), 1e8),
    ((6, 6, 512, 2048), 3e8),
)


class Machine(Protocol):
    """The timer of training on the job's device. It times steps for about `seconds`."""

    @property
    def spent(self) -> float:
        """The seconds since the job began."""

    def time_shape(self, config: Data, symbols: int, seconds: float) -> float:
        """Return the tokens a second of a model on made-up text."""

    def time_stage(self, config: Data, seconds: float, tokens: float) -> Speed:
        """Return a stage's speed on the shards, and read no more than about `tokens` for that."""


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


@dataclass(frozen=True, slots=True)
class Stage:
    """One run of `cemat-train`, which starts from the stage before it.

    back_translated: the subwords of monolingual text that are first translated, by direction.
    bridge: the languages of a `Bridge`, if the stage is on one. Its first stage translates word by
        word.
    """

    name: str
    config: Data
    reasons: list[str]
    back_translated: dict[str, int] = field(default_factory=dict)
    bridge: list[str] = field(default_factory=list)


def choose_recipe(
    draft: Data, sample: Sample, minutes: float | None, machine: Machine
) -> tuple[Data, list[str]]:
    """Fill in what a recipe leaves open, and give the reasons."""
    recipe: Data = draft | {"corpora": list(draft["corpora"])}
    reasons = []
    if "vocabulary" not in draft:
        width = _shape(_seconds_left(minutes, 0), sample.words, machine)["width"]
        cheap = min(suitable_symbols(sample.words), _SYMBOLS_PER_WIDTH * width)
        size = max(cheap, alphabet_symbols(sample.characters))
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
        reasons.append(f"About {held:,.0f} rows of {entry['name']!r} are held out to validate on.")
    return recipe, reasons


def choose_stages(
    tokens: SubwordCounts,
    minutes: float | None,
    machine: Machine,
    start: ModelConfig | None,
    seed: int,
) -> tuple[list[Stage], float]:
    """Choose the model and its stages, by timing their steps.

    Returns the stages, and the seconds that the job needs besides the last one's training.

    start: the shape of the model to start from, if there is one.
    """
    data = tokens.own + tokens.other + 2 * sum(tokens.monolingual.values())
    most = data * (_MOST_PASSES if minutes else _DEFAULT_PASSES)
    seconds = _seconds_left(minutes, machine.spent)
    # Each stage on a bridge prepares its pairs, which takes as long as the job has so far.
    preparing = len(BRIDGE_SHARES) * machine.spent if tokens.bridge else 0
    model = start or _shape(seconds, data, machine)
    subword_share = tokens.own / tokens.tokens_per_pass
    tried = _TUNING_TRIES * len(tokens.wanted) * tuning_rows(minutes, len(tokens.wanted))
    tuned = min(tried * tokens.own / tokens.rows, _TUNING_TRIES * tokens.scored)
    # The batch follows from the speed, and the speed from the batch. So begin with the least.
    stages, timed_batch = _stages(tokens, model, seed, 1, 1, most), 0.0
    while not timed_batch or _batch(stages[-1]) > _BATCH_TOLERANCE * timed_batch:
        timed_batch = _batch(stages[-1])
        speed = machine.time_stage(stages[-1].config, _timed(seconds), _TIMED_SHARE * most)
        rate = speed.tokens_per_second * subword_share
        scoring = _SCORING_COST * (tokens.scored + tuned) / rate
        aside = speed.starting_seconds + scoring + _MARGIN * seconds
        left = _seconds_left(minutes, machine.spent + preparing + aside)
        stages = _stages(tokens, model, seed, rate, left, most)
    if minutes and (needed := (machine.spent + preparing + aside + left) / 60) > 1.1 * minutes:
        stages[-1].reasons.append(
            f"The work besides training leaves too little time, so the job may take {needed:,.1f} "
            "minutes or more."
        )
    return stages, aside


def tuning_rows(minutes: float | None, directions: int) -> int:
    """Return the most validation pairs that each direction is tuned on, or 0 if time is short."""
    rows = int(min(_TUNING_ROWS * (minutes or DEFAULT_MINUTES) / directions, VALID_ROWS / 2))
    return rows if rows >= FEWEST_TUNING_ROWS else 0


def fitted_to_time(stage: Stage, minutes: float | None, spent: float) -> Stage:
    """Give a stage what is left of the job's time, from a third of its own to twice that.

    It is not made longer if it has all the passes that are worth making.
    """
    planned, left = stage.config["max_minutes"], (minutes or DEFAULT_MINUTES) - spent / 60
    if left >= planned and _BY_HEART in stage.reasons:
        return stage
    limit = _in_thousandths(min(max(left, planned / 3), 2 * planned))
    change = "cut" if left < planned else "lengthened"
    reason = f"It was {change} to {limit:,.1f} minutes, which the work before it left."
    return replace(
        stage, config=stage.config | {"max_minutes": limit}, reasons=[*stage.reasons, reason]
    )


def _seconds_left(minutes: float | None, spent: float) -> float:
    """Return the time for training: what is left, but at least a third of the whole."""
    whole = 60 * (minutes or DEFAULT_MINUTES)
    return max(whole - spent, whole / 3)


def _timed(seconds: float) -> float:
    return min(_TIMED_SECONDS, _TIMED_SHARE * seconds)


def _in_thousandths(minutes: float) -> float:
    return max(floor(1000 * minutes), 1) / 1000


def _batch(stage: Stage) -> float:
    """Return a stage's tokens a batch, or infinity if it keeps those of its model's preset."""
    return float(stage.config.get("data", {}).get("batch_tokens", inf))


def _stages(
    tokens: SubwordCounts,
    model: ModelConfig | Data,
    seed: int,
    rate: float,
    seconds: float,
    most: float,
) -> list[Stage]:
    """Choose how the time is split, batched and regularized, at `rate` subwords a second.

    model: the model to start from, or the shape of a new one.
    most: the most subwords that are worth reading.
    """
    shape = {} if isinstance(model, ModelConfig) else model
    width = model.width if isinstance(model, ModelConfig) else model["width"]
    recombines = tokens.has_links and width <= _WIDEST_RECOMBINED
    stages, passes, kind = [], 0.0, "made-up pairs" if tokens.bridge else "pairs"
    for part in split_training(tokens, min(rate * seconds, most), is_continued=not shape):
        passes += part.tokens * part.wanted_share / tokens.own
        minutes = part.tokens / rate / 60
        noise, why = _regularization(passes, recombines)
        config: Data = {"objective": "at", "pairs": part.pairs, "seed": seed}
        config["max_minutes"] = _in_thousandths(minutes)
        config["validation"] = _validation(part.pairs)
        config |= _from_scratch(shape, noise, part.tokens) if shape else noise
        reasons = [
            f"{minutes:,.1f} minutes on {part.why}",
            f"By its end the {kind} are read about {passes:,.1f} times, so {why}.",
        ]
        stages.append(
            Stage(part.name, config, reasons, part.back_translated, list(tokens.bridge or ()))
        )
    if tokens.heaviest:
        share = round(min(_FINAL_SHARE, _FINAL_PASSES * tokens.heaviest / part.tokens), 3)
        stages[-1].config.setdefault("data", {})["final_share"] = share
        stages[-1].reasons.append(f"The last {share:.0%} of it reads only the heaviest corpora.")
    stages[0].reasons.extend(tokens.notes)
    stages[0].reasons.append(f"In timed steps, this machine read {rate:,.0f} subwords a second.")
    if shape:
        stages[0].reasons.append(
            f"The model has {shape['encoder_layers']} + {shape['decoder_layers']} layers of width "
            f"{width}: a larger one would get too few steps, or too little text."
        )
    if most < rate * seconds:
        stages[-1].reasons.append(_BY_HEART)
    if tokens.monolingual and not stages[-1].back_translated:
        stages[-1].reasons.append("The time is too short to use the monolingual text.")
    return stages


def _shape(seconds: float, tokens: float, machine: Machine) -> Data:
    """Return the largest shape that the machine can train in time, and that the text can fill."""
    chosen, speed = _as_settings(*_SHAPES[0][0]), inf
    for sizes, least in _SHAPES[1:]:
        shape = _as_settings(*sizes)
        # A larger model is no faster, so it is not timed if the last one's speed would not do.
        if tokens < 4 * shape["width"] ** 2 or speed * seconds < least:
            break
        config = _from_scratch(shape, _regularization(1, recombines=False)[0], least)
        speed = machine.time_shape(config, _SYMBOLS_PER_WIDTH * shape["width"], _timed(seconds))
        if speed * seconds >= least:
            chosen = shape
    return chosen


def _as_settings(encoder: int, decoder: int, width: int, hidden: int) -> Data:
    layers = {"encoder_layers": encoder, "decoder_layers": decoder}
    return layers | {"width": width, "feed_forward": hidden, "heads": max(4, width // 64)}


def _validation(pairs: list[str]) -> Data:
    return {"rounds": 4, "rows": max(100, VALID_ROWS // 2 // len(pairs)), "every": 100_000}


def _from_scratch(shape: Data, noise: Data, tokens: float) -> Data:
    """Return the settings for a stage of so many tokens. Batches grow with their square root."""
    batch = min(max(round(0.4 * tokens**0.5 / 128) * 128, _LEAST_BATCH), _MOST_BATCH)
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
