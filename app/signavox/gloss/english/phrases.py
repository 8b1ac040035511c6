"""Chunking of tagged words into noun, adjective, question and time phrases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from signavox.gloss.english import vocabulary
from signavox.gloss.english.words import Tag, Word
from signavox.gloss.grammar.word_classes import DAY_PARTS, WEEKDAYS
from signavox.lexicon.inflection import get_lemmas_by_pos, inflect_lemma
from signavox.lexicon.number_words import MONTH_NUMBERS, ORDINAL_VALUES
from signavox.lexicon.sentence import NonManualMarker

_NOMINAL_TAGS = (Tag.NOUN, Tag.NAME)
_MODIFIER_TAGS = (Tag.DETERMINER, Tag.POSSESSIVE, Tag.NUMBER, Tag.DEGREE, Tag.ADJECTIVE)
_TIME_DETERMINERS = frozenset({"this", "next", "last", "each", "every", "all"})
_NOMINAL_QUESTION_WORDS = frozenset({"which", "how many", "how much", "what"})
_QUESTION_NOUNS = frozenset({"time", "color", "kind", "size", "day"})
_MAX_MODIFIERS = 8


@dataclass(slots=True)
class Phrase:
    tag: Tag  # NOUN for any noun phrase, other than a pronoun
    text: str
    markers: frozenset[NonManualMarker]
    head: str = ""
    is_plural: bool = False
    is_person: bool = False
    needs_article: bool = False
    # What follows a demonstrative, for the reading of "THAT GOOD IDEA" as a clause.
    predicate: Phrase | None = None

    @property
    def is_nominal(self) -> bool:
        return self.tag in (Tag.NOUN, Tag.PRONOUN)


def chunk_words(words: Sequence[Word]) -> list[Phrase]:
    words = _prepose_modifiers(words)
    phrases: list[Phrase] = []
    start = 0
    while start < len(words):
        word = words[start]
        end = _find_noun_phrase_end(words, start)
        if end > start:
            phrase = _build_noun_phrase(words[start:end])
            if word.text in ("this", "that") and end > start + 1:
                phrase.predicate = _build_noun_phrase(words[start + 1 : end])
        else:
            end = start + 1
            while words[end - 1].tag is Tag.DEGREE and _is_gradable(words, end):
                end += 1
            tag = words[end - 1].tag
            text = " ".join(_join_comparatives([word.text for word in words[start:end]]))
            phrase = Phrase(Tag.ADVERB if tag is Tag.DEGREE else tag, text, word.markers, text)
            phrase.is_person = tag is Tag.PRONOUN
        if not (phrases and _merge_phrases(phrases[-1], phrase)):
            phrases.append(phrase)
        start = end
    return phrases


def _prepose_modifiers(words: Sequence[Word]) -> list[Word]:
    """Move a modifier before its noun, as in "WANT TICKET 2" and "BUY CAR RED"."""
    ordered = list(words)
    for index, (noun, modifier) in enumerate(pairwise(words)):
        if noun.tag is not Tag.NOUN or noun.text in vocabulary.INDEFINITE_PRONOUNS:
            continue
        before = words[index - 1] if index else None
        after = words[index + 2].tag if index + 2 < len(words) else None
        if after in (Tag.NOUN, Tag.ADJECTIVE, Tag.NUMBER, Tag.NAME, Tag.DEGREE, Tag.DETERMINER):
            continue
        is_object = before is not None and before.tag is Tag.VERB
        is_topic = before is None and after in (Tag.PRONOUN, Tag.VERB)
        if modifier.tag is Tag.NUMBER:
            is_count = modifier.text.isalnum() and len(modifier.text) <= 2
            is_count = is_count and noun.text not in vocabulary.LABEL_NOUNS
            is_moved = is_count and (is_object or is_topic)
        elif modifier.tag is Tag.ADJECTIVE and before and before.tag is Tag.VERB:
            is_moved = before.text in vocabulary.INDEFINITE_OBJECT_VERBS and after is None
            is_moved = is_moved and before.text not in vocabulary.RESULTATIVE_VERBS
        else:
            is_moved = is_topic and modifier.text in ("this", "that", "each", "all", "many")
        if is_moved:
            ordered[index : index + 2] = modifier, noun
    return ordered


def _is_gradable(words: Sequence[Word], index: int) -> bool:
    return index < len(words) and words[index].tag in (Tag.DEGREE, Tag.ADJECTIVE, Tag.ADVERB)


def _find_noun_phrase_end(words: Sequence[Word], start: int) -> int:
    """Return the end of the noun phrase at `start`, or `start` if there is none."""
    end = start
    for index in range(start, len(words)):
        word, previous = words[index], words[index - 1]
        if index > start and not _continues_noun_phrase(words, index):
            break
        if word.tag in _NOMINAL_TAGS:
            end = index + 1
        elif word.tag not in _MODIFIER_TAGS or index - end > _MAX_MODIFIERS:
            break
        elif word.tag not in (Tag.DEGREE, Tag.ADJECTIVE) or (
            word.tag is Tag.ADJECTIVE
            and index > start
            and previous.tag in (Tag.POSSESSIVE, Tag.NAME)
        ):
            end = index + 1
    return end


def _continues_noun_phrase(words: Sequence[Word], index: int) -> bool:
    word, previous = words[index], words[index - 1]
    following = words[index + 1].tag if index + 1 < len(words) else None
    if (word.markers ^ previous.markers) & {NonManualMarker.TOPIC, NonManualMarker.CONDITION}:
        return False
    if previous.tag in _NOMINAL_TAGS:
        if previous.text in vocabulary.INDEFINITE_PRONOUNS or _is_day(previous.text):
            return word.text in DAY_PARTS
        if word.tag is Tag.ADJECTIVE and previous.text.lower() in MONTH_NUMBERS:
            return word.text in ORDINAL_VALUES or word.text[0].isdigit()
        if word.tag is Tag.POSSESSIVE:
            return word.text == "3p" and following in (Tag.NOUN, Tag.ADJECTIVE)
        if word.tag is Tag.NUMBER:
            is_label = previous.text in vocabulary.LABEL_NOUNS and not _is_possessed(words, index)
            return following is not Tag.NOUN and (
                is_label or previous.text.lower() in MONTH_NUMBERS
            )
        has_person = any(
            w.tag is Tag.NAME or w.text in vocabulary.PERSON_NOUNS for w in (previous, word)
        )
        if has_person and word.tag is Tag.NOUN and _follows_transfer_verb(words, index - 1):
            return False
        if word.tag is Tag.NAME:
            is_titled = previous.tag is Tag.NAME or previous.text in vocabulary.PERSON_NOUNS
            return is_titled and not _is_day(word.text)
        is_agent = word.text in vocabulary.PERSON_NOUNS and following is Tag.VERB
        is_agent = is_agent and previous.tag is Tag.NOUN
        return word.tag is Tag.NOUN and not (
            is_agent or word.text in vocabulary.INDEFINITE_PRONOUNS
        )
    is_predicate = index > 1 and words[index - 2].tag in (Tag.PRONOUN, Tag.NEGATION)
    if is_predicate and previous.text in vocabulary.ADJECTIVE_PREPOSITIONS:
        return False
    if word.tag is Tag.POSSESSIVE:
        return previous.text in ("all", "both")
    if word.tag is Tag.DETERMINER:
        is_predeterminer = previous.text in ("all", "much", "some", "any", "no", "each")
        is_predeterminer = is_predeterminer and word.text not in vocabulary.QUANTIFIERS - {
            "more",
            "other",
        }
        return is_predeterminer or (word.text not in ("this", "that") and following is Tag.NOUN)
    if word.tag is Tag.NUMBER:
        # Two digits are separate numbers, since 10 to 99 have their own signs.
        window = words[max(index - 2, 0) : index + 2]
        digits = "".join(w.text if len(w.text) == 1 and w.text.isdigit() else " " for w in window)
        is_digit_run = re.search("[0-9]{3}", digits) is not None and previous.tag is Tag.NUMBER
        is_word_run = previous.tag is Tag.NUMBER and word.text.isalpha()
        is_pronoun = previous.tag is Tag.ADJECTIVE and word.text == "1"
        return (
            is_digit_run
            or is_word_run
            or is_pronoun
            or previous.tag in (Tag.DETERMINER, Tag.POSSESSIVE)
        )
    return word.text not in vocabulary.INDEFINITE_PRONOUNS


def _follows_transfer_verb(words: Sequence[Word], index: int) -> bool:
    verb = words[index - 1]
    return index > 0 and verb.tag is Tag.VERB and verb.text in vocabulary.TRANSFER_VERBS


def _is_possessed(words: Sequence[Word], index: int) -> bool:
    return any(word.tag is Tag.POSSESSIVE for word in words[max(index - 3, 0) : index])


def _is_day(text: str) -> bool:
    return text.lower() in WEEKDAYS


def _build_noun_phrase(words: Sequence[Word]) -> Phrase:
    head, texts = words[-1], list[str]()
    is_counted = has_determiner = False
    for index, word in enumerate(words):
        text, previous_tag = word.text, words[index - 1].tag if index else None
        if word.tag is Tag.POSSESSIVE and previous_tag in _NOMINAL_TAGS:
            texts[-1] += "'s"
            is_counted = False
            continue
        if word.tag is Tag.NUMBER and previous_tag is Tag.NUMBER and text.isdigit():
            texts[-1] += text
            is_counted = True
            continue
        if index and text == "the same":
            text = "same"
        if word.tag is Tag.POSSESSIVE:
            pronoun = vocabulary.PRONOUNS[text]
            text = pronoun.independent_possessive if word is head else pronoun.possessive
        elif word.tag is Tag.NUMBER and word is head and text == "1" and index:
            text = "one" if previous_tag not in _NOMINAL_TAGS else text
        elif word.tag is Tag.NOUN and previous_tag is Tag.NAME and text in vocabulary.PERSON_NOUNS:
            texts[-1] += "'s"
        elif word.tag is Tag.NUMBER:
            is_counted = text not in ("1", "one") and not text.startswith("$") and "/" not in text
        elif word.tag is Tag.DETERMINER:
            is_counted |= text in vocabulary.PLURAL_DETERMINERS
            if word is not head and head.tag is Tag.NOUN:
                is_count_noun = head.text not in vocabulary.MASS_NOUNS
                text = "many" if text == "much" and is_count_noun else text
                is_counted |= is_count_noun and text in vocabulary.QUANTIFIERS
            text = (
                {"none": "no", "plenty": "plenty of"}.get(text, text) if word is not head else text
            )
            text = f"the {text}" if index == 0 and text in ("same", "other") else text
            if text == "each" and word is not head and words[index + 1].tag is Tag.NUMBER:
                text = "every"
            text = "a few" if index == 0 and text == "few" else text
        has_determiner |= word.tag in (Tag.POSSESSIVE, Tag.NUMBER, Tag.DETERMINER, Tag.NAME)
        texts.append(text)
    is_noun, head_text = head.tag is Tag.NOUN, head.text
    is_plural = is_noun and _is_plural(head_text)
    is_time_span = words[0].text == "all" and head_text in vocabulary.TIME_UNITS
    is_mass = head_text in vocabulary.MASS_NOUNS and words[0].tag is not Tag.NUMBER
    if is_noun and is_counted and not (is_plural or is_mass or is_time_span):
        texts[-1], is_plural = pluralize_noun(head_text), True
    if is_plural and len(words) > 1:
        texts[0] = {"this": "these", "that": "those"}.get(texts[0], texts[0])
    is_person = head.tag is Tag.NAME or head_text in vocabulary.PERSON_NOUNS
    is_bare = is_plural or is_mass or head_text in vocabulary.INDEFINITE_PRONOUNS
    if len(words) == 1 and head_text in vocabulary.KINSHIP_NAMES:
        texts, is_bare = [head_text.capitalize()], True
    is_bare = is_bare and head_text not in vocabulary.DEFINITE_NOUNS
    phrase = Phrase(
        Tag.NOUN,
        " ".join(_join_comparatives(texts)),
        words[0].markers,
        head_text,
        is_plural or head_text in ("these", "those", "both", "the two of us"),
        is_person,
        needs_article=is_noun and not (has_determiner or is_bare),
    )
    is_time_unit = head_text in vocabulary.TIME_UNITS and words[0].text in _TIME_DETERMINERS
    if is_time_unit or head_text in DAY_PARTS or _is_day(head_text):
        phrase.tag = Tag.NOUN if words[0].tag in (Tag.ADJECTIVE, Tag.POSSESSIVE) else Tag.TIME
    return phrase


def _is_plural(noun: str) -> bool:
    last_word = noun.rpartition(" ")[2]
    lemmas = get_lemmas_by_pos(last_word).get("NOUN", (last_word,))
    return noun in vocabulary.PLURAL_NOUNS or (lemmas[0] != last_word and noun != "news")


def pluralize_noun(noun: str) -> str:
    *modifiers, head = noun.split(" ")
    is_invariant = head in vocabulary.INVARIANT_NOUNS or head in vocabulary.INDEFINITE_PRONOUNS
    if is_invariant or _is_plural(noun):
        return noun
    plural = "people" if head == "person" else inflect_lemma(head, "NNS") or head
    return " ".join([*modifiers, plural])


def _join_comparatives(texts: list[str]) -> list[str]:
    """Replace "more big" with "bigger" and "most big" with "biggest"."""
    joined: list[str] = []
    for text in texts:
        penn_tag = {"more": "JJR", "most": "JJS"}.get(joined[-1]) if joined else None
        is_short_adjective = len(text) <= 5 and "NOUN" not in get_lemmas_by_pos(text)
        is_short_adjective = is_short_adjective or text in vocabulary.SHORT_ADJECTIVES
        if penn_tag and is_short_adjective and (form := inflect_lemma(text, penn_tag)):
            joined[-1] = form
        elif joined and joined[-1] == "too much" and "ADJ" in get_lemmas_by_pos(text):
            joined[-1] = f"too {text}"
        else:
            joined.append(text)
    return joined


def _merge_phrases(first: Phrase, second: Phrase) -> bool:
    """Append `second` to `first` and return True, if they are one question or time phrase."""
    if first.tag is Tag.QUESTION and first.text == "how":
        is_merged = second.head in vocabulary.MEASURE_WORDS
    elif first.tag is Tag.QUESTION and first.text in _NOMINAL_QUESTION_WORDS:
        is_bare = second.tag is Tag.NOUN and second.text == second.head and not second.is_person
        is_merged = is_bare and (first.text != "what" or second.head in _QUESTION_NOUNS)
        if is_merged:
            first.text = format_question_phrase(first.text, second)
            return True
    elif second.tag is Tag.TIME and second.text in ("past", "later") and first.tag is Tag.NOUN:
        if is_merged := first.head in vocabulary.TIME_UNITS and not first.needs_article:
            first.tag, second.text = Tag.TIME, "ago" if second.text == "past" else "later"
    elif first.tag is second.tag is Tag.TIME and second.text in DAY_PARTS:
        is_merged = True
        if first.text[0].isdigit():
            second.text = "at night" if second.text == "night" else f"in the {second.text}"
        first.text = "this" if first.text in ("today", "now") else first.text
    else:
        is_merged = False
    if is_merged:
        first.text, first.needs_article = f"{first.text} {second.text}", False
    return is_merged


def format_question_phrase(question_word: str, noun: Phrase) -> str:
    if question_word != "how many":
        return f"{question_word} {noun.text}"
    if noun.head in vocabulary.MASS_NOUNS:
        return f"how much {noun.text}"
    return f"how many {pluralize_noun(noun.text)}"
