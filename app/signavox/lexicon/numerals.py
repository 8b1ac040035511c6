"""Decomposition of numerals into signs: 25, 2.5, 3RD, $5.50, 3:30, 1/2, AGE-7, YEAR-1984."""

import re
from collections.abc import Callable

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import make_fingerspelled_gloss

MAX_CARDINAL_DIGITS = 9
# Precedes the components of a denominator, which are signed lower.
FRACTION_SEPARATOR = "over"
_SCALES = ((1_000_000, "million"), (1_000, "thousand"))


def get_digit_sign_name(character: str) -> str:
    """Return the palm-out form used in digit sequences. Isolated 1 to 5 are palm-in."""
    return f"digit-{character}"


def is_numeral(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _SPLITTERS)


def split_number_into_signs(text: str) -> list[str]:
    """Return the names of the `number` entries and letters for `text`, in signing order."""
    for pattern, split_numeral in _SPLITTERS.items():
        if match := pattern.fullmatch(text):
            return split_numeral(*match.groups())
    raise SignavoxError("invalid_number", f"{text!r} is not a number in a supported format.")


def _split_decimal(digits: str, fraction: str | None = None) -> list[str]:
    if not digits or len(digits) > MAX_CARDINAL_DIGITS or (digits[0] == "0" and len(digits) > 1):
        parts = [*map(get_digit_sign_name, digits)]
    elif fraction and len(digits) == 1:
        parts = [get_digit_sign_name(digits)]
    else:
        parts = _split_cardinal(int(digits))
    return [*parts, "point", *map(get_digit_sign_name, fraction)] if fraction else parts


def _split_cardinal(value: int) -> list[str]:
    if value <= 100:
        return [str(value)]
    for scale, name in _SCALES:
        if value >= scale:
            count, remainder = divmod(value, scale)
            return [
                *_split_cardinal(count),
                name,
                *(_split_cardinal(remainder) if remainder else []),
            ]
    count, remainder = divmod(value, 100)
    remainder_parts = _split_palm_out(str(remainder)) if remainder else []
    return [get_digit_sign_name(str(count)), "hundred", *remainder_parts]


def _split_palm_out(digits: str) -> list[str]:
    return [get_digit_sign_name(digits)] if len(digits) == 1 else _split_decimal(digits)


def _split_ordinal(digits: str, suffix: str) -> list[str]:
    """Ordinals 1 to 9 have dedicated signs. The others fingerspell `suffix`."""
    if len(digits) == 1 and digits != "0":
        return [f"ordinal-{digits}"]
    return [*_split_decimal(digits), *map(make_fingerspelled_gloss, suffix)]


def _split_currency(digits: str, fraction: str | None) -> list[str]:
    if fraction and len(fraction) > 2:
        return [*_split_decimal(digits, fraction), "dollar"]
    cents = int((fraction or "").ljust(2, "0"))
    cent_parts = ["cent", *_split_palm_out(str(cents))] if cents else []
    if digits == "0":
        return cent_parts or ["0", "dollar"]
    dollar_parts = [f"dollar-{digits}"] if len(digits) == 1 else [*_split_decimal(digits), "dollar"]
    return dollar_parts + cent_parts


def _split_time(hour: str, minutes: str) -> list[str]:
    minute_parts = [] if minutes == "00" else _split_decimal(minutes)
    return ["clock", *_split_palm_out(str(int(hour))), *minute_parts]


def _split_year(century: str, year: str) -> list[str]:
    """Split into two-digit pairs, as 19 84, or into digits for years such as 2005."""
    if century[1] != "0" or year[0] != "0":
        return [century, *(["hundred"] if year == "00" else _split_decimal(year))]
    return (
        _split_decimal(century + year)
        if year == "00"
        else [*map(get_digit_sign_name, century + year)]
    )


def _split_fraction(numerator: str, denominator: str) -> list[str]:
    return [*_split_decimal(numerator), FRACTION_SEPARATOR, *_split_decimal(denominator)]


_SPLITTERS: dict[re.Pattern[str], Callable[..., list[str]]] = {
    re.compile(r"(?=.)([0-9]*)(?:\.([0-9]+))?"): _split_decimal,
    re.compile(r"([0-9]+)(ST|ND|RD|TH)"): _split_ordinal,
    re.compile(r"\$([0-9]+)(?:\.([0-9]+))?"): _split_currency,
    re.compile(r"([0-2]?[0-9]):([0-5][0-9])"): _split_time,
    re.compile(r"([0-9]+)/([0-9]+)"): _split_fraction,
    re.compile(r"AGE-([0-9]+)"): lambda years: ["age", *_split_palm_out(years)],
    re.compile(r"YEAR-([1-9][0-9])([0-9]{2})"): _split_year,
    re.compile(r"YEAR-([0-9]+)"): _split_decimal,
}
