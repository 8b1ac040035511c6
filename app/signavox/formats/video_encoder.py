"""Containers and codec settings for video output. Requires PyAV, from the `mp4` extra."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc
from av.video.stream import VideoStream

from signavox.avatar.rasterizer import ImageSize

# FFmpeg's AVCOL_SPC_BT709, for which PyAV has no constant.
BT709_COLORSPACE = 1


class Codec(NamedTuple):
    name: str
    pixel_format: str
    alpha_pixel_format: str
    options: Mapping[str, str]


H264 = Codec("libx264", "yuv420p", "", {"crf": "18", "preset": "veryfast"})
VP9 = Codec(
    "libvpx-vp9",
    "yuv420p",
    "yuva420p",
    {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "8", "row-mt": "1"},
)
# The pixel format selects the profile: 422, or 4444.
PRORES = Codec("prores_aw", "yuv422p10le", "yuva444p10le", {"vendor": "apl0"})


def open_container(path: Path, container_format: str) -> OutputContainer:
    options = {"movflags": "+faststart"} if container_format == "mp4" else {}
    return av.open(path, "w", format=container_format, options=options)


def add_video_stream(
    container: OutputContainer,
    codec: Codec,
    fps: float,
    size: ImageSize,
    thread_count: int | None,
    has_alpha: bool = False,
) -> VideoStream:
    """Add a stream that is tagged as limited-range BT.709."""
    stream = container.add_stream(codec.name, Fraction(fps).limit_denominator(1001), codec.options)
    assert isinstance(stream, VideoStream)
    context = stream.cctx
    context.width, context.height = size
    context.pix_fmt = codec.alpha_pixel_format if has_alpha else codec.pixel_format
    context.thread_type, context.thread_count = "AUTO", thread_count or 0
    context.colorspace, context.color_range = BT709_COLORSPACE, ColorRange.MPEG
    context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return stream
