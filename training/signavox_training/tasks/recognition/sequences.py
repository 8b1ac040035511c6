"""Training sequences: clips of the frame bank, retimed and joined as continuous signing."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.models.recognizer.config import FLUSH_FRAMES
from signavox.recognition.labels import WORD_BREAK, is_word_component
from signavox_training.tasks.recognition.clips import ClipSource, ClipSpan

SEQUENCE_FRAMES = 256
MAX_LABELS = 40
NO_TARGET = -1

_MAX_FRAMES = SEQUENCE_FRAMES - FLUSH_FRAMES
_REST_FRAME = 0
# A sequence ends after this many utterances did not fit in it.
_MAX_REJECTIONS = 5
# The fraction of sequences that are only fast signing, which has five times the signs per frame.
_FAST_SEQUENCE_FRACTION = 0.4
_FAST_STROKE_FRAMES = (6, 24)
_MAX_RECORDING_BOOST = 30
_REPEAT_FRACTION = 0.12
# CTC would otherwise emit a sign from its first frames, which many signs share.
_MIN_SEEN_FRACTION = 0.65
# In shoulder widths: how far the second of two equal letters slides outward.
_DOUBLE_LETTER_SLIDE = -0.17


class FramePlan(NamedTuple):
    """Each frame blends two fractional positions in the bank. The arrays are [B, T] by default."""

    positions: NDArray[np.float64]  # [B, T, 2]
    blend_weights: NDArray[np.float32]  # of the second position
    lateral_offsets: NDArray[np.float32]  # of the right hand
    is_non_sign: NDArray[np.bool_]  # the right hand's shape is replaced by a relaxed one
    frame_counts: NDArray[np.int64]  # [B]


class SequenceBatch(NamedTuple):
    """The fields of `FramePlan`, and the targets."""

    positions: NDArray[np.float64]
    blend_weights: NDArray[np.float32]
    lateral_offsets: NDArray[np.float32]
    is_non_sign: NDArray[np.bool_]
    may_emit: NDArray[np.bool_]  # a CTC alignment may emit a label at this frame
    sign_targets: NDArray[np.int64]  # the label of the sign that is ending, or NO_TARGET
    label_positions: NDArray[np.int64]  # the current sign's index in `labels`, or NO_TARGET
    signing_targets: NDArray[np.int64]  # 0, 1 or NO_TARGET
    frame_counts: NDArray[np.int64]  # [B]
    labels: NDArray[np.int64]  # [B, MAX_LABELS]
    label_counts: NDArray[np.int64]  # [B]


class _Segment(NamedTuple):
    positions: NDArray[np.float64]
    transition_frames: int  # before it
    label_ids: tuple[int, ...] = ()
    # The indices into `positions` of the stroke's first and last frame, if it is signing.
    stroke: tuple[int, int] | None = None
    # The index into `positions` from which enough of a sign has been seen to emit it.
    first_emission: int = 0
    continues_word: bool = False
    lateral_offset: float = 0.0
    is_non_sign: bool = False


class SequenceSampler:
    def __init__(self, spans: dict[ClipSource, list[ClipSpan]], labels: Sequence[str]) -> None:
        self._spans = spans
        self._word_break_id = labels.index(WORD_BREAK)
        self._is_word_component = list(map(is_word_component, labels))
        self._signs, weights = list_weighted_signs(spans)
        self._sign_weights = list(accumulate(weights))
        self._letters: dict[tuple[int, ...], list[list[ClipSpan]]] = {}
        for source in ("written", "letter"):
            groups: dict[tuple[int, ...], list[ClipSpan]] = {}
            for span in spans.get(source, []):
                if labels[span.label_ids[0]].startswith("fs-"):
                    groups.setdefault(span.label_ids, []).append(span)
            for label_ids, group in groups.items():
                self._letters.setdefault(label_ids, []).append(group)

    def sample_batch(self, seed: int, batch_size: int) -> SequenceBatch:
        rng, shape = Random(seed), (batch_size, SEQUENCE_FRAMES)
        batch = SequenceBatch(
            np.zeros((*shape, 2)),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
            np.zeros(shape, bool),
            np.zeros(shape, bool),
            np.full(shape, NO_TARGET),
            np.full(shape, NO_TARGET),
            np.full(shape, NO_TARGET),
            np.zeros(batch_size, np.int64),
            np.zeros((batch_size, MAX_LABELS), np.int64),
            np.zeros(batch_size, np.int64),
        )
        for row in range(batch_size):
            self._write_sequence(batch, row, self._sample_segments(rng))
        return batch

    def _sample_segments(self, rng: Random) -> list[_Segment]:
        segments = [_make_rest(rng)] if rng.random() < 0.7 else []
        if rng.random() < _FAST_SEQUENCE_FRACTION:
            while (
                _count_frames(extended := [*segments, self._sample_fast_sign(rng)]) <= _MAX_FRAMES
            ):
                segments = extended
            return segments
        rejection_count = 0
        while rejection_count < _MAX_REJECTIONS:
            utterance = self._sample_utterance(rng)
            if rng.random() < 0.1:
                utterance.append(_hold_last_frame(utterance[-1], rng.randint(15, 60)))
            extended = [*segments, *utterance, _make_rest(rng)]
            if _count_frames(extended) <= _MAX_FRAMES:
                segments = extended
            else:
                rejection_count += 1
        # Many turns are committed with the hands still raised.
        is_cut = len(segments) > 1 and rng.random() < 0.6
        return segments[:-1] if is_cut else segments or [_make_rest(rng)]

    def _sample_utterance(self, rng: Random) -> list[_Segment]:
        choice = rng.random()
        if choice < 0.12 and "sentence" in self._spans:
            speed = _sample_log_uniform(rng, 0.85, 2.0)
            return [_retime_clip(rng.choice(self._spans["sentence"]), speed, rng, True, True)]
        if 0.12 <= choice < 0.44:
            span = rng.choice(self._spans["composed"])
            has_spelling = any(self._is_word_component[label_id] for label_id in span.label_ids)
            speed = _sample_log_uniform(rng, 0.65, 1.3 if has_spelling else 2.0)
            return [_retime_clip(span, speed, rng, True, True)]
        if choice < 0.48:
            return self._sample_spelled_word(rng)
        if choice < 0.55:
            return [self._sample_non_sign(rng)]
        sign_count = 1 if choice < 0.92 else rng.randint(2, 4)
        signs = rng.choices(self._signs, cum_weights=self._sign_weights, k=sign_count)
        tempo = _sample_log_uniform(rng, *((0.55, 1.7) if sign_count == 1 else (0.8, 1.8)))
        segments = []
        for index, span in enumerate(signs):
            speed = tempo * _sample_log_uniform(rng, 0.8, 1.25)
            if span.start == span.stroke_start and span.end == span.stroke_end:
                # A written form has the pace of conversation: 2.8 times an isolated recording's.
                speed = min(speed * _sample_log_uniform(rng, 0.35, 1.0), 1.5)
            has_preparation = index == 0 and rng.random() < 0.75
            has_retraction = index == sign_count - 1 and rng.random() < 0.75
            segment = _retime_clip(span, speed, rng, has_preparation, has_retraction)
            if not self._is_word_component[span.label_ids[0]] and rng.random() < _REPEAT_FRACTION:
                segment = _repeat_stroke(segment, rng)
            segments.append(segment._replace(transition_frames=rng.randint(2, 9)))
        return segments

    def _sample_fast_sign(self, rng: Random) -> _Segment:
        (span,) = rng.choices(self._signs, cum_weights=self._sign_weights)
        stroke_frames = _sample_log_uniform(rng, *_FAST_STROKE_FRAMES)
        speed = max((span.stroke_end - span.stroke_start) / stroke_frames, 0.8)
        segment = _retime_clip(span, speed, rng, False, False)
        return segment._replace(transition_frames=rng.randint(2, 7))

    def _sample_spelled_word(self, rng: Random) -> list[_Segment]:
        letter_frames = _sample_log_uniform(rng, 2, 9)
        letters = rng.choices(list(self._letters), k=rng.choice([1, 1, 2, 3, 4, 5, 6, 7]))
        segments: list[_Segment] = []
        for label_ids in letters:
            span = rng.choice(rng.choice(self._letters[label_ids]))
            is_moving = span.end - span.start > 6
            frames = max(round(letter_frames * rng.uniform(0.7, 1.3) * (1 + 1.5 * is_moving)), 2)
            frames += rng.randint(0, 30) * (len(letters) == 1)
            positions = np.linspace(span.start, span.end, frames)
            transition_frames = rng.randint(2, 4) if segments else rng.randint(5, 10)
            if not segments or segments[-1].label_ids != label_ids:
                stroke = (0, frames - 1)
                segments.append(_Segment(positions, transition_frames, label_ids, stroke, 0, True))
                if len(letters) > 1 and rng.random() < 0.08:
                    slide = _DOUBLE_LETTER_SLIDE * rng.uniform(0.7, 1.5)
                    segments.append(segments[-1]._replace(lateral_offset=slide))
        return segments

    def _sample_non_sign(self, rng: Random) -> _Segment:
        """A relaxed hand that stays, or wanders, where some sign's hand passes."""
        span, frames = rng.choice(self._signs), rng.randint(12, 60)
        first, last = sorted(rng.uniform(span.stroke_start, span.stroke_end) for _ in range(2))
        wander = np.sin(np.arange(frames) * rng.uniform(0.05, 1.2)) * rng.uniform(0, 2)
        positions = (np.linspace(last, (first + 3 * last) / 4, frames) + wander).clip(
            span.stroke_start, span.stroke_end
        )
        return _Segment(positions, rng.randint(6, 14), is_non_sign=True)

    def _write_sequence(self, batch: SequenceBatch, row: int, segments: list[_Segment]) -> None:
        positions, offsets = batch.positions[row], batch.lateral_offsets[row]
        signing = batch.signing_targets[row]
        labels: list[int] = []
        end = 0
        for previous, segment in zip([None, *segments], segments, strict=False):
            start = end + (segment.transition_frames if previous else 0)
            if previous and start > end:
                weights = _TRANSITION_WEIGHTS[start - end]
                positions[end:start] = previous.positions[-1], segment.positions[0]
                batch.blend_weights[row, end:start] = weights
                offsets[end:start] = (
                    offsets[end - 1] * (1 - weights) + segment.lateral_offset * weights
                )
                batch.is_non_sign[row, end:start] = segment.is_non_sign or previous.is_non_sign
                if previous.stroke and segment.stroke:
                    signing[end:start] = 1
            end = start + len(segment.positions)
            positions[start:end] = segment.positions[:, None]
            offsets[start:end] = segment.lateral_offset
            batch.is_non_sign[row, start:end] = segment.is_non_sign
            if not segment.stroke:
                # A held sign is still signing at first.
                signing[start + (0 if segment.transition_frames else 18) : end] = 0
                continue
            first, last = (start + index for index in segment.stroke)
            signing[first : last + 1] = 1
            batch.may_emit[row, start + segment.first_emission : last + FLUSH_FRAMES] = True
            if len(segment.label_ids) == 1:
                first_target = max(start + segment.first_emission, (first + last) // 2)
                batch.sign_targets[row, first_target : last + 4] = segment.label_ids[0]
            is_same_word = previous and previous.continues_word and segment.continues_word
            if labels and not is_same_word and self._needs_word_break(labels[-1], segment):
                labels.append(self._word_break_id)
            if len(segment.label_ids) == 1 and not segment.continues_word:
                batch.label_positions[row, (3 * first + last) // 4 : last + 3] = len(labels)
            labels += segment.label_ids
            if len(labels) > MAX_LABELS - 20:
                break
        batch.frame_counts[row], batch.label_counts[row] = end, len(labels[:MAX_LABELS])
        batch.labels[row, : len(labels)] = labels[:MAX_LABELS]

    def _needs_word_break(self, last_label_id: int, segment: _Segment) -> bool:
        return (
            self._is_word_component[last_label_id] and self._is_word_component[segment.label_ids[0]]
        )


def list_weighted_signs(
    spans: dict[ClipSource, list[ClipSpan]],
) -> tuple[list[ClipSpan], list[float]]:
    """Return the isolated recordings and the written forms, with their sampling weights."""
    recordings, written = spans.get("recording", []), spans["written"]
    recording_counts = Counter(span.label_ids for span in recordings)
    written_counts = Counter(span.label_ids for span in written)
    # A label's weight grows with the square root of its recordings. Written forms count as one.
    weights = [recording_counts[span.label_ids] ** -0.5 for span in recordings]
    # A user's few recordings would otherwise be sampled too rarely to be learned.
    boost = min(max(len(written_counts) / (sum(weights) or 1), 1), _MAX_RECORDING_BOOST)
    weights = [boost * weight for weight in weights]
    return recordings + written, weights + [1 / written_counts[span.label_ids] for span in written]


def _compute_transition_weights(frame_count: int) -> NDArray[np.float64]:
    return np.asarray(1 - np.cos(np.linspace(0, np.pi, frame_count + 2)[1:-1])) / 2


_TRANSITION_WEIGHTS = [_compute_transition_weights(count) for count in range(16)]


def _sample_log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _count_frames(segments: Sequence[_Segment]) -> int:
    return sum(segment.transition_frames + len(segment.positions) for segment in segments)


def _make_rest(rng: Random) -> _Segment:
    frames = round(_sample_log_uniform(rng, 1, 16))
    return _Segment(np.full(frames, float(_REST_FRAME)), rng.randint(4, 10))


def _hold_last_frame(segment: _Segment, frame_count: int) -> _Segment:
    positions = np.full(frame_count, segment.positions[-1])
    return _Segment(
        positions, 0, lateral_offset=segment.lateral_offset, is_non_sign=segment.is_non_sign
    )


def _repeat_stroke(segment: _Segment, rng: Random) -> _Segment:
    """Return quickly along the stroke's path, and sign it again."""
    assert segment.stroke
    first, last = segment.stroke
    stroke = segment.positions[first : last + 1]
    if len(stroke) < 2:
        return segment
    return_path = np.linspace(stroke[-1], stroke[0], round(len(stroke) * rng.uniform(0.3, 0.8)) + 2)
    repetition = np.r_[return_path[1:-1], stroke]
    positions = np.insert(segment.positions, last + 1, repetition)
    return segment._replace(positions=positions, stroke=(first, last + len(repetition)))


def _retime_clip(
    span: ClipSpan, speed: float, rng: Random, has_preparation: bool, has_retraction: bool
) -> _Segment:
    """Crop `span`, warp its time, and sometimes hold the first or last pose of its stroke."""
    stroke_frames = span.stroke_end - span.stroke_start
    is_one_sign = len(span.label_ids) == 1
    first = span.stroke_start + stroke_frames * rng.uniform(-0.08, 0.15) * is_one_sign
    last = span.stroke_end - stroke_frames * rng.uniform(-0.08, 0.25) * is_one_sign
    first = max(span.stroke_start - rng.uniform(0, 20) if has_preparation else first, span.start)
    last = min(span.stroke_end + rng.uniform(0, 16) if has_retraction else last, span.end)
    min_frames = max(4 * len(span.label_ids), 5)
    frame_count = min(max(round((last - first) / speed), min_frames), _MAX_FRAMES - 24)
    phases = np.arange(frame_count) * rng.uniform(0.05, 0.35) + rng.uniform(0, 2 * math.pi)
    times = np.cumsum(1 + rng.uniform(0, 0.6 if is_one_sign else 0.25) * np.sin(phases))
    positions = first + (last - first) * (times - times[0]) / (times[-1] - times[0])
    if is_one_sign and rng.random() < 0.25:
        edge = min(max(rng.choice([span.stroke_start, span.stroke_end]), first), last)
        positions = np.sort(np.r_[positions, np.full(round(rng.uniform(2, 14) / speed), edge)])
    stroke = positions.searchsorted([span.stroke_start, span.stroke_end + 1e-3]) - (0, 1)
    min_position = span.stroke_start + _MIN_SEEN_FRACTION * stroke_frames * is_one_sign
    first_emission = min(int(positions.searchsorted(min_position)), stroke[1])
    return _Segment(positions, rng.randint(4, 10), span.label_ids, tuple(stroke), first_emission)
