"""Variants of a spec's prompts for the planning pass: filled, augmented, and altered in meaning."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from random import Random
from typing import NamedTuple

from signavox.dialogue.patterns import NAME_PLACEHOLDER, NUMBER_PLACEHOLDER, flatten_glosses
from signavox.dialogue.slot_markup import SlotTags
from signavox.dialogue.spec import DialogueSpec, Exchange
from signavox.dialogue.words import TurnSign, build_turn_signs
from signavox.lexicon.glosses import QUESTION_WORDS, is_negative_gloss, make_fingerspelled_gloss
from signavox.lexicon.sentence import parse_glosses
from signavox.models.sequence import Hypothesis

# Probabilities of each augmentation. Few trackers detect a question's marker.
_MARKER_DROP_RATE, _PRONOUN_DROP_RATE, _DELETION_RATE, _REORDER_RATE = 0.6, 0.2, 0.2, 0.25
_FILLER_RATE, _OPENER_RATE, _PRONOUN_COPY_RATE, _SLOT_SWAP_RATE = 0.12, 0.08, 0.05, 0.85
_QUESTION_FRONT_RATE = 0.2
# An exchange in which this fraction of the prompts is negated can answer a negated prompt.
_MIN_NEGATIVE_FRACTION = 0.15
_OTHER_PERSONS = {"IX-1p": "IX-2p", "IX-2p": "IX-1p", "POSS-1p": "POSS-2p", "POSS-2p": "POSS-1p"}

type _TaggedSigns = list[tuple[TurnSign, str | None]]


class Alteration(Enum):
    """How a variant's meaning differs from its exchange's, which then must not answer it."""

    NONE = auto()
    NEGATED = auto()
    OTHER_SUBJECT = auto()
    OTHER_PERSON = auto()


class PromptVariant(NamedTuple):
    signs: tuple[TurnSign, ...]
    tags: SlotTags
    alteration: Alteration = Alteration.NONE


def _make_sign(gloss: str, is_question: bool = False) -> TurnSign:
    return TurnSign((Hypothesis(gloss, 1.0),), is_question)


class VariantGenerator:
    def __init__(self, spec: DialogueSpec, lexicon_glosses: Sequence[str]) -> None:
        self._spec, self._lexicon_glosses = spec, lexicon_glosses
        self._slot_values: defaultdict[str, list[tuple[str, ...]]] = defaultdict(list)
        self._exchange_counts: Counter[str] = Counter()
        self.negative_exchanges: set[Exchange] = set()
        for exchange in spec.exchanges.values():
            prompts = [flatten_glosses(expansions[0]) for expansions in exchange.paraphrases]
            self._exchange_counts.update(set().union(*prompts))
            negative_count = sum(any(map(is_negative_gloss, prompt)) for prompt in prompts)
            if negative_count > _MIN_NEGATIVE_FRACTION * len(prompts):
                self.negative_exchanges.add(exchange)
            for text, tags in exchange.slot_tags.items():
                for kind in sorted(set(filter(None, tags))):
                    pairs = zip(flatten_glosses(text), tags, strict=True)
                    self._slot_values[kind].append(tuple(g for g, tag in pairs if tag == kind))
        known = {*self._exchange_counts, *(g for s in spec.placeholder_sets.values() for g in s)}
        self._unused_glosses = [g for g in lexicon_glosses if g not in known] or lexicon_glosses

    def sample_variant(
        self, exchange: Exchange, text: str, rng: Random, augment: bool
    ) -> PromptVariant:
        signs = list(self._fill_prompt(exchange, text, rng, augment))
        if augment:
            self._augment_signs(signs, rng)
        if rng.random() < _MARKER_DROP_RATE:
            signs = [(sign._replace(is_question=False), tag) for sign, tag in signs]
        return _build_variant(signs)

    def sample_altered_variant(
        self, exchange: Exchange, text: str, rng: Random
    ) -> PromptVariant | None:
        """Change the prompt's person, polarity or rarest sign, unless that may keep its meaning."""
        signs = list(self._fill_prompt(exchange, text, rng, swaps_slots=False))
        glosses = [sign.gloss for sign, _ in signs]
        if rng.random() < 0.5 and not exchange.after and glosses[0] in _OTHER_PERSONS:
            swapped = [
                (s.replace_gloss(_OTHER_PERSONS.get(s.gloss, s.gloss)), tag) for s, tag in signs
            ]
            return _build_variant(swapped, Alteration.OTHER_PERSON)
        if rng.random() < 0.6:
            if exchange in self.negative_exchanges or any(map(is_negative_gloss, glosses)):
                return None
            index = glosses.index("IX-1p") + 1 if "IX-1p" in glosses else rng.randint(0, len(signs))
            signs.insert(index, (_make_sign("NOT"), None))
            return _build_variant(signs, Alteration.NEGATED)
        # In a longer prompt, the other signs still decide the reply.
        if len(signs) > 4 or any(tag for _, tag in signs):
            return None
        index = glosses.index(min(glosses, key=self._exchange_counts.__getitem__))
        signs[index] = signs[index][0].replace_gloss(rng.choice(self._unused_glosses)), None
        return _build_variant(signs, Alteration.OTHER_SUBJECT)

    def sample_random_variant(self, rng: Random) -> PromptVariant:
        glosses = rng.choices(self._lexicon_glosses, k=rng.choice([1, 1, 2, 3, 4, 6, 9]))
        return _build_variant([(_make_sign(gloss), None) for gloss in glosses])

    def sample_slot_value(self, kind: str, rng: Random) -> tuple[str, ...]:
        if (values := self._slot_values[kind]) and rng.random() < 0.7:
            return rng.choice(values)
        if kind == "number":
            return (str(rng.randint(1, rng.choice([9, 100, 9999]))),)
        if kind == "thing" and rng.random() < 0.7:
            return (rng.choice(self._unused_glosses),)
        letters = rng.choices(string.ascii_uppercase, k=rng.randint(3, 7))
        return (make_fingerspelled_gloss("".join(letters)),)

    def _fill_prompt(
        self, exchange: Exchange, text: str, rng: Random, swaps_slots: bool
    ) -> Iterator[tuple[TurnSign, str | None]]:
        signs = [sign for sentence in parse_glosses(text) for sign in build_turn_signs(sentence)]
        tags = exchange.slot_tags.get(text, ())
        # A headshake's NOT has no tag, and shifts the others.
        tags = tags if len(tags) == len(signs) else (None,) * len(signs)
        swapped_kinds, is_swapped = set(), swaps_slots and rng.random() < _SLOT_SWAP_RATE
        for sign, tag in zip(signs, tags, strict=True):
            placeholder = sign.gloss.lower()
            if members := self._spec.placeholder_sets.get(placeholder):
                yield sign.replace_gloss(rng.choice(members)), tag
            elif placeholder in (NAME_PLACEHOLDER, NUMBER_PLACEHOLDER):
                kind = placeholder.strip("{}")
                yield from (
                    (sign.replace_gloss(g), kind) for g in self.sample_slot_value(kind, rng)
                )
            elif not (tag and is_swapped):
                yield sign, tag
            elif tag not in swapped_kinds:
                swapped_kinds.add(tag)
                yield from ((sign.replace_gloss(g), tag) for g in self.sample_slot_value(tag, rng))

    def _augment_signs(self, signs: _TaggedSigns, rng: Random) -> None:
        """Edit `signs` in place, mostly preserving the meaning. Negations and slots are kept."""

        def pick_index() -> int | None:
            indices = [
                i for i, (s, tag) in enumerate(signs) if not (tag or is_negative_gloss(s.gloss))
            ]
            return rng.choice(indices) if indices and len(signs) > 2 else None

        def insert_sign(item: tuple[TurnSign, str | None]) -> None:
            tags = [None, *(tag for _, tag in signs), None]
            gaps = [i for i in range(len(signs) + 1) if not (tags[i] and tags[i + 1])]
            signs.insert(rng.choice(gaps), item)

        if len(signs) > 2 and signs[0][0].gloss == "IX-1p" and rng.random() < _PRONOUN_DROP_RATE:
            del signs[0]
        if signs[-1][0].gloss in QUESTION_WORDS and rng.random() < _QUESTION_FRONT_RATE:
            signs.insert(0, signs.pop())
        index = pick_index()
        is_common = index is not None and self._exchange_counts[signs[index][0].gloss] > 4
        if index is not None and is_common and len(signs) > 3 and rng.random() < _DELETION_RATE:
            del signs[index]
        if (index := pick_index()) is not None and rng.random() < _REORDER_RATE:
            insert_sign(signs.pop(index))
        if self._spec.fillers and rng.random() < _FILLER_RATE:
            insert_sign((_make_sign(rng.choice(self._spec.fillers)), None))
        if signs[0][0].gloss.startswith("IX-") and rng.random() < _PRONOUN_COPY_RATE:
            signs.append(signs[0])
        if self._spec.openers and rng.random() < _OPENER_RATE:
            signs[:0] = [
                (_make_sign(g), None) for g in flatten_glosses(rng.choice(self._spec.openers))
            ]


def _build_variant(signs: _TaggedSigns, alteration: Alteration = Alteration.NONE) -> PromptVariant:
    return PromptVariant(tuple(s for s, _ in signs), tuple(tag for _, tag in signs), alteration)
