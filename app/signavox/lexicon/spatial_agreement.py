"""Spatial agreement: inflection of a sign for loci, as in `IX-3p:left`, `HELP:2p>1p`."""

from dataclasses import replace

import numpy as np

from signavox.lexicon import locations
from signavox.lexicon.sign import AgreementType, HandPose, Key, Vector, WrittenSign
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray, to_matrix
from signavox.motion.skeleton import Side

# The hand's horizontal position for each locus. A third person defaults to the right.
_LOCI = {
    "1p": np.array([0.0, 0.0, 0.19]),
    "2p": np.array([-0.03, 0.0, 0.42]),
    "left": np.array([0.17, 0.0, 0.35]),
    "right": np.array([-0.29, 0.0, 0.35]),
}
_LOCI["3p"] = _LOCI["right"]
# The yaw of a pointing sign, in radians toward the signer's left.
AZIMUTHS = {"left": 0.7, "2p": 0.0, "right": -0.7, "3p": -0.7}
_PIVOT = np.array([-0.06, 0.0, 0.08])
_CHEST_POSITION = _LOCI["1p"] + (0.0, 0.02, -0.07)
# The right hand's finger and palm directions.
_ACROSS_CHEST_DIRECTIONS = np.array([(0.7, 0.35, -0.6), (-0.5, -0.2, -0.8)])


def inflect_for_loci(written: WrittenSign, loci: tuple[str, ...]) -> WrittenSign | None:
    """Inflect `written` for (object,) or (subject, object) `loci`. Return None if unsupported."""
    if written.aim in ("ahead", "aside"):
        if len(loci) > 1 or loci[0] not in AZIMUTHS:
            return None
        citation_azimuth = AZIMUTHS["2p" if written.aim == "ahead" else "3p"]
        return _rotate_sign(written, AZIMUTHS[loci[0]] - citation_azimuth)
    subject, target = ("1p", *loci)[-2:]
    if written.aim in (None, "compass") or _LOCI[subject] is _LOCI[target]:
        return None
    if written.aim == "backward":
        return _inflect_path(written, target, subject, "path")
    return _inflect_path(written, subject, target, written.aim)


def reverse_lateral_movement(written: WrittenSign) -> WrittenSign:
    """Negate the X movement of a compass sign, so that mirroring restores its direction."""

    def reverse_pose(side: Side, pose: HandPose) -> HandPose:
        initial_pose = written.keys[0].poses[side]
        if _is_on_left_arm(pose) or _is_on_left_arm(initial_pose):
            return pose
        x_offset = _resolve_position(pose, side)[0] - _resolve_position(initial_pose, side)[0]
        return pose.add_offset((-2 * float(x_offset), 0.0, 0.0))

    return written.map_poses(reverse_pose)


def _to_vector(values: FloatArray) -> Vector:
    x, y, z = values.tolist()
    return x, y, z


def _is_on_left_arm(pose: HandPose) -> bool:
    return pose.place.startswith(locations.LEFT_ARM_PREFIX)


def _resolve_position(pose: HandPose, side: Side) -> FloatArray:
    rest_pose = compute_forward_kinematics(rest_frame()[None])
    return np.asarray(
        locations.resolve_fixed_location(pose.place, side, rest_pose)[0] + pose.offset
    )


def _set_position(pose: HandPose, position: FloatArray) -> HandPose:
    offset = position - locations.SPACE_LOCATIONS["centre"]
    return replace(pose, place="centre", offset=_to_vector(offset))


def _rotate_hand(pose: HandPose, matrix: FloatArray) -> HandPose:
    fingers, palm = matrix @ pose.fingers, matrix @ pose.palm
    return replace(pose, fingers=_to_vector(fingers), palm=_to_vector(palm))


def _orient_across_chest(side: Side, pose: HandPose) -> HandPose:
    fingers, palm = locations.reflect_to_side(side, _ACROSS_CHEST_DIRECTIONS)
    return replace(pose, fingers=_to_vector(fingers), palm=_to_vector(palm))


def _rotate_sign(written: WrittenSign, yaw: float) -> WrittenSign:
    matrix = to_matrix(np.array([0.0, yaw, 0.0]))

    def rotate_pose(side: Side, pose: HandPose) -> HandPose:
        pose = _rotate_hand(pose, matrix)
        if _is_on_left_arm(pose):
            return pose
        return _set_position(pose, _PIVOT + matrix @ (_resolve_position(pose, side) - _PIVOT))

    return replace(written.map_poses(rotate_pose), mirrored=False)


def _inflect_path(written: WrittenSign, start: str, end: str, aim: AgreementType) -> WrittenSign:
    """Space the key poses evenly from locus `start` to `end`. `aim="object"` ignores `start`."""
    origin = _LOCI["1p" if aim == "object" else start]
    path = _LOCI[end] - origin
    is_inward = end == "1p"
    yaw = np.arctan2(-path[0] if is_inward else path[0], abs(path[2]) + 0.1)
    matrix = to_matrix(np.array([0.0, np.clip(yaw, AZIMUTHS["right"], AZIMUTHS["left"]), 0.0]))
    # Toward the signer the hand is reflected in Z, since a rotation would cross the arms.
    matrix = matrix @ np.diag([1.0, 1.0, -1.0 if is_inward else 1.0])
    # Fingers pointing at the signer exceed the wrist limits, so they point across the chest.
    points_inward = is_inward and any(
        key.poses[Side.RIGHT].fingers[2] > 0.7 for key in written.keys
    )
    keys = []
    for key, fraction in zip(written.keys, np.linspace(0, 1, len(written.keys)), strict=True):
        if aim == "object" and fraction == 0:
            keys.append(key)
            continue
        poses = dict(key.poses)
        positions = {s: _resolve_position(p, s) for s, p in poses.items() if not _is_on_left_arm(p)}
        offset = origin + fraction * path - np.mean(list(positions.values()), axis=0) * (1, 0, 1)
        poses |= {side: _set_position(poses[side], positions[side] + offset) for side in positions}
        for side, pose in poses.items():
            if aim == "object" and is_inward:
                poses[side] = _orient_across_chest(side, _set_position(pose, _CHEST_POSITION))
            elif aim == "facing" and points_inward:
                poses[side] = _orient_across_chest(side, pose)
            elif aim != "path":
                poses[side] = _rotate_hand(pose, matrix)
        keys.append(Key(poses, key.routes, key.times))
    return replace(written, keys=tuple(keys), mirrored=False)
