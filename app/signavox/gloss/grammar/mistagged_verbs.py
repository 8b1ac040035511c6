"""Detection of verbs that the tagger reads as nouns, as its training corpus has few imperatives."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.token import Token, Tokens, get_text, get_trigram
from signavox.gloss.grammar.word_classes import FINITE_TAGS, Form, Pos, make_word_set
from signavox.gloss.parsing.word_lists import get_word_list

_CLAUSE_STARTS = english.SUBORDINATING_PREPOSITIONS | make_word_set("if when unless while because")
_OBJECT_CUES = english.ARTICLES | english.POSSESSIVES | make_word_set("me him us them")
_MAX_SEGMENT_TOKENS = 16


def find_mistagged_verbs(tokens: Tokens) -> Iterator[int]:
    """Yield the words that an auxiliary, an object or a verbless segment shows to be verbs."""
    has_finite_verb = any(token.tag in (*FINITE_TAGS, "VB", "VBN") for token in tokens)
    for index in range(len(tokens)):
        left, token, right = get_trigram(tokens, index)
        if token.tag == "MD" or (token.text in english.DO_FORMS and _is_do_support(tokens, index)):
            yield from _find_missing_main_verb(tokens, index)
        if token.pos != Pos.UNKNOWN or token.closed_class or token.tag.startswith(("VB", "IN")):
            continue
        if token.verb_form in (None, Form.ING):
            continue
        is_initial = left.is_boundary or left.text in ("please", "then", "always", "never")
        phrase = f"{token.text} {right.text}"
        if (
            is_initial
            and phrase in get_word_list("verb_idioms")
            and get_text(tokens, index + 2) in english.POSSESSIVES
        ):
            yield index  # "Hand in your keys."
        elif right.text in _OBJECT_CUES:
            follows_subject = left.tag.startswith(("NN", "WDT", "WP")) or left.text == "that"
            is_inflected = token.verb_form != Form.BASE
            if (is_initial and not is_inflected) or (
                follows_subject and token.verb_form == Form.PAST
            ):
                yield index
        elif _is_missing_predicate(tokens, index, has_finite_verb) or (
            is_initial and token.verb_form == Form.BASE and _is_imperative(tokens, index)
        ):
            yield index


def _is_missing_predicate(tokens: Tokens, index: int, has_finite_verb: bool) -> bool:
    """Match the verb of "the bus leaves at noon", "when the item ships" or "before you back up"."""
    left, token, _ = get_trigram(tokens, index)
    if any(other.tag in FINITE_TAGS for other in _get_segment(tokens, index + 1)[:3]):
        return False
    if left.text in english.SUBJECT_PRONOUNS - {"it"}:
        return get_text(tokens, index - 2) in _CLAUSE_STARTS and token.verb_form != Form.S
    if token.verb_form != Form.S or left.tag != "NN":
        return False
    is_likely = (
        token.candidates[Pos.VERB][0] in get_word_list("mainly_verbs") and not has_finite_verb
    )
    has_determiner = get_text(tokens, index - 2) in _OBJECT_CUES
    return is_likely or (has_determiner and get_text(tokens, index - 3) in _CLAUSE_STARTS - {"as"})


def _is_do_support(tokens: Tokens, index: int) -> bool:
    left, _, right = get_trigram(tokens, index)
    is_question = tokens[-1].text == "?" and left.text not in english.SUBJECT_PRONOUNS | {
        "to",
        "not",
    }
    return right.text == "not" or (is_question and left.tag != "MD")


def _get_segment(tokens: Tokens, start: int) -> list[Token]:
    """Return the tokens from `start` to the next punctuation or subordinate clause."""

    def is_inside(token: Token) -> bool:
        is_subordinator = token.tag in ("WRB", "WDT", "WP") or token.relation == "mark"
        return not (token.is_boundary or (is_subordinator and token.text != "like"))

    return list(takewhile(is_inside, tokens[start : start + _MAX_SEGMENT_TOKENS]))


def _find_missing_main_verb(tokens: Tokens, auxiliary_index: int) -> list[int]:
    """Find the verb of "do you like tea" or "does the store close", if none is tagged."""
    segment = _get_segment(tokens, auxiliary_index + 1)
    if any(token.tag in ("VB", "VBP") for token in segment):
        return []
    return [
        token.index
        for left, token in pairwise([tokens[auxiliary_index], *segment])
        if token.pos == Pos.UNKNOWN
        and token.verb_form == Form.BASE
        and not token.closed_class
        and (
            left.tag.startswith(("NN", "MD", "RB"))
            or left.tag == "PRP"
            or left.text in ("this", "that")
        )
    ][:1]


def _is_imperative(tokens: Tokens, index: int) -> bool:
    """Match "Store milk here" and "Return books", but not "Fire drill" or "Fire in the hall"."""
    left, token, _ = get_trigram(tokens, index)
    segment = _get_segment(tokens, index + 1)
    if any(other.tag in FINITE_TAGS or other.tag == "VBN" for other in segment):
        return False
    if left.text == "please" or (
        token.text in get_word_list("mainly_verbs") and token.relation != "conj"
    ):
        return bool(segment) and segment[0].text != "of"
    has_object = bool(segment) and segment[0].tag.startswith(("NN", "JJ", "DT", "CD"))
    has_adverbial = any(other.tag in ("IN", "TO", "RB") for other in segment[1:])
    return index == 0 and has_object and (has_adverbial or segment[-1].tag == "NNS")
