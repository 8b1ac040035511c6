"""Corrections of a whole recording's image plane: rotation, reflection and normalization."""

import numpy as np

from signavox.errors import SignavoxError
from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray

# Signers tilt their shoulders or their head by this much, but rarely both in the same direction.
_MIN_CAMERA_ROLL = np.radians(7)
# In image sizes. A shoulder midpoint with a lower x or y is the origin of normalized landmarks.
_MIN_SHOULDER_COORDINATE = 0.05
# The framing of normalized landmarks, which includes the elbows: a position, and a height fraction.
_SHOULDER_POSITION, _SHOULDER_WIDTH = (0.5, 0.45), 0.27


def restore_image_coordinates(values: FloatArray, aspect: float) -> FloatArray:
    """Move `values` [T, 258] that are centered on the body, at any scale, into the image."""
    shoulders = _select_pose_points(values, layout.SHOULDERS)
    if not len(shoulders):
        return values
    center = np.median(shoulders.mean(axis=1), axis=0)
    lines = (shoulders[:, 0] - shoulders[:, 1]) / (1, aspect)
    width = np.median(np.linalg.norm(lines, axis=-1))
    if not (center.min() < _MIN_SHOULDER_COORDINATE and width > 0):
        return values
    if np.linalg.norm(lines.mean(axis=0)) < 0.3 * width:
        raise SignavoxError(
            "invalid_frames",
            "Both shoulders have the same mean position, so each landmark was standardized "
            "separately, as by normalize_distribution(). Undo that with its mean and deviation.",
        )
    scale = _SHOULDER_WIDTH / max(aspect, 1) / width
    return _transform_points(values, scale * np.eye(3), center, np.array(_SHOULDER_POSITION))


def correct_orientation(values: FloatArray, aspect: float) -> tuple[FloatArray, float]:
    """Return `values` [T, 258] upright, with the left shoulder on the right, and their aspect.

    This undoes any rotation of the camera, and a negated axis. It cannot undo mirroring before
    tracking, which also swaps the labels and is indistinguishable from left-handed signing.
    """
    points = _select_pose_points(values, [*layout.SHOULDERS, *layout.EYES]) / (1, aspect)
    if not len(points):
        return values, aspect
    lateral = np.median(points[:, 0] - points[:, 1], axis=0)
    down = np.median(points[:, :2].mean(axis=1) - points[:, 2:].mean(axis=1), axis=0)
    is_sideways = abs(lateral[1]) > abs(lateral[0])
    matrix = np.eye(2)[::-1] if is_sideways else np.eye(2)
    matrix = matrix * np.copysign(1, [[matrix[0] @ lateral], [matrix[1] @ down]])
    lateral, down = matrix @ lateral, matrix @ down
    roll, neck_roll = np.arctan2(lateral[1], lateral[0]), np.arctan2(-down[0], down[1])
    if min(abs(roll), np.sign(roll) * neck_roll) > _MIN_CAMERA_ROLL:
        matrix = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]]) @ matrix
    if np.array_equal(matrix, np.eye(2)):
        return values, aspect
    # In a sideways image, the height becomes the width, which is the unit of x and z.
    new_aspect, scale = (1 / aspect, aspect) if is_sideways else (aspect, 1.0)
    linear = np.eye(3)
    linear[:2, :2] = np.diag([1, new_aspect]) @ matrix @ np.diag([1, 1 / aspect])
    center = np.full(2, 0.5)
    return _transform_points(values, scale * linear, center, center), new_aspect


def _select_pose_points(values: FloatArray, indices: list[int]) -> FloatArray:
    """Return the x and y [T', n, 2] of the landmarks `indices`, in frames that have all of them."""
    points = layout.split_landmarks(values)[0][:, indices, :2].astype(float)
    is_detected = points.any(axis=2) & np.isfinite(points).all(axis=2)
    return np.asarray(points[is_detected.all(axis=1)])


def _transform_points(
    values: FloatArray, linear: FloatArray, source: FloatArray, target: FloatArray
) -> FloatArray:
    """Apply `linear` [3, 3] to the detected points, and move the x and y `source` to `target`."""
    pose, hands = layout.split_landmarks(values.astype(np.float32))
    for points in (pose[..., :3], hands):
        is_detected = points[..., :2].any(axis=-1)
        points[is_detected] = (points[is_detected] - (*source, 0)) @ linear.T + (*target, 0)
    return layout.join_landmarks(pose, hands)
