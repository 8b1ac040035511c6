"""A differentiable approximation of how a sign's keypoints change with its key poses.

Synthesis is not differentiable and takes about 25 ms. Near a synthesized sign, a change of a key
pose rotates the hand about its positioned point, translates it, and displaces its fingers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from signavox.lexicon.locations import LEFT_ARM_PREFIX
from signavox.lexicon.sign import HandPose
from signavox.models.recognizer.keypoints import project_keypoints
from signavox.motion.hand_model import AXIS_ANGLE_REFLECTIONS, SIDE_REFLECTIONS
from signavox.motion.interpolation import compute_minimum_jerk_profile, concatenate_with_transitions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.hand_fit import HAND_DEPTH_SCALE
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.raised_hands import center_hands, find_raised_hands
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign

MAX_POSE_COUNT = 8
_STEP_COUNT, _TRANSITION_FRAMES = 28, 4
# Keypoints are in shoulder widths, and perspective magnifies a hand in the signing space.
_KEYPOINT_UNITS_PER_METER = 3.5
_DEPTH_SCALES = torch.tensor([1, 1, HAND_DEPTH_SCALE])


class PoseChanges(NamedTuple):
    """For B signs of P distinct poses, each as the right hand's. Radians and meters."""

    rotations: Tensor  # [B, P, 3], axis-angles in the world
    translations: Tensor  # [B, P, 3], in the world
    landmarks: Tensor  # [B, P, 21, 3], in the hand's axes, relative to the positioned point


@dataclass(frozen=True)
class LinearizedSigns:
    """B signs on T steps, each from rest to rest. Hands are indexed by `Side`."""

    hands: Tensor  # [B, T, 2, 21, 3], zero where at rest
    is_mirrored: Tensor  # [B]: whether the classifier sees the left hand as the dominant one
    pose_weights: Tensor  # [B, T, 2, P]
    hand_axes: Tensor  # [B, T, 2, 3, 3], as rows: from the right hand's axes to keypoints
    pivots: Tensor  # [B, T, 2, 3]: the positioned points
    left_anchors: Tensor  # [B, T, 21]: the weights of the left landmarks that the right follows

    @classmethod
    def from_signs(cls, signs: Sequence[SynthesizedSign], priors: LexiconPriors) -> LinearizedSigns:
        columns = zip(*(_linearize_sign(sign, priors) for sign in signs), strict=True)
        return cls(*(torch.tensor(np.array(column), dtype=torch.float32) for column in columns))

    def select_steps(self, steps: Tensor) -> LinearizedSigns:
        """`steps` is [B, T'] indices."""
        rows = torch.arange(len(steps))[:, None]
        arrays = (getattr(self, field.name) for field in fields(self))
        return LinearizedSigns(*(x[rows, steps] if x.dim() > 1 else x for x in arrays))

    def apply_changes(self, changes: PoseChanges) -> Tensor:
        """Return the right-handed hands [B, T, 2, 21, 3] of the changed signs."""
        weights, points = self.pose_weights.flatten(1, 2), self.hands / _DEPTH_SCALES
        rotations, translations, landmarks = (
            (weights @ change.flatten(2)).view(*self.pivots.shape[:3], -1, 3) for change in changes
        )
        rotations = rotations * rotations.new_tensor(AXIS_ANGLE_REFLECTIONS)[:, None]
        translations = translations * translations.new_tensor(SIDE_REFLECTIONS)[:, None]
        arms = points + landmarks @ self.hand_axes - self.pivots[..., None, :]
        # The rotation matrix to the second order, transposed.
        skew = torch.linalg.cross(rotations, torch.eye(3).expand_as(self.hand_axes))
        moved = arms @ (torch.eye(3) + skew + skew @ skew / 2) + self.pivots[..., None, :]
        left, right = (moved + _KEYPOINT_UNITS_PER_METER * translations).unbind(dim=2)
        right = right + self.left_anchors[:, :, None] @ (left - points[:, :, Side.LEFT])
        hands = torch.stack([left, right], dim=2)
        # Depth is relative to each hand's own wrist.
        hands = (hands - hands[..., :1, :] * torch.tensor([0, 0, 1])) * _DEPTH_SCALES
        hands = hands * (self.hands[..., :1, :2] != 0).any(dim=-1, keepdim=True)
        return self._make_right_handed(hands)

    def get_hands(self) -> Tensor:
        """Return the right-handed hands [B, T, 2, 21, 3] of the unchanged signs."""
        return self._make_right_handed(self.hands)

    def _make_right_handed(self, hands: Tensor) -> Tensor:
        mirrored = hands.flip(2) * torch.tensor([-1, 1, 1])
        return torch.where(self.is_mirrored.bool()[:, None, None, None, None], mirrored, hands)


def _linearize_sign(sign: SynthesizedSign, priors: LexiconPriors) -> tuple[object, ...]:
    """Return one sign's fields of `LinearizedSigns`."""
    rest, poses = rest_frame()[None], list(sign.pose_weights)
    parts = [rest, sign.sign.frames, rest]
    frames = concatenate_with_transitions(parts, [_TRANSITION_FRAMES] * 2)[0]
    keypoints = project_keypoints(frames)
    hands = center_hands(keypoints)
    is_raised, is_mirrored = find_raised_hands(keypoints)
    raised_frames = np.flatnonzero(is_raised.any(axis=1) | (not is_raised.any()))
    steps = raised_frames[np.linspace(0, len(raised_frames) - 1, _STEP_COUNT).round().astype(int)]

    margin = _TRANSITION_FRAMES + 1
    weights = np.stack(list(sign.pose_weights.values()), axis=-1)
    weights = np.pad(weights, ((margin, margin), (0, 0), (0, 0)), "edge")[steps]
    ramp = np.minimum(steps, len(frames) - 1 - steps).clip(max=margin) / margin
    wrists = [side.get_joint_index("wrist") for side in Side]
    orientations = compute_forward_kinematics(frames[steps]).orientations[:, wrists]
    axes = _KEYPOINT_UNITS_PER_METER * (orientations * SIDE_REFLECTIONS[:, None]).mT
    hands = hands[steps] * is_raised[steps, :, None, None]
    offsets = weights @ [-compute_local_landmarks(pose, priors)[0] for pose in poses]
    pivots = hands[:, :, 0] + (offsets[:, :, None] @ axes)[:, :, 0]
    weights = weights * compute_minimum_jerk_profile(ramp)[:, None, None]
    is_on_left = [pose.place.startswith(LEFT_ARM_PREFIX) for pose in poses]
    distances = np.linalg.norm(
        (hands[:, Side.LEFT] - pivots[:, Side.RIGHT, None])[..., :2], axis=-1
    )
    anchors = np.eye(21)[distances.argmin(axis=1)] * (weights[:, Side.RIGHT] @ is_on_left)[:, None]
    weights = np.pad(weights, ((0, 0), (0, 0), (0, MAX_POSE_COUNT - len(poses))))
    return hands, is_mirrored, weights, axes, pivots, anchors


def compute_local_landmarks(pose: HandPose, priors: LexiconPriors) -> FloatArray:
    """Return the landmarks [21, 3] of `pose` in the hand's axes, from its positioned point."""
    model = priors.hand_models[pose.shape]
    return np.asarray(model.landmarks[0] - model.compute_surface_point(pose.point))
