import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from signavox.motion.frame import RIGHT_HAND
from signavox.motion.hand_model import FINGER_DIGITS, PALM_LANDMARK_INDICES, HandModel
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.hand_fit import (
    HAND_DEPTH_SCALE,
    MAX_DIGIT_ANGLES,
    MIN_DIGIT_ANGLES,
    fit_hands,
)
from signavox.motion.landmarks.project import get_hand_joints
from signavox.motion.skeleton import Side

SEEDS = st.integers(0, 2**32 - 1)


def sample_hand(rng):
    lower = 0.8 * MIN_DIGIT_ANGLES + 0.2 * MAX_DIGIT_ANGLES
    upper = 0.1 * MIN_DIGIT_ANGLES + 0.9 * MAX_DIGIT_ANGLES
    angles = rng.uniform(lower, upper).clip(MIN_DIGIT_ANGLES, MAX_DIGIT_ANGLES)
    angles[FINGER_DIGITS, 0] *= 0.4
    angles[FINGER_DIGITS, 4] = 0.65 * angles[FINGER_DIGITS, 3]
    return HandModel.from_angles(angles[None])


@given(SEEDS)
def test_hand_model_matches_skeleton(seed):
    hand = sample_hand(np.random.default_rng(seed))
    frames = np.zeros((1, 206))
    frames[:, RIGHT_HAND] = hand.compute_joint_rotations().reshape(1, 45)
    joints = get_hand_joints(compute_forward_kinematics(frames))[0, Side.RIGHT]
    errors = joints - joints[0] - hand.landmarks[0]
    assert np.abs(np.delete(errors, PALM_LANDMARK_INDICES, axis=0)).max() < 1e-6


@given(SEEDS, st.floats(0.5, 2.0))
def test_fit_recovers_angles_orientation_and_scale(seed, scale):
    rng = np.random.default_rng(seed)
    hand, rotation = sample_hand(rng), Rotation.random(rng=rng).as_matrix()
    fitted = fit_hands(scale * hand.landmarks @ rotation.T * (1, 1, HAND_DEPTH_SCALE))
    assert Rotation.from_matrix(fitted.orientations[0].T @ rotation).magnitude() < np.radians(6)
    errors = HandModel.from_angles(fitted.angles).landmarks - hand.landmarks
    assert np.linalg.norm(errors, axis=-1).max() < 0.012
    assert fitted.apparent_scale[0] == pytest.approx(scale, rel=0.06)


@given(SEEDS)
def test_fit_of_random_points_respects_joint_limits(seed):
    fitted = fit_hands(np.random.default_rng(seed).normal(0, 0.05, (4, 21, 3)))
    assert ((fitted.angles >= MIN_DIGIT_ANGLES) & (fitted.angles <= MAX_DIGIT_ANGLES)).all()
    assert np.linalg.det(fitted.orientations) == pytest.approx(1)
