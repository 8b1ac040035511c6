"""Batches for the planning pass, sampled as whole dialogues over a spec's exchanges."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.dialogue.decoder import MAX_WINDOW_SIGNS
from signavox.dialogue.eligibility import EligibilityTable
from signavox.dialogue.features import FeatureEncoder, PlanInputs
from signavox.dialogue.script import FALLBACK_EXCHANGE_NAME, FALLBACK_ID, SLOT_KINDS
from signavox.dialogue.spec import DialogueSpec, Exchange
from signavox.dialogue.words import TurnSign, convert_gloss_to_word, format_encoder_text
from signavox.models.signavox.plan_tokens import SIGN_TAG_COUNT, SpecialWord
from signavox.models.text_encoder import EMBEDDING_SIZE
from signavox_training.data.dialogues.prompt_variants import (
    Alteration,
    PromptVariant,
    VariantGenerator,
)
from signavox_training.data.dialogues.recognition_errors import RecognitionSimulator
from signavox_training.tasks.signavox.embedding_cache import embed_with_cache

IGNORED = -1  # a target without a loss

_DIALOGUE_TURNS = 7
_FOLLOW_UP_RATE, _SAME_TOPIC_RATE, _FALLBACK_RATE = 0.6, 0.2, 0.06
# Altered variants for each augmented one, and random ones for each variant of the spec.
_ALTERED_RATE, _RANDOM_RATE = 0.3, 0.03
# One prompt in this many is kept for validation, in exchanges that have enough.
_VALIDATION_INTERVAL, _MIN_PROMPTS_TO_SPLIT = 36, 6
# A small spec gets more variants of each prompt, up to this total.
_MIN_VARIANT_TOTAL = 1500
_WORD_DROPOUT = 0.1
# The recognizer's margins for clean motion and for real signers. 0 is a typed turn.
_MARGINS = (0, 8, 8, 3, 3)


class PartBatch(NamedTuple):
    """Single parts of turns, with their histories."""

    inputs: PlanInputs
    is_eligible: NDArray[np.bool_]  # [B, exchanges]
    is_target: NDArray[np.bool_]  # [B, exchanges]: any of these is correct
    tags: NDArray[np.float32]  # [B, N, SIGN_TAG_COUNT]


class TurnBatch(NamedTuple):
    """Whole turns of one to three parts, with recognition errors."""

    inputs: PlanInputs
    ranks: NDArray[np.int64]  # [B, N]: of the correct hypothesis
    tags: NDArray[np.float32]


class _DialogueTurn(NamedTuple):
    history: list[int]
    exchange_id: int
    variant: PromptVariant


class PlanDataset:
    def __init__(
        self, spec: DialogueSpec, glosses: Sequence[str], variant_count: int, cache_path: Path
    ) -> None:
        """`glosses` are the lexicon's. Each prompt gets `variant_count` augmented variants."""
        self.script, self._simulator = spec.script, RecognitionSimulator()
        self.eligibility, generator = EligibilityTable(spec.script), VariantGenerator(spec, glosses)
        prompt_counts = [len(exchange.paraphrases) for exchange in spec.all_exchanges]
        variant_count = max(variant_count, _MIN_VARIANT_TOTAL // sum(prompt_counts))
        self._variants: list[list[PromptVariant]] = []
        self._validation_variants: dict[int, list[PromptVariant]] = {}
        for index, exchange in enumerate(spec.all_exchanges):
            variants, held_out = _sample_variants(exchange, generator, variant_count)
            self._variants.append(variants)
            self._validation_variants |= {index: held_out} if held_out else {}
        rng, total = Random("random signs"), sum(map(len, self._variants))
        random_count = math.ceil(_RANDOM_RATE * total)
        self._variants[FALLBACK_ID] += (
            generator.sample_random_variant(rng) for _ in range(random_count)
        )
        self.words = _build_vocabulary(self._variants)
        self._features = FeatureEncoder(self.words)
        all_variants = chain(*self._variants, *self._validation_variants.values())
        texts = [*self.words, *(format_encoder_text(variant.signs) for variant in all_variants)]
        self._embeddings = embed_with_cache(texts, cache_path)

        exchanges = self.script.exchanges
        self._initial_ids = [i for i, e in enumerate(exchanges) if i and not e.after]
        self._initial_weights = list(accumulate(prompt_counts[i] ** 0.5 for i in self._initial_ids))
        self._ids_by_topic = defaultdict(list)
        for index in self._initial_ids:
            self._ids_by_topic[_get_topic(exchanges[index].name)].append(index)
        is_fallback = np.arange(len(exchanges)) == FALLBACK_ID
        self._altered_targets = {
            Alteration.NEGATED: is_fallback
            | [e in generator.negative_exchanges for e in spec.all_exchanges],
            Alteration.OTHER_PERSON: np.ones_like(is_fallback),
            Alteration.OTHER_SUBJECT: is_fallback | ["thing" in e.slots for e in exchanges],
        }

    @property
    def has_validation_prompts(self) -> bool:
        return bool(self._validation_variants)

    def embed_words(self) -> NDArray[np.float32]:
        return np.array([self._embeddings[word] for word in self.words], np.float32)

    def compute_centroids(self) -> NDArray[np.float32]:
        """Return the mean embedding of each exchange's training prompts."""
        return np.stack([
            self._embed_variants([v for v in variants if v.alteration is Alteration.NONE]).mean(0)
            for variants in self._variants
        ])  # fmt: skip

    def sample_parts(self, count: int, rng: Random) -> PartBatch:
        batch = self._collate_parts(list(islice(self._iterate_turns(rng), count)))
        array_rng = np.random.default_rng(rng.getrandbits(32))
        words, confidences = batch.inputs.words[..., 0], batch.inputs.confidences[..., 0]
        is_sign = words != SpecialWord.END
        words[is_sign & (array_rng.random(words.shape) < _WORD_DROPOUT)] = SpecialWord.UNKNOWN
        is_uncertain = is_sign & (array_rng.random((count, 1)) < 0.5)
        confidences[is_uncertain] = array_rng.beta(4, 1, is_uncertain.sum())
        return batch

    def build_validation_parts(self) -> PartBatch:
        """Return each validation prompt once. Half of the others follow a reply with follow-ups."""
        rng, turns = Random("validation"), []
        contexts = [
            i
            for i, e in enumerate(self.script.exchanges)
            if self.eligibility.get_follow_up_ids(e.name)
        ]
        for exchange_id, variants in self._validation_variants.items():
            after = [self.script.exchange_ids[n] for n in self.script.exchanges[exchange_id].after]
            for variant in variants:
                history = (
                    [rng.choice(after or contexts)]
                    if after or (contexts and rng.random() < 0.5)
                    else []
                )
                turns.append(_DialogueTurn(history, exchange_id, variant))
        return self._collate_parts(turns)

    def sample_turns(self, count: int, rng: Random) -> TurnBatch:
        rows: list[list[TurnSign]] = []
        ranks = np.full((count, MAX_WINDOW_SIGNS + 1), IGNORED, np.int64)
        tags = np.full((*ranks.shape, SIGN_TAG_COUNT), IGNORED, np.float32)
        turns = self._iterate_turns(rng)
        for row in range(count):
            parts = [turn.variant.signs for turn in islice(turns, rng.choice([1, 1, 2, 2, 2, 3]))]
            signs, margin = list(islice(chain(*parts), MAX_WINDOW_SIGNS)), rng.choice(_MARGINS)
            starts = [start for start in accumulate(map(len, parts[:-1])) if start < len(signs)]
            tags[row, 1 : len(signs), 0] = 0
            tags[row, starts, 0] = 1
            if rng.random() < 0.5:
                signs = [sign._replace(is_question=False) for sign in signs]
            for index in range(len(signs) if margin else 0):
                signs[index], ranks[row, index] = self._simulator.sample_hypotheses(
                    signs[index], margin, rng
                )
            rows.append(signs)
        inputs = self._features.encode_batch(
            rows, [[]] * count, np.zeros((count, EMBEDDING_SIZE), np.float32)
        )
        length = inputs.words.shape[1]
        return TurnBatch(inputs, ranks[:, :length], tags[:, :length])

    def _iterate_turns(self, rng: Random) -> Iterator[_DialogueTurn]:
        """Yield the turns of one dialogue after another."""
        while True:
            history: list[int] = []
            for _ in range(_DIALOGUE_TURNS):
                exchange_id = self._sample_next_exchange(history, rng)
                yield _DialogueTurn(history, exchange_id, rng.choice(self._variants[exchange_id]))
                history = [*history, exchange_id]

    def _sample_next_exchange(self, history: list[int], rng: Random) -> int:
        if rng.random() < _FALLBACK_RATE or not self._initial_ids:
            return FALLBACK_ID
        if history:
            name = self.script.exchanges[history[-1]].name
            if (ids := self.eligibility.get_follow_up_ids(name)) and rng.random() < _FOLLOW_UP_RATE:
                return rng.choice(ids)
            topic = _get_topic(self.script.exchanges[rng.choice(history[-3:])].name)
            if (ids := self._ids_by_topic[topic]) and rng.random() < _SAME_TOPIC_RATE:
                return rng.choice(ids)
        return rng.choices(self._initial_ids, cum_weights=self._initial_weights)[0]

    def _embed_variants(self, variants: Sequence[PromptVariant]) -> NDArray[np.float32]:
        return np.array(
            [self._embeddings[format_encoder_text(v.signs)] for v in variants], np.float32
        )

    def _collate_parts(self, turns: Sequence[_DialogueTurn]) -> PartBatch:
        exchanges, variants = self.script.exchanges, [turn.variant for turn in turns]
        # The fallback is not part of a served history.
        histories = [[i for i in turn.history if i != FALLBACK_ID] for turn in turns]
        inputs = self._features.encode_batch(
            [v.signs for v in variants], histories, self._embed_variants(variants)
        )
        is_eligible, is_target = np.zeros((2, len(turns), len(exchanges)), bool)
        tags = np.full((*inputs.words.shape[:2], SIGN_TAG_COUNT), IGNORED, np.float32)
        for row, (history, exchange_id, variant) in enumerate(turns):
            context = [exchanges[index].name for index in history[-1:]]
            is_eligible[row] = self.eligibility.build_mask(
                context, (s.gloss for s in variant.signs)
            )
            if variant.alteration is Alteration.NONE:
                is_eligible[row, exchange_id] = is_target[row, exchange_id] = True
            else:
                is_target[row] = self._altered_targets[variant.alteration] & is_eligible[row]
                is_target[row, exchange_id] = False
            for kind in exchanges[exchange_id].slots:
                column = tags[row, : len(variant.signs), 1 + SLOT_KINDS.index(kind)]
                column[:] = [tag == kind for tag in variant.tags]
        return PartBatch(inputs, is_eligible, is_target, tags)


def _get_topic(exchange_name: str) -> str:
    return exchange_name.partition("-")[0]


def _sample_variants(
    exchange: Exchange, generator: VariantGenerator, variant_count: int
) -> tuple[list[PromptVariant], list[PromptVariant]]:
    """Return the training and validation variants. They depend on no other exchange's seed."""
    training, validation = [], []
    can_split = len(exchange.paraphrases) >= _MIN_PROMPTS_TO_SPLIT
    for expansions in exchange.paraphrases:
        rng = Random(f"{exchange.name} {expansions[0]}")
        variant = generator.sample_variant(exchange, rng.choice(expansions), rng, augment=False)
        if can_split and len(expansions) == 1 and not rng.randrange(_VALIDATION_INTERVAL):
            validation.append(variant)
            continue
        training.append(variant)
        if english := exchange.english_prompts.get(expansions[0]):
            first_sign, *other_signs = variant.signs
            training.append(
                variant._replace(signs=(first_sign._replace(sentence_text=english), *other_signs))
            )
        for _ in range(variant_count * (1 + (len(expansions) > 1))):
            training.append(
                generator.sample_variant(exchange, rng.choice(expansions), rng, augment=True)
            )
            if rng.random() < _ALTERED_RATE and exchange.name != FALLBACK_EXCHANGE_NAME:
                altered = generator.sample_altered_variant(exchange, rng.choice(expansions), rng)
                training += [altered] if altered else []
    return training, validation


def _build_vocabulary(variants_by_exchange: Sequence[Sequence[PromptVariant]]) -> list[str]:
    """Return the words of the scripted prompts. Most slot values train the unknown word instead."""
    counts = Counter(
        convert_gloss_to_word(sign.gloss)
        for variants in variants_by_exchange[FALLBACK_ID + 1 :]
        for variant in variants
        if variant.alteration is Alteration.NONE
        for sign, tag in zip(variant.signs, variant.tags, strict=True)
        if not tag
    )
    return sorted(word for word, count in counts.items() if count > 1)
