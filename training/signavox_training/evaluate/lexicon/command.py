"""The `signavox-train evaluate lexicon` command."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from signavox.cli.common import LexiconOption
from signavox_starter import LEXICON_DIR


def evaluate_lexicon(
    judge: Annotated[
        list[Path], Option(help="Index of signers that no entry was fitted to. Repeatable.")
    ],
    real: Annotated[list[Path], Option(help="Index of other signers, to compare. Repeatable.")],
    lexicon: LexiconOption = None,
    baseline: Annotated[
        Path | None, Option(help="A complete lexicon directory, to compare on shared labels.")
    ] = None,
    steps: Annotated[int, Option(min=10, help="Training steps of the judge.")] = 3000,
    seed: Annotated[int, Option(min=0, help="Of the judge's training.")] = 0,
) -> None:
    """Train a classifier on real signers, and print its accuracy on written signs as JSON."""
    from signavox.lexicon.lexicon import Lexicon
    from signavox_training.evaluate.lexicon.legibility import LegibilityBenchmark
    from signavox_training.tasks.recognition.recorded_clips import list_recordings

    current = Lexicon.from_directories([LEXICON_DIR, *(lexicon or [])])
    previous = Lexicon.from_directories([baseline]) if baseline else None
    benchmark = LegibilityBenchmark.from_recordings(
        list_recordings(judge), list_recordings(real), steps, seed
    )
    labels = benchmark.list_labels(current)
    report = {
        "classes": len(benchmark.class_ids),
        "lexicon": benchmark.measure_lexicon(current, labels),
    }
    if previous:
        shared_labels = sorted(set(labels) & set(benchmark.list_labels(previous)))
        report["baseline"] = benchmark.measure_lexicon(previous, shared_labels)
        report["lexicon_on_baseline_labels"] = benchmark.measure_lexicon(current, shared_labels)
    echo(json.dumps(report, indent=2))
