"""A recognizer's training run, from recordings to a bundle."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import torch

from signavox.errors import SignavoxError
from signavox.models.bundle import Provenance
from signavox.models.recognizer.encoder import SegmentEncoder, SignEncoder
from signavox.models.recognizer.manifest import RecognizerMetadata
from signavox_training.fit.checkpoints import RunRecord
from signavox_training.fit.distributed import is_main_process
from signavox_training.presets.recognizer import RecognizerPreset
from signavox_training.tasks.recognition.clips import build_frame_bank
from signavox_training.tasks.recognition.dataset import DataSources, RecognizerData, prepare_data
from signavox_training.tasks.recognition.export import write_recognizer
from signavox_training.tasks.recognition.fine_tuning import prepare_fine_tuning
from signavox_training.tasks.recognition.segments import SegmentSampler, align_sentence_signs
from signavox_training.tasks.recognition.train import train_encoder
from signavox_training.tasks.recognition.train_segments import train_segment_encoder
from signavox_training.tasks.recognition.validation import fit_temperature


class RecognizerRun(RunRecord[RecognizerPreset]):
    record_file: ClassVar[str] = "recognizer.json"
    inputs_description: ClassVar[str] = "preset, lexicon or set of recordings"


def train_recognizer_bundle(
    sources: DataSources,
    preset: RecognizerPreset,
    base: tuple[Path, RecognizerMetadata] | None,
    provenance: Provenance,
    allows_commercial_use: bool,
    run_directory: Path,
    output_directory: Path,
) -> None:
    """Train from scratch, or fine-tune `base`: a bundle directory and one of its recognizers."""
    data = prepare_data(sources, preset)
    if base:
        data = replace(data, labels=sorted({*data.labels, *base[1].labels}))
    config = base[1].config if base else preset.model
    segment_config = base[1].segment_config if base else preset.segment_model
    if not (config and segment_config):
        message = "Training from scratch needs a [model] and a [segment_model] in the preset."
        raise SignavoxError("invalid_preset", message)
    record = RecognizerRun(preset=preset, provenance=provenance, data_sha256=_hash_labels(data))
    record.claim_directory(run_directory)
    torch.manual_seed(0)
    encoder = SignEncoder(config, len(data.labels))
    segment_encoder = SegmentEncoder(segment_config, len(data.labels))
    reference = prepare_fine_tuning(encoder, data, *base) if base else None
    segment_reference = prepare_fine_tuning(segment_encoder, data, *base) if base else None
    bank = build_frame_bank(data.clips, data.labels)
    train_encoder(encoder, data, bank, preset.optimizer, run_directory, reference)
    sampler = SegmentSampler(bank.spans, list(align_sentence_signs(encoder, data, bank.spans)))
    train_segment_encoder(
        segment_encoder,
        sampler,
        bank,
        preset.segment_optimizer,
        run_directory / "segments",
        segment_reference,
    )
    if is_main_process():
        temperature = fit_temperature(encoder, segment_encoder, data)
        metadata = RecognizerMetadata(
            provenance=provenance,
            allows_commercial_use=allows_commercial_use,
            config=config,
            segment_config=segment_config,
            temperature=temperature or (base[1].temperature if base else 1.0),
            labels=data.labels,
        )
        write_recognizer(encoder, segment_encoder, metadata, data.forms, output_directory)


def _hash_labels(data: RecognizerData) -> str:
    """Hash each clip's labels and length. Its keypoints can differ in the last bit between CPUs."""
    summary = [data.labels, [(clip.labels, len(clip.keypoints)) for clip in data.clips]]
    return hashlib.sha256(repr(summary).encode()).hexdigest()
