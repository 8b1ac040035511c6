"""Ranking of a gloss's takes and detection of outliers by subsequence DTW (appendix D.3)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from signavox.motion import dtw
from signavox.motion.frame import Frames
from signavox.motion.rotations import FloatArray
from signavox_training.data.recordings.hand_motion import HandMotion

_NEIGHBOR_COUNT = 3
# Capping the references keeps the cost linear in the number of takes.
_MAX_REFERENCES = 32
# A take is an outlier if its neighbor distance exceeds this multiple of the median.
_OUTLIER_RATIO = 1.5
# Finger flexion changes a sign more than an equal displacement of the whole hand.
_HANDSHAPE_WEIGHT = 1.5
_STEP_PATTERN = dtw.StepPattern((0.0, 0.0, 0.0))


def rank_takes(strokes: Sequence[Frames]) -> list[tuple[int, bool]]:
    """Return each take's index and whether it shows the dominant variant, most typical first."""
    if len(strokes) < 3:
        # Outlier detection needs a majority.
        return [(index, True) for index in range(len(strokes))]
    features = [_extract_features(stroke) for stroke in strokes]
    indices = np.linspace(0, len(strokes) - 1, min(len(strokes), _MAX_REFERENCES)).astype(int)
    references = [features[index] for index in indices]
    # Symmetrize, or a fragment that matches within every take would rank first.
    distances = np.array([compute_subsequence_dtw(query, references) for query in features])
    distances += np.array([compute_subsequence_dtw(query, features) for query in references]).T
    distances[indices, np.arange(len(indices))] = np.inf
    neighbor_count = min(_NEIGHBOR_COUNT, len(indices) // 2)
    scores = np.sort(distances, axis=1)[:, :neighbor_count].mean(axis=1)
    is_inlier = scores <= _OUTLIER_RATIO * np.median(scores) + 1e-6
    return [(int(index), bool(is_inlier[index])) for index in np.argsort(scores, kind="stable")]


def compute_subsequence_dtw(query: FloatArray, references: Sequence[FloatArray]) -> FloatArray:
    """Return the mean per-frame cost of `query` [T, F] on its best span of each reference."""
    offsets = dtw.compute_frame_offsets(np.array([len(reference) for reference in references]))
    costs = cdist(query, np.concatenate(references))
    totals = dtw.accumulate_costs(costs, _STEP_PATTERN, subsequence=True, offsets=offsets)
    distances: FloatArray = np.minimum.reduceat(totals[-1], np.flatnonzero(offsets == 0)) / len(
        query
    )
    return distances


def _extract_features(stroke: Frames) -> FloatArray:
    points = HandMotion.from_frames(stroke).points
    points[:, :, 1:] = _HANDSHAPE_WEIGHT * (points[:, :, 1:] - points[:, :, :1])
    return points.reshape(len(stroke), -1)
