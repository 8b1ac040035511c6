"""Seeded property tests of DTW against an exhaustive enumeration of warping paths."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from signavox.motion import dtw

PENALIZED = dtw.StepPattern((0.1, 0.0, 0.3))
BOUNDED_PATTERNS = [PENALIZED, dtw.StepPattern((0.0,) * 7)]
PATTERNS = [dtw.SYMMETRIC, dtw.MONOTONIC, *BOUNDED_PATTERNS]


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


def enumerate_paths(costs, pattern, subsequence):
    """Return the cost of every valid path, including those that end before the last row."""
    row_count, column_count = costs.shape
    penalties = pattern.stride_penalties or (0.0,) * column_count
    steps = [(1, stride, penalty) for stride, penalty in enumerate(penalties)]
    steps += [(0, 1, 0.0)] * pattern.has_horizontal_step
    path_costs = {}

    def extend_path(path, total):
        row, column = path[-1]
        if row < row_count and column < column_count:
            path_costs[path] = total + costs[row, column]
            for row_step, stride, penalty in steps:
                extend_path((*path, (row + row_step, column + stride)), path_costs[path] + penalty)

    for start in range(column_count if subsequence else 1):
        extend_path(((0, start),), 0.0)
    return path_costs


def compute_expected_totals(costs, pattern, subsequence):
    expected = np.full(costs.shape, np.inf)
    for path, total in enumerate_paths(costs, pattern, subsequence).items():
        expected[path[-1]] = min(expected[path[-1]], total)
    return expected


@pytest.mark.parametrize("subsequence", [False, True])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_batched_totals_match_brute_force(rng, pattern, subsequence):
    costs = rng.random((rng.integers(1, 6), rng.integers(1, 7), 3))
    totals = dtw.accumulate_costs(costs, pattern, subsequence=subsequence)
    for index in range(3):
        expected = compute_expected_totals(costs[..., index], pattern, subsequence)
        np.testing.assert_allclose(totals[..., index], expected)


@pytest.mark.parametrize("subsequence", [False, True])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_backtracked_path_is_valid_and_optimal(rng, pattern, subsequence):
    row_count = rng.integers(2, 6)
    # Integer costs produce ties.
    costs = rng.integers(0, 4, (row_count, rng.integers(1, row_count + 2))).astype(float)
    totals = dtw.accumulate_costs(costs, pattern, subsequence=subsequence)
    path = tuple(zip(*dtw.backtrack_path(totals, pattern, subsequence=subsequence), strict=True))
    last_row = compute_expected_totals(costs, pattern, subsequence)[-1]
    expected_cost = last_row.min() if subsequence else last_row[-1]
    assert enumerate_paths(costs, pattern, subsequence)[path] == pytest.approx(expected_cost)
    assert path[-1][0] == row_count - 1
    assert subsequence or path[-1][1] == costs.shape[1] - 1


@pytest.mark.parametrize("subsequence", [False, True])
@pytest.mark.parametrize("pattern", BOUNDED_PATTERNS)
def test_paths_do_not_cross_concatenated_references(rng, pattern, subsequence):
    lengths = rng.integers(1, 5, 4)
    matrices = [rng.random((4, length)) for length in lengths]
    offsets = dtw.compute_frame_offsets(lengths)
    actual = dtw.accumulate_costs(
        np.hstack(matrices), pattern, subsequence=subsequence, offsets=offsets
    )
    expected = [compute_expected_totals(costs, pattern, subsequence) for costs in matrices]
    np.testing.assert_allclose(actual, np.hstack(expected))


@pytest.mark.parametrize("pattern", [dtw.SYMMETRIC, dtw.MONOTONIC])
def test_offsets_are_rejected_for_unsupported_patterns(pattern):
    with pytest.raises(ValueError, match="offsets requires bounded strides"):
        dtw.accumulate_costs(np.ones((2, 2)), pattern, offsets=np.arange(2))


def test_entry_cost_applies_to_first_frame_of_each_reference():
    offsets = dtw.compute_frame_offsets(np.array([3, 1]))
    actual = dtw.compute_transition_costs(np.arange(4.0), PENALIZED, offsets, entry_cost=9)
    expected = [[0.1, 1.1, 2.1, 3.1], [9, 0, 1, 9], [np.inf, np.inf, 0.3, np.inf]]
    np.testing.assert_allclose(actual, expected)


def test_template_costs_ignore_padding_and_preserve_dtype(rng):
    templates = rng.random((4, 5, 3), np.float32)
    features = rng.random((rng.integers(1, 7), 3), np.float32)
    lengths = rng.integers(1, 5, 5)
    expected = [
        compute_expected_totals(cdist(templates[:length, index], features), dtw.MONOTONIC, True)
        for index, length in enumerate(lengths)
    ]
    actual = dtw.compute_template_costs(templates, features, lengths)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, [totals[-1].min() for totals in expected], atol=1e-4)


def test_pairwise_distances_match_scipy(rng):
    points = rng.normal(size=(6, 4))
    actual = dtw.compute_pairwise_distances(points, points[:4])
    np.testing.assert_allclose(actual, cdist(points, points[:4]), atol=1e-6)
