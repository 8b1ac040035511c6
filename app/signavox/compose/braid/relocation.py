"""Reduces the denoiser's change of a sign to one translation of each hand.

Handshape, orientation, movement and contacts identify a sign, so they stay those of the draft.
"""

import numpy as np

from signavox.compose.braid.durations import DurationPlan
from signavox.motion.arm_ik import translate_wrists
from signavox.motion.collision.clearances import compute_clearances
from signavox.motion.frame import Frames
from signavox.motion.interpolation import compute_minimum_jerk_profile
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import FINGER_JOINTS, Side

# A hand's translation ramps from 0 to 1 over these gaps. Near the face, location distinguishes
# signs even without contact.
_HEAD_GAP_RAMP_METERS, _TORSO_GAP_RAMP_METERS = (0.03, 0.06), (0.01, 0.02)
# Arms that come this near each other share one translation.
_LINKED_ARM_GAP_METERS = 0.03


def relocate_signs(draft: Frames, refined: Frames, plan: DurationPlan) -> Frames:
    """Return `draft` with its hands translated toward their positions in `refined`."""
    displacements = _compute_hand_centers(refined) - _compute_hand_centers(draft)
    translations = displacements.copy()
    for span in map(slice, plan.starts, plan.ends, strict=True):
        translations[span] = _constrain_translation(draft[span], displacements[span].mean(axis=0))
    # A transition keeps the denoiser's path, offset to meet the signs at both ends.
    offsets = translations - displacements
    for end, start in zip(plan.ends[:-1], plan.starts[1:], strict=True):
        progress = np.linspace(0, 1, start - end + 2)[1:-1, None, None]
        weights = compute_minimum_jerk_profile(progress)
        translations[end:start] += (1 - weights) * offsets[end - 1] + weights * offsets[start]
    return translate_wrists(draft, translations)


def _compute_hand_centers(frames: Frames) -> FloatArray:
    positions = compute_forward_kinematics(frames).positions
    return np.stack([positions[:, FINGER_JOINTS[side]].mean(axis=1) for side in Side], axis=1)


def _constrain_translation(sign: Frames, translation: FloatArray) -> FloatArray:
    """Return the part of `translation` [2, 3] that preserves the contacts of `sign`."""
    clearances = compute_clearances(sign)
    head_gains = np.interp(clearances.head, _HEAD_GAP_RAMP_METERS, (0, 1))
    # A hand deep in the torso is an error in a recording's depth, not a contact.
    torso_gains = np.interp(np.abs(clearances.torso), _TORSO_GAP_RAMP_METERS, (0, 1))
    gains = np.minimum(head_gains, torso_gains)[:, None]
    if clearances.arms < _LINKED_ARM_GAP_METERS:
        gains, translation = gains.min(), translation.mean(axis=0, keepdims=True).repeat(2, axis=0)
    return np.asarray(gains * translation)
