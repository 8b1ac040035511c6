"""Validation, correction and fitting of landmarks, shared by every reader that produces them."""

import numpy as np

from signavox.errors import SignavoxError
from signavox.formats.options import ReadOptions
from signavox.formats.recording import (
    InvalidFileError,
    MotionRecording,
    make_missing_option_error,
    resolve_frame_rate,
)
from signavox.motion.clip import Clip
from signavox.motion.frame import FRAME_SIZE
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.depth_recovery import has_hand_depth, recover_hand_depth
from signavox.motion.landmarks.image_transform import correct_orientation, restore_image_coordinates
from signavox.motion.landmarks.normalize import measure_shoulder_widths
from signavox.motion.rotations import FloatArray

# For a video with a variable rate, trackers store its time base: 1000 for WebM, 600 or 90000.
_MAX_CAMERA_FPS = 480


def fit_landmark_recording(
    landmarks: FloatArray, options: ReadOptions, fps: float | None, size: tuple[float, float] | None
) -> MotionRecording:
    """Fit SMPL-X to `landmarks` [T, 258]. `fps` and the image `size` are the file's own values."""
    fps, aspect, frame_slice = check_landmark_header(len(landmarks), options, fps, size)
    landmarks = landmarks[frame_slice]
    # Corrupt values can overflow before validation rejects them.
    with np.errstate(all="ignore"):
        landmarks = restore_image_coordinates(landmarks, aspect)
    layout.check_landmarks(landmarks)
    if not layout.split_landmarks(landmarks)[0][:, layout.SHOULDERS, :2].any():
        raise InvalidFileError("No person was detected: no frame has shoulder landmarks.")
    if np.isnan(measure_shoulder_widths(landmarks, aspect)).all():
        raise InvalidFileError(
            "No frame has two shoulders that are over 1% of the image width apart. "
            "The image size or the units of the landmarks are incorrect."
        )
    landmarks, aspect = correct_orientation(landmarks, aspect)
    if options.mirrored:
        landmarks = layout.mirror_landmarks(landmarks)
    if not has_hand_depth(landmarks):
        landmarks = recover_hand_depth(landmarks, fps, aspect)
    frames = np.zeros((0, FRAME_SIZE), np.float32)
    if options.fits_landmarks:
        from signavox.motion.landmarks.fit import fit_landmarks

        frames = fit_landmarks(landmarks, fps, aspect)
    hands_seen = layout.hands_seen(landmarks)
    return MotionRecording(Clip(frames, fps), landmarks, aspect, hands_seen=hands_seen)


def check_landmark_header(
    frame_count: int, options: ReadOptions, fps: float | None, size: tuple[float, float] | None
) -> tuple[float, float, slice]:
    """Run the checks that need no landmarks. Return the rate, aspect ratio and selected frames."""
    if not frame_count:
        raise InvalidFileError("The file has no frames.")
    fps, aspect = resolve_camera(options, fps, size)
    frame_slice = options.select_frames(frame_count, fps)
    options.bounds.check_fitted_frame_count(len(range(frame_count)[frame_slice]), fps)
    return fps, aspect, frame_slice


def resolve_camera(
    options: ReadOptions, fps: float | None, size: tuple[float, float] | None
) -> tuple[float, float]:
    """Return the frame rate and aspect ratio, from the file's own values or else `options`."""
    if (size := size or options.size) is None:
        raise make_missing_option_error(fps=fps is None and options.fps is None, size=True)
    fps, aspect = _resolve_camera_rate(fps, options), size[0] / size[1]
    layout.validate_camera(fps, aspect)
    return fps, aspect


def _resolve_camera_rate(file_fps: float | None, options: ReadOptions) -> float:
    if file_fps is None or file_fps <= _MAX_CAMERA_FPS:
        return resolve_frame_rate(file_fps, options)
    if options.fps is None:
        raise SignavoxError(
            "option_needed",
            f"The file states {file_fps:g} fps, which is over {_MAX_CAMERA_FPS}: probably the time "
            "base of a WebM or other variable-rate video. Give the video's frame rate with --fps.",
        )
    return resolve_frame_rate(None, options)
