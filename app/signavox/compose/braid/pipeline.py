"""BRAID inference (section 3.2): refine each pair of signs, then stitch the pairs into sentences.

A refined pair is stored as deltas from its draft. Only the deltas are crossfaded and resampled, so
a frame that the denoiser does not modify is resampled once, directly from the lexicon.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from signavox.compose.braid import postprocessing, rotation_deltas
from signavox.compose.braid.durations import DurationPlan, DurationPlanner, SignRun
from signavox.compose.braid.keyframes import (
    MIN_LEGIBLE_FRAMES,
    IntArray,
    KeyframedSign,
    extract_keyframed_signs,
    retime_recorded_sign,
)
from signavox.compose.braid.relocation import relocate_signs
from signavox.compose.timeline import (
    compose_with_interpolation,
    find_repeated_positions,
    get_hold_frames,
)
from signavox.lexicon.recorded import RecordedSign
from signavox.lexicon.sign import Sign
from signavox.models.braid.config import BraidConfig
from signavox.models.braid.runner import BraidRunner, create_braid_runner
from signavox.models.bundle import Bundle
from signavox.motion.frame import Frames
from signavox.motion.rotations import FloatArray
from signavox.motion.timeline import Timeline, append_hold

type SignPair = tuple[KeyframedSign, KeyframedSign]

# Ratio of peak speed to mean speed in a minimum-jerk movement.
_MINIMUM_JERK_PEAK_RATIO = 1.875
# ONNX Runtime keeps the memory of its largest batch: 0.3 MB for each pair.
_MAX_BATCH_PAIRS = 32
# The inner key is (hold length, `keep_key_poses`). An entry lives as long as its `Sign`.
_KEYFRAME_CACHE = WeakKeyDictionary[Sign, dict[tuple[int, bool], KeyframedSign]]()


@dataclass(frozen=True)
class PairWindows:
    """Windows of W frames, centered on the boundaries of B pairs."""

    frame_indices: IntArray  # [B, W]: indices into the drafts, clamped to each pair's range
    padding_mask: NDArray[np.bool_]  # [B, W]: false where the index was clamped
    edges: IntArray  # [B, 2]: last frame of the first sign, and first frame of the second

    def build_inpainting_mask(self, radius: IntArray | int) -> NDArray[np.bool_]:
        """Mask the transition and `radius` frames of each sign (Eq. 2 if the transition is 0)."""
        last, first = self.edges.T[..., None]
        radii, indices = np.reshape(radius, (-1, 1)), np.arange(self.frame_indices.shape[1])
        mask = (indices > last - radii) & (indices < np.maximum(first, last + 2) + radii)
        return np.asarray(mask & self.padding_mask)


@dataclass(frozen=True)
class PairDrafts:
    frames: Frames  # all pairs, concatenated
    bounds: IntArray  # [B, 4]: start and end of the first sign, then of the second

    @classmethod
    def from_pairs(cls, pairs: Sequence[SignPair], plans: Sequence[DurationPlan]) -> Self:
        transitions = np.array([(plan.transition_lengths[0], 0) for plan in plans]).ravel()[:-1]
        batch_plan = DurationPlan(np.concatenate([plan.lengths for plan in plans]), transitions)
        frames = batch_plan.build_draft([sign for pair in pairs for sign in pair])
        bounds = np.stack([batch_plan.starts, batch_plan.ends], axis=1).reshape(-1, 4)
        if rotation_deltas.has_wraparound(frames):
            for start, *_, end in bounds:
                frames[start:end] = rotation_deltas.ensure_continuous_rotations(frames[start:end])
        return cls(frames, bounds)

    def extract_windows(
        self, window_frames: int, pair_indices: IntArray | slice = slice(None)
    ) -> PairWindows:
        start, first_end, second_start, end = self.bounds[pair_indices].T[..., None]
        window_start = (first_end + second_start - window_frames) // 2
        indices = window_start + np.arange(window_frames)
        clamped_indices = indices.clip(start, end - 1)
        edges = np.hstack([first_end - 1, second_start]) - window_start
        return PairWindows(clamped_indices, indices == clamped_indices, edges)


class PairDeltas(NamedTuple):
    """Deltas from a pair's draft, split at its predicted boundary."""

    first: Frames
    transition: Frames  # includes one frame of each sign
    second: Frames


@dataclass(frozen=True)
class BraidPipeline:
    config: BraidConfig
    joint_speeds: FloatArray  # [55]: speed limit of each joint, in radians per frame
    run_network: BraidRunner

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self | None:
        if (metadata := bundle.manifest.braid) is None:
            return None
        return cls(metadata.config, np.array(metadata.joint_speeds), create_braid_runner(bundle))

    def create_planner(self, runs: Sequence[SignRun]) -> DurationPlanner:
        return DurationPlanner(runs, self.config, self.joint_speeds, self.run_network)

    def coarticulate_runs(
        self, runs: Sequence[SignRun], seed: int
    ) -> list[tuple[Frames, DurationPlan]]:
        """Return each run's frames and plan. The pairs of all `runs` share inference batches."""
        planner = self.create_planner(runs)
        plans = planner.plan_runs()
        pairs = [pair for run in runs for pair in pairwise(run.signs)]
        deltas = iter(self.refine_pairs(pairs, planner.plan_pairs(), seed))
        return [
            (self.stitch_pairs(run.signs, plan, list(islice(deltas, len(run.signs) - 1))), plan)
            for run, plan in zip(runs, plans, strict=True)
        ]

    def refine_pairs(
        self, pairs: Sequence[SignPair], plans: Sequence[DurationPlan], seed: int
    ) -> list[PairDeltas]:
        """Run DDIM from noise inside the mask, with the draft fixed outside it (appendix F.5)."""
        if not pairs:
            return []
        drafts = PairDrafts.from_pairs(pairs, plans)
        windows = drafts.extract_windows(self.config.denoiser.window)
        draft = drafts.frames[windows.frame_indices]
        mask = windows.build_inpainting_mask(self.config.sampling.radius)
        conditioning = [draft, windows.padding_mask, mask, windows.edges.astype(np.int64)]
        rng, frames = np.random.default_rng(seed), np.empty_like(draft)
        for start in range(0, len(pairs), _MAX_BATCH_PAIRS):
            rows = slice(start, start + _MAX_BATCH_PAIRS)
            state = rng.standard_normal(draft[rows].shape, np.float32)
            for times in pairwise(np.linspace(1, 0, self.config.sampling.steps + 1)):
                inputs = [*(a[rows] for a in conditioning), state, np.array(times, np.float32)]
                frames[rows], state = self.run_network("denoiser", inputs)
        deltas, indices = np.zeros_like(drafts.frames), windows.frame_indices[mask]
        full_deltas = rotation_deltas.compute_frame_deltas(draft[mask], frames[mask])
        deltas[indices] = self.config.sampling.strength * full_deltas
        return [
            PairDeltas(deltas[start:end], deltas[end - 1 : next_start + 1], deltas[next_start:stop])
            for start, end, next_start, stop in drafts.bounds
        ]

    def stitch_pairs(
        self,
        signs: Sequence[KeyframedSign],
        plan: DurationPlan,
        pair_deltas: Sequence[PairDeltas],
        crossfade: bool = True,
    ) -> Frames:
        """Apply `pair_deltas`. Without `crossfade`, a sign switches pairs at its midpoint."""
        draft, starts, ends = plan.build_draft(signs), plan.starts, plan.ends
        frames, deltas = draft.copy(), np.zeros_like(draft)
        for index, pair in enumerate(pair_deltas):
            first, second = (deltas[starts[i] : ends[i]] for i in (index, index + 1))
            # At radius 0, only transitions have deltas.
            if pair.first.any() or pair.second.any():
                is_last = index == len(pair_deltas) - 1
                fade_in = _compute_fade_weights(len(first), crossfade) if index else 1
                fade_out = 1 if is_last else 1 - _compute_fade_weights(len(second), crossfade)
                first += fade_in * _resample_deltas(pair.first, len(first))
                second += fade_out * _resample_deltas(pair.second, len(second))
            transition = _resample_deltas(pair.transition, plan.transition_lengths[index] + 2)
            deltas[ends[index] : starts[index + 1]] = transition[1:-1]
        is_changed = deltas.any(axis=1)
        frames[is_changed] = rotation_deltas.apply_frame_deltas(
            frames[is_changed], deltas[is_changed]
        )
        if self.config.sampling.rigid_signs:
            frames = relocate_signs(draft, frames, plan)
        postprocessing.postprocess_arms(frames, ends[:-1], starts[1:])
        postprocessing.limit_joint_speeds(frames, ends[:-1], starts[1:], self.joint_speeds)
        return frames


def _compute_fade_weights(length: int, crossfade: bool) -> FloatArray:
    """Return [length, 1] weights from 0 to 1: a raised cosine if `crossfade`, otherwise a step."""
    weights: FloatArray = (1 - np.cos(np.linspace(0, np.pi, length)))[:, None] / 2
    return weights if crossfade else weights.round()


def _resample_deltas(deltas: Frames, length: int) -> FloatArray:
    if length == len(deltas):
        return deltas
    times = np.linspace(0, len(deltas) - 1, length)
    indices = times.astype(np.intp)
    start, end = deltas[indices], deltas[np.minimum(indices + 1, len(deltas) - 1)]
    return np.asarray(start + (times - indices)[:, None] * (end - start))


def compose_with_braid(
    braid: BraidPipeline,
    signs: Sequence[Sign],
    has_pause: Sequence[bool],
    starts_clause: Sequence[bool],
    seed: int,
) -> Timeline:
    """Coarticulate each run of `signs`, then join the runs with `compose_with_interpolation`."""
    if len(signs) == 1:
        # A single sign has no coarticulation context, and is expected in its citation form.
        return compose_with_interpolation(signs, has_pause)
    signs = [
        retime_recorded_sign(s) if isinstance(s, RecordedSign) and s.source == "lexicon" else s
        for s in signs
    ]
    ends_run = np.array(has_pause) | np.append(find_repeated_positions(signs), True)
    spans = [slice(*span) for span in pairwise([0, *(np.flatnonzero(ends_run) + 1).tolist()])]
    # `compose_with_interpolation` adds the hold at the end of each run.
    holds = np.where(ends_run, 0, [get_hold_frames(sign, False) for sign in signs])
    strokes = _get_keyframed_signs(signs, holds.tolist(), braid.config.durations.keep_key_poses)
    runs = [SignRun(strokes[span], np.flatnonzero(starts_clause[span]).tolist()) for span in spans]
    run_frames, plans = zip(*braid.coarticulate_runs(runs, seed), strict=True)

    last_indices = np.flatnonzero(ends_run).tolist()
    timeline = compose_with_interpolation(
        [replace(signs[i], frames=run) for i, run in zip(last_indices, run_frames, strict=True)],
        [has_pause[index] for index in last_indices],
        partial(
            postprocessing.compute_min_transition_frames,
            joint_speeds=braid.joint_speeds,
            peak_ratio=_MINIMUM_JERK_PEAK_RATIO,
        ),
    )
    offsets = timeline.starts.repeat([len(run.signs) for run in runs])
    starts = offsets + np.concatenate([plan.starts for plan in plans])
    hold_ends = offsets + np.concatenate([plan.ends for plan in plans])
    ends = hold_ends - holds
    hold_ends[ends_run] = timeline.hold_ends
    return Timeline(timeline.frames, starts, ends, hold_ends)


def _get_keyframed_signs(
    signs: Sequence[Sign], holds: Sequence[int], keep_key_poses: bool
) -> list[KeyframedSign]:
    """Return cached keyframed signs. All cache misses are computed in one batch."""
    requests = list(zip(signs, holds, strict=True))
    cache_misses = [
        (sign, hold)
        for sign, hold in dict.fromkeys(requests)
        if (hold, keep_key_poses) not in _KEYFRAME_CACHE.setdefault(sign, {})
    ]
    if cache_misses:
        segments = [append_hold(sign.frames, hold) for sign, hold in cache_misses]
        keyframes = [sign.key_frames for sign, _ in cache_misses]
        strokes = extract_keyframed_signs(segments, keep_key_poses, keyframes)
        for (sign, hold), stroke in zip(cache_misses, strokes, strict=True):
            # Letters, digits and retimed recordings are already at their minimum legible length.
            is_minimal = sign.source != "lexicon" or isinstance(sign, RecordedSign)
            min_length = len(stroke.frames) if is_minimal else MIN_LEGIBLE_FRAMES
            # A cached view would retain the fingertip array of the whole batch.
            stroke = replace(stroke, fingertips=stroke.fingertips.copy())
            _KEYFRAME_CACHE[sign][hold, keep_key_poses] = stroke.enforce_min_length(min_length)
    return [_KEYFRAME_CACHE[sign][hold, keep_key_poses] for sign, hold in requests]
