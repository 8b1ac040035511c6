"""Renders the frames of a video in parallel: framing, background and captions."""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from signavox.avatar.mesh import FaceWeights
from signavox.avatar.rasterizer import ImageSize
from signavox.avatar.render import (
    MAX_IMAGE_SIDE,
    SIGNING_CENTER,
    SIGNING_SPAN,
    Camera,
    RgbaColor,
    RgbaImage,
    render_rgba,
)
from signavox.errors import LimitError
from signavox.formats.captions import CaptionTrack
from signavox.formats.clip_stream import ClipStream
from signavox.formats.options import make_option_error, quote_input
from signavox.formats.video_options import Framing, VideoOptions
from signavox.motion.frame import Frames

TRANSPARENT: RgbaColor = (0, 0, 0, 0)
_MIN_IMAGE_SIDE = 32
# Posing holds the GIL for about a fifth of each frame, so more threads would not help.
_MAX_THREAD_COUNT = 4
# The center of each view, and its minimum height and width in meters.
_FRAMINGS: dict[Framing, tuple[tuple[float, float, float], float, float]] = {
    "signing": (SIGNING_CENTER, SIGNING_SPAN, SIGNING_SPAN),
    "close": ((0.0, 0.12, 0.13), 0.8, 0.8),
    "full": ((0.0, -0.4, 0.13), 1.92, SIGNING_SPAN),
}


class _ImageSpec(NamedTuple):
    frame: Frames
    face: FaceWeights
    caption: str


def validate_size(size: ImageSize) -> ImageSize:
    if not _MIN_IMAGE_SIDE <= min(size) <= max(size) <= MAX_IMAGE_SIDE:
        limits = f"{_MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE} pixels"
        raise LimitError(f"Video width and height must be {limits}, not {size[0]}x{size[1]}.")
    return size


def parse_background(background: str | None, default: RgbaColor) -> RgbaColor:
    if background is None:
        return default
    if background.lower() == "transparent":
        return TRANSPARENT
    try:
        channels = np.clip(ImageColor.getcolor(background, "RGBA"), 0, 255)
    except ValueError:
        message = "--background must be transparent or a CSS color, such as white or #00b140"
        raise make_option_error(f"{message}, not {quote_input(background)}.") from None
    red, green, blue, alpha = channels.tolist()
    return red, green, blue, alpha


def generate_images(
    stream: ClipStream, size: ImageSize, background: RgbaColor, options: VideoOptions
) -> Generator[RgbaImage]:
    """Yield an image per frame. An unchanged frame yields the previous array itself."""
    center, min_height, min_width = _FRAMINGS[options.framing]
    camera = Camera(size, center, max(min_height, min_width * size[1] / size[0]))
    captions = CaptionTrack(stream, options.captions, size, options.font)

    def render_image(spec: _ImageSpec | None) -> RgbaImage | None:
        if spec is None:
            return None
        image = render_rgba(spec.frame, spec.face, camera, background, options.mesh)
        if spec.caption:
            captions.draw_text(image, spec.caption)
        return image

    thread_count = options.thread_count or min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count, "signavox-render") as executor:
        specs = _generate_changed_specs(stream, captions)
        for result in executor.map(render_image, specs, buffersize=2 * thread_count):
            if result is not None:
                image = result
            yield image


def _generate_changed_specs(
    stream: ClipStream, captions: CaptionTrack
) -> Iterator[_ImageSpec | None]:
    """Yield each frame's specification, or None if it equals the previous one."""
    previous, frame_index = None, 0
    for chunk in stream.generate_chunks():
        for index, frame in enumerate(chunk.frames):
            face = {name: float(track[index]) for name, track in chunk.face.items() if track[index]}
            spec = _ImageSpec(frame, face, captions.get_text(frame_index / stream.fps))
            is_same = previous and previous[1:] == spec[1:] and np.array_equal(previous[0], frame)
            yield None if is_same else spec
            previous, frame_index = spec, frame_index + 1
