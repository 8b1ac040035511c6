"""Transitions from the avatar's current pose: to a timeline's first sign, or to rest."""

import math

import numpy as np

from signavox.lexicon.displacements import compute_transition_lengths
from signavox.motion.collision.solver import CLIP_TOLERANCE_METERS, resolve_collisions
from signavox.motion.frame import Frames
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.timeline import Timeline

# The mean speed of the fastest joint. A handshape can change while the hand stays in place.
_MAX_RADIANS_PER_FRAME = 0.2


def replace_preparation(timeline: Timeline, start_pose: Frames) -> Timeline:
    """Replace the frames before the first sign with a transition from `start_pose` [206]."""
    sign_frames = timeline.frames[timeline.starts[0] :]
    frames = _prepend_transition(start_pose, sign_frames)
    shift = len(frames) - len(timeline.frames)
    return Timeline(
        frames, timeline.starts + shift, timeline.ends + shift, timeline.hold_ends + shift
    )


def build_retraction(pose: Frames) -> Frames:
    """Return the frames after `pose` [206] that end in the rest pose, free of collisions."""
    frames = _prepend_transition(pose, rest_frame()[None])
    is_edge = np.isin(np.arange(len(frames)), [0, len(frames) - 1])
    resolve_collisions(frames, CLIP_TOLERANCE_METERS, is_verified=is_edge)
    return frames[1:]


def _prepend_transition(pose: Frames, frames: Frames) -> Frames:
    edges = np.stack([pose, frames[0]])
    source, target = compute_forward_kinematics(edges, np.float32).fingertips
    length = max(
        int(compute_transition_lengths(np.linalg.norm(target - source, axis=-1).max())),
        math.ceil(np.ptp(edges, axis=0).max() / _MAX_RADIANS_PER_FRAME),
    )
    return concatenate_with_transitions([edges[:1], frames], [length])[0]
