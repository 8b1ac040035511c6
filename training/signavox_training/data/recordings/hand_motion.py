"""Hand trajectories of a recording, and detection of the dominant and the idle hand."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy  # `scipy.signal` loads lazily: it is slow to import, and only workers use it
from numpy.typing import NDArray
from scipy.ndimage import binary_erosion

from signavox.motion.frame import Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS, Side

# In torso lengths: the lower bound of signing space, and the upper bound of a resting arm, whose
# wrist is at about -1.
RAISED_WRIST_HEIGHT, HANGING_WRIST_HEIGHT = -0.6, -0.85
# The log odds for a one-handed sign, or for a row that sets `hand`.
CERTAIN_LOG_ODDS = 100.0
# Log odds per torso length of height, per unit of log displacement and per meter of finger
# extension: a logistic regression on signs with a base hand, with coefficients scaled by 0.75.
_HEIGHT_WEIGHT, _DISPLACEMENT_WEIGHT, _EXTENSION_WEIGHT = 6.0, 1.4, -20.0
_MAX_BASE_HAND_DISTANCE = 0.15  # meters from the dominant hand
_SMOOTHING_FRAMES, _SMOOTHING_ORDER = 7, 2
_WRISTS = [side.get_joint_index("wrist") for side in Side]
_SHOULDERS = [side.get_joint_index("shoulder") for side in Side]
_CHEST = JOINT_INDEX["spine3"]
TORSO_METERS = float(REST_JOINTS[JOINT_INDEX["neck"], 1] - REST_JOINTS[0, 1])


@dataclass(frozen=True)
class HandMotion:
    """Smoothed trajectories, indexed by Side, relative to the chest to cancel torso lean."""

    points: FloatArray  # [T, 2, 6, 3]: the wrist, then the fingertips
    heights: FloatArray  # [T, 2]: wrist above shoulder, in torso lengths (Eq. 13)
    detected: NDArray[np.bool_]  # [T, 2]: where False, the hand's pose is imputed

    @classmethod
    def from_frames(cls, frames: Frames, detected: NDArray[np.bool_] | None = None) -> Self:
        pose = compute_forward_kinematics(frames)
        fingertips = pose.fingertips.reshape(-1, 2, 5, 3)
        points = np.concatenate([pose.positions[:, _WRISTS, None], fingertips], axis=2)
        points -= pose.positions[:, _CHEST, None, None]
        points = points @ pose.orientations[:, _CHEST, None] + REST_JOINTS[_CHEST]
        if len(points) >= _SMOOTHING_FRAMES:
            points = scipy.signal.savgol_filter(points, _SMOOTHING_FRAMES, _SMOOTHING_ORDER, axis=0)
        heights = (points[:, :, 0, 1] - REST_JOINTS[_SHOULDERS, 1]) / TORSO_METERS
        return cls(points, heights, np.ones(heights.shape, bool) if detected is None else detected)

    def __getitem__(self, span: slice) -> HandMotion:
        return HandMotion(self.points[span], self.heights[span], self.detected[span])

    def compute_speeds(self) -> FloatArray:
        """Return the mean speed [T, 2] of each hand's points, in meters per frame."""
        velocities = np.diff(self.points, axis=0, prepend=self.points[:1])
        return np.asarray(np.linalg.norm(velocities, axis=-1).mean(axis=-1))


def find_true_spans(mask: NDArray[np.bool_]) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def estimate_left_log_odds(stroke: HandMotion) -> float:
    """Return the log odds, from `stroke` alone, that the left hand is dominant."""
    is_idle = [is_hand_idle(stroke, side) for side in Side]
    if is_idle[Side.LEFT] != is_idle[Side.RIGHT]:
        return -CERTAIN_LOG_ODDS if is_idle[Side.LEFT] else CERTAIN_LOG_ODDS
    return _score_dominance(stroke, Side.LEFT) - _score_dominance(stroke, Side.RIGHT)


def is_hand_idle(stroke: HandMotion, side: Side) -> bool:
    """Return whether the hand on `side` rests, in the lap or at the side, throughout `stroke`."""
    height = float(np.quantile(stroke.heights[:, side], 0.8))
    if not HANGING_WRIST_HEIGHT <= height <= RAISED_WRIST_HEIGHT:
        return height < HANGING_WRIST_HEIGHT
    distances = np.linalg.norm(stroke.points[:, 0, :, None] - stroke.points[:, 1, None], axis=-1)
    is_undetected = stroke.detected[:, side].mean() < 0.2
    is_distant = np.quantile(distances.min(axis=(1, 2)), 0.25) > _MAX_BASE_HAND_DISTANCE
    is_lower = np.quantile(stroke.heights[:, side.opposite], 0.8) > height + 0.1
    return bool(is_undetected or (is_distant and is_lower))


def _score_dominance(stroke: HandMotion, side: Side) -> float:
    """Return a score that rises with height and displacement, and falls for a flat base hand."""
    points = stroke.points[:, side]
    # Downweight imputed frames, which drift, and the stroke's ends, where both hands may move.
    is_reliable = binary_erosion(stroke.detected[:, side], border_value=1)
    weights = np.hanning(len(points) + 2)[1:-1] * (is_reliable + 0.02)
    average_frames = partial(np.average, axis=0, weights=weights)
    # Monocular depth is unreliable, so only X and Y are used.
    deviations = points[..., :2] - average_frames(points[..., :2])
    displacement = np.sqrt(average_frames((deviations**2).sum(axis=-1).mean(axis=-1)))
    min_extension = np.linalg.norm(points[:, 1:5] - points[:, :1], axis=-1).min(axis=-1)
    return float(
        _HEIGHT_WEIGHT * np.quantile(stroke.heights[:, side], 0.9)
        + _DISPLACEMENT_WEIGHT * np.log(displacement + 0.01)
        + _EXTENSION_WEIGHT * average_frames(min_extension)
    )
