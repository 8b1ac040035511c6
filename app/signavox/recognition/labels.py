"""The recognizer's labels, and the lexicon's forms of each.

A label is a gloss in citation form, a letter (`fs-A`), or a component of a number (`7`, `HUNDRED`).
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from signavox.lexicon.glosses import (
    extract_fingerspelled_word,
    get_citation_form,
    make_fingerspelled_gloss,
)
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.numerals import is_numeral, split_number_into_signs
from signavox.motion.frame import Frames

# Separates two fingerspelled words or numbers that follow each other.
WORD_BREAK = "<break>"
# Signing that has no label of its own.
UNKNOWN_SIGN = "<unknown>"
DECIMAL_POINT = "."
SCALE_LABELS = {"HUNDRED": 100, "THOUSAND": 1000, "MILLION": 1_000_000}

_LOCI = [("left",), ("right",), ("3p", "1p"), ("2p", "3p"), ("3p", "2p"), ("left", "right")]
# "You help me" is not "I help you", so this inflection has a label of its own.
_TO_SIGNER = ("2p", "1p")
_COMPONENT_LABELS = {"clock": "TIME", "age": "OLD", "point": DECIMAL_POINT}
_ORDINAL_SUFFIXES = {"1": "ST", "2": "ND", "3": "RD"}


class SignForm(NamedTuple):
    label: str
    frames: Frames


def list_entry_forms(gloss: str, lexicon: Lexicon) -> Iterator[SignForm]:
    """Yield the citation form of the entry `gloss`, then each spatial inflection."""
    label, citation_sign = get_citation_form(gloss), lexicon.get_sign(gloss)
    yield SignForm(label, citation_sign.frames)
    if extract_fingerspelled_word(gloss):
        return
    # LEFT moves to the left with either hand, so a left-handed signer's is not the mirror image.
    left_handed_sign = lexicon.get_inflected_sign(gloss, (), True)
    for sign in (left_handed_sign, *(lexicon.get_inflected_sign(gloss, loci) for loci in _LOCI)):
        if sign and sign is not citation_sign:
            yield SignForm(label, sign.frames)
    if sign := lexicon.get_inflected_sign(gloss, _TO_SIGNER):
        yield SignForm(f"{label}:2p>1p", sign.frames)


def list_lexicon_forms(lexicon: Lexicon) -> list[SignForm]:
    forms = [form for gloss in lexicon.entries for form in list_entry_forms(gloss, lexicon)]
    return forms + [
        SignForm(_get_component_label(name), lexicon.get_number_component(name).frames)
        for name in lexicon.notation.numbers
    ]


def split_gloss(gloss: str) -> list[str]:
    """Return the labels that make up `gloss`: several for a fingerspelled word or a number."""
    if word := extract_fingerspelled_word(gloss):
        return [symbol if symbol.isdigit() else make_fingerspelled_gloss(symbol) for symbol in word]
    if is_numeral(gloss):
        return [_get_component_label(name) for name in split_number_into_signs(gloss)]
    return [gloss if gloss.endswith(":2p>1p") else get_citation_form(gloss)]


def is_word_component(label: str) -> bool:
    """Return whether `label` joins its neighbors in a fingerspelled word or a number."""
    return label.startswith("fs-") or label.isdigit() or label in (DECIMAL_POINT, *SCALE_LABELS)


def is_whole_sign(label: str) -> bool:
    return label != WORD_BREAK and not is_word_component(label)


def append_word(labels: list[str], word_labels: list[str]) -> None:
    """Append one gloss's `word_labels`, after a word break if they would join the previous word."""
    if labels and is_word_component(labels[-1]) and is_word_component(word_labels[0]):
        labels.append(WORD_BREAK)
    labels += word_labels


def _get_component_label(name: str) -> str:
    if name.startswith("fs-"):
        return name
    match re.fullmatch(r"(digit|dollar|ordinal)-([0-9])", name):
        case None:
            return _COMPONENT_LABELS.get(name, name.upper())
        case parts if parts[1] == "ordinal":
            return parts[2] + _ORDINAL_SUFFIXES.get(parts[2], "TH")
        case parts:
            return ("$" if parts[1] == "dollar" else "") + parts[2]
