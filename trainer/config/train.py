"""Every setting of a run."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Annotated, Literal

from pydantic import Field

from cemat.common.settings import Count, NonNegative, Seed, Settings
from cemat.trainer.config.optimizer import OptimizerConfig
from cemat.trainer.data.copying import CopyingConfig
from cemat.trainer.data.feed import UpdatePlan
from cemat.trainer.data.loader import DataConfig
from cemat.trainer.network.kernels.choice import ComputeConfig, Kernels
from cemat.trainer.network.model import ModelConfig
from cemat.trainer.noise.config import NoiseConfig
from cemat.trainer.objectives.autoregressive import AutoregressiveConfig
from cemat.trainer.objectives.mass import MassConfig
from cemat.trainer.objectives.mbart import MbartConfig
from cemat.trainer.objectives.mrasp import MraspConfig
from cemat.trainer.objectives.unsupervised import UnsupervisedConfig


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
    """The settings of a run. A config file gives any of them, and its preset the rest."""

    objective: str
    preset: str
    model: ModelConfig
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    data: DataConfig = field(default_factory=DataConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    mass: MassConfig = field(default_factory=MassConfig)
    mrasp: MraspConfig = field(default_factory=MraspConfig)
    mbart: MbartConfig = field(default_factory=MbartConfig)
    unsupervised: UnsupervisedConfig = field(default_factory=UnsupervisedConfig)
    copying: CopyingConfig = field(default_factory=CopyingConfig)
    at: AutoregressiveConfig = field(default_factory=AutoregressiveConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    pairs: tuple[str, ...] = ()
    initialization: Literal["random", "mimetic"] = "random"
    seed: Seed = 1
    max_steps: Count | None = None
    max_minutes: Annotated[float, Field(ge=0.0001)] | None = None
    log_every: Count = 50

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
        own = -(-batches // ranks) if parts == 1 else 1
        micro_batches = -(-own // self.batches_per_micro_batch(kernels))
        return -(-own // micro_batches) * self.data.batch_tokens // parts

    def memory_remedy(self, kernels: Kernels, ranks: int) -> str:
        """Return the advice to show when the run is out of memory."""
        tokens = self.tokens_per_micro_batch(kernels, ranks)
        return (
            f"Lower compute.micro_batch_tokens from {tokens} to {max(tokens // 2, 1)} in --config: "
            "updates stay the same, and the run resumes. In a new run, lower data.batch_tokens "
            "instead, and set --update-tokens."
        )

    def progress(self, step: int, seconds: float) -> float:
        """Return the fraction of the run that is done, by whichever limit is nearer."""
        return min(1, max(step / (self.max_steps or inf), seconds / 60 / (self.max_minutes or inf)))


def with_fitting_batches(config: TrainConfig) -> TrainConfig:
    """Lower `batch_tokens` so that a whole number of batches makes up `update_tokens`."""
    if not (tokens := config.optimizer.update_tokens):
        return config
    batches = -(-tokens // config.data.batch_tokens)
    return replace(config, data=replace(config.data, batch_tokens=-(-tokens // batches)))
