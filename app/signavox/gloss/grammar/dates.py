"""Numeric dates, and ranges of numbers, times and dates."""

import calendar
import re

from signavox.gloss.grammar.numbers import make_number_token
from signavox.gloss.grammar.token import SpanMatch, Token, Tokens, get_texts, get_token, get_trigram
from signavox.gloss.grammar.word_classes import MONTHS, WEEKDAYS, Pos, make_word_set
from signavox.lexicon.glosses import make_fingerspelled_gloss

_MONTH_NAMES = sorted(MONTHS, key=lambda name: calendar.Month[name.upper()])
_SLASHED_DATE = re.compile(r"([0-9]{1,2})/([0-9]{1,2})(?:/([0-9]{4}|[0-9]{2}))?")
_ISO_DATE = re.compile(r"([12][0-9]{3}) - ([01][0-9]) - ([0-3][0-9])")
_DATE_CUES = WEEKDAYS | make_word_set(
    "on by until till due through thru since before after from starting starts effective expires "
    "ends date dated deadline closed between"
)
_FRACTION_DENOMINATORS = (2, 3, 4, 5, 8, 10, 16)
_RANGE_WORDS = ("-", "to", "and")
_DAY_PERIODS = ("morning", "afternoon", "night", "noon", "midnight")


def match_date(tokens: Tokens, start: int) -> SpanMatch:
    """Match 12/25, 12/25/2027 or 2027-12-25. The month is first unless it would exceed 12."""
    token = tokens[start]
    if iso_date := _ISO_DATE.fullmatch(" ".join(get_texts(tokens, start, start + 5))):
        return _build_date(int(iso_date[2]), int(iso_date[3]), iso_date[1], start + 5)
    if not (date := _SLASHED_DATE.fullmatch(token.text)):
        return None
    month, day, year = int(date[1]), int(date[2]), date[3]
    if not year and not _has_date_context(tokens, start, month, day):
        return None
    match = _build_date(*((day, month) if month > 12 else (month, day)), year, start + 1)
    if match and year and month <= 12:
        # A full date in figures, such as a birth date, is signed as three numbers.
        match[0][0] = make_number_token(str(month), str(month))
    if match and month != day and max(month, day) <= 12:
        match[0][0].warning = f"{token.text!r} is signed as a date with the month first."
    return match


def _has_date_context(tokens: Tokens, index: int, first: int, second: int) -> bool:
    """Distinguish a date from a fraction ("by 1/2 inch") or a score ("9/10")."""
    left, token, right = get_trigram(tokens, index)
    cue = get_token(tokens, index - 2) if left.text in (",", ":", "is") else left
    if left.text in _RANGE_WORDS and _SLASHED_DATE.fullmatch(get_token(tokens, index - 2).text):
        cue = get_token(tokens, index - 3)
    is_range = any(
        get_token(tokens, index + side).text in _RANGE_WORDS
        and _SLASHED_DATE.fullmatch(other := get_token(tokens, index + 2 * side).text)
        and int(other.split("/")[1]) not in _FRACTION_DENOMINATORS
        for side in (-1, 1)
    )
    can_be_fraction = first < second and second in _FRACTION_DENOMINATORS and token.text[0] != "0"
    if not can_be_fraction:
        return first <= 12 or cue.text in _DATE_CUES
    has_unit = right.text == "of" or Pos.NOUN in right.open_class_candidates
    return (cue.text in _DATE_CUES or is_range) and not has_unit


def _build_date(month: int, day: int, year: str | None, end: int) -> SpanMatch:
    if not (0 < month <= 12 and 0 < day <= 31):
        return None
    name = _MONTH_NAMES[month - 1]
    tokens = [Token(name, name.title(), Pos.NOUN), make_number_token(str(day), str(day))]
    return tokens + ([make_number_token("year", f"YEAR-{year}")] if year else []), end


def mark_ranges(tokens: Tokens) -> None:
    """Sign the separator of each range, which would otherwise read as a list or one number."""
    for index in range(len(tokens)):
        left, token, right = get_trigram(tokens, index)
        if (
            token.text not in ("to", "-", "through", "thru")
            or token.is_resolved != token.is_boundary
        ):
            continue
        if not all(map(_is_range_endpoint, (left, right))):
            continue
        is_time = any(t.text in ("o'clock", *_DAY_PERIODS) for t in (left, right))
        token.pos, token.glosses = Pos.PREPOSITION, None
        if is_time or token.text.startswith("thr"):
            token.set_substitutions("until")
        else:
            token.set_glosses(make_fingerspelled_gloss("to"))
        token.text = token.lemma = token.original_text = "to"


def _is_range_endpoint(token: Token) -> bool:
    return token.pos == Pos.NUMBER or token.text in (*WEEKDAYS, *MONTHS, *_DAY_PERIODS)
