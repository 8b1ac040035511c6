"""Pronominal indexing (pointing signs) and spatial agreement of directional verbs."""

from collections.abc import Iterable, Mapping, Sequence, Set

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.clauses import Clause
from signavox.gloss.grammar.token import SENTINEL, Token, Tokens, get_token, get_trigram
from signavox.gloss.grammar.word_classes import NOMINAL_POS, Pos, make_word_set
from signavox.lexicon.sentence import NonManualMarker

_PRONOUNS_BY_PERSON = {
    "1p": ("i me", "my mine", "myself"),
    "2p": ("you", "your yours", "yourself yourselves"),
    "3p": ("he him she her it", "his hers its", "himself herself itself themselves"),
    "1p-pl": ("we us", "our ours", ""),
    "3p-pl": ("they them", "their theirs", ""),
}
_PRONOUN_GLOSSES = {
    word: f"{prefix}-{person}"
    for person, forms in _PRONOUNS_BY_PERSON.items()
    for prefix, paradigm in zip(("IX", "POSS", "SELF"), forms, strict=True)
    for word in paradigm.split()
} | {"ourselves": "SELF-1p"}
_GENDER_PARADIGMS = {
    word: paradigm
    for paradigm in ("he him his himself", "she her hers herself")
    for word in paradigm.split()
}
_REPORTING_VERBS = make_word_set("say tell ask")
# Body-anchored signs, which need no possessive when the possessor is the subject.
_BODY_PARTS = make_word_set(
    "head face eye ear nose mouth tooth hair neck shoulder arm hand finger knee leg foot ankle "
    "stomach throat heart body"
)


def assign_loci(tokens: Iterable[Token]) -> dict[str, str]:
    """Map gendered pronouns to "right" or "left". Empty unless `tokens` has both genders."""
    words = (token.text for token in tokens if token.pos != Pos.NAME)
    paradigms = list(dict.fromkeys(filter(None, map(_GENDER_PARADIGMS.get, words))))
    if len(paradigms) < 2:
        return {}
    return dict.fromkeys(paradigms[0].split(), "right") | dict.fromkeys(
        paradigms[1].split(), "left"
    )


def apply_pronoun_indexing(clauses: Sequence[Clause], loci: Mapping[str, str]) -> None:
    """Gloss pronouns as pointing signs, omitting a subject that repeats the previous clause's."""
    active_subject: str | None = None
    for clause in clauses:
        subject, last = _find_subject(clause), clause.tokens[-1]
        needs_subject = clause.is_inverted or clause.governor_lemma in _REPORTING_VERBS
        if subject.text == active_subject and not needs_subject and _has_content_word(clause):
            subject.omit_sign()
        if subject.text:
            active_subject = subject.text if subject.text in english.SUBJECT_PRONOUNS else None
        # A final nominal could be parsed as the next subject, and a condition has separate scope.
        ends_with_nominal = last.pos in NOMINAL_POS and last.text != "it"
        if ends_with_nominal or NonManualMarker.CONDITION in last.markers:
            active_subject = None
        for index in range(len(clause.tokens)):
            _resolve_pronoun(clause, index, subject, loci)


def _find_subject(clause: Clause) -> Token:
    """Return the last nominal before the verb, or `SENTINEL`."""
    verb_index = clause.find_pos_index(*english.VERBAL_POS) if clause.has_verb else 0
    return next((t for t in reversed(clause.tokens[:verb_index]) if t.pos in NOMINAL_POS), SENTINEL)


def _has_content_word(clause: Clause) -> bool:
    content_pos = (Pos.VERB, Pos.ADJECTIVE, Pos.NOUN, Pos.NAME, Pos.NUMBER)
    return any(
        t.pos in content_pos or (t.pos == Pos.ADVERB and not t.closed_class) for t in clause.tokens
    )


def _resolve_pronoun(clause: Clause, index: int, subject: Token, loci: Mapping[str, str]) -> None:
    left, token, right = get_trigram(clause.tokens, index)
    if token.pos == Pos.GENITIVE:
        # A temporal genitive ("today's news") has no possessor to index.
        is_temporal = left.pos == Pos.ADVERB or left.lemma in ("day", "week", "year", "hour")
        token.set_glosses(*([] if is_temporal else ["POSS-3p"]))
    elif token.text == "whose":
        token.set_substitutions("who", "its")
    elif token.text == "it" and token.pos != Pos.NAME:
        # Anaphoric and expletive "it" are omitted unless the phrase would be incomplete.
        is_object = left.pos == Pos.PREPOSITION and not left.is_resolved and left.text != "to"
        is_isolated = token is subject and not (_has_content_word(clause) or "not" in clause.words)
        token.set_glosses(*(["IX-3p"] if is_object or is_isolated else []))
    elif token.text in _PRONOUN_GLOSSES and token.pos != Pos.NAME:
        is_possessive = token.pos == Pos.DETERMINER
        gloss = "POSS-3p" if is_possessive and token.text == "her" else _PRONOUN_GLOSSES[token.text]
        matches_subject = _PRONOUN_GLOSSES.get(subject.text, "").replace("IX", "POSS") == gloss
        if is_possessive and matches_subject and not loci and right.lemma in _BODY_PARTS:
            token.omit_sign()
        token.set_glosses(f"{gloss}:{loci[token.text]}" if token.text in loci else gloss)


def apply_verb_agreement(tokens: Tokens, directional_glosses: Set[str]) -> None:
    """Inflect each directional verb whose subject and object both have loci: HELP:2p>1p."""
    source = None
    for index in range(len(tokens)):
        left, token, right = get_trigram(tokens, index)
        gloss = "".join(token.glosses or ())
        if token.pos == Pos.VERB and gloss in directional_glosses:
            target = _get_locus(get_token(tokens, index + 2) if right.text == "to" else right)
            # In "give it back", "it" is the theme and not the recipient.
            if source and target and source != target and right.text != "it":
                token.glosses = (f"{gloss}:{source}>{target}",)
        if token.pos in NOMINAL_POS:
            source = None if left.pos in (Pos.VERB, Pos.PREPOSITION) else _get_locus(token)


def _get_locus(token: Token) -> str | None:
    gloss = "".join(token.glosses or ())
    if not gloss.startswith("IX-") or "-pl" in gloss or "loc" in gloss:
        return None
    return gloss.removeprefix("IX-").rpartition(":")[2]
