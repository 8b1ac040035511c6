"""Surface realization of a clause: agreement, tense, auxiliaries, inversion and function words."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from signavox.gloss.english import vocabulary
from signavox.gloss.english.arguments import ClauseStructure, format_nominal
from signavox.gloss.english.phrases import Phrase
from signavox.gloss.english.words import Tag
from signavox.gloss.grammar.word_classes import DAY_PARTS, WEEKDAYS
from signavox.lexicon.inflection import get_lemmas_by_pos, inflect_lemma
from signavox.lexicon.number_words import MONTH_NUMBERS

_EXISTENTIAL_SUBJECT = "there"
_POSSESSIVES = tuple(f"{pronoun.possessive} " for pronoun in vocabulary.PRONOUNS.values())
_PENN_TAGS = {"to": "VB", "bare": "VB", "gerund": "VBG"}
_PREDICATIVE_VERBS = (
    vocabulary.LINKING_VERBS | vocabulary.INDEFINITE_OBJECT_VERBS | {"like", "prefer"}
)
_FLAT_ADVERBS = ("hard", "late", "high", "long", "short", "right", "wrong", "fine", "fair", "free")
_PRENEGATIVE_ADVERBS = ("still", "really", "sometimes", "often", "almost", "please")
_WISH_WORDS = ("good", "nice", "great", "fun", "wonderful", "seat")


def realize_clause(
    clause: ClauseStructure, is_question: bool, shared_subject: Phrase | None = None
) -> str:
    """`shared_subject` governs the verb's agreement, and is not repeated."""
    words = _realize_prefix(clause.prefix, has_continuation=bool(clause.verb or clause.subject))
    question = [clause.question.text] if clause.question else []
    is_subject_question = _resolve_implicit_subject(clause, shared_subject)
    subject = clause.subject or shared_subject
    has_predicate = bool(clause.verb or clause.complements or clause.question or clause.modal)
    has_predicate = has_predicate or any(phrase.tag is Tag.QUESTION for phrase in clause.prefix)
    if not clause.verb and clause.complements:
        first = clause.complements[0]
        has_predicate = first.tag is not Tag.CONJUNCTION and first.text not in ("more", "the other")
        # "9 30" is not an equation.
        has_predicate &= not (subject and subject.text.isdigit() and first.text[0].isdigit())
    if not (clause.verb or (subject and has_predicate)):
        return " ".join(filter(None, [*words, *question, *_realize_fragment(clause)]))
    verb_words = _realize_verb_group(clause, subject, is_question and not is_subject_question)
    complements = _realize_complements(clause)
    subject_words = []
    if clause.subject:
        is_person = clause.verb and clause.verb.text in vocabulary.EXPERIENCER_VERBS
        text = format_nominal(clause.subject)
        subject_words = [text.removesuffix("/it") if is_person else text]
    if is_subject_question:
        words += [*question, *verb_words, *complements]
    elif is_question and clause.subject:
        words += [*question, verb_words[0], *subject_words, *verb_words[1:], *complements]
    else:
        words += [*subject_words, *verb_words, *complements, *question]
    return " ".join(filter(None, words)).replace("can not", "cannot").replace(" ,", ",")


def _resolve_implicit_subject(clause: ClauseStructure, shared_subject: Phrase | None) -> bool:
    """Supply a dummy subject where English needs one. Return whether the question word is one."""
    if clause.subject or shared_subject:
        return False
    verb, complements = clause.verb, clause.complements
    if clause.question and (verb or complements):
        is_nominal = clause.question.head in ("who", "which", "how many")
        has_object = any(phrase.is_nominal for phrase in complements)
        if is_nominal or (clause.question.head == "what" and (has_object or not verb)):
            is_plural = clause.question.head == "how many"
            clause.subject = Phrase(Tag.NOUN, "", frozenset(), is_plural=is_plural, is_person=True)
            return True
    first = complements[0] if complements else None
    is_malfunction = verb and verb.text in ("work", "fit") and clause.negation and not complements
    is_affecting = verb and verb.text == "bother" and not clause.negation
    if verb and (verb.text in vocabulary.IMPERSONAL_VERBS or is_malfunction or is_affecting):
        clause.subject = Phrase(Tag.NOUN, "it", frozenset())
    elif verb and verb.text == "have" and first and first.tag is Tag.NOUN:
        is_possessed = first.text.startswith(_POSSESSIVES)
        if not (
            first.text.startswith(_WISH_WORDS) or is_possessed or clause.modal or clause.is_perfect
        ):
            clause.subject = Phrase(
                Tag.NOUN, _EXISTENTIAL_SUBJECT, frozenset(), "", first.is_plural
            )
            clause.verb = None
    return False


def _realize_prefix(prefix: Sequence[Phrase], has_continuation: bool) -> list[str]:
    words = list(_realize_phrases(prefix, governor=None))
    if prefix and has_continuation and prefix[-1].tag in (Tag.NOUN, Tag.PRONOUN, Tag.ADJECTIVE):
        words[-1] += ","
    return words


def _realize_fragment(clause: ClauseStructure) -> list[str]:
    """Realize a clause with no predicate or no subject, which takes no copula."""
    words = [clause.modal] if clause.modal else []
    words += ["already"] if clause.is_perfect else []
    words += [clause.negation] if clause.negation else []
    words += [adverb.text for adverb in clause.adverbs]
    words += ["be"] if clause.modal and clause.complements else []
    if subject := clause.subject:
        is_pronoun = subject.tag is Tag.PRONOUN
        words.append(format_nominal(subject, is_subject=False) if is_pronoun else subject.text)
    return [*words, *_realize_phrases(clause.complements, governor=None)]


def _find_tense(clause: ClauseStructure) -> str:
    """Return "past" or "future" if a time phrase shows one, and otherwise "present"."""
    if clause.is_perfect and clause.question and clause.question.text == "when":
        return "past"
    if clause.verb and not clause.modal and any(a.text == "just" for a in clause.adverbs):
        return "past"
    for previous, phrase in pairwise((None, *clause.prefix, *clause.complements)):
        if phrase and phrase.tag is Tag.TIME and not (previous and previous.tag is Tag.PREPOSITION):
            if phrase.head in vocabulary.PAST_TIMES or phrase.text.endswith(" ago"):
                return "past"
            if phrase.text.startswith("last "):
                return "past"
            if phrase.head in vocabulary.FUTURE_TIMES or phrase.text.startswith("next "):
                return "future"
    return "present"


def _realize_verb_group(
    clause: ClauseStructure, subject: Phrase | None, is_inverted: bool
) -> list[str]:
    """Return the verb with its auxiliaries, negation and adverbs. The finite word is first."""
    tense, verb = _find_tense(clause), clause.verb.text if clause.verb else "be"
    if verb == "lost":
        tense, verb = "past", "lose"
    modal, negation = clause.modal, clause.negation.removesuffix(" yet")
    if tense == "future" and subject and clause.verb and verb not in vocabulary.STATIVE_VERBS:
        is_conditional = any(phrase.text == "if" for phrase in clause.prefix)
        modal = modal or ("" if is_conditional or clause.is_perfect else "will")
    is_perfect = clause.is_perfect or (clause.negation == "not yet" and verb != "be")
    is_perfect = is_perfect and not (modal or tense == "past")
    # Each verb with the Penn Treebank tag that it requires of the next.
    chain = [(modal, "VB")] if modal else []
    chain += [("have", "VBN")] if is_perfect else []
    chain += [("be", "VBN")] if _is_passive(clause, verb) else []
    if not chain and verb != "be" and (negation or (is_inverted and clause.subject)):
        chain.append(("do", "VB"))
    if clause.verb or clause.complements or clause.question or not modal:
        chain.append((verb, ""))
    words = [modal or _conjugate_verb(chain[0][0], subject, tense == "past")]
    words += [_inflect_verb(lemma, tag) for (_, tag), (lemma, _) in pairwise(chain)]
    adverbs = [adverb.text for adverb in clause.adverbs]
    adverbs += ["already"] if clause.is_perfect and modal else []
    if len(chain) == 1 and verb != "be":
        return [*adverbs, *words]
    # "still not" and "really not" differ in meaning from "not still" and "not really".
    early = [adverb for adverb in adverbs if adverb in _PRENEGATIVE_ADVERBS]
    late = [adverb for adverb in adverbs if adverb not in early]
    if negation and not is_inverted and verb != "be":
        return [*early, words[0], negation, *late, *words[1:]]
    return [words[0], *early, *filter(None, [negation]), *late, *words[1:]]


def _is_passive(clause: ClauseStructure, verb: str) -> bool:
    is_thing = clause.subject is not None and not clause.subject.is_person
    complements = clause.complements
    has_object = complements and (complements[0].is_nominal or complements[0].tag is Tag.VERB)
    return is_thing and verb in vocabulary.TRANSITIVE_VERBS and not (has_object or clause.question)


def _conjugate_verb(verb: str, subject: Phrase | None, is_past: bool) -> str:
    person = subject.text if subject and subject.tag is Tag.PRONOUN else "3p"
    is_third_singular = subject is not None and person == "3p" and not subject.is_plural
    if verb != "be":
        return _inflect_verb(verb, "VBD" if is_past else "VBZ" if is_third_singular else "VB")
    if is_past:
        return "was" if is_third_singular or person == "1p" else "were"
    return "is" if is_third_singular else "am" if person == "1p" else "are"


def _inflect_verb(verb: str, penn_tag: str) -> str:
    lemma, separator, particles = verb.partition(" ")
    form = lemma if penn_tag == "VB" else inflect_lemma(lemma, penn_tag) or lemma
    return form + separator + particles


def _realize_complements(clause: ClauseStructure) -> list[str]:
    governor = clause.verb or Phrase(Tag.VERB, "be", frozenset())
    if clause.subject and not clause.subject.is_person and clause.complements:
        # A thing causes an emotion: "THAT INTERESTED" is "that is interesting".
        first = clause.complements[0]
        degree, separator, adjective = first.text.rpartition(" ")
        if adjective in vocabulary.EMOTION_PARTICIPLES:
            first.text = f"{degree}{separator}{adjective.removesuffix('ed')}ing"
    is_finite = not (clause.modal or clause.negation or clause.is_perfect) and clause.verb
    if clause.negation and clause.complements and clause.complements[-1].text == "more":
        clause.complements[-1] = Phrase(Tag.ADVERB, "anymore", frozenset())
    is_past = _find_tense(clause) == "past"
    words = list(
        _realize_phrases(
            clause.complements, governor, clause.subject if is_finite else None, is_past
        )
    )
    return words + (["yet"] if clause.negation == "not yet" else [])


def _realize_phrases(
    phrases: Sequence[Phrase],
    governor: Phrase | None,
    subject: Phrase | None = None,
    is_past: bool = False,
) -> Iterator[str]:
    """Realize what follows the verb `governor`. A conjoined verb agrees with `subject`."""
    previous, verb = governor, governor.text if governor else ""
    for phrase in phrases:
        previous_tag = previous.tag if previous else None
        if phrase.text == "the same" and previous is not governor and verb not in ("", "be"):
            yield "the same" if previous_tag in (Tag.VERB, Tag.PREPOSITION) else "too"
        elif phrase.is_nominal:
            yield from _realize_object(phrase, previous, verb)
        elif phrase.tag is Tag.TIME:
            is_bare = previous_tag is Tag.PREPOSITION or (verb == "be" and previous is governor)
            yield _format_time(phrase, is_bare)
        elif phrase.tag is Tag.ADJECTIVE and previous_tag is Tag.VERB:
            yield phrase.text if verb in _PREDICATIVE_VERBS else _derive_adverb(phrase.text)
        elif phrase.tag is not Tag.VERB:
            yield phrase.text
        elif previous_tag is Tag.INTERJECTION:
            yield f"for {_inflect_verb(phrase.text, 'VBG')}"
        elif previous is None:
            yield phrase.text
        elif marker := _select_verb_form(previous, verb):
            yield ("to " if marker == "to" else "") + _inflect_verb(phrase.text, _PENN_TAGS[marker])
            subject = None
        else:
            yield from () if previous_tag is Tag.CONJUNCTION else ["and"]
            yield _conjugate_verb(phrase.text, subject, is_past and subject is not None)
        previous, verb = phrase, phrase.text if phrase.tag is Tag.VERB else verb


def _derive_adverb(adjective: str) -> str:
    adverb = "well" if adjective == "good" else f"{adjective}ly"
    is_derived = "ADV" in get_lemmas_by_pos(adverb) and adjective not in _FLAT_ADVERBS
    return adverb if is_derived else adjective


def _select_verb_form(previous: Phrase, governing_verb: str) -> str | None:
    """Return the key in `_PENN_TAGS` of a non-finite verb, or None for a conjoined verb."""
    if previous.tag is Tag.CONJUNCTION:
        return None
    if previous.tag is Tag.MODAL or previous.text == "to":
        return "bare"
    if previous.tag is Tag.PREPOSITION:
        return "gerund"
    if governing_verb in vocabulary.BARE_INFINITIVE_VERBS:
        return "bare"
    if previous.head in ("something", "anything", "nothing", "someone", "time", "way", "chance"):
        return "to"
    if governing_verb in vocabulary.GERUND_VERBS:
        return "gerund"
    if previous.tag in (Tag.ADJECTIVE, Tag.QUESTION, Tag.NEGATION):
        return "to"
    takes_infinitive = vocabulary.INFINITIVE_VERBS, vocabulary.OBJECT_CONTROL_VERBS, ("be", "use")
    return "to" if any(governing_verb in verbs for verbs in takes_infinitive) else None


def _realize_object(phrase: Phrase, previous: Phrase | None, verb: str) -> Iterator[str]:
    previous_tag = previous.tag if previous else None
    is_measure = phrase.text[0].isdigit() and phrase.tag is Tag.NOUN
    if previous_tag is Tag.VERB and verb in vocabulary.OBJECT_PREPOSITIONS and not is_measure:
        yield vocabulary.OBJECT_PREPOSITIONS[verb]
    elif previous and previous.tag is Tag.ADJECTIVE:
        yield vocabulary.ADJECTIVE_PREPOSITIONS.get(previous.head.rpartition(" ")[2], ",")
    elif previous and previous.is_nominal:
        is_recipient = phrase.is_person and not previous.is_person
        if (verb in vocabulary.TRANSFER_VERBS and is_recipient) or (
            verb in ("send", "bring", "take") and previous.is_person and _is_location(phrase)
        ):
            yield "to"
        elif verb not in vocabulary.DITRANSITIVE_VERBS and not is_measure:
            yield ","
    elif phrase.head.lower() in MONTH_NUMBERS and previous_tag is not Tag.PREPOSITION:
        yield from ["in"] if verb not in ("be", "") else ()
    is_indefinite = (
        verb in vocabulary.INDEFINITE_OBJECT_VERBS and previous_tag is not Tag.PREPOSITION
    )
    is_indefinite |= phrase.text in ("minute", "moment", "second")
    yield format_nominal(phrase, is_subject=False, is_definite=not is_indefinite)


def _is_location(phrase: Phrase) -> bool:
    return phrase.head in vocabulary.LOCATION_NOUNS


def _format_time(phrase: Phrase, is_bare: bool) -> str:
    """Add the preposition that a time takes as an adverbial, unless `is_bare`."""
    text, first_word = phrase.text, phrase.text.partition(" ")[0].lower()
    if text in ("past", "morning", "afternoon", "evening"):
        return f"the {text}" if is_bare else f"in the {text}"
    if is_bare:
        return text
    if ":" in first_word or text in DAY_PARTS:
        return f"at {text}"
    if first_word in WEEKDAYS:
        return f"on {text}"
    return f"in {text}" if text.isdigit() else text
