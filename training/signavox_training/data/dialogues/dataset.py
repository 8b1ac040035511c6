"""Training conversations for the autoregressive model, composed on demand from a `DialogueSpec`."""

from functools import lru_cache
from random import Random

import numpy as np

from signavox.compose.composer import Composition
from signavox.dialogue.patterns import flatten_glosses
from signavox.dialogue.spec import DialogueSpec
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.lexicon.sentence import parse_glosses
from signavox.models.sequence import ContextWindow, Role, Turn, split_into_blocks
from signavox.motion.clip import Clip
from signavox.motion.frame import Frames
from signavox.translate import Translator
from signavox_training.data.augmentation import augment_clip, generate_non_sign_clip
from signavox_training.data.dialogues.sampler import DialogueSampler, fill_open_placeholders
from signavox_training.data.labels import (
    LabeledConversation,
    LabeledPrompt,
    label_prompt,
    label_response,
)

_NUMBER_GLOSSES = [str(number) for number in range(101)]
# Session history can contain client-supplied and interrupted responses, so the context does too.
_CLIENT_RESPONSE_PROBABILITY, _TRUNCATION_PROBABILITY = 0.1, 0.08
_VARIANT_PROBABILITY = 0.3
# Recognizing a thousand signs needs more training data than learning the responses does.
_RECOGNITION_BATCH_FRACTION = 0.4
# On average one batch in this many has a few turns with long idle padding, up to a minute each.
_LONG_BATCH_INTERVAL, _LONG_IDLE_FRAMES = 25, 700


class SyntheticCorpus:
    def __init__(self, dialogue_spec: DialogueSpec, translator: Translator) -> None:
        self.dialogue_spec, self._composer = dialogue_spec, translator.composer
        entries = translator.lexicon.entries
        self._signs = [gloss for gloss in entries if not extract_fingerspelled_word(gloss)]
        self._sampler = DialogueSampler(dialogue_spec, self._signs)
        self._compose_cached = lru_cache(1024)(self.compose_glosses)
        texts = [response.gloss_text for response in dialogue_spec.expand_responses()]
        self.glosses = ["", *sorted({gloss for text in texts for gloss in flatten_glosses(text)})]
        self.recognition_labels = ["", *sorted({*entries, *_NUMBER_GLOSSES})]
        self._recognition_ids = {name: index for index, name in enumerate(self.recognition_labels)}
        gloss_ids = {gloss: index for index, gloss in enumerate(self.glosses)}
        self._responses = {
            text: label_response(self.compose_glosses(text), gloss_ids) for text in texts
        }

    def compose_glosses(self, gloss_text: str) -> Composition:
        return self._composer.compose_sentences(parse_glosses(gloss_text))

    def collect_normalization_frames(self) -> Frames:
        """Return every response and sign, also mirrored, for the input normalization statistics."""
        clips = [self.compose_glosses(text).clip for text in (*self._responses, *self._signs)]
        return np.concatenate([c.frames for clip in clips for c in (clip, clip.mirror_sides())])

    def sample_conversations(
        self, exchange_count: int, rng: np.random.Generator, window: ContextWindow
    ) -> list[LabeledConversation]:
        """Sample about `exchange_count` exchanges. Equal-length conversations limit padding."""
        if rng.integers(_LONG_BATCH_INTERVAL) == 0:
            count = max(exchange_count // 6, 1)
            return [self._sample_conversation(1, rng, _LONG_IDLE_FRAMES) for _ in range(count)]
        if window.context_turns > 1 and rng.random() < _RECOGNITION_BATCH_FRACTION:
            count = max(exchange_count // 2, 1)
            return [self._sample_recognition_turns(window, rng) for _ in range(count)]
        length = int(rng.integers((window.context_turns + 1) // 2)) + 1
        count = max(exchange_count // length, 1)
        return [self._sample_conversation(length, rng) for _ in range(count)]

    def _sample_recognition_turns(
        self, window: ContextWindow, rng: np.random.Generator
    ) -> LabeledConversation:
        """Sample user turns of random signs, followed by one exchange."""
        gloss_rng = _derive_python_rng(rng)
        prompts = [
            self._build_prompt(self._sampler.sample_random_glosses(gloss_rng), rng)
            for _ in range(window.context_turns - 2)
        ]
        return [*prompts, *self._sample_conversation(1, rng)]

    def _sample_conversation(
        self, exchange_count: int, rng: np.random.Generator, max_idle_frames: int = 20
    ) -> LabeledConversation:
        turns: LabeledConversation = []
        gloss_rng, previous_response = _derive_python_rng(rng), None
        for remaining_count in reversed(range(exchange_count)):
            example = self._sampler.sample_next_example(previous_response, gloss_rng)
            prompt = self._build_prompt(example.prompt, rng, max_idle_frames)
            response = self._responses[example.response.gloss_text]
            selector, previous_response = rng.random() if remaining_count else 1, None
            if selector < _CLIENT_RESPONSE_PROBABILITY:
                blocks = split_into_blocks(self._compose_random_clip(gloss_rng).frames)
                # A client may also respond twice, send the first turn, or not respond at all.
                pair: LabeledConversation = [prompt, Turn(Role.ASSISTANT, blocks)]
                turns += [pair, pair[:1], pair[1:], pair[::-1]][rng.integers(4)]
            elif selector < _CLIENT_RESPONSE_PROBABILITY + _TRUNCATION_PROBABILITY:
                blocks = response.turn.blocks[: rng.integers(len(response.turn.blocks)) + 1]
                turns += [prompt, Turn(Role.ASSISTANT, blocks, response.turn.sentence_ends)]
            else:
                turns += [prompt, response]
                previous_response = example.response
        return turns

    def _build_prompt(
        self, glosses: list[str], rng: np.random.Generator, max_idle_frames: int = 20
    ) -> LabeledPrompt:
        gloss_rng = _derive_python_rng(rng)
        if glosses:
            text = " ".join(self._sample_variant(gloss, gloss_rng) for gloss in glosses)
            clip = self._compose_cached(fill_open_placeholders(text, gloss_rng)).clip
        else:
            arm_clip = self._compose_random_clip(gloss_rng)
            clip = generate_non_sign_clip(arm_clip, self._compose_random_clip(gloss_rng), rng)
        return label_prompt(clip, augment_clip(clip, rng, max_idle_frames), self._recognition_ids)

    def _compose_random_clip(self, rng: Random) -> Clip:
        text = " ".join(self._sampler.sample_random_glosses(rng))
        return self.compose_glosses(fill_open_placeholders(text, rng)).clip

    def _sample_variant(self, gloss: str, rng: Random) -> str:
        variant = f"{gloss}_2"
        has_variant = variant in self._composer.lexicon
        return variant if has_variant and rng.random() < _VARIANT_PROBABILITY else gloss


def _derive_python_rng(rng: np.random.Generator) -> Random:
    return Random(int(rng.integers(2**63)))
