"""Omission and substitution of articles, prepositions, particles and degree words."""

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.clauses import Clause
from signavox.gloss.grammar.time_phrases import is_time_phrase
from signavox.gloss.grammar.token import SENTINEL, Token, get_text, get_token, get_trigram
from signavox.gloss.grammar.word_classes import ARTICLES, Form, Pos, make_word_set

_OMITTED_WORDS = ARTICLES | make_word_set("to of at as such ones oh ah uh um umm er hmm hm mm")
_SUBSTITUTIONS = {
    "these": "this", "those": "that", "into": "in", "onto": "on", "upon": "on", "within": "in",
    "among": "in", "till": "until", "per": "each", "whether": "if", "although": "but",
    "though": "but", "besides": "also", "anymore": "more", "quite": "very", "hardly": "barely",
    "everyone": "all", "everybody": "all", "anybody": "anyone", "somewhere": "some place",
    "anywhere": "any place", "everywhere": "every place", "twice": "2 time",
    "tonight": "now night", "hundreds": "many 100", "thousands": "many 1000",
    "millions": "many 1000000",
}  # fmt: skip
# For each preposition or particle, the lemmas after which it is omitted.
_GOVERNORS = {
    "for": make_word_set(
        "call search wait ask pay apply hope thank thanks sorry ready prepare wish leave head"
    ),
    "on": make_word_set(
        "plan depend rely focus insist spend work congratulation try concentrate short"
    ),
    "in": make_word_set("interested interest believe arrive succeed live fill participate major"),
    "with": make_word_set("agree disagree angry help deal wrong meet satisfied"),
    "about": make_word_set("worry worried sorry"),
    "from": make_word_set("graduate suffer"),
    "up": make_word_set(
        "mess hurry clean eat drink finish open fill use call meet dress pack lock fix wash "
        "heat save tidy type"
    ),
    "down": make_word_set("sit write slow calm fall cool"),
    "out": make_word_set("help clean print stress stressed mail rent empty dry wash start"),
}
_CHANGE_VERBS = make_word_set("change reduce increase raise lower extend limit reschedule postpone")
_COPULAS = make_word_set("be feel seem look stay")
_TOPIC_WORDS = make_word_set("talk ask think worry question how what")
_COMPASS_POINTS = make_word_set("north south east west")
_LENGTH_UNITS = make_word_set("inch foot yard mile meter kilometer block")
_RATE_CUES = make_word_set("once twice times $ hours minutes days miles tablets pills")
_RATE_UNITS = make_word_set("minute hour day night week month year person")
_SEPARABLE_PARTICLES = make_word_set("for with up down out")
_INSTRUMENT_NOUNS = make_word_set(
    "bus car train plane air taxi bike bicycle subway boat ship phone email mail card"
)


def apply_function_word_rules(clause: Clause) -> None:
    tokens = clause.tokens
    for index in range(len(tokens)):
        left, token, right = get_trigram(tokens, index)
        if token.is_resolved or token.pos == Pos.NAME:
            continue
        word = token.text
        is_particle = word in _SEPARABLE_PARTICLES or (word == "on" and right.is_boundary)
        governor = get_token(tokens, index - 2) if left.pos == Pos.PRONOUN and is_particle else left
        governor = token.head if token.head and token.relation == "prt" else governor
        if word == "as" and (get_text(tokens, index - 2) == "as" or _starts_equative_clause(token)):
            token.set_substitutions("same")
        elif word in ("as", "since") and _is_causal(clause, token):
            token.set_substitutions("because")
        elif word == "a" and right.is_boundary and left.pos == Pos.NOUN:
            continue  # a letter: "plan A"
        elif word in ("a", "an") and right.text in _RATE_UNITS and left.text in _RATE_CUES:
            token.set_substitutions("each")
        elif word == "to" and _is_goal_preposition(left, token):
            token.set_substitutions("to")
        elif word == "of" and (_is_relative_position(left) or _is_partitive_amount(left, token)):
            token.set_substitutions("from")
        elif word in _OMITTED_WORDS or is_omitted_particle(governor, token):
            token.omit_sign()
        elif word in ("kind", "sort") and right.text == "of" and left.pos == Pos.AUXILIARY:
            has_pronoun = get_token(tokens, index + 2).pos == Pos.PRONOUN
            token.set_substitutions("nice" if has_pronoun else "a little")
        elif word == "so" and _starts_purpose_clause(clause, token):
            token.set_substitutions("for")
        elif word == "so":
            is_intensifier = token.pos == Pos.ADVERB and not right.is_boundary
            token.set_substitutions(*(["very"] if is_intensifier else []))
        elif _is_redundant(clause, index):
            token.omit_sign()
        elif word == "this" and right.text in ("morning", "afternoon", "evening"):
            token.set_substitutions("today")
        elif word == "through" and is_time_phrase([token.find_child("pobj")]):
            # "Until July" would exclude the month.
            is_month = (
                right.text in english.MONTHS and get_token(tokens, index + 2).pos != Pos.NUMBER
            )
            token.set_substitutions("until end" if is_month else "until")
        elif word == "down" and (token.head or SENTINEL).lemma not in _COPULAS:
            token.set_substitutions("down")
        elif phrase := _paraphrase_degree_word(left, token, right):
            token.set_substitutions(phrase)
        elif word in _SUBSTITUTIONS:
            token.set_substitutions(_SUBSTITUTIONS[word])


def is_omitted_particle(governor: Token, particle: Token) -> bool:
    """Test whether `governor` has the same meaning without `particle`, as "clean up" does."""
    return governor.lemma in _GOVERNORS.get(particle.text, ())


def _paraphrase_degree_word(left: Token, token: Token, right: Token) -> str:
    """Paraphrase a word whose sense the next word settles: "about 5", "too hot". Else return ""."""
    is_quantity = right.pos == Pos.NUMBER or right.text in ("half", "noon", "midnight", "age")
    is_quantity |= right.text in ("a", "an") and token.relation in ("quantmod", "advmod")
    match token.text:
        case "about" | "around" if is_quantity and left.lemma not in _TOPIC_WORDS:
            return "approximately"
        case "over" | "above" if is_quantity:
            return "more than"
        case "under" if is_quantity:
            return "less than"
        case "too" if right.pos in (Pos.ADJECTIVE, Pos.ADVERB) or right.text in ("many", "few"):
            return "too much"
        case "too" if right.form == Form.PAST and token.head is right:
            return "too much"
        case "like" if token.pos == Pos.PREPOSITION:
            return "same"
    return ""


def _is_causal(clause: Clause, conjunction: Token) -> bool:
    """Match "use the side door, as the steps are icy", but not "since you left" or "as I said"."""
    is_past = any(token.tag == "VBD" for token in clause.tokens)
    is_parenthetical = clause.head.lemma in ("say", "know", "see", "remember", "recall")
    is_finite = conjunction.relation == "mark" and clause.head.subject is not SENTINEL
    is_trailing = clause.after_boundary and (conjunction.index > 0 or conjunction.text == "since")
    return is_finite and is_trailing and not (is_past or is_parenthetical)


def _starts_purpose_clause(clause: Clause, conjunction: Token) -> bool:
    """Match "call us so we can help", but not "it rained so I left"."""
    governor = clause.head.head or SENTINEL
    is_imperative = governor.tag == "VB" and governor.subject is SENTINEL
    is_leading = conjunction.pos == Pos.CONJUNCTION and not clause.after_boundary
    return is_leading and (is_imperative or "can" in clause.words)


def _is_relative_position(position: Token) -> bool:
    """Match "east of the road" and "within 10 feet of it", but not "the east of France"."""
    if position.lemma in _COMPASS_POINTS:
        return position.find_child("det") is SENTINEL
    is_unit = position.lemma in _LENGTH_UNITS | _RATE_UNITS
    return is_unit and (position.head or SENTINEL).text == "within"


def _is_partitive_amount(amount: Token, preposition: Token) -> bool:
    """Match "$50 of your $200 limit", where two numbers would otherwise merge."""
    whole = preposition.find_child("pobj")
    has_number = Pos.NUMBER in (whole.pos, whole.find_child("nummod").pos)
    return amount.pos == Pos.NUMBER and has_number and whole.text != "year"


def _starts_equative_clause(token: Token) -> bool:
    """Match the second "as" of "as bad as it looks"."""
    adjective = token.head.head if token.head else None
    return token.relation == "mark" and (adjective or SENTINEL).find_child("advmod").text == "as"


def _is_goal_preposition(left: Token, token: Token) -> bool:
    """Match "from Gate 3 to Gate 5" and "reduced to 10", where omitting "to" is ambiguous."""
    head = token.head or SENTINEL
    has_source = head.text == "from" or any(child.text == "from" for child in head.children[:8])
    is_destination = head.pos != Pos.VERB and token.find_child("pobj").pos == Pos.NAME
    goal = token.find_child("pobj")
    # Adjacent nouns read as a compound, and a bare number as the size of a change.
    is_recipient = left.pos in (Pos.NOUN, Pos.NAME, Pos.NUMBER) and goal.tag.startswith("NN")
    is_recipient = is_recipient and head.pos == Pos.VERB and goal.find_child("poss") is SENTINEL
    is_new_value = goal.pos == Pos.NUMBER or left.text == "through"
    return token.relation in ("prep", "dative") and (
        has_source or is_destination or is_recipient or is_new_value or head.lemma in _CHANGE_VERBS
    )


def _can_be_name(token: Token) -> bool:
    return token.pos == Pos.NAME or (token.pos == Pos.NOUN and not token.candidates)


def _is_redundant(clause: Clause, index: int) -> bool:
    left, token, right = get_trigram(clause.tokens, index)
    match token.text:
        case "and":
            # ASL lists omit AND, but adjacent numbers, names or persons need a separator.
            is_ambiguous = left.pos == right.pos == Pos.NUMBER or all(
                map(_can_be_name, (left, right))
            )
            return not (
                is_ambiguous or (left.pos in english.NOMINAL_POS and right.pos == Pos.PRONOUN)
            )
        case "like":  # "what is it like?"
            return token.pos == Pos.PREPOSITION and get_text(clause.wh_phrase, 0) == "what"
        case "either":
            return right.is_boundary or "or" in clause.words[index : index + 8]
        case "by":
            return right.text in _INSTRUMENT_NOUNS or right.text.endswith(("self", "selves", "ing"))
        case "once":
            return token.pos == Pos.CONJUNCTION
    return False
