"""The autoregressive model's datasets, and collation of labeled conversations into tensors."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from signavox.models.sequence import (
    RECOGNITION_STEPS_PER_BLOCK,
    TokenType,
    Turn,
    pad_token_batch,
    tokenize_turns,
)
from signavox.motion.frame import Frames
from signavox_training.data.corpus.dataset import ExchangeDataset, StoredCorpus
from signavox_training.data.dialogues.dataset import SyntheticCorpus
from signavox_training.data.labels import LabeledConversation, LabeledPrompt, LabeledResponse
from signavox_training.presets import AutoregressivePreset

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CtcTargets:
    """CTC targets for several turns whose time steps are concatenated."""

    input_lengths: list[int]  # time steps per turn
    labels: list[list[int]]
    landmark_indices: Tensor  # for each label, a time step within its sign

    @classmethod
    def from_turns(cls, turns: Sequence[tuple[int, list[int], list[int]]]) -> Self:
        """Each item of `turns` is (input length, labels, landmark indices within the turn)."""
        lengths, labels, landmarks = map(list, zip(*turns, strict=True))
        offsets = accumulate(lengths, initial=0)
        indices = [
            offset + i for offset, turn in zip(offsets, landmarks, strict=False) for i in turn
        ]
        return cls(lengths, labels, torch.tensor(indices, dtype=torch.int64))

    @property
    def feasible_mask(self) -> list[bool]:
        """CTC requires one time step per label, plus a blank between equal adjacent labels."""
        return [
            length >= len(labels) + sum(a == b for a, b in pairwise(labels))
            for length, labels in zip(self.input_lengths, self.labels, strict=True)
        ]


@dataclass(frozen=True)
class ConversationBatch:
    """Positions index the flattened B * N tokens."""

    ids: Tensor  # [B, N, 3]
    blocks: Tensor  # [B, N, 8, 206]
    response_positions: Tensor  # [R]: every response block, each predicted by the previous token
    boundaries: Tensor  # [R]
    frame_labels: Tensor  # [R, 8]
    frame_in_sign: Tensor  # [R, 8]
    frame_markers: Tensor  # [R, 8, 5]
    response_targets: CtcTargets
    prompt_positions: Tensor  # every prompt block and end-of-turn token
    prompt_targets: CtcTargets


def _concatenate_to_tensor(arrays: Sequence[np.typing.ArrayLike]) -> Tensor:
    return torch.as_tensor(np.concatenate(arrays))


def collate_conversations(conversations: Sequence[LabeledConversation]) -> ConversationBatch:
    rows = [[t if isinstance(t, Turn) else t.turn for t in turns] for turns in conversations]
    ids, blocks = pad_token_batch([tokenize_turns(row) for row in rows])
    is_block = ids[..., 0].reshape(-1) == TokenType.BLOCK
    responses, prompts, response_positions, prompt_positions = [], [], [], []
    for row_index, (conversation, row) in enumerate(zip(conversations, rows, strict=True)):
        start = row_index * ids.shape[1]
        for labeled_turn, turn in zip(conversation, row, strict=True):
            positions = np.arange(start + 1, start + turn.token_count)
            if isinstance(labeled_turn, LabeledResponse):
                responses.append(labeled_turn)
                response_positions.append(positions[is_block[positions]])
            elif isinstance(labeled_turn, LabeledPrompt):
                input_length = len(positions) * RECOGNITION_STEPS_PER_BLOCK
                prompts.append((input_length, labeled_turn.labels, labeled_turn.end_time_steps))
                prompt_positions.append(positions)
            start += turn.token_count
    response_turns = [(len(r.turn.blocks), r.labels, r.landmark_blocks) for r in responses]
    return ConversationBatch(
        torch.as_tensor(ids),
        torch.as_tensor(blocks),
        _concatenate_to_tensor(response_positions),
        _concatenate_to_tensor([response.turn.boundaries for response in responses]),
        _concatenate_to_tensor([response.frame_labels for response in responses]),
        _concatenate_to_tensor([response.frame_in_sign for response in responses]),
        _concatenate_to_tensor([response.frame_markers for response in responses]),
        CtcTargets.from_turns(response_turns),
        _concatenate_to_tensor(prompt_positions),
        CtcTargets.from_turns(prompts),
    )


# Takes the approximate number of exchanges to sample.
type ConversationSampler = Callable[[int, np.random.Generator], list[LabeledConversation]]


@dataclass(frozen=True)
class TrainingDataset:
    suggestions: list[str]
    sha256: str
    normalization_frames: Frames
    sample_training_batch: ConversationSampler
    sample_validation_batch: ConversationSampler

    @classmethod
    def from_corpus(
        cls, corpus: SyntheticCorpus | StoredCorpus, preset: AutoregressivePreset
    ) -> Self:
        window, augment_prompts = preset.window, preset.vary_corpus_prompts
        if isinstance(corpus, SyntheticCorpus):
            frames, spec = corpus.collect_normalization_frames(), corpus.dialogue_spec
            sha256 = hashlib.sha256(frames.tobytes() + spec.fingerprint).hexdigest()
            sample_batch = partial(corpus.sample_conversations, window=window)
            return cls(spec.suggestions, sha256, frames, sample_batch, sample_batch)
        training = ExchangeDataset(corpus, "train", window, augment_prompts)
        validation = ExchangeDataset(corpus, "validation", window, augment_prompts)
        oversized_count = training.oversized_count + validation.oversized_count
        message = "%d training and %d validation responses; %d more exceed the context window"
        logger.info(message, len(training), len(validation), oversized_count)
        samplers = training.sample_conversations, validation.sample_conversations
        return cls([], corpus.sha256, training.collect_normalization_frames(), *samplers)
