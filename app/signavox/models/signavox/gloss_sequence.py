"""The planned model's inputs: the decoder's tokens, and the flow heads' per-frame conditioning.

Token layout: previous turn's signs | prompt signs | <eos> <intent> sign sign sign <eos>
"""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form
from signavox.lexicon.numerals import is_numeral
from signavox.models.recognizer.decoding import TOP_K, NBestList
from signavox.models.sequence import NONMANUAL_MARKER_COUNT, TurnSigns, count_blocks
from signavox.motion.frame import BLOCK_FRAMES, FPS, FRAME_SIZE, Frames
from signavox.motion.interpolation import compute_minimum_jerk_profile
from signavox.motion.rotations import FloatArray
from signavox.motion.timeline import Timeline, build_timeline

# The word ID of out-of-vocabulary signs, and the output token that starts and ends a response.
UNKNOWN_ID, EOS_ID = 0, 0
_MIN_SPELLING_SIMILARITY = 0.75
# The prototype frame, the non-manual markers, two transition phases, and the headshake signal.
FRAME_CONDITIONING_SIZE = FRAME_SIZE + NONMANUAL_MARKER_COUNT + 3
_HEADSHAKE_HERTZ = 2.2


class SegmentType(IntEnum):
    PREVIOUS_USER_TURN = 0
    PREVIOUS_RESPONSE = 1
    PROMPT = 2
    PLAN = 3


class OutputToken(BaseModel, frozen=True, extra="forbid"):
    """One sign of a response. A token with the blank `gloss`, 0, is EOS or an intent."""

    gloss: int = 0
    word: int = UNKNOWN_ID
    marks: tuple[bool, ...] = ()
    ends_sentence: bool = False


@dataclass(frozen=True)
class SignTokens:
    labels: NDArray[np.int64]  # [N, TOP_K]: word IDs, or output token IDs plus the word count
    weights: NDArray[np.float32]
    places: NDArray[np.int64]  # [N]: `SegmentType` values

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def from_segments(cls, segments: Sequence[SignTokens]) -> SignTokens:
        return cls(
            np.concatenate([segment.labels for segment in segments]),
            np.concatenate([segment.weights for segment in segments]),
            np.concatenate([segment.places for segment in segments]),
        )


class PlannerVocabulary(BaseModel, frozen=True, extra="forbid"):
    words: list[str]
    # For each recognition label: its word ID (all letters share one, as do all numbers), and the
    # characters that it contributes to a fingerspelled word or a number.
    reading_words: list[int]
    parts: list[str]
    steps: list[OutputToken]
    # Token IDs of the fallback response, for unrecognized or out-of-domain input.
    otherwise: list[int]
    # Maximum prompt length in words, and maximum response length in tokens, in the training data.
    longest_turn: int
    longest_plan: int


class SignTokenizer:
    def __init__(self, vocabulary: PlannerVocabulary, label_names: Sequence[str] = ()) -> None:
        """`encode_hypotheses` requires `label_names`, the gloss of each recognition label."""
        self._word_ids_by_gloss = dict(zip(label_names, vocabulary.reading_words, strict=False))
        self._word_ids, self._characters = np.array(vocabulary.reading_words), vocabulary.parts
        self._output_token_offset = len(vocabulary.words)
        # The fingerspelled words and numbers that are in the vocabulary.
        self._literal_ids = {
            word.removeprefix("fs-"): word_id
            for word_id, word in enumerate(vocabulary.words)
            if word.startswith("fs-") or word.isdigit()
        }
        self._spelled_words = [word for word in self._literal_ids if not word.isdigit()]

    def encode_turn(self, signs: NBestList, segment_type: SegmentType) -> SignTokens:
        """Consecutive signs with one word ID, such as the letters of a name, become one token."""
        word_ids = self._word_ids[signs.labels]
        starts = _find_word_starts(word_ids[:, 0])
        labels, weights = word_ids[starts], signs.probabilities[starts]
        characters = [self._characters[label] for label in signs.labels[:, 0]]
        for index, (start, end) in enumerate(pairwise([*starts, len(characters)])):
            text = "".join(characters[start:end])
            if characters[start] and (literal_id := self._find_literal_id(text)):
                # The generic name or number word and the literal word get equal weight.
                labels[index, 1], weights[index] = literal_id, 0
                weights[index, :2] = 0.5
        return SignTokens(labels, weights, np.full(len(starts), segment_type))

    def encode_hypotheses(self, signs: TurnSigns, segment_type: SegmentType) -> SignTokens:
        """As `encode_turn`, for whole words and numbers that are named by their glosses."""
        labels, weights = np.zeros((len(signs), TOP_K), np.int64), np.zeros((len(signs), TOP_K))
        for index, hypotheses in enumerate(signs):
            for rank, (gloss, confidence) in enumerate(hypotheses[:TOP_K]):
                labels[index, rank], weights[index, rank] = self._find_word_id(gloss), confidence
            gloss = hypotheses[0].gloss
            text = gloss if is_numeral(gloss) else extract_fingerspelled_word(gloss)
            if text and (literal_id := self._find_literal_id(text)):
                labels[index, 1], weights[index] = literal_id, 0
                weights[index, :2] = 0.5
        starts = _find_word_starts(labels[:, 0])
        segment_types = np.full(len(starts), segment_type)
        return SignTokens(labels[starts], weights[starts].astype(np.float32), segment_types)

    def _find_word_id(self, gloss: str) -> int:
        if is_numeral(gloss):
            gloss = "1"
        elif gloss.startswith("fs-"):
            gloss = "fs-A"
        fallback_id = self._word_ids_by_gloss.get(get_citation_form(gloss), UNKNOWN_ID)
        return self._word_ids_by_gloss.get(gloss, fallback_id)

    def _find_literal_id(self, text: str) -> int | None:
        """Match a number exactly, and a fingerspelled word by string similarity."""
        if text.isdigit():
            return self._literal_ids.get(text)
        matches = get_close_matches(text, self._spelled_words, 1, _MIN_SPELLING_SIMILARITY)
        return self._literal_ids[matches[0]] if matches else None

    def encode_response(self, token_ids: Sequence[int]) -> SignTokens:
        labels = np.zeros((len(token_ids), TOP_K), np.int64)
        weights = np.zeros(labels.shape, np.float32)
        labels[:, 0], weights[:, 0] = np.add(token_ids, self._output_token_offset), 1
        return SignTokens(labels, weights, np.full(len(token_ids), SegmentType.PLAN))


def _find_word_starts(word_ids: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.flatnonzero((np.diff(word_ids, prepend=-1) != 0) | (word_ids == UNKNOWN_ID))


def compute_headshake(frame_count: int) -> FloatArray:
    """Return a sinusoid in [-1, 1] with phase 0 at the first frame of the clip."""
    return np.asarray(np.sin(2 * np.pi * _HEADSHAKE_HERTZ / FPS * np.arange(frame_count)))


@dataclass(frozen=True)
class TimedSign:
    prototype: Frames
    marks: Sequence[bool]
    transition_frames: int  # before the stroke
    hold_frames: int  # after the stroke


@dataclass(frozen=True)
class FrameConditioning:
    values: Frames  # [blocks, 8, FRAME_CONDITIONING_SIZE]
    sign_indices: NDArray[np.intp]  # [blocks, 8]: the sign in progress, or -1
    timeline: Timeline  # of the prototypes, without the padding


def build_frame_conditioning(
    signs: Sequence[TimedSign], retraction_frames: int
) -> FrameConditioning:
    """Encode the timeline of the prototypes of `signs`, padded with rest to whole blocks."""
    timeline = build_timeline(
        [sign.prototype for sign in signs],
        [*(sign.transition_frames for sign in signs), retraction_frames],
        [sign.hold_frames for sign in signs],
    )
    last = len(timeline.frames) - 1
    indices = np.arange(count_blocks(last + 1) * BLOCK_FRAMES)
    # A transition has the index of the sign after it, and the retraction has `len(signs)`.
    sign_indices = np.searchsorted(timeline.hold_ends, indices, side="right")
    source = np.r_[0, timeline.hold_ends - 1][sign_indices]
    target = np.r_[timeline.starts, last][sign_indices]
    in_transition = (source < indices) & (indices < target)
    progress = np.where(in_transition, (indices - source) / (target - source), 1)
    in_stroke = (target <= indices) & (indices < np.r_[timeline.ends, 0][sign_indices])

    no_marks = [False] * NONMANUAL_MARKER_COUNT
    marks = np.array([*(sign.marks for sign in signs), no_marks])[sign_indices]
    marks[0] = False
    rows = np.hstack([timeline.frames[indices.clip(max=last)], marks])
    # The flow heads are trained on transitions that blend every value linearly, without slerp.
    start, end = rows[source[in_transition]], rows[target[in_transition]]
    weights = compute_minimum_jerk_profile(progress[in_transition])
    rows[in_transition] = start + (end - start) * weights[:, None]
    phases = np.sin(np.pi * progress), np.sin(2 * np.pi * progress), compute_headshake(len(rows))
    values = np.column_stack([rows, *phases]).astype(np.float32)
    return FrameConditioning(
        values.reshape(-1, BLOCK_FRAMES, FRAME_CONDITIONING_SIZE),
        np.where(in_stroke, sign_indices, -1).reshape(-1, BLOCK_FRAMES),
        timeline,
    )
