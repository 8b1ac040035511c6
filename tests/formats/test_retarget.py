"""Retargeting of synthetic .bvh rigs with different proportions, rest poses, axes and units."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from signavox.errors import SignavoxError
from signavox.formats.read import read_motion
from signavox.formats.rig import MIXAMO_BONES
from signavox.formats.write import encode
from signavox.motion.frame import from_pose, to_pose
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import normalize_vectors, to_matrix
from signavox.motion.skeleton import (
    DISTAL_JOINTS,
    JOINT_INDEX,
    PARENTS,
    REST_JOINTS,
    REST_OFFSETS,
    TIP_OFFSETS,
    Side,
)
from signavox.motion.surface import SKIN_POINTS
from signavox.translate import Translator
from support import compose_frames

# Nodes 55 to 64 are the fingertips, as end sites.
NODE_PARENTS = (*PARENTS, *DISTAL_JOINTS)
OFFSETS = np.concatenate([REST_OFFSETS, TIP_OFFSETS])
LEFT_INDEX, RIGHT_INDEX, RIGHT_THUMB = 55, 60, 64
HEAD, EYES = JOINT_INDEX["head"], [23, 24]
BONE_SCALES = np.ones((65, 1))
for name, factor in {"elbow": 1.15, "wrist": 0.85, "shoulder": 1.3, "thumb2": 1.3}.items():
    BONE_SCALES[[side.get_joint_index(name) for side in Side]] = factor
BONE_SCALES[JOINT_INDEX["neck"]], BONE_SCALES[[25, 26, 40, 41]] = 1.25, 1.12
SOURCE_OFFSETS = OFFSETS * BONE_SCALES


def compute_source_pose(pose):
    """Return the source rig's positions [65, 3] and orientations for axis-angle `pose` [55, 3]."""
    rotations, points = to_matrix(np.concatenate([pose, np.zeros((10, 3))])), SOURCE_OFFSETS.copy()
    for joint, parent in list(enumerate(NODE_PARENTS))[1:]:
        points[joint] = points[parent] + rotations[parent] @ SOURCE_OFFSETS[joint]
        rotations[joint] = rotations[parent] @ rotations[joint]
    return points, rotations


def format_bvh(poses, rest=None, order="ZXY", units=100, world=None, prefix="mixamorig:"):
    """Format `poses` as BVH. `rest` [55, 3, 3] is the joint orientations with zero channels."""
    rest = np.tile(np.eye(3), (55, 1, 1)) if rest is None else rest
    world = np.eye(3) if world is None else world
    columns = []

    def format_node(joint):
        parent = NODE_PARENTS[joint]
        offset = "OFFSET {} {} {}".format(*(units * rest[max(parent, 0)] @ SOURCE_OFFSETS[joint]))
        if joint >= 55:
            return ["End Site", "{", offset, "}"]
        rotations = (rest[parent] if joint else world) @ to_matrix(poses[:, joint]) @ rest[joint].T
        columns.append(Rotation.from_matrix(rotations).as_euler(order, degrees=True))
        lines = [f"{'JOINT' if joint else 'ROOT'} {prefix}{MIXAMO_BONES[joint]}", "{", offset]
        lines.append("CHANNELS 3 " + " ".join(f"{axis}rotation" for axis in order))
        for child in (
            child for child, parent_index in enumerate(NODE_PARENTS) if parent_index == joint
        ):
            lines += format_node(child)
        return [*lines, "}"]

    lines = [
        "HIERARCHY",
        *format_node(0),
        "MOTION",
        f"Frames: {len(poses)}",
        "Frame Time: 0.033333",
    ]
    return "\n".join(lines + [" ".join(map(str, row)) for row in np.hstack(columns)]) + "\n"


@pytest.fixture(scope="module")
def read_bvh_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("rigs") / "a.bvh"

    def write_and_read(text):
        path.write_text(text, "utf-8")
        return read_motion(path)

    return write_and_read


def make_random_rest_pose(seed):
    """Return orientations with random arms and fingers, and an upright head and chest."""
    pose, rng = np.zeros((55, 3)), np.random.default_rng(seed)
    for side in Side:
        pose[side.get_joint_index("shoulder"), 2] = -side.outward_sign * rng.uniform(0, 1.2)
        joints = [side.get_joint_index("elbow"), side.get_joint_index("wrist")]
        pose[joints] = rng.normal(0, 0.6, (2, 3))
    pose[25:] = rng.normal(0, 0.15, (30, 3))
    return compute_source_pose(pose)[1][:55]


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@settings(max_examples=12, deadline=None)
@given(
    st.integers(0, 999),
    st.sampled_from(["ZXY", "XYZ", "YZX", "ZYX"]),
    st.sampled_from([0.01, 1, 39.37, 1000]),
    st.sampled_from(["mixamorig:", "mixamorig7", "Character1_", ""]),
    st.booleans(),
)
def test_result_is_invariant_to_rest_pose_axes_units_and_order(
    clip, read_bvh_text, seed, order, units, prefix, is_degenerate
):
    poses = to_pose(clip.frames[::12])
    world = Rotation.create_group("O")[seed % 24].as_matrix()
    rest = world @ make_random_rest_pose(seed)
    if is_degenerate:
        # All bones point along one axis, as in exports that retain the local bone axes.
        bones = dict(zip(NODE_PARENTS, SOURCE_OFFSETS, strict=True))
        results = [Rotation.align_vectors([1, 0, 0], bones.get(j, (1, 0, 0))) for j in range(55)]
        rest = np.array([rotation.as_matrix() for rotation, _ in results])
    baseline = read_bvh_text(format_bvh(poses))
    variant = read_bvh_text(format_bvh(poses, rest, order, units, world, prefix))
    assert variant.fps == 30
    expected, actual = (compute_forward_kinematics(c.frames) for c in (baseline, variant))
    errors = np.linalg.norm(actual.fingertips - expected.fingertips, axis=-1)
    assert errors.max() < (0.03 if is_degenerate else 0.004)


def test_palm_and_finger_directions_match_the_source(clip, read_bvh_text):
    frames = clip.frames[::6]
    retargeted = read_bvh_text(format_bvh(to_pose(frames), make_random_rest_pose(1))).frames
    joints = [20, 21, *range(25, 37), *range(40, 52)]
    bones = normalize_vectors(OFFSETS[[NODE_PARENTS.index(joint) for joint in joints]])[..., None]
    actual = compute_forward_kinematics(retargeted).orientations[:, joints]
    expected = compute_forward_kinematics(frames).orientations[:, joints]
    np.testing.assert_allclose(actual @ bones, expected @ bones, atol=0.01)
    np.testing.assert_allclose(actual[:, :2], expected[:, :2], atol=0.01)


CHIN_OFFSET = SKIN_POINTS["chin"].position - REST_JOINTS[EYES].mean(axis=0)
# The gloss, the right-side joints to optimize, and the offset between the contact points.
CONTACTS = {
    "thumb on chin": (
        "MOTHER",
        ("shoulder", "elbow"),
        lambda points, axes: points[RIGHT_THUMB] - points[EYES].mean(0) - axes[HEAD] @ CHIN_OFFSET,
    ),
    "index on index": (
        "NAME",
        ("shoulder", "elbow"),
        lambda points, _: points[RIGHT_INDEX] - points[LEFT_INDEX],
    ),
    "thumb on index": (
        "fs-F",
        ("thumb1", "index2"),
        lambda points, _: points[RIGHT_THUMB] - points[RIGHT_INDEX],
    ),
}


@pytest.mark.parametrize("contact", CONTACTS)
def test_retargeting_preserves_contacts(read_bvh_text, contact):
    gloss, joint_names, compute_offset = CONTACTS[contact]
    frames = compose_frames(Translator(), gloss)
    joints = [Side.RIGHT.get_joint_index(name) for name in joint_names]

    def adjust_pose(deltas):
        pose = to_pose(frames[len(frames) // 2]).astype(float)
        pose[joints] += deltas.reshape(-1, 3)
        return pose

    def compute_residuals(deltas):
        return np.r_[compute_offset(*compute_source_pose(adjust_pose(deltas))), 0.003 * deltas]

    def measure_contact_error(frame):
        target = compute_forward_kinematics(frame)
        points = np.r_[target.positions, target.fingertips]
        return np.linalg.norm(compute_offset(points, target.orientations))

    source_pose = adjust_pose(least_squares(compute_residuals, np.zeros(6)).x)
    assert np.linalg.norm(compute_offset(*compute_source_pose(source_pose))) < 0.001
    retargeted = read_bvh_text(format_bvh(source_pose[None], make_random_rest_pose(2)))
    retargeted_error = measure_contact_error(retargeted.frames[0])
    assert retargeted_error < 0.006
    assert measure_contact_error(from_pose(source_pose)) > 2 * retargeted_error


def test_reads_bvh_with_bom_crlf_and_lowercase(clip, read_bvh_text):
    text = encode(clip, "bvh").decode()
    windows_text = "\ufeff\n" + text.replace("\n", " \r\n\r\n").replace("\t", "  ").lower()
    np.testing.assert_array_equal(read_bvh_text(windows_text).frames, read_bvh_text(text).frames)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("LeftHandRing2", "Other", "no LeftHandRing2"),
        ("Frames: 1", "Frames: 999999999", "the limit is"),
        ("Frames: 1", "Frames: 2", "truncated"),
        ("0.033333", "0", "Frame Time"),
        ("Zrotation", "Wrotation", "malformed line"),
        ("}\nMOTION", "MOTION", "braces"),
        ("0.033333\n", "0.033333\n1,5 ", "non-numeric"),
    ],
)
def test_invalid_bvh_is_rejected(read_bvh_text, old, new, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        read_bvh_text(format_bvh(np.zeros((1, 55, 3))).replace(old, new))
