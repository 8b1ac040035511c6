import numpy as np
import pytest
from pose_format import Pose
from pose_format.utils.generic import detect_known_pose_format, normalize_pose_size, reduce_holistic

from signavox.formats.pose import IMAGE_SIZE_METERS, IMAGE_SIZE_PIXELS
from signavox.formats.write import encode
from signavox.motion.clip import Clip
from signavox.motion.frame import JAW
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_INDEX, Side

# In the order of `GlobalPose.fingertips`.
TIPS = ("INDEX_FINGER_TIP", "MIDDLE_FINGER_TIP", "PINKY_TIP", "RING_FINGER_TIP", "THUMB_TIP")


def get_track(pose, component, point):
    return np.array(pose.body.data[:, 0, pose.header.get_point_index(component, point)])


def test_pose_format_fingertip_positions_match(clip):
    # Long enough to be written in several chunks.
    clip = Clip(np.tile(clip.frames, (12, 1)), 29.97)
    pose, expected = Pose.read(encode(clip, "pose")), compute_forward_kinematics(clip.frames)
    assert pose.body.fps == pytest.approx(29.97)
    for side in Side:
        for finger, name in enumerate(TIPS):
            x, y, z = get_track(pose, f"{side.name}_HAND_LANDMARKS", name).T
            wrist_depth = expected.positions[:, side.get_joint_index("wrist"), 2]
            x, y = x / IMAGE_SIZE_PIXELS - 0.5, 0.5 - y / IMAGE_SIZE_PIXELS
            tips = np.column_stack([x, y, -z]) * IMAGE_SIZE_METERS
            tips[:, 2] += wrist_depth
            np.testing.assert_allclose(tips, expected.fingertips[:, 5 * side + finger], atol=1e-4)
    scale = IMAGE_SIZE_PIXELS, -IMAGE_SIZE_PIXELS, -1
    world_wrist = get_track(pose, "POSE_WORLD_LANDMARKS", "RIGHT_WRIST") / scale
    wrist, hips = expected.positions[:, JOINT_INDEX["right_wrist"]], expected.positions[:, 1:3]
    np.testing.assert_allclose(world_wrist, wrist - hips.mean(axis=1), atol=1e-4)


def test_export_uses_camera_axes_and_works_with_holistic_tools(clip):
    pose = Pose.read(encode(clip, "pose"))
    assert detect_known_pose_format(pose) == "holistic"
    nose, left, right = (
        get_track(pose, "POSE_LANDMARKS", name)[0]
        for name in ("NOSE", "LEFT_SHOULDER", "RIGHT_SHOULDER")
    )
    assert right[0] < nose[0] < left[0]
    assert nose[1] < left[1]
    assert nose[2] < left[2]
    reduced = reduce_holistic(pose)
    assert [len(component.points) for component in reduced.header.components] == [8, 128, 21, 21]
    image_points = reduced.body.data[..., :2]
    assert 0 < image_points.min() < image_points.max() < IMAGE_SIZE_PIXELS
    normalize_pose_size(reduced.normalize())
    assert np.isfinite(reduced.body.data).all()


def test_face_landmarks_follow_brows_and_jaw():
    frames = np.tile(rest_frame(), (2, 1))
    frames[1, JAW.start] = 0.2
    pose = Pose.read(encode(Clip(frames, face={"browInnerUp": np.float32([0, 1])}), "pose"))

    def measure_y_offset(point):
        pixels = np.diff(get_track(pose, "FACE_LANDMARKS", point)[:, 1]).item()
        return pixels * IMAGE_SIZE_METERS / IMAGE_SIZE_PIXELS

    inner_brows, upper_lip, lower_lip = ("107", "336"), "13", "14"
    assert max(map(measure_y_offset, inner_brows)) < -0.003
    assert measure_y_offset(lower_lip) - measure_y_offset(upper_lip) > 0.01


def test_javascript_parser_reads_the_export(run_reader, clip):
    data = encode(clip, "pose")
    result = run_reader("readPose", data)
    assert (result["width"], result["fps"]) == (IMAGE_SIZE_PIXELS, 25)
    assert result["frameCount"] == len(clip.frames)
    tip = result["lastFrame"]["RIGHT_HAND_LANDMARKS"][8]
    expected = get_track(Pose.read(data), "RIGHT_HAND_LANDMARKS", "INDEX_FINGER_TIP")[-1]
    assert [tip[key] for key in "XYZC"] == pytest.approx([*expected, 1])
