"""Segmentation of a sentence's phrases into clauses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from signavox.gloss.english import vocabulary
from signavox.gloss.english.phrases import Phrase
from signavox.gloss.english.words import Tag
from signavox.lexicon.sentence import NonManualMarker

QUESTION_MARKERS = frozenset({NonManualMarker.WH, NonManualMarker.YES_NO})
_VERBAL_TAGS = (Tag.VERB, Tag.MODAL, Tag.NEGATION)
_CONTROL_VERBS = vocabulary.OBJECT_CONTROL_VERBS | vocabulary.BARE_INFINITIVE_VERBS
_CATENATIVE_VERBS = _CONTROL_VERBS | vocabulary.INFINITIVE_VERBS
_LOOKAHEAD_PHRASES = 4


class Link(Enum):
    """A clause's relation to the previous clause."""

    SENTENCE = auto()
    COMMA = auto()
    COMPLEMENT = auto()
    CONJUNCT = auto()  # shares the previous clause's subject


@dataclass(slots=True)
class Clause:
    link: Link
    phrases: list[Phrase] = field(default_factory=list)
    has_nominal: bool = False
    has_predicate: bool = False
    has_verb: bool = False
    last_verb: str = ""

    def append_phrase(self, phrase: Phrase) -> None:
        is_complement = phrase.is_nominal or phrase.tag in (Tag.ADJECTIVE, Tag.PREPOSITION)
        is_complement = is_complement or phrase.text in ("here", "there")
        self.has_predicate |= phrase.tag is Tag.VERB or (self.has_nominal and is_complement)
        self.has_predicate |= phrase.tag is Tag.ADJECTIVE
        self.has_nominal |= phrase.is_nominal
        self.has_verb |= phrase.tag is Tag.VERB
        if phrase.tag is Tag.VERB or phrase.text == "sure":
            self.last_verb = phrase.text
        self.phrases.append(phrase)

    @property
    def is_subordinate(self) -> bool:
        first = self.phrases[0]
        return _is_subordinator(first) or NonManualMarker.CONDITION in first.markers


def split_clauses(phrases: Sequence[Phrase]) -> list[Clause]:
    clauses: list[Clause] = []
    for index, phrase in enumerate(phrases):
        following = phrases[index + 1 : index + 1 + _LOOKAHEAD_PHRASES]
        link = _find_link(clauses[-1], phrase, following) if clauses else Link.SENTENCE
        if link:
            is_conditional = NonManualMarker.CONDITION in phrase.markers
            if (
                link is Link.SENTENCE
                and clauses
                and (is_conditional or _needs_main_clause(clauses[-1]))
            ):
                link = Link.COMMA
            clauses.append(Clause(link))
        clauses[-1].append_phrase(phrase)
    return clauses


def _is_subordinator(phrase: Phrase) -> bool:
    return phrase.tag is Tag.CONJUNCTION and phrase.text not in vocabulary.CONJUNCTIONS


def _needs_main_clause(clause: Clause) -> bool:
    return clause.is_subordinate and clause.link is Link.SENTENCE


def _find_link(clause: Clause, phrase: Phrase, following: Sequence[Phrase]) -> Link | None:
    """Return the link of the clause that starts at `phrase`, or None if `clause` continues."""
    previous = clause.phrases[-1]
    changed_markers = phrase.markers ^ previous.markers
    if NonManualMarker.CONDITION in changed_markers and previous.tag is not Tag.CONJUNCTION:
        return Link.COMMA
    if Tag.INTERJECTION in (phrase.tag, previous.tag):
        if previous.text == "please" and len(clause.phrases) == 1 and phrase.tag in _VERBAL_TAGS:
            return Link.COMPLEMENT
        is_object = (
            previous.text.startswith(("thank you", "sorry")) and phrase.tag is Tag.PREPOSITION
        )
        if previous.text.startswith("thank you") and phrase.tag is Tag.VERB:
            return None
        return Link.COMPLEMENT if is_object else Link.COMMA
    if phrase.tag is Tag.CONJUNCTION:
        if phrase.text in ("and", "or"):
            is_clause = following and _starts_clause(following[0], following[1:])
            return Link.COMMA if is_clause and clause.has_predicate else None
        if previous.tag is Tag.CONJUNCTION:
            return None
        return Link.COMPLEMENT if _is_subordinator(phrase) else Link.COMMA
    starts_question = changed_markers & phrase.markers & QUESTION_MARKERS
    if starts_question and not following and phrase.head in ("right", "correct"):
        is_complete = clause.has_predicate or any(p.predicate for p in clause.phrases)
        return Link.COMMA if is_complete else None
    if not clause.has_predicate or previous.tag is Tag.CONJUNCTION:
        return None
    if starts_question and phrase.tag is not Tag.QUESTION and clause.has_verb:
        return Link.SENTENCE if _starts_clause(phrase, following) or phrase.is_nominal else None
    return _find_predicate_link(clause, phrase, following)


def _find_predicate_link(
    clause: Clause, phrase: Phrase, following: Sequence[Phrase]
) -> Link | None:
    """As `_find_link`, where only a second subject or predicate shows the boundary."""
    previous = clause.phrases[-1]
    is_embedded = clause.last_verb in vocabulary.CLAUSAL_VERBS and (
        previous.text == clause.last_verb or previous.is_person
    )
    is_embedded |= previous.head == "whatever"
    if phrase.tag is Tag.VERB and previous.text in vocabulary.PROPOSITION_VERBS:
        return Link.COMPLEMENT if previous.tag is Tag.VERB and previous.text != "know" else None
    if phrase.tag is Tag.VERB and clause.phrases[0].text == "if" and not phrase.markers:
        # An unmarked condition ends at an imperative.
        is_governed = clause.last_verb in _CATENATIVE_VERBS
        is_governed |= previous.tag in (Tag.MODAL, Tag.NEGATION, Tag.PREPOSITION)
        return None if is_governed else Link.COMMA
    if phrase.tag is Tag.QUESTION and is_embedded and following and following[0].is_nominal:
        return Link.COMPLEMENT
    if phrase.tag in (Tag.QUESTION, Tag.TIME):
        if following and _starts_clause(following[0], following[1:]):
            if is_embedded or (phrase.tag is Tag.QUESTION and not phrase.markers):
                return Link.COMPLEMENT
            return None if previous.tag is Tag.PREPOSITION else Link.SENTENCE
        return None
    if phrase.tag in (Tag.MODAL, Tag.NEGATION) and previous.tag not in (Tag.MODAL, Tag.NEGATION):
        predicates = (p for p in following[:2] if p.tag not in (Tag.MODAL, Tag.NEGATION))
        predicate = next(predicates, None)
        is_predicate = predicate and (predicate.tag is Tag.VERB or is_embedded)
        if is_embedded and phrase.tag is Tag.MODAL and predicate is None:
            return Link.COMPLEMENT  # "I think it cannot"
        is_predicate = is_predicate and (phrase.tag is Tag.MODAL or following[0].tag is Tag.VERB)
        if not (is_predicate and clause.has_verb):
            return None
        return Link.COMPLEMENT if is_embedded else Link.CONJUNCT
    if previous.tag is Tag.PREPOSITION and previous.text not in vocabulary.TEMPORAL_PREPOSITIONS:
        return None
    if not _starts_clause(phrase, following):
        return None
    is_object = previous.tag is Tag.VERB
    if is_object and clause.last_verb in _CONTROL_VERBS and following[0].tag is Tag.VERB:
        return None
    if is_embedded or previous.tag is Tag.PREPOSITION:
        is_recipient = is_object and clause.last_verb in vocabulary.DITRANSITIVE_VERBS
        return None if is_recipient else Link.COMPLEMENT
    if phrase.tag is Tag.NOUN:
        is_finite = following[0].tag in (Tag.MODAL, Tag.NEGATION)
        is_finite = is_finite or (phrase.is_person and following[0].tag is Tag.VERB)
        return Link.SENTENCE if is_finite and not is_object else None
    if is_object and following[0].tag not in _VERBAL_TAGS:
        return None
    is_complement = previous.head.rpartition(" ")[2] in vocabulary.CLAUSAL_ADJECTIVES
    return Link.COMPLEMENT if is_complement else Link.SENTENCE


def _starts_clause(phrase: Phrase, following: Sequence[Phrase]) -> bool:
    """Return whether `phrase` is a subject, with its predicate at the start of `following`."""
    if not phrase.is_nominal:
        return False
    for candidate in following:
        if candidate.tag in _VERBAL_TAGS:
            # A final modal or negation belongs to the earlier verb.
            return candidate.tag is Tag.VERB or candidate is not following[-1]
        if candidate.tag is Tag.ADJECTIVE:
            return True
        if candidate.text not in vocabulary.PREVERBAL_ADVERBS:
            return False
    return False
