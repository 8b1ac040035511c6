"""A video reader that tracks with MediaPipe's HolisticLandmarker. Requires the `video` extra."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from signavox.errors import LimitError, SignavoxError
from signavox.formats.landmark_recording import fit_landmark_recording
from signavox.formats.landmark_tracker import RgbImage, track_landmarks
from signavox.formats.options import ReadBounds, ReadOptions
from signavox.formats.recording import (
    InvalidFileError,
    MotionRecording,
    round_frame_rate,
)

if TYPE_CHECKING:
    from av.container import InputContainer

SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi")
# FFmpeg detects the format from the content, and would follow a playlist to other files and hosts.
_DEMUXER_OPTIONS = {"format_whitelist": "mov,matroska,avi"}
_DEFAULT_FPS, _MAX_FPS = 30, 60
_MAX_DIMENSION, _MAX_TRACKED_DIMENSION = 8192, 1280
_DURATION_TOLERANCE_SECONDS = 0.5


def read_video(path: Path, options: ReadOptions) -> MotionRecording:
    if not options.bounds.allow_video:
        message = "Video input is disabled. Convert it to motion first, with signavox convert."
        raise SignavoxError("unsupported_format", message)
    if not (find_spec("mediapipe") and find_spec("av")):
        raise SignavoxError("missing_extra", 'Video requires an extra: pip install ".[video]"')
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", options=_DEMUXER_OPTIONS) as container:
            if not container.streams.video:
                raise InvalidFileError("The file has no video stream.")
            stream = container.streams.video[0]
            if not (codec := stream.codec_context):
                raise InvalidFileError("The video codec is not supported.")
            if max(codec.width, codec.height) > _MAX_DIMENSION:
                raise LimitError(
                    f"The resolution is {codec.width}x{codec.height}; "
                    f"the limit for width and height is {_MAX_DIMENSION} pixels."
                )
            fps = round_frame_rate(min(float(stream.average_rate or _DEFAULT_FPS), _MAX_FPS))
            frame_count = (container.duration or 0) / av.time_base * fps
            options.bounds.check_fitted_frame_count(frame_count, fps)
            images = _decode_images(container, fps, options.bounds)
            if (first_image := next(images, None)) is None:
                raise InvalidFileError("The file has no frames.")
            landmarks = track_landmarks(chain([first_image], images), fps)
            declared_seconds = float((stream.duration or 0) * (stream.time_base or 0))
    except av.FFmpegError:
        raise InvalidFileError("The file is truncated, corrupt or not a video.") from None
    decoded_seconds = len(landmarks) / fps
    if decoded_seconds < declared_seconds - _DURATION_TOLERANCE_SECONDS:
        raise InvalidFileError(
            f"The video is truncated: it has {decoded_seconds:.1f} of {declared_seconds:.1f} s."
        )
    height, width, _ = first_image.shape
    return fit_landmark_recording(landmarks, options, fps, (width, height))


def _decode_images(container: InputContainer, fps: float, bounds: ReadBounds) -> Iterator[RgbImage]:
    """Yield upright images at a constant `fps`: phones and webcams record at a variable rate."""
    image_count, start_time = 0, None
    for index, frame in enumerate(container.decode(video=0)):
        timestamp = index / fps if frame.time is None else frame.time
        start_time = timestamp if start_time is None else start_time
        target_count = round((timestamp - start_time) * fps) + 1
        bounds.check_fitted_frame_count(target_count, fps)
        if target_count > image_count:
            image = frame.to_image()
            image.thumbnail((_MAX_TRACKED_DIMENSION, _MAX_TRACKED_DIMENSION))
            pixels = np.asarray(image.rotate(frame.rotation, expand=True))
            yield from repeat(pixels, target_count - image_count)
            image_count = target_count
