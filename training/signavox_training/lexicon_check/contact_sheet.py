"""Contact sheets of hand skeletons over a frontal outline of the head and shoulders."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from signavox.errors import SignavoxError
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.landmark_track import LandmarkTrack
from signavox_training.lexicon_check.notation_terms import compute_hand_directions

_CELL_PIXELS, _LABEL_PIXELS, _GUTTER_PIXELS = 160, 18, 14
_COLUMN_COUNT, _ROW_COUNT = 2, 8
_DIGIT_COLORS = ("#d62728", "#1f5fd6", "#1a9641", "#e08a00", "#9b30c9")  # thumb first
_PALM_COLOR, _BACK_COLOR = "#ffe2b8", "#9a9a9a"
_BACKGROUND_COLORS = {"written": "#eef4ff", "recorded": "white"}


@dataclass(frozen=True)
class FrameStrip:
    """One sign. `views` maps "written" and "recorded" to a track and the time steps to render."""

    label: str
    views: Mapping[str, tuple[LandmarkTrack, Sequence[int]]]


def save_contact_sheets(strips: Sequence[FrameStrip], path: Path) -> list[Path]:
    """Write 16 strips per image, named after the stem of `path` and numbered from 1."""
    paths: list[Path] = []
    for images in batched(map(_render_strip, strips), _COLUMN_COUNT * _ROW_COUNT, strict=False):
        width, height = max(image.width for image in images) + _GUTTER_PIXELS, images[0].height
        row_count = math.ceil(len(images) / _COLUMN_COUNT)
        size = min(len(images), _COLUMN_COUNT) * width, row_count * height
        sheet = Image.new("RGB", size, "white")
        for index, image in enumerate(images):
            sheet.paste(image, (index % _COLUMN_COUNT * width, index // _COLUMN_COUNT * height))
        paths.append(path.with_name(f"{path.stem}-{len(paths) + 1}.png"))
        try:
            sheet.save(paths[-1], compress_level=1)
        except OSError as error:
            raise SignavoxError("invalid_output", f"Cannot write {paths[-1]}: {error}") from error
    return paths


def _render_strip(strip: FrameStrip) -> Image.Image:
    cells = [(kind, track, step) for kind, (track, steps) in strip.views.items() for step in steps]
    # All cells use one viewport: the bounding box of the raised hands and the chin.
    hands = [track.points[step, track.raised[step], :, :2] for _, track, step in cells]
    points = np.concatenate([np.concatenate(hands).reshape(-1, 2), [(0.0, 0.22)]])
    low, high = points.min(axis=0), points.max(axis=0)
    extent = max(float((high - low).max()) + 0.04, 0.34)
    image = Image.new("RGB", (len(cells) * _CELL_PIXELS, _CELL_PIXELS + _LABEL_PIXELS), "white")
    ImageDraw.Draw(image).text((2, 1), strip.label, fill="black", font_size=14)
    for index, (kind, track, step) in enumerate(cells):
        cell = _render_cell(track, step, (low + high) / 2, extent, _BACKGROUND_COLORS[kind])
        image.paste(cell, (index * _CELL_PIXELS, _LABEL_PIXELS))
    return image


def _render_cell(
    track: LandmarkTrack, step: int, center: FloatArray, extent: float, background: str
) -> Image.Image:
    size = 2 * _CELL_PIXELS  # 2x supersampling
    cell = Image.new("RGB", (size, size), background)
    canvas = ImageDraw.Draw(cell)

    def to_pixels(points: FloatArray | list[tuple[float, float]]) -> list[float]:
        pixels = ((np.asarray(points)[:, :2] - center) * [1, -1] / extent + 0.5) * size
        return [float(value) for value in pixels.ravel()]

    canvas.rectangle((0, 0, size - 1, size - 1), outline="#bbb", width=2)
    canvas.ellipse(to_pixels([(-0.078, 0.423), (0.078, 0.2)]), outline="#aaa", width=3)
    for x, y in ((-0.032, 0.311), (0.032, 0.311), (0.0, 0.244)):
        canvas.line(to_pixels([(x - 0.015, y), (x + 0.015, y)]), fill="#aaa", width=3)
    torso = [(0.17, -0.3), (0.18, 0.09), (0.05, 0.15)]
    canvas.line(to_pixels([*torso, *((-x, y) for x, y in torso[::-1])]), fill="#aaa", width=3)
    for side in (side for side in Side if track.raised[step, side]):
        hand, palm_path = track.points[step, side], track.palm_centers[track.raised[:, side], side]
        canvas.line(to_pixels(palm_path), fill="#7fd4d4", width=3)
        color = _PALM_COLOR if compute_hand_directions(hand, side)[1][2] > 0 else _BACK_COLOR
        canvas.polygon(to_pixels(hand[[0, 1, 5, 9, 13, 17]]), fill=color, outline="black")
        for digit in np.argsort(hand[4::4, 2]):
            line = to_pixels(hand[1 + 4 * digit : 5 + 4 * digit])
            canvas.line(line, fill=_DIGIT_COLORS[digit], width=5 + 2 * side)
            canvas.circle((line[-2], line[-1]), 5, fill=_DIGIT_COLORS[digit])
    return cell.reduce(2)
