"""Sentence splitting that skips addresses and abbreviations, and separates list items."""

import re
from collections.abc import Iterator
from itertools import pairwise

from signavox.gloss.grammar.abbreviations import ABBREVIATION_PATTERN, is_sentence_final
from signavox.gloss.grammar.identifiers import ADDRESS_PATTERN
from signavox.gloss.grammar.mapped_text import MappedText, TextSpan
from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, Pos
from signavox.lexicon.glosses import normalize_unicode

BULLETS = "\u2022\u25cf\u25aa\u25e6\u00b7"
_TERMINATOR = "[.!?\u3002\uff01\uff1f]"
# Non-terminal periods match first and are skipped. Any period may have a space on either side.
_SENTENCE_END = re.compile(
    rf"""
    {ADDRESS_PATTERN}
    | {ABBREVIATION_PATTERN}
    | (?<=[0-9])\ ?[ap]\ ?\.\ ?m\b(?P<time_period>\ ?\.)?
    | \bno\ ?\.(?=\ ?[0-9]+\b(?!\ ?(?:%|dollars|minutes|hours|days|people)))
    | (?<![a-z'\u2019])(?<!['\u2019]\ )[a-z](?:\ ?\.\ ?[a-z](?![a-z'\u2019])(?=\ ?\.))+
      (?:\ ?\.(?!\s*(?:i|you|he|she|it|we|they|the|what|how|is|do|can|please)\b))?
    | (?P<initial>(?<!\S)(?-i:[B-HJ-Z])\ ?\.)(?=\ (?-i:[A-Z][a-z]{{2}}))
    | (?<![^\W0-9])(?<!\.)\.(?=[0-9])
    | (?<=\w)!(?=[0-9])
    | (?P<end>{_TERMINATOR}(?:\s?{_TERMINATOR})*(?:["'\u201d\u2019)\]]+(?!\w))?|\n\s*\n)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# After these, a capital letter is a label and not a person's initial: "Go to Lot C. Bring a pen."
_LABELED_NOUN = re.compile(
    r"\b(?:lot|gate|room|hall|building|terminal|plan|part|vitamin|hepatitis|section|zone|level"
    r"|wing|door|line|group|row|exit|platform|form|concourse|type|block|entrance|option) $",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"(?<!\S)\(?([0-9]{1,2})[.)](?= [^\W0-9])")
# A longer line is taken to be hard-wrapped.
_MAX_HEADING_CHARACTERS = 60
_CONTEXT_CHARACTERS = 16


def split_sentences(text: str) -> list[str]:
    """Split `text` into sentences, unchanged except for collapsed whitespace."""
    return [" ".join(text[start:end].split()) for start, end in find_sentence_spans(text)]


def find_sentence_spans(source: str) -> list[TextSpan]:
    """Return the span of each sentence in `source`, without surrounding whitespace."""
    mapped = MappedText(source)
    mapped.substitute(re.compile(r"[^\S\n]+"), " ")
    mapped.substitute(re.compile("[\u00c0-\u024f]"), lambda match: normalize_unicode(match[0]))
    text = mapped.text
    list_numbers = list(_find_list_numbers(text))
    offsets = {0, len(text), *_find_line_breaks(text), *_find_terminators(text)}
    offsets -= {match.end() for match in list_numbers}
    offsets |= {match.start() for match in (*list_numbers, *re.finditer(f"[{BULLETS}]", text))}
    return [
        mapped.get_source_span(end - len(part.lstrip()), start + len(part.rstrip()))
        for start, end in pairwise(sorted(offsets))
        if (part := text[start:end]).strip()
    ]


def _find_terminators(text: str) -> Iterator[int]:
    for match in _SENTENCE_END.finditer(text):
        left_start = max(match.start() - _CONTEXT_CHARACTERS, 0)
        if (
            match["end"]
            or ((match["period"] or match["time_period"]) and is_sentence_final(match))
            or (match["initial"] and _LABELED_NOUN.search(text, left_start, match.start()))
        ):
            yield match.end()


def _find_list_numbers(text: str) -> Iterator[re.Match[str]]:
    """Yield "1." and "2)" at the start of a line, or within one if they count up from 1."""
    matches, expected_number = list(_LIST_NUMBER.finditer(text)), 0
    for match, next_match in zip(matches, [*matches[1:], None], strict=False):
        left_text = text[max(match.start() - 2, 0) : match.start()].rstrip(" ")
        starts_list = match[1] == "1" and left_text.endswith((":", ".")) and next_match is not None
        if left_text[-1:] in ("", "\n") or starts_list or int(match[1]) == expected_number:
            expected_number = int(match[1]) + 1
            yield match


def _find_line_breaks(text: str) -> Iterator[int]:
    """Yield the single line breaks that end a heading or a list item."""
    offset = 0
    for line, next_line in pairwise(text.split("\n")):
        offset += len(line) + 1
        last_word, first_characters = line.strip().rpartition(" ")[2], next_line.lstrip()[:2]
        is_incomplete = CLOSED_CLASS_POS.get(last_word) not in (None, Pos.ADVERB, Pos.PRONOUN)
        is_heading = len(line) <= _MAX_HEADING_CHARACTERS and not is_incomplete
        if first_characters in ("- ", "* ") or (is_heading and not first_characters[:1].islower()):
            yield offset
