"""Formats measurements as a Markdown table and a bar chart, and writes both to the docs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from PIL import Image, ImageDraw, ImageFont

_PAGE_PATH = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_CHART_FILE = "speed.png"
_GENERATED_SECTION = re.compile(r"(?<=<!-- speed.py -->\n).*(?=<!-- end -->)", re.DOTALL)
_IMAGE_WIDTH, _ROW_HEIGHT, _BAR_LEFT, _MAX_BAR_WIDTH = 1440, 92, 780, 520
_SIGNAVOX_COLOR, _BASELINE_COLOR, _TEXT_COLOR = "#1f77b4", "#b5b5b5", "#222222"


@dataclass(frozen=True)
class Measurement:
    label: str
    unit: Literal["ms", "streams"]
    value: float
    baseline_name: str = ""
    baseline_value: float | None = None
    roofline_bounds: Sequence[float] = ()  # the compute bound, then the memory bound

    def compute_speedup(self, other: float) -> float:
        dividend, divisor = (other, self.value) if self.unit == "ms" else (self.value, other)
        return dividend / divisor if divisor else float("nan")

    def format_value(self, value: float) -> str:
        return f"{value:.1f} ms" if self.unit == "ms" else f"{value:,.0f}"

    def format_row(self) -> str:
        cells = [self.label, self.format_value(self.value), "", "", "", ""]
        if self.baseline_value is not None:
            cells[2] = f"{self.baseline_name}: {self.format_value(self.baseline_value)}"
            cells[3] = f"{self.compute_speedup(self.baseline_value):.1f}x"
        for index, bound in enumerate(self.roofline_bounds, 4):
            cells[index] = f"{self.format_value(bound)} ({self.compute_speedup(bound):.0%})"
        return f"| {' | '.join(cells)} |".replace("  ", " ")


def format_table(measurements: Sequence[Measurement]) -> str:
    header = "| measure | SignaVox | against | ratio | arithmetic limit | memory limit |"
    return "\n".join([header, "|---" * 6 + "|", *map(Measurement.format_row, measurements)])


def _render_chart(measurements: Sequence[Measurement]) -> Image.Image:
    """Render an independently scaled pair of bars for each measurement that has a baseline."""
    rows = [(row, row.baseline_value) for row in measurements if row.baseline_value is not None]
    image = Image.new("RGB", (_IMAGE_WIDTH, _ROW_HEIGHT * len(rows) + 20), "white")
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(22)
    for index, (row, baseline) in enumerate(rows):
        top, direction = 20 + index * _ROW_HEIGHT, "shorter" if row.unit == "ms" else "longer"
        canvas.text((20, top + 15), row.label.replace("`", ""), _TEXT_COLOR, font, "lm")
        caption = f"{row.compute_speedup(baseline):.1f}x; {direction} is better"
        canvas.text((20, top + 49), caption, _SIGNAVOX_COLOR, font, "lm")
        for y, value, name, color in (
            (top, row.value, "SignaVox", _SIGNAVOX_COLOR),
            (top + 34, baseline, row.baseline_name, _BASELINE_COLOR),
        ):
            right = _BAR_LEFT + _MAX_BAR_WIDTH * value / (max(row.value, baseline) or 1)
            canvas.rectangle((_BAR_LEFT, y, right, y + 30), color)
            canvas.text((_BAR_LEFT - 10, y + 15), name.split(",")[0], _TEXT_COLOR, font, "rm")
            canvas.text((right + 10, y + 15), row.format_value(value), _TEXT_COLOR, font, "lm")
    return image


def write_report(text: str, measurements: Sequence[Measurement], page: Path = _PAGE_PATH) -> None:
    """Replace the generated section of `page` with `text` and a chart of `measurements`."""
    _render_chart(measurements).save(page.with_name(_CHART_FILE), optimize=True)
    text += f"\n\n![Each figure beside its baseline]({_CHART_FILE})\n"
    page.write_text(_GENERATED_SECTION.sub(lambda _: text, page.read_text("utf-8")), "utf-8")
