from dataclasses import replace

import numpy as np
import pytest

from signavox.compose.composer import ComposeOptions
from signavox.errors import SignavoxError
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.subtitles.plan import plan_signing
from signavox.subtitles.report import build_report, format_summary
from signavox.subtitles.sentences import TimedSentence
from signavox.translate import Utterance

SENTENCES = [
    TimedSentence(1, 2, "Do you want coffee?"),
    TimedSentence(2, 3, "My mother is not at home today."),
    TimedSentence(3, 4, "Thank you."),
    TimedSentence(60, 64, "Where is the school?"),
]


def plan_sentences(translator, sentences=SENTENCES, max_speed=2, **options):
    return plan_signing(sentences, translator, ComposeOptions(**options), max_speed)


def compute_fingertips(frames):
    return compute_forward_kinematics(frames).fingertips


@pytest.fixture(scope="module")
def plan(translator):
    return plan_sentences(translator)


def test_unhurried_sentence_has_the_composed_motion_at_its_cue(translator, plan):
    clip = plan.to_stream(25).to_clip()
    options = ComposeOptions(seed=3)
    expected, _ = translator.synthesize_clip(Utterance(text=SENTENCES[3].text), options)
    shift = 60 * 25 - expected.signs[0].start
    assert clip.signs[-len(expected.signs) :] == tuple(
        replace(sign, start=sign.start + shift, end=sign.end + shift) for sign in expected.signs
    )
    section = slice(shift, shift + len(expected.frames))
    np.testing.assert_allclose(clip.frames[section], expected.frames, atol=1e-4)
    for name, weights in expected.face.items():
        np.testing.assert_allclose(clip.face[name][section], weights, atol=1e-4)


def test_hands_stay_up_between_consecutive_sentences_and_rest_in_a_pause(plan):
    clip = plan.to_stream(25).to_clip()
    distances = np.abs(compute_fingertips(clip.frames) - compute_fingertips(rest_frame()))
    distances = distances.max(axis=(1, 2))
    assert distances[25 : round(25 * plan.sentences[2].timing.end)].min() > 0.2
    assert distances[[0, *range(8 * 25, 59 * 25), -1]].max() < 1e-4
    assert clip.duration_seconds == pytest.approx(64, abs=0.05)


def test_motion_and_face_are_continuous_across_sentences(plan):
    clip = plan.to_stream(100).to_clip()
    steps = np.linalg.norm(np.diff(compute_fingertips(clip.frames[:800]), axis=0), axis=-1)
    # Skipping a transition would move a fingertip by 0.2 m or more.
    assert steps.max() < 0.11
    assert clip.face["browInnerUp"].max() > 0.5
    assert np.abs(np.diff(clip.face["browInnerUp"])).max() < 0.25


@pytest.mark.parametrize("fps", [1, 29.97])
def test_chunks_are_bounded_and_add_up_to_the_frame_count(plan, fps):
    stream = plan.to_stream(fps)
    lengths = [len(chunk.frames) for chunk in stream.generate_chunks()]
    assert sum(lengths) == stream.frame_count >= stream.signs[-1].end
    assert max(lengths) <= 500


def test_left_hand_mirrors_the_signing(translator):
    right, left = (
        plan_sentences(translator, SENTENCES[1:3], dominant_hand=hand).to_stream(25).to_clip()
        for hand in ("right", "left")
    )
    right_heights, left_heights = (
        compute_fingertips(clip.frames[50:]).mean(axis=0)[:, 1] for clip in (right, left)
    )
    np.testing.assert_allclose(left_heights, np.roll(right_heights, 5), atol=0.03)
    assert abs(right_heights[0] - right_heights[5]) > 0.1


def test_adjacent_sentences_share_pronoun_loci(translator):
    sentences = [TimedSentence(1, 2, "She is tired."), TimedSentence(2, 3, "He is tired.")]
    first, second = plan_sentences(translator, sentences).sentences
    assert first.signs[0].gloss != second.signs[0].gloss


def test_report_has_each_lag_and_names_what_is_omitted(translator):
    foreign = TimedSentence(70, 72, "¿Dónde está la biblioteca, por favor?")
    plan = plan_sentences(translator, [*SENTENCES, foreign], max_speed=1)
    report, signs = build_report(plan), plan.to_stream(100).signs
    assert [entry["text"] for entry in report["sentences"]] == [s.text for s in SENTENCES]
    sign_index = sum(len(entry["glosses"]) for entry in report["sentences"][:2])
    assert (
        2
        < report["sentences"][2]["lag"]
        == pytest.approx(signs[sign_index].start / 100 - 3, abs=0.02)
    )
    assert report["omitted"] == [{"text": foreign.text, "cue_start": 70}]
    assert "At 00:01:10.0, '¿Dónde" in report["warnings"][0]
    assert "4 signed, 1 omitted\nlag: 75% start within 2 s" in format_summary(plan)


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("x" * 300, {}, "At 00:01:01.5: .* max_spelled_letters"),
        ("¿Dónde está la biblioteca, por favor?", {}, "No sentence can be signed.*not English"),
        ("Hi.", {"speed": 3}, "--max-speed is 2, which is less than --speed, 3"),
        ("Hi.", {"max_speed": 9}, "max_speed is 4"),
    ],
    ids=range(4),
)
def test_error_names_the_cause(translator, text, options, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        plan_sentences(translator, [TimedSentence(61.5, 63, text)], **options)
