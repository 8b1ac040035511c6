"""Detection and fronting of time adverbials."""

from itertools import chain

from signavox.gloss.grammar.clauses import Clause
from signavox.gloss.grammar.quantities import is_point_in_time
from signavox.gloss.grammar.token import Token, Tokens, get_text, get_token, get_trigram
from signavox.gloss.grammar.word_classes import (
    DAY_PARTS,
    MONTHS,
    VERBAL_POS,
    WEEKDAYS,
    Pos,
    make_word_set,
)

_DEICTIC_WORDS = make_word_set(
    "yesterday today tomorrow tonight now later soon recently nowadays someday"
)
_TIME_NOUNS = WEEKDAYS | MONTHS | DAY_PARTS | make_word_set("weekend future past")
_DAY_WORDS = WEEKDAYS | MONTHS | make_word_set("yesterday today tomorrow")
_SEASONS = make_word_set("spring summer autumn fall winter")
_UNITS = make_word_set("second minute hour day week month year time semester while")
_DETERMINERS = make_word_set("this next last every each that")
_PREPOSITIONS = make_word_set("on in at")
_QUANTIFIERS = make_word_set("a an few many several some long couple of about half")
_PAST_WORDS = make_word_set("yesterday last ago past recently")


def is_time_phrase(tokens: Tokens) -> bool:
    return any(
        t.lemma in _TIME_NOUNS | _UNITS | _DEICTIC_WORDS or is_point_in_time(t) for t in tokens
    )


def move_time_phrases_to_front(clause: Clause) -> list[Token]:
    """Move the time adverbials to `clause.start_index`, and return their tokens."""
    tokens, start = clause.tokens, clause.start_index
    phrases: list[list[Token]] = []
    index = start
    while index < len(tokens):
        end = _find_time_phrase_end(tokens, index)
        if end > index and _is_adverbial(clause, index, end):
            phrases.append(tokens[index:end])
        index = max(end, index + 1)
    # The larger unit comes first: FRIDAY 5:00.
    phrases.sort(key=lambda phrase: _DAY_WORDS.isdisjoint(token.lemma for token in phrase))
    time_tokens = list(chain(*phrases))
    for token in time_tokens:
        if token.text in _PREPOSITIONS:
            token.omit_sign()
    # Verb-initial clauses ("see you tomorrow", "call me later") keep their order.
    verb_index = clause.find_pos_index(*VERBAL_POS)
    if phrases and start < verb_index < len(tokens) and _can_move(clause, time_tokens):
        moved = set(time_tokens)
        tokens[start:] = time_tokens + [token for token in tokens[start:] if token not in moved]
    return time_tokens


def _can_move(clause: Clause, time_tokens: Tokens) -> bool:
    """Test whether fronting `time_tokens` keeps them with their predicate and any range."""
    moved = set(time_tokens)
    others = [token for token in clause.tokens[clause.start_index :] if token not in moved]
    # In "Rome in May and Oslo in June" and "from noon until Friday", the order has meaning.
    if any(token.lemma in _TIME_NOUNS or is_point_in_time(token) for token in others):
        return False
    first, last = min(t.index for t in time_tokens), max(t.index for t in time_tokens)
    if any(t.pos == Pos.CONJUNCTION and first < t.index < last for t in others):
        return False
    # In "buses leave hourly starting at five", the time belongs to "starting".
    governors = (token.head for token in time_tokens if token.head not in moved)
    if any(head and head is not clause.head and head.tag == "VBG" for head in governors):
        return False
    # In "items left on Friday will be sold", the time belongs to the participle.
    return not any(t.relation in ("acl", "relcl") and last in t.subtree for t in others)


def can_be_future(time_tokens: Tokens) -> bool:
    words = {token.text for token in time_tokens}
    return bool(words - {"now", "right"}) and _PAST_WORDS.isdisjoint(words)


def _find_time_phrase_end(tokens: Tokens, start: int) -> int:
    """Return the end index of the time phrase at `start`, or `start` if there is none."""
    has_preposition = tokens[start].text in _PREPOSITIONS
    index = start + has_preposition
    index += has_preposition and get_text(tokens, index) in ("the", "about", "around")
    left, token, right = get_trigram(tokens, index)
    if (token.text, right.text) == ("right", "now") and left.lemma != "turn":
        return index + 2
    if token.text in _DEICTIC_WORDS and not has_preposition:
        return index + 1 + (right.lemma in DAY_PARTS)
    if token.text in _DETERMINERS and right.lemma in _TIME_NOUNS | _UNITS | _SEASONS:
        return index + 2 + (get_token(tokens, index + 2).lemma in DAY_PARTS)
    is_day = token.pos == Pos.NUMBER and MONTHS & {right.text, get_text(tokens, index + 2)}
    is_date = is_day or token.lemma in _TIME_NOUNS | _SEASONS or is_point_in_time(token)
    if (has_preposition and is_date) or (token.lemma in WEEKDAYS and right.lemma in DAY_PARTS):
        return _find_date_end(tokens, index + 1)
    while index < start + 5 and (token.pos == Pos.NUMBER or token.text in _QUANTIFIERS):
        index += 1
        token = get_token(tokens, index)
    index += token.lemma in _UNITS
    return index + 1 if index > start and get_text(tokens, index) in ("ago", "later") else start


def _find_date_end(tokens: Tokens, end: int) -> int:
    while True:
        index = end + (get_text(tokens, end) in ("of", "the", "or", "and"))
        _, token, right = get_trigram(tokens, index)
        if not (token.lemma in _TIME_NOUNS or (token.pos == Pos.NUMBER and right.pos != Pos.NOUN)):
            return end
        end = index + 1


def _is_adverbial(clause: Clause, start: int, end: int) -> bool:
    """Reject "until tomorrow", "today's news", "it is now or never" and "the last day"."""
    left, first, right = (get_token(clause.tokens, index) for index in (start - 1, start, end))
    if first in clause.wh_phrase or right.pos == Pos.GENITIVE or right.text in ("or", "than", "of"):
        return False
    if start > clause.start_index and (right.pos == Pos.NOUN or left.text in ("or", "and", "not")):
        return False
    is_object = left.pos == Pos.PREPOSITION and left.text not in ("over", "around", "in")
    is_modifier = left.pos in (Pos.DETERMINER, Pos.GENITIVE) and first.text in ("next", "last")
    is_predicate = left.lemma == "be" and right.is_boundary and not clause.is_inverted
    return not (is_object or is_modifier or is_predicate or left.text == "by")
