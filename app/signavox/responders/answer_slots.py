"""Captures a turn's names, numbers and dates by their form, with no trained tagger."""

from collections.abc import Sequence, Set
from itertools import groupby

from signavox.dialogue.state import SlotValues
from signavox.dialogue.words import convert_gloss_to_word
from signavox.gloss.grammar.word_classes import MONTHS
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.lexicon.numerals import is_numeral
from signavox.responders.answer_files import Answer

_MONTH_WORDS = {*MONTHS, *(month[:3] for month in MONTHS), "sept"}


def capture_slots(answer: Answer, glosses: Sequence[str], question_words: Set[str]) -> SlotValues:
    """Return the first value of each kind. A spelled word of the questions is not a name."""
    words = list(map(convert_gloss_to_word, glosses))
    is_number = [is_numeral(extract_fingerspelled_word(gloss) or gloss) for gloss in glosses]

    def classify_gloss(index: int) -> str | None:
        # APRIL and MAY are names unless a number is beside them.
        is_month = words[index] in _MONTH_WORDS and any(is_number[max(index - 1, 0) : index + 2])
        if is_number[index] or is_month:
            return "number"
        is_spelled = extract_fingerspelled_word(glosses[index]) is not None
        return "name" if is_spelled and words[index] not in question_words else None

    values: SlotValues = {}
    placeholders = "".join(t.english or t.reply for t in answer.exchange.replies).lower()
    takes_date = "date" in answer.exchange.slots or "{date}" in placeholders
    for kind, group in groupby(range(len(glosses)), classify_gloss):
        run = tuple(glosses[index] for index in group)
        if kind == "number" and takes_date and (len(run) > 1 or len(run[0]) > 4):
            values.setdefault("date", run)
        elif kind:
            values.setdefault(kind, run)
    if name := values.get("name"):
        values["thing"] = name
    for set_name, members in answer.sets.items():
        member_words = set(map(convert_gloss_to_word, members))
        if gloss := next(
            (g for g, word in zip(glosses, words, strict=True) if word in member_words), None
        ):
            values[set_name] = (gloss,)
    return values
