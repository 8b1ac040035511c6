"""Stroke trimming by posture and motion energy (appendix E of the paper), and stance correction."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from signavox.motion.arm_ik import ARM_JOINTS
from signavox.motion.frame import FPS, HAND_COLUMNS, Frames, get_joint_columns, unwrap_frames
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, Side
from signavox_training.data.recordings.hand_motion import (
    HANGING_WRIST_HEIGHT,
    RAISED_WRIST_HEIGHT,
    TORSO_METERS,
    HandMotion,
    find_true_spans,
)

MIN_STROKE_FRAMES = 8
# Preparation ends when the vertical speed (m/s) over the lookahead window falls below this.
_MIN_PREPARATION_SPEED, _LOOKAHEAD_SECONDS = 0.15, 0.13
_MIN_ACTIVE_SECONDS = 0.45
# In torso lengths: a clip starts or ends at rest if the wrist is this low and this far off peak.
_MAX_REST_HEIGHT, _MIN_HEIGHT_GAIN = -0.5, 0.15
# Lower than the wrist drops between the parts of one sign, in torso lengths.
_LOWERED_WRIST_HEIGHT = -0.78
_ACCELERATION_WEIGHT = 0.5
_ENERGY_QUANTILES, _ACTIVE_ENERGY_FRACTION = (0.05, 0.95), 0.1
# The energy at 8 mm per frame. Without this cap, fast preparation makes a slow sign a hold.
_MAX_ENERGY_THRESHOLD = 0.008**2 / 3
_MIN_CONSECUTIVE_FRAMES, _MARGIN_FRAMES, _MIN_TRIM_FRAMES = 3, 3, 5
_LEGS = [side.get_joint_index(name) for side in Side for name in ("hip", "knee", "ankle", "foot")]
_LEFT_ARM = [Side.LEFT.get_joint_index(name) for name in ARM_JOINTS]
_SPINE = [JOINT_INDEX[name] for name in ("spine1", "spine2", "spine3")]


def find_active_span(heights: FloatArray, is_raised: NDArray[np.bool_], fps: float) -> slice:
    """Return the frames between preparation and retraction, from hand `heights` [T] in meters.

    The span lies between the first and last frame of `is_raised`, which must not be all False.
    """
    first, last = np.flatnonzero(is_raised)[[0, -1]].tolist()
    heights = heights[first : last + 1]
    length, median_height = len(heights), np.median(heights)
    lookahead = np.minimum(np.arange(length) + max(round(_LOOKAHEAD_SECONDS * fps), 1), length - 1)

    def count_rising_frames(series: FloatArray) -> int:
        is_level = series[lookahead] - series < _MIN_PREPARATION_SPEED * _LOOKAHEAD_SECONDS
        # A pause below this height is still part of the preparation.
        min_height = max(median_height - 0.15, min(series[0] + 0.04, median_height))
        return int(np.argmax(is_level & (series >= min_height)))

    start, stop = count_rising_frames(heights), length - count_rising_frames(heights[::-1])
    # A sign that rises or falls throughout is continuous with its preparation or retraction.
    padding = max(round(_MIN_ACTIVE_SECONDS * fps) - (stop - start), 0)
    start, stop = max(start - padding // 3, 0), min(stop + padding - padding // 3, length)
    return slice(first + start, first + stop)


def find_stroke(hands: HandMotion) -> slice:
    """Return the frames between preparation and retraction, without long holds at either end."""
    frame_count = len(hands.points)
    span = slice(0, frame_count)
    for trim_span in (_trim_repetitions, _trim_rest_transitions, _trim_undetected, _trim_holds):
        start, stop = trim_span(hands[span])
        padding = max(MIN_STROKE_FRAMES - (stop - start), 0)
        length = min(stop - start + padding, frame_count)
        start = min(max(span.start + start - padding // 2, 0), frame_count - length)
        span = slice(start, start + length)
    return span


def find_hold_frame(hands: HandMotion, stroke_span: slice, side: Side) -> slice:
    """Return the keyframe of a static letter: slow, central and before the hand starts to drop."""
    heights = hands.heights[stroke_span, side]
    height_drop = np.maximum(np.median(heights) - heights, 0)
    center_distance = np.abs(np.linspace(-1, 1, len(heights)))
    costs = hands.compute_speeds()[stroke_span, side] + 0.05 * height_drop + 0.004 * center_distance
    index = stroke_span.start + int((costs + ~hands.detected[stroke_span, side]).argmin())
    return slice(index, index + 1)


def _trim_repetitions(hands: HandMotion) -> tuple[int, int]:
    """Keep one rest-to-rest segment, if the signer repeats the sign or reaches for the camera."""
    heights = hands.heights.max(axis=1)
    spans = find_true_spans(heights > _LOWERED_WRIST_HEIGHT)
    is_signing = hands.detected & (hands.heights > RAISED_WRIST_HEIGHT)
    signing_counts = [is_signing[span].sum() for span in spans]
    if not any(signing_counts):
        return 0, len(heights)
    minima = [a.stop + int(heights[a.stop : b.start].argmin()) for a, b in pairwise(spans)]
    boundaries, index = [0, *minima, len(heights) - 1], int(np.argmax(signing_counts))
    return boundaries[index], boundaries[index + 1] + 1


def _trim_rest_transitions(hands: HandMotion) -> tuple[int, int]:
    """Apply `find_active_span`, with a one-frame margin, at each end that is at rest."""
    heights = hands.heights.max(axis=1)
    # Signs at waist level never reach RAISED_WRIST_HEIGHT, so the threshold follows the range.
    low, high = heights.min() + np.array([0.3, 0.6]) * np.ptp(heights)
    is_raised = heights >= np.clip(RAISED_WRIST_HEIGHT, low, high)
    span = find_active_span(heights * TORSO_METERS, is_raised, FPS)
    is_resting = heights <= min(_MAX_REST_HEIGHT, float(heights.max()) - _MIN_HEIGHT_GAIN)
    start = max(span.start - 1, 0) if is_resting[0] else 0
    return start, min(span.stop + 1, len(heights)) if is_resting[-1] else len(heights)


def _trim_undetected(hands: HandMotion) -> tuple[int, int]:
    """Remove leading and trailing frames in which no raised hand is detected."""
    indices = np.flatnonzero((hands.detected & (hands.heights > HANGING_WRIST_HEIGHT)).any(axis=1))
    if len(indices) < MIN_STROKE_FRAMES:
        return 0, len(hands.points)
    return max(int(indices[0]) - _MARGIN_FRAMES, 0), min(int(indices[-1]) + 2, len(hands.points))


def _trim_holds(hands: HandMotion) -> tuple[int, int]:
    """Remove leading and trailing frames of low motion energy (Eq. 8 to 11)."""
    length = len(hands.points)
    if length <= MIN_STROKE_FRAMES:
        return 0, length
    velocity = np.gradient(hands.points.reshape(length, 2, -1), axis=0)
    acceleration = np.gradient(velocity, axis=0)
    hand_energy = (velocity**2 + _ACCELERATION_WEIGHT * acceleration**2).mean(axis=2)
    # A rarely detected hand is mostly imputed, so its energy is excluded.
    detection_rates = hands.detected.mean(axis=0)
    energy = hand_energy @ (detection_rates >= 0.3 * detection_rates.max())
    low, high = np.quantile(energy, _ENERGY_QUANTILES)
    is_active = energy - low >= min(_ACTIVE_ENERGY_FRACTION * (high - low), _MAX_ENERGY_THRESHOLD)
    run_starts = np.flatnonzero(sliding_window_view(is_active, _MIN_CONSECUTIVE_FRAMES).all(axis=1))
    if not len(run_starts):
        return 0, length
    start = int(run_starts[0]) - _MARGIN_FRAMES
    stop = int(run_starts[-1]) + _MIN_CONSECUTIVE_FRAMES + _MARGIN_FRAMES
    start = start if start > _MIN_TRIM_FRAMES else 0
    return start, stop if length - stop > _MIN_TRIM_FRAMES else length


def normalize_stance(stroke_frames: Frames, left_is_idle: bool) -> Frames:
    """Match the written signs' stance: legs and an idle arm at rest, and no median torso lean.

    The arms and the head are descendants of the chest joint, so their contacts are preserved.
    """
    frames, rest_pose = unwrap_frames(stroke_frames), rest_frame()
    rest_columns = [get_joint_columns(joint) for joint in _LEGS]
    if left_is_idle:
        rest_columns += [HAND_COLUMNS[Side.LEFT], *map(get_joint_columns, _LEFT_ARM)]
    for columns in rest_columns:
        frames[:, columns] = rest_pose[columns]
    for columns in map(get_joint_columns, _SPINE):
        frames[:, columns] -= np.median(frames[:, columns], axis=0)
    return frames
