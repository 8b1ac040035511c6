"""Opens the video that a signer is overlaid on, and carries its audio over. Requires PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Disposition
from av.video.reformatter import ColorTrc

from signavox.avatar.rasterizer import ImageSize
from signavox.errors import LimitError, SignavoxError

# FFmpeg detects the format from the content, and would follow a playlist to other files and hosts.
_DEMUXER_OPTIONS = {"format_whitelist": "mov,matroska,avi"}
_MIN_SIDE, _MAX_SIDE = 64, 4096
_DEFAULT_FPS, _MAX_FPS = 30, 240
# The audio codecs that players accept in each container, and the encoder for all others.
_AUDIO_CODECS = {
    "mp4": ({"aac", "mp3", "ac3", "eac3", "opus", "flac", "alac"}, "aac"),
    "mov": ({"aac", "mp3", "ac3", "eac3", "alac", "pcm_s16le", "pcm_s24le"}, "aac"),
    "webm": ({"opus", "vorbis"}, "libopus"),
}
_AUDIO_RATE, _AUDIO_BITS_PER_CHANNEL_SECOND = 48_000, 96_000


@dataclass(frozen=True)
class SourceVideo:
    path: Path
    stream_index: int
    fps: float
    duration_seconds: float  # 0 if the file does not state it
    # With square pixels and even sides, before `quarter_turns` counterclockwise rotations.
    stored_size: ImageSize
    quarter_turns: int

    @property
    def size(self) -> ImageSize:
        width, height = self.stored_size
        return (height, width) if self.quarter_turns % 2 else (width, height)


@contextmanager
def open_source(path: Path) -> Iterator[InputContainer]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise SignavoxError("invalid_file", f"{path}: {error.strerror}.") from None
    with file:
        with translate_decoding_errors(path):
            container = av.open(file, "r", options=_DEMUXER_OPTIONS)
        with container:
            yield container


@contextmanager
def translate_decoding_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError, OSError:
        message = f"{path} is truncated, corrupt, or not an MP4, MOV, WebM, MKV or AVI video."
        raise SignavoxError("invalid_file", message) from None


def probe_source_video(path: Path) -> SourceVideo:
    with open_source(path) as container, translate_decoding_errors(path):
        streams = [
            stream
            for stream in container.streams.video
            if stream.codec_context and not stream.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise SignavoxError("invalid_file", f"{path} has no supported video stream.")
        stream, context = streams[0], streams[0].cctx
        width = round(context.width * float(stream.sample_aspect_ratio or 1))
        if not _MIN_SIDE <= min(width, context.height) <= max(width, context.height) <= _MAX_SIDE:
            limits = f"the limits for width and height are {_MIN_SIDE} to {_MAX_SIDE} pixels"
            raise LimitError(f"{path} is {width}x{context.height}; {limits}.")
        if (frame := next(container.decode(stream), None)) is None:
            raise SignavoxError("invalid_file", f"{path} has no video frames.")
        if frame.color_trc == ColorTrc.SMPTE2084:
            message = f"{path} is HDR10 (PQ) video. Convert it to SDR, or write a .mov to edit in."
            raise SignavoxError("unsupported_format", message)
        # A variable-rate file can state its time base as its rate.
        rates = (float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate)
        return SourceVideo(
            path,
            stream.index,
            next((rate for rate in rates if 1 <= rate <= _MAX_FPS), _DEFAULT_FPS),
            (container.duration or 0) / av.time_base,
            (width + width % 2, context.height + context.height % 2),
            round(frame.rotation / 90) % 4,
        )


class AudioTrack:
    """Copies one audio stream to `container`, or re-encodes it if the container requires that."""

    def __init__(self, source: AudioStream, container: OutputContainer, start: Fraction) -> None:
        """`start` is the source time, in seconds, that becomes time zero."""
        self._container, self._start = container, start
        if not source.codec_context:
            message = f"The codec of the video's audio stream {source.index} is not supported."
            raise SignavoxError("unsupported_format", message)
        accepted_codecs, encoder = _AUDIO_CODECS[container.format.name]
        self._is_copied = source.cctx.codec.canonical_name in accepted_codecs
        if self._is_copied:
            self._stream = container.add_stream_from_template(source)
        else:
            layout = {1: "mono", 6: "5.1"}.get(source.cctx.layout.nb_channels, "stereo")
            stream = container.add_stream(encoder, _AUDIO_RATE, layout=layout)
            assert isinstance(stream, AudioStream)
            stream.cctx.bit_rate = _AUDIO_BITS_PER_CHANNEL_SECOND * stream.cctx.layout.nb_channels
            self._stream = stream
        if source.language:
            self._stream.metadata["language"] = source.language

    def convert_packet(self, packet: av.Packet[Any]) -> list[av.Packet[Any]]:
        """Return the packets to mux. The demuxer's final, empty packet flushes the encoder."""
        if packet.pts is not None and packet.dts is not None and packet.time_base:
            shift = round(self._start / packet.time_base)
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        if self._is_copied:
            packet.stream = self._stream
            return [packet] if packet.size else []
        frames = [*packet.decode(), *([] if packet.size else [None])]
        return [encoded for frame in frames for encoded in self._stream.encode(frame)]
