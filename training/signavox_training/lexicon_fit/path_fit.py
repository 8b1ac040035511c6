"""Estimation of each key pose's location, and of arcs and circles, from aligned recordings.

A frontal view shows no depth, so offsets `in` and `out` keep their values.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.locations import BODY_LOCATIONS, CONTRALATERAL_PREFIX, LEFT_ARM_PREFIX
from signavox.lexicon.parser import MAX_DISTANCE_CENTIMETERS
from signavox.lexicon.sign import (
    ZERO_VECTOR,
    HandPose,
    Key,
    Route,
    Vector,
    WrittenSign,
    scale_vector,
)
from signavox.motion.hand_model import HAND_POINT_NAMES
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox.motion.surface import SKIN_POINTS
from signavox_training.lexicon_fit.candidate import Candidate
from signavox_training.lexicon_fit.contacts import Surface, get_location_position
from signavox_training.lexicon_fit.directions import round_direction, to_vector
from signavox_training.lexicon_fit.priors import LexiconPriors, is_in_space
from signavox_training.lexicon_fit.symmetry import reflect_pose, reflect_route, replace_poses
from signavox_training.lexicon_fit.tracks import compute_magnification

# In meters. Smaller corrections are within the variation between signers.
_MIN_SHIFT, _MIN_CONTACT_SHIFT, _MIN_ARC = 0.015, 0.035, 0.04
_MAX_CONTACT_OFFSET, _MIN_RADIUS = 0.035, 0.02
_RIDGE_WEIGHT = 0.15
_CIRCLE_SCALE_LIMITS = (0.85, 1.8)
# Reflects the left hand's frontal coordinates to the right hand's.
_SIDE_SIGNS = np.array([[-1.0, 1.0], [1.0, 1.0]])
# Lateral locations also exist on the opposite side.
_BODY_NAMES = {
    prefix + name: SKIN_POINTS[point].joint == "head"
    for name, (point, _) in BODY_LOCATIONS.items()
    for prefix in ("", CONTRALATERAL_PREFIX)
    if not prefix or get_location_position(name)[0]
}
HEAD_LOCATIONS = [name for name, is_head in _BODY_NAMES.items() if is_head]
TORSO_LOCATIONS = [name for name, is_head in _BODY_NAMES.items() if not is_head]


def round_offset(offset: Vector | FloatArray) -> Vector:
    limit = MAX_DISTANCE_CENTIMETERS / 200
    return to_vector(np.clip(offset, -limit, limit).round(2) + 0.0)


def is_in_contact(pose: HandPose) -> bool:
    x, y, z = pose.offset
    return not is_in_space(pose) and x == z == 0 and (y == 0 or pose.place in TORSO_LOCATIONS)


def fit_path(candidate: Candidate, priors: LexiconPriors, can_move_contacts: bool) -> WrittenSign:
    """Move the poses toward the consensus. A contact remains one, and by default the same one."""
    shifts, residuals = _solve_shifts(candidate)
    replacements = {pose: _shift_pose(candidate, pose, shift) for pose, shift in shifts.items()}
    if can_move_contacts:
        for pose in filter(is_in_contact, shifts):
            _move_contact(candidate, priors, pose, replacements)
    written = replace_poses(candidate.written, replacements)
    keys = [_fit_routes(candidate, key, i, residuals) for i, key in enumerate(written.keys)]
    return replace(written, keys=tuple(keys))


def _shift_pose(candidate: Candidate, pose: HandPose, shift: FloatArray) -> HandPose:
    if not is_in_space(pose) and np.linalg.norm(pose.offset) <= _MAX_CONTACT_OFFSET:
        can_slide = pose.place in TORSO_LOCATIONS and abs(shift[1]) > _MIN_CONTACT_SHIFT
        shift = shift * (0, can_slide)
    elif (
        candidate.written.mirrored
        and candidate.hands_touch[candidate.pose_weights[pose][:, Side.RIGHT].argmax()]
    ):
        shift = shift * (0, 1)
    # A small shift along one axis only lengthens the text.
    shift = shift * (np.abs(shift) > _MIN_SHIFT)
    return replace(pose, offset=round_offset(np.add(pose.offset, (*shift, 0))))


def _solve_shifts(candidate: Candidate) -> tuple[dict[HandPose, FloatArray], FloatArray]:
    """Return each pose's least-squares shift [2], and the error [T, 2, 2] that then remains."""
    errors = (candidate.consensus.centers - candidate.track.centers) * _SIDE_SIGNS
    errors /= compute_magnification(candidate.positions)
    poses, weights = list(candidate.pose_weights), np.array([*candidate.pose_weights.values()])
    anchors = sorted({(pose.place, pose.point, pose.offset) for pose in poses})
    membership = np.array([[(p.place, p.point, p.offset) == a for a in anchors] for p in poses])
    design = np.einsum("pts,pa->tsa", weights, membership.astype(float))
    is_observed = candidate.alignment.weights.sum(axis=0) > 0.2
    rows = design[is_observed]
    normal_matrix = rows.T @ rows + _RIDGE_WEIGHT * np.eye(len(anchors))
    solution = np.linalg.solve(normal_matrix, rows.T @ errors[is_observed])
    shifts = dict(zip(poses, membership @ solution, strict=True))
    for previous, key in pairwise(candidate.written.keys):
        for side in key.poses if key.times > 1 else ():
            _keep_amplitude(
                candidate, shifts, *(reflect_pose(side, k.poses[side]) for k in (previous, key))
            )
    # A pose on the left hand follows that hand's shift.
    left_shifts = (design @ solution)[:, Side.LEFT] * _SIDE_SIGNS[Side.LEFT]
    for pose in poses:
        if pose.place.startswith(LEFT_ARM_PREFIX):
            shifts[pose] -= np.average(left_shifts, 0, candidate.pose_weights[pose][:, Side.RIGHT])
    return shifts, (errors - design @ solution) * is_observed[..., None]


def _keep_amplitude(
    candidate: Candidate, shifts: dict[HandPose, FloatArray], start: HandPose, end: HandPose
) -> None:
    """Averaging flattens a repeated stroke, so its ends shift together unless it grows."""
    first, last = (
        (candidate.track.centers * _SIDE_SIGNS).reshape(-1, 2)[
            candidate.pose_weights[pose].argmax()
        ]
        for pose in (start, end)
    )
    stroke = last - first
    growth = np.linalg.norm(stroke + shifts[end] - shifts[start]) - np.linalg.norm(stroke)
    if growth < _MIN_SHIFT:
        shifts[start] = (shifts[start] + shifts[end]) / 2
        shifts[end] = shifts[start].copy()


def _move_contact(
    candidate: Candidate,
    priors: LexiconPriors,
    pose: HandPose,
    replacements: dict[HandPose, HandPose],
) -> None:
    """Choose the contact of `pose` again. Poses that approach the same location follow it."""
    weights = candidate.pose_weights[pose][:, Side.RIGHT] ** 4
    if not weights.any():
        return
    centers = np.average(candidate.consensus.centers, 0, weights)
    if pose.place.removeprefix(LEFT_ARM_PREFIX) in HAND_POINT_NAMES:
        frame = int(weights.argmax())
        key_index = candidate.timeline.key_indices[frame] - (
            candidate.timeline.progress[frame] < 0.5
        )
        left_pose = candidate.written.keys[max(key_index, 0)].poses[Side.LEFT]
        surface = Surface.from_left_hand(priors, left_pose, candidate.positions[frame, Side.LEFT])
        centers += candidate.track.centers[frame, Side.LEFT] - centers[Side.LEFT]
    elif pose.place in _BODY_NAMES:
        surface = Surface.from_body(HEAD_LOCATIONS if _BODY_NAMES[pose.place] else TORSO_LOCATIONS)
    else:
        return
    contact = surface.find_contact(priors, pose, centers[Side.RIGHT])[0]
    if (contact.point, contact.place) == (pose.point, pose.place):
        return
    for other in replacements:
        if (other.point, other.place) == (pose.point, pose.place):
            offset = ZERO_VECTOR if other.offset == pose.offset else other.offset
            replacements[other] = replace(
                other, point=contact.point, place=contact.place, offset=offset
            )


def _fit_routes(candidate: Candidate, key: Key, index: int, residuals: FloatArray) -> Key:
    """Correct the right hand's circle, or the arc of its only stroke. A mirroring hand follows."""
    frames = candidate.timeline.key_indices == index
    route, left_route = (key.routes.get(side, Route()) for side in (Side.RIGHT, Side.LEFT))
    if route.circle:
        fitted = replace(route, circle=_fit_circle(candidate, frames, route.circle))
    elif index and key.times == 1 and len(candidate.written.keys) == 2:
        fitted = replace(route, arc=_fit_arc(candidate, frames, route.arc, residuals))
    else:
        return key
    if fitted == route:
        return key
    routes = key.routes | {Side.RIGHT: fitted}
    is_mirroring = (
        Side.LEFT in key.routes
        and key.poses[Side.LEFT].place == key.poses[Side.RIGHT].place
        and reflect_route(Side.LEFT, left_route) == reflect_route(Side.RIGHT, route)
    )
    if is_mirroring:
        reflected = reflect_route(Side.LEFT, fitted)
        routes[Side.LEFT] = replace(reflected, half_turn_behind=left_route.half_turn_behind)
    return replace(key, routes=routes)


def _fit_circle(
    candidate: Candidate, frames: NDArray[np.bool_], circle: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    recorded, written = (
        np.linalg.norm(track.centers[frames, Side.RIGHT].std(axis=0))
        for track in (candidate.consensus, candidate.track)
    )
    radius = float(np.linalg.norm(circle[0]))
    fitted_radius = round(radius * float(np.clip(recorded / written, *_CIRCLE_SCALE_LIMITS)), 2)
    scale = max(fitted_radius, _MIN_RADIUS) / max(radius, 1e-6)
    return scale_vector(circle[0], scale), scale_vector(circle[1], scale)


def _fit_arc(
    candidate: Candidate, frames: NDArray[np.bool_], arc: Vector, residuals: FloatArray
) -> Vector:
    basis = np.sin(np.pi * candidate.timeline.progress[frames])
    correction = basis @ residuals[frames, Side.RIGHT] / (basis @ basis + _RIDGE_WEIGHT)
    chord = np.subtract(*candidate.track.centers[frames, Side.RIGHT][[0, -1]])
    correction -= chord * (correction @ chord) / (chord @ chord + 1e-6)
    if np.linalg.norm(correction) < 0.6 * _MIN_ARC:
        return arc
    # The shifts of the stroke's ends have absorbed about half of the bow.
    fitted = np.add(arc, (*(2 * correction), 0))
    height = round(float(np.linalg.norm(fitted)), 2)
    return scale_vector(round_direction(fitted), height) if height >= _MIN_ARC else ZERO_VECTOR
