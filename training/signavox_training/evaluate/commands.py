"""The `signavox-train evaluate` commands for tracking and recognition."""

import json
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from signavox.cli.common import LexiconOption
from signavox_starter import DIALOGUES_DIR

_BundleOption = Annotated[Path | None, Option(help="Model bundle. Default: the starter.")]
_MostOption = Annotated[int | None, Option("--most", min=1, help="Size of a seeded subset.")]


class Measure(StrEnum):
    SIGNS = "signs"
    REPLIES = "replies"
    JOINED = "joined"
    CAMERAS = "cameras"
    TURNS = "turns"


_DEFAULT_MEASURES = (Measure.SIGNS, Measure.REPLIES, Measure.JOINED)


def evaluate_landmark_fit(
    index: Annotated[Path, Argument(help="CSV: file, fps, width, height and optional gloss.")],
    motion: Annotated[
        Path | None, Option(help="Index of SMPL-X signs, as additional templates and refit input.")
    ] = None,
    asl_lex: Annotated[
        Path | None, Option(help="ASL-LEX table, for handshape and location agreement.")
    ] = None,
    clips: Annotated[
        int, Option(min=1, help="Number of clips to sample, besides those with a template.")
    ] = 300,
) -> None:
    """Measure the accuracy, jitter and speed of the SMPL-X fit to landmarks, and print JSON."""
    from signavox_training.evaluate.tracking.metrics import compute_tracking_metrics

    echo(json.dumps(compute_tracking_metrics(index, motion, asl_lex, clips), indent=2))


def evaluate_signers(
    index: Annotated[Path, Argument(help="CSV of isolated signs, in the format of `import`.")],
    bundle: _BundleOption = None,
    dialogues: Annotated[Path, Option(help="The bundle's training dialogues.")] = DIALOGUES_DIR,
    lexicon: LexiconOption = None,
    measures: Annotated[
        list[Measure] | None,
        Option("--measure", help="Repeatable. Default: signs, replies and joined."),
    ] = None,
    skip_variants: Annotated[
        bool,
        Option("--skip-variants", help="Omit signs with a numbered label or lexicon variant."),
    ] = False,
    max_clips: _MostOption = None,
) -> None:
    """Send recordings of lexicon signs to a local server, and score recognition and responses."""
    from signavox.dialogue.spec import DialogueSpec
    from signavox.errors import SignavoxError
    from signavox_training.evaluate.local_server import create_translator, serve_bundle
    from signavox_training.evaluate.recognition.clips import load_sign_clips
    from signavox_training.evaluate.recognition.replies import (
        MAX_PROMPT_WORDS,
        compute_reply_metrics,
    )
    from signavox_training.evaluate.recognition.signs import SignEvaluator
    from signavox_training.evaluate.recognition.turn_detection import compute_turn_metrics

    translator = create_translator(lexicon)
    if not (clips := load_sign_clips(index, translator.lexicon, skip_variants, max_clips)):
        raise SignavoxError("invalid_index", f"{index} has no selected clip of a lexicon sign.")
    rule = ", with no numbered variant in the label or the lexicon" if skip_variants else ""
    echo(f"Selected {len(clips)} clips of lexicon signs{rule}.", err=True)
    with serve_bundle(bundle, lexicon) as client:
        evaluator = SignEvaluator(client, clips)
        metric_functions: dict[Measure, Callable[[], dict[str, float]]] = {
            Measure.SIGNS: evaluator.compute_accuracy,
            Measure.REPLIES: lambda: compute_reply_metrics(
                client, clips, DialogueSpec(dialogues, translator, max_say_words=MAX_PROMPT_WORDS)
            ),
            Measure.JOINED: evaluator.compute_joined_error_rate,
            Measure.CAMERAS: evaluator.compute_camera_retention,
            Measure.TURNS: lambda: compute_turn_metrics(client, clips),
        }
        for measure in measures or _DEFAULT_MEASURES:
            _print_percentages(metric_functions[measure]())


def evaluate_sentences(
    index: Annotated[Path, Argument(help="CSV as for `import`, with a sentence in each gloss.")],
    bundle: _BundleOption = None,
    lexicon: LexiconOption = None,
    max_clips: _MostOption = None,
) -> None:
    """Send recordings of continuous signing to a local server, and print the word error rate."""
    from signavox_training.evaluate.local_server import create_translator, serve_bundle
    from signavox_training.evaluate.recognition.clips import load_sentence_clips
    from signavox_training.evaluate.recognition.sentences import compute_sentence_metrics

    clips, translator = load_sentence_clips(index, max_clips), create_translator(lexicon)
    with serve_bundle(bundle, lexicon) as client:
        _print_percentages(compute_sentence_metrics(client, clips, translator.lexicon))


def evaluate_spelling(
    bundle: _BundleOption = None,
    lexicon: LexiconOption = None,
    max_cases: _MostOption = None,
    seed: Annotated[int, Option(min=0, help="Selects the cases and the noise.")] = 0,
    verbose: Annotated[bool, Option("--verbose", help="Print each failure.")] = False,
) -> None:
    """Compose 200 names and numbers, add tracking noise, and score their recognition."""
    from signavox_training.evaluate.local_server import serve_bundle
    from signavox_training.evaluate.recognition import spelling
    from signavox_training.evaluate.recognition.clips import sample_items

    cases = sample_items(spelling.make_spelling_cases(seed), max_cases)
    with serve_bundle(bundle, lexicon) as client:
        metrics, failures = spelling.compute_spelling_metrics(client, cases, seed)
    for failure in failures if verbose else ():
        echo(failure)
    _print_percentages(metrics)


def _print_percentages(metrics: dict[str, float]) -> None:
    for name, value in metrics.items():
        echo(f"{name}: {value:.1%}")
