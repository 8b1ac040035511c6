import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm

from signavox.motion.frame import from_pose, to_pose
from signavox.motion.rest import rest_frame
from signavox_training.evaluate.gloss.metrics import compute_gloss_scores
from signavox_training.evaluate.responses import retrieval
from signavox_training.evaluate.responses.corpus_metrics import (
    BootstrapMetric,
    compute_gloss_metrics,
)
from signavox_training.evaluate.responses.encoders import ENCODERS_VERSION
from signavox_training.evaluate.responses.fgd import MotionAutoencoder, compute_frechet_distance
from signavox_training.evaluate.responses.samples import SentenceExample, extract_motion_features


def _generate_motion(seed, frame_count=40):
    deltas = np.random.default_rng(seed).normal(0, 0.05, (frame_count, 206))
    return deltas.cumsum(0).astype(np.float32)


@given(st.integers(0, 2**32 - 1))
def test_frechet_distance_matches_sqrtm_formula(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(mean, 1, (50, 4)) @ rng.normal(size=(4, 4)) for mean in (0, 1))
    cov_a, cov_b = np.cov(a.T, ddof=0), np.cov(b.T, ddof=0)
    mean_term = np.square(a.mean(0) - b.mean(0)).sum()
    expected = mean_term + np.trace(cov_a + cov_b - 2 * sqrtm(cov_a @ cov_b).real)
    assert compute_frechet_distance(a, b) == pytest.approx(expected, rel=1e-5)
    assert compute_frechet_distance(a, a) == pytest.approx(0, abs=1e-4)
    mean_squared_distance = np.square(b - a[0]).sum(1).mean()
    assert compute_frechet_distance(a[[0, 0]], b) == pytest.approx(mean_squared_distance)


def test_features_are_equal_for_equivalent_axis_angles():
    pose = to_pose(_generate_motion(0))
    angles = np.linalg.norm(pose, axis=-1, keepdims=True).clip(1e-9)
    equivalent_frames = from_pose(pose * (1 - 2 * np.pi / angles))
    expected = extract_motion_features(from_pose(pose))
    assert extract_motion_features(equivalent_frames) == pytest.approx(expected, abs=1e-3)
    assert not extract_motion_features(rest_frame()[None]).any()


def test_gloss_metrics_match_sacrebleu():
    hypotheses = [tuple("ABCDE"), tuple("AB"), tuple("CCDEFG")]
    references = [tuple("ABCDF"), tuple("ABC"), tuple("CDEFGHI")]
    metrics = compute_gloss_metrics(hypotheses, references)
    expected_bleu = compute_gloss_scores(hypotheses, references).bleu4
    assert 0 < metrics["BLEU-4"].value == pytest.approx(expected_bleu)
    assert metrics["F1"].value == pytest.approx((8 / 10 + 4 / 5 + 10 / 13) / 3)
    single_pair = hypotheses[1:2], references[1:2]
    expected_chrf = compute_gloss_scores(*single_pair).chrf / 100
    assert compute_gloss_metrics(*single_pair)["chrF"].value == pytest.approx(expected_chrf)


def test_margin_matches_standard_error_and_differences_are_paired():
    values = np.random.default_rng(1).normal(0, 10, 400)
    metric = BootstrapMetric.from_mean(values)
    assert metric.margin_of_error == pytest.approx(1.96 * values.std() / 20, rel=0.15)
    difference = BootstrapMetric.from_mean(values + 0.1) - metric
    assert (difference.value, difference.margin_of_error) == pytest.approx((0.1, 0))


def test_hybrid_score_matches_equation_24():
    assert retrieval.compute_gloss_f1("AAB", "AC") == pytest.approx(0.4)
    score = retrieval.compute_hybrid_score(0.5, ("A", "A", "B"), ("A", "C"), 0.8)
    assert score == pytest.approx(0.475)


def test_gloss_evidence_outweighs_small_similarity_difference():
    torch.manual_seed(0)
    frames = _generate_motion(0)
    retriever = retrieval.SentenceRetriever([("A", "B"), ("C", "C"), ("D",)], "ABCD")
    with torch.no_grad():
        (states,) = retriever.embedder.compute_states([extract_motion_features(frames)])
        similarities = torch.tensor([[0.9], [1], [0]])
        retriever.sentence_memory.copy_(similarities * retrieval.pool_sentence(states))
        retriever.prototypes[:2] = retrieval.pool_spans(states, [(0, 20), (20, 40)])
    assert retriever.rank_candidates(frames) == [("A", "B"), ("C", "C"), ("D",)]
    assert retriever.rank_candidates(frames, excluded_sentence=("A", "B"))[0] == ("C", "C")
    assert len(retriever.rank_candidates(frames[:1])) == 3


def test_metrics_for_fixed_weights_are_pinned_to_encoders_version():
    sentences = [("A", "B"), ("B", "C"), ("C", "A"), ("A", "A")]
    autoencoder, retriever = MotionAutoencoder(), retrieval.SentenceRetriever(sentences, "ABC")
    for weights in (*autoencoder.parameters(), *retriever.parameters()):
        weights.data = torch.tensor(np.random.default_rng(0).normal(0, 0.05, weights.shape)).float()
    motions = list(map(_generate_motion, range(len(sentences))))
    retriever.build_index(
        SentenceExample(extract_motion_features(frames), glosses, [(2, 15), (20, 38)])
        for frames, glosses in zip(motions, sentences, strict=True)
    )
    latents = (autoencoder.compute_latents(_generate_motion(seed, 90)) for seed in (8, 9))
    distance = compute_frechet_distance(*latents)
    cosine = (retriever.sentence_memory[0] @ retriever.prototypes[2]).item()
    assert (ENCODERS_VERSION, distance, cosine) == pytest.approx((1, 31.572, 0.7977), rel=1e-3)
    assert retriever.translate_sentences(motions) == sum(sentences, ())
