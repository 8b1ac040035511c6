"""Trains the decoder with planning on a `DialogueSpec`, then its flow heads on BRAID's motion."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch.nn.functional import normalize

from signavox.dialogue.spec import DialogueSpec
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.models.bundle import BRAID_HEADS_FILE, PROMPT_INDEX_FILE, Provenance
from signavox.models.signavox.plan_tokens import SpecialWord
from signavox.models.signavox.planning_network import WORD_WIDTH, PlanningModel
from signavox.translate import Translator
from signavox_training.fit import distributed
from signavox_training.fit.checkpoints import save_tensors
from signavox_training.fit.loop import LossOutput, Metrics, fit
from signavox_training.presets.planning import PlanningPreset
from signavox_training.tasks.signavox.draft_dataset import (
    DraftExample,
    collate_drafts,
    compose_examples,
    sample_gloss_texts,
)
from signavox_training.tasks.signavox.plan_dataset import PartBatch, PlanDataset
from signavox_training.tasks.signavox.planning_losses import (
    LossTerms,
    compute_exchange_loss,
    compute_motion_losses,
    compute_part_losses,
    compute_turn_losses,
    run_plan_pass,
)
from signavox_training.tasks.signavox.runs import PlanningRun
from signavox_training.tasks.signavox.suggestions import select_recognized_prompts

# Interpolated targets equal their drafts, so a few teach the boundaries and the feedback.
_INTERPOLATED_COUNT, _INTERPOLATED_BATCH_SIZE = 200, 3
_PARTS_PER_TURN = 3
_MIN_CALIBRATION_PROMPTS = 100
_BRAID_VALIDATION_FRACTION = 0.03


def train_planning_model(
    spec: DialogueSpec,
    translator: Translator,
    preset: PlanningPreset,
    provenance: Provenance,
    braid_heads_provenance: Provenance | None,
    directory: Path,
) -> None:
    """With `braid_heads_provenance`, a second set of flow heads trains on `translator`'s BRAID."""
    composer = translator.composer
    glosses = [gloss for gloss in composer.lexicon.entries if not extract_fingerspelled_word(gloss)]
    dataset = PlanDataset(spec, glosses, preset.variants, directory / "embeddings.npz")
    run = PlanningRun(
        preset=preset,
        provenance=provenance,
        braid_heads_provenance=braid_heads_provenance,
        data_sha256=hashlib.sha256(
            spec.fingerprint + spec.script.model_dump_json().encode()
        ).hexdigest(),
        suggestions=select_recognized_prompts(spec.suggestions, translator),
        script=spec.script,
        words=dataset.words,
    )
    run.claim_directory(directory)
    torch.manual_seed(0)
    model = run.build_model()
    _initialize_embeddings(model, dataset)
    texts = sample_gloss_texts(spec.script, glosses, _INTERPOLATED_COUNT, Random("interpolated"))
    _fit_decoder(
        model,
        dataset,
        list(compose_examples(replace(composer, braid=None), texts)),
        preset,
        directory,
    )
    if distributed.is_main_process():
        spec.build_prompt_index().save_npz(directory / PROMPT_INDEX_FILE)
    run.save_final_weights(model, directory)
    if braid_heads_provenance:
        texts = sample_gloss_texts(spec.script, glosses, preset.braid_sentences, Random("braid"))
        fit_braid_heads(model, list(compose_examples(composer, texts)), preset, directory)


@torch.no_grad()
def _initialize_embeddings(model: PlanningModel, dataset: PlanDataset) -> None:
    """Words start at the principal components of their pretrained embeddings."""
    model.is_follow_up.copy_(torch.from_numpy(dataset.eligibility.is_follow_up))
    model.exchange_embedding.weight.copy_(
        4 * normalize(torch.from_numpy(dataset.compute_centroids()))
    )
    vectors = torch.from_numpy(dataset.embed_words())
    components = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False).U[:, :WORD_WIDTH]
    weights = model.word_embedding.weight[len(SpecialWord) :, : components.shape[1]]
    weights.copy_(components * len(vectors) ** 0.5)


def _sum_terms(terms: LossTerms) -> LossOutput:
    return torch.stack(list(terms.values())).sum(), {
        name: term.item() for name, term in terms.items()
    }


def _sample_motion_losses(
    model: PlanningModel, examples: Sequence[DraftExample], count: int, seed: int
) -> LossTerms:
    batch = collate_drafts(Random(seed).choices(examples, k=count), np.random.default_rng(seed))
    return compute_motion_losses(model, batch)


def _fit_decoder(
    model: PlanningModel,
    dataset: PlanDataset,
    examples: Sequence[DraftExample],
    preset: PlanningPreset,
    directory: Path,
) -> None:
    batch_size = preset.optimiser.batch_size

    def compute_step_loss(batch_seed: int) -> LossOutput:
        rng = Random(batch_seed)
        terms = compute_part_losses(model, dataset.sample_parts(batch_size, rng))
        terms |= compute_turn_losses(
            model, dataset.sample_turns(1 + batch_size // _PARTS_PER_TURN, rng)
        )
        return _sum_terms(
            terms | _sample_motion_losses(model, examples, _INTERPOLATED_BATCH_SIZE, batch_seed)
        )

    validation = dataset.build_validation_parts() if dataset.has_validation_prompts else None
    if validation is None or len(validation.is_target) < _MIN_CALIBRATION_PROMPTS:
        fit(model, compute_step_loss, preset.optimiser, directory)
        return

    def run_validation() -> tuple[float, Metrics]:
        logits = run_plan_pass(model, validation.inputs).exchanges
        combined = model.combine_exchange_logits(logits, model.calibration)
        accuracy = _compute_accuracy(combined, validation)
        return 1 - accuracy, {
            "exchange": compute_exchange_loss(combined, validation).item(),
            "right": accuracy,
        }

    fit(model, compute_step_loss, preset.optimiser, directory, validate=run_validation)
    _calibrate_exchange_logits(model, validation)


def _compute_accuracy(logits: torch.Tensor, batch: PartBatch) -> float:
    best = logits.masked_fill(~torch.as_tensor(batch.is_eligible), -torch.inf).argmax(
        -1, keepdim=True
    )
    return torch.as_tensor(batch.is_target).gather(1, best).float().mean().item()


def _calibrate_exchange_logits(model: PlanningModel, validation: PartBatch) -> None:
    """Fit `model.calibration`. The training prompts' logits are overconfident."""
    with torch.no_grad():
        logits = run_plan_pass(model, validation.inputs).exchanges
    calibration = model.calibration.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([calibration], max_iter=50, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        loss = compute_exchange_loss(model.combine_exchange_logits(logits, calibration), validation)
        torch.autograd.backward(loss)
        return loss

    optimizer.step(compute_loss)
    model.calibration.copy_(calibration.detach())


def fit_braid_heads(
    model: PlanningModel, examples: list[DraftExample], preset: PlanningPreset, directory: Path
) -> None:
    """The decoder is frozen, so it keeps its license and plans alike for both sets of heads."""
    heads, config = model.get_motion_heads(), preset.braid_optimiser
    model.requires_grad_(False).to(distributed.get_device())
    heads.requires_grad_()
    # Interpolated targets taught the heads to ignore the forms, which is slow to unlearn.
    torch.manual_seed(0)
    for module in heads.modules():
        if isinstance(module, torch.nn.Linear):
            module.reset_parameters()
    Random("validation").shuffle(examples)
    split = 1 + int(_BRAID_VALIDATION_FRACTION * len(examples))
    validation, training = collate_drafts(examples[:split], None), examples[split:]
    fit(
        heads,
        lambda seed: _sum_terms(_sample_motion_losses(model, training, config.batch_size, seed)),
        config,
        directory / "braid-heads",
        validate=lambda: compute_motion_losses(model, validation)["flow"].item(),
    )
    if distributed.is_main_process():
        save_tensors(heads.state_dict(), directory / BRAID_HEADS_FILE)
