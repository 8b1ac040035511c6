"""The default, rule-based translation engine. See docs/translation.md#rule-engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from signavox.errors import LimitError, SignavoxError
from signavox.gloss.grammar import clause_order, indexing, negation, questions, time_phrases, verbs
from signavox.gloss.grammar.clauses import split_clauses
from signavox.gloss.grammar.function_word_rules import apply_function_word_rules
from signavox.gloss.grammar.language import is_foreign_sentence
from signavox.gloss.grammar.mapped_text import TextSpan
from signavox.gloss.grammar.passives import convert_to_active_voice
from signavox.gloss.grammar.phrase_index import PhraseIndex
from signavox.gloss.grammar.phrases import match_phrases
from signavox.gloss.grammar.quantities import parse_quantities
from signavox.gloss.grammar.sentences import find_sentence_spans
from signavox.gloss.grammar.sign_lookup import (
    assign_glosses,
    fingerspell_word,
    separate_shared_signs,
)
from signavox.gloss.grammar.tagger import parse_tokens
from signavox.gloss.grammar.token import Token, Tokens, add_marker, rewrite_spans
from signavox.gloss.grammar.tokenizer import tokenize_sentence
from signavox.gloss.memory.normalization import (
    add_missing_markers,
    get_marked_glosses,
    map_to_lexicon,
    rewrite_glosses,
)
from signavox.gloss.memory.pair import PLACEHOLDER_PATTERN, TranslationPair
from signavox.gloss.memory.phrase_memory import PhraseMemory
from signavox.lexicon.lexicon import MAX_WORD_CHARACTERS, Lexicon
from signavox.lexicon.sentence import MarkerSpan, NonManualMarker, Sentence, parse_glosses


@dataclass(frozen=True)
class GlossResult:
    sentences: list[Sentence]
    engine: str
    warnings: list[str]
    # The source of each of `glosses` in the text, or None for a sign that ASL adds.
    text_spans: list[TextSpan | None] = field(default_factory=list)

    @property
    def glosses(self) -> list[str]:
        return [gloss for sentence in self.sentences for gloss in sentence.glosses]


class RuleEngine:
    """Thread-safe."""

    def __init__(self, lexicon: Lexicon, pairs: Iterable[TranslationPair] = ()) -> None:
        """The phrases and patterns among `pairs` override the rules inside sentences."""
        self._lexicon = lexicon
        self._phrase_index = PhraseIndex(lexicon)
        self._phrase_memory = PhraseMemory(pairs, _tokenize_phrase, self._resolve_pair)

    def _resolve_pair(self, pair: TranslationPair) -> Sentence:
        """Return the glosses of `pair` as one sentence, with the markers that its English needs."""
        sentences = rewrite_glosses(
            pair.sentences, lambda gloss: map_to_lexicon(gloss, self._lexicon)
        )
        (sentence,) = parse_glosses(" ".join(sentence.format_inline() for sentence in sentences))
        tokens = _tokenize_phrase(PLACEHOLDER_PATTERN.sub("something", pair.english))
        parse_tokens(tokens)
        rule_sentence = _build_sentence("", self._apply_rules(tokens, {}))
        references = [rule_sentence]
        if not get_marked_glosses(references, NonManualMarker.NEGATION):
            # A negative sign that the English lacks covers the rest of the phrase.
            span = MarkerSpan(kind=NonManualMarker.NEGATION, start=0, end=len(sentence.glosses))
            references.append(Sentence(glosses=sentence.glosses, marks=(span,)))
        return add_missing_markers([sentence], references)[0]

    def translate_text(self, text: str) -> GlossResult:
        """Raises `SignavoxError` with the code `unsupported_language` or `unsignable`."""
        sources, warnings = [], []
        token_lists: list[Tokens] = []
        has_foreign_sentence = False
        for start, end in find_sentence_spans(text):
            source = " ".join(text[start:end].split())
            if is_foreign_sentence(source):
                has_foreign_sentence = True
                warnings.append(f"{source!r} is not English and is omitted.")
                continue
            tokens, unsignable_spans = tokenize_sentence(text[start:end], start)
            sources.append(source)
            token_lists.append(_merge_multiword_tokens(tokens))
            parse_tokens(token_lists[-1])
            warnings += map(format_unsignable_warning, unsignable_spans)
        loci = indexing.assign_loci(chain(*token_lists))
        apply_rules = partial(self._apply_rules, loci=loci)
        token_lists = [
            self._phrase_memory.replace_phrases(source, tokens, apply_rules)
            for source, tokens in zip(sources, token_lists, strict=True)
        ]
        signed_lists = list(map(apply_rules, token_lists))
        # If the rules omit every word, as for "a" or "oh", fingerspell the words instead.
        # A question such as "Oh?" is kept in any text.
        has_signs = any(signed_lists)
        signed_lists = [
            signs or (_fingerspell_tokens(tokens) if _is_question(tokens) or not has_signs else [])
            for signs, tokens in zip(signed_lists, token_lists, strict=True)
        ]
        if not any(signed_lists):
            if has_foreign_sentence:
                message = "The text is not English: it has no English words that can be signed."
                raise SignavoxError("unsupported_language", message)
            message = "The text has no English words or numbers that can be signed."
            raise SignavoxError("unsignable", message)
        sentences = list(map(_build_sentence, sources, signed_lists, strict=True))
        warnings += [token.warning for token in chain(*signed_lists) if token.warning]
        return GlossResult(
            [sentence for sentence in sentences if sentence.glosses],
            "memory+rules" if any(token.expansion for token in chain(*token_lists)) else "rules",
            list(dict.fromkeys(warnings)),
            [token.span for token in chain(*signed_lists) for _ in token.glosses or ()],
        )

    def _apply_rules(self, tokens: Tokens, loci: Mapping[str, str]) -> Tokens:
        """Return the tokens that have signs, in signing order, with glosses and markers set."""
        clauses = split_clauses(tokens)
        terminator = "".join(token.text for token in tokens[-4:] if token.text in ".!?")
        question = questions.find_question_clauses(clauses, terminator)
        clauses = clause_order.reorder_clauses(clauses, question)
        if not question:
            clauses = clause_order.front_relative_topics(clauses)
        clause_order.lower_raised_negations(clauses)
        for clause in clauses:
            verbs.rewrite_periphrastic_verbs(clause)
            convert_to_active_voice(clause)
            match_phrases(clause.tokens, self._phrase_index)
        indexing.apply_pronoun_indexing(clauses, loci)
        has_future_phrase = False
        negated_heads: set[Token] = set()
        for clause in clauses:
            apply_function_word_rules(clause)
            time_tokens = time_phrases.move_time_phrases_to_front(clause)
            has_future_phrase |= time_phrases.can_be_future(time_tokens)
            verbs.apply_auxiliary_rules(clause, bool(time_tokens), has_future_phrase)
            negation.apply_negation_rules(clause.tokens, negated_heads)
            assign_glosses(clause.tokens, self._phrase_index)
            indexing.apply_verb_agreement(clause.tokens, self._phrase_index.directional_glosses)
        separate_shared_signs([token for clause in clauses for token in clause.tokens])
        main_clauses = [c for c in question if NonManualMarker.CONDITION not in c.tokens[0].markers]
        questions.apply_question_rules(main_clauses or question)
        signed_tokens = []
        for token in chain(*(clause.tokens for clause in clauses)):
            for sign in token.expansion or [token]:
                sign.markers |= token.markers
                signed_tokens += [sign] if sign.glosses else []
        return signed_tokens


def format_unsignable_warning(text: str) -> str:
    return f"{text!r} cannot be signed and is omitted."


def _tokenize_phrase(text: str) -> Tokens:
    return _merge_multiword_tokens(tokenize_sentence(text)[0])


def _merge_multiword_tokens(tokens: Tokens) -> Tokens:
    if any(len(token.text) > MAX_WORD_CHARACTERS for token in tokens):
        raise LimitError(f"A word or number has at most {MAX_WORD_CHARACTERS} characters.")
    for match_span in (negation.match_rhetorical_negation, clause_order.match_subordinator_phrase):
        tokens = rewrite_spans(tokens, match_span)
    return parse_quantities(tokens)


def _build_sentence(text: str, tokens: Tokens) -> Sentence:
    signs = [(gloss, token.markers) for token in tokens for gloss in token.glosses or ()]
    return Sentence.from_marked_glosses(signs, text)


def _fingerspell_tokens(tokens: Tokens) -> Tokens:
    words = (token for token in tokens if token.original_text and not token.is_boundary)
    signs = [
        Token(t.text, glosses=(fingerspell_word(t.original_text),), span=t.span) for t in words
    ]
    if _is_question(tokens):
        add_marker(signs, NonManualMarker.YES_NO)
    return signs


def _is_question(tokens: Tokens) -> bool:
    return any(token.text == "?" for token in tokens[-4:])
