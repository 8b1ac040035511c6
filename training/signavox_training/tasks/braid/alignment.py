"""Forced alignment: gloss times for a sentence whose glosses are known, from the recognizer."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from signavox.compose.braid.keyframes import IntArray, find_speed_minima
from signavox.errors import SignavoxError
from signavox.gloss.memory.readers import TimedGloss
from signavox.lexicon.lexicon import Lexicon
from signavox.models.recognizer.config import FRAMES_PER_STEP
from signavox.models.recognizer.keypoints import Keypoints
from signavox.motion import dtw
from signavox.motion.frame import FPS, Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.recognition.labels import UNKNOWN_SIGN, split_gloss
from signavox.recognition.recognizer import SignRecognizer
from signavox_training.tasks.recognition.recorded_clips import LabelResolver, split_sentence

# Each gloss has a state before its CTC emission, one during it and one after it.
_STATES_PER_GLOSS = 3
_LEFT_TO_RIGHT = dtw.StepPattern((0.0, 0.0))
# Added to each probability, so that a gloss that was not signed as written has a bounded cost.
_PROBABILITY_FLOOR = 1e-3
# A gloss whose probability never reaches this was not found, and its times are unreliable.
_MIN_PEAK_PROBABILITY = 0.05
# The encoder is causal: its label changes this many frames after the middle of a transition.
_LABEL_DELAY_FRAMES, _LABEL_DELAY_STD = 2, 3.0
_TRANSITION_FRAMES, _DEFAULT_TRANSITION_FRAMES = range(2, 15), 6
_MIN_SIGN_FRAMES = 4


class GlossAligner:
    def __init__(self, recognizer: SignRecognizer, lexicon: Lexicon) -> None:
        self._recognizer, self._resolver = recognizer, LabelResolver(lexicon)
        self._label_ids = {label: i for i, label in enumerate(recognizer.prototypes.labels)}

    def align_sentence(self, text: str, keypoints: Keypoints, frames: Frames) -> list[TimedGloss]:
        """Time each word of `text`. A word that the recognizer does not find has the gloss None.

        `keypoints` and `frames` are the same recording at 25 fps.
        """
        glosses = [self._resolver.resolve_sentence_word(word) for word in split_sentence(text)]
        min_frames = _STATES_PER_GLOSS * len(glosses) + 2 + FRAMES_PER_STEP
        if not glosses or len(frames) < min_frames:
            reason = f"Cannot align {len(glosses)} glosses to {len(frames)} frames."
            raise SignavoxError("invalid_index", reason)
        steps = self._recognizer.encoders.create_stream().push_keypoints(keypoints)
        label_probabilities = softmax(self._recognizer.prototypes.compute_logits(steps[0]), axis=1)
        gloss_probabilities = np.stack(
            [label_probabilities[:, self._get_label_ids(g)].sum(axis=1) for g in glosses], axis=1
        )
        probabilities, emissions, signing = (
            values.repeat(FRAMES_PER_STEP, axis=0)[: len(frames)]
            for values in (gloss_probabilities, *steps[1:])
        )
        changes = find_label_changes(probabilities, emissions, signing)
        spans = find_sign_spans(compute_forward_kinematics(frames).fingertips, changes)
        peaks = [probabilities[a:b, i].max() for i, (a, b) in enumerate(pairwise(changes))]
        return [
            TimedGloss(gloss if peak >= _MIN_PEAK_PROBABILITY else None, start / FPS, end / FPS)
            for gloss, peak, (start, end) in zip(glosses, peaks, spans, strict=True)
        ]

    def _get_label_ids(self, gloss: str) -> list[int]:
        unknown_id = self._label_ids[UNKNOWN_SIGN]
        return list({self._label_ids.get(label, unknown_id) for label in split_gloss(gloss)})


def find_label_changes(
    probabilities: FloatArray, emissions: FloatArray, signing: FloatArray
) -> IntArray:
    """Return the first frame of each of K glosses, then the end of the last, by Viterbi decoding.

    `probabilities` is [T, K]. `emissions` and `signing` are the encoder's probabilities [T].
    """
    emission_terms = np.stack([1 - emissions, emissions, 1 - emissions], axis=1)
    factors = probabilities[:, :, None], emission_terms[:, None], signing[:, None, None]
    gloss_costs = sum(-np.log(factor + _PROBABILITY_FLOOR) for factor in factors)
    rest_costs = -np.log(1 - signing[:, None] + _PROBABILITY_FLOOR) - np.log(_MIN_PEAK_PROBABILITY)
    costs = np.hstack([rest_costs, np.reshape(gloss_costs, (len(signing), -1)), rest_costs])
    _, states = dtw.backtrack_path(dtw.accumulate_costs(costs, _LEFT_TO_RIGHT), _LEFT_TO_RIGHT)
    return np.searchsorted(states, np.arange(1, costs.shape[1], _STATES_PER_GLOSS))


def find_sign_spans(fingertips: FloatArray, changes: Sequence[int] | IntArray) -> list[list[int]]:
    """Return each sign's start and end frame. A transition runs between two speed minima.

    At each of `changes`, it has the best product of length, straightness and proximity.
    """
    minima = find_speed_minima(fingertips)
    before, after = minima[np.argwhere(np.isin(minima - minima[:, None] - 1, _TRANSITION_FRAMES)).T]
    meters = np.linalg.norm(fingertips[after] - fingertips[before], axis=-1).mean(axis=-1)
    paths = np.linalg.norm(np.diff(fingertips, axis=0), axis=-1).mean(axis=-1).cumsum()
    straightness = meters / (paths[after - 1] - paths[before - 1] + 1e-6)
    starts, ends = before + 1, after
    centers = np.maximum(np.array(changes) - _LABEL_DELAY_FRAMES, 0)
    # A transition stays between the middles of its two signs, so that the spans cannot overlap.
    limits = np.r_[0, (centers[:-1] + centers[1:]) // 2, len(fingertips)]
    half_sign, half_transition = _MIN_SIGN_FRAMES // 2, _DEFAULT_TRANSITION_FRAMES // 2
    edges = []
    for center, low, high in zip(centers, limits + half_sign, limits[1:] - half_sign, strict=False):
        deviations = ((starts + ends) / 2 - center) / _LABEL_DELAY_STD
        is_candidate = np.abs(deviations) < 2
        transition = center - half_transition, center + half_transition
        if is_candidate.any():
            index = (is_candidate * meters * straightness * np.exp(-(deviations**2) / 2)).argmax()
            transition = starts[index], ends[index]
        edges += np.clip(transition, low, max(high, 0)).tolist()
    return [edges[index : index + 2] for index in range(1, len(edges) - 1, 2)]
