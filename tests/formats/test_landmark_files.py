from copy import deepcopy

import numpy as np
import pytest
from pose_format import Pose
from pose_format.utils.generic import reduce_holistic

from signavox.errors import SignavoxError
from signavox.formats.options import ReadOptions
from signavox.formats.read import read_landmarks, read_motion, read_recording
from signavox.formats.write import write_motion
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.fit import fit_landmarks
from signavox.motion.landmarks.layout import hands_seen
from signavox.motion.landmarks.project import WIDE_CAMERA, project


def test_landmark_arrays_use_the_image_size_from_the_file_or_the_option(clip, tmp_path):
    values = project(clip.frames)
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", landmarks=values, world=values[:, :99], fps=25, width=4, height=3)
    for recording in (
        read_recording(tmp_path / "a.npy", fps=25, size=(640, 480)),
        read_recording(tmp_path / "a.npz"),
    ):
        assert (recording.aspect, recording.clip.fps) == (4 / 3, 25)
        np.testing.assert_array_equal(recording.landmarks, values)
        np.testing.assert_array_equal(recording.hands_seen, hands_seen(values))
        np.testing.assert_array_equal(recording.clip.frames, fit_landmarks(values, 25, 4 / 3))
    for options, message in (({"fps": 25}, "give --size WxH"), ({"size": (4, 3)}, "give --fps")):
        with pytest.raises(SignavoxError, match=message):
            read_motion(tmp_path / "a.npy", **options)


def test_landmarks_without_a_person_are_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((5, 258)))
    with pytest.raises(SignavoxError, match="No person"):
        read_motion(tmp_path / "a.npy", fps=25, size=(4, 3))


def offset_depth(pose):
    pose.body.data[..., 2] += 250
    return pose


def scale_depth_to_pixels(pose):
    pose.body.data[..., 2] *= pose.header.dimensions.width
    return pose


def double_image_width(pose):
    # pose-format caches the last header, so a mutated one would affect later tests.
    pose.header = deepcopy(pose.header)
    pose.header.dimensions.width *= 2
    pose.body.data[..., 2] /= 2
    pose.body.data[..., 0] += 256
    return pose


@pytest.mark.parametrize(
    "transform",
    [lambda pose: pose, offset_depth, scale_depth_to_pixels, double_image_width, reduce_holistic],
)
def test_pose_format_transforms_preserve_hand_positions(clip, tmp_path, transform):
    path = tmp_path / "a.pose"
    write_motion(clip, path)
    pose = transform(Pose.read(path.read_bytes()).copy())
    with path.open("wb") as file:
        pose.write(file)
    loaded = read_motion(path)
    assert loaded.fps == clip.fps
    midpoints = [(sign.start + sign.end) // 2 for sign in clip.signs]
    expected, actual = (compute_forward_kinematics(c.frames[midpoints]) for c in (clip, loaded))
    offsets = (actual.fingertips - expected.fingertips)[:, 5:, :2]
    assert np.median(np.linalg.norm(offsets, axis=-1)) < 0.02


def test_reads_how2sign_landmarks(real_data):
    path = min((real_data / "how2sign").rglob("*.npz"), key=lambda path: path.stat().st_size)
    recording = read_recording(path, fps=24, size=(1280, 720))
    assert len(recording.clip.frames) == len(np.load(path)["landmarks"])
    assert recording.hands_seen.any()


def test_read_landmarks_skips_the_fit_and_projects_motion(clip, tmp_path, monkeypatch):
    monkeypatch.delattr("signavox.motion.landmarks.fit.fit_landmarks")
    expected = project(clip.frames, WIDE_CAMERA)
    np.save(tmp_path / "landmarks.npy", expected)
    write_motion(clip, tmp_path / "motion.npz")
    for name, options in (
        ("landmarks.npy", ReadOptions(fps=clip.fps, size=(480, 480))),
        ("motion.npz", ReadOptions()),
    ):
        landmarks, fps, aspect = read_landmarks(tmp_path / name, options)
        np.testing.assert_allclose(landmarks, expected, atol=1e-4)
        assert (fps, aspect) == (clip.fps, 1)
