"""The prototype embeddings of every served sign: trained ones, and ones computed at startup."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordedEntry
from signavox.models.recognizer.config import COSINE_SCALE
from signavox.models.recognizer.encoder_pair import EncoderPair
from signavox.recognition.embedding_cache import compute_digest
from signavox.recognition.emissions import Emission, normalize_vector
from signavox.recognition.labels import SignForm, is_whole_sign, list_entry_forms
from signavox.recognition.stroke_embedding import Embeddings, embed_recorded_signs, embed_strokes
from signavox_starter import LEXICON_DIR

# Added to the logit of a label that only the training recordings have, as it is less often signed.
_OUT_OF_LEXICON_BIAS = -2.0
# Added to the logit of a prototype that is an embedding, and so lies nearer to other embeddings.
_EMBEDDED_PROTOTYPE_BIAS = -1.5
# The weight of an emission's context in the embedding that is classified.
_CONTEXT_WEIGHT = 0.6
# Training teaches invariance, which confuses minimal pairs even when they are signed exactly as
# written. A label gains this many logits per unit of similarity to its exemplar, above a minimum.
_EXEMPLAR_GAIN, _MIN_EXEMPLAR_COSINE = 35.0, 0.82
# The largest gain is 6.3, so a label this far below the best is not compared with its exemplars.
_EXEMPLAR_LOGIT_RANGE = 10.0
# A matrix product first packs the prototypes, which costs as much as this many vector products.
_MAX_VECTOR_PRODUCTS = 3


class TrainedEmbeddings(NamedTuple):
    """The arrays of a recognizer's prototypes file."""

    prototypes: Embeddings  # by label: the streaming encoder's, then the segment encoder's
    exemplars: Embeddings  # the streaming encoder's, of each written form
    exemplar_labels: NDArray[np.intp]


class PrototypeTable:
    """`labels` is sorted. A label can have several prototypes."""

    def __init__(
        self,
        trained_labels: Sequence[str],
        trained: TrainedEmbeddings,
        lexicon: Lexicon,
        encoders: EncoderPair,
    ) -> None:
        served_labels = set(map(get_citation_form, lexicon.entries))
        labels, prototypes = list(trained_labels), [trained.prototypes]
        biases = [
            0.0
            if get_citation_form(label) in served_labels or not is_whole_sign(label)
            else _OUT_OF_LEXICON_BIAS
            for label in labels
        ]
        forms = list(_list_untrained_forms(lexicon, set(trained_labels)))
        labels += [form.label for form in forms]
        prototypes += embed_strokes((form.frames for form in forms), encoders)
        digest = compute_digest(trained.prototypes.tobytes())
        for take_labels, embeddings in embed_recorded_signs(lexicon, digest, encoders):
            labels += take_labels
            prototypes.append(embeddings)
        biases += [_EMBEDDED_PROTOTYPE_BIAS] * (len(labels) - len(biases))
        order = np.argsort(labels)
        unique_labels, self._first_rows = np.unique(np.take(labels, order), return_index=True)
        self.labels: list[str] = unique_labels.tolist()
        rows = COSINE_SCALE * np.vstack(prototypes, dtype=np.float32)[order]
        # One column for each prototype, which is the faster layout for a few embeddings.
        halves = np.vsplit(rows.T, [encoders.config.embedding_size])
        self._stream_prototypes, self._segment_prototypes = map(np.ascontiguousarray, halves)
        self._biases = np.array(biases, np.float32)[order]
        self.is_whole_sign = np.array(list(map(is_whole_sign, self.labels)))
        self._exemplars = trained.exemplars.astype(np.float32)
        exemplar_labels = np.take(trained_labels, trained.exemplar_labels)
        self._exemplar_indices = unique_labels.searchsorted(exemplar_labels)

    def compute_emission_logits(self, emission: Emission) -> NDArray[np.float32]:
        embedding = emission.embedding
        # A letter's context is the letter before it.
        if emission.is_whole_sign:
            context = _CONTEXT_WEIGHT * (emission.context_embedding - embedding)
            embedding = normalize_vector(embedding + context)
        logits = self.compute_logits(embedding)
        is_candidate = logits > logits.max() - _EXEMPLAR_LOGIT_RANGE
        (rows,) = is_candidate[self._exemplar_indices].nonzero()
        similarities = self._exemplars[rows] @ emission.embedding - _MIN_EXEMPLAR_COSINE
        bonuses = np.zeros_like(logits)
        np.maximum.at(bonuses, self._exemplar_indices[rows], _EXEMPLAR_GAIN * similarities)
        return logits + bonuses

    def compute_logits(self, embeddings: Embeddings) -> NDArray[np.float32]:
        return self._score_labels(embeddings, self._stream_prototypes)

    def compute_segment_logits(self, embedding: Embeddings) -> NDArray[np.float32]:
        return self._score_labels(embedding, self._segment_prototypes)

    def _score_labels(self, embeddings: Embeddings, prototypes: Embeddings) -> NDArray[np.float32]:
        """Return [..., labels]. A label's logit is that of its nearest prototype."""
        multiply = np.vecmat if len(embeddings) <= _MAX_VECTOR_PRODUCTS else np.matmul
        logits: NDArray[np.float32] = multiply(embeddings, prototypes) + self._biases
        if len(self.labels) < len(self._biases):
            logits = np.maximum.reduceat(logits, self._first_rows, axis=-1)
        return logits


def _list_untrained_forms(lexicon: Lexicon, trained_labels: set[str]) -> Iterator[SignForm]:
    """Yield the forms of the written signs that training did not include."""
    for gloss, entry in lexicon.entries.items():
        if isinstance(entry, RecordedEntry):
            continue
        is_starter_entry = Path(entry.source_location).is_relative_to(LEXICON_DIR)
        if not (is_starter_entry and get_citation_form(gloss) in trained_labels):
            yield from list_entry_forms(gloss, lexicon)
