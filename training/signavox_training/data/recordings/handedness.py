"""Classification of each clip's dominant hand, with a prior from the same signer's other clips.

A symmetric sign has no evidence of its own. Without a signer label, the prior comes from the clips
with the most similar body proportions and camera framing, which are usually the same signer's.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import expit, logit

from signavox.formats.recording import MotionRecording
from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray
from signavox_training.data.recordings.hand_motion import CERTAIN_LOG_ODDS

# Pseudocounts for a prior of 6/7 that a signer is right-handed.
_LEFT_PSEUDOCOUNT, _RIGHT_PSEUDOCOUNT = 0.5, 3.0
# The candidates for the neighbor count, and for the weight in clips of the whole index's prior.
_NEIGHBOR_COUNTS, _INDEX_WEIGHTS = (2, 4, 8, 16, 32), (1000.0, 16.0, 4.0, 1.0, 0.25)
_ITERATION_COUNT = 5
_BETA_COUNT = 10


class HandEvidence(NamedTuple):
    left_log_odds: float  # from the clip alone
    signer: str  # empty if unknown
    appearance: Sequence[float]  # from `measure_appearance`


def measure_appearance(recording: MotionRecording) -> list[float]:
    """Return features that are similar among one signer's clips, or none if the file has none."""
    if recording.landmarks is None or recording.aspect is None:
        betas = recording.betas
        return [] if betas is None else np.median(betas[:, :_BETA_COUNT], axis=0).tolist()
    pose = layout.split_landmarks(recording.landmarks)[0][..., :2] / (1, recording.aspect)
    pose = np.median(pose[pose[:, layout.SHOULDERS].any(axis=(1, 2))], axis=0)
    pairs = pose[[layout.SHOULDERS, layout.EYES, layout.MOUTH, layout.EARS]]
    centers, lines = pairs.mean(axis=1), pairs[:, 0] - pairs[:, 1]
    heights = centers[[0, 2]] - centers[1]
    width, *lengths = np.log(np.linalg.norm([*lines, *heights], axis=1) + 1e-4)
    rolls = np.arctan2(lines[:2, 1], lines[:2, 0])
    camera = [np.log(recording.clip.fps), np.log(recording.aspect), width, *centers[0]]
    return [float(value) for value in (*camera, *rolls, *(np.array(lengths) - width))]


def classify_left_handed(log_odds: Sequence[float]) -> list[bool]:
    """Classify one signer's clips, with a prior counted from those at `CERTAIN_LOG_ODDS`."""
    left_count, right_count = log_odds.count(CERTAIN_LOG_ODDS), log_odds.count(-CERTAIN_LOG_ODDS)
    prior = np.log((left_count + _LEFT_PSEUDOCOUNT) / (right_count + _RIGHT_PSEUDOCOUNT))
    return [bool(clip_log_odds + prior > 0) for clip_log_odds in log_odds]


def classify_clips(clips: Sequence[HandEvidence]) -> list[bool]:
    """Return whether each of `clips`, which may be by any signers, is left-handed."""
    groups = defaultdict(list)
    for index, clip in enumerate(clips):
        groups[clip.signer or len(clip.appearance)].append(index)
    is_left = np.zeros(len(clips), bool)
    for key, indices in groups.items():
        log_odds = [clips[index].left_log_odds for index in indices]
        if isinstance(key, str):
            is_left[indices] = classify_left_handed(log_odds)
        else:
            appearances = np.array([clips[index].appearance for index in indices])
            is_left[indices] = log_odds + _estimate_priors(np.array(log_odds), appearances) > 0
    return list(map(bool, is_left))


def _estimate_priors(log_odds: FloatArray, appearances: FloatArray) -> FloatArray:
    """Return each clip's prior log odds of being left-handed, given `appearances` [N, F]."""
    left_fraction = _LEFT_PSEUDOCOUNT / (_LEFT_PSEUDOCOUNT + _RIGHT_PSEUDOCOUNT)
    for _ in range(4 * _ITERATION_COUNT):  # expectation-maximization
        left_count = float(expit(log_odds + logit(left_fraction)).sum()) + _LEFT_PSEUDOCOUNT
        left_fraction = left_count / (len(log_odds) + _LEFT_PSEUDOCOUNT + _RIGHT_PSEUDOCOUNT)
    priors = np.full(len(log_odds), left_fraction)
    stds = appearances.std(axis=0)
    if not (is_varying := stds > 1e-6).any():
        return np.asarray(logit(priors))
    neighbors = _find_neighbors(appearances[:, is_varying] / stds[is_varying])

    def average_neighbors(priors: FloatArray, neighbor_count: int, weight: float) -> FloatArray:
        posteriors = expit(log_odds + logit(priors))[neighbors[:, :neighbor_count]]
        total = posteriors.sum(axis=1) + weight * left_fraction
        return np.asarray(total / (posteriors.shape[1] + weight))

    def compute_log_likelihood(parameters: tuple[int, float]) -> float:
        predicted = average_neighbors(priors, *parameters)
        return float(np.log(predicted * expit(log_odds) + (1 - predicted) * expit(-log_odds)).sum())

    # Leave-one-out selection ignores the neighbors if they do not predict the dominant hand.
    parameters = max(product(_NEIGHBOR_COUNTS, _INDEX_WEIGHTS), key=compute_log_likelihood)
    for _ in range(_ITERATION_COUNT):
        priors = average_neighbors(priors, *parameters)
    return np.asarray(logit(priors))


def _find_neighbors(points: FloatArray) -> NDArray[np.intp]:
    """Return the indices [N, K] of each point's nearest other points, nearest first."""
    count = min(max(_NEIGHBOR_COUNTS), len(points) - 1)
    indices = np.asarray(KDTree(points).query(points, count + 1)[1])
    # Among duplicates, a point is not necessarily its own first neighbor.
    order = np.argsort(indices == np.arange(len(points))[:, None], axis=1, stable=True)
    return np.take_along_axis(indices, order[:, :count], axis=1)
