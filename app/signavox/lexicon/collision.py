"""Placement of a hand in contact with the head, torso or other arm, during sign synthesis."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from signavox.lexicon.locations import reflect_to_side
from signavox.motion.kinematics import GlobalPose
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import JOINT_INDEX, Side
from signavox.motion.surface import SKIN_POINTS

# One sphere is tangent to each of these skin points, with the local radius of curvature.
_BODY_SPHERE_RADII = {
    "crown": 0.07, "forehead": 0.06, "forehead-side": 0.055, "temple": 0.055, "eye": 0.035,
    "nose": 0.014, "cheek": 0.04, "ear": 0.03, "mouth": 0.03, "mouth-corner": 0.03, "chin": 0.022,
    "jaw": 0.025, "under-chin": 0.025, "throat": 0.045, "shoulder": 0.055, "chest": 0.09,
    "chest-side": 0.07, "ribs": 0.10, "stomach": 0.10, "waist": 0.07,
}  # fmt: skip
# A sphere at the midpoint of each pair covers the gap between them.
_MIDPOINT_PAIRS = (
    ("chest", "ribs"), ("ribs", "stomach"), ("chest-side", "waist"), ("chest-side", "shoulder"),
    ("chest", "throat"), ("chest", "chest-side"), ("chest", "shoulder"), ("shoulder", "throat"),
    ("chest-side", "ribs"), ("ribs", "waist"),
)  # fmt: skip
_FOREARM_RADII = (0.036, 0.021)
# Allows for soft tissue deformation.
_PENETRATION_TOLERANCE = 0.001


@dataclass(frozen=True)
class CollisionSpheres:
    centers: FloatArray  # [T, N, 3]
    radii: FloatArray  # [N]

    def __add__(self, other: CollisionSpheres) -> CollisionSpheres:
        centers = np.concatenate([self.centers, other.centers], axis=1)
        return CollisionSpheres(centers, np.concatenate([self.radii, other.radii]))

    def compute_penetration(self, other: CollisionSpheres) -> FloatArray:
        """Return pairwise penetration depths [T, N, M], which are negative for disjoint spheres."""
        a, b = self.centers, other.centers
        squared = (a**2).sum(-1)[..., None] + (b**2).sum(-1)[:, None] - 2 * a @ b.mT
        return np.asarray(self.radii[:, None] + other.radii - np.sqrt(np.maximum(squared, 0)))


@cache
def _build_rest_spheres() -> list[tuple[int, FloatArray, float]]:
    """Return each body sphere's joint, rest-pose center and radius."""
    spheres = {}
    for name, radius in _BODY_SPHERE_RADII.items():
        point = SKIN_POINTS[name]
        center = point.position - radius * normalize_vectors(np.array(point.normal))
        spheres[name] = (JOINT_INDEX[point.joint], center, radius)
    pairs = ((spheres[first], spheres[second]) for first, second in _MIDPOINT_PAIRS)
    midpoints = [(a[0], (a[1] + b[1]) / 2, (a[2] + b[2]) / 2) for a, b in pairs]
    return [
        (joint, reflect_to_side(side, center), radius)
        for joint, center, radius in [*spheres.values(), *midpoints]
        for side in (Side if center[0] else [Side.RIGHT])
    ]


def build_body_spheres(global_pose: GlobalPose) -> CollisionSpheres:
    joints, rest_centers, radii = zip(*_build_rest_spheres(), strict=True)
    centers = list(map(global_pose.transform_rest_point, joints, rest_centers, strict=True))
    return CollisionSpheres(np.stack(centers, axis=1), np.array(radii))


def build_forearm_spheres(
    side: Side, global_pose: GlobalPose, start_fraction: float = 0.0
) -> CollisionSpheres:
    """Cover the forearm from `start_fraction` of its length to the wrist."""
    elbow = global_pose.positions[:, side.get_joint_index("elbow"), None]
    wrist = global_pose.positions[:, side.get_joint_index("wrist"), None]
    fractions = np.arange(start_fraction, 1.05, 0.1)
    radii = np.interp(fractions, [0, 1], _FOREARM_RADII)
    return CollisionSpheres(elbow + fractions[:, None] * (wrist - elbow), radii)


def build_midline_collider(side: Side, frame_count: int) -> CollisionSpheres:
    """Approximate the half-space opposite `side` by a large sphere, for symmetric signs."""
    radius = 100.0
    centers = np.tile([-side.outward_sign * radius, 0.0, 0.0], (frame_count, 1, 1))
    return CollisionSpheres(centers, np.array([radius]))


def compute_separation_offset(spheres: CollisionSpheres, obstacles: CollisionSpheres) -> FloatArray:
    """Return the translation [T, 3] that moves `spheres` out of `obstacles`, into contact."""
    offset = np.zeros((len(spheres.centers), 3))
    for _ in range(20):
        centers = spheres.centers + offset[:, None]
        depth = CollisionSpheres(centers, spheres.radii).compute_penetration(obstacles)
        depth = np.maximum(depth - _PENETRATION_TOLERANCE, 0)
        max_depth = depth.max(axis=(1, 2))
        if max_depth.max() < _PENETRATION_TOLERANCE / 2:
            break
        frame, sphere, obstacle = np.nonzero(depth)
        normals = normalize_vectors(centers[frame, sphere] - obstacles.centers[frame, obstacle])
        direction = np.zeros_like(offset)
        np.add.at(direction, frame, depth[frame, sphere, obstacle, None] * normals)
        offset += max_depth[:, None] * normalize_vectors(direction)
    return offset
