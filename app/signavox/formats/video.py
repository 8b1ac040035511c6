"""Writers for renderings of the avatar: H.264 .mp4, VP9 .webm, ProRes .mov, and .gif."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image

from signavox.avatar.rasterizer import ImageSize
from signavox.avatar.render import BACKGROUND_COLOR, RgbaColor, RgbaImage
from signavox.errors import LimitError, SignavoxError
from signavox.formats.captions import load_font
from signavox.formats.clip_stream import ClipStream
from signavox.formats.metadata import build_metadata
from signavox.formats.video_images import (
    TRANSPARENT,
    generate_images,
    parse_background,
    validate_size,
)
from signavox.formats.video_options import VideoFormat, VideoOptions
from signavox.motion.clip import Clip
from signavox.motion.frame import FRAME_SIZE

SUFFIXES = tuple(f".{name}" for name in get_args(VideoFormat))
_ALPHA_SUFFIXES = (".webm", ".mov")
_DEFAULT_SIZE, _DEFAULT_GIF_SIZE = (640, 640), (400, 400)
# Browsers increase GIF frame delays that are shorter than 20 ms.
_MAX_GIF_FPS = 50
# Pillow buffers all frames of a GIF, at one byte per pixel.
_MAX_GIF_PIXELS = 500_000_000
_PALETTE_SAMPLE_COUNT = 6


def check_codec_support(suffix: str) -> None:
    if suffix in SUFFIXES and suffix != ".gif" and find_spec("av") is None:
        hint = f"run {sys.executable} -m pip install av, or write a .gif"
        message = f"Writing {suffix} needs the mp4 extra (PyAV): {hint}."
        raise SignavoxError("missing_extra", message)


def resolve_video_options(suffix: str, options: VideoOptions) -> tuple[ImageSize, RgbaColor]:
    """Validate `options`, and return the size and the background with the format's defaults."""
    is_gif, supports_alpha = suffix == ".gif", suffix in _ALPHA_SUFFIXES
    width, height = validate_size(options.size or (_DEFAULT_GIF_SIZE if is_gif else _DEFAULT_SIZE))
    if not is_gif and (width % 2 or height % 2):
        message = f"{suffix} needs even dimensions, not {width}x{height}."
        raise SignavoxError("invalid_size", message)
    default_background = TRANSPARENT if supports_alpha else (*BACKGROUND_COLOR, 255)
    background = parse_background(options.background, default_background)
    if background[3] < 255 and not supports_alpha:
        message = f"--background {options.background} needs .webm or .mov; {suffix} is opaque."
        raise SignavoxError("invalid_option", message)
    load_font(options.font, 1)
    return (width, height), background


def write_video(stream: ClipStream, path: Path, suffix: str, options: VideoOptions) -> None:
    """Write `stream` to `path`, in the format that `suffix` names."""
    size, background = resolve_video_options(suffix, options)
    if suffix == ".gif":
        _write_gif(stream, path, size, background, options)
    else:
        _write_with_ffmpeg(stream, path, suffix, size, background, options)


def _write_with_ffmpeg(
    stream: ClipStream,
    path: Path,
    suffix: str,
    size: ImageSize,
    background: RgbaColor,
    options: VideoOptions,
) -> None:
    import av

    from signavox.formats import video_encoder as encoder

    codec = {".mp4": encoder.H264, ".webm": encoder.VP9, ".mov": encoder.PRORES}[suffix]
    reformatter, previous_image = av.video.reformatter.VideoReformatter(), None
    with (
        encoder.open_container(path, suffix[1:]) as container,
        closing(generate_images(stream, size, background, options)) as images,
    ):
        container.metadata["comment"] = _format_comment(stream)
        output = encoder.add_video_stream(
            container, codec, stream.fps, size, options.thread_count, background[3] < 255
        )
        for index, image in enumerate(_report_progress(images, stream, options)):
            if image is not previous_image:
                frame = reformatter.reformat(
                    av.VideoFrame.from_numpy_buffer(image, "rgba"),
                    format=output.cctx.pix_fmt,
                    dst_colorspace="ITU709",
                    dst_color_range="MPEG",
                    threads=1,
                )
            frame.pts, previous_image = index, image
            container.mux(output.encode(frame))
        container.mux(output.encode())


def _write_gif(
    stream: ClipStream, path: Path, size: ImageSize, background: RgbaColor, options: VideoOptions
) -> None:
    fps, (width, height) = min(stream.fps, _MAX_GIF_FPS), size
    frame_count = round(stream.duration_seconds * fps)
    if frame_count > (max_frames := _MAX_GIF_PIXELS // (width * height)):
        message = f"A {width}x{height} .gif has at most {max_frames} frames, not {frame_count}"
        raise LimitError(f"{message}: write an .mp4.")
    clip = stream.to_clip().resample_to_fps(fps)
    stream = replace(ClipStream.from_clip(clip), english=stream.english)
    # GIF delays are in centiseconds. Rounding the timestamps, not the delays, prevents drift.
    delays_ms = 10 * np.diff(np.round(np.arange(stream.frame_count + 1) * 100 / fps))
    # A global palette prevents flicker, and lets each frame store only the pixels that changed.
    sample_clip = clip.resample_to_fps(_PALETTE_SAMPLE_COUNT / clip.duration_seconds)
    sample_stream = replace(ClipStream.from_clip(sample_clip), english=stream.english)
    samples = np.vstack([*generate_images(sample_stream, _DEFAULT_GIF_SIZE, background, options)])
    palette = Image.fromarray(samples[..., :3]).quantize(255, Image.Quantize.MAXCOVERAGE, 1)
    with closing(generate_images(stream, size, background, options)) as rgba_images:
        images = (
            Image.fromarray(image)
            .convert("RGB")
            .quantize(palette=palette, dither=Image.Dither.NONE)
            for image in _report_progress(rgba_images, stream, options)
        )
        next(images).save(
            path,
            "GIF",
            save_all=True,
            append_images=images,
            duration=delays_ms.tolist() if stream.frame_count > 1 else delays_ms.item(),
            loop=0,
            comment=_format_comment(stream),
        )


def _report_progress(
    images: Iterator[RgbaImage], stream: ClipStream, options: VideoOptions
) -> Iterator[RgbaImage]:
    for frame_count, image in enumerate(images, start=1):
        options.report_progress(frame_count / stream.fps, stream.duration_seconds)
        yield image


def _format_comment(stream: ClipStream) -> str:
    timings = Clip(np.empty((0, FRAME_SIZE), np.float32), stream.fps, stream.signs)
    return json.dumps(build_metadata(timings))
