"""Part-of-speech tagging by Viterbi decoding, with model-written transition costs."""

from collections.abc import Sequence

from signavox.gloss.english import vocabulary
from signavox.gloss.english.words import PERFECT_ASPECT, Tag, Word
from signavox.lexicon.sentence import NonManualMarker

# The cost of each tag after a tag, where None is the sentence boundary. The default is 0.
_TRANSITION_COSTS: dict[Tag | None, dict[Tag | None, float]] = {
    None: {Tag.INTERJECTION: -1, Tag.VERB: -0.5},
    Tag.PRONOUN: {
        Tag.VERB: -2.5, Tag.MODAL: -2.5, Tag.ADJECTIVE: -2.2, Tag.ADVERB: -0.5,
        Tag.INTERJECTION: 2,
    },
    Tag.NAME: {Tag.VERB: -1.7, Tag.MODAL: -2, Tag.ADJECTIVE: -0.5},
    Tag.NOUN: {
        Tag.VERB: -0.5, Tag.MODAL: -1, Tag.ADJECTIVE: -0.5, Tag.NOUN: 0.3, Tag.PRONOUN: 1,
        Tag.NAME: 0.5,
    },
    Tag.POSSESSIVE: {Tag.NOUN: -3, Tag.ADJECTIVE: -1.5, Tag.VERB: 4, Tag.MODAL: 2},
    Tag.DETERMINER: {Tag.NOUN: -2, Tag.ADJECTIVE: -0.5, Tag.VERB: 2, Tag.PRONOUN: 2},
    Tag.NUMBER: {Tag.NOUN: -2, Tag.VERB: 1},
    Tag.ADJECTIVE: {
        Tag.NOUN: -1, Tag.VERB: 1.2, Tag.PRONOUN: 1, Tag.POSSESSIVE: 1.5, Tag.MODAL: 3,
        Tag.NEGATION: 3,
    },
    Tag.DEGREE: dict.fromkeys((*Tag, None), 3) | {Tag.ADJECTIVE: -2, Tag.ADVERB: -1, Tag.DEGREE: 0},
    Tag.VERB: {
        Tag.PRONOUN: -1, Tag.POSSESSIVE: -1.5, Tag.DETERMINER: -1, Tag.NOUN: -1, Tag.NAME: -1,
        Tag.NUMBER: -1, Tag.ADVERB: -1.2, Tag.VERB: 1.5, Tag.INTERJECTION: 1.5,
    },
    Tag.MODAL: {Tag.VERB: -4, Tag.NEGATION: -2, Tag.ADVERB: -1, Tag.NOUN: 1, Tag.INTERJECTION: 3},
    Tag.NEGATION: {Tag.VERB: -3, Tag.ADJECTIVE: -2, Tag.INTERJECTION: 2, Tag.PRONOUN: 1},
    Tag.PREPOSITION: {
        Tag.NOUN: -2, Tag.NAME: -2, Tag.PRONOUN: -1.5, Tag.POSSESSIVE: -2, Tag.DETERMINER: -2,
        Tag.NUMBER: -2, Tag.ADJECTIVE: -1, Tag.VERB: 1, None: 1,
    },
}  # fmt: skip
_DEMONSTRATIVE_COSTS: dict[Tag | None, float] = {
    Tag.NOUN: -2, Tag.ADJECTIVE: -2, Tag.VERB: -1, Tag.MODAL: -1, Tag.INTERJECTION: 2,
}  # fmt: skip
_PREDICATE_TAGS = (Tag.VERB, Tag.MODAL, Tag.NEGATION, Tag.ADJECTIVE)
_INFINITIVE_ADJECTIVES = vocabulary.CLAUSAL_ADJECTIVES | {
    "ready",
    "hard",
    "easy",
    "nice",
    "willing",
}
_VERB_CUES = ("please", "thank you", "thank you very much")
_MAX_HEAD_COST = 3
_PHRASE_ENDS = (None, Tag.CONJUNCTION, Tag.INTERJECTION, Tag.TIME)
_SUBJECT_NOUNS = vocabulary.PERSON_NOUNS | vocabulary.INDEFINITE_PRONOUNS | {"time", "way"}
_CLAUSE_TAKING_VERBS = (
    vocabulary.CLAUSAL_VERBS | vocabulary.OBJECT_CONTROL_VERBS | vocabulary.BARE_INFINITIVE_VERBS
)
_CATENATIVE_VERBS = (vocabulary.INFINITIVE_VERBS | vocabulary.GERUND_VERBS) - {"have"}
# "NEED HELP" is "need help", not "need to help".
_OBJECT_NOUNS = frozenset({"help", "rest", "work"})


def tag_words(words: Sequence[Word]) -> None:
    """Set each word's `tag` to minimize the sum of candidate and transition costs."""
    if _starts_with_fronted_object(words):
        words[0].candidates = {Tag.NOUN: words[0].candidates[Tag.NOUN]}
    costs: dict[Tag | None, float] = {None: 0}
    back_pointers: list[dict[Tag | None, Tag | None]] = []
    previous: Word | None = None
    for word in (*words, None):
        next_costs: dict[Tag | None, float] = {}
        pointers: dict[Tag | None, Tag | None] = {}
        for tag in word.candidates if word else [None]:
            totals = {
                source: cost + _get_transition_cost(previous, source, word, tag)
                for source, cost in costs.items()
            }
            pointers[tag] = source = min(totals, key=totals.__getitem__)
            next_costs[tag] = totals[source] + (word.candidates[tag].cost if word and tag else 0)
        back_pointers.append(pointers)
        costs, previous = next_costs, word
    best_tag = None
    for word, pointers in zip(reversed(words), reversed(back_pointers), strict=False):
        best_tag = pointers[best_tag]
        assert best_tag is not None
        word.tag = best_tag
    for word, subject, predicate in zip(words, words[1:], words[2:], strict=False):
        is_clause = subject.tag is Tag.PRONOUN and predicate.tag in _PREDICATE_TAGS
        if (
            is_clause
            and word.tag in (Tag.PREPOSITION, Tag.ADVERB)
            and Tag.CONJUNCTION in word.candidates
        ):
            word.tag = Tag.CONJUNCTION
    _retag_compound_heads(words)


def _retag_compound_heads(words: Sequence[Word]) -> None:
    """A verb that ends another verb's object is a noun: "IX-1p GET OVERTIME PAY"."""
    has_governor = False
    for index, word in enumerate(words):
        if word.tag in (Tag.CONJUNCTION, Tag.QUESTION, Tag.INTERJECTION):
            has_governor = False
        if word.tag is not Tag.VERB:
            continue
        noun = word.candidates.get(Tag.NOUN)
        following = words[index + 1].tag if index + 1 < len(words) else None
        is_head = has_governor and words[index - 1].tag is Tag.NOUN and following in _PHRASE_ENDS
        is_head = is_head and words[index - 1].text not in _SUBJECT_NOUNS
        if is_head and noun and noun.cost <= _MAX_HEAD_COST and word.text != "finish":
            word.tag = Tag.NOUN
        else:
            has_governor = word.text not in _CLAUSE_TAKING_VERBS


def _starts_with_fronted_object(words: Sequence[Word]) -> bool:
    """In "HELP IX-1p NOT NEED", the pronoun is the next verb's subject."""
    if len(words) < 3 or Tag.PRONOUN not in words[1].candidates:
        return False
    if NonManualMarker.CONDITION in words[0].markers - words[1].markers:
        return False
    noun, verb = (words[0].candidates.get(tag) for tag in (Tag.NOUN, Tag.VERB))
    if not (noun and verb and noun.text == verb.text) or verb.text in vocabulary.RARE_NOUNS:
        return False
    third = words[2].candidates
    if Tag.MODAL in third or Tag.NEGATION in third:
        return verb.text not in vocabulary.CLAUSAL_VERBS
    if verb.text in vocabulary.BARE_INFINITIVE_VERBS | vocabulary.CLAUSAL_VERBS:
        return Tag.VERB in third and third[Tag.VERB].text in ("need", "want")
    return Tag.VERB in third and not third[Tag.VERB].cost


def _get_transition_cost(
    previous: Word | None, previous_tag: Tag | None, word: Word | None, tag: Tag | None
) -> float:
    previous_text = previous.candidates[previous_tag].text if previous and previous_tag else ""
    text = word.candidates[tag].text if word and tag else ""
    if previous_tag is Tag.VERB:
        if tag is Tag.VERB and previous_text in _CATENATIVE_VERBS:
            return 1.5 if text in _OBJECT_NOUNS and previous_text == "need" else -1.5
        if tag is Tag.VERB and previous_text in vocabulary.PROPOSITION_VERBS:
            return 0
        if tag is Tag.ADJECTIVE and previous_text in vocabulary.LINKING_VERBS:
            return -2
        if tag is Tag.NOUN and previous_text in vocabulary.INDEFINITE_OBJECT_VERBS:
            return -2
        if tag is Tag.PREPOSITION and previous_text in vocabulary.LINKING_VERBS:
            return -2
    if tag is Tag.VERB and previous_tag is Tag.ADVERB:
        return -2 if previous_text in (*vocabulary.PREVERBAL_ADVERBS, "maybe") else 0
    if tag is Tag.VERB and previous_text in vocabulary.TEMPORAL_PREPOSITIONS:
        return -1.5
    if tag is Tag.VERB and previous_text in _INFINITIVE_ADJECTIVES:
        return -1.5 if previous_tag is Tag.ADJECTIVE else 0
    if tag is Tag.VERB and previous_tag is Tag.INTERJECTION and previous_text in _VERB_CUES:
        return -1.5 if previous_text == "please" else -3
    if text == "same" and previous_tag in (Tag.NOUN, Tag.PRONOUN):
        return 1.5
    is_perfect = previous_tag is Tag.MODAL and previous_text == PERFECT_ASPECT
    if is_perfect and tag not in (Tag.VERB, Tag.ADVERB):
        return 4
    if previous_tag is Tag.DETERMINER and previous_text in ("this", "that"):
        return _DEMONSTRATIVE_COSTS.get(tag, 0)
    if previous_tag is Tag.DETERMINER and previous_text == "none" and tag is Tag.NOUN:
        return -4
    if previous_tag is Tag.DETERMINER and previous_text == "no":
        # A headshake on NO alone makes it an answer.
        is_answer = previous and word and previous.markers - word.markers
        return 4 if is_answer or tag is not Tag.NOUN else -2.5
    if previous_tag is Tag.ADJECTIVE and previous_text[0].isupper():  # a demonym
        return 1.5 if tag is not Tag.NOUN else -6 if text == "food" else -2
    return _TRANSITION_COSTS.get(previous_tag, {}).get(tag, 0)
