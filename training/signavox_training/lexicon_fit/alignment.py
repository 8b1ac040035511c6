"""The fit's cost: DTW of recorded tracks to a template, and their consensus on its timeline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signavox.motion import dtw
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.tracks import HandTrack, compute_outlines

_STEP_PATTERN = dtw.StepPattern((0.0, 0.0, 0.1, 0.6))
_HAND_WEIGHTS = {Side.LEFT: 0.6, Side.RIGHT: 1.0}
_MAX_DISTANCE, _LOST_HAND_DISTANCE = 2.2, 0.9
# For a hand that only the template has, and for one that only the recording has.
_MISSING_HAND_COST, _EXTRA_HAND_COST = 1.6, 1.4
_FORBIDDEN_COST = 1e4


@dataclass(frozen=True)
class Alignment:
    """N tracks on the T frames of a template."""

    costs: FloatArray  # [N]: about 0.9 between two signers of one sign, and 1.6 between signs
    centers: FloatArray  # [N, T, 2, 2]
    outlines: FloatArray  # [N, T, 2, 21, 3]
    activity: FloatArray  # [N, T, 2]
    weights: FloatArray  # [N, T, 2], for averaging: low for a lost hand or an outlying track
    frame_counts: FloatArray  # [N], of the matched part of each track

    def compute_consensus(self) -> HandTrack:
        """Average the tracks, after moving each to the median of their mean positions."""
        weights = self.weights[..., None] + 1e-6
        total = weights.sum(axis=0)
        mean_path = (self.centers * weights).sum(axis=0) / total
        shifts = ((self.centers - mean_path) * weights).sum(axis=1) / weights.sum(axis=1)
        is_tracked = self.weights.mean(axis=1) >= 0.3 * self.weights.mean(axis=1).max(axis=0)
        median_shift = [np.median(shifts[is_tracked[:, side], side], axis=0) for side in Side]
        centers = ((self.centers - shifts[:, None]) * weights).sum(axis=0) / total + median_shift
        outlines = compute_outlines((self.outlines * weights[..., None]).sum(axis=0))
        activity = np.median(self.activity, axis=0)
        return HandTrack(centers, outlines, activity, np.ones_like(activity), np.ones(len(centers)))


def compute_frame_costs(track: HandTrack, template: HandTrack) -> FloatArray:
    """Return the cost [len(track), len(template)] of matching each pair of frames."""
    costs = np.zeros((len(track), len(template)))
    for side, weight in _HAND_WEIGHTS.items():
        activity, expected = track.activity[:, side, None], template.activity[:, side]
        distances = dtw.compute_pairwise_distances(
            track.features[:, side], template.features[:, side]
        )
        confidence = track.confidence[:, side, None] * template.confidence[:, side]
        distances = confidence * np.minimum(distances, _MAX_DISTANCE)
        distances += (1 - confidence) * _LOST_HAND_DISTANCE
        costs += weight * (
            np.minimum(activity, expected) * distances
            + _MISSING_HAND_COST * (expected - activity).clip(0)
            + _EXTRA_HAND_COST * (activity - expected).clip(0)
        )
    return costs / (1 + _HAND_WEIGHTS[Side.LEFT] * track.activity[:, Side.LEFT, None])


def align_tracks(tracks: Sequence[HandTrack], template: HandTrack) -> Alignment:
    """Match all of `template` to a span of each track, whose other frames pay their skip costs.

    A cost is the mean over the track's frames and the mean over the template's, averaged.
    """
    # The first and last rows and columns are the states before and after the template.
    row_counts = [max(len(track), len(template) // 2) + 2 for track in tracks]
    costs = np.full((max(row_counts), len(template) + 2, len(tracks)), _FORBIDDEN_COST)
    costs[0, 0] = costs[1:, -1] = 0
    for index, track in enumerate(tracks):
        rows = slice(1, len(track) + 1)
        costs[rows, 1:-1, index] = compute_frame_costs(track, template)
        costs[rows, 0, index] = costs[rows, -1, index] = track.skip_costs
    totals = dtw.accumulate_costs(costs, _STEP_PATTERN)
    results = []
    for index, track in enumerate(tracks):
        path = dtw.backtrack_path(totals[: row_counts[index], :, index], _STEP_PATTERN)[1]
        rows = slice(1, len(track) + 1)
        results.append(_warp_track(track, path[rows] - 1, costs[rows, 1:-1, index]))
    track_costs, centers, outlines, activity, weights, counts = map(
        np.array, zip(*results, strict=True)
    )
    weights *= np.exp(-2 * (track_costs - track_costs.min()))[:, None, None]
    return Alignment(track_costs, centers, outlines, activity, weights, counts)


def _warp_track(
    track: HandTrack, path: dtw.IndexArray, costs: FloatArray
) -> tuple[FloatArray | float, ...]:
    """Return one track's fields of `Alignment`. `path` is the template index of each frame."""
    rows = np.flatnonzero((path >= 0) & (path < costs.shape[1]))
    rows = rows if len(rows) else np.arange(len(path))
    columns = path[rows].clip(0, costs.shape[1] - 1)
    # A template frame takes the mean of the frames that match it, or else of the nearest ones.
    gaps = np.abs(np.arange(costs.shape[1])[:, None] - columns)
    warp = (gaps == gaps.min(axis=1, keepdims=True)).astype(float)
    warp /= warp.sum(axis=1, keepdims=True)
    # Skip costs are relative to the stroke's, so that a margin does not dilute the mean.
    excess = (costs[rows, columns] - track.skip_costs[rows]).sum()
    track_cost = track.skip_costs.max() + excess / max(len(track.stroke), len(rows))
    template_cost = (warp * costs[rows].T).sum(axis=1).mean()
    arrays = track.centers, track.outlines, track.activity, track.activity * track.confidence
    warped = (np.tensordot(warp, array[rows], 1) for array in arrays)
    return (track_cost + template_cost) / 2, *warped, len(rows)
