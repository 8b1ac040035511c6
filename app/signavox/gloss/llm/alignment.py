"""Alignment of glosses with the words and numbers of English text, without a translation engine."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from signavox.gloss.english import vocabulary
from signavox.lexicon.glosses import extract_fingerspelled_word, normalize_unicode
from signavox.lexicon.inflection import list_word_forms
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.number_words import ORDINAL_VALUES, parse_cardinal

_TOKEN = re.compile(
    r"\$?[0-9]+(?:[.:/][0-9]+|,[0-9]{3})*(?:st|nd|rd|th)?|[A-Za-z]+(?:'[A-Za-z]+)?|[.,;:!?]"
)
_DIGITS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_NUMBER_SIGNS = {
    "FIRST": "1", "SECOND": "2", "THIRD": "3", "FOURTH": "4", "HALF": "1/2", "ONE-DOLLAR": "1",
    "TWO-WEEKS": "2",
}  # fmt: skip
_NEGATIVE_WORD = re.compile(r"not?|never|none|nothing|nobody|nowhere|neither|cannot|[a-z]+n't")
_CLAUSE_BOUNDARIES = frozenset(".,;:!?") | vocabulary.CONJUNCTIONS | vocabulary.SUBORDINATORS
# "I don't think that it is wrong" can mean "I think that it is not wrong".
_NEGATION_RAISING_VERBS = frozenset({"think", "believe", "suppose", "expect", "seem"})


class NumberMention(NamedTuple):
    start: int  # word indices, with `end` exclusive
    end: int
    values: tuple[Decimal, ...]  # a time or a fraction has two


def get_stem(gloss: str) -> str:
    """Strip the fingerspelling prefix, loci and variant number from `gloss`."""
    return re.sub(r"_[0-9]+$|(?<=[A-Za-z]):.*", "", extract_fingerspelled_word(gloss) or gloss)


def list_gloss_numbers(gloss: str) -> tuple[Decimal, ...]:
    stem = get_stem(gloss)
    is_pointing = stem.startswith(("IX-", "POSS-", "SELF-"))
    return () if is_pointing else _parse_digits(_NUMBER_SIGNS.get(stem, stem))


def _parse_digits(text: str) -> tuple[Decimal, ...]:
    return tuple(map(Decimal, _DIGITS.findall(text.replace(",", "").removesuffix(":00"))))


class AlignedText:
    """English text as lowercase `words`, which include punctuation. Indices refer to them."""

    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self.tokens: list[str] = _TOKEN.findall(normalize_unicode(text))
        self.words = words = [token.lower() for token in self.tokens]
        self.clause_ids = list(accumulate(int(word in _CLAUSE_BOUNDARIES) for word in words))
        self.negation_indices = [i for i, w in enumerate(words) if _NEGATIVE_WORD.fullmatch(w)]
        self.numbers = _find_numbers(words)
        self.number_values = {value for number in self.numbers for value in number.values}
        self._indices_by_form: defaultdict[str, set[int]] = defaultdict(set)
        for index, word in enumerate(words):
            for form in (word, *list_word_forms(re.sub(r"n't|'.*", "", word))):
                self._indices_by_form[form].add(index)
        excluded = {i for number in self.numbers for i in range(number.start, number.end)}
        excluded.update(self.negation_indices)
        self.content_indices = [
            index
            for index, word in enumerate(words)
            if word[0].isalpha()
            and index not in excluded
            and word.partition("'")[0] not in vocabulary.FUNCTION_WORDS
        ]

    def align_sign(self, sign: str) -> set[int]:
        """Return the words that the stem `sign` translates, by its gloss or its lexicon entry."""
        entry, indices = self._lexicon.entries.get(sign), set[int]()
        for phrase in (sign.lower(), *(entry.english if entry else ())):
            matches = [self._indices_by_form.get(w, set()) for w in re.findall("[a-z']+", phrase)]
            if all(matches):
                indices.update(*matches)
        return indices

    def align_signs(self, signs: Iterable[str]) -> set[int]:
        return set[int]().union(*map(self.align_sign, signs))

    def find_negated_words(self) -> set[int]:
        """Return the first content word after each negative word, or a raising verb's clause."""
        negated = set[int]()
        for start in self.negation_indices:
            clause_id = self.clause_ids[start]
            scope = [i for i in self.content_indices if i > start]
            scope = [i for i in scope if self.clause_ids[i] == clause_id]
            is_raised = scope and self.words[scope[0]] in _NEGATION_RAISING_VERBS
            negated.update(scope if is_raised else scope[:1])
        return negated


def _find_numbers(words: list[str]) -> list[NumberMention]:
    numbers, index = [], 0
    while index < len(words):
        word = words[index]
        value, end = parse_cardinal(words, index)
        values = (Decimal(value),) if end > index else _parse_digits(word)
        if word in ORDINAL_VALUES or word == "half":
            values = _parse_digits(str(ORDINAL_VALUES.get(word, "1/2")))
        end = max(end, index + 1)
        if values:
            numbers.append(NumberMention(index, end, values))
        index = end
    return numbers
