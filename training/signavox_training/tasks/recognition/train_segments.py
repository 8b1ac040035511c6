"""Trains the segment encoder, which classifies one whole sign."""

from pathlib import Path

import torch
from torch import Tensor

from signavox.models.recognizer.encoder import SegmentEncoder
from signavox_training.fit import distributed
from signavox_training.fit.loop import fit
from signavox_training.presets import OptimizerConfig
from signavox_training.tasks.recognition.augmentation import SequenceRenderer
from signavox_training.tasks.recognition.clips import FrameBank
from signavox_training.tasks.recognition.losses import DISTILLATION_WEIGHT, compute_cross_entropy
from signavox_training.tasks.recognition.segments import SegmentSampler


def train_segment_encoder(
    encoder: SegmentEncoder,
    sampler: SegmentSampler,
    bank: FrameBank,
    settings: OptimizerConfig,
    run_directory: Path,
    reference: SegmentEncoder | None = None,
) -> None:
    """A distillation loss keeps the embeddings near those of `reference`."""
    renderer = SequenceRenderer(bank, distributed.get_device())

    def compute_step_loss(batch_seed: int) -> tuple[Tensor, dict[str, float]]:
        plan, label_ids = sampler.sample_batch(batch_seed, settings.batch_size)
        keypoints = renderer.render_batch(plan)
        embeddings = encoder.embed_segments(keypoints)
        log_probs = encoder.compute_label_logits(embeddings).log_softmax(-1, torch.float32)
        loss = compute_cross_entropy(log_probs, torch.as_tensor(label_ids))
        if reference:
            targets = reference.to(keypoints.device).embed_segments(keypoints)
            loss = loss + DISTILLATION_WEIGHT * (1 - (embeddings * targets).sum(-1)).mean()
        return loss, {}

    fit(encoder, compute_step_loss, settings, run_directory)
