"""A nearest-template sign recognizer. It has no weights, so it is independent of any generator.

Its scores are frozen and pinned by a test, so that metrics are comparable across releases. To
change them, increment VERSION and measure every metric again.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.glosses import extract_fingerspelled_word, make_fingerspelled_gloss
from signavox.lexicon.lexicon import Lexicon
from signavox.motion import dtw
from signavox.motion.frame import Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import FINGER_JOINTS, Side

VERSION = 1

type Float32Array = NDArray[np.float32]

# The difference that costs 1, in meters. Orientations are unscaled unit vectors.
_POSITION_SCALE, _FINGERTIP_SCALE, _VELOCITY_SCALE = 0.16, 0.07, 0.045
_NON_DOMINANT_WEIGHT = 0.6
# A hand's weight ramps from 0 at hip height to 1 at stomach height.
_ACTIVE_HEIGHTS = (-0.42, -0.26)
# A transition frame costs this much more than its nearest template frame.
_TRANSITION_PENALTY = 0.7
_INSERTION_PENALTY = 2.2
# Repeating or skipping a template frame costs 0.1.
_STEP_PATTERN = dtw.StepPattern((0.1, 0.0, 0.1))
# A preparation or retraction frame costs this quantile of its distances to template frames.
_BACKGROUND_QUANTILE = 0.05


def extract_hand_features(frames: Frames) -> Float32Array:
    """Return features [T, F]: each hand's position, velocity, orientation and shape."""
    pose = compute_forward_kinematics(frames)
    hand_features = []
    for side, weight in ((Side.RIGHT, 1.0), (Side.LEFT, _NON_DOMINANT_WEIGHT)):
        wrist = side.get_joint_index("wrist")
        orientation = pose.orientations[:, wrist]
        fingertips = pose.fingertips[:, 5 * side : 5 * side + 5] - pose.positions[:, wrist, None]
        position = pose.positions[:, FINGER_JOINTS[side]].mean(axis=1)
        velocity = np.gradient(position, axis=0) if len(position) > 1 else np.zeros_like(position)
        features = [
            position / _POSITION_SCALE,
            velocity / _VELOCITY_SCALE,
            orientation[:, :, :2].reshape(-1, 6),
            (fingertips @ orientation).reshape(-1, 15) / _FINGERTIP_SCALE,
        ]
        activity = np.interp(position[:, 1:2], _ACTIVE_HEIGHTS, (0, 1))
        hand_features.append(weight * activity * np.concatenate(features, axis=1))
    return np.concatenate(hand_features, axis=1, dtype=np.float32)


class TemplateRecognizer:
    """DTW over stroke templates. Templates and inputs are right-handed, at 25 fps."""

    def __init__(self, templates: Iterable[tuple[str, Frames]]) -> None:
        self._labels, strokes = zip(*templates, strict=True)
        # Every template's frames, followed by the rest pose.
        features = [extract_hand_features(frames) for frames in (*strokes, rest_frame()[None])]
        self._features = np.concatenate(features)
        lengths = np.array([len(stroke) for stroke in strokes])
        self._final_states = np.cumsum(lengths) - 1
        self._offsets = dtw.compute_frame_offsets(lengths)

    @classmethod
    def from_lexicon(cls, lexicon: Lexicon) -> Self:
        """Use every entry, with letters at fingerspelling speed, and the numbers 1 to 100."""
        signs = [
            lexicon.fingerspell_word(letter)
            if (letter := extract_fingerspelled_word(gloss))
            else lexicon.get_sign(gloss)
            for gloss in lexicon.entries
        ]
        # 0 is identical to the letter O.
        signs += [lexicon.build_number_sign(str(number)) for number in range(1, 101)]
        return cls((sign.gloss, sign.frames) for sign in signs)

    def rank(self, frames: Frames) -> list[tuple[str, float]]:
        """Return (label, cost) pairs by ascending cost for one sign, which may be untrimmed."""
        costs, rest_costs = self._compute_costs(frames)
        background_costs = np.minimum(np.quantile(costs, _BACKGROUND_QUANTILE, axis=1), rest_costs)
        totals = np.full(len(self._offsets), np.inf, np.float32)
        template_costs = totals[self._final_states]
        # Repeating each frame allows signing at up to four times the template's speed.
        for row in np.repeat(costs - background_costs[:, None], 2, axis=0):
            transitions = dtw.compute_transition_costs(totals, _STEP_PATTERN, self._offsets, 0)
            totals = transitions.min(axis=0) + row
            template_costs = np.minimum(template_costs, totals[self._final_states])
        ranking: dict[str, float] = {}
        for index in np.argsort(template_costs, kind="stable"):
            cost = float(template_costs[index]) / (2 * len(frames))
            ranking.setdefault(self._labels[index], cost)
        return list(ranking.items())

    def read(self, frames: Frames) -> list[str]:
        """Transcribe continuous signing by one-pass DTW, with letters joined into words."""
        costs, rest_costs = self._compute_costs(frames)
        gap_costs = np.minimum(costs.min(axis=1) + _TRANSITION_PENALTY, rest_costs)
        states = np.arange(len(self._offsets))
        totals = np.full(len(states), np.inf, np.float32)
        start_frames = np.zeros(len(states), np.intp)
        # The best hypothesis for each prefix of `frames`, and the cost of the last one.
        hypotheses: list[tuple[str, ...]] = [()]
        best_cost = 0.0
        for frame, row in enumerate(costs):
            entry_cost = best_cost + _INSERTION_PENALTY
            steps = dtw.compute_transition_costs(totals, _STEP_PATTERN, self._offsets, entry_cost)
            minima = steps.min(axis=0)
            # The first minimum's index. `argmin` is ten times slower along this axis.
            strides = (steps[0] > minima) * (np.int8(1) + (steps[1] > minima))
            totals = minima + row
            start_frames = start_frames.take(states - strides)
            np.putmask(start_frames, strides > self._offsets, frame)
            template_index = int(totals[self._final_states].argmin())
            state = self._final_states[template_index]
            if totals[state] < best_cost + gap_costs[frame]:
                best_cost = float(totals[state])
                hypotheses.append((*hypotheses[start_frames[state]], self._labels[template_index]))
            else:
                best_cost += float(gap_costs[frame])
                hypotheses.append(hypotheses[-1])
        return _join_letters(hypotheses[-1])

    def _compute_costs(self, frames: Frames) -> tuple[Float32Array, Float32Array]:
        """Return the distances to every template frame [T, S] and to the rest pose [T]."""
        distances = dtw.compute_pairwise_distances(extract_hand_features(frames), self._features)
        return distances[:, :-1], distances[:, -1]


def _join_letters(labels: Iterable[str]) -> list[str]:
    glosses: list[str] = []
    for label in labels:
        prefix = extract_fingerspelled_word(glosses[-1]) if glosses else None
        if prefix and (letter := extract_fingerspelled_word(label)):
            glosses[-1] = make_fingerspelled_gloss(prefix + letter)
        else:
            glosses.append(label)
    return glosses
