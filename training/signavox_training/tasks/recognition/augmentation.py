"""Renders training sequences as keypoints, with the variation of signers, cameras and trackers.

It runs on the training device. Hands are [B, T, 2, 21, 3], and lengths are in shoulder widths.
"""

import math

import torch
from torch import Size, Tensor
from torch.nn import functional

from signavox.models.recognizer.encoder import compute_bones, compute_palm_centers
from signavox.models.recognizer.keypoints import HAND_KEYPOINT_COUNT, project_keypoints, split_hands
from signavox.motion.rest import rest_frame
from signavox_training.tasks.recognition.clips import MOUTH_HEIGHT, FrameBank
from signavox_training.tasks.recognition.sequences import FramePlan, SequenceBatch

# About one sign: drifting noise is independent after this many frames.
_DRIFT_FRAMES = 20
_OUT_OF_VIEW_HEIGHT = -2.2
_MAX_STRENGTH = 1.3
_MAX_LOSS_RATE = 0.045
# The avatar's head is 0.14 higher than the median signer's.
_HEAD_BIAS = 0.03
# For each hand landmark, the first landmark of its digit.
_KNUCKLE_INDICES = [0, *(knuckle for knuckle in range(1, 21, 4) for _ in range(4))]


class SequenceRenderer:
    def __init__(self, bank: FrameBank, device: torch.device) -> None:
        self._keypoints = torch.as_tensor(bank.keypoints, device=device)
        flags = [torch.as_tensor(flag, device=device) for flag in (bank.is_active, bank.is_lost)]
        self._flags = torch.stack(flags, -1).half()
        hands = torch.as_tensor(
            split_hands(project_keypoints(rest_frame()[None]))[0], device=device
        )
        self._relaxed_hands = hands - compute_palm_centers(hands)

    def render_batch(self, batch: FramePlan | SequenceBatch) -> Tensor:
        """Return the keypoints [B, T, 45, 3] of `batch`."""
        positions, weights = torch.as_tensor(batch.positions), torch.as_tensor(batch.blend_weights)
        keypoints, flags = (_interpolate_bank(x, positions) for x in (self._keypoints, self._flags))
        hands = keypoints[..., :HAND_KEYPOINT_COUNT, :].unflatten(-2, (2, -1))
        activity = _smooth_over_time(flags[..., 0], 5)[..., None, None]
        activity = torch.minimum(activity * 1.6, torch.ones(())) * _sample_hand_usage(len(hands))
        hands = torch.lerp(self._sample_idle_hands(hands.shape[:2])[:, :, None], hands, activity)
        hands, face, is_lost = (
            _blend_pair(values, weights)
            for values in (hands, keypoints[..., HAND_KEYPOINT_COUNT:, :], flags[..., 1])
        )
        hands[:, :, 1, :, 0] += torch.as_tensor(batch.lateral_offsets)[..., None]
        if batch.is_non_sign.any():
            hands = self._replace_non_signs(hands, torch.as_tensor(batch.is_non_sign))
        strength = _sample_uniform((len(hands), 1, 1, 1, 1), 0.1, _MAX_STRENGTH)
        is_phone = torch.rand_like(strength) < 0.15
        centers = compute_palm_centers(hands)
        shapes = _perturb_shapes(hands, strength, is_phone)
        centers = _perturb_trajectories(centers, face[:, :, None, 2:], strength, is_phone)
        # The head's height above the shoulders varies, and the hands near it follow.
        head_offset = torch.randn(len(hands), 1, 1, 3) * torch.tensor(
            [0.04, 0.08, 0]
        ) + _HEAD_BIAS * torch.tensor([0, 1, 0])
        nearness = ((centers[..., 1:2] / MOUTH_HEIGHT + 0.7) / 1.3).clamp(0, 1)
        centers, face = centers + nearness * head_offset[:, :, None], face + head_offset
        is_visible = _simulate_detection(centers, is_phone) & (is_lost < 0.5)
        swapped = _swap_hands(shapes + centers, is_visible[..., None, None].expand_as(shapes))
        return _perturb_body_frame(*swapped, face, strength, torch.as_tensor(batch.frame_counts))

    def _sample_idle_hands(self, size: Size) -> Tensor:
        """Return hands [B, T, 2, 21, 3] that are out of view, or rest somewhere in it."""
        shape = (size[0], 1, 2, 1)
        side = torch.tensor([1.0, -1.0])[:, None]
        heights = torch.where(
            torch.rand(shape) < 0.2,
            _sample_uniform(shape, -0.8, 0.5),
            _sample_uniform(shape, -1.7, -0.7),
        )
        # The dominant hand rests low: a raised one that does not sign is a non-sign segment.
        heights = torch.where(side < 0, heights.clamp(max=-0.75), heights)
        heights = torch.where(torch.rand(shape) < 0.3, heights, _OUT_OF_VIEW_HEIGHT)
        across = side * _sample_uniform(shape, 0.0, 0.8)
        centers = torch.stack([across, heights, torch.zeros(shape)], -1)
        drift = 0.04 * torch.rand(*shape, 1) * _sample_drift(size, 2, 1, 3)
        return self._sample_relaxed_shapes(size[0]) + centers + drift

    def _sample_relaxed_shapes(self, batch_size: int) -> Tensor:
        """Return [B, 1, 2, 21, 3]: relaxed hands at any orientation, partly some sign's shape."""
        indices = torch.randint(len(self._keypoints), (batch_size, 1))
        hands = self._keypoints[indices, :HAND_KEYPOINT_COUNT].float().unflatten(-2, (2, -1))
        weights = torch.rand(batch_size, 1, 2, 1, 1) ** 3 * (hands.abs().amax((3, 4), True) > 0)
        relaxed = _rotate_points(self._relaxed_hands, 1.3 * torch.randn(batch_size, 1, 2, 1, 3))
        shapes = torch.lerp(relaxed, hands - compute_palm_centers(hands), weights * 0.7)
        # Blending two orientations shrinks a hand, and its size would then identify it as idle.
        sizes, blended_sizes = (
            torch.linalg.matrix_norm(x, keepdim=True) for x in (relaxed, shapes)
        )
        return torch.mul(shapes, sizes / blended_sizes * _sample_uniform(sizes.shape, 0.8, 1.1))

    def _replace_non_signs(self, hands: Tensor, is_non_sign: Tensor) -> Tensor:
        weights = _smooth_over_time(is_non_sign.float(), 7)[..., None, None, None]
        shapes = self._sample_relaxed_shapes(len(hands))
        # Scratching rotates the fingers about their knuckles.
        knuckles = shapes[..., _KNUCKLE_INDICES, :]
        flexion = _sample_drift(hands.shape[:2], 1, 1, 1, period=3) * torch.rand(
            len(hands), 1, 1, 1, 1
        )
        shapes = knuckles + _rotate_points(
            shapes - knuckles, 0.5 * flexion * torch.randn(len(hands), 1, 1, 1, 3)
        )
        # Many non-sign movements touch the head, and rub it a few times a second.
        shape = (len(hands), 1, 1, 1, 1)
        head_points = torch.cat(
            [_sample_uniform(shape, *bounds) for bounds in ((-0.7, 0.1), (0.1, 1.1), (0, 0))], -1
        )
        is_at_head = (torch.rand(shape) < 0.5) & torch.tensor([False, True])[:, None, None]
        centers = torch.where(is_at_head, head_points, compute_palm_centers(hands))
        phases = torch.arange(hands.shape[1])[:, None, None, None] * _sample_uniform(
            shape, 0.5, 1.5
        )
        rubbing = phases.sin() * torch.randn_like(head_points) * torch.tensor([0.025, 0.035, 0])
        return torch.lerp(hands, shapes + centers + rubbing, weights)


def _interpolate_bank(bank: Tensor, positions: Tensor) -> Tensor:
    indices = positions.long()
    weights = (positions - indices).float()[..., None, None]
    after = (indices + 1).clamp(max=len(bank) - 1)
    return torch.lerp(bank[indices].float(), bank[after].float(), weights)


def _blend_pair(pairs: Tensor, weights: Tensor) -> Tensor:
    """Blend `pairs` [B, T, 2, ...] with the second's `weights` [B, T]."""
    first, second = pairs.unbind(2)
    return torch.lerp(first, second, weights.view(*weights.shape, *[1] * (first.ndim - 2)))


def _smooth_over_time(values: Tensor, frame_count: int) -> Tensor:
    """Return the moving average of `values` [B, T, ...]."""
    tracks = values.reshape(*values.shape[:2], -1).transpose(1, 2)
    smoothed = functional.avg_pool1d(tracks, frame_count, 1, frame_count // 2, False, False)
    return smoothed.transpose(1, 2).reshape(values.shape)


def _sample_uniform(shape: tuple[int, ...], low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def _sample_drift(size: Size, *shape: int, period: int = _DRIFT_FRAMES) -> Tensor:
    """Return smooth noise [*size, *shape] with a standard deviation of about 1."""
    times = torch.arange(size[1]) / period
    indices = times.long()
    knots = 1.2 * torch.randn(size[0], size[1] // period + 2, *shape)
    weights = (times - indices).view(-1, *[1] * len(shape))
    return torch.lerp(knots[:, indices], knots[:, indices + 1], weights)


def _sample_hand_usage(batch_size: int) -> Tensor:
    """Return 0 for the non-dominant hand of signers who hold the phone with it, and otherwise 1."""
    usage = torch.ones(batch_size, 1, 1, 2, 1, 1)
    usage[:, :, :, 0] = torch.rand(batch_size, 1, 1, 1, 1) > 0.12
    return usage


def _rotate_points(points: Tensor, rotations: Tensor) -> Tensor:
    """Rotate `points` [..., 3] by the axis-angle `rotations`, by Rodrigues' formula."""
    angles = rotations.norm(dim=-1, keepdim=True) + 1e-6
    axes, points = torch.broadcast_tensors(rotations / angles, points)
    parallel = axes * (axes * points).sum(-1, keepdim=True)
    rotated = parallel + angles.cos() * (points - parallel)
    return torch.addcmul(rotated, angles.sin(), torch.linalg.cross(axes, points))


def _perturb_shapes(hands: Tensor, strength: Tensor, is_phone: Tensor) -> Tensor:
    """Return each hand from its palm center, with other proportions, orientation and size."""
    batch_size, size = len(hands), hands.shape[:2]
    bones = compute_bones(hands)
    lengths = bones.norm(dim=-1, keepdim=True)
    bone_noise = 0.1 * _sample_drift(size, 2, 5, 4, 3, period=10)
    finger_noise = 0.1 * _sample_drift(size, 2, 5, 1, 3) * torch.tensor([[0.3], [1], [1], [1]])
    # Signers differ in how far they flex all fingers, and each one.
    flexion = 0.13 * (_sample_drift(size, 1, 1, 1, 1) + _sample_drift(size, 2, 5, 1, 1))
    directions = functional.normalize(bones, dim=-1)
    deviations = flexion * (directions - directions[..., :1, :]) + bone_noise + finger_noise
    bones = lengths * functional.normalize(directions + strength[..., None] * deviations, dim=-1)
    bones = bones * (1 + 0.08 * strength[..., None] * _sample_drift(size, 2, 5, 4, 1))
    bones = bones * (1 + 0.06 * torch.randn(batch_size, 1, 1, 5, 4, 1))
    shapes = functional.pad(bones.cumsum(-2).flatten(3, 4), (0, 0, 1, 0))
    shapes = shapes - compute_palm_centers(shapes)
    camera_rotation = torch.randn(batch_size, 1, 1, 1, 3) * torch.tensor([0.16, 0.22, 0.04])
    wrist_rotation = 0.17 * _sample_drift(size, 2, 1, 3)
    shapes = _rotate_points(shapes, strength * (camera_rotation + wrist_rotation))
    log_size = 0.12 * torch.randn_like(strength) + 0.5 * torch.rand_like(strength) * is_phone
    depth_scale = torch.tensor([0, 0, 0.2]) * (
        _sample_drift(size, 2, 1, 1, period=64) + torch.randn_like(strength)
    )
    jitter = (
        torch.randn_like(shapes) * torch.tensor([0.005, 0.005, 0.01]) * torch.rand_like(strength)
    )
    return shapes * (log_size + depth_scale).exp() + jitter


def _perturb_trajectories(
    centers: Tensor, mouth: Tensor, strength: Tensor, is_phone: Tensor
) -> Tensor:
    """Move the palm `centers` [B, T, 2, 1, 3]. Those near the `mouth` keep their contact."""
    batch_size, size = len(centers), centers.shape[:2]
    movement = centers - _smooth_over_time(centers, 15)
    amplitude = (0.3 * strength * _sample_drift(size, 1, 1, 1)).exp()
    roll = strength * _sample_drift(size, 1, 1, 1) * torch.tensor([0, 0, 0.25])
    offsets = centers - movement + amplitude * _rotate_points(movement, roll) - mouth
    # A hand is about as far in front of the body as it is from the face, up to a forearm.
    depth = offsets[..., :2].norm(dim=-1, keepdim=True).clamp(max=1.0)
    log_scale = 0.12 * strength * torch.randn(batch_size, 1, 1, 1, 3)
    phone_shift = torch.randn(batch_size, 1, 1, 1, 3) * 0.15 + torch.tensor([0, 0.3, 0])
    parallax = 0.12 * strength * torch.randn(batch_size, 1, 1, 1, 3) + phone_shift * is_phone
    drift = 0.07 * _sample_drift(size, 1, 1, 3) + 0.035 * _sample_drift(size, 2, 1, 3)
    offsets = offsets * log_scale.exp() + depth * parallax + strength * (0.5 + depth) * drift
    return torch.add(mouth, offsets)


def _simulate_detection(centers: Tensor, is_phone: Tensor) -> Tensor:
    """Return [B, T, 2]: whether a hand is inside the image and not lost by the tracker."""
    batch_size, is_phone = len(centers), is_phone[..., 0, 0]
    shape = (batch_size, 1, 1)
    across, height = centers[..., 0, 0], centers[..., 0, 1]
    bottom = torch.where(
        is_phone, _sample_uniform(shape, -0.9, -0.35), _sample_uniform(shape, -1.8, -0.75)
    )
    half_width = torch.where(is_phone, _sample_uniform(shape, 0.75, 1.4), 3.0)
    speed = functional.pad(centers[..., 0, :2].diff(dim=1).norm(dim=-1), (0, 0, 1, 0))
    separation = (centers[:, :, 0] - centers[:, :, 1])[..., :2].norm(dim=-1)
    # Trackers lose a hand that moves quickly or overlaps the other.
    loss_rate = _MAX_LOSS_RATE * torch.rand(shape) ** 2 * (1 + 25 * speed + 2 * (separation < 0.25))
    is_dropped = torch.rand_like(height) < loss_rate / 2
    is_lost = is_dropped | (
        _smooth_over_time((torch.rand_like(height) < loss_rate / 3).float(), 5) > 0
    )
    return torch.logical_and((height > bottom) & (across.abs() < half_width), ~is_lost)


def _swap_hands(hands: Tensor, is_visible: Tensor) -> tuple[Tensor, Tensor]:
    """Exchange the two hands' slots in a few frames, as trackers do."""
    rate = 0.01 * torch.rand(len(hands), 1) ** 3
    is_swapped = _smooth_over_time((torch.rand(hands.shape[:2]) < rate).float(), 3) > 0
    is_swapped |= torch.rand(hands.shape[:2]) < 2 * rate
    is_swapped = is_swapped[..., None, None, None]
    return (
        torch.where(is_swapped, hands.flip(2), hands),
        torch.where(is_swapped, is_visible.flip(2), is_visible),
    )


def _perturb_body_frame(
    hands: Tensor, is_visible: Tensor, face: Tensor, strength: Tensor, frame_counts: Tensor
) -> Tensor:
    """Apply errors in the shoulders' position, width and roll, and in the image's aspect ratio."""
    batch_size, size, strength = len(hands), hands.shape[:2], strength[..., 0]
    face = face + 0.025 * _sample_drift(size, 1, 3) + 0.015 * torch.randn(batch_size, 1, 3, 3)
    keypoints = torch.cat([hands.flatten(2, 3), face], 2)
    linear = torch.eye(2) + strength * torch.randn(batch_size, 1, 2, 2) * (
        0.05 + 0.05 * torch.eye(2)
    )
    scale = math.e ** (0.08 * torch.randn_like(strength) + 0.02 * _sample_drift(size, 1, 1))
    shift = 0.05 * torch.randn(batch_size, 1, 1, 2) + 0.015 * _sample_drift(size, 1, 2)
    planar = (keypoints[..., None, :2] * linear[:, :, None]).sum(-1) + shift
    keypoints = torch.cat([planar, keypoints[..., 2:]], -1) * scale
    mask = functional.pad(is_visible.flatten(2, 3), (0, 0, 0, 3), value=True)
    has_body = torch.arange(size[1]) < frame_counts[:, None]
    return keypoints * (mask & has_body[..., None, None])
