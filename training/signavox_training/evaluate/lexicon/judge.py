"""A small whole-clip sign classifier. It shares only its input with the tuning's classifier."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from signavox_training.lexicon_fit.raised_hands import CLIP_STEP_COUNT

_STEP_COUNT, _CHANNELS, _BATCH_SIZE = CLIP_STEP_COUNT // 2, 128, 64
_FEATURE_COUNT = 2 * (20 * 3 + 5)


class SignJudge(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, kernel, stride in (
            (_FEATURE_COUNT, 1, 1),
            (_CHANNELS, 3, 2),
            (_CHANNELS, 3, 1),
        ):
            convolution = nn.Conv1d(inputs, _CHANNELS, kernel, stride, kernel // 2)
            layers += [convolution, nn.BatchNorm1d(_CHANNELS), nn.GELU()]
        self.encoder = nn.Sequential(*layers)
        self.projection = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * _CHANNELS, _CHANNELS))
        self.class_vectors = nn.Parameter(0.01 * torch.randn(class_count, _CHANNELS))

    def forward(self, hands: Tensor) -> Tensor:
        """Map `hands` [B, step, 2, 21, 3] to scaled cosine logits [B, class]."""
        is_raised = hands.abs().amax(dim=(3, 4))[..., None] > 0
        shapes = (hands[..., 1:, :] - hands[..., :1, :]).flatten(3)
        shapes = 6 * nn.functional.normalize(shapes, dim=-1)
        positions = hands[..., :2].mean(dim=3)
        steps = positions.diff(dim=1, prepend=positions[:, :1]) * is_raised.roll(1, 1)
        features = torch.cat([shapes, 3 * positions, (8 * steps).tanh(), is_raised], dim=-1)
        encoded = self.encoder((features * is_raised).flatten(2).mT)
        embedding = self.projection(torch.cat([encoded.mean(dim=2), encoded.amax(dim=2)], dim=1))
        return (
            16 * nn.functional.normalize(embedding) @ nn.functional.normalize(self.class_vectors).T
        )

    @torch.no_grad()
    def rank_classes(self, clips: Sequence[Tensor], labels: Sequence[int]) -> Tensor:
        """Return the rank of each clip's label, from 0."""
        logits = torch.cat([self(b[:, ::2]) for b in torch.stack(list(clips)).split(_BATCH_SIZE)])
        return (logits > logits.gather(1, torch.tensor(labels)[:, None])).sum(dim=1)


def train_judge(
    clips: Sequence[Tensor], labels: Sequence[int], step_count: int, seed: int
) -> SignJudge:
    inputs, targets = torch.stack(list(clips)), torch.tensor(labels)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        judge = SignJudge(max(labels) + 1)
        optimizer = torch.optim.AdamW(judge.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=step_count)
        for _ in range(step_count):
            batch = torch.randint(len(inputs), (_BATCH_SIZE,))
            logits = judge(_augment_clips(inputs[batch]))
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(logits, targets[batch], label_smoothing=0.1)
            )
            optimizer.step()
            schedule.step()
    return judge.eval()


def _augment_clips(hands: Tensor) -> Tensor:
    """Crop and warp time, then distort the hands' shapes and their positions separately."""
    count = len(hands)
    start, end = 0.3 * torch.rand(count, 1), 1 - 0.3 * torch.rand(count, 1)
    progress = torch.linspace(0, 1, _STEP_COUNT) ** (0.3 * torch.randn(count, 1)).exp()
    steps = ((start + progress * (end - start)) * (CLIP_STEP_COUNT - 1)).round().long()
    hands = hands[torch.arange(count)[:, None], steps]
    is_raised = hands.abs().amax(dim=(3, 4), keepdim=True) > 0
    wrists = hands[..., :1, :]
    shapes = (hands - wrists) @ (torch.eye(3) + 0.18 * torch.randn(count, 1, 1, 3, 3))
    shapes = shapes + 0.012 * torch.randn(count, 1, 2, 21, 3)
    wrists = wrists @ (torch.eye(3) + 0.12 * torch.randn(count, 1, 1, 3, 3))
    return (shapes + wrists + 0.08 * torch.randn(count, 1, 1, 1, 3)) * is_raised
