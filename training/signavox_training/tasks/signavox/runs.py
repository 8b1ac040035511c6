"""Records of the conversation model's runs, with and without planning."""

from abc import abstractmethod
from pathlib import Path

from pydantic import BaseModel, Field
from safetensors.torch import load_file
from torch import nn

from signavox.dialogue.script import DialogueScript
from signavox.errors import SignavoxError
from signavox.models.bundle import BRAID_HEADS_FILE, WEIGHTS_FILE, Provenance
from signavox.models.signavox.network import AutoregressiveModel
from signavox.models.signavox.planning_network import PlanningModel
from signavox_training.fit.checkpoints import RunRecord
from signavox_training.presets import AutoregressivePreset
from signavox_training.presets.planning import PlanningPreset

_RECORD_FILES = {"run.json", "planned.json", "planning.json"}


class ConversationRun[PresetT: BaseModel, ModelT: nn.Module](RunRecord[PresetT]):
    weights_file = WEIGHTS_FILE
    inputs_description = "preset, lexicon or dialogues"

    # Response labels and recognition labels. A model with planning has neither.
    glosses: list[str] = Field(default=[""])
    readings: list[str] = Field(default=[""])
    suggestions: list[str]

    @abstractmethod
    def build_model(self) -> ModelT: ...

    def load_trained_model(self, directory: Path) -> ModelT:
        return self._load_final_weights(self.build_model(), directory)

    def claim_directory(self, directory: Path) -> None:
        """Also rejects a run of another model, since all use the same checkpoint filenames."""
        for file_name in _RECORD_FILES - {self.record_file}:
            if (directory / file_name).exists():
                message = f"{directory} contains another model's run. Pass a different --run."
                raise SignavoxError("invalid_run", message)
        super().claim_directory(directory)


class AutoregressiveRun(ConversationRun[AutoregressivePreset, AutoregressiveModel]):
    record_file = "run.json"

    def build_model(self, flow_steps: int | None = None) -> AutoregressiveModel:
        """`flow_steps` overrides the preset's, for a distilled student."""
        config = self.preset.model
        config = config.model_copy(update={"flow_steps": flow_steps or config.flow_steps})
        return AutoregressiveModel(config, len(self.glosses), len(self.readings))


class PlanningRun(ConversationRun[PlanningPreset, PlanningModel]):
    record_file = "planning.json"

    script: DialogueScript
    words: list[str]
    braid_heads_provenance: Provenance | None = None

    def build_model(self) -> PlanningModel:
        return PlanningModel(self.preset.model, len(self.words), len(self.script.exchanges))

    def load_braid_model(self, directory: Path) -> PlanningModel:
        """Return the model with the flow heads that were trained on BRAID's motion."""
        model = self.load_trained_model(directory)
        if not (path := directory / BRAID_HEADS_FILE).exists():
            raise SignavoxError("invalid_run", f"Training has not finished: {path} is missing.")
        model.get_motion_heads().load_state_dict(load_file(path))
        return model
