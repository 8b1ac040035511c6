"""Dynamic time warping (DTW) with a configurable step pattern.

A cost matrix is [Q, R, *batch]: query frames, reference frames, then any number of independent
alignments. References of unequal length can instead be concatenated along R, with `offsets` [R]
giving each frame's index within its own reference.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type IndexArray = NDArray[np.intp]


@dataclass(frozen=True)
class StepPattern:
    """The transitions that a warping path may take."""

    # Element k is the cost of advancing one query frame and k reference frames.
    # None allows every k >= 0 at no cost.
    stride_penalties: tuple[float, ...] | None
    # Whether the reference may also advance by one frame while the query does not.
    # This requires finite costs and does not support `offsets`.
    has_horizontal_step: bool = False


# Classic DTW: vertical, diagonal and horizontal steps.
SYMMETRIC = StepPattern((0.0, 0.0), has_horizontal_step=True)
# Each query frame matches one reference frame, no earlier than the previous match.
MONOTONIC = StepPattern(None)


def compute_pairwise_distances[F: np.floating](
    query: NDArray[F], reference: NDArray[F]
) -> NDArray[F]:
    """Return Euclidean distances [..., R] from `query` [..., D] to `reference` [R, D]."""
    distances: NDArray[F] = (query**2).sum(-1)[..., None] + (reference**2).sum(-1)
    distances -= 2 * query @ reference.T
    np.sqrt(np.maximum(distances, 0, out=distances), out=distances)
    return distances


def compute_frame_offsets(lengths: IndexArray) -> IndexArray:
    """Return the `offsets` of concatenated references with the given `lengths`."""
    return np.concatenate([np.arange(length) for length in lengths])


def compute_transition_costs[F: np.floating](
    totals: NDArray[F],
    pattern: StepPattern,
    offsets: IndexArray | None = None,
    entry_cost: float = np.inf,
) -> NDArray[F]:
    """Return the cost [K, R, *batch] of reaching each reference frame by each of K strides.

    `totals` [R, *batch] holds the cumulative costs of the previous query frame. A new path may
    enter the first frame of a reference at `entry_cost`, as stride 1. For `MONOTONIC`, K is 1:
    the minimum over all strides.
    """
    if pattern.stride_penalties is None:
        return np.asarray(np.minimum.accumulate(totals)[None])
    if offsets is None:
        offsets = np.arange(len(totals))
    transitions = np.empty((len(pattern.stride_penalties), *totals.shape), totals.dtype)
    for stride, penalty in enumerate(pattern.stride_penalties):
        np.add(totals[: -stride or None], penalty, out=transitions[stride, stride:])
        transitions[stride, offsets < stride] = entry_cost if stride == 1 else np.inf
    return transitions


def accumulate_costs[F: np.floating](
    costs: NDArray[F],
    pattern: StepPattern,
    *,
    subsequence: bool = False,
    offsets: IndexArray | None = None,
) -> NDArray[F]:
    """Return the minimum cumulative cost of a path that ends at each cell of `costs`.

    Paths start at the first reference frame, or at any reference frame if `subsequence` is set.
    """
    if offsets is not None and (pattern.has_horizontal_step or pattern.stride_penalties is None):
        raise ValueError(f"offsets requires bounded strides and no horizontal step, got {pattern}")
    totals = np.empty_like(costs)
    previous = np.zeros_like(costs[0])
    if not subsequence:
        previous[slice(1, None) if offsets is None else offsets > 0] = np.inf
    for index, row in enumerate(costs):
        if index:
            previous = compute_transition_costs(totals[index - 1], pattern, offsets).min(axis=0)
        if pattern.has_horizontal_step:
            # Prefix sums turn the recurrence along the row into a running minimum.
            prefix_sums = np.cumsum(row, axis=0)
            totals[index] = prefix_sums + np.minimum.accumulate(previous - prefix_sums + row)
        else:
            totals[index] = previous + row
    return totals


def backtrack_path[F: np.floating](
    totals: NDArray[F], pattern: StepPattern, *, subsequence: bool = False
) -> tuple[IndexArray, IndexArray]:
    """Return the query and reference indices of the optimal path through `totals` [Q, R].

    The path ends at the last reference frame, or at the one of minimum cost if `subsequence` is
    set. Ties prefer the longest stride, and the horizontal step last.
    """
    row = len(totals) - 1
    column = int(totals[row].argmin()) if subsequence else totals.shape[1] - 1
    path = [(row, column)]
    while row or (column and not subsequence):
        penalties = (pattern.stride_penalties or (0.0,) * (column + 1))[: column + 1] if row else ()
        predecessors = {
            (row - 1, column - stride): totals[row - 1, column - stride] + penalties[stride]
            for stride in reversed(range(len(penalties)))
        }
        if pattern.has_horizontal_step and column:
            predecessors[row, column - 1] = totals[row, column - 1]
        row, column = min(predecessors, key=predecessors.__getitem__)
        path.append((row, column))
    rows, columns = np.array(path[::-1]).T
    return rows, columns


def compute_template_costs[F: np.floating](
    templates: NDArray[F], features: NDArray[F], lengths: IndexArray | None = None
) -> NDArray[F]:
    """Return the `MONOTONIC` subsequence DTW cost [N] of each template within `features` [T, D].

    `templates` is [L, N, D], padded with finite values beyond `lengths` [N]. A cost is the sum of
    the Euclidean distances of the template's frames.
    """
    costs = compute_pairwise_distances(templates, features)
    if lengths is not None:
        costs[np.arange(len(templates))[:, None] >= lengths] = 0
    totals = accumulate_costs(costs.swapaxes(1, 2), MONOTONIC, subsequence=True)
    template_costs: NDArray[F] = totals[-1].min(axis=0)
    return template_costs
