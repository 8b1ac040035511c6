"""Exact matching of translation pairs, and the alignment filters of the paper's appendix F.1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from signavox.gloss.memory.pair import PLACEHOLDER_PATTERN, TranslationPair, make_match_key
from signavox.gloss.memory.readers import is_signstream_file, read_pairs

# A pair is misaligned if it has more than this many words and at most this many glosses.
_WORD_THRESHOLD, _GLOSS_THRESHOLD = 20, 3
# The paper gives no threshold. One short word in common is enough to exceed this one.
_MIN_SIMILARITY = 0.03
_MARKER_PREFIX = re.compile(r"\w+\[")
# Letters and digits are coded from 1; all other bytes are separators, coded 0.
_ALPHABET = b"abcdefghijklmnopqrstuvwxyz0123456789"
_CODES = np.array([_ALPHABET.find(bytes([byte])) + 1 for byte in range(256)], np.int32)
_BASE = len(_ALPHABET) + 1


def filter_aligned_pairs(pairs: Sequence[TranslationPair]) -> list[TranslationPair]:
    if not pairs:
        return []
    glosses = [_MARKER_PREFIX.sub("", pair.gloss) for pair in pairs]
    similarities = _compute_similarities([pair.english for pair in pairs], glosses)
    return [
        pair
        for pair, gloss, similarity in zip(pairs, glosses, similarities, strict=True)
        if similarity >= _MIN_SIMILARITY
        and (len(pair.english.split()) <= _WORD_THRESHOLD or len(gloss.split()) > _GLOSS_THRESHOLD)
    ]


def _compute_similarities(english: list[str], glosses: list[str]) -> NDArray[np.float32]:
    """Return the cosine similarity of each pair's character-trigram TF-IDF vectors."""
    texts = [f" {text.lower()} ".encode() for text in english + glosses]
    codes = _CODES[np.frombuffer(b"".join(texts), np.uint8)]
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))[1:-1]
    trigrams = (codes[:-2] * _BASE + codes[1:-1]) * _BASE + codes[2:]
    # A trigram centered on a separator spans two words, or two texts.
    is_in_word = codes[1:-1] > 0
    counts = scipy.sparse.csr_array(
        (np.ones(is_in_word.sum(), np.float32), (rows[is_in_word], trigrams[is_in_word])),
        shape=(len(texts), _BASE**3),
    )
    document_counts = np.bincount(counts.indices, minlength=_BASE**3)
    counts.data *= (np.log((1 + len(texts)) / (1 + document_counts)) + 1)[counts.indices]
    left, right = counts[: len(english)], counts[len(english) :]
    norms = np.sqrt((left * left).sum(axis=1) * (right * right).sum(axis=1))
    return np.asarray((left * right).sum(axis=1) / np.maximum(norms, 1e-9), np.float32)


class TranslationMemory:
    """A later pair overrides an earlier one with the same match key."""

    def __init__(self, pairs: Iterable[TranslationPair]) -> None:
        self._pairs = {make_match_key(pair.english): pair for pair in pairs}
        self._max_sentences = max((k.count(" .") + k.count(" ?") for k in self._pairs), default=0)

    @classmethod
    def from_files(cls, paths: Sequence[Path]) -> TranslationMemory:
        """Load `paths` in order, filtering only SignStream pairs by alignment.

        A user's pair may be a free translation: "Beats me" shares no trigram with DON'T-KNOW.
        """
        pairs = []
        for path in paths:
            file_pairs = read_pairs(path)
            pairs += filter_aligned_pairs(file_pairs) if is_signstream_file(path) else file_pairs
        return cls(pairs)

    @property
    def pairs(self) -> Iterable[TranslationPair]:
        return self._pairs.values()

    def select_examples(self) -> list[TranslationPair]:
        """Return the pairs that are aligned well enough to serve as few-shot examples."""
        return filter_aligned_pairs(
            [p for p in self.pairs if not PLACEHOLDER_PATTERN.search(p.gloss)]
        )

    def match_sentences(
        self, sentences: Sequence[str]
    ) -> Iterator[tuple[range, TranslationPair | None]]:
        """Yield (indices, pair or None), taking the longest match if a pair spans sentences."""
        keys = list(map(make_match_key, sentences))
        start = 0
        while start < len(sentences):
            ends = range(min(start + self._max_sentences, len(sentences)), start, -1)
            matches = ((end, self._pairs.get(" ".join(keys[start:end]))) for end in ends)
            end, pair = next((match for match in matches if match[1]), (start + 1, None))
            yield range(start, end), pair
            start = end
