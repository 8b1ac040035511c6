"""Training segments: single signs of the frame bank, cropped as inexactly as in decoding."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from signavox.models.recognizer.config import FRAMES_PER_STEP, SEGMENT_FRAMES
from signavox.models.recognizer.encoder import SignEncoder
from signavox.recognition.labels import is_whole_sign
from signavox_training.tasks.recognition.clips import ClipSource, ClipSpan
from signavox_training.tasks.recognition.dataset import RecognizerData
from signavox_training.tasks.recognition.sequences import FramePlan, list_weighted_signs
from signavox_training.tasks.recognition.validation import compute_emission_logits

type _Spans = dict[ClipSource, list[ClipSpan]]

# A crop's ends, and the duration of a transition, as fractions of the stroke.
_START_RANGE, _END_RANGE, _TRANSITION_RANGE = (-0.4, 0.15), (0.75, 1.3), (0.25, 0.7)
# An end has a transition in place of its own frames this often, and it leads to another sign
# rather than to rest.
_JOIN_PROBABILITY, _NEIGHBOR_PROBABILITY = 0.4, 0.7
# A sentence's signs weigh this much of an isolated recording, since few signers make them.
_SENTENCE_SIGN_WEIGHT = 0.5
_MAX_SENTENCE_SIGN_FRAMES = 30


def align_sentence_signs(
    encoder: SignEncoder, data: RecognizerData, spans: _Spans
) -> Iterator[ClipSpan]:
    """Yield each whole sign of the recorded sentences that `encoder` emits with its right label."""
    clips = [clip for clip in data.clips if clip.source == "sentence"]
    results = compute_emission_logits(encoder, clips, data.labels)
    for span, (emissions, logits) in zip(spans.get("sentence", []), results, strict=True):
        ends = [min(span.start + FRAMES_PER_STEP * e.step_index, span.end) for e in emissions]
        starts = [span.stroke_start, *ends]
        label_ids = logits.argmax(-1).tolist()
        for block in Levenshtein.editops(label_ids, span.label_ids).as_matching_blocks():
            for index in range(block.a, block.a + block.size):
                first = max(
                    starts[index] + FRAMES_PER_STEP, ends[index] - _MAX_SENTENCE_SIGN_FRAMES
                )
                if first < ends[index] and is_whole_sign(data.labels[label_ids[index]]):
                    yield ClipSpan((label_ids[index],), span.start, first, ends[index], span.end)


class SegmentSampler:
    def __init__(self, spans: _Spans, sentence_signs: Sequence[ClipSpan]) -> None:
        signs, weights = list_weighted_signs(spans)
        letters = spans.get("letter", [])
        sign_counts, letter_counts = (
            Counter(span.label_ids for span in group) for group in (sentence_signs, letters)
        )
        weights += [
            _SENTENCE_SIGN_WEIGHT * sign_counts[s.label_ids] ** -0.5 for s in sentence_signs
        ]
        weights += [2 / letter_counts[span.label_ids] for span in letters]
        self._rows = np.array([(*s.label_ids, *s[1:]) for s in (*signs, *sentence_signs, *letters)])
        self._cumulative_weights = np.cumsum(weights) / sum(weights)

    def sample_batch(self, seed: int, batch_size: int) -> tuple[FramePlan, NDArray[np.int64]]:
        """Return the frames of each segment, and its label."""
        rng = np.random.default_rng(seed)

        def sample_uniform(low: float = 0, high: float = 1) -> NDArray[np.float64]:
            return rng.uniform(low, high, (batch_size, 1))

        def sample_spans() -> NDArray[np.int64]:
            indices = self._cumulative_weights[:-1].searchsorted(sample_uniform())
            return np.asarray(np.moveaxis(self._rows[indices], -1, 0))

        label_ids, start, stroke_start, stroke_end, end = sample_spans()
        phases = np.arange(SEGMENT_FRAMES) * sample_uniform(0.1, 0.5) + sample_uniform(0, 2 * np.pi)
        times = np.exp(sample_uniform(0, 0.7) * np.sin(phases)).cumsum(axis=1)
        times = (times - times[:, :1]) / (times[:, -1:] - times[:, :1])
        progress = sample_uniform(*_START_RANGE) * (1 - times) + sample_uniform(*_END_RANGE) * times
        joins_start = (sample_uniform() < _JOIN_PROBABILITY) | (start == stroke_start)
        joins_end = (sample_uniform() < _JOIN_PROBABILITY) | (end == stroke_end)
        positions = (stroke_start + (stroke_end - stroke_start) * progress).clip(
            np.where(joins_start, stroke_start, start), np.where(joins_end, stroke_end, end)
        )
        overhangs = np.where(progress < 0, -progress * joins_start, (progress - 1) * joins_end)
        weights = (overhangs / sample_uniform(*_TRANSITION_RANGE)).clip(0, 1).astype(np.float32)
        # Frame 0 of the bank is the rest pose.
        previous_ends, next_starts = (
            sample_spans()[column] * (sample_uniform() < _NEIGHBOR_PROBABILITY) for column in (3, 2)
        )
        plan = FramePlan(
            np.stack([positions, np.where(progress < 0, previous_ends, next_starts)], axis=-1),
            weights**2 * (3 - 2 * weights),
            np.zeros_like(weights),
            np.zeros(weights.shape, bool),
            np.full(batch_size, SEGMENT_FRAMES),
        )
        return plan, label_ids[:, 0]
