import io

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from signavox.formats.read import read_motion
from signavox.formats.write import encode
from signavox.motion.frame import to_pose
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS


def encode_arrays(clip):
    return dict(np.load(io.BytesIO(encode(clip, "npz"))))


@pytest.mark.parametrize("fps", [1, 24, 25, 29.97, 30, 50, 60, 100, 120])
def test_blender_add_on_subsampling_preserves_playback_speed(clip, fps):
    clip = clip.resample_to_fps(fps)
    arrays = encode_arrays(clip)
    assert str(arrays["gender"]) == "neutral"
    assert arrays["poses"].shape == (len(arrays["trans"]), 165)
    assert arrays["betas"].ndim == 1
    played_poses = arrays["poses"][:: int(arrays["mocap_frame_rate"]) // 30]
    assert len(played_poses) / 30 == pytest.approx(clip.duration_seconds, abs=1 / 30)
    expected = to_pose(clip.resample_to_fps(30).frames)[:, 1:].reshape(-1, 162)
    np.testing.assert_allclose(played_poses[:, 3:], expected, atol=1e-4)


def test_export_is_z_up_with_feet_at_floor_height(clip):
    arrays = encode_arrays(clip)
    joints = compute_forward_kinematics(clip.frames[0]).positions - REST_JOINTS[0]
    root = Rotation.from_rotvec(arrays["poses"][0, :3])
    world = root.apply(joints) + REST_JOINTS[0] + arrays["trans"][0]
    toes, heel, head = (world[JOINT_INDEX[name]] for name in ("left_foot", "left_ankle", "head"))
    assert 0 < toes[2] < 0.03
    assert 1.5 < head[2] < 1.65
    assert toes[1] < heel[1]


def test_modified_export_is_read_from_its_poses_array(clip, tmp_path):
    arrays = encode_arrays(clip)
    np.savez(tmp_path / "trimmed.npz", **arrays | {"poses": arrays["poses"][:20]})
    trimmed = read_motion(tmp_path / "trimmed.npz")
    assert (trimmed.fps, trimmed.signs) == (30, ())
    np.testing.assert_array_equal(trimmed.frames, clip.resample_to_fps(30).frames[:20])
