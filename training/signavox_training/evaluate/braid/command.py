"""`signavox-train evaluate braid`: compares composed signing with reference recordings."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from signavox.cli.common import LexiconOption
from signavox.errors import SignavoxError
from signavox_starter import BUNDLE_DIR, LEXICON_DIR
from signavox_training.command_options import (
    DEFAULT_FIT_CACHE_DIRECTORY,
    FitCacheOption,
    HoldOutOption,
    TempoOption,
)


def evaluate_braid(
    index: Annotated[
        Path | None, typer.Argument(help="CSV index, as for `braid`. Omit to evaluate only signs.")
    ] = None,
    hold_out: HoldOutOption = None,
    part: Literal["test", "validation", "all"] = "test",
    bundle: Path = BUNDLE_DIR,
    lexicon: LexiconOption = None,
    fits: FitCacheOption = DEFAULT_FIT_CACHE_DIRECTORY,
    signs: Annotated[int, typer.Option(min=0, help="Number of lexicon entries to test.")] = 400,
    pairs: Annotated[bool, typer.Option(help="Evaluate gloss pairs as well as sentences.")] = True,
    perturbation: Annotated[
        float, typer.Option(min=0, help="Augmentation strength of derived clips; 1 in training.")
    ] = 1,
    smplx: Annotated[Path | None, typer.Option(help="SMPLX_NEUTRAL.npz, for MPVPE.")] = None,
    write_inputs: Annotated[
        Path | None, typer.Option(help="Directory to write input clips to, for another system.")
    ] = None,
    outputs: Annotated[
        list[Path] | None, typer.Option(help="Another system's output directory. Repeatable.")
    ] = None,
    signs_per_second: TempoOption = None,
    clips: Annotated[
        Literal["lexicon", "reference"],
        typer.Option(help="Source of a glossed recording's input clips: a lexicon, or itself."),
    ] = "lexicon",
) -> None:
    """Evaluate BRAID, its baselines and its ablations, and print the metrics as JSON."""
    from signavox.compose.braid.pipeline import BraidPipeline
    from signavox.lexicon.layers import load_layers
    from signavox.lexicon.lexicon import Lexicon
    from signavox.lexicon.recorded import RecordedEntry
    from signavox.models.bundle import Bundle
    from signavox.recognition.recognizer import load_recognizer
    from signavox_training.evaluate.braid import metrics, sign_preservation
    from signavox_training.evaluate.motion_errors import SkinnedMesh
    from signavox_training.tasks.braid.dataset import sample_examples
    from signavox_training.tasks.braid.recordings import load_continuous_recordings

    loaded_bundle = Bundle.from_directory(bundle)
    if (braid := BraidPipeline.from_bundle(loaded_bundle)) is None:
        raise SignavoxError("invalid_bundle", f"The bundle {bundle} has no BRAID model.")
    if (write_inputs or outputs) and not index:
        raise SignavoxError("invalid_option", "--write-inputs and --outputs require INDEX.")
    directories = [LEXICON_DIR, *(lexicon or [])]
    layers = load_layers(directories)
    sign_lexicon = Lexicon(layers, directories)
    report: dict[str, object] = {}
    if index:
        mesh = SkinnedMesh.from_smplx(smplx) if smplx else SkinnedMesh.from_avatar()
        recordings = load_continuous_recordings(
            [index], hold_out or [], part, fits, signs_per_second=signs_per_second
        )
        clip_lexicon = sign_lexicon if clips == "lexicon" else None
        examples = sample_examples(recordings, clip_lexicon, 1, perturbation)
        if write_inputs:
            metrics.write_input_clips(examples, write_inputs)
        external = {
            str(d): metrics.score_external_outputs(examples, d, mesh) for d in outputs or []
        }
        report = {
            "unit": "mm",
            "mesh": mesh.name,
            "sentence count": len(examples),
            "pair count": sum(len(example.plan.transition_lengths) for example in examples),
            "sentences": metrics.evaluate_systems(braid, examples, False, mesh) | external,
            "pairs": metrics.evaluate_systems(braid, examples, True, mesh) if pairs else {},
        }
    if signs:
        recognizer = load_recognizer(loaded_bundle, sign_lexicon, commercial_use=False)
        # A random sample would be mostly synthesized signs, so recorded ones are evaluated alone.
        if recorded := {g: e for g, e in layers.entries.items() if isinstance(e, RecordedEntry)}:
            sign_lexicon = Lexicon(replace(layers, entries={**recorded}))
        report["signs"] = sign_preservation.measure_sign_preservation(braid, sign_lexicon, signs)
        report["flow"] = sign_preservation.measure_transition_quality(braid, sign_lexicon, signs)
        report["recognizer"] = sign_preservation.measure_recognizer_accuracy(
            braid, sign_lexicon, signs, recognizer
        )
    typer.echo(json.dumps(report, indent=2))
