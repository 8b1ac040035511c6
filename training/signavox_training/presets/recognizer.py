"""A preset of the sign recognizer."""

from pathlib import Path

from pydantic import BaseModel, PositiveInt

from signavox.models.recognizer.config import SignEncoderConfig
from signavox.toml_file import read_toml
from signavox_training.presets import OptimizerConfig, resolve_preset_path


class RecognizerPreset(BaseModel, frozen=True, extra="forbid"):
    # Synthetic signers for each form in the lexicon.
    takes_per_form: PositiveInt
    composed_sentences: PositiveInt
    # Both are ignored in fine-tuning.
    model: SignEncoderConfig | None = None
    segment_model: SignEncoderConfig | None = None
    optimizer: OptimizerConfig
    segment_optimizer: OptimizerConfig


def load_recognizer_preset(name: str, steps: int | None = None) -> RecognizerPreset:
    """`steps` overrides the preset's, for each of the two encoders."""
    path = resolve_preset_path(name, Path(__file__).with_name("recognition"))
    preset = read_toml(path, RecognizerPreset)
    optimizers = {"optimizer": preset.optimizer, "segment_optimizer": preset.segment_optimizer}
    overridden = {
        name: config.model_copy(update={"steps": steps or config.steps})
        for name, config in optimizers.items()
    }
    return preset.model_copy(update=overridden)
