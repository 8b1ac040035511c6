import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import unwrap_frames
from signavox.motion.interpolation import (
    StreamResampler,
    concatenate_with_transitions,
    resample_frames,
    sample_frames,
    stretch_frames,
)
from signavox.motion.kinematics import compute_forward_kinematics
from support import make_random_frames

FRAME_RATES = st.sampled_from([1, 12.5, 24, 25, 29.97, 60, 120])


@given(st.integers(0, 10_000), st.floats(0, 5))
def test_sampling_matches_scipy_slerp(seed, time):
    frames = make_random_frames(seed, 6, 1.5)
    expected = Slerp(range(6), Rotation.from_rotvec(frames[:, 60:63]))(time)
    actual = Rotation.from_rotvec(sample_frames(frames, np.array([time]))[0, 60:63])
    assert (expected.inv() * actual).magnitude() < 1e-5


def test_interpolation_across_pi_takes_shorter_arc():
    frames = np.zeros((2, 206), np.float32)
    frames[:, 60] = 3.1, -3.1
    assert abs(stretch_frames(frames, 3)[1, 60]) == pytest.approx(np.pi, abs=1e-5)


def test_unwrap_removes_discontinuity_and_preserves_pose():
    frames = np.zeros((4, 206), np.float32)
    frames[:, 60] = 2.9, 3.1, -3.1, -2.9
    unwrapped = unwrap_frames(frames)
    assert np.abs(np.diff(unwrapped, axis=0)).max() < 0.21
    actual, expected = compute_forward_kinematics(np.stack([unwrapped, frames])).positions
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    np.testing.assert_allclose(unwrap_frames(frames[2:], unwrapped[1]), unwrapped[2:], atol=1e-6)


@given(FRAME_RATES, st.lists(st.integers(0, 30), max_size=6), st.integers(1, 30))
def test_stream_resampler_is_independent_of_chunking(fps, boundaries, count):
    frames, stream = make_random_frames(count, count), StreamResampler(fps)
    outputs = [stream.push_frames(chunk) for chunk in np.split(frames, sorted(boundaries))]
    streamed = np.concatenate([*outputs, stream.flush_frames()])
    np.testing.assert_allclose(streamed, resample_frames(frames, fps), atol=1e-5)


@given(FRAME_RATES)
def test_clip_resampling_preserves_duration_spans_and_face(fps):
    signs = (SignSpan("A", 5, 20, "lexicon"), SignSpan("B", 47, 50, "lexicon"))
    face = {"jawOpen": np.ones(50, np.float32)}
    clip = Clip(make_random_frames(0, 50), 25, signs, face).resample_to_fps(fps)
    assert clip.duration_seconds == pytest.approx(2, abs=1 / fps)
    assert len(clip.face["jawOpen"]) == len(clip.frames)
    assert all(0 <= sign.start < sign.end <= len(clip.frames) for sign in clip.signs)
    assert clip.signs[0].start / fps == pytest.approx(0.2, abs=1 / fps)


def test_transitions_are_minimum_jerk_and_preserve_segments():
    first, second = np.zeros((2, 2, 206), np.float32)
    second[:, 60] = 1
    frames, starts = concatenate_with_transitions([first, second, first], [3, 0])
    assert starts.tolist() == [0, 5, 7]
    np.testing.assert_allclose(frames[:, 60], [0, 0, 0.1035, 0.5, 0.8965, 1, 1, 0, 0], atol=1e-4)
