"""The classifier of real signers whose loss the tuning minimizes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

STEP_COUNT = 14
_HAND_WIDTH, _WIDTH, _BATCH_SIZE, _COSINE_SCALE = 96, 192, 128, 14.0
# The landmark at the proximal end of each of a hand's 20 bones.
_PARENT_LANDMARKS = [0 if index % 4 == 0 else index for index in range(20)]
# A bone's direction is unreliable below this fraction of the hand's size.
_SHORT_BONE_LENGTH = 0.04


class SignClassifier(nn.Module):
    """One MLP encodes each hand, and residual layers mix neighboring steps."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.hand_encoder = nn.Sequential(
            nn.Linear(21 * 3 + 20 * 3 + 2, _HAND_WIDTH),
            nn.LayerNorm(_HAND_WIDTH),
            nn.SiLU(),
            nn.Linear(_HAND_WIDTH, _HAND_WIDTH),
            nn.SiLU(),
        )
        self.step_encoder = nn.Linear(2 * (_HAND_WIDTH + 4), _WIDTH)
        self.mixers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(2 * _WIDTH), nn.Linear(2 * _WIDTH, _WIDTH), nn.SiLU())
            for _ in range(2)
        )
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * _WIDTH), nn.Dropout(0.15), nn.Linear(2 * _WIDTH, _WIDTH)
        )
        self.prototypes = nn.Parameter(0.01 * torch.randn(class_count, _WIDTH))

    def embed_clips(self, hands: Tensor) -> Tensor:
        """Map `hands` [B, STEP_COUNT, 2, 21, 3], zero where at rest, to unit vectors [B, D]."""
        is_raised = (hands[..., 0, :2] != 0).any(dim=-1, keepdim=True)
        centers = hands.mean(dim=3, keepdim=True)
        outlines = functional.normalize((hands - centers).flatten(3), dim=-1, eps=1e-3)
        points = outlines.unflatten(3, (21, 3))
        bones = points[..., 1:, :] - points[..., _PARENT_LANDMARKS, :]
        bones = bones * (bones.square().sum(-1, keepdim=True) + _SHORT_BONE_LENGTH**2).rsqrt()
        positions = 3 * centers[..., 0, :2]
        encoded = self.hand_encoder(torch.cat([8 * outlines, bones.flatten(3), positions], dim=-1))
        velocities = positions.diff(dim=1, prepend=positions[:, :1]) * is_raised.roll(1, 1)
        features = torch.cat([encoded, positions, 2 * (1.5 * velocities).tanh()], dim=-1)
        steps = self.step_encoder((features * is_raised).flatten(2))
        for mixer, stride in zip(self.mixers, (2, 1), strict=True):
            pairs = torch.cat([steps[:, :-1:stride], steps[:, 1::stride]], dim=-1)
            steps = steps[:, 1::stride] + mixer(pairs)
        return functional.normalize(self.head(torch.cat([steps.mean(1), steps.amax(1)], dim=-1)))

    def forward(self, hands: Tensor) -> Tensor:
        """Return the logits [B, class]."""
        return _COSINE_SCALE * self.embed_clips(hands) @ functional.normalize(self.prototypes).T


def sample_steps(step_count: int, clip_count: int, max_crop: float) -> Tensor:
    """Return indices [clip_count, STEP_COUNT] into `step_count` steps: cropped, and warped."""
    start, end = max_crop * torch.rand(2, clip_count, 1)
    increments = (2 * max_crop * torch.randn(clip_count, STEP_COUNT + 1)).exp().cumsum(dim=1)
    progress: Tensor = start + (1 - start - end) * increments[:, :-1] / increments[:, -1:]
    return (progress * step_count).long().clamp(max=step_count - 1)


def distort_hands(hands: Tensor, strength: float) -> Tensor:
    """Apply random linear maps to the outlines of `hands` [B, T, 2, 21, 3] and to their paths."""
    count = len(hands)
    is_raised = (hands[..., :1, :2] != 0).any(dim=-1, keepdim=True)
    centers = hands.mean(dim=3, keepdim=True)
    outline_maps, path_maps = torch.eye(3) + 0.14 * strength * torch.randn(2, count, 3, 3)
    outlines = ((hands - centers).reshape(count, -1, 3) @ outline_maps).view_as(hands)
    centers = (centers.reshape(count, -1, 3) @ path_maps).view_as(centers)
    offsets = 0.07 * torch.randn(count, 1, 1, 1, 3) + 0.012 * torch.randn(count, 1, 2, 21, 3)
    distorted: Tensor = outlines + centers + strength * offsets
    return distorted * is_raised


def train_classifier(clips: Tensor, labels: Sequence[int], step_count: int) -> SignClassifier:
    """Train on `clips` [N, T, 2, 21, 3]. The result's parameters are frozen."""
    targets = torch.tensor(labels)
    classifier = SignClassifier(max(labels) + 1)
    optimizer = torch.optim.AdamW(classifier.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count)
    for _ in range(step_count):
        batch = torch.randint(len(clips), (_BATCH_SIZE,))
        hands = clips[batch[:, None], sample_steps(clips.shape[1], _BATCH_SIZE, 0.25)]
        logits = classifier(distort_hands(hands, 1.0))
        optimizer.zero_grad()
        torch.autograd.backward(
            functional.cross_entropy(logits, targets[batch], label_smoothing=0.1)
        )
        optimizer.step()
        schedule.step()
    return classifier.eval().requires_grad_(False)
