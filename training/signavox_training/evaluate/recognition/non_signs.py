"""Synthesizes what a camera sees besides signs: rest, an idle hand, and everyday movements."""

from dataclasses import replace
from enum import StrEnum
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from signavox.motion.landmarks import layout
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.evaluate.landmark_noise import add_jitter
from signavox_training.evaluate.recognition import geometry
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.geometry import SHOULDER_CENTER, SHOULDER_WIDTH
from signavox_training.evaluate.recognition.joining import REST_Y, blend_frames
from signavox_training.evaluate.recognition.strokes import find_stroke

_REST_SECONDS, _LOWERING_SECONDS, _IDLE_LEAD_SECONDS = 3, 0.3, 1
# The wrist's height above the shoulders, in shoulder widths.
IDLE_HEIGHTS = {"waist": -1.1, "chest": -0.55}
_MIDDLE_KNUCKLE, _INDEX_KNUCKLE, _PINKY_KNUCKLE, _MIDDLE_TIP = 9, 5, 17, 12


class Movement(StrEnum):
    SCRATCH = "scratching the head"
    TOUCH = "touching the face"
    REACH = "reaching"


def append_rest(clip: LandmarkClip, rng: np.random.Generator) -> LandmarkClip:
    """Center `clip`, lower any hand that is still detected, and append 3 s with no hands."""
    clip = geometry.center_clip(clip)
    resting_frame = _make_resting_frame(clip)
    lowering = blend_frames(clip.landmarks[-1], resting_frame, clip.count_frames(_LOWERING_SECONDS))
    rest = np.tile(resting_frame, (clip.count_frames(_REST_SECONDS), 1))
    return replace(
        clip, landmarks=np.concatenate([clip.landmarks, lowering, add_jitter(rest, 1, rng)])
    )


def add_idle_hand(clip: LandmarkClip, height: float, rng: np.random.Generator) -> LandmarkClip:
    """Surround the one-handed `clip` with rest, with its other hand at `height` throughout."""
    stroke, clip = find_stroke(clip), append_rest(clip, rng)
    side, dominant_side = stroke.non_dominant_side, stroke.dominant_side
    lead = clip.landmarks[-clip.count_frames(_IDLE_LEAD_SECONDS) :]
    landmarks = np.concatenate([lead, clip.landmarks])
    is_detected, (pose, hands) = layout.hands_seen(landmarks), layout.split_landmarks(landmarks)
    # In a one-handed sign, a lone raised hand in the other slot is the dominant hand.
    is_misassigned = is_detected[:, side] & ~is_detected[:, dominant_side]
    is_misassigned &= hands[:, side, 0, 1] < SHOULDER_CENTER[1] + SHOULDER_WIDTH
    hands[is_misassigned, dominant_side] = hands[is_misassigned, side]
    # The fingers point across the body, and the palm faces it.
    hand = _orient_hand(side, rng.uniform(60, 110), rng.uniform(-30, 30))
    idle_frame = _make_resting_frame(clip)
    _set_hand(idle_frame, side, hand + _make_body_point(side, 0.45, height))
    idle_frames = add_jitter(np.tile(idle_frame, (len(landmarks), 1)), 1, rng)
    idle_pose, idle_hands = layout.split_landmarks(idle_frames)
    hands[:, side], wrist = idle_hands[:, side], layout.WRISTS[side]
    pose[:, wrist] = idle_pose[:, wrist]
    return replace(clip, landmarks=layout.join_landmarks(pose, hands))


def synthesize_movement(
    body_clip: LandmarkClip, movement: Movement, rng: np.random.Generator
) -> LandmarkClip:
    """Return `movement` between two rests, with the body and frame rate of `body_clip`."""
    clip, side = geometry.center_clip(body_clip), Side(int(rng.integers(2)))
    resting_frame = _make_resting_frame(clip)
    pose = layout.split_landmarks(resting_frame[None])[0][0, :, :3] * (1, 1, 0)
    match movement:
        case Movement.SCRATCH:
            hand = _orient_hand(side, rng.uniform(20, 70), rng.uniform(40, 100))
            fingertip = pose[layout.EARS[side]] - (0, rng.uniform(0.15, 0.35) * SHOULDER_WIDTH, 0)
            amplitude = rng.uniform(0.02, 0.05)
        case Movement.TOUCH:
            hand = _orient_hand(side, rng.uniform(0, 40), rng.uniform(0, 60))
            fingertip = pose[rng.choice([layout.NOSE, layout.EYES[side], layout.MOUTH[side]])]
            amplitude = rng.uniform(0, 0.015)
        case Movement.REACH:
            # The hand is nearer to the camera, so it is larger.
            hand = _orient_hand(side, rng.uniform(-80, -20), rng.uniform(90, 180))
            hand *= rng.uniform(1.1, 1.7)
            fingertip = _make_body_point(side, rng.uniform(0.9, 1.7), rng.uniform(-0.7, 0.4))
            amplitude = 0
    times = np.arange(clip.count_frames(rng.uniform(0.5, 2))) / clip.fps
    offsets = amplitude * SHOULDER_WIDTH * np.sin(2 * np.pi * rng.uniform(3, 5) * times)
    contact = np.tile(resting_frame, (len(times), 1))
    for frame, offset in zip(contact, offsets, strict=True):
        _set_hand(frame, side, hand + (fingertip - hand[_MIDDLE_TIP]) * (1, 1, 0) + (0, offset, 0))
    travel_count = clip.count_frames(rng.uniform(0.4, 0.8))
    parts = [
        np.tile(resting_frame, (clip.count_frames(_IDLE_LEAD_SECONDS), 1)),
        blend_frames(resting_frame, contact[0], travel_count),
        contact,
        blend_frames(contact[-1], resting_frame, travel_count),
    ]
    landmarks = add_jitter(np.concatenate(parts), 1, rng)
    return append_rest(replace(clip, landmarks=landmarks, label=movement.value), rng)


def _make_resting_frame(clip: LandmarkClip) -> FloatArray:
    """Return the median pose [258] of the centered `clip`, with lowered arms and no hands."""
    poses, hands = layout.split_landmarks(clip.landmarks)
    has_body = poses[:, layout.SHOULDERS, :2].any(axis=(1, 2))
    pose = np.median(poses[has_body] if has_body.any() else poses, axis=0)
    # The elbows, then the wrists and the pose's three points of each hand.
    pose[layout.ELBOWS[0] : layout.WRISTS[1] + 7] = 0
    for side in Side:
        pose[layout.WRISTS[side], :2] = pose[layout.SHOULDERS[side], 0], REST_Y
    return layout.join_landmarks(pose, np.zeros_like(hands[0])).ravel()


def _set_hand(frame: FloatArray, side: Side, hand: FloatArray) -> None:
    """Write `hand` [21, 3] and the pose's wrist into `frame` [258]."""
    pose, hands = layout.split_landmarks(frame[None])
    hands[0, side], pose[0, layout.WRISTS[side]] = hand, (*hand[0, :2], 0, 1)


def _make_body_point(side: Side, outward: float, height: float) -> FloatArray:
    """Return the point [3] at `outward` and `height` shoulder widths from `SHOULDER_CENTER`."""
    offset = (outward if side == Side.LEFT else -outward, -height)
    return np.append(SHOULDER_CENTER + np.multiply(offset, SHOULDER_WIDTH), 0)


def _orient_hand(side: Side, inward_degrees: float, twist_degrees: float) -> FloatArray:
    """Return a relaxed hand [21, 3] with its wrist at the origin.

    At 0 degrees its fingers point up and its palm faces the signer. A twist of 90 degrees turns the
    palm to the midline, and `inward_degrees` then tilts the fingers toward the midline.
    """
    rotation = Rotation.from_euler("yz", (twist_degrees, inward_degrees), degrees=True)
    hand = rotation.apply(_get_relaxed_right_hand())
    return np.asarray(hand * (-1 if side == Side.LEFT else 1, 1, 1))


@cache
def _get_relaxed_right_hand() -> FloatArray:
    """Return the rest pose's hand, with its fingers up and its thumb to the signer's right."""
    clip = LandmarkClip(project(rest_frame()[None], WIDE_CAMERA), 1, WIDE_CAMERA.aspect)
    hand = layout.split_landmarks(geometry.center_clip(clip).landmarks)[1][0, Side.RIGHT]
    hand = (hand - hand[0]).astype(float)
    axes = [hand[_MIDDLE_KNUCKLE], hand[_INDEX_KNUCKLE] - hand[_PINKY_KNUCKLE]]
    rotation = Rotation.align_vectors([(0, -1, 0), (-1, 0, 0)], axes, weights=(np.inf, 1))[0]
    return np.asarray(rotation.apply(hand))
