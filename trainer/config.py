"""Every setting of a run, and the schedule of its learning rate."""

from dataclasses import asdict, dataclass, field, replace
from math import inf, sqrt
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field

from cemat.common.errors import CematError
from cemat.common.settings import Count, NonNegative, Seed, Settings
from cemat.trainer.data.batch import UpdatePlan
from cemat.trainer.data.copying import CopyingConfig
from cemat.trainer.data.loader import DataConfig
from cemat.trainer.kernels.choice import ComputeConfig, Kernels
from cemat.trainer.model import ModelConfig
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.objectives.autoregressive import AutoregressiveConfig
from cemat.trainer.objectives.mass import MassConfig
from cemat.trainer.objectives.mbart import MbartConfig
from cemat.trainer.objectives.mrasp import MraspConfig
from cemat.trainer.objectives.registry import OBJECTIVE_SECTIONS, find_objective
from cemat.trainer.objectives.unsupervised import UnsupervisedConfig


@dataclass(frozen=True, kw_only=True, slots=True)
class OptimizerConfig(Settings):
    """The settings of AdamW and its learning rate. The defaults are the paper's for pre-training.

    Warm-up ends after `warmup_steps`, or after `warmup_share` of the run if that is sooner.

    muon_gain: if it is not 0, Muon updates the layers' matrices, at this many times the rate.
    muon_turns: Muon moves each matrix once in so many updates, which divides its cost.
    state: `full` is AdamW's, and `factored` is Adafactor's, which takes almost no memory. `auto`
        is the first if it fits. A run keeps the one that it began with.
    decay_steps: the step at which a linear decay reaches 0, if that is not the run's end.
    softmax_share: of the symbols that a batch lacks, the share that its softmax samples on a CPU.
    update_tokens: tokens a side per update, on all ranks together. It replaces `accumulate`.
    accumulate: batches per update, on all ranks together.
    max_skipped: the run stops after this many skipped updates in a row.
    """

    learning_rate: NonNegative = 5e-4
    muon_gain: NonNegative = 0
    muon_turns: Annotated[int, Field(ge=1, le=8)] = 1
    state: Literal["auto", "full", "factored"] = "auto"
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
    softmax_share: Annotated[float, Field(ge=0.01, le=1)] = 1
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


@dataclass(frozen=True, kw_only=True, slots=True)
class ValidationConfig(Settings):
    """When a run validates, and on how much data.

    every: the steps between validations.
    rounds: the run also validates at up to this many evenly spaced points.
    rows: the most rows taken from each valid corpus, from its beginning.
    patience: the run ends after this many validations in a row without a new best.
    """

    every: Count = 5_000
    rounds: Count = 5
    rows: Count = 3_000
    beam: Annotated[int, Field(ge=1, le=1000)] = 5
    patience: Count | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class CheckpointConfig(Settings):
    """When a run writes checkpoints, and how many it keeps.

    One is written `every` so many steps, `minutes` after the last one, and at each validation.
    """

    every: Count | None = 1_000
    minutes: NonNegative | None = 15
    keep: Annotated[int, Field(ge=2)] = 5


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainConfig(Settings):
    """The settings of a run. A config file gives any of them, and its preset the rest.

    A file may have the sections of any objective. `for_its_objective` leaves a run only its own.
    """

    objective: str
    preset: str
    model: ModelConfig
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    data: DataConfig = field(default_factory=DataConfig)
    noise: NoiseConfig | None = field(default_factory=NoiseConfig)
    mass: MassConfig | None = field(default_factory=MassConfig)
    mrasp: MraspConfig | None = field(default_factory=MraspConfig)
    mbart: MbartConfig | None = field(default_factory=MbartConfig)
    unsupervised: UnsupervisedConfig | None = field(default_factory=UnsupervisedConfig)
    copying: CopyingConfig | None = field(default_factory=CopyingConfig)
    at: AutoregressiveConfig | None = field(default_factory=AutoregressiveConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    pairs: tuple[str, ...] = ()
    initialization: Literal["random", "mimetic"] = "random"
    seed: Seed = 1
    max_steps: Count | None = None
    max_minutes: Annotated[float, Field(ge=0.0001)] | None = None
    log_every: Count = 50

    def for_its_objective(self) -> Self:
        """Return these settings without the sections of other objectives."""
        kind = find_objective(self.objective)
        foreign = OBJECTIVE_SECTIONS - {kind.section, *kind.further_sections}
        return replace(self, **dict.fromkeys(foreign, cast(Any, None)))

    def recorded(self) -> dict[str, Any]:
        """Return the settings as plain data, leaving out the sections that are None."""
        return {k: v for k, v in asdict(self).items() if v or k not in OBJECTIVE_SECTIONS}

    def plan(self, ranks: int) -> UpdatePlan:
        """Return how many batches make an update, and into how many parts each is cut.

        Batches are cut if they exceed `compute.micro_batch_tokens`, or are fewer than the ranks.
        """
        size, tokens = self.data.batch_tokens, self.optimizer.update_tokens
        batches = max(1, round(tokens / size)) if tokens else self.optimizer.accumulate
        return UpdatePlan(
            batches,
            max(-(-size // (self.compute.micro_batch_tokens or size)), -(-ranks // batches)),
        )

    def batches_per_micro_batch(self, kernels: Kernels) -> int:
        """Return the most whole batches that may be joined into one micro-batch."""
        fitting = (self.compute.micro_batch_tokens or 0) // self.data.batch_tokens
        return max(1, fitting) if kernels.packed else 1

    def tokens_per_micro_batch(self, kernels: Kernels, ranks: int) -> int:
        """Return the tokens a side in the largest micro-batch, before noise."""
        batches, parts = self.plan(ranks)
        per_rank = -(-batches // ranks) if parts == 1 else 1
        micro_batches = -(-per_rank // self.batches_per_micro_batch(kernels))
        return -(-per_rank // micro_batches) * self.data.batch_tokens // parts

    def memory_remedy(self, kernels: Kernels, ranks: int) -> str:
        """Return the advice to show when the run is out of memory."""
        tokens = self.tokens_per_micro_batch(kernels, ranks)
        return (
            f"Lower compute.micro_batch_tokens from {tokens} to {max(tokens // 2, 1)} in --config: "
            "updates keep their rows, and the run resumes. In a new run, lower data.batch_tokens "
            "instead, and set --update-tokens."
        )

    def progress(self, step: int, seconds: float) -> float:
        """Return the fraction of the run that is done, by whichever limit is nearer."""
        return min(1, max(step / (self.max_steps or inf), seconds / 60 / (self.max_minutes or inf)))


def with_fitting_batches(config: TrainConfig) -> TrainConfig:
    """Lower `batch_tokens` so that a whole number of batches makes up `update_tokens`.

    Those batches must be full, so they have no limit on their rows.
    """
    if not (tokens := config.optimizer.update_tokens):
        return config
    batches = -(-tokens // config.data.batch_tokens)
    data = replace(config.data, batch_tokens=-(-tokens // batches), batch_rows=None)
    return replace(config, data=data)
