"""Loss functions of the paper's model, with its equation numbers."""

from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, ctc_loss, mse_loss
from torch.nn.utils.rnn import pad_sequence

from signavox.models.sequence import BLANK_ID, Boundary
from signavox.models.signavox.flow_matching import interpolate_flow_path
from signavox.models.signavox.network import PART_SIZES, AutoregressiveModel
from signavox_training.fit.loop import LossOutput
from signavox_training.presets import LossWeights, LossWeightSchedule, compute_warmup_factor
from signavox_training.tasks.signavox.autoregressive_dataset import ConversationBatch, CtcTargets

# Input noise in radians. At inference the model is fed its own imperfect output, not the target.
_FEEDBACK_NOISE_STD = 0.02
# CTC alone takes thousands of steps to align a turn. Supervising sign end times bootstraps it.
_RECOGNITION_LANDMARK_WEIGHT = 0.3


def build_boundary_targets(boundaries: Tensor) -> Tensor:
    """Convert [R] boundaries to [R, 2] flags: end of sentence, end of turn."""
    return torch.stack([boundaries == Boundary.SENTENCE, boundaries == Boundary.TURN], -1)


def compute_boundary_loss(logits: Tensor, boundaries: Tensor, weights: LossWeights) -> Tensor:
    """Weighted binary cross-entropy plus a penalty on the predicted rate (Eq. 31 to 35)."""
    targets = build_boundary_targets(boundaries).float()
    positive_weights = torch.tensor([weights.sentence_positive, weights.turn_positive])
    losses = binary_cross_entropy_with_logits(
        logits, targets, pos_weight=positive_weights, reduction="none"
    )
    rate_error = (logits.sigmoid().mean(0) - targets.mean(0)).square()
    return (losses.mean(0) + weights.boundary_rate * rate_error).sum()


def compute_ctc_loss(logits: Tensor, ctc_targets: CtcTargets) -> Tensor:
    """CTC loss per label (Eq. 36 and 37). Turns too short for their labels are skipped."""
    log_probs = logits.float().log_softmax(-1).split(ctc_targets.input_lengths)
    indices = [index for index, is_feasible in enumerate(ctc_targets.feasible_mask) if is_feasible]
    if not indices:
        return logits.new_zeros(())
    labels = [label for index in indices for label in ctc_targets.labels[index]]
    total = ctc_loss(
        pad_sequence([log_probs[index] for index in indices]),
        torch.tensor(labels, dtype=torch.int64),
        [ctc_targets.input_lengths[index] for index in indices],  # type: ignore[arg-type]
        [len(ctc_targets.labels[index]) for index in indices],  # type: ignore[arg-type]
        blank=BLANK_ID,
        reduction="sum",
    )
    return total / max(len(labels), 1)


def compute_landmark_loss(logits: Tensor, ctc_targets: CtcTargets) -> Tensor:
    """Cross-entropy per label at `landmark_indices` (Eq. 38)."""
    labels = torch.tensor([*chain(*ctc_targets.labels)], dtype=torch.int64)
    total = cross_entropy(logits[ctc_targets.landmark_indices], labels, reduction="sum")
    return total / max(len(labels), 1)


def compute_flow_losses(
    model: AutoregressiveModel, blocks: Tensor, conditions: list[Tensor]
) -> list[Tensor]:
    """Flow matching losses (Eq. 28) of the body, face and hands."""
    noises = (torch.randn_like(blocks) * model.active_feature_mask).split(PART_SIZES, dim=-1)
    parts = model.normalize_frames(blocks).split(PART_SIZES, dim=-1)
    losses = []
    for flow, noise, part, condition in zip(model.flows, noises, parts, conditions, strict=True):
        time = torch.rand(len(part))
        output = flow(interpolate_flow_path(noise, part, time), time, condition)
        losses.append(mse_loss(output.float(), flow.compute_target(noise, part)))
    return losses


def encode_with_feedback_noise(model: AutoregressiveModel, batch: ConversationBatch) -> Tensor:
    """Return the teacher-forced hidden states [B * N, width], with noise on the response blocks."""
    positions, blocks = batch.response_positions, batch.blocks.flatten(0, 1)
    targets = blocks[positions]
    noise = torch.randn_like(targets) * _FEEDBACK_NOISE_STD * torch.rand(len(targets), 1, 1)
    inputs = blocks.index_put((positions,), targets + noise)
    hidden: Tensor = model(batch.ids, inputs.view_as(batch.blocks))
    return hidden.flatten(0, 1)


def compute_autoregressive_loss(
    model: AutoregressiveModel, batch: ConversationBatch, weights: LossWeights, step: int
) -> LossOutput:
    """Eq. 6 plus our three auxiliary heads: the total weighted for `step`, and each raw term."""
    positions, hidden = batch.response_positions, encode_with_feedback_noise(model, batch)
    targets = batch.blocks.flatten(0, 1)[positions]
    pre_states, post_states = hidden[positions - 1], hidden[positions]

    plan_logits, post_logits = model.planner(pre_states), model.post_motion_head(post_states)
    gloss_logits, in_sign_logits, marker_logits = model.compute_frame_logits(pre_states)
    recognition_logits = model.reader(hidden[batch.prompt_positions]).flatten(0, 1)
    flow_indices = torch.randperm(len(targets))[: weights.flow_blocks]
    conditions = model.build_flow_conditions(
        pre_states[flow_indices],
        batch.boundaries[flow_indices],
        plan_logits[flow_indices],
        model.config.plan_weight * compute_warmup_factor(step, weights.plan_to_flow_warmup),
        batch.frame_labels[flow_indices],
    )
    body, face, hands = compute_flow_losses(model, targets[flow_indices], conditions)
    boundary_logits = model.boundary_head(pre_states).float()
    responses, prompts = batch.response_targets, batch.prompt_targets
    terms = {
        "flow": body + face + weights.hand_flow * hands,
        "boundary": compute_boundary_loss(boundary_logits, batch.boundaries, weights),
        "plan": compute_ctc_loss(plan_logits, responses),
        "post": compute_ctc_loss(post_logits, responses),
        "landmark": compute_landmark_loss(post_logits, responses),
        "frame_gloss": cross_entropy(gloss_logits.flatten(0, 1), batch.frame_labels.flatten())
        + binary_cross_entropy_with_logits(in_sign_logits, batch.frame_in_sign.float()),
        "frame_marks": binary_cross_entropy_with_logits(marker_logits, batch.frame_markers.float()),
        "reading": compute_ctc_loss(recognition_logits, prompts)
        + _RECOGNITION_LANDMARK_WEIGHT * compute_landmark_loss(recognition_logits, prompts),
    }
    term_weights = {"flow": 1.0} | {
        name: weight.get_weight(step) if isinstance(weight, LossWeightSchedule) else weight
        for name, weight in weights
    }
    total = torch.stack([term_weights[name] * loss for name, loss in terms.items()]).sum()
    infeasible_count = (responses.feasible_mask + prompts.feasible_mask).count(False)
    metrics = {name: loss.item() for name, loss in terms.items()}
    return total, metrics | {"ctc_infeasible": infeasible_count}
