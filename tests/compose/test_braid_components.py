import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.compose.braid.durations import split_into_chunks
from signavox.compose.braid.keyframes import (
    extract_keyframed_signs,
    retime_signs,
    round_preserving_sum,
)
from signavox.compose.braid.postprocessing import compute_min_transition_frames, limit_joint_speeds
from signavox.compose.braid.rotation_deltas import (
    apply_frame_deltas,
    compute_frame_deltas,
    compute_joint_angle_distances,
)
from signavox.motion.frame import get_joint_columns
from signavox.motion.interpolation import concatenate_with_transitions, stretch_frames
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_INDEX
from support import make_random_frames

ELBOW_COLUMN = get_joint_columns(JOINT_INDEX["right_elbow"]).start + 1


@given(st.lists(st.floats(0, 40), min_size=1, max_size=30))
def test_rounding_preserves_the_sum_with_error_below_one(values):
    rounded = round_preserving_sum(np.array(values))
    assert rounded.sum() == np.rint(np.sum(values))
    assert (np.abs(rounded - values) < 1).all()


@given(st.integers(1, 200), st.integers(2, 32), st.lists(st.integers(0, 200)))
def test_chunks_cover_every_transition_once(sign_count, max_signs, clause_starts):
    chunks = split_into_chunks(sign_count, max_signs, clause_starts)
    assert all(chunk.stop - chunk.start <= max_signs for chunk in chunks)
    assert [n for chunk in chunks for n in range(chunk.start, chunk.stop - 1)] == list(
        range(sign_count - 1)
    )


def test_long_sentence_is_split_at_a_clause_start():
    assert split_into_chunks(40, 32, [3, 20]) == [slice(0, 21), slice(20, 40)]


@pytest.mark.parametrize("segment_count", [2, 3, 5])
def test_retiming_preserves_every_tap_at_every_length(segment_count):
    frames = np.tile(rest_frame(), (7 * segment_count + 1, 1))
    frames[:, ELBOW_COLUMN] += 0.15 * (
        1 - np.cos(np.linspace(0, np.pi * segment_count, len(frames)))
    )
    (sign,) = extract_keyframed_signs([frames])
    assert sign.min_frames == 3 * segment_count + 1

    def count_taps(motion):
        return np.isclose(motion[:, ELBOW_COLUMN], frames[:, ELBOW_COLUMN].max(), atol=1e-5).sum()

    lengths = range(sign.min_frames, len(frames) + 1)
    assert {count_taps(retime_signs([sign], np.array([n]))[0]) for n in lengths} == {
        count_taps(frames)
    }
    assert min(count_taps(stretch_frames(frames, n)) for n in lengths) < count_taps(frames)


@given(st.integers(0, 1000))
def test_frame_deltas_round_trip_for_angles_beyond_pi(seed):
    start, end = make_random_frames(seed, std=1.5), make_random_frames(seed + 1, std=1.5)
    actual = apply_frame_deltas(start, compute_frame_deltas(start, end))
    assert compute_joint_angle_distances(actual, end).max() < 1e-3
    unchanged = apply_frame_deltas(start, compute_frame_deltas(start, start))
    np.testing.assert_array_equal(unchanged, start)


@given(st.integers(0, 1000))
def test_speed_limit_slows_transitions_and_preserves_signs(seed):
    segments, limits = [make_random_frames(seed + n, 1) for n in range(4)], np.full(55, 0.3)
    frames, starts = concatenate_with_transitions(
        segments, compute_min_transition_frames(segments, limits).tolist()
    )
    assert compute_joint_angle_distances(frames[:-1], frames[1:]).max() > 0.3
    limit_joint_speeds(frames, starts[:-1] + 1, starts[1:], limits)
    assert compute_joint_angle_distances(frames[:-1], frames[1:]).max() <= 0.3
    np.testing.assert_array_equal(frames[starts], np.concatenate(segments))
