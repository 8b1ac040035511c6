"""`signavox-train recognizer`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from signavox.cli.common import LexiconOption
from signavox.licenses import UNSTATED_LICENSE, allows_commercial_use, join_licenses
from signavox_starter import BUNDLE_DIR, LEXICON_DIR
from signavox_training.command_options import RunDirectoryOption


def train_recognizer_command(
    output: Annotated[Path, Option("--output", "-o", help="A new or existing bundle directory.")],
    indexes: Annotated[
        list[Path] | None, Argument(help="CSV indexes of signs or glossed sentences.")
    ] = None,
    from_scratch: Annotated[bool, Option(help="Start from random weights.")] = False,
    commercial_use: Annotated[
        bool, Option(help="Train the commercial-use recognizer. Your data must allow that.")
    ] = False,
    validation: Annotated[
        list[Path] | None, Option(help="Selects and calibrates the weights. Repeatable.")
    ] = None,
    letters: Annotated[Path | None, Option(help="An .npz of still fingerspelled letters.")] = None,
    lexicon: LexiconOption = None,
    preset: Annotated[str | None, Option(help="starter, fine-tune or a TOML file.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Overrides the preset.")] = None,
    run: RunDirectoryOption = Path("runs/recognizer"),
    data: Annotated[str, Option(help="Recorded in the provenance.")] = "The trainer's recordings.",
    licence: Annotated[str, Option(help="Of the recordings.")] = UNSTATED_LICENSE,
) -> None:
    """Fine-tune the starter's recognizer on labelled recordings. Rerun the command to resume."""
    if not indexes and not from_scratch:
        raise BadParameter("fine-tuning needs at least one index of recordings")

    from signavox.lexicon.lexicon import Lexicon
    from signavox.models.bundle import Bundle, Provenance
    from signavox.recognition.recognizer import select_recognizer
    from signavox_training.data.licenses import list_added_sign_licenses
    from signavox_training.presets.recognizer import load_recognizer_preset
    from signavox_training.tasks.recognition.dataset import DataSources
    from signavox_training.tasks.recognition.run import train_recognizer_bundle

    base = None if from_scratch else select_recognizer(BUNDLE_DIR, commercial_use)
    if base:
        data = f"{data} Fine-tuned from a recognizer trained on: {base[1].provenance.data}"
    # The starter's BRAID is non-commercial, and so is a model trained on its output.
    braid = None if commercial_use else Bundle.from_directory(BUNDLE_DIR).manifest.braid
    signs = Lexicon.from_directories([LEXICON_DIR, *(lexicon or [])])
    licenses = [
        licence,
        *([base[1].provenance.licence] if base else []),
        *([braid.provenance.licence] if braid else []),
        *list_added_sign_licenses(signs, licence),
    ]
    if commercial_use and allows_commercial_use(join_licenses(licenses)) is False:
        message = f"the data's license is non-commercial: {join_licenses(licenses)}"
        raise BadParameter(message, param_hint="--commercial-use")
    command = shlex.join(["signavox-train", *sys.argv[1:]])
    sources = DataSources(
        tuple(indexes or ()),
        tuple(validation or ()),
        letters,
        tuple(lexicon or ()),
        BUNDLE_DIR if braid else None,
    )
    config = load_recognizer_preset(preset or ("fine-tune" if base else "starter"), steps)
    provenance = Provenance(command=command, data=data, licence=join_licenses(licenses))
    train_recognizer_bundle(sources, config, base, provenance, commercial_use, run, output)
