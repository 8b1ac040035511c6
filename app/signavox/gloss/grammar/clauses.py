"""Segmentation of a parsed sentence into clauses, each a contiguous run of tokens."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.token import SENTINEL, Token, Tokens, get_token, get_trigram
from signavox.gloss.grammar.word_classes import (
    FINITE_TAGS,
    NOMINAL_POS,
    NOUN_PHRASE_POS,
    VERBAL_POS,
    Pos,
    make_word_set,
)

_LEADING_POS = (Pos.CONJUNCTION, Pos.INTERJECTION)
_LEADING_ADVERBS = ("then", "even", "only")
_SMALL_CLAUSE_VERBS = make_word_set("let make help have get keep leave want need")
# Bounds the cost of an ancestor search, so that time stays linear in the sentence length.
_MAX_TREE_DEPTH = 32
_MAX_LIST_TOKENS = 24


@dataclass(eq=False)
class Clause:
    """A clause that another interrupts is several of these, with the same `head`."""

    tokens: list[Token]
    head: Token
    after_boundary: bool = False  # follows punctuation or starts the sentence
    is_inverted: bool = False  # the source had subject-auxiliary inversion
    wh_phrase: list[Token] = field(default_factory=list)

    @property
    def governor_lemma(self) -> str:
        """The lemma of the predicate that precedes this clause and may take it as a complement."""
        governor = self.head.head
        if governor is None or governor.index > self.head.index or self.head.relation == "conj":
            return ""
        predicate = governor.find_child("acomp") if governor.lemma == "be" else governor
        idea = governor.find_child("dobj")
        return idea.text if idea.text == "idea" else predicate.lemma

    @property
    def start_index(self) -> int:
        """The first index after leading conjunctions and interjections."""
        for index, token in enumerate(self.tokens):
            is_leading_adverb = token.text in _LEADING_ADVERBS and (
                token.text == "then"
                or get_token(self.tokens, index + 1).pos in (Pos.CONJUNCTION, Pos.WH)
            )
            if token.pos not in _LEADING_POS and not is_leading_adverb:
                return index
        return len(self.tokens)

    @property
    def leading_words(self) -> set[str]:
        return set(self.words[: self.start_index])

    @property
    def has_verb(self) -> bool:
        return any(token.pos in VERBAL_POS for token in self.tokens)

    @property
    def words(self) -> list[str]:
        return [token.text for token in self.tokens]

    def find_pos_index(self, *pos_tags: Pos) -> int:
        """Return the index of the first token with one of `pos_tags`, or the token count."""
        return next((i for i, t in enumerate(self.tokens) if t.pos in pos_tags), len(self.tokens))


def iterate_ancestors(token: Token) -> Iterator[Token]:
    """Yield `token`, then its heads up to the root."""
    ancestor: Token | None = token
    for _ in range(_MAX_TREE_DEPTH):
        if ancestor is None:
            return
        yield ancestor
        ancestor = ancestor.head


def find_noun_phrase_end(tokens: Tokens, start: int) -> int:
    first = get_token(tokens, start)
    if first.pos == Pos.PRONOUN or first.text == "there":
        return start + 1
    if first.pos not in NOUN_PHRASE_POS:
        return start
    end = start + 1
    while (token := get_token(tokens, end)).pos in NOUN_PHRASE_POS or token.relation == "amod":
        is_predicate = token.pos == Pos.ADJECTIVE and tokens[end - 1].pos in NOMINAL_POS
        allows_determiner = first.text == "all" or token.text in ("other", "few")
        if is_predicate or (token.pos == Pos.DETERMINER and not allows_determiner):
            break
        end += 1
    return end


def split_clauses(tokens: Tokens) -> list[Clause]:
    """Split `tokens` where the governing clause changes, and at punctuation outside lists."""
    clause_heads = set(filter(_is_clause_head, tokens))
    clauses: list[Clause] = []
    after_boundary = True
    for index, token in enumerate(tokens):
        if token.is_boundary:
            after_boundary |= not _is_list_comma(tokens, index, clause_heads)
            continue
        # A conjunction belongs to the clause that it introduces.
        following = (t for t in tokens[index : index + 4] if t.pos not in _LEADING_POS)
        member = next(following, token) if token.pos == Pos.CONJUNCTION else token
        if token.text == "like" and get_token(tokens, index - 1).pos == Pos.VERB:
            member = tokens[index - 1]  # "looks like" is one sign
        head = next((t for t in iterate_ancestors(member) if t in clause_heads), SENTINEL)
        if after_boundary or _starts_clause(tokens, index, head, clauses[-1]):
            is_adverb = not after_boundary and clauses[-1].tokens[-1].text in ("even", "only")
            leading = [clauses[-1].tokens.pop()] if is_adverb else []
            clauses.append(Clause(leading, head, after_boundary))
        clauses[-1].tokens.append(token)
        after_boundary = False
    return [clause for clause in clauses if clause.tokens]


def _starts_clause(tokens: Tokens, index: int, head: Token, current: Clause) -> bool:
    left, token, _ = get_trigram(tokens, index)
    if left.pos == Pos.CONJUNCTION or (
        len(current.tokens) < 4 and current.start_index == len(current.tokens)
    ):
        current.head = head
        return False
    # The wh-word of "what do you think he wants" depends on "wants", but starts the question.
    is_fronted = (
        len(current.tokens) < 4 and current.tokens[0].pos == Pos.WH and not current.has_verb
    )
    if (is_fronted and token.pos == Pos.AUXILIARY) or (
        len(current.tokens) == 1 and left.text in _LEADING_ADVERBS
    ):
        current.head = head
        return False
    is_subordinator = token.pos == Pos.CONJUNCTION and token.text not in (
        "and",
        "or",
        "nor",
        "that",
    )
    return head is not current.head or is_subordinator


def _is_clause_head(token: Token) -> bool:
    governor = token.head
    if governor is None:
        return True
    if token.pos not in VERBAL_POS or token.relation in (
        "aux",
        "auxpass",
        "amod",
        "compound",
        "xcomp",
    ):
        return False
    auxiliary = token.find_child("aux", "auxpass")
    if auxiliary.text == "to":
        return False
    if token.relation == "conj" and token.subject is auxiliary is SENTINEL:
        # In "never drink and drive" and "do not eat fish or drink", the negation covers both.
        has_object = governor.find_child("dobj", "prep", "acomp") is not SENTINEL
        is_shared = governor.find_child("cc").text in ("or", "nor") or not has_object
        return token.tag in ("VBZ", "VBD") or not (is_shared or governor.relation == "xcomp")
    if (
        token.relation == "ccomp"
        and governor.lemma in _SMALL_CLAUSE_VERBS
        and auxiliary is SENTINEL
    ):
        return token.tag in ("VBZ", "VBD")
    has_subordinator = token.find_child("mark", "advmod").pos in (Pos.CONJUNCTION, Pos.WH)
    is_finite = token.tag in (*FINITE_TAGS, "VB") or auxiliary.tag in (*FINITE_TAGS, "VB")
    return is_finite or has_subordinator


def _is_list_comma(tokens: Tokens, index: int, clause_heads: set[Token]) -> bool:
    """Match a comma inside an enumeration ("tea, milk or juice") or a date."""
    left, token, right = get_trigram(tokens, index)
    if token.text != ",":
        return False
    if right.text == "year" or (left.lemma in english.WEEKDAYS and right.text in english.MONTHS):
        return right.pos == Pos.NUMBER or left.lemma in english.WEEKDAYS
    start = index + 1 + (right.text in ("and", "or", "nor"))
    ancestors = islice(iterate_ancestors(get_token(tokens, start)), 3)
    following = tokens[index + 1 : index + _MAX_LIST_TOKENS]
    is_coordinated = any(other.text in ("and", "or", "nor") for other in following)
    return (
        is_coordinated
        and right.text not in ("not", "but")
        and any(
            t.relation == "conj" and t.subtree.start == start and t not in clause_heads
            for t in ancestors
        )
    )
