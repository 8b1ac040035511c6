"""Turns, split into blocks of eight frames, and the decoder's ChatML-like token layout:

<user> block block <turn end> <assistant> block <sentence end> block <turn end>
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE, Frames

# Label 0 of every vocabulary: the CTC blank, and the label of a transition frame.
BLANK_ID = 0
# CTC time steps for each block of a user turn. A block can span several fingerspelled letters.
RECOGNITION_STEPS_PER_BLOCK = 4
# Yes/no question, wh-question, negation, topic, conditional.
NONMANUAL_MARKER_COUNT = 5


class Role(IntEnum):
    USER = 0
    ASSISTANT = 1


class Boundary(IntEnum):
    """The unit that ends with a block."""

    NONE = 0
    SENTENCE = 1
    TURN = 2


class TokenType(IntEnum):
    BLOCK = 0
    SENTENCE_END = Boundary.SENTENCE
    TURN_END = Boundary.TURN
    ROLE = 3


def count_blocks(frame_count: int) -> int:
    return -(-frame_count // BLOCK_FRAMES)


def split_into_blocks(frames: Frames) -> Frames:
    """Reshape [T, 206] to [blocks, 8, 206], padding the last block with the last frame."""
    indices = np.minimum(np.arange(count_blocks(len(frames)) * BLOCK_FRAMES), len(frames) - 1)
    return np.asarray(frames[indices].reshape(-1, BLOCK_FRAMES, FRAME_SIZE))


class Hypothesis(NamedTuple):
    gloss: str
    confidence: float


# For each sign of a turn, the recognizer's hypotheses, most probable first.
type TurnSigns = Sequence[Sequence[Hypothesis]]


@dataclass(frozen=True, eq=False)
class Turn:
    """A completed turn. Live input is not segmented, so user turns have no `sentence_ends`."""

    role: Role
    blocks: Frames  # [L, 8, 206], with L >= 1
    sentence_ends: frozenset[int] = frozenset()  # indices of the blocks that end a sentence
    signs: TurnSigns | None = None  # if None, the conversation model recognizes `blocks` itself

    @property
    def boundaries(self) -> list[Boundary]:
        return [
            Boundary.SENTENCE if index in self.sentence_ends else Boundary.NONE
            for index in range(len(self.blocks) - 1)
        ] + [Boundary.TURN]

    @property
    def token_count(self) -> int:
        """One role token, one token per block, and one per sentence or turn boundary."""
        inner_boundary_count = sum(index < len(self.blocks) - 1 for index in self.sentence_ends)
        return len(self.blocks) + inner_boundary_count + 2


@dataclass(frozen=True)
class ContextWindow:
    """The sequence lengths that a model was trained on."""

    context_turns: int  # maximum turns before a response
    context_slots: int  # maximum tokens before a response
    reply_slots: int  # maximum blocks in a response

    def truncate_history(self, history: Sequence[Turn], reserved_turns: int = 0) -> list[Turn]:
        """Return the newest whole turns that fit, leaving space for `reserved_turns` more."""
        turns: list[Turn] = []
        token_count = 0
        for turn in reversed(history):
            token_count += turn.token_count
            if (
                len(turns) + reserved_turns >= self.context_turns
                or token_count > self.context_slots
            ):
                break
            turns.append(turn)
        return turns[::-1]


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int64]  # [N, 3]: token type, role, and turn index within the context window
    blocks: Frames  # [N, 8, 206], zero for special tokens
    signs: Mapping[int, TurnSigns] = field(default_factory=dict)  # by the index of a turn end

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, span: slice) -> Tokens:
        indices = range(len(self))[span]
        signs = {indices.index(i): value for i, value in self.signs.items() if i in indices}
        return Tokens(self.ids[span], self.blocks[span], signs)

    @property
    def token_types(self) -> NDArray[np.int64]:
        return self.ids[:, 0]


def _allocate_tokens(token_types: Sequence[int], role: Role, turn_index: int) -> Tokens:
    ids = np.array([(token_type, role, turn_index) for token_type in token_types], np.int64)
    return Tokens(ids.reshape(-1, 3), np.zeros((len(ids), BLOCK_FRAMES, FRAME_SIZE), np.float32))


def make_special_token(token_type: TokenType, role: Role, turn_index: int) -> Tokens:
    return _allocate_tokens([token_type], role, turn_index)


def tokenize_blocks(
    blocks: Frames, boundaries: Sequence[Boundary], role: Role, turn_index: int
) -> Tokens:
    """Tokenize `blocks` [L, 8, 206], each followed by its boundary token if it has one."""
    token_types: list[int] = []
    for boundary in boundaries:
        token_types += [TokenType.BLOCK, boundary] if boundary else [TokenType.BLOCK]
    tokens = _allocate_tokens(token_types, role, turn_index)
    tokens.blocks[tokens.token_types == TokenType.BLOCK] = blocks
    return tokens


def concatenate_tokens(parts: Sequence[Tokens]) -> Tokens:
    parts = parts or [_allocate_tokens([], Role.USER, 0)]
    ids = np.concatenate([part.ids for part in parts])
    offsets = accumulate(map(len, parts), initial=0)
    signs = {
        offset + index: value
        for offset, part in zip(offsets, parts, strict=False)
        for index, value in part.signs.items()
    }
    return Tokens(ids, np.concatenate([part.blocks for part in parts]), signs)


def attach_turn_signs(tokens: Tokens, turn: Turn) -> Tokens:
    """Add the signs of `turn`, whose end is the last of `tokens`."""
    return tokens if turn.signs is None else replace(tokens, signs={len(tokens) - 1: turn.signs})


def tokenize_turns(turns: Sequence[Turn], first_turn_index: int = 0) -> Tokens:
    parts = []
    for turn_index, turn in enumerate(turns, first_turn_index):
        parts.append(make_special_token(TokenType.ROLE, turn.role, turn_index))
        tokens = tokenize_blocks(turn.blocks, turn.boundaries, turn.role, turn_index)
        parts.append(attach_turn_signs(tokens, turn))
    return concatenate_tokens(parts)


def pad_token_batch(rows: Sequence[Tokens]) -> tuple[NDArray[np.int64], Frames]:
    """Stack `rows` into a batch. Padding is zero, since NaN propagates through attention masks."""
    shape = len(rows), max(map(len, rows))
    ids = np.zeros((*shape, 3), np.int64)
    blocks = np.zeros((*shape, BLOCK_FRAMES, FRAME_SIZE), np.float32)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row.ids
        blocks[index, : len(row)] = row.blocks
    return ids, blocks


def generate_block_noise(seed: int, turn_index: int, block_index: int) -> Frames:
    """Return the flow heads' initial noise. No RNG state is shared between sessions."""
    rng = np.random.default_rng([seed, turn_index, block_index])
    return rng.standard_normal((BLOCK_FRAMES, FRAME_SIZE), np.float32)
