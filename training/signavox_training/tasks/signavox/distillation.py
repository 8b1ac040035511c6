"""Distills the autoregressive model's flow heads to fewer Euler steps. The decoder is frozen."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import safetensors.torch
import torch
from torch.nn.functional import mse_loss

from signavox.errors import SignavoxError
from signavox.models.bundle import WEIGHTS_FILE
from signavox.models.signavox.network import PART_SIZES, AutoregressiveModel
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE
from signavox_training.fit.checkpoints import RunRecord
from signavox_training.fit.distributed import get_device
from signavox_training.fit.loop import LossOutput, compute_mean_loss, fit
from signavox_training.presets import DistillationConfig
from signavox_training.tasks.signavox.autoregressive_dataset import ConversationBatch
from signavox_training.tasks.signavox.losses import encode_with_feedback_noise
from signavox_training.tasks.signavox.runs import AutoregressiveRun

# Within the teacher's run directory.
DISTILLATION_DIRECTORY = "distillation"
_PART_NAMES = "body", "face", "hands"


class DistillationRun(RunRecord[DistillationConfig]):
    """`data_sha256` is that of the teacher's flow heads."""

    record_file = "distillation.json"
    weights_file = WEIGHTS_FILE
    inputs_description = "distillation table or teacher"

    def load_student(self, run: AutoregressiveRun, directory: Path) -> AutoregressiveModel:
        return self._load_final_weights(run.build_model(self.preset.flow_steps), directory)


def compute_distillation_loss(
    teacher: AutoregressiveModel,
    student: AutoregressiveModel,
    batch: ConversationBatch,
    max_blocks: int | None,
) -> LossOutput:
    """The squared error between the two models' samples from the same noise and hidden states.

    The gradient passes through all of the student's steps, so that each corrects the one before.
    """
    indices = torch.randperm(len(batch.response_positions))[:max_blocks]
    noise = torch.randn(len(indices), BLOCK_FRAMES, FRAME_SIZE) * teacher.active_feature_mask
    with torch.no_grad():
        hidden = encode_with_feedback_noise(teacher, batch)[batch.response_positions[indices] - 1]
        plan = teacher.planner(hidden), teacher.config.plan_weight, batch.frame_labels[indices]

    def sample_parts(model: AutoregressiveModel) -> list[torch.Tensor]:
        conditions = model.build_flow_conditions(hidden, batch.boundaries[indices], *plan)
        inputs = zip(model.flows, noise.split(PART_SIZES, dim=-1), conditions, strict=True)
        return [flow.sample_motion(part, condition) for flow, part, condition in inputs]

    with torch.no_grad():
        targets = sample_parts(teacher)
    losses = list(map(mse_loss, sample_parts(student), targets, strict=True))
    metrics = {name: loss.item() for name, loss in zip(_PART_NAMES, losses, strict=True)}
    return torch.stack(losses).sum(), metrics


def distill_flow_heads(
    teacher: AutoregressiveModel,
    run: AutoregressiveRun,
    config: DistillationConfig,
    sample_batch: Callable[[int], ConversationBatch],
    get_validation_batches: Callable[[], Iterable[ConversationBatch]],
    run_directory: Path,
) -> None:
    """Train a student from `teacher`'s weights, resuming if possible. `teacher` is unchanged."""
    step_counts = f"from {teacher.config.flow_steps} steps to {config.flow_steps}"
    data = f"{run.provenance.data} The flow heads are distilled {step_counts}."
    teacher_heads = safetensors.torch.save(teacher.flow_heads.state_dict())
    record = DistillationRun(
        preset=config,
        provenance=run.provenance.model_copy(update={"data": data}),
        data_sha256=hashlib.sha256(teacher_heads).hexdigest(),
    )
    directory = run_directory / DISTILLATION_DIRECTORY
    record.claim_directory(directory)
    student = run.build_model(config.flow_steps).requires_grad_(False)
    student.load_state_dict(teacher.state_dict())
    student.to(get_device()).flow_heads.requires_grad_()
    teacher.to(get_device())

    def compute_loss(batch: ConversationBatch) -> LossOutput:
        return compute_distillation_loss(teacher, student, batch, config.flow_blocks)

    fit(
        student.flow_heads,
        lambda batch_seed: compute_loss(sample_batch(batch_seed)),
        config.optimiser,
        directory,
        validate=lambda: compute_mean_loss(list(map(compute_loss, get_validation_batches()))),
    )
    record.save_final_weights(student.cpu(), directory)


def reject_distilled_run(run_directory: Path) -> None:
    """For a preset without distillation, whose export would otherwise use an earlier student."""
    if DistillationRun.has_record(directory := run_directory / DISTILLATION_DIRECTORY):
        message = f"The preset has no distillation table, but {directory} contains a student."
        raise SignavoxError("invalid_run", f"{message} Delete it or pass a different --run.")


def load_served_model(run_directory: Path) -> tuple[AutoregressiveModel, AutoregressiveRun]:
    """Return the student if the run has one, or else the teacher, with the record to export."""
    run = AutoregressiveRun.load_record(run_directory)
    if not DistillationRun.has_record(directory := run_directory / DISTILLATION_DIRECTORY):
        return run.load_trained_model(run_directory), run
    record = DistillationRun.load_record(directory)
    student = record.load_student(run, directory)
    return student, run.model_copy(update={"provenance": record.provenance})
