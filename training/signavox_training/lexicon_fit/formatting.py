"""Serialization of a `WrittenSign` to the notation: the inverse of `parse_sign`."""

import math
from dataclasses import replace

from signavox.lexicon.sign import (
    FACIAL_EXPRESSIONS,
    ZERO_VECTOR,
    HandPose,
    Key,
    Route,
    Vector,
    WrittenSign,
    add_vectors,
    scale_vector,
)
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.directions import AXIS_WORDS, format_direction
from signavox_training.lexicon_fit.symmetry import reflect_pose, reflect_route


def format_sign(written: WrittenSign) -> list[str]:
    """Return the indented lines of `written`. Each key pose states only what changes."""
    keys = [replace(key, poses=dict(key.poses)) for key in written.keys]
    for index in reversed(range(1, len(keys))):
        if is_alternating(keys[index]) and not keys[index].routes[Side.LEFT].circle:
            before, after = keys[index - 1].poses, keys[index].poses
            before[Side.LEFT], after[Side.LEFT] = after[Side.LEFT], before[Side.LEFT]
    use_both = list(map(_is_symmetric, keys))
    # Hands that are `both` on every line stop at the midline.
    if all(use_both) and not written.mirrored and not any(map(is_alternating, keys)):
        use_both[0] = False
    lines = []
    for index, key in enumerate(keys):
        lines += _format_key(key, keys[index - 1] if index else None, use_both[index])
    lines += [f"aim {written.aim}"] if written.aim else []
    lines += [f"head {written.head}"] if written.head else []
    lines += [f"face {name}" for name, face in FACIAL_EXPRESSIONS.items() if face == written.face]
    return [f"  {line}" for line in lines]


def is_alternating(key: Key) -> bool:
    return key.routes.get(Side.LEFT, Route()).half_turn_behind


def _is_symmetric(key: Key) -> bool:
    poses = {reflect_pose(side, pose) for side, pose in key.poses.items()}
    routes = {reflect_route(side, key.routes.get(side, Route())) for side in Side}
    return len(key.poses) == 2 and len(poses) == len(routes) == 1


def _format_key(key: Key, previous: Key | None, use_both: bool) -> list[str]:
    lines: list[list[str]] = []
    for side in [Side.RIGHT] if use_both else sorted(key.poses):
        words = _format_pose(key.poses[side], previous.poses[side] if previous else None)
        words += _format_route(key.routes.get(side, Route()))
        if words or (side is Side.RIGHT and not lines):
            lines.append(["both" if use_both else side.name.lower(), *words])
    if previous:
        lines[0].insert(0, "then")
        lines[-1] += ["alternate"] if is_alternating(key) else []
        lines[-1] += [f"x{key.times}"] if key.times > 1 else []
        lines[-1] += [f"frames {key.frames}"] if key.frames else []
    return [" ".join(line) for line in lines]


def _format_pose(pose: HandPose, previous: HandPose | None) -> list[str]:
    words = [] if previous and pose.shape == previous.shape else [pose.shape]
    if not previous or _format_orientation(pose) != _format_orientation(previous):
        words.append(_format_orientation(pose))
    if pose.point != (previous.point if previous else "palm"):
        words.append(pose.point)
    elif previous and pose.place == previous.place:
        relative = _format_offset(add_vectors(pose.offset, scale_vector(previous.offset, -1)))
        if not relative or _format_offset(pose.offset):
            return words + relative
    return [*words, "at", pose.place, *_format_offset(pose.offset)]


def _format_orientation(pose: HandPose) -> str:
    return f"{format_direction(pose.fingers)}/{format_direction(pose.palm)}"


def _format_offset(offset: Vector) -> list[str]:
    return [
        f"{AXIS_WORDS[axis][offset[axis] > 0]} {distance}"
        for axis in range(3)
        if (distance := _format_distance(offset[axis])) != "0"
    ]


def _format_distance(meters: float) -> str:
    return f"{round(abs(meters) * 100, 1):g}"


def _format_route(route: Route) -> list[str]:
    words = ["wiggle"] if route.wiggle else []
    if route.arc != ZERO_VECTOR:
        words += ["arc", format_direction(route.arc), _format_distance(math.hypot(*route.arc))]
    if route.circle:
        radius = _format_distance(math.hypot(*route.circle[0]))
        words += ["circle", *map(format_direction, route.circle), radius]
    return words
