"""Trains, loads and fingerprints the FGD autoencoder and the retrieval encoder."""

import hashlib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, PositiveInt
from safetensors import SafetensorError
from safetensors.torch import save
from torch import nn

from signavox.errors import SignavoxError
from signavox.models.bundle import Provenance
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.evaluate.responses.fgd import MotionAutoencoder, train_autoencoder
from signavox_training.evaluate.responses.retrieval import SentenceRetriever, train_embedder
from signavox_training.evaluate.responses.samples import (
    GlossTuple,
    SentenceExample,
    sample_sentence_examples,
)
from signavox_training.fit.checkpoints import RunRecord
from signavox_training.fit.distributed import is_main_process
from signavox_training.presets import OptimizerConfig

# Increment this when a change to the features, networks or retrieval alters the metrics that the
# same weights produce. A regression test pins those metrics.
ENCODERS_VERSION = 1


class EncodersPreset(BaseModel, frozen=True, extra="forbid"):
    # These turns and the test split are loaded into memory, at 22 MB per hour of motion.
    training_turns: PositiveInt
    validation_turns: PositiveInt
    fgd: OptimizerConfig
    retrieval: OptimizerConfig


class EncodersRun(RunRecord[EncodersPreset]):
    record_file = "encoders.json"
    weights_file = "encoders.safetensors"
    inputs_description = "preset or corpus"

    version: int
    sentences: list[GlossTuple]

    def build_models(self) -> tuple[MotionAutoencoder, SentenceRetriever]:
        glosses = sorted(set(chain(*self.sentences)))
        return MotionAutoencoder(), SentenceRetriever(self.sentences, glosses)

    def load_trained_models(self, directory: Path) -> tuple[MotionAutoencoder, SentenceRetriever]:
        models = self.build_models()
        try:
            self._load_final_weights(nn.ModuleList(models), directory)
        except (SafetensorError, RuntimeError) as error:
            raise _make_load_error(directory, f"have a corrupt {self.weights_file}") from error
        return models


@dataclass(frozen=True)
class EvaluationEncoders:
    autoencoder: MotionAutoencoder
    retriever: SentenceRetriever
    # Fingerprints, such as fgd-1-0a1b2c3d. Metrics are comparable only if these match.
    fgd_name: str
    retrieval_name: str

    @classmethod
    def from_directory(cls, directory: Path, corpus: StoredCorpus) -> Self:
        run = EncodersRun.load_record(directory)
        if run.version != ENCODERS_VERSION:
            raise _make_load_error(directory, f"have version {run.version}, not {ENCODERS_VERSION}")
        if run.data_sha256 != corpus.sha256:
            raise _make_load_error(directory, f"were not trained on the corpus {corpus.directory}")
        autoencoder, retriever = run.load_trained_models(directory)
        sentences_json = run.model_dump_json(include={"sentences"}).encode()
        fgd_name = _compute_fingerprint("fgd", autoencoder)
        retrieval_name = _compute_fingerprint("retrieval", retriever, sentences_json)
        return cls(autoencoder, retriever, fgd_name, retrieval_name)


def train_encoders(
    corpus: StoredCorpus, preset: EncodersPreset, provenance: Provenance, directory: Path
) -> None:
    train_set = sample_sentence_examples(corpus, "train", preset.training_turns)
    validation_set = sample_sentence_examples(corpus, "validation", preset.validation_turns)
    # Table 12 ranks the reference itself, so the test split is indexed, but never trained on.
    indexed_examples: dict[GlossTuple, SentenceExample] = {}
    for example in train_set + sample_sentence_examples(corpus, "test", None):
        indexed_examples.setdefault(example.glosses, example)
    run = EncodersRun(
        preset=preset,
        provenance=provenance,
        data_sha256=corpus.sha256,
        version=ENCODERS_VERSION,
        sentences=list(indexed_examples),
    )
    run.claim_directory(directory)
    torch.manual_seed(0)
    autoencoder, retriever = run.build_models()
    train_autoencoder(autoencoder, train_set, validation_set, preset.fgd, directory / "fgd")
    train_embedder(retriever, train_set, validation_set, preset.retrieval, directory / "retrieval")
    if is_main_process():
        retriever.build_index(indexed_examples.values())
        run.save_final_weights(nn.ModuleList([autoencoder, retriever]), directory)


def _compute_fingerprint(prefix: str, model: nn.Module, extra_data: bytes = b"") -> str:
    digest = hashlib.sha256(save(model.state_dict()) + extra_data).hexdigest()
    return f"{prefix}-{ENCODERS_VERSION}-{digest[:8]}"


def _make_load_error(directory: Path, reason: str) -> SignavoxError:
    hint = "Delete the directory, or pass a different --encoders."
    return SignavoxError("invalid_run", f"The encoders in {directory} {reason}. {hint}")
