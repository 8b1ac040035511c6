"""A sentence's words, which are encoded only when one of them needs its features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signavox.gloss.senses.features import ENCODER_LAYERS, extract_features
from signavox.models.text_encoder import TokenVectors, load_text_encoder

# A long sentence is encoded in overlapping windows, so that time is linear in its length.
_WINDOW_WORDS, _MARGIN_WORDS = 40, 10
_MAX_WORD_CHARACTERS = 24


class SentenceContext:
    def __init__(self, words: Sequence[str]) -> None:
        self._words = [word[:_MAX_WORD_CHARACTERS] or "-" for word in words]
        self._windows: dict[int, tuple[str, TokenVectors]] = {}

    def compute_features(self, index: int) -> NDArray[np.float32]:
        window_start = index - index % _WINDOW_WORDS
        first = max(window_start - _MARGIN_WORDS, 0)
        if first not in self._windows:
            words = self._words[first : window_start + _WINDOW_WORDS + _MARGIN_WORDS]
            text = " ".join(words).rstrip(" .!")
            self._windows[first] = text, load_text_encoder().embed_tokens([text], ENCODER_LAYERS)[0]
        start = sum(len(word) + 1 for word in self._words[first:index])
        features = extract_features(*self._windows[first], start, start + len(self._words[index]))
        # If the encoder truncated the window before this word, the word is its own context.
        return encode_first_word(self._words[index]) if features is None else features


def encode_first_word(word: str, following_text: str = "") -> NDArray[np.float32]:
    text = word + following_text
    (pieces,) = load_text_encoder().embed_tokens([text], ENCODER_LAYERS)
    features = extract_features(text, pieces, 0, len(word))
    assert features is not None
    return features
