"""Recovery of the hands' z for landmarks that have only x and y.

Foreshortening gives each bone's depth up to its sign, and joint limits resolve most signs. The hand
model is fitted from several initial orientations, and the Viterbi algorithm selects among the fits.
"""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from signavox.motion.hand_model import SIDE_REFLECTIONS, HandModel
from signavox.motion.landmarks import hand_fit, layout
from signavox.motion.rotations import FloatArray, to_matrix
from signavox.motion.skeleton import Side

# Hands are fitted at no more than this rate, and z is interpolated between them.
_MAX_FITTED_FPS = 15
_CHUNK_HANDS = 32
_SHAPE_COUNT, _VIEW_COUNT, _HYPOTHESIS_COUNT = 96, 60, 6
# In units of the fit's cost: per square meter of depth change between fitted frames, and per meter
# by which the middle knuckle is behind the wrist, since hands rarely point back at the signer.
_CONTINUITY_WEIGHT, _BACKWARD_WEIGHT = 300.0, 30.0
_MIDDLE_KNUCKLE = 9


def has_hand_depth(values: FloatArray) -> bool:
    """Return whether z varies within any hand of `values` [T, 258]."""
    return bool(np.ptp(layout.split_landmarks(values)[1][..., 2], axis=-1).any())


def recover_hand_depth(values: FloatArray, fps: float, aspect: float) -> FloatArray:
    """Return `values` [T, 258] with the z of each detected hand estimated from its x and y."""
    pose, hands = layout.split_landmarks(values.astype(np.float32))
    stride = int(np.ceil(fps / _MAX_FITTED_FPS))
    for side in Side:
        indices = np.flatnonzero(np.ptp(hands[:, side, :, :2], axis=1).max(axis=-1) > 1e-5)
        if not len(indices):
            continue
        fitted_indices = indices[np.diff(indices // stride, prepend=-1) > 0]
        points = hands[fitted_indices, side] * (1, -1 / aspect, 0) * SIDE_REFLECTIONS[side]
        chunks = np.split(points, range(_CHUNK_HANDS, len(points), _CHUNK_HANDS))
        depths, scales, costs = map(np.concatenate, zip(*map(_fit_hypotheses, chunks), strict=True))
        path = _select_hypotheses(depths, costs, np.diff(fitted_indices) / stride)
        selected = (depths * scales[..., None])[np.arange(len(path)), path]
        for point, track in enumerate(-hand_fit.HAND_DEPTH_SCALE * selected.T):
            hands[indices, side, point, 2] = np.interp(indices, fitted_indices, track)
    return layout.join_landmarks(pose, hands)


@cache
def _build_templates() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return angles [S, 5, 5], orientations [V, 3, 3] and centered landmarks [V, S, 21, 3]."""
    rng = np.random.default_rng(0)
    angles = np.tile(hand_fit.NEUTRAL_DIGIT_ANGLES, (_SHAPE_COUNT, 1, 1))
    # Fingers tend to flex together, at the base and at the other two joints.
    flexion = rng.random((_SHAPE_COUNT, 1, 2))
    is_independent = rng.random((_SHAPE_COUNT, 4, 1)) < 0.4
    flexion = np.where(is_independent, rng.integers(0, 2, (_SHAPE_COUNT, 4, 1)), flexion)
    columns = [1, 3, 4]
    angles[:, :4, columns] = 0.9 * flexion[..., [0, 1, 1]] * hand_fit.MAX_DIGIT_ANGLES[:4, columns]
    thumb_bounds = hand_fit.MIN_DIGIT_ANGLES[4], hand_fit.MAX_DIGIT_ANGLES[4]
    angles[:, 4] = (angles[:, 4] + 2 * rng.uniform(*thumb_bounds, (_SHAPE_COUNT, 5))) / 3
    # View directions on a Fibonacci sphere. The rotation within the image is solved separately.
    steps = np.arange(_VIEW_COUNT) + 0.5
    euler_angles = np.column_stack([steps * 2.39996, np.arccos(1 - 2 * steps / _VIEW_COUNT)])
    orientations = Rotation.from_euler("zx", euler_angles).as_matrix()
    landmarks = HandModel.from_angles(angles).landmarks
    landmarks = landmarks - landmarks.mean(axis=1, keepdims=True)
    return angles, orientations, landmarks @ orientations.mT[:, None]


def _fit_hypotheses(points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit right-hand `points` [N, 21, 3] from K templates each.

    Returns depths from the wrist in meters [N, K, 21], units per meter [N, K] and costs [N, K].
    """
    angles, orientations, landmarks = _build_templates()
    # With points as complex numbers, a dot product solves the 2D Procrustes problem.
    templates = landmarks[..., 0] + 1j * landmarks[..., 1]
    norms = np.linalg.norm(templates, axis=-1)
    products = np.tensordot(points[..., 0] + 1j * points[..., 1], templates.conj(), (1, 2)) / norms
    shapes = np.abs(products).argmax(axis=2)
    products = np.take_along_axis(products, shapes[..., None], axis=2)[..., 0]
    scores, views = np.abs(products), []
    for _ in range(_HYPOTHESIS_COUNT):
        views.append(scores.argmax(axis=1))
        # Non-maximum suppression: nearby views would converge to the same fit.
        scores[orientations[views[-1], 2] @ orientations[:, 2].T > np.cos(np.radians(40))] = -1
    rows, view = np.arange(len(points)).repeat(_HYPOTHESIS_COUNT), np.stack(views, axis=1).ravel()
    shape, product = shapes[rows, view], products[rows, view]
    initial = hand_fit.FittedHands(
        angles[shape],
        to_matrix(np.outer(np.angle(product), (0, 0, 1))) @ orientations[view],
        np.maximum(np.abs(product) / norms[view, shape], 1e-6),
    )
    fitted, costs = hand_fit.fit_planar_hands(points[rows], initial)
    model_points = HandModel.from_angles(fitted.angles).landmarks @ fitted.orientations.mT
    depths = model_points[..., 2] - model_points[:, :1, 2]
    costs = costs + _BACKWARD_WEIGHT * np.maximum(-depths[:, _MIDDLE_KNUCKLE], 0)
    size = len(points), _HYPOTHESIS_COUNT
    return depths.reshape(*size, -1), fitted.apparent_scale.reshape(size), costs.reshape(size)


def _select_hypotheses(depths: FloatArray, costs: FloatArray, intervals: FloatArray) -> list[int]:
    """Return the path through `costs` [N, K] with the least cost and change of `depths`."""
    totals, predecessors = costs[0], []
    for index, interval in enumerate(intervals, start=1):
        changes = ((depths[index, :, None] - depths[index - 1]) ** 2).sum(axis=-1)
        candidates = totals + _CONTINUITY_WEIGHT * changes / max(interval, 1) ** 2
        predecessors.append(candidates.argmin(axis=1))
        totals = costs[index] + candidates.min(axis=1)
    path = [int(totals.argmin())]
    for predecessor in reversed(predecessors):
        path.append(int(predecessor[path[-1]]))
    return path[::-1]
