"""Estimates a rig's scale and joint axes relative to SMPL-X, from the geometry of its skeleton."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from signavox.formats.recording import InvalidFileError
from signavox.formats.rig import Rig, RigPose
from signavox.formats.root_rotation import compute_swing_rotation, find_nearest_axis
from signavox.motion import skeleton
from signavox.motion.frame import get_joint_columns
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import (
    FloatArray,
    build_orthonormal_basis,
    normalize_vectors,
    to_matrix,
)
from signavox.motion.skeleton import FINGERS, PARENTS, REST_JOINTS, REST_OFFSETS, TIP_OFFSETS, Side

_HEAD = skeleton.JOINT_INDEX["head"]
_SHOULDERS, _ELBOWS, _WRISTS = (
    [side.get_joint_index(name) for side in Side] for name in ("shoulder", "elbow", "wrist")
)
_LIMB_JOINTS = [*_ELBOWS, *_WRISTS, *skeleton.DISTAL_JOINTS]
_LIMB_PARENTS = [PARENTS[joint] for joint in _LIMB_JOINTS]
# The maximum error of an SMPL-X bone after a round trip through other tools.
_BONE_TOLERANCE_METERS = 3e-4


@dataclass(frozen=True)
class RigCalibration:
    rotation_offsets: FloatArray  # [55, 3, 3]: bone orientation @ offset = SMPL-X orientation
    scale: float  # SMPL-X meters per rig unit
    fingertip_offsets: FloatArray  # [10, 3], from the distal joints, in SMPL-X axes and meters
    is_smplx_skeleton: bool = False  # if the neutral SMPL-X skeleton, rotations are only copied


def calibrate_rig(rig: Rig) -> RigCalibration:
    rest_pose, first_pose = rig.compute_pose(), rig.compute_pose(np.zeros(1, np.intp))
    first_positions = first_pose.positions[0]
    scale = _measure_arm_length(REST_JOINTS) / _measure_arm_length(first_positions)
    limb_bones = scale * (first_positions[_LIMB_JOINTS] - first_positions[_LIMB_PARENTS])
    rest_offsets = rest_pose.orientations[0, :-1].mT @ _compute_body_axes(rest_pose.positions[0])
    for offsets in (np.tile(np.eye(3), (len(PARENTS), 1, 1)), rest_offsets):
        parent_orientations = (first_pose.orientations[0, :-1] @ offsets)[_LIMB_PARENTS]
        expected_bones = np.matvec(parent_orientations, REST_OFFSETS[_LIMB_JOINTS])
        if np.abs(expected_bones - limb_bones).max() < _BONE_TOLERANCE_METERS:
            return RigCalibration(offsets, scale, TIP_OFFSETS, is_smplx_skeleton=True)
    # Some .bvh files have a degenerate rest pose: with zero rotations, the bones overlap.
    reference_pose = rest_pose if _is_standing(rest_pose.positions[0]) else first_pose
    positions = reference_pose.positions[0]
    orientations = np.tile(_compute_body_axes(positions), (len(PARENTS), 1, 1))
    distal_bones = []
    for side in Side:
        if reference_pose is first_pose:
            # A signer's shoulders are lower in the first frame than in a rest pose.
            collar = side.get_joint_index("collar")
            orientations[collar] @= to_matrix(rest_frame()[get_joint_columns(collar)])
        orientations[_WRISTS[side]] = _estimate_palm_orientation(positions, side)
        for finger in FINGERS:
            joints = [side.get_joint_index(finger + n) for n in "123"]
            distal_bones.append(_estimate_distal_bone(rig, reference_pose, joints))
            bones = [*np.diff(positions[joints], axis=0), distal_bones[-1]]
            for joint, bone in zip(joints, bones, strict=True):
                parent_orientation = orientations[PARENTS[joint]]
                rest_bone = parent_orientation @ REST_OFFSETS[min(joint + 1, joints[-1])]
                orientations[joint] = compute_swing_rotation(rest_bone, bone) @ parent_orientation
    reference_scale = _measure_arm_span(REST_JOINTS) / _measure_arm_span(positions)
    distal_lengths = np.linalg.norm(distal_bones, axis=1, keepdims=True) * reference_scale
    # The bind pose and the animation may use different units.
    scale = reference_scale * _measure_arm_length(positions) / _measure_arm_length(first_positions)
    offsets = reference_pose.orientations[0, :-1].mT @ orientations
    return RigCalibration(offsets, scale, normalize_vectors(TIP_OFFSETS) * distal_lengths)


def _measure_arm_length(positions: FloatArray) -> float:
    """Return the total length of both arms, which is pose-invariant."""
    lengths = np.linalg.norm(positions[[_SHOULDERS, _WRISTS]] - positions[_ELBOWS], axis=-1)
    if lengths.min() < 1e-9:
        raise InvalidFileError("An arm bone has zero length.")
    return float(lengths.sum())


def _measure_arm_span(positions: FloatArray) -> float:
    """Return the distance between the wrists with the arms extended."""
    shoulder_width = float(np.linalg.norm(np.subtract(*positions[_SHOULDERS])))
    return _measure_arm_length(positions) + shoulder_width


def _compute_body_axes(positions: FloatArray) -> FloatArray:
    """Return the left, up and forward axes of a standing body, as columns."""
    spine, lateral = positions[_HEAD] - positions[0], np.subtract(*positions[_SHOULDERS])
    up_axis = find_nearest_axis(spine, np.radians(15))
    up, left, back = build_orthonormal_basis(spine if up_axis is None else up_axis, lateral).T
    if np.linalg.norm(back) < 0.99:
        raise InvalidFileError("The head, hips and shoulders are collinear.")
    return np.stack([left, up, -back], axis=1)


def _is_standing(positions: FloatArray) -> bool:
    """Return whether the shoulders are separated, level, and below the head."""
    spine = normalize_vectors(positions[_HEAD] - positions[0])
    lateral = np.subtract(*positions[_SHOULDERS])
    return bool(
        np.linalg.norm(lateral) > 0.15 * _measure_arm_span(positions)
        and abs(normalize_vectors(lateral) @ spine) < 0.15
        and normalize_vectors(positions[_HEAD] - positions[_SHOULDERS].mean(axis=0)) @ spine > 0.7
    )


def _estimate_palm_orientation(positions: FloatArray, side: Side) -> FloatArray:
    """Return the rotation that aligns SMPL-X's four wrist-to-knuckle directions with the rig's."""
    knuckles = [side.get_joint_index(f"{finger}1") for finger in FINGERS if finger != "thumb"]
    directions = normalize_vectors(positions[knuckles] - positions[_WRISTS[side]])
    if np.linalg.norm(np.cross(directions[0], directions[2])) < 0.02:
        raise InvalidFileError("The knuckles and wrist are collinear, so the palm is undefined.")
    rest_directions = normalize_vectors(REST_OFFSETS[knuckles])
    return Rotation.align_vectors(directions, rest_directions)[0].as_matrix()


def _estimate_distal_bone(rig: Rig, pose: RigPose, joints: list[int]) -> FloatArray:
    """Return the world-space vector from the last of a finger's `joints` to its tip."""
    orientations = pose.orientations[0, joints]
    proximal_bone, middle_bone = np.diff(pose.positions[0, joints], axis=0)
    distal_node, node_offsets = rig.joint_nodes[joints[-1]], rig.rest_transforms[:, :3, 3]
    if distal_node in rig.parents and (tip := node_offsets[rig.parents.index(distal_node)]).any():
        ratio = np.linalg.norm(tip) / max(float(np.linalg.norm(node_offsets[distal_node])), 1e-12)
        length = np.linalg.norm(middle_bone) * np.clip(ratio, 0.6, 1.3)
        return np.asarray(orientations[2] @ normalize_vectors(tip) * length)
    # Without an end node, use the other two bones' common local axis, or else extrapolate.
    local_bone = middle_bone @ orientations[1]
    if normalize_vectors(proximal_bone @ orientations[0]) @ normalize_vectors(local_bone) > 0.9999:
        return np.asarray(orientations[2] @ local_bone)
    return np.asarray(middle_bone)
