"""Gradient descent on the key poses of written signs, verified by synthesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign, synthesize_as_text
from signavox_training.lexicon_fit.tuning.classifier import (
    STEP_COUNT,
    SignClassifier,
    distort_hands,
    sample_steps,
)
from signavox_training.lexicon_fit.tuning.consensus import (
    compute_consensus,
    compute_hand_features,
)
from signavox_training.lexicon_fit.tuning.constraints import find_regression
from signavox_training.lexicon_fit.tuning.linearization import LinearizedSigns
from signavox_training.lexicon_fit.tuning.parameters import PoseParameters

_ITERATION_COUNT, _RELAXED_ITERATION_COUNT = 24, 16
# For rotations, translations and handshape logits.
_LEARNING_RATES = (0.09, 0.008, 0.5)
# A high temperature keeps the gradient of a sign that the classifier already ranks first.
_TEMPERATURE, _CONSENSUS_WEIGHT = 3.0, 5.0
# Augmentation while tuning prevents changes that only this classifier rewards.
_MAX_CROP, _DISTORTION_STRENGTH = 0.08, 0.7
# The fractions of the right and the left hand's changes to try, until one keeps the constraints.
_CHANGE_FRACTIONS = ((1.0, 1.0), (1.0, 0.0), (0.6, 0.6), (0.0, 1.0), (0.35, 0.0))
# Signers are out of phase, so both losses favor a smaller movement than any signer's.
_MIN_EXTENT_FRACTION, _SHRINKAGE_WEIGHT = 0.95, 60.0
_MIN_LOSS_GAIN = 0.4


@dataclass(frozen=True)
class TuningTarget:
    sign: SynthesizedSign
    class_id: int
    clips: Tensor  # [N, T, 2, 21, 3], of the class


@dataclass(frozen=True)
class TuningResult:
    sign: SynthesizedSign | None  # None if no change is both valid and better
    detail: str


class SignTuner:
    """The loss is the classifier's cross-entropy plus the distance to the signers' consensus."""

    def __init__(
        self, classifier: SignClassifier, priors: LexiconPriors, targets: Sequence[TuningTarget]
    ) -> None:
        self._classifier, self._priors, self._targets = classifier, priors, targets
        self._signs = [target.sign for target in targets]
        self._class_ids = torch.tensor([target.class_id for target in targets])

    def tune_signs(self) -> list[TuningResult]:
        parameters = self._optimize_parameters()
        return [self._select_result(parameters, row) for row in range(len(self._targets))]

    def _optimize_parameters(self) -> PoseParameters:
        linearized = LinearizedSigns.from_signs(self._signs, self._priors)
        parameters, rows = PoseParameters(self._signs, self._priors), torch.arange(len(self._signs))
        original_hands = linearized.get_hands()
        features, is_raised = self._stack_consensus(original_hands, rows.tolist())
        is_stroke = linearized.pose_weights.sum(dim=-1).amax(dim=-1) > 0.999
        tensors = parameters.rotations, parameters.translations, parameters.shape_logits
        groups = [{"params": [x], "lr": lr} for x, lr in zip(tensors, _LEARNING_RATES, strict=True)]
        optimizer = torch.optim.Adam(groups, betas=(0.7, 0.95))
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _ITERATION_COUNT)
        for iteration in range(_ITERATION_COUNT):
            steps = sample_steps(features.shape[1], len(rows), _MAX_CROP)
            changes = parameters.compute_changes(iteration >= _RELAXED_ITERATION_COUNT)
            hands = linearized.select_steps(steps).apply_changes(changes)
            index = rows[:, None], steps
            loss = self._compute_class_losses(distort_hands(hands, _DISTORTION_STRENGTH), rows)
            loss = loss + _compute_consensus_losses(hands, features[index], is_raised[index])
            shrinkage = _MIN_EXTENT_FRACTION - (
                (_measure_extents(hands, is_stroke[index]) + 0.01)
                / (_measure_extents(original_hands[index], is_stroke[index]) + 0.01)
            )
            loss = loss + _SHRINKAGE_WEIGHT * shrinkage.relu().square()
            optimizer.zero_grad()
            torch.autograd.backward(loss.sum() + parameters.compute_prior_loss(changes))
            optimizer.step()
            schedule.step()
        return parameters

    def _stack_consensus(self, hands: Tensor, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        results = [
            compute_consensus(hands[i], self._targets[row].clips) for i, row in enumerate(rows)
        ]
        features = torch.stack([result.features for result in results])
        return features, torch.stack([result.is_raised for result in results])

    def _compute_class_losses(self, hands: Tensor, rows: Tensor) -> Tensor:
        logits = self._classifier(hands) / _TEMPERATURE
        return _TEMPERATURE * functional.cross_entropy(
            logits, self._class_ids[rows], reduction="none"
        )

    def _select_result(self, parameters: PoseParameters, row: int) -> TuningResult:
        original, detail = self._signs[row], "no change"
        attempts = [parameters.round_sign(row, *fractions) for fractions in _CHANGE_FRACTIONS]
        for index, written in enumerate(attempts):
            if written == original.written or written in attempts[:index]:
                continue
            sign = SynthesizedSign.from_motion(
                *synthesize_as_text(written, self._priors.handshapes)
            )
            if regression := find_regression(original, sign, self._priors):
                detail = f"a change would affect the {regression}"
                continue
            before, after = self._measure_losses([original, sign], row)
            detail = f"loss {before:.1f} to {after:.1f}"
            if before - after > _MIN_LOSS_GAIN:
                return TuningResult(sign, detail)
        return TuningResult(None, detail)

    def _measure_losses(self, signs: Sequence[SynthesizedSign], row: int) -> list[float]:
        """Return the loss of each of `signs`, from its synthesized motion."""
        hands, rows = (
            LinearizedSigns.from_signs(signs, self._priors).get_hands(),
            [row] * len(signs),
        )
        losses = _compute_consensus_losses(hands, *self._stack_consensus(hands, rows))
        steps = torch.linspace(1, hands.shape[1] - 2, STEP_COUNT).round().long()
        return list(
            (losses + self._compute_class_losses(hands[:, steps], torch.tensor(rows))).tolist()
        )


def _measure_extents(hands: Tensor, is_stroke: Tensor) -> Tensor:
    """Return [B]: the RMS distance of the dominant hand's landmarks from their stroke's mean."""
    points, is_raised = hands[:, :, 1].flatten(2), hands[:, :, 1, 0, 0] != 0
    weights = functional.normalize((is_stroke & is_raised).float(), p=1)[:, None]
    return ((weights @ (points - weights @ points).square()).mean(dim=(1, 2)) + 1e-6).sqrt()


def _compute_consensus_losses(hands: Tensor, features: Tensor, is_raised: Tensor) -> Tensor:
    """Return [B]: the mean distance of `hands` [B, T, 2, 21, 3] from the consensus `features`."""
    written = compute_hand_features(hands)
    distances = ((written - features).square().sum(dim=-1) + 0.02).sqrt()
    return _CONSENSUS_WEIGHT * (distances * is_raised * written[..., 0]).sum(dim=2).mean(dim=1)
