"""NER, SPLADE and reranker models, which require the `retrieval` extra (torch)."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy import sparse

from signavox.errors import SignavoxError
from signavox.gloss.retrieval.entities import Entity, mask_entities

_MAX_TOKENS = 256
_BATCH_SIZE = 32


class _PretrainedModel:
    """A Hugging Face model, by name or directory. Loads only safetensors and no remote code."""

    def __init__(self, name: str, auto_class: Any, role: str) -> None:
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self._network, loading_info = auto_class.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            message = f"The {role} {name!r} cannot be loaded: {str(error).splitlines()[0]}"
            raise SignavoxError("invalid_setting", message) from None
        # Transformers initializes a missing head with random weights.
        if loading_info["missing_keys"]:
            raise SignavoxError("invalid_setting", f"{name!r} is not trained as a {role}.")

    def _run_batches(
        self, texts: Sequence[str], query: str | None = None
    ) -> Iterator[tuple[list[int], Any, torch.Tensor]]:
        """Yield (indices, tokens, logits) for batches sorted by length, to minimize padding."""
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        for indices in map(list, batched(order, _BATCH_SIZE, strict=False)):
            batch = [texts[index] for index in indices]
            inputs = [batch] if query is None else [[query] * len(batch), batch]
            tokens = self._tokenizer(
                *inputs, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
            )
            with torch.inference_mode():
                logits = self._network(**tokens).logits
            yield indices, tokens, logits


class EntityMasker(_PretrainedModel):
    def __init__(self, model_name: str) -> None:
        super().__init__(model_name, transformers.AutoModelForTokenClassification, "NER model")

    def __call__(self, texts: Sequence[str]) -> list[str]:
        masked_texts = list(texts)
        for indices, tokens, logits in self._run_batches(texts):
            for row, index in enumerate(indices):
                entities = self._decode_entities(tokens[row], logits[row].argmax(-1).tolist())
                masked_texts[index] = mask_entities(texts[index], entities)
        return masked_texts

    def _decode_entities(self, encoding: Any, label_ids: list[int]) -> list[Entity]:
        """Decode BIO tags, labeling each word by its first subword token."""
        entities: list[Entity] = []
        last_word, last_label = None, ""
        for word, label_id in zip(encoding.word_ids, label_ids, strict=True):
            if word is None or word == last_word:
                continue
            bio_prefix, _, label = self._network.config.id2label[label_id].rpartition("-")
            start, end = encoding.word_to_chars(word)
            if label == last_label and bio_prefix != "B":
                start = entities.pop().start
            entities.append(Entity(start, end, label))
            last_word, last_label = word, label
        return entities


class SpladeEncoder(_PretrainedModel):
    def __init__(self, model_name: str) -> None:
        super().__init__(model_name, transformers.AutoModelForMaskedLM, "SPLADE model")

    def __call__(self, texts: Sequence[str], max_terms: int) -> sparse.csr_array[np.float32]:
        """Return a (texts, vocabulary) matrix with the top `max_terms` weights of each text."""
        weights = np.empty((len(texts), max_terms), np.float32)
        columns = np.empty((len(texts), max_terms), np.int32)
        for indices, tokens, logits in self._run_batches(texts):
            padding = tokens["attention_mask"][..., None] == 0
            # log(1 + relu) is monotonic, so it commutes with max pooling.
            top = logits.masked_fill(padding, 0).amax(1).relu().log1p().topk(max_terms)
            weights[indices], columns[indices] = top.values.float().numpy(), top.indices.numpy()
        return sparse.csr_array(
            (weights.ravel(), columns.ravel(), np.arange(len(texts) + 1) * max_terms),
            shape=(len(texts), self._network.config.vocab_size),
        )


class Reranker(_PretrainedModel):
    def __init__(self, model_name: str) -> None:
        super().__init__(model_name, transformers.AutoModelForSequenceClassification, "reranker")

    def __call__(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        scores = np.empty(len(texts), np.float32)
        for indices, _, logits in self._run_batches(texts, query):
            scores[indices] = logits[:, -1].float().numpy()
        return scores
