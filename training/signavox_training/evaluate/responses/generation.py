"""Responses to sampled prompts: a bundle's, and the baselines that calibrate its metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from signavox.client.sync_client import Conversation
from signavox.errors import SignavoxError
from signavox.motion.frame import FPS, FRAME_SIZE, Frames, from_pose, to_pose
from signavox.motion.interpolation import stretch_frames
from signavox.motion.rest import rest_frame
from signavox_training.evaluate.local_server import serve_bundle
from signavox_training.evaluate.responses.samples import CorpusExchange, split_sentences

_SPEED_RANGE = (0.8, 1.25)
# The standard deviation of the constant offset on each joint axis, in radians.
_JOINT_OFFSET_STD = 0.1


@dataclass(frozen=True)
class CandidateResponse:
    sentences: list[Frames]
    is_completed: bool = True  # The model ended the response before any limit did.
    has_full_prompt: bool = True


def generate_bundle_responses(
    bundle: Path, exchanges: Sequence[CorpusExchange], seed: int
) -> Iterator[CandidateResponse]:
    """Generate free-running responses over the WebSocket, each in a new session."""
    with serve_bundle(bundle) as client:
        for index, exchange in enumerate(exchanges):
            session_seed = int(np.random.default_rng([seed, index]).integers(2**31))
            with client.converse(seed=session_seed, lead_seconds=3600) as conversation:
                response = _get_response(conversation, exchange.prompt.decode_frames(), bundle)
            yield response


def _get_response(conversation: Conversation, prompt: Frames, bundle: Path) -> CandidateResponse:
    # Truncate a long prompt, because skipping it would give each bundle a different sample.
    max_frames = int(conversation.session.limits["max_turn_seconds"] * FPS)
    reply = conversation.ask(prompt[-max_frames:])
    blocks = list(reply)
    assert reply.done is not None
    if reply.done.status == "failed":
        raise SignavoxError("model_failed", f"The bundle {bundle} failed to generate a response.")
    block_ends = np.cumsum([len(block.frames) for block in blocks])[:-1]
    boundaries = [end for end, block in zip(block_ends, blocks, strict=False) if block.boundary]
    frames = np.concatenate([block.frames for block in blocks] or [rest_frame()[None]])
    is_completed = reply.done.status == "completed"
    return CandidateResponse(np.split(frames, boundaries), is_completed, len(prompt) <= max_frames)


def get_reference_response(exchange: CorpusExchange) -> CandidateResponse:
    return CandidateResponse([sentence.frames for sentence in split_sentences(exchange.response)])


def perturb_responses(exchanges: Sequence[CorpusExchange]) -> Iterator[CandidateResponse]:
    """Yield each reference response at a random speed, with random upper-body joint offsets."""
    for seed, exchange in enumerate(exchanges):
        rng = np.random.default_rng(seed)
        speed = np.exp(rng.uniform(*np.log(_SPEED_RANGE)))
        offsets = to_pose(rng.normal(0, _JOINT_OFFSET_STD, FRAME_SIZE))
        offsets[:12] = 0  # the legs and spine
        sentences = get_reference_response(exchange).sentences
        retimed = (stretch_frames(frames, round(len(frames) / speed)) for frames in sentences)
        yield CandidateResponse([frames + from_pose(offsets) for frames in retimed])


def _build_rest_pose_response(exchange: CorpusExchange) -> CandidateResponse:
    sentences = get_reference_response(exchange).sentences
    return CandidateResponse([np.tile(rest_frame(), (len(frames), 1)) for frames in sentences])


def build_baseline_responses(
    exchanges: Sequence[CorpusExchange], unrelated_exchanges: Sequence[CorpusExchange]
) -> dict[str, Iterator[CandidateResponse]]:
    return {
        "the true reply": map(get_reference_response, exchanges),
        "the true reply, disturbed": perturb_responses(exchanges),
        "another test reply": map(get_reference_response, unrelated_exchanges),
        "stillness": map(_build_rest_pose_response, exchanges),
    }
