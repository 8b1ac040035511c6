import shutil
from dataclasses import replace
from itertools import chain

import httpx
import numpy as np
import pytest

from signavox.compose.braid.durations import DurationPlan, SignRun
from signavox.compose.braid.keyframes import extract_keyframed_signs
from signavox.compose.braid.pipeline import BraidPipeline, PairDeltas
from signavox.compose.braid.rotation_deltas import compute_joint_angle_distances
from signavox.compose.composer import ComposeOptions, Composer
from signavox.errors import SignavoxError
from signavox.lexicon.sentence import parse_glosses
from signavox.models.bundle import BRAID_GRAPH_FILES, Bundle
from signavox.motion.frame import LEFT_HAND, RIGHT_HAND
from signavox.motion.rest import rest_frame
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from signavox_starter import BUNDLE_DIR
from signavox_training.evaluate.braid.sign_preservation import measure_sign_preservation

BRAID_OPTIONS = ComposeOptions(transition="braid", posture=False)


@pytest.fixture
def compose_glosses(translator, braid):
    def compose_sentences(glosses, options=BRAID_OPTIONS, pipeline=braid):
        composer = Composer(translator.lexicon, translator.limits, pipeline)
        return composer.compose_sentences(parse_glosses(glosses), options)

    return compose_sentences


def test_braid_preserves_signs_at_natural_tempo_within_joint_speed_limits(braid, translator):
    metrics = measure_sign_preservation(braid, translator.lexicon, 64)
    braid_metrics = metrics["braid"]
    assert braid_metrics["recognised"] >= 0.95 * metrics["interpolate"]["recognised"]
    assert braid_metrics["path kept, 1st percentile"] > 0.8
    assert 1.5 <= braid_metrics["signs a second"] <= 2.7
    assert braid_metrics["fastest joint at a seam, over its real top speed"] <= 1


@pytest.mark.parametrize(
    "glosses",
    [
        "YES. NO",
        "5 5",
        "fs-A fs-A",
        "HELLO fs-MISSISSIPPI 1999. IX-3p:left GIVE:left>right",
        "BOOK " * 70,
    ],
)
def test_sign_edges_match_the_lexicon_and_clip_edges_are_at_rest(compose_glosses, glosses):
    actual, expected = (
        compose_glosses(glosses).clip,
        compose_glosses(glosses, ComposeOptions(posture=False)).clip,
    )
    np.testing.assert_array_equal(actual.frames[[0, -1]], [rest_frame()] * 2)
    for span, expected_span in zip(actual.signs, expected.signs, strict=True):
        stroke, expected_stroke = (
            actual.frames[span.start : span.end],
            expected.frames[expected_span.start : expected_span.end],
        )
        assert (span.gloss, span.source) == (expected_span.gloss, expected_span.source)
        np.testing.assert_array_equal(stroke[[0, -1]], expected_stroke[[0, -1]])
        if expected_span.source != "lexicon":
            np.testing.assert_array_equal(stroke, expected_stroke)


def test_notated_keyframes_are_preserved_exactly(compose_glosses, translator):
    entries = sorted(gloss for gloss in translator.lexicon.entries if gloss.isalpha())
    clip = compose_glosses(" ".join(np.random.default_rng(1).choice(entries, 60))).clip
    for span in clip.signs:
        sign, stroke = translator.lexicon.get_sign(span.gloss), clip.frames[span.start : span.end]
        assert all((stroke == sign.frames[key]).all(axis=1).any() for key in sign.key_frames)


def test_denoiser_modifies_transitions_in_one_batch(compose_glosses, braid):
    batches = []

    def run_identity_denoiser(name, inputs):
        batches.append((name, len(inputs[0])))
        return [inputs[0], inputs[4]] if name == "denoiser" else braid.run_network(name, inputs)

    glosses = "MOTHER LIKE COFFEE. FATHER LIKE MILK"
    draft = compose_glosses(
        glosses, pipeline=replace(braid, run_network=run_identity_denoiser)
    ).clip.frames
    assert batches == [("sentence", 2), ("pair", 4), ("denoiser", 4)]
    assert (
        0.05 < compute_joint_angle_distances(compose_glosses(glosses).clip.frames, draft).max() < 1
    )


def test_a_run_has_the_same_durations_beside_other_runs(braid, translator):
    def list_durations(runs):
        planner = braid.create_planner(runs)
        return [
            [(plan.lengths.tolist(), plan.transition_lengths.tolist()) for plan in plans]
            for plans in (planner.plan_runs(), planner.plan_pairs())
        ]

    runs = [
        SignRun(extract_keyframed_signs([translator.lexicon.get_sign(g).frames for g in glosses]))
        for glosses in (("MOTHER", "LIKE", "BOOK"), ("FATHER",), ("SCHOOL", "YELLOW"))
    ]
    run_durations, pair_durations = zip(*(list_durations([run]) for run in runs), strict=True)
    assert list_durations(runs) == [list(chain(*run_durations)), list(chain(*pair_durations))]


def test_strength_scales_the_rotation_from_the_draft(braid, translator):
    frames = [translator.lexicon.get_sign(gloss).frames for gloss in ("MOTHER", "BOOK")]
    signs = extract_keyframed_signs(frames)
    plans = braid.create_planner([SignRun(signs)]).plan_pairs()
    sampling = braid.config.sampling.model_copy(update={"strength": 0.25})
    weakened = replace(braid, config=braid.config.model_copy(update={"sampling": sampling}))
    (full,), (scaled,) = (p.refine_pairs([tuple(signs)], plans, 0) for p in (braid, weakened))
    assert np.abs(full.transition).max() > 0.01
    np.testing.assert_allclose(scaled.transition, full.transition / 4, atol=1e-6)


def test_single_sign_keeps_its_citation_form(compose_glosses):
    expected = compose_glosses("BOOK", ComposeOptions(posture=False)).clip.frames
    np.testing.assert_array_equal(compose_glosses("BOOK").clip.frames, expected)


def test_stationary_joints_remain_stationary(compose_glosses):
    clip = compose_glosses("MOTHER FATHER MOTHER").clip
    frames = clip.frames[clip.signs[0].start : clip.signs[-1].end]
    assert np.ptp(frames[:, LEFT_HAND], axis=0).max() == 0
    assert np.ptp(frames[:, RIGHT_HAND], axis=0).max() < 1e-5


def test_face_track_and_sentence_ends_follow_the_braid_timing(compose_glosses):
    composition = compose_glosses("topic[COFFEE] IX-1p LIKE. wh[NAME WHAT]")
    face, signs = composition.clip.face, composition.clip.signs
    assert face["browInnerUp"][signs[0].end - 3] > 0.8 > 0.01 > face["browInnerUp"][signs[2].start]
    assert face["browDownLeft"][signs[4].start] > 0.8
    assert signs[2].end <= composition.sentence_ends[0] < signs[3].start


def test_same_seed_gives_the_same_motion(compose_glosses, braid):
    sampling = braid.config.sampling.model_copy(update={"steps": 4})
    pipeline = replace(braid, config=braid.config.model_copy(update={"sampling": sampling}))
    first, repeated, reseeded = (
        compose_glosses(
            "MOTHER LIKE COFFEE", replace(BRAID_OPTIONS, seed=seed), pipeline
        ).clip.frames
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert np.abs(first - reseeded).max() > 1e-3


def test_stitching_crossfades_the_deltas_of_adjacent_pairs(braid):
    signs = extract_keyframed_signs([np.zeros((5, 206), np.float32)] * 3)
    plan = DurationPlan(np.array([4, 5, 4]), np.array([0, 0]))
    deltas = [PairDeltas(*[np.full((3, 206), value, np.float32)] * 3) for value in (0.1, 0.3)]
    faded, switched = (
        braid.stitch_pairs(signs, plan, deltas, crossfade)[4:9, 0] for crossfade in (True, False)
    )
    np.testing.assert_allclose(faded, [0.1, 0.1293, 0.2, 0.2707, 0.3], atol=1e-4)
    np.testing.assert_allclose(switched[[0, 1, 3, 4]], [0.1, 0.1, 0.3, 0.3], atol=1e-4)


def test_braid_is_the_default_server_transition(server):
    response = httpx.post(f"{server}/v1/compose", json={"glosses": "MOTHER LIKE", "seed": 2**62})
    assert response.json()["transition"] == "braid"


def test_server_runs_without_braid_files_when_disabled(tmp_path):
    shutil.copytree(BUNDLE_DIR, tmp_path, dirs_exist_ok=True)
    for file in BRAID_GRAPH_FILES.values():
        (tmp_path / file).unlink()
    with pytest.raises(SignavoxError, match="is missing"):
        BraidPipeline.from_bundle(Bundle.from_directory(tmp_path))
    with serve_in_thread(Settings(port=0, bundle=tmp_path, braid=False)) as url:
        default, rejected = (
            httpx.post(f"{url}/v1/compose", json={"glosses": "YES"} | fields)
            for fields in ({}, {"transition": "braid"})
        )
    assert default.json()["transition"] == "interpolate"
    assert "BRAID is disabled" in rejected.text
