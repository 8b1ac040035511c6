"""Conversion of hand landmarks to notation terms: handshapes, directions, locations and paths."""

from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement

import numpy as np

from signavox.lexicon.locations import CONTRALATERAL_PREFIX, SPACE_LOCATIONS, reflect_to_side
from signavox.lexicon.parser import DIRECTIONS, parse_direction
from signavox.lexicon.sign import Handshape
from signavox.lexicon.synthesis import compute_handshape_angles
from signavox.motion.hand_model import DIGITS, HandModel
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import Side
from signavox.motion.surface import FINGER_RADIUS, SKIN_POINTS
from signavox_training.lexicon_check.landmark_track import (
    FINGERTIP_INDICES,
    KNUCKLE_INDICES,
    compute_palm_centers,
)

# Compounds of up to three directions, without opposing or only repeated components.
_COMPOUND_DIRECTIONS = {
    "-".join(parts): vector
    for count in (1, 2, 3)
    for parts in combinations_with_replacement(("up", "down", "out", "in", "left", "right"), count)
    if (vector := parse_direction("-".join(parts)))
    and (count == 1 or len(set(parts)) > 1)
    and np.abs(np.sum([DIRECTIONS[part] for part in parts], axis=0)).sum() == count
}
_DIRECTION_VECTORS = np.array(list(_COMPOUND_DIRECTIONS.values()))
_PREFERRED_SHAPE_BONUS = 0.25
_FACE_POSITIONS = {
    name: np.array(point.position)
    for name, point in SKIN_POINTS.items()
    if point.joint == "head" and name != "under-chin"
}
_FINGERTIPS = {"thumb": 4, "index": 8, "middle": 12, "ring": 16, "pinky": 20}
_CONTACT_LANDMARKS = {"wrist": 0, "index-knuckle": 6, "thumb-side": 5, "edge": 17} | _FINGERTIPS


def compute_handshape_features(points: FloatArray) -> FloatArray:
    """Map `points` [..., 21, 3] to features [..., 15] invariant to rotation, scale and mirroring.

    The order is four finger extensions (index first), four straightness ratios, five thumb
    distances and two abduction distances.
    """

    def measure_distances(starts: list[int], ends: list[int]) -> FloatArray:
        offsets = points[..., starts, :] - points[..., ends, :]
        return np.asarray(np.linalg.norm(offsets, axis=-1) + 1e-6)

    joints = [[knuckle + offset for knuckle in KNUCKLE_INDICES] for offset in range(4)]
    finger_lengths = sum(measure_distances(joints[bone], joints[bone + 1]) for bone in range(3))
    palm_lengths = measure_distances([0], KNUCKLE_INDICES)
    hand_size = palm_lengths.mean(axis=-1, keepdims=True)
    features = [
        # Pose estimators underestimate flexion, so clamp all closed fingers to one value.
        np.maximum(measure_distances([0], joints[3]) / (palm_lengths + finger_lengths), 0.5) * 1.6,
        np.maximum(measure_distances(joints[0], joints[3]) / finger_lengths, 0.6) * 0.8,
        measure_distances([4], [8, 12, 6, 10, 17]) / hand_size * 0.45,
        measure_distances([8, 12], [12, 20]) / hand_size * [0.8, 0.4],
    ]
    return np.concatenate(features, axis=-1)


def compute_hand_directions(points: FloatArray, side: Side) -> tuple[FloatArray, FloatArray]:
    """Return the unit direction of the extended fingers and the palm normal."""
    forward = normalize_vectors(points[..., KNUCKLE_INDICES[:3], :].mean(-2) - points[..., 0, :])
    lateral = points[..., 5, :] - points[..., 17, :]
    return forward, normalize_vectors(np.cross(forward, lateral)) * side.outward_sign


def format_orientation(points: FloatArray, side: Side) -> str:
    """Format the mean orientation of one hand's `points` [T, 21, 3]."""
    vectors = [directions.mean(axis=0) for directions in compute_hand_directions(points, side)]
    names = list(_COMPOUND_DIRECTIONS)
    return "/".join(names[(_DIRECTION_VECTORS @ vector).argmax()] for vector in vectors)


def format_offset(offset: FloatArray) -> str:
    """Format a frontal `offset` in meters to the nearest 2 cm. Zero gives an empty string."""
    pairs = zip(2 * np.round(offset * 50), (("right", "left"), ("down", "up")), strict=True)
    return " ".join(f"{names[int(cm > 0)]} {abs(cm):.0f}" for cm, names in pairs if cm)


def format_location(hand: FloatArray, side: Side) -> str:
    """Format the palm's location, and any face location that a fingertip overlaps."""
    offsets = {
        name: compute_palm_centers(hand) - reflect_to_side(side, np.array(position))[:2]
        for name, position in SPACE_LOCATIONS.items()
    }
    location = min(offsets, key=lambda name: float(np.linalg.norm(offsets[name])))
    text = f"at {location} {format_offset(offsets[location])}".strip()
    face = {name: reflect_to_side(side, point)[:2] for name, point in _FACE_POSITIONS.items()}
    face |= {CONTRALATERAL_PREFIX + name: xy * [-1, 1] for name, xy in face.items() if xy[0]}
    # Only the thumb and extended fingers are candidates.
    digits = np.flatnonzero([True, *(compute_handshape_features(hand)[:4] > 1.1)])
    tips = hand[FINGERTIP_INDICES][digits, None, :2]
    distances = np.linalg.norm(tips - np.array(list(face.values())), axis=-1)
    tip_index, face_index = np.unravel_index(distances.argmin(), distances.shape)
    if distances.min() < 0.035:
        text += f" ({list(_FINGERTIPS)[digits[tip_index]]} over {list(face)[face_index]})"
    return text


def format_hand_contact(hands: FloatArray) -> str:
    """Format where `hands` [side, 21, 3] overlap in the frontal view, or return an empty string."""
    left, right = hands[:, list(_CONTACT_LANDMARKS.values()), :2]
    distances = np.linalg.norm(right[:, None] - left, axis=-1)
    indices = np.unravel_index(distances.argmin(), distances.shape)
    right_name, left_name = (list(_CONTACT_LANDMARKS)[index] for index in indices)
    return f" ({right_name} over left.{left_name})" if distances.min() < 0.03 else ""


def _count_path_strokes(path: FloatArray) -> int:
    """Count the monotonic segments of at least 2 cm along the principal axis of `path` [T, 2]."""
    centered = path - path.mean(axis=0)
    projection = centered @ np.linalg.svd(centered, full_matrices=False)[2][0]
    min_length = max(0.02, 0.3 * np.ptp(projection))
    count, heading, low, high = 0, 0, projection[0], projection[0]
    for value in projection:
        low, high = min(low, value), max(high, value)
        if direction := 1 if value - low > min_length else -1 if high - value > min_length else 0:
            count, heading, low, high = count + (direction != heading), direction, value, value
    return count


def format_movement(hand: FloatArray) -> str:
    """Format the stroke count, extent and net displacement of `hand` [T, 21, 3]."""
    palm, tips = compute_palm_centers(hand), hand[:, FINGERTIP_INDICES, :2]
    width, height = np.ptp(palm, axis=0) * 100
    stroke_count = _count_path_strokes(tips[:, np.ptp(tips, axis=0).sum(axis=-1).argmax()])
    displacement = format_offset(palm[-1] - palm[0]) or "where it began"
    return f"{stroke_count} strokes in {width:.0f} wide x {height:.0f} high, ends {displacement}"


class HandshapeMatcher:
    """Nearest-neighbor lookup of notation handshapes from hand landmarks."""

    def __init__(self, handshapes: Mapping[str, Handshape]) -> None:
        self._names = list(handshapes)
        angles = np.array([compute_handshape_angles(shape) for shape in handshapes.values()])
        hand = HandModel.from_angles(angles)
        tips = (hand.bone_origins + hand.bones + FINGER_RADIUS * hand.axes[..., 0])[:, :, 2:]
        points = np.concatenate([hand.bone_origins, tips], axis=2)
        points = points[:, [DIGITS.index(name) for name in _FINGERTIPS]].reshape(-1, 20, 3)
        self._features = compute_handshape_features(np.pad(points, ((0, 0), (1, 0), (0, 0))))

    def format_nearest_handshapes(
        self, points: FloatArray, count: int, preferred_names: Collection[str] = ()
    ) -> str:
        """Join the `count` names nearest to `points` [T, 21, 3], biased to `preferred_names`."""
        query = np.median(compute_handshape_features(points), axis=0)
        costs = np.linalg.norm(self._features - query, axis=1)
        costs -= [_PREFERRED_SHAPE_BONUS * (name in preferred_names) for name in self._names]
        return "|".join(self._names[index] for index in costs.argsort()[:count])
