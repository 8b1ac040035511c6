"""Keyframe-preserving retiming of signs.

Uniform resampling skips contacts and aliases repetitions. Here each hold and turning point is
sampled exactly, and each segment between two keyframes keeps a minimum number of steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.sign import Sign
from signavox.motion.frame import Frames
from signavox.motion.interpolation import sample_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray, compute_dot_product, compute_norms

type IntArray = NDArray[np.intp]

# Fluent signers use as few as 4 frames, but an avatar's sign is then illegible between transitions.
MIN_LEGIBLE_FRAMES = 6
# A keyframe's speed is below the peaks on both sides by this ratio and this many meters per frame.
_MAX_SPEED_RATIO, _MIN_SPEED_DROP, _PEAK_WINDOW_FRAMES = 0.6, 0.004, 4
_MIN_SEGMENT_STEPS = 3
# Limits for one output step: source frames, fingertip distance and change of direction.
_MAX_STEP_FRAMES, _MAX_STEP_METERS, _MAX_STEP_RADIANS = 4.0, 0.15, np.radians(70)
_STATIONARY_STEP_METERS = 0.006

# A recorded pose is a keyframe if it lengthens the hand's path by this much. A tap counts twice.
_MIN_EXCESS_PATH_METERS = 0.03
_SINGLE_FINGER_WEIGHT = 0.5
_RECORDED_STEP_METERS, _MIN_RECORDED_SEGMENT_STEPS = 0.1, 2
# Above a speedup of 4, a sign no longer matches its recording.
_MAX_SPEEDUP = 3.8


@dataclass(frozen=True, eq=False)
class KeyframedSign:
    frames: Frames
    fingertips: FloatArray  # [T, 10, 3]
    keyframes: IntArray  # frame indices to preserve, including the first and the last
    min_segment_steps: IntArray  # minimum steps between consecutive keyframes
    # `retime_signs` caches its results here by length. A sign takes few lengths in any context.
    retimed_frames: dict[int, Frames] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def min_frames(self) -> int:
        return int(self.min_segment_steps.sum()) + 1

    def enforce_min_length(self, length: int) -> KeyframedSign:
        """Return the sign with `min_frames` raised to `length`, capped at its frame count."""
        if length <= self.min_frames:
            return self
        return replace(self, min_segment_steps=self._allocate_steps(length))

    def compute_sample_times(self, length: int) -> FloatArray:
        """Return the fractional source frame indices that resample the sign to `length` frames."""
        if length == len(self.frames):
            return np.arange(length, dtype=np.float64)
        if not self.min_frames <= length < len(self.frames):
            return np.linspace(0, len(self.frames) - 1, length)
        output_keyframes = np.cumulative_sum(self._allocate_steps(length), include_initial=True)
        return np.interp(np.arange(length), output_keyframes, self.keyframes)

    def _allocate_steps(self, length: int) -> IntArray:
        """Return each segment's steps. Extra frames are allocated in proportion to its slack."""
        if length >= len(self.frames):
            return np.diff(self.keyframes)
        if length == self.min_frames:
            return self.min_segment_steps
        slack = np.diff(self.keyframes) - self.min_segment_steps
        extra_steps = round_preserving_sum(slack * (length - self.min_frames) / slack.sum())
        return self.min_segment_steps + extra_steps


def round_preserving_sum(values: FloatArray) -> IntArray:
    """Round by the largest remainder method, which preserves the rounded sum of the last axis."""
    floors = np.floor(values)
    deficit = np.rint(values.sum(-1, keepdims=True)) - floors.sum(-1, keepdims=True)
    ranks = np.argsort(np.argsort(floors - values, kind="stable"), kind="stable")
    return np.asarray(floors + (ranks < deficit), np.intp)


def extract_keyframed_signs(
    signs: Sequence[Frames],
    keep_key_poses: bool = True,
    known_keyframes: Sequence[Sequence[int]] = (),
) -> list[KeyframedSign]:
    """Detect each sign's keyframes, and add its entry of `known_keyframes` to them."""
    ends = np.cumsum([len(frames) for frames in signs])
    tracks = np.split(compute_forward_kinematics(np.concatenate(signs)).fingertips, ends[:-1])
    keyframe_lists = known_keyframes or [()] * len(signs)
    return [
        _build_keyframed_sign(frames, fingertips, keyframes, keep_key_poses)
        for frames, fingertips, keyframes in zip(signs, tracks, keyframe_lists, strict=True)
    ]


def retime_signs(signs: Sequence[KeyframedSign], lengths: IntArray) -> list[Frames]:
    requests = list(zip(signs, lengths.tolist(), strict=True))
    if misses := [(s, n) for s, n in dict.fromkeys(requests) if n not in s.retimed_frames]:
        sources = [sign.frames for sign, _ in misses]
        offsets = accumulate(map(len, sources[:-1]), initial=0)
        times = [
            offset + sign.compute_sample_times(length)
            for offset, (sign, length) in zip(offsets, misses, strict=True)
        ]
        frames = sample_frames(np.concatenate(sources), np.concatenate(times))
        for (sign, length), end in zip(misses, accumulate(map(len, times)), strict=True):
            sign.retimed_frames[length] = frames[end - length : end].copy()
    return [sign.retimed_frames[length] for sign, length in requests]


def find_speed_minima(fingertips: FloatArray) -> IntArray:
    """Return the frame indices of the local speed minima of `fingertips` [T, 10, 3]."""
    speeds = _compute_speeds(fingertips)
    return 2 + np.flatnonzero((speeds[1:-1] < speeds[:-2]) & (speeds[1:-1] <= speeds[2:]))


def _compute_speeds(fingertips: FloatArray) -> FloatArray:
    """Return the [T - 2] maximum speeds by central differences, so a reversal has speed 0."""
    return np.asarray(_compute_distances(fingertips[:-2], fingertips[2:]).max(axis=-1) / 2)


def _compute_distances(start: FloatArray, end: FloatArray) -> FloatArray:
    return compute_norms(end - start)


def _detect_keyframes(fingertips: FloatArray) -> IntArray:
    """Return the speed minima that are prominent enough to be holds or turning points."""
    speeds, minima = _compute_speeds(fingertips), find_speed_minima(fingertips)
    offsets = np.arange(1, _PEAK_WINDOW_FRAMES + 1) * np.array([[-1], [1]])
    peaks = speeds[(minima[:, None, None] - 1 + offsets).clip(0, len(speeds) - 1)].max(2).min(1)
    thresholds = np.minimum(_MAX_SPEED_RATIO * peaks, peaks - _MIN_SPEED_DROP)
    return minima.compress(speeds[minima - 1] < thresholds)


def _build_keyframed_sign(
    frames: Frames, fingertips: FloatArray, known_keyframes: Sequence[int], keep_key_poses: bool
) -> KeyframedSign:
    last = len(frames) - 1
    if not keep_key_poses or len(frames) <= 2:
        return KeyframedSign(frames, fingertips, np.array([0, last]), np.array([min(last, 1)]))
    keyframes = np.array(
        sorted({0, *_detect_keyframes(fingertips).tolist(), *known_keyframes, last})
    )
    velocities = np.diff(fingertips, axis=0)
    speeds = compute_norms(velocities)
    is_moving = np.minimum(speeds[1:], speeds[:-1]) > _STATIONARY_STEP_METERS
    dot_products = compute_dot_product(velocities[1:], velocities[:-1])[..., 0]
    cosines = dot_products / np.maximum(speeds[1:] * speeds[:-1], 1e-12)
    angles = np.zeros_like(speeds)
    angles[1:] = np.arccos(cosines.clip(-1, 1)) * is_moving
    angles[keyframes[:-1]] = 0
    source_steps = np.diff(keyframes)
    lower_bounds = [
        np.full(len(source_steps), _MIN_SEGMENT_STEPS),
        source_steps / _MAX_STEP_FRAMES,
        np.maximum.reduceat(speeds.max(axis=1), keyframes[:-1]) * source_steps / _MAX_STEP_METERS,
        np.add.reduceat(angles, keyframes[:-1]).max(axis=1) / _MAX_STEP_RADIANS,
    ]
    min_steps = np.ceil(np.max(lower_bounds, 0)).astype(np.intp)
    return KeyframedSign(frames, fingertips, keyframes, np.minimum(min_steps, source_steps))


@lru_cache(maxsize=2048)
def retime_recorded_sign(sign: Sign) -> Sign:
    """Shorten a dictionary recording to conversational tempo, preserving its turning points.

    Recordings are much slower than the duration predictors' training data, and their jitter
    causes false speed minima, so the timing is derived from the fingertip path instead.
    """
    fingertips = compute_forward_kinematics(sign.frames).fingertips
    keyframes = _simplify_path(fingertips)
    distances = _compute_distances(fingertips[keyframes[:-1]], fingertips[keyframes[1:]])
    steps = np.rint(_aggregate_distances(distances) / _RECORDED_STEP_METERS)
    min_steps = steps.clip(_MIN_RECORDED_SEGMENT_STEPS, np.diff(keyframes)).astype(np.intp)
    length = max(math.ceil(len(fingertips) / _MAX_SPEEDUP), MIN_LEGIBLE_FRAMES)
    stroke = KeyframedSign(sign.frames, fingertips, keyframes, min_steps).enforce_min_length(length)
    frames = sample_frames(sign.frames, stroke.compute_sample_times(stroke.min_frames))
    return replace(sign, frames=frames, key_frames=(0, *stroke.min_segment_steps.cumsum().tolist()))


def _aggregate_distances(distances: FloatArray) -> FloatArray:
    """Reduce [N, 10] to the larger per-hand mean. A single fingertip is noisy and down-weighted."""
    hand_means = distances.reshape(-1, 2, 5).mean(axis=2).max(axis=1)
    return np.asarray(np.maximum(hand_means, _SINGLE_FINGER_WEIGHT * distances.max(axis=1)))


def _simplify_path(fingertips: FloatArray) -> IntArray:
    """Return keyframe indices by greedily removing the frame with the least excess path."""
    keyframes, excess = np.arange(len(fingertips)), _compute_excess_path(fingertips)
    while len(excess) and excess[index := int(excess.argmin())] < _MIN_EXCESS_PATH_METERS:
        keyframes, first = np.delete(keyframes, index + 1), max(index - 1, 0)
        # Only the values of its two neighbors change.
        neighbor_excess = _compute_excess_path(fingertips[keyframes[first : index + 3]])
        excess = np.concatenate([excess[:first], neighbor_excess, excess[index + 2 :]])
    return keyframes


def _compute_excess_path(path: FloatArray) -> FloatArray:
    """Return the path length, in meters, that removing each interior point would save."""
    steps = _compute_distances(path[:-1], path[1:])
    return _aggregate_distances(steps[:-1] + steps[1:] - _compute_distances(path[:-2], path[2:]))
