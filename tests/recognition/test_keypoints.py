"""Keypoints do not depend on the camera's roll, mirroring or image shape, or on chunk sizes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.models.recognizer.keypoints import KeypointExtractor, extract_keypoints, split_hands
from signavox.motion.landmarks.layout import join_landmarks, split_landmarks
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.skeleton import Side
from support import compose_frames


@pytest.fixture(scope="module")
def landmarks(translator):
    return project(compose_frames(translator, "HELLO SCHOOL"), WIDE_CAMERA)


def transform_image(landmarks, matrix, aspect=1.0):
    """Apply the 2 x 2 `matrix` to a square image, and show the result at `aspect`."""
    pose, hands = split_landmarks(landmarks.copy())
    for points in (pose, hands):
        points[..., :2] = (points[..., :2] - 0.5) @ matrix * (1, aspect) + 0.5
        points[..., 2] *= np.linalg.norm(matrix[:, 0])
    return join_landmarks(pose, hands)


@given(
    angle=st.floats(-np.pi, np.pi),
    scale=st.floats(0.5, 2),
    x_sign=st.sampled_from([1, -1]),
    aspect=st.sampled_from([9 / 16, 1.0, 16 / 9]),
)
def test_keypoints_are_invariant_to_the_camera(landmarks, angle, scale, x_sign, aspect):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    transformed = transform_image(landmarks, scale * rotation * (x_sign, 1), aspect)
    expected = extract_keypoints(landmarks, 25, 1)
    np.testing.assert_allclose(extract_keypoints(transformed, 25, aspect), expected, atol=1e-3)


@given(fps=st.sampled_from([12.5, 24, 30, 60]), cuts=st.lists(st.integers(0, 40), max_size=6))
def test_chunk_sizes_do_not_change_the_keypoints(landmarks, fps, cuts):
    extractor = KeypointExtractor(fps, 1)
    chunks = [extractor.push_landmarks(chunk) for chunk in np.split(landmarks, sorted(cuts))]
    expected = extract_keypoints(landmarks, fps, 1)
    assert len(expected) == pytest.approx(len(landmarks) * 25 / fps, abs=2)
    np.testing.assert_allclose(np.concatenate(chunks), expected, atol=1e-5)


def test_one_hand_in_both_slots_is_kept_on_its_own_side(landmarks):
    pose, hands = split_landmarks(landmarks[12:16].copy())
    hands[:, Side.LEFT] = hands[:, Side.RIGHT]
    is_detected = split_hands(extract_keypoints(join_landmarks(pose, hands), 25, 1)).any((2, 3))
    assert is_detected[:, Side.RIGHT].all()
    assert not is_detected[:, Side.LEFT].any()
