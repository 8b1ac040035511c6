"""Training labels for turns, derived from the composer's sign spans."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from signavox.compose.composer import Composition
from signavox.lexicon.glosses import (
    extract_fingerspelled_word,
    make_fingerspelled_gloss,
    split_loci,
)
from signavox.models.sequence import (
    BLANK_ID,
    NONMANUAL_MARKER_COUNT,
    RECOGNITION_STEPS_PER_BLOCK,
    Role,
    Turn,
    split_into_blocks,
)
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import BLOCK_FRAMES
from signavox_training.data.augmentation import AugmentedClip


@dataclass(frozen=True)
class LabeledPrompt:
    turn: Turn
    labels: list[int]
    end_time_steps: list[int]  # the recognition time step in which each label's sign ends


@dataclass(frozen=True)
class LabeledResponse:
    turn: Turn
    labels: list[int]  # a fingerspelled word is one label
    landmark_blocks: list[int]  # the middle block of each label's sign
    frame_labels: NDArray[np.int64]  # [L, 8]: the current sign, or the next during a transition
    frame_in_sign: NDArray[np.bool_]  # [L, 8]: False during transitions
    frame_markers: NDArray[np.bool_]  # [L, 8, NONMANUAL_MARKER_COUNT]


# A plain Turn is context only and contributes no loss.
type LabeledConversation = list[LabeledPrompt | LabeledResponse | Turn]


def compute_landmark_block(sign: SignSpan) -> int:
    """Return the index of the block that contains the midpoint of `sign` (Eq. 38)."""
    return (sign.start + sign.end) // 2 // BLOCK_FRAMES


def label_response(composition: Composition, vocabulary: Mapping[str, int]) -> LabeledResponse:
    clip, turn = composition.clip, composition.to_turn()
    frame_labels = np.full(turn.blocks.shape[:2], BLANK_ID, np.int64)
    markers = np.zeros((*frame_labels.shape, NONMANUAL_MARKER_COUNT), np.bool_)
    markers.reshape(-1, NONMANUAL_MARKER_COUNT)[: len(clip.frames)] = composition.marks
    in_sign = np.zeros(frame_labels.shape, np.bool_)
    for sign in reversed(clip.signs):
        frame_labels.reshape(-1)[: sign.end] = vocabulary[sign.gloss]
        in_sign.reshape(-1)[sign.start : sign.end] = True
    labels = [vocabulary[sign.gloss] for sign in clip.signs]
    landmark_blocks = list(map(compute_landmark_block, clip.signs))
    return LabeledResponse(turn, labels, landmark_blocks, frame_labels, in_sign, markers)


def label_prompt(
    clip: Clip, augmented_clip: AugmentedClip, vocabulary: Mapping[str, int]
) -> LabeledPrompt:
    """Label `augmented_clip` with the signs of `clip`, skipping those not in `vocabulary`."""
    all_units = (unit for sign in clip.signs for unit in split_recognition_units(sign))
    units = [(gloss, end) for gloss, end in all_units if gloss in vocabulary]
    end_frames = np.searchsorted(augmented_clip.source_times, [end - 1 for _, end in units])
    end_frames = np.minimum(end_frames, len(augmented_clip.frames) - 1)
    end_time_steps = end_frames * RECOGNITION_STEPS_PER_BLOCK // BLOCK_FRAMES
    turn = Turn(Role.USER, split_into_blocks(augmented_clip.frames))
    return LabeledPrompt(turn, [vocabulary[gloss] for gloss, _ in units], end_time_steps.tolist())


def split_recognition_units(sign: SignSpan) -> list[tuple[str, float]]:
    """Return (gloss, end frame) for `sign`, or for each letter if it is fingerspelled."""
    if sign.source != "fingerspelled":
        return [(split_loci(sign.gloss)[0], sign.end)]
    letters = extract_fingerspelled_word(sign.gloss) or sign.gloss
    ends = np.linspace(sign.start, sign.end, len(letters) + 1)[1:]
    return list(zip(map(make_fingerspelled_gloss, letters), ends, strict=True))
