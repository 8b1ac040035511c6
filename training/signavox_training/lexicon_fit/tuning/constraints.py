"""What a tuned sign must keep, since a classifier of frontal landmarks would not miss it."""

import numpy as np

from signavox.lexicon import locations
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign

# In meters. How much farther a point may be from its target, and a hand from the one it touches.
_POSITION_TOLERANCE, _GAP_TOLERANCE = 0.018, 0.016
# An elbow may always be this far from its hanging position, and otherwise move out by the second.
_RELAXED_ELBOW_DISTANCE, _ELBOW_TOLERANCE = 0.20, 0.015
_MIN_MOVEMENT_FRACTION, _MAX_MOVEMENT_GROWTH = 0.72, 0.10
_UPPER_ARM_LENGTH = 0.26


def find_regression(
    before: SynthesizedSign, after: SynthesizedSign, priors: LexiconPriors
) -> str | None:
    """Return the first property of `before` that `after` loses. Both have the same key count."""
    gaps_before, gaps_after = (s.hand_gaps[_list_key_frames(s)] for s in (before, after))
    is_contact = before.hands_touch[_list_key_frames(before)]
    is_separated = (is_contact & (gaps_after > gaps_before + _GAP_TOLERANCE)).any()
    if is_separated or (is_contact.any() and not after.hands_touch.any()):
        return "contact between the hands"
    if before.touches_body and not after.touches_body:
        return "contact with the body"
    size_before, size_after = _measure_movement(before), _measure_movement(after)
    if not _MIN_MOVEMENT_FRACTION * size_before <= size_after <= size_before + _MAX_MOVEMENT_GROWTH:
        return "size of the movement"
    errors_before, errors_after = (_measure_position_errors(s, priors) for s in (before, after))
    if (errors_after > errors_before + _POSITION_TOLERANCE).any():
        return "point of contact"
    elbow_limits = np.maximum(
        measure_elbow_lift(before) + _ELBOW_TOLERANCE, _RELAXED_ELBOW_DISTANCE
    )
    if (measure_elbow_lift(after) > elbow_limits).any():
        return "elbow position"
    return "plausibility" if after.violations else None


def _list_key_frames(sign: SynthesizedSign) -> list[int]:
    key_weights = sign.timeline.interpolate_values(list(np.eye(len(sign.written.keys))))
    return list(key_weights.argmax(axis=0))


def _measure_movement(sign: SynthesizedSign) -> float:
    """Return the mean range of the right hand's landmarks, including depth."""
    return float(np.linalg.norm(np.ptp(sign.landmarks[:, Side.RIGHT], axis=0), axis=-1).mean())


def _measure_position_errors(sign: SynthesizedSign, priors: LexiconPriors) -> FloatArray:
    """Return, by key, how far collisions keep the right hand's point from its written position."""
    errors = []
    for key, frame in zip(sign.written.keys, _list_key_frames(sign), strict=True):
        body, pose = compute_forward_kinematics(sign.sign.frames[[frame]]), key.poses[Side.RIGHT]
        left_pose = key.poses.get(Side.LEFT)
        left_hand = priors.hand_models[left_pose.shape] if left_pose else None
        target = locations.resolve_location(pose.place, Side.RIGHT, body, left_hand) + pose.offset
        point = priors.hand_models[pose.shape].compute_surface_point(pose.point)
        position = locations.transform_hand_points(Side.RIGHT, body, point[:, None])
        errors.append(np.linalg.norm(position - target))
    return np.array(errors)


def measure_elbow_lift(sign: SynthesizedSign) -> FloatArray:
    """Return, by side, the elbow's greatest frontal distance from its hanging position."""
    positions = compute_forward_kinematics(sign.sign.frames).positions
    shoulders, elbows = (
        positions[:, [side.get_joint_index(name) for side in Side], :2]
        for name in ("shoulder", "elbow")
    )
    offsets = elbows - shoulders + (0, _UPPER_ARM_LENGTH)
    return np.asarray(np.linalg.norm(offsets, axis=-1).max(axis=0))
