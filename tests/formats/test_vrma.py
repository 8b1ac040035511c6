import numpy as np
import pytest

from signavox.avatar.glb import get_blendshape_names
from signavox.formats.gltf import OPEN_JAW_RADIANS
from signavox.formats.read import read_motion
from signavox.formats.write import write_motion
from signavox.motion.clip import SignSpan
from signavox.motion.frame import JAW
from signavox.motion.rotations import normalize_vectors
from signavox.motion.skeleton import JOINT_NAMES, Side
from vrm_sample import build_vrm

JOINTS_EXCEPT_JAW = [joint for joint, name in enumerate(JOINT_NAMES) if name != "jaw"]


def test_sample_character_is_valid_and_in_the_t_pose(run_reader):
    assert run_reader("validateGltf", build_vrm())["numErrors"] == 0
    result = run_reader("readRestPose", build_vrm(), {"joints": JOINT_NAMES})
    joints = np.array(result["frames"][0]["positions"])
    for side in Side:
        assert 0 < joints[side.get_joint_index("foot"), 1] < 0.03
        for start, end, forward in (
            ("shoulder", "elbow", 0),
            ("elbow", "wrist", 0),
            ("pinky1", "pinky3", 0),
            ("thumb1", "thumb3", 1),
        ):
            bone = joints[side.get_joint_index(end)] - joints[side.get_joint_index(start)]
            expected = normalize_vectors(np.array([side.outward_sign, 0.0, forward]))
            np.testing.assert_allclose(normalize_vectors(bone), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arkit", "face", "brow_gain"),
    [(False, "presets", 0.5), (True, "presets", 0.5), (True, "arkit", 1)],
)
def test_three_vrm_playback_matches(
    run_reader, clip, build_playback_request, assert_same_pose, tmp_path, arkit, face, brow_gain
):
    request = build_playback_request(clip)
    path = tmp_path / "a.vrma"
    write_motion(clip, path, vrma_face=face)
    np.testing.assert_allclose(
        read_motion(path).face["browDownLeft"], clip.face["browDownLeft"], atol=1e-4
    )
    result = run_reader("playVrma", path.read_bytes(), build_vrm(arkit=arkit), request)
    assert result["warnings"] == []
    assert_same_pose(result["frames"], clip.frames, JOINTS_EXCEPT_JAW)
    weights = np.array([frame["face"] for frame in result["frames"]])
    brow, jaw = (weights[:, get_blendshape_names().index(n)] for n in ("browDownLeft", "jawOpen"))
    np.testing.assert_allclose(brow, brow_gain * clip.face["browDownLeft"], atol=1e-4)
    np.testing.assert_allclose(jaw, clip.frames[:, JAW.start] / OPEN_JAW_RADIANS, atol=1e-4)
    assert tuple(SignSpan(**sign) for sign in result["extras"]["signs"]) == clip.signs
