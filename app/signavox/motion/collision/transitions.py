"""Collision removal in a timeline. A transition is lengthened if a hand needs a wide detour."""

from dataclasses import replace

import numpy as np

from signavox.motion.collision.shapes import IndexArray
from signavox.motion.collision.solver import CLIP_TOLERANCE_METERS, FrameMask, resolve_collisions
from signavox.motion.frame import Frames
from signavox.motion.interpolation import compute_minimum_jerk_profile, sample_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.timeline import Timeline

# A correction that displaces a hand further in a transition's first or last frame is a jump.
_MAX_EDGE_DISPLACEMENT_METERS = 0.022
# Such a transition gains one frame for each multiple of this in its largest displacement.
_DETOUR_METERS_PER_FRAME = 0.05
_MAX_RETIMING_COUNT = 3


def resolve_timeline_collisions(timeline: Timeline, is_verified: FrameMask) -> Timeline:
    """Curve the transitions around obstacles. A stroke changes only if it collides itself.

    Frames with `is_verified` are neither tested nor changed. `timeline.frames` is modified in
    place, and the result is `timeline` itself unless a transition was lengthened.
    """
    for retiming_count in range(_MAX_RETIMING_COUNT + 1):
        is_pinned = timeline.compute_pinned_mask()
        displacements = resolve_collisions(
            timeline.frames, CLIP_TOLERANCE_METERS, is_pinned, is_verified
        )
        if displacements.max() <= _MAX_EDGE_DISPLACEMENT_METERS:
            break
        sources, targets = timeline.get_transition_edges()
        edge_displacements = np.maximum(displacements[sources + 1], displacements[targets - 1])
        has_jump = (edge_displacements > _MAX_EDGE_DISPLACEMENT_METERS) & (targets > sources + 1)
        if not has_jump.any() or retiming_count == _MAX_RETIMING_COUNT:
            break
        detours = np.maximum.reduceat(displacements * ~is_pinned, sources)
        timeline, is_verified = _lengthen_transitions(
            timeline, sources[has_jump], targets[has_jump], detours[has_jump]
        )
    return timeline


def _lengthen_transitions(
    timeline: Timeline, sources: IndexArray, targets: IndexArray, detours: FloatArray
) -> tuple[Timeline, FrameMask]:
    """Return the retimed timeline, and a mask of the frames that were not resampled."""
    time_parts, start = [], 0
    added_counts = np.ceil(detours / _DETOUR_METERS_PER_FRAME).astype(np.intp)
    for source, target, added_count in zip(sources, targets, added_counts, strict=True):
        path = timeline.frames[source : target + 1]
        path_times = _compute_path_times(path, target - source - 1 + added_count)
        time_parts += [np.arange(start, source + 1), source + path_times]
        start = target
    times = np.concatenate([*time_parts, np.arange(start, len(timeline.frames))])
    retimed = replace(
        timeline,
        frames=sample_frames(timeline.frames, times),
        starts=times.searchsorted(timeline.starts),
        ends=times.searchsorted(timeline.ends - 1) + 1,
        hold_ends=times.searchsorted(timeline.hold_ends - 1) + 1,
    )
    return retimed, times == np.floor(times)


def _compute_path_times(path: Frames, frame_count: int) -> FloatArray:
    """Return `frame_count` fractional indices inside `path`, with minimum-jerk arc length."""
    fingertips = compute_forward_kinematics(path, np.float32).fingertips
    step_lengths = np.linalg.norm(np.diff(fingertips, axis=0), axis=-1).max(axis=1)
    arc_lengths = np.r_[0, step_lengths.cumsum()]
    progress = compute_minimum_jerk_profile(np.linspace(0, 1, frame_count + 2)[1:-1])
    return np.asarray(np.interp(progress * arc_lengths[-1], arc_lengths, np.arange(len(path))))
