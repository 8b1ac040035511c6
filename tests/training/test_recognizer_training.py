"""The recognizer's labels, loss and `signavox-train recognizer`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional
from typer.testing import CliRunner

from signavox.models.bundle import Bundle
from signavox.models.recognizer.config import SignEncoderConfig
from signavox.models.recognizer.encoder import SignEncoder
from signavox.models.recognizer.keypoints import project_keypoints
from signavox.models.recognizer.manifest import list_recognizers
from signavox.motion.frame import HAND_COLUMNS
from signavox.motion.landmarks.project import project
from signavox.motion.skeleton import Side
from signavox.recognition.labels import WORD_BREAK
from signavox.recognition.recognizer import load_recognizer
from signavox.recognition.turn_recognizer import recognize_landmarks
from signavox_training.cli import app
from signavox_training.tasks.recognition import dataset, train
from signavox_training.tasks.recognition.clips import ClipSpan
from signavox_training.tasks.recognition.losses import compute_losses
from signavox_training.tasks.recognition.recorded_clips import LabelResolver
from signavox_training.tasks.recognition.sequences import (
    SEQUENCE_FRAMES,
    SequenceBatch,
    SequenceSampler,
)
from support import compose_frames

OPTIMIZER = """
steps = 3
batch_size = 2
learning_rate = 1e-4
betas = [0.9, 0.95]
weight_decay = 0.0
warmup_steps = 1
gradient_clip = 1.0
bfloat16 = false
"""
PRESET = f"""
takes_per_form = 1
composed_sentences = 4
[optimizer]{OPTIMIZER}
[segment_optimizer]{OPTIMIZER}
"""


def test_an_english_label_resolves_to_the_sign_that_the_clip_shows(translator):
    resolver = LabelResolver(translator.lexicon)
    for gloss in ("RIGHT", "RIGHT-DIRECTION"):
        keypoints = project_keypoints(compose_frames(translator, gloss))
        assert resolver.label_recording("right", keypoints).labels == (gloss,)
    sentence = resolver.label_recording("YOU HAVE 2 CATS?", keypoints)
    assert (sentence.source, sentence.labels) == ("sentence", ("IX-2p", "HAVE", "2", "CAT"))


@pytest.fixture
def encoder():
    dimensions = {"hand_width": 8, "width": 8, "embedding_size": 8, "kernel_size": 3, "dropout": 0}
    torch.manual_seed(0)
    return SignEncoder(SignEncoderConfig(hand_dilations=(1,), dilations=(2,), **dimensions), 3)


def test_consistency_loss_is_zero_only_if_the_two_views_agree(encoder):
    spans = [ClipSpan((label_id,), 1, 1, 20, 20) for label_id in range(2)]
    sampler = SequenceSampler({"written": spans, "composed": spans}, ["A", "fs-B", WORD_BREAK])
    batch = SequenceBatch._make(np.concatenate([x, x]) for x in sampler.sample_batch(0, 3))
    first, second = torch.randn(2, 3, SEQUENCE_FRAMES, 45, 3)
    equal, different = (
        compute_losses(encoder, encoder.encode_sequences(torch.cat([first, view])), batch)[1]
        for view in (first, second)
    )
    assert equal["consistency"] == pytest.approx(0, abs=1e-5)
    assert different["consistency"] > 0.1


def test_sampler_processes_do_not_import_torch():
    code = f"import sys, {train.sample_batch.__module__}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_encoder_output_depends_only_on_past_frames(encoder):
    keypoints = torch.randn(1, 20, 45, 3)
    changed = functional.pad(keypoints[:, :10], (0, 0, 0, 0, 0, 10))
    expected, actual = (encoder.encode_sequences(x).embeddings[0] for x in (keypoints, changed))
    assert (expected - actual).abs().amax(-1).gt(1e-6).tolist() == [False] * 5 + [True] * 5


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_fine_tuning_adds_a_recorded_sign_and_keeps_the_others(translator, tmp_path, monkeypatch):
    list_forms = dataset.list_lexicon_forms
    monkeypatch.setattr(
        dataset,
        "list_lexicon_forms",
        lambda lexicon: [form for form in list_forms(lexicon) if form.label.startswith("fs-")],
    )
    frames = compose_frames(translator, "HELLO")
    columns = HAND_COLUMNS[Side.RIGHT]
    frames[:, columns] = translator.lexicon.get_sign("fs-X").frames[0, columns]
    np.save(tmp_path / "new.npy", project(frames))
    (tmp_path / "index.csv").write_text("file,gloss,fps,width,height\nnew.npy,NOVELTY-X,25,640,480")
    (tmp_path / "preset.toml").write_text(PRESET)
    monkeypatch.chdir(tmp_path)
    arguments = "recognizer index.csv -o bundle --preset preset.toml --licence CC0".split()  # noqa: SIM905
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0

    bundle = Bundle.from_directory(tmp_path / "bundle")
    tuned, commercial = list_recognizers(bundle.directory)
    assert (tuned.allows_commercial_use, commercial.allows_commercial_use) == (False, True)
    assert all(name in tuned.provenance.licence for name in ("CC0", "WLASL"))
    recognizer = load_recognizer(bundle, translator.lexicon, False)
    for motion, expected in ((frames, "NOVELTY-X"), (compose_frames(translator, "CAT"), "CAT")):
        signs = recognize_landmarks(recognizer, project(motion), 25, 4 / 3).signs
        assert [sign.gloss for sign in signs] == [expected]
