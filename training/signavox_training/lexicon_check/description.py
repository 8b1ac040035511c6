"""A summary of a recording in notation terms, as a draft for writing its sign."""

import numpy as np

from signavox.motion.skeleton import Side
from signavox_training.lexicon_check import notation_terms as terms
from signavox_training.lexicon_check.asl_citizen import ReferenceRecording
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_check.landmark_track import (
    FINGERTIP_INDICES,
    TIME_STEP_COUNT,
    LandmarkTrack,
)

_FIRST_STEP, _LAST_STEP = 2, TIME_STEP_COUNT - 3
# Mean landmark distances in meters: between distinct key poses, and between mirrored hands.
_MIN_POSE_CHANGE, _MAX_MIRROR_ERROR = 0.025, 0.055


def select_key_steps(track: LandmarkTrack) -> list[int]:
    """Return the first step, the step with fingertips farthest from both ends, and the last."""
    tips = track.points[:, Side.RIGHT, FINGERTIP_INDICES, :2].reshape(TIME_STEP_COUNT, -1)
    offsets = tips[_FIRST_STEP + 1 : _LAST_STEP, None] - tips[[_FIRST_STEP, _LAST_STEP]]
    distances = np.linalg.norm(offsets, axis=-1).min(axis=1)
    return [_FIRST_STEP, _FIRST_STEP + 1 + int(distances.argmax()), _LAST_STEP]


def describe_recording(
    recording: ReferenceRecording, coding: AslLexCoding | None, matcher: terms.HandshapeMatcher
) -> list[str]:
    lines = [f"{recording.name}: {coding or 'not in ASL-LEX'}"]
    if not recording.is_usable:
        return [*lines, "  dominant hand not tracked"]
    track, key_steps = recording.track, select_key_steps(recording.track)
    coded_shapes = coding.handshapes if coding else ()

    def describe_hand(side: Side, steps: list[int]) -> None:
        points, previous_hand = track.points[:, side], None
        for step in steps or [int(track.raised[:, side].argmax())]:
            hand, label = points[step, :, :2], side.name.lower()
            if previous_hand is not None:
                if np.linalg.norm(hand - previous_hand, axis=-1).mean() < _MIN_POSE_CHANGE:
                    continue
                label = " then"
            window, previous_hand = points[max(step - 1, 0) : step + 2], hand
            handshapes = matcher.format_nearest_handshapes(window, 2, coded_shapes)
            location = terms.format_location(points[step], side)
            if side is Side.RIGHT and all(track.raised[step]):
                location += terms.format_hand_contact(track.points[step])
            orientation = terms.format_orientation(window, side)
            lines.append(f"  {label} {handshapes} {orientation} {location}")

    describe_hand(Side.RIGHT, key_steps)
    movement = terms.format_movement(track.points[_FIRST_STEP - 1 : _LAST_STEP + 2, Side.RIGHT])
    lines.append(f"   {movement}")
    if track.is_two_handed:
        left_raised = track.raised[:, Side.LEFT]
        left, right = track.points[left_raised, :, :, :2].swapaxes(0, 1)
        # Mirror about the midline between the hands, which may differ from the body's.
        mirror_errors = left * [-1, 1] - right
        mirror_errors[..., 0] -= mirror_errors[..., 0].mean()
        if np.linalg.norm(mirror_errors, axis=-1).mean() < _MAX_MIRROR_ERROR:
            distances_cm = 100 * np.ptp(track.palm_centers[key_steps, :, 0], axis=1)
            distance_text = " then ".join(f"{distance:.0f}" for distance in distances_cm)
            lines.append(f"  left mirrors it, palms {distance_text} apart")
        else:
            describe_hand(Side.LEFT, [step for step in key_steps if left_raised[step]])
    elif coding and coding.is_two_handed:
        lines.append("  left is not detected")
    return lines
