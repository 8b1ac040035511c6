"""Duration planning: the predictors' input features, and sign and transition lengths in frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from signavox.compose.braid.keyframes import (
    IntArray,
    KeyframedSign,
    retime_signs,
    round_preserving_sum,
)
from signavox.compose.braid.postprocessing import compute_min_transition_frames
from signavox.models.braid.config import BraidConfig, DurationConfig
from signavox.models.braid.runner import BraidRunner
from signavox.motion.frame import BODY, FRAME_SIZE, LEFT_HAND, RIGHT_HAND, Frames
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.rotations import FloatArray, compute_norms

_METERS_PER_CENTIMETER = 0.01
_MAGNITUDE_COUNT = 5
# Frames of a pair's window that are reserved for its two signs, which caps the transition length.
_CONTEXT_FRAMES = 6
_MIN_TRANSITION_FRAMES = 2


def count_duration_features(config: DurationConfig) -> int:
    return 4 + 5 * _MAGNITUDE_COUNT + config.pose_features * 5 * FRAME_SIZE


def compute_duration_features(
    signs: Sequence[KeyframedSign], config: DurationConfig, run_ends: IntArray | int = -1
) -> NDArray[np.float32]:
    """Return [K, F] features of each sign and its boundary.

    `run_ends` are the indices of the signs that end a run, whose boundaries have zero motion.
    """
    frames = np.concatenate([sign.frames for sign in signs])
    fingertips = np.concatenate([sign.fingertips for sign in signs])
    lengths = np.array([len(sign.frames) for sign in signs])
    lasts = np.cumsum(lengths) - 1
    firsts = lasts - lengths + 1
    next_firsts, next_lasts = np.append(firsts[1:], 0), np.append(lasts[1:], 0)
    next_firsts[run_ends] = next_lasts[run_ends] = lasts[run_ends]
    # The boundary context is the `boundary_frames` frames on each side of the transition.
    context_firsts = np.maximum(lasts - config.boundary_frames + 1, firsts)
    context_lasts = np.minimum(next_firsts + config.boundary_frames - 1, next_lasts)
    steps = np.arange(lasts[-1])
    starts = np.concatenate([firsts, context_firsts, lasts, next_firsts, steps])
    ends = np.concatenate([lasts, lasts, next_firsts, context_lasts, steps + 1])
    deltas = (
        track.take(ends, axis=0) - track.take(starts, axis=0) for track in (fingertips, frames)
    )
    intervals, step_magnitudes = np.split(_compute_magnitudes(*deltas), [4 * len(signs)])
    path_lengths = np.cumulative_sum(step_magnitudes, axis=0, include_initial=True)
    magnitudes = [path_lengths[lasts] - path_lengths[firsts], *intervals.reshape(4, len(signs), -1)]
    counts = [(len(sign.frames), sign.min_frames, len(sign.keyframes)) for sign in signs]
    is_last = (next_firsts == lasts)[:, None]
    features = [np.log(counts), is_last, np.log1p(np.hstack(magnitudes).clip(0))]
    if config.pose_features:
        features.append(np.array([sign.frames.mean(axis=0) for sign in signs]))
        features.append(np.array([sign.frames.std(axis=0) for sign in signs]))
        for spans in (np.c_[context_firsts, lasts], np.c_[next_firsts, context_lasts]):
            features.append(np.array([frames[first : last + 1].mean(0) for first, last in spans]))
        features.append(frames[next_firsts] - frames[lasts])
    return np.concatenate(features, axis=1, dtype=np.float32)


def _compute_magnitudes(fingertip_deltas: FloatArray, frame_deltas: FloatArray) -> FloatArray:
    """Return [N, 5]: sorted hand displacements, sorted finger rotations, and the body rotation."""
    hand_meters = compute_norms(fingertip_deltas).reshape(-1, 2, 5).sum(axis=-1) / 5
    displacements = np.sort(hand_meters / _METERS_PER_CENTIMETER)
    norms = [compute_norms(frame_deltas[:, part]) for part in (LEFT_HAND, RIGHT_HAND, BODY)]
    rotations = 10 * np.stack(norms, axis=1, dtype=np.float64)
    return np.hstack([displacements, np.sort(rotations[:, :2]), rotations[:, 2:]])


@dataclass(frozen=True)
class DurationPlan:
    lengths: IntArray  # [K]
    transition_lengths: IntArray  # [K - 1]

    @cached_property
    def ends(self) -> IntArray:
        return np.cumsum(self.lengths + np.append(0, self.transition_lengths))

    @cached_property
    def starts(self) -> IntArray:
        return self.ends - self.lengths

    def build_draft(self, signs: Sequence[KeyframedSign]) -> Frames:
        """Retime `signs` to `lengths`, and join them with minimum-jerk transitions."""
        segments = retime_signs(signs, self.lengths)
        return concatenate_with_transitions(segments, self.transition_lengths.tolist())[0]


@dataclass(frozen=True)
class SignRun:
    """Consecutive signs with no pause, and the indices of those that start a clause."""

    signs: Sequence[KeyframedSign]
    clause_starts: Sequence[int] = ()


def split_into_chunks(
    sign_count: int, max_signs: int, clause_starts: Sequence[int] = ()
) -> list[slice]:
    """Return slices of at most `max_signs`. They overlap by one sign, to cover every transition."""
    chunks, start = [], 0
    while sign_count - start > max_signs:
        candidates = [i for i in clause_starts if start + max_signs // 2 <= i < start + max_signs]
        overlap_index = max(candidates, default=start + max_signs - 1)
        chunks.append(slice(start, overlap_index + 1))
        start = overlap_index
    return [*chunks, slice(start, sign_count)]


def pad_batch(rows: Sequence[FloatArray]) -> FloatArray:
    """Stack arrays [K, ...] of varying K into one zero-padded batch."""
    batch = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), np.float32)
    for padded_row, row in zip(batch, rows, strict=True):
        padded_row[: len(row)] = row
    return batch


def get_sign_lengths(signs: Sequence[KeyframedSign]) -> FloatArray:
    return np.array([len(sign.frames) for sign in signs], np.float32)


class DurationPlanner:
    """Plans each of `runs` as a sentence, or as pairs of adjacent signs."""

    def __init__(
        self,
        runs: Sequence[SignRun],
        config: BraidConfig,
        joint_speeds: FloatArray,
        run_network: BraidRunner,
    ) -> None:
        self._runs, self._config, self._run_network = runs, config, run_network
        options, signs = config.durations, [sign for run in runs for sign in run.signs]
        self._offsets = list(accumulate((len(run.signs) for run in runs), initial=0))
        run_ends = np.array(self._offsets[1:]) - 1
        self._inputs = compute_duration_features(signs, options, run_ends), get_sign_lengths(signs)
        self._limits = np.array([_get_length_limits(sign, options) for sign in signs]).T
        self._min_transitions = np.zeros(len(signs) - 1, np.intp)
        if options.own_transitions:
            min_lengths = compute_min_transition_frames([s.frames for s in signs], joint_speeds)
            self._min_transitions = min_lengths.clip(_MIN_TRANSITION_FRAMES)

    def plan_runs(self) -> list[DurationPlan]:
        max_signs = self._config.durations.max_glosses
        chunks = [
            slice(offset + chunk.start, offset + chunk.stop)
            for run, offset in zip(self._runs, self._offsets, strict=False)
            for chunk in split_into_chunks(len(run.signs), max_signs, run.clause_starts)
        ]
        batch = [pad_batch([array[chunk] for chunk in chunks]) for array in self._inputs]
        durations = np.zeros((self._offsets[-1], 2))
        for chunk, output in zip(chunks, self._run_network("sentence", batch)[0], strict=True):
            durations[chunk] = output[: chunk.stop - chunk.start]
        plans = []
        for start, end in pairwise(self._offsets):
            lengths, transitions = _round_durations(
                durations[start:end], self._limits[:, start:end]
            )
            transitions = transitions.clip(self._min_transitions[start : end - 1])
            plans.append(DurationPlan(lengths, transitions))
        return plans

    def plan_pairs(self) -> list[DurationPlan]:
        firsts = [i for start, end in pairwise(self._offsets) for i in range(start, end - 1)]
        if not firsts:
            return []
        pairs = np.add.outer(firsts, range(2))
        durations = self._run_network("pair", [array[pairs] for array in self._inputs])[0]
        lengths, transitions = _round_durations(durations, self._limits[:, pairs])
        max_transition = self._config.denoiser.window - _CONTEXT_FRAMES
        transitions = transitions.clip(self._min_transitions[firsts, None], max_transition)
        return list(map(DurationPlan, lengths, transitions, strict=True))


def _get_length_limits(sign: KeyframedSign, config: DurationConfig) -> tuple[int, int]:
    max_length = len(sign.frames) if config.keep_key_poses else np.iinfo(np.intp).max
    return max(sign.min_frames, config.min_frames), max_length


def _round_durations(durations: FloatArray, limits: IntArray) -> tuple[IntArray, IntArray]:
    """Convert `durations` [..., K, 2] to sign lengths [..., K] and transition lengths [..., K - 1].

    `limits` [2, ..., K] are the signs' minimum lengths, which take priority, and maximum lengths.
    """
    counts = round_preserving_sum(durations.reshape(*durations.shape[:-2], 2 * limits.shape[-1]))
    return np.maximum(np.minimum(counts[..., ::2], limits[1]), limits[0]), counts[..., 1:-1:2]
