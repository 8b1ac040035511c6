import bvhio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyglm.glm import inverse
from scipy.spatial.transform import Rotation

from signavox.formats.bvh import compute_euler_angles
from signavox.formats.read import read_motion
from signavox.formats.write import encode, write_motion
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import DISTAL_JOINTS, JOINT_NAMES


def test_bvhio_joint_and_fingertip_positions_match(clip, tmp_path):
    path = tmp_path / "a.bvh"
    write_motion(clip, path)
    document, root = bvhio.readAsBvh(str(path)), bvhio.readAsHierarchy(str(path))
    assert (document.FrameCount, document.FrameTime) == (len(clip.frames), 0.04)
    # bvhio assigns its own local axes to each bone.
    end_sites = {j.Name: inverse(j.getRotation()) * j.EndSite for j, _, _ in document.Root.layout()}
    joints = {joint.Name: joint for joint, _, _ in root.layout()}
    expected = compute_forward_kinematics(clip.frames)
    floor = np.array([0, -1.302, 0])
    for frame in range(0, len(clip.frames), 5):
        root.loadPose(frame)
        positions = [list(joints[name].PositionWorld) for name in JOINT_NAMES]
        np.testing.assert_allclose(positions, expected.positions[frame] - floor, atol=1e-4)
        for joint, tip in zip(DISTAL_JOINTS, expected.fingertips[frame], strict=True):
            name = JOINT_NAMES[joint]
            end = joints[name].PositionWorld + joints[name].RotationWorld * end_sites[name]
            np.testing.assert_allclose(list(end), tip - floor, atol=1e-4)


@pytest.mark.parametrize("fps", [25, 120])
def test_three_js_playback_matches(run_reader, clip, build_playback_request, assert_same_pose, fps):
    clip = clip.resample_to_fps(fps)
    result = run_reader("playBvh", encode(clip, "bvh"), build_playback_request(clip))
    assert_same_pose(result["frames"], clip.frames)


def assert_continuous_euler_angles(rotations, max_step_degrees):
    order, angles = compute_euler_angles(rotations.as_matrix())
    errors = Rotation.from_euler(order, angles, degrees=True).inv() * rotations
    assert errors.magnitude().max() < 1e-6
    assert np.abs(np.diff(angles, axis=0)).max() < max_step_degrees


@pytest.mark.parametrize("axis", np.eye(3))
def test_euler_angles_are_continuous_over_two_revolutions(axis):
    rotations = Rotation.from_rotvec(np.outer(np.arange(720), axis), degrees=True)
    assert_continuous_euler_angles(rotations, 1.01)


@given(st.integers(0, 10_000))
def test_euler_angles_are_continuous_from_any_orientation(seed):
    rng = np.random.default_rng(seed)
    start, axis = Rotation.from_quat(rng.normal(size=4)), rng.normal(size=3)
    swing = np.outer(np.arange(150), axis / np.linalg.norm(axis))
    assert_continuous_euler_angles(start * Rotation.from_rotvec(swing, degrees=True), 3)


def test_euler_angles_are_continuous_through_gimbal_lock_in_every_order():
    angles = np.r_[0:100, 99:-1:-1] + 0.5
    vectors = np.concatenate([np.outer(angles, axis) for axis in np.eye(3)])
    assert_continuous_euler_angles(Rotation.from_rotvec(vectors, degrees=True), 1.01)


def test_euler_angles_are_continuous_on_recorded_signing(real_data):
    for path in sorted((real_data / "signavatars" / "sentences").iterdir()):
        text = encode(read_motion(path).resample_to_fps(120), "bvh").decode()
        channels = np.loadtxt(text.split("MOTION")[1].splitlines()[3:])
        assert np.abs(np.diff(channels, axis=0)).max() < 90
