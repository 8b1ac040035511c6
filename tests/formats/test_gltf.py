import numpy as np
import pytest

from signavox.avatar.glb import Glb, get_blendshape_names
from signavox.formats.write import encode
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import FRAME_SIZE, get_joint_columns
from signavox.motion.skeleton import JOINT_INDEX, JOINT_NAMES


@pytest.mark.parametrize("format", ["glb", "vrma"])
def test_khronos_validator_reports_no_errors_or_warnings(run_reader, clip, format):
    for motion in (clip, Clip(np.zeros((1, FRAME_SIZE), np.float32))):
        issues = run_reader("validateGltf", encode(motion, format))
        assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"]


@pytest.mark.parametrize("fps", [25, 29.97])
def test_three_js_playback_matches_pose_face_and_timings(
    run_reader, clip, build_playback_request, assert_same_pose, fps
):
    clip = clip.resample_to_fps(fps)
    result = run_reader("playGlb", encode(clip, "glb"), build_playback_request(clip))
    assert result["warnings"] == []
    assert_same_pose(result["frames"], clip.frames)
    face = np.array([frame["face"] for frame in result["frames"]])
    for name, weights in zip(get_blendshape_names(), face.T, strict=True):
        np.testing.assert_allclose(weights, clip.face.get(name, 0), atol=1e-4)
    assert result["duration"] == pytest.approx((len(clip.frames) - 1) / fps)
    assert result["extras"]["fps"] == fps
    assert tuple(SignSpan(**sign) for sign in result["extras"]["signs"]) == clip.signs


def test_quaternion_sign_is_continuous_past_180_degrees():
    wrist = JOINT_INDEX["left_wrist"]
    frames = np.zeros((2, FRAME_SIZE), np.float32)
    frames[:, get_joint_columns(wrist).start] = 3.1, -3.1
    glb = Glb.from_bytes(encode(Clip(frames), "glb"))
    animation = glb.document["animations"][0]
    (channel,) = (c for c in animation["channels"] if c["target"]["node"] == wrist)
    first, second = glb.read_accessor(animation["samplers"][channel["sampler"]]["output"])
    assert first @ second > 0.99


def test_avatar_stands_on_the_floor_in_its_bind_pose(run_reader):
    data = encode(Clip(np.zeros((1, FRAME_SIZE), np.float32)), "glb")
    glb = Glb.from_bytes(data)
    primitives = [mesh["primitives"][0] for mesh in glb.document["meshes"]]
    vertices = np.concatenate([glb.read_accessor(p["attributes"]["POSITION"]) for p in primitives])
    assert vertices[:, 1].min() == pytest.approx(0, abs=0.01)
    (pose,) = run_reader("playGlb", data, {"times": [0], "joints": JOINT_NAMES})["frames"]
    inverse_binds = glb.read_accessor(glb.document["skins"][0]["inverseBindMatrices"])
    np.testing.assert_allclose(pose["positions"], -inverse_binds[:, 12:15], atol=1e-5)
