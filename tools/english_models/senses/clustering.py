"""Grouping of an unlabelled word's senses, by a classifier fitted to the labelled groups."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from tools.english_models.senses.labels import SenseGroup
from tools.english_models.wordnet import SynsetKey, WordNet

# Low, because the labelled words were chosen for having several signs.
_MIN_SHARED_PROBABILITY = 0.3
_COMMON_SENSE_COUNT = 4


class SenseClusterer:
    """Logistic regression on pairs of senses, for the probability that they share a sign."""

    def __init__(
        self,
        wordnet: WordNet,
        definitions: Mapping[SynsetKey, np.ndarray],
        labelled_groups: Mapping[str, Sequence[SenseGroup]],
    ) -> None:
        self._wordnet, self._definitions = wordnet, definitions
        rows, signs = [], []
        for word, groups in labelled_groups.items():
            owners = {key: group for group in groups if group.labels for key in group.synsets}
            common_keys = [key for key in self._sort_senses(word) if key in owners]
            for first, second in combinations(common_keys[:_COMMON_SENSE_COUNT], 2):
                rows.append(self._describe_pair(word, first, second))
                signs.append(1 if owners[first] is owners[second] else -1)
        margins = np.array(rows) * np.array(signs)[:, None]

        def compute_loss(weights: NDArray[np.float64]) -> float:
            return float(np.logaddexp(0, -margins @ weights).sum())

        self._weights = minimize(compute_loss, np.zeros(len(rows[0]))).x

    def cluster_senses(self, word: str) -> list[SenseGroup]:
        """Add each sense, by frequency, to the closest group by average linkage, or a new one."""
        groups: list[SenseGroup] = []
        threshold = np.log(_MIN_SHARED_PROBABILITY / (1 - _MIN_SHARED_PROBABILITY))
        for key in self._sort_senses(word):
            logits = [
                np.mean([self._describe_pair(word, key, k) @ self._weights for k in group.synsets])
                for group in groups
            ]
            if max(logits, default=-np.inf) >= threshold:
                groups[np.argmax(logits)].synsets.append(key)
            else:
                groups.append(SenseGroup(synsets=[key]))
        return groups

    def _sort_senses(self, word: str) -> list[SynsetKey]:
        senses = [s for senses in self._wordnet.senses.get(word, {}).values() for s in senses]
        return [key for *_, key in sorted(senses, key=lambda sense: (-sense[1], sense[0]))]

    def _describe_pair(self, word: str, first: SynsetKey, second: SynsetKey) -> list[float]:
        one, other = self._wordnet.synsets[first], self._wordnet.synsets[second]
        targets = [{target for _, target in synset.pointers} for synset in (one, other)]
        similarity = self._definitions[first].astype(float) @ self._definitions[second]
        return [
            1,
            float(similarity),
            first[0] == second[0],
            one.category == other.category,
            second in targets[0] or first in targets[1],
            not targets[0].isdisjoint(targets[1]),
            len(set(one.lemmas) & set(other.lemmas)) > 1,
            word in one.definition or word in other.definition,
        ]
