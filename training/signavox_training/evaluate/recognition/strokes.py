"""Locates the stroke of an isolated sign, and each hand's role in it."""

from dataclasses import dataclass

import numpy as np

from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.evaluate.recognition import geometry
from signavox_training.evaluate.recognition.clips import LandmarkClip

# In shoulder widths above the shoulders. A lower hand is at rest.
_MIN_RAISED_HEIGHT = -1.1
# A hand rises to the stroke, and falls from it, faster than this, in shoulder widths per second.
_MIN_PREPARATION_SPEED = 1.5
# Bounds the trimming at each end, since a stroke can also start upward or end downward.
_MAX_PREPARATION_SECONDS, _MAX_PREPARATION_FRACTION = 0.25, 0.25
# The weight of a hand's mean height, against its speed, as evidence of dominance.
_HEIGHT_WEIGHT = 2


@dataclass(frozen=True)
class Stroke:
    start: int
    end: int
    dominant_side: Side
    # The fraction of the stroke's frames in which the non-dominant hand is raised.
    non_dominant_fraction: float

    @property
    def non_dominant_side(self) -> Side:
        return Side(1 - self.dominant_side)

    @property
    def is_one_handed(self) -> bool:
        return self.non_dominant_fraction < 0.2

    @property
    def is_two_handed(self) -> bool:
        return self.non_dominant_fraction > 0.5


def find_stroke(clip: LandmarkClip) -> Stroke:
    """The stroke is the whole clip if no hand is ever raised."""
    landmarks = geometry.center_clip(clip).landmarks
    hands = layout.split_landmarks(landmarks)[1][..., :2]
    hands = (hands - geometry.SHOULDER_CENTER) / geometry.SHOULDER_WIDTH
    heights = (-hands[..., 1].mean(axis=-1) - _MIN_RAISED_HEIGHT).clip(0)
    heights *= layout.hands_seen(landmarks)
    if not len(raised_indices := np.flatnonzero(heights.any(axis=1))):
        return Stroke(0, len(landmarks), Side.RIGHT, 0)
    top_heights = heights[raised_indices].max(axis=1)
    seconds = raised_indices / clip.fps
    start = int(raised_indices[_count_preparation_frames(top_heights, seconds)])
    end = int(raised_indices[-1 - _count_preparation_frames(top_heights[::-1], -seconds[::-1])]) + 1
    hands, heights = hands[start:end], heights[start:end]
    is_raised = heights > 0
    steps = np.linalg.norm(np.diff(hands, axis=0), axis=-1).mean(axis=-1)
    speeds = (steps * (is_raised[1:] & is_raised[:-1])).sum(axis=0) * clip.fps / len(hands)
    dominant_side = Side(int(np.argmax(speeds + _HEIGHT_WEIGHT * heights.mean(axis=0))))
    return Stroke(start, end, dominant_side, float(is_raised[:, 1 - dominant_side].mean()))


def _count_preparation_frames(heights: FloatArray, seconds: FloatArray) -> int:
    """Return the number of leading `heights`, sampled at `seconds`, that are still rising."""
    elapsed = seconds[1:] - seconds[0]
    max_seconds = min(_MAX_PREPARATION_SECONDS, _MAX_PREPARATION_FRACTION * np.ptp(seconds))
    is_rising = np.diff(heights) / np.diff(seconds) > _MIN_PREPARATION_SPEED
    return int(np.cumprod(is_rising & (elapsed <= max_seconds)).sum())
