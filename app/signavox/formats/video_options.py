"""Options of rendered video. This module imports no renderer or codec, for fast CLI startup."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from signavox.avatar.mesh import PosableMesh

VideoFormat = Literal["mp4", "webm", "mov", "gif"]
Framing = Literal["signing", "close", "full"]
CaptionMode = Literal["none", "english", "gloss"]
OverlayPosition = Literal["bottom-right", "bottom-left", "top-right", "top-left"]
# Receives the seconds of video written, and their expected total. It may raise to cancel.
type ProgressCallback = Callable[[float, float], None]


@dataclass(frozen=True)
class VideoOptions:
    """The defaults of `size` and `background` depend on the format."""

    size: tuple[int, int] | None = None
    background: str | None = None  # "transparent", or a CSS color
    framing: Framing = "signing"
    captions: CaptionMode = "gloss"
    font: Path | None = None
    mesh: PosableMesh | None = None
    thread_count: int | None = None  # of rendering and of encoding; by default, one per core
    on_progress: ProgressCallback | None = None

    def report_progress(self, written_seconds: float, total_seconds: float) -> None:
        if self.on_progress:
            self.on_progress(written_seconds, total_seconds)
