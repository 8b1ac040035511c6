"""Embeds the strokes of written and recorded signs, without training."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate, batched

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordedEntry, RecordedSignStore
from signavox.models.recognizer.config import FRAMES_PER_STEP
from signavox.models.recognizer.encoder_pair import EncoderPair
from signavox.models.recognizer.keypoints import extract_keypoints
from signavox.motion.frame import FPS, Frames
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.rest import rest_frame
from signavox.recognition.embedding_cache import EmbeddingCache
from signavox.recognition.emissions import normalize_vector

logger = logging.getLogger(__name__)

type Embeddings = NDArray[np.float32]

# Each recorded sign gets one take, and more while the total stays within the second limit.
_MAX_TAKES_PER_SIGN, _MAX_TOTAL_TAKES = 4, 3000
_TRANSITION_FRAMES = 6
_STROKES_PER_BATCH, _MAX_EMBEDDING_THREADS = 16, 4
# A cache is stale if its first embedding is less similar than this to a newly computed one.
_MIN_CACHED_COSINE = 0.9999


def embed_recorded_signs(
    lexicon: Lexicon, recognizer_digest: str, encoders: EncoderPair
) -> Iterator[tuple[list[str], Embeddings]]:
    """Yield, for each store, the label and the embedding of each take that is served."""
    entries = [entry for entry in lexicon.entries.values() if isinstance(entry, RecordedEntry)]
    max_takes = min(max(_MAX_TOTAL_TAKES // max(len(entries), 1), 1), _MAX_TAKES_PER_SIGN)
    for store in dict.fromkeys(entry.store for entry in entries):
        take_counts = [min(sign[-1], max_takes) for sign in store.signs]
        first_rows = list(accumulate(take_counts, initial=0))
        labels, rows = [], list[int]()
        for entry in entries:
            if entry.store is store:
                labels += [get_citation_form(entry.gloss)] * take_counts[entry.sign_index]
                rows += range(*first_rows[entry.sign_index : entry.sign_index + 2])
        embeddings = _embed_store(store, take_counts, recognizer_digest, encoders)
        yield labels, embeddings[rows].astype(np.float32)


def _embed_store(
    store: RecordedSignStore,
    take_counts: list[int],
    recognizer_digest: str,
    encoders: EncoderPair,
) -> NDArray[np.float16]:
    """Return the embeddings of the first `take_counts[i]` takes of each sign `i`."""
    cache = EmbeddingCache(store.directory, recognizer_digest, take_counts)
    for embeddings in cache.load_candidates():
        # The digests cover neither the encoder's graph nor the code that prepares its input.
        (expected,) = embed_strokes([store.read_take(0).frames], encoders)
        cached = normalize_vector(embeddings[0].astype(np.float32))
        if normalize_vector(expected) @ cached >= _MIN_CACHED_COSINE:
            return embeddings
    logger.info("Embedding %d recordings, which later starts load from a cache", sum(take_counts))
    strokes = (
        store.read_take(sign_index, take_index).frames
        for sign_index, take_count in enumerate(take_counts)
        for take_index in range(take_count)
    )
    embeddings = np.array(embed_strokes(strokes, encoders), np.float16)
    cache.save_embeddings(embeddings)
    return embeddings


def embed_strokes(strokes: Iterable[Frames], encoders: EncoderPair) -> list[Embeddings]:
    """Return, for each stroke, the streaming encoder's embedding, then the segment encoder's."""
    thread_count = min(os.process_cpu_count() or 1, _MAX_EMBEDDING_THREADS)
    batches = batched(strokes, _STROKES_PER_BATCH, strict=False)
    with ThreadPoolExecutor(thread_count) as executor:
        embed_batch = partial(_embed_batch, encoders=encoders)
        results = executor.map(embed_batch, batches, buffersize=2 * thread_count)
        return [embedding for embeddings in results for embedding in embeddings]


def _embed_batch(strokes: Sequence[Frames], encoders: EncoderPair) -> list[Embeddings]:
    """Each stroke is encoded alone, between two rests. All of them are projected in one call."""
    rest = rest_frame()[None]
    segments = [rest, *(segment for stroke in strokes for segment in (stroke, rest))]
    motion, starts = concatenate_with_transitions(segments, [_TRANSITION_FRAMES] * 2 * len(strokes))
    landmarks, embeddings = project(motion, WIDE_CAMERA), []
    for stroke, start in zip(strokes, starts[:-1:2], strict=True):
        first_step, last_step = (
            int(1 + _TRANSITION_FRAMES + fraction * len(stroke)) // FRAMES_PER_STEP
            for fraction in (0.7, 1)
        )
        # The encoder is causal, so the later frames would change nothing.
        rows = landmarks[start : start + (last_step + 2) * FRAMES_PER_STEP]
        keypoints = extract_keypoints(rows, FPS, WIDE_CAMERA.aspect)
        steps = encoders.create_stream().push_keypoints(keypoints)
        stream_embedding = normalize_vector(steps.embeddings[first_step:].sum(axis=0))
        segment_embedding = encoders.embed_segment(keypoints[_TRANSITION_FRAMES - 1 :])
        embeddings.append(np.concatenate([stream_embedding, segment_embedding]))
    return embeddings
