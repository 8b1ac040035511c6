"""Names of directions and hand orientations in the notation."""

from functools import cache
from itertools import product

import numpy as np

from signavox.lexicon.parser import parse_direction
from signavox.lexicon.sign import Vector
from signavox.motion.arm_ik import compute_hand_orientation
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side

# By axis index, in the order in which they are written: the negative word, then the positive one.
AXIS_WORDS = {1: ("down", "up"), 2: ("in", "out"), 0: ("right", "left")}
_MAX_WORDS = 9
# The rotation error, in radians, that one more word must remove.
_WORD_PENALTY = 0.035


@cache
def _build_direction_table(max_words: int) -> tuple[list[str], FloatArray]:
    """Return every direction of up to `max_words` words, by its shortest name, and its vector."""
    names = []
    for counts in product(range(-max_words, max_words + 1), repeat=3):
        if sum(map(abs, counts)) <= max_words and np.gcd.reduce(counts) == 1:
            groups = [[words[counts[a] > 0]] * abs(counts[a]) for a, words in AXIS_WORDS.items()]
            groups.sort(key=len, reverse=True)
            names.append("-".join(word for group in groups for word in group))
    return names, np.array([parse_direction(name) for name in names])


def format_direction(vector: Vector, max_words: int = _MAX_WORDS) -> str:
    names, vectors = _build_direction_table(max_words)
    return names[int((vectors @ vector).argmax())]


def round_direction(vector: FloatArray, max_words: int = 2) -> Vector:
    """Return the unit vector nearest to `vector` that has a name of up to `max_words` words."""
    vectors = _build_direction_table(max_words)[1]
    return to_vector(vectors[(vectors @ vector).argmax()])


def to_vector(array: FloatArray) -> Vector:
    x, y, z = array.tolist()
    return x, y, z


@cache
def _build_orientation_table(max_words: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return direction pairs [N, 2, 3], their rotations [N, 3, 3] and their word counts [N]."""
    names, vectors = _build_direction_table(max_words)
    indices = np.argwhere(np.abs(vectors @ vectors.T) < 0.45)
    pairs, word_counts = vectors[indices], np.char.count(names, "-")[indices].sum(axis=1)
    return pairs, compute_hand_orientation(Side.RIGHT, pairs[:, 0], pairs[:, 1]), 1.0 * word_counts


def compute_rotation_angles(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the angles [...] between rotation matrices [..., 3, 3], in radians."""
    return np.asarray(np.arccos((((first * second).sum(axis=(-1, -2)) - 1) / 2).clip(-1, 1)))


def round_orientation(rotation: FloatArray, max_words: int = 3) -> tuple[Vector, Vector]:
    """Return short finger and palm directions for the right hand's `rotation` [3, 3]."""
    pairs, rotations, word_counts = _build_orientation_table(max_words)
    costs = compute_rotation_angles(rotations, rotation) + _WORD_PENALTY * word_counts
    fingers, palm = pairs[costs.argmin()]
    return to_vector(fingers), to_vector(palm)
