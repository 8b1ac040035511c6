"""Resumable training state, and the record that identifies a run directory."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import ClassVar, Literal, Self

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from signavox.atomic_write import write_atomically
from signavox.errors import SignavoxError, format_validation_error
from signavox.models.bundle import Provenance
from signavox.models.torch_device import has_native_bfloat16
from signavox_training.fit.distributed import is_main_process
from signavox_training.fit.muon import Float32Muon
from signavox_training.presets import OptimizerConfig

# Muon's updates are scaled to AdamW's RMS, and it is stable at a higher learning rate.
_MUON_LEARNING_RATE_SCALE = 1.5


class CombinedOptimizer:
    """Muon for the 2D parameters that match `config.muon`, and AdamW for the rest."""

    def __init__(self, model: nn.Module, config: OptimizerConfig) -> None:
        matrices: list[Tensor] = []
        adam_parameters: list[Tensor] = []
        for name, parameter in model.named_parameters():
            use_muon = parameter.ndim == 2 and any(fnmatch(name, glob) for glob in config.muon)
            (matrices if use_muon else adam_parameters).append(parameter)
        decay = config.weight_decay
        adam = torch.optim.AdamW(
            adam_parameters, betas=config.betas, weight_decay=decay, fused=True
        )
        self._learning_rate_scales: dict[torch.optim.Optimizer, float] = {adam: 1.0}
        states = dict.fromkeys(adam_parameters, adam.state)
        if matrices:
            muon_type = torch.optim.Muon if has_native_bfloat16(matrices[0].device) else Float32Muon
            muon = muon_type(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            self._learning_rate_scales[muon] = _MUON_LEARNING_RATE_SCALE
            states |= dict.fromkeys(matrices, muon.state)
        # Each parameter's optimizer state, in `model.parameters()` order.
        self.parameter_states: list[dict[str, Tensor]] = [states[p][p] for p in model.parameters()]

    def load_state(self, parameter_states: Mapping[str, Mapping[str, Tensor]]) -> None:
        for index, state in parameter_states.items():
            self.parameter_states[int(index)].update(state)

    def update_parameters(self, learning_rate: float) -> None:
        for optimizer, scale in self._learning_rate_scales.items():
            optimizer.param_groups[0]["lr"] = scale * learning_rate
            optimizer.step()


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    with write_atomically(path) as temporary_path:
        save_file(tensors, temporary_path)


class TrainingState:
    def __init__(self, model: nn.Module, config: OptimizerConfig) -> None:
        self.model, self.optimizer = model, CombinedOptimizer(model, config)
        self.step = 0  # the number of completed steps
        self.best_score = math.inf
        self._ema_sources = dict(model.named_parameters()) if config.ema_decay else {}
        self.ema_weights = self._clone_ema_sources()

    def _clone_ema_sources(self) -> dict[str, Tensor]:
        return {name: parameter.detach().clone() for name, parameter in self._ema_sources.items()}

    def update_ema(self, decay: float) -> None:
        for name, parameter in self._ema_sources.items():
            self.ema_weights[name].lerp_(parameter.detach(), 1 - decay)

    @contextmanager
    def use_evaluation_weights(self) -> Iterator[None]:
        """Run the block with the model in eval mode, using the EMA weights if EMA is enabled."""
        training_weights = self._clone_ema_sources()
        self.model.load_state_dict(self.ema_weights, strict=False)
        self.model.eval()
        yield
        self.model.load_state_dict(training_weights, strict=False)
        self.model.train()

    def save_checkpoint(self, path: Path) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"average/{name}": tensor for name, tensor in self.ema_weights.items()}
        for index, state in enumerate(self.optimizer.parameter_states):
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        tensors["progress/step"] = torch.tensor(self.step)
        tensors["progress/best_score"] = torch.tensor(self.best_score, dtype=torch.float64)
        save_tensors(tensors, path)

    def load_checkpoint(self, path: Path, device: torch.device) -> None:
        try:
            tensors = load_file(path, str(device))
        except SafetensorError as error:
            message = f"Checkpoint {path} is corrupt ({error}). Delete it to restart from step 0."
            raise SignavoxError("invalid_run", message) from error
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.ema_weights.update(groups.pop("average", {}))
        progress = groups.pop("progress")
        self.step = int(progress["step"])
        self.best_score = float(progress.get("best_score", math.inf))
        self.optimizer.load_state(groups)


class RunRecord[PresetT: BaseModel](BaseModel):
    """A run's preset and data hash, stored so that it cannot resume with different inputs."""

    record_file: ClassVar[str]
    weights_file: ClassVar[str]
    # The inputs that `preset` and `data_sha256` cover, for the mismatch error message.
    inputs_description: ClassVar[str]

    format_version: Literal[1] = 1
    preset: PresetT
    provenance: Provenance
    data_sha256: str

    @classmethod
    def has_record(cls, directory: Path) -> bool:
        return (directory / cls.record_file).exists()

    @classmethod
    def load_record(cls, directory: Path) -> Self:
        path = directory / cls.record_file
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            message = f"{path}: {format_validation_error(error.errors())}"
            raise SignavoxError("invalid_run", message) from error

    def claim_directory(self, directory: Path) -> None:
        """Write this record to `directory`. Raises if an existing record has different inputs."""
        stored_record = self.load_record(directory) if self.has_record(directory) else self
        for field in ("preset", "data_sha256"):
            if getattr(stored_record, field) != getattr(self, field):
                raise SignavoxError(
                    "invalid_run",
                    f"Cannot resume from {directory}: it was trained with another "
                    f"{self.inputs_description} ({field} in {self.record_file} differs). "
                    "Delete the directory or pass a different --run.",
                )
        if is_main_process():
            directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(directory / self.record_file) as temporary_path:
                temporary_path.write_text(self.model_dump_json(indent=2), "utf-8")

    def save_final_weights(self, model: nn.Module, directory: Path) -> None:
        """Write `weights_file`, which `signavox-train export` reads, on rank 0."""
        if is_main_process():
            save_tensors(model.state_dict(), directory / self.weights_file)

    def _load_final_weights[ModelT: nn.Module](self, model: ModelT, directory: Path) -> ModelT:
        if not (path := directory / self.weights_file).exists():
            raise SignavoxError("invalid_run", f"Training has not finished: {path} is missing.")
        model.load_state_dict(load_file(path))
        return model.eval()
