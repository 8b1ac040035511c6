"""Inverse kinematics (IK) of one arm on an upright torso, with joint limits.

A wrist position leaves one degree of freedom: the elbow's swivel about the shoulder-wrist axis.
A Viterbi search over candidate swivel angles minimizes a pose cost and prevents elbow flips.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from signavox.motion.frame import Frames, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import (
    FloatArray,
    build_orthonormal_basis,
    compute_dot_product,
    from_matrix,
    normalize_vectors,
    rotate_vectors,
    to_matrix,
)
from signavox.motion.skeleton import REST_JOINTS, REST_OFFSETS, Side

ARM_JOINTS = ("collar", "shoulder", "elbow", "wrist")

ELBOW_FLEXION_LIMITS = np.radians([5.0, 150.0])
# Columns: forearm twist (pronation, supination), wrist flexion (extension, flexion),
# and wrist deviation (ulnar, radial).
MIN_WRIST_ANGLES = np.radians([-100.0, -75.0, -45.0])
MAX_WRIST_ANGLES = np.radians([100.0, 80.0, 28.0])
# The range puts the elbow from in front of the ribs to above shoulder height.
_CANDIDATE_SWIVELS = np.radians(np.arange(-40.0, 111.0, 3.0))
# For a hand that points down, the wrist's cost alone would lift the elbow above the shoulder. This
# cost applies to its squared height above a level `_ELBOW_DROP_METERS` below the shoulder.
_ELBOW_LIFT_COST, _ELBOW_DROP_METERS = 150.0, 0.10
# SMPL-X has no twist bone. Splitting the twist between elbow and wrist avoids skinning collapse.
_ELBOW_TWIST_FRACTION = 0.5

_X, _Y, _Z = np.eye(3)


@dataclass(frozen=True)
class ArmSolution:
    """Joint rotations for T frames, and the hand pose that they achieve within the joint limits."""

    side: Side
    joint_rotations: FloatArray  # [T, 4, 3] axis-angle, in the order of ARM_JOINTS
    wrist_position: FloatArray  # [T, 3]
    orientation: FloatArray  # [T, 3, 3]

    def write_to_frames(self, frames: Frames) -> None:
        for index, name in enumerate(ARM_JOINTS):
            columns = get_joint_columns(self.side.get_joint_index(name))
            frames[:, columns] = self.joint_rotations[:, index]


@dataclass(frozen=True)
class ArmBones:
    """Rest-pose bones. Their axes are: along the bone, the elbow hinge, and forward."""

    upper_length: float
    forearm_length: float
    upper_axes: FloatArray
    forearm_axes: FloatArray


@cache
def get_arm_bones(side: Side) -> ArmBones:
    offsets = REST_OFFSETS[[side.get_joint_index("elbow"), side.get_joint_index("wrist")]]
    upper_length, forearm_length = (float(np.linalg.norm(offset)) for offset in offsets)
    upper_axes, forearm_axes = build_orthonormal_basis(offsets, -side.outward_sign * _Y)
    return ArmBones(upper_length, forearm_length, upper_axes, forearm_axes)


def compute_hand_orientation(
    side: Side, finger_direction: FloatArray, palm_direction: FloatArray
) -> FloatArray:
    """Return the global wrist rotation [..., 3, 3] for the two direction vectors [..., 3]."""
    rest_axes = build_orthonormal_basis(side.outward_sign * _X, -_Y)
    rotation: FloatArray = build_orthonormal_basis(finger_direction, palm_direction) @ rest_axes.T
    return rotation


def solve_arm_ik(
    side: Side,
    target: FloatArray,
    orientation: FloatArray,
    effector_offset: FloatArray | None = None,
) -> ArmSolution:
    """Move the end effector to `target` [T, 3], with the hand at `orientation` [T, 3, 3].

    `effector_offset` ([3] or [T, 3]) is relative to the wrist, in the rest-pose hand's axes.
    At a wrist limit, `target` takes priority over `orientation`.
    """
    effector_offset = np.zeros(3) if effector_offset is None else effector_offset
    wrist: FloatArray = target - rotate_vectors(orientation, effector_offset)
    collar = compute_collar_rotation(side, wrist)
    swivel = _select_swivel(side, compute_shoulder_position(side, collar), wrist, orientation)
    for _ in range(12):
        solution = solve_arm_for_swivel(side, collar, wrist, orientation, swivel)
        residual = target - rotate_vectors(solution.orientation, effector_offset) - wrist
        if np.abs(residual).max() < 2e-4:
            break
        wrist = wrist + 0.8 * residual
    return solution


def solve_two_bone_ik(
    side: Side, shoulder: FloatArray, wrist: FloatArray, pole_vector: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the elbow position and the untwisted orientations of the upper arm and forearm.

    The elbow is displaced from the shoulder-wrist axis toward `pole_vector`.
    """
    bones = get_arm_bones(side)
    upper, forearm = bones.upper_length, bones.forearm_length
    squared_limits = upper**2 + forearm**2 + 2 * upper * forearm * np.cos(ELBOW_FLEXION_LIMITS)
    max_distance, min_distance = np.sqrt(squared_limits)
    axis: FloatArray = wrist - shoulder
    distance = np.clip(np.sqrt(compute_dot_product(axis, axis)), min_distance, max_distance)
    axis = normalize_vectors(axis)
    radial = normalize_vectors(pole_vector - compute_dot_product(pole_vector, axis) * axis)
    axial_length = (upper**2 - forearm**2 + distance**2) / (2 * distance)
    elbow = axial_length * axis + np.sqrt(upper**2 - axial_length**2) * radial
    hinge = np.cross(radial, axis)
    return (
        shoulder + elbow,
        build_orthonormal_basis(elbow, hinge) @ bones.upper_axes.T,
        build_orthonormal_basis(distance * axis - elbow, hinge) @ bones.forearm_axes.T,
    )


def translate_wrists(frames: Frames, translations: FloatArray) -> Frames:
    """Return `frames` with the hands moved by `translations` [T, 2, 3], as far as they reach.

    The hands keep their global orientation, and the elbows their swivel.
    """
    pose, frames = compute_forward_kinematics(frames), frames.copy()
    for side in Side:
        joints = [side.get_joint_index(name) for name in ARM_JOINTS]
        rows = np.flatnonzero(translations[:, side].any(axis=-1))
        if not len(rows):
            continue
        _, shoulder, elbow, wrist = pose.positions[rows[:, None], joints].swapaxes(0, 1)
        axis = normalize_vectors(wrist - shoulder)
        pole_vector = elbow - shoulder - compute_dot_product(elbow - shoulder, axis) * axis
        wrists = np.array([wrist, wrist + translations[rows, side]])
        _, *bones = solve_two_bone_ik(side, shoulder, wrists, pole_vector)
        before, after = np.stack(bones, axis=2)
        chain = pose.orientations[rows[:, None], joints]
        chain[:, 1:3] = after @ before.mT @ chain[:, 1:3]
        rotations = from_matrix(chain[:, :-1].mT @ chain[:, 1:])
        for index, joint in enumerate(joints[1:]):
            frames[rows, get_joint_columns(joint)] = rotations[:, index]
    return frames


def compute_wrist_angles(side: Side, forearm: FloatArray, hand: FloatArray) -> FloatArray:
    """Return twist, flexion and deviation [..., 3] of `hand` relative to an untwisted `forearm`."""
    axes, sign = get_arm_bones(side).forearm_axes, side.outward_sign
    matrix = (forearm @ axes).mT @ hand @ axes
    # Swing-twist decomposition: the twist about the forearm leaves the first row unchanged.
    twist = np.arctan2(matrix[..., 2, 1] - matrix[..., 1, 2], matrix[..., 1, 1] + matrix[..., 2, 2])
    swing = np.arccos(np.clip(matrix[..., 0, :1], -1, 1)) * normalize_vectors(-matrix[..., 0, 1:])
    return np.stack([-sign * twist, sign * swing[..., 0], swing[..., 1]], axis=-1)


def compute_wrist_limit_excess(angles: FloatArray) -> FloatArray:
    """Return the radians by which wrist `angles` [..., 3] exceed their limits, or zero."""
    return np.asarray(np.abs(angles - np.clip(angles, MIN_WRIST_ANGLES, MAX_WRIST_ANGLES)))


def compute_torso_penetration(elbow: FloatArray) -> FloatArray:
    """Return the depth, 0 to 1, of `elbow` in an elliptic torso widened by the arm's radius."""
    return np.asarray(np.maximum(1 - np.hypot(elbow[..., 0] / 0.20, elbow[..., 2] / 0.18), 0))


def compute_collar_rotation(side: Side, wrist: FloatArray) -> FloatArray:
    """Return axis-angle [T, 3]: elevation from the `wrist` height, protraction from its depth."""
    elevation = np.interp(wrist[:, 1], [-0.3, 0.05, 0.45], np.radians([-12.0, -8.0, 10.0]))
    forward_distance = wrist[:, 2] - 0.6 * side.outward_sign * wrist[:, 0]
    protraction = np.interp(forward_distance, [0.05, 0.5], np.radians([2.0, 18.0]))
    rotation: FloatArray = side.outward_sign * (elevation[:, None] * _Z - protraction[:, None] * _Y)
    return rotation


def compute_shoulder_position(side: Side, collar: FloatArray) -> FloatArray:
    """Return the shoulder position [T, 3] for the `collar` axis-angle [T, 3]."""
    offset = rotate_vectors(to_matrix(collar), REST_OFFSETS[side.get_joint_index("shoulder")])
    return np.asarray(REST_JOINTS[side.get_joint_index("collar")] + offset)


def compute_pole_vector(side: Side, arm_axis: FloatArray, swivel: FloatArray) -> FloatArray:
    """Return the elbow direction: downward at zero `swivel`, outward at positive values."""
    arm_axis = normalize_vectors(arm_axis)
    # Parallel transport of -Y from a forward arm has no singularity in the signing space.
    down = -_Y + (arm_axis + _Z) * arm_axis[..., 1:2] / np.maximum(1 + arm_axis[..., 2:], 1e-3)
    outward = side.outward_sign * np.cross(arm_axis, down)
    return np.asarray(np.cos(swivel)[..., None] * down + np.sin(swivel)[..., None] * outward)


def _select_swivel(
    side: Side, shoulder: FloatArray, wrist: FloatArray, hand: FloatArray
) -> FloatArray:
    shoulder, wrist = shoulder[:, None], wrist[:, None]
    pole_vectors = compute_pole_vector(side, wrist - shoulder, _CANDIDATE_SWIVELS)
    elbow, _, forearm = solve_two_bone_ik(side, shoulder, wrist, pole_vectors)
    rest_offset = elbow - (shoulder + np.array([0.08 * side.outward_sign, -0.25, 0.03]))
    angles = compute_wrist_angles(side, forearm, hand[:, None])
    range_fraction = np.maximum(angles / MIN_WRIST_ANGLES, angles / MAX_WRIST_ANGLES)
    lift = np.maximum(elbow[..., 1] - shoulder[..., 1] + _ELBOW_DROP_METERS, 0)
    lift_cost = _ELBOW_LIFT_COST * np.clip(-2 * side.outward_sign * hand[:, 1, :1], 0, 1)
    cost = (
        compute_dot_product(rest_offset, rest_offset)[..., 0] / 0.15**2
        + lift_cost * lift**2
        + 150 * compute_torso_penetration(elbow) ** 2
        + (0.25 * range_fraction**2 + 6 * compute_wrist_limit_excess(angles) ** 2).sum(axis=-1)
    )
    swivel = _CANDIDATE_SWIVELS[_find_viterbi_path(cost)]
    return scipy.ndimage.gaussian_filter1d(swivel, 1.0, mode="nearest")


def _find_viterbi_path(cost: FloatArray) -> list[int]:
    """Return the swivel indices that minimize `cost` [T, S] plus a quadratic transition cost."""
    transition_cost = 8 * (_CANDIDATE_SWIVELS[:, None] - _CANDIDATE_SWIVELS) ** 2
    path_cost, backpointers = cost[0], []
    for frame_cost in cost[1:]:
        candidate_cost = path_cost + transition_cost
        backpointers.append(candidate_cost.argmin(axis=1))
        path_cost = frame_cost + candidate_cost.min(axis=1)
    path = [int(path_cost.argmin())]
    for previous_indices in reversed(backpointers):
        path.append(int(previous_indices[path[-1]]))
    return path[::-1]


def solve_arm_for_swivel(
    side: Side, collar: FloatArray, wrist: FloatArray, hand: FloatArray, swivel: FloatArray
) -> ArmSolution:
    """Solve the arm for a fixed `collar` and `swivel`, clamping `hand` to the wrist limits."""
    shoulder = compute_shoulder_position(side, collar)
    pole_vector = compute_pole_vector(side, wrist - shoulder, swivel)
    elbow, upper_arm, forearm = solve_two_bone_ik(side, shoulder, wrist, pole_vector)
    angles = np.clip(compute_wrist_angles(side, forearm, hand), MIN_WRIST_ANGLES, MAX_WRIST_ANGLES)
    bone_axis, hinge_axis, forward_axis = get_arm_bones(side).forearm_axes.T
    twist = -side.outward_sign * angles[:, :1] * bone_axis
    swing = side.outward_sign * angles[:, 1:2] * forward_axis - angles[:, 2:] * hinge_axis
    hand = forearm @ to_matrix(twist) @ to_matrix(swing)
    forearm = forearm @ to_matrix(_ELBOW_TWIST_FRACTION * twist)
    chain = np.stack([to_matrix(collar), upper_arm, forearm, hand], axis=1)
    rotations = np.concatenate([collar[:, None], from_matrix(chain[:, :-1].mT @ chain[:, 1:])], 1)
    wrist = elbow + rotate_vectors(forearm, REST_OFFSETS[side.get_joint_index("wrist")])
    return ArmSolution(side, rotations, wrist, hand)
