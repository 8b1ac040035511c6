"""Nearest-template recognition in 2D, for both raw landmarks and fitted frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signavox.motion.dtw import compute_template_costs
from signavox.motion.landmarks import layout, reference_body
from signavox.motion.landmarks.normalize import measure_shoulder_widths, normalize_landmarks
from signavox.motion.rotations import FloatArray
from signavox_training.lexicon_check.landmark_track import compute_hand_landmarks

_KEYFRAME_COUNT = 6
# The position difference, in meters, that costs as much as a shape difference of one hand size.
_POSITION_SCALE = 0.2
_NON_DOMINANT_WEIGHT = 0.6
# A hand's weight ramps from 0 at hip height to 1 at stomach height.
_ACTIVE_HEIGHTS = (-0.36, -0.24)


def extract_detected_points(landmarks: FloatArray, aspect: float) -> tuple[FloatArray, FloatArray]:
    """Return the shoulder-aligned face [T, 7, 2] and hands [T, 2, 21, 2], NaN where undetected."""
    widths = measure_shoulder_widths(landmarks, aspect)
    has_pose = np.isfinite(widths)
    median_width = np.median(widths[has_pose]) if has_pose.any() else 1.0
    detected = layout.hands_seen(landmarks) & has_pose[:, None]
    pose, hands = normalize_landmarks(landmarks, aspect, np.full(len(landmarks), median_width))
    return pose[:, layout.FACE, :2], np.where(detected[..., None, None], hands[..., :2], np.nan)


def project_front_view(frames: FloatArray) -> FloatArray:
    """Return the orthographic frontal projection [T, 2, 21, 2] of the hand joints."""
    return compute_hand_landmarks(frames)[..., :2]


def compute_hand_activity(hands: FloatArray) -> FloatArray:
    """Return each hand's weight [T, 2], from 0 at rest to 1 when raised."""
    return np.asarray(np.nan_to_num(np.interp(hands[..., 1].mean(axis=2), _ACTIVE_HEIGHTS, (0, 1))))


def trim_to_stroke(hands: FloatArray) -> FloatArray:
    """Return the middle half of the more active hand's raised frames, mirrored to right-handed.

    As keyframe templates, these are more accurate than the frames of `find_active_span`.
    """
    left, right = np.nan_to_num(hands[..., 1].mean(axis=2) - _ACTIVE_HEIGHTS[0]).clip(0).sum(axis=0)
    hands = _mirror_hands(hands) if left > 1.2 * right else hands
    hands = hands[compute_hand_activity(hands)[:, 1] > 0.5]
    return hands[len(hands) // 4 : len(hands) - len(hands) // 4]


def _mirror_hands(hands: FloatArray) -> FloatArray:
    return np.asarray(hands[:, ::-1] * (-1, 1))


def _extract_features(hands: FloatArray) -> NDArray[np.float32]:
    """Return features [T, F]: each hand's position, and its shape normalized to unit size."""
    centers = hands.mean(axis=2)
    shapes = (hands - centers[:, :, None]).reshape(len(hands), 2, -1)
    shapes /= np.linalg.norm(shapes, axis=-1, keepdims=True) + 1e-9
    positions = (centers - reference_body.ORIGIN[:2]) / _POSITION_SCALE
    features = np.nan_to_num(np.concatenate([positions, shapes], axis=-1))
    features *= (compute_hand_activity(hands) * (_NON_DOMINANT_WEIGHT, 1))[..., None]
    return np.asarray(features.reshape(len(hands), -1), np.float32)


class TemplateMatcher2D:
    """Subsequence DTW against the keyframes of right-handed strokes, each [T, 2, 21, 2]."""

    def __init__(self, strokes: Sequence[FloatArray]) -> None:
        keyframes = [
            stroke[np.linspace(0, len(stroke) - 1, _KEYFRAME_COUNT).round().astype(int)]
            for stroke in strokes
        ]
        self._templates = np.stack([_extract_features(hands) for hands in keyframes], axis=1)

    def compute_costs(self, hands: FloatArray) -> FloatArray:
        """Return each template's minimum cost over `hands` and its mirror."""
        queries = map(_extract_features, (hands, _mirror_hands(hands)))
        costs = [compute_template_costs(self._templates, query) for query in queries]
        return np.asarray(np.min(costs, axis=0))
