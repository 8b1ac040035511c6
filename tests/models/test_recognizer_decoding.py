import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from signavox.models.recognizer.decoding import (
    NBestList,
    SignTemplates,
    penalize_isolated_letters,
    segment_signs,
)

LABEL_COUNT = 6
IS_SHORT_SIGN = np.arange(LABEL_COUNT) == 5


def decode_labels(time_steps):
    """Each time step is None in a transition, or a (label, probability) pair."""
    signing_logits = np.array([-6 if step is None else 5 for step in time_steps], np.float32)
    probabilities = np.full((len(time_steps), LABEL_COUNT), 1 / LABEL_COUNT, np.float32)
    for row, step in zip(probabilities, time_steps, strict=True):
        if step:
            row[:] = (1 - step[1]) / (LABEL_COUNT - 1)
            row[step[0]] = step[1]
    spans = segment_signs(signing_logits, np.log(probabilities), IS_SHORT_SIGN)
    return [np.log(probabilities[start:end]).mean(0).argmax() for start, end in spans]


@given(st.lists(st.tuples(st.integers(0, LABEL_COUNT - 1), st.integers(1, 9), st.integers(1, 4))))
def test_confident_signs_are_decoded_even_if_short_or_repeated(signs):
    time_steps = [None]
    for sign, length, transition_length in signs:
        time_steps += [(sign, 0.95)] * length + [None] * transition_length
    assert decode_labels(time_steps) == [sign for sign, _, _ in signs]


def test_slow_low_confidence_sign_is_not_split():
    assert decode_labels([None, *[(1, 0.3)] * 8, None, *[(2, 0.25)] * 4, None]) == [1]


def test_confident_signs_are_split_without_a_transition():
    assert decode_labels([(1, 0.99)] * 4 + [(2, 0.99)] * 4) == [1, 2]


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_template_distance_is_invariant_to_tempo_but_not_to_reversal(seed, slowdown):
    frames = np.random.default_rng(seed).normal(size=(18, 8)).astype(np.float32)
    templates = SignTemplates(frames, np.array([7, 5, 6]), np.array([1, 0, 1]), IS_SHORT_SIGN[:2])
    stretched = frames[12:].repeat(slowdown, axis=0)
    match_distance, mismatch_distance = templates.compute_distances(stretched, np.array([1, 0]))
    assert match_distance < 0.01 < 1 < mismatch_distance
    assert templates.compute_distances(stretched[::-1], np.array([1]))[0] > 1


def test_only_isolated_letters_are_penalized():
    def get_top_labels(*hypotheses):
        labels = np.array(hypotheses, int).reshape(-1, 2)
        signs = NBestList(labels, np.tile(np.float32([0.6, 0.3]), (len(labels), 1)))
        return penalize_isolated_letters(signs, IS_SHORT_SIGN).labels[:, 0].tolist()

    assert get_top_labels((1, 2), (5, 3)) == [1, 3]
    assert get_top_labels((1, 2), (5, 3), (5, 3)) == [1, 5, 5]
    assert (get_top_labels((5, 3)), get_top_labels()) == ([5], [])
