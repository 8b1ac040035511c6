"""A written sign with its motion, and the contacts and pose weights of that motion."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.collision import CollisionSpheres, build_body_spheres
from signavox.lexicon.notation import parse_entry
from signavox.lexicon.sign import HandPose, Handshape, Key, Sign, WrittenSign
from signavox.lexicon.synthesis import synthesize_sign
from signavox.lexicon.timeline import KeyPoseTimeline, build_key_pose_timeline
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.plausibility import find_violations
from signavox_training.lexicon_fit.formatting import format_sign
from signavox_training.lexicon_fit.symmetry import reflect_pose
from signavox_training.lexicon_fit.tracks import (
    HandTrack,
    build_written_track,
    compute_centers,
    compute_extents,
)

# In meters, between landmarks, or from a landmark to the body's surface.
_HAND_CONTACT_GAP, _BODY_CONTACT_GAP = 0.032, 0.02


@dataclass(frozen=True, eq=False)
class SynthesizedSign:
    written: WrittenSign
    sign: Sign
    track: HandTrack
    landmarks: FloatArray  # [T, 2, 21, 3], in the world

    @staticmethod
    def from_motion(written: WrittenSign, sign: Sign) -> SynthesizedSign:
        track, landmarks = build_written_track(sign.frames, Side.LEFT in written.keys[0].poses)
        return SynthesizedSign(written, sign, track, landmarks)

    @cached_property
    def positions(self) -> FloatArray:
        """The palms in the world, [T, 2, 3]."""
        return compute_centers(self.landmarks)

    @cached_property
    def hand_gaps(self) -> FloatArray:
        """The distance between the two hands' nearest landmarks, [T]."""
        gaps = self.landmarks[:, Side.LEFT, :, None] - self.landmarks[:, Side.RIGHT, None]
        return np.asarray(np.linalg.norm(gaps, axis=-1).min(axis=(1, 2)))

    @cached_property
    def hands_touch(self) -> NDArray[np.bool_]:
        """[T]."""
        return self.hand_gaps < _HAND_CONTACT_GAP

    @cached_property
    def touches_body(self) -> bool:
        body = build_body_spheres(compute_forward_kinematics(self.sign.frames[:1]))
        hand = CollisionSpheres(self.landmarks[:, Side.RIGHT], np.full(21, _BODY_CONTACT_GAP))
        return bool(hand.compute_penetration(body).max() > 0)

    @property
    def extent(self) -> float:
        """The size of the right hand's movement, in meters."""
        return float(compute_extents(self.track.centers[:, 1], self.track.outlines[:, 1]))

    @cached_property
    def violations(self) -> list[str]:
        return find_violations(self.sign, self.written)

    @cached_property
    def timed_keys(self) -> list[Key]:
        """The keys, with `frames` set to the stroke durations that synthesis chose."""
        keys, key_frames, start = [self.written.keys[0]], iter(self.sign.key_frames[1:]), 0
        for key in self.written.keys[1:]:
            end, stroke_count = next(key_frames), 2 * key.times - 1
            if has_circle(key):
                end, stroke_count = next(key_frames), key.times
            keys.append(replace(key, frames=(end - start) // stroke_count))
            start = end
        return keys

    @cached_property
    def timeline(self) -> KeyPoseTimeline:
        return build_key_pose_timeline(self.timed_keys, np.zeros(len(self.written.keys) - 1))

    @cached_property
    def pose_weights(self) -> dict[HandPose, FloatArray]:
        """Map each distinct pose, as the right hand's, to its interpolation weights [T, 2]."""
        key_weights = self.timeline.interpolate_values(list(np.eye(len(self.written.keys))))
        weights: dict[HandPose, FloatArray] = {}
        for index, key in enumerate(self.written.keys):
            for side, pose in key.poses.items():
                total = weights.setdefault(reflect_pose(side, pose), np.zeros((len(self.track), 2)))
                total[:, side] += key_weights[:, index]
        return weights


def has_circle(key: Key) -> bool:
    return any(route.circle for route in key.routes.values())


def synthesize_as_text(
    written: WrittenSign, handshapes: Mapping[str, Handshape]
) -> tuple[WrittenSign, Sign]:
    """Format and parse `written` first, so that the motion is that of what would be saved."""
    written = parse_entry("\n".join(["X", *format_sign(written)]), handshapes).written
    return written, synthesize_sign("X", written, handshapes, "lexicon")
