"""Conversion of index labels to glosses and their English words."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import (
    get_citation_form,
    make_fingerspelled_gloss,
    normalize_gloss,
    normalize_unicode,
)
from signavox.lexicon.layers import parse_english_annotations
from signavox.lexicon.recorded import EnglishProvenance
from signavox.lexicon.sign import LexiconEntry, WrittenSign

# English words whose common senses have different signs. The list is model-written.
_HOMOGRAPH_TEXT = """
back band bank bar bark base bat bear beat bill bit block bolt bow bowl break bright call can case
cast charge check chip clip close conduct content contract cool count course court crane cross date
deal degree dip draft drill duck even fair fall fan felt figure file fine fire firm fit fly foul
found free grade grave ground hail hard hatch hearing iron jam just kind last lead leave left
letter lie light lighter like line lot match may mean might minute miss mold mole novel object
order organ palm park pass patient peel peg period pitch pitcher plain plot point pole polish post
pound present press pupil race record register rest right ring rock rose round row ruler run saw
scale seal season second sentence set shed short shot sink sole spring stick stress strike stroke
subject swallow tear tie tip tire toast train trip trunk turkey type watch wave well will wound
"""
_HOMOGRAPHS = frozenset(_HOMOGRAPH_TEXT.split())
# Characters that terminate a gloss in a gloss string.
_DELIMITER_PATTERN = re.compile(r"(?:[\s\[\],;!?]|\.(?!\w))+")
_VARIANT_PATTERN = re.compile(r"(.*[A-Z])(_?)([1-9])")
_WORDS_PATTERN = re.compile(r"[A-Z]+('[A-Z]+)?(-[A-Z]+('[A-Z]+)?)*")
_NEGATION_PREFIX_PATTERN = re.compile(r"^(do|does|did)nt ?(?=[a-z])")


@dataclass(frozen=True)
class GlossMeaning:
    english: tuple[str, ...]
    provenance: EnglishProvenance
    note: str = ""


def map_labels_to_glosses(labels: Iterable[str]) -> dict[str, str]:
    """Map all `labels` jointly, because a label such as `go2` marks `go1` as a variant."""
    normalized = {
        label: normalize_gloss(_DELIMITER_PATTERN.sub("-", normalize_gloss(label)).strip("-"))
        for label in labels
    }
    glosses = set(normalized.values())
    stem_counts = Counter(match[1] for match in map(_VARIANT_PATTERN.fullmatch, glosses) if match)

    def resolve_gloss(gloss: str) -> str:
        # I is the pronoun unless H and J are also present.
        if re.fullmatch("[A-Z]", gloss) and (gloss != "I" or {"H", "J"} <= glosses):
            return make_fingerspelled_gloss(gloss)
        if not (match := _VARIANT_PATTERN.fullmatch(gloss)):
            return gloss
        stem, underscore, digit = match.groups()
        # MP3 and B2 are not variants of MP and B.
        is_word = len(stem) > 1 and (re.search("[AEIOUY]", stem) or stem_counts[stem] > 1)
        if not underscore and not is_word:
            return gloss
        return stem if digit == "1" and stem not in glosses else f"{stem}_{digit}"

    return {label: resolve_gloss(gloss) for label, gloss in normalized.items()}


def validate_gloss(gloss: str, english: str) -> None:
    phrases = resolve_meaning(gloss, [english]).english
    parse_english_annotations(LexiconEntry(gloss, phrases, WrittenSign(())))
    if not any(map(str.isalnum, gloss)):
        raise SignavoxError("invalid_index", f"gloss {gloss!r} has no letter or digit.")
    if not gloss.isprintable():
        raise SignavoxError("invalid_index", f"gloss {gloss!r} contains a control character.")


def resolve_meaning(gloss: str, english_cells: Iterable[str]) -> GlossMeaning:
    """Return the phrases in `english_cells`, or derive one from `gloss` if they are empty."""
    phrases = (
        " ".join(phrase.split())
        for cell in english_cells
        for phrase in re.split("[,;|\n]", normalize_unicode(cell).lower())
    )
    if english := tuple(dict.fromkeys(filter(None, phrases))):
        return GlossMeaning(english, "stated")
    stem = get_citation_form(gloss)
    if not _WORDS_PATTERN.fullmatch(stem) or len(stem) == 1:
        return GlossMeaning((), "guessed")
    phrase = stem.lower().replace("-", " ")
    if phrase in _HOMOGRAPHS:
        note = f"'{phrase}' has several meanings: set the 'english' column to translate to it."
        return GlossMeaning((), "ambiguous", note)
    return GlossMeaning((_NEGATION_PREFIX_PATTERN.sub(r"\1 not ", phrase),), "guessed")
