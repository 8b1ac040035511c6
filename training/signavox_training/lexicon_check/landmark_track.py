"""Frontal hand landmark tracks: the common representation of written signs and recordings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from signavox.motion.frame import FPS, Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.project import get_hand_joints
from signavox.motion.mirror import X_REFLECTION
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.data.recordings.trimming import find_active_span

TIME_STEP_COUNT = 24
# In MediaPipe's order: the wrist, then four landmarks per digit, starting with the thumb.
FINGERTIP_INDICES = [4, 8, 12, 16, 20]
KNUCKLE_INDICES = [5, 9, 13, 17]
# In meters. A lower palm is at rest.
_RAISED_PALM_HEIGHT = -0.27
# The non-dominant hand is idle if its median height is below this and the dominant hand's.
_MAX_IDLE_HEIGHT = -0.12


@dataclass(frozen=True)
class LandmarkTrack:
    """A uniformly resampled stroke in skeleton axes. Depth is only valid within one hand."""

    points: FloatArray  # [TIME_STEP_COUNT, side, 21, 3]
    raised: NDArray[np.bool_]  # [TIME_STEP_COUNT, side]

    @property
    def palm_centers(self) -> FloatArray:
        return compute_palm_centers(self.points)

    @property
    def is_two_handed(self) -> bool:
        return bool(self.raised[:, Side.LEFT].mean() >= 0.4)

    def to_mirrored(self) -> LandmarkTrack:
        return LandmarkTrack(self.points[:, ::-1] * X_REFLECTION, self.raised[:, ::-1])

    def to_one_handed(self) -> LandmarkTrack:
        return LandmarkTrack(self.points, self.raised & np.array([False, True]))


def compute_palm_centers(points: FloatArray) -> FloatArray:
    """Map `points` [..., 21, 3] to the frontal position [..., 2] of the notation's `palm`."""
    knuckle_center = points[..., KNUCKLE_INDICES, :2].mean(axis=-2)
    return np.asarray(0.35 * points[..., 0, :2] + 0.65 * knuckle_center)


def compute_hand_landmarks(frames: FloatArray) -> FloatArray:
    """Return the hand joints [T, side, 21, 3] of `frames` in MediaPipe's order."""
    return get_hand_joints(compute_forward_kinematics(frames))


def build_stroke_track(frames: Frames) -> LandmarkTrack:
    points = compute_hand_landmarks(frames)
    return _resample_track(points, compute_palm_centers(points)[..., 1] > _RAISED_PALM_HEIGHT)


def extract_stroke_track(
    points: FloatArray, detected: NDArray[np.bool_], fps: float
) -> tuple[LandmarkTrack, float] | None:
    """Return a clip's right-handed stroke and the dominant hand's detection rate within it."""
    points, raised = points.copy(), np.zeros_like(detected)
    for side in Side:
        points[:, side], raised[:, side] = _fill_detection_gaps(points[:, side], detected[:, side])
    palms = gaussian_filter1d(compute_palm_centers(points), fps / FPS, axis=0, mode="nearest")
    side = _find_dominant_side(points, raised)
    if raised[:, side].sum() < 4:
        return None
    span = find_active_span(palms[:, side, 1], raised[:, side], fps)
    side = _find_dominant_side(points[span], raised[span])
    smoothed_points = gaussian_filter1d(points[span], fps / 45, axis=0, mode="nearest")
    track = _resample_track(smoothed_points, raised[span])
    track = track if side is Side.RIGHT else track.to_mirrored()
    left_height, right_height = np.median(track.palm_centers[..., 1], axis=0)
    left_is_idle = left_height < min(_MAX_IDLE_HEIGHT, right_height - 0.12)
    return track.to_one_handed() if left_is_idle else track, float(detected[span, side].mean())


def _fill_detection_gaps(
    points: FloatArray, detected: NDArray[np.bool_]
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return one hand's `points`, interpolated where undetected, and its raised mask."""
    valid_indices, indices = np.flatnonzero(detected), np.arange(len(detected))
    if len(valid_indices) < 3:
        return points, np.zeros_like(detected)
    times = np.interp(indices, valid_indices, np.arange(len(valid_indices)))
    points = _interpolate_points(points[valid_indices], times)
    heights = compute_palm_centers(points)[:, 1]
    # Some signers rest their hands in view, on a desk or against the body.
    rest_heights = [heights[end] for end in (0, -1) if detected[end] and heights[end] < -0.08]
    threshold = max(_RAISED_PALM_HEIGHT, min(rest_heights, default=-np.inf) + 0.05)
    is_interior = (indices >= valid_indices[0]) & (indices <= valid_indices[-1])
    return points, (heights > threshold) & is_interior


def _find_dominant_side(points: FloatArray, raised: NDArray[np.bool_]) -> Side:
    """Return the side whose hand is raised longer and higher, and has the longer path."""
    velocities = np.diff(points[::2, :, FINGERTIP_INDICES, :2], axis=0)
    lengths = (np.linalg.norm(velocities, axis=-1).mean(axis=-1) * raised[::2][1:]).sum(axis=0)
    heights = ((compute_palm_centers(points)[..., 1] - _RAISED_PALM_HEIGHT) * raised).mean(axis=0)
    scores = lengths / (lengths.sum() + 1e-6) + 2 * heights / (heights.sum() + 1e-6)
    return Side.LEFT if scores[Side.LEFT] > 1.03 * scores[Side.RIGHT] else Side.RIGHT


def _interpolate_points(points: FloatArray, times: FloatArray) -> FloatArray:
    before = times.astype(int)
    after = np.minimum(before + 1, len(points) - 1)
    weights = (times - before).reshape(-1, *[1] * (points.ndim - 1))
    return np.asarray(points[before] + weights * (points[after] - points[before]))


def _resample_track(points: FloatArray, raised: NDArray[np.bool_]) -> LandmarkTrack:
    times = np.linspace(0, len(points) - 1, TIME_STEP_COUNT)
    return LandmarkTrack(_interpolate_points(points, times), raised[times.round().astype(int)])
