"""Runs the autoregressive model on drafts: its blocks are departures from the planned signs."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from signavox.models.runner import GeneratedBlock, ModelRunner, RecognizedLabel
from signavox.models.sequence import (
    BLANK_ID,
    NONMANUAL_MARKER_COUNT,
    Boundary,
    Role,
    Tokens,
    TokenType,
)
from signavox.models.signavox.autoregressive_runner import AutoregressiveRunner, DecoderCache
from signavox.models.signavox.draft import Draft, apply_departures
from signavox.motion.collision.detection import find_colliding_frames
from signavox.motion.collision.solver import resolve_collisions
from signavox.motion.frame import BLOCK_FRAMES, Frames
from signavox.motion.rest import rest_frame

# Above the composer's, so that a contact that the draft already has is left unchanged.
_TOLERANCE_METERS = 0.006
# The draft has the captions. These are read-only.
_BLANK_GLOSSES = np.broadcast_to(np.int64(BLANK_ID), BLOCK_FRAMES)
_NO_MARKS = np.broadcast_to(False, (BLOCK_FRAMES, NONMANUAL_MARKER_COUNT))


def _make_idle_draft() -> Draft:
    """Return the draft of a request that has none, as in the warm-up."""
    frames = np.tile(rest_frame(), (4 * BLOCK_FRAMES, 1))
    return Draft(frames, np.array([[1, 4], [28, 30]]), [len(frames) - 1])


@dataclass(eq=False)
class DraftCache:
    decoder: DecoderCache
    draft: Draft = field(default_factory=_make_idle_draft)
    block_count: int = 0  # of the response, in `decoder`

    @property
    def draft_index(self) -> int:
        """The next block of `draft`. After its end, the last one repeats."""
        return min(self.block_count, self.draft.block_count - 1)


class DraftRunner(ModelRunner[DraftCache]):
    """A cache holds one response, and is truncated only to zero tokens."""

    def __init__(self, runner: AutoregressiveRunner[Any]) -> None:
        self._runner = runner
        self.max_prefill_tokens = runner.max_prefill_tokens

    def create_cache(self) -> DraftCache:
        return DraftCache(self._runner.create_cache())

    def set_draft(self, cache: DraftCache, draft: Draft) -> None:
        cache.draft = draft

    def truncate_cache(self, cache: DraftCache, length: int) -> None:
        self._runner.truncate_cache(cache.decoder, length)
        cache.block_count = 0

    def prefill_tokens(self, caches: Sequence[DraftCache], tokens: Sequence[Tokens]) -> None:
        rows = list(map(_convert_to_departures, caches, tokens, strict=True))
        self._runner.prefill_tokens([cache.decoder for cache in caches], rows)

    def recognize_turn(self, cache: DraftCache) -> list[RecognizedLabel]:
        """The gateway recognizes this model's turns."""
        return []

    def sample_blocks(
        self, caches: Sequence[DraftCache], noise: Frames, mirrored_rows: Container[int] = ()
    ) -> list[GeneratedBlock]:
        """A draft already has the forms that are correct after mirroring."""
        blocks = np.array([cache.draft.blocks[cache.draft_index] for cache in caches])
        forms = np.array([cache.draft.forms[cache.draft_index] for cache in caches])
        boundaries = [Boundary.NONE] * len(caches)
        # A block without forms has no transition to generate, and ends nothing.
        if rows := forms.any(axis=(1, 2)).nonzero()[0].tolist():
            sampled = [caches[row] for row in rows]
            decoders = [cache.decoder for cache in sampled]
            samples = self._runner.sample_blocks(decoders, noise[rows], forms=forms[rows])
            progress = np.array([cache.draft.progress[cache.draft_index] for cache in sampled])
            frames = apply_departures(blocks[rows], progress, np.array([s.frames for s in samples]))
            _resolve_block_collisions(frames, (progress > 0) & np.isfinite(frames).all(axis=-1))
            blocks[rows] = frames
            for row, cache, sample in zip(rows, sampled, samples, strict=True):
                boundaries[row] = _limit_boundary(sample, cache)
        return [
            GeneratedBlock(block.copy(), boundary, _BLANK_GLOSSES, _NO_MARKS)
            for block, boundary in zip(blocks, boundaries, strict=True)
        ]


def _resolve_block_collisions(blocks: Frames, is_generated: NDArray[np.bool_]) -> None:
    """Correct `blocks` [B, 8, 206] in place. No row's correction depends on another row."""
    rows = is_generated.nonzero()[0]
    if len(blocks) > 1 and len(rows):
        rows = rows[find_colliding_frames(blocks[is_generated], _TOLERANCE_METERS)]
    for row in set(rows.tolist()):
        resolve_collisions(blocks[row], _TOLERANCE_METERS, is_verified=~is_generated[row])


def _convert_to_departures(cache: DraftCache, tokens: Tokens) -> Tokens:
    departures = np.zeros(tokens.blocks.shape, np.float32)
    for index, (token_type, role, _) in enumerate(tokens.ids.tolist()):
        if token_type == TokenType.BLOCK and role == Role.ASSISTANT:
            block = tokens.blocks[index]
            departures[index] = cache.draft.compute_departures(block, cache.draft_index)
            cache.block_count += 1
    return Tokens(tokens.ids, departures)


def _limit_boundary(sample: GeneratedBlock, cache: DraftCache) -> Boundary:
    """A response cannot end before its draft does, which would drop signs."""
    is_early = cache.block_count < cache.draft.block_count - 1
    return Boundary.NONE if is_early and sample.boundary is Boundary.TURN else sample.boundary
