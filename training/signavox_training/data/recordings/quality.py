"""Quality control (appendix D.3 of the paper). Error codes are the report's `reason` values."""

import numpy as np
from scipy.ndimage import median_filter

from signavox.errors import SignavoxError
from signavox.motion.frame import FPS
from signavox.motion.landmarks.layout import EARS, NOSE, SHOULDERS
from signavox.motion.rotations import FloatArray
from signavox_training.data.recordings.hand_motion import find_true_spans

MAX_SECONDS = 10
_MAX_YAW_RADIANS = 0.7
_MIN_DETECTED_FRAMES, _MIN_DETECTED_FRACTION = 3, 0.25
_MIN_SEGMENT_FRAMES = 8
_WINDOW_RADIUS = 4
# Step changes that indicate a new signer: in SMPL-X betas, and in shoulder widths in the image.
_BETAS_THRESHOLD, _POSITION_THRESHOLD = 1.5, 0.3
# Shoulder width over the distance from the shoulders' midpoint to the nose, in a frontal view.
_SHOULDER_NECK_RATIO = 1.5


def find_usable_span(frame_count: int, yaw: FloatArray | None, cuts: list[int]) -> slice:
    """Return the longest span before the first of `cuts` in which the signer faces the camera."""
    end = min([*cuts, frame_count])
    if end < min(_MIN_SEGMENT_FRAMES, frame_count):
        raise SignavoxError("signer_change", f"The signer changes after {end / FPS:.1f} s.")
    if yaw is None:
        return slice(0, end)
    frontal_spans = find_true_spans(np.abs(yaw[:end]) <= _MAX_YAW_RADIANS)
    span = max(frontal_spans, key=lambda span: span.stop - span.start, default=slice(0, 0))
    if span.stop - span.start < min(max(_MIN_SEGMENT_FRAMES, end // 3), end):
        median_yaw, max_yaw = np.degrees([np.median(np.abs(yaw[:end])), _MAX_YAW_RADIANS])
        message = f"The signer's median yaw is {median_yaw:.0f}° (maximum {max_yaw:.0f}°)."
        raise SignavoxError("side_view", message)
    return span


def estimate_yaw_from_landmarks(pose: FloatArray) -> FloatArray:
    """Return the absolute yaw [T] in radians from MediaPipe's `pose` [T, 33, 3] in image widths.

    Depth alone gives false positives, so the shoulders must also be foreshortened.
    """
    left, right = np.moveaxis(pose[:, SHOULDERS], 1, 0)
    width = np.linalg.norm((left - right)[:, :2], axis=1)
    neck_length = np.linalg.norm(((left + right) / 2 - pose[:, NOSE])[:, :2], axis=1)
    depth_yaw = np.arctan2(np.abs(left - right)[:, 2], width)
    width_yaw = np.arccos(np.minimum(width / (_SHOULDER_NECK_RATIO * neck_length + 1e-9), 1))
    return median_filter(np.minimum(depth_yaw, width_yaw), 2 * _WINDOW_RADIUS + 1)


def find_body_shape_cuts(betas: FloatArray) -> list[int]:
    return _find_step_changes(betas, _BETAS_THRESHOLD)


def find_shot_cuts(pose: FloatArray) -> list[int]:
    """Return the frames at which the head and shoulders move discontinuously in the image."""
    detected_indices = np.flatnonzero(pose[:, SHOULDERS].any(axis=(1, 2)))
    if not len(detected_indices):
        return []
    points = pose[detected_indices][:, [NOSE, *EARS, *SHOULDERS], :2]
    width = max(float(np.median(np.linalg.norm(points[:, -1] - points[:, -2], axis=-1))), 1e-6)
    series = points.reshape(len(points), -1) / (width * np.sqrt(points.shape[1]))
    return [int(detected_indices[row]) for row in _find_step_changes(series, _POSITION_THRESHOLD)]


def check_hand_detection(detected_count: int, frame_count: int) -> None:
    min_count = max(min(_MIN_DETECTED_FRAMES, frame_count), _MIN_DETECTED_FRACTION * frame_count)
    if detected_count < min_count:
        message = f"The dominant hand is detected in {detected_count} of {frame_count} frames."
        raise SignavoxError("too_few_hands", message)


def _find_step_changes(series: FloatArray, threshold: float) -> list[int]:
    """Return the frames at which `series` [T, N] changes by over `threshold` and stays changed."""
    candidates = np.flatnonzero(np.linalg.norm(np.diff(series, axis=0), axis=1) > threshold) + 1

    def measure_median_shift(index: int) -> float:
        before = np.median(series[max(index - 3 * _WINDOW_RADIUS, 0) : index], axis=0)
        after = np.median(series[index : index + 3 * _WINDOW_RADIUS], axis=0)
        return float(np.linalg.norm(before - after))

    is_interior = (candidates >= _WINDOW_RADIUS) & (candidates <= len(series) - _WINDOW_RADIUS)
    return [
        row for row in candidates[is_interior].tolist() if measure_median_shift(row) > threshold
    ]
