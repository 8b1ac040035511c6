"""The turn detector, on scripted palm heights and signing probabilities."""

import numpy as np
import pytest

from signavox.models.recognizer.encoder_stream import EncodedSteps
from signavox.models.recognizer.keypoints import KEYPOINT_COUNT, split_hands
from signavox.recognition.turn_detector import TurnDetector

CHUNK_SECONDS, END_OF_TURN_SECONDS = 0.16, 0.8


def push_chunk(detector, palm_height, signing_probabilities=(0, 0)):
    """With a `palm_height` of None, no hand is detected."""
    keypoints = np.ones((4, KEYPOINT_COUNT, 3), np.float32)
    hands = split_hands(keypoints)
    hands[:] = 0
    if palm_height is not None:
        hands[:, 1] = -0.3, palm_height, 0
    steps = EncodedSteps(np.zeros((2, 1)), np.zeros(2), np.array(signing_probabilities))
    detector.push_steps(keypoints, steps)


def start_turn(rest_height):
    detector = TurnDetector()
    push_chunk(detector, rest_height, (0, 1))
    for palm_height in (-0.4, 0.2):
        push_chunk(detector, palm_height, (1, 1))
    return detector


@pytest.mark.parametrize(
    ("rest_height", "final_height", "expected_seconds"),
    [(None, -1.4, 0.8), (-0.9, -0.8, 0.8), (None, -0.9, 1.6), (-1.4, -0.9, 1.6), (-0.5, -0.4, 1.6)],
)
def test_a_hand_held_above_its_rest_height_is_a_hesitation(
    rest_height, final_height, expected_seconds
):
    detector = start_turn(rest_height)
    for _ in range(round(expected_seconds / CHUNK_SECONDS)):
        assert not detector.has_ended(END_OF_TURN_SECONDS)
        push_chunk(detector, final_height)
    assert detector.has_ended(END_OF_TURN_SECONDS)


def test_a_turn_does_not_end_on_the_first_step_of_a_sign():
    detector = start_turn(None)
    for signing_probabilities in [(0, 0)] * 4 + [(0, 1)]:
        push_chunk(detector, -1.4, signing_probabilities)
    assert not detector.has_ended(END_OF_TURN_SECONDS)
    push_chunk(detector, -1.4)
    assert detector.has_ended(END_OF_TURN_SECONDS)
