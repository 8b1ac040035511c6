"""Estimation of each key pose's handshape and orientation from aligned recordings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from signavox.lexicon.sign import HandPose, Vector, WrittenSign
from signavox.motion.arm_ik import compute_hand_orientation
from signavox.motion.mirror import X_REFLECTION
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.notation_terms import (
    compute_hand_directions,
    compute_handshape_features,
)
from signavox_training.lexicon_fit.alignment import Alignment
from signavox_training.lexicon_fit.candidate import Candidate
from signavox_training.lexicon_fit.directions import compute_rotation_angles, round_orientation
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.symmetry import reflect_pose, replace_poses

# Handshape distances. The median from recordings to their written handshape is 0.58.
_OUTLINE_WEIGHT, _FREQUENCY_WEIGHT, _CODED_SHAPE_BONUS = 4.0, 0.06, 0.35
_SHAPE_MARGIN = 0.5
# A smaller rotation is noise. A larger one, of an existing sign, is more often a tracking error.
_MIN_ROTATION, _MAX_ROTATION = np.radians(20.0), np.radians(52.0)
_MIN_TWIST_FRACTION, _MIN_WEIGHT = 0.75, 0.3


@dataclass(frozen=True)
class HandObservations:
    """Weighted views of one pose, with left hands mirrored."""

    outlines: FloatArray  # [N, 21, 3]
    weights: FloatArray  # [N]

    @classmethod
    def from_alignment(cls, alignment: Alignment, frame_weights: FloatArray) -> HandObservations:
        """Average each track's hands over `frame_weights` [T, 2]."""
        weights = alignment.weights * frame_weights
        totals = weights.sum(axis=1) + 1e-9
        outlines = (
            np.einsum("nts,ntspc->nspc", weights, alignment.outlines) / totals[..., None, None]
        )
        outlines[:, Side.LEFT] *= X_REFLECTION
        return cls(outlines.reshape(-1, 21, 3), totals.ravel())

    @classmethod
    def from_parts(cls, parts: Sequence[HandObservations]) -> HandObservations:
        outlines = np.concatenate([part.outlines for part in parts])
        return cls(outlines, np.concatenate([part.weights for part in parts]))

    def compute_shape_costs(
        self, priors: LexiconPriors, coded: Collection[str]
    ) -> dict[str, float]:
        """Return each handshape's cost, which is lower for frequent and `coded` handshapes."""
        observed = np.average(_compute_shape_features(self.outlines), 0, self.weights)
        distances = np.linalg.norm(_compute_shape_features(priors.outlines) - observed, axis=-1)
        return {
            name: distance
            - _FREQUENCY_WEIGHT * np.log1p(priors.shape_counts[name])
            - _CODED_SHAPE_BONUS * (name in coded)
            for name, distance in zip(priors.handshapes, distances, strict=True)
        }

    def estimate_rotation(self, priors: LexiconPriors, shape: str) -> FloatArray:
        """Return the rotation [3, 3] of `shape` that best fits the views (Kabsch's method)."""
        model = priors.outlines[list(priors.handshapes).index(shape)]
        return _find_nearest_rotation(np.tensordot(self.weights, self.outlines, 1).T @ model)


def _find_nearest_rotation(matrix: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left * [1, 1, np.linalg.det(left @ right)] @ right)


def _compute_shape_features(outlines: FloatArray) -> FloatArray:
    fingers, palm = compute_hand_directions(outlines, Side.RIGHT)
    local = outlines @ np.stack([fingers, palm, np.cross(fingers, palm)], axis=-1)
    parts = compute_handshape_features(outlines), _OUTLINE_WEIGHT * local.reshape(len(local), -1)
    return np.concatenate(parts, axis=-1)


def compute_pose_rotation(pose: HandPose) -> FloatArray:
    return compute_hand_orientation(Side.RIGHT, np.array(pose.fingers), np.array(pose.palm))


def observe_poses(candidate: Candidate) -> dict[HandPose, HandObservations]:
    return {
        pose: HandObservations.from_alignment(candidate.alignment, weights**4)
        for pose, weights in candidate.pose_weights.items()
    }


def measure_shape_error(candidate: Candidate, priors: LexiconPriors) -> float:
    """Return by how much another handshape fits the right hand's worst pose better."""
    observations, errors = observe_poses(candidate), []
    for key in candidate.written.keys:
        pose = reflect_pose(Side.RIGHT, key.poses[Side.RIGHT])
        costs = observations[pose].compute_shape_costs(priors, ())
        errors.append(costs[pose.shape] - min(costs.values()))
    return max(errors)


def fit_hands(
    candidate: Candidate, priors: LexiconPriors, coded: Collection[str], is_new: bool
) -> WrittenSign:
    """Refit handshapes and orientations. Unless the sign `is_new`, changes are bounded."""
    written, observations = candidate.written, observe_poses(candidate)
    dominant_poses = {reflect_pose(Side.RIGHT, key.poses[Side.RIGHT]) for key in written.keys}
    replacements: dict[HandPose, HandPose] = {}
    for is_dominant in (True, False):
        hand = {
            pose: views
            for pose, views in observations.items()
            if (pose in dominant_poses) == is_dominant and views.weights.sum() > _MIN_WEIGHT
        }
        if hand:
            shapes = _fit_shapes(hand, priors, coded if is_dominant else (), is_new)
            fitted = _fit_orientations(hand, shapes, priors, is_new)
            replacements |= {p: replace(fitted[p], shape=shapes[p.shape]) for p in hand}
    return replace_poses(written, replacements)


def _fit_shapes(
    observations: dict[HandPose, HandObservations],
    priors: LexiconPriors,
    coded: Collection[str],
    is_new: bool,
) -> dict[str, str]:
    """Map each handshape to its replacement. Two handshapes never merge.

    Trackers confuse fists, and hooked fingers with straight ones, so an existing handshape
    changes only to one of `coded`, and only if the sign has none of those.
    """
    renamed = {pose.shape: pose.shape for pose in observations}
    for shape in renamed:
        parts = [views for pose, views in observations.items() if pose.shape == shape]
        costs = HandObservations.from_parts(parts).compute_shape_costs(priors, coded)
        best = min(costs, key=costs.__getitem__)
        is_confirmed = best in coded and renamed.keys().isdisjoint(coded)
        is_clear = is_confirmed and costs[shape] - costs[best] > _SHAPE_MARGIN
        if (is_new or is_clear) and best not in renamed.values():
            renamed[shape] = best
    return renamed


def _fit_orientations(
    observations: dict[HandPose, HandObservations],
    shapes: dict[str, str],
    priors: LexiconPriors,
    is_new: bool,
) -> dict[HandPose, HandPose]:
    """Poses that share an orientation still do."""
    groups: dict[tuple[Vector, Vector], list[HandPose]] = {}
    for pose in observations:
        groups.setdefault((pose.fingers, pose.palm), []).append(pose)
    written = np.array([compute_pose_rotation(group[0]) for group in groups.values()])
    estimates = np.empty_like(written)
    for index, group in enumerate(groups.values()):
        views = HandObservations.from_parts([observations[pose] for pose in group])
        estimates[index] = views.estimate_rotation(priors, shapes[group[0].shape])
    before, after = (compute_rotation_angles(x[:-1], x[1:]) for x in (written, estimates))
    is_rigid = bool(
        ((after < _MIN_TWIST_FRACTION * before) | (after > before + _MAX_ROTATION)).any()
    )
    if is_rigid:
        # Averaging over signers flattens a twist, so the poses are rotated together.
        estimates = _find_nearest_rotation((estimates @ written.mT).sum(axis=0)) @ written
    angles = compute_rotation_angles(estimates, written)
    is_trusted = is_new or angles.max() < _MAX_ROTATION
    fitted: dict[HandPose, HandPose] = {}
    for (directions, group), estimate, angle in zip(groups.items(), estimates, angles, strict=True):
        is_changed = is_trusted and angle > _MIN_ROTATION
        fingers, palm = round_orientation(estimate) if is_changed else directions
        fitted |= {pose: replace(pose, fingers=fingers, palm=palm) for pose in group}
    return fitted
