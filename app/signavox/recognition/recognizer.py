"""The sign recognizer: the encoder's embeddings matched against each served sign's prototype."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.models.bundle import Bundle
from signavox.models.recognizer.encoder_pair import EncoderPair
from signavox.models.recognizer.keypoints import Keypoints
from signavox.models.recognizer.manifest import RecognizerMetadata, list_recognizers
from signavox.models.sequence import Hypothesis
from signavox.recognition.decoding import MAX_ALTERNATIVES, RecognizedSign
from signavox.recognition.emissions import Emission, EmissionFinder
from signavox.recognition.labels import UNKNOWN_SIGN
from signavox.recognition.prototypes import PrototypeTable, TrainedEmbeddings
from signavox_starter import BUNDLE_DIR


class ScoredEmission(NamedTuple):
    """An emission, with the first pass's `logits` and the `sign` that they give."""

    step_index: int
    probability: float
    logits: NDArray[np.float32]
    is_whole_sign: bool
    sign: RecognizedSign


class SignRecognizer:
    """Safe to share between threads."""

    def __init__(self, directory: Path, metadata: RecognizerMetadata, lexicon: Lexicon) -> None:
        stream_path, segment_path, prototypes_path = metadata.verify_files(directory)
        self.metadata = metadata
        self.encoders = EncoderPair(stream_path, segment_path, metadata.config)
        with np.load(prototypes_path) as arrays:
            trained = TrainedEmbeddings(**arrays)
        self.prototypes = PrototypeTable(metadata.labels, trained, lexicon, self.encoders)
        self._unknown_index = self.prototypes.labels.index(UNKNOWN_SIGN)

    def create_emission_finder(self) -> EmissionFinder:
        return EmissionFinder(self.prototypes.compute_logits, self.prototypes.is_whole_sign)

    def score_emission(self, emission: Emission) -> ScoredEmission:
        logits, step_index = self.prototypes.compute_emission_logits(emission), emission.step_index
        hypotheses = self.list_hypotheses(logits, emission.probability)
        is_whole_sign = bool(self.prototypes.is_whole_sign[logits.argmax()])
        sign = RecognizedSign(hypotheses, step_index, step_index)
        return ScoredEmission(step_index, emission.probability, logits, is_whole_sign, sign)

    def compute_segment_logits(self, keypoints: Keypoints) -> NDArray[np.float32]:
        return self.prototypes.compute_segment_logits(self.encoders.embed_segment(keypoints))

    def list_hypotheses(
        self, logits: NDArray[np.float32], sign_probability: float
    ) -> tuple[Hypothesis, ...]:
        """Return the best labels. Their confidences sum to at most `sign_probability`."""
        probabilities = np.exp((logits - logits.max()) / self.metadata.temperature)
        probabilities *= sign_probability / probabilities.sum()
        # An unknown sign has no gloss to report, so it only lowers the others' confidence.
        probabilities[self._unknown_index] = 0
        indices = np.argpartition(-probabilities, MAX_ALTERNATIVES)[: MAX_ALTERNATIVES + 1]
        labels = (self.prototypes.labels[index] for index in indices.tolist())
        hypotheses = map(Hypothesis, labels, probabilities[indices].tolist(), strict=True)
        return tuple(sorted(hypotheses, key=lambda hypothesis: -hypothesis.confidence))


def select_recognizer(directory: Path, commercial_use: bool) -> tuple[Path, RecognizerMetadata]:
    """Return the preferred recognizer that `commercial_use` allows, with its bundle directory.

    A bundle without one gets the starter's commercial-use recognizer, which adds no restriction.
    """
    if not (recognizers := list_recognizers(directory)):
        directory, commercial_use = BUNDLE_DIR, True
        recognizers = list_recognizers(directory)
    for metadata in recognizers:
        if metadata.allows_commercial_use or not commercial_use:
            return directory, metadata
    message = f"The bundle {directory} has no recognizer whose license allows commercial use."
    raise SignavoxError("invalid_bundle", message)


def load_recognizer(bundle: Bundle, lexicon: Lexicon, commercial_use: bool) -> SignRecognizer:
    return SignRecognizer(*select_recognizer(bundle.directory, commercial_use), lexicon)
