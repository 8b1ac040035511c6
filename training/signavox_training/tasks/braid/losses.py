"""Losses of the duration predictors (appendix F.3) and of the denoiser (appendix F.4)."""

import torch
from torch import Tensor
from torch.nn import functional

from signavox.models.braid.network import Denoiser, DurationPrediction, PairBatch, compute_alpha_bar
from signavox.models.signavox.network import PART_SIZES
from signavox.motion.arm_ik import ARM_JOINTS
from signavox.motion.frame import get_joint_columns
from signavox.motion.skeleton import REST_OFFSETS, Side
from signavox_training.presets import DenoiserTrainingConfig, DurationTrainingConfig

type LossWithMetrics = tuple[Tensor, dict[str, float]]


def compute_pinball_loss(residual: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * residual, (quantile - 1) * residual).mean()


def compute_duration_loss(
    predicted: DurationPrediction, lengths: Tensor, target: Tensor, config: DurationTrainingConfig
) -> LossWithMetrics:
    """`lengths` [B, K] are clip lengths, and `target` [B, K, 2] sign and transition lengths."""
    total = target.sum((1, 2))
    log_scale = (total / lengths.sum(1)).log()
    scale_loss = compute_pinball_loss(log_scale - predicted.log_scale, config.quantile)
    split_loss = -(target / total[:, None, None] * predicted.log_fractions).sum((1, 2)).mean()
    metrics = {"scale": scale_loss.item(), "split": split_loss.item()}
    return scale_loss + config.split * split_loss, metrics


def compute_masked_loss(error: Tensor, mask: Tensor, part_weights: tuple[float, ...]) -> Tensor:
    """Return Eq. 15 for each row of `error` [B, W, 206], over the frames in `mask` [B, W]."""
    weights = torch.tensor(part_weights).repeat_interleave(torch.tensor(PART_SIZES))
    losses = functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none")
    return ((losses * weights).sum(-1) * mask).sum(1) / (mask.sum(1).clamp(min=1) * weights.sum())


def compute_knuckle_positions(frames: Tensor) -> Tensor:
    """Return two knuckles of each hand [..., 4, 3], in meters from that side's collar joint."""
    offsets, knuckles = torch.tensor(REST_OFFSETS, dtype=torch.float32), []
    for side in Side:
        joints = [side.get_joint_index(name) for name in ARM_JOINTS]
        points = offsets[[side.get_joint_index("index1"), side.get_joint_index("pinky1")]]
        for joint in reversed(joints):
            points = _rotate_points(points, frames[..., None, get_joint_columns(joint)])
            points = points if joint == joints[0] else points + offsets[joint]
        knuckles.append(points)
    return torch.cat(knuckles, -2)


def _rotate_points(points: Tensor, axis_angle: Tensor) -> Tensor:
    """Rotate `points` by `axis_angle` with Rodrigues' formula."""
    angle = (axis_angle.square().sum(-1, keepdim=True) + 1e-12).sqrt()
    axis, points = torch.broadcast_tensors(axis_angle / angle, points)
    cross = axis.cross(points, dim=-1)
    rotated: Tensor = points + angle.sin() * cross + (1 - angle.cos()) * axis.cross(cross, dim=-1)
    return rotated


def compute_min_snr_weight(alpha_bar: Tensor, config: DenoiserTrainingConfig) -> Tensor:
    snr = alpha_bar / (1 - alpha_bar)
    normalizer = snr if config.min_snr_form == "noise" else config.min_snr
    return snr.clamp(max=config.min_snr) / normalizer


def compute_denoiser_loss(
    model: Denoiser, pairs: PairBatch, target: Tensor, config: DenoiserTrainingConfig
) -> LossWithMetrics:
    step_count = model.config.diffusion_steps
    time = torch.randint(1, step_count + 1, (len(target),)) / step_count
    time[: round(config.pure_noise * len(time))] = 1
    alpha_bar = compute_alpha_bar(time)[:, None, None]
    clean = model.to_state(target, pairs.draft)
    noisy = alpha_bar.sqrt() * clean + (1 - alpha_bar).sqrt() * torch.randn_like(clean)
    predicted = model.predict_clean_state(noisy, time, pairs).float()
    error, mask, step_mask = predicted - clean, pairs.mask, pairs.mask[:, 1:] & pairs.mask[:, :-1]
    weights, part_weights = compute_min_snr_weight(alpha_bar.flatten(), config), config.part_weights
    pose = (weights * compute_masked_loss(error, mask, part_weights)).mean()
    velocity = (weights * compute_masked_loss(error.diff(dim=1), step_mask, part_weights)).mean()
    frames = torch.stack([model.to_frames(predicted, pairs.draft), target])
    predicted_knuckles, target_knuckles = compute_knuckle_positions(frames)
    error_decimeters = 10 * (predicted_knuckles - target_knuckles).norm(dim=-1).mean(-1)
    position = (weights[:, None] * error_decimeters * mask).sum() / mask.sum().clamp(min=1)
    metrics = {"pose": pose.item(), "velocity": velocity.item(), "position": position.item()}
    return pose + config.velocity * velocity + config.position * position, metrics
