"""Probabilities of a word's sense groups, from the similarity of its context to prototypes."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.gloss.grammar.word_classes import Pos
from signavox_starter import ENGLISH_DIR

MODEL_PATH = ENGLISH_DIR / "senses.npz"
_STRICT_POS_PENALTY = 30.0


@dataclass(frozen=True)
class SenseGroup:
    """Senses of one word that share a sign. A group that was derived from WordNet has no labels."""

    labels: frozenset[str]
    paraphrase: tuple[str, ...]  # the English of each sign, for when no sign has this sense
    pos_tags: frozenset[str]


@cache
def _parse_group(text: str) -> SenseGroup:
    labels, paraphrase, pos_tags = text.split(">")
    words = tuple(filter(None, paraphrase.split(", ")))
    return SenseGroup(frozenset(labels.split()), words, frozenset(pos_tags.split()))


class SenseModel:
    """Thread-safe. `tools.english_models.senses` writes the file."""

    def __init__(self, path: Path = MODEL_PATH) -> None:
        with np.load(path) as archive:
            self._arrays = dict(archive)
        rows = [line.split("|") for line in self._arrays["words"].tobytes().decode().splitlines()]
        self._rows = {row[0]: (index, row[1:]) for index, row in enumerate(rows)}
        self._starts = np.cumsum([0, *self._arrays["prototype_counts"].tolist()])
        self._projection = self._arrays["projection"] * self._arrays["projection_scales"]

    def get_groups(self, word: str) -> list[SenseGroup]:
        """Return the groups of `word`, with its default sense first, or [] if it has only one."""
        return list(map(_parse_group, self._rows.get(word, (0, ()))[1]))

    def is_labelled(self, word: str) -> bool:
        return any(group.labels for group in self.get_groups(word))

    def score_groups(
        self,
        word: str,
        features: NDArray[np.float32],
        pos_tags: Collection[Pos],
        is_strict: bool = False,
    ) -> list[float]:
        """Return each group's probability. Parts of speech not in `pos_tags` are penalized.

        With `is_strict`, the penalty outweighs any similarity.
        """
        arrays, (index, groups) = self._arrays, self._rows[word]
        rows = slice(self._starts[index], self._starts[index + 1])
        query = self._projection @ features + arrays["projection_bias"]
        codes = arrays["vectors"][rows]
        vectors = np.hstack([codes >> 4, codes & 15]) - 7.5
        cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
        penalty = _STRICT_POS_PENALTY if is_strict else arrays["pos_penalty"]
        penalties = np.array([pos not in pos_tags for pos in Pos]) * penalty
        logits = arrays["scales"][rows] * cosines + arrays["biases"][rows]
        weights = np.exp(logits - penalties[arrays["pos_codes"][rows]])
        totals = np.bincount(arrays["groups"][rows], weights, len(groups))
        return list(map(float, totals / totals.sum()))


@cache
def load_sense_model() -> SenseModel:
    return SenseModel()
