"""The paper's retrieval-based semantic evaluator: Eq. 23 and 24, and the encoder φ of appendix H.1.

A span of signing is embedded by mean pooling over its time steps.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from signavox.motion.frame import Frames
from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.responses.samples import (
    FEATURE_SIZE,
    GlossTuple,
    SentenceExample,
    extract_motion_features,
    extract_windows,
)
from signavox_training.fit.loop import fit
from signavox_training.presets import OptimizerConfig

_EMBEDDING_SIZE, _HIDDEN_SIZE = 96, 256
# A time step is every second frame, with a context of two time steps on each side.
_FRAME_STRIDE, _CONTEXT_RADIUS = 2, 2
_WINDOW_LENGTH = 2 * _CONTEXT_RADIUS + 1
_TEMPERATURE = 0.07
# Augmentation: the maximum log speed, then a constant offset and per-frame noise in feature units.
_MAX_LOG_SPEED, _OFFSET_STD, _JITTER_STD = 0.3, 0.15, 0.08
# Uniform segmentation of a sentence misses sign boundaries by about this many frames.
_BOUNDARY_ERROR = 3
_SENTENCE_WEIGHT, _GLOSS_WEIGHT, _CONFIDENCE_WEIGHT = 0.55, 0.40, 0.05
_MAX_CANDIDATES = 20


def pool_spans(states: Tensor, spans: ArrayLike) -> Tensor:
    """Return unit vectors [N, 96] for `spans` [N, 2] in frames, each over at least 1 time step."""
    starts, ends = np.asarray(spans).T[..., None] / _FRAME_STRIDE
    starts, time_steps = np.floor(starts).clip(0, len(states) - 1), np.arange(len(states))
    mask = (time_steps >= starts) & (time_steps < np.maximum(np.ceil(ends), starts + 1))
    return functional.normalize(torch.as_tensor(mask, dtype=states.dtype) @ states)


def pool_sentence(states: Tensor) -> Tensor:
    return functional.normalize(states.sum(0), dim=0)


def compute_gloss_f1(predicted: Sequence[str], reference: Sequence[str]) -> float:
    match_count = (Counter(predicted) & Counter(reference)).total()
    return 2 * match_count / max(len(predicted) + len(reference), 1)


def compute_hybrid_score(
    similarity: float, evidence: GlossTuple, candidate: GlossTuple, confidence: float
) -> float:
    """Return Eq. 24, for a `similarity` that is min-max normalized over the candidates."""
    f1 = compute_gloss_f1(evidence, candidate)
    return _SENTENCE_WEIGHT * similarity + _GLOSS_WEIGHT * f1 + _CONFIDENCE_WEIGHT * confidence


class MotionEmbedder(nn.Module):
    def __init__(self, gloss_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(_WINDOW_LENGTH * FEATURE_SIZE, _HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(_HIDDEN_SIZE, _EMBEDDING_SIZE),
        )
        # The gloss classifier's weights, used only in training.
        self.gloss_directions = nn.Parameter(0.02 * torch.randn(gloss_count, _EMBEDDING_SIZE))

    def compute_states(self, sentence_features: Sequence[FloatArray]) -> Sequence[Tensor]:
        """Return [time steps, 96] for each sentence."""
        windows = [
            extract_windows(steps, np.arange(len(steps)) - _CONTEXT_RADIUS, _WINDOW_LENGTH)
            for steps in (features[::_FRAME_STRIDE] for features in sentence_features)
        ]
        states = self.layers(torch.as_tensor(np.concatenate(windows)))
        return torch.split(states, list(map(len, windows)))


class SentenceRetriever(nn.Module):
    """The embedder, with an index of distinct `sentences` and a prototype for each of `glosses`."""

    def __init__(self, sentences: Sequence[GlossTuple], glosses: Sequence[str]) -> None:
        super().__init__()
        self.sentences, self.glosses = sentences, glosses
        self.gloss_ids = {gloss: gloss_id for gloss_id, gloss in enumerate(glosses)}
        self.embedder = MotionEmbedder(len(glosses))
        self.sentence_memory = nn.Buffer(torch.zeros(len(sentences), _EMBEDDING_SIZE))
        self.prototypes = nn.Buffer(torch.zeros(len(glosses), _EMBEDDING_SIZE))

    @torch.no_grad()
    def build_index(self, examples: Iterable[SentenceExample]) -> None:
        """Embed one example per sentence, in order. A prototype is its gloss's mean embedding."""
        gloss_sums = torch.zeros_like(self.prototypes)
        for row, example in zip(self.sentence_memory, examples, strict=True):
            (states,) = self.embedder.compute_states([example.features])
            row.copy_(pool_sentence(states))
            gloss_ids = torch.tensor([self.gloss_ids[gloss] for gloss in example.glosses])
            gloss_sums.index_add_(0, gloss_ids, pool_spans(states, example.spans))
        self.prototypes.copy_(functional.normalize(gloss_sums))

    @torch.no_grad()
    def rank_candidates(
        self, frames: Frames, excluded_sentence: GlossTuple | None = None
    ) -> list[GlossTuple]:
        """Rank the nearest indexed sentences to `frames`. The first is its pseudo translation."""
        (states,) = self.embedder.compute_states([extract_motion_features(frames)])
        neighbor_count = min(_MAX_CANDIDATES + 1, len(self.sentences))
        values, indices = (self.sentence_memory @ pool_sentence(states)).topk(neighbor_count)
        neighbors = zip((self.sentences[i] for i in indices.tolist()), values.tolist(), strict=True)
        candidates = [neighbor for neighbor in neighbors if neighbor[0] != excluded_sentence]
        cosines = dict(candidates[:_MAX_CANDIDATES])
        low, high = min(cosines.values(), default=0), max(cosines.values(), default=0)
        gloss_counts = set(map(len, cosines))
        evidence = {n: self._classify_segments(states, len(frames), n) for n in gloss_counts}

        def score_candidate(candidate: GlossTuple) -> float:
            glosses, confidence = evidence[len(candidate)]
            similarity = (cosines[candidate] - low) / (high - low or 1)
            return compute_hybrid_score(similarity, glosses, candidate, confidence)

        return sorted(cosines, key=score_candidate, reverse=True)

    def translate_sentences(self, sentences: Iterable[Frames]) -> GlossTuple:
        return tuple(gloss for frames in sentences for gloss in self.rank_candidates(frames)[0])

    def _classify_segments(
        self, states: Tensor, frame_count: int, segment_count: int
    ) -> tuple[GlossTuple, float]:
        """Return the nearest prototype's gloss for each uniform segment, and the mean cosine."""
        boundaries = np.linspace(0, frame_count, segment_count + 1)
        embeddings = pool_spans(states, np.c_[boundaries[:-1], boundaries[1:]])
        cosines, gloss_ids = (embeddings @ self.prototypes.T).max(1)
        return tuple(self.glosses[index] for index in gloss_ids.tolist()), cosines.mean().item()


def _augment_example(
    example: SentenceExample, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the features with a random speed and noise, and their approximate sign spans."""
    speed = np.exp(rng.uniform(-_MAX_LOG_SPEED, _MAX_LOG_SPEED))
    features = example.features[np.arange(0, len(example.features) - 0.5, speed).astype(np.intp)]
    offset = _OFFSET_STD * rng.standard_normal(FEATURE_SIZE, np.float32)
    jitter = _JITTER_STD * rng.standard_normal(features.shape, np.float32)
    margin = _BOUNDARY_ERROR / 2
    span_noise = rng.normal([-margin, margin], margin, (len(example.spans), 2))
    noise = np.float32(rng.random()) * (offset + jitter)
    return features + noise, np.array(example.spans) / speed + span_noise


def _compute_loss(
    retriever: SentenceRetriever, batch: list[SentenceExample], rng: np.random.Generator
) -> tuple[Tensor, dict[str, float]]:
    """Return InfoNCE between two augmentations of each sentence, plus gloss cross-entropy."""
    features, spans = zip(*(_augment_example(example, rng) for example in batch * 2), strict=True)
    states = retriever.embedder.compute_states(features)
    queries, keys = torch.stack(list(map(pool_sentence, states))).chunk(2)
    sentence_logits = queries @ keys.T / _TEMPERATURE
    sentence_loss = functional.cross_entropy(sentence_logits, torch.arange(len(batch)))
    signs = torch.cat(list(map(pool_spans, states, spans, strict=True)))
    logits = signs @ functional.normalize(retriever.embedder.gloss_directions).T / _TEMPERATURE
    targets = torch.tensor([retriever.gloss_ids.get(g, -1) for e in batch * 2 for g in e.glosses])
    sign_loss = functional.cross_entropy(logits, targets, ignore_index=-1)
    accuracy = (logits.argmax(1) == targets).float().mean()
    metrics = {"sentence": sentence_loss, "sign": sign_loss, "signs_right": accuracy}
    return sentence_loss + sign_loss, {name: value.item() for name, value in metrics.items()}


def train_embedder(
    retriever: SentenceRetriever,
    train_set: Sequence[SentenceExample],
    validation_set: list[SentenceExample],
    config: OptimizerConfig,
    directory: Path,
) -> None:
    def compute_step_loss(batch_seed: int) -> tuple[Tensor, dict[str, float]]:
        rng = np.random.default_rng(batch_seed)
        indices = rng.integers(len(train_set), size=config.batch_size).tolist()
        return _compute_loss(retriever, [train_set[index] for index in indices], rng)

    def run_validation() -> tuple[float, dict[str, float]]:
        loss, metrics = _compute_loss(retriever, validation_set, np.random.default_rng([0, 1]))
        return loss.item(), metrics

    fit(retriever.embedder, compute_step_loss, config, directory, validate=run_validation)
