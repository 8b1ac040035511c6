"""Estimation of 3D hand positions on the reference body.

X and Y are relative to the shoulders, or to the face or the other hand when close to them. Depth is
an inverse-variance mean of weak cues, which contact constraints then override.
"""

from dataclasses import dataclass

import numpy as np

from signavox.motion.landmarks import reference_body
from signavox.motion.landmarks.normalize import ObservationRecords
from signavox.motion.rotations import FloatArray
from signavox.motion.surface import FINGER_RADIUS

# Per landmark. Most contacts are made by fingertips.
_CONTACT_PRIOR = np.array([0.3, 0.1, 0.2, 0.5, 2.0, *[0.2, 0.3, 0.5, 2.0] * 4])
# From each landmark to the hand's surface.
_LANDMARK_RADII = np.array([0.02, 0.015, 0.01, 0.008, 0.002, *[0.012, 0.008, 0.008, 0.002] * 4])
_FACE_RADII = np.array([0.085, 0.115])
# The face alignment weight falls from 1 to 0 between these multiples of _FACE_RADII.
_FACE_FALLOFF = (1.0, 1.6)
_CONTACT_SIGMA = 0.018

# The prior depth of the hand center by its height: lap, abdomen, chest, head, above the head.
_DEPTH_PRIOR = ((-0.45, -0.2, 0.05, 0.28, 0.5), (0.18, 0.32, 0.29, 0.16, 0.10))
# The standard deviation of each depth cue: two in meters, and the scale's as a fraction.
_PRIOR_STD, _ARM_STD, _SCALE_STD = 0.07, 0.10, 0.10
# The log size of a typical hand relative to the model's, at equal shoulder width.
_MEAN_LOG_SCALE = -0.04
_UPPER_ARM_LENGTH, _FOREARM_LENGTH = 0.27, 0.25
# A hand within the first distance of the surface snaps to it. Beyond the second it is unchanged.
_FACE_SNAP_RANGE, _BODY_SNAP_RANGE = (0.1, 0.24), (0.03, 0.12)
# The Z of the temples and cheeks, which are edge-on to the camera.
_HEAD_SIDE_DEPTH = 0.025


@dataclass(frozen=True)
class _HandContact:
    """Image-plane contact between the two hands. Weights are 0 to 1."""

    weight: FloatArray  # [T]
    pair_weights: FloatArray  # [T, left landmark, right landmark]
    point_weights: FloatArray  # [T, 2, 21]
    correction: FloatArray  # [T, 2, 2]: removes perspective magnification from their separation


def estimate_hand_positions(
    records: ObservationRecords, hand_offsets: FloatArray, reference_face: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return wrist positions and IK end effector offsets from the wrists, both [T, 2, 3].

    `hand_offsets` [T, 2, 21, 3] are the model's landmarks from their wrists, in the body's axes.
    """
    hands, xy_offsets, z_offsets = records["hands"], hand_offsets[..., :2], hand_offsets[..., 2]
    face_xy = reference_face[..., :2]
    targets, face_weights = align_points_to_face(hands["points"], records["face"], face_xy)
    contact = _detect_hand_contact(hands, targets)

    # The model's size differs from the signer's, so it is aligned at the landmarks in contact.
    contact_weights = _CONTACT_PRIOR * face_weights**4 + 2 * contact.point_weights**2
    base_weight = np.interp(contact_weights.max(axis=2, keepdims=True), (0, 2), (0.15, 0.01))
    weights = (contact_weights + base_weight)[..., None]
    weights /= weights.sum(axis=2, keepdims=True)
    wrist_xy = (weights * (targets - xy_offsets)).sum(axis=2) + contact.correction

    # The depth map is of the rest pose, so points at head height are offset by the head's motion.
    head_offset = (reference_face - reference_body.FACE_POINTS)[:, None, None, :5].mean(axis=3)
    points = wrist_xy[:, :, None] + xy_offsets
    head_offset = head_offset * np.clip((points[..., 1:] - 0.12) / 0.06, 0, 1)
    skin_z = reference_body.sample_skin_depth(points - head_offset[..., :2]) + head_offset[..., 2]
    min_depth = (skin_z + _LANDMARK_RADII - z_offsets).max(axis=2)

    depth = _estimate_wrist_depth(records, points[..., 1].mean(axis=2), z_offsets.mean(axis=2))
    depth = _snap_depth(np.maximum(depth, min_depth), min_depth, _BODY_SNAP_RANGE, 1.0)
    # Only landmarks that overlap the face can be in contact with it.
    face_z = np.maximum(skin_z, _HEAD_SIDE_DEPTH)
    face_depth = (face_z + _LANDMARK_RADII - z_offsets - 0.3 * (1 - face_weights)).max(axis=2)
    depth = _snap_depth(depth, face_depth, _FACE_SNAP_RANGE, face_weights.max(axis=2) ** 2)
    depth = np.maximum(_align_hand_depths(depth, z_offsets, contact), min_depth)
    wrists = np.concatenate([wrist_xy, depth[..., None]], axis=-1)
    return wrists, (weights * hand_offsets).sum(axis=2)


def _detect_hand_contact(hands: ObservationRecords, points: FloatArray) -> _HandContact:
    scale = np.exp(hands["log_scale"].mean(axis=1))
    offsets = (points[:, 0, :, None] - points[:, 1, None]) / scale[:, None, None, None]
    pair_weights = np.exp(-0.5 * np.einsum("...i,...i", offsets, offsets) / _CONTACT_SIGMA**2)
    pair_weights *= hands["presence"].prod(axis=1)[:, None, None]
    max_weight = pair_weights.max(axis=(1, 2))
    # Landmarks are inside the hands, so contact occurs at a nonzero landmark distance.
    weight = np.minimum(2 * max_weight**0.6, 1)
    point_weights = np.stack([pair_weights.max(axis=2), pair_weights.max(axis=1)], axis=1)
    point_weights *= (weight / (max_weight + 1e-30))[:, None, None]
    total_weight = pair_weights.sum(axis=(1, 2))[:, None] + 1e-30
    separation = np.einsum("tab,tabi->ti", pair_weights, offsets) / total_weight
    excess = (weight * (scale - 1))[:, None] * separation / 2
    return _HandContact(weight, pair_weights, point_weights, np.stack([-excess, excess], 1))


def _snap_depth(
    depth: FloatArray, target: FloatArray, snap_range: tuple[float, ...], weight: FloatArray | float
) -> FloatArray:
    distance = depth - target
    return depth - weight * distance * np.interp(distance, snap_range, (1, 0))


def align_points_to_face(
    points: FloatArray, face: FloatArray, reference_face: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Warp `points` [T, 2, 21, 2] near `face` onto `reference_face`. Also return the weights."""
    faces = np.stack([face, reference_face])
    center, reference_center = faces[:, :, :5].mean(axis=2)[:, :, None, None]
    ear_to_ear = faces[:, :, 5] - faces[:, :, 6]
    mouth_to_eye = (faces[:, :, 1:3] - faces[:, :, 3:5]).mean(axis=2)
    sizes = np.linalg.norm(np.stack([ear_to_ear, mouth_to_eye], 2), axis=-1)
    size, reference_size = np.maximum(sizes, 1e-3)
    offsets = (points - center) * np.clip(reference_size / size, 0.7, 1.4)[:, None, None]
    weights = np.interp(np.linalg.norm(offsets / _FACE_RADII, axis=-1), _FACE_FALLOFF, (1, 0))
    return points + weights[..., None] * (reference_center + offsets - points), weights


def _estimate_wrist_depth(
    records: ObservationRecords, height: FloatArray, center_offset: FloatArray
) -> FloatArray:
    """Return each wrist's Z [T, 2]. `center_offset` is the hand center's Z from the wrist."""
    hands, distance = records["hands"], records["camera_distance"][:, None]
    prior_depth = np.interp(height, *_DEPTH_PRIOR) - center_offset
    scale_depth = distance * (1 - np.exp(_MEAN_LOG_SCALE - hands["log_scale"].clip(-1, 1)))
    scale_depth = (scale_depth - center_offset).clip(-0.1, 0.55)
    upper_arm = hands["elbow"] - reference_body.RESTING_SHOULDERS[:, :2]
    # The forearm is closer to the camera than the shoulders, so perspective magnifies it.
    forearm_scale = 1 - 0.15 / np.maximum(distance, 0.4)
    forearm = (hands["points"][:, :, 0] - hands["elbow"]) * forearm_scale[..., None]
    arm_depth = _estimate_bone_depth(forearm, _FOREARM_LENGTH)
    arm_depth += 0.7 * _estimate_bone_depth(upper_arm, _UPPER_ARM_LENGTH)
    scale_weight = (_PRIOR_STD / (_SCALE_STD * np.maximum(distance - 0.2, 0.3))) ** 2
    arm_weight = hands["elbow_confidence"] * (_PRIOR_STD / _ARM_STD) ** 2
    weighted_sum = prior_depth + scale_weight * scale_depth + arm_weight * arm_depth
    return np.asarray(weighted_sum / (1 + scale_weight + arm_weight))


def _estimate_bone_depth(projection: FloatArray, length: float) -> FloatArray:
    """Return a bone's Z extent from its `projection` [..., 2], regularized near zero."""
    squared_depth = np.maximum(length**2 - (projection**2).sum(axis=-1), 0)
    return np.asarray(np.sqrt(squared_depth + 0.05**2) - 0.02)


def _align_hand_depths(
    depth: FloatArray, z_offsets: FloatArray, contact: _HandContact
) -> FloatArray:
    """Bring hands in image-plane contact to equal depth, or stack them where they overlap."""
    point_z = depth[..., None] + z_offsets
    pair_z = point_z[:, 0, :, None] - point_z[:, 1, None]
    overlap = contact.pair_weights.sum(axis=(1, 2))
    separation = (contact.pair_weights * pair_z).sum(axis=(1, 2)) / (overlap + 1e-30)
    target = np.interp(overlap, (5, 40), (0, 4 * FINGER_RADIUS)) * np.tanh(separation / 0.015)
    weight = contact.weight * np.interp(np.abs(separation), (0.12, 0.25), (1, 0))
    return depth + np.outer(weight * (target - separation), (0.5, -0.5))
