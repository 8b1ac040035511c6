"""`signavox-train durations` and `signavox-train braid`."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from signavox.cli.common import LexiconOption
from signavox.licenses import UNSTATED_LICENSE, join_licenses
from signavox_starter import LEXICON_DIR
from signavox_training.command_options import (
    DEFAULT_FIT_CACHE_DIRECTORY,
    FitCacheOption,
    HoldOutOption,
    IndexesArgument,
    PresetOption,
    RunDirectoryOption,
    TempoOption,
)

_ProvenanceOption = Annotated[str, typer.Option(help="Recorded in the bundle's provenance.")]


def _make_command(summary: str, include_denoiser: bool) -> Callable[..., None]:
    def run_training(
        indexes: IndexesArgument,
        hold_out: HoldOutOption = None,
        preset: PresetOption = "starter",
        lexicon: LexiconOption = None,
        run: RunDirectoryOption = Path("runs/braid"),
        fits: FitCacheOption = DEFAULT_FIT_CACHE_DIRECTORY,
        data: _ProvenanceOption = "The trainer's own signing.",
        licence: _ProvenanceOption = UNSTATED_LICENSE,
        validation: Annotated[
            list[Path] | None,
            typer.Option(help="Index that selects checkpoints. Default: every eighth row."),
        ] = None,
        signs_per_second: TempoOption = None,
    ) -> None:
        from signavox.lexicon.lexicon import Lexicon
        from signavox.models.bundle import Provenance
        from signavox_training.data.licenses import list_added_sign_licenses
        from signavox_training.fit.distributed import run_on_main_process_first
        from signavox_training.presets import load_braid_preset
        from signavox_training.tasks.braid.recordings import load_continuous_recordings
        from signavox_training.tasks.braid.trainer import train_braid

        config, signers = load_braid_preset(preset), hold_out or []
        sign_lexicon = Lexicon.from_directories([LEXICON_DIR, *(lexicon or [])])
        load_recordings = partial(
            load_continuous_recordings, fit_cache_directory=fits, signs_per_second=signs_per_second
        )
        with run_on_main_process_first():
            recordings = load_recordings(indexes, signers, "all" if validation else "train")
            if validation:
                held_out = load_recordings(validation, [], "all")
            else:
                held_out = load_recordings(indexes, signers, "validation", required=False)
        command_line = shlex.join(["signavox-train", *sys.argv[1:]])
        license_text = join_licenses([licence, *list_added_sign_licenses(sign_lexicon, licence)])
        provenance = Provenance(command=command_line, data=data, licence=license_text)
        train_braid(recordings, sign_lexicon, config, provenance, run, include_denoiser, held_out)

    run_training.__doc__ = f"{summary} Rerun the command to resume."
    return run_training


train_durations_command = _make_command(
    "Train BRAID's duration predictors.", include_denoiser=False
)
train_braid_command = _make_command(
    "Train BRAID's duration predictors, if untrained, then its denoiser.", include_denoiser=True
)
