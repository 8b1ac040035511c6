"""Finds the signs of a turn that a reply copies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signavox.dialogue.script import SLOT_KINDS, DialogueScript, ScriptedExchange, find_placeholders
from signavox.dialogue.words import TurnSign, convert_gloss_to_word, is_pronoun
from signavox.lexicon.glosses import extract_fingerspelled_word, is_negative_gloss
from signavox.lexicon.numerals import is_numeral

_MAX_SLOT_SIGNS, _MAX_GLOSS_CHARACTERS = 4, 24


def find_slots(
    exchange: ScriptedExchange,
    script: DialogueScript,
    signs: Sequence[TurnSign],
    probabilities: NDArray[np.float32],
) -> dict[str, slice]:
    """Return the span of `signs` for each of the exchange's slots and sets that it has.

    `probabilities` [signs, len(SLOT_KINDS)] are the decoder's tags.
    """
    spans = {}
    for kind in exchange.slots:
        is_allowed = [_can_fill_slot(kind, sign.gloss) for sign in signs]
        if span := _find_best_span(probabilities[:, SLOT_KINDS.index(kind)] * is_allowed):
            spans[kind] = span
    placeholders = set().union(*(find_placeholders(t.reply) for t in exchange.replies))
    words = [convert_gloss_to_word(sign.gloss) for sign in signs]
    for name in placeholders & script.sets.keys():
        members = set(map(convert_gloss_to_word, script.sets[name]))
        if (
            index := next((i for i, word in enumerate(words) if word in members), None)
        ) is not None:
            spans[name] = slice(index, index + 1)
    return spans


def _can_fill_slot(kind: str, gloss: str) -> bool:
    if kind == "number":
        return (
            is_numeral(extract_fingerspelled_word(gloss) or gloss)
            and len(gloss) <= _MAX_GLOSS_CHARACTERS
        )
    return (
        not (is_pronoun(gloss) or is_negative_gloss(gloss)) and len(gloss) <= _MAX_GLOSS_CHARACTERS
    )


def _find_best_span(probabilities: NDArray[np.float32]) -> slice | None:
    """Return the run of tagged signs around the most probable one, unless it is too long."""
    is_tagged = np.r_[False, probabilities > 0.5, False]
    peak = int(probabilities.argmax()) + 1
    if not is_tagged[peak]:
        return None
    start, end = peak - int(is_tagged[peak::-1].argmin()), peak + int(is_tagged[peak:].argmin()) - 1
    return slice(start, end) if end - start <= _MAX_SLOT_SIGNS else None
