"""Starts a run from a trained recognizer, whose own training recordings are not available."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from signavox.models.recognizer.config import FRAMES_PER_STEP
from signavox.models.recognizer.encoder import SegmentEncoder, SignEncoder
from signavox.models.recognizer.manifest import RecognizerMetadata
from signavox_training.tasks.recognition.clips import LabelledClip, find_stroke
from signavox_training.tasks.recognition.dataset import RecognizerData
from signavox_training.tasks.recognition.export import load_weights
from signavox_training.tasks.recognition.validation import embed_clip_strokes, encode_clips


@torch.no_grad()
def prepare_fine_tuning[T: SignEncoder](
    encoder: T, data: RecognizerData, directory: Path, base: RecognizerMetadata
) -> T:
    """Load the matching network of `base` into `encoder`, and return a frozen copy of it.

    The copy limits forgetting. Only the prototypes of new or recorded labels can change.
    """
    stream_path, segment_path, prototypes_path = base.verify_files(directory)
    halves = np.hsplit(np.load(prototypes_path)["prototypes"], [base.config.embedding_size])
    is_segment_encoder = isinstance(encoder, SegmentEncoder)
    load_weights(segment_path if is_segment_encoder else stream_path, encoder)
    label_ids = {label: index for index, label in enumerate(data.labels)}
    is_trainable = torch.ones(len(label_ids), 1)
    base_ids = [label_ids[label] for label in base.labels]
    is_trainable[base_ids] = 0
    prototypes = 1e-3 * encoder.prototypes
    new_clips = [c for c in data.clips if not c.labels[1:] and is_trainable[label_ids[c.labels[0]]]]
    for clip, embedding in zip(new_clips, _embed_clips(encoder.eval(), new_clips), strict=True):
        prototypes[label_ids[clip.labels[0]]] += embedding
    prototypes[base_ids] = torch.as_tensor(halves[is_segment_encoder]).float()
    encoder.prototypes.copy_(functional.normalize(prototypes))
    reference = deepcopy(encoder).requires_grad_(False)
    recorded_clips = (clip for clip in data.clips if clip.source in ("recording", "sentence"))
    is_trainable[[label_ids[label] for clip in recorded_clips for label in clip.labels]] = 1
    encoder.prototypes.register_hook(lambda gradient: gradient * is_trainable.to(gradient.device))
    return reference


def _embed_clips(encoder: SignEncoder, clips: Sequence[LabelledClip]) -> Iterator[Tensor]:
    if isinstance(encoder, SegmentEncoder):
        yield from embed_clip_strokes(encoder, clips)
        return
    for clip, steps in zip(clips, encode_clips(encoder, clips), strict=True):
        yield torch.as_tensor(steps.embeddings[find_stroke(clip.keypoints)[1] // FRAMES_PER_STEP])
