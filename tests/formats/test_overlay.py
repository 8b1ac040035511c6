from fractions import Fraction

import av
import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.formats.clip_stream import ClipStream
from signavox.formats.overlay import choose_signing_fps, write_overlay
from signavox.formats.overlay_source import probe_source_video
from signavox.formats.video_images import TRANSPARENT, generate_images
from signavox.formats.video_options import VideoOptions
from signavox.motion.clip import Clip, SignSpan

OPTIONS = VideoOptions(captions="none")
LEFT_COLOR, RIGHT_COLOR = (200, 40, 40), (40, 160, 60)
AUDIO_RATE = 48_000


def write_source(
    path, codec="h264", audio="aac", size=(192, 128), fps=10, times=None, rotation=0, **settings
):
    """Write one second of two colored halves with a tone, or a frame at each of `times`."""
    times = np.arange(fps) / fps if times is None else times
    image = np.full((size[1], size[0], 3), LEFT_COLOR, np.uint8)
    image[:, size[0] // 2 :] = RIGHT_COLOR
    with av.open(path, "w") as container:
        video = container.add_stream(codec, fps)
        video.cctx.width, video.cctx.height = size
        video.cctx.time_base = time_base = Fraction(1, fps if path.suffix == ".avi" else 600)
        video.set_display_rotation(rotation)
        for name, value in settings.items():
            setattr(video.cctx, name, value)
        sound = container.add_stream(audio, AUDIO_RATE, layout="mono") if audio else None
        for time in times:
            frame = av.VideoFrame.from_ndarray(image).reformat(
                format=video.cctx.pix_fmt,
                dst_colorspace="ITU709" if settings.get("colorspace") == 1 else "ITU601",
                dst_color_range=settings.get("color_range", 1),
            )
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            samples = 0.5 * np.sin(np.arange(AUDIO_RATE, dtype=np.float32)[None] / 20)
            frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            frame.sample_rate, frame.pts = AUDIO_RATE, round(times[0] * AUDIO_RATE)
            container.mux([*sound.encode(frame), *sound.encode()])
    return path


def read_frames(path):
    with av.open(path) as container:
        return [(f.time, f.to_ndarray(format="rgb24")) for f in container.decode(video=0)]


def read_audio_packets(path):
    with av.open(path) as container:
        return [(p.pts * p.time_base, bytes(p)) for p in container.demux(audio=0) if p.size]


@pytest.fixture
def stream(clip):
    return ClipStream.from_clip(Clip(clip.frames[:40:5], 10, (SignSpan("A", 0, 8, "lexicon"),)))


def overlay_video(stream, source_path, name="out.mp4", options=OPTIONS, position="bottom-right"):
    path = source_path.with_name(name)
    write_overlay(stream, probe_source_video(source_path), path, options, position)
    return path


def test_each_frame_has_the_signer_of_its_time_and_audio_is_copied(stream, tmp_path):
    source_path = write_source(tmp_path / "in.mp4")
    path = overlay_video(stream, source_path)
    signers = np.array(list(generate_images(stream, (64, 64), TRANSPARENT, OPTIONS)), float)
    alphas = signers[..., 3:] / 255
    expected_corners = signers[..., :3] * alphas + (1 - alphas) * RIGHT_COLOR
    frames = read_frames(path)
    assert [time for time, _ in frames] == pytest.approx(np.arange(10) / 10)
    errors = np.array(
        [np.abs(image[64:, 128:] - expected_corners).mean(axis=(1, 2, 3)) for _, image in frames]
    )
    assert errors.argmin(axis=1).tolist() == [*range(8), 7, 7]
    assert errors.min(axis=1).max() < 5
    assert read_audio_packets(path) == read_audio_packets(source_path)


@pytest.mark.parametrize(
    ("source_name", "settings", "name", "expected_size"),
    [
        ("in.mp4", {"colorspace": 1}, "out.mov", (192, 128)),
        ("in.mp4", {"color_range": 2}, "out.mp4", (192, 128)),
        ("in.mp4", {"pix_fmt": "yuv444p10le", "size": (191, 127)}, "out.mp4", (192, 128)),
        ("in.mp4", {"sample_aspect_ratio": Fraction(3, 2)}, "out.mp4", (288, 128)),
        ("in.mp4", {}, "out.webm", (192, 128)),
        ("in.webm", {"codec": "libvpx", "audio": "libopus"}, "out.mov", (192, 128)),
        ("in.avi", {"codec": "mpeg4", "audio": "pcm_s16le"}, "out.mp4", (192, 128)),
        ("in.mkv", {"times": 5 + np.arange(10) / 10, "audio": "flac"}, "out.mp4", (192, 128)),
    ],
)
def test_colors_geometry_and_sound_survive(
    stream, tmp_path, source_name, settings, name, expected_size
):
    path = overlay_video(stream, write_source(tmp_path / source_name, **settings), name)
    frames = read_frames(path)
    assert [time for time, _ in frames] == pytest.approx(np.arange(10) / 10, abs=0.03)
    assert frames[0][1].shape[1::-1] == expected_size
    np.testing.assert_allclose(frames[0][1][9, [9, -9]], (LEFT_COLOR, RIGHT_COLOR), atol=5)
    with av.open(path) as container:
        sound = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in sound])
    assert (sound[0].time, len(samples) / AUDIO_RATE) == pytest.approx((0, 1), abs=0.05)
    assert samples.std() / np.abs(samples[9000:20_000]).max() == pytest.approx(0.7, abs=0.05)


def test_rotated_video_is_made_upright(stream, tmp_path):
    source_path = write_source(tmp_path / "in.mp4", audio=None, rotation=-90)
    options = VideoOptions((40, 32), background="blue", captions="none")
    _, image = read_frames(overlay_video(stream, source_path, "a.mp4", options, "top-left"))[0]
    assert image.shape == (192, 128, 3)
    colors = image[[2, 9, -9], [2, -9, 9]]
    np.testing.assert_allclose(colors, ((0, 0, 255), LEFT_COLOR, RIGHT_COLOR), atol=12)


def test_variable_frame_times_are_kept(stream, tmp_path):
    times = [0, 0.05, 0.3, 0.32, 0.7, 0.9]
    path = overlay_video(stream, write_source(tmp_path / "in.mp4", times=times))
    assert [time for time, _ in read_frames(path)] == pytest.approx(times)


def test_last_frame_is_held_until_the_signing_ends(stream, tmp_path):
    source = probe_source_video(write_source(tmp_path / "in.mp4", times=[0, 0.1, 0.2]))
    path = tmp_path / "out.mp4"
    assert write_overlay(stream, source, path, OPTIONS, "top-right") == pytest.approx(0.5)
    assert [time for time, _ in read_frames(path)] == pytest.approx(np.arange(8) / 10)


@pytest.mark.parametrize(("fps", "expected_fps"), [(24, 24), (50, 25), (60, 30)])
def test_signing_rate_divides_the_video_rate(tmp_path, fps, expected_fps):
    source_path = write_source(tmp_path / "in.mp4", audio=None, fps=fps)
    assert choose_signing_fps(probe_source_video(source_path)) == expected_fps


@pytest.mark.parametrize(
    ("settings", "name", "size", "expected_message"),
    [
        ({}, "out.glb", None, "one of .mp4, .mov, .webm"),
        ({}, "in.mp4", None, "would replace --video"),
        ({}, "out.mp4", (64, 200), "fit in the 192x128 video"),
        ({"size": (32, 32)}, "out.mp4", None, "64 to 4096"),
        ({"color_trc": 16}, "out.mp4", None, "HDR10"),
    ],
)
def test_unsupported_request_is_rejected(stream, tmp_path, settings, name, size, expected_message):
    source_path = write_source(tmp_path / "in.mp4", **settings)
    with pytest.raises(SignavoxError, match=expected_message):
        overlay_video(stream, source_path, name, VideoOptions(size))


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_truncated_video_is_rejected_and_leaves_no_output(stream, tmp_path, fraction):
    source_path = write_source(tmp_path / "in.mkv", audio=None, times=np.arange(100) / 10)
    content = source_path.read_bytes()
    source_path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(SignavoxError, match=r"in\.mkv is truncated"):
        overlay_video(stream, source_path)
    assert list(tmp_path.iterdir()) == [source_path]
