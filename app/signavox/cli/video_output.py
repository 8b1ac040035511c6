"""The options and the progress display of commands that write video."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Annotated

import typer

from signavox.errors import SignavoxError
from signavox.formats.video_options import CaptionMode, Framing, ProgressCallback, VideoOptions

BackgroundOption = Annotated[
    str | None,
    typer.Option(metavar="COLOR", help="A CSS color, or transparent (default for .webm and .mov)."),
]
FramingOption = Annotated[Framing, typer.Option(help="Hips up, waist up, or the whole body.")]
CaptionsOption = Annotated[CaptionMode, typer.Option(help="The text drawn into a video.")]
FontOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The caption font. Default: DejaVu Sans.")
]

# A log gets a line at this interval, instead of an animated bar.
_LOG_INTERVAL_SECONDS = 10


def check_video_output(path: Path, options: VideoOptions) -> None:
    """Raise the errors that writing `path` would raise, before any slow step."""
    from signavox.formats import video
    from signavox.formats.write import check_output_path

    check_output_path(path, has_mesh=options.mesh is not None)
    if (suffix := path.suffix.lower()) in video.SUFFIXES:
        video.resolve_video_options(suffix, options)
    elif options.background or options.font or options.framing != "signing":
        message = f"{path}: --background, --framing and --font apply only to video, not {suffix}."
        raise SignavoxError("invalid_option", message)


@contextmanager
def show_progress(description: str) -> Iterator[ProgressCallback]:
    """Yield a callback that shows progress on standard error."""
    if not sys.stderr.isatty():
        log_time = monotonic()

        def log_progress(completed: float, total: float) -> None:
            nonlocal log_time
            if monotonic() - log_time >= _LOG_INTERVAL_SECONDS:
                typer.echo(f"{description}: {completed / total:.0%}", err=True)
                log_time = monotonic()

        yield log_progress
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
