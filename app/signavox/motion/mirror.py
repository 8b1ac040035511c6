"""Conversion between right-handed and left-handed signing."""

import numpy as np

from signavox.motion import rotations
from signavox.motion.arm_ik import ARM_JOINTS, get_arm_bones, solve_two_bone_ik
from signavox.motion.frame import EXPRESSION, Frames, from_pose, get_joint_columns, to_pose
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, JOINT_NAMES, REST_JOINTS, REST_OFFSETS, Side

X_REFLECTION = np.array([-1.0, 1.0, 1.0])
_OPPOSITE_JOINTS = [
    JOINT_INDEX[name.replace("left", "right") if "left" in name else name.replace("right", "left")]
    for name in JOINT_NAMES
]
# Indexed by Side: the kinematic chain from the pelvis, which is fixed, to the wrist.
_SPINE = [JOINT_INDEX[name] for name in ("spine1", "spine2", "spine3")]
_CHAINS = [_SPINE + [side.get_joint_index(name) for name in ARM_JOINTS] for side in Side]
_CHAIN_COLUMNS = np.array([[np.r_[get_joint_columns(j)] for j in chain] for chain in _CHAINS])


def mirror_rotations(frames: Frames) -> Frames:
    """Swap the sides and reflect every rotation. FLAME expression values are unchanged."""
    pose = to_pose(frames)[..., _OPPOSITE_JOINTS, :] * -X_REFLECTION
    return from_pose(pose, frames[..., EXPRESSION])


def mirror_frames(frames: Frames) -> Frames:
    """Swap the dominant hand of `frames` [T, 206], preserving contacts.

    SMPL-X's arms are asymmetric, so `mirror_rotations` alone misplaces a wrist by centimeters.
    Two-bone IK on the shoulders and elbows removes that error.
    """
    mirrored = mirror_rotations(frames)
    # Forward kinematics of the two chains only: [side, 7, T, 3, 3].
    orientations = rotations.to_matrix(np.moveaxis(frames[:, _CHAIN_COLUMNS], 0, 2))
    for index in range(1, orientations.shape[1]):
        orientations[:, index] = orientations[:, index - 1] @ orientations[:, index]
    for side in Side:
        arm_rotations = _solve_mirrored_arm(side, orientations[side.opposite])
        mirrored[:, _CHAIN_COLUMNS[side, -3:]] = arm_rotations.swapaxes(0, 1)
    return mirrored


def _compute_arm_positions(side: Side, orientations: FloatArray) -> FloatArray:
    """Return the shoulder, elbow and wrist positions [3, T, 3]."""
    root, *descendants = _CHAINS[side]
    offsets = rotations.rotate_vectors(orientations[:-1], REST_OFFSETS[descendants][:, None])
    return np.asarray(REST_JOINTS[root] + offsets.cumsum(axis=0)[-3:])


def _solve_mirrored_arm(side: Side, opposite_orientations: FloatArray) -> FloatArray:
    """Return shoulder, elbow and wrist rotations [3, T, 3] that mirror the opposite wrist."""
    reflected = opposite_orientations * np.outer(X_REFLECTION, X_REFLECTION)
    shoulder, elbow, wrist = _compute_arm_positions(side, reflected)
    target = _compute_arm_positions(side.opposite, opposite_orientations)[-1] * X_REFLECTION
    bones, chain = get_arm_bones(side), reflected[-4:]
    # The cross product vanishes for a straight arm, so the hinge axis regularizes it.
    hinge = np.cross(elbow - shoulder, wrist - elbow) + 0.02 * (chain[1] @ bones.upper_axes[:, 1])
    solution = solve_two_bone_ik(side, shoulder, target, np.cross(target - shoulder, hinge))
    # Each bone swings to its solved direction and keeps its twist.
    for index, axes in ((1, bones.upper_axes), (2, bones.forearm_axes)):
        direction, hinge = solution[index] @ axes[:, 0], chain[index] @ axes[:, 1]
        chain[index] = rotations.build_orthonormal_basis(direction, hinge) @ axes.T
    return rotations.from_matrix(chain[:-1].mT @ chain[1:])
