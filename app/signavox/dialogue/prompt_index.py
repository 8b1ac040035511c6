"""Finds the exchanges for which a turn's part is, sign for sign, a written prompt."""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from signavox.dialogue.patterns import PromptKey, canonicalize_gloss, generalize_word


def _hash_key(key: PromptKey) -> int:
    return int.from_bytes(blake2b(" ".join(key).encode(), digest_size=8).digest())


class PromptIndex(NamedTuple):
    hashes: NDArray[np.uint64]  # sorted
    exchange_ids: NDArray[np.uint32]

    @classmethod
    def from_prompts(cls, prompts: Iterable[tuple[PromptKey, int]]) -> Self:
        rows = np.array(sorted({(_hash_key(key), index) for key, index in prompts}), np.uint64)
        return cls(rows[:, 0].copy(), rows[:, 1].astype(np.uint32))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save_npz(self, path: Path) -> None:
        np.savez_compressed(path, hashes=self.hashes, exchange_ids=self.exchange_ids)

    def find_exchange_ids(self, glosses: Iterable[str]) -> NDArray[np.uint32]:
        """A literal match takes precedence over one with `{name}` or `{number}`."""
        key = tuple(map(canonicalize_gloss, glosses))
        for candidate in (key, tuple(map(generalize_word, key))):
            value = np.uint64(_hash_key(candidate))
            start, end = self.hashes.searchsorted(value), self.hashes.searchsorted(value, "right")
            if start < end:
                break
        return self.exchange_ids[start:end]
