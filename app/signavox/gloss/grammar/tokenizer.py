"""Tokenization with source spans. Contractions, abbreviations and symbols expand to words."""

import re

from signavox.gloss.grammar.abbreviations import ABBREVIATION_PATTERN, expand_abbreviation
from signavox.gloss.grammar.identifiers import (
    IDENTIFIER_PATTERN,
    UNIT_PATTERN,
    is_identifier,
    make_identifier_token,
)
from signavox.gloss.grammar.mapped_text import MappedText, Replacement
from signavox.gloss.grammar.numbers import format_ordinal
from signavox.gloss.grammar.sentences import BULLETS
from signavox.gloss.grammar.token import Token
from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, MONTHS, WEEKDAYS, Pos
from signavox.lexicon.glosses import normalize_unicode

_SYMBOL_WORDS = {
    "&": "and", "+": "plus", "=": "equal", "@": "at", "%": "percent", "°": "degree",
    "#": "number", "$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "¢": "cent",
    "<": "less than", ">": "more than", "\N{MULTIPLICATION SIGN}": "multiply", "÷": "divide",
}  # fmt: skip
# `normalize_unicode` would keep the first two, and strip the third's slash as a combining mark.
_CHARACTER_REPLACEMENTS = {"\u3002": ".", "\u3001": ",", "\N{NOT EQUAL TO}": " not = "}
_CHARACTER_REPLACEMENTS |= dict.fromkeys(BULLETS, " ") | {"\u00b5": "mc", "\u03bc": "mc"}
_PUNCTUATION = ",;:().!?'\"-/\N{EM DASH}"
_MARKUP = r"_*\[\]{}|~^\\\s"
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_UNSIGNABLE = re.compile(
    rf"[^A-Za-z0-9`{_MARKUP}{re.escape(_PUNCTUATION + ''.join(_SYMBOL_WORDS))}]+"
)
# Stands for an identifier during normalization. It is unsignable, so the text has no other.
_PLACEHOLDER = "\0"
_CALENDAR_WORDS = "|".join(sorted(WEEKDAYS | MONTHS | {"noon", "midnight"}))
_RATE_UNITS = "second|minute|hour|day|night|week|month|year|person|dose|kg|lb|ml|gallon|mile"
_REPLACEMENTS: dict[str, Replacement] = {
    r"`": "'",
    rf"[{_MARKUP}]+": " ",
    r"^ ?- (?=\D)|^ | $": "",
    rf"(?<=[0-9])(?=(?:{UNIT_PATTERN})\b)": " ",
    f"(?x){ABBREVIATION_PATTERN}": expand_abbreviation,
    r" {2,}": " ",
    r"\b(?-i:([A-Z])-(?=[A-Z]\b))": r"\1.",
    r"(?<=\b[A-Z]\.[A-Z])(?![\w.])": ".",
    r"\b24 ?/ ?7\b": "all day every day",
    r"(?<!\S)(?-i:u)(?=[ ,?!]|\.?$)(?! turn)": "you",
    r"\b(wi|e|x)-(?=fi\b|mail|ray)": r"\1",
    r"\b(re|pre|co)-(?=[a-z]{3})": r"\1",
    r"\bw/o\b": "without",
    r"\bw/(?= )": "with",
    r"(?<=\w) ?' ?(?=(?:t|s|m|d|re|ve|ll|clock|am|all)\b)": "'",
    r"(?<=\w) (?=n't\b)": "",
    r"(?<=s) '(?= |$)": "'",
    r"(?<=[0-9]) ?([:/]) ?(?=[0-9])": r"\1",
    r"(?<=[0-9]) ?, ?(?=000\b)|(?<=[0-9]) , (?=[0-9]{2}0\b(?! ?,))": ",",
    r"(?<=[0-9]) ?([ap]) ?\.? ?m\b(?: ?\.(?=.))?": r" \1m",
    r"(?<![\w'])([a-z]) ?\. ?(?=[a-z] ?\.)": r"\1.",
    r"(?<![\w'])([a-z]\.[a-z]) \.": r"\1.",
    r"\bno ?\. ?(?=[0-9])": "number ",
    r"(?<=[0-9]) ?x\b(?! ?[0-9])": " times",
    r"(?<=[0-9])\+(?! ?[0-9])": " or more",
    r"° ?([fc])\b": r" degrees \1",
    rf" ?/ ?(?=(?:[0-9]+ )?(?:{_RATE_UNITS})\b)(?<![0-9]/(?=[0-9]))": " per ",
    rf"(\b(?:{_CALENDAR_WORDS})|(?<=[0-9] )[ap]m) ?- ?(?=[0-9]|(?:{_CALENDAR_WORDS})\b)": r"\1 to ",
    rf"(?<=[0-9]) ?- ?(?=\$|(?:{_CALENDAR_WORDS})\b)": " to ",
    r"(?<=[a-z]{2}) - (?=[a-z]{2}|[0-9$])": "\N{EM DASH}",
    r"(?<=[a-z])\(s\)|\bs ?/ ?(?=he\b)": "",
    r"\( ?(it|him|her|them|his|the) ?\)": r"\1",
    r"-{2,}": "\N{EM DASH}",
    r"(?<![\w.%])(?<![0-9] )-(?=\$?\.?[0-9])": " minus ",
    r"([$€£¥]) ?(\.?[0-9](?:[0-9,.]*[0-9])?(?: (?:thousand|[mb]illion)\b)?)": r" \2 \1 ",
    r"(?<=[a-z]) ?- ?(?=\w)|(?<=[0-9]) ?- ?(?=[a-z])": " ",
    r"\band ?/ ?or\b|(?<=[a-z]) ?/ ?(?=[a-z])": " or ",
}
_NORMALIZATIONS = [(re.compile(key, re.IGNORECASE), value) for key, value in _REPLACEMENTS.items()]
_TOKEN = re.compile(
    r"""
    (?P<list_number>^\(?[0-9]{1,2}[.)](?=\ [a-z]))
    | (?P<initials>(?:[a-z]\.){2,}|(?-i:[A-Z])\.(?=\ [a-z]))
    | [0-9]{1,3}(?:,[0-9]{3})+(?![0-9])(?:\.[0-9]+)?
    | [0-9]+(?:[.:/][0-9]+)+ | (?<![\w.])\.[0-9]+
    | [a-z0-9]+(?:'[a-z]+)*(?:(?<=s)'(?=\ [a-z]))?
    | \S
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ORDINAL_WORDS = {"1ST": "first", "2ND": "second", "3RD": "third", "4TH": "fourth"}
_CLITICS = {
    "n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will",
    "'d": "'d", "'s": "'s", "'": "'s",  # ambiguous: resolved by the tagger
}  # fmt: skip
_NEGATABLE_AUXILIARIES = "do does did is are was were has have had would could should must need"
CONTRACTIONS = {f"{verb}nt": f"{verb} not" for verb in _NEGATABLE_AUXILIARIES.split()} | {
    "can't": "can not", "cant": "can not", "cannot": "can not", "won't": "will not",
    "wont": "will not", "shan't": "shall not", "ain't": "am not", "aint": "am not",
    "dunno": "do not know", "let's": "let 'us", "gonna": "going to", "wanna": "want to",
    "gotta": "got to", "gimme": "give me", "lemme": "let me", "im": "i am", "ive": "i have",
    "youre": "you are", "theyre": "they are", "whats": "what 's", "thats": "that 's",
    "y'all": "you all", "ma'am": "madam", "oclock": "o'clock", "til": "until",
}  # fmt: skip


def tokenize_sentence(sentence: str, offset: int = 0) -> tuple[list[Token], list[str]]:
    """Return the tokens of `sentence` and the substrings dropped as unsignable.

    `offset` is the index of `sentence` in the text that the tokens' spans refer to.
    """
    mapped = MappedText(sentence, offset)
    mapped.substitute(
        _NON_ASCII, lambda m: _CHARACTER_REPLACEMENTS.get(m[0]) or normalize_unicode(m[0])
    )
    unsignable_spans = _UNSIGNABLE.findall(mapped.text)
    mapped.substitute(_UNSIGNABLE, " ")
    identifiers: list[Token] = []

    def mask_identifier(match: re.Match[str]) -> str:
        if not is_identifier(match):
            return match[0]
        identifiers.append(make_identifier_token(match[0]))
        return _PLACEHOLDER

    mapped.substitute(IDENTIFIER_PATTERN, mask_identifier)
    for pattern, replacement in _NORMALIZATIONS:
        mapped.substitute(pattern, replacement)
    identifiers.reverse()
    tokens = []
    for match in _TOKEN.finditer(mapped.text):
        for token in [identifiers.pop()] if match[0] == _PLACEHOLDER else _make_tokens(match):
            token.span = mapped.get_source_span(*match.span())
            token.follows_hyphen = sentence.endswith("-", 0, token.span[0] - offset)
            tokens.append(token)
    return tokens, unsignable_spans


def _make_tokens(match: re.Match[str]) -> list[Token]:
    surface = match[0]
    if match["list_number"]:
        ordinal = format_ordinal(int(surface.strip("(.)")))
        token = Token("first", pos=Pos.ADVERB, glosses=(ordinal,))
        if word := _ORDINAL_WORDS.get(ordinal):
            token.glosses, token.substitutions = None, (word,)
        return [token, *_make_punctuation(",")]
    if match["initials"]:
        letters = surface.replace(".", "").lower()
        is_name = len(letters) == 1 or (letters in CLOSED_CLASS_POS and letters != "ok")
        return [Token(letters, letters.upper(), Pos.NAME if is_name else Pos.UNKNOWN)]
    if surface in _PUNCTUATION:
        return [] if surface == "'" else _make_punctuation(surface)
    word = surface.lower()
    first, *rest = _SYMBOL_WORDS.get(word, "").split() or _expand_contraction(word)
    return [Token(first, surface.partition("'")[0]), *map(Token, rest)]


def _make_punctuation(text: str) -> list[Token]:
    return [Token(text, pos=Pos.PUNCTUATION, glosses=())]


def _expand_contraction(word: str) -> list[str]:
    clitics: list[str] = []
    while word not in CONTRACTIONS and "'" in word:
        clitic = next((key for key in _CLITICS if word.endswith(key) and word != key), None)
        if clitic is None:
            break
        word = word.removesuffix(clitic)
        clitics.append(_CLITICS[clitic])
    return [*CONTRACTIONS.get(word, word).split(), *reversed(clitics)]
