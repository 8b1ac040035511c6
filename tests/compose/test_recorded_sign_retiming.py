import numpy as np
import pytest
from scipy.signal import find_peaks

from signavox.compose.braid.keyframes import retime_recorded_sign
from signavox.compose.braid.pipeline import compose_with_braid
from signavox.lexicon.recorded import RecordedSign
from signavox.motion.frame import FPS, RIGHT_HAND, get_joint_columns
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_INDEX

ELBOW_COLUMN = get_joint_columns(JOINT_INDEX["right_elbow"]).start + 1
KNUCKLE_COLUMN = get_joint_columns(JOINT_INDEX["right_index1"]).start + 2


def make_recorded_sign(tap_count, column=ELBOW_COLUMN, radians=0.1, source="lexicon"):
    """Return slow taps between two long holds, with jitter in the fingers."""
    flexion = np.pad(1 - np.cos(np.linspace(0, 2 * np.pi * tap_count, 16 * tap_count + 1)), 10) / 2
    frames = np.tile(rest_frame(), (len(flexion), 1))
    frames[:, RIGHT_HAND] += np.random.default_rng(tap_count).normal(0, 0.02, (len(flexion), 45))
    frames[:, column] += radians * flexion
    return RecordedSign("TAP", frames, source)


@pytest.mark.parametrize("tap_count", [1, 2, 4])
@pytest.mark.parametrize(("column", "radians"), [(ELBOW_COLUMN, 0.1), (KNUCKLE_COLUMN, 0.8)])
def test_retiming_preserves_every_tap_in_a_third_of_the_frames(tap_count, column, radians):
    original = make_recorded_sign(tap_count, column, radians)
    frames = retime_recorded_sign(original).frames
    assert len(original.frames) / 4 < len(frames) < len(original.frames) / 3
    assert len(find_peaks(frames[:, column], prominence=0.8 * radians)[0]) == tap_count
    np.testing.assert_array_equal(frames[[0, -1]], original.frames[[0, -1]])


def test_stationary_recording_keeps_the_minimum_length():
    stationary = RecordedSign("STILL", np.tile(rest_frame(), (20, 1)), "lexicon")
    np.testing.assert_array_equal(retime_recorded_sign(stationary).frames, stationary.frames[:6])


def test_recorded_signs_have_natural_tempo_and_numbers_are_not_retimed(braid):
    number = make_recorded_sign(1, source="number")
    signs = [*(make_recorded_sign(tap_count) for tap_count in (1, 1, 2, 1)), number]
    timeline = compose_with_braid(braid, signs, [False] * 4 + [True], [False] * 5, 0)
    assert FPS * 4 / (timeline.ends[3] - timeline.starts[0]) > 1.5
    assert timeline.ends[4] - timeline.starts[4] == len(number.frames)
