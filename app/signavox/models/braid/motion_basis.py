"""Parameterizes a delta from the draft as a combination of the two adjacent signs' motion vectors.

Twenty minutes of one signer is too little data to generate every handshape, but enough to learn
per-frame weights for the inter-sign displacement and for the signs' final and initial motion.
A joint that is stationary in both signs then stays stationary, for any lexicon.
"""

import torch
from torch import Tensor, nn

from signavox.motion.frame import BODY, FRAME_SIZE, LEFT_HAND, RIGHT_HAND, get_joint_columns
from signavox.motion.skeleton import FINGERS, Side

# Approximate standard deviation of real transitions around their drafts.
UNIT_RADIANS = 0.1
# A sign's motion vectors are differences from its edge frame at these offsets.
_FRAME_OFFSETS = (1, 2, 4)
BASIS_SIZE = 1 + 2 * len(_FRAME_OFFSETS)
# The joints of a group share weights. Body: the torso and 6 arm groups; face: 1; hands: 10 fingers.
JOINT_GROUPS_PER_PART = (7, 1, 10)
JOINT_GROUP_COUNT = sum(JOINT_GROUPS_PER_PART)
# One weight for each basis vector, and one for the noisy input.
WEIGHTS_PER_GROUP = BASIS_SIZE + 1
PHASE_FEATURE_COUNT = 5
BASIS_FEATURE_COUNT = (2 * BASIS_SIZE - 1) * JOINT_GROUP_COUNT


def compute_phase_features(edges: Tensor, window_frames: int) -> Tensor:
    """Return [B, W, 5] encodings of each frame's transition progress and the transition length."""
    steps = (edges[:, 1:] - edges[:, :1]).float()
    progress = (torch.arange(window_frames, device=edges.device) - edges[:, :1]) / steps
    angle = (progress * torch.pi).clamp(0.0, torch.pi)
    sinusoids = [angle.sin(), angle.cos(), (2 * angle).sin()]
    return torch.stack([*sinusoids, progress.clamp(-1, 2), steps.log().expand_as(angle) - 1.5], -1)


class MotionBasis(nn.Module):
    membership: Tensor  # [JOINT_GROUP_COUNT, 206]: one-hot joint group of each frame column

    def __init__(self) -> None:
        super().__init__()
        group_ids = torch.zeros(FRAME_SIZE, dtype=torch.int64)
        group_ids[BODY.stop : RIGHT_HAND.start] = JOINT_GROUPS_PER_PART[0]
        for side in Side:
            for name, group_id in (("collar", 1), ("shoulder", 1), ("elbow", 2), ("wrist", 3)):
                group_ids[get_joint_columns(side.get_joint_index(name))] = group_id + 3 * side
        finger_ids = torch.arange(JOINT_GROUP_COUNT - 2 * len(FINGERS), JOINT_GROUP_COUNT)
        group_ids[RIGHT_HAND.start : LEFT_HAND.stop] = finger_ids.repeat_interleave(9)
        membership = nn.functional.one_hot(group_ids).T.float()
        self.register_buffer("membership", membership, persistent=False)

    def forward(self, draft: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors [B, BASIS_SIZE, 206] in `UNIT_RADIANS`, and their per-group norms."""
        last, first = edges.unbind(1)
        ends = [first, *(last - n for n in _FRAME_OFFSETS), *(first + n for n in _FRAME_OFFSETS)]
        starts = [last] * (1 + len(_FRAME_OFFSETS)) + [first] * len(_FRAME_OFFSETS)
        positions = torch.arange(draft.shape[1], device=draft.device)
        end_one_hot, start_one_hot = (
            (torch.stack(indices, 1).clamp(0, draft.shape[1] - 1)[..., None] == positions).float()
            for indices in (ends, starts)
        )
        with torch.autocast("cpu", enabled=False):  # avoids catastrophic cancellation
            vectors = (end_one_hot - start_one_hot) @ draft / UNIT_RADIANS
        return vectors, (vectors.square() @ self.membership.T).sqrt()

    def compute_features(self, vectors: Tensor, norms: Tensor) -> Tensor:
        """Return [B, BASIS_FEATURE_COUNT] log norms, and cosines to the inter-sign displacement."""
        dot_products = (vectors[:, 1:] * vectors[:, :1]) @ self.membership.T
        cosines = dot_products / (norms[:, 1:] * norms[:, :1] + 0.1)
        return torch.cat([norms.log1p() - 1, cosines], 1).flatten(1)

    def combine_vectors(
        self, vectors: Tensor, norms: Tensor, weights: Tensor, noisy: Tensor, residual: Tensor
    ) -> Tensor:
        """Return the delta [B, W, 206]: `vectors` by per-group `weights`, plus gated `residual`."""
        weights = weights.unflatten(-1, (JOINT_GROUP_COUNT, WEIGHTS_PER_GROUP))
        basis_weights, skip_weights = weights.split(BASIS_SIZE, -1)
        group_vectors = (self.membership[:, None] * vectors[:, None]).flatten(1, 2)
        motion_gate = (norms.mean(1, keepdim=True) / 3).tanh() @ self.membership
        residual = residual + skip_weights[..., 0] @ self.membership * noisy
        delta: Tensor = 0.2 * basis_weights.flatten(2) @ group_vectors + motion_gate * residual
        return delta
