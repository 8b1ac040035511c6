"""How far the fingertips move between consecutive signs, which sets a transition's length."""

from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.sign import Sign
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray

# Piecewise-linear map from maximum fingertip displacement to transition length.
_DISPLACEMENT_METERS, _TRANSITION_FRAMES = (0.0, 0.1, 0.4, 0.9), (2, 3, 6, 10)
# The fingertips [2, 10, 3] of a sign's first and last frame. An entry lives as long as its `Sign`.
_EDGE_CACHE = WeakKeyDictionary[Sign, FloatArray]()


@cache
def _get_rest_fingertips() -> FloatArray:
    return compute_forward_kinematics(rest_frame()[None], np.float32).fingertips


def compute_displacements(signs: Sequence[Sign]) -> FloatArray:
    """Return the maximum fingertip displacement, in meters, of each of the K + 1 transitions.

    The first starts in the rest pose, and the last ends in it.
    """
    if cache_misses := [sign for sign in signs if sign not in _EDGE_CACHE]:
        poses = np.array([(sign.frames[0], sign.frames[-1]) for sign in cache_misses])
        fingertips = compute_forward_kinematics(poses, np.float32).fingertips
        _EDGE_CACHE.update(zip(cache_misses, map(np.copy, fingertips), strict=True))
    rest = _get_rest_fingertips()
    edges = np.concatenate([rest, *(_EDGE_CACHE[sign] for sign in signs), rest])
    return np.asarray(np.sqrt(((edges[1::2] - edges[::2]) ** 2).sum(axis=-1).max(axis=-1)))


def compute_transition_lengths(displacements: FloatArray) -> NDArray[np.intp]:
    lengths = np.interp(displacements, _DISPLACEMENT_METERS, _TRANSITION_FRAMES)
    return lengths.round().astype(np.intp)
