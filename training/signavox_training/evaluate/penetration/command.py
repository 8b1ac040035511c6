"""`signavox-train evaluate penetration`: a sweep of random sign pairs on the avatar's mesh."""

import json
from typing import Annotated, Literal

import typer

from signavox.cli.common import LexiconOption
from signavox_starter import BUNDLE_DIR

MAX_DEPTH_CENTIMETERS = 1.0
_LISTED_PAIR_COUNT = 5


def evaluate_penetration(
    pair_count: Annotated[int, typer.Option("--pairs", min=1, help="Random sign pairs.")] = 5000,
    seed: Annotated[int, typer.Option(min=0, help="Selects the pairs and their motion.")] = 0,
    transition: Annotated[
        Literal["braid", "interpolate"] | None, typer.Option(help="Default: each in turn.")
    ] = None,
    fps: Annotated[float, typer.Option(help="Above 25, also tests interpolated poses.")] = 25,
    dominant_hand: Literal["right", "left"] = "right",
    lexicon: LexiconOption = None,
) -> None:
    """Measure how deep hands and forearms enter the body. Exits with 1 if any exceeds 1 cm."""
    import numpy as np

    from signavox.compose.composer import ComposeOptions
    from signavox.models.bundle import Bundle
    from signavox.translate import Translator, Utterance
    from signavox_training.evaluate.penetration.mesh_depth import measure_penetration

    translator = Translator(lexicon or (), braid_bundle=Bundle.from_directory(BUNDLE_DIR))
    glosses = sorted(translator.lexicon.entries)
    pairs = np.random.default_rng(seed).choice(glosses, (pair_count, 2)).tolist()
    has_failure = False
    for method in (transition,) if transition else ("braid", "interpolate"):
        results = []
        for index, pair in enumerate(pairs):
            options = ComposeOptions(1, fps, dominant_hand, method, seed + index)
            clip, _ = translator.synthesize_clip(Utterance(glosses=pair), options)
            meters, frame, parts = measure_penetration(clip)
            description = f"{' '.join(pair)}, seed {options.seed}, frame {frame}: {parts}"
            results.append((100 * meters, description))
        results.sort(reverse=True)
        failure_count = sum(depth > MAX_DEPTH_CENTIMETERS for depth, _ in results)
        has_failure |= failure_count > 0
        report = {
            "transition": method,
            "pairs": pair_count,
            "pairs deeper than 1 cm": failure_count,
            "deepest": [f"{d:.2f} cm: {text}" for d, text in results[:_LISTED_PAIR_COUNT] if d],
        }
        typer.echo(json.dumps(report, indent=2))
    raise typer.Exit(int(has_failure))
