"""Analysis of a clause into its subject, auxiliaries, verb and complements, in English order."""

from dataclasses import dataclass, field
from itertools import pairwise

from signavox.gloss.english import vocabulary
from signavox.gloss.english.phrases import Phrase, format_question_phrase
from signavox.gloss.english.words import PERFECT_ASPECT, Tag

_AUXILIARY_TAGS = (Tag.MODAL, Tag.NEGATION)
_DEFINITE_MODIFIERS = ("best", "first", "wrong", "right", "latest")
_NOMINAL_QUESTION_WORDS = ("what", "which", "how many", "how much")


@dataclass(slots=True)
class ClauseStructure:
    prefix: list[Phrase] = field(default_factory=list)  # conjunctions, times and unattached topics
    question: Phrase | None = None
    subject: Phrase | None = None
    modal: str = ""
    is_perfect: bool = False
    negation: str = ""
    adverbs: list[Phrase] = field(default_factory=list)
    verb: Phrase | None = None
    complements: list[Phrase] = field(default_factory=list)


def analyze_clause(phrases: list[Phrase], is_question: bool) -> ClauseStructure:
    structure = ClauseStructure()
    phrases = _merge_nominals(phrases)
    if is_question:
        phrases = _extract_question(phrases, structure)
    verb_index = next((i for i, phrase in enumerate(phrases) if phrase.tag is Tag.VERB), None)
    if verb_index is not None and (index := _find_verb_before_subject(phrases, is_question)) >= 0:
        _analyze_subject_final_clause(phrases, index, structure)
    elif verb_index is None or _is_copular(phrases[:verb_index]):
        _analyze_copular_clause(phrases, structure)
    else:
        _analyze_verbal_clause(phrases, verb_index, structure)
    return structure


def _merge_nominals(phrases: list[Phrase]) -> list[Phrase]:
    """Join "X and Y" before the predicate, and drop pointing signs that repeat a referent."""
    merged: list[Phrase] = []
    has_verb = any(phrase.tag is Tag.VERB for phrase in phrases)
    for phrase in phrases:
        previous = merged[-1] if merged else None
        if previous and previous.tag is phrase.tag is Tag.PRONOUN and previous.text == phrase.text:
            continue
        is_pointing = phrase.tag is Tag.PRONOUN and phrase.text == "3p"
        if previous and is_pointing and previous.tag is Tag.NOUN and previous.is_person:
            continue
        follows_pointing = previous and previous.tag is Tag.PRONOUN and previous.text == "3p"
        if follows_pointing and has_verb and phrase.tag is Tag.NOUN and phrase.is_person:
            merged.pop()
        elif phrase.is_nominal and _is_open_coordination(merged):
            first, conjunction = merged
            text = f"{format_nominal(first)} {conjunction.text} {format_nominal(phrase)}"
            is_plural, merged = conjunction.text == "and", []
            phrase = Phrase(Tag.NOUN, text, first.markers, text, is_plural, first.is_person)
        merged.append(phrase)
    return merged


def _is_open_coordination(phrases: list[Phrase]) -> bool:
    return len(phrases) == 2 and phrases[0].is_nominal and phrases[1].text in ("and", "or")


def format_nominal(phrase: Phrase, is_subject: bool = True, is_definite: bool = True) -> str:
    if phrase.tag is Tag.PRONOUN:
        pronoun = vocabulary.PRONOUNS[phrase.text]
        return pronoun.subject if is_subject else pronoun.object
    if not phrase.needs_article or phrase.text.startswith("the "):
        return phrase.text
    first_word = phrase.text.partition(" ")[0].lower()
    is_definite = is_definite or phrase.head in vocabulary.DEFINITE_NOUNS
    if is_definite or first_word[0].isdigit() or first_word in _DEFINITE_MODIFIERS:
        return f"the {phrase.text}"
    starts_with_vowel = first_word.startswith((*"aeiou", "hour", "honest", "honor"))
    starts_with_vowel = starts_with_vowel and not first_word.startswith(("uni", "use", "usu", "eu"))
    return f"{'an' if starts_with_vowel else 'a'} {phrase.text}"


def _extract_question(phrases: list[Phrase], structure: ClauseStructure) -> list[Phrase]:
    """Set `structure.question`, and return the other phrases."""
    indices = [index for index, phrase in enumerate(phrases) if phrase.tag is Tag.QUESTION]
    if not indices:
        return phrases
    question = structure.question = phrases[index := indices[-1]]
    # A signer can repeat the question word at both ends.
    removed = {i for i in indices if phrases[i].head == question.head}
    question = structure.question = max((phrases[i] for i in removed), key=lambda p: len(p.text))
    if question.text == "how many" and any(p.text in ("pay", "spend", "owe") for p in phrases):
        question.text = "how much"
    noun = phrases[index - 1]
    if index and question.text in _NOMINAL_QUESTION_WORDS and noun.tag is Tag.NOUN:
        is_bare = noun.text == noun.head and noun.head not in vocabulary.DETERMINERS
        is_bare = noun.needs_article or (is_bare and noun.text.islower())
        has_subject = any(phrase.is_nominal for phrase in phrases[: index - 1])
        if is_bare and (has_subject or question.text == "how many"):
            question.text = format_question_phrase(question.text, noun)
            removed.add(index - 1)
    return [phrase for index, phrase in enumerate(phrases) if index not in removed]


def _is_copular(preverbal: list[Phrase]) -> bool:
    """Return whether the verb follows a predicate, as in "IX-1p HAPPY MEET IX-2p"."""
    if preverbal and preverbal[-1].tag in (Tag.ADJECTIVE, Tag.PREPOSITION, Tag.INTERJECTION):
        return True
    is_pronoun_first = bool(preverbal) and preverbal[0].tag is Tag.PRONOUN
    return is_pronoun_first and any(
        phrase.tag in (Tag.ADJECTIVE, Tag.PREPOSITION) or phrase.text in ("here", "there")
        for phrase in preverbal
    )


def _absorb_auxiliary(phrase: Phrase, structure: ClauseStructure) -> bool:
    """Record `phrase` and return True, if it is an auxiliary whose position is free."""
    if phrase.tag is Tag.NEGATION and not structure.negation:
        structure.negation = phrase.text
    elif phrase.tag is Tag.MODAL and phrase.text == PERFECT_ASPECT:
        structure.is_perfect = True
    elif phrase.tag is Tag.MODAL and structure.modal in ("", "will", phrase.text):
        structure.modal = phrase.text
    elif phrase.tag is Tag.MODAL and phrase.text == "will":
        pass  # English modals have no future form.
    elif phrase.tag is Tag.ADVERB and phrase.text in vocabulary.PREVERBAL_ADVERBS:
        structure.adverbs.append(phrase)
    else:
        return False
    return True


def _absorb_preverbal_auxiliaries(
    phrases: list[Phrase], structure: ClauseStructure
) -> list[Phrase]:
    """Return the other phrases before the verb, which is last in `phrases`."""
    remaining = []
    for phrase, following in pairwise(phrases):
        # In "NOT BUSY SAME IX-1p EXPECT", the negation is not the verb's.
        is_local = phrase.tag is Tag.NEGATION and following.tag in (Tag.ADJECTIVE, Tag.PREPOSITION)
        if is_local or not _absorb_auxiliary(phrase, structure):
            remaining.append(phrase)
    return remaining


def _analyze_copular_clause(phrases: list[Phrase], structure: ClauseStructure) -> None:
    last = phrases[-1] if phrases else None
    is_object = len(phrases) < 2 or phrases[-2].tag is Tag.PREPOSITION
    if last and last.tag is Tag.PRONOUN and not is_object:
        first = next(p for p in phrases if p.tag not in (Tag.CONJUNCTION, Tag.TIME))
        if first is not last and first.text == last.text:
            phrases = phrases[:-1]
        elif first.tag is not Tag.PRONOUN and all(p.tag is not Tag.VERB for p in phrases):
            # "HUNGRY IX-2p" and "DOCTOR IX-1p" have a final subject.
            structure.subject, phrases = last, phrases[:-1]
    has_topic = [phrase.tag for phrase in phrases[:2]] == [Tag.NOUN, Tag.PRONOUN]
    if has_topic and len(phrases) > 2 and not structure.subject:
        structure.prefix, phrases = phrases[:1], phrases[1:]
    for phrase in phrases:
        if structure.complements:
            structure.complements.append(phrase)
        elif phrase.is_nominal and not structure.subject:
            structure.subject = phrase
        elif (
            phrase.tag in (Tag.CONJUNCTION, Tag.TIME)
            and not (structure.subject or structure.negation)
        ) or (
            (phrase.text == "maybe" or phrase.tag is Tag.QUESTION)
            and not (structure.subject or structure.negation)
        ):
            structure.prefix.append(phrase)
        elif not _absorb_auxiliary(phrase, structure):
            structure.complements.append(phrase)
    subject, complements = structure.subject, structure.complements
    if subject and subject.tag is Tag.NOUN and [phrase.text for phrase in complements] == ["none"]:
        if subject.needs_article or subject.text == subject.head:
            subject.text, structure.complements = f"no {subject.text}", []
    elif (
        subject
        and subject.predicate
        and not (structure.question or (subject.is_person and complements))
    ):
        if all(phrase.tag in (Tag.PREPOSITION, Tag.TIME) for phrase in complements[:1]):
            complements.insert(0, subject.predicate)
            subject.text, subject.is_plural = subject.text.partition(" ")[0], False
    elif len(complements) == 2 and complements[1].head in vocabulary.ADJECTIVE_PREPOSITIONS:
        if complements[0].is_nominal:
            complements.reverse()
    elif subject and len(complements) > 1:
        _absorb_final_auxiliaries(structure)


def _find_verb_before_subject(phrases: list[Phrase], is_question: bool) -> int:
    """Return the verb's index if its subject is a final pronoun (TEA WANT IX-2p), or else -1."""
    *rest, last = phrases
    if last.tag is not Tag.PRONOUN or any(phrase.tag is Tag.PRONOUN for phrase in rest):
        return -1
    index = max(index for index, phrase in enumerate(rest) if phrase.tag is Tag.VERB)
    preceding = [phrase for phrase in rest[:index] if phrase.is_nominal]
    if rest[-1].tag is Tag.PREPOSITION or any(phrase.is_person for phrase in preceding):
        return -1
    if rest[-1].tag is not Tag.VERB:
        is_subject = rest[-1].tag in _AUXILIARY_TAGS or not preceding
        return index if is_subject and rest[index].text not in vocabulary.DITRANSITIVE_VERBS else -1
    is_expected_subject = last.text == ("2p" if is_question else "1p")
    if rest[index].text in vocabulary.EXPERIENCER_VERBS or rest[index].text == "have":
        return index if preceding or is_expected_subject else -1
    is_subject = last.text == "2p" and (is_question or bool(preceding))
    return index if is_subject and rest[index].text not in vocabulary.AFFECTING_VERBS else -1


def _analyze_subject_final_clause(
    phrases: list[Phrase], verb_index: int, structure: ClauseStructure
) -> None:
    structure.subject, structure.verb = phrases[-1], phrases[verb_index]
    fronted: list[Phrase] = []
    for phrase in _absorb_preverbal_auxiliaries(phrases[: verb_index + 1], structure):
        if phrase.tag in (Tag.CONJUNCTION, Tag.TIME) and not fronted:
            structure.prefix.append(phrase)
        else:
            fronted.append(phrase)
    # "OPTION DISCUSS WANT IX-2p" is head-final throughout.
    if fronted and fronted[-1].tag is Tag.VERB:
        fronted.insert(0, fronted.pop())
    structure.complements = [*fronted, *phrases[verb_index + 1 : -1]]
    _absorb_final_auxiliaries(structure)


def _analyze_verbal_clause(
    phrases: list[Phrase], verb_index: int, structure: ClauseStructure
) -> None:
    structure.verb, structure.complements = phrases[verb_index], phrases[verb_index + 1 :]
    preverbal = _absorb_preverbal_auxiliaries(phrases[: verb_index + 1], structure)
    nominal_indices = [
        index
        for index, phrase in enumerate(preverbal)
        if phrase.is_nominal and not (index and preverbal[index - 1].tag is Tag.PREPOSITION)
    ]
    if not nominal_indices:
        structure.prefix = preverbal
        return _absorb_final_auxiliaries(structure)
    pronoun_indices = [index for index in nominal_indices if preverbal[index].tag is Tag.PRONOUN]
    subject = structure.subject = preverbal[index := (pronoun_indices or nominal_indices)[-1]]
    structure.prefix, modifiers = preverbal[:index], preverbal[index + 1 :]
    complements = structure.complements
    if len(complements) > 0 and subject.tag is complements[-1].tag is Tag.PRONOUN:
        is_copy = subject.text == complements[-1].text
        is_object = len(complements) == 1 and subject.text.startswith("3p")
        if is_copy and not is_object and phrases[-2].tag is not Tag.PREPOSITION:
            complements.pop()
    _absorb_final_auxiliaries(structure)
    if subject.tag is Tag.NOUN and modifiers and modifiers[0].tag is Tag.PREPOSITION:
        texts = (format_nominal(p, False) if p.is_nominal else p.text for p in modifiers)
        subject.text, modifiers = " ".join([subject.text, *texts]), []
    has_object = any(
        phrase.is_nominal and previous.tag is not Tag.PREPOSITION
        for previous, phrase in pairwise([structure.verb, *complements])
    )
    is_thing = not subject.is_person and subject.head not in vocabulary.INDEFINITE_PRONOUNS
    objects = []
    if not has_object and structure.prefix and structure.prefix[-1].is_nominal:
        if len(structure.prefix) == 1 or structure.prefix[-2].tag is not Tag.PREPOSITION:
            objects.append(structure.prefix.pop())
    elif is_thing and not has_object and structure.verb.text in vocabulary.EXPERIENCER_VERBS:
        structure.subject, objects = None, [subject]
    # The object belongs to the last verb of a chain: "TEA IX-1p WANT DRINK".
    chain_length = next((i for i, p in enumerate(complements) if p.tag is not Tag.VERB), None)
    index = len(complements) if chain_length is None else chain_length
    complements[index:index] = [*objects, *(p for p in modifiers if p.is_nominal)]
    complements += [phrase for phrase in modifiers if not phrase.is_nominal]
    return None


def _absorb_final_auxiliaries(structure: ClauseStructure) -> None:
    """A modal, negation or FINISH can follow its verb phrase."""
    complements = structure.complements
    while complements:
        last = complements[-1]
        follows_verb = len(complements) == 1 and structure.verb is not None
        if last.text == "finish" and structure.verb and (len(complements) > 1 or follows_verb):
            governor = complements[-2].text if len(complements) > 1 else structure.verb.text
            if governor in vocabulary.INFINITIVE_VERBS:
                break
            structure.is_perfect = True
        elif last.text in ("need", "want") and last.tag is Tag.VERB and structure.verb:
            if structure.verb.text not in vocabulary.CLAUSAL_VERBS:
                structure.verb, complements[:] = last, [structure.verb, *complements[:-1]]
            break
        elif last.text == "none" and len(complements) > 1 and complements[-2].tag is Tag.NOUN:
            noun = complements[-2]
            if noun.text != noun.head and not noun.needs_article:
                break
            noun.text, noun.needs_article = f"no {noun.text}", False
        elif not (last.tag in _AUXILIARY_TAGS or last.text == "never") or not _absorb_auxiliary(
            last, structure
        ):
            break
        complements.pop()
