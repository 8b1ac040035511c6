import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.avatar.glb import get_blendshape_names
from signavox.avatar.mesh import load_avatar_mesh
from signavox.motion.frame import FRAME_SIZE, JAW
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import build_orthonormal_basis, normalize_vectors
from signavox.motion.skeleton import DISTAL_JOINTS, JOINT_INDEX, REST_JOINTS, TIP_OFFSETS
from signavox.motion.surface import FINGER_RADIUS, SKIN_POINTS
from tools.avatar_builder.mesh_part import MeshPart

T_POSE = np.zeros(FRAME_SIZE, np.float32)


def cast_rays(frame, origins, directions):
    """Return the positions and normals at which the rays first hit the avatar posed by `frame`."""
    mesh = load_avatar_mesh()
    positions, normals = mesh.apply_pose(frame)
    # `cast_rays` interpolates vertex colors, so the normals are passed as colors.
    part = MeshPart.create_rigid(mesh.triangles, positions.astype(float), normals, "head")
    hits = part.cast_rays(origins, directions)
    return hits.positions, normalize_vectors(hits.colors)


def find_nearest_vertex(point):
    return np.linalg.norm(load_avatar_mesh().positions - point, axis=1).argmin()


@pytest.mark.parametrize("name", SKIN_POINTS)
def test_skin_points_lie_on_the_avatar_on_both_sides(name):
    mirror_signs = np.array([[1, 1, 1], [-1, 1, 1]])
    points = mirror_signs * SKIN_POINTS[name].position
    outward = normalize_vectors(mirror_signs * SKIN_POINTS[name].normal)
    hits, normals = cast_rays(rest_frame(), points + 0.03 * outward, -outward)
    assert np.linalg.norm(hits - points, axis=1).max() < 0.003
    if name not in ("mouth", "ear"):
        assert (normals * outward).sum(axis=1).min() > np.cos(np.radians(15))


def test_zero_pose_equals_the_bind_pose():
    mesh = load_avatar_mesh()
    np.testing.assert_allclose(mesh.apply_pose(T_POSE)[0], mesh.positions, atol=1e-5)


def test_head_has_the_bounds_of_smplx():
    positions = load_avatar_mesh().positions
    head = positions[positions[:, 1] > 0.2]
    np.testing.assert_allclose(head.max(axis=0), (0.091, 0.419, 0.115), atol=0.006)
    assert head[:, 0].min() == pytest.approx(-0.091, abs=0.003)


def test_fingers_end_at_the_skeletons_tips():
    tips, directions = compute_forward_kinematics(T_POSE).fingertips, normalize_vectors(TIP_OFFSETS)
    hits, _ = cast_rays(T_POSE, tips + 0.01 * directions, -directions)
    assert np.linalg.norm(hits - tips, axis=1).max() < 0.002


@given(st.integers(0, 2**32 - 1))
def test_fingertips_follow_the_kinematics(seed):
    frame = np.random.default_rng(seed).uniform(-0.9, 0.9, FRAME_SIZE)
    mesh, global_pose = load_avatar_mesh(), compute_forward_kinematics(frame)
    positions, _ = mesh.apply_pose(frame)
    rest_tips = compute_forward_kinematics(T_POSE).fingertips
    for joint, tip in zip(DISTAL_JOINTS, rest_tips, strict=True):
        vertex = find_nearest_vertex(tip)
        expected = global_pose.transform_rest_point(joint, mesh.positions[vertex])
        np.testing.assert_allclose(positions[vertex], expected, atol=1e-5)


@pytest.mark.parametrize("finger", range(10))
def test_finger_radius_matches_the_contact_model(finger):
    radial_axes = build_orthonormal_basis(TIP_OFFSETS[finger], np.array([0.0, 1.0, 0.0])).T[1:]
    outward = np.vstack([radial_axes, -radial_axes])
    joint = REST_JOINTS[DISTAL_JOINTS[finger]]
    hits, _ = cast_rays(T_POSE, joint + 0.012 * outward, -outward)
    np.testing.assert_allclose(np.linalg.norm(hits - joint, axis=1), FINGER_RADIUS, atol=0.003)


def test_jaw_rotation_moves_the_chin_but_not_the_nose():
    frame = T_POSE.copy()
    frame[JAW] = (0.25, 0, 0)
    offsets = load_avatar_mesh().apply_pose(frame)[0] - load_avatar_mesh().positions
    assert offsets[find_nearest_vertex(SKIN_POINTS["chin"].position), 1] < -0.015
    assert np.abs(offsets[find_nearest_vertex(SKIN_POINTS["nose"].position)]).max() < 1e-4


@pytest.mark.parametrize("name", get_blendshape_names())
def test_each_blendshape_deforms_its_named_side_of_the_face(name):
    mesh = load_avatar_mesh()
    distances = np.linalg.norm(mesh.apply_pose(T_POSE, {name: 1})[0] - mesh.positions, axis=1)
    assert 0.001 < distances.max() < 0.06
    assert mesh.positions[distances > 1e-4, 1].min() > REST_JOINTS[JOINT_INDEX["neck"], 1]
    if name.endswith(("Left", "Right")) and not name.startswith("jaw"):
        assert (distances @ mesh.positions[:, 0] > 0) == name.endswith("Left")
