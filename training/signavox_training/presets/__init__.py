"""Schemas of the TOML presets, which define a model's dimensions and training hyperparameters."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from signavox.models.braid.config import BraidConfig
from signavox.models.sequence import ContextWindow
from signavox.models.signavox.config import AutoregressiveConfig
from signavox.toml_file import read_toml


class PresetSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class OptimizerConfig(PresetSection):
    """AdamW, with a linear warmup and cosine decay."""

    steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: float
    betas: tuple[float, float]
    weight_decay: float
    warmup_steps: int
    gradient_clip: float
    bfloat16: bool
    # If nonzero, validation and export use an exponential moving average (EMA) of the weights.
    ema_decay: float = Field(default=0.0, ge=0, lt=1)
    # Glob patterns for the names of 2D parameters to optimize with Muon instead of AdamW.
    muon: tuple[str, ...] = ()
    # Logging and validation intervals, in steps. `validate_every` defaults to `steps` / 10.
    report_every: PositiveInt = 100
    validate_every: PositiveInt | None = None

    @property
    def validation_interval(self) -> int:
        return self.validate_every or math.ceil(self.steps / 10)


def compute_warmup_factor(step: int, warmup: tuple[int, int]) -> float:
    """Ramp linearly from 0 at step `warmup[0]` to 1 at step `warmup[1]`."""
    start, end = warmup
    return min(max((step - start) / max(end - start, 1), 0.0), 1.0)


class LossWeightSchedule(PresetSection):
    weight: float
    warmup: tuple[int, int]

    def get_weight(self, step: int) -> float:
        return self.weight * compute_warmup_factor(step, self.warmup)


class LossWeights(PresetSection):
    hand_flow: float
    # Maximum blocks per batch for the flow heads, which dominate the cost of a step.
    flow_blocks: PositiveInt | None = None
    boundary: float
    sentence_positive: float
    turn_positive: float
    boundary_rate: float
    plan: LossWeightSchedule
    post: LossWeightSchedule
    landmark: LossWeightSchedule
    plan_to_flow_warmup: tuple[int, int]
    frame_gloss: float
    frame_marks: float
    reading: float


class DistillationConfig(PresetSection):
    """A last stage, which trains the flow heads to reproduce their samples in fewer steps."""

    flow_steps: PositiveInt  # the student's
    flow_blocks: PositiveInt | None = None  # as in `LossWeights`
    optimiser: OptimizerConfig


class AutoregressivePreset(PresetSection):
    precision: Literal["float32", "int8"]
    model: AutoregressiveConfig
    window: ContextWindow
    optimiser: OptimizerConfig
    losses: LossWeights
    # Whether to apply `augment_clip` to a stored corpus's prompts. Synthetic ones always get it.
    vary_corpus_prompts: bool = False
    distillation: DistillationConfig | None = None

    @model_validator(mode="after")
    def _check_student_steps(self) -> Self:
        if self.distillation and self.distillation.flow_steps >= self.model.flow_steps:
            raise ValueError(
                f"distillation.flow_steps is {self.distillation.flow_steps}, "
                f"expected fewer than model.flow_steps, {self.model.flow_steps}"
            )
        return self

    def apply_overrides(
        self, steps: int | None = None, batch_size: int | None = None, scale_warmups: bool = False
    ) -> Self:
        """With `scale_warmups`, scale every warmup in proportion to `steps`.

        The steps and the warmup of distillation are always scaled.
        """
        total_steps = steps or self.optimiser.steps

        def scale_step(step: int) -> int:
            return math.ceil(step * total_steps / self.optimiser.steps) if scale_warmups else step

        config = self.model_dump()
        optimizer, losses = config["optimiser"], config["losses"]
        optimizer["steps"] = total_steps
        optimizer["batch_size"] = batch_size or self.optimiser.batch_size
        optimizer["warmup_steps"] = scale_step(self.optimiser.warmup_steps)
        losses["plan_to_flow_warmup"] = list(map(scale_step, self.losses.plan_to_flow_warmup))
        for name, schedule in self.losses:
            if isinstance(schedule, LossWeightSchedule):
                losses[name]["warmup"] = list(map(scale_step, schedule.warmup))
        if self.distillation:
            student = config["distillation"]["optimiser"]
            student["batch_size"] = batch_size or student["batch_size"]
            for name in ("steps", "warmup_steps"):
                student[name] = math.ceil(student[name] * total_steps / self.optimiser.steps)
        return self.model_validate(config)


class PresetFile(PresetSection):
    signavox: AutoregressivePreset


class DurationTrainingConfig(PresetSection):
    quantile: float
    split: float
    optimiser: OptimizerConfig


class DenoiserTrainingConfig(PresetSection):
    radii: tuple[NonNegativeInt, NonNegativeInt]
    # Whether the target is offset to match the fixed frames at both ends of the mask.
    anchored: bool
    velocity: float
    # Loss weight of the hand position error, which is measured in decimeters.
    position: float
    # Fraction of examples trained at the last diffusion step (pure noise), where sampling starts.
    pure_noise: float
    part_weights: tuple[float, float, float]  # body, face, hands
    min_snr: float
    # "noise" is Eq. 19, the weighting for noise prediction. "clean" is min(SNR, gamma) / gamma.
    min_snr_form: Literal["noise", "clean"]
    optimiser: OptimizerConfig


class BraidPreset(PresetSection):
    draws: PositiveInt  # samples of isolated clips per sentence
    # Further samples per glossed sentence, of the starter's written signs.
    written_draws: NonNegativeInt = 0
    model: BraidConfig
    pair: DurationTrainingConfig
    sentence: DurationTrainingConfig
    denoiser: DenoiserTrainingConfig


def resolve_preset_path(name: str, directory: Path = Path(__file__).parent) -> Path:
    """Resolve `name` as a preset in `directory`, such as `paper`, or else as a file path."""
    return {path.stem: path for path in directory.glob("*.toml")}.get(name, Path(name))


def load_preset(name: str) -> PresetFile:
    """Load a preset of the autoregressive model."""
    return read_toml(resolve_preset_path(name), PresetFile)


def load_braid_preset(name: str) -> BraidPreset:
    return read_toml(resolve_preset_path(name, Path(__file__).with_name("braid")), BraidPreset)
