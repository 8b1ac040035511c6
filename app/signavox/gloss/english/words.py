"""Conversion of glosses to English words, each with its possible parts of speech."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from signavox.gloss.english import vocabulary
from signavox.gloss.grammar.word_classes import MODALS, WEEKDAYS
from signavox.gloss.parsing.word_lists import get_word_list
from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form, split_loci
from signavox.lexicon.inflection import get_lemmas_by_pos, inflect_lemma
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.negation import find_negated_indices
from signavox.lexicon.number_words import CARDINAL_VALUES, MONTH_NUMBERS, ORDINAL_VALUES
from signavox.lexicon.numerals import is_numeral
from signavox.lexicon.sentence import NonManualMarker, Sentence
from signavox.lexicon.sign import LexiconEntry


class Tag(Enum):
    NOUN = auto()
    NAME = auto()
    PRONOUN = auto()
    POSSESSIVE = auto()
    DETERMINER = auto()
    NUMBER = auto()
    ADJECTIVE = auto()
    DEGREE = auto()
    ADVERB = auto()
    TIME = auto()
    VERB = auto()
    MODAL = auto()
    NEGATION = auto()
    PREPOSITION = auto()
    CONJUNCTION = auto()
    QUESTION = auto()
    INTERJECTION = auto()


class Candidate(NamedTuple):
    text: str  # for a pronoun, its key in `vocabulary.PRONOUNS`
    cost: float = 0  # relative to the word's most likely part of speech


type Candidates = Mapping[Tag, Candidate]


@dataclass(slots=True)
class Word:
    candidates: Candidates
    markers: frozenset[NonManualMarker]
    tag: Tag = Tag.NOUN  # set by the tagger

    @property
    def text(self) -> str:
        return self.candidates[self.tag].text


QUESTION_MARK_GLOSS = "QM"
# The text of the modal that FINISH is before a verb.
PERFECT_ASPECT = "have"
_POINTING_SIGN = re.compile(r"(IX|POSS|SELF)-([123]p(?:-pl)?)")
_DEMONYM = re.compile("(?:an|ese|ish|french|greek|swiss|thai)$")
_ORDINAL_WORDS = {str(value): word for word, value in ORDINAL_VALUES.items()}
_LANGUAGE_VERBS = ("TALK", "LEARN", "STUDY", "TEACH", "UNDERSTAND")
_CLOSED_CLASSES = {
    Tag.MODAL: MODALS,
    Tag.QUESTION: vocabulary.QUESTION_WORDS,
    Tag.CONJUNCTION: vocabulary.CONJUNCTIONS | vocabulary.SUBORDINATORS,
    Tag.TIME: vocabulary.TIMES,
    Tag.PREPOSITION: vocabulary.PREPOSITIONS,
    Tag.DETERMINER: vocabulary.DETERMINERS,
    Tag.ADVERB: vocabulary.ADVERBS,
    Tag.DEGREE: vocabulary.DEGREE_ADVERBS,
    Tag.INTERJECTION: vocabulary.INTERJECTIONS,
    Tag.NOUN: vocabulary.INDEFINITE_PRONOUNS,
}
_OPEN_CLASSES = {"NOUN": Tag.NOUN, "VERB": Tag.VERB, "ADJ": Tag.ADJECTIVE, "ADV": Tag.ADVERB}
_ALTERNATIVE_COST, _SYNONYM_COST, _RARE_COST = 2, 3, 5
# The closed-class words that also belong to an open class, with the cost of that class.
_OPEN_READINGS = {
    "like": (Tag.VERB, -2), "sorry": (Tag.ADJECTIVE, 1), "OK": (Tag.ADJECTIVE, 1),
    "alright": (Tag.ADJECTIVE, 1), "sure": (Tag.ADJECTIVE, 1), "welcome": (Tag.ADJECTIVE, 1),
    "well": (Tag.ADVERB, 1), "home": (Tag.NOUN, 1), "back": (Tag.NOUN, 2),
    "late": (Tag.ADJECTIVE, 0), "early": (Tag.ADJECTIVE, 0), "pretty": (Tag.ADJECTIVE, 0),
    "past": (Tag.ADJECTIVE, 2), "no": (Tag.DETERMINER, 1), "first": (Tag.ADJECTIVE, 0),
    "none": (Tag.DETERMINER, 0),
}  # fmt: skip
_SPECIAL_GLOSSES: dict[str, Candidates] = {
    "NOT": {Tag.NEGATION: Candidate("not")},
    "NOT-YET": {Tag.NEGATION: Candidate("not yet"), Tag.INTERJECTION: Candidate("not yet", 1.5)},
    "PLEASE": {Tag.INTERJECTION: Candidate("please"), Tag.ADVERB: Candidate("please", 3)},
    "ALLERGY": {Tag.NOUN: Candidate("allergy"), Tag.ADJECTIVE: Candidate("allergic", 1.5)},
    "HURT": {Tag.VERB: Candidate("hurt"), Tag.NOUN: Candidate("pain", 1)},
    "LOST": {Tag.ADJECTIVE: Candidate("lost"), Tag.VERB: Candidate("lost", 1)},
    "FUTURE": {Tag.MODAL: Candidate("will"), Tag.NOUN: Candidate("future", _SYNONYM_COST)},
    "FINISH": {Tag.MODAL: Candidate(PERFECT_ASPECT), Tag.VERB: Candidate("finish", 1)},
    "GIFT": {Tag.NOUN: Candidate("gift"), Tag.VERB: Candidate("give", 1.5)},
    "FAVORITE": {Tag.ADJECTIVE: Candidate("favorite"), Tag.VERB: Candidate("prefer", 0.5)},
    "SAME": {
        Tag.DETERMINER: Candidate("same"),
        Tag.ADJECTIVE: Candidate("the same", 0.5),
        Tag.ADVERB: Candidate("also", 1),
        Tag.PREPOSITION: Candidate("like", 1),
        Tag.CONJUNCTION: Candidate("as", math.inf),
    },
    "RECENT": {
        Tag.TIME: Candidate("recently"),
        Tag.ADJECTIVE: Candidate("recent", 0.5),
        Tag.ADVERB: Candidate("just", 1),
    },
    "EXCUSE": {Tag.INTERJECTION: Candidate("excuse me"), Tag.VERB: Candidate("excuse", 1)},
    "EAT": {Tag.VERB: Candidate("eat"), Tag.NOUN: Candidate("food", _ALTERNATIVE_COST)},
    "SIGNATURE": {Tag.NOUN: Candidate("signature"), Tag.VERB: Candidate("sign", 1)},
    "APPOINTMENT": {Tag.NOUN: Candidate("appointment"), Tag.VERB: Candidate("reserve", 2)},
    "MONTHLY": {
        Tag.ADVERB: Candidate("monthly", 1),
        Tag.NOUN: Candidate("rent", 1),
        Tag.VERB: Candidate("rent", 2),
        Tag.ADJECTIVE: Candidate("monthly", 0.5),
    },
    "MEASURE": {Tag.NOUN: Candidate("size"), Tag.VERB: Candidate("measure", 1)},
    "MAYBE": {Tag.ADVERB: Candidate("maybe"), Tag.MODAL: Candidate("may", 1)},
    "DOESN'T-MATTER": {
        Tag.INTERJECTION: Candidate("it doesn't matter"),
        Tag.ADVERB: Candidate("anyway", 1),
    },
    "HAVE": {Tag.VERB: Candidate("have")},
    "DO": {Tag.VERB: Candidate("do"), Tag.NOUN: Candidate("activity", _RARE_COST)},
}


def convert_glosses(sentence: Sentence, lexicon: Lexicon) -> list[Word]:
    words: list[Word] = []
    previous_gloss, expects_name, is_language = "", False, False
    has_question_mark = QUESTION_MARK_GLOSS in sentence.glosses
    for gloss, markers in _expand_glosses(sentence):
        markers = markers | {NonManualMarker.YES_NO} if has_question_mark else markers
        spelled_word = extract_fingerspelled_word(gloss)
        is_title = vocabulary.GLOSS_TEXTS.get(spelled_word or gloss) in vocabulary.TITLES
        if gloss == QUESTION_MARK_GLOSS:
            continue
        if (previous_gloss, gloss) == ("COST", "HOW-MANY"):
            words[-1].candidates, gloss = {Tag.VERB: Candidate("cost")}, "HOW-MUCH"
        if compound := _find_compound(previous_gloss, gloss):
            words.pop()
            gloss = compound
        if spelled_word and expects_name and spelled_word.isalpha() and not is_title:
            candidates: Candidates = {Tag.NAME: Candidate(_capitalize_name(spelled_word.lower()))}
        else:
            candidates = _lookup_candidates(gloss, lexicon)
            expects_name = gloss == "NAME" and previous_gloss.startswith("POSS-")
        # A spelled noun continues a spelled name: fs-ANA fs-GRANT.
        if spelled_word and previous_gloss.startswith("fs-") and Tag.NAME in words[-1].candidates:
            is_noun = candidates.get(Tag.NOUN) == Candidate(spelled_word.lower())
            candidates = {Tag.NAME: Candidate(spelled_word.capitalize())} if is_noun else candidates
        # After one of these verbs, a country's sign names its language.
        is_listed = Tag.NAME in candidates or gloss in ("AND", "OR", "A-LITTLE")
        is_language = previous_gloss in _LANGUAGE_VERBS or (is_language and is_listed)
        if is_language and candidates.keys() == {Tag.NAME, Tag.ADJECTIVE}:
            candidates = {Tag.NAME: candidates[Tag.ADJECTIVE]}
        expects_name |= is_title
        if previous_gloss == "TALK" and Tag.NAME in candidates and not spelled_word:
            words[-1].candidates = {Tag.VERB: Candidate("speak")}
        words.append(Word(candidates, markers))
        previous_gloss = gloss
    return words


def _expand_glosses(sentence: Sentence) -> Iterator[tuple[str, frozenset[NonManualMarker]]]:
    """Yield citation forms, with a separate gloss for each headshake, negation and agreement."""
    negated_indices = find_negated_indices(sentence)
    last_pronoun, object_pronoun = "", ""
    for index, markers in enumerate(sentence.get_markers_by_gloss()):
        stem, loci = split_loci(sentence.glosses[index])
        stem = get_citation_form(stem)
        glosses = vocabulary.GLOSS_EXPANSIONS.get(stem, stem).split()
        if stem.startswith("DON'T-") and len(stem) > len("DON'T-"):
            glosses = ["NOT", stem.removeprefix("DON'T-")]
        # The previous verb's agreement has already given this pronoun.
        if glosses == [object_pronoun]:
            glosses = []
        if index in negated_indices and stem != "WHY-NOT":
            glosses.insert(0, "NOT")
        object_pronoun = ""
        # A single `left` or `right` is a location.
        if loci and not _POINTING_SIGN.match(stem) and (len(loci) == 2 or loci[0].endswith("p")):
            *subjects, object_pronoun = (f"IX-{n if n.endswith('p') else '3p'}" for n in loci)
            glosses = [*(s for s in subjects if s != last_pronoun), *glosses]
            next_gloss = "".join(sentence.glosses[index + 1 : index + 2])
            if object_pronoun != "IX-3p" or not next_gloss.startswith(("IX-3p", "fs-")):
                glosses.append(object_pronoun)
            else:
                object_pronoun = ""
        for gloss in glosses:
            last_pronoun = gloss.removesuffix("-pl") if gloss.startswith("IX-") else last_pronoun
            yield gloss, markers


def _find_compound(first: str, second: str) -> str | None:
    """A verb and PERSON are an agent noun: TEACH PERSON is "teacher"."""
    if second == "PERSON" and (first, second) not in vocabulary.COMPOUNDS and first.isalpha():
        verb = first.lower()
        agent = verb.removesuffix("e") + "er"
        is_agent = "NOUN" in get_lemmas_by_pos(agent) and "VERB" in get_lemmas_by_pos(verb)
        return agent.upper() if is_agent and "ADJ" not in get_lemmas_by_pos(verb) else None
    return vocabulary.COMPOUNDS.get((first, second))


@lru_cache(8192)
def _lookup_candidates(gloss: str, lexicon: Lexicon) -> Candidates:
    if gloss in _SPECIAL_GLOSSES:
        return _SPECIAL_GLOSSES[gloss]
    if pointing := _POINTING_SIGN.fullmatch(gloss):
        if pointing[1] == "SELF":
            reflexive = vocabulary.PRONOUNS[pointing[2]].reflexive
            return {Tag.ADVERB: Candidate(reflexive), Tag.PRONOUN: Candidate(pointing[2], 1)}
        return {Tag.PRONOUN if pointing[1] == "IX" else Tag.POSSESSIVE: Candidate(pointing[2])}
    if is_numeral(gloss):
        return _lookup_numeral(gloss)
    spelled_word, entry = extract_fingerspelled_word(gloss), lexicon.entries.get(gloss)
    text = vocabulary.GLOSS_TEXTS.get(spelled_word or gloss) or _select_text(gloss, entry)
    is_name = gloss.startswith("ns-") or (bool(spelled_word) and _is_usually_name(text))
    is_name = is_name or text in vocabulary.TITLES or text in vocabulary.PROPER_NOUNS
    is_name = is_name or (entry is not None and entry.senses.get(text) == "name")
    if (
        is_name
        and entry
        and (demonyms := [w for w in entry.english if _DEMONYM.search(w) and w != text])
    ):
        demonym = Candidate(demonyms[0].capitalize(), 0.5)
        return {Tag.NAME: Candidate(_capitalize_name(text)), Tag.ADJECTIVE: demonym}
    if is_name or text in WEEKDAYS or (text in MONTH_NUMBERS and len(text) > 3):
        return {Tag.NAME: Candidate(_capitalize_name(text))}
    if text in CARDINAL_VALUES:
        return {Tag.NUMBER: Candidate(text)}
    if text in ORDINAL_VALUES and text != "first":
        return {Tag.ADJECTIVE: Candidate(text)}
    if spelled_word and (len(text) == 1 or not text.isalpha()):
        tag = Tag.NUMBER if text.isdigit() else Tag.NAME
        return {tag: Candidate(_capitalize_name(text))}
    if candidates := _lookup_closed_classes(text) or _lookup_open_classes(text, entry):
        return candidates
    return (
        {Tag.NAME: Candidate(_capitalize_name(text))}
        if spelled_word
        else {Tag.NOUN: Candidate(text)}
    )


def _is_usually_name(text: str) -> bool:
    return text in vocabulary.NAMES or text in get_word_list("mainly_names")


def _select_text(gloss: str, entry: LexiconEntry | None) -> str:
    if spelled_word := extract_fingerspelled_word(gloss):
        return spelled_word.lower()
    text = gloss.lower().replace("-", " ").strip() or gloss
    english = entry.english if entry else ()
    # The first English word can be a lemma of the gloss, as "shoe" is of SHOES.
    is_listed = not english or text in english or text.removesuffix("s") in english
    return text if is_listed else english[0]


def _capitalize_name(text: str) -> str:
    is_acronym = not re.search("[aeiouy]", text.lower()) or re.search("[0-9]", text)
    if text in vocabulary.TITLES or text.isupper():
        return text
    return text.upper() if is_acronym else " ".join(map(str.capitalize, text.split()))


def _lookup_numeral(gloss: str) -> Candidates:
    if gloss.startswith("AGE-"):
        unit = "year" if gloss == "AGE-1" else "years"
        return {Tag.ADJECTIVE: Candidate(f"{gloss.removeprefix('AGE-')} {unit} old")}
    if gloss.startswith("YEAR-") or ":" in gloss:
        return {Tag.TIME: Candidate(gloss.removeprefix("YEAR-"))}
    if gloss[-1].isalpha():
        text = _ORDINAL_WORDS.get(gloss[:-2], gloss.lower())
        return {Tag.ADJECTIVE: Candidate(text), Tag.ADVERB: Candidate(text, 1)}
    return {Tag.NUMBER: Candidate(gloss)}


def _lookup_closed_classes(text: str) -> Candidates:
    candidates = {tag: Candidate(text) for tag, words in _CLOSED_CLASSES.items() if text in words}
    if text in vocabulary.TEMPORAL_PREPOSITIONS:
        # The tagger selects this from the next two words, not by its cost.
        candidates[Tag.CONJUNCTION] = Candidate(text, math.inf)
    if text in _OPEN_READINGS:
        tag, cost = _OPEN_READINGS[text]
        candidates[tag] = Candidate(text, cost)
    return candidates


def _lookup_open_classes(text: str, entry: LexiconEntry | None) -> Candidates:
    """A part of speech that `text` lacks comes from a synonym in `entry`: EAT is also "food"."""
    tags = _list_tags(text)
    sense = entry.senses.get(text, "") if entry else ""
    preferred_tags = [tag for tag in tags if tag.name.lower() == sense]
    preferred_tags += [Tag.VERB] if text in vocabulary.VERBS else []
    preferred_tags += [Tag.NOUN] if text in vocabulary.NOUNS else []
    preferred_tags += [
        tag for tag in (Tag.ADJECTIVE, Tag.NOUN, Tag.VERB, Tag.ADVERB) if tag in tags
    ]
    if not preferred_tags:
        return {}
    candidates = {tag: Candidate(text, _ALTERNATIVE_COST) for tag in tags}
    if Tag.VERB in tags and text not in vocabulary.NOUNS_OR_VERBS:
        # The word lists cover the lexicon, so they say less about other words.
        candidates[Tag.VERB] = Candidate(text, _RARE_COST if entry else _SYNONYM_COST + 0.5)
    if Tag.NOUN in tags and Tag.ADJECTIVE in tags:
        candidates[Tag.NOUN] = Candidate(text, _SYNONYM_COST)
    if Tag.NOUN in tags and text in vocabulary.RARE_NOUNS:
        candidates[Tag.NOUN] = Candidate(text, _RARE_COST)
    candidates[preferred_tags[0]] = Candidate(text)
    participle = inflect_lemma(text, "VBN")
    for synonym in entry.english if entry else ():
        if synonym == participle != text:
            candidates[Tag.ADJECTIVE] = Candidate(synonym, 0.5)
        for tag in _list_tags(synonym):
            # A synonym with the noun and verb readings says nothing about this sign's reading.
            is_noun = tag is Tag.NOUN and Tag.ADJECTIVE not in _list_tags(synonym)
            if len(_list_tags(synonym)) == 1 or is_noun:
                cost = _ALTERNATIVE_COST if tag is Tag.ADJECTIVE else _SYNONYM_COST
                candidates.setdefault(tag, Candidate(synonym, cost))
    return candidates


def _list_tags(text: str) -> list[Tag]:
    """A phrase is a verb if it starts with one, as "give up" does, and otherwise a noun."""
    first_word, *other_words = text.split() or [text]
    lemmas_by_pos = get_lemmas_by_pos(first_word)
    if other_words:
        is_verb = first_word in vocabulary.VERBS or list(lemmas_by_pos) == ["VERB"]
        is_verb = is_verb and first_word in lemmas_by_pos.get("VERB", ())
        return [Tag.VERB if is_verb else Tag.NOUN]
    tags = [tag for pos, tag in _OPEN_CLASSES.items() if pos in lemmas_by_pos]
    # "number" is not the comparative of "numb".
    if text in lemmas_by_pos.get("NOUN", ()) and text not in lemmas_by_pos.get("ADJ", (text,)):
        tags = tags if text in ("best", "better", "worse") else [Tag.NOUN]
    if Tag.VERB in tags and text not in lemmas_by_pos["VERB"]:
        tags.remove(Tag.VERB)
        if not (text.endswith("s") and tags):
            tags.append(Tag.NOUN if text.endswith("ing") and not tags else Tag.ADJECTIVE)
        if text.endswith("ing") and Tag.NOUN in tags:
            return [Tag.NOUN]
    return tags or [Tag.ADVERB] * (text.endswith("ly") and "ADJ" in get_lemmas_by_pos(text[:-2]))
