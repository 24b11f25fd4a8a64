"""The optimizer's settings, and the schedule of its learning rate."""

from dataclasses import dataclass
from math import sqrt
from typing import Annotated, Literal

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Count, NonNegative, Settings


@dataclass(frozen=True, kw_only=True, slots=True)
class OptimizerConfig(Settings):
    """The settings of AdamW and its learning rate. The defaults are the paper's for pre-training.

    Warm-up ends after `warmup_steps`, or after `warmup_share` of the run if that is sooner.

    muon_gain: if it is not 0, Muon updates the layers' matrices, at this many times the rate.
    decay_steps: the step at which a linear decay reaches 0, if that is not the run's end.
    update_tokens: tokens a side per update, on all ranks together. It replaces `accumulate`.
    accumulate: batches per update, on all ranks together.
    max_skipped: the run stops after this many skipped updates in a row.
    """

    learning_rate: NonNegative = 5e-4
    muon_gain: NonNegative = 0
    beta1: Annotated[float, Field(ge=0, le=0.99999)] = 0.9
    beta2: Annotated[float, Field(ge=0, le=0.99999)] = 0.98
    epsilon: NonNegative = 1e-6
    weight_decay: NonNegative = 1e-4
    clip_norm: NonNegative | None = None
    warmup_steps: Count = 10_000
    warmup_share: Annotated[float, Field(ge=0.0001, le=1)] = 0.1
    decay: Literal["linear", "inverse_sqrt"] = "linear"
    decay_steps: int | None = None
    label_smoothing: Annotated[float, Field(ge=0, le=0.99999)] = 0.1
    accumulate: Count = 8
    update_tokens: Count | None = None
    max_skipped: Count = 20

    def __post_init__(self) -> None:
        if self.decay_steps is not None and self.decay_steps <= self.warmup_steps:
            raise CematError(
                f"decay_steps must be over warmup_steps, which is {self.warmup_steps}."
            )


def learning_rate(config: OptimizerConfig, step: int, progress: float) -> float:
    """Return the learning rate of an update.

    step: the update's number, from 1.
    progress: the fraction of the run that is done when the update begins.
    """
    warmed = max(step / config.warmup_steps, progress / config.warmup_share)
    if warmed <= 1:
        return config.learning_rate * warmed
    if config.decay == "inverse_sqrt":
        return config.learning_rate / sqrt(warmed)
    if config.decay_steps:
        progress = step / config.decay_steps
        if progress >= 1:
            return 0.0
    return config.learning_rate * (1 - progress) / (1 - progress / warmed)
