"""The decoder's inputs for planning. Training and serving build them with this code."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.dialogue.words import TurnSign, convert_gloss_to_word
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.lexicon.numerals import is_numeral
from signavox.models.signavox.plan_tokens import (
    HISTORY_LENGTH,
    HYPOTHESIS_COUNT,
    NO_EXCHANGE_ID,
    SIGN_FLAG_COUNT,
    SpecialWord,
)


class PlanInputs(NamedTuple):
    """The fields are the plan graph's inputs. Each row ends with at least one `SpecialWord.END`."""

    history: NDArray[np.int64]  # [B, HISTORY_LENGTH]: exchange IDs, oldest first
    words: NDArray[np.int64]  # [B, N, HYPOTHESIS_COUNT]
    confidences: NDArray[np.float32]  # [B, N, HYPOTHESIS_COUNT]
    flags: NDArray[np.float32]  # [B, N, SIGN_FLAG_COUNT]: question marker, spelled word, number
    sentences: NDArray[np.float32]  # [B, EMBEDDING_SIZE]: the text encoder's embeddings


class FeatureEncoder:
    def __init__(self, words: Sequence[str]) -> None:
        self._word_ids = {word: index for index, word in enumerate(words, len(SpecialWord))}
        self._describe_gloss = lru_cache(16_384)(self._describe_uncached_gloss)

    def _describe_uncached_gloss(self, gloss: str) -> tuple[int, bool, bool]:
        """Return the word ID, and whether `gloss` is a fingerspelled word, and a number."""
        word = extract_fingerspelled_word(gloss)
        is_number = word.isdigit() if word else is_numeral(gloss)
        unknown_id = SpecialWord.NUMBER if is_number else SpecialWord.UNKNOWN
        word_id = self._word_ids.get(convert_gloss_to_word(gloss), unknown_id)
        return word_id, bool(word) and not is_number, is_number

    def encode_batch(
        self,
        rows: Sequence[Sequence[TurnSign]],
        histories: Sequence[Sequence[int]],
        sentence_embeddings: NDArray[np.float32],
    ) -> PlanInputs:
        shape = len(rows), max(map(len, rows)) + 1
        history = np.full((len(rows), HISTORY_LENGTH), NO_EXCHANGE_ID, np.int64)
        words = np.full((*shape, HYPOTHESIS_COUNT), SpecialWord.END, np.int64)
        confidences = np.zeros(words.shape, np.float32)
        flags = np.zeros((*shape, SIGN_FLAG_COUNT), np.float32)
        confidences[..., 0] = 1
        for row, (signs, exchange_ids) in enumerate(zip(rows, histories, strict=True)):
            if exchange_ids := exchange_ids[-HISTORY_LENGTH:]:
                history[row, -len(exchange_ids) :] = exchange_ids
            for index, sign in enumerate(signs):
                flags[row, index] = sign.is_question, *self._describe_gloss(sign.gloss)[1:]
                for rank, (gloss, confidence) in enumerate(sign.hypotheses[:HYPOTHESIS_COUNT]):
                    words[row, index, rank] = self._describe_gloss(gloss)[0]
                    confidences[row, index, rank] = confidence
        return PlanInputs(history, words, confidences, flags, sentence_embeddings)
