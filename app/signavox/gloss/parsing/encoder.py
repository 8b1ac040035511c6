"""The token encoder of spaCy's en_core_web_sm: hashed embeddings, then a residual maxout CNN."""

import re
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

_MASK = 2**64 - 1
_FIRST_EMBEDDING_SEED = 8
_LAYER_COUNT = 4
_WORD_CACHE_SIZE = 20_000
_MAX_SHAPE_CHARACTERS = 100


class ParserWord(NamedTuple):
    text: str
    norm: str  # lowercase, with a contraction expanded: "not" for "n't"
    has_space: bool = True


def _hash_string(text: str) -> int:
    """MurmurHash64A with seed 1, which defines the string IDs that the model was trained on."""
    multiplier, data = 0xC6A4A7935BD1E995, text.encode()
    state, tail_start = (1 ^ len(data) * multiplier) & _MASK, len(data) // 8 * 8
    for (block,) in struct.iter_unpack("<Q", data[:tail_start]):
        block = block * multiplier & _MASK
        state = (state ^ (block ^ block >> 47) * multiplier) * multiplier & _MASK
    if tail := data[tail_start:]:
        state = (state ^ int.from_bytes(tail, "little")) * multiplier & _MASK
    state = (state ^ state >> 47) * multiplier & _MASK
    return state ^ state >> 47


def _finalize_hash(state: int) -> int:
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        state = (state ^ state >> 33) * multiplier & _MASK
    return state ^ state >> 33


def _hash_feature(feature_id: int, seed: int) -> tuple[int, ...]:
    """Return four 32-bit MurmurHash3 values of `feature_id`."""
    block = feature_id * 0x87C37B91114253D5 & _MASK
    block = (block << 31 | block >> 33) * 0x4CF5AD432745937F & _MASK
    first = (block ^ seed ^ 8) + (seed ^ 8) & _MASK
    first, second = _finalize_hash(first), _finalize_hash(first + (seed ^ 8) & _MASK)
    first = first + second & _MASK
    return struct.unpack("<4I", struct.pack("<2Q", first, first + second & _MASK))


def _compute_shape(text: str) -> str:
    """Map "Gate12" to "Xxxxdd", truncating each run of one character class to four."""
    if len(text) >= _MAX_SHAPE_CHARACTERS:
        return "LONG"
    shape = re.sub("[0-9]", "d", re.sub("[A-Z]", "X", re.sub("[a-z]", "x", text)))
    return re.sub(r"(.)\1{4,}", r"\1\1\1\1", shape)


class TokenEncoder:
    def __init__(self, weights: Mapping[str, Floats], symbol_ids: Mapping[str, int]) -> None:
        """`symbol_ids` lists the strings whose ID is fixed instead of hashed."""
        self._weights = weights
        self._symbol_ids = symbol_ids
        self._embed_word = lru_cache(_WORD_CACHE_SIZE)(self._compute_embedding)

    def encode_words(self, words: Sequence[ParserWord]) -> Floats:
        """Return one contextual vector for each of `words`."""
        embeddings = np.stack([self._embed_word(word) for word in words])
        # One extra row on each side stays zero, as the convolution's padding.
        padding = _LAYER_COUNT + 1
        states = np.zeros((len(words) + 2 * padding, embeddings.shape[1]), np.float32)
        states[padding:-padding] = embeddings
        for layer in range(1, _LAYER_COUNT + 1):
            windows = np.concatenate([states[:-2], states[1:-1], states[2:]], axis=1)
            states[1:-1] += self._apply_maxout(windows, layer)
        return states[padding:-padding]

    def _compute_embedding(self, word: ParserWord) -> Floats:
        strings = (word.norm, word.text[:1], word.text[-3:], _compute_shape(word.text))
        feature_ids = [self._symbol_ids.get(s) or _hash_string(s) for s in strings]
        vectors = []
        # The last feature is true only for whitespace tokens.
        for index, feature_id in enumerate([*feature_ids, int(word.has_space), 0]):
            table = self._weights[f"embedding{index}.E"]
            hashes = _hash_feature(feature_id, _FIRST_EMBEDDING_SEED + index)
            vectors.append(table[[value % len(table) for value in hashes]].sum(axis=0))
        embedding: Floats = self._apply_maxout(np.concatenate(vectors)[None], 0)[0]
        return embedding

    def _apply_maxout(self, inputs: Floats, layer: int) -> Floats:
        """Apply maxout layer number `layer`, then its layer normalization."""
        weight, bias = self._weights[f"maxout{layer}.W"], self._weights[f"maxout{layer}.b"]
        pieces = (inputs @ weight.reshape(bias.size, -1).T).reshape(-1, *bias.shape) + bias
        outputs = np.maximum(np.maximum(pieces[..., 0], pieces[..., 1]), pieces[..., 2])
        outputs -= outputs.sum(axis=1, keepdims=True) / len(bias)
        outputs /= np.sqrt(np.square(outputs).sum(axis=1, keepdims=True) / len(bias) + 1e-8)
        scaled: Floats = outputs * self._weights[f"norm{layer}.G"] + self._weights[f"norm{layer}.b"]
        return scaled
