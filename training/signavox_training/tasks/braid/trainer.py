"""Trains BRAID: the duration predictors, then the denoiser on pairs timed by the pair predictor."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from signavox.compose.braid import durations, rotation_deltas
from signavox.compose.braid.keyframes import extract_keyframed_signs
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.lexicon.lexicon import Lexicon
from signavox.models.braid import network
from signavox.models.braid.config import BraidConfig, DurationConfig
from signavox.models.bundle import BRAID_WEIGHTS_FILE, BraidNetworkName, Provenance
from signavox.motion.frame import Frames
from signavox.motion.mirror import mirror_rotations
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_COUNT
from signavox_starter import LEXICON_DIR
from signavox_training.fit.checkpoints import RunRecord
from signavox_training.fit.loop import fit
from signavox_training.presets import BraidPreset, DenoiserTrainingConfig, DurationTrainingConfig
from signavox_training.tasks.braid import losses
from signavox_training.tasks.braid.dataset import (
    BraidExample,
    NoExamplesError,
    sample_examples,
)
from signavox_training.tasks.braid.pairs import TrainingPairs
from signavox_training.tasks.braid.recordings import ContinuousRecording

# For K signs: features [K, F], clip lengths [K], and target sign and transition lengths [K, 2].
type _DurationRow = tuple[FloatArray, FloatArray, FloatArray]

# In radians per frame. A joint that is stationary in the data gets an unreachable speed limit.
_STATIONARY_SPEED, _UNLIMITED_SPEED = 1e-3, 2 * np.pi
_VALIDATION_BATCH_COUNT = 8


class BraidNetworks(nn.Module):
    joint_speeds: Tensor

    def __init__(self, config: BraidConfig) -> None:
        super().__init__()
        self.config, feature_count = config, durations.count_duration_features(config.durations)
        self.pair = network.PairDurationPredictor(config.durations, feature_count)
        self.sentence = network.SentenceDurationPredictor(config.durations, feature_count)
        self.denoiser = network.Denoiser(config.denoiser)
        self.register_buffer("joint_speeds", torch.full((JOINT_COUNT,), _UNLIMITED_SPEED))

    def fit_joint_speeds(self, recordings: Sequence[Frames]) -> None:
        """Set each joint's limit to its maximum speed in `recordings` and their mirror images."""
        speeds = [
            rotation_deltas.compute_joint_angle_distances(frames[:-1], frames[1:]).max(0, initial=0)
            for recording in recordings
            for frames in (recording, mirror_rotations(recording))
        ]
        max_speeds = np.max(speeds, axis=0)
        limits = np.where(max_speeds > _STATIONARY_SPEED, max_speeds, _UNLIMITED_SPEED)
        self.joint_speeds.copy_(torch.tensor(limits))

    def to_pipeline(self) -> BraidPipeline:
        """Return a pipeline that runs these torch modules instead of a bundle's ONNX graphs."""

        @torch.no_grad()
        def run_network(name: BraidNetworkName, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
            outputs = getattr(self, name).eval()(*map(torch.from_numpy, inputs))
            return [x.numpy() for x in ([outputs] if isinstance(outputs, Tensor) else outputs)]

        return BraidPipeline(self.config, self.joint_speeds.numpy(), run_network)


def _train_network[Data](
    model: nn.Module,
    compute_loss: Callable[[Data, int], losses.LossWithMetrics],
    splits: Sequence[Data],
    config: DurationTrainingConfig | DenoiserTrainingConfig,
    directory: Path,
) -> None:
    """`splits` is training data and optional validation data. `compute_loss` takes a batch seed."""

    def compute_validation_loss() -> float:
        seeds = range(_VALIDATION_BATCH_COUNT)
        return fmean(compute_loss(splits[1], seed)[0].item() for seed in seeds)

    validate = compute_validation_loss if len(splits) > 1 else None
    fit(model, partial(compute_loss, splits[0]), config.optimiser, directory, validate=validate)


def _build_duration_rows(
    examples: Sequence[BraidExample], config: DurationConfig
) -> dict[str, list[_DurationRow]]:
    """Return the rows of the pair predictor and of the sentence predictor, by network name."""
    rows: dict[str, list[_DurationRow]] = {"pair": [], "sentence": []}
    for example in examples:
        signs = extract_keyframed_signs(example.clips, config.keep_key_poses)
        features = durations.compute_duration_features(signs, config)
        lengths = durations.get_sign_lengths(signs)
        for name, max_signs in (("pair", 2), ("sentence", config.max_glosses)):
            for chunk in durations.split_into_chunks(len(signs), max_signs):
                plan = example.slice_signs(chunk).get_target_plan(config.own_transitions)
                target = np.c_[plan.lengths, np.r_[plan.transition_lengths, 0]]
                rows[name].append((features[chunk], lengths[chunk], target))
    return rows


def _train_duration_predictor(
    model: network.DurationPredictor,
    splits: Sequence[list[_DurationRow]],
    config: DurationTrainingConfig,
    directory: Path,
) -> None:
    model.standardise.fit_statistics(torch.from_numpy(np.concatenate([r[0] for r in splits[0]])))

    def compute_loss(rows: list[_DurationRow], seed: int) -> losses.LossWithMetrics:
        indices = np.random.default_rng(seed).integers(len(rows), size=config.optimiser.batch_size)
        columns = zip(*(rows[index] for index in indices), strict=True)
        features, lengths, target = map(torch.as_tensor, map(durations.pad_batch, columns))
        prediction = model.predict_durations(features, lengths)
        return losses.compute_duration_loss(prediction, lengths, target, config)

    _train_network(model, compute_loss, splits, config, directory)


def align_target_to_draft(
    target: Frames, draft: Frames, mask: NDArray[np.bool_], padding_mask: NDArray[np.bool_]
) -> Frames:
    """Add a linear offset to `target` [B, W, 206], so that it equals `draft` next to `mask`.

    Takes always differ in position, and learning that offset would cause discontinuities.
    """
    rows, window = np.arange(len(mask)), mask.shape[1]
    before, after = mask.argmax(axis=1) - 1, window - mask[:, ::-1].argmax(axis=1)
    is_valid = np.pad(padding_mask, ((0, 0), (0, 1)))  # indices -1 and W are both false
    first, last = (
        (draft[rows, index % window] - target[rows, index % window]) * is_valid[rows, index, None]
        for index in (before, after)
    )
    progress = (np.arange(window) - before[:, None]) / (after - before)[:, None]
    weights = progress.astype(np.float32).clip(0, 1)[..., None]
    return np.asarray(target + first[:, None] + weights * (last - first)[:, None])


def _train_denoiser(
    model: network.Denoiser,
    splits: Sequence[TrainingPairs],
    config: DenoiserTrainingConfig,
    directory: Path,
) -> None:
    model.standardise.fit_statistics(torch.from_numpy(splits[0].normalization_frames))

    def compute_loss(pairs: TrainingPairs, seed: int) -> losses.LossWithMetrics:
        rng, batch_size = np.random.default_rng(seed), config.optimiser.batch_size
        pair_indices = rng.integers(len(pairs.drafts.bounds), size=batch_size)
        radii = rng.integers(*config.radii, size=batch_size, endpoint=True)
        windows = pairs.drafts.extract_windows(model.config.window, pair_indices)
        indices, mask = windows.frame_indices, windows.build_inpainting_mask(radii)
        draft, target = pairs.drafts.frames[indices], pairs.targets[indices]
        if config.anchored:
            target = align_target_to_draft(target, draft, mask, windows.padding_mask)
        arrays = draft, windows.padding_mask, mask, windows.edges
        batch = network.PairBatch(*map(torch.as_tensor, arrays))
        return losses.compute_denoiser_loss(model, batch, torch.as_tensor(target), config)

    _train_network(model, compute_loss, splits, config, directory)


class BraidRun(RunRecord[BraidPreset]):
    record_file = "braid.json"
    weights_file = BRAID_WEIGHTS_FILE
    inputs_description = "preset or training data"

    def load_trained_model(self, directory: Path) -> BraidNetworks:
        return self._load_final_weights(BraidNetworks(self.preset.model), directory)


def train_braid(
    recordings: Sequence[ContinuousRecording],
    lexicon: Lexicon,
    preset: BraidPreset,
    provenance: Provenance,
    run_directory: Path,
    include_denoiser: bool,
    validation_recordings: Sequence[ContinuousRecording] = (),
) -> None:
    """Train each network in its own subdirectory of `run_directory`, resuming any checkpoint."""
    splits = [_sample_split(recordings, lexicon, preset)]
    run = BraidRun(preset=preset, provenance=provenance, data_sha256=_hash_examples(splits[0]))
    run.claim_directory(run_directory)
    # A small index may have no validation examples. The last weights are then used.
    with suppress(NoExamplesError):
        splits.append(_sample_split(validation_recordings, lexicon, preset))
    torch.manual_seed(0)
    model = BraidNetworks(preset.model)
    model.fit_joint_speeds([recording.frames for recording in recordings])
    rows_by_split = [_build_duration_rows(split, preset.model.durations) for split in splits]
    for name, config in (("pair", preset.pair), ("sentence", preset.sentence)):
        row_splits = [rows[name] for rows in rows_by_split]
        _train_duration_predictor(getattr(model, name), row_splits, config, run_directory / name)
    if include_denoiser:
        pair_splits = [TrainingPairs.from_examples(split, model.to_pipeline()) for split in splits]
        _train_denoiser(model.denoiser, pair_splits, preset.denoiser, run_directory / "denoiser")
        run.save_final_weights(model, run_directory)


def _sample_split(
    recordings: Sequence[ContinuousRecording], lexicon: Lexicon, preset: BraidPreset
) -> list[BraidExample]:
    examples = sample_examples(recordings, lexicon, preset.draws)
    if preset.written_draws:
        glossed = [recording for recording in recordings if recording.glosses]
        starter = Lexicon.from_directories([LEXICON_DIR])
        with suppress(NoExamplesError):
            examples += sample_examples(glossed, starter, preset.written_draws)
    return examples


def _hash_examples(examples: Sequence[BraidExample]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.plan.lengths.tobytes() + example.plan.transition_lengths.tobytes())
        for frames in (example.frames, *example.clips):
            digest.update(frames.tobytes())
    return digest.hexdigest()
