import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from fake_cuda import patch_cuda
from signavox.compose.composer import ComposeOptions
from signavox.compose.draft import build_draft, create_draft_composer
from signavox.dialogue.features import FeatureEncoder
from signavox.dialogue.words import build_typed_signs
from signavox.engine.protocol import AppendTokens, BlockGenerated, GenerateResponse
from signavox.engine.scheduler import Scheduler
from signavox.errors import SignavoxError
from signavox.lexicon.sentence import parse_glosses
from signavox.models.bundle import (
    PLAN_GRAPH_FILE,
    PREFILL_GRAPH_FILE,
    Bundle,
)
from signavox.models.runner_factory import create_runner
from signavox.models.sequence import (
    Boundary,
    Role,
    TokenType,
    Turn,
    concatenate_tokens,
    generate_block_noise,
    make_special_token,
    split_into_blocks,
    tokenize_blocks,
    tokenize_turns,
)
from signavox.models.signavox.draft import ARM_COLUMNS, Draft, apply_departures
from signavox.models.signavox.onnx_runner import create_onnx_session
from signavox.models.signavox.torch_model import load_model
from signavox.models.text_encoder import load_text_encoder
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.translate import Translator
from signavox_starter import BUNDLE_DIR
from support import make_random_frames

# The documented tolerance, in radians.
TOLERANCE = 1e-3
ROLE_TOKEN = make_special_token(TokenType.ROLE, Role.ASSISTANT, 0)
OPTIONS = ComposeOptions(transition="braid")
SENTENCES = parse_glosses("MOTHER VISIT SCHOOL TOMORROW. BROTHER COOK FISH. FRIEND BRING WHAT?")


@pytest.fixture(scope="module")
def bundle():
    return Bundle.from_directory(BUNDLE_DIR)


@pytest.fixture(scope="module")
def runner(bundle):
    return create_runner(bundle)


@pytest.fixture(scope="module")
def composer(bundle):
    return Translator(braid_bundle=bundle).composer


@pytest.fixture(scope="module")
def draft(composer):
    return build_draft(create_draft_composer(composer).compose_sentences(SENTENCES, OPTIONS))


def tokenize_prompt(frames):
    turn_tokens = tokenize_turns([Turn(Role.USER, split_into_blocks(frames))])
    return concatenate_tokens([turn_tokens, make_special_token(TokenType.ROLE, Role.ASSISTANT, 1)])


def generate_responses(runner, *drafts, prompt=ROLE_TOKEN):
    scheduler, responses = Scheduler(runner), [[] for _ in drafts]
    turn_index = int(prompt.ids[-1, 2])
    for channel_id, draft in enumerate(drafts):
        scheduler.submit_command(channel_id, AppendTokens(prompt, prefix_length=0))
        request = GenerateResponse(1, 7, 1, turn_index, block_limit=50, draft=draft)
        scheduler.submit_command(channel_id, request)
    while scheduler.has_pending_work:
        for channel_id, event in scheduler.run_step():
            if isinstance(event, BlockGenerated):
                responses[channel_id].append(event.block)
    return responses


def sample_next_block(runner, draft, blocks):
    cache, frames = runner.create_cache(), np.stack([block.frames for block in blocks])
    runner.set_draft(cache, draft)
    prefix = tokenize_blocks(frames, [block.boundary for block in blocks], Role.ASSISTANT, 0)
    runner.prefill_tokens([cache], [concatenate_tokens([ROLE_TOKEN, prefix])])
    return runner.sample_blocks([cache], generate_block_noise(7, 1, len(blocks))[None])[0].frames


def find_split_transitions(draft):
    """Return the indices of the blocks that start in the middle of a transition."""
    return 1 + np.flatnonzero(
        (draft.progress[:-1, -1] > 0.2)
        & (draft.progress[1:, 0] > 0)
        & (draft.progress[1:, 0] < 0.8)
    )


@torch.no_grad()
def test_onnx_graphs_match_the_torch_model(bundle, draft):
    model, words = load_model(bundle), bundle.manifest.signavox.dialogue.words

    embeddings = load_text_encoder().embed_texts(["mother visit school"])
    inputs = FeatureEncoder(words).encode_batch(
        [build_typed_signs(SENTENCES)], [[3, 9]], embeddings
    )
    outputs = create_onnx_session(bundle.verify_file(PLAN_GRAPH_FILE), 1).run(
        None, inputs._asdict()
    )
    for actual, expected in zip(
        outputs, model.plan_reply(*map(torch.from_numpy, inputs)), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=TOLERANCE)

    (blocks,) = generate_responses(create_runner(bundle, uses_braid=False), draft)
    index = int(find_split_transitions(draft)[0])
    departures = draft.compute_departures(
        np.stack([b.frames for b in blocks[:index]]), slice(index)
    )
    prefix = tokenize_blocks(departures, [b.boundary for b in blocks[:index]], Role.ASSISTANT, 0)
    tokens = concatenate_tokens([ROLE_TOKEN, prefix])
    hidden = model(torch.from_numpy(tokens.ids)[None], torch.from_numpy(tokens.blocks)[None])[:, -1]
    noise, forms = generate_block_noise(7, 1, index), draft.forms[index]
    sample = model.sample_block(
        hidden, torch.from_numpy(noise)[None], torch.from_numpy(forms)[None]
    )
    expected = apply_departures(
        draft.blocks[index], draft.progress[index], sample.frames[0].numpy()
    )
    np.testing.assert_allclose(blocks[index].frames, expected, atol=TOLERANCE)


def test_transitions_are_nearer_to_braid_than_the_draft_is_and_signs_are_unchanged(
    runner, composer, draft
):
    (blocks,) = generate_responses(runner, draft)
    frames = np.concatenate([block.frames for block in blocks])[: len(draft.frames)]
    target = composer.compose_sentences(SENTENCES, OPTIONS).clip.frames
    is_transition = draft.progress.ravel()[: len(frames)] > 0
    *candidates, expected = compute_forward_kinematics(
        np.stack([frames, draft.frames, target])
    ).fingertips
    generated_error, draft_error = np.linalg.norm(np.array(candidates) - expected, axis=-1).mean(
        (1, 2)
    )
    assert generated_error < 0.9 * draft_error
    np.testing.assert_array_equal(frames[~is_transition], draft.frames[~is_transition])
    assert [b.boundary for b in blocks if b.boundary] == [Boundary.SENTENCE] * 2 + [Boundary.TURN]


def test_only_blocks_with_a_transition_or_an_end_are_sampled(runner, draft, monkeypatch):
    sample_blocks = Mock(wraps=runner._runner.sample_blocks)
    monkeypatch.setattr(runner._runner, "sample_blocks", sample_blocks)
    (blocks,) = generate_responses(runner, draft)
    expected = [b.boundary or p.any() for b, p in zip(blocks, draft.progress, strict=True)]
    assert sample_blocks.call_count == np.count_nonzero(expected) < len(blocks)


def test_next_block_continues_from_the_previous_block(runner, draft):
    (blocks,) = generate_responses(runner, draft)
    index = int(find_split_transitions(draft)[0])
    resumed = sample_next_block(runner, draft, blocks[:index])
    np.testing.assert_allclose(resumed, blocks[index].frames, atol=1e-5)
    offset = np.random.default_rng(0).normal(0, 0.05, len(ARM_COLUMNS))
    blocks[index - 1].frames[:, ARM_COLUMNS] += (
        np.sin(np.pi * draft.progress[index - 1, :, None]) * offset
    )
    change = (sample_next_block(runner, draft, blocks[:index]) - resumed)[0, ARM_COLUMNS]
    assert change @ offset > 0.2 * offset @ offset


def test_response_is_independent_of_other_rows_in_the_batch(runner, draft):
    spans, ends = np.array([[2, 5], [20, 25], [33, 36]]), [39]
    others = [make_random_frames(0, 40, std=1), np.full((40, 206), np.nan, np.float32)]
    (expected,) = generate_responses(runner, draft)
    colliding, invalid, response = generate_responses(
        runner, *(Draft(f, spans, ends) for f in others), draft
    )
    assert (len(colliding), len(invalid)) == (5, 0)
    for block, expected_block in zip(response, expected, strict=True):
        np.testing.assert_allclose(block.frames, expected_block.frames, atol=TOLERANCE)


def test_format_1_bundle_reproduces_its_original_output():
    """Release 0.1 built the bundle from a minimal preset, and generated `first_block.npy`."""
    bundle = Bundle.from_directory(Path(__file__).with_name("bundle_format_1"))
    assert bundle.manifest.format_version == 1
    assert all(bundle.verify_file(name) for name in bundle.manifest.sha256)
    prompt = tokenize_prompt(make_random_frames(0, 24))
    (blocks,) = generate_responses(create_runner(bundle), None, prompt=prompt)
    expected = np.load(bundle.directory / "first_block.npy")
    np.testing.assert_allclose(blocks[0].frames, expected, atol=TOLERANCE)
    load_model(bundle)


def test_starter_bundle_is_under_40_mb_and_contains_no_source_paths():
    contents = [path.read_bytes() for path in BUNDLE_DIR.iterdir()]
    assert sum(map(len, contents)) < 40e6
    assert not any(b"site-packages" in data or b"networks/" in data for data in contents)


@pytest.mark.parametrize("uses_braid", [False, True])
def test_cuda_graph_runner_generates_the_cpu_response(bundle, draft, uses_braid, monkeypatch):
    graphs = patch_cuda(monkeypatch)
    (expected,), (actual,) = (
        generate_responses(create_runner(bundle, device, uses_braid=uses_braid), draft)
        for device in ("cpu", "cuda")
    )
    assert graphs
    assert [block.boundary for block in actual] == [block.boundary for block in expected]
    errors = [np.abs(a.frames - e.frames).max() for a, e in zip(actual, expected, strict=True)]
    assert max(errors) < 0.01  # bfloat16


def edit_manifest(directory, **changes):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("corrupt_bundle", "expected_message"),
    [
        (lambda directory: (directory / PREFILL_GRAPH_FILE).write_bytes(b"0"), "checksum"),
        (lambda directory: (directory / PREFILL_GRAPH_FILE).unlink(), "missing"),
        (lambda directory: (directory / "manifest.json").write_text("{"), "not JSON"),
        (lambda directory: (directory / "manifest.json").unlink(), "cannot be read"),
        (lambda directory: edit_manifest(directory, format_version=99), "format version 99"),
        (lambda directory: edit_manifest(directory, frame={"hands": "relaxed"}), "frame.hands"),
    ],
)
def test_corrupt_bundle_is_rejected_with_the_cause(tmp_path, corrupt_bundle, expected_message):
    directory = shutil.copytree(BUNDLE_DIR, tmp_path / "bundle")
    corrupt_bundle(directory)
    with pytest.raises(SignavoxError, match=expected_message):
        create_runner(Bundle.from_directory(directory))
