"""Gauss-Newton fit of one hand's angles, orientation and scale to its 21 landmarks in one frame.

Bone direction residuals constrain the handshape independently of the signer's proportions. Image
position residuals preserve fingertip contacts and give depth by foreshortening. MediaPipe's z has a
lower weight and a separate scale parameter.
"""

from dataclasses import dataclass

import numpy as np

from signavox.motion import hand_model
from signavox.motion.hand_model import (
    ABDUCTION,
    BASE_FLEXION,
    FINGER_DIGITS,
    THUMB_DIGIT,
    HandModel,
)
from signavox.motion.rotations import (
    FloatArray,
    build_orthonormal_basis,
    normalize_vectors,
    to_matrix,
)

# Bounds and prior mean of the `HandModel` angles [5, 5].
MIN_DIGIT_ANGLES = np.radians(
    [*[[-25, -20, 0, -5, -5]] * 3, [-40, -20, 0, -5, -5], [-40, -10, 45, -15, -20]]
)
MAX_DIGIT_ANGLES = np.radians(
    [[30, 95, 0, 110, 85], *[[22, 95, 0, 110, 85]] * 3, [70, 70, 135, 65, 85]]
)
NEUTRAL_DIGIT_ANGLES = np.radians(
    [*[[abduction, 20, 0, 25, 15] for abduction in (3, 0, -3, -8)], [25, 25, 90, 15, 15]]
)
# MediaPipe compresses depth: a palm's width along z is this fraction of its frontal width.
HAND_DEPTH_SCALE = 0.7
_ITERATION_COUNT = 5
_CHUNK_HANDS = 128

# The landmark at the distal end of each of the model's 15 bones.
_BONE_END_INDICES = hand_model.BONE_TO_LANDMARK_MATRIX.argmax(axis=0)
_POINT_WEIGHTS = np.array([1.5, 0.5, 0.5, 0.7, 1.3, *[1.0, 0.6, 0.6, 1.2] * 4])
_CENTERING = np.eye(21) - _POINT_WEIGHTS**2 / (_POINT_WEIGHTS**2).sum()
# The 36 residual vectors are the 21 centered landmarks, then the 15 bones. They are predicted as
# _PREDICTION_BIAS + _PREDICTION_MATRIX @ landmark_bones.
_PREDICTION_BIAS = np.r_[_CENTERING @ hand_model.LANDMARK_BASE_POSITIONS, np.zeros((15, 3))]
_PREDICTION_MATRIX = np.r_[_CENTERING @ hand_model.BONE_TO_LANDMARK_MATRIX, np.eye(15)]
_PREDICTION_MATRIX_BY_DIGIT = _PREDICTION_MATRIX.T.reshape(5, 3, -1)
# Per meter of error, [axis, residual].
_RESIDUAL_WEIGHTS = 100 * np.concatenate(
    [np.outer([1, 1, 0.4], _POINT_WEIGHTS), np.outer([1, 1, 0.7], np.full(15, 1.0))], axis=1
)
# Without z, only the landmarks' image positions are observed.
_PLANAR_RESIDUAL_WEIGHTS = _RESIDUAL_WEIGHTS[:2, :21]
# [angle, 1, bone]: 1 where a digit's angle rotates the bone.
_ANGLE_BONE_MASK = np.array([[1, 1, 1]] * 3 + [[0, 1, 1], [0, 0, 1]])[:, None]
# (a @ _SKEW_BASIS).reshape(3, 3) is the cross-product matrix of a.
_SKEW_BASIS = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)

# Parameters: 25 angles, a rotation increment, the log scale and the log depth scale.
_ANGLES, _ROTATION, _SCALE, _DEPTH_SCALE, _PARAMETER_COUNT = slice(0, 25), slice(25, 28), 28, 29, 30
_DAMPING = np.diag(np.r_[np.full(25, 0.4), np.ones(5)])


def _build_prior_precision() -> FloatArray:
    """Return the precision matrix [30, 30] of a Gaussian prior about the neutral hand."""
    angle_weights = [1.3, 0.15, 1.0, 0.1, 0.1] * 4 + [0.3, 0.3, 1.0, 0.5, 0.3]
    # One tendon couples the middle and distal flexion of each finger.
    coupling = np.kron(np.eye(4, 6), [0, 0, 0, -0.42, 0.7])
    factor = np.r_[np.diag([*angle_weights, 0, 0, 0, 0, 5.0]), coupling]
    return np.asarray(factor.T @ factor)


_PRIOR_PRECISION = _build_prior_precision()


@dataclass(frozen=True)
class FittedHands:
    angles: FloatArray  # [N, 5, 5]
    orientations: FloatArray  # [N, 3, 3], of the wrist
    apparent_scale: FloatArray  # [N], relative to the model's size


def fit_hands(points: FloatArray) -> FittedHands:
    """Fit right-hand `points` [N, 21, 3], with Y up, Z toward the camera and isotropic units."""
    chunks = map(_fit_chunk, np.split(points, range(_CHUNK_HANDS, len(points), _CHUNK_HANDS)))
    return FittedHands(*map(np.concatenate, zip(*chunks, strict=True)))


def fit_planar_hands(points: FloatArray, initial: FittedHands) -> tuple[FittedHands, FloatArray]:
    """Refine `initial` to the X and Y of `points` [N, 21, 3]. Also return each fit's cost [N]."""
    observed = (_CENTERING @ points[..., :2] / initial.apparent_scale[:, None, None]).mT
    angles, orientation, offsets = _run_iterations(
        initial.angles, initial.orientations, observed, _PLANAR_RESIDUAL_WEIGHTS
    )
    bones = HandModel.from_angles(angles).landmark_bones
    predicted = _predict_vectors(bones, orientation)[:, :2, :21]
    residuals = _PLANAR_RESIDUAL_WEIGHTS * (observed - predicted)
    costs = (residuals**2).sum(axis=(1, 2)) + np.vecdot(offsets @ _PRIOR_PRECISION, offsets)
    scale = initial.apparent_scale * np.exp(-offsets[:, _SCALE])
    return FittedHands(angles, orientation, scale), costs


def _fit_chunk(points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    points = _CENTERING @ points / (1, 1, HAND_DEPTH_SCALE)
    directions = normalize_vectors(points[:, _BONE_END_INDICES] - points[:, _BONE_END_INDICES - 1])
    orientation = _compute_knuckle_axes(points) @ _REST_KNUCKLE_AXES.T
    angles = _estimate_initial_angles((directions @ orientation).reshape(-1, 5, 3, 3))
    model_size = np.linalg.norm(_CENTERING @ HandModel.from_angles(angles).landmarks, axis=(1, 2))
    scale = np.maximum(np.linalg.norm(points, axis=(1, 2)) / model_size, 1e-6)
    bones = directions * hand_model.BONE_LENGTHS.reshape(15, 1)
    observed = np.concatenate([points / scale[:, None, None], bones], axis=1).mT
    angles, orientation, offsets = _run_iterations(angles, orientation, observed, _RESIDUAL_WEIGHTS)
    return angles, orientation, scale * np.exp(-offsets[:, _SCALE])


def _run_iterations(
    angles: FloatArray, orientation: FloatArray, observed: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return angles, orientations and offsets from the prior. `observed` is rescaled in place."""
    prior_offsets = np.zeros((len(angles), _PARAMETER_COUNT))
    for _ in range(_ITERATION_COUNT):
        prior_offsets[:, _ANGLES] = (angles - NEUTRAL_DIGIT_ANGLES).reshape(-1, 25)
        step = _solve_step(angles, orientation, observed, prior_offsets, weights)
        angles = angles + step[:, _ANGLES].reshape(-1, 5, 5)
        angles = np.clip(angles, MIN_DIGIT_ANGLES, MAX_DIGIT_ANGLES)
        orientation = to_matrix(step[:, _ROTATION]) @ orientation
        prior_offsets += step
        observed[..., :21] *= np.exp(step[:, _SCALE, None, None])
        observed[:, 2:, :21] *= np.exp(step[:, _DEPTH_SCALE, None, None])
    return angles, orientation, prior_offsets


def _predict_vectors(bones: FloatArray, orientation: FloatArray) -> FloatArray:
    return np.asarray(orientation @ (_PREDICTION_BIAS + _PREDICTION_MATRIX @ bones).mT)


def _compute_knuckle_axes(points: FloatArray) -> FloatArray:
    palm_points = points[..., hand_model.PALM_LANDMARK_INDICES, :]
    wrist, _, index, middle, ring, pinky = np.moveaxis(palm_points, -2, 0)
    return build_orthonormal_basis(middle + ring - 2 * wrist, index - pinky)


_REST_KNUCKLE_AXES = _compute_knuckle_axes(hand_model.LANDMARK_BASE_POSITIONS)


def _estimate_initial_angles(directions: FloatArray) -> FloatArray:
    """Initialize the angles from bone `directions` [N, 5, 3, 3] in the hand's axes."""
    distal, palmar, radial = np.moveaxis(directions @ hand_model.PALM_AXES, -1, 0)
    # The cumulative flexion of a closed finger exceeds pi, so the branch cut is moved to -1.2.
    flexion = ((np.arctan2(palmar, distal) + 1.2) % (2 * np.pi) - 1.2)[:, FINGER_DIGITS]
    angles = np.tile(NEUTRAL_DIGIT_ANGLES, (len(directions), 1, 1))
    angles[:, FINGER_DIGITS, BASE_FLEXION] = flexion[..., 0]
    angles[:, FINGER_DIGITS, 3:] = np.diff(flexion, axis=-1)
    angles[:, THUMB_DIGIT, ABDUCTION] = np.arctan2(radial, distal)[:, THUMB_DIGIT, 0]
    angles[:, THUMB_DIGIT, BASE_FLEXION] = np.arcsin(palmar[:, THUMB_DIGIT, 0].clip(-1, 1))
    return np.asarray(np.clip(angles, MIN_DIGIT_ANGLES, MAX_DIGIT_ANGLES))


def _solve_step(
    angles: FloatArray,
    orientation: FloatArray,
    observed: FloatArray,
    prior_offsets: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """Return the damped Gauss-Newton step [N, 30] toward `observed` [N, 3, 36] or [N, 2, 21]."""
    axis_count, vector_count = weights.shape
    count, hand = len(angles), HandModel.from_angles(angles)
    bones = hand.landmark_bones
    predicted = _predict_vectors(bones, orientation)[..., :vector_count]
    axes = hand.rotation_axes.reshape(count, 25, 3) @ orientation.mT
    bones = (bones @ orientation.mT).reshape(count, 5, 3, 3)
    bone_derivatives = (axes @ _SKEW_BASIS).reshape(count, 5, 15, 3) @ bones.mT
    bone_derivatives = bone_derivatives.reshape(count, 5, 5, 3, 3)[..., :axis_count, :]
    bone_derivatives = (bone_derivatives * _ANGLE_BONE_MASK).reshape(count, 5, -1, 3)
    angle_derivatives = bone_derivatives @ _PREDICTION_MATRIX_BY_DIGIT[..., :vector_count]
    rotation_derivatives = (_SKEW_BASIS.reshape(9, 3) @ predicted).reshape(count, 3, 3, -1)

    jacobian = np.zeros((count, _PARAMETER_COUNT, *weights.shape))
    jacobian[:, _ANGLES] = angle_derivatives.reshape(count, 25, *weights.shape)
    jacobian[:, _ROTATION] = rotation_derivatives[:, :, :axis_count]
    jacobian[:, _SCALE, :, :21] = -observed[..., :21]
    jacobian[:, _DEPTH_SCALE, 2:, :21] = -observed[:, 2:, :21]
    jacobian *= weights
    jacobian = jacobian.reshape(count, _PARAMETER_COUNT, -1)

    residuals = (weights * (observed - predicted[:, :axis_count])).reshape(count, -1, 1)
    descent = jacobian @ residuals - (prior_offsets @ _PRIOR_PRECISION)[..., None]
    hessian = jacobian @ jacobian.mT + (_PRIOR_PRECISION + _DAMPING)
    # Active set: an angle that descends past its bound is fixed, so that the others compensate.
    angle_descent = descent[:, _ANGLES].reshape(count, 5, 5)
    is_active = (angles <= MIN_DIGIT_ANGLES) & (angle_descent <= 0)
    is_active |= (angles >= MAX_DIGIT_ANGLES) & (angle_descent >= 0)
    diagonal = np.arange(25)
    hessian[:, diagonal, diagonal] += 1e4 * is_active.reshape(count, 25)
    return np.asarray(np.linalg.solve(hessian, descent)[..., 0].clip(-0.8, 0.8))
