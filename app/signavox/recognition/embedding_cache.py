"""The file that saves embedding a lexicon's recordings at every start."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from signavox.atomic_write import write_atomically
from signavox.models.bundle import compute_checksum

logger = logging.getLogger(__name__)


class EmbeddingCache:
    """It is stored in `lexicon_directory` or, if that is read-only, in the user's cache directory.

    Each recognizer has one file, which is replaced when the recordings or `take_counts` change.
    """

    def __init__(
        self, lexicon_directory: Path, recognizer_digest: str, take_counts: list[int]
    ) -> None:
        checksums = [compute_checksum(path) for path in sorted(lexicon_directory.glob("*.bin"))]
        self._content_digest = compute_digest(repr((checksums, take_counts)).encode())
        # The file is hidden, so that it is not part of the lexicon's checksum in a corpus.
        self._paths = [lexicon_directory / f".embeddings-{recognizer_digest}.npz"]
        # `Path.home` raises if the user has no home directory.
        with suppress(RuntimeError):
            cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            path_digest = compute_digest(bytes(lexicon_directory.resolve()))
            file_name = f"embeddings-{path_digest}-{recognizer_digest}.npz"
            self._paths.append(cache_home / "signavox" / file_name)

    def load_candidates(self) -> Iterator[NDArray[np.float16]]:
        """Yield the embeddings of each file that is readable and matches the recordings."""
        for path in self._paths:
            try:
                with path.open("rb") as file, np.load(file) as arrays:
                    embeddings = arrays[self._content_digest]
            except OSError, EOFError, KeyError, ValueError, BadZipFile:
                continue
            yield embeddings

    def save_embeddings(self, embeddings: NDArray[np.float16]) -> None:
        for path in self._paths:
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                    np.savez(file, allow_pickle=False, **{self._content_digest: embeddings})
                return
        logger.warning(
            "Cannot write %s, so every start will embed %d recordings. "
            "Start once with a writable lexicon directory, or set XDG_CACHE_HOME.",
            " or ".join(map(str, self._paths)),
            len(embeddings),
        )


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
