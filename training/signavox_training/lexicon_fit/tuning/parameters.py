"""The notation values that tuning may change, and their conversion back to a written sign."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signavox.lexicon.locations import LEFT_ARM_PREFIX
from signavox.lexicon.sign import HandPose, WrittenSign
from signavox.motion.rotations import FloatArray, to_matrix
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.directions import compute_rotation_angles, round_orientation
from signavox_training.lexicon_fit.hand_fit import compute_pose_rotation
from signavox_training.lexicon_fit.path_fit import TORSO_LOCATIONS, round_offset
from signavox_training.lexicon_fit.priors import LexiconPriors, is_in_space
from signavox_training.lexicon_fit.symmetry import replace_poses
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign
from signavox_training.lexicon_fit.tuning.linearization import (
    MAX_POSE_COUNT,
    PoseChanges,
    compute_local_landmarks,
)

# Trackers confuse contrastive handshapes, so a handshape changes only within one of these groups.
_ALLOPHONE_GROUPS = (
    "open-B flat-B curved-B lax-B lax-flat-B", "bent-B bent-open-B lax-B lax-flat-B",
    "5 lax-5 curved-5", "curved-5 claw", "flat-5 lax-5 curved-5", "4 lax-4", "1 lax-1",
    "bent-1 lax-1", "L lax-L", "H lax-H", "V lax-V", "F lax-F", "X curved-1", "bent-V curved-V",
    "closed-X baby-O", "baby-O pinch", "bent-L curved-L",
)  # fmt: skip
_MAX_ALLOPHONE_COUNT, _ORIGINAL_SHAPE_LOGIT = 7, 2.0
# The standard deviations of the Gaussian prior on each change, in radians and meters.
_ROTATION_STD, _TRANSLATION_STD = 0.6, 0.06
# The weight of the prior on differences between poses, which change the movement.
_MOVEMENT_PRIOR_WEIGHT = 0.8
# Smaller changes only lengthen the text. Radians and meters.
_MIN_ROTATION, _MIN_ROTATION_DIFFERENCE, _MIN_TRANSLATION = 0.17, 0.25, 0.015
_MAX_CONTACT_OFFSET, _MAX_DIRECTION_WORDS = 0.035, 4


class PoseParameters:
    """The changes to B signs. Poses that share a position or a handshape still do."""

    def __init__(self, signs: Sequence[SynthesizedSign], priors: LexiconPriors) -> None:
        self._signs = signs
        shape = len(signs), MAX_POSE_COUNT
        self.rotations = torch.zeros(*shape, 3, requires_grad=True)
        self.translations = torch.zeros(*shape, 3, requires_grad=True)
        self.shape_logits = torch.zeros(*shape, _MAX_ALLOPHONE_COUNT, requires_grad=True)
        self._prior_weights, self._free_axes = torch.zeros(*shape, 1), torch.zeros(*shape, 3)
        # Each pose's index of the first pose with the same position, or with the same handshape.
        self._position_indices, self._shape_indices = torch.zeros(2, *shape, 1, dtype=torch.long)
        self._shape_biases = torch.full(self.shape_logits.shape, -1e3)
        self._shape_biases[..., 0] = _ORIGINAL_SHAPE_LOGIT
        self._shape_displacements = torch.zeros(*self.shape_logits.shape, 21 * 3)
        self._allophones = [_list_allophones(sign, priors) for sign in signs]
        for row, sign in enumerate(signs):
            self._add_sign(row, sign, priors)

    def _add_sign(self, row: int, sign: SynthesizedSign, priors: LexiconPriors) -> None:
        poses = list(sign.pose_weights)
        positions = [(pose.place, pose.point, pose.offset) for pose in poses]
        shapes = [(p.shape, sign.pose_weights[p][:, Side.RIGHT].any()) for p in poses]
        for index, pose in enumerate(poses):
            self._prior_weights[row, index] = 1 / len(poses)
            self._free_axes[row, index] = torch.tensor(_list_free_axes(sign, pose))
            self._position_indices[row, index] = positions.index(positions[index])
            self._shape_indices[row, index] = shapes.index(shapes[index])
            names = self._allophones[row][pose.shape]
            landmarks = np.array(
                [compute_local_landmarks(replace(pose, shape=name), priors) for name in names]
            )
            displacements = torch.tensor(landmarks - landmarks[0]).flatten(1)
            self._shape_displacements[row, index, : len(names)] = displacements
            self._shape_biases[row, index, 1 : len(names)] = 0

    def compute_changes(self, is_discrete: bool) -> PoseChanges:
        """Unless `is_discrete`, a handshape is a softmax mixture of its allophones."""
        logits = self._compute_shape_logits()
        weights = (1e3 * logits.detach() if is_discrete else logits).softmax(dim=-1)
        landmarks = (weights[:, :, None] @ self._shape_displacements).view(*logits.shape[:2], 21, 3)
        translations = self.translations.take_along_dim(self._position_indices, 1)
        return PoseChanges(self.rotations, translations * self._free_axes, landmarks)

    def _compute_shape_logits(self) -> Tensor:
        return self.shape_logits.take_along_dim(self._shape_indices, 1) + self._shape_biases

    def compute_prior_loss(self, changes: PoseChanges) -> Tensor:
        scores = torch.cat(
            [changes.rotations / _ROTATION_STD, changes.translations / _TRANSLATION_STD], dim=-1
        )
        means = (scores * self._prior_weights).sum(dim=1, keepdim=True).expand_as(scores)
        deviations = functional.mse_loss(scores, means, reduction="none")
        squares = scores.square() + _MOVEMENT_PRIOR_WEIGHT * deviations
        return (squares * self._prior_weights).sum() / 2

    @torch.no_grad()
    def round_sign(self, row: int, right_fraction: float, left_fraction: float) -> WrittenSign:
        """Apply a fraction of each hand's changes to sign `row`, in the notation's precision."""
        sign, choices = self._signs[row], self._compute_shape_logits()[row].argmax(dim=-1).tolist()
        poses = list(sign.pose_weights)
        fractions = np.array(
            [
                [right_fraction if weights[:, Side.RIGHT].any() else left_fraction]
                for weights in sign.pose_weights.values()
            ]
        )
        translations = self.translations[row, self._position_indices[row, :, 0]]
        translations = (translations * self._free_axes[row])[: len(poses)].numpy() * fractions
        rotations = _merge_rotations(poses, self.rotations[row, : len(poses)].numpy() * fractions)
        replacements = {}
        for index, pose in enumerate(poses):
            changed = _rotate_pose(pose, rotations[index])
            shift = translations[index] * (np.abs(translations[index]) > _MIN_TRANSLATION)
            if shift.any():
                changed = replace(changed, offset=round_offset(np.add(pose.offset, shift)))
            shape = self._allophones[row][pose.shape][choices[index]]
            replacements[pose] = replace(changed, shape=shape)
        return replace_poses(sign.written, replacements)


def _list_allophones(sign: SynthesizedSign, priors: LexiconPriors) -> dict[str, list[str]]:
    """Map each handshape to itself, then its alternatives. A handshape change is not reduced."""
    allophones: dict[str, list[str]] = {}
    for side in sign.written.keys[0].poses:
        shapes = {key.poses[side].shape for key in sign.written.keys}
        for shape in sorted(shapes):
            groups = [names for names in map(str.split, _ALLOPHONE_GROUPS) if shape in names]
            names = [name for group in groups if len(shapes & {*group}) == 1 for name in group]
            names = [name for name in names if name in priors.handshapes]
            allophones[shape] = list(dict.fromkeys([shape, *names]))[:_MAX_ALLOPHONE_COUNT]
    return allophones


def _list_free_axes(sign: SynthesizedSign, pose: HandPose) -> list[bool]:
    """A frontal view shows no depth. A contact is fixed, except for its height on the torso."""
    if not is_in_space(pose) and np.linalg.norm(pose.offset) <= _MAX_CONTACT_OFFSET:
        return [False, pose.place in TORSO_LOCATIONS, False]
    hands_touch = bool(sign.hands_touch[sign.pose_weights[pose].max(axis=1).argmax()])
    if pose.place.startswith(LEFT_ARM_PREFIX):
        return [not hands_touch, not hands_touch, False]
    return [not (hands_touch and sign.written.mirrored), True, False]


def _merge_rotations(poses: Sequence[HandPose], rotations: FloatArray) -> FloatArray:
    """Give poses of one orientation their mean rotation, if theirs differ little from it."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, pose in enumerate(poses):
        groups[pose.fingers, pose.palm].append(index)
    merged = rotations.copy()
    for indices in groups.values():
        mean = rotations[indices].mean(axis=0)
        if np.linalg.norm(rotations[indices] - mean, axis=-1).max() < _MIN_ROTATION_DIFFERENCE:
            merged[indices] = mean
    return merged


def _rotate_pose(pose: HandPose, axis_angle: FloatArray) -> HandPose:
    original = compute_pose_rotation(pose)
    rotation = to_matrix(axis_angle) @ original
    if compute_rotation_angles(original, rotation) < _MIN_ROTATION:
        return pose
    fingers, palm = round_orientation(rotation, _MAX_DIRECTION_WORDS)
    return replace(pose, fingers=fingers, palm=palm)
