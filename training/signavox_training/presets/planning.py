"""The preset schema of the decoder with planning."""

from typing import Self

from pydantic import BaseModel, Field, PositiveInt

from signavox.models.signavox.config import AutoregressiveConfig
from signavox.toml_file import read_toml
from signavox_training.presets import (
    AutoregressivePreset,
    OptimizerConfig,
    PresetSection,
    load_preset,
    resolve_preset_path,
)


class PlanningPreset(PresetSection):
    model: AutoregressiveConfig
    optimiser: OptimizerConfig  # `batch_size` is in parts of turns
    variants: PositiveInt  # augmented variants of each prompt
    min_probability: float = Field(ge=0, le=1)
    braid_sentences: int = Field(ge=2)  # the size of the corpus that BRAID composes
    braid_optimiser: OptimizerConfig  # `batch_size` is in replies

    def apply_overrides(
        self, steps: int | None = None, batch_size: int | None = None, scale_warmups: bool = False
    ) -> Self:
        """`steps` also applies to the BRAID heads; `batch_size` does not."""

        def override_optimizer(config: OptimizerConfig, batch_size: int | None) -> OptimizerConfig:
            scale = (steps or config.steps) / config.steps if scale_warmups else 1
            overrides = {
                "steps": steps or config.steps,
                "batch_size": batch_size or config.batch_size,
                "warmup_steps": round(config.warmup_steps * scale),
            }
            return config.model_copy(update=overrides)

        optimizers = {
            "optimiser": override_optimizer(self.optimiser, batch_size),
            "braid_optimiser": override_optimizer(self.braid_optimiser, None),
        }
        return self.model_copy(update=optimizers)


class _PlanningFile(BaseModel):
    planning: PlanningPreset | None = None


def load_model_preset(name: str) -> PlanningPreset | AutoregressivePreset:
    preset = read_toml(resolve_preset_path(name), _PlanningFile).planning
    return preset or load_preset(name).signavox
