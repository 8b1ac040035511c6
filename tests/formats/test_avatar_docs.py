"""The example and the test vectors of docs/avatars.md."""

import re
from pathlib import Path

import numpy as np

from signavox.formats.gltf import OPEN_JAW_RADIANS, VRM_EXPRESSION_PRESETS
from signavox.motion.frame import FRAME_SIZE, POSED_JOINTS, get_joint_columns
from signavox.motion.humanoid import VRM_BONES, to_humanoid
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import from_matrix, to_quaternion
from signavox.motion.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, REST_OFFSETS
from vrm_sample import build_vrm

DOC_TEXT = (Path(__file__).parents[2] / "docs" / "avatars.md").read_text("utf-8")


def parse_table(heading):
    section = DOC_TEXT.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    assert rows
    return [[cell.replace("`", "").strip() for cell in row] for row in rows]


def test_documented_example_poses_a_vrm_character(run_reader, clip, assert_same_pose):
    example = re.search(r"```js\n(.*?)```", DOC_TEXT, re.DOTALL)[1].encode()
    columns = [get_joint_columns(j).start if j in POSED_JOINTS else None for j in range(55)]
    skeleton = {
        "joints": JOINT_NAMES,
        "parents": PARENTS,
        "rest_offsets": REST_OFFSETS.round(6).tolist(),
        "vrm_bones": VRM_BONES,
        "frame_columns": columns,
    }
    request = {"skeleton": skeleton, "frames": clip.frames.tolist()}
    result = run_reader("runExample", example, build_vrm(), request)
    assert_same_pose(result["frames"], clip.frames)


def test_documented_test_vectors_match():
    rows, frame = parse_table("Test vectors"), np.zeros(FRAME_SIZE, np.float32)
    for name, bone, column, *cells in rows:
        joint, (values, vrm, unity) = JOINT_INDEX[name], (np.float64(c.split(",")) for c in cells)
        assert (VRM_BONES[joint], get_joint_columns(joint).start) == (bone, int(column))
        frame[get_joint_columns(joint)] = values
        rotation = to_humanoid(frame)[joint]
        np.testing.assert_allclose(to_quaternion(from_matrix(rotation)), vrm, atol=1e-4)
        mirror = np.diag([-1.0, 1.0, 1.0])
        unity_rotation = mirror @ rotation @ mirror
        np.testing.assert_allclose(to_quaternion(from_matrix(unity_rotation)), unity, atol=1e-4)
    wrist = re.search(r"right wrist is at \((.*?)\)", DOC_TEXT)[1].split(",")
    actual = compute_forward_kinematics(frame).positions[JOINT_INDEX["right_wrist"]]
    np.testing.assert_allclose(actual, np.float64(wrist), atol=1e-3)


def test_documented_expression_presets_match():
    rows = parse_table("Faces")
    presets = {preset: (float(gain), tuple(names.split(", "))) for preset, gain, names in rows}
    assert presets == VRM_EXPRESSION_PRESETS
    assert f"frame[113] / {OPEN_JAW_RADIANS}" in DOC_TEXT


def test_bones_follow_the_finger_order_of_smplx():
    bones = dict(zip(JOINT_NAMES, VRM_BONES, strict=True))
    assert len(set(VRM_BONES)) == 55
    assert bones["left_pinky1"] == "leftLittleProximal"
    assert bones["right_ring3"] == "rightRingDistal"
    assert bones["right_thumb1"] == "rightThumbMetacarpal"
    assert bones["left_collar"] == "leftShoulder"
