"""The text encoder's embeddings of the training prompts, kept so that a run resumes quickly."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.atomic_write import write_atomically
from signavox.models.text_encoder import load_text_encoder
from signavox_training.fit.distributed import is_main_process


def embed_with_cache(texts: Iterable[str], path: Path) -> dict[str, NDArray[np.float16]]:
    """Return the embedding of each of `texts`, and add those that `path` lacks to it."""
    embeddings: dict[str, NDArray[np.float16]] = {}
    if path.exists():
        with np.load(path) as arrays:
            cached_texts = arrays["texts"].tobytes().decode().split("\n")
            embeddings = dict(zip(cached_texts, arrays["embeddings"], strict=True))
    if missing := sorted(set(texts) - embeddings.keys()):
        vectors = load_text_encoder().embed_texts(missing).astype(np.float16)
        embeddings |= zip(missing, vectors, strict=True)
        if is_main_process():
            path.parent.mkdir(parents=True, exist_ok=True)
            text_bytes = np.frombuffer("\n".join(embeddings).encode(), np.uint8)
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                np.savez(file, texts=text_bytes, embeddings=np.stack([*embeddings.values()]))
    return embeddings
