"""The mean of the recordings that resemble a written sign, on that sign's timeline."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signavox.motion import dtw
from signavox.motion.rotations import FloatArray

# Mean frame distances: about 0.7 from an entry to its own recordings, and 1.5 to another sign's.
MAX_MATCH_COST = 1.1
_STEP_PATTERN = dtw.StepPattern((0.05, 0.0, 0.0, 0.1, 0.3))
_HAND_WEIGHTS = torch.tensor([[0.6], [1.0]])
_POSITION_WEIGHT, _DEPTH_WEIGHT, _COST_SHARPNESS = 1.4, 0.55, 4.0


class Consensus(NamedTuple):
    features: Tensor  # [T, 2, F]
    is_raised: Tensor  # [T, 2]
    costs: FloatArray  # by recording


def compute_hand_features(hands: Tensor) -> Tensor:
    """Map `hands` [..., 21, 3] to whether each is raised, its position and its unit outline."""
    centers = hands.mean(dim=-2, keepdim=True)
    outlines = functional.normalize((hands - centers).flatten(-2), dim=-1, eps=1e-3)
    outlines = outlines * torch.tensor([1, 1, _DEPTH_WEIGHT]).repeat(21)
    is_raised = (hands[..., 0, :2] != 0).any(dim=-1, keepdim=True)
    return torch.cat([is_raised, _POSITION_WEIGHT * centers[..., 0, :2], outlines], dim=-1)


def compute_consensus(written_hands: Tensor, clips: Tensor) -> Consensus:
    """Align `clips` [N, T', 2, 21, 3] to `written_hands` [T, 2, 21, 3], and favor the nearest."""
    written, recorded = compute_hand_features(written_hands), compute_hand_features(clips)
    distances = torch.cdist(
        (written * _HAND_WEIGHTS).flatten(-2), (recorded * _HAND_WEIGHTS).flatten(-2)
    )
    totals = dtw.accumulate_costs(distances.permute(1, 2, 0).numpy(), _STEP_PATTERN)
    paths = [dtw.backtrack_path(totals[..., i], _STEP_PATTERN)[1] for i in range(len(clips))]
    costs = totals[-1, -1] / len(written)
    warped = recorded[torch.arange(len(clips))[:, None], torch.tensor(np.array(paths))]
    weights = torch.softmax(torch.tensor(-_COST_SHARPNESS * costs), dim=0)
    sums = torch.tensordot(weights, warped, dims=1)
    features = sums / sums[..., :1].clamp(min=1e-6)
    # Averaging shrinks the outlines.
    sizes = (features[..., 3:] / torch.tensor([1, 1, _DEPTH_WEIGHT]).repeat(21)).norm(dim=-1)
    features[..., 3:] /= sizes[..., None].clamp(min=1e-3)
    return Consensus(features, sums[..., 0] > 0.5, costs)
