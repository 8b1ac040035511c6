"""The flow heads' corpus: composed replies and random sentences, each with its draft."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.compose.composer import ComposeOptions, Composer
from signavox.compose.draft import build_draft, create_draft_composer
from signavox.dialogue.script import PLACEHOLDER_PATTERN, DialogueScript
from signavox.lexicon.sentence import parse_glosses
from signavox.models.sequence import (
    Boundary,
    Role,
    TokenType,
    concatenate_tokens,
    make_special_token,
    split_into_blocks,
    tokenize_blocks,
)
from signavox.models.signavox.draft import ARM_COLUMNS, DEPARTURE_GAIN, Draft
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE, Frames

# A transition that crosses into the next block is displaced with this probability, and by up to
# this standard deviation. The next block must then continue from the displaced one.
_DISPLACEMENT_RATE, _MAX_DISPLACEMENT_RADIANS = 0.4, 0.06


class DraftExample(NamedTuple):
    draft: Draft
    departures: NDArray[np.float16]  # [L, 8, 206]: of the composed target


class DraftBatch(NamedTuple):
    ids: NDArray[np.int64]  # [B, N, 3]
    blocks: Frames  # [B, N, 8, 206]: the departures that are fed back
    positions: NDArray[np.intp]  # [R]: the flat index of the token before each target block
    targets: Frames  # [R, 8, 206]
    forms: Frames  # [R, 8, FORM_SIZE]
    is_transition: NDArray[np.bool_]  # [R, 8]
    boundaries: NDArray[np.int64]  # [R]


def sample_gloss_texts(
    script: DialogueScript, glosses: Sequence[str], count: int, rng: Random
) -> list[str]:
    """Half are replies, and half random signs, since a served lexicon can have any forms."""
    replies = [t.reply for e in script.exchanges for t in e.replies if not t.is_repeat]
    replies = rng.sample(replies, min(len(replies), count // 2))
    texts = [PLACEHOLDER_PATTERN.sub(lambda _: rng.choice(glosses), reply) for reply in replies]
    while len(texts) < count:
        sentences = (rng.choices(glosses, k=rng.randint(2, 7)) for _ in range(rng.randint(1, 3)))
        texts.append(". ".join(map(" ".join, sentences)))
    return texts


def compose_examples(composer: Composer, gloss_texts: Iterable[str]) -> Iterator[DraftExample]:
    """Omits a text whose target and draft differ in timing, after a collision's detour."""
    draft_composer = create_draft_composer(composer)
    options = ComposeOptions(transition=composer.default_transition)
    for sentences in map(parse_glosses, gloss_texts):
        drafted = draft_composer.compose_sentences(sentences, options)
        target = composer.compose_sentences(sentences, options) if composer.braid else drafted
        draft, frames = build_draft(drafted), target.clip.frames
        if target.clip.signs == drafted.clip.signs and len(frames) == len(draft.frames):
            # The copy keeps the cached arrays out of the corpus.
            copy = replace(draft)
            departures = copy.compute_departures(split_into_blocks(frames), slice(None))
            yield DraftExample(
                draft, (departures * (copy.progress[..., None] > 0)).astype(np.float16)
            )


def collate_drafts(examples: Sequence[DraftExample], rng: np.random.Generator | None) -> DraftBatch:
    """With `rng`, some fed-back blocks are displaced."""
    rows = [_tokenize_example(example, rng) for example in examples]
    length = max(row.ids.shape[1] for row in rows)
    ids = np.zeros((len(rows), length, 3), np.int64)
    blocks = np.zeros((len(rows), length, BLOCK_FRAMES, FRAME_SIZE), np.float32)
    for index, row in enumerate(rows):
        ids[index, : row.ids.shape[1]], blocks[index, : row.ids.shape[1]] = (
            row.ids[0],
            row.blocks[0],
        )
    positions = np.concatenate([row.positions + index * length for index, row in enumerate(rows)])
    return DraftBatch(
        ids, blocks, positions, *map(np.concatenate, list(zip(*rows, strict=True))[3:])
    )


def _tokenize_example(example: DraftExample, rng: np.random.Generator | None) -> DraftBatch:
    draft = replace(example.draft)
    inputs, targets = example.departures.astype(np.float32), example.departures.astype(np.float32)
    if rng:
        _displace_transitions(
            draft, inputs.reshape(-1, FRAME_SIZE), targets.reshape(-1, FRAME_SIZE), rng
        )
    boundaries = np.zeros(draft.block_count, np.int64)
    boundaries[np.array(draft.sentence_ends[:-1], np.intp) // BLOCK_FRAMES] = Boundary.SENTENCE
    boundaries[-1] = Boundary.TURN
    role = make_special_token(TokenType.ROLE, Role.ASSISTANT, 0)
    tokens = concatenate_tokens(
        [role, tokenize_blocks(inputs, list(map(Boundary, boundaries.tolist())), Role.ASSISTANT, 0)]
    )
    positions = np.flatnonzero(tokens.token_types == TokenType.BLOCK) - 1
    return DraftBatch(
        tokens.ids[None],
        tokens.blocks[None],
        positions,
        targets,
        draft.forms,
        draft.progress > 0,
        boundaries,
    )


def _displace_transitions(
    draft: Draft, inputs: Frames, targets: Frames, rng: np.random.Generator
) -> None:
    """Edit `inputs` and `targets` [L * 8, 206] in place."""
    bump = np.sin(np.pi * draft.progress.reshape(-1, 1))
    for start, end in zip(draft.spans[:-1, 1], draft.spans[1:, 0], strict=True):
        next_block_start = (start // BLOCK_FRAMES + 1) * BLOCK_FRAMES
        if next_block_start < end and rng.random() < _DISPLACEMENT_RATE:
            scale = DEPARTURE_GAIN * rng.uniform(0, _MAX_DISPLACEMENT_RADIANS)
            offset = rng.normal(0, scale, len(ARM_COLUMNS))
            inputs[start:end, ARM_COLUMNS] += bump[start:end] * offset
            targets[next_block_start:end, ARM_COLUMNS] += bump[next_block_start:end] * offset
