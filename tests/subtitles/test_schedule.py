from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.subtitles.schedule import SentenceDurations, schedule_sentences


def schedule_cues(*cues):
    """Schedule (cue start, cue end, signing duration) triples at speeds from 1 to 2."""
    sentences = [
        SentenceDurations(start, end, 0.4, 0.2, signing, 0.4) for start, end, signing in cues
    ]
    return schedule_sentences(sentences, 1, 2)


def test_sentence_with_time_is_signed_at_the_minimum_speed_from_rest():
    timings = schedule_cues((1, 5, 2), (9, 12, 2))
    assert [(t.entry_start, t.start, t.end, t.starts_from_rest) for t in timings] == [
        (0.6, 1, 3, True),
        (8.6, 9, 11, True),
    ]


def test_sentence_is_sped_up_just_enough_for_the_next_to_start_on_time():
    first, second = schedule_cues((1, 3, 2.8), (3, 6, 1))
    assert first.speed == pytest.approx(1.5)
    assert (second.start, second.speed, second.starts_from_rest) == (pytest.approx(3), 1, False)


def test_lag_builds_at_the_maximum_speed_and_is_recovered_in_a_pause():
    timings = schedule_cues((1, 2, 5.8), (2, 3, 5.8), (3, 4, 2), (10, 12, 1))
    assert [timing.start for timing in timings] == pytest.approx([1, 4, 7, 10])
    assert [timing.speed for timing in timings] == [2, 2, 2, 1]


@given(st.lists(st.tuples(st.floats(0, 30), st.floats(0, 5), st.floats(0.1, 9)), min_size=1))
def test_sentences_never_overlap_start_early_or_exceed_the_speed_range(cues):
    cues = [(start, start + duration, signing) for start, duration, signing in sorted(cues)]
    timings = schedule_cues(*cues)
    for timing, (cue_start, _, signing) in zip(timings, cues, strict=True):
        assert 0 <= timing.entry_start < timing.start >= cue_start
        assert 1 <= timing.speed <= 2
        assert (timing.end - timing.start) * timing.speed == pytest.approx(signing)
    for previous, timing in pairwise(timings):
        assert timing.entry_start >= previous.end + 0.4 * timing.starts_from_rest
