"""`evaluate conversations` and `evaluate generation`, on the starter."""

import json

import numpy as np
from typer.testing import CliRunner

from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox_training.cli import app
from support import compose_frames


def run_evaluation(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def test_each_line_is_a_conversation_with_its_own_memory(tmp_path):
    path = tmp_path / "turns.txt"
    path.write_text("My name is Ana. | What is my name? |\n\nWhat is my name?\n")
    first, second = map(json.loads, run_evaluation("conversations", path))
    assert ["Ana" in turn["english"] for turn in first + second] == [True, True, False]


def test_each_recording_of_an_index_is_a_turn(translator, tmp_path):
    np.save(tmp_path / "a.npy", project(compose_frames(translator, "THANK-YOU"), WIDE_CAMERA))
    size = f"{round(720 * WIDE_CAMERA.aspect)},720"
    (tmp_path / "index.csv").write_text(f"file,fps,width,height,gloss\na.npy,25,{size},thanks\n")
    ((turn,),) = map(json.loads, run_evaluation("conversations", tmp_path / "index.csv"))
    assert (turn["turn"], turn["recognized"], turn["understood"]) == ("thanks", "THANK-YOU", True)


def test_generated_transitions_are_nearer_to_braid_than_the_draft(tmp_path):
    path = tmp_path / "texts.txt"
    path.write_text("My brother bought a green boat.\nThe teacher forgot her book at home.\n")
    metrics = dict(line.rsplit(": ", 1) for line in run_evaluation("generation", path))
    generated_error = float(metrics["fingertip error between signs, generated, mm"])
    assert 0 < generated_error < float(metrics["the same, draft, mm"])
