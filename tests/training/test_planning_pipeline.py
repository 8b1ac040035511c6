"""End-to-end tests of training the model with planning on custom dialogues."""

import shutil

import pytest
from typer.testing import CliRunner

from signavox.errors import SignavoxError
from signavox.models.bundle import BRAID_SAMPLE_GRAPH_FILE, Bundle
from signavox.models.recognizer.manifest import list_recognizers
from signavox.models.runner_factory import create_runner
from signavox.motion.hand_features import POSITION_INDEX, extract_hand_features
from signavox.settings import Settings
from signavox_starter import BUNDLE_DIR
from signavox_training import presets
from signavox_training.cli import app
from signavox_training.evaluate.local_server import serve_bundle
from signavox_training.evaluate.responses import scripted
from support import SMALL_SCRIPT, compose_frames, subsample_lexicon

PRESET_OVERRIDES = {
    "batch_size = 128": "batch_size = 32",
    "braid_sentences = 4000": "braid_sentences = 12",
}
COPYING_EXCHANGES = """
[[exchange]]
name = "seat"
sign = ["TABLE {number}"]
reply = "{number} OK"

[[exchange]]
name = "recall"
sign = ["WHO IX-1p"]
reply = "IX-2p {name}"
"""


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    text = presets.resolve_preset_path("starter").read_text()
    for setting, override in PRESET_OVERRIDES.items():
        assert setting in text
        text = text.replace(setting, override)
    path = tmp_path_factory.mktemp("preset") / "kiosk.toml"
    path.write_text(text)
    return path


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_all_command_builds_bundle_with_scripted_responses(
    preset, translator, tmp_path, monkeypatch
):
    monkeypatch.setattr(scripted, "_RANDOM_PROMPT_COUNT", 4)
    bundle, run = tmp_path / "bundle", tmp_path / "run"
    dialogues = tmp_path / "kiosk.toml"
    dialogues.write_text(SMALL_SCRIPT.read_text() + COPYING_EXCHANGES)
    options = ["--dialogues", dialogues, "--preset", preset, "--run", run]
    output = run_command("all", "-o", bundle, "--steps", 100, *options)
    assert "held-out phrasings, right (1 turns" in output
    assert list_recognizers(bundle) == list_recognizers(BUNDLE_DIR)
    assert Bundle.from_directory(bundle).manifest.signavox.suggestions == [
        "I like coffee.",
        "My name is Ana.",
    ]
    with serve_bundle(bundle) as client, client.converse(lead_seconds=3600) as conversation:
        for prompt, expected in [
            ("YES", "OK"),
            ("IX-1p LOVE TEA", "TEA GOOD IX-2p WANT"),
            ("YES", "SORRY IX-1p NONE"),
            ("NAME fs-BOB", "NICE MEET IX-2p"),
            ("NAME fs-WIFI", "GO LEFT"),
            ("TABLE 62", "62 OK"),
            ("WHO IX-1p", "IX-2p fs-BOB"),
            ("ELEPHANT", "SORRY NOT UNDERSTAND"),
        ]:
            signs = conversation.ask(compose_frames(translator, prompt)).clip().signs
            assert " ".join(sign.gloss for sign in signs) == expected
        for hand, hand_index in (("right", 0), ("left", 1)):
            conversation.reset()
            conversation.update(dominant_hand=hand)
            clip = conversation.ask(compose_frames(translator, "NAME fs-WIFI")).clip()
            assert clip.signs[-1].gloss == "LEFT"
            features = extract_hand_features(clip.frames)
            x_positions = features[clip.signs[-1].start :, hand_index, POSITION_INDEX, 0]
            # Hand features mirror the left hand, and +X is the signer's left.
            assert (x_positions[8] - x_positions[0]) * (-1) ** hand_index > 0.03


def test_braid_heads_are_served_only_with_a_license_for_them(preset, tmp_path):
    bundle, run = shutil.copytree(BUNDLE_DIR, tmp_path / "bundle"), tmp_path / "run"
    options = ["--dialogues", SMALL_SCRIPT, "--preset", preset, "--licence", "MIT", "--run", run]
    with subsample_lexicon():
        run_command("signavox", "--braid", BUNDLE_DIR, "--steps", 2, *options)
    run_command("export", "--run", run, "-o", bundle)
    model = Bundle.from_directory(bundle)
    assert model.manifest.signavox.provenance.licence == "Apache-2.0; MIT"
    assert "CC BY-NC" in model.manifest.signavox.dialogue.braid_heads_provenance.licence
    assert Settings().allows_braid_heads(model)
    assert not Settings(commercial_use=True).allows_braid_heads(model)
    (bundle / BRAID_SAMPLE_GRAPH_FILE).unlink()
    create_runner(model, uses_braid=False)
    with pytest.raises(SignavoxError, match=BRAID_SAMPLE_GRAPH_FILE):
        create_runner(model)
