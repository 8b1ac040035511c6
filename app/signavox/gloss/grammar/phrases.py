"""Matching of multiword expressions: lexicon phrases, then idioms.toml, then WordNet's idioms."""

from collections.abc import Iterator

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.function_word_rules import is_omitted_particle
from signavox.gloss.grammar.negation import is_double_negation
from signavox.gloss.grammar.phrase_index import PhraseIndex, load_grammar_table
from signavox.gloss.grammar.senses import (
    disambiguate_word,
    fingerspell_uncertain_word,
    format_uncertainty_warning,
    is_animate,
)
from signavox.gloss.grammar.sign_lookup import fingerspell_word
from signavox.gloss.grammar.token import SENTINEL, Token, Tokens, get_token, merge_spans
from signavox.gloss.grammar.word_classes import OBJECT_PRONOUNS, PARTICLES, Form, Pos
from signavox.gloss.parsing.word_lists import get_word_list

_IDIOMS: dict[str, tuple[str, str]] = {
    phrase: (category, paraphrase)
    for category, table in load_grammar_table("idioms").items()
    for phrase, paraphrase in table.items()
}
_IDIOM_FIRST_WORDS = {phrase.partition(" ")[0] for phrase in _IDIOMS}
_MAX_IDIOM_LENGTH = max(len(phrase.split()) for phrase in _IDIOMS)
# A lexicon may list these under REFUSE or DON'T-WANT, but they usually only negate the verb.
_NEGATED_AUXILIARIES = ("will not", "do not", "would not")
_SEPARABLE_WORDS = PARTICLES | {"know", "go"}
# With these verbs, a particle usually gives a direction: "walk out", "move over".
_MOTION_VERBS = english.make_word_set(
    "go come walk drive move step stand sit stay jump fall climb fly swim ride push lift send bring"
)
# These keep their own meaning after any verb: "give back", "put aside".
_LITERAL_PARTICLES = english.make_word_set("back away around aside together")
# After "is up" or "is out", these show a location.
_LOCATION_CUES = english.make_word_set("there here the of front back")
_MAX_WORDNET_IDIOM_LENGTH = 4
_MAX_PARTICLE_DISTANCE = 8
_POSSESSIVE_PLACEHOLDER, _OBJECT_PLACEHOLDER = "one's", "someone"  # as in idioms.toml


def match_phrases(tokens: Tokens, phrase_index: PhraseIndex) -> None:
    for start in range(len(tokens)):
        for span in _generate_spans(tokens, start, phrase_index):
            if _match_span(span, tokens, start, phrase_index):
                break
    for start in range(len(tokens)):
        _fingerspell_hyphenated_particle(tokens, start)
        _fingerspell_unlisted_idiom(tokens, start)
        _fingerspell_unlisted_phrasal_verb(tokens, start)


def _fingerspell_unlisted_phrasal_verb(tokens: Tokens, start: int) -> None:
    """Fingerspell a verb at `start` and a particle that no table lists: "act up", "is up"."""
    verb = tokens[start]
    if verb.is_resolved:
        return
    if verb.pos == Pos.VERB and verb.lemma not in _MOTION_VERBS:
        particle = verb.find_child("prt")
        is_literal = particle.text in _LITERAL_PARTICLES or is_omitted_particle(verb, particle)
        if not (is_literal or particle.is_resolved):
            _fingerspell_span([verb, particle])
    elif verb.lemma == "be" and verb.subject.pos == Pos.NOUN and not is_animate(verb.subject):
        particle = get_token(tokens, start + 1)
        if (
            particle.text in ("up", "out")
            and get_token(tokens, start + 2).text not in _LOCATION_CUES
        ):
            fingerspell_uncertain_word(particle, f"{verb.text} {particle.text}")


def _fingerspell_hyphenated_particle(tokens: Tokens, start: int) -> None:
    """Fingerspell an unlisted noun such as "a sign-in" or "the walk-through" as one word."""
    word, particle = tokens[start], get_token(tokens, start + 1)
    if _is_hyphenated_particle(word, particle) and not (word.is_resolved or particle.is_resolved):
        _collapse_span([word, particle]).set_glosses(fingerspell_word(word.text + particle.text))


def _is_hyphenated_particle(word: Token, particle: Token) -> bool:
    return particle.follows_hyphen and particle.text in PARTICLES and word.verb_form == Form.BASE


def _fingerspell_unlisted_idiom(tokens: Tokens, start: int) -> None:
    """Fingerspell a WordNet idiom at `start`, because the signs of its words would mislead."""
    first = tokens[start]
    if first.is_resolved or first.pos not in (Pos.VERB, Pos.NOUN, Pos.PREPOSITION):
        return
    if first.text == "to" or (first.pos == Pos.VERB and first.lemma in _MOTION_VERBS):
        return
    categories = (Pos.ADJECTIVE, Pos.ADVERB) if first.pos == Pos.PREPOSITION else (first.pos,)
    ends = range(min(start + _MAX_WORDNET_IDIOM_LENGTH, len(tokens)), start + 1, -1)
    spans = [tokens[start:end] for end in ends]
    if first.pos == Pos.VERB:
        spans = [span for span in spans if len(span) > 2 or span[1].text not in PARTICLES]
        particle = _find_particle(tokens, start)
        if particle and particle.text != "back" and not is_omitted_particle(first, particle):
            spans.append([first, particle])
    for span in spans:
        words = [
            first.lemma if first.pos == Pos.VERB else first.text,
            *map(_mask_pronoun, span[1:]),
        ]
        keys = {" ".join(words), " ".join([*words[:-1], span[-1].lemma])}
        is_complete = (
            span[-1].relation not in ("compound", "amod", "det")
            and span[-1].find_child("prep").text != "of"
        )
        if (
            any(not keys.isdisjoint(get_word_list(f"{pos}_idioms")) for pos in categories)
            and is_complete
            and not any(token.is_resolved or token.pos == Pos.NAME for token in span)
        ):
            _fingerspell_span(span)
            return


def _fingerspell_span(span: Tokens) -> None:
    """Fingerspell each word of `span`, with one warning."""
    for token in span:
        fingerspell_uncertain_word(token, " ".join(other.text for other in span))


def _find_particle(tokens: Tokens, index: int) -> Token | None:
    """Return the particle of the verb at `index`, as in "turn off" and "turn the light off"."""
    verb = tokens[index]
    for offset in range(1, _MAX_PARTICLE_DISTANCE):
        token, right = get_token(tokens, index + offset), get_token(tokens, index + offset + 1)
        if token.text not in _SEPARABLE_WORDS:
            continue
        follows_pronoun = offset == 2 and tokens[index + 1].text in OBJECT_PRONOUNS
        is_preposition = token.pos == Pos.PREPOSITION and not right.is_boundary
        is_attached = token.head is verb and token.find_child("pobj") is SENTINEL
        if (follows_pronoun and not is_preposition) or (is_attached and token.text in PARTICLES):
            return token
    return None


def _generate_spans(tokens: Tokens, start: int, phrase_index: PhraseIndex) -> Iterator[Tokens]:
    """Yield the spans at `start`, longest first, then a separated phrasal verb ("pick it up")."""
    first = tokens[start]
    words = (first.text, first.lemma, "can" if first.text == "could" else "")
    max_length = max(phrase_index.max_phrase_lengths.get(word, 0) for word in words)
    if not _IDIOM_FIRST_WORDS.isdisjoint(words):
        max_length = max(max_length, _MAX_IDIOM_LENGTH)
    for end in range(min(start + max_length, len(tokens)), start + 1, -1):
        yield tokens[start:end]
    # The listed "get back" and "eat out" are intransitive, unlike "get it back".
    is_separable = first.pos == Pos.VERB and first.lemma not in ("get", "eat")
    if max_length and is_separable and (particle := _find_particle(tokens, start)):
        yield first, particle


def _match_span(span: Tokens, tokens: Tokens, start: int, phrase_index: PhraseIndex) -> bool:
    """Resolve the tokens of `span` and return True if it is a lexicon phrase or an idiom."""
    end, name_count = start + len(span), sum(token.pos == Pos.NAME for token in span)
    if any(t.is_resolved and t.pos != Pos.NUMBER for t in span) or 0 < name_count < len(span):
        return False
    pos = Pos.NAME if name_count else span[0].pos
    keys = _build_phrase_keys(span, get_token(tokens, start - 1), get_token(tokens, end))
    for key in keys:
        if key in _NEGATED_AUXILIARIES:
            return False
        choice = disambiguate_word(key, pos, tokens, start, phrase_index)
        if choice.glosses:
            head = _collapse_span(span)
            head.glosses = choice.glosses
            head.warning = format_uncertainty_warning(key, head.glosses) * choice.is_uncertain
            return True
        category, paraphrase = _IDIOMS.get(key, ("", ""))
        is_verbatim = key == keys[0]
        if (
            not category
            or name_count
            or not _fits_category(category, span, tokens, start, is_verbatim)
        ):
            continue
        if paraphrase == "spelled":
            _fingerspell_span(span)
            return True
        substitutions = tuple(filter(None, paraphrase.split(", ")))
        if not is_double_negation(substitutions, tokens, start):
            if _OBJECT_PLACEHOLDER in key:  # the pronoun in "give me a hand" is still signed
                span = [token for token in span if _mask_pronoun(token) != _OBJECT_PLACEHOLDER]
            _collapse_span(span).substitutions = substitutions
            return True
    return False


def _build_phrase_keys(span: Tokens, left: Token, right: Token) -> list[str]:
    """Return lookup keys in priority order: verbatim, lemmatized, then with placeholders."""
    first, last = span[0], span[-1]
    if (left.lemma, first.text) == ("turn", "right") or (last.text, right.text) == ("more", "than"):
        return []
    words, lemma = [token.text for token in span], "can" if first.text == "could" else first.lemma
    keys = [words, [lemma, *words[1:]], [lemma, *words[1:-1], last.lemma]]
    if last.pos == Pos.NOUN:
        keys.append([*words[:-1], last.lemma])
    if lemma == "do":
        keys.append(["does", *words[1:]])
    if first.text in english.SUBJECT_ONLY_PRONOUNS or words == ["let", "me", "see"]:
        # Whole clauses only: "I see" is one sign, but not in "I see a dog" or "I saw".
        keys = keys[:1] if right.is_boundary else []
    elif last.text == "like" and (last.pos == Pos.VERB) != (first.lemma == "do"):
        keys = []
    return (
        [" ".join(key) for key in (*keys, [lemma, *map(_mask_pronoun, span[1:])])] if keys else []
    )


def _mask_pronoun(token: Token) -> str:
    if token.pos == Pos.DETERMINER and token.text in english.POSSESSIVES:
        return _POSSESSIVE_PLACEHOLDER
    return _OBJECT_PLACEHOLDER if token.text in OBJECT_PRONOUNS - {"it"} else token.text


def _fits_category(
    category: str, span: Tokens, tokens: Tokens, start: int, is_verbatim: bool
) -> bool:
    """Check the context constraint of the idioms.toml table named `category`."""
    left, right = get_token(tokens, start - 1), get_token(tokens, start + len(span))
    # The last word belongs to what follows in "out of the blue ones" and "keep out of the sun".
    is_modifier = span[-1].relation in ("amod", "compound") and span[-1].head not in span
    is_modifier |= right.relation == "nummod" and right.head is span[-1]  # "on track 2"
    if is_modifier and (span[0].pos in (Pos.PREPOSITION, Pos.VERB) or span[0].text == "out"):
        return False
    if (
        span[-1].text == "out"
        and "of" in (right.text, span[-1].find_child("prep").text)
        and span[0].lemma in ("keep", "take", "look", "break")
    ):
        return False
    match category:
        case "verbs":
            return span[0].pos == Pos.VERB or _is_hyphenated_particle(span[0], span[1])
        case "endings":
            return right.is_boundary
        case "amounts":
            return right.pos == Pos.NUMBER
        case "objects":
            is_separated = tokens[start + 1] is not span[1]
            has_nominal = right.pos in (*english.NOUN_PHRASE_POS, Pos.PRONOUN, Pos.WH)
            return is_separated or has_nominal or right.form == Form.ING
        case "complete":
            return right.pos not in (Pos.NOUN, Pos.ADJECTIVE) and right.text not in ("of", "one")
        case "sayings":
            delimiters = {Pos.PUNCTUATION, Pos.INTERJECTION, Pos.CONJUNCTION}
            return is_verbatim and {left.pos, right.pos} <= delimiters
    return True


def _collapse_span(span: Tokens) -> Token:
    """Omit all tokens of `span` but one, which is in the scope of any negation, and return it."""
    head = span[-1] if any(token.text in english.NEGATIVE_WORDS for token in span) else span[0]
    head.span = merge_spans(span)
    for token in span:
        token.glosses = None if token is head else ()
    return head
