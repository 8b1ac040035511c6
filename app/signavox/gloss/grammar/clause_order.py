"""Clause reordering: conditions and topics are fronted and get their non-manual markers."""

from collections.abc import Sequence
from itertools import pairwise

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.clauses import Clause, find_noun_phrase_end, iterate_ancestors
from signavox.gloss.grammar.token import (
    SENTINEL,
    SpanMatch,
    Token,
    Tokens,
    add_marker,
    get_text,
    get_texts,
    get_token,
    get_trigram,
    make_inserted_token,
)
from signavox.gloss.grammar.word_classes import INDIRECT_QUESTION_VERBS, Pos, make_word_set
from signavox.lexicon.sentence import NonManualMarker

_TOPIC_PREFIXES = (["as", "for"], ["as", "to"], ["speaking", "of"], ["regarding"])
_DEFINITE_DETERMINERS = english.DEMONSTRATIVES | english.POSSESSIVES | {"the"}
_SUBORDINATOR_PHRASES = {
    "as long as": "if", "so long as": "if", "provided that": "if", "providing that": "if",
    "on condition that": "if", "in the event that": "if", "in the event of": "if",
    "in case of": "if", "as soon as": "after", "as needed": "if needed",
    "as necessary": "if needed", "as required": "if needed", "except when": "unless",
    "except if": "unless", "now that": "because", "prior to": "before",
    "other than": "except", "apart from": "except", "aside from": "except",
}  # fmt: skip
_SUBORDINATOR_FIRST_WORDS = {phrase.split()[0] for phrase in _SUBORDINATOR_PHRASES}
# With these, "I do not think X" means "I think not X".
_NEGATION_RAISING_VERBS = make_word_set("think believe")


def match_subordinator_phrase(tokens: Tokens, index: int) -> SpanMatch:
    """Replace a multiword conjunction with a word that the parser knows: "as long as" is "if"."""
    left, token, right = get_trigram(tokens, index)
    starts_clause = right.text in english.SUBJECT_PRONOUNS | english.POSSESSIVES | {"the", "there"}
    if token.text in ("provided", "providing") and left.text == "," and starts_clause:
        return [Token("if")], index + 1
    if token.text not in _SUBORDINATOR_FIRST_WORDS:
        return None
    for end in range(index + 2, index + 5):
        phrase = " ".join(get_texts(tokens, index, end))
        if replacement := _SUBORDINATOR_PHRASES.get(phrase):
            right = get_token(tokens, end)
            # "As soon as possible" and "as long as 3 days" are comparisons.
            is_clause = right.closed_class in (Pos.PRONOUN, Pos.DETERMINER) or right.text == "there"
            is_comparison = phrase.endswith(" as") and (
                not is_clause
                or get_texts(tokens, end + 1, end + 2) in (["can"], ["want"], ["like"])
            )
            if is_comparison or (phrase == "as required" and right.text == "by"):
                return None
            return list(map(Token, replacement.split())), end
    return None


def reorder_clauses(clauses: Sequence[Clause], question_clauses: Sequence[Clause]) -> list[Clause]:
    ordered: list[Clause] = []
    main_index = 0  # where the latest main clause starts in `ordered`
    has_main_verb = False  # in `ordered[main_index:]`
    condition_head: Token | None = None
    is_fronted = False  # the current condition moves before its main clause
    question_set = set(question_clauses)
    last_verb_index = max((i for i, clause in enumerate(clauses) if clause.has_verb), default=0)
    for index, clause in enumerate(clauses):
        next_clause = clauses[index + 1] if index + 1 < len(clauses) else None
        if index and clause.has_verb:
            _omit_subordinators(clause, clauses[index - 1].tokens[-1])
        _rewrite_apology(clause, next_clause)
        if next_clause and not has_main_verb:
            _rewrite_concession(clause, next_clause)
        # A misparse must not extend a leading condition over the only remaining predicate.
        is_consequent = (
            clause.after_boundary
            and not is_fronted
            and (index >= last_verb_index or _is_imperative(clause))
        )
        if (
            condition_head is None
            or is_consequent
            or not _continues_condition(clause, condition_head)
        ):
            condition_head = clause.head if _match_condition(clause, len(clauses)) else None
            is_fronted = has_main_verb and not (index < last_verb_index and clause.after_boundary)
            # In "on Monday, or sooner if it snows", the condition limits only the fragment.
            is_fronted &= not _is_trailing_fragment(clauses[index - 1], clause)
            if condition_head and not is_fronted:
                has_main_verb = False
        if condition_head:
            add_marker(clause.tokens, NonManualMarker.CONDITION)
            ordered.insert(main_index if is_fronted else len(ordered), clause)
            main_index = main_index + 1 if is_fronted else len(ordered)
            continue
        if next_clause and clause not in question_set and _match_topic(clause, next_clause):
            add_marker(clause.tokens, NonManualMarker.TOPIC)
        elif clause.has_verb and _starts_main_clause(clause):
            main_index = len(ordered) if has_main_verb else main_index
        has_main_verb |= clause.has_verb
        ordered.append(clause)
    return ordered


def _is_trailing_fragment(previous: Clause, clause: Clause) -> bool:
    is_fragment = previous.after_boundary and not previous.has_verb and previous.tokens[0].index > 0
    is_alternative = previous.words[-2:-1] == ["or"] and previous.tokens[-1].pos == Pos.ADVERB
    return (is_fragment or is_alternative) and not clause.after_boundary


def _is_imperative(clause: Clause) -> bool:
    verb = get_token(clause.tokens, clause.start_index)
    return verb.tag == "VB" and verb.head is not None and clause.words[0] not in ("and", "or")


def _starts_main_clause(clause: Clause) -> bool:
    is_dependent = clause.head.relation in ("relcl", "advcl", "acl")
    return bool(clause.leading_words & {"and", "but", "so"}) or (
        clause.after_boundary and not is_dependent
    )


def _continues_condition(clause: Clause, condition_head: Token) -> bool:
    """Test whether `clause` is part of the condition that `condition_head` heads, or under it."""
    if condition_head.relation != "advcl":
        # The parser did not find the condition, so it extends to the next punctuation.
        is_attached = (
            clause.leading_words & {"and", "or", "that"} or clause.head.relation == "relcl"
        )
        return not clause.after_boundary and bool(is_attached or clause.head is condition_head)
    return condition_head in iterate_ancestors(clause.head)


def front_relative_topics(clauses: Sequence[Clause]) -> list[Clause]:
    """Mark a subject with a relative clause as a topic, and move it before its main clause.

    Conditions and questions keep their order, as they already have a brow marker.
    """
    ordered: list[Clause] = []
    for clause in clauses:
        ordered.append(clause)
        subject = clause.head.head or SENTINEL
        verb = subject.head or SENTINEL
        is_subject_relative = clause.head.relation == "relcl" and subject is verb.subject
        if not is_subject_relative or clause.after_boundary or len(ordered) < 2:
            continue
        host = ordered[-2]
        noun_phrase = [token for token in host.tokens if token.index in subject.subtree]
        if host.head is not verb or host.is_inverted or host.wh_phrase or host.tokens[0].markers:
            continue
        if subject.index > verb.index or any(t.text in english.NEGATIVE_WORDS for t in noun_phrase):
            continue
        add_marker([*noun_phrase, *clause.tokens], NonManualMarker.TOPIC)
        matrix = ordered[-3] if len(ordered) > 2 else None
        if matrix and matrix.head is verb.head and matrix.head.lemma in _NEGATION_RAISING_VERBS:
            ordered[-3:] = [host, clause, matrix]
    return ordered


def lower_raised_negations(clauses: Sequence[Clause]) -> None:
    """Rewrite "I do not think he is wrong" as "I think he is not wrong"."""
    for clause, next_clause in pairwise(clauses):
        complement = next_clause.head
        if (
            complement.relation == "ccomp"
            and complement.head is clause.head
            and complement in next_clause.tokens
        ):
            _lower_negation(clause, next_clause)


def _lower_negation(clause: Clause, complement: Clause) -> None:
    negator = clause.head.find_child("neg")
    if (
        clause.head.lemma in _NEGATION_RAISING_VERBS
        and negator.text == "not"
        and negator in clause.tokens
        and clause.head.subject.text in ("i", "we")
        and not clause.is_inverted
        and complement.has_verb
        and english.NEGATIVE_WORDS.isdisjoint(complement.words)
        and get_token(complement.tokens, complement.start_index).pos != Pos.WH
    ):
        clause.tokens.remove(negator)
        negator.head = complement.head
        index = complement.find_pos_index(*english.VERBAL_POS)
        complement.tokens.insert(index + (complement.tokens[index].pos == Pos.AUXILIARY), negator)


def _rewrite_apology(clause: Clause, next_clause: Clause | None) -> None:
    """Replace "I'm afraid" with "sorry" in "I'm afraid we are closed" and "I'm afraid not"."""
    start = clause.start_index
    if clause.words[start : start + 3] != ["i", "am", "afraid"]:
        return
    tail = clause.words[start + 3 :]
    is_trailing = not (tail or next_clause) and clause.after_boundary and clause.tokens[0].index > 3
    if (
        is_trailing
        or tail in (["not"], ["so"])
        or (not tail and next_clause and _is_factual(next_clause))
    ):
        clause.tokens[start : start + 3] = [make_inserted_token("sorry")]


def _is_factual(clause: Clause) -> bool:
    """Match a complement that states a fact or obligation, not a possibility ("I will fall")."""
    if clause.after_boundary or clause.leading_words - {"that"} or clause.tokens[0].pos == Pos.WH:
        return False
    words = set(clause.words)
    return words.isdisjoint(("will", "might", "may")) or bool(words & {"must", "need", "be"})


def _rewrite_concession(clause: Clause, next_clause: Clause) -> None:
    """Rewrite "although he is sick, he came" as "he is sick but he came"."""
    if clause.has_verb and next_clause.has_verb and clause.leading_words & {"although", "though"}:
        for token in clause.tokens[: clause.start_index]:
            if token.text in ("even", "although", "though"):
                token.glosses = ()
        if "but" not in next_clause.leading_words:
            next_clause.tokens.insert(0, Token("but", pos=Pos.CONJUNCTION))


def _match_condition(clause: Clause, clause_count: int) -> bool:
    """Test whether `clause` is conditional. Omits "when", and rewrites "unless" as "if not"."""
    tokens, start = clause.tokens, clause.start_index
    is_complement = clause.head.relation == "ccomp" and get_text(tokens, start) == "when"
    if clause.head.relation == "relcl" and not clause.after_boundary and not start:
        return False  # "the day when we met"
    takes_question = clause.governor_lemma in INDIRECT_QUESTION_VERBS | {"mind"}
    has_object = (clause.head.head or SENTINEL).find_child("dobj").pos == Pos.NOUN
    if not clause.after_boundary and (takes_question or is_complement) and not has_object:
        return False
    if (
        get_text(tokens, start) in ("when", "whenever")
        and clause_count > 1
        and not clause.wh_phrase
    ):
        # The sign WHEN is only interrogative; the condition marker expresses the conjunction.
        if clause.has_verb:
            tokens[start].omit_sign()
        return clause.has_verb
    if "unless" in clause.leading_words:
        tokens[clause.words.index("unless")].set_substitutions("if")
        verb_index = clause.find_pos_index(*english.VERBAL_POS) if clause.has_verb else start
        if negator := next((token for token in tokens if token.text == "not"), None):
            tokens.remove(negator)
        else:
            tokens.insert(verb_index, make_inserted_token("not"))
    return not clause.leading_words.isdisjoint(("if", "unless", "once"))


def _match_topic(clause: Clause, next_clause: Clause) -> bool:
    """Test whether `clause` is a topic. Omits a prefix such as "as for"."""
    tokens, start = clause.tokens, clause.start_index
    for prefix in _TOPIC_PREFIXES:
        for offset in (0, start):
            if clause.words[offset : offset + len(prefix)] == prefix:
                for token in tokens[offset : offset + len(prefix)]:
                    token.glosses = ()
                return True
    # Left dislocation: "That book, I have read it". A bare name or noun may be a vocative.
    first = get_token(tokens, start)
    is_definite = first.pos == Pos.DETERMINER and first.text in _DEFINITE_DETERMINERS
    has_head = tokens[-1].pos == Pos.NOUN and tokens[-1].text not in ("god", "goodness", "dear")
    is_noun_phrase = has_head and find_noun_phrase_end(tokens, start) == len(tokens)
    return is_definite and is_noun_phrase and next_clause.has_verb and next_clause.after_boundary


def _omit_subordinators(clause: Clause, left: Token) -> None:
    """Omit "that", relative pronouns, and "then" after a condition. `left` precedes `clause`."""
    for token in clause.tokens[: clause.start_index]:
        if token.text == "that":
            token.omit_sign()
    if clause.words[0] == "then" and NonManualMarker.CONDITION in left.markers:
        clause.tokens[0].omit_sign()
    first = get_token(clause.tokens, clause.start_index)
    is_relative = clause.head.relation == "relcl" and not clause.wh_phrase
    if first.text in ("who", "whom", "which") and is_relative:
        first.omit_sign()
