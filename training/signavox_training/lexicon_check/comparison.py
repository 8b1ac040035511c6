"""Comparison of frontal hand tracks: DTW distance to a gallery, and per-parameter errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from signavox.motion import dtw
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check import notation_terms as terms
from signavox_training.lexicon_check.landmark_track import (
    FINGERTIP_INDICES,
    TIME_STEP_COUNT,
    LandmarkTrack,
)

type TrackFeatures = NDArray[np.float32]

# The time steps of a written sign that are aligned with a recording.
QUERY_TIME_STEPS = np.linspace(0, TIME_STEP_COUNT - 1, 10).round().astype(int)
# The 95th percentiles between real signers of the same sign, from calibrate.py. The units are
# handshape feature distance, meters, degrees and meters.
ERROR_THRESHOLDS = {"handshape": 0.84, "place": 0.14, "orientation": 48.0, "movement": 0.15}
# A matching recording ranks in the top 20 of 2,344.
_MAX_RANK_FRACTION = 20 / 2344
_PARENT_INDICES = [0 if index % 4 == 1 else index - 1 for index in range(1, 21)]
_OUTLINE_INDICES = [0, 2, 5, 17, 6, 10, 14, 18, *FINGERTIP_INDICES]
# The difference that costs 1, in meters, meters, hand sizes and unit vectors.
_POSITION_SCALE, _PATH_SCALE, _OUTLINE_SCALE, _HEADING_SCALE = 0.16, 0.09, 1.1, 1.1
_NON_DOMINANT_WEIGHT, _MISSING_HAND_COST = 0.5, np.float32(3.3)
# Each query step advances the recording by 0 to 6 steps.
_STEP_PATTERN = dtw.StepPattern((0.0,) * 7)
# A Hann window, because a recording's ends may still be preparation or retraction.
_WINDOW = np.hanning(TIME_STEP_COUNT + 2)[1:-1]
_COVERAGE_WEIGHTS = (_WINDOW / _WINDOW.sum()).astype(np.float32)


def _compute_track_features(track: LandmarkTrack) -> TrackFeatures:
    """Return features [side, TIME_STEP_COUNT, F]. The last is 1 where the hand is raised."""
    outline, raised = track.points[:, :, _OUTLINE_INDICES, :2], track.raised[..., None]
    centers = outline.mean(axis=2)
    # Total bone length cancels perspective scale and is invariant to rotation.
    bones = track.points[:, :, 1:] - track.points[:, :, _PARENT_INDICES]
    hand_sizes = np.median(np.linalg.norm(bones, axis=-1).sum(axis=-1), axis=0) / 8.5 + 1e-6
    mean_center = (centers * raised).sum(axis=0) / np.maximum(raised.sum(axis=0), 1)
    velocity = gaussian_filter1d(centers, 1.0, axis=0, order=1, mode="nearest")
    shapes = (outline - centers[:, :, None]).reshape(TIME_STEP_COUNT, 2, -1) / hand_sizes[:, None]
    features = [
        track.palm_centers / _POSITION_SCALE,
        (centers - mean_center) / _PATH_SCALE,
        velocity / (np.linalg.norm(velocity, axis=-1, keepdims=True) + 0.004) / _HEADING_SCALE,
        shapes / _OUTLINE_SCALE,
        raised,
    ]
    return np.concatenate(features, axis=-1, dtype=np.float32).swapaxes(0, 1)


def stack_track_features(tracks: Sequence[LandmarkTrack]) -> TrackFeatures:
    """Return features [side, TIME_STEP_COUNT, 2 N, F] of each track, followed by its mirror."""
    variants = [variant for track in tracks for variant in (track, track.to_mirrored())]
    return np.stack([_compute_track_features(variant) for variant in variants], axis=2)


class TrackGallery:
    def __init__(self, stacked_features: TrackFeatures) -> None:
        self._features = stacked_features.reshape(2, -1, stacked_features.shape[-1])
        self._raised = self._features[..., -1] > 0
        # Cached, because every query is compared with the whole gallery.
        self._squared_norms = np.einsum("snf,snf->sn", self._features, self._features)

    def compute_distances(self, track: LandmarkTrack) -> FloatArray:
        """Return distances [N, 2] from `track` to each gallery track and to its mirror."""
        costs = self._compute_costs(track)
        totals = dtw.accumulate_costs(costs, _STEP_PATTERN, subsequence=True)
        alignment_costs = totals[-1].min(axis=0) / len(QUERY_TIME_STEPS)
        # The coverage term penalizes a recording that contains the sign as only a short part.
        coverage_costs = _COVERAGE_WEIGHTS @ costs.min(axis=0)
        return np.asarray((alignment_costs + coverage_costs).reshape(-1, 2) / 2)

    def compute_alignment(self, track: LandmarkTrack) -> NDArray[np.intp]:
        """Return the first gallery track's time step for each of `QUERY_TIME_STEPS`."""
        costs = self._compute_costs(track)[..., 0]
        totals = dtw.accumulate_costs(costs, _STEP_PATTERN, subsequence=True)
        return dtw.backtrack_path(totals, _STEP_PATTERN, subsequence=True)[1]

    def _compute_costs(self, track: LandmarkTrack) -> TrackFeatures:
        """Return the cost matrices [query step, gallery step, 2 N]."""
        query = _compute_track_features(track)[:, QUERY_TIME_STEPS]
        left, right = (self._compute_hand_costs(side, query[side]) for side in Side)
        costs: TrackFeatures = right + _NON_DOMINANT_WEIGHT * left
        return costs.reshape(len(QUERY_TIME_STEPS), TIME_STEP_COUNT, -1)

    def _compute_hand_costs(self, side: Side, query: TrackFeatures) -> TrackFeatures:
        costs = np.tile(self._raised[side] * _MISSING_HAND_COST, (len(query), 1))
        raised = query[:, -1] > 0
        norms = (query[raised] ** 2).sum(axis=1)[:, None] + self._squared_norms[side]
        distances = np.sqrt(np.abs(norms - 2 * query[raised] @ self._features[side].T))
        costs[raised] = np.where(self._raised[side], distances, _MISSING_HAND_COST)
        return costs


def compute_max_rank(gallery_size: int) -> int:
    return max(1, round(_MAX_RANK_FRACTION * gallery_size))


@dataclass(frozen=True)
class TrackComparison:
    """A written sign and a recording of the same handedness."""

    written: LandmarkTrack
    recorded: LandmarkTrack
    # Landmarks are unreliable for occluded fingers, so ASL-LEX's confirmation takes precedence.
    handshape_confirmed: bool = False

    @cached_property
    def _aligned_steps(self) -> NDArray[np.intp]:
        return TrackGallery(stack_track_features([self.recorded])).compute_alignment(self.written)

    def _get_aligned_hands(self, side: Side) -> tuple[FloatArray, FloatArray]:
        """Return the written and recorded hand where both are raised, or else at every step."""
        written_index, recorded_index = (QUERY_TIME_STEPS, side), (self._aligned_steps, side)
        mask = self.written.raised[written_index] & self.recorded.raised[recorded_index]
        mask |= not mask.any()
        return self.written.points[written_index][mask], self.recorded.points[recorded_index][mask]

    def compute_errors(self, side: Side = Side.RIGHT) -> dict[str, float]:
        """Return the error of each parameter, in the units of `ERROR_THRESHOLDS`."""
        written, recorded = hands = np.array(self._get_aligned_hands(side))
        shapes = terms.compute_handshape_features(hands)
        directions = np.stack(terms.compute_hand_directions(hands, side), axis=1)
        cosines = (directions[0] * directions[1]).sum(-1)
        # Movement uses every time step, because the alignment can skip part of a movement.
        points = np.array([self.written.points, self.recorded.points])[:, :, side]
        ranges = 2 * points[:, :, FINGERTIP_INDICES, :2].std(axis=1).mean(axis=1)
        shape_error = float(np.median(np.linalg.norm(shapes[0] - shapes[1], axis=-1)))
        return {
            "handshape": 0.0 if self.handshape_confirmed else shape_error,
            "place": float(np.linalg.norm((written - recorded)[..., :2].mean(axis=(0, 1)))),
            "orientation": float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean()),
            "movement": float(np.linalg.norm(ranges[0] - ranges[1])),
        }

    @cached_property
    def mismatched_parameters(self) -> list[str]:
        """Parameters over their threshold. The non-dominant hand's errors affect only the rank."""
        errors = self.compute_errors()
        names = [name for name, threshold in ERROR_THRESHOLDS.items() if errors[name] > threshold]
        return names + ["hands"] * (self.written.is_two_handed != self.recorded.is_two_handed)

    def format_hints(self, matcher: terms.HandshapeMatcher) -> list[str]:
        """Describe each error over 50% of its threshold, or 80% for the non-dominant hand."""
        lines = []
        if "hands" in self.mismatched_parameters:
            lines.append(f"hands!: recorded with {'two' if self.recorded.is_two_handed else 'one'}")
        hand_count = 1 + (self.written.is_two_handed and self.recorded.is_two_handed)
        for side, fraction in [(Side.RIGHT, 0.5), (Side.LEFT, 0.8)][:hand_count]:
            for name, error in self.compute_errors(side).items():
                if error > ERROR_THRESHOLDS[name] * fraction:
                    suffix = "!" * (side is Side.RIGHT and name in self.mismatched_parameters)
                    hint = self._format_hint(name, side, matcher)
                    lines.append(f"{side.name.lower()} {name}{suffix}: {hint}")
        return lines

    def _format_hint(self, parameter: str, side: Side, matcher: terms.HandshapeMatcher) -> str:
        written, recorded = self._get_aligned_hands(side)
        if parameter == "place":
            return f"move it {terms.format_offset((recorded - written)[..., :2].mean(axis=(0, 1)))}"
        if parameter == "movement":
            expected = terms.format_movement(self.recorded.points[:, side])
            actual = terms.format_movement(self.written.points[:, side])
            return f"recorded {expected}; written {actual}"

        def format_endpoints(hand: FloatArray, handshape_count: int) -> str:
            descriptions = [
                matcher.format_nearest_handshapes(points, handshape_count)
                if parameter == "handshape"
                else terms.format_orientation(points, side)
                for points in (hand[:3], hand[-3:])
            ]
            return " then ".join(dict.fromkeys(descriptions))

        return f"recorded {format_endpoints(recorded, 3)}; written {format_endpoints(written, 1)}"


def compare_tracks(
    written: LandmarkTrack, recorded: LandmarkTrack, distances: FloatArray
) -> TrackComparison:
    """Compare with `recorded` or its mirror, whichever has the smaller of `distances` [2]."""
    is_mirrored = distances[1] < distances[0]
    return TrackComparison(written, recorded.to_mirrored() if is_mirrored else recorded)
