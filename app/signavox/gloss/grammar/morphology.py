"""Lemma and inflection lookup in LemmInflect's table. Its neural models are not used."""

from collections.abc import Mapping
from functools import lru_cache

from signavox.gloss.grammar.word_classes import WEEKDAYS, Form, Pos
from signavox.lexicon.inflection import get_lemmas_by_pos

type PosCandidates = Mapping[Pos, tuple[str, Form]]

_POS_BY_TAG = {"NOUN": Pos.NOUN, "VERB": Pos.VERB, "ADJ": Pos.ADJECTIVE, "ADV": Pos.ADVERB}
_PREFERRED_LEMMAS = {
    "lay": "lay",
    "leaves": "leaf",
    "media": "media",
    "data": "data",
    "bases": "base",
}
_SUFFIX_REPLACEMENTS = (("ing", ""), ("ing", "e"), ("ed", ""), ("d", ""))


@lru_cache(20_000)
def lookup_pos_candidates(word: str) -> PosCandidates:
    """Map each possible part of speech of `word` to its lemma and form. Empty if unknown."""
    if word.removesuffix("s") in WEEKDAYS:
        return {Pos.NOUN: (word.removesuffix("s"), Form.S if word[-1] == "s" else Form.BASE)}
    candidates = _lookup_lemmas(word)
    if not candidates and word.endswith(("ing", "ed")):
        # Denominal verbs, such as "texting", are often missing from the table.
        for suffix, replacement in _SUFFIX_REPLACEMENTS:
            stem = word.removesuffix(suffix) + replacement
            if word.endswith(suffix) and len(stem) > 3 and _lookup_lemmas(stem):
                return {Pos.VERB: (stem, _infer_form(word, stem, Pos.VERB))}
    return candidates


def _lookup_lemmas(word: str) -> PosCandidates:
    candidates = {}
    for tag, lemmas in get_lemmas_by_pos(word).items():
        if pos := _POS_BY_TAG.get(tag):
            lemma = _PREFERRED_LEMMAS[word] if _PREFERRED_LEMMAS.get(word) in lemmas else lemmas[0]
            candidates[pos] = (lemma, _infer_form(word, lemma, pos))
    return candidates


def _infer_form(word: str, lemma: str, pos: Pos) -> Form:
    if word == lemma:
        return Form.BASE
    if pos in (Pos.ADJECTIVE, Pos.ADVERB):
        return Form.SUPERLATIVE if word.endswith("st") else Form.COMPARATIVE
    if pos == Pos.NOUN or word.endswith("s"):
        return Form.S
    return Form.ING if word.endswith("ing") else Form.PAST
