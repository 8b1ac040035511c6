"""Classification of number tokens as money, ages, clock times, years and digit codes."""

import re

from signavox.gloss.grammar.dates import mark_ranges, match_date
from signavox.gloss.grammar.numbers import make_number_token, match_number
from signavox.gloss.grammar.token import (
    SpanMatch,
    Token,
    Tokens,
    get_text,
    get_texts,
    get_token,
    get_trigram,
    make_inserted_token,
    rewrite_spans,
)
from signavox.gloss.grammar.word_classes import MONTHS, Pos, make_word_set
from signavox.lexicon.glosses import is_number, make_fingerspelled_gloss

_DOLLAR_WORDS = make_word_set("dollar dollars buck bucks")
_TIME_LEFT_CUES = make_word_set("at by until till before after around")
_TIME_RIGHT_CUES = make_word_set(
    "in on at this every today tomorrow tonight yesterday sharp and but so then"
)
_YEAR_LEFT_CUES = MONTHS | make_word_set("in since year until till before after of from by")
_CODE_LEFT_CUES = make_word_set(
    "number room flight extension code pin zip phone call dial account suite apartment unit "
    "password passcode id order reference confirmation invoice ticket box text"
)
_MIN_PHONE_DIGITS = 7
_SERVICE_NUMBER = re.compile("[2-9]11|112|988|999|000")


def parse_quantities(tokens: Tokens) -> list[Token]:
    for match_span in (match_date, match_number, _match_quantity):
        tokens = rewrite_spans(tokens, match_span)
    mark_ranges(tokens)
    return list(tokens)


def is_point_in_time(token: Token) -> bool:
    return bool(re.match("YEAR-|[0-9]+:", _get_numeral([token], 0)))


def _get_numeral(tokens: Tokens, index: int) -> str:
    token = get_token(tokens, index)
    return " ".join(token.glosses or ()) if token.pos == Pos.NUMBER else ""


def _get_integer(tokens: Tokens, index: int) -> int:
    """Return the value at `index` if it is an integer of at most four digits, else -1."""
    numeral = _get_numeral(tokens, index)
    return int(numeral) if re.fullmatch("[0-9]{1,4}", numeral) else -1


def _is_content_word(tokens: Tokens, index: int) -> bool:
    token = get_token(tokens, index)
    return not (token.is_boundary or token.closed_class)


def _is_plural_noun(tokens: Tokens, index: int) -> bool:
    return _is_content_word(tokens, index) and tokens[index].text.endswith("s")


def _match_quantity(tokens: Tokens, index: int) -> SpanMatch:
    if tokens[index].pos != Pos.NUMBER and tokens[index].text not in ("half", "quarter"):
        return None
    return (
        _match_money(tokens, index)
        or _match_age(tokens, index)
        or _match_relative_time(tokens, index)
        or _match_year(tokens, index)
        or _match_service_number(tokens, index)
        or _match_digit_code(tokens, index)
        or _match_clock_time(tokens, index)
    )


def _match_money(tokens: Tokens, index: int) -> SpanMatch:
    amount, end = _get_numeral(tokens, index), index + 2
    if not is_number(amount) or get_text(tokens, index + 1) not in _DOLLAR_WORDS:
        return None
    cents_index = end + (get_text(tokens, end) == "and")
    cents = _get_integer(tokens, cents_index)
    if 0 < cents < 100 and get_text(tokens, cents_index + 1)[:4] == "cent" and "." not in amount:
        amount, end = f"{amount}.{cents:02}", cents_index + 2
    return [make_number_token("$", f"${amount}")], end


def _match_age(tokens: Tokens, index: int) -> SpanMatch:
    if (years := _get_integer(tokens, index)) < 0:
        return None
    if get_texts(tokens, index + 1, index + 3) in (["years", "old"], ["year", "old"]):
        return [make_number_token("age", f"AGE-{years}")], index + 3
    cue = get_token(tokens, index - 1 - (get_text(tokens, index - 1) == "of"))
    if cue.text in ("age", "aged") and not _is_content_word(tokens, index + 1):
        cue.omit_sign()
        return [make_number_token("age", f"AGE-{years}")], index + 1
    return None


def _match_relative_time(tokens: Tokens, index: int) -> SpanMatch:
    """Match minutes relative to an hour, as in "half past two" and "ten minutes to six"."""
    left, token, right = get_trigram(tokens, index)
    has_unit = right.text == "minutes"
    end = index + 3 + has_unit
    minutes = {"half": 30, "quarter": 15}.get(token.text) or _get_integer(tokens, index)
    preposition, hour = get_text(tokens, end - 2), _get_integer(tokens, end - 1)
    is_final = not _is_content_word(tokens, end) or get_text(tokens, end) in ("pm", "o'clock")
    if not (0 < minutes < 60 and 0 < hour <= 12 and (is_final or preposition == "past")):
        return None
    # "Five to ten" is a range and "won ten to six" a score, but "at ten to six" is a time.
    has_cue = left.text in ("at", "'s") and minutes > hour and minutes % 5 == 0
    is_time = has_unit or token.text == "quarter" or has_cue
    if preposition == "to" and is_time:
        return _build_time_tokens(tokens, f"{hour - 1 or 12}:{60 - minutes:02}", end)
    is_time |= left.text in ("at", "'s", "is")
    if preposition == "past" or (preposition == "after" and is_time):
        return _build_time_tokens(tokens, f"{hour}:{minutes:02}", end)
    return None


def _match_clock_time(tokens: Tokens, index: int) -> SpanMatch:
    if re.fullmatch("[0-9]+:[0-9]+", numeral := _get_numeral(tokens, index)):
        return _build_time_tokens(tokens, numeral, index + 1)
    hour, minutes, end = _get_integer(tokens, index), 0, index + 1
    if 10 <= _get_integer(tokens, end) < 60:
        minutes, end = _get_integer(tokens, end), end + 1
    left, right = get_token(tokens, index - 1), get_token(tokens, end)
    has_cue = left.text == "at" or (minutes and left.text in _TIME_LEFT_CUES)
    is_final = right.is_boundary or right.text in _TIME_RIGHT_CUES
    # The start of "9 to 5 pm".
    if right.text in ("to", "-", "and", "until") and get_text(tokens, end + 2) in ("am", "pm"):
        has_cue = is_final = left.text not in MONTHS | _CODE_LEFT_CUES
    if 0 < hour <= 12 and (right.text in ("am", "pm", "o'clock") or (has_cue and is_final)):
        return _build_time_tokens(tokens, f"{hour}:{minutes:02}", end)
    return None


def _build_time_tokens(tokens: Tokens, time: str, end: int) -> SpanMatch:
    """Replace a.m. or p.m. at `end`, which ASL lacks, with the period of the day."""
    end += get_text(tokens, end) == "o'clock"
    meridiem, hour = get_text(tokens, end), int(time.partition(":")[0])
    if meridiem not in ("am", "pm"):
        return [make_number_token("o'clock", time)], end
    if meridiem == "am":
        period = "midnight" if hour == 12 else "morning"
    else:
        period = "afternoon" if hour % 12 < 6 else "night"
    period_token = make_inserted_token(period)
    period_token.original_text = meridiem
    return [make_number_token("o'clock", time), period_token], end + 1


def _match_year(tokens: Tokens, index: int) -> SpanMatch:
    year, end = _get_integer(tokens, index), index + 1
    if tokens[index].text in ("nineteen", "twenty") and 10 <= _get_integer(tokens, end) < 100:
        return [make_number_token("year", f"YEAR-{year}{_get_integer(tokens, end)}")], end + 1
    if not 1000 < year < 2100 or "," in tokens[index].text:
        return None
    left_word = get_text(tokens, index - 1)
    in_date = not MONTHS.isdisjoint(get_texts(tokens, index - 4, index))
    in_range = left_word in ("to", "-", "and") and 1000 < _get_integer(tokens, index - 2) < 2100
    has_cue = in_date or in_range or left_word in _YEAR_LEFT_CUES
    # "Of 1500" is more likely an amount, and "in 1500 days" is a count.
    is_plausible = left_word == "in" or year % 100 or year == 2000
    if has_cue and is_plausible and not _is_plural_noun(tokens, end):
        return [make_number_token("year", f"YEAR-{year}")], end
    return None


def _match_service_number(tokens: Tokens, index: int) -> SpanMatch:
    """Match an emergency or service number (911, 9-1-1), which has one gloss per digit."""
    digits, end = "", index
    while len(digits) < 3 and _get_numeral(tokens, end).isdigit():
        digits, end = digits + _get_numeral(tokens, end), end + 1
        end += get_text(tokens, end) == "-" and _get_numeral(tokens, end + 1).isdigit()
    left, right = get_token(tokens, index - 1), get_token(tokens, end)
    has_cue = left.text.startswith(("call", "dial", "phon", "text"))
    is_isolated = digits == "911" and not left.text and not _is_content_word(tokens, end)
    is_prefix = right.pos == Pos.NUMBER or right.text.endswith("s")
    if _SERVICE_NUMBER.fullmatch(digits) and (has_cue or is_isolated) and not is_prefix:
        return [make_number_token("code", *digits)], end
    return None


def _match_digit_code(tokens: Tokens, index: int) -> SpanMatch:
    """Match a phone number, room number or other identifier, which is fingerspelled."""
    groups: list[str] = []
    end = index
    while _get_numeral(tokens, end).isdigit() and "," not in tokens[end].text and len(groups) < 16:
        groups.append(_get_numeral(tokens, end))
        end += 1
        end += get_text(tokens, end) in ("-", ")") and _get_numeral(tokens, end + 1).isdigit()
    end -= get_token(tokens, end - 1).is_boundary
    digits = "".join(groups)
    is_round = all(group.endswith("00") for group in groups)
    is_year_range = len(groups) == 2 and all(re.fullmatch("(19|20)..", group) for group in groups)
    is_list = len(groups) > 1 and max(map(len, groups)) == 2
    cue_index = index - 1 - (get_text(tokens, index - 1) in ("is", "'s", ":"))
    has_cue = get_text(tokens, cue_index) in _CODE_LEFT_CUES and len(digits) > 2
    is_phone = len(digits) >= _MIN_PHONE_DIGITS and not (is_round or is_year_range or is_list)
    if (has_cue and not _is_plural_noun(tokens, end)) or (
        is_phone and (len(groups) > 1 or not _is_plural_noun(tokens, end))
    ):
        return [make_number_token("code", make_fingerspelled_gloss(digits))], end
    return None
