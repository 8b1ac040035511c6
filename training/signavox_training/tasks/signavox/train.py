"""Trains the autoregressive model without planning, on a corpus or on written dialogues."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from signavox.models.bundle import (
    Provenance,
)
from signavox.models.signavox.network import AutoregressiveModel
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.data.dialogues.dataset import SyntheticCorpus
from signavox_training.fit.distributed import is_main_process
from signavox_training.fit.loop import LossOutput, Metrics, compute_mean_loss, fit, step_of
from signavox_training.presets import AutoregressivePreset, OptimizerConfig
from signavox_training.tasks.signavox.autoregressive_dataset import (
    ConversationBatch,
    TrainingDataset,
    collate_conversations,
)
from signavox_training.tasks.signavox.distillation import distill_flow_heads, reject_distilled_run
from signavox_training.tasks.signavox.losses import (
    build_boundary_targets,
    compute_autoregressive_loss,
)
from signavox_training.tasks.signavox.runs import AutoregressiveRun

_AUTOREGRESSIVE_VALIDATION_BATCHES = 20
# Short runs use fewer validation batches, so that validation does not cost more than training.
_STEPS_PER_VALIDATION_BATCH = 25


def train_autoregressive_model(
    corpus: SyntheticCorpus | StoredCorpus,
    preset: AutoregressivePreset,
    provenance: Provenance,
    directory: Path,
) -> None:
    if not preset.distillation:
        reject_distilled_run(directory)
    dataset = TrainingDataset.from_corpus(corpus, preset)
    run = AutoregressiveRun(
        # The student has its own record, so that a run without one can be resumed and distilled.
        preset=preset.model_copy(update={"distillation": None}),
        provenance=provenance,
        data_sha256=dataset.sha256,
        glosses=corpus.glosses,
        readings=corpus.recognition_labels,
        suggestions=dataset.suggestions,
    )
    run.claim_directory(directory)
    torch.manual_seed(0)
    model = run.build_model()
    model.fit_normalization(torch.from_numpy(dataset.normalization_frames))
    total_steps, batch_size = preset.optimiser.steps, preset.optimiser.batch_size

    def compute_step_loss(batch_seed: int) -> LossOutput:
        batch = _sample_training_batch(dataset, batch_size, batch_seed)
        return compute_autoregressive_loss(model, batch, preset.losses, step_of(batch_seed))

    def run_validation() -> tuple[float, Metrics]:
        """Uses the final loss weights, so that their warmup does not favor early checkpoints."""
        batches = _iterate_validation_batches(dataset, preset.optimiser)
        losses = [
            compute_autoregressive_loss(model, b, preset.losses, total_steps) for b in batches
        ]
        return compute_mean_loss(losses)

    fit(model, compute_step_loss, preset.optimiser, directory, validate=run_validation)
    if is_main_process():
        batches = _iterate_validation_batches(dataset, preset.optimiser, steps_per_batch=1)
        calibrate_boundary_thresholds(model, list(batches))
        run.save_final_weights(model, directory)
    if config := preset.distillation:
        sample_batch = partial(_sample_training_batch, dataset, config.optimiser.batch_size)
        get_validation_batches = partial(_iterate_validation_batches, dataset, config.optimiser)
        distill_flow_heads(model, run, config, sample_batch, get_validation_batches, directory)


def _sample_training_batch(
    dataset: TrainingDataset, batch_size: int, batch_seed: int
) -> ConversationBatch:
    rng = np.random.default_rng(batch_seed)
    return collate_conversations(dataset.sample_training_batch(batch_size, rng))


def _iterate_validation_batches(
    dataset: TrainingDataset,
    config: OptimizerConfig,
    steps_per_batch: int = _STEPS_PER_VALIDATION_BATCH,
) -> Iterator[ConversationBatch]:
    """Uses fixed seeds that are disjoint from the training seeds."""
    batch_count = min(math.ceil(config.steps / steps_per_batch), _AUTOREGRESSIVE_VALIDATION_BATCHES)
    for index in range(batch_count):
        rng = np.random.default_rng([index, 1])
        yield collate_conversations(dataset.sample_validation_batch(config.batch_size, rng))


@torch.no_grad()
def calibrate_boundary_thresholds(
    model: AutoregressiveModel, batches: list[ConversationBatch]
) -> None:
    """Set `boundary_thresholds`. The loss's positive class weights bias the logits upward."""
    states = [model(b.ids, b.blocks).flatten(0, 1)[b.response_positions - 1] for b in batches]
    logits = model.boundary_head(torch.cat(states))
    targets = build_boundary_targets(torch.cat([batch.boundaries for batch in batches]))
    model.boundary_thresholds.copy_(find_optimal_thresholds(logits, targets))


def find_optimal_thresholds(logits: Tensor, targets: Tensor) -> Tensor:
    """For each column, return the median of the thresholds that minimize the error count."""
    candidates = torch.linspace(-10, 10, 201)
    errors = ((logits > candidates[:, None, None]) != targets).sum(1)
    return torch.stack([candidates[column == column.min()].median() for column in errors.T])
