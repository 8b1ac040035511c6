"""Annotation of tokens with the trained tagger and parser, constrained by the dictionary."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.mistagged_verbs import find_mistagged_verbs
from signavox.gloss.grammar.proper_names import can_be_name, restore_case
from signavox.gloss.grammar.token import SENTINEL, Token, Tokens, get_token, get_trigram
from signavox.gloss.grammar.word_classes import Form, Pos, make_word_set
from signavox.gloss.parsing.encoder import Floats, ParserWord
from signavox.gloss.parsing.parser import load_parser
from signavox.gloss.senses.context import SentenceContext

_POS_BY_TAG_PREFIX = {
    "NN": Pos.NOUN, "VB": Pos.VERB, "JJ": Pos.ADJECTIVE, "RB": Pos.ADVERB, "RP": Pos.ADVERB,
    "IN": Pos.PREPOSITION,
}  # fmt: skip
_AUXILIARY_LEMMAS = (
    dict.fromkeys(english.BE_FORMS, "be")
    | dict.fromkeys(english.DO_FORMS, "do")
    | dict.fromkeys(english.HAVE_FORMS, "have")
)
_PAST_AUXILIARIES = make_word_set("was were did had")
# Subtracted from the logit of a tag that the dictionary does not list for the word.
_UNLISTED_TAG_PENALTY = 6.0
_UNLISTED_NOUN_PENALTY = 2.0  # the dictionary lacks many nouns, such as "spring"
_TAG_PREFIX_BY_RELATION = dict.fromkeys(("pobj", "dobj", "nsubj", "nsubjpass"), "NN")
_TAG_PREFIX_BY_RELATION |= {"advmod": "RB"}
_TAG_PREFIX_BY_DEPENDENT = dict.fromkeys(("nsubj", "dobj", "aux", "prt"), "VB")
_TAG_PREFIX_BY_DEPENDENT |= {"det": "NN", "poss": "NN"}
_IMPLIED_TAG_BONUS = 3.0
# A tag is uncertain if another is within this many logits.
_MIN_TAG_MARGIN = 1.0
# Unambiguous words that the parser sees in place of a number token or a mistagged verb.
_NUMBER_PROXIES = {"$": "50", "age": "old", "o'clock": "5:30", "year": "1984", "code": "911"}
_VERB_PROXIES = {Form.BASE: "bring", Form.S: "brings", Form.PAST: "brought"}


def parse_tokens(tokens: Tokens) -> None:
    """Set the part of speech, lemma, form and dependency of each of a sentence's `tokens`."""
    if not tokens:
        return
    texts = restore_case(tokens)
    proxies = [_get_parser_text(token, text) for token, text in zip(tokens, texts, strict=True)]
    context = SentenceContext(["not" if text == "n't" else text for text in proxies])
    _run_parser(tokens, texts, proxies)
    if verb_indices := list(find_mistagged_verbs(tokens)):
        for index in verb_indices:
            proxies[index] = _VERB_PROXIES[tokens[index].verb_form or Form.BASE]
        _run_parser(tokens, texts, proxies)
    _link_children(tokens)
    for index, token in enumerate(tokens):
        token.context = context
        if token.pos != Pos.UNKNOWN:
            continue
        continues_name = get_token(tokens, index - 1).pos == Pos.NAME and not token.closed_class
        if (token.tag.startswith("NNP") or continues_name) and can_be_name(token, texts[index]):
            token.pos = Pos.NAME
        elif pos := _resolve_closed_class_pos(tokens, index):
            token.pos = pos
        else:
            token.pos = _POS_BY_TAG_PREFIX.get(token.tag[:2]) or next(
                iter(token.candidates), Pos.NOUN
            )
            is_plural = token.tag == "NNS" and token.text.endswith("s")
            default = (token.text[:-1], Form.S) if is_plural else (token.text, Form.BASE)
            token.lemma, token.form = token.candidates.get(token.pos, default)


def _get_parser_text(token: Token, cased_text: str) -> str:
    if token.pos == Pos.NUMBER:
        return _NUMBER_PROXIES.get(token.text, token.text.rpartition(" ")[2])
    if token.pos == Pos.NAME:
        return "Smith" if token.closed_class or not token.text.isalpha() else cased_text
    if token.original_text in ("am", "pm") and token.is_resolved:
        return "p.m."
    if token.text == "not" and not token.original_text:
        return "n't"
    return {"'us": "us", "\N{EM DASH}": "--"}.get(token.text, cased_text)


def _run_parser(tokens: Tokens, cased_texts: Sequence[str], proxies: Sequence[str]) -> None:
    parser, words = load_parser(), []
    for index, text in enumerate(proxies):
        right = get_token(tokens, index + 1).text
        has_space = right not in ("", *",.;:!?)", "'s") and proxies[index + 1] != "n't"
        norm = "not" if text == "n't" else text.lower()
        words.append(ParserWord(text if index else text[0].upper() + text[1:], norm, has_space))
    parse = parser.parse_words(words)
    # The parser does not see the tags, so its relations are independent evidence for them.
    implied_tags = [_TAG_PREFIX_BY_RELATION.get(relation, "") for relation in parse.relations]
    for head, relation in zip(parse.heads, parse.relations, strict=True):
        if head >= 0 and relation in _TAG_PREFIX_BY_DEPENDENT:
            implied_tags[head] = _TAG_PREFIX_BY_DEPENDENT[relation]
    for index, token in enumerate(tokens):
        is_proxy = proxies[index].lower() != token.text or token.closed_class
        bias = _compute_tag_bias(
            frozenset(() if is_proxy else token.candidates), cased_texts[index][0].isupper()
        )
        scores = parse.tag_scores[index] + bias + _compute_relation_bias(implied_tags[index])
        token.index, token.tag = index, parser.tags[scores.argmax()]
        close_tags = (
            parser.tags[i] for i in np.flatnonzero(scores > scores.max() - _MIN_TAG_MARGIN)
        )
        pos_tags = (
            _POS_BY_TAG_PREFIX.get(tag[:2]) for tag in close_tags if tag[:2] != token.tag[:2]
        )
        token.alternative_pos = next((pos for pos in pos_tags if pos in token.candidates), None)
        head = parse.heads[index]
        token.relation, token.head = parse.relations[index], tokens[head] if head >= 0 else None


@cache
def _compute_tag_bias(candidates: frozenset[Pos], is_capitalized: bool) -> Floats:
    """Penalize the tags that a word's dictionary `candidates` or its letter case rules out."""

    def get_penalty(tag: str) -> float:
        if tag.startswith("NNP"):
            return _UNLISTED_TAG_PENALTY * (not is_capitalized)
        if not candidates or tag == "IN" or _POS_BY_TAG_PREFIX.get(tag[:2]) in candidates:
            return 0
        return _UNLISTED_NOUN_PENALTY if tag.startswith("NN") else _UNLISTED_TAG_PENALTY

    return -np.array(list(map(get_penalty, load_parser().tags)), np.float32)


@cache
def _compute_relation_bias(tag_prefix: str) -> Floats:
    is_implied = [tag[:2] == tag_prefix for tag in load_parser().tags]
    return np.array(is_implied, np.float32) * _IMPLIED_TAG_BONUS


def _link_children(tokens: Tokens) -> None:
    for token in tokens:
        if token.head:
            token.head.children.append(token)
    ordered = [token for token in tokens if token.head is None]
    for token in ordered:
        ordered += token.children
    for token in reversed(ordered):
        extents = [range(token.index, token.index + 1), *(c.subtree for c in token.children)]
        token.subtree = range(min(e.start for e in extents), max(e.stop for e in extents))


def _resolve_closed_class_pos(tokens: Tokens, index: int) -> Pos | None:
    """Return None for an open-class word. Also expands 's and 'd, and lemmatizes auxiliaries."""
    left, token, right = get_trigram(tokens, index)
    head = token.head or SENTINEL
    is_perfect = token.relation == "aux" and head.tag in ("VBN", "VBD")
    is_genitive = token.tag == "POS" or (
        left.tag.startswith("NN")
        and (right.tag.startswith("NN") or left.relation in ("dobj", "pobj"))
    )
    match token.text:
        case "'us":
            return Pos.PRONOUN
        case "'s" if is_genitive and not left.closed_class:
            return Pos.GENITIVE
        case "'s":
            token.text = "has" if is_perfect or right.text in ("got", "been") else "is"
        case "'d":
            token.text = "had" if is_perfect or right.text == "better" else "would"
        case "her" | "his":
            return Pos.DETERMINER if token.tag == "PRP$" else Pos.PRONOUN
        case "no" if right.is_boundary or right.text in english.SUBJECT_PRONOUNS | {
            "thanks",
            "thank",
        }:
            return Pos.INTERJECTION
        case "that" if token.relation == "mark" or (token.tag == "WDT" and not left.is_boundary):
            return Pos.CONJUNCTION
        case "so" if head.tag.startswith(("JJ", "RB", "VBN")) and head is right:
            return Pos.ADVERB
        case "so" if right.is_boundary and not left.is_boundary:
            return Pos.ADVERB
        case "while" | "can" | "will" | "may" | "might" | "mine" if token.tag.startswith("NN"):
            return Pos.NOUN
        case "please" if left.text == "to":
            return Pos.VERB
        case "well" if token.tag == "UH" or (left.is_boundary and right.is_boundary):
            return Pos.INTERJECTION
        case word if word in english.SUBORDINATING_PREPOSITIONS and token.relation == "mark":
            return token.closed_class if right.closed_class == Pos.WH else Pos.CONJUNCTION
    if token.closed_class != Pos.AUXILIARY:
        return token.closed_class
    token.lemma = _AUXILIARY_LEMMAS.get(token.text, token.text)
    token.form = Form.PAST if token.text in _PAST_AUXILIARIES else Form.BASE
    return Pos.VERB if _is_main_verb(tokens, index) else Pos.AUXILIARY


def _is_main_verb(tokens: Tokens, index: int) -> bool:
    """Match "I have a dog" and "what can I do", but not "I have eaten" or "yes, I do"."""
    left, token, right = get_trigram(tokens, index)
    if token.lemma not in ("do", "have"):
        return False
    if token.lemma == "have" and right.text == "to":
        return True
    if token.relation.startswith("aux") or right.text in english.SUBJECT_ONLY_PRONOUNS | {"not"}:
        return False
    if token.lemma == "do" and right.text == "you":
        return False
    has_auxiliary = token.find_child("aux") is not SENTINEL or left.text in ("to", "not")
    return token.lemma == "have" or has_auxiliary or not (right.is_boundary or right.text == "too")
