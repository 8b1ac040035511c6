"""Poses and routes as the right hand's, so that a fit keeps equal and mirrored poses so."""

from collections.abc import Mapping
from dataclasses import replace

from signavox.lexicon.sign import HandPose, Route, Vector, WrittenSign
from signavox.motion.skeleton import Side


def _reflect_vector(side: Side, vector: Vector) -> Vector:
    """Rounding removes the error that relative offsets accumulate."""
    x, y, z = (round(value, 9) + 0.0 for value in vector)
    return (x if side is Side.RIGHT else 0.0 - x), y, z


def reflect_pose(side: Side, pose: HandPose) -> HandPose:
    """Convert `pose` between the hand on `side` and the right hand, in either direction."""
    vectors = pose.fingers, pose.palm, pose.offset
    fingers, palm, offset = (_reflect_vector(side, vector) for vector in vectors)
    return replace(pose, fingers=fingers, palm=palm, offset=offset)


def reflect_route(side: Side, route: Route) -> Route:
    """Like `reflect_pose`. The result omits `half_turn_behind`."""
    circle = route.circle
    if circle:
        circle = _reflect_vector(side, circle[0]), _reflect_vector(side, circle[1])
    return Route(_reflect_vector(side, route.arc), circle, wiggle=route.wiggle)


def replace_poses(written: WrittenSign, replacements: Mapping[HandPose, HandPose]) -> WrittenSign:
    """Apply `replacements`, whose keys and values are right-hand poses, to both hands."""

    def replace_pose(side: Side, pose: HandPose) -> HandPose:
        pose = reflect_pose(side, pose)
        return reflect_pose(side, replacements.get(pose, pose))

    return written.map_poses(replace_pose)
