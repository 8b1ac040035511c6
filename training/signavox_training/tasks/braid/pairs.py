"""The denoiser's training data: drafts of sign pairs, and their time-aligned ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from signavox.compose.braid.durations import DurationPlan, SignRun
from signavox.compose.braid.keyframes import IntArray, KeyframedSign, extract_keyframed_signs
from signavox.compose.braid.pipeline import BraidPipeline, PairDrafts
from signavox.compose.braid.rotation_deltas import ensure_continuous_rotations
from signavox.models.braid.config import DurationConfig
from signavox.motion.frame import FRAME_SIZE, Frames
from signavox.motion.interpolation import sample_frames
from signavox_training.tasks.braid.dataset import BraidExample, map_frame_times

_MAX_NORMALIZATION_FRAMES = 50_000


@dataclass(frozen=True)
class TrainingPairs:
    """Each pair is cropped to the denoiser's window, since training reads no other frame."""

    drafts: PairDrafts
    targets: Frames  # ground truth, time-aligned with the drafts
    normalization_frames: Frames  # evenly spaced in the uncropped targets

    @classmethod
    def from_examples(cls, examples: Sequence[BraidExample], braid: BraidPipeline) -> Self:
        config = braid.config.durations
        # Planning first gives the arrays' sizes. Concatenation would double the peak memory.
        plans = [
            braid.create_planner([SignRun(_extract_signs(e, config))]).plan_pairs()
            for e in examples
        ]
        bounds = _compute_pair_bounds([plan for pair_plans in plans for plan in pair_plans])
        uncropped = PairDrafts(np.empty((0, FRAME_SIZE), np.float32), bounds)
        window_indices = np.unique(
            uncropped.extract_windows(braid.config.denoiser.window).frame_indices
        )
        frame_count = bounds[-1, -1]
        sample_indices = np.arange(0, frame_count, frame_count // _MAX_NORMALIZATION_FRAMES + 1)
        frames, targets, samples = (
            np.empty((len(indices), FRAME_SIZE), np.float32)
            for indices in (window_indices, window_indices, sample_indices)
        )
        offset = 0
        for example, pair_plans in zip(examples, plans, strict=True):
            draft, target = _build_pair_frames(example, pair_plans, config)
            _copy_selected_frames(draft, offset, window_indices, frames)
            _copy_selected_frames(target, offset, window_indices, targets)
            _copy_selected_frames(target, offset, sample_indices, samples)
            offset += len(target)
        # A sign's inner bound is an offset from the crop's start, even if it is outside the crop.
        cropped_bounds = np.searchsorted(window_indices, bounds)
        starts = cropped_bounds[:, :1]
        cropped_bounds[:, 1:3] = bounds[:, 1:3] - window_indices[starts] + starts
        return cls(PairDrafts(frames, cropped_bounds), targets, samples)


def _extract_signs(example: BraidExample, config: DurationConfig) -> Sequence[KeyframedSign]:
    return extract_keyframed_signs(example.clips, config.keep_key_poses)


def _compute_pair_bounds(plans: Sequence[DurationPlan]) -> IntArray:
    """Return the `PairDrafts.bounds` of consecutive pairs with these `plans`."""
    lengths = [(0, plan.lengths[0], plan.transition_lengths[0], plan.lengths[1]) for plan in plans]
    return np.cumsum(lengths).reshape(-1, 4)


def _build_pair_frames(
    example: BraidExample, plans: Sequence[DurationPlan], config: DurationConfig
) -> tuple[Frames, Frames]:
    """Return the concatenated drafts of the pairs in `example`, and their targets."""
    drafts = PairDrafts.from_pairs(list(pairwise(_extract_signs(example, config))), plans)
    pairs = example.split_into_pairs()
    target_plans = [pair.get_target_plan(config.own_transitions) for pair in pairs]
    times = [
        start + map_frame_times(np.arange(plan.ends[-1]), plan, target_plans[index])
        for index, (plan, start) in enumerate(zip(plans, example.plan.starts, strict=False))
    ]
    target = sample_frames(example.frames, np.concatenate(times))
    targets = [
        ensure_continuous_rotations(target[start:end], drafts.frames[start])
        for start, *_, end in drafts.bounds
    ]
    return drafts.frames, np.concatenate(targets)


def _copy_selected_frames(source: Frames, offset: int, indices: IntArray, output: Frames) -> None:
    """Fill each row of `output` whose sorted `indices` are in `source`, which is at `offset`."""
    start, end = np.searchsorted(indices, [offset, offset + len(source)])
    output[start:end] = source[indices[start:end] - offset]
