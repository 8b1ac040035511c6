import numpy as np
import pytest

from signavox.motion.frame import LEFT_HAND, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import DISTAL_JOINTS, JOINT_INDEX, Side
from signavox.motion.surface import SKIN_POINTS


@pytest.fixture
def make_sign(load_overlay):
    return lambda *lines: load_overlay("\n  ".join(["X", *lines])).get_sign("X")


def track_joint(sign, name):
    return compute_forward_kinematics(sign.frames).positions[:, JOINT_INDEX[name]]


def track_index_tip(sign):
    tip_index = DISTAL_JOINTS.index(JOINT_INDEX["right_index3"])
    return compute_forward_kinematics(sign.frames).fingertips[:, tip_index]


def test_offsets_are_centimeters_in_signer_axes(make_sign):
    sign = make_sign("right 1 up/out at front", "then right right 10 up 5")
    wrist = track_joint(sign, "right_wrist")
    assert wrist[-1] - wrist[0] == pytest.approx([-0.1, 0.05, 0], abs=0.002)
    assert (track_index_tip(sign) - wrist)[0, 1] > 0.17
    assert np.allclose(sign.frames[:, LEFT_HAND], rest_frame()[LEFT_HAND], atol=1e-5)
    elbow = get_joint_columns(Side.LEFT.get_joint_index("elbow"))
    assert np.allclose(sign.frames[:, elbow], rest_frame()[elbow], atol=1e-5)


def test_contact_follows_head_movement(make_sign):
    sign = make_sign("right 1 up-in/in index at nose", "head bow")
    pose = compute_forward_kinematics(sign.frames)
    nose = pose.transform_rest_point(JOINT_INDEX["head"], np.array(SKIN_POINTS["nose"].position))
    assert np.linalg.norm(nose[-1] - nose[0]) > 0.01
    assert np.linalg.norm(track_index_tip(sign) - nose, axis=1).max() < 0.006


def test_hand_does_not_penetrate_chest(make_sign):
    sign = make_sign("right flat-B left/in at chest in 3")
    assert track_joint(sign, "right_middle1")[0, 2] > SKIN_POINTS["chest"].position[2]


def test_repetition_arc_and_circle_trajectories(make_sign):
    start = "right S out/down wrist at front"
    height = track_joint(make_sign(start, "then right down 10 x3"), "right_wrist")[:, 1]
    assert np.count_nonzero(np.diff(height < height[0] - 0.05)) == 5
    path = track_joint(make_sign(start, "then right out 10 arc up 6 frames 8"), "right_wrist")
    assert np.ptp(path[:, 1]) == pytest.approx(0.06, abs=0.002)
    path = track_joint(make_sign(start, "then right circle up left 5"), "right_wrist")
    assert np.linalg.norm(path - path[0] - [0.05, 0, 0], axis=1) == pytest.approx(0.05, abs=0.002)
    assert path[1, 1] > path[0, 1]


@pytest.mark.parametrize("movement", ["down 10", "circle out down 5"])
def test_both_hands_mirror_or_alternate(make_sign, movement):
    symmetric = make_sign("both S out/down at front", f"then both {movement}")
    mirrored = track_joint(symmetric, "left_wrist") * [-1, 1, 1]
    assert np.allclose(mirrored, track_joint(symmetric, "right_wrist"), atol=0.002)
    alternating = make_sign("both S out/down at front", f"then both {movement} alternate")
    heights = [track_joint(alternating, name)[:, 1] for name in ("left_wrist", "right_wrist")]
    assert np.corrcoef(heights)[0, 1] < -0.99


def test_wiggle_moves_fingers_but_not_wrist(make_sign):
    sign = make_sign("right 5 up/out at front", "then right wiggle")
    assert np.ptp(track_joint(sign, "right_wrist"), axis=0).max() < 0.001
    assert np.ptp(track_index_tip(sign), axis=0).max() > 0.02


@pytest.mark.parametrize(("start", "end"), [("up", "down"), ("down", "up")])
def test_rotation_by_pi_stays_within_forearm_twist_range(make_sign, start, end):
    sign = make_sign(f"right 5 out/{start} at front", f"then right out/{end} frames 8")
    assert (track_joint(sign, "right_index1") - track_joint(sign, "right_pinky1"))[4, 1] > 0.04
