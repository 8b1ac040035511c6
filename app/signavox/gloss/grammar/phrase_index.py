"""Lookup of lexicon entries by tokenized English phrase, and the grammar's TOML tables."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from signavox.gloss.grammar.abbreviations import EXPANSIONS
from signavox.gloss.grammar.tokenizer import CONTRACTIONS, tokenize_sentence
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import group_entries_by_word
from signavox.lexicon.sign import LexiconEntry

_LOWERCASE_WORDS = re.compile("[a-z]+( [a-z]+)*")
_REWRITTEN_WORDS = frozenset(CONTRACTIONS.keys() | EXPANSIONS.keys())
_AGREEMENT_TYPES = ("path", "facing", "object", "backward")


def load_grammar_table(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"{name}.toml").read_text("utf-8"))


def is_plain_phrase(phrase: str) -> bool:
    """Test whether `phrase.split()` tokenizes `phrase`. Few of a large lexicon's phrases fail."""
    return bool(_LOWERCASE_WORDS.fullmatch(phrase)) and _REWRITTEN_WORDS.isdisjoint(phrase.split())


def make_phrase_key(phrase: str) -> str:
    if is_plain_phrase(phrase):
        return phrase
    return " ".join(token.text for token in tokenize_sentence(phrase)[0])


class PhraseIndex:
    def __init__(self, lexicon: Lexicon) -> None:
        entries = lexicon.entries.values()
        self.directional_glosses = {e.gloss for e in entries if e.aim in _AGREEMENT_TYPES}
        self._signs = group_entries_by_word(entries)
        for phrase in list(self._signs):
            self._signs.setdefault(make_phrase_key(phrase), self._signs[phrase])
        # The word count of the longest multiword phrase, keyed by its first word.
        phrases = sorted((phrase.split() for phrase in self._signs if " " in phrase), key=len)
        self.max_phrase_lengths = {words[0]: len(words) for words in phrases}

    def lookup_signs(self, phrase: str) -> Sequence[LexiconEntry]:
        """Return the entries for `phrase`, with the default sense first."""
        return self._signs.get(phrase, ())

    def lookup_glosses(self, phrases: Sequence[str]) -> tuple[str, ...]:
        """Return the default gloss of each of `phrases`, or () if any has no entry."""
        matches = list(map(self.lookup_signs, phrases))
        return tuple(signs[0].gloss for signs in matches) if all(matches) else ()
