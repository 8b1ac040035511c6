"""Prosody of the torso and head: a shift for each clause and locus, and a nod at clause ends."""

from collections.abc import Sequence, Set
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from signavox.lexicon.glosses import is_negative_gloss
from signavox.lexicon.sentence import NonManualMarker
from signavox.motion.frame import get_joint_columns
from signavox.motion.head import HEAD_COLUMNS, rotate_head
from signavox.motion.interpolation import compute_minimum_jerk_profile, smooth_track
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX
from signavox.motion.timeline import Timeline

# The arms and head are rigid with this joint's rotation, so it preserves their contacts.
_TORSO_COLUMNS = get_joint_columns(JOINT_INDEX["spine1"])
# Torso rotations are pitch, yaw and roll, in radians. Consecutive clauses lean to opposite sides.
_CLAUSE_ROTATION = np.array([0.02, 0.035, -0.022])
_SIGN_VARIATION = np.array([0.02, 0.025, 0.01])
_ROTATION_PER_AZIMUTH = np.array([0.0, 0.15, -0.04])
# Slow enough that alternating loci cannot resemble a headshake.
_TORSO_SIGMA_FRAMES = 8.0
_TORSO_FADE_FRAMES = 10
_NOD_PITCH_RADIANS = 0.13 * np.sin(np.linspace(0, np.pi, 13)[1:-1]) ** 2
_CLAUSE_MARKERS = frozenset({NonManualMarker.TOPIC, NonManualMarker.CONDITION})


class SignContext(NamedTuple):
    gloss: str
    markers: Set[NonManualMarker]
    ends_sentence: bool
    locus_azimuth: float
    is_spelled: bool  # a fingerspelled word or a number


def add_posture(timeline: Timeline, signs: Sequence[SignContext], seed: int) -> None:
    """Add torso shifts and nods to `timeline.frames`, in place. The first and last stay at rest."""
    frames = timeline.frames
    ends_clause = [
        *(
            s.ends_sentence or bool(s.markers & _CLAUSE_MARKERS - n.markers)
            for s, n in pairwise(signs)
        ),
        True,
    ]
    rotations = np.zeros((len(frames), 3))
    for index in _find_nod_signs(signs, ends_clause):
        start, end = timeline.starts[index], timeline.ends[index]
        # A sign that has its own head movement keeps it.
        if not frames[start:end, HEAD_COLUMNS].any():
            pitches = rotations[end - 2 : -1, 0][: len(_NOD_PITCH_RADIANS)]
            pitches += _NOD_PITCH_RADIANS[: len(pitches)]
    rotate_head(frames, rotations)
    frames[:, _TORSO_COLUMNS] += _compute_torso_rotations(timeline, signs, ends_clause, seed)


def _find_nod_signs(signs: Sequence[SignContext], ends_clause: Sequence[bool]) -> list[int]:
    """A nod affirms, so a sentence with a question or a negation only holds its last sign."""
    indices, start = [], 0
    for end, sign in enumerate(signs, start=1):
        if sign.ends_sentence:
            clause_ends = [index for index in range(start, end) if ends_clause[index]]
            if all(
                s.markers <= _CLAUSE_MARKERS and not is_negative_gloss(s.gloss)
                for s in signs[start:end]
            ):
                indices += clause_ends
            start = end
    return indices


def _compute_torso_rotations(
    timeline: Timeline, signs: Sequence[SignContext], ends_clause: Sequence[bool], seed: int
) -> FloatArray:
    noise = np.random.default_rng(seed).uniform(-1, 1, (len(signs) + 1, 3))
    sides = np.sign(noise[0, 0]) * (-1) ** np.cumsum([False, *ends_clause[:-1]])
    azimuths = np.array([sign.locus_azimuth for sign in signs])
    # A locus replaces the clause's lean, which could oppose it.
    targets = _CLAUSE_ROTATION * np.where(
        [True, False, False], 1, (sides * (azimuths == 0))[:, None]
    )
    targets += azimuths[:, None] * _ROTATION_PER_AZIMUTH + noise[1:] * _SIGN_VARIATION
    # Letters and digits differ subtly, so the signer faces the addressee squarely for them.
    targets[[sign.is_spelled for sign in signs]] = 0
    times = np.arange(len(timeline.frames))
    track = smooth_track(
        targets[timeline.hold_ends[:-1].searchsorted(times, "right")], _TORSO_SIGMA_FRAMES
    )
    fade = np.minimum(np.minimum(times, times[::-1]) / _TORSO_FADE_FRAMES, 1)
    return np.asarray(track * compute_minimum_jerk_profile(fade)[:, None])
