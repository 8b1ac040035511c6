"""The `signavox-train` command."""

import logging
import os
import sys

import typer

from signavox.cli.common import create_cli_app, run_cli_app
from signavox_training import model_commands
from signavox_training.braid_commands import train_braid_command, train_durations_command
from signavox_training.data.recordings.command import import_recordings
from signavox_training.data_commands import build_dialogue_corpus, synthesize_signs
from signavox_training.evaluate.braid.command import evaluate_braid
from signavox_training.evaluate.commands import (
    evaluate_landmark_fit,
    evaluate_sentences,
    evaluate_signers,
    evaluate_spelling,
)
from signavox_training.evaluate.gloss.commands import evaluate_coverage, evaluate_gloss
from signavox_training.evaluate.gloss.english_commands import evaluate_english, evaluate_round_trip
from signavox_training.evaluate.lexicon.command import evaluate_lexicon
from signavox_training.evaluate.penetration.command import evaluate_penetration
from signavox_training.evaluate.responses.commands import (
    evaluate_ablations,
    evaluate_corpus,
    train_evaluation_encoders,
)
from signavox_training.evaluate.responses.dialogue_commands import (
    evaluate_conversations,
    evaluate_generation,
)
from signavox_training.lexicon_check.command import check_signs
from signavox_training.lexicon_fit.command import fit_signs
from signavox_training.lexicon_fit.tuning.command import tune_signs
from signavox_training.recognizer_command import train_recognizer_command

app = create_cli_app("Build lexicons and bundles for SignaVox.")
app.command("import")(import_recordings)
app.command("synthesise")(synthesize_signs)
app.command("dialogues")(build_dialogue_corpus)
app.command("durations")(train_durations_command)
app.command("braid")(train_braid_command)
app.command("signavox")(model_commands.train_model)
app.command("recognizer")(train_recognizer_command)
app.command("export")(model_commands.export_bundle)
app.command("encoders")(train_evaluation_encoders)
app.command()(check_signs)
app.command()(fit_signs)
app.command()(tune_signs)
app.command("all")(model_commands.run_pipeline)

evaluate_app = typer.Typer(help="Evaluate a bundle's responses, or the named component.")
evaluate_app.callback(invoke_without_command=True)(model_commands.evaluate_responses)
evaluate_app.command("conversations")(evaluate_conversations)
evaluate_app.command("generation")(evaluate_generation)
evaluate_app.command("signers")(evaluate_signers)
evaluate_app.command("sentences")(evaluate_sentences)
evaluate_app.command("spelling")(evaluate_spelling)
evaluate_app.command("corpus")(evaluate_corpus)
evaluate_app.command("ablations")(evaluate_ablations)
evaluate_app.command("gloss")(evaluate_gloss)
evaluate_app.command("round-trip")(evaluate_round_trip)
evaluate_app.command("english")(evaluate_english)
evaluate_app.command("coverage")(evaluate_coverage)
evaluate_app.command("lexicon")(evaluate_lexicon)
evaluate_app.command("fit")(evaluate_landmark_fit)
evaluate_app.command("braid")(evaluate_braid)
evaluate_app.command("penetration")(evaluate_penetration)
app.add_typer(evaluate_app, name="evaluate")


def main() -> None:
    # By default oneDNN caches a kernel for every batch shape, which uses gigabytes of memory.
    for name in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("signavox_training").setLevel(logging.INFO)
    try:
        run_cli_app(app)
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}. This command needs the train extra: pip install '.[train]'")
