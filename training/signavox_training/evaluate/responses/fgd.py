"""Fréchet Gesture Distance (Yoon et al., 2020), between two sets of autoencoder latents."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from signavox.motion.frame import Frames
from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.responses.samples import (
    FEATURE_SIZE,
    SentenceExample,
    extract_motion_features,
    extract_windows,
)
from signavox_training.fit.loop import fit
from signavox_training.presets import OptimizerConfig

_WINDOW_FRAMES, _WINDOW_STRIDE = 32, 8
_INPUT_SIZE, _HIDDEN_SIZE, _LATENT_SIZE = _WINDOW_FRAMES * FEATURE_SIZE, 256, 32


def _extract_sliding_windows(features: FloatArray) -> Tensor:
    starts = np.arange(0, max(len(features) - _WINDOW_FRAMES, 0) + 1, _WINDOW_STRIDE)
    return torch.as_tensor(extract_windows(features, starts, _WINDOW_FRAMES))


def _build_mlp(input_size: int, output_size: int) -> nn.Sequential:
    hidden_layer = nn.Linear(input_size, _HIDDEN_SIZE)
    return nn.Sequential(hidden_layer, nn.GELU(), nn.Linear(_HIDDEN_SIZE, output_size))


class MotionAutoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encode = _build_mlp(_INPUT_SIZE, _LATENT_SIZE)
        self.decode = _build_mlp(_LATENT_SIZE, _INPUT_SIZE)

    def compute_loss(self, batch: Tensor) -> Tensor:
        return functional.mse_loss(self.decode(self.encode(batch)).float(), batch)

    @torch.no_grad()
    def compute_latents(self, frames: Frames) -> FloatArray:
        """Return [windows, 32], one latent per sliding window."""
        latents = self.encode(_extract_sliding_windows(extract_motion_features(frames)))
        return np.asarray(latents.numpy(), np.float64)


def train_autoencoder(
    model: MotionAutoencoder,
    train_set: Sequence[SentenceExample],
    validation_set: Sequence[SentenceExample],
    config: OptimizerConfig,
    directory: Path,
) -> None:
    # A turn's sentences are adjacent, so windows also span sentence boundaries.
    features = np.concatenate([example.features for example in train_set])
    validation_features = np.concatenate([example.features for example in validation_set])

    def compute_step_loss(batch_seed: int) -> tuple[Tensor, dict[str, float]]:
        starts = np.random.default_rng(batch_seed).integers(len(features), size=config.batch_size)
        batch = torch.as_tensor(extract_windows(features, starts, _WINDOW_FRAMES))
        return model.compute_loss(batch), {}

    def run_validation() -> tuple[float, dict[str, float]]:
        batch = _extract_sliding_windows(validation_features)
        loss = model.compute_loss(batch).item()
        return loss, {"unexplained_variance": loss / batch.var(0, correction=0).mean().item()}

    fit(model, compute_step_loss, config, directory, validate=run_validation)


def compute_frechet_distance(predicted: FloatArray, reference: FloatArray) -> float:
    """Return the squared Fréchet distance between Gaussians fitted to two sets of rows."""
    cov_a, cov_b = (np.cov(rows, rowvar=False, ddof=0) for rows in (predicted, reference))
    # Symmetric square roots stay real when a covariance is singular, as for a static pose.
    eigenvalues, eigenvectors = np.linalg.eigh(cov_a)
    sqrt_a = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    cross_trace = np.sqrt(np.linalg.eigvalsh(sqrt_a @ cov_b @ sqrt_a).clip(0)).sum()
    mean_term = np.square(predicted.mean(0) - reference.mean(0)).sum()
    return max(float(mean_term + cov_a.trace() + cov_b.trace() - 2 * cross_trace), 0.0)
