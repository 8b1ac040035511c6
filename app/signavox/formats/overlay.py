"""Overlays the signer on a video, keeping its frame times, colors and audio. Requires PyAV."""

import math
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from signavox.avatar.rasterizer import ImageSize
from signavox.avatar.render import RgbaColor, RgbaImage
from signavox.errors import SignavoxError
from signavox.formats import video_encoder
from signavox.formats.captions import load_font
from signavox.formats.clip_stream import ClipStream
from signavox.formats.overlay_source import (
    AudioTrack,
    SourceVideo,
    open_source,
    translate_decoding_errors,
)
from signavox.formats.video_images import (
    TRANSPARENT,
    generate_images,
    parse_background,
    validate_size,
)
from signavox.formats.video_options import OverlayPosition, VideoOptions
from signavox.formats.write import open_output

_CODECS = {".mp4": video_encoder.H264, ".mov": video_encoder.H264, ".webm": video_encoder.VP9}
_MAX_SIGNING_FPS = 31
_DURATION_TOLERANCE_SECONDS = 1
# PyAV's names for FFmpeg's AVColorSpace values.
_COLOR_MATRICES = {1: "ITU709", 5: "ITU601", 6: "ITU601", 9: "BT2020"}
_RGB_COLORSPACE = 0
# Players assume BT.709 for untagged video from this height, and BT.601 below it.
_MIN_HD_HEIGHT = 720


def choose_signing_fps(source: SourceVideo) -> float:
    """Return the video's frame rate, divided by the smallest integer that gives about 30."""
    return source.fps / math.ceil(source.fps / _MAX_SIGNING_FPS)


def resolve_overlay_options(
    source: SourceVideo, path: Path, options: VideoOptions
) -> tuple[ImageSize, RgbaColor]:
    """Validate the output `path` and `options`, and return the signer's size and background."""
    if path.suffix.lower() not in _CODECS:
        message = f"{path}: with --video, the extension must be one of {', '.join(_CODECS)}."
        raise SignavoxError("unsupported_format", message)
    if path.exists() and path.samefile(source.path):
        raise SignavoxError("invalid_option", f"{path}: the output would replace --video.")
    default_side = min(source.size) // 4 * 2
    width, height = validate_size(options.size or (default_side, default_side))
    if width % 2 or height % 2 or width > source.size[0] or height > source.size[1]:
        limit = "x".join(map(str, source.size))
        message = f"--size must be even and fit in the {limit} video, not {width}x{height}."
        raise SignavoxError("invalid_size", message)
    load_font(options.font, 1)
    return (width, height), parse_background(options.background, TRANSPARENT)


def write_overlay(
    stream: ClipStream,
    source: SourceVideo,
    path: Path,
    options: VideoOptions,
    position: OverlayPosition,
) -> float:
    """Write `source` with `stream` in a corner, and return the seconds added to its end.

    If the last sign ends after the video, the video's last frame is held until `stream` ends.
    """
    size, background = resolve_overlay_options(source, path, options)
    suffix = path.suffix.lower()
    left = source.size[0] - size[0] if position.endswith("right") else 0
    top = source.size[1] - size[1] if position.startswith("bottom") else 0
    with (
        open_source(source.path) as reader,
        open_output(path) as temporary_path,
        video_encoder.open_container(temporary_path, suffix[1:]) as writer,
        closing(generate_images(stream, size, background, options)) as images,
    ):
        input_stream = reader.streams[source.stream_index]
        assert isinstance(input_stream, VideoStream)
        input_stream.cctx.thread_type = "AUTO"
        output = video_encoder.add_video_stream(
            writer, _CODECS[suffix], source.fps, source.size, options.thread_count
        )
        output.cctx.time_base = time_base = input_stream.time_base
        matrix = _copy_color_tags(input_stream, output)
        compositor = _Compositor(source, images, stream.fps, (left, top), matrix)
        total_seconds, last_pts = max(source.duration_seconds, stream.duration_seconds), -1

        def write_frame(source_frame: av.VideoFrame, seconds: float) -> None:
            nonlocal last_pts
            frame = compositor.composite_frame(source_frame, seconds)
            frame.pts = last_pts = max(round(seconds / float(time_base)), last_pts + 1)
            frame.time_base = time_base
            writer.mux(output.encode(frame))
            options.report_progress(min(seconds + 1 / source.fps, total_seconds), total_seconds)

        for frame, seconds in _decode_video_and_mux_audio(source, reader, writer):
            write_frame(frame, seconds)
        held_count = 0
        if stream.signs and stream.signs[-1].end / stream.fps > seconds + 1 / source.fps:
            held_count = round((stream.duration_seconds - seconds) * source.fps) - 1
        for index in range(1, held_count + 1):
            write_frame(frame, seconds + index / source.fps)
        writer.mux(output.encode())
    return held_count / source.fps


def _copy_color_tags(input_stream: VideoStream, output: VideoStream) -> str:
    """Tag `output` like `input_stream`, and return the YUV matrix that players will apply."""
    source, target = input_stream.cctx, output.cctx
    if source.colorspace == _RGB_COLORSPACE:
        return "ITU709"
    target.colorspace, target.color_trc = source.colorspace, source.color_trc
    target.color_primaries = source.color_primaries
    default_matrix = "ITU709" if source.height >= _MIN_HD_HEIGHT else "ITU601"
    return _COLOR_MATRICES.get(source.colorspace, default_matrix)


def _decode_video_and_mux_audio(
    source: SourceVideo, reader: InputContainer, writer: OutputContainer
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Yield each video frame with its time from the start of the file."""
    start = Fraction(max(reader.start_time or 0, 0), av.time_base)
    tracks = {audio.index: AudioTrack(audio, writer, start) for audio in reader.streams.audio}
    packets: Iterator[av.Packet[Any]] = reader.demux(
        [reader.streams[source.stream_index], *reader.streams.audio]
    )
    seconds, end_seconds = -1 / source.fps, 0.0
    while True:
        with translate_decoding_errors(source.path):
            if (packet := next(packets, None)) is None:
                break
            if packet.pts is not None and packet.time_base:
                packet_end = (packet.pts + (packet.duration or 0)) * packet.time_base
                end_seconds = max(end_seconds, float(packet_end))
            track = tracks.get(packet.stream_index)
            frames = [] if track else packet.decode()
            audio_packets = track.convert_packet(packet) if track else []
        writer.mux(audio_packets)
        for frame in frames:
            is_timed = frame.time is not None and frame.time - start > seconds
            seconds = float(frame.time - start) if is_timed else seconds + 1 / source.fps
            yield frame, seconds
    if max(end_seconds, seconds) < source.duration_seconds - _DURATION_TOLERANCE_SECONDS:
        message = f"it has {max(end_seconds, seconds):.1f} of {source.duration_seconds:.1f} s"
        raise SignavoxError("invalid_file", f"{source.path} is truncated: {message}.")


class _Compositor:
    """Blends the signer into YUV planes, which spares the video a round trip through RGB."""

    def __init__(
        self,
        source: SourceVideo,
        images: Iterator[RgbaImage],
        fps: float,
        corner: tuple[int, int],
        matrix: str,
    ) -> None:
        self._source, self._images, self._fps = source, images, fps
        self._corner, self._matrix = corner, matrix
        self._source_reformatter, self._signer_reformatter = VideoReformatter(), VideoReformatter()
        self._image_index, self._image = 0, next(images)
        self._layers = self._build_layers(self._image)

    def composite_frame(self, source_frame: av.VideoFrame, seconds: float) -> av.VideoFrame:
        """`seconds` must not decrease. The signer's last image is held after the stream ends."""
        image = self._image
        while self._image_index < math.floor(seconds * self._fps + 0.25):
            self._image_index, image = self._image_index + 1, next(self._images, image)
        if image is not self._image:
            self._image, self._layers = image, self._build_layers(image)
        width, height = self._source.stored_size
        converted = self._source_reformatter.reformat(
            source_frame,
            width,
            height,
            "yuv420p",
            src_colorspace=self._matrix,
            dst_colorspace=self._matrix,
            src_color_range=source_frame.color_range,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        # The decoder keeps `source_frame` as a reference, so it must not be modified.
        frame = av.VideoFrame(*self._source.size, "yuv420p")
        planes = zip(_view_planes(converted), _view_planes(frame), self._layers, strict=True)
        for index, (source_plane, plane, (premultiplied, transparency)) in enumerate(planes):
            plane[:] = np.rot90(source_plane, self._source.quarter_turns)
            left, top = (offset // 2 if index else offset for offset in self._corner)
            region = plane[top : top + premultiplied.shape[0], left : left + premultiplied.shape[1]]
            region[:] = (region * transparency + premultiplied) // 255
        return frame

    def _build_layers(self, image: RgbaImage) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Return each plane's color times alpha, rounded up by half a level, and 255 - alpha."""
        frame = self._signer_reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(image, "rgba"),
            format="yuv420p",
            dst_colorspace=self._matrix,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        alpha = image[..., 3].astype(np.uint16)
        row_sums = alpha[::2] + alpha[1::2]
        chroma_alpha = (row_sums[:, ::2] + row_sums[:, 1::2]) // 4
        planes = zip(_view_planes(frame), (alpha, chroma_alpha, chroma_alpha), strict=True)
        return [(plane * weights + 127, 255 - weights) for plane, weights in planes]


def _view_planes(frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
    return [
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
        for plane in frame.planes
    ]
