"""Stroke extraction from one recording: resampling, quality control, trimming and refinement."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.formats.options import ArrayLayout, HandConvention, ReadBounds, ReadOptions
from signavox.formats.read import MotionRecording, read_path
from signavox.gloss.llm.client import LLMRequestError
from signavox.motion.frame import FPS, Frames
from signavox.motion.interpolation import compute_frame_times, resample_frames
from signavox.motion.landmarks.layout import split_landmarks
from signavox.motion.skeleton import Side
from signavox_training.data.recordings import hand_motion, quality
from signavox_training.data.recordings.handedness import measure_appearance
from signavox_training.data.recordings.index import IndexRow
from signavox_training.data.recordings.trimming import find_hold_frame, find_stroke
from signavox_training.data.recordings.video_llm import (
    InvalidResponseError,
    VideoLLM,
    render_frame_images,
)

# Digits, and letters other than J and Z, which have path movement.
_STATIC_GLOSS_PATTERN = re.compile(r"fs-[A-IK-Y]|[0-9]")
_MIN_SIGNING_SPEED = 0.005  # meters per frame


@dataclass(frozen=True)
class FileOptions:
    """Command-line options for every file. A row's `fps` and image size take precedence."""

    layout: ArrayLayout | None = None
    hands: HandConvention | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None
    mirrored: bool = False
    smplx_model: Path | None = None


@dataclass(frozen=True)
class ExtractionConfig:
    """All inputs besides the file and its row. Field names are hashed into the cache key."""

    files: FileOptions = field(default_factory=FileOptions)
    trim: bool = True
    video_llm: VideoLLM | None = None


@dataclass(frozen=True)
class StrokeAnalysis:
    """The stroke of a clip: frames `start` to `end` (exclusive) at 25 fps."""

    start: int
    end: int
    left_log_odds: float
    is_idle: Sequence[bool]  # indexed by Side
    detected_counts: Sequence[int]  # stroke frames with a detected hand, indexed by Side
    notes: Sequence[str]
    is_final: bool  # False if the VideoLLM request failed and should be retried
    appearance: Sequence[float]  # from `measure_appearance`


def extract_stroke(
    path: Path, row: IndexRow, gloss: str, config: ExtractionConfig
) -> tuple[Frames, StrokeAnalysis]:
    """Return the untrimmed clip at 25 fps and the analysis of its stroke."""
    recording = _read_row_recording(path, row, config.files)
    frames, detected, span, notes = _select_usable_frames(recording)
    hands = hand_motion.HandMotion.from_frames(frames, detected)
    if config.trim:
        relative_span = find_stroke(hands[span])
        span = slice(span.start + relative_span.start, span.start + relative_span.stop)
    stroke = hands[span]
    if row.hand:
        left_log_odds = hand_motion.CERTAIN_LOG_ODDS * (1 if row.hand == "left" else -1)
    else:
        left_log_odds = hand_motion.estimate_left_log_odds(stroke)
    is_idle = [hand_motion.is_hand_idle(stroke, side) for side in Side]
    quality.check_hand_detection(int(stroke.detected.sum(axis=0).max()), len(stroke.detected))
    if all(is_idle) and stroke.compute_speeds().max() < _MIN_SIGNING_SPEED:
        message = f"Neither hand is raised or moves by {_MIN_SIGNING_SPEED} m per frame."
        raise SignavoxError("no_signing", message)

    coarse_span, is_final = span, True
    if is_static := _STATIC_GLOSS_PATTERN.fullmatch(gloss):
        span = find_hold_frame(hands, span, Side.LEFT if left_log_odds > 0 else Side.RIGHT)
    if config.video_llm:
        get_images = partial(
            render_frame_images, path, frames, offset_seconds=(row.start_ms or 0) / 1000
        )
        try:
            if is_static:
                span = config.video_llm.select_frame(gloss, coarse_span, get_images)
            else:
                span, refinement_notes = config.video_llm.refine_span(gloss, span, get_images)
                notes += refinement_notes
        except (InvalidResponseError, LLMRequestError) as error:
            notes.append(f"The VideoLLM was not used: {error}")
            is_final = isinstance(error, InvalidResponseError)
    detected_counts = hands.detected[span].sum(axis=0).tolist()
    return frames, StrokeAnalysis(
        span.start,
        span.stop,
        left_log_odds,
        is_idle,
        detected_counts,
        notes,
        is_final,
        measure_appearance(recording),
    )


def _read_row_recording(path: Path, row: IndexRow, options: FileOptions) -> MotionRecording:
    clip_bounds = ReadBounds(max_seconds=quality.MAX_SECONDS)
    read_options = ReadOptions(
        options.layout,
        row.fps or options.fps,
        options.hands,
        row.image_size or options.size,
        # A file with many signs may be longer than one clip.
        ReadBounds() if row.time_range else clip_bounds,
        mirrored=options.mirrored,
        animation=row.animation,
        smplx_model=options.smplx_model,
        time_range=row.time_range,
    )
    recording = read_path(path, read_options)
    clip_bounds.check_duration(len(recording.clip.frames), recording.clip.fps)
    return recording


def _select_usable_frames(
    recording: MotionRecording,
) -> tuple[Frames, NDArray[np.bool_] | None, slice, list[str]]:
    """Return frames at 25 fps, any hand detection mask [T, 2], the usable span and report notes."""
    clip = recording.clip
    frames = resample_frames(clip.frames, clip.fps)
    times = compute_frame_times(len(clip.frames), clip.fps, FPS)
    indices = times.round().astype(int).clip(max=len(clip.frames) - 1)
    detected = None if recording.hands_seen is None else recording.hands_seen[indices]
    yaw = None if recording.root_yaw is None else recording.root_yaw[indices]
    cuts = [] if recording.betas is None else quality.find_body_shape_cuts(recording.betas[indices])
    if recording.landmarks is not None and recording.aspect:
        pose = split_landmarks(recording.landmarks[indices])[0][..., :3] / (1, recording.aspect, 1)
        cuts += quality.find_shot_cuts(pose)
        yaw = quality.estimate_yaw_from_landmarks(pose)
    usable_span = quality.find_usable_span(len(frames), yaw, cuts)
    notes = [f"The signer or the shot changes at frame {min(cuts)}."] if cuts else []
    if usable_span != slice(0, min([*cuts, len(frames)])):
        notes.append("Frames in side view are excluded.")
    return frames, detected, usable_span, notes
