"""Resolves a gloss to a lexicon entry, a number or fingerspelling."""

import re

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form, split_loci
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sign import Sign
from signavox.limits import Limits

_UNSPELLABLE_PATTERN = re.compile(r"[^A-Z0-9]")
# Punctuation that fingerspelling conventionally omits, so it causes no warning.
_OMITTED_PUNCTUATION_PATTERN = re.compile(r"(?<=[A-Z])['._-]|['_]|-(?=[A-Z])")


def resolve_gloss(
    gloss: str, lexicon: Lexicon, limits: Limits, mirrored: bool = False
) -> tuple[Sign, list[str]]:
    """Return the entry, number or fingerspelling for `gloss`, and a warning for each fallback."""
    entry, loci = split_loci(gloss)
    if entry in lexicon and (sign := lexicon.get_inflected_sign(entry, loci, mirrored)):
        return sign, []
    if is_numeral(gloss):
        limits.check_limit("max_spelled_letters", len(gloss), f"A number has {len(gloss)} digits")
        return lexicon.build_number_sign(gloss), []
    if (citation_form := get_citation_form(gloss)) in lexicon:
        sign = resolve_gloss(citation_form, lexicon, limits, mirrored)[0]
        return sign, [f"{gloss} is not in the lexicon, so {citation_form} is shown."]
    word = extract_fingerspelled_word(gloss)
    warnings = [] if word else [f"{gloss} is not in the lexicon, so it is fingerspelled."]
    word = _OMITTED_PUNCTUATION_PATTERN.sub("", word or re.sub(r"_[0-9]+$", "", entry))
    letters = _UNSPELLABLE_PATTERN.sub("", word)
    if not letters:
        error_message = f"{gloss!r} is not in the lexicon and has no A-Z or 0-9 to fingerspell."
        raise SignavoxError("unsignable", error_message)
    description = f"A fingerspelled word has {len(letters)} letters"
    limits.check_limit("max_spelled_letters", len(letters), description)
    if omitted := "".join(_UNSPELLABLE_PATTERN.findall(word)):
        warnings.append(f"{omitted!r} in {gloss} cannot be fingerspelled and is omitted.")
    return lexicon.fingerspell_word(letters), warnings


def is_known_gloss(gloss: str, lexicon: Lexicon) -> bool:
    """Return whether `gloss` is an entry, a number or explicit fingerspelling."""
    is_entry = split_loci(gloss)[0] in lexicon
    return is_entry or is_numeral(gloss) or bool(extract_fingerspelled_word(gloss))
