"""CTC decoding of the encoder's steps into emissions: one for each label that was signed."""

import math
from collections import defaultdict
from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.models.recognizer.encoder_stream import EncodedSteps

# From embeddings [S, E] to label logits [S, L].
type LabelScorer = Callable[[NDArray[np.float32]], NDArray[np.float32]]
type _Prefix = tuple[int, ...]

# A step with a lower emission probability is blank.
_MIN_STEP_PROBABILITY = 0.02
# Steps are decoded after this many blanks: few if the last label is certain to have been emitted.
_SHORT_GAP_STEPS, _LONG_GAP_STEPS, _CERTAIN_PROBABILITY = 2, 8, 0.9
_MAX_SEGMENT_STEPS = 100
# The encoder can identify a sign, yet be unsure when it ends. Emitting a whole sign twice is
# harmless, so a certain label multiplies the odds of its emission by this.
_CERTAINTY_GAIN = 10.0
_BEAM_SIZE, _CANDIDATE_COUNT = 6, 3
# A sign's context is at most this many steps, and starts this long after the previous emission.
_MAX_CONTEXT_STEPS, _TRANSITION_STEPS = 12, 3


class Emission(NamedTuple):
    embedding: NDArray[np.float32]
    context_embedding: NDArray[np.float32]  # the mean over the sign's movement
    probability: float
    step_index: int
    is_whole_sign: bool = True  # whether the label that the beam search decoded is one


class _Step(NamedTuple):
    step_index: int
    probability: float
    embedding: NDArray[np.float32]


class EmissionFinder:
    """The output does not depend on chunk sizes. Attributes are replaced, never mutated.

    `is_whole_sign` masks the labels that are not parts of fingerspelled words or numbers.
    """

    def __init__(self, score_labels: LabelScorer, is_whole_sign: NDArray[np.bool_]) -> None:
        self._score_labels, self._is_whole_sign = score_labels, is_whole_sign
        self._step_count = 0
        self._segment: tuple[_Step, ...] = ()  # the non-blank steps that are not yet decoded
        # The latest steps, with their signing probabilities.
        self._history: tuple[_Step, ...] = ()
        self._context_start = 0

    def push_steps(self, steps: EncodedSteps) -> list[Emission]:
        """Return the emissions that `steps` complete."""
        emissions = []
        probabilities = steps.emission_probabilities.tolist(), steps.signing_probabilities.tolist()
        for embedding, emission, signing in zip(steps.embeddings, *probabilities, strict=True):
            history = self._history if self._segment else self._history[-_MAX_CONTEXT_STEPS:]
            self._history = (*history, _Step(self._step_count, signing, embedding))
            if emission > _MIN_STEP_PROBABILITY:
                self._segment += (_Step(self._step_count, emission, embedding),)
            if self._segment and self._is_segment_complete():
                emissions += self.close_segment()
            self._step_count += 1
        return emissions

    def close_segment(self) -> list[Emission]:
        """Decode the steps that are pending."""
        segment, self._segment = self._segment, ()
        if not segment:
            return []
        indices, probabilities, embeddings = map(np.array, zip(*segment, strict=True))
        logits = self._score_labels(embeddings)
        # Relative to each step's best label, so that doubt about the label does not delete a sign.
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        certainties = self._is_whole_sign[scores.argmax(axis=1)] / scores.sum(axis=1)
        weighted = probabilities * (1 + _CERTAINTY_GAIN * certainties**2)
        probabilities = weighted / (weighted + 1 - probabilities)
        labels, anchors = _search_prefixes(indices.tolist(), probabilities.tolist(), scores)
        if not labels:
            return []
        # Each step supports the nearby label that it scores highest.
        affinities = scores[:, labels] / (1 + np.square(indices[:, None] - indices[anchors]))
        owners = affinities.argmax(axis=1)
        owners[anchors] = range(len(labels))
        emissions = []
        for position, label in enumerate(labels):
            mask = owners == position
            embedding = (probabilities[mask] * np.sqrt(scores[mask, label])) @ embeddings[mask]
            step_index = int(indices[anchors[position]])
            probability = combine_probabilities(probabilities[mask].tolist())
            context = normalize_vector(self._sum_context(step_index))
            embedding, is_whole_sign = normalize_vector(embedding), bool(self._is_whole_sign[label])
            emissions.append(Emission(embedding, context, probability, step_index, is_whole_sign))
            self._context_start = step_index + _TRANSITION_STEPS
        return emissions

    def _sum_context(self, step_index: int) -> NDArray[np.float32]:
        start = min(max(self._context_start, step_index - _MAX_CONTEXT_STEPS), step_index)
        offset = self._history[0].step_index
        steps = self._history[max(start - offset, 0) : step_index + 2 - offset]
        _, weights, embeddings = map(np.array, zip(*steps, strict=True))
        return np.asarray((weights + 1e-3) @ embeddings)

    def _is_segment_complete(self) -> bool:
        gap = self._step_count - self._segment[-1].step_index
        if gap >= _LONG_GAP_STEPS or (gap and len(self._segment) >= _MAX_SEGMENT_STEPS):
            return True
        if gap < _SHORT_GAP_STEPS:
            return len(self._segment) >= 2 * _MAX_SEGMENT_STEPS
        recent_probabilities = [step.probability for step in self._segment[-4:]]
        return combine_probabilities(recent_probabilities) > _CERTAIN_PROBABILITY


def normalize_vector(vector: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(vector / math.sqrt(vector @ vector), np.float32)


def combine_probabilities(probabilities: list[float]) -> float:
    return 1 - math.prod(1 - probability for probability in probabilities)


def _search_prefixes(
    step_indices: list[int], probabilities: list[float], scores: NDArray[np.float32]
) -> tuple[list[int], list[int]]:
    """Return the best label sequence by CTC prefix beam search, and each label's row in `scores`.

    A causal encoder can spread one emission over many steps, which greedy decoding would miss.
    """
    # By prefix: the probability of ending in a blank, and of ending in its last label.
    beams: dict[_Prefix, list[float]] = {(): [1.0, 0.0]}
    # By prefix: the probability of the best path to its last label, and that path's rows.
    alignments: dict[_Prefix, tuple[float, _Prefix]] = {(): (1.0, ())}
    candidates = np.argpartition(-scores, _CANDIDATE_COUNT - 1)[:, :_CANDIDATE_COUNT].tolist()
    for row, probability in enumerate(probabilities):
        follows_blank = row > 0 and step_indices[row] > step_indices[row - 1] + 1
        next_beams: defaultdict[_Prefix, list[float]] = defaultdict(lambda: [0.0, 0.0])
        next_alignments = dict(alignments)
        for prefix, (blank_mass, label_mass) in beams.items():
            if follows_blank:
                blank_mass, label_mass = blank_mass + label_mass, 0.0
            next_beams[prefix][0] += (blank_mass + label_mass) * (1 - probability)
            if label_mass:
                next_beams[prefix][1] += label_mass * probability * float(scores[row, prefix[-1]])
            for label in candidates[row]:
                mass = blank_mass + (0 if prefix[-1:] == (label,) else label_mass)
                mass *= probability * float(scores[row, label])
                extended = (*prefix, label)
                next_beams[extended][1] += mass
                if extended not in beams or mass > next_alignments[extended][0]:
                    next_alignments[extended] = mass, (*alignments[prefix][1], row)
        best = nlargest(_BEAM_SIZE, next_beams.items(), key=lambda item: sum(item[1]))
        total = sum(best[0][1])
        beams = {prefix: [mass / total for mass in masses] for prefix, masses in best}
        alignments = {prefix: next_alignments[prefix] for prefix in beams}
    best_prefix = next(iter(beams))
    return list(best_prefix), list(alignments[best_prefix][1])
