"""Ranks the answers for a turn by meaning, shared words and negation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from signavox.dialogue.script import PLACEHOLDER_PATTERN
from signavox.dialogue.words import TurnSign, convert_gloss_to_word, format_encoder_text, is_pronoun
from signavox.lexicon.lexicon import Lexicon
from signavox.models.devices import get_default_thread_count
from signavox.models.sequence import Hypothesis
from signavox.models.text_encoder import load_text_encoder
from signavox.recognition.turn_recognizer import Recognition
from signavox.responders.answer_files import EXAMPLE_NAME, Answer
from signavox.responders.answer_words import (
    extract_content_words,
    find_lemma,
    find_paraphrased_phrases,
)

# Multiplies the confidence of a hypothesis that is a word of some question.
_VOCABULARY_ODDS = 3.0
# Added to the cosine similarity, times the squared F1 of the turn's and a question's words.
_OVERLAP_WEIGHT = 0.25
_FOLLOW_UP_BONUS = 0.1
# A contradicted answer excludes those that score this much less, since the turn is about it.
_CONTRADICTION_MARGIN = 0.1
# An embedded text is this many questions and the start of their answer, which says what they mean.
_QUESTIONS_PER_TEXT, _MAX_ANSWER_WORDS = 3, 24
_CANDIDATE_COUNT, _EMBEDDING_BATCH_SIZE = 8, 256


class RankedAnswer(NamedTuple):
    score: float
    answer: Answer
    question: str  # the one with the most words of the turn


class AnswerIndex:
    """Thread-safe."""

    def __init__(self, answers: Sequence[Answer], lexicon: Lexicon) -> None:
        self.answers, self._lexicon = answers, lexicon
        texts_by_answer = list(map(_format_texts, answers))
        self._first_texts = np.cumsum([0, *map(len, texts_by_answer[:-1])])
        with ThreadPoolExecutor(get_default_thread_count()) as executor:
            # The encoder batches texts of one length.
            texts = list(chain.from_iterable(texts_by_answer))
            order = np.argsort(list(map(len, texts))).tolist()
            batches = batched((texts[i] for i in order), _EMBEDDING_BATCH_SIZE, strict=False)
            embeddings = executor.map(load_text_encoder().embed_texts, batches)
            self._index_words()
            self._embeddings = np.concatenate(list(embeddings))[np.argsort(order)]
        self._find_known_word = lru_cache(16_384)(self._search_known_word)

    def _index_words(self) -> None:
        self._question_words = [extract_content_words(q) for a in self.answers for q in a.questions]
        self._first_questions = np.cumsum([0, *(len(a.questions) for a in self.answers[:-1])])
        self._word_counts = np.array([len(words.lemmas) for words in self._question_words])
        self._postings: defaultdict[str, list[int]] = defaultdict(list)  # question indices
        for index, words in enumerate(self._question_words):
            for lemma in words.lemmas:
                self._postings[lemma].append(index)
        self.vocabulary = frozenset(self._postings) - {EXAMPLE_NAME.lower()}
        self._phrases = find_paraphrased_phrases(q for a in self.answers for q in a.questions)

    def _search_known_word(self, gloss: str) -> str | None:
        """Return the word of the questions that `gloss` signs, such as restroom for BATHROOM."""
        entry = self._lexicon.entries.get(gloss)
        words = (convert_gloss_to_word(gloss), *(entry.english if entry else ()))
        known_words = (word for word in words if find_lemma(word) in self.vocabulary)
        return next(chain(known_words, filter(None, map(self._phrases.get, words))), None)

    def bias_recognition(self, recognition: Recognition) -> Recognition:
        """Rerank each sign's hypotheses in favor of the questions' words."""
        signs = []
        for sign in recognition.signs:
            weights = [
                c * (_VOCABULARY_ODDS if self._find_known_word(g) else 1)
                for g, c in sign.hypotheses
            ]
            total = sum(weights) + max(1 - sum(c for _, c in sign.hypotheses), 0)
            pairs = zip(sign.hypotheses, weights, strict=True)
            hypotheses = (Hypothesis(gloss, weight / total) for (gloss, _), weight in pairs)
            signs.append(
                replace(sign, hypotheses=tuple(sorted(hypotheses, key=lambda h: -h.confidence)))
            )
        return replace(recognition, signs=signs)

    def is_known_sign(self, sign: TurnSign) -> bool:
        return self._find_known_word(sign.gloss) is not None

    def _normalize_signs(self, signs: Iterable[TurnSign]) -> Iterator[TurnSign]:
        """Use the questions' word for each sign. Omit a name, which would dominate the meaning."""
        follows_name = False
        for sign in signs:
            word = None if is_pronoun(sign.gloss) else self._find_known_word(sign.gloss)
            if not (follows_name and word is None and sign.gloss.startswith("fs-")):
                follows_name = sign.gloss == "NAME"
                yield sign.replace_gloss(word.upper()) if word else sign

    def rank_answers(self, signs: Sequence[TurnSign], context: Sequence[str]) -> list[RankedAnswer]:
        """Return the best few answers that apply in `context`, best first."""
        text = signs[0].sentence_text or format_encoder_text(list(self._normalize_signs(signs)))
        words = extract_content_words(text)
        shared_counts = np.zeros(len(self._word_counts))
        for lemma in words.lemmas:
            shared_counts[self._postings.get(lemma, [])] += 1
        overlaps = (2 * shared_counts / np.maximum(self._word_counts + len(words.lemmas), 1)) ** 2
        similarities = self._embeddings @ load_text_encoder().embed_texts([text])[0]
        scores = np.maximum.reduceat(similarities, self._first_texts)
        scores += _OVERLAP_WEIGHT * np.maximum.reduceat(overlaps, self._first_questions)
        ranked: list[RankedAnswer] = []
        min_score = -np.inf
        for index in np.argsort(-scores).tolist():
            answer, first = self.answers[index], self._first_questions[index]
            if len(ranked) == _CANDIDATE_COUNT or scores[index] < min_score:
                break
            if (after := answer.exchange.after) and set(after).isdisjoint(context):
                continue
            offset = max(
                range(len(answer.questions)),
                key=lambda i: (
                    overlaps[first + i] - 0.01 * words.contradicts(self._question_words[first + i])
                ),
            )
            if words.contradicts(self._question_words[first + offset]):
                min_score = max(min_score, scores[index] - _CONTRADICTION_MARGIN)
            else:
                score = float(scores[index]) + _FOLLOW_UP_BONUS * bool(after)
                ranked.append(RankedAnswer(score, answer, answer.questions[offset]))
        return sorted(ranked, key=lambda candidate: -candidate.score)


def _format_texts(answer: Answer) -> list[str]:
    english = PLACEHOLDER_PATTERN.sub("", answer.exchange.replies[0].english or "")
    groups = batched(answer.questions, _QUESTIONS_PER_TEXT, strict=False)
    return [" ".join([*group, *english.split()[:_MAX_ANSWER_WORDS]]) for group in groups]
