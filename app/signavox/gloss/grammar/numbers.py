"""Parsing of cardinals, ordinals and fractions, in words or digits, into one token each."""

import re
from decimal import Decimal

from signavox.gloss.grammar.token import SpanMatch, Token, Tokens, get_text, get_texts, get_trigram
from signavox.gloss.grammar.word_classes import ARTICLES, POSSESSIVES, Pos
from signavox.lexicon.glosses import make_fingerspelled_gloss
from signavox.lexicon.number_words import CARDINAL_VALUES
from signavox.lexicon.numerals import is_numeral

_UNITS = {word: value for word, value in CARDINAL_VALUES.items() if value < 20}
_TENS = {word: value for word, value in CARDINAL_VALUES.items() if 20 <= value < 100}
_SCALES = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_CARDINALS = _UNITS | _TENS | _SCALES
_IRREGULAR_ORDINALS = {
    "one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth",
    "nine": "ninth", "twelve": "twelfth",
}  # fmt: skip
_ORDINAL_TO_CARDINAL = {
    _IRREGULAR_ORDINALS.get(word, re.sub("y$", "ie", word) + "th"): word for word in _CARDINALS
}
_DENOMINATORS = {"half": 2, "halves": 2, "quarter": 4, "quarters": 4} | {
    ordinal + suffix: value
    for value, ordinal in enumerate(_ORDINAL_TO_CARDINAL)
    if 3 <= value <= 10
    for suffix in ("", "s")
}
_DIGITS = re.compile(r"[0-9,]*\.?[0-9]+")
_ORDINAL_DIGITS = re.compile(r"[0-9]+(st|nd|rd|th)")
_DELIMITED_DIGITS = re.compile(r"[0-9]+([.:/][0-9]+)+")
_MAX_SCALED_DIGITS = 12


def make_number_token(text: str, *glosses: str) -> Token:
    return Token(text, pos=Pos.NUMBER, glosses=glosses)


def match_number(tokens: Tokens, start: int) -> SpanMatch:
    word, end = tokens[start].text, start + 1
    if tokens[start].is_resolved:
        return None
    if _ORDINAL_DIGITS.fullmatch(word):
        glosses = [word.upper()]
    elif cardinal := _parse_cardinal(tokens, start):
        glosses, end = _extend_cardinal(tokens, start, *cardinal)
    elif word in _DENOMINATORS and get_texts(tokens, start - 1, start + 2) == ["a", word, "of"]:
        glosses = [f"1/{_DENOMINATORS[word]}"]
    elif word in _ORDINAL_TO_CARDINAL and not _is_time_unit(tokens, start):
        glosses = [format_ordinal(_CARDINALS[_ORDINAL_TO_CARDINAL[word]])]
    elif word == "dozen":
        glosses = ["12"]
    elif _DELIMITED_DIGITS.fullmatch(word):
        glosses = [word] if is_numeral(word) else _split_delimited_digits(word)
    else:
        return None
    return [make_number_token(" ".join(get_texts(tokens, start, end)), *glosses)], end


def _parse_cardinal(tokens: Tokens, start: int) -> tuple[str, int] | None:
    """Return the digits and end index of the number at `start`. "five five" is two numbers."""
    word = tokens[start].text
    if _DIGITS.fullmatch(word):
        digits, end = ("0" if word[0] == "." else "") + word.replace(",", ""), start + 1
    elif word in _CARDINALS and (integer := _parse_integer(tokens, start, list(_SCALES))):
        digits, end = str(integer[0]), integer[1]
        if get_text(tokens, end) != "point" or _UNITS.get(get_text(tokens, end + 1), 10) > 9:
            return digits, end
        digits, end = digits + ".", end + 1
        while (digit := _UNITS.get(get_text(tokens, end), 10)) < 10:
            digits, end = f"{digits}{digit}", end + 1
    else:
        return None
    while (scale := _SCALES.get(get_text(tokens, end))) and len(digits) <= _MAX_SCALED_DIGITS:
        digits, end = f"{(Decimal(digits) * scale).normalize():f}", end + 1
    return digits, end


def _parse_integer(tokens: Tokens, start: int, scales: list[str]) -> tuple[int, int] | None:
    """Parse number words by recursive descent over `scales`. Returns the value and end index."""
    if not scales:
        word, unit = get_text(tokens, start), _UNITS.get(get_text(tokens, start + 1), 0)
        if word in _TENS:
            return (_TENS[word] + unit, start + 2) if 0 < unit < 10 else (_TENS[word], start + 1)
        return (_UNITS[word], start + 1) if word in _UNITS else None
    scale, *smaller_scales = scales
    prefix = _parse_integer(tokens, start, smaller_scales)
    multiplier, end = prefix or (1, start)
    if get_text(tokens, end) != scale:
        return prefix
    total, end = multiplier * _SCALES[scale], end + 1
    remainder = _parse_integer(tokens, end + (get_text(tokens, end) == "and"), smaller_scales)
    # In "two hundred and three hundred", "three" starts a separate number.
    if remainder is None or get_text(tokens, remainder[1]) == scale:
        return total, end
    return total + remainder[0], remainder[1]


def _extend_cardinal(tokens: Tokens, start: int, digits: str, end: int) -> tuple[list[str], int]:
    """Return a cardinal's glosses and end index, including any ordinal or fraction suffix."""
    next_word = get_text(tokens, end)
    if tokens[start].text.isalpha() and digits.isdigit():
        ordinal_end = end + 1 + (next_word == "and")
        if get_text(tokens, ordinal_end - 1) in _ORDINAL_TO_CARDINAL:
            words = get_texts(tokens, start, ordinal_end)
            number = _parse_cardinal([Token(_ORDINAL_TO_CARDINAL.get(w, w)) for w in words], 0)
            if number and number[1] == len(words):
                return [format_ordinal(int(number[0]))], ordinal_end
        if next_word in _DENOMINATORS and (digits == "1") != next_word.endswith("s"):
            return [f"{digits}/{_DENOMINATORS[next_word]}"], end + 1
    if get_texts(tokens, end, end + 3) == ["and", "a", "half"]:
        return [digits, "1/2"], end + 3
    return [digits], end


def format_ordinal(value: int) -> str:
    suffixes = {} if value % 100 in (11, 12, 13) else {1: "ST", 2: "ND", 3: "RD"}
    return f"{value}{suffixes.get(value % 10, 'TH')}"


def _is_time_unit(tokens: Tokens, index: int) -> bool:
    left, token, right = get_trigram(tokens, index)
    if token.text != "second" or left.text in (ARTICLES | POSSESSIVES) - {"a"}:
        return False
    if left.text == "a":
        return right.is_boundary or right.text in ("please", "to", "and", "i", "ago")
    return left.text in ("per", "every", *_CARDINALS) or bool(_DIGITS.fullmatch(left.text))


def _split_delimited_digits(word: str) -> list[str]:
    """Gloss a version number, or an invalid date or time, field by field."""
    fields = re.split("[.:/]", word)
    return list(map(make_fingerspelled_gloss, fields)) if word.count(".") > 1 else fields
