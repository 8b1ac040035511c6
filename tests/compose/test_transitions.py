"""Hand motion in transitions between random signs. The bounds tolerate lexicon changes."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from signavox.compose.composer import ComposeOptions, Composer
from signavox.lexicon.sentence import parse_glosses
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.plausibility import sample_finger_bones


@pytest.fixture(scope="module")
def get_transitions(translator, braid):
    """A function that returns each transition's poses, with one frame of each adjacent sign."""
    composer = Composer(translator.lexicon, translator.limits, braid)
    glosses = np.random.default_rng(0).choice(sorted(translator.lexicon.entries), 200)
    sentences = parse_glosses(" ".join(glosses))

    @cache
    def compose_transitions(method):
        clip = composer.compose_sentences(sentences, ComposeOptions(transition=method)).clip
        return [
            compute_forward_kinematics(clip.frames[a.end - 1 : b.start + 1])
            for a, b in pairwise(clip.signs)
        ]

    return compose_transitions


def compute_step_lengths(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=-1)


@pytest.mark.parametrize("transition", ["interpolate", "braid"])
def test_fingertip_motion_is_continuous(get_transitions, transition):
    # Long transitions are fast, so a discontinuity is a step that covers most of the path.
    for distances in (
        compute_step_lengths(pose.fingertips).max(axis=1) for pose in get_transitions(transition)
    ):
        assert distances.max() < max(0.05, 0.65 * distances.sum())
        assert distances.max() * 25 < 8  # meters per second


def test_interpolate_has_low_speed_at_transition_edges(get_transitions):
    assert (
        max(
            compute_step_lengths(pose.fingertips)[[0, -1]].max()
            for pose in get_transitions("interpolate")
        )
        < 0.05
    )


def test_braid_bounds_wrist_acceleration(get_transitions):
    wrists = [side.get_joint_index("wrist") for side in Side]
    accelerations = [
        compute_step_lengths(np.diff(pose.positions[:, wrists], axis=0)).max()
        for pose in get_transitions("braid")
    ]
    assert np.percentile(accelerations, 95) < 0.06


@pytest.mark.parametrize("transition", ["interpolate", "braid"])
def test_fingers_rarely_intersect_in_transitions(get_transitions, transition):
    def has_collision(pose):
        left, right = (sample_finger_bones(pose, side)[1:-1] for side in Side)
        return min(cdist(a, b).min() for a, b in zip(left, right, strict=True)) < 0.009

    assert np.mean([has_collision(pose) for pose in get_transitions(transition)]) < 0.02
