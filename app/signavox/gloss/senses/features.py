"""The sense model's input: encoder states of a word, its neighbors and its sentence."""

from collections.abc import Iterable
from itertools import dropwhile, islice, takewhile

import numpy as np
from numpy.typing import NDArray

from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS
from signavox.models.text_encoder import TokenVectors

ENCODER_LAYERS = (3, 6)
_SEARCH_PIECES, _MAX_RUN_PIECES = 8, 3


def extract_features(
    text: str, pieces: TokenVectors, start: int, end: int
) -> NDArray[np.float32] | None:
    """Return the features of `text[start:end]`, or None if the encoder truncated it."""
    (indices,) = np.nonzero((pieces.offsets[:, 0] < end) & (pieces.offsets[:, 1] > start))
    if not len(indices):
        return None
    middle, top = pieces.vectors
    first, last = indices[0], indices[-1]
    # The nearest content words stand in for the subject and the object.
    left_run = _find_content_run(text, pieces, range(first - 1, 0, -1)) or [0]
    right_run = _find_content_run(text, pieces, range(last + 1, len(top) - 1)) or [-1]
    blocks = np.stack(
        [
            middle[first : last + 1].mean(axis=0),
            top[first : last + 1].mean(axis=0),
            middle[first - 1],
            middle[last + 1],
            top.mean(axis=0),
            middle[left_run].mean(axis=0),
            middle[right_run].mean(axis=0),
        ]
    )
    blocks /= np.linalg.norm(blocks, axis=1, keepdims=True)
    return blocks.ravel()


def _find_content_run(text: str, pieces: TokenVectors, indices: Iterable[int]) -> list[int]:
    """Return the first consecutive pieces among `indices` that are not function words."""

    def is_content(index: int) -> bool:
        piece = text[slice(*pieces.offsets[index])].lower()
        return piece.isalnum() and piece not in CLOSED_CLASS_POS

    remaining = dropwhile(lambda index: not is_content(index), islice(indices, _SEARCH_PIECES))
    return list(takewhile(is_content, remaining))[:_MAX_RUN_PIECES]
