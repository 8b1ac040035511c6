"""Repetitions and stroke durations."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from signavox.lexicon.sign import WrittenSign
from signavox_training.lexicon_fit.candidate import Candidate
from signavox_training.lexicon_fit.synthesized_sign import has_circle

# Isolated recordings take this many times as long as the starter's signs, in the median.
_CITATION_SLOWDOWN = 2.0
_MIN_TEMPO_RATIO, _MAX_TEMPO_RATIO, _MAX_STROKE_FRAMES = 1.4, 1.4, 12
_MAX_FITTED_REPETITIONS = 2


def list_repetition_changes(candidate: Candidate) -> Iterator[WrittenSign]:
    """Yield a sign of one movement with a repetition more or fewer, as the duration suggests."""
    written = candidate.written
    if len(written.keys) == 2:
        first, last = written.keys
        times = last.times + (1 if _measure_duration_ratio(candidate) > 1 else -1)
        if 1 <= times <= _MAX_FITTED_REPETITIONS:
            yield replace(written, keys=(first, replace(last, times=times, frames=None)))


def _measure_duration_ratio(candidate: Candidate) -> float:
    """Return the signers' median duration, at conversational tempo, over the candidate's."""
    frame_count = np.median(candidate.alignment.frame_counts)
    return float(frame_count / _CITATION_SLOWDOWN / len(candidate.track))


def fit_timing(candidate: Candidate) -> WrittenSign:
    """Set `frames` if signers are clearly slower or faster at a single movement than is usual."""
    written = candidate.written
    ratio = _measure_duration_ratio(candidate)
    if len(written.keys) != 2 or abs(np.log(ratio)) < np.log(_MIN_TEMPO_RATIO):
        return written
    first, last = candidate.timed_keys
    if last.times > 1 or has_circle(last):
        return written
    ratio = np.clip(ratio, 1 / _MAX_TEMPO_RATIO, _MAX_TEMPO_RATIO)
    frames = int(np.clip(round((last.frames or 0) * ratio), 6, _MAX_STROKE_FRAMES))
    return replace(written, keys=(first, replace(last, frames=frames)))
