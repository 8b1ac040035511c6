"""Sign locations: in neutral space, on the body, or on the non-dominant hand and arm."""

import numpy as np

from signavox.motion.hand_model import HAND_POINT_NAMES, HandModel
from signavox.motion.kinematics import GlobalPose
from signavox.motion.mirror import X_REFLECTION
from signavox.motion.rotations import FloatArray, rotate_vectors
from signavox.motion.skeleton import JOINT_INDEX, Side
from signavox.motion.surface import SKIN_POINTS

CONTRALATERAL_PREFIX = "far-"
LEFT_ARM_PREFIX = "left."

# For the right hand, as in SKIN_POINTS.
SPACE_LOCATIONS = {
    "centre": (0.0, 0.01, 0.30),
    "front": (-0.16, 0.02, 0.30),
    "spelling": (-0.21, 0.15, 0.26),
}
# The proximal joint, the distal joint, the fraction between them, and the offset to the surface.
_ARM_LOCATIONS = {
    "upper-arm": ("shoulder", "elbow", 0.4, (0.025, 0.0, 0.042)),
    "crook": ("elbow", "wrist", 0.15, (0.0, 0.04, 0.0)),
    "elbow": ("elbow", "wrist", 0.0, (0.0, -0.04, 0.0)),
    "forearm": ("elbow", "wrist", 0.6, (0.0, 0.032, 0.0)),
    "forearm-under": ("elbow", "wrist", 0.6, (0.0, -0.032, 0.0)),
    "forearm-near": ("elbow", "wrist", 0.6, (-0.016, 0.0, -0.028)),
    "forearm-far": ("elbow", "wrist", 0.6, (0.016, 0.0, 0.028)),
}
# Further body locations, each as an offset from one of SKIN_POINTS.
_OFFSET_LOCATIONS = {
    "eyebrow": ("eye", (0.0, 0.034, 0.008)),
    "upper-lip": ("mouth", (0.0, 0.012, 0.003)),
    "neck-side": ("throat", (-0.046, 0.02, -0.032)),
    "collarbone": ("shoulder", (0.065, 0.015, 0.0)),
    "hip": ("waist", (-0.008, -0.06, -0.005)),
}
BODY_LOCATIONS = {name: (name, (0.0, 0.0, 0.0)) for name in SKIN_POINTS} | _OFFSET_LOCATIONS
_FIXED_LOCATION_NAMES = frozenset(SPACE_LOCATIONS) | frozenset(BODY_LOCATIONS)
LOCATION_NAMES = (
    _FIXED_LOCATION_NAMES
    | {CONTRALATERAL_PREFIX + name for name in _FIXED_LOCATION_NAMES}
    | {LEFT_ARM_PREFIX + name for name in HAND_POINT_NAMES | frozenset(_ARM_LOCATIONS)}
)


def reflect_to_side(side: Side, right_side_points: FloatArray) -> FloatArray:
    """Reflect `right_side_points` [..., 3] in X if `side` is the left."""
    return right_side_points if side is Side.RIGHT else right_side_points * X_REFLECTION


def resolve_location(
    name: str, side: Side, body: GlobalPose, left_hand: HandModel | None
) -> FloatArray:
    """Return any location `name` [T, 3] for the hand on `side`."""
    if not name.startswith(LEFT_ARM_PREFIX):
        return resolve_fixed_location(name, side, body)
    name = name.removeprefix(LEFT_ARM_PREFIX)
    if left_hand is None or name not in HAND_POINT_NAMES:
        return resolve_arm_location(name, body)
    point = left_hand.compute_surface_point(name)
    return transform_hand_points(Side.LEFT, body, point[:, None])[:, 0]


def resolve_fixed_location(name: str, side: Side, global_pose: GlobalPose) -> FloatArray:
    """Return the space or body location `name` [T, 3]: ipsilateral unless prefixed `far-`."""
    if name.startswith(CONTRALATERAL_PREFIX):
        name, side = name.removeprefix(CONTRALATERAL_PREFIX), side.opposite
    if name in SPACE_LOCATIONS:
        position = reflect_to_side(side, np.array(SPACE_LOCATIONS[name]))
        return np.tile(position, (len(global_pose.positions), 1))
    point_name, offset = BODY_LOCATIONS[name]
    skin_point = SKIN_POINTS[point_name]
    rest_point = reflect_to_side(side, np.add(skin_point.position, offset))
    return global_pose.transform_rest_point(JOINT_INDEX[skin_point.joint], rest_point)


def resolve_arm_location(name: str, global_pose: GlobalPose) -> FloatArray:
    """Return the location `name` [T, 3] on the left arm."""
    *joints, fraction, offset = _ARM_LOCATIONS[name]
    start, end = (global_pose.positions[:, Side.LEFT.get_joint_index(joint)] for joint in joints)
    return np.asarray(start + fraction * (end - start) + offset)


def transform_hand_points(side: Side, global_pose: GlobalPose, points: FloatArray) -> FloatArray:
    """Transform `HandModel` `points` [T, N, 3] to world space by the wrist of `side`."""
    wrist, points = side.get_joint_index("wrist"), reflect_to_side(side, points)
    offsets = rotate_vectors(global_pose.orientations[:, wrist, None], points)
    return global_pose.positions[:, wrist, None] + offsets
