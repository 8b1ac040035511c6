"""From rows to the open turn's signs, and to the turn's end."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from signavox.models.recognizer.encoder_stream import EncodedSteps
from signavox.models.recognizer.keypoints import Keypoints
from signavox.motion.frame import Frames
from signavox.protocol.messages import ConversationOptions, InputWarning, TurnPartial
from signavox.recognition.recognizer import SignRecognizer
from signavox.recognition.turn_detector import TurnDetector, has_raised_hand
from signavox.recognition.turn_recognizer import Recognition, TurnRecognizer
from signavox.session.input_decoder import NO_FRAMES, InputDecoder

# Rows are processed in chunks, since a few cost little more than one. A detected turn starts and
# ends at a chunk's edge, so its chunks are shorter.
_CHUNK_SECONDS = {"none": 0.32, "hands_down": 0.16}
# Without turn detection, chunks are joined up to this duration.
_MAX_CHUNK_SECONDS = 10
# A message with this much input is a recording.
MIN_RECORDING_SECONDS = 1
_PRE_ROLL_CHUNKS = 4
# If input starts with a raised hand, a turn that starts within this many chunks began earlier.
_FRAGMENT_CHUNKS = 10
# Less certain signs do not cancel a response until their turn is committed.
_MIN_INTERRUPT_CONFIDENCE = 0.3


class InputChunk(NamedTuple):
    rows: Frames
    brow_heights: list[float]  # by row
    end_offset: int  # of the last row, in the session's input


class EncodedChunk(NamedTuple):
    rows: Frames  # normalized
    keypoints: Keypoints
    warnings: list[InputWarning]
    steps: EncodedSteps


@dataclass
class InputUpdate:
    rows: Frames  # normalized, to append to the open turn
    messages: list[InputWarning | TurnPartial]


class TurnAction(Enum):
    """What a session does with a detected turn, after a chunk."""

    CONTINUE = auto()
    INTERRUPT = auto()  # cancel the response, and then decide again
    DISCARD = auto()


class InputPipeline:
    """Recognizes the open turn and, with turn detection, decides when it starts and ends."""

    def __init__(self, recognizer: SignRecognizer, decoder: InputDecoder) -> None:
        self._recognizer, self.decoder = recognizer, decoder
        self.brow_height = 0.0
        # Set if the input before the next chunk was lost. A detected turn may then be a fragment.
        self.may_start_mid_turn = False
        self._pending_rows: list[Frames] = []  # by message
        self._pending_brow_heights: list[float] = []  # by row
        self._pending_end_offsets: list[int] = []  # by row
        self._pre_roll: deque[Frames] = deque(maxlen=_PRE_ROLL_CHUNKS)
        self.start_next_turn()

    @property
    def buffered_row_count(self) -> int:
        return len(self._pending_brow_heights) + self.decoder.unfitted_row_count

    @property
    def is_turn_open(self) -> bool:
        """Whether incoming rows belong to a turn."""
        return not self._detects_turns or self._detector.has_started

    @property
    def chunk_size(self) -> int:
        options = self.decoder.options
        return math.ceil(_CHUNK_SECONDS[options.turn_detection] * options.fps - 1e-6)

    @property
    def missing_chunk_bytes(self) -> int:
        return (self.chunk_size - len(self._pending_brow_heights)) * self.decoder.row_bytes

    def start_next_turn(self) -> None:
        self._fragment_chunk_count = 0  # positive while a detected turn would be a fragment
        self._turn_recognizer, self._detector = TurnRecognizer(self._recognizer), TurnDetector()
        self._sent_glosses: list[str] = []
        self._has_confident_sign = self._is_deferred = False

    def discard_turn(self, decoder: InputDecoder) -> None:
        self.decoder, self.may_start_mid_turn = decoder, False
        self._clear_pending()
        self._pre_roll.clear()
        self.start_next_turn()

    def replace_decoder(self, decoder: InputDecoder) -> Frames:
        """Return the open turn's buffered frames. Later rows need not continue earlier ones."""
        frames = NO_FRAMES
        if self._pending_rows and self.is_turn_open:
            rows = self.decoder.normalize_rows(np.concatenate(self._pending_rows))
            heights = np.array([self._pending_brow_heights])
            ((keypoints, _),) = InputDecoder.extract_batch([self.decoder], rows[None], heights)
            self._turn_recognizer.defer_keypoints(keypoints)
            frames = self.decoder.fit_frames(rows)
        self._clear_pending()
        if self.decoder.fits_landmarks:
            frames = np.concatenate([frames, self.decoder.flush_frames()])
        self.decoder = decoder
        self._pre_roll.clear()
        return frames

    def split_chunks(self, rows: Frames, start_offset: int = 0) -> Iterator[InputChunk]:
        """Buffer `rows`, which start at byte `start_offset`, and yield each complete chunk."""
        if len(rows):
            row_bytes = self.decoder.row_bytes
            self._pending_rows.append(rows)
            self._pending_brow_heights += [self.brow_height] * len(rows)
            end_offsets = range(start_offset, start_offset + rows.nbytes + 1, row_bytes)
            self._pending_end_offsets += end_offsets[1:]
        heights, offsets = self._pending_brow_heights, self._pending_end_offsets
        chunk_size, fps = self.chunk_size, self.decoder.options.fps
        # A recording's last rows would otherwise take a call of their own, at its commit.
        is_recording = not self._detects_turns and len(rows) >= MIN_RECORDING_SECONDS * fps
        row_count = len(heights) if is_recording else len(heights) // chunk_size * chunk_size
        if not row_count:
            return
        rows = np.concatenate(self._pending_rows) if len(self._pending_rows) > 1 else rows
        self._pending_rows = [rows[row_count:].copy()] if row_count < len(rows) else []
        self._pending_brow_heights = heights[row_count:]
        self._pending_end_offsets = offsets[row_count:]
        if not self._detects_turns:
            chunk_size *= math.ceil(_MAX_CHUNK_SECONDS * fps / chunk_size)
        for start in range(0, row_count, chunk_size):
            end = min(start + chunk_size, row_count)
            yield InputChunk(rows[start:end].copy(), heights[start:end], offsets[end - 1])

    @staticmethod
    def encode_batch(
        pipelines: Sequence[InputPipeline], chunks: Sequence[InputChunk]
    ) -> list[EncodedChunk]:
        """Return each pipeline's argument to `decode_chunk`. No result depends on the others."""
        rows = [p.decoder.normalize_rows(c.rows) for p, c in zip(pipelines, chunks, strict=True)]
        groups = defaultdict(list)
        for index, pipeline in enumerate(pipelines):
            groups[rows[index].shape, pipeline.decoder.options.fps].append(index)
        extracted: dict[int, tuple[Keypoints, list[InputWarning]]] = {}
        for indices in groups.values():
            results = InputDecoder.extract_batch(
                [pipelines[index].decoder for index in indices],
                np.array([rows[index] for index in indices]),
                np.array([chunks[index].brow_heights for index in indices]),
            )
            extracted.update(zip(indices, results, strict=True))
        steps = TurnRecognizer.encode_batch(
            [pipeline._turn_recognizer for pipeline in pipelines],
            [extracted[index][0] for index in range(len(rows))],
        )
        return [EncodedChunk(rows[i], *extracted[i], steps[i]) for i in range(len(rows))]

    def decode_chunk(self, chunk: EncodedChunk) -> InputUpdate:
        rows, keypoints, warnings, steps = chunk
        was_open, previous_signs = self.is_turn_open, self._turn_recognizer.signs
        self._turn_recognizer.push_steps(keypoints, steps)
        if self._detects_turns and len(keypoints):
            if self.may_start_mid_turn and has_raised_hand(keypoints[:1]):
                self._fragment_chunk_count = _FRAGMENT_CHUNKS
            self._detector.push_steps(keypoints, steps)
        self.may_start_mid_turn = False
        if not self.is_turn_open:
            self._pre_roll.append(rows)
            self._fragment_chunk_count = max(self._fragment_chunk_count - 1, 0)
            self._turn_recognizer.discard_history()
            return InputUpdate(NO_FRAMES, [*warnings])
        if self._pre_roll:
            rows = np.concatenate([*self._pre_roll, rows])
            self._pre_roll.clear()
        update = InputUpdate(rows, [*warnings])
        if not was_open:
            update.messages.append(TurnPartial(glosses=[]))
        if self._turn_recognizer.signs is not previous_signs and not self._fragment_chunk_count:
            update.messages += self._report_signs()
        return update

    def build_recognition(self) -> Recognition:
        return self._turn_recognizer.build_recognition()

    def decide_turn(
        self, options: ConversationOptions, is_responding: bool, is_at_limit: bool
    ) -> TurnAction | Recognition:
        """Return the action for the open detected turn, or the recognition to commit it with."""
        if is_responding and options.interrupt and self._has_confident_sign:
            return TurnAction.INTERRUPT
        must_wait = is_responding and not options.interrupt
        has_ended = self._detector.has_ended(options.end_of_turn_seconds)
        if not is_at_limit and (not has_ended or (must_wait and self._is_deferred)):
            return TurnAction.CONTINUE
        if self._fragment_chunk_count:
            return TurnAction.DISCARD
        recognition = self.build_recognition()
        if must_wait:
            self._is_deferred = bool(recognition.signs) and not is_at_limit
            return TurnAction.CONTINUE if self._is_deferred else TurnAction.DISCARD
        # Signing with no recognized sign is asked to be repeated, unless that would interrupt.
        is_turn = recognition.signs or (recognition.has_signing and not is_responding)
        return recognition if is_turn else TurnAction.DISCARD

    @property
    def _detects_turns(self) -> bool:
        return self.decoder.options.turn_detection != "none"

    def _report_signs(self) -> list[TurnPartial]:
        """A detected turn has glosses only once it can interrupt, so a client may stop playback."""
        signs = self._turn_recognizer.signs
        self._has_confident_sign = self._has_confident_sign or any(
            sign.confidence >= _MIN_INTERRUPT_CONFIDENCE for sign in signs
        )
        glosses = [sign.gloss for sign in signs]
        if glosses == self._sent_glosses or (self._detects_turns and not self._has_confident_sign):
            return []
        self._sent_glosses = glosses
        return [TurnPartial(glosses=glosses)]

    def _clear_pending(self) -> None:
        self._pending_rows, self._pending_brow_heights, self._pending_end_offsets = [], [], []
