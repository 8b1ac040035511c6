"""Abbreviations: their expansions, and whether a period after one ends the sentence."""

import re

from signavox.gloss.grammar.word_classes import MONTHS, TITLES, WEEKDAYS, make_word_set

_CALENDAR_EXPANSIONS = {name[:3]: name for name in WEEKDAYS | MONTHS - {"may"}} | {
    "tues": "tuesday", "thur": "thursday", "thurs": "thursday", "sept": "september",
}  # fmt: skip
EXPANSIONS = {
    "acct": "account", "amt": "amount", "approx": "approximately", "appt": "appointment",
    "apt": "apartment", "attn": "attention", "ave": "avenue", "bldg": "building",
    "blvd": "boulevard", "dept": "department", "e.g": "for example", "ext": "extension",
    "govt": "government", "hr": "hour", "hrs": "hours", "hwy": "highway", "i.e": "meaning",
    "incl": "including", "max": "maximum", "min": "minutes", "mins": "minutes", "pls": "please",
    "plz": "please", "prn": "as needed", "qty": "quantity", "rd": "road", "rm": "room",
    "ste": "suite", "tbsp": "tablespoon", "tel": "phone", "tmrw": "tomorrow", "thx": "thanks",
    "tsp": "teaspoon", "vs": "versus", "wk": "week", "wks": "weeks", "yr": "year", "yrs": "years",
}  # fmt: skip
_UNEXPANDED = TITLES | make_word_set("st mt jr sr inc ltd corp etc oz lb lbs ft mg ml sq")
# These precede their head, so their period never ends a sentence.
_PREFIXES = TITLES | make_word_set("st mt vs e.g i.e approx apt bldg ext rm ste attn incl")
_STREET_TYPES = {"st": "street", "dr": "drive"}
_TIME_MODIFIERS = WEEKDAYS | MONTHS | make_word_set("eastern central mountain pacific")

_NAMES = "|".join(map(re.escape, sorted(EXPANSIONS.keys() | _UNEXPANDED)))
_CALENDAR_NAMES = "|".join(name.title() for name in _CALENDAR_EXPANSIONS)
# `period` is absent at the end of the text, where it is also the sentence's terminator.
ABBREVIATION_PATTERN = rf"""
    (?<![\w'.])(?P<abbreviation>{_NAMES}|(?-i:{_CALENDAR_NAMES}))(?![\w'])(?P<period>\ ?\.(?!$))?
"""
_STREET_NAME = re.compile(r"\w (?:[A-Z][a-z]+|[0-9]+(?:st|nd|rd|th)) $")
_NEXT_WORD = re.compile(r"\s+([A-Z][a-z]*)\b")
_CONTEXT_CHARACTERS = 24


def _get_left_text(match: re.Match[str]) -> str:
    return match.string[max(match.start() - _CONTEXT_CHARACTERS, 0) : match.start()]


def _is_street_type(match: re.Match[str]) -> bool:
    """Match "Oak St.", but not "St. Mary" or "on Monday Dr. Lee"."""
    name = _STREET_NAME.search(_get_left_text(match))
    is_street = name is not None and name[0].split()[1].lower() not in _TIME_MODIFIERS
    return is_street and match["abbreviation"].lower() in _STREET_TYPES


def is_sentence_final(match: re.Match[str]) -> bool:
    """Test whether the period that ends `match`, an abbreviation or "p.m.", ends a sentence."""
    next_word = _NEXT_WORD.match(match.string, match.end())
    if not next_word or next_word[1].lower() in _TIME_MODIFIERS:
        return False
    return (match["abbreviation"] or "").lower() not in _PREFIXES or _is_street_type(match)


def expand_abbreviation(match: re.Match[str]) -> str:
    """Return the replacement for a match of `ABBREVIATION_PATTERN`, without its period."""
    text, left_text = match["abbreviation"], _get_left_text(match)
    word, right_text = text.lower(), match.string[match.end() : match.end() + _CONTEXT_CHARACTERS]
    expansion = EXPANSIONS.get(word, text)
    follows_number = bool(re.search("[0-9][ -]?$", left_text))
    if _is_street_type(match):
        expansion = _STREET_TYPES[word]
    elif word in _CALENDAR_EXPANSIONS:
        # "Jan", "Sun" and "Sat" are also a name and words.
        has_date = re.match(rf",? ?[0-9]| ?(?:[-/&,]|to|and) ?(?:{_CALENDAR_NAMES})\b", right_text)
        has_cue = re.search(
            rf"(?:\b(?:on|until|every|closed|open)|(?:{_CALENDAR_NAMES})\.? ?(?:[-/&,]|to|and)) ?$",
            left_text,
        )
        if has_date or has_cue or follows_number or match["period"]:
            expansion = _CALENDAR_EXPANSIONS[word].title()
    elif word in ("min", "max", "hr", "apt") and not follows_number:
        is_quantity = re.match(r":? ?[#$]?[0-9]", right_text) and word != "hr"
        expansion = expansion.replace("minutes", "minimum") if is_quantity else text
    if word in ("st", "dr", "ave", "rd", "blvd") and text.istitle():
        expansion = expansion.title()
    return expansion + " " * bool(match["period"])
