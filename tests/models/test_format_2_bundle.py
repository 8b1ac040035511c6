"""Release 0.2.0 trained `bundle_format_2` from a minimal preset, and recorded `expected.json`."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.lexicon.layers import LexiconLayers
from signavox.lexicon.lexicon import Lexicon
from signavox.models.bundle import PROTOTYPES_FILE, Bundle
from signavox.models.recognizer.manifest import RECOGNIZERS_FILE
from signavox.models.signavox.response_forms import ResponseForms
from signavox_starter import LEXICON_DIR
from signavox_training.cli import app
from signavox_training.evaluate.local_server import serve_bundle
from support import FORMAT_2_BUNDLE

EXPECTED = json.loads((FORMAT_2_BUNDLE / "expected.json").read_text())


def run_recorded_conversation(bundle_directory):
    results = []
    with (
        serve_bundle(bundle_directory) as client,
        client.converse(lead_seconds=3600, seed=1) as conversation,
        np.load(FORMAT_2_BUNDLE / "turns.npz") as turns,
    ):
        for frames in turns.values():
            conversation.reset()
            reply = conversation.ask(frames.astype(np.float32))
            reply.clip()
            results.append({"understood": reply.understood.glosses, "response": reply.done.glosses})
    return results


def test_bundle_gives_its_original_glosses():
    assert Bundle.from_directory(FORMAT_2_BUNDLE).manifest.format_version == 2
    assert run_recorded_conversation(FORMAT_2_BUNDLE) == EXPECTED


def test_finished_run_exports_a_bundle_with_the_same_glosses(tmp_path):
    """The directory also has the run's record, and a run has the same weights as its bundle."""
    arguments = ["export", "--run", str(FORMAT_2_BUNDLE), "-o", str(tmp_path)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    Path(tmp_path, RECOGNIZERS_FILE).unlink()
    assert run_recorded_conversation(tmp_path) == EXPECTED


@pytest.mark.parametrize("mirrored", [False, True])
def test_stored_form_is_shown_only_for_a_sign_that_the_lexicon_does_not_mention(
    translator, mirrored
):
    bundle, notation = Bundle.from_directory(FORMAT_2_BUNDLE), translator.lexicon.notation
    entries = {gloss: entry for gloss, entry in notation.entries.items() if gloss != "COFFEE"}
    forms = ResponseForms(bundle, Lexicon(LexiconLayers(notation, entries), [LEXICON_DIR]))
    with np.load(bundle.verify_file(PROTOTYPES_FILE)) as arrays:
        strokes = np.split(arrays["frames"], np.cumsum(arrays["lengths"]))
    index = 2 * (bundle.manifest.signavox.glosses.index("COFFEE") - 1) + mirrored
    np.testing.assert_array_equal(forms.get_sign("COFFEE", mirrored).frames, strokes[index])
    expected = translator.lexicon.get_inflected_sign("LEFT", (), will_mirror=mirrored)
    np.testing.assert_array_equal(forms.get_sign("LEFT", mirrored).frames, expected.frames)
