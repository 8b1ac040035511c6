"""The `signavox-train evaluate conversations` and `evaluate generation` commands."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, echo

from signavox.cli.common import LexiconOption
from signavox_starter import BUNDLE_DIR

_BundleOption = Annotated[
    Path, Option(help="Model bundle. Default: the starter.", show_default=False)
]


def evaluate_conversations(
    file: Annotated[
        Path,
        Argument(
            help="One conversation a line, with | between its turns. "
            "Or a .csv index of continuous signing, whose recordings are each one turn."
        ),
    ],
    bundle: _BundleOption = BUNDLE_DIR,
    lexicon: LexiconOption = None,
    turn_input: Annotated[
        Literal["motion", "text"], Option("--input", help="How English turns are sent.")
    ] = "motion",
    clips: Annotated[
        list[Path] | None,
        Option(help="Index of isolated signs. Turns are then glosses, sent as joined recordings."),
    ] = None,
) -> None:
    """Send conversations to a local server, and print each transcript as a line of JSON."""
    from signavox_training.evaluate.local_server import create_translator, serve_bundle
    from signavox_training.evaluate.recognition.clips import load_sentence_clips, load_sign_clips
    from signavox_training.evaluate.responses.conversations import ConversationRunner, TurnInput

    signs = create_translator(lexicon).lexicon
    recordings = [clip for index in clips or () for clip in load_sign_clips(index, signs)]
    with serve_bundle(bundle, lexicon) as client:
        runner = ConversationRunner(
            client, TurnInput.CLIPS if clips else TurnInput(turn_input), recordings
        )
        if file.suffix.lower() == ".csv":
            for clip in load_sentence_clips(file):
                echo(json.dumps([runner.run_recording(clip)]))
        else:
            for line in _read_lines(file):
                echo(json.dumps(list(runner.run_conversation(line))))


def evaluate_generation(
    file: Annotated[
        Path, Argument(help="English texts that the model was not trained on, one a line.")
    ],
    bundle: _BundleOption = BUNDLE_DIR,
) -> None:
    """Compare the generated transitions, and their drafts, with those that BRAID composes."""
    from signavox.models.bundle import Bundle
    from signavox.translate import Translator
    from signavox_training.evaluate.local_server import serve_bundle
    from signavox_training.evaluate.responses.departures import compute_departure_metrics

    model = Bundle.from_directory(bundle)
    if not (model.manifest.braid and model.manifest.signavox.dialogue):
        raise BadParameter("expected a bundle with BRAID and planning", param_hint="--bundle")
    translator = Translator(braid_bundle=model)
    utterances = (translator.gloss_text(line).sentences for line in _read_lines(file))
    with serve_bundle(bundle) as client:
        for name, value in compute_departure_metrics(
            client, translator.composer, utterances
        ).items():
            echo(f"{name}: {value:.4g}")


def _read_lines(path: Path) -> list[str]:
    return list(filter(str.strip, path.read_text("utf-8-sig").splitlines()))
