"""Kinematic model of the right hand, for sign synthesis and the landmark fit.

Coordinates are relative to the wrist, in the rest-pose hand's axes. The left hand is a reflection.
Angles are [N, 5, 5] radians, in the order of `DIGITS`. A digit's five are: abduction, base flexion,
roll (zero except for the thumb), middle flexion and distal flexion.
"""

from dataclasses import dataclass

import numpy as np

from signavox.motion.rotations import FloatArray, build_orthonormal_basis, from_matrix
from signavox.motion.skeleton import DISTAL_JOINTS, REST_OFFSETS, TIP_OFFSETS, Side
from signavox.motion.surface import FINGER_RADIUS

DIGITS = ("index", "middle", "ring", "pinky", "thumb")
FINGER_DIGITS, THUMB_DIGIT = slice(0, 4), 4
ABDUCTION, BASE_FLEXION = 0, 1

# Bone axes are: distal, palmar and radial (toward the thumb). These are those of a flat hand.
PALM_AXES = np.diag([-1.0, -1.0, 1.0])
# Indexed by Side: the factors that reflect right-hand points, or axis-angles, to that side.
SIDE_REFLECTIONS = np.array([[-1.0, 1.0, 1.0], [1.0, 1.0, 1.0]])
AXIS_ANGLE_REFLECTIONS = SIDE_REFLECTIONS * SIDE_REFLECTIONS[:, :1]

_JOINTS = np.array([[Side.RIGHT.get_joint_index(digit + n) for n in "123"] for digit in DIGITS])
_SMPLX_DIGIT_ORDER = np.argsort(_JOINTS[:, 0])
_KNUCKLES = REST_OFFSETS[_JOINTS[:, 0]]
_TIPS = TIP_OFFSETS[[DISTAL_JOINTS.index(joint) for joint in _JOINTS[:, 2]]]
_PHALANGES = REST_OFFSETS[_JOINTS[:, 1:]]
_REST_BONES = np.concatenate([_PHALANGES, _TIPS[:, None]], axis=1)
_REST_PAD_NORMALS = np.array([[0, -1, 0]] * 4 + [[-0.35, -0.7, -0.6]])
_REST_AXES = build_orthonormal_basis(_REST_BONES, _REST_PAD_NORMALS[:, None])
BONE_LENGTHS = np.linalg.norm(_REST_BONES, axis=-1)
# Each finger's flexion plane is tilted, so that the fingers converge as they flex.
_TILTS = np.radians([-6.0, 0.0, 7.0, 14.0, 0.0])

# Surface points of the palm, in PALM_AXES.
_PALM_POINTS = {
    "wrist": (0.0, 0.0, 0.0),
    "wrist-front": (-0.01, 0.021, 0.0),
    "wrist-back": (-0.01, -0.021, 0.0),
    "heel": (0.022, 0.024, -0.005),
    "palm": (0.068, 0.023, -0.008),
    "back": (0.062, -0.010, -0.008),
    "edge": (0.072, 0.020, -0.053),
    "thumb-side": (0.092, 0.024, 0.032),
    "web": (0.062, 0.020, 0.036),
    "knuckles": (0.116, 0.006, -0.008),
}
# Surface points of a digit: bone index, fraction of its length, and surface normal in bone axes.
_DIGIT_POINTS_BY_SUFFIX = {
    "": (2, 1.0, (1.0, 0.0, 0.0)),
    "-pad": (2, 1.0, (0.6, 0.8, 0.0)),
    "-nail": (2, 0.8, (0.0, -1.0, 0.0)),
    "-inside": (1, 0.5, (0.0, 1.0, 0.0)),
    "-back": (1, 0.5, (0.0, -1.0, 0.0)),
    "-side": (1, 0.6, (0.0, 0.0, 1.0)),
    "-edge": (1, 0.6, (0.0, 0.0, -1.0)),
    "-knuckle": (0, 1.0, (0.7, -0.7, 0.0)),
    "-joint": (0, 0.9, (0.0, 0.0, 1.0)),
    "-base": (0, 0.6, (0.0, -1.0, 0.0)),
}
_DIGIT_POINTS = {
    name + suffix: (digit, *point)
    for digit, name in enumerate(DIGITS)
    for suffix, point in _DIGIT_POINTS_BY_SUFFIX.items()
}
HAND_POINT_NAMES = frozenset(_PALM_POINTS | _DIGIT_POINTS)

# Collision spheres: two on each bone of a digit, then five from the wrist to each knuckle.
_PALM_FRACTIONS = np.linspace(0.2, 1.0, 5)[:, None, None]
_PALM_SPHERES = np.concatenate(_KNUCKLES * (_PALM_FRACTIONS + (1 - _PALM_FRACTIONS) * [0, 0, 0.4]))
HAND_SPHERE_RADII = np.r_[np.full(30, FINGER_RADIUS), np.repeat(np.linspace(0.016, 0.011, 5), 5)]
FINGER_SPHERES, THUMB_SPHERES = slice(0, 24), slice(24, 30)

# The MediaPipe landmarks that are rigid with the palm. Their positions are the mean of fits to ASL
# Citizen and How2Sign: MediaPipe's knuckles are closer to the wrist than SMPL-X's joints.
PALM_LANDMARK_INDICES = [0, 1, 5, 9, 13, 17]
PALM_LANDMARKS = np.array(
    [(6, 5, -6), (30, 16, 22), (94, 8, 21), (94, 6, -3), (86, 9, -25), (75, 15, -44)]
) @ (0.001 * PALM_AXES)
# Row i selects the digit at index i of MediaPipe's order, which starts with the thumb.
_LANDMARK_DIGIT_MATRIX = np.roll(np.eye(5), 1, axis=0)
# landmarks [21, 3] = LANDMARK_BASE_POSITIONS + BONE_TO_LANDMARK_MATRIX @ landmark_bones [15, 3]
LANDMARK_BASE_POSITIONS = np.r_[np.zeros((1, 3)), (_LANDMARK_DIGIT_MATRIX @ _KNUCKLES).repeat(4, 0)]
LANDMARK_BASE_POSITIONS[PALM_LANDMARK_INDICES] = PALM_LANDMARKS
BONE_TO_LANDMARK_MATRIX = np.r_[
    np.zeros((1, 15)), np.kron(_LANDMARK_DIGIT_MATRIX, np.tri(4, 3, -1))
]


def _make_axis_rotation(axis: int, angle: FloatArray) -> FloatArray:
    """Return matrices [..., 3, 3] that rotate by `angle` [...] about coordinate axis `axis`."""
    matrix = np.zeros((*angle.shape, 3, 3))
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix[..., axis, axis] = 1
    matrix[..., i, i] = matrix[..., j, j] = np.cos(angle)
    matrix[..., j, i] = np.sin(angle)
    matrix[..., i, j] = -matrix[..., j, i]
    return matrix


_TILTED_AXES = PALM_AXES @ _make_axis_rotation(0, _TILTS)


@dataclass(frozen=True)
class HandModel:
    """N posed hands. Per-bone arrays are [N, digit, bone, ...]."""

    axes: FloatArray  # [N, digit, bone, 3, 3], as columns
    base_hinges: FloatArray  # [N, digit, 3], the axes of base flexion

    @classmethod
    def from_angles(cls, angles: FloatArray) -> HandModel:
        abducted = _TILTED_AXES @ _make_axis_rotation(1, -angles[..., ABDUCTION])
        # Only the thumb rolls. A finger's three flexions share one axis, so their angles add.
        flexion = angles[..., [BASE_FLEXION, 3, 4]]
        flexion[:, THUMB_DIGIT, 0] = 0
        base_axes = abducted @ _make_axis_rotation(2, angles[..., BASE_FLEXION] - flexion[..., 0])
        base_axes = base_axes @ _make_axis_rotation(0, -angles[..., 2])
        axes = base_axes[:, :, None] @ _make_axis_rotation(2, flexion.cumsum(axis=-1))
        return cls(axes, abducted[..., 2])

    @property
    def bones(self) -> FloatArray:
        """Centerline vectors. A distal bone ends `FINGER_RADIUS` before the fingertip surface."""
        return np.asarray(self.axes[..., 0] * (BONE_LENGTHS - [0, 0, FINGER_RADIUS])[..., None])

    @property
    def bone_origins(self) -> FloatArray:
        bones = self.bones
        return np.asarray(_KNUCKLES[:, None] + bones.cumsum(axis=2) - bones)

    @property
    def landmark_bones(self) -> FloatArray:
        """Bone vectors [N, 15, 3] at full length, ending at the fingertip surface."""
        return np.asarray(self.axes[..., 0] * BONE_LENGTHS[..., None]).reshape(-1, 15, 3)

    @property
    def landmarks(self) -> FloatArray:
        """MediaPipe hand landmarks [N, 21, 3]."""
        return np.asarray(LANDMARK_BASE_POSITIONS + BONE_TO_LANDMARK_MATRIX @ self.landmark_bones)

    @property
    def rotation_axes(self) -> FloatArray:
        """The rotation axis of each angle, [N, digit, angle, 3]."""
        abduction_axis = np.broadcast_to(-_TILTED_AXES[..., 1], self.base_hinges.shape)
        distal, _, hinge = np.moveaxis(self.axes[:, :, 0], -1, 0)
        return np.stack([abduction_axis, self.base_hinges, -distal, hinge, hinge], axis=2)

    def compute_joint_rotations(self) -> FloatArray:
        """Return parent-relative axis-angles [N, 15, 3], in SMPL-X joint order."""
        rotations = self.axes @ _REST_AXES.mT
        rotations[:, :, 1:] = rotations[:, :, :-1].mT @ rotations[:, :, 1:]
        return from_matrix(rotations[:, _SMPLX_DIGIT_ORDER]).reshape(-1, 15, 3)

    def compute_surface_point(self, name: str, clearance: float = 0.0) -> FloatArray:
        """Return the point `name` [N, 3]. On a digit, `clearance` offsets it along the normal."""
        if name in _PALM_POINTS:
            return np.tile(PALM_AXES @ _PALM_POINTS[name], (len(self.axes), 1))
        digit, bone, fraction, normal = _DIGIT_POINTS[name]
        center = self.bone_origins[:, digit, bone] + fraction * self.bones[:, digit, bone]
        offset = (FINGER_RADIUS + clearance) * (self.axes[:, digit, bone] @ normal)
        return np.asarray(center + offset)

    def compute_sphere_centers(self) -> FloatArray:
        """Return the centers [N, 55, 3] that correspond to `HAND_SPHERE_RADII`."""
        centers = self.bone_origins[..., None, :] + self.bones[..., None, :] * [[0.5], [1.0]]
        palm_centers = np.broadcast_to(_PALM_SPHERES, (len(centers), *_PALM_SPHERES.shape))
        return np.concatenate([centers.reshape(len(centers), -1, 3), palm_centers], axis=1)
