"""A planned response's blocks: their conditioning, labels and the bounds on their samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.displacements import compute_displacements, compute_transition_lengths
from signavox.lexicon.posture import SignContext, add_posture
from signavox.lexicon.sentence import NonManualMarker
from signavox.lexicon.sign import Sign
from signavox.lexicon.verified_frames import find_verified_frames
from signavox.models.runner import GeneratedBlock
from signavox.models.sequence import BLANK_ID, NONMANUAL_MARKER_COUNT, Boundary, split_into_blocks
from signavox.models.signavox.gloss_sequence import (
    FrameConditioning,
    OutputToken,
    TimedSign,
    build_frame_conditioning,
)
from signavox.motion.collision.transitions import resolve_timeline_collisions
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE, LEFT_HAND, RIGHT_HAND, Frames
from signavox.motion.head import HEAD_COLUMNS, NECK_COLUMNS, compute_head_gains
from signavox.motion.interpolation import compute_minimum_jerk_profile
from signavox.motion.timeline import Timeline

# How far a sample may depart from the signs' forms, in radians. The flow heads distort poses that
# they were not trained on, and an error in the torso or an arm would move a hand into the body.
_FINGER_DEVIATIONS, _HEAD_DEVIATIONS = np.zeros((2, FRAME_SIZE), np.float32)
_FINGER_DEVIATIONS[np.r_[LEFT_HAND, RIGHT_HAND]] = 0.015
_HEAD_DEVIATIONS[np.r_[NECK_COLUMNS, HEAD_COLUMNS]] = 0.15
# With this many frames before the first sign, block 0 depends on no other sign.
_MIN_PREPARATION_FRAMES = BLOCK_FRAMES - 1


class PlannedSign(NamedTuple):
    gloss: str
    token: OutputToken
    transition_frames: int  # before the stroke
    hold_frames: int


@dataclass(frozen=True)
class _BlockTable:
    """The arrays of L blocks."""

    conditioning: Frames  # [L, 8, FRAME_CONDITIONING_SIZE]
    prototypes: Frames  # [L, 8, 206]: what the flow heads are trained to reproduce
    references: Frames  # [L, 8, 206]: `prototypes` with posture, and without collisions
    head_gains: Frames  # [L, 8, 1]: zero while a hand is at the head
    glosses: NDArray[np.int64]  # [L, 8]
    marks: NDArray[np.bool_]  # [L, 8, NONMANUAL_MARKER_COUNT]
    boundaries: list[Boundary]


class ResponseMotion:
    """To keep block 0 fast, the others are built only when one of them is requested."""

    def __init__(
        self, plan: Sequence[PlannedSign], retraction_frames: int, get_sign: Callable[[str], Sign]
    ) -> None:
        self._plan, self._retraction_frames, self._get_sign = plan, retraction_frames, get_sign
        # Block 0 is that of a response which holds the first pose of the first sign.
        sign = get_sign(plan[0].gloss)
        signs = [replace(sign, frames=sign.frames[:1])]
        lengths = _compute_lengths(
            signs, [max(plan[0].transition_frames, _MIN_PREPARATION_FRAMES), 0]
        )
        conditioning = self._build_conditioning(signs, [lengths[0], 0])
        timeline = replace(conditioning.timeline, frames=conditioning.timeline.frames.copy())
        timeline = resolve_timeline_collisions(timeline, timeline.compute_pinned_mask())
        self._preparation = timeline.frames[: timeline.starts[0]]
        self._first_table = self._build_table(signs, conditioning, timeline)

    def get_conditioning(self, block_index: int) -> Frames:
        """Return [8, FRAME_CONDITIONING_SIZE]. An index past the end selects the last block."""
        table, index = self._find_block(block_index)
        return np.asarray(table.conditioning[index])

    def build_block(self, block_index: int, sample: Frames) -> GeneratedBlock:
        """Return the block for the flow heads' `sample` [8, 206]. NaN in it is preserved."""
        table, index = self._find_block(block_index)
        bounds = _FINGER_DEVIATIONS + _HEAD_DEVIATIONS * table.head_gains[index]
        frames = table.references[index] + (sample - table.prototypes[index]).clip(-bounds, bounds)
        boundary = table.boundaries[index]
        return GeneratedBlock(frames, boundary, table.glosses[index], table.marks[index])

    def _find_block(self, block_index: int) -> tuple[_BlockTable, int]:
        table = self._full_table if block_index else self._first_table
        return table, min(block_index, len(table.boundaries) - 1)

    @cached_property
    def _full_table(self) -> _BlockTable:
        signs = [self._get_sign(planned.gloss) for planned in self._plan]
        predicted_lengths = [*(p.transition_frames for p in self._plan), self._retraction_frames]
        lengths = _compute_lengths(signs, predicted_lengths)
        start = len(self._preparation)
        conditioning = self._build_conditioning(signs, [start - 1, *lengths[1:]])
        prototypes = conditioning.timeline.frames
        timeline = replace(conditioning.timeline, frames=prototypes.copy())
        add_posture(
            timeline, list(map(_build_sign_context, self._plan, signs, strict=True)), seed=0
        )
        # The posture fades in after block 0.
        progress = np.arange(1 - BLOCK_FRAMES, len(prototypes) + 1 - BLOCK_FRAMES) / BLOCK_FRAMES
        posture = timeline.frames - prototypes
        posture *= compute_minimum_jerk_profile(progress.clip(0, 1))[:, None].astype(np.float32)
        timeline.frames[:start], timeline.frames[start:] = self._preparation, prototypes[start:]
        timeline.frames[:] += posture
        is_verified = find_verified_frames(timeline, signs) & ~posture[:, HEAD_COLUMNS].any(axis=1)
        is_verified[:start] = True
        timeline = resolve_timeline_collisions(timeline, is_verified)
        return self._build_table(signs, conditioning, timeline)

    def _build_conditioning(
        self, signs: Sequence[Sign], transition_lengths: Sequence[int]
    ) -> FrameConditioning:
        timed_signs = [
            TimedSign(sign.frames, planned.token.marks, length, planned.hold_frames)
            for sign, planned, length in zip(signs, self._plan, transition_lengths, strict=False)
        ]
        return build_frame_conditioning(timed_signs, retraction_frames=transition_lengths[-1])

    def _build_table(
        self, signs: Sequence[Sign], conditioning: FrameConditioning, corrected: Timeline
    ) -> _BlockTable:
        if len(corrected.frames) > len(conditioning.timeline.frames):
            sources, targets = corrected.get_transition_edges()
            conditioning = self._build_conditioning(signs, (targets - sources - 1).tolist())
        references, tokens = split_into_blocks(corrected.frames), [p.token for p in self._plan]
        boundaries = [Boundary.NONE] * (len(references) - 1) + [Boundary.TURN]
        for token, hold_end in zip(tokens, corrected.hold_ends[:-1], strict=False):
            if token.ends_sentence:
                boundaries[(hold_end - 1) // BLOCK_FRAMES] = Boundary.SENTENCE
        frames = references.reshape(-1, FRAME_SIZE)
        head_gains = compute_head_gains(frames, np.ones(len(frames), bool))
        # A transition frame has the sign index -1, which selects the blank last entry.
        glosses = np.array([*(token.gloss for token in tokens), BLANK_ID])
        marks = np.array([*(token.marks for token in tokens), [False] * NONMANUAL_MARKER_COUNT])
        return _BlockTable(
            conditioning.values,
            split_into_blocks(conditioning.timeline.frames),
            references,
            head_gains.astype(np.float32).reshape(-1, BLOCK_FRAMES, 1),
            glosses[conditioning.sign_indices],
            marks[conditioning.sign_indices],
            boundaries,
        )


def _compute_lengths(signs: Sequence[Sign], predicted_lengths: Sequence[int]) -> list[int]:
    """A corrected sign can be further from its neighbors than the form that the decoder learned."""
    displacements = compute_displacements(signs)
    return list(map(int, np.maximum(predicted_lengths, compute_transition_lengths(displacements))))


def _build_sign_context(planned: PlannedSign, sign: Sign) -> SignContext:
    gloss, token, *_ = planned
    markers, is_spelled = set(compress(NonManualMarker, token.marks)), sign.source != "lexicon"
    return SignContext(gloss, markers, token.ends_sentence, sign.locus_azimuth, is_spelled)
