"""The losses of the decoder with planning: exchanges, tags, hypotheses and motion."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from signavox.dialogue.features import PlanInputs
from signavox.models.signavox.flow_matching import interpolate_flow_path
from signavox.models.signavox.network import PART_SIZES
from signavox.models.signavox.planning_network import FOLLOW_UP_LOGIT, PlanLogits, PlanningModel
from signavox_training.tasks.signavox.draft_dataset import DraftBatch
from signavox_training.tasks.signavox.losses import build_boundary_targets
from signavox_training.tasks.signavox.plan_dataset import IGNORED, PartBatch, TurnBatch

type LossTerms = dict[str, Tensor]

# The expected length of the noise that is added to a unit sentence embedding.
_SENTENCE_NOISE = 0.5
_TAG_WEIGHT = 3.0
# An arm joint's error moves a fingertip much further than a finger joint's.
_PART_WEIGHTS = (3.0, 0.0, 1.0)
# The fraction of blocks that train at pure noise, where sampling starts.
_PURE_NOISE_RATE = 0.7


def run_plan_pass(model: PlanningModel, inputs: PlanInputs, noise: float = 0) -> PlanLogits:
    history, words, confidences, flags, sentences = map(torch.as_tensor, inputs)
    sentences = sentences + torch.randn_like(sentences) * noise / sentences.shape[-1] ** 0.5
    return model.compute_plan_logits(history, words, confidences, flags, sentences)


def compute_exchange_loss(logits: Tensor, batch: PartBatch) -> Tensor:
    """Return the negative log probability of any target, among the eligible exchanges."""
    eligible = logits.masked_fill(~torch.as_tensor(batch.is_eligible), -1e4)
    targets = logits.masked_fill(~torch.as_tensor(batch.is_target), -1e4)
    return (eligible.logsumexp(-1) - targets.logsumexp(-1)).mean()


def compute_part_losses(model: PlanningModel, batch: PartBatch) -> LossTerms:
    """Each set of exchange logits has its own loss, so that neither relies on the other."""
    logits = run_plan_pass(model, batch.inputs, _SENTENCE_NOISE)
    sentence, decoder = (logits.exchanges + FOLLOW_UP_LOGIT * model.is_follow_up).unbind(1)
    return {
        "sentence": compute_exchange_loss(sentence, batch),
        "exchange": compute_exchange_loss(decoder, batch),
        "slots": _compute_tag_loss(logits.tags, torch.as_tensor(batch.tags)),
    }


def compute_turn_losses(model: PlanningModel, batch: TurnBatch) -> LossTerms:
    logits, ranks = run_plan_pass(model, batch.inputs), torch.as_tensor(batch.ranks).flatten()
    total = cross_entropy(
        logits.hypotheses.flatten(0, 1), ranks, ignore_index=IGNORED, reduction="sum"
    )
    return {
        "hypotheses": total / (ranks != IGNORED).sum().clamp(min=1),
        "parts": _compute_tag_loss(logits.tags, torch.as_tensor(batch.tags)),
    }


def _compute_tag_loss(logits: Tensor, targets: Tensor) -> Tensor:
    mask = targets != IGNORED
    total = binary_cross_entropy_with_logits(logits[mask], targets[mask], reduction="sum")
    return _TAG_WEIGHT * total / mask.sum().clamp(min=1)


def compute_motion_losses(model: PlanningModel, batch: DraftBatch) -> LossTerms:
    """Flow matching (Eq. 28) on the frames of transitions, and the boundary loss."""
    ids, blocks, positions, targets, forms, is_transition, boundaries = map(torch.as_tensor, batch)
    hidden = model(ids, blocks).flatten(0, 1)[positions]
    boundary_logits = model.compute_boundary_logits(hidden, forms)
    boundary = binary_cross_entropy_with_logits(
        boundary_logits, build_boundary_targets(boundaries).float()
    )
    rows = is_transition.any(1)
    targets, mask = model.normalize_frames(targets[rows]), is_transition[rows]
    conditions = model.build_flow_conditions(hidden[rows], forms[rows])
    noise = torch.randn_like(targets) * model.active_feature_mask
    time = torch.rand(len(targets)) * (torch.rand(len(targets)) > _PURE_NOISE_RATE)
    parts = zip(
        model.flows,
        *(x.split(PART_SIZES, -1) for x in (noise, targets)),
        conditions,
        _PART_WEIGHTS,
        strict=True,
    )
    flow_loss = hidden.new_zeros(())
    for flow, part_noise, part, condition, weight in parts:
        output = flow(interpolate_flow_path(part_noise, part, time), time, condition)
        errors = (output - flow.compute_target(part_noise, part))[mask].square().mean(-1)
        # The root keeps the few large detours around a collision from dominating.
        flow_loss = flow_loss + weight * (errors + 1e-3).sqrt().sum() / max(len(errors), 1)
    return {"boundary": boundary, "flow": flow_loss}
