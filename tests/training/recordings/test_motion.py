"""Quality control, trimming, handedness, stance normalization and take ranking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.motion.frame import LEFT_HAND, get_joint_columns
from signavox.motion.interpolation import stretch_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.mirror import mirror_frames
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_INDEX, Side
from signavox_training.data.recordings import quality
from signavox_training.data.recordings.hand_motion import (
    CERTAIN_LOG_ODDS,
    HandMotion,
    estimate_left_log_odds,
)
from signavox_training.data.recordings.handedness import classify_left_handed
from signavox_training.data.recordings.take_ranking import compute_subsequence_dtw, rank_takes
from signavox_training.data.recordings.trimming import (
    MIN_STROKE_FRAMES,
    find_active_span,
    find_stroke,
    normalize_stance,
)
from support import make_random_frames


@pytest.mark.parametrize("gloss", ["HELLO", "THANK-YOU", "NAME", "PLEASE", "YES", "WHAT"])
def test_trimming_finds_stroke_boundaries(clip_factory, gloss):
    frames, expected = clip_factory(gloss)
    span = find_stroke(HandMotion.from_frames(frames))
    assert expected.start - 5 <= span.start <= expected.start + 3
    assert expected.stop - 3 <= span.stop <= expected.stop + 5


@pytest.mark.parametrize("fps", [25, 30, 60])
def test_active_span_is_independent_of_frame_rate(fps):
    heights = np.interp(np.arange(3 * fps) / fps, [0.5, 1, 2, 2.5], [-0.5, 0.1, 0.1, -0.5])
    span = find_active_span(heights, heights > -0.3, fps)
    assert (span.start / fps, span.stop / fps) == pytest.approx((1, 2), abs=0.05)


def test_trimming_removes_reach_for_camera(clip_factory):
    (frames, expected), (reach, _) = clip_factory("NAME"), clip_factory("HELLO", 40)
    detected = np.arange(len(frames) + len(reach))[:, None].repeat(2, axis=1) < len(frames)
    hands = HandMotion.from_frames(np.concatenate([frames, reach]), detected)
    assert find_stroke(hands).stop <= expected.stop + 5


@given(st.integers(0, 999), st.integers(1, 40))
def test_stroke_span_is_valid_for_any_motion(seed, length):
    detected = np.random.default_rng(seed).random((length, 2)) < seed / 999
    hands = HandMotion.from_frames(make_random_frames(seed, length), detected)
    span = find_stroke(hands)
    assert 0 <= span.start <= span.stop - min(MIN_STROKE_FRAMES, length)
    assert span.stop <= length
    assert np.isfinite(estimate_left_log_odds(hands[span]))


@pytest.mark.parametrize("gloss", ["HELLO", "NAME", "AGAIN", "LEARN"])
def test_dominant_hand_is_found_despite_lower_detection_rate(translator, gloss):
    frames = stretch_frames(translator.lexicon.get_sign(gloss).frames, 24)
    detected = np.ones((24, 2), bool)
    detected[::6, Side.RIGHT] = False
    assert estimate_left_log_odds(HandMotion.from_frames(frames, detected)) < 0
    assert (
        estimate_left_log_odds(HandMotion.from_frames(mirror_frames(frames), detected[:, ::-1])) > 0
    )


def test_one_handed_signs_set_handedness_prior():
    assert classify_left_handed([0.5]) == [False]
    log_odds = [-0.5, -CERTAIN_LOG_ODDS, *[CERTAIN_LOG_ODDS] * 20]
    assert classify_left_handed(log_odds)[:2] == [True, False]


def test_stance_normalization_resets_body_and_preserves_face_contact(translator):
    written = translator.lexicon.get_sign("THANK-YOU").frames
    frames = written.copy()
    for joint in ("spine1", "left_hip", "left_elbow"):
        frames[:, get_joint_columns(JOINT_INDEX[joint])] += 0.3
    frames[:, LEFT_HAND] = 0
    actual = compute_forward_kinematics(normalize_stance(frames, left_is_idle=True)).positions
    assert np.allclose(actual, compute_forward_kinematics(written).positions, atol=1e-4)
    left_hand = normalize_stance(frames, left_is_idle=False)[0, LEFT_HAND]
    assert not np.allclose(left_hand, rest_frame()[LEFT_HAND])


def test_side_views_are_trimmed_or_rejected():
    yaw = np.r_[np.zeros(30), np.full(20, 1.2)]
    assert quality.find_usable_span(50, yaw, []) == slice(0, 30)
    with pytest.raises(SignavoxError, match="median yaw is 69°"):
        quality.find_usable_span(24, yaw[26:], [])


def test_yaw_requires_depth_and_foreshortened_shoulders():
    def estimate_yaw(x, z):
        pose = np.zeros((9, 33, 3))
        pose[:, 11:13] = [(x, 0.2, z), (-x, 0.2, -z)]
        return quality.estimate_yaw_from_landmarks(pose)[4]

    assert estimate_yaw(0.15 * np.cos(1.1), 0.15 * np.sin(1.1)) == pytest.approx(1.1)
    assert max(estimate_yaw(0.15, 0.3), estimate_yaw(0.05, 0)) < 0.01


def test_signer_change_is_distinguished_from_outlier_frame():
    betas = np.zeros((60, 10))
    betas[20] = betas[40:] = 1
    assert quality.find_body_shape_cuts(betas) == [40]
    points = np.tile(np.linspace(0.1, 3.3, 33)[:, None], (60, 1, 2))
    points[10:20] = 0
    points[30:] += 0.1
    assert quality.find_shot_cuts(points) == [30]
    assert quality.find_usable_span(60, None, [40]) == slice(0, 40)
    with pytest.raises(SignavoxError, match="signer changes"):
        quality.find_usable_span(60, None, [5])


@given(st.integers(0, 999))
def test_subsequence_matches_only_its_source_take(seed):
    take, other_take = np.random.default_rng(seed).normal(size=(2, 20, 4))
    self_cost, other_cost = compute_subsequence_dtw(take[4:16:2], [take, other_take])
    assert self_cost == 0 < other_cost
    # A match cannot cross the boundary between references.
    assert compute_subsequence_dtw(take[8:12], [take[:10], take[10:]]).min() > 0


def test_outlier_variant_is_not_dominant(translator):
    get_sign = translator.lexicon.get_sign
    takes = [
        get_sign("HELLO").frames,
        *(stretch_frames(get_sign("NAME").frames, length) for length in (14, 17, 20, 23)),
    ]
    ranking = rank_takes(takes)
    assert ranking[-1] == (0, False)
    assert ranking[0][1]
