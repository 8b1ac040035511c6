"""Head rotation that yields to the hands, so that signs at the face keep their contact."""

import numpy as np
from numpy.typing import NDArray

from signavox.motion.frame import Frames, get_joint_columns
from signavox.motion.interpolation import smooth_track
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray, compute_norms
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS

NECK_COLUMNS, HEAD_COLUMNS = (get_joint_columns(JOINT_INDEX[name]) for name in ("neck", "head"))

_HEAD_CENTER = REST_JOINTS[JOINT_INDEX["head"]] * [0, 1, 1] + [0, 0.02, 0.02]
# Head rotation ramps from 0 to 1 over this hand-to-head distance.
_HAND_DISTANCE_RAMP_METERS = (0.14, 0.22)


def compute_head_gains(frames: Frames, frame_mask: NDArray[np.bool_]) -> FloatArray:
    """Return the allowed fraction [T] of a head rotation. Only `frame_mask` is measured."""
    pose = compute_forward_kinematics(frames[frame_mask], np.float32)
    hand_points = np.concatenate([pose.positions[:, 25:], pose.fingertips], axis=1)
    hand_distances = compute_norms(hand_points - _HEAD_CENTER).min(axis=1)
    gains = np.ones(len(frames))
    gains[frame_mask] = np.interp(hand_distances, _HAND_DISTANCE_RAMP_METERS, (0, 1))
    return np.asarray(np.minimum(gains, smooth_track(gains)))


def rotate_head(frames: Frames, rotations: FloatArray) -> None:
    """Add the axis-angle `rotations` [T, 3] to the neck and head of `frames`, in place."""
    is_rotated = rotations.any(axis=1)
    if not is_rotated.any():
        return
    rotations = rotations * compute_head_gains(frames, is_rotated)[:, None]
    for columns in (NECK_COLUMNS, HEAD_COLUMNS):
        frames[:, columns] += rotations / 2
