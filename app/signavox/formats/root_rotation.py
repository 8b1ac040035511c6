"""The root rotation, which frames do not store: its tilt moves to the waist, its yaw is dropped."""

import numpy as np

from signavox.motion.frame import Frames, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray, from_matrix, normalize_vectors, to_matrix
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS

_WAIST, _NECK = JOINT_INDEX["spine1"], JOINT_INDEX["neck"]
_REST_SPINE = normalize_vectors(REST_JOINTS[_NECK] - REST_JOINTS[_WAIST])
# If the pelvis deviates more than this from every coordinate axis, the up axis is undetermined.
_MAX_TILT_RADIANS = np.radians(35)
_SAMPLE_COUNT = 100


def find_nearest_axis(direction: FloatArray, max_angle: float) -> FloatArray | None:
    """Return the axis among ±X, ±Y and ±Z that is within `max_angle` radians of `direction`."""
    direction = normalize_vectors(direction)
    axis = np.abs(direction).argmax()
    if abs(direction[axis]) < np.cos(max_angle):
        return None
    return np.asarray(np.eye(3)[axis] * np.sign(direction[axis]))


def compute_swing_rotation(start: FloatArray, end: FloatArray) -> FloatArray:
    """Return the shortest-arc rotation [..., 3, 3] from direction `start` [..., 3] to `end`."""
    axis = np.cross(start, end)
    angle = np.arctan2(np.linalg.norm(axis, axis=-1), (start * end).sum(axis=-1))
    return to_matrix(normalize_vectors(axis) * angle[..., None])


def compute_camera_yaw(root_matrices: FloatArray) -> FloatArray | None:
    """Return the yaw [T] in radians, if `root_matrices` [T, 3, 3] are in camera axes (Y down)."""
    if (up_axis := _find_up_axis(root_matrices)) is None or up_axis[1] != -1:
        return None
    return np.asarray(np.arctan2(root_matrices[:, 0, 2], -root_matrices[:, 2, 2]))


def apply_root_tilt(frames: Frames, root_matrices: FloatArray) -> Frames:
    """Return `frames` with the tilt of `root_matrices` [T, 3, 3] transferred to the waist joint.

    Fits often tilt the pelvis back and bend the spine forward, so the spine alone would lean. But
    a tilted camera also tilts the root. Signers are upright on average, so if the tilt increases
    the median lean, its median is attributed to the camera and removed.
    """
    if (up_axis := _find_up_axis(root_matrices)) is None:
        return frames
    tilt = compute_swing_rotation(up_axis @ root_matrices, np.array([0.0, 1.0, 0.0]))
    if np.abs(tilt - np.eye(3)).max() < 2e-3:  # The rounding error of pi in float16.
        return frames
    stride = 1 + len(frames) // _SAMPLE_COUNT
    positions = compute_forward_kinematics(frames[::stride]).positions
    spine = normalize_vectors(positions[:, _NECK] - positions[:, _WAIST])
    if np.median(np.matvec(tilt[::stride], spine) @ _REST_SPINE) < np.median(spine @ _REST_SPINE):
        tilt = to_matrix(np.median(from_matrix(tilt), axis=0)).T @ tilt
    frames, waist_columns = frames.copy(), get_joint_columns(_WAIST)
    frames[:, waist_columns] = from_matrix(tilt @ to_matrix(frames[:, waist_columns]))
    return frames


def _find_up_axis(root_matrices: FloatArray) -> FloatArray | None:
    return find_nearest_axis(np.median(root_matrices[:, :, 1], axis=0), _MAX_TILT_RADIANS)
