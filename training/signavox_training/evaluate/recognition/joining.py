"""Joins isolated signs into continuous turns, in landmark space."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, groupby
from random import Random

import numpy as np

from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.evaluate.recognition import geometry
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.strokes import find_stroke

JOINED_FPS = 30
_TRANSITION_FRAMES = 6
# In a centered clip, a hand with its wrist at this y is at rest, and no longer detected.
REST_Y = geometry.SHOULDER_CENTER[1] + 1.5 * geometry.SHOULDER_WIDTH


def group_into_turns(clips: Sequence[LandmarkClip], sign_count: int) -> list[list[LandmarkClip]]:
    """Shuffle each signer's `clips` into turns of 2 to `sign_count` signs, with no sign repeated.

    Clips that name no signer are pooled, and mirrored if they are left-handed.
    """
    clips_by_signer = defaultdict(list)
    for clip in Random(0).sample(clips, len(clips)):
        should_mirror = clip.signer is None and find_stroke(clip).dominant_side == Side.LEFT
        clips_by_signer[clip.signer].append(geometry.mirror_clip(clip) if should_mirror else clip)
    turns = [
        [next(repeats) for _, repeats in groupby(batch, lambda clip: clip.label)]
        for signer_clips in clips_by_signer.values()
        for batch in batched(signer_clips, sign_count, strict=False)
    ]
    return [turn for turn in turns if len(turn) > 1]


def join_clips(
    clips: Sequence[LandmarkClip], hold_seconds: float = 0, dropout_seconds: float = 0
) -> LandmarkClip:
    """Return a centered clip of the strokes of `clips`, with 0.2 s transitions between them.

    The first preparation and the last retraction are kept. Before each transition, the hands are
    held for `hold_seconds`, and then nothing is tracked for `dropout_seconds`.
    """
    parts: list[FloatArray] = []
    for index, clip in enumerate(clips):
        clip = _resample_clip(geometry.center_clip(clip))
        stroke = find_stroke(clip)
        start, end = stroke.start if index else 0, stroke.end if index < len(clips) - 1 else None
        landmarks = clip.landmarks[start:end]
        if parts:
            last_frame = parts[-1][-1]
            parts += [
                np.tile(last_frame, (round(hold_seconds * JOINED_FPS), 1)),
                np.zeros((round(dropout_seconds * JOINED_FPS), layout.LANDMARK_SIZE)),
                blend_frames(last_frame, landmarks[0], _TRANSITION_FRAMES),
            ]
        parts.append(landmarks)
    label = " ".join(clip.label for clip in clips)
    return LandmarkClip(np.concatenate(parts), JOINED_FPS, 1, label, clips[0].signer)


def blend_frames(first: FloatArray, last: FloatArray, frame_count: int) -> FloatArray:
    """Return `frame_count` eased frames between the centered frames `first` and `last` [258].

    A hand that only one of them has rises from `REST_Y`, or falls to it.
    """
    ends = np.stack([first, last]).astype(float)
    pose, hands = layout.split_landmarks(ends)
    is_detected = layout.hands_seen(ends)
    lowered_hands = hands[::-1].copy()
    lowered_hands[..., 1] += (REST_Y - lowered_hands[:, :, :1, 1]).clip(0)
    hands = np.where(is_detected[..., None, None], hands, lowered_hands)
    hands[:, ~is_detected.any(axis=0)] = 0
    pose = np.where(pose[..., :2].any(axis=-1, keepdims=True), pose, pose[::-1])
    ends = layout.join_landmarks(pose, hands)
    times = np.linspace(0, 1, frame_count + 2)[1:-1, None]
    return np.asarray(ends[0] + (ends[1] - ends[0]) * times**2 * (3 - 2 * times))


def _resample_clip(clip: LandmarkClip) -> LandmarkClip:
    """Interpolate `clip` to `JOINED_FPS`. Beside an undetected point, use the nearer frame."""
    positions = np.arange(0, len(clip.landmarks) - 1 + 1e-6, clip.fps / JOINED_FPS)
    indices = positions.astype(int)
    before = clip.landmarks[indices]
    after = clip.landmarks[np.minimum(indices + 1, len(clip.landmarks) - 1)]
    weights = (positions - indices)[:, None]
    weights = np.where((before != 0) & (after != 0), weights, weights.round())
    return replace(clip, landmarks=before + (after - before) * weights, fps=JOINED_FPS)
