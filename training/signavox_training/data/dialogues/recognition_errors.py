"""Simulated recognition: N-best lists of the signs that the recognizer confuses."""

import math
import string
from random import Random

import numpy as np

from signavox.dialogue.words import TurnSign
from signavox.lexicon.glosses import get_citation_form
from signavox.models.sequence import Hypothesis
from signavox.models.signavox.plan_tokens import HYPOTHESIS_COUNT
from signavox.recognition.labels import is_whole_sign
from signavox.recognition.recognizer import select_recognizer
from signavox_starter import BUNDLE_DIR

_NEIGHBOR_COUNT = 10


class RecognitionSimulator:
    """Uses the commercial-use recognizer's prototypes, so it adds no license restriction."""

    def __init__(self) -> None:
        directory, metadata = select_recognizer(BUNDLE_DIR, commercial_use=True)
        with np.load(metadata.verify_files(directory)[-1]) as arrays:
            prototypes = arrays["prototypes"].astype(np.float32)
        rows = [row for row, label in enumerate(metadata.labels) if is_whole_sign(label)]
        self._labels, prototypes = [metadata.labels[row] for row in rows], prototypes[rows]
        ranks = np.argsort(-(prototypes @ prototypes.T), axis=1)[:, 1 : _NEIGHBOR_COUNT + 1]
        self._neighbors = dict(
            zip(self._labels, np.take(self._labels, ranks).tolist(), strict=True)
        )

    def sample_hypotheses(self, sign: TurnSign, margin: float, rng: Random) -> tuple[TurnSign, int]:
        """Return `sign` with an N-best list, and its rank there, or `HYPOTHESIS_COUNT` if absent.

        `margin` is the best hypothesis's mean lead in logits. The rank is drawn from the
        confidences, so they are calibrated.
        """
        logit, weights = rng.expovariate(1 / margin), []
        for _ in range(HYPOTHESIS_COUNT):
            weights.append(math.exp(logit))
            logit = min(logit, 0) - rng.expovariate(1.5)
        weights.append(rng.uniform(0.2, 2))
        weights[0] = min(weights[0], 1e4)
        (rank,) = rng.choices(range(len(weights)), weights)
        glosses = self._sample_confusions(sign.gloss, rng)
        glosses.insert(rank, sign.gloss)
        total = sum(weights)
        confidences = (weight / total for weight in weights[:HYPOTHESIS_COUNT])
        return sign._replace(
            hypotheses=tuple(map(Hypothesis, glosses, confidences, strict=False))
        ), rank

    def _sample_confusions(self, gloss: str, rng: Random) -> list[str]:
        if gloss.startswith("fs-"):
            indices = rng.choices(range(3, len(gloss)), k=HYPOTHESIS_COUNT)
            return [
                gloss[:i] + rng.choice(string.ascii_uppercase) + gloss[i + 1 :] for i in indices
            ]
        if gloss.isdigit():
            return [str(rng.randrange(10 ** len(gloss))) for _ in range(HYPOTHESIS_COUNT)]
        return rng.sample(
            self._neighbors.get(get_citation_form(gloss), self._labels), HYPOTHESIS_COUNT
        )
