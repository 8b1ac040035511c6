"""Checks that English and glosses give each number the same unit, and each name the same role."""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from signavox.gloss.english.vocabulary import PREPOSITIONS
from signavox.gloss.llm.alignment import AlignedText, NumberMention, get_stem, list_gloss_numbers
from signavox.gloss.llm.prompt import InvalidCompletionError
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.lexicon.inflection import get_lemmas_by_pos
from signavox.lexicon.sentence import NonManualMarker, Sentence

_PASSIVE_AUXILIARIES = frozenset({"is", "are", "was", "were", "be", "been", "being", "got"})


class _Mention(NamedTuple):
    """A name or a number that occurs once in each language."""

    word_index: int
    gloss_index: int


class _Alignment:
    def __init__(self, text: AlignedText, sentences: Sequence[Sentence]) -> None:
        self.text = text
        self.glosses = [gloss for sentence in sentences for gloss in sentence.glosses]
        self.markers = [
            kinds for sentence in sentences for kinds in sentence.get_markers_by_gloss()
        ]
        self.gloss_numbers = list(map(list_gloss_numbers, self.glosses))
        # The gloss indices of each content word.
        self.signs: dict[int, list[int]] = {index: [] for index in text.content_indices}
        for gloss_index, gloss in enumerate(self.glosses):
            for word_index in text.align_sign(get_stem(gloss)) & self.signs.keys():
                self.signs[word_index].append(gloss_index)

    def find_number_signs(self, number: NumberMention) -> list[int]:
        return [i for i, values in enumerate(self.gloss_numbers) if values == number.values]

    def find_unit_signs(self, number: NumberMention) -> set[int]:
        """Return the signs of the noun phrase after `number` or, as in "room 5", before it."""
        following = [number.end] if number.end in self.signs else []
        if following and number.end + 1 in self.signs and self.is_noun(number.end + 1):
            following.append(number.end + 1)
        is_label = number.start - 1 in self.signs and self.is_noun(number.start - 1)
        word_indices = following or ([number.start - 1] if is_label else [])
        return {sign for index in word_indices for sign in self.signs[index]}

    def is_noun(self, word_index: int) -> bool:
        word = self.text.words[word_index]
        return "NOUN" in get_lemmas_by_pos(word) and word_index > 0 and not self.is_name(word_index)

    def is_name(self, word_index: int) -> bool:
        token, signs = self.text.tokens[word_index], self.signs[word_index]
        is_initial = word_index == 0 or self.text.words[word_index - 1] in ".!?"
        is_spelled = any(extract_fingerspelled_word(self.glosses[index]) for index in signs)
        return token[0].isupper() and (is_spelled or not is_initial)

    def is_passive(self, start: int, end: int) -> bool:
        words = self.text.words[start:end]
        return "by" in words and not _PASSIVE_AUXILIARIES.isdisjoint(words)


def check_bindings(text: AlignedText, sentences: Sequence[Sentence]) -> None:
    """Raise `InvalidCompletionError` if a number or a name changes its unit or role."""
    alignment = _Alignment(text, sentences)
    mentions = [_Mention(i, signs[0]) for i, signs in alignment.signs.items() if len(signs) == 1]
    # A repeated word aligns with one sign several times.
    gloss_indices = [mention.gloss_index for mention in mentions]
    mentions = [mention for mention in mentions if gloss_indices.count(mention.gloss_index) == 1]
    names = [mention for mention in mentions if alignment.is_name(mention.word_index)]
    if not all(_has_own_unit(alignment, number) for number in text.numbers):
        raise InvalidCompletionError("it separates a number from its unit")
    if _has_swapped_numbers(alignment, names):
        raise InvalidCompletionError("it swaps two numbers")
    if _has_swapped_names(alignment, names) or _has_swapped_arguments(alignment, mentions):
        raise InvalidCompletionError("it changes the role of a name")


def _has_own_unit(alignment: _Alignment, number: NumberMention) -> bool:
    signs, units = alignment.find_number_signs(number), alignment.find_unit_signs(number)
    if not (signs and units) or any({index - 1, index + 1} & units for index in signs):
        return True
    # A floated quantifier, as in `topic[CAT] IX-1p HAVE 7`, is unambiguous only on its own.
    content_signs = {sign for indices in alignment.signs.values() for sign in indices}
    is_quantifying = any(index + 1 in content_signs for index in signs)
    return len(alignment.text.numbers) == 1 and not is_quantifying


def _has_swapped_numbers(alignment: _Alignment, names: Sequence[_Mention]) -> bool:
    """Numbers of one format and unit keep their order, or move with the names of their clauses."""
    clause_ids = alignment.text.clause_ids
    name_signs = {clause_ids[name.word_index]: name.gloss_index for name in reversed(names)}
    numbers = [
        (number, signs[0])
        for number in alignment.text.numbers
        if len(signs := alignment.find_number_signs(number)) == 1
    ]
    for (first, first_sign), (second, second_sign) in combinations(numbers, 2):
        formats = {re.sub("[0-9.]", "", alignment.glosses[i]) for i in (first_sign, second_sign)}
        units = alignment.find_unit_signs(first), alignment.find_unit_signs(second)
        if first_sign == second_sign or len(formats) > 1 or units[0] != units[1]:
            continue
        owners = [name_signs.get(clause_ids[number.start], -1) for number in (first, second)]
        if (first_sign > second_sign) != (owners[0] > owners[1] >= 0):
            return True
    return False


def _has_swapped_names(alignment: _Alignment, names: Sequence[_Mention]) -> bool:
    """Names in one clause keep their order, unless the English is passive or one is a topic."""
    for first, second in pairwise(names):
        start, end = first.word_index, second.word_index
        if alignment.text.clause_ids[start] != alignment.text.clause_ids[end]:
            continue
        earlier, later = sorted((first.gloss_index, second.gloss_index))
        # In `topic[fs-MARY] fs-JOHN HIT`, Mary is the object.
        is_topic = NonManualMarker.TOPIC in alignment.markers[earlier] - alignment.markers[later]
        is_reversed = (first.gloss_index == later) != (is_topic and later == earlier + 1)
        if is_reversed != alignment.is_passive(start, end):
            return True
    return False


def _has_swapped_arguments(alignment: _Alignment, mentions: Sequence[_Mention]) -> bool:
    """Return whether a name moves across its verb, and another argument takes its position."""
    words, glosses = alignment.text.words, alignment.glosses
    for word_index, sign in mentions:
        if not alignment.is_name(word_index):
            continue
        for verb_index, verb_sign in mentions:
            is_verb = "VERB" in get_lemmas_by_pos(words[verb_index])
            is_adjacent = abs(verb_index - word_index) == 1 == abs(verb_sign - sign)
            has_crossed = (word_index < verb_index) != (sign < verb_sign)
            other_sign = 2 * verb_sign - sign
            if not (is_verb and is_adjacent and has_crossed and 0 <= other_sign < len(glosses)):
                continue
            is_topic = NonManualMarker.TOPIC in alignment.markers[min(sign, other_sign)]
            is_final_subject = sign < verb_sign and glosses[other_sign].startswith("IX-")
            is_oblique = words[word_index - 1] in PREPOSITIONS
            if not (is_topic or is_oblique or (is_final_subject and _has_subject(glosses, sign))):
                return True
    return False


def _has_subject(glosses: Sequence[str], end: int) -> bool:
    return any(gloss.startswith("IX-") for gloss in glosses[:end])
