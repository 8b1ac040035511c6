"""English prompts with marked slots, as in "My name is {name:Ana}.", and their glosses."""

import re
from typing import NamedTuple

from signavox.dialogue.script import SLOT_KINDS
from signavox.errors import SignavoxError
from signavox.lexicon.sentence import format_sentences
from signavox.translate import Translator

_SLOT_PATTERN = re.compile(r"\{(\w+):([^{}]+)\}")

# For each gloss of a prompt, the kind of slot that it is in, or None.
type SlotTags = tuple[str | None, ...]


class GlossedPrompt(NamedTuple):
    text: str  # glosses, in the inline format
    tags: SlotTags


def strip_slot_markup(english: str) -> str:
    return _SLOT_PATTERN.sub(r"\2", english)


def find_slot_kinds(english: str) -> set[str]:
    return {kind for kind, _ in _SLOT_PATTERN.findall(english)}


def gloss_marked_prompt(english: str, translator: Translator) -> GlossedPrompt:
    slots, removed_count = [], 0
    for match in _SLOT_PATTERN.finditer(english):
        kind, value = match.groups()
        if kind not in SLOT_KINDS:
            message = f"{match[0]} has the slot kind {kind!r}, expected {', '.join(SLOT_KINDS)}."
            raise SignavoxError("invalid_file", message)
        start = match.start() - removed_count
        slots.append((kind, start, start + len(value)))
        removed_count += len(match[0]) - len(value)
    result = translator.gloss_text(strip_slot_markup(english), llm_results={})
    tags = tuple(
        next(
            (kind for kind, start, end in slots if span and span[0] < end and start < span[1]), None
        )
        for span in result.text_spans
    )
    return GlossedPrompt(format_sentences(result.sentences), tags)
