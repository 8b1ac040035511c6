"""Interpolation of frames with no hand detection, and the blend of their arms to the rest pose."""

import numpy as np

from signavox.motion.hand_model import PALM_AXES, SIDE_REFLECTIONS, HandModel
from signavox.motion.landmarks.hand_fit import NEUTRAL_DIGIT_ANGLES
from signavox.motion.landmarks.normalize import HAND_DTYPE, ObservationRecords, view_as_floats
from signavox.motion.rotations import FloatArray, build_orthonormal_basis

# In a gap shorter than this the hand stays present, regardless of the pose's wrist.
_SHORT_GAP_SECONDS = 0.5
# Ramps over the time to the nearest detection: presence falls from 1 to 0, the hand moves to the
# pose's wrist, and its shape decays to the default.
_HOLD_SECONDS = (0.15, 0.45)
_WRIST_BLEND_SECONDS = 0.15
_SHAPE_DECAY_SECONDS = (1.0, 1.5)
# With no detection, presence rises from 0 to 1 between these wrist heights.
_PRESENCE_HEIGHTS = (-0.36, -0.24)

# The leading floats of a record: points, angles, orientation and log_scale.
_SHAPE_COLUMNS = slice(0, HAND_DTYPE.fields["elbow"][1] // 8)  # type: ignore[index]


def _build_default_hand(side: int) -> ObservationRecords:
    """Return a neutral hand [1] that points forward, palm inward, with its wrist at the origin."""
    hand = np.zeros(1, HAND_DTYPE)
    axes = build_orthonormal_basis(np.array([0.4, 0.4, 1.0]), np.array([1.0, -0.3, 0.0]))
    orientation = axes @ PALM_AXES
    points = HandModel.from_angles(NEUTRAL_DIGIT_ANGLES[None]).landmarks @ orientation.T
    hand["points"], hand["angles"] = (
        (points * SIDE_REFLECTIONS[side])[..., :2],
        NEUTRAL_DIGIT_ANGLES,
    )
    hand["orientation"], hand["log_scale"] = orientation[:, :2], 0.1
    return hand


_DEFAULT_HANDS = [_build_default_hand(side) for side in range(2)]


class HandGapFiller:
    """Streaming gap filler for one hand. Lookahead is limited to the current batch."""

    def __init__(self, side: int, fps: float) -> None:
        self._fps = fps
        self._default_hand = self._last_detection = _DEFAULT_HANDS[side]
        self._last_detection_index = -1e9  # relative to the next input frame
        self._last_wrist = np.array([[0.0, _PRESENCE_HEIGHTS[0]]])

    def fill_gaps(self, hands: ObservationRecords) -> ObservationRecords:
        hands = hands.copy()
        hands["wrist"] = self._forward_fill_wrists(hands["wrist"])
        is_detected = hands["presence"] > 0
        detections = np.concatenate([self._last_detection, hands[is_detected], self._default_hand])
        indices = np.concatenate([[self._last_detection_index], np.flatnonzero(is_detected), [1e9]])
        self._last_detection = detections[-2:-1].copy()
        self._last_detection_index = indices[-2] - len(hands)
        if len(missing := np.flatnonzero(~is_detected)):
            neighbors = np.searchsorted(indices, missing) + np.array([[-1], [0]])
            seconds = np.abs(indices[neighbors] - missing) / self._fps
            hands[missing] = self._interpolate_hands(hands[missing], detections[neighbors], seconds)
        return hands

    def _forward_fill_wrists(self, wrists: FloatArray) -> FloatArray:
        wrists = np.concatenate([self._last_wrist, wrists])
        indices = np.maximum.accumulate(np.arange(len(wrists)) * np.isfinite(wrists[:, 0]))
        self._last_wrist = wrists[indices[-1:]]
        return np.asarray(wrists[indices[1:]])

    def _interpolate_hands(
        self, hands: ObservationRecords, neighbors: ObservationRecords, seconds: FloatArray
    ) -> ObservationRecords:
        """Fill `hands` [N] from the previous and next detections [2, N], `seconds` away."""
        gap_seconds, min_seconds = seconds.sum(axis=0), seconds.min(axis=0)
        is_short_gap = gap_seconds < _SHORT_GAP_SECONDS
        weights = (seconds[::-1] / gap_seconds)[..., None]
        shapes = view_as_floats(hands)[:, _SHAPE_COLUMNS]
        shapes[:] = (weights * view_as_floats(neighbors)[..., _SHAPE_COLUMNS]).sum(axis=0)
        # In a short gap, the neighboring detections are more reliable than the pose's wrist.
        wrist_weight = np.minimum(min_seconds / _WRIST_BLEND_SECONDS, 1)
        wrist_weight *= np.where(is_short_gap, hands["wrist_confidence"], 1)
        wrist_offset = hands["wrist"] - (weights * neighbors["wrist"]).sum(axis=0)
        hands["points"] += (wrist_weight[:, None] * wrist_offset)[:, None]

        default_hands = np.repeat(self._default_hand, len(hands))
        default_hands["points"] += hands["wrist"][:, None]
        decay = np.interp(min_seconds, _SHAPE_DECAY_SECONDS, (0, 1))[:, None]
        shapes += decay * (view_as_floats(default_hands)[:, _SHAPE_COLUMNS] - shapes)

        height_weight = np.interp(hands["wrist"][:, 1], _PRESENCE_HEIGHTS, (0, 1))
        hold_weight = np.interp(min_seconds, _HOLD_SECONDS, (1, 0))
        hands["presence"] = np.maximum(height_weight * hands["wrist_confidence"], hold_weight)
        hands["presence"][is_short_gap] = 1
        return hands
