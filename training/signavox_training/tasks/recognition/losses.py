"""The recognizer's losses: CTC, classification where signs end, and consistency between views."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from signavox.models.recognizer.config import FRAMES_PER_STEP
from signavox.models.recognizer.encoder import EncoderOutput, SignEncoder
from signavox_training.tasks.recognition.sequences import MAX_LABELS, NO_TARGET, SequenceBatch

# Finite, so that a sequence with more labels than emitting steps has a finite gradient.
_MASKED_LOG_PROB = -60.0
_LOSS_WEIGHTS = {"ctc": 1.0, "sign": 1.0, "pooled": 0.5, "consistency": 1.0, "signing": 0.5}
_LABEL_SMOOTHING = 0.1
DISTILLATION_WEIGHT = 20.0


def compute_losses(
    encoder: SignEncoder, output: EncoderOutput, batch: SequenceBatch
) -> tuple[Tensor, dict[str, float]]:
    """The two halves of `batch` are the same sequences, which were rendered independently."""
    may_emit, sign_targets, signing_targets = map(
        _select_steps, (batch.may_emit, batch.sign_targets, batch.signing_targets)
    )
    # The softmax over every label is computed only at the steps that can emit one.
    steps = np.flatnonzero(may_emit)
    step_indices = torch.as_tensor(steps)
    logits = encoder.compute_label_logits(output.embeddings.flatten(0, 1)[step_indices])
    label_log_probs = logits.log_softmax(-1, torch.float32)
    targets = torch.as_tensor(sign_targets[steps])
    signing_steps = np.flatnonzero(signing_targets != NO_TARGET)
    losses = {
        "ctc": _compute_ctc_loss(output.emission_logits, label_log_probs, steps, batch),
        "sign": compute_cross_entropy(label_log_probs, targets),
        "pooled": _compute_pooled_loss(encoder, output.embeddings, batch),
        "consistency": _compute_consistency_loss(
            output.emission_logits.flatten()[step_indices], label_log_probs, targets != NO_TARGET
        ),
        "signing": functional.binary_cross_entropy_with_logits(
            output.signing_logits.flatten()[torch.as_tensor(signing_steps)],
            torch.as_tensor(signing_targets[signing_steps]).float(),
        ),
    }
    values = torch.stack(list(losses.values()))
    total = (values * torch.tensor([_LOSS_WEIGHTS[name] for name in losses])).sum()
    return total, dict(zip(losses, values.tolist(), strict=True))


def compute_drift(output: EncoderOutput, targets: EncoderOutput) -> Tensor:
    cosines = (output.embeddings * targets.embeddings).sum(-1)
    emission_errors = output.emission_logits.sigmoid() - targets.emission_logits.sigmoid()
    return (1 - cosines + emission_errors.square()).mean()


def _select_steps[T: np.generic](frame_values: NDArray[T]) -> NDArray[T]:
    """Return the flattened values of each step's last frame."""
    return frame_values[:, FRAMES_PER_STEP - 1 :: FRAMES_PER_STEP].ravel()


def compute_cross_entropy(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Return the label-smoothed mean over the rows that have a target, or 0 if none has."""
    has_target = targets != NO_TARGET
    target_log_probs = log_probs.gather(1, targets.clamp(min=0)[:, None])[:, 0]
    losses = -torch.lerp(target_log_probs, log_probs.mean(1), _LABEL_SMOOTHING)
    return (losses * has_target).sum() / has_target.sum().clamp(min=1)


def _compute_pooled_loss(encoder: SignEncoder, embeddings: Tensor, batch: SequenceBatch) -> Tensor:
    """Classify the mean embedding of each sign's movement, which decoding uses as its context."""
    positions = _select_steps(batch.label_positions)
    steps = np.flatnonzero(positions != NO_TARGET)
    label_indices, sign_indices = np.unique(
        steps // embeddings.shape[1] * MAX_LABELS + positions[steps], return_inverse=True
    )
    sums = embeddings.new_zeros(len(label_indices), embeddings.shape[-1]).index_add(
        0, torch.as_tensor(sign_indices), embeddings.flatten(0, 1)[torch.as_tensor(steps)]
    )
    logits = encoder.compute_label_logits(functional.normalize(sums, dim=-1))
    targets = torch.as_tensor(batch.labels.ravel()[label_indices])
    return compute_cross_entropy(logits.log_softmax(-1, torch.float32), targets)


def _compute_consistency_loss(
    emission_logits: Tensor, label_log_probs: Tensor, has_target: Tensor
) -> Tensor:
    """Each view is the other's teacher, as in consistency-regularized CTC (Yao et al., 2024)."""
    other_logits, other_log_probs = (
        values.detach().roll(len(values) // 2, 0) for values in (emission_logits, label_log_probs)
    )
    weights = torch.maximum(other_logits.sigmoid(), has_target)
    divergences = (other_log_probs.exp() * (other_log_probs - label_log_probs)).sum(1)
    return (weights * divergences).sum() / weights.sum().clamp(min=1)


def _compute_ctc_loss(
    emission_logits: Tensor, label_log_probs: Tensor, steps: NDArray[np.intp], batch: SequenceBatch
) -> Tensor:
    """The blank has a head of its own, so adding a label never changes when a sign is emitted.

    `label_log_probs` has a row for each of `steps`, which index the flattened `emission_logits`.
    Each sequence's alphabet is reduced to its own labels.
    """
    step_count = emission_logits.shape[1]
    gathered = label_log_probs.gather(1, torch.as_tensor(batch.labels[steps // step_count]))
    log_probs = gathered.new_full((emission_logits.numel(), MAX_LABELS), _MASKED_LOG_PROB)
    log_probs = log_probs.index_copy(0, torch.as_tensor(steps), gathered)
    logits = emission_logits[..., None]
    label_columns = functional.logsigmoid(logits) + log_probs.unflatten(0, (-1, step_count))
    columns = torch.cat([functional.logsigmoid(-logits), label_columns], -1)
    # torch's gradient is correct only for normalized input, so the normalizer is added back.
    normalizers = columns.logsumexp(-1)
    first_occurrences = (batch.labels[:, :, None] == batch.labels[:, None]).argmax(-1)
    loss = functional.ctc_loss(
        columns.log_softmax(-1).transpose(0, 1),
        torch.as_tensor(first_occurrences + 1),
        torch.full((len(columns),), step_count),
        torch.as_tensor(batch.label_counts),
        reduction="sum",
    )
    return (loss - normalizers.sum()) / max(int(batch.label_counts.sum()), 1)
