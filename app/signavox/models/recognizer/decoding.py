"""Decodes the recognizer's per-time-step scores into signs: segmentation, then template rescoring.

The network learns invariance to signer variation, so it confuses minimal pairs even when they are
signed exactly. DTW against templates retains that detail, and its errors are complementary.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from signavox.motion.dtw import MONOTONIC, compute_pairwise_distances, compute_transition_costs
from signavox.motion.hand_features import (
    FINGERTIP_VECTORS,
    HANDSHAPE_VECTORS,
    ORIENTATION_VECTORS,
    POSITION_INDEX,
    HandFeatures,
)
from signavox.motion.rotations import FloatArray

type TemplateFeatures = NDArray[np.float32]

FRAMES_PER_ENCODER_STEP, OUTPUTS_PER_ENCODER_STEP = 4, 2
FRAMES_PER_TIME_STEP = FRAMES_PER_ENCODER_STEP // OUTPUTS_PER_ENCODER_STEP

# Cost in nats of starting a sign, and the maximum added for low confidence over the lookahead.
# This keeps a short, confident letter, and does not split a slow, uncertain sign.
_INSERTION_PENALTY, _UNCERTAINTY_PENALTY, _LOOKAHEAD_STEPS = 0.5, 14.0, 2
# Weight of a candidate's log-probability deficit against the time step's best label.
_MISMATCH_WEIGHT, _SHORT_SIGN_MISMATCH_WEIGHT = 0.35, 1.0
# Time steps with a lower signing logit contribute no candidate label.
_MIN_SIGNING_LOGIT = -1.0

SIGNING_SPACE_CENTER = (-0.08, 0.03, 0.22)
# Meters per unit of template distance. Monocular depth is unreliable, so z has a larger scale.
_POSITION_SCALE, _VELOCITY_SCALE, _FINGERTIP_SCALE = (0.14, 0.14, 0.25), 0.06, 0.07
_HAND_WEIGHTS = ((1.0,), (0.6,))  # dominant, non-dominant
_ACTIVITY_RAMP_HEIGHTS = (-0.42, -0.26)

# Number of candidates that are rescored for each sign, and number that are returned.
_RESCORED_COUNT, TOP_K = 12, 4
# Scores follow a power of the distance, so only a near-exact match overrides the network.
_DISTANCE_EXPONENT, _DISTANCE_OFFSET = 6.0, 0.15
_MARGIN_FRAMES = 3
_ISOLATED_LETTER_WEIGHT = 0.15
# Hands drift, so a lateral slide doubles a letter only below this template distance.
_MIN_SLIDE_METERS, _MAX_SLIDE_TEMPLATE_DISTANCE = 0.04, 0.6


def segment_signs(
    signing_logits: NDArray[np.float32],
    log_probs: NDArray[np.float32],
    is_short_sign: NDArray[np.bool_],
) -> list[tuple[int, int]]:
    """Return the (start, end) time steps of each sign, by Viterbi decoding.

    `signing_logits` is [T] and `log_probs` [T, V]. `is_short_sign` [V] marks letters and digits.
    """
    candidates = np.unique(log_probs[signing_logits > _MIN_SIGNING_LOGIT].argmax(1))
    if not len(candidates):
        return []
    is_short, candidate_log_probs = is_short_sign[candidates], log_probs[:, candidates]
    # Relative to the best label, so that uncertainty about the label does not delete a sign.
    deficits = candidate_log_probs - log_probs.max(1, keepdims=True)
    weights = np.where(is_short, _SHORT_SIGN_MISMATCH_WEIGHT, _MISMATCH_WEIGHT)
    emissions = signing_logits[:, None] + weights * deficits
    # Letters are easily confused, so their confidence is the total probability of all short signs.
    short_sign_probability = np.exp(log_probs[:, is_short_sign]).sum(1, keepdims=True)
    confidence = np.where(is_short, short_sign_probability, np.exp(candidate_log_probs))
    confidence = np.pad(confidence, ((0, _LOOKAHEAD_STEPS), (0, 0)), mode="edge")
    max_confidence = sliding_window_view(confidence, _LOOKAHEAD_STEPS + 1, axis=0).max(-1)
    penalties = _INSERTION_PENALTY + _UNCERTAINTY_PENALTY * (1 - max_confidence).clip(0)
    scores, starts = np.full(len(candidates), -np.inf), np.zeros(len(candidates), np.intp)
    # A backpointer is the start of the sign that ends at that time step, or -1.
    best_score, backpointers = 0.0, np.full(len(signing_logits), -1)
    for time_step, (emission, penalty) in enumerate(zip(emissions, penalties, strict=True)):
        starts[scores < best_score - penalty] = time_step
        scores = np.maximum(scores, best_score - penalty) + emission
        if scores[best_index := scores.argmax()] > best_score:
            best_score, backpointers[time_step] = scores[best_index], starts[best_index]
    spans, end = [], len(signing_logits)
    while end:
        if (start := int(backpointers[end - 1])) >= 0:
            spans.append((start, end))
        end = start if start >= 0 else end - 1
    return spans[::-1]


def extract_template_features(tracks: HandFeatures) -> TemplateFeatures:
    positions = tracks[:, :, POSITION_INDEX]
    velocities = np.gradient(positions, axis=0) if len(tracks) > 1 else np.zeros_like(positions)
    features: list[FloatArray] = [
        (positions - SIGNING_SPACE_CENTER) / _POSITION_SCALE,
        velocities / _VELOCITY_SCALE,
        tracks[:, :, ORIENTATION_VECTORS].reshape(len(tracks), 2, -1),
        tracks[:, :, FINGERTIP_VECTORS].reshape(len(tracks), 2, -1) / _FINGERTIP_SCALE,
        np.ones((len(tracks), 2, 1)),
    ]
    weights = np.interp(positions[..., 1:2], _ACTIVITY_RAMP_HEIGHTS, (0, 1)) * _HAND_WEIGHTS
    return np.asarray(np.concatenate(features, -1) * weights, np.float32).reshape(len(tracks), -1)


@dataclass(frozen=True)
class SignTemplates:
    """Right-handed templates of every variant of every sign. The field names are npz keys."""

    frames: TemplateFeatures  # all templates, concatenated
    lengths: NDArray[np.intp]  # of each template
    labels: NDArray[np.intp]  # of each template
    brief: NDArray[np.bool_]  # for each label, whether it is a short sign: a letter or a digit

    @classmethod
    def load_npz(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**{**arrays, "frames": arrays["frames"].astype(np.float32)})

    def save_npz(self, path: Path) -> None:
        frames, lengths, labels = self.frames.astype(np.float16), self.lengths, self.labels
        np.savez_compressed(path, frames=frames, lengths=lengths, labels=labels, brief=self.brief)

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def _indices_by_label(self) -> list[NDArray[np.intp]]:
        return np.split(np.argsort(self.labels), np.cumsum(np.bincount(self.labels))[:-1])

    def compute_distances(
        self, observed_features: TemplateFeatures, labels: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        """Return, for each of `labels`, the minimum per-frame DTW cost of its templates."""
        groups = [self._indices_by_label[label] for label in labels]
        indices = np.concatenate(groups)
        lengths = self.lengths[indices]
        offsets = np.arange(lengths.max())[:, None]
        templates = self.frames.take(self._starts[indices] + np.minimum(offsets, lengths - 1), 0)
        costs = compute_pairwise_distances(templates, observed_features)
        costs[offsets >= lengths] = 0
        # Only the last row is needed. `accumulate_costs` stores all rows, and takes a third longer.
        totals = costs[0].T
        for row in costs[1:].mT:
            totals = compute_transition_costs(totals, MONOTONIC)[0]
            totals += row
        group_starts = np.cumsum([0, *map(len, groups[:-1])])
        distances: NDArray[np.float32] = np.minimum.reduceat(
            totals.min(axis=0) / lengths, group_starts
        ).astype(np.float32)
        return distances


class TimeStepScores(NamedTuple):
    """The recognizer's output for one turn."""

    signing_logits: NDArray[np.float32]  # [T]
    log_probs: NDArray[np.float32]  # [T, V]
    right_handed_logit: NDArray[np.float32]


@dataclass(frozen=True)
class NBestList:
    """Hypotheses for each of N signs, in descending order of probability."""

    labels: NDArray[np.int64]  # [N, TOP_K]
    probabilities: NDArray[np.float32]


def recognize_signs(
    tracks: HandFeatures, time_step_scores: TimeStepScores, templates: SignTemplates
) -> NBestList:
    signing_logits, log_probs, right_handed_logit = time_step_scores
    spans = segment_signs(signing_logits, log_probs, templates.brief)
    tracks = tracks if right_handed_logit >= 0 else tracks[:, ::-1]
    features, repeat_counts = extract_template_features(tracks), np.ones(len(spans), np.intp)
    labels = np.empty((len(spans), TOP_K), np.int64)
    probabilities = np.empty(labels.shape, np.float32)
    for index, (start, end) in enumerate(spans):
        priors = np.exp(log_probs[start:end].mean(0, dtype=float))
        candidates = np.argpartition(-priors, _RESCORED_COUNT)[:_RESCORED_COUNT]
        start_frame, end_frame = start * FRAMES_PER_TIME_STEP, end * FRAMES_PER_TIME_STEP
        window = features[max(start_frame - _MARGIN_FRAMES, 0) : end_frame + _MARGIN_FRAMES]
        distances = templates.compute_distances(window, candidates)
        scores = priors[candidates] * (distances + _DISTANCE_OFFSET) ** -_DISTANCE_EXPONENT
        # Rescoring preserves the candidates' total probability mass.
        scores *= priors[candidates].sum() / priors.sum() / scores.sum()
        order = np.argsort(-scores)[:TOP_K]
        labels[index], probabilities[index] = candidates[order], scores[order]
        if templates.brief[labels[index, 0]] and distances[order[0]] < _MAX_SLIDE_TEMPLATE_DISTANCE:
            repeat_counts[index] += _is_doubled_letter(tracks[start_frame:end_frame, 0])
    return NBestList(labels.repeat(repeat_counts, 0), probabilities.repeat(repeat_counts, 0))


def _is_doubled_letter(hand_track: HandFeatures) -> bool:
    """Detect an outward slide at constant handshape and height, which doubles a letter."""
    handshapes = hand_track[:, HANDSHAPE_VECTORS]
    is_stable = np.abs(handshapes - handshapes[len(handshapes) // 2]).max((1, 2)) < 0.01
    positions = hand_track[is_stable, POSITION_INDEX]
    delta_x, delta_y, _ = positions[-1] - positions[0]
    return bool(delta_x < -_MIN_SLIDE_METERS and abs(delta_y) < _MIN_SLIDE_METERS / 2)


def penalize_isolated_letters(signs: NBestList, letter_mask: NDArray[np.bool_]) -> NBestList:
    """Down-weight letters with no adjacent letter, which are usually signs with that handshape."""
    is_letter = letter_mask[signs.labels]
    neighbors = np.convolve(is_letter[:, 0], [1, 0, 1])[1:-1] if len(is_letter) > 1 else np.ones(1)
    is_isolated = is_letter & (neighbors == 0)[:, None]
    scores = signs.probabilities * np.where(is_isolated, _ISOLATED_LETTER_WEIGHT, 1)
    scores *= (signs.probabilities.sum(1) / scores.sum(1))[:, None]
    order = np.argsort(-scores, axis=1)
    probabilities = np.take_along_axis(scores, order, 1).astype(np.float32)
    return NBestList(np.take_along_axis(signs.labels, order, 1), probabilities)
