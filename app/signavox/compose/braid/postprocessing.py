"""In-place corrections of transitions: joint speed limits and acceleration spikes.

Transition i is `frames[ends[i] : starts[i]]`, from the end of one sign to the start of the next.
"""

from collections.abc import Sequence

import numpy as np

from signavox.compose.braid.keyframes import IntArray
from signavox.compose.braid.rotation_deltas import compute_joint_angle_distances
from signavox.motion import rotations
from signavox.motion.arm_ik import ARM_JOINTS
from signavox.motion.frame import (
    EXPRESSION,
    FRAME_SIZE,
    Frames,
    from_pose,
    get_joint_columns,
    to_pose,
)
from signavox.motion.interpolation import blend_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side

# Safety factor on the speed limit: blending rotations blends their speeds only approximately.
_SPEED_LIMIT_FACTOR = 0.97

_WRISTS = [side.get_joint_index("wrist") for side in Side]
_ARM_COLUMNS = [get_joint_columns(side.get_joint_index(j)) for side in Side for j in ARM_JOINTS]
_IS_ARM_COLUMN = np.isin(range(FRAME_SIZE), [np.r_[columns] for columns in _ARM_COLUMNS])
# The smoothing weight ramps from 0 to 1 over this wrist acceleration, in meters per frame squared.
_ACCELERATION_RAMP = (0.045, 0.07)

# Bounds the temporary arrays of a long request.
_TRANSITION_BATCH_SIZE = 64


def compute_min_transition_frames(
    segments: Sequence[Frames], joint_speeds: FloatArray, peak_ratio: float = 1.25
) -> IntArray:
    """Return the lengths at which `peak_ratio` times the mean speed is within `joint_speeds`."""
    edges = np.array([(segment[0], segment[-1]) for segment in segments])
    steps = (compute_joint_angle_distances(edges[:-1, 1], edges[1:, 0]) / joint_speeds).max(axis=-1)
    return np.asarray(np.ceil(peak_ratio * steps) - 1, np.intp)


def _flatten_ranges(lengths: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Concatenate ranges. Return each range's offset, and each element's range and local index."""
    offsets, range_ids = np.cumsum(lengths) - lengths, np.arange(len(lengths)).repeat(lengths)
    return offsets, range_ids, np.arange(len(range_ids)) - offsets[range_ids]


def limit_joint_speeds(
    frames: Frames, ends: IntArray, starts: IntArray, joint_speeds: FloatArray
) -> None:
    """Blend each joint that exceeds `joint_speeds` in a transition toward constant speed."""
    ends, starts = ends[starts > ends], starts[starts > ends]
    if not len(ends):
        return
    step_counts = starts - ends + 1
    offsets, transition_ids, steps = _flatten_ranges(step_counts)
    indices = ends[transition_ids] + steps
    speeds = compute_joint_angle_distances(frames[indices - 1], frames[indices])
    max_speeds = np.maximum.reduceat(speeds, offsets)
    if (max_speeds <= _SPEED_LIMIT_FACTOR * joint_speeds).all():
        return
    distances = compute_joint_angle_distances(frames[ends - 1], frames[starts])
    max_reductions = np.maximum(max_speeds - distances / step_counts[:, None], 1e-6)
    weights = ((max_speeds - _SPEED_LIMIT_FACTOR * joint_speeds) / max_reductions).clip(0, 1)
    mask = weights.any(axis=1)[transition_ids] & (indices < starts[transition_ids])
    if not mask.any():
        return
    transition_ids, steps, indices = transition_ids[mask], steps[mask], indices[mask]
    edges = frames[ends[transition_ids] - 1], frames[starts[transition_ids]]
    uniform_pose = to_pose(blend_frames(*edges, (steps + 1) / step_counts[transition_ids]))
    pose, weights = to_pose(frames[indices]), weights[transition_ids]
    exceeds_limit = weights > 0
    source, target = (rotations.to_quaternion(p[exceeds_limit]) for p in (pose, uniform_pose))
    blended = rotations.slerp_quaternions(source, target, weights[exceeds_limit, None])
    pose[exceeds_limit] = rotations.from_quaternion(blended)
    frames[indices] = from_pose(pose, frames[indices, EXPRESSION])


def postprocess_arms(frames: Frames, ends: IntArray, starts: IntArray) -> None:
    """Smooth wrist acceleration spikes in each transition."""
    ends, starts = ends[starts > ends], starts[starts > ends]
    for offset in range(0, len(ends), _TRANSITION_BATCH_SIZE):
        batch = slice(offset, offset + _TRANSITION_BATCH_SIZE)
        _postprocess_batch(frames, ends[batch], starts[batch])


def _postprocess_batch(frames: Frames, ends: IntArray, starts: IntArray) -> None:
    # Measuring acceleration at a transition's edges needs two frames of each sign.
    lengths = starts - ends + 4
    offsets, transition_ids, steps = _flatten_ranges(lengths)
    indices = ends[transition_ids] + steps - 2
    progress = (steps - 1) / (lengths[transition_ids] - 3)
    in_range, is_interior = (progress >= 0) & (progress <= 1), (progress > 0) & (progress < 1)
    pose = compute_forward_kinematics(frames[indices.clip(0, len(frames) - 1)], np.float32)

    accelerations = rotations.compute_norms(np.diff(pose.positions[:, _WRISTS], 2, axis=0))
    peaks = np.maximum.reduceat(np.r_[0, accelerations.max(axis=1), 0] * in_range, offsets)
    weights = np.interp(peaks, _ACCELERATION_RAMP, (0, 1))[transition_ids]
    if (mask := is_interior & (weights > 0)).any():
        # Blend the arms toward the cubic between the two edge poses, which minimizes acceleration.
        original, times = frames[indices[mask]], progress[mask]
        edges = frames[np.stack([ends - 1, starts])[:, transition_ids[mask]]]
        source, target = np.where(_IS_ARM_COLUMN, edges, original)
        cubic = blend_frames(source, target, times**2 * (3 - 2 * times))
        frames[indices[mask]] = blend_frames(original, cubic, weights[mask])
