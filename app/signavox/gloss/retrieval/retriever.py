"""Two-stage retrieval: BM25 and SPLADE, then cross-encoder reranking (the paper's G.1)."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import bm25s
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from signavox.errors import SignavoxError
from signavox.gloss.memory.pair import TranslationPair, make_match_key

# bm25s sets its own logger to DEBUG.
logging.getLogger("bm25s").setLevel(logging.WARNING)

_EXAMPLE_COUNT = 6
_CANDIDATE_COUNT = 30
_BM25_WEIGHT = 0.35
_RERANKER_WEIGHT = 0.85
_MAX_DOCUMENT_TERMS = 128
_MAX_QUERY_TERMS = 64
# No stop words: "not", "if" and the question mark determine the gloss structure.
_TERM = re.compile(r"\w+|\?")
_NEGATIVE_CLITIC = re.compile(r"n't\b")

type ScoreArray = NDArray[np.float32]


def _extract_terms(text: str) -> list[str]:
    return _TERM.findall(_NEGATIVE_CLITIC.sub(" not", make_match_key(text)))


class BM25Index:
    def __init__(self, texts: Sequence[str]) -> None:
        self._document_count = len(texts)
        self._index = bm25s.BM25(k1=1.5, b=0.75, method="lucene")
        self._index.index(list(map(_extract_terms, texts)), show_progress=False)

    def compute_scores(self, query: str) -> ScoreArray:
        if not (terms := _extract_terms(query)):
            return np.zeros(self._document_count, np.float32)
        return np.asarray(self._index.get_scores(terms), np.float32)


@dataclass(frozen=True)
class RetrievalModels:
    """Optional neural stages. A stage that is None is skipped."""

    entity_masker: Callable[[Sequence[str]], list[str]] | None = None
    splade_encoder: Callable[[Sequence[str], int], sparse.csr_array[np.float32]] | None = None
    reranker: Callable[[str, Sequence[str]], ScoreArray] | None = None

    @classmethod
    def from_pretrained(
        cls, ner_model: str | None, splade_model: str | None, reranker_model: str | None
    ) -> RetrievalModels:
        if not (ner_model or splade_model or reranker_model):
            return cls()
        try:
            from signavox.gloss.retrieval import neural
        except ModuleNotFoundError as error:
            message = f"{error}. Retrieval models require an extra: pip install '.[retrieval]'"
            raise SignavoxError("invalid_setting", message) from None
        return cls(
            neural.EntityMasker(ner_model) if ner_model else None,
            neural.SpladeEncoder(splade_model) if splade_model else None,
            neural.Reranker(reranker_model) if reranker_model else None,
        )


class ExampleRetriever:
    """Not thread-safe. `pairs` must have distinct English texts."""

    def __init__(self, pairs: Sequence[TranslationPair], models: RetrievalModels) -> None:
        self._pairs = pairs
        self._models = models
        self._texts = self._mask_entities([pair.english for pair in pairs])
        self._bm25 = BM25Index(self._texts)
        if models.splade_encoder:
            self._inverted_index = models.splade_encoder(self._texts, _MAX_DOCUMENT_TERMS).T.tocsr()

    def retrieve_examples(
        self, sentence: str, first_stage: bool = True, rerank: bool = True
    ) -> list[TranslationPair]:
        """Return unmasked pairs, best first. `first_stage` and `rerank` exist for ablations."""
        (query,) = self._mask_entities([sentence])
        scores = self._score_pairs(query) if first_stage else np.zeros(len(self._pairs), np.float32)
        candidates = _select_top_k(scores, _CANDIDATE_COUNT if first_stage else len(scores))
        scores = scores[candidates]
        if rerank and self._models.reranker:
            # Cross-encoder logits are unbounded, so they are normalized too.
            logits = self._models.reranker(query, [self._texts[index] for index in candidates])
            scores = _blend_scores(_RERANKER_WEIGHT, _normalize_scores(logits), scores)
        return [self._pairs[index] for index in candidates[_select_top_k(scores, _EXAMPLE_COUNT)]]

    def _mask_entities(self, texts: list[str]) -> list[str]:
        return self._models.entity_masker(texts) if self._models.entity_masker else texts

    def _score_pairs(self, query: str) -> ScoreArray:
        bm25_scores = _normalize_scores(self._bm25.compute_scores(query))
        if not self._models.splade_encoder:
            return bm25_scores
        query_terms = self._models.splade_encoder([query], _MAX_QUERY_TERMS)
        splade_scores = (query_terms @ self._inverted_index).toarray()[0]
        return _blend_scores(_BM25_WEIGHT, bm25_scores, _normalize_scores(splade_scores))


def _blend_scores(weight: float, first: ScoreArray, second: ScoreArray) -> ScoreArray:
    return np.asarray(weight * first + (1 - weight) * second, np.float32)


def _normalize_scores(scores: ScoreArray) -> ScoreArray:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1), np.float32)


def _select_top_k(scores: ScoreArray, count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` highest scores, in descending order."""
    count = min(count, len(scores))
    indices = np.argpartition(-scores, count - 1)[:count]
    # Ties favor the higher index, because user pairs follow the bundled ones.
    return indices[np.lexsort((-indices, -scores[indices]))]
