import json
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from signavox.avatar.render import BACKGROUND_COLOR, draw
from signavox.errors import SignavoxError
from signavox.formats.captions import CaptionTrack
from signavox.formats.clip_stream import Caption, ClipStream
from signavox.formats.video_images import TRANSPARENT, generate_images
from signavox.formats.video_options import VideoOptions
from signavox.formats.write import write_motion, write_stream
from signavox.lexicon.sentence import Sentence
from signavox.motion.clip import Clip, SignSpan

SIZE = (128, 96)


@pytest.fixture
def short_clip(clip):
    signs = (SignSpan('<b>"É手\n' + "W" * 200, 4, 8, "lexicon"),)
    return Clip(clip.frames[3:11], 29.97, signs)


def list_captions(stream, mode):
    track = CaptionTrack(stream, mode, (400, 400), None)
    return [track.get_text(index / stream.fps) for index in range(stream.frame_count)]


def assert_images_match(images, clip):
    """Assert that `images` show the avatar, with a caption only during the sign."""
    assert len(images) == len(clip.frames)
    for index, image in enumerate(images):
        errors = np.abs(np.asarray(image, float) - draw(clip.frames[index], size=SIZE))
        assert errors[:80].mean() < 4
        assert (errors[80:].mean() > 10) == (index >= clip.signs[0].start)


def test_mp4_has_expected_codec_metadata_and_images(short_clip, tmp_path):
    write_motion(short_clip, tmp_path / "a.MP4", size=SIZE)
    with av.open(tmp_path / "a.MP4") as video:
        stream = video.streams.video[0]
        assert (stream.name, stream.cctx.pix_fmt) == ("h264", "yuv420p")
        assert float(stream.average_rate) == pytest.approx(29.97)
        assert (
            json.loads(video.metadata["comment"])["signs"][0]["gloss"] == short_clip.signs[0].gloss
        )
        assert_images_match([frame.to_image() for frame in video.decode(stream)], short_clip)


def test_gif_has_expected_metadata_and_images(short_clip, tmp_path):
    write_motion(short_clip, tmp_path / "a.gif", size=SIZE)
    with Image.open(tmp_path / "a.gif") as video:
        assert json.loads(video.info["comment"])["signs"][0]["gloss"] == short_clip.signs[0].gloss
        assert_images_match(
            [frame.convert("RGB") for frame in ImageSequence.Iterator(video)], short_clip
        )


@pytest.mark.parametrize("fps", [24, 120])
def test_gif_duration_matches_the_clip(short_clip, tmp_path, fps):
    clip = short_clip.resample_to_fps(fps)
    write_motion(clip, tmp_path / "a.gif", size=SIZE)
    with Image.open(tmp_path / "a.gif") as video:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(video)]
    assert min(delays) >= 20
    assert sum(delays) == pytest.approx(1000 * clip.duration_seconds, abs=20)


def test_caption_extends_to_the_next_sign(short_clip):
    signs = (SignSpan("A", 1, 2, "lexicon"), SignSpan("B", 4, 6, "lexicon"))
    stream = ClipStream.from_clip(replace(short_clip, signs=signs))
    assert list_captions(stream, "gloss") == ["", "A", "A", "A", "B", "B", "", ""]
    assert list_captions(replace(stream, fps=1), "gloss") == ["", "A", "", "", "B", "B", "", ""]
    assert list_captions(stream, "none") == [""] * 8


def test_english_caption_follows_its_sentence(short_clip):
    signs = tuple(SignSpan("A", start, start + 1, "lexicon") for start in (1, 3, 5))
    sentences = [Sentence(text="One.", glosses=("A", "A")), Sentence(text="Two.", glosses=("A",))]
    stream = ClipStream.from_clip(replace(short_clip, signs=signs), sentences)
    assert list_captions(stream, "english") == ["", *["One."] * 4, *["Two."] * 3]


def test_long_english_caption_is_shown_whole_in_pages_of_two_lines(short_clip):
    text = " ".join(f"word{number}" for number in range(30))
    stream = replace(ClipStream.from_clip(short_clip), english=(Caption(0, 100, text),), fps=1)
    pages = list(dict.fromkeys(list_captions(replace(stream, frame_count=100), "english")))
    assert " ".join(pages).split() == text.split()
    assert max(page.count("\n") for page in pages) == 1


def test_each_non_ascii_letter_has_its_own_glyph(short_clip):
    track = CaptionTrack(ClipStream.from_clip(short_clip), "gloss", (400, 400), None)
    # The last is unassigned, so it renders as the missing-glyph box.
    characters = "Eéñüłşőệßλж\u0378"
    images = np.zeros((len(characters), 400, 400, 4), np.uint8)
    for image, character in zip(images, characters, strict=True):
        track.draw_text(image, character)
    assert len({image.tobytes() for image in images}) == len(characters)


@pytest.mark.parametrize(("name", "decoder"), [("a.webm", "libvpx-vp9"), ("a.mov", "prores")])
def test_webm_and_prores_are_transparent(short_clip, tmp_path, name, decoder):
    write_motion(short_clip, tmp_path / name, size=SIZE)
    # FFmpeg's own VP9 decoder ignores alpha.
    context = av.CodecContext.create(decoder, "r")
    with av.open(tmp_path / name) as video:
        assert json.loads(video.metadata.get("comment") or video.metadata["COMMENT"])["signs"]
        context.codec_tag = video.streams.video[0].cctx.codec_tag
        frames = [frame for packet in video.demux() for frame in context.decode(packet)]
    images = [Image.fromarray(frame.to_ndarray(format="rgba")) for frame in frames]
    assert (images[0].getpixel((2, 2))[3], images[0].getpixel((64, 60))[3]) == (0, 255)
    backdrop = Image.new("RGBA", SIZE, BACKGROUND_COLOR)
    composites = [Image.alpha_composite(backdrop, image).convert("RGB") for image in images]
    assert_images_match(composites, short_clip)


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mov", "a.gif"])
def test_background_color_is_preserved(short_clip, tmp_path, name):
    options = VideoOptions(SIZE, background="#00b140")
    write_stream(ClipStream.from_clip(short_clip), tmp_path / name, options)
    with av.open(tmp_path / name) as video:
        corner = next(video.decode(video=0)).to_ndarray(format="rgba")[2, 2]
    np.testing.assert_allclose(corner, (0, 177, 64, 255), atol=4)


def test_framing_sets_the_visible_part_of_the_body(short_clip):
    def find_covered_rows(framing):
        options = VideoOptions(framing=framing, captions="none")
        image = next(generate_images(ClipStream.from_clip(short_clip), SIZE, TRANSPARENT, options))
        return image[..., 3].any(axis=1), image[..., 3].mean()

    (full, _), (signing, signing_area), (close, close_area) = map(
        find_covered_rows, ("full", "signing", "close")
    )
    assert [rows[[0, -1]].tolist() for rows in (full, signing, close)] == [
        [False, False],
        [False, True],
        [False, True],
    ]
    assert close_area > 1.2 * signing_area


def test_rendering_reads_a_bounded_distance_ahead_and_skips_unchanged_frames(short_clip):
    chunk_indices = []

    def generate_chunks():
        for index in range(10_000):
            chunk_indices.append(index)
            yield Clip(short_clip.frames[index // 3 % 8][None])

    stream = ClipStream(25, 10_000, (), (), generate_chunks)
    images = generate_images(stream, SIZE, TRANSPARENT, VideoOptions(thread_count=2))
    first, second, _, fourth = (next(images) for _ in range(4))
    assert first is second
    assert (first != fourth).any()
    assert len(chunk_indices) <= 9


def test_unchanged_frames_keep_their_timestamps_and_report_progress(short_clip, tmp_path):
    progress = []
    options = VideoOptions(SIZE, on_progress=lambda *seconds: progress.append(seconds))
    stream = ClipStream.from_clip(Clip(short_clip.frames[[0, 0, 0, 7, 7]], 10))
    write_stream(stream, tmp_path / "a.mp4", options)
    with av.open(tmp_path / "a.mp4") as video:
        assert [frame.time for frame in video.decode()] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert progress == [(count / 10, 0.5) for count in range(1, 6)]


@pytest.mark.parametrize(
    ("name", "options", "expected_message"),
    [
        ("a.mp4", {"background": "transparent"}, "needs .webm or .mov"),
        ("a.gif", {"background": "#00000080"}, "needs .webm or .mov"),
        ("a.mov", {"background": "grean"}, "CSS color.*'grean'"),
        ("a.mp4", {"font": Path("missing.ttf")}, "missing.ttf: No such file"),
        ("a.mp4", {"font": Path(__file__)}, "not a TrueType"),
    ],
)
def test_invalid_options_are_rejected(short_clip, tmp_path, name, options, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        write_stream(ClipStream.from_clip(short_clip), tmp_path / name, VideoOptions(**options))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "size", "expected_message"),
    [
        ("a.mp4", (101, 100), "even dimensions"),
        ("a.mp4", (0, 0), "32 to 2048"),
        ("a.gif", (100, 5000), "32 to 2048"),
        ("a.gif", (2048, 2048), "at most 119 frames"),
    ],
)
def test_invalid_sizes_are_rejected(clip, tmp_path, name, size, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        write_motion(Clip(np.tile(clip.frames, (3, 1))), tmp_path / name, size=size)
