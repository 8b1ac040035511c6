"""URLs, email addresses, handles and codes, which are fingerspelled with their symbols."""

import re

from signavox.gloss.grammar.token import Token
from signavox.gloss.grammar.word_classes import Pos
from signavox.lexicon.glosses import make_fingerspelled_gloss

_SYMBOL_NAMES = {
    ".": "dot", "-": "dash", "/": "slash", "@": "at", "_": "underscore", ":": "colon",
    "#": "hash", "*": "star", "!": "exclamation", "?": "question", "$": "dollar", "%": "percent",
    "&": "and", "+": "plus", "=": "equal", "~": "tilde",
}  # fmt: skip
_DOMAINS = "com|org|net|edu|gov|mil|io|uk|cn|ca|de|au|nz|eu|info|biz|example|ly"
_PATH = r"[\w./:?=&%#~+@-]*[\w/]"
ADDRESS_PATTERN = rf"""
    (?<![\w.+@-])
    (?: (?:https?://|www\.){_PATH}
      | [\w.+-]+@(?:[\w-]+\.)+[a-z]{{2,}}
      | (?:[\w-]+\.)+(?:(?:{_DOMAINS}|pdf|docx?|xlsx?)(?![\w-])|[a-z]{{2,}}(?=/))(?:/{_PATH})?
      | [@\#][a-z]\w+ )
"""
_CODE_SYMBOLS = r"\#_*!@$%&+-"
# The lookaheads require a digit and a letter.
_CODE_PATTERN = rf"""
    (?<![\w'{_CODE_SYMBOLS}])(?<![0-9][.:,/])
    (?=[a-z{_CODE_SYMBOLS}]*+[0-9])(?=[0-9{_CODE_SYMBOLS}]*+[a-z])
    [a-z0-9]+(?:[{_CODE_SYMBOLS}]+[a-z0-9]+)*
"""
_KEYPAD_PATTERN = r"(?<![\w*])\*[0-9]+\#?(?![\w*])"
IDENTIFIER_PATTERN = re.compile(
    f"{ADDRESS_PATTERN}|{_KEYPAD_PATTERN}|(?P<code>{_CODE_PATTERN})",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
UNIT_PATTERN = "[kcm]m|[km]?g|mcg|ml|lbs?|oz|ft|mph|[kmg]b|mins?|hrs?|yrs?|tsp|tbsp|x"
_QUANTITY = rf"\$?[0-9]+(?i:{UNIT_PATTERN}|[ap]m?|st|nd|rd|th|s|%)?"
# Hyphenated quantities and words, such as "9am-5pm" and "10-day", are not codes.
_PHRASE_PATTERN = re.compile(rf"(?:(?:{_QUANTITY}|[A-Z]?[a-z]{{2,}}|DAY|HOUR|YEAR)(?:-|$))+")
_SEAT_PATTERN = re.compile("[0-9]+[AGPSX]")


def is_identifier(match: re.Match[str]) -> bool:
    """Test a match of `IDENTIFIER_PATTERN`, which also finds quantities with units."""
    code = match["code"]
    return not code or not _PHRASE_PATTERN.fullmatch(code) or bool(_SEAT_PATTERN.fullmatch(code))


def make_identifier_token(text: str) -> Token:
    parts = re.findall("[A-Za-z0-9]+|.", text)
    glosses = tuple(make_fingerspelled_gloss(_SYMBOL_NAMES.get(part, part)) for part in parts)
    token = Token(text.lower(), text, Pos.NAME, glosses=glosses)
    # Host names and email addresses are case-insensitive.
    significant_text = text.partition("/")[2] if "." in text else text
    if significant_text not in (significant_text.lower(), significant_text.upper()):
        token.warning = f"{text!r} is fingerspelled, which does not show letter case."
    return token
