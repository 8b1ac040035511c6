"""Prompt patterns: glosses with `(A|B)` alternatives, `(OPTIONAL)` signs and `{placeholders}`."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

from signavox.dialogue.script import PLACEHOLDER_PATTERN
from signavox.errors import SignavoxError
from signavox.lexicon.glosses import (
    extract_fingerspelled_word,
    get_citation_form,
    make_fingerspelled_gloss,
    normalize_gloss,
)
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sentence import parse_glosses

# These match any fingerspelled word, and any number.
NAME_PLACEHOLDER, NUMBER_PLACEHOLDER = "{name}", "{number}"
OPEN_PLACEHOLDERS = (NAME_PLACEHOLDER, NUMBER_PLACEHOLDER)
_GROUP_PATTERN = re.compile(r"\(([^()]*)\)")
_WORD_PATTERN = re.compile(r"(?<![^\s\[])[A-Za-z][\w'-]*(?![^\s\].?!,])")
_MAX_EXPANSIONS, _MAX_EXPANDED_CHARACTERS = 20_000, 4_000_000

type PromptKey = tuple[str, ...]


@lru_cache(65_536)
def flatten_glosses(text: str) -> tuple[str, ...]:
    # Only a marker spans words. A pattern's expansions share their words, which are parsed once.
    if "[" not in text and "]" not in text and len(words := text.split()) > 1:
        return tuple(itertools.chain.from_iterable(map(flatten_glosses, words)))
    return tuple(gloss for sentence in parse_glosses(text) for gloss in sentence.glosses)


@lru_cache(65_536)
def canonicalize_gloss(gloss: str) -> str:
    """Normalize `gloss`, and strip its variant suffix and loci."""
    if PLACEHOLDER_PATTERN.fullmatch(gloss):
        return gloss.lower()
    gloss = normalize_gloss(gloss)
    if word := extract_fingerspelled_word(gloss):
        return make_fingerspelled_gloss(word)
    return gloss if is_numeral(gloss) else get_citation_form(gloss)


@lru_cache(65_536)
def generalize_word(word: str) -> str:
    """Map a fingerspelled word or a number to its placeholder. Other words are unchanged."""
    if extract_fingerspelled_word(word):
        return NAME_PLACEHOLDER
    return NUMBER_PLACEHOLDER if is_numeral(word) else word


def compute_prompt_key(text: str) -> PromptKey:
    """Return the canonical glosses without non-manual markers, which few trackers detect."""
    return tuple(map(canonicalize_gloss, flatten_glosses(text)))


def expand_alternatives(pattern: str) -> list[str]:
    """Expand every `(A|B)` and `(OPTIONAL)` group. Placeholders are not substituted."""
    parts = _GROUP_PATTERN.split(pattern)
    if any(operator in literal for literal in parts[::2] for operator in "()|"):
        message = f"{pattern}: alternatives require balanced, non-nested parentheses."
        raise SignavoxError("invalid_file", message)
    options = [
        (part.split("|") if "|" in part else [part, ""]) if index % 2 else [part]
        for index, part in enumerate(parts)
    ]
    check_expansion_count(pattern, expansion_count := math.prod(map(len, options)))
    mean_length = sum(sum(map(len, choices)) / len(choices) for choices in options)
    if mean_length * expansion_count > _MAX_EXPANDED_CHARACTERS:
        message = f"{pattern} expands to over {_MAX_EXPANDED_CHARACTERS} characters."
        raise SignavoxError("invalid_file", message)
    return [" ".join("".join(selection).split()) for selection in itertools.product(*options)]


def iterate_substitutions(
    prompt_key: PromptKey, sets: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, str]]:
    """Yield every assignment of set members to the placeholders in `prompt_key`."""
    placeholders = sorted(sets.keys() & prompt_key)
    for members in itertools.product(*(sets[placeholder] for placeholder in placeholders)):
        yield dict(zip(placeholders, members, strict=True))


def substitute_placeholders(text: str, substitution: Mapping[str, str]) -> str:
    return PLACEHOLDER_PATTERN.sub(lambda match: substitution.get(match[0].lower(), match[0]), text)


def check_expansion_count(pattern: str, expansion_count: int) -> None:
    if expansion_count > _MAX_EXPANSIONS:
        raise SignavoxError("invalid_file", f"{pattern} has over {_MAX_EXPANSIONS} expansions.")


def fingerspell_unknown_words(is_known_gloss: Callable[[str], bool], text: str) -> str:
    def replace_word(match: re.Match[str]) -> str:
        gloss = normalize_gloss(match[0])
        return match[0] if is_known_gloss(gloss) else make_fingerspelled_gloss(gloss)

    return _WORD_PATTERN.sub(replace_word, text)


def replace_gloss(text: str, gloss: str, replacement: str) -> str:
    return re.sub(rf"(?<![^\s\[]){re.escape(gloss)}(?![^\s\].?!,])", replacement, text)
