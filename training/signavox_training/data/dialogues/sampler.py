"""Samples gloss-level exchanges from a `DialogueSpec`: verbatim, augmented and out-of-domain."""

import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from signavox.dialogue.patterns import (
    NAME_PLACEHOLDER,
    NUMBER_PLACEHOLDER,
    OPEN_PLACEHOLDERS,
    canonicalize_gloss,
    compute_prompt_key,
    flatten_glosses,
    substitute_placeholders,
)
from signavox.dialogue.script import REPEAT_PLACEHOLDER
from signavox.dialogue.spec import DialogueSpec, Exchange, ResolvedResponse
from signavox.lexicon.glosses import make_fingerspelled_gloss

NEGATIONS = frozenset(
    {"NOT", "NO", "NONE", "NEVER", "NOT-YET", "NOTHING", "CAN'T", "WITHOUT"}
    | {"DON'T-KNOW", "DON'T-LIKE", "DON'T-WANT", "DON'T-NEED"}
)
_PRONOUNS = ("IX-1p", "IX-2p", "IX-3p")
_GLOSS_COUNT_SAMPLE_SIZE = 20_000
# A hard negative has its rarest gloss replaced. It trains sensitivity to the prompt's subject.
_PROMPT_TYPE_WEIGHTS = {
    "scripted": 0.76, "unanswered": 0.08, "random": 0.06, "hard_negative": 0.05, "negated": 0.04,
    "empty": 0.01,
}  # fmt: skip
_FIRST_TURN_RATE, _FOLLOW_UP_RATE = 0.3, 0.7
_WRONG_CONTEXT_RATE, _FALLBACK_CONTEXT_RATE = 0.12, 0.1
# New users often try a single sign: the rate of such prompts, and of random signs among them.
_SINGLE_SIGN_RATE, _RANDOM_SINGLE_SIGN_RATE = 0.12, 0.35
# A repeat exchange can yield any other exchange's response, so it is oversampled.
_REPEAT_RATE = 0.07
# Probabilities of each prompt augmentation.
_FILLER_RATE, _OPENER_RATE, _PRONOUN_COPY_RATE = 0.12, 0.08, 0.05
_REORDER_RATE, _DELETION_RATE, _INSERTION_RATE = 0.2, 0.2, 0.15


@dataclass(frozen=True)
class DialogueExample:
    previous_response: ResolvedResponse | None  # the assistant turn before the prompt
    prompt: list[str]  # glosses, which may include {name} and {number}
    response: ResolvedResponse


class DialogueSampler:
    def __init__(self, dialogue_spec: DialogueSpec, signs: Sequence[str]) -> None:
        """`signs` is the input vocabulary: every gloss that a user might sign."""
        self.dialogue_spec, self._signs = dialogue_spec, signs
        self._fallback = dialogue_spec.fallback_exchange.resolve_response({})
        self._exchanges = exchanges = list(dialogue_spec.exchanges.values())
        self._context_free_exchanges = [e for e in exchanges if not e.after] or exchanges
        self._repeat_exchanges = [e for e in exchanges if e.is_repeat]
        self._non_repeat_exchanges = [e for e in exchanges if not e.is_repeat]
        self._prompt_keys = {e: e.compute_prompt_keys() for e in exchanges}
        # The number of exchanges that use each gloss. Rarer glosses are more informative.
        self._frequencies = Counter(
            gloss for keys in self._prompt_keys.values() for gloss in set().union(*keys)
        )
        set_members = set().union(*dialogue_spec.placeholder_sets.values())
        self._frequencies.update(set(map(canonicalize_gloss, set_members)))
        self._out_of_domain_signs = [s for s in signs if not self._get_frequency(s)] or signs
        self._follow_ups: dict[str, list[Exchange]] = {}
        for exchange in exchanges:
            for name in exchange.after:
                self._follow_ups.setdefault(name, []).append(exchange)
        self._single_sign_prompts = [
            glosses
            for exchange in self._context_free_exchanges
            if (glosses := sorted(key[0] for key in self._prompt_keys[exchange] if len(key) == 1))
        ]
        self._negated_exchanges = {e: self._find_negated_exchange(e) for e in exchanges}

    def sample_example(self, rng: Random) -> DialogueExample:
        """Sample any exchange, with a compatible previous response."""
        if self._single_sign_prompts and rng.random() < _SINGLE_SIGN_RATE:
            return self._sample_single_sign_example(rng)
        is_repeat = self._repeat_exchanges and rng.random() < _REPEAT_RATE
        exchange = rng.choice(self._repeat_exchanges if is_repeat else self._exchanges)
        if exchange.after and rng.random() < _WRONG_CONTEXT_RATE:
            prompt = _sample_paraphrase(exchange, self.sample_substitution(rng), rng)
            return self._build_example(self._sample_response(rng), prompt, self._fallback)
        return self._sample_from_exchange(exchange, self._sample_context(exchange, rng), rng)

    def sample_next_example(
        self, previous: ResolvedResponse | None, rng: Random
    ) -> DialogueExample:
        """Sample an exchange that can follow the response `previous`."""
        candidates = self._follow_ups.get(previous.exchange.name) if previous else None
        if not candidates or rng.random() >= _FOLLOW_UP_RATE:
            candidates = self._context_free_exchanges
        return self._sample_from_exchange(rng.choice(candidates), previous, rng)

    def count_prompt_glosses(self) -> Counter[str]:
        """Count each gloss in a fixed-seed sample of prompts."""
        rng = Random(0)
        examples = (self.sample_example(rng) for _ in range(_GLOSS_COUNT_SAMPLE_SIZE))
        return Counter(gloss for example in examples for gloss in example.prompt)

    def sample_out_of_domain_gloss(self, rng: Random) -> str:
        return rng.choice(self._out_of_domain_signs)

    def sample_substitution(self, rng: Random) -> dict[str, str]:
        sets = self.dialogue_spec.placeholder_sets
        return {placeholder: rng.choice(members) for placeholder, members in sets.items()}

    def sample_random_glosses(self, rng: Random) -> list[str]:
        return [
            rng.choice(OPEN_PLACEHOLDERS if rng.random() < 0.1 else self._signs)
            for _ in range(rng.choice([1, 1, 1, 2, 3, 4, 6, 9]))
        ]

    def resolve_repeat(
        self, response: ResolvedResponse, previous_response: ResolvedResponse | None
    ) -> ResolvedResponse:
        is_repeat = response.gloss_text == REPEAT_PLACEHOLDER
        return (previous_response or self._fallback) if is_repeat else response

    def _get_frequency(self, gloss: str) -> int:
        return self._frequencies[canonicalize_gloss(gloss)]

    def _sample_single_sign_example(self, rng: Random) -> DialogueExample:
        """Sample one of the spec's single-sign prompts, or a random sign."""
        gloss = rng.choice(rng.choice(self._single_sign_prompts))
        gloss = self.sample_substitution(rng).get(gloss, gloss)
        prompt = [rng.choice(self._signs) if rng.random() < _RANDOM_SINGLE_SIGN_RATE else gloss]
        previous = self._sample_response(rng) if rng.random() > 2 * _FIRST_TURN_RATE else None
        return self._build_example(previous, prompt, self._fallback)

    def _sample_from_exchange(
        self, exchange: Exchange, previous: ResolvedResponse | None, rng: Random
    ) -> DialogueExample:
        (prompt_type,) = rng.choices([*_PROMPT_TYPE_WEIGHTS], [*_PROMPT_TYPE_WEIGHTS.values()])
        substitution = self.sample_substitution(rng)
        prompt = _sample_paraphrase(exchange, substitution, rng)
        response = self._fallback
        if prompt_type == "scripted":
            self._augment_prompt(prompt, rng)
            response = exchange.resolve_response(substitution)
        elif prompt_type == "negated" and NEGATIONS.isdisjoint(prompt):
            prompt.insert(rng.randint(0, len(prompt)), "NOT")
            if negated_exchange := self._negated_exchanges[exchange]:
                response = negated_exchange.resolve_response(substitution)
        elif prompt_type == "hard_negative":
            subject_index = prompt.index(min(prompt, key=self._get_frequency))
            prompt[subject_index] = self.sample_out_of_domain_gloss(rng)
        elif prompt_type == "unanswered" and self._fallback.exchange.paraphrases:
            prompt = _sample_paraphrase(self._fallback.exchange, substitution, rng)
            self._augment_prompt(prompt, rng)
        else:
            prompt = [] if prompt_type == "empty" else self.sample_random_glosses(rng)
        return self._build_example(previous, prompt, response)

    def _build_example(
        self, previous: ResolvedResponse | None, prompt: list[str], default: ResolvedResponse
    ) -> DialogueExample:
        """Use the spec's response if `prompt` matches one of its prompts, and `default` if not."""
        prompt_key = tuple(map(canonicalize_gloss, prompt))
        previous_name = previous.exchange.name if previous else None
        response = self.dialogue_spec.find_response(prompt_key, previous_name) or default
        return DialogueExample(previous, prompt, self.resolve_repeat(response, previous))

    def _sample_response(self, rng: Random) -> ResolvedResponse:
        if rng.random() < _FALLBACK_CONTEXT_RATE:
            return self._fallback
        exchange = rng.choice(self._non_repeat_exchanges)
        return exchange.resolve_response(self.sample_substitution(rng))

    def _sample_context(self, exchange: Exchange, rng: Random) -> ResolvedResponse | None:
        """Sample the response that precedes `exchange`, or None for a first turn."""
        if exchange.after:
            name = rng.choice(exchange.after)
            predecessor = self.dialogue_spec.exchanges.get(name, self._fallback.exchange)
            return predecessor.resolve_response(self.sample_substitution(rng))
        if not exchange.is_repeat and rng.random() < _FIRST_TURN_RATE:
            return None
        previous = self._sample_response(rng)
        # If a follow-up overrides some of its prompts, the response to the others is undefined.
        follow_ups = self._follow_ups.get(previous.exchange.name, [])
        is_ambiguous = any(self._prompt_keys[exchange] & self._prompt_keys[e] for e in follow_ups)
        return None if is_ambiguous else previous

    def _augment_prompt(self, prompt: list[str], rng: Random) -> None:
        """Edit `prompt` in place, mostly preserving its intent. Negations are never changed."""

        def insert_gloss(gloss: str) -> None:
            if gloss not in NEGATIONS:
                prompt.insert(rng.randint(0, len(prompt)), gloss)

        if len(prompt) > 2 and rng.random() < _DELETION_RATE:
            candidates = rng.sample(range(len(prompt)), 2)
            index = max(candidates, key=lambda index: self._get_frequency(prompt[index]))
            if prompt[index] not in NEGATIONS and self._get_frequency(prompt[index]) > 4:
                del prompt[index]
        index = rng.randrange(len(prompt))
        if rng.random() < _REORDER_RATE and prompt[index] not in NEGATIONS:
            insert_gloss(prompt.pop(index))
        if len(prompt) > 2 and rng.random() < _INSERTION_RATE:
            insert_gloss(rng.choice(self._signs))
        if self.dialogue_spec.fillers and rng.random() < _FILLER_RATE:
            insert_gloss(rng.choice(self.dialogue_spec.fillers))
        if prompt[0] in _PRONOUNS and rng.random() < _PRONOUN_COPY_RATE:
            prompt.append(prompt[0])
        if self.dialogue_spec.openers and rng.random() < _OPENER_RATE:
            prompt[:0] = flatten_glosses(rng.choice(self.dialogue_spec.openers))

    def _find_negated_exchange(self, exchange: Exchange) -> Exchange | None:
        """Find the exchange that the prompts of `exchange` most often match with NOT inserted."""
        spec, prompt_keys = self.dialogue_spec, self._prompt_keys[exchange]
        substitution = {name: members[0] for name, members in spec.placeholder_sets.items()}
        previous_name = exchange.after[0] if exchange.after else None
        match_counts: Counter[Exchange] = Counter()
        for key in sorted(prompt_keys):
            glosses = [canonicalize_gloss(substitution.get(gloss, gloss)) for gloss in key]
            for index in range(len(glosses) + 1):
                negated_key = (*glosses[:index], "NOT", *glosses[index:])
                if response := spec.find_response(negated_key, previous_name):
                    match_counts[response.exchange] += 1
        if not match_counts:
            return None
        negated_exchange = match_counts.most_common(1)[0][0]
        placeholders = substitution.keys() & compute_prompt_key(negated_exchange.reply)
        return negated_exchange if all(placeholders.issubset(key) for key in prompt_keys) else None


def _sample_paraphrase(exchange: Exchange, substitution: dict[str, str], rng: Random) -> list[str]:
    replacements = {placeholder: placeholder for placeholder in OPEN_PLACEHOLDERS} | substitution
    glosses = flatten_glosses(rng.choice(rng.choice(exchange.paraphrases)))
    return [replacements.get(canonicalize_gloss(gloss), gloss) for gloss in glosses]


def fill_open_placeholders(prompt: str, rng: Random) -> str:
    """Substitute a random fingerspelled word for {name}, and a random number for {number}."""
    letters = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(2, 7)))
    name, number = make_fingerspelled_gloss(letters), str(rng.randint(1, rng.choice([9, 100])))
    return substitute_placeholders(prompt, {NAME_PLACEHOLDER: name, NUMBER_PLACEHOLDER: number})
