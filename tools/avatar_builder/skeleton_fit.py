"""Fits MakeHuman's body to the SMPL-X skeleton, with one affine transform per bone."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from signavox.avatar.mesh import IndexArray, compute_skinning_transforms
from signavox.motion.frame import FRAME_SIZE, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray, build_orthonormal_basis
from signavox.motion.skeleton import (
    DISTAL_JOINTS,
    FINGERS,
    JOINT_COUNT,
    JOINT_INDEX,
    REST_JOINTS,
    TIP_OFFSETS,
    Side,
)
from tools.avatar_builder.mesh_part import MeshPart

type ArraysByName = dict[str, FloatArray]

_HEAD_SCALE = np.array([1.09, 1.04, 1.08])
_TRUNK_SCALE, _TRUNK_OFFSET = np.array([1.0, 1.04, 1.1]), np.array([0.0, -0.456, -0.034])
# Radial scale factors. Those of the fingers approximate `surface.FINGER_RADIUS`.
_LIMB_SCALE, _PALM_SCALE = 1.03, 1.02
_FINGER_SCALES = {"thumb": 1.02, "index": 1.04, "middle": 1.06, "ring": 1.08, "pinky": 1.16}
_FINGER_NUMBERS = {"thumb": 1, "index": 2, "middle": 3, "ring": 4, "pinky": 5}
# The mesh is fitted with lowered arms and then inverse-skinned, which minimizes shoulder
# distortion in signing poses instead of in the T-pose.
_FIT_POSE_DEGREES = {"collar": 9.0, "shoulder": 48.0}
_X, _Y, _Z = np.eye(3)


def fit_to_skeleton(mesh: MeshPart, groups: dict[str, IndexArray]) -> MeshPart:
    """Fit `mesh`, which has all base vertices. The centroids of `groups` are MakeHuman's joints."""
    markers = {
        name.removeprefix("joint-"): mesh.positions[np.unique(quads)].mean(axis=0)
        for name, quads in groups.items()
    }
    body = mesh.extract_submesh(mesh.triangles)  # excludes the helper geometry, which is weighted
    fit_pose = _compute_fit_pose_transforms()
    trunk = _build_affine(np.diag(_TRUNK_SCALE), np.zeros(3), _TRUNK_OFFSET)
    eye_center = REST_JOINTS[[side.get_joint_index("eye") for side in Side]].mean(axis=0)
    marker_center = (markers["l-eye"] + markers["r-eye"]) / 2
    head = _build_affine(np.diag(_HEAD_SCALE), marker_center, eye_center)
    to_rest = np.tile(trunk, (JOINT_COUNT, 1, 1))
    to_rest[JOINT_INDEX["neck"]] = (trunk + head) / 2
    to_rest[[JOINT_INDEX[name] for name in ("head", "jaw", "left_eye", "right_eye")]] = head
    for side in Side:
        prefix = f"{side.name[0].lower()}-"
        side_markers = {name[2:]: markers[name] for name in markers if name.startswith(prefix)}
        collar = side.get_joint_index("collar")
        to_rest[collar] = np.linalg.inv(fit_pose[collar]) @ trunk
        transforms = _fit_limbs(side, side_markers) | _fit_hand(side, side_markers, body)
        for joint, transform in transforms.items():
            to_rest[side.get_joint_index(joint)] = transform

    weights = mesh.weights.copy()
    weights[weights.sum(axis=1) == 0, 0] = 1
    fitted = np.einsum("vj,jab->vab", weights, fit_pose @ to_rest)
    vertex_transforms = np.linalg.solve(np.einsum("vj,jab->vab", weights, fit_pose), fitted)[:, :3]
    linear, translations = vertex_transforms[..., :3], vertex_transforms[..., 3]
    positions = np.einsum("vab,vb->va", linear, mesh.positions) + translations
    blendshapes = np.einsum("vab,vsb->vsa", linear, mesh.blendshapes)
    return replace(mesh, positions=positions, blendshapes=blendshapes)


def _compute_fit_pose_transforms() -> FloatArray:
    frame = np.zeros(FRAME_SIZE)
    for side in Side:
        for joint, degrees in _FIT_POSE_DEGREES.items():
            columns = get_joint_columns(side.get_joint_index(joint))
            frame[columns] = -side.outward_sign * np.radians(degrees) * _Z
    transforms = np.tile(np.eye(4), (JOINT_COUNT, 1, 1))
    transforms[:, :3] = compute_skinning_transforms(compute_forward_kinematics(frame))
    return transforms


def _get_rest_positions(side: Side, *joints: str) -> FloatArray:
    return REST_JOINTS[[side.get_joint_index(joint) for joint in joints]]


def _fit_limbs(side: Side, markers: ArraysByName) -> ArraysByName:
    arm = np.array([markers[name] for name in ("shoulder", "elbow", "hand")])
    leg = np.array([markers[name] for name in ("upper-leg", "knee", "ankle")])
    target_arm = _get_rest_positions(side, "shoulder", "elbow", "wrist")
    # SMPL-X's hip joints are low and close together, so the thigh starts at the trunk's hip.
    hip = leg[0] * _TRUNK_SCALE + _TRUNK_OFFSET
    target_leg = np.vstack([hip, _get_rest_positions(side, "knee", "ankle")])
    elbow_axes = np.cross(*np.diff(arm, axis=0)), -side.outward_sign * _Y
    foot = _build_affine(np.eye(3), leg[2], target_leg[2])
    return {
        "shoulder": _fit_bone(arm[:2], target_arm[:2], elbow_axes, _LIMB_SCALE),
        "elbow": _fit_bone(arm[1:], target_arm[1:], elbow_axes, _LIMB_SCALE),
        "hip": _fit_bone(leg[:2], target_leg[:2], (_X, _X), _LIMB_SCALE),
        "knee": _fit_bone(leg[1:], target_leg[1:], (_X, _X), _LIMB_SCALE),
        "ankle": foot,
        "foot": foot,
    }


def _fit_hand(side: Side, markers: ArraysByName, body: MeshPart) -> ArraysByName:
    chains = {finger: _find_centerline(side, finger, markers, body) for finger in FINGERS}
    knuckle_axis = chains["index"][0] - chains["pinky"][0]
    palm_axes = knuckle_axis, np.subtract(*_get_rest_positions(side, "index1", "pinky1"))
    palm_bone = np.array([markers["hand"], chains["middle"][0]])
    target_palm_bone = _get_rest_positions(side, "wrist", "middle1")
    palm = _fit_bone(palm_bone, target_palm_bone, palm_axes, _PALM_SCALE)
    transforms = {"wrist": palm}
    for finger, chain in chains.items():
        joints = _get_rest_positions(side, *(finger + n for n in "123"))
        tip_offset = TIP_OFFSETS[DISTAL_JOINTS.index(side.get_joint_index(f"{finger}3"))]
        target, parent = np.vstack([joints, joints[-1] + tip_offset]), palm
        for n in range(3):
            # A shortest-arc rotation from the parent adds no twist.
            bone, target_bone = chain[n + 1] - chain[n], target[n + 1] - target[n]
            swing = Rotation.align_vectors(target_bone, parent[:3, :3] @ bone)[0].as_matrix()
            roll_axis = np.cross(bone, knuckle_axis)
            axes = roll_axis, swing @ parent[:3, :3] @ roll_axis
            parent = _fit_bone(chain[n : n + 2], target[n : n + 2], axes, _FINGER_SCALES[finger])
            transforms[f"{finger}{n + 1}"] = parent
    return transforms


def _find_centerline(side: Side, finger: str, markers: ArraysByName, body: MeshPart) -> FloatArray:
    """Return the three joints and the tip [4, 3] of `finger`, centered in its cross-section.

    MakeHuman's joints are near the dorsal surface of the finger, and SMPL-X's on its centerline.
    """
    joints = np.array([markers[f"finger-{_FINGER_NUMBERS[finger]}-{n}"] for n in "1234"])
    weights = body.weights[:, [side.get_joint_index(f"{finger}{n}") for n in "123"]]
    chain = joints.copy()
    for n in (1, 2):
        axes = build_orthonormal_basis(joints[n + 1] - joints[n - 1], _Y)
        local = (body.positions - joints[n]) @ axes
        section = local[(np.abs(local[:, 0]) < 0.005) & (weights[:, n] > 0.1), 1:]
        chain[n] += axes[:, 1:] @ (section.min(axis=0) + section.max(axis=0)) / 2
    if finger != "thumb":
        chain[0] += chain[1] - joints[1]
    axes = build_orthonormal_basis(joints[3] - joints[2], _Y)
    local = body.positions[weights[:, 2] > 0.5] @ axes
    tip_x = local[:, 0].max()
    section = local[local[:, 0] > tip_x - 0.007, 1:]
    chain[3] = axes @ np.r_[tip_x, (section.min(axis=0) + section.max(axis=0)) / 2]
    return chain


def _fit_bone(
    source: FloatArray, target: FloatArray, axes: tuple[FloatArray, FloatArray], radial_scale: float
) -> FloatArray:
    """Map the endpoints `source` [2, 3] to `target`, with the roll that aligns the two `axes`."""
    source_bone, target_bone = source[1] - source[0], target[1] - target[0]
    length_scale = np.linalg.norm(target_bone) / np.linalg.norm(source_bone)
    scale = np.diag([length_scale, radial_scale, radial_scale])
    source_basis = build_orthonormal_basis(source_bone, axes[0])
    target_basis = build_orthonormal_basis(target_bone, axes[1])
    return _build_affine(target_basis @ scale @ source_basis.T, source[0], target[0])


def _build_affine(linear: FloatArray, source: FloatArray, target: FloatArray) -> FloatArray:
    """Return the 4 x 4 transform that applies `linear` and maps the point `source` to `target`."""
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = linear, target - linear @ source
    return transform
