import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mannequin import Mannequin

from signavox.errors import SignavoxError
from signavox.motion import frame
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import JOINT_INDEX, JOINT_NAMES
from support import make_random_frames

BODIES = {is_flat: Mannequin("wooden", flat_hand_mean=is_flat) for is_flat in (True, False)}


@given(st.integers(0, 10_000), st.booleans())
def test_forward_kinematics_matches_mannequin_x(seed, is_flat):
    frames, body = make_random_frames(seed), BODIES[is_flat]
    pose = body.rest_pose(batch_dims=(len(frames),))
    pose["body_pose"] = frames[:, 0:63].reshape(-1, 21, 3)
    pose["hand_pose"] = np.hstack([frames[:, 161:206], frames[:, 116:161]]).reshape(-1, 30, 3)
    expected = body.joint_transforms(pose)
    actual = compute_forward_kinematics(frames if is_flat else frame.add_mean_hand_pose(frames))

    names = [n.lower().replace("l_", "left_").replace("r_", "right_") for n in body.joint_names]
    common_names = [name for name in JOINT_NAMES if name in names]
    assert len(common_names) == 52
    for name in common_names:
        transform, joint = expected[:, names.index(name)], JOINT_INDEX[name]
        np.testing.assert_allclose(actual.positions[:, joint], transform[:, :3, 3], atol=1e-5)
        np.testing.assert_allclose(actual.orientations[:, joint], transform[:, :3, :3], atol=1e-5)


def test_result_is_independent_of_batch_shape():
    frames = make_random_frames(0)
    expected = compute_forward_kinematics(frames).fingertips
    batched = compute_forward_kinematics(frames.reshape(2, 3, 206)).fingertips
    np.testing.assert_allclose(batched.reshape(expected.shape), expected)
    np.testing.assert_allclose(compute_forward_kinematics(frames[4]).fingertips, expected[4])


def test_frame_layout_matches_documentation():
    starts = {"left_hip": 0, "right_wrist": 60, "jaw": 113, "right_index1": 116, "left_thumb3": 203}
    assert {name: frame.get_joint_columns(JOINT_INDEX[name]).start for name in starts} == starts
    values = np.arange(206, dtype=np.float32)
    np.testing.assert_array_equal(frame.from_pose(frame.to_pose(values), values[63:113]), values)


def test_mean_hand_pose_conversion_round_trips():
    frames = make_random_frames(1)
    converted = frame.add_mean_hand_pose(frames)
    assert np.abs(converted - frames)[:, 116:].max() > 0.5
    np.testing.assert_allclose(frame.subtract_mean_hand_pose(converted), frames, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (5, np.nan, "NaN"),
        (5, np.inf, "infinity"),
        (60, 90, "right_wrist"),
        (70, 1e30, "expression"),
    ],
)
def test_invalid_frames_error_names_cause(column, value, message):
    frames = make_random_frames(0)
    frames[2, column] = value
    with pytest.raises(SignavoxError, match=message):
        frame.validate_frames(frames)
