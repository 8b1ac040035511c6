import numpy as np
import pytest
import torch

from signavox.models.sequence import Role, Turn, pad_token_batch, split_into_blocks, tokenize_turns
from signavox.models.signavox.flow_matching import FlowHead
from signavox.models.signavox.network import AutoregressiveModel, HandPoseFeatures
from signavox.motion.kinematics import compute_forward_kinematics
from signavox_training.presets import load_preset
from support import make_random_frames

CONFIG = load_preset("blocks").signavox.model


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return AutoregressiveModel(CONFIG, 20, 30).eval().requires_grad_(False)


@pytest.mark.parametrize("chunk_sizes", [[1] * 13, [4, 1, 8], [13]])
def test_cached_prefill_equals_the_full_forward_pass(model, chunk_sizes):
    turns = [
        Turn(role, split_into_blocks(make_random_frames(role, 32)), frozenset([role * 9]))
        for role in Role
    ]
    ids, blocks = map(torch.from_numpy, pad_token_batch([tokenize_turns(turns)]))
    # Random values check that cache entries beyond the valid length are masked.
    cache = torch.randn(2 * CONFIG.layers, 1, CONFIG.kv_heads, 20, CONFIG.width // CONFIG.heads)
    hidden_states = []
    for start, end in zip(np.cumsum([0, *chunk_sizes]), np.cumsum(chunk_sizes), strict=False):
        output = model.prefill_tokens(
            ids[:, start:end], blocks[:, start:end], list(cache), torch.tensor([start])
        )
        cache[:, :, :, start:end] = output.present
        hidden_states.append(output.hidden)
    torch.testing.assert_close(torch.cat(hidden_states, 1), model(ids, blocks), atol=1e-4, rtol=0)


@pytest.mark.parametrize("target", ["velocity", "clean"])
@pytest.mark.parametrize("step_count", [1, 2, 8])
def test_solver_reaches_the_target_block_for_an_exact_field(target, step_count):
    block = torch.randn(2, 8, 5)

    class ExactFlowHead(FlowHead):
        def forward(self, noisy, time, condition):
            return block if self.predicts_clean else (block - noisy) / (1 - time)

    config = CONFIG.model_copy(update={"flow_target": target, "flow_steps": step_count})
    torch.testing.assert_close(
        ExactFlowHead(5, config.body, config).sample_motion(torch.randn(2, 8, 5), None), block
    )


def test_constant_features_are_excluded_from_input_and_output():
    model = AutoregressiveModel(CONFIG, 20, 30)
    model.fit_normalization(torch.from_numpy(make_random_frames(0, 50)))
    assert not model.normalize_frames(torch.ones(206))[63:113].any()
    frames = model.sample_block(torch.randn(1, CONFIG.width), torch.randn(1, 8, 206)).frames
    assert not frames[..., 63:113].any()
    assert frames[..., :63].all()


def test_hand_pose_features_match_forward_kinematics():
    frames = make_random_frames(0)
    frames[:, :33] = 0  # The features are relative to the chest.
    pose = compute_forward_kinematics(frames)
    hands = HandPoseFeatures()(torch.from_numpy(frames))[:, :18].view(-1, 2, 3, 3)
    np.testing.assert_allclose(
        0.12 * hands[:, :, 0].numpy() + (0, 0, 0.22), pose.positions[:, [28, 43]], atol=1e-5
    )
    np.testing.assert_allclose(
        hands[:, :, 1:], pose.orientations[:, [20, 21]].mT[:, :, :2], atol=1e-5
    )
