"""Choice of the hand point and the location that touch, from a frontal view of the palm."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from signavox.lexicon import collision, locations
from signavox.lexicon.sign import ZERO_VECTOR, HandPose
from signavox.motion.hand_model import HAND_POINT_NAMES, HAND_SPHERE_RADII
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.mirror import X_REFLECTION
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.hand_fit import compute_pose_rotation
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.symmetry import reflect_pose
from signavox_training.lexicon_fit.tracks import compute_centers, project_points

# In meters: the error and the penetration that cost as much as an e-fold rarer contact.
_ERROR_SCALE, _PENETRATION_SCALE = 0.009, 0.004
_SHORTLIST_LENGTH = 24
# These can touch any location. Other points need an example in the lexicon.
_COMMON_POINTS = ("palm", "thumb", "index", "middle")


@cache
def _get_rest_pose() -> GlobalPose:
    return compute_forward_kinematics(rest_frame()[None])


@cache
def get_location_position(name: str) -> FloatArray:
    """Return the right hand's space or body location `name` [3]."""
    return np.asarray(locations.resolve_fixed_location(name, Side.RIGHT, _get_rest_pose())[0])


def _transform_points(priors: LexiconPriors, pose: HandPose, points: FloatArray) -> FloatArray:
    center = compute_centers(priors.hand_models[pose.shape].landmarks)
    return np.asarray((points - center) @ compute_pose_rotation(pose).T)


@dataclass(frozen=True)
class Surface:
    """Named locations that the right hand can touch, and the volume behind them."""

    positions: dict[str, FloatArray]
    spheres: collision.CollisionSpheres

    @classmethod
    def from_body(cls, names: Collection[str]) -> Surface:
        positions = {name: get_location_position(name) for name in sorted(names)}
        return cls(positions, collision.build_body_spheres(_get_rest_pose()))

    @classmethod
    def from_left_hand(cls, priors: LexiconPriors, pose: HandPose, center: FloatArray) -> Surface:
        model, names = priors.hand_models[pose.shape], sorted(HAND_POINT_NAMES)
        points = np.concatenate(
            [*map(model.compute_surface_point, names), *model.compute_sphere_centers()]
        )
        points = _transform_points(priors, reflect_pose(Side.LEFT, pose), points)
        points = center + points * X_REFLECTION
        positions = {locations.LEFT_ARM_PREFIX + n: p for n, p in zip(names, points, strict=False)}
        return cls(
            positions, collision.CollisionSpheres(points[None, len(names) :], HAND_SPHERE_RADII)
        )

    def find_contact(
        self, priors: LexiconPriors, pose: HandPose, center: FloatArray
    ) -> tuple[HandPose, float]:
        """Return `pose` in the contact that puts its palm nearest `center` [2], and the error."""
        contacts = [pair for pair in priors.contact_counts if pair[1] in self.positions]
        contacts = sorted({*contacts, *product(_COMMON_POINTS, self.positions)})
        model, points = priors.hand_models[pose.shape], sorted({point for point, _ in contacts})
        offsets = _transform_points(
            priors, pose, np.concatenate(list(map(model.compute_surface_point, points)))
        )
        centers = np.array(
            [self.positions[name] - offsets[points.index(p)] for p, name in contacts]
        )
        errors = np.linalg.norm(project_points(centers) - center, axis=-1)
        counts = [
            (priors.contact_counts[point, name] + 1) ** 0.7
            * (priors.point_counts[pose.shape, point] + 0.1)
            for point, name in contacts
        ]
        costs = errors / _ERROR_SCALE - np.log(counts)
        shortlist = costs.argsort(kind="stable")[:_SHORTLIST_LENGTH]
        spheres = centers[shortlist, None] + _transform_points(
            priors, pose, model.compute_sphere_centers()[0]
        )
        depths = collision.CollisionSpheres(spheres, HAND_SPHERE_RADII).compute_penetration(
            self.spheres
        )
        depths = depths.max(axis=(1, 2)).clip(0)
        best = int((costs[shortlist] + depths / _PENETRATION_SCALE).argmin())
        point, name = contacts[shortlist[best]]
        error = float(errors[shortlist[best]] + depths[best] / 2)
        return replace(pose, point=point, place=name, offset=ZERO_VECTOR), error
