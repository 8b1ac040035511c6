"""Matching of memory pairs inside sentences: phrases, and patterns with `{placeholders}`."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from signavox.gloss.grammar.token import Token, Tokens, get_token, merge_spans, rewrite_spans
from signavox.gloss.grammar.word_classes import NEGATIVE_WORDS, NOUN_PHRASE_POS, Pos
from signavox.gloss.memory.pair import PLACEHOLDER_PATTERN, TranslationPair, make_match_key
from signavox.lexicon.glosses import normalize_unicode
from signavox.lexicon.sentence import Sentence

_logger = logging.getLogger(__name__)

_MAX_PHRASE_WORDS = 12
_MAX_PLACEHOLDERS = 4
_MAX_PLACEHOLDER_TOKENS = 8
_ANY_PHRASE, _ANY_NUMBER = "{}", "{number}"
_TERMINATORS = ".!?"


@dataclass
class _TrieNode:
    children: dict[str, _TrieNode] = field(default_factory=dict)
    # By the sentence terminator that the pair requires: "" for a phrase, or "." or "?".
    pairs: dict[str, TranslationPair] = field(default_factory=dict)


@dataclass(frozen=True)
class _PhraseMatch:
    pair: TranslationPair
    end: int
    arguments: tuple[Tokens, ...]  # the tokens of each placeholder


def _get_token_key(token: Token) -> str:
    return " ".join(token.glosses or ()) if token.pos == Pos.NUMBER else token.text


def _find_words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", normalize_unicode(text).lower())


def _is_phrase_or_pattern(pair: TranslationPair) -> bool:
    names = PLACEHOLDER_PATTERN.findall(pair.english.upper())
    if not names and "{" not in pair.gloss:
        is_sentence = pair.english.rstrip("\"' ").endswith(tuple(_TERMINATORS))
        return not is_sentence and pair.english.count(" ") < _MAX_PHRASE_WORDS
    gloss_names = set(PLACEHOLDER_PATTERN.findall(pair.gloss.upper()))
    if not (is_valid := sorted(names) == sorted(gloss_names) and len(names) <= _MAX_PLACEHOLDERS):
        message = "%r is not a pattern: it needs up to %d distinct placeholders, each in its gloss."
        _logger.warning(message, pair.english, _MAX_PLACEHOLDERS)
    return is_valid


class PhraseMemory:
    """A pair applies inside sentences if its English has no final punctuation, or a placeholder."""

    def __init__(
        self,
        pairs: Iterable[TranslationPair],
        tokenize_text: Callable[[str], Tokens],
        resolve_pair: Callable[[TranslationPair], Sentence],
    ) -> None:
        """`resolve_pair` returns a pair's glosses, mapped to the lexicon, with their markers."""
        self._tokenize_text, self._resolve_pair = tokenize_text, cache(resolve_pair)
        self._root, self._lock = _TrieNode(), threading.Lock()
        # Tokenizing a large memory would delay startup, so a pair is indexed when its longest
        # word first occurs in a sentence.
        self._pending_pairs: dict[str, list[TranslationPair]] = {}
        for pair in filter(_is_phrase_or_pattern, pairs):
            if words := _find_words(PLACEHOLDER_PATTERN.sub(" ", pair.english)):
                self._pending_pairs.setdefault(max(words, key=len), []).append(pair)

    def _index_pair(self, pair: TranslationPair) -> None:
        node, english = self._root, pair.english.rstrip(_TERMINATORS + " ")
        for index, part in enumerate(PLACEHOLDER_PATTERN.split(english)):
            if index % 2:
                keys = [_ANY_NUMBER if part.lower().startswith("number") else _ANY_PHRASE]
            else:
                keys = list(map(_get_token_key, self._tokenize_text(part)))
            for key in keys:
                node = node.children.setdefault(key, _TrieNode())
        node.pairs["" if english == pair.english else make_match_key(pair.english)[-1]] = pair

    def replace_phrases(
        self, sentence: str, tokens: Tokens, translate_tokens: Callable[[Tokens], Tokens]
    ) -> Tokens:
        """Replace each match in the parsed `tokens` of `sentence` with a token's `expansion`."""
        with self._lock:
            for word in (*_find_words(sentence), *(token.lemma for token in tokens)):
                for pair in self._pending_pairs.pop(word, ()):
                    self._index_pair(pair)

        def match_span(tokens: Tokens, start: int) -> tuple[list[Token], int] | None:
            matches = self._find_matches(self._root, tokens, start, start, ())
            match = max(matches, key=lambda m: (m.end, -len(m.arguments)), default=None)
            if match is None or match.end == start:
                return None
            span = tokens[start : match.end]
            expansion = self._expand_match(match, span, translate_tokens)
            return [_merge_tokens(span, expansion)], match.end

        return rewrite_spans(tokens, match_span) if self._root.children else tokens

    def _find_matches(
        self, node: _TrieNode, tokens: Tokens, start: int, index: int, arguments: tuple[Tokens, ...]
    ) -> Iterator[_PhraseMatch]:
        token = get_token(tokens, index)
        if (pair := node.pairs.get("")) and not _splits_name(tokens, start, index):
            yield _PhraseMatch(pair, index, arguments)
        if start == 0 and node.pairs and all(t.is_boundary for t in tokens[index:]):
            is_question = any(t.text == "?" for t in tokens[index:])
            if pair := node.pairs.get("?" if is_question else "."):
                yield _PhraseMatch(pair, len(tokens), arguments)
        if index == len(tokens):
            return
        keys = (
            [_get_token_key(token), token.lemma]
            if token.pos != Pos.NUMBER
            else [_get_token_key(token)]
        )
        for key in dict.fromkeys(keys):
            if child := node.children.get(key):
                yield from self._find_matches(child, tokens, start, index + 1, arguments)
        for key in filter(node.children.__contains__, (_ANY_NUMBER, _ANY_PHRASE)):
            for end in _find_argument_ends(tokens, index, key):
                next_arguments = (*arguments, tokens[index:end])
                yield from self._find_matches(
                    node.children[key], tokens, start, end, next_arguments
                )

    def _expand_match(
        self, match: _PhraseMatch, span: Tokens, translate_tokens: Callable[[Tokens], Tokens]
    ) -> list[Token]:
        names = PLACEHOLDER_PATTERN.findall(match.pair.english.upper())
        arguments = dict(zip(names, map(translate_tokens, match.arguments), strict=True))
        literals = [t for t in span if not any(t in argument for argument in match.arguments)]
        text_span = merge_spans([token for token in literals if not token.is_boundary])
        sentence, expansion = self._resolve_pair(match.pair), []
        for gloss, markers in zip(sentence.glosses, sentence.get_markers_by_gloss(), strict=True):
            placeholder = PLACEHOLDER_PATTERN.fullmatch(gloss)
            signs = (
                arguments[placeholder[1]]
                if placeholder
                else [Token("", glosses=(gloss,), span=text_span)]
            )
            expansion += [replace(sign, markers=sign.markers | markers) for sign in signs]
        return expansion


def _splits_name(tokens: Tokens, start: int, end: int) -> bool:
    """Test whether the span is only part of a name, as "bill" is of "Bill Smith"."""
    edges = ((get_token(tokens, i - 1), get_token(tokens, i)) for i in (start, end))
    return any(left.pos == right.pos == Pos.NAME for left, right in edges)


def _find_argument_ends(tokens: Tokens, start: int, key: str) -> Iterator[int]:
    """Yield each end of a number or a noun phrase at `start`. Neither holds a negation."""
    if key == _ANY_NUMBER:
        yield from [start + 1] * (tokens[start].pos == Pos.NUMBER)
        return
    for index, token in enumerate(tokens[start : start + _MAX_PLACEHOLDER_TOKENS], start):
        is_modifier = token.relation in ("amod", "compound") or token.original_text in ("am", "pm")
        is_nominal = token.pos in (*NOUN_PHRASE_POS, Pos.PRONOUN) or is_modifier
        if not is_nominal or token.text in NEGATIVE_WORDS:
            return
        yield index + 1


def _merge_tokens(span: Tokens, expansion: Tokens) -> Token:
    """Reuse the highest token of `span` in the parse, hiding its words from the grammar rules."""
    members = set(span)
    head = max((t for t in span if t.head not in members), key=lambda t: len(t.subtree))
    head.children = [child for token in span for child in token.children if child not in members]
    for child in head.children:
        child.head = head
    if head.pos not in (Pos.VERB, Pos.NOUN, Pos.ADJECTIVE):
        head.pos = Pos.VERB if head.pos == Pos.AUXILIARY else Pos.ADVERB
    head.text = head.lemma = "_"
    head.glosses, head.substitutions, head.expansion = (), None, expansion
    return head
