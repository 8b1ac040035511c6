"""The Python code blocks and names in release 0.2.0's docs still work.

`python_0_2_0/` has verbatim copies, with a `.txt` suffix so that formatters skip them.
tests/client/test_documented_examples.py runs the two client examples.
"""

import pkgutil
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from signavox.client import Client
from signavox.formats.read import read_recording
from signavox.formats.write import write_motion
from signavox_training.cli import app

EXAMPLES_DIRECTORY = Path(__file__).parent / "python_0_2_0"
DOCUMENTED_NAMES = {
    "signavox.avatar.render": "draw draw_clip",
    "signavox.client": "Client AsyncClient SignavoxError TryAgain",
    "signavox.client.Client": "gloss compose compose_file converse",
    "signavox.client.AsyncClient": "gloss compose compose_file converse",
    "signavox.client.Conversation": "ask send commit next_reply say cancel update clear reset",
    "signavox.client.AsyncConversation": "ask send commit next_reply say cancel update clear reset",
    "signavox.client.Reply": "clip signs done",
    "signavox.formats.read": "read_motion read_recording",
    "signavox.formats.write": "write_motion encode",
    "signavox.motion": "kinematics landmarks surface",
    "signavox.motion.humanoid": "to_humanoid",
    "signavox.motion.landmarks.layout": "check_landmarks mirror_landmarks hands_seen",
    "signavox_training.evaluate.judge.TemplateRecognizer": "rank read",
    "signavox_training.evaluate.landmark_noise": "refit",
    "signavox_training.fit.loop": "fit step_of",
    "signavox_training.lexicon_check": "calibrate",
}


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def clip(server):
    with Client(server) as client:
        return client.compose("Hello")


def run_example(name, **variables):
    """Run an example with the global `variables`, and return its globals."""
    return runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py.txt"), variables)


def test_avatar_example_renders_an_image():
    run_example("avatar")
    with Image.open("face.png") as image:
        assert image.size == (400, 400)
        assert len(image.getcolors(1 << 24)) > 1000


def test_landmarks_example_round_trips_composed_frames(clip):
    variables = run_example("landmarks", frames=clip.frames)
    assert variables["values"].shape == (len(clip.frames), 258)
    assert variables["frames"].shape == clip.frames.shape
    assert np.abs(variables["frames"] - clip.frames).mean() < 0.1
    streamed_frames = np.concatenate(variables["pieces"])
    assert streamed_frames.shape == clip.frames.shape
    assert np.abs(streamed_frames - clip.frames).mean() < 0.1


def test_corpus_example_reads_a_shard(capsys):
    Path("dialogues.txt").write_text("Hello. __eou__ Thank you. __eou__\n")
    result = CliRunner().invoke(app, ["dialogues", "dialogues.txt", "-o", "corpus", "--workers=1"])
    assert result.exit_code == 0, result.output
    variables = run_example("corpus")
    variables["shard"].close()
    frame_count = len(variables["frames"])
    assert capsys.readouterr().out == f"HELLO ({frame_count}, 206)\n"
    assert frame_count > 8


@pytest.mark.parametrize(
    "qualified_name",
    [f"{parent}.{name}" for parent, names in DOCUMENTED_NAMES.items() for name in names.split()],
)
def test_documented_name_is_importable(qualified_name):
    assert pkgutil.resolve_name(qualified_name)


def test_read_recording_returns_the_documented_fields(clip):
    write_motion(clip, Path("hello.npz"))
    recording = read_recording(Path("hello.npz"))
    assert {"landmarks", "aspect", "root_yaw", "hands_seen", "betas"} <= set(dir(recording))
