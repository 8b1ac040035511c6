"""Labelled clips of keypoints, and the frame bank that training sequences are sampled from."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.models.devices import count_usable_cores
from signavox.models.recognizer.keypoints import (
    HAND_KEYPOINT_COUNT,
    KEYPOINT_COUNT,
    PALM_POINTS,
    Keypoints,
    split_hands,
)
from signavox.motion.skeleton import Side

# An isolated recording, a recorded sentence, a lexicon form, a composed sentence, a still letter.
type ClipSource = Literal["recording", "sentence", "written", "composed", "letter"]
type _BankPart = tuple[NDArray[np.float16], NDArray[np.bool_], NDArray[np.bool_]]

# In shoulder widths from the shoulder line: a hand below this is at rest.
REST_HEIGHT = -1.3
# Shoulder widths per frame. A faster rise or fall at a clip's edge is preparation or retraction.
_TRANSIT_SPEED = 0.025
_MIN_STROKE_FRAMES = 6
_CHUNK_SIZE = 256
# The median mouth height in WLASL, and the eyes, nose and mouth at that height.
MOUTH_HEIGHT = 0.42
_TYPICAL_FACE = np.float32([[0, 0.63, 0], [0, 0.52, 0], [0, MOUTH_HEIGHT, 0]])


@dataclass(frozen=True)
class LabelledClip:
    source: ClipSource
    labels: tuple[str, ...]
    keypoints: Keypoints


class ClipSpan(NamedTuple):
    """A clip's frame indices in the bank. The stroke excludes preparation and retraction."""

    label_ids: tuple[int, ...]
    start: int
    stroke_start: int
    stroke_end: int
    end: int


@dataclass(frozen=True)
class FrameBank:
    """Every clip's frames, right-handed and end to end. Frame 0 has both hands at rest."""

    keypoints: NDArray[np.float16]  # [N, 45, 3], with undetected hands interpolated
    is_active: NDArray[np.bool_]  # [N, 2]: between the hand's first and last detection
    is_lost: NDArray[np.bool_]  # [N, 2]: active, but not detected
    spans: dict[ClipSource, list[ClipSpan]]


def build_frame_bank(clips: Sequence[LabelledClip], labels: Sequence[str]) -> FrameBank:
    label_ids = {label: index for index, label in enumerate(labels)}
    rest_frame = np.zeros((1, KEYPOINT_COUNT, 3), np.float16)
    rest_frame[0, HAND_KEYPOINT_COUNT:] = _TYPICAL_FACE
    parts = [(rest_frame, np.zeros((1, 2), bool), np.zeros((1, 2), bool))]
    spans: dict[ClipSource, list[ClipSpan]] = {}
    start = 1
    with ProcessPoolExecutor(count_usable_cores()) as executor:
        # The executor starts its processes at first use, which costs more than one chunk.
        map_chunks = partial(executor.map, chunksize=_CHUNK_SIZE)
        prepared_clips = (map_chunks if len(clips) > _CHUNK_SIZE else map)(_prepare_clip, clips)
        for clip, (part, first, last) in zip(clips, prepared_clips, strict=True):
            parts.append(part)
            ids, end = tuple(label_ids[label] for label in clip.labels), start + len(part[0])
            span = ClipSpan(ids, start, start + first, start + last, end - 1)
            spans.setdefault(clip.source, []).append(span)
            start = end
    filled, is_active, is_lost = zip(*parts, strict=True)
    return FrameBank(
        np.concatenate(filled), np.concatenate(is_active), np.concatenate(is_lost), spans
    )


def _prepare_clip(clip: LabelledClip) -> tuple[_BankPart, int, int]:
    """Return the frames of `clip` for the bank, and the first and last frame of its stroke."""
    keypoints = _align_face(make_right_handed(clip.keypoints))
    has_rest = clip.source in ("recording", "sentence", "composed")
    first, last = find_stroke(keypoints) if has_rest else (0, len(keypoints) - 1)
    return _fill_lost_hands(keypoints), first, last


def compute_palm_heights(keypoints: Keypoints) -> NDArray[np.float32]:
    """Return each palm's height [T, 2] above `REST_HEIGHT`, or 0 if it is lower or undetected."""
    hands = split_hands(keypoints)
    heights: NDArray[np.float32] = hands[:, :, PALM_POINTS, 1].mean(axis=-1) - REST_HEIGHT
    return np.where(hands.any(axis=(2, 3)), heights.clip(0), 0)


def make_right_handed(keypoints: Keypoints) -> Keypoints:
    """Return `keypoints`, mirrored if the left hand is raised more than the right."""
    left_height, right_height = np.square(compute_palm_heights(keypoints)).sum(axis=0)
    if left_height <= 1.15 * right_height:
        return keypoints
    mirrored = keypoints * np.float32([-1, 1, 1])
    mirrored[:, :HAND_KEYPOINT_COUNT] = np.roll(
        mirrored[:, :HAND_KEYPOINT_COUNT], HAND_KEYPOINT_COUNT // len(Side), axis=1
    )
    return mirrored


def find_stroke(keypoints: Keypoints) -> tuple[int, int]:
    """Return the first and last frame between the hands' rise and their final fall."""
    heights = compute_palm_heights(keypoints).max(axis=1)
    raised = np.flatnonzero(heights > min(0.4 * heights.max(), 0.55))
    if len(raised) < 2:
        return 0, len(keypoints) - 1
    first, last = int(raised[0]), int(raised[-1])
    speeds = np.gradient(np.interp(np.arange(len(heights)), raised, heights[raised]))
    max_trim = max((last - first - _MIN_STROKE_FRAMES) // 4, 0)
    rise = np.argmax(np.r_[speeds[first + 1 : first + 1 + max_trim], 0] < _TRANSIT_SPEED)
    fall = np.argmax(np.r_[speeds[last - max_trim : last][::-1], 0] > -_TRANSIT_SPEED)
    return first + int(rise), last - int(fall)


def _align_face(keypoints: Keypoints) -> Keypoints:
    """Move the face to `_TYPICAL_FACE`, and the hands with it in proportion to their height.

    Otherwise the face would jump between joined clips, and give away each sign's boundary.
    """
    aligned, hands = keypoints.copy(), split_hands(keypoints)
    mean_face = keypoints[:, HAND_KEYPOINT_COUNT:].mean(axis=0)
    aligned[:, HAND_KEYPOINT_COUNT:] += _TYPICAL_FACE - mean_face
    heights = hands[..., 1].mean(axis=-1) / max(mean_face[-1, 1], 0.2)
    face_offset = (_TYPICAL_FACE - mean_face).mean(axis=0)
    weights = np.interp(heights, (-0.7, 0.6), (0, 1)) * hands.any(axis=(2, 3))
    shifted_hands = hands + weights[..., None, None] * face_offset
    aligned[:, :HAND_KEYPOINT_COUNT] = shifted_hands.reshape(len(hands), -1, 3)
    return aligned


def _fill_lost_hands(keypoints: Keypoints) -> _BankPart:
    filled = keypoints.astype(np.float16)
    is_detected = split_hands(keypoints).any(axis=(2, 3))
    is_active = np.zeros_like(is_detected)
    for side, columns in enumerate(np.split(np.arange(HAND_KEYPOINT_COUNT), 2)):
        if len(detections := np.flatnonzero(is_detected[:, side])):
            is_active[detections[0] : detections[-1] + 1, side] = True
            positions = np.interp(np.arange(len(keypoints)), detections, range(len(detections)))
            before, after = (
                keypoints[detections[index.astype(int)]][:, columns]
                for index in (np.floor(positions), np.ceil(positions))
            )
            filled[:, columns] = before + (positions % 1)[:, None, None] * (after - before)
    return filled, is_active, is_active & ~is_detected
