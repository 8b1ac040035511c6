"""From labels to words and numbers, and from head and brow tracks to markers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.models.sequence import Hypothesis
from signavox.recognition.decoding import RecognizedSign, assemble_glosses
from signavox.recognition.labels import append_word, split_gloss
from signavox.recognition.nonmanuals import detect_headshake

WORDS = st.one_of(
    st.from_regex(r"fs-[A-EG-NP-UX-Z]{1,8}", fullmatch=True),
    st.integers(0, 999_999).map(str),
    st.from_regex(r"(0[0-9]{1,5}|[1-9][0-9]?\.[0-9]{1,2}|YEAR-19[1-9][0-9])", fullmatch=True),
)


def decode_labels(labels):
    signs = [RecognizedSign((Hypothesis(label, 0.9),)) for label in labels]
    return [sign.gloss for sign in assemble_glosses(signs)]


@given(st.lists(WORDS, min_size=1, max_size=4))
def test_words_and_numbers_are_rebuilt_from_their_labels(glosses):
    labels = []
    for gloss in glosses:
        append_word(labels, split_gloss(gloss))
    assert decode_labels(labels) == glosses


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("fs-J 0 fs-E", "fs-JOE"),
        ("3 fs-O 5", "305"),
        ("1 100 87", "187"),
        ("fs-V fs-O fs-O 4", "2004"),
        ("TIME 12 15", "TIME 12:15"),
        ("WANT 26 DOLLAR CENT 5", "WANT $26.05"),
        ("fs-E fs-M fs-M fs-A", "fs-EMMA"),
        ("HELP HELP fs-A HELP", "HELP fs-A HELP"),
    ],
)
def test_context_resolves_shared_handshapes_and_repetition(labels, expected):
    assert decode_labels(labels.split()) == expected.split()


def test_a_word_has_alternatives_that_differ_in_one_letter():
    signs = [
        RecognizedSign((Hypothesis("fs-A", 1.0),)),
        RecognizedSign((Hypothesis("fs-N", 0.7), Hypothesis("fs-M", 0.2), Hypothesis("MEAN", 0.1))),
    ]
    (word,) = assemble_glosses(signs)
    assert word.hypotheses == (("fs-AN", 0.7), ("fs-AM", 0.2))


def test_only_quick_repeated_head_turns_are_a_headshake():
    seconds = np.arange(100) / 25
    shake = 0.15 * np.sin(2 * np.pi * 2.5 * seconds) * (np.abs(seconds - 2) < 0.4)
    assert np.flatnonzero(detect_headshake(shake))[[0, -1]] == pytest.approx([40, 60], abs=3)
    glance, slow_sway = 0.5 * np.exp(-20 * (seconds - 2) ** 2), 0.3 * np.sin(4 * seconds)
    jitter = np.random.default_rng(0).normal(0, 0.08, 100)
    assert not any(detect_headshake(yaws).any() for yaws in (glance, slow_sway, jitter))


@pytest.mark.parametrize(("swing_count", "expected"), [(3, False), (4, True)])
def test_slow_swings_are_a_headshake_only_if_there_are_four(swing_count, expected):
    yaws = 0.1 * np.cos(np.pi / 9 * np.arange(9 * swing_count + 1))
    assert detect_headshake(np.pad(yaws, 10, "edge")).any() == expected
