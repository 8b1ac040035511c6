"""Anatomical plausibility checks on the skeleton and the avatar mesh."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist, squareform

from signavox.avatar.mesh import load_avatar_mesh
from signavox.lexicon.locations import BODY_LOCATIONS, CONTRALATERAL_PREFIX, LEFT_ARM_PREFIX
from signavox.lexicon.sign import Sign, WrittenSign
from signavox.motion import arm_ik, rotations
from signavox.motion.hand_model import HAND_POINT_NAMES
from signavox.motion.interpolation import stretch_frames
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import DISTAL_JOINTS, FINGERS, JOINT_INDEX, REST_JOINTS, Side
from signavox.motion.surface import FINGER_RADIUS

# Each metric's maximum, in frames, degrees or centimeters, and its violation message.
_LIMITS = {
    "frame_count": (40, "lasts {:.0f} frames: remove a repetition or a pose"),
    "joint_excess": (2, "an elbow or wrist is {:.0f} degrees past its limit"),
    "shoulder_extension": (60, "an upper arm extends {:.0f} degrees behind the body"),
    "acceleration": (8, "an arm accelerates by {:.1f} cm/frame²: add frames or shorten the stroke"),
    "elbow_flip": (25, "an elbow flips by {:.0f} degrees per frame: relax the wrist or add frames"),
    "hand_penetration": (0.7, "the hands interpenetrate by {:.1f} cm: separate them or add an arc"),
    "body_penetration": (0, "a hand penetrates the head or chest by {:.1f} cm: move it out"),
    # When the wrists or the heels of the hands touch, their bones are one wrist thickness apart.
    "hand_gap": (4.2, "the hands should touch, but their bones stay {:.1f} cm apart"),
    # When the palm or the heel touches, the bones are 2.4 cm above the skin.
    "body_gap": (2.8, "a hand should touch the body, but stays {:.1f} cm away"),
}
_DUPLICATE_TOLERANCE_METERS = 0.015
# Joint indices [joint, side].
_ARM_JOINTS = np.array(
    [[side.get_joint_index(name) for side in Side] for name in ("shoulder", "elbow", "wrist")]
)


def find_violations(sign: Sign, written: WrittenSign | None = None) -> list[str]:
    """Return a message per exceeded limit. `written` adds checks of duration and contacts."""
    metrics = _measure_plausibility(sign, written).items()
    return [_LIMITS[name][1].format(value) for name, value in metrics if value > _LIMITS[name][0]]


def _measure_plausibility(sign: Sign, written: WrittenSign | None) -> dict[str, float]:
    pose = compute_forward_kinematics(sign.frames)
    left, right = (sample_finger_bones(pose, side) for side in Side)
    hand_distance = min(distances.min() for distances in map(cdist, left, right, strict=True))
    clearance = _measure_body_clearance(pose, np.concatenate([left, right], axis=1))
    upper_arms, positions = pose.orientations[:, _ARM_JOINTS[0]], pose.positions[:, _ARM_JOINTS]
    angular_velocities = rotations.from_matrix(upper_arms[:-1].mT @ upper_arms[1:])
    accelerations = np.diff(positions[:, 1:], 2, axis=0)
    extension_sines = -normalize_vectors(positions[:, 1] - positions[:, 0])[..., 2]
    metrics = {
        "joint_excess": max(_measure_joint_excess(pose, side) for side in Side),
        "shoulder_extension": np.degrees(np.arcsin(extension_sines.max())),
        "acceleration": 100 * np.linalg.norm(accelerations, axis=-1).max(initial=0),
        "elbow_flip": np.degrees(np.linalg.norm(angular_velocities, axis=-1).max()),
        "hand_penetration": 100 * (2 * FINGER_RADIUS - hand_distance),
        "body_penetration": -100 * clearance,
    }
    if written:
        metrics["frame_count"] = len(sign.frames)
        for hand_pose in (hand_pose for key in written.keys for hand_pose in key.poses.values()):
            location, (x, y, z) = hand_pose.place, hand_pose.offset
            if location.removeprefix(LEFT_ARM_PREFIX) in HAND_POINT_NAMES and x == y == z == 0:
                metrics["hand_gap"] = 100 * hand_distance
            if location.removeprefix(CONTRALATERAL_PREFIX) in BODY_LOCATIONS and x == z == 0:
                metrics["body_gap"] = 100 * clearance
    return metrics


def find_duplicate_signs(signs: Sequence[Sign]) -> list[tuple[str, str]]:
    """Return the gloss pairs whose fingertip coordinates never differ by 1.5 cm."""
    if len(signs) < 2:
        return []
    poses = (compute_forward_kinematics(stretch_frames(sign.frames, 12)) for sign in signs)
    distances = squareform(pdist([pose.fingertips.ravel() for pose in poses], "chebyshev"))
    pairs = np.argwhere(np.triu(distances < _DUPLICATE_TOLERANCE_METERS, 1))
    return [(signs[first].gloss, signs[second].gloss) for first, second in pairs.tolist()]


def sample_finger_bones(
    global_pose: GlobalPose, side: Side, digits: Sequence[str] = FINGERS
) -> FloatArray:
    """Return points [T, N, 3] on the axes of `digits`, from the wrist to inside the fingertip."""
    samples, fingertips = [], global_pose.fingertips
    for digit in digits:
        joints = [side.get_joint_index(name) for name in ("wrist", *(digit + n for n in "123"))]
        chain, tip = global_pose.positions[:, joints], fingertips[:, DISTAL_JOINTS.index(joints[3])]
        tip = tip - FINGER_RADIUS * normalize_vectors(tip - chain[:, -1])
        bones = np.diff(chain, axis=1, append=tip[:, None])
        samples += [chain + fraction * bones for fraction in (0.25, 0.5, 0.75, 1)]
    return np.concatenate(samples, axis=1)


def _measure_joint_excess(pose: GlobalPose, side: Side) -> float:
    """Return the maximum violation of the elbow and wrist joint limits, in degrees."""
    joints, bones = _ARM_JOINTS[:, side], arm_ik.get_arm_bones(side)
    humerus, forearm = normalize_vectors(np.diff(pose.positions[:, joints], axis=1)).swapaxes(0, 1)
    flexion = np.arccos((humerus * forearm).sum(axis=-1).clip(-1, 1))
    hinge_axis = pose.orientations[:, joints[0]] @ bones.upper_axes[:, 1]
    untwisted = rotations.build_orthonormal_basis(forearm, hinge_axis) @ bones.forearm_axes.T
    angles = arm_ik.compute_wrist_angles(side, untwisted, pose.orientations[:, joints[2]])
    wrist_excess = np.maximum(angles - arm_ik.MAX_WRIST_ANGLES, arm_ik.MIN_WRIST_ANGLES - angles)
    elbow_excess = flexion - arm_ik.ELBOW_FLEXION_LIMITS[1]
    return float(np.degrees(max(elbow_excess.max(), wrist_excess.max())))


@cache
def _build_torso_index() -> tuple[KDTree, FloatArray, FloatArray]:
    vertices, normals = load_avatar_mesh().apply_pose(rest_frame(), None)
    mask = (np.abs(vertices[:, 0]) < 0.16) & (vertices[:, 1] > -0.33)  # above the resting hands
    mask &= (vertices[:, 2] < 0.05) | (normals[:, 2] > 0)  # no back faces of lashes and lips
    return KDTree(vertices[mask]), vertices[mask], normals[mask]


def _measure_body_clearance(pose: GlobalPose, points: FloatArray) -> float:
    """Return the minimum signed distance from `points` to the head and torso; negative inside."""
    tree, vertices, normals = _build_torso_index()
    head = JOINT_INDEX["head"]
    # Points at head height are transformed into the head's rest pose.
    head_relative = (points - pose.positions[:, head, None]) @ pose.orientations[:, head]
    points = np.where(points[..., 1:2] > 0.18, head_relative + REST_JOINTS[head], points)
    points = points[np.abs(points[..., 0]) < 0.15]
    distances, indices = map(np.asarray, tree.query(points, distance_upper_bound=0.05))
    is_near = np.isfinite(distances)
    distances, indices = distances[is_near], indices[is_near]
    normal_offsets = ((points[is_near] - vertices[indices]) * normals[indices]).sum(axis=1)
    # The sign of a normal offset is only reliable near the vertex.
    is_inside = (normal_offsets < -0.7 * distances) & (distances < 0.02)
    return float(np.where(is_inside, normal_offsets, distances).min(initial=0.05))
