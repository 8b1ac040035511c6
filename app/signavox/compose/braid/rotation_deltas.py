"""Differences between frames, computed and applied as per-joint rotations."""

import numpy as np

from signavox.motion.frame import EXPRESSION, Frames, from_pose, to_pose, unwrap_frames
from signavox.motion.rotations import (
    FloatArray,
    compute_norms,
    find_nonzero_vectors,
    multiply_rotations,
    to_quaternion,
)

# Axis-angle values jump by almost 2 pi when the angle crosses pi.
_WRAPAROUND_THRESHOLD_RADIANS = 3.0


def compute_joint_angle_distances(start: Frames, end: Frames) -> FloatArray:
    """Return the geodesic distance of each joint in radians, [..., 55]."""
    # Chords between quaternions are accurate in float32 at small angles, unlike their cosines.
    source, target = (to_quaternion(to_pose(frames), np.float32) for frames in (start, end))
    chords = np.minimum(compute_norms(source - target), compute_norms(source + target))
    return np.asarray(4 * np.arcsin(chords / 2))


def compute_frame_deltas(start: Frames, end: Frames) -> Frames:
    """Return the deltas with which `apply_frame_deltas` maps `start` [T, 206] to `end`."""
    deltas = to_pose(end - start)
    rows = np.flatnonzero(find_nonzero_vectors(deltas))
    source, target = (to_pose(frames).reshape(-1, 3).take(rows, axis=0) for frames in (start, end))
    deltas.reshape(-1, 3).T[:, rows] = multiply_rotations(-source, target).T
    return from_pose(deltas, end[:, EXPRESSION] - start[:, EXPRESSION])


def apply_frame_deltas(frames: Frames, deltas: Frames) -> Frames:
    """Rotate each joint by its delta. Joints with a zero delta keep their exact values."""
    pose, rotations = to_pose(frames), to_pose(deltas)
    rows = np.flatnonzero(find_nonzero_vectors(rotations))
    source, delta = (vectors.reshape(-1, 3).take(rows, axis=0) for vectors in (pose, rotations))
    pose.reshape(-1, 3).T[:, rows] = multiply_rotations(source, delta).T
    return from_pose(pose, frames[:, EXPRESSION] + deltas[:, EXPRESSION])


def has_wraparound(frames: Frames) -> bool:
    """Return whether an axis-angle of `frames` jumps between two frames, which is rare."""
    return bool(np.abs(frames[1:] - frames[:-1]).max(initial=0) > _WRAPAROUND_THRESHOLD_RADIANS)


def ensure_continuous_rotations(frames: Frames, previous_frame: Frames | None = None) -> Frames:
    """Apply `unwrap_frames` only if there is a wraparound."""
    sequence = frames if previous_frame is None else np.vstack([previous_frame, frames])
    return unwrap_frames(frames, previous_frame) if has_wraparound(sequence) else frames
