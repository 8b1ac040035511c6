"""The content words of a question or a turn, and which of them are negated."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from signavox.gloss.grammar.morphology import lookup_pos_candidates
from signavox.gloss.grammar.phrase_index import load_grammar_table
from signavox.gloss.grammar.word_classes import Pos, make_word_set

_WORD_PATTERN = re.compile(r"[a-z0-9]+(?:'[a-z]+)?")
_FUNCTION_WORDS = make_word_set(
    "a an the i me my we our you your he his she her it its they their this that there is am are "
    "was were be been do does did can could may would will should to of in on at for with and or "
    "please i'm i'd i've it's any some have has had get really very yet"
)
_NEGATORS = make_word_set(
    "no not never none without don't doesn't didn't haven't hasn't isn't aren't wasn't won't"
)
# Negating these asks for help or information, as in "I don't know where it is".
_UNNEGATED_WORDS = make_word_set("know sure understand find remember work")
# Negating these negates what follows them.
_TRANSPARENT_WORDS = make_word_set("want need like wish")


class ContentWords(NamedTuple):
    lemmas: frozenset[str]
    negated: frozenset[str]

    def contradicts(self, other: ContentWords) -> bool:
        """Return whether a word that both have is negated in only one."""
        return bool((self.negated ^ other.negated) & self.lemmas & other.lemmas)


@lru_cache(65_536)
def find_lemma(word: str) -> str:
    candidates = lookup_pos_candidates(word)
    lemmas = (candidates[pos][0] for pos in (Pos.VERB, Pos.NOUN) if pos in candidates)
    return next(lemmas, word)


def find_paraphrased_phrases(questions: Iterable[str]) -> dict[str, str]:
    """Return the questions' idioms by the word signed for them: "check in" by "register"."""
    idioms = {
        phrase: word
        for table in load_grammar_table("idioms").values()
        for phrase, word in table.items()
    }
    phrases = (
        " ".join(words[start : start + length])
        for words in (_WORD_PATTERN.findall(question.lower()) for question in questions)
        for length in (2, 3)
        for start in range(len(words) - length + 1)
    )
    return {idioms[p]: p for p in phrases if idioms.get(p, "spelled") != "spelled"}


def extract_content_words(text: str) -> ContentWords:
    lemmas: list[str] = []
    negated, is_negating = set[str](), False
    for word in _WORD_PATTERN.findall(text.lower().replace("\u2019", "'")):
        if word in _NEGATORS:
            # A first word "no" is an answer of its own.
            is_negating = word != "no" or bool(lemmas)
            lemmas += [] if is_negating else [word]
        elif word not in _FUNCTION_WORDS:
            lemmas.append(lemma := find_lemma(word))
            if is_negating and lemma not in _UNNEGATED_WORDS:
                negated.add(lemma)
            is_negating &= lemma in _TRANSPARENT_WORDS
    # A negative sign can follow what it negates: CARD HAVE NONE.
    if is_negating and lemmas and lemmas[-1] not in _UNNEGATED_WORDS:
        negated.update(lemmas[-2:])
    return ContentWords(frozenset(lemmas), frozenset(negated))
