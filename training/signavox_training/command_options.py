"""Arguments and options shared by several `signavox-train` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

PresetOption = Annotated[str, Option(help="A preset name, such as starter or paper, or TOML file.")]
RunDirectoryOption = Annotated[Path, Option(help="Checkpoint directory. An existing run resumes.")]
IndexesArgument = Annotated[
    list[Path], Argument(help="CSV indexes of continuous signing: see docs/training.md#braid.")
]
TempoOption = Annotated[
    float | None,
    Option(min=0.5, max=5, help="Mean tempo to give force-aligned recordings. Default: their own."),
]
HoldOutOption = Annotated[
    list[str] | None, Option("--hold-out", help="A signer reserved for testing. Repeatable.")
]
FitCacheOption = Annotated[Path, Option(help="Cache directory for motion fitted to landmarks.")]

DEFAULT_FIT_CACHE_DIRECTORY = Path("runs/fits")
