"""Fills an exchange's reply template with signs from the turn and from memory."""

import re
from collections.abc import Sequence
from string import capwords
from typing import NamedTuple

from signavox.dialogue.script import (
    PLACEHOLDER_PATTERN,
    ReplyTemplate,
    ScriptedExchange,
    find_placeholders,
)
from signavox.dialogue.state import ReplyPlan, SlotValues
from signavox.dialogue.words import convert_gloss_to_word
from signavox.gloss.english.renderer import render_english
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sentence import NonManualMarker, Sentence, format_sentences, parse_glosses

_QUESTION_MARKERS = (NonManualMarker.YES_NO, NonManualMarker.WH)
_LAST_QUESTION_PATTERN = re.compile(r"(?:^|(?<=[.!?])\s+)[^.!?]*\?\s*$")
_SENTENCE_START_PATTERN = re.compile(r"(?:^|[.!?]\s+)$")


class FilledReply(NamedTuple):
    sentences: list[Sentence]
    english: str

    def drop_last_question(self) -> FilledReply:
        """Return the reply to a turn's first part, which the second part's reply follows."""
        if not any(span.kind in _QUESTION_MARKERS for span in self.sentences[-1].marks):
            return self
        return FilledReply(self.sentences[:-1], _LAST_QUESTION_PATTERN.sub("", self.english))


def select_template(
    exchange: ScriptedExchange, reply_count: int, values: SlotValues
) -> ReplyTemplate | None:
    """Return the next reply in rotation, or else the first one that `values` can fill."""
    templates = exchange.replies[reply_count % len(exchange.replies)], exchange.replies[0]
    for template in filter(None, (*templates, exchange.default)):
        if template.is_repeat or find_placeholders(template.reply) <= values.keys():
            return template
    return None


def fill_template(template: ReplyTemplate, values: SlotValues, lexicon: Lexicon) -> FilledReply:
    def format_english(match: re.Match[str]) -> str:
        name = match[1].lower()
        text = _format_value(
            values[name], name in ("name", "date") or name.endswith(("_name", "_place", "_town"))
        )
        starts_sentence = _SENTENCE_START_PATTERN.search(match.string[: match.start()])
        return text[:1].upper() + text[1:] if starts_sentence else text

    glosses = PLACEHOLDER_PATTERN.sub(
        lambda match: " ".join(values[match[1].lower()]), template.reply
    )
    sentences = parse_glosses(glosses)
    if template.english is None:
        return FilledReply(sentences, render_english(sentences, lexicon))
    return FilledReply(sentences, PLACEHOLDER_PATTERN.sub(format_english, template.english))


def join_replies(
    replies: Sequence[FilledReply], understood: bool = True, exchange_name: str | None = None
) -> ReplyPlan:
    return ReplyPlan(
        glosses=format_sentences(s for reply in replies for s in reply.sentences),
        english=" ".join(reply.english for reply in replies if reply.sentences),
        understood=understood,
        exchange_name=exchange_name,
    )


def _format_value(glosses: Sequence[str], is_name: bool) -> str:
    text = " ".join(convert_gloss_to_word(gloss.removeprefix("YEAR-")) for gloss in glosses)
    return capwords(text) if is_name else text
