"""Conversion of passive clauses to active voice, as ASL has no passive."""

from signavox.gloss.grammar.clauses import Clause
from signavox.gloss.grammar.senses import is_animate
from signavox.gloss.grammar.time_phrases import is_time_phrase
from signavox.gloss.grammar.token import SENTINEL, Token, add_marker
from signavox.gloss.grammar.word_classes import NEGATIVE_WORDS, Form, Pos, make_word_set
from signavox.lexicon.sentence import NonManualMarker

# After "by", these denote an instrument or manner and not an agent: "sent by mail".
_INSTRUMENT_NOUNS = make_word_set(
    "mail email air sea train bus car hand phone check card mistake accident "
    "text appointment request"
)
# Participles that state their subject's condition. Any other passive of an animate subject needs
# an agent, as "I was told" would otherwise read as IX-1p TELL.
_STATIVE_PARTICIPLES = make_word_set(
    "born married divorced engaged retired located seated finished done gone supposed allowed "
    "permitted required expected scheduled registered enrolled insured involved prepared lost "
    "hurt injured qualified entitled used dressed stuck fired charged billed booked set based "
    "known closed opened limited beat scared worried confused surprised concerned satisfied "
    "excited pleased disappointed interested tired bored impressed embarrassed shocked frustrated "
    "thrilled delayed graduated stressed annoyed related exhausted delighted amazed relieved "
    "depressed terrified frightened overwhelmed puzzled determined experienced employed trained "
    "infected vaccinated licensed provided"
)


def convert_to_active_voice(clause: Clause) -> None:
    """Swap subject and agent, so that "John was hit by Mary" is not glossed JOHN HIT MARY."""
    tokens, verb = clause.tokens, clause.head
    auxiliary = verb.find_child("auxpass")
    if verb.pos != Pos.VERB or verb not in tokens or auxiliary not in tokens:
        return
    if verb.lemma == "call" and _has_naming_sense(clause):
        verb.set_substitutions("name")
        return
    # A conjunct shares the subject of its head: "she is ill and should be picked up".
    is_shared = verb.subject is SENTINEL and verb.relation == "conj"
    subject = verb.head.subject if verb.head and is_shared else verb.subject
    is_topic = NonManualMarker.TOPIC in subject.markers
    patient = [token for token in tokens if token.index in subject.subtree]
    if subject in clause.wh_phrase or not (subject in patient or is_topic or is_shared):
        return
    is_stative = verb.text in _STATIVE_PARTICIPLES or verb.form not in (Form.PAST, Form.BASE)
    if auxiliary.lemma == "get" and not is_stative:
        auxiliary.pos, auxiliary.lemma = Pos.AUXILIARY, "be"
    preposition = next((child for child in verb.children if child.text == "by"), SENTINEL)
    agent_head = preposition.find_child("pobj")
    agent = [token for token in tokens if token.index in agent_head.subtree]
    is_agent = agent_head.pos != Pos.NUMBER and (
        len(agent) > 1 or agent_head.text not in _INSTRUMENT_NOUNS
    )
    if not (agent and is_agent) or is_time_phrase([agent_head]) or agent_head.tag == "VBG":
        if is_stative or not is_animate(subject):
            return
        if subject.pos == Pos.NOUN and _topicalize_patient(clause, patient):
            return
        agent, preposition = [Token("someone", pos=Pos.PRONOUN)], SENTINEL
    elif agent_head.subtree.stop > max(token.index for token in tokens) + 1:
        return  # a relative clause follows the agent
    if any(token.text in NEGATIVE_WORDS for token in patient) and preposition is SENTINEL:
        return
    moved = {*patient, *agent, preposition}
    start = tokens.index(patient[0]) if patient else clause.start_index
    rest = [token for token in tokens[start:] if token not in moved]
    if verb not in rest:
        return
    for token in agent:
        token.markers |= verb.markers
    end = rest.index(verb) + 1
    tokens[start:] = agent + rest[:end] + patient + rest[end:]


def _topicalize_patient(clause: Clause, patient: list[Token]) -> bool:
    """Mark `patient` as a fronted object, unless the clause's brows already have a marker."""
    is_negative = any(token.text in NEGATIVE_WORDS for token in patient)
    if not patient or is_negative or clause.is_inverted or clause.head.markers:
        return False
    add_marker(patient, NonManualMarker.TOPIC)
    return True


def _has_naming_sense(clause: Clause) -> bool:
    """Match "it is called a rash", but not "you will be called next week"."""
    complement = clause.head.find_child("oprd", "dobj", "attr")
    has_name = complement is not SENTINEL and not is_time_phrase([complement])
    return has_name or "what" in clause.words
