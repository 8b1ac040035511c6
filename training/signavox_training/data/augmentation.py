"""Clip augmentation that simulates variation between signers and between recordings."""

from dataclasses import dataclass

import numpy as np

from signavox.motion.clip import Clip
from signavox.motion.frame import JAW, Frames, from_pose
from signavox.motion.interpolation import stretch_frames
from signavox.motion.mirror import mirror_rotations
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_NAMES

_MIN_SPEED, _MAX_SPEED = 0.6, 1.9
# Recordings of isolated signs are about twice as long as the lexicon's signs.
_MIN_ISOLATED_SPEED = 0.4
_MAX_HOLD_FRAMES = 4
# Maximum interpolation weight from a handshape toward the rest pose.
_MAX_RELAXATION = 0.3
_MIRROR_PROBABILITY = 0.2
# Standard deviations of joint offsets at full strength, in radians. Motion fitted to real signers
# differs from notated signs by about this much at the wrist and fingers.
_JOINT_OFFSET_STDS = {"thumb1": 0.55, "wrist": 0.45, "elbow": 0.17, "shoulder": 0.14}
_FINGER_OFFSET_STD, _BODY_OFFSET_STD = 0.35, 0.06
_JITTER_STD = 0.05
# A joint offset is a constant for the turn plus drift interpolated between knots at this interval.
_DRIFT_KNOT_FRAMES = 14


def _get_offset_std(joint: str) -> float:
    name = joint.removeprefix("left_").removeprefix("right_")
    is_finger = name != joint and name[-1].isdigit()
    return _JOINT_OFFSET_STDS.get(name, _FINGER_OFFSET_STD if is_finger else _BODY_OFFSET_STD)


_OFFSET_STDS = from_pose(np.array([[_get_offset_std(joint)] * 3 for joint in JOINT_NAMES]))


@dataclass(frozen=True)
class AugmentedClip:
    frames: Frames
    source_times: FloatArray  # each frame's fractional frame index in the source clip


def augment_clip(clip: Clip, rng: np.random.Generator, max_idle_frames: int = 20) -> AugmentedClip:
    """Apply random time warping, idle padding, mirroring, joint offsets and jitter."""
    idle_frames = (rng.integers(max_idle_frames + 1, size=2) * (rng.random(2) < 0.5)).tolist()
    source_times = np.pad(_sample_time_warp(clip, rng), idle_frames, mode="edge")
    frames = interpolate_rows(clip.frames, source_times)
    _relax_fingers(frames, rng.uniform(0, _MAX_RELAXATION))
    if rng.random() < _MIRROR_PROBABILITY:
        frames = mirror_rotations(frames)
    offsets = sample_joint_offsets(len(frames), rng) * (0.75 * rng.random() ** 0.6)
    jitter = rng.standard_normal(frames.shape, np.float32) * (_JITTER_STD * rng.random())
    return AugmentedClip(frames + offsets + jitter, source_times)


def perturb_joints(frames: Frames, strength: float, rng: np.random.Generator) -> Frames:
    """Return `frames` with one signer's joint offsets, relaxed fingers and estimation jitter."""
    frames = frames.copy()
    _relax_fingers(frames, strength * rng.uniform(0, 0.6))
    jitter_std = _JITTER_STD * rng.random() ** 2 * min(4 * strength, 1)
    jitter = rng.standard_normal(frames.shape, np.float32) * np.float32(jitter_std)
    return frames + np.float32(strength) * sample_joint_offsets(len(frames), rng) + jitter


def _relax_fingers(frames: Frames, weight: float) -> None:
    """Interpolate the fingers of `frames` toward the rest pose by `weight`, in place."""
    fingers = frames[:, JAW.stop :]
    fingers += (rest_frame()[JAW.stop :] - fingers) * weight


def sample_joint_offsets(frame_count: int, rng: np.random.Generator) -> Frames:
    """Return one signer's deviation from the written form, at full strength."""
    knot_count = frame_count // _DRIFT_KNOT_FRAMES + 3
    knots = rng.standard_normal((knot_count, len(_OFFSET_STDS)), np.float32)
    drift = interpolate_rows(knots, np.arange(frame_count) / _DRIFT_KNOT_FRAMES)
    offsets: Frames = (knots[-1] + drift) * _OFFSET_STDS
    return offsets


def interpolate_rows(rows: Frames, times: FloatArray) -> Frames:
    """Interpolate linearly: much faster than slerp, with an error below the augmentation noise."""
    indices = times.astype(np.intp)
    weights = (times - indices).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    blended: Frames = (
        rows[indices] * (1 - weights) + rows[np.minimum(indices + 1, len(rows) - 1)] * weights
    )
    return blended


def _sample_time_warp(clip: Clip, rng: np.random.Generator) -> FloatArray:
    start, end = 0.0, len(clip.frames) - 1.0
    # Real turns sometimes lack part of the preparation or retraction.
    if clip.signs and rng.random() < 0.15:
        start = rng.random() ** 0.3 * clip.signs[0].start
    if clip.signs and rng.random() < 0.15:
        end -= rng.random() ** 0.3 * (end - clip.signs[-1].end + 1)
    min_speed = _MIN_ISOLATED_SPEED if len(clip.signs) == 1 else _MIN_SPEED
    speed = np.exp(rng.uniform(np.log(min_speed), np.log(_MAX_SPEED)))
    frame_indices = np.arange(max(round((end - start) / speed), 1))
    modulation = np.sin(rng.uniform(0.1, 0.4) * frame_indices + rng.uniform(0, 2 * np.pi))
    local_speeds = 1 + rng.uniform(0, 0.6) * modulation
    times = start + (end - start) * np.r_[0, np.cumsum(local_speeds)] / local_speeds.sum()
    # Signers hold a sign's first and last poses.
    endpoints = [frame for sign in clip.signs for frame in (sign.start, sign.end - 1)]
    hold_frames = rng.integers(_MAX_HOLD_FRAMES / speed + 1, size=len(endpoints))
    hold_frames *= rng.random(len(endpoints)) < 0.3
    return np.sort(np.concatenate([times, np.repeat(np.clip(endpoints, start, end), hold_frames)]))


def generate_non_sign_clip(arm_clip: Clip, finger_clip: Clip, rng: np.random.Generator) -> Clip:
    """Return the rest pose, smooth noise, or `arm_clip` reversed with `finger_clip`'s fingers."""
    selector, frame_count = rng.random(), rng.integers(2, 80)
    if selector < 0.3:
        return Clip(np.repeat(rest_frame()[None], frame_count, axis=0))
    if selector < 0.55:
        knots = rng.normal(0, rng.uniform(0.1, 0.6), (frame_count, len(_OFFSET_STDS)))
        times = np.arange(frame_count) / rng.uniform(1, 8)
        return Clip(rest_frame() + interpolate_rows(knots.astype(np.float32), times))
    frames = arm_clip.frames[::-1].copy()
    frames[:, JAW.stop :] = stretch_frames(finger_clip.frames, len(frames))[:, JAW.stop :]
    return Clip(frames)
