"""The token that all stages annotate, and accessors for token sequences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from signavox.gloss.grammar.mapped_text import TextSpan
from signavox.gloss.grammar.morphology import PosCandidates, lookup_pos_candidates
from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, Form, Pos
from signavox.gloss.senses.context import SentenceContext
from signavox.lexicon.sentence import NonManualMarker

type Tokens = Sequence[Token]
# The replacement tokens and the exclusive end index of a matched span, or None for no match.
type SpanMatch = tuple[list[Token], int] | None


@dataclass(slots=True, eq=False)
class Token:
    """Resolved by the first stage to set `glosses` or `substitutions`; later setters are no-ops."""

    text: str  # lowercase
    original_text: str = ""
    pos: Pos = Pos.UNKNOWN
    lemma: str = ""
    form: Form = Form.BASE
    glosses: tuple[str, ...] | None = None
    substitutions: tuple[str, ...] | None = None  # English phrases to look up instead of `text`
    markers: set[NonManualMarker] = field(default_factory=set)
    span: TextSpan | None = None  # in the source text; None for an inserted token
    follows_hyphen: bool = False
    warning: str = ""
    expansion: Tokens = ()  # resolved tokens that are signed instead of `glosses`
    # The dependency parse. An inserted token has no `relation`.
    index: int = -1
    tag: str = ""  # Penn Treebank
    alternative_pos: Pos | None = None  # a part of speech that the tagger finds nearly as likely
    relation: str = ""  # ClearNLP
    head: Token | None = field(default=None, repr=False)
    children: list[Token] = field(default_factory=list, repr=False)
    subtree: range = range(0)  # the indices from its first descendant to its last
    context: SentenceContext | None = field(default=None, repr=False)  # `index` refers to it

    def __post_init__(self) -> None:
        self.lemma = self.lemma or self.text

    @property
    def is_resolved(self) -> bool:
        return self.glosses is not None or self.substitutions is not None

    @property
    def is_boundary(self) -> bool:
        """True for punctuation and for the out-of-range sentinel."""
        return self.pos == Pos.PUNCTUATION

    @property
    def closed_class(self) -> Pos | None:
        """The context-free tag of a function word, or None for an open-class word."""
        return CLOSED_CLASS_POS.get(self.text)

    @property
    def candidates(self) -> PosCandidates:
        return lookup_pos_candidates(self.text)

    @property
    def open_class_candidates(self) -> PosCandidates:
        return {} if self.closed_class else self.candidates

    @property
    def verb_form(self) -> Form | None:
        """The form of `text` if analyzed as a verb, regardless of `pos`."""
        return self.candidates.get(Pos.VERB, ("", None))[1]

    @property
    def subject(self) -> Token:
        return self.find_child("nsubj", "nsubjpass", "csubj", "csubjpass", "expl")

    def find_child(self, *relations: str) -> Token:
        """Return the first dependent with one of `relations`, or `SENTINEL`."""
        return next((child for child in self.children if child.relation in relations), SENTINEL)

    def set_glosses(self, *glosses: str) -> None:
        if not self.is_resolved:
            self.glosses = glosses

    def set_substitutions(self, *phrases: str) -> None:
        if not self.is_resolved:
            self.substitutions = phrases

    def omit_sign(self) -> None:
        """Resolve to no glosses. The token stays in the sequence as context."""
        self.set_glosses()


SENTINEL = Token("", pos=Pos.PUNCTUATION, glosses=())


def make_inserted_token(english: str) -> Token:
    """Create a token that ASL requires but the source text lacks."""
    return Token(english, pos=Pos.ADVERB, substitutions=(english,))


def get_token(tokens: Tokens, index: int) -> Token:
    """Return `tokens[index]`, or `SENTINEL` if `index` is negative or past the end."""
    return tokens[index] if 0 <= index < len(tokens) else SENTINEL


def get_text(tokens: Tokens, index: int) -> str:
    return get_token(tokens, index).text


def get_texts(tokens: Tokens, start: int, end: int) -> list[str]:
    return [token.text for token in tokens[max(start, 0) : end]]


def get_trigram(tokens: Tokens, index: int) -> tuple[Token, Token, Token]:
    return get_token(tokens, index - 1), get_token(tokens, index), get_token(tokens, index + 1)


def get_left_context(tokens: Tokens, index: int, max_tokens: int) -> Tokens:
    return tokens[max(index - max_tokens, 0) : index]


def add_marker(tokens: Tokens, marker: NonManualMarker) -> None:
    for token in tokens:
        token.markers.add(marker)


def rewrite_spans(tokens: Tokens, match_span: Callable[[Tokens, int], SpanMatch]) -> list[Token]:
    """Scan left to right, replacing each span that `match_span(tokens, start)` matches."""
    rewritten, start = [], 0
    while start < len(tokens):
        replacement, end = match_span(tokens, start) or ([tokens[start]], start + 1)
        for token in replacement:
            token.span = token.span or merge_spans(tokens[start:end])
        rewritten += replacement
        start = end
    return rewritten


def merge_spans(tokens: Tokens) -> TextSpan | None:
    """Return the smallest source span that covers `tokens`."""
    offsets = [offset for token in tokens for offset in token.span or ()]
    return (min(offsets), max(offsets)) if offsets else None
