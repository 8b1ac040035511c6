"""Captions that are drawn into video frames: the current gloss, or the English being signed."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import batched, pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from signavox.avatar.rasterizer import ImageSize
from signavox.avatar.render import RgbaImage
from signavox.errors import SignavoxError
from signavox.formats.clip_stream import Caption, ClipStream
from signavox.formats.video_options import CaptionMode

_DEFAULT_FONT_PATH = Path(__file__).parent / "fonts" / "DejaVuSans.ttf"
# The shorter side of the image, in multiples of the font size.
_GLOSS_SIZE_DIVISOR, _ENGLISH_SIZE_DIVISOR = 16, 20
_MAX_LINE_CHARACTERS, _MAX_PAGE_LINES = 80, 2


def load_font(path: Path | None, size: int) -> ImageFont.FreeTypeFont:
    try:
        # Given a path, Pillow would substitute a system font that has the same file name.
        with (path or _DEFAULT_FONT_PATH).open("rb") as file:
            return ImageFont.truetype(file, size)
    except OSError as error:
        reason = error.strerror or "not a TrueType or OpenType font"
        raise SignavoxError("invalid_option", f"--font {path}: {reason}.") from None


def build_gloss_captions(stream: ClipStream, max_gap_seconds: float = 1.0) -> list[Caption]:
    """Return a caption per sign. It extends to the next sign, unless that is after a pause."""
    signs, captions = sorted(stream.signs, key=lambda sign: sign.start), []
    for sign, next_sign in pairwise([*signs, None]):
        assert sign is not None
        is_continued = next_sign and next_sign.start - sign.end <= max_gap_seconds * stream.fps
        end = next_sign.start if next_sign and is_continued else sign.end
        captions.append(Caption(sign.start / stream.fps, end / stream.fps, sign.gloss))
    return captions


class CaptionTrack:
    """The captions of `stream`, laid out for images of `size`. Thread-safe."""

    def __init__(
        self, stream: ClipStream, mode: CaptionMode, size: ImageSize, font_path: Path | None
    ) -> None:
        divisor = _GLOSS_SIZE_DIVISOR if mode == "gloss" else _ENGLISH_SIZE_DIVISOR
        self._size, self._font_size = size, min(size) // divisor
        self._font = load_font(font_path, self._font_size)
        self._pages: list[Caption] = []
        if mode == "gloss":
            captions = build_gloss_captions(stream)
            self._pages = [c._replace(text=_normalize_text(c.text)) for c in captions]
        elif mode == "english":
            self._pages = [page for caption in stream.english for page in self._paginate(caption)]
        self._render_text = lru_cache(maxsize=4)(self._render_text_uncached)

    def get_text(self, seconds: float) -> str:
        index = bisect_right(self._pages, seconds, key=lambda page: page.start_seconds) - 1
        is_visible = index >= 0 and seconds < self._pages[index].end_seconds
        return self._pages[index].text if is_visible else ""

    def draw_text(self, image: RgbaImage, text: str) -> None:
        box = self._render_text(text)
        (width, height), (box_height, box_width) = self._size, box.shape[:2]
        left, top = (width - box_width) // 2, height - box_height - self._font_size // 3
        image[top : top + box_height, left : left + box_width] = box

    def _paginate(self, caption: Caption) -> Iterator[Caption]:
        """Wrap `caption` into pages, which divide its time in proportion to their lengths."""
        lines: list[str] = []
        max_width = self._size[0] - 2 * self._font_size
        for word in _normalize_text(caption.text).split():
            line = f"{lines[-1]} {word}" if lines else word
            fits = len(line) <= _MAX_LINE_CHARACTERS and self._font.getlength(line) <= max_width
            lines[-1:] = [line] if fits else [*lines[-1:], word]
        texts = ["\n".join(page) for page in batched(lines, _MAX_PAGE_LINES, strict=False)]
        offsets = np.cumsum([0, *map(len, texts)])
        times = np.interp(offsets, (0, offsets[-1]), caption[:2]).tolist()
        return map(Caption, times[:-1], times[1:], texts, strict=True)

    def _render_text_uncached(self, text: str) -> RgbaImage:
        lines = [line[:_MAX_LINE_CHARACTERS] for line in text.split("\n")]
        font_size, line_height = self._font_size, self._font_size * 5 / 4
        width = round(max(map(self._font.getlength, lines))) + font_size
        image = Image.new("RGB", (width, round(len(lines) * line_height + font_size / 4)))
        for index, line in enumerate(lines):
            center = (width / 2, font_size / 8 + (index + 0.5) * line_height)
            ImageDraw.Draw(image).text(center, line, "white", self._font, anchor="mm")
        image.thumbnail((self._size[0], image.height))
        return np.asarray(image.convert("RGBA"))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
