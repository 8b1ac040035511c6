import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from signavox.dialogue.spec import DialogueSpec
from signavox.errors import SignavoxError
from signavox.models.bundle import WEIGHTS_FILE, Provenance
from signavox.models.sequence import (
    Role,
    TokenType,
    Turn,
    generate_block_noise,
    pad_token_batch,
    split_into_blocks,
    tokenize_turns,
)
from signavox.models.signavox.onnx_runner import OnnxRunner
from signavox.translate import Translator
from signavox_training.data.dialogues.dataset import SyntheticCorpus
from signavox_training.fit import loop
from signavox_training.presets import load_preset
from signavox_training.tasks.export.bundle import write_autoregressive_bundle
from signavox_training.tasks.signavox import losses
from signavox_training.tasks.signavox.autoregressive_dataset import (
    CtcTargets,
    collate_conversations,
)
from signavox_training.tasks.signavox.runs import AutoregressiveRun, PlanningRun
from signavox_training.tasks.signavox.train import (
    find_optimal_thresholds,
    train_autoregressive_model,
)
from support import SMALL_SCRIPT, make_random_frames, subsample_lexicon

PROVENANCE = Provenance(command="test", data="test", licence="test")


@pytest.fixture(scope="module")
def corpus():
    with subsample_lexicon():
        translator = Translator()
    return SyntheticCorpus(DialogueSpec(SMALL_SCRIPT, translator), translator)


def load_short_preset(name, steps):
    preset = load_preset(name).signavox
    overrides = {"steps": steps, "batch_size": 2, "report_every": 2}
    optimizer = preset.optimiser.model_copy(update=overrides)
    return preset.model_copy(update={"optimiser": optimizer, "distillation": None})


def test_labels_align_with_token_positions(corpus):
    preset = load_preset("blocks").signavox
    for seed in range(5):
        batch = collate_conversations(
            corpus.sample_conversations(6, np.random.default_rng(seed), preset.window)
        )
        ids = batch.ids.flatten(0, 1)
        expected_ids = torch.tensor([TokenType.BLOCK, Role.ASSISTANT])
        assert (ids[batch.response_positions, :2] == expected_ids).all()
        assert (ids[batch.prompt_positions, 1] == Role.USER).all()
        next_token_types = ids[batch.response_positions + 1, 0]
        assert torch.equal(next_token_types, batch.boundaries)
        labels = [label for response in batch.response_targets.labels for label in response]
        for label, index in zip(labels, batch.response_targets.landmark_indices, strict=True):
            assert label in batch.frame_labels[index]


def test_every_parameter_gets_gradient_after_loss_warmup(corpus):
    preset = load_preset("blocks").signavox
    record = AutoregressiveRun(
        preset=preset,
        provenance=PROVENANCE,
        data_sha256="",
        glosses=corpus.glosses,
        readings=corpus.recognition_labels,
        suggestions=[],
    )
    batch = collate_conversations(
        corpus.sample_conversations(4, np.random.default_rng(1), preset.window)
    )

    def find_modules_without_gradient(step):
        model = record.build_model()
        losses.compute_autoregressive_loss(model, batch, preset.losses, step)[0].backward()
        return {name.split(".")[0] for name, p in model.named_parameters() if not p.grad.any()}

    assert find_modules_without_gradient(0) == {"planner", "post_motion_head", "plan_projection"}
    assert find_modules_without_gradient(10_000) == set()


def test_boundary_loss_matches_paper():
    weights = load_preset("paper").signavox.losses
    loss = losses.compute_boundary_loss(torch.zeros(4, 2), torch.tensor([0, 0, 1, 2]), weights)
    assert loss.item() == pytest.approx((23 + 15) / 4 * np.log(2) + 0.05 * 2 * 0.25**2)


def test_ctc_loss_skips_infeasible_turns():
    targets = CtcTargets.from_turns([(2, [1, 1], [0, 1]), (2, [1], [0])])
    assert targets.feasible_mask == [False, True]
    # Three of the four paths through two steps collapse to the single label.
    loss = losses.compute_ctc_loss(torch.zeros(4, 2), targets)
    assert loss.item() == pytest.approx(-np.log(3 / 4))


def test_optimal_thresholds_separate_classes():
    logits = torch.tensor([[1.0, -9], [2, -5], [6, -1]])
    targets = torch.tensor([[False, False], [False, False], [True, True]])
    assert find_optimal_thresholds(logits, targets).tolist() == pytest.approx([4, -3], abs=0.11)


def test_interrupted_run_resumes_to_identical_weights(corpus, tmp_path, monkeypatch):
    preset = load_short_preset("blocks", 4)
    train_autoregressive_model(corpus, preset, PROVENANCE, tmp_path / "uninterrupted")
    compute_learning_rate = loop.compute_learning_rate

    def fail_at_step_3(step, config):
        return compute_learning_rate(step, config) + 0 / (3 - step)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "compute_learning_rate", fail_at_step_3)
        with pytest.raises(ZeroDivisionError):
            train_autoregressive_model(corpus, preset, PROVENANCE, tmp_path / "killed")
    train_autoregressive_model(corpus, preset, PROVENANCE, tmp_path / "killed")
    expected, resumed = (
        load_file(tmp_path / run / WEIGHTS_FILE) for run in ("uninterrupted", "killed")
    )
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)
    with pytest.raises(SignavoxError, match="another preset"):
        train_autoregressive_model(
            corpus, load_short_preset("blocks", 5), PROVENANCE, tmp_path / "killed"
        )


def test_autoregressive_training_rejects_planning_run_directory(corpus, tmp_path):
    (tmp_path / PlanningRun.record_file).write_text("{}")
    with pytest.raises(SignavoxError, match="another model"):
        train_autoregressive_model(corpus, load_short_preset("blocks", 1), PROVENANCE, tmp_path)
    assert not AutoregressiveRun.has_record(tmp_path)


def test_paper_preset_trains_and_int8_export_isolates_batch_rows(corpus, tmp_path):
    train_autoregressive_model(corpus, load_short_preset("paper", 1), PROVENANCE, tmp_path)
    record = AutoregressiveRun.load_record(tmp_path)
    model = record.load_trained_model(tmp_path).requires_grad_(False)
    torch.manual_seed(0)
    assert not torch.equal(
        model.layers[13].down.weight, record.build_model().layers[13].down.weight
    )
    runner = OnnxRunner(write_autoregressive_bundle(model, record, tmp_path / "bundle", "paper"))

    def make_tokens(std):
        blocks = split_into_blocks(make_random_frames(0, 24, std))
        return tokenize_turns([Turn(Role.USER, blocks)])

    def sample_first_block(*rows):
        caches = [runner.create_cache() for _ in rows]
        runner.prefill_tokens(caches, rows)
        noise = np.stack([generate_block_noise(0, 0, 0)] * len(rows))
        return runner.sample_blocks(caches, noise)[0].frames

    hidden = model(*map(torch.from_numpy, pad_token_batch([make_tokens(0.3)])))[:, -1]
    float_block = model.sample_block(
        hidden, torch.from_numpy(generate_block_noise(0, 0, 0)[None])
    ).frames[0]
    int8_block = sample_first_block(make_tokens(0.3), make_tokens(0.1))
    assert np.abs(int8_block - float_block.numpy()).mean() < 0.01
    for std in (1e4, np.inf):
        np.testing.assert_array_equal(
            sample_first_block(make_tokens(0.3), make_tokens(std)), int8_block
        )
