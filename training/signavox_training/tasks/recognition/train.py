"""Trains the streaming recognizer on sequences that worker processes sample."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from signavox.models.devices import count_usable_cores
from signavox.models.recognizer.encoder import SignEncoder
from signavox_training.fit import distributed
from signavox_training.fit.loop import fit
from signavox_training.presets import OptimizerConfig
from signavox_training.tasks.recognition.augmentation import SequenceRenderer
from signavox_training.tasks.recognition.clips import FrameBank
from signavox_training.tasks.recognition.dataset import RecognizerData
from signavox_training.tasks.recognition.losses import (
    DISTILLATION_WEIGHT,
    compute_drift,
    compute_losses,
)
from signavox_training.tasks.recognition.sampler_worker import sample_batch, set_sampler
from signavox_training.tasks.recognition.sequences import (
    SequenceBatch,
    SequenceSampler,
)
from signavox_training.tasks.recognition.validation import measure_errors

# Sampling a batch takes one core about as long as this many steps take a GPU.
_MAX_SAMPLER_PROCESSES = 10


def train_encoder(
    encoder: SignEncoder,
    data: RecognizerData,
    bank: FrameBank,
    settings: OptimizerConfig,
    run_directory: Path,
    reference: SignEncoder | None = None,
) -> None:
    """A distillation loss keeps the output near that of `reference`."""
    renderer = SequenceRenderer(bank, distributed.get_device())
    sampler = SequenceSampler(bank.spans, data.labels)
    process_count = min(
        max(count_usable_cores() // 2 + 2 * torch.cuda.is_available(), 1), _MAX_SAMPLER_PROCESSES
    )
    with ProcessPoolExecutor(process_count, initializer=set_sampler, initargs=(sampler,)) as pool:
        batches: Iterator[SequenceBatch] | None = None

        def compute_step_loss(batch_seed: int) -> tuple[Tensor, dict[str, float]]:
            nonlocal batches
            stride = distributed.get_world_size()
            seeds = range(batch_seed, settings.steps * stride, stride)
            sizes = [settings.batch_size] * len(seeds)
            batches = batches or pool.map(sample_batch, seeds, sizes, buffersize=2 * process_count)
            batch = next(batches)
            keypoints = renderer.render_batch(batch)
            output = encoder.encode_sequences(keypoints)
            loss, metrics = compute_losses(encoder, output, batch)
            if reference:
                targets = reference.to(keypoints.device).encode_sequences(keypoints)
                loss = loss + DISTILLATION_WEIGHT * compute_drift(output, targets)
            return loss, metrics

        def validate_encoder() -> tuple[float, dict[str, float]]:
            return measure_errors(encoder, data)

        validate = validate_encoder if data.validation_clips else None
        fit(encoder, compute_step_loss, settings, run_directory, validate=validate)
