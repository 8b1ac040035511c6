from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file

from signavox.compose.braid.durations import SignRun
from signavox.compose.braid.keyframes import extract_keyframed_signs
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.errors import SignavoxError
from signavox.models.bundle import BRAID_WEIGHTS_FILE, WEIGHTS_FILE, Bundle, Provenance
from signavox.models.signavox.network import AutoregressiveModel
from signavox.motion.kinematics import compute_forward_kinematics
from signavox_starter import BUNDLE_DIR
from signavox_training.fit import loop
from signavox_training.presets import load_braid_preset, load_preset
from signavox_training.tasks.braid import losses
from signavox_training.tasks.braid.dataset import sample_examples
from signavox_training.tasks.braid.pairs import TrainingPairs
from signavox_training.tasks.braid.recordings import load_continuous_recordings
from signavox_training.tasks.braid.trainer import BraidNetworks, BraidRun, train_braid
from signavox_training.tasks.export import onnx_graphs
from signavox_training.tasks.export.bundle import write_autoregressive_bundle, write_braid_bundle
from signavox_training.tasks.signavox.runs import AutoregressiveRun
from support import make_random_frames

PROVENANCE = Provenance(command="test", data="test", licence="test")


@pytest.fixture
def run_training(corpus, translator):
    def train_networks(index, preset, directory, include_denoiser=True, use_validation=False):
        recordings = load_continuous_recordings([corpus[0] / index], ["b"], "train", None)
        validation = (
            load_continuous_recordings([corpus[0] / index], ["b"], "test", None)
            if use_validation
            else []
        )
        train_braid(
            recordings,
            translator.lexicon,
            preset,
            PROVENANCE,
            directory,
            include_denoiser,
            validation,
        )

    return train_networks


def test_losses_match_the_paper():
    assert losses.compute_pinball_loss(torch.tensor([1.0, -2.0]), 0.6).item() == pytest.approx(0.7)
    error = torch.zeros(1, 2, 206)
    error[0, 0, :63], error[0, 0, 116:], error[0, 1] = 0.5, 2, 9
    loss = losses.compute_masked_loss(error, torch.tensor([[True, False]]), (1, 3, 15))
    assert loss.item() == pytest.approx((63 * 0.125 + 90 * 15 * 1.5) / (63 + 53 * 3 + 90 * 15))
    weights = losses.compute_min_snr_weight(
        torch.tensor([0.5, 10 / 11]), load_braid_preset("paper").denoiser
    )
    assert weights.tolist() == pytest.approx([1, 0.5])


@pytest.mark.parametrize("window", [2, 18])
def test_pairs_store_only_the_frames_of_their_windows(corpus, window):
    recordings = load_continuous_recordings([corpus[0] / "plain.csv"], [], "all", None)
    examples = sample_examples(recordings, None, 2)
    braid = BraidPipeline.from_bundle(Bundle.from_directory(BUNDLE_DIR))

    def build_pairs(window):
        denoiser = braid.config.denoiser.model_copy(update={"window": window})
        config = braid.config.model_copy(update={"denoiser": denoiser})
        # Planning depends on the window, so it keeps the original.
        pipeline = SimpleNamespace(config=config, create_planner=braid.create_planner)
        return TrainingPairs.from_examples(examples, pipeline)

    def extract_batch(pairs):
        windows = pairs.drafts.extract_windows(window)
        indices = windows.frame_indices
        frames = pairs.drafts.frames[indices], pairs.targets[indices]
        return *frames, windows.edges, windows.padding_mask

    cropped, uncropped = build_pairs(window), build_pairs(1000)
    assert len(cropped.targets) <= window * len(cropped.drafts.bounds) < len(uncropped.targets)
    np.testing.assert_equal(extract_batch(cropped), extract_batch(uncropped))
    np.testing.assert_array_equal(cropped.normalization_frames, uncropped.targets)


def test_knuckle_positions_match_forward_kinematics():
    frames = make_random_frames(0)
    frames[:, :33] = 0
    joints = compute_forward_kinematics(frames).positions
    expected = joints[:, [25, 31, 40, 46]] - joints[:, [13, 13, 14, 14]]
    np.testing.assert_allclose(
        losses.compute_knuckle_positions(torch.from_numpy(frames)), expected, atol=1e-5
    )


def test_untrained_paper_predictor_splits_the_input_length_evenly():
    model = BraidNetworks(load_braid_preset("paper").model).sentence
    frames = model(torch.randn(1, 4, len(model.standardise.mean)), torch.tensor([[5.0, 10, 15, 0]]))
    np.testing.assert_allclose(frames[0].detach(), [[10, 0]] * 3 + [[0, 0]], atol=1e-4)


def test_training_loop_keeps_the_ema_with_decay_warmup(tmp_path):
    config = load_braid_preset("paper").denoiser.optimiser
    config = config.model_copy(update={"steps": 3, "learning_rate": 0.1})
    model, weight_history = torch.nn.Linear(1, 1, bias=False), []

    def compute_loss(_):
        weight_history.append(model.weight.item())
        return model.weight.sum(), {}

    loop.fit(model, compute_loss, config, tmp_path)
    average, *weights = (
        *weight_history,
        load_file(tmp_path / loop.CHECKPOINT_FILE)["model/weight"].item(),
    )
    for weight, decay in zip(weights, (1 / 10, 2 / 11, 3 / 12), strict=True):
        average = decay * average + (1 - decay) * weight
    assert model.weight.item() == pytest.approx(average)
    assert average != pytest.approx(weights[-1])


def test_interrupted_run_resumes_to_identical_weights(
    run_training, make_small_preset, tmp_path, monkeypatch
):
    preset = make_small_preset("starter", 4)
    run_training("plain.csv", preset, tmp_path / "uninterrupted")
    run_training("plain.csv", preset, tmp_path / "resumed", include_denoiser=False)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        compute_rate = loop.compute_learning_rate
        patch.setattr(
            loop, "compute_learning_rate", lambda step, s: compute_rate(step, s) + 0 / (3 - step)
        )
        run_training("plain.csv", preset, tmp_path / "resumed")
    run_training("plain.csv", preset, tmp_path / "resumed")
    expected, resumed = (
        load_file(tmp_path / run / BRAID_WEIGHTS_FILE) for run in ("uninterrupted", "resumed")
    )
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)
    with pytest.raises(SignavoxError, match="preset or training data"):
        run_training("glossed.csv", preset, tmp_path / "resumed")


def test_each_network_keeps_its_best_validation_weights(run_training, make_small_preset, tmp_path):
    run_training("glossed.csv", make_small_preset("starter", 2), tmp_path, use_validation=True)
    final_weights = load_file(tmp_path / BRAID_WEIGHTS_FILE)
    for network in ("pair", "sentence", "denoiser"):
        for name, best_weights in load_file(tmp_path / network / loop.BEST_WEIGHTS_FILE).items():
            assert torch.equal(final_weights[f"{network}.{name}"], best_weights)


def test_paper_preset_trains_and_each_export_preserves_the_other_model(
    run_training, make_small_preset, translator, tmp_path, monkeypatch
):
    run_training("glossed.csv", make_small_preset("paper", 3), tmp_path)
    model = BraidRun.load_record(tmp_path).load_trained_model(tmp_path)
    directory, starter = tmp_path / "bundle", Bundle.from_directory(BUNDLE_DIR).manifest
    assert write_braid_bundle(model, PROVENANCE, directory).manifest.signavox == starter.signavox

    # Tracing the conversation model is slow, and is tested separately.
    for graph in ("export_prefill_graph", "export_sample_graph"):
        monkeypatch.setattr(onnx_graphs, graph, lambda _: onnx.ModelProto())
    preset = load_preset("blocks").signavox
    labels = {"glosses": ["", "A"], "readings": ["", "A"], "suggestions": []}
    run = AutoregressiveRun(preset=preset, provenance=PROVENANCE, data_sha256="", **labels)
    write_autoregressive_bundle(AutoregressiveModel(preset.model, 2, 2), run, directory, "other")
    bundle = Bundle.from_directory(directory)
    assert bundle.manifest.sha256[WEIGHTS_FILE] != starter.sha256[WEIGHTS_FILE]

    signs = extract_keyframed_signs(
        [translator.lexicon.get_sign(g).frames for g in ("YES", "BOOK", "MOTHER")], False
    )
    (onnx_frames, plan), (torch_frames, _) = (
        braid.coarticulate_runs([SignRun(signs)], 3)[0]
        for braid in (BraidPipeline.from_bundle(bundle), model.to_pipeline())
    )
    np.testing.assert_allclose(onnx_frames, torch_frames, atol=1e-4)
    assert not plan.transition_lengths.any()
    assert len(onnx_frames) == plan.lengths.sum()
    assert np.abs(onnx_frames - plan.build_draft(signs)).max() > 0.1
