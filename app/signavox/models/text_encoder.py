"""all-MiniLM-L6-v2 on ONNX Runtime: sentence embeddings and contextual token vectors."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Encoding
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from signavox_starter import ENGLISH_DIR

MODEL_PATH = ENGLISH_DIR / "text_encoder.onnx"
VOCABULARY_PATH = ENGLISH_DIR / "text_encoder_vocabulary.txt"
EMBEDDING_SIZE = 384
LAYER_COUNT = 6
MAX_TOKEN_COUNT = 128
# The tokenizer reads the whole text before it truncates, so this bounds its time.
_MAX_CHARACTER_COUNT = 16 * MAX_TOKEN_COUNT
_BATCH_TOKEN_COUNT = 512
_LOAD_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class TokenVectors:
    """One text's word pieces, including `[CLS]` and `[SEP]`, whose character spans are empty."""

    vectors: NDArray[np.float32]  # [layer, piece, EMBEDDING_SIZE]
    offsets: NDArray[np.int64]  # [piece, 2]: start and exclusive end


class TextEncoder:
    """Thread-safe. Texts are truncated to `MAX_TOKEN_COUNT` pieces.

    A text's result does not depend on the other texts in the call.
    """

    def __init__(self) -> None:
        self._tokenizer = BertWordPieceTokenizer(str(VOCABULARY_PATH))
        self._tokenizer.enable_truncation(MAX_TOKEN_COUNT)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(MODEL_PATH, options, ["CPUExecutionProvider"])

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the mean-pooled, unit-length embeddings, `[len(texts), EMBEDDING_SIZE]`."""
        embeddings = np.empty((len(texts), EMBEDDING_SIZE), np.float32)
        for index, _, states in self._encode_texts(texts, [LAYER_COUNT]):
            embeddings[index] = states[0].mean(axis=0)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        return embeddings

    def embed_tokens(
        self, texts: Sequence[str], layers: Sequence[int] = (LAYER_COUNT,)
    ) -> list[TokenVectors]:
        """Return each text's hidden states after `layers`, which are numbered from 1."""
        results = {
            index: TokenVectors(states, np.array(encoding.offsets, np.int64))
            for index, encoding, states in self._encode_texts(texts, layers)
        }
        return [results[index] for index in range(len(texts))]

    def _encode_texts(
        self, texts: Sequence[str], layers: Sequence[int]
    ) -> Iterator[tuple[int, Encoding, NDArray[np.float32]]]:
        """Yield each text's index, pieces and states. Batches have one length, so no padding."""
        by_length: dict[int, list[tuple[int, Encoding]]] = defaultdict(list)
        for index, text in enumerate(texts):
            # The tokenizer rejects lone surrogates. Each becomes one "?", which preserves offsets.
            valid_text = text[:_MAX_CHARACTER_COUNT].encode(errors="replace").decode()
            encoding = self._tokenizer.encode(valid_text)
            by_length[len(encoding)].append((index, encoding))
        output_names = [f"layer_{layer}" for layer in layers]
        for length, rows in by_length.items():
            for batch in batched(rows, _BATCH_TOKEN_COUNT // length, strict=False):
                token_ids = np.array([encoding.ids for _, encoding in batch], np.int64)
                outputs = self._session.run(output_names, {"token_ids": token_ids})
                for (index, encoding), states in zip(batch, np.stack(outputs, 1), strict=True):
                    yield index, encoding, states


_create_text_encoder = cache(TextEncoder)


def load_text_encoder() -> TextEncoder:
    """Return the process's encoder, which the first call loads."""
    with _LOAD_LOCK:
        return _create_text_encoder()
