"""Collision shapes of the avatar: skinned spheres in the arms, and distance fields for the body.

`python -m tools.collision_shapes` fits them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.motion.collision.contact_kernels import DistanceField, SphereSet
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_COUNT, JOINT_INDEX, REST_JOINTS, Side

type IndexArray = NDArray[np.intp]

SHAPES_PATH = Path(__file__).with_name("shapes.npz")
FIELD_UNIT_METERS = 0.001
HAND, FOREARM, UPPER_ARM = range(3)
SHOULDERS, ELBOWS = (
    slice(Side.LEFT.get_joint_index(name), Side.RIGHT.get_joint_index(name) + 1)
    for name in ("shoulder", "elbow")
)
# Skin weights below this are noise from the fit.
_MIN_SKIN_WEIGHT = 1e-3


@dataclass(frozen=True)
class ArmSpheres:
    """N spheres for each side."""

    radii: FloatArray  # [2, N]
    segments: IndexArray  # [2, N]: HAND, FOREARM or UPPER_ARM, in ascending order
    joints: IndexArray  # [2, J]: those that move a sphere
    skinning_basis: FloatArray  # [2, 4 J, N]: weighted homogeneous offsets from each joint

    @classmethod
    def from_fit(cls, centers: FloatArray, radii: FloatArray, weights: FloatArray) -> ArmSpheres:
        main_joints = weights.argmax(axis=-1)
        segments = np.select(
            [main_joints >= ELBOWS.stop, main_joints >= ELBOWS.start], [HAND, FOREARM], UPPER_ARM
        )
        order = np.arange(2)[:, None], segments.argsort(axis=1, kind="stable")
        max_weights = weights.max(axis=1)
        joint_count = (max_weights > _MIN_SKIN_WEIGHT).sum(axis=1).max()
        joints = np.argsort(-max_weights, axis=1)[:, :joint_count]
        weights = np.take_along_axis(weights[order], joints[:, None], axis=2)
        weights = weights / weights.sum(axis=2, keepdims=True)
        offsets = centers[order][:, :, None] - REST_JOINTS[joints][:, None]
        basis = np.insert(offsets, 3, 1, axis=-1) * weights[..., None]
        basis = basis.reshape(*radii.shape, -1).mT.astype(np.float32, order="C")
        return cls(radii[order], segments[order], joints, basis)

    @cached_property
    def sphere_set(self) -> SphereSet:
        bounds = np.array([segments.searchsorted(range(4)) for segments in self.segments])
        return SphereSet(np.ascontiguousarray(self.radii), bounds, np.r_[SHOULDERS])

    @cached_property
    def _matrix_rows(self) -> IndexArray:
        """[3, 2, J]: the rows of the joints' matrices in a frame's transforms [55 * 3, 4]."""
        return 3 * self.joints + np.arange(3)[:, None, None]

    def compute_centers(self, pose: GlobalPose) -> FloatArray:
        """Return the world positions [T, 3, 2, N] by linear blend skinning."""
        frame_count, row_size = len(pose.transforms), self.skinning_basis.shape[1]
        rows = pose.transforms.reshape(frame_count, 3 * JOINT_COUNT, 4).take(self._matrix_rows, 1)
        centers = np.empty((3 * frame_count, *self.radii.shape), np.float32)
        rows = rows.reshape(-1, 2, row_size).swapaxes(0, 1)
        np.matmul(rows, self.skinning_basis, out=centers.swapaxes(0, 1))
        return centers.reshape(frame_count, 3, *self.radii.shape)


@dataclass(frozen=True)
class CollisionShapes:
    arms: ArmSpheres
    head: DistanceField
    torso: DistanceField


@cache
def load_collision_shapes() -> CollisionShapes:
    with np.load(SHAPES_PATH) as archive:
        arrays = dict(archive)
    return CollisionShapes(
        ArmSpheres.from_fit(*(arrays[f"sphere_{n}"] for n in ("centers", "radii", "weights"))),
        _build_field(arrays, "head", JOINT_INDEX["head"], 0.0),
        _build_field(arrays, "torso", JOINT_INDEX["spine3"], arrays["shoulder_weights"]),
    )


def _build_field(
    arrays: Mapping[str, FloatArray], part: str, joint: int, shoulder_weights: FloatArray | float
) -> DistanceField:
    voxel_size = float(arrays[f"{part}_voxel_size"])
    origin = (arrays[f"{part}_origin"] - REST_JOINTS[joint]) / voxel_size
    distances = arrays[f"{part}_distances"].astype(np.int8, order="C")
    weights = np.broadcast_to(shoulder_weights, distances.shape[:2])
    shoulders = compute_forward_kinematics(rest_frame()).positions[SHOULDERS] - REST_JOINTS[joint]
    values = (a.astype(np.float32, order="C") for a in (origin, weights, shoulders))
    return DistanceField(joint, voxel_size, distances, FIELD_UNIT_METERS, *values)
