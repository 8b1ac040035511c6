"""Assigns each sentence a start time and a speed. All times and durations are in seconds."""

from collections.abc import Sequence
from dataclasses import dataclass

# A sentence may end this long after its cue without being sped up, if the next one is not due.
_OVERRUN_SECONDS = 0.5
# The hands are lowered only if they would rest for at least this long.
_MIN_REST_SECONDS = 0.2


@dataclass(frozen=True)
class SentenceDurations:
    """A sentence's cue times, and the durations of its parts at speed 1."""

    cue_start: float
    cue_end: float
    preparation: float  # from the rest pose to the first sign
    transition: float  # from the previous sentence to the first sign
    signing: float
    retraction: float  # from the last sign to the rest pose


@dataclass(frozen=True)
class SentenceTiming:
    """The previous pose is held until `entry_start`. Signing runs from `start` to `end`."""

    entry_start: float
    start: float
    end: float
    speed: float
    starts_from_rest: bool


def schedule_sentences(
    sentences: Sequence[SentenceDurations], min_speed: float, max_speed: float
) -> list[SentenceTiming]:
    """Start each sentence as early as its cue allows, at the lowest speed that is on time.

    No sentence may start before its cue, so this greedy choice minimizes every sentence's lag.
    """
    timings: list[SentenceTiming] = []
    for index, sentence in enumerate(sentences):
        if timings:
            previous, retraction = timings[-1], sentences[index - 1].retraction
            rest_start = previous.end + retraction / min_speed
            rest_end = sentence.cue_start - sentence.preparation / min_speed
            starts_from_rest = rest_end - rest_start >= _MIN_REST_SECONDS
            free_time, entry_speed = previous.end, previous.speed
        else:
            starts_from_rest, free_time, entry_speed = True, 0.0, min_speed
        entry = sentence.preparation if starts_from_rest else sentence.transition
        start = max(sentence.cue_start, free_time + entry / entry_speed)

        deadlines = [(sentence.signing, sentence.cue_end + _OVERRUN_SECONDS)]
        for next_sentence in sentences[index + 1 : index + 2]:
            deadlines.append((sentence.signing + next_sentence.transition, next_sentence.cue_start))
        required_speed = max(
            duration / (deadline - start) if deadline > start else max_speed
            for duration, deadline in deadlines
        )
        speed = min(max(required_speed, min_speed), max_speed)
        entry_start = max(start - entry / min_speed, free_time)
        end = start + sentence.signing / speed
        timings.append(SentenceTiming(entry_start, start, end, speed, starts_from_rest))
    return timings
