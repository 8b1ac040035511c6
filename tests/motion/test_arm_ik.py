import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from signavox.motion import arm_ik
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.mirror import mirror_frames, mirror_rotations
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import Side
from support import compose_frames, make_random_frames


def compute_pose(solution):
    frames = np.repeat(rest_frame()[None], len(solution.wrist_position), axis=0)
    solution.write_to_frames(frames)
    return compute_forward_kinematics(frames)


def get_arm_positions(pose, side):
    names = ("shoulder", "elbow", "wrist")
    return [pose.positions[:, side.get_joint_index(name)] for name in names]


@given(st.integers(0, 10_000), st.sampled_from(Side))
def test_wrist_reaches_target_within_joint_limits(seed, side):
    rng = np.random.default_rng(seed)
    target = rng.uniform([0.0, -0.15, 0.2], [0.3, 0.25, 0.35], (1, 3)) * [side.outward_sign, 1, 1]
    pose = compute_pose(arm_ik.solve_arm_ik(side, target, Rotation.random(1, rng=rng).as_matrix()))
    shoulder, elbow, wrist = get_arm_positions(pose, side)
    np.testing.assert_allclose(wrist, target, atol=1e-4)
    forearm = arm_ik.solve_two_bone_ik(side, shoulder, wrist, elbow - shoulder)[2]
    hand = pose.orientations[:, side.get_joint_index("wrist")]
    angles = arm_ik.compute_wrist_angles(side, forearm, hand)
    assert (angles > arm_ik.MIN_WRIST_ANGLES - 1e-3).all()
    assert (angles < arm_ik.MAX_WRIST_ANGLES + 1e-3).all()


@pytest.mark.parametrize("side", Side)
def test_effector_reaches_target_with_elbow_below_shoulder(side):
    hand = arm_ik.compute_hand_orientation(side, np.array([[0.0, 1, 0]]), np.array([[0.0, 0, -1]]))
    chin, effector_offset = np.array([[0, 0.2, 0.12]]), np.array([0.18 * side.outward_sign, 0, 0])
    pose = compute_pose(arm_ik.solve_arm_ik(side, chin, hand, effector_offset))
    shoulder, elbow, wrist = get_arm_positions(pose, side)
    orientation = pose.orientations[:, side.get_joint_index("wrist")]
    np.testing.assert_allclose(wrist + orientation @ effector_offset, chin, atol=1e-3)
    np.testing.assert_allclose(orientation, hand, atol=0.02)
    assert elbow[0, 1] < shoulder[0, 1] - 0.15


def test_unreachable_target_extends_arm():
    solution = arm_ik.solve_arm_ik(Side.RIGHT, np.array([[-0.2, 0, 3.0]]), np.eye(3)[None])
    shoulder, _, wrist = get_arm_positions(compute_pose(solution), Side.RIGHT)
    assert np.linalg.norm(wrist - shoulder) == pytest.approx(0.524, abs=0.005)


def test_elbow_is_continuous_along_circular_path():
    angle = np.linspace(0, 2 * np.pi, 50)
    target = np.c_[-0.12 + 0.15 * np.cos(angle), 0.05 + 0.2 * np.sin(angle), 0.3 + 0 * angle]
    palms = np.stack([np.sin(angle / 2), 0 * angle, np.cos(angle / 2)], 1)
    hands = arm_ik.compute_hand_orientation(Side.RIGHT, np.array([0.0, 1, 0.2]), palms)
    pose = compute_pose(arm_ik.solve_arm_ik(Side.RIGHT, target, hands))
    elbow = get_arm_positions(pose, Side.RIGHT)[1]
    assert np.linalg.norm(np.diff(elbow, axis=0), axis=1).max() < 0.04


def test_mirror_rotations_swaps_sides_and_is_an_involution():
    frames = make_random_frames(3)
    mirrored = mirror_rotations(frames)
    np.testing.assert_array_equal(mirrored[:, 161:164], frames[:, 116:119] * [1, -1, -1])
    np.testing.assert_array_equal(mirror_rotations(mirrored), frames)


def test_mirror_frames_preserves_fingertip_positions(translator):
    frames = compose_frames(translator, "THANK-YOU NAME MOTHER SCHOOL")
    expected = np.roll(compute_forward_kinematics(frames).fingertips, 5, axis=1) * [-1, 1, 1]

    def measure_error(mirrored):
        fingertips = compute_forward_kinematics(mirrored).fingertips
        return np.linalg.norm(fingertips - expected, axis=-1).max()

    assert measure_error(mirror_frames(frames)) < 0.005
    assert measure_error(mirror_rotations(frames)) > 0.02


@pytest.mark.parametrize("side", Side)
def test_hand_that_points_down_does_not_lift_the_elbow_above_the_shoulder(side):
    fingers = np.array([[-0.5 * side.outward_sign, -1, 0]])
    hand = arm_ik.compute_hand_orientation(side, fingers, np.array([[0.0, 0, -1]]))
    target, effector_offset = (
        np.array([[0, -0.05, 0.3]]),
        np.array([0.18 * side.outward_sign, 0, 0]),
    )
    pose = compute_pose(arm_ik.solve_arm_ik(side, target, hand, effector_offset))
    shoulder, elbow, wrist = get_arm_positions(pose, side)
    orientation = pose.orientations[:, side.get_joint_index("wrist")]
    np.testing.assert_allclose(wrist + orientation @ effector_offset, target, atol=1e-3)
    assert elbow[0, 1] < shoulder[0, 1]
