"""Scores the encoder on validation clips, and calibrates its confidence."""

from collections.abc import Iterator, Sequence
from itertools import batched, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from scipy.optimize import minimize_scalar
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signavox.models.recognizer.config import FLUSH_FRAMES, FRAMES_PER_STEP
from signavox.models.recognizer.encoder import SegmentEncoder, SignEncoder
from signavox.models.recognizer.encoder_pair import resample_segment
from signavox.models.recognizer.encoder_stream import EncodedSteps
from signavox.recognition.emissions import Emission, EmissionFinder
from signavox.recognition.labels import is_whole_sign
from signavox.recognition.rescoring import SEGMENT_WEIGHT
from signavox_training.tasks.recognition.clips import LabelledClip, find_stroke
from signavox_training.tasks.recognition.dataset import RecognizerData

_BATCH_SIZE = 32
_MIN_CALIBRATION_CLIPS = 100
_TEMPERATURE_BOUNDS = (0.5, 3.0)


@torch.no_grad()
def encode_clips(encoder: SignEncoder, clips: Sequence[LabelledClip]) -> Iterator[EncodedSteps]:
    for chunk in batched(clips, _BATCH_SIZE, strict=False):
        keypoints = pad_sequence([torch.as_tensor(clip.keypoints) for clip in chunk], True)
        padding = FLUSH_FRAMES + keypoints.shape[1] % FRAMES_PER_STEP
        output = encoder.encode_sequences(functional.pad(keypoints, (0, 0, 0, 0, 0, padding)))
        tensors = (
            output.embeddings,
            output.emission_logits.sigmoid(),
            output.signing_logits.sigmoid(),
        )
        arrays = [tensor.cpu().numpy() for tensor in tensors]
        for row, clip in enumerate(chunk):
            step_count = (len(clip.keypoints) + FLUSH_FRAMES) // FRAMES_PER_STEP
            yield EncodedSteps(*(array[row, :step_count] for array in arrays))


@torch.no_grad()
def embed_clip_strokes(
    encoder: SegmentEncoder, clips: Sequence[LabelledClip]
) -> Iterator[torch.Tensor]:
    """Yield the embedding of the stroke of each isolated sign in `clips`."""
    for clip in clips:
        first, last = find_stroke(clip.keypoints)
        segment = resample_segment(clip.keypoints[first : last + 1])
        yield encoder.embed_segments(torch.as_tensor(segment)[None])[0]


@torch.no_grad()
def compute_emission_logits(
    encoder: SignEncoder, clips: Sequence[LabelledClip], labels: Sequence[str]
) -> Iterator[tuple[list[Emission], torch.Tensor]]:
    """Yield each clip's emissions, and their label logits [emissions, labels]."""

    def score_labels(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
        return encoder.compute_label_logits(torch.as_tensor(embeddings)).cpu().numpy()

    sign_mask = np.array(list(map(is_whole_sign, labels)))
    for steps in encode_clips(encoder, clips):
        finder = EmissionFinder(score_labels, sign_mask)
        emissions = [*finder.push_steps(steps), *finder.close_segment()]
        embeddings = np.array([emission.embedding for emission in emissions], np.float32)
        yield (
            emissions,
            encoder.compute_label_logits(
                torch.as_tensor(embeddings).reshape(-1, encoder.config.embedding_size)
            ),
        )


def measure_errors(encoder: SignEncoder, data: RecognizerData) -> tuple[float, dict[str, float]]:
    """Return the label error rate on the validation clips, in total and for each source."""
    clips, errors = data.validation_clips, dict[str, list[tuple[int, int]]]()
    clip_logits = compute_emission_logits(encoder, clips, data.labels)
    for clip, (_, logits) in zip(clips, clip_logits, strict=True):
        emitted = [data.labels[index] for index in logits.argmax(-1).tolist()]
        # A repeated whole sign is read once.
        decoded = [b for a, b in pairwise(["", *emitted]) if a != b or not is_whole_sign(b)]
        distance = Levenshtein.distance(decoded, clip.labels)
        errors.setdefault(clip.source, []).append((distance, len(clip.labels)))
    totals = {f"{source} error rate": np.sum(pairs, axis=0) for source, pairs in errors.items()}
    error_count, label_count = np.sum(list(totals.values()), axis=0)
    return error_count / label_count, {name: float(x[0] / x[1]) for name, x in totals.items()}


@torch.no_grad()
def fit_temperature(
    encoder: SignEncoder, segment_encoder: SegmentEncoder, data: RecognizerData
) -> float | None:
    """Maximize the likelihood of the isolated validation clips. Returns None if they are few."""
    label_ids = {label: index for index, label in enumerate(data.labels)}
    clips = [c for c in data.validation_clips if not c.labels[1:] and c.labels[0] in label_ids]
    if len(clips) < _MIN_CALIBRATION_CLIPS:
        return None
    first_pass = compute_emission_logits(encoder, clips, data.labels)
    second_pass = map(
        segment_encoder.compute_label_logits, embed_clip_strokes(segment_encoder, clips)
    )
    rows = [
        torch.lerp(logits, segment_logits, SEGMENT_WEIGHT)
        for (_, logits), segment_logits in zip(first_pass, second_pass, strict=True)
    ]
    targets = [label_ids[c.labels[0]] for c, row in zip(clips, rows, strict=True) for _ in row]
    logits, target_ids = torch.cat(rows), torch.tensor(targets, dtype=torch.long)

    def compute_loss(temperature: float) -> float:
        return functional.cross_entropy(logits / temperature, target_ids).item()

    return round(float(minimize_scalar(compute_loss, bounds=_TEMPERATURE_BOUNDS).x), 3)
