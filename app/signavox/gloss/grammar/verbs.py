"""Tense, aspect and modality: ASL keeps modals, and marks time with FUTURE, FINISH and NOT-YET."""

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.clauses import Clause
from signavox.gloss.grammar.senses import (
    compute_label_probability,
    fingerspell_uncertain_word,
    is_animate,
)
from signavox.gloss.grammar.token import (
    SENTINEL,
    Token,
    Tokens,
    get_left_context,
    get_text,
    get_texts,
    get_token,
    get_trigram,
)
from signavox.gloss.grammar.word_classes import NEGATIVE_WORDS, Form, Pos, make_word_set

# These never take the completive FINISH.
_STATIVE_VERBS = make_word_set(
    "be have know like love hate want need believe think feel live own belong seem understand "
    "remember mean wish hope prefer miss enjoy cost matter depend exist owe contain wonder "
    "suppose expect appear sound look doubt mind care stay work wait keep remain dream worry"
)
# Between these probabilities of permission, "may not" is fingerspelled.
_UNCERTAIN_PROHIBITION = (0.25, 0.7)
_DESTINATIONS = make_word_set("work class church court camp school bed lunch practice")
_IMPERFECTIVE_CUES = make_word_set("since always still hardly barely scarcely almost nearly")


def apply_auxiliary_rules(clause: Clause, has_time_phrase: bool, has_future_phrase: bool) -> None:
    tokens, words = clause.tokens, set(clause.words)
    is_perfect = any(token.pos == Pos.AUXILIARY and token.lemma == "have" for token in tokens)
    is_asserted = words.isdisjoint(NEGATIVE_WORDS | english.MODALS - {"will"})
    is_completed = is_asserted and _is_past_event(clause, is_perfect)
    # "Did you eat?" is glossed like "Have you eaten?".
    is_completion_question = clause.is_inverted and not (clause.wh_phrase or has_time_phrase)
    if "not" in words and ("yet" in words or (is_perfect and "still" in words)):
        _merge_not_yet(tokens)
    for token in tokens:
        if token.pos == Pos.AUXILIARY:
            is_completive = token.lemma == "have" or (
                token.text == "did" and is_completion_question
            )
            if is_completive and is_completed and words.isdisjoint(("already", "just")):
                token.set_substitutions("finish")
            omit_future = has_future_phrase and token is not tokens[-1]
            _resolve_auxiliary(token, clause, omit_future, is_perfect)
        elif token.text == "already":
            token.set_substitutions(*(["finish"] if is_completed or not clause.has_verb else []))
        elif token.text in ("yet", "ever") and clause.has_verb and token is not tokens[0]:
            token.omit_sign()


def _is_past_event(clause: Clause, is_perfect: bool) -> bool:
    tokens, verb = clause.tokens, get_token(clause.tokens, clause.find_pos_index(Pos.VERB))
    if not verb.text or verb.lemma in _STATIVE_VERBS | {"finish"} or verb.form == Form.ING:
        return False
    has_duration = any(
        token.text == "for" and get_token(tokens, index + 2).lemma in ("year", "month", "week")
        for index, token in enumerate(tokens)
    )
    has_duration |= any(t.lemma in ("long", "year", "month", "week") for t in clause.wh_phrase)
    is_past = is_perfect or any(token.form == Form.PAST for token in tokens)
    return is_past and not has_duration and _IMPERFECTIVE_CUES.isdisjoint(clause.words)


def _merge_not_yet(tokens: Tokens) -> None:
    negator = next(token for token in tokens if token.text == "not")
    if not negator.is_resolved:
        negator.set_substitutions("not yet")
        for token in tokens:
            if token.text in ("yet", "still"):
                token.omit_sign()


def _resolve_auxiliary(token: Token, clause: Clause, omit_future: bool, is_perfect: bool) -> None:
    match token.text:
        case "shall" if clause.is_inverted:
            token.set_substitutions("should")
        case "will" if clause.is_inverted and "please" in clause.words:
            token.omit_sign()
        case "will" | "shall":
            token.set_substitutions(*([] if omit_future else ["future"]))
        case "may" if "not" in clause.words and _is_permission(token, _UNCERTAIN_PROHIBITION[0]):
            fingerspell_uncertain_word(token)
        case "may" | "might":
            is_offer = clause.is_inverted and {"i", "we"} & {
                *clause.words[: clause.start_index + 3]
            }
            token.set_substitutions("can" if is_offer or _is_permission(token) else "maybe")
        case "would" if is_perfect:
            # ASL fingerspells the counterfactual "would".
            token.set_substitutions("would")
        case "should" | "ought":
            token.set_substitutions("should")
        case "can" | "could":
            token.set_substitutions("can")
        case "must":
            token.set_substitutions("must")
        case _:
            token.omit_sign()


def _is_permission(modal: Token, threshold: float = 0.5) -> bool:
    """Match deontic "you may go", but not epistemic "you may bleed"."""
    return modal.text == "may" and compute_label_probability(modal, "permission") >= threshold


def rewrite_periphrastic_verbs(clause: Clause) -> None:
    """Replace multiword tense and mood constructions ("going to", "have to") with single words."""
    tokens = clause.tokens
    left_lemmas: set[str] = set()
    for index in range(len(tokens)):
        left, token, right = get_trigram(tokens, index)
        word = token.text
        verb = get_token(tokens, index + 2 + (get_text(tokens, index + 2) in ("not", "never")))
        has_infinitive = right.text == "to" and verb.pos in english.VERBAL_POS
        is_ability = word == "able" or (word in ("allowed", "permitted") and has_infinitive)
        if word == "going" and has_infinitive and _is_destination(token, verb):
            verb.pos = Pos.NOUN
        elif word == "going" and has_infinitive:
            is_past = {"was", "were"}.intersection(get_texts(tokens, index - 3, index))
            _replace_word(token, "plan" if is_past else "will")
        elif word == "about" and has_infinitive and "be" in left_lemmas:
            token.set_substitutions("soon")
        elif word == "got" and ("have" in left_lemmas or has_infinitive):
            for auxiliary in get_left_context(tokens, index, 4):
                if auxiliary.lemma == "have":
                    auxiliary.text, auxiliary.lemma, auxiliary.pos = "do", "do", Pos.AUXILIARY
            modal = "need" if "not" in left_lemmas else "must"
            _replace_word(token, modal if right.text == "to" else "have")
        elif token.lemma == "have" and right.text == "to":
            # "Don't have to" negates an obligation, whereas "must not" is a prohibition.
            _replace_word(token, "need" if left_lemmas & {"not", "never"} else "must")
        elif token.lemma == "have" and (right.text, verb.text) == ("yet", "to"):
            _replace_word(token, "not")
        elif token.lemma == "have" and _is_causative(token):
            token.set_substitutions("get")
        elif word in ("used", "use") and has_infinitive and left_lemmas.isdisjoint(("be", "get")):
            if word == "used" or "do" in left_lemmas:
                token.pos = Pos.AUXILIARY
                token.set_substitutions("past")
        elif word == "been" and right.text in ("to", "there") and not has_infinitive:
            _replace_word(token, "visit")
        elif (word, right.text) == ("supposed", "to") or (is_ability and "be" in left_lemmas):
            # "Not supposed to" means "should not", so the modal precedes the negation.
            if is_negated := left.text == "not":
                _replace_word(token, "not")
            _replace_word(left if is_negated else token, "can" if is_ability else "should")
        elif word == "better" and left.text == "had":
            _replace_word(left, "should")
            token.omit_sign()
        elif word in ("like", "love", "rather") and "would" in left_lemmas:
            if token.pos != Pos.PREPOSITION:
                _replace_word(token, "prefer" if word == "rather" else "want")
        elif right.text == "not" and _is_permission(token, _UNCERTAIN_PROHIBITION[1]):
            _replace_word(token, "can")
        elif word == "mind" and token.pos == Pos.VERB and clause.is_inverted:
            # ASL phrases "do you mind?" with the opposite polarity.
            if left.text != "not":
                token.set_substitutions("don't mind")
        elif token.lemma == "fail" and has_infinitive and left_lemmas.isdisjoint(NEGATIVE_WORDS):
            if left.text != "to":  # "you need to fail to learn"
                _replace_word(token, "not")
        elif word == "'us":
            token.text = "we"
            if index:  # at index 0, `left` is the shared sentinel, which must not be modified
                left.omit_sign()
                left.pos = Pos.INTERJECTION
        elif word == "there" and (copula := _find_existential_copula(clause, index)):
            token.omit_sign()
            copula.set_substitutions("have")
        left_lemmas.add(token.lemma)


def _is_destination(going: Token, complement: Token) -> bool:
    """Match "I am going to work", but not "it is going to work" or "going to work hard"."""
    has_dependent = complement.find_child("dobj", "advmod", "prt", "acomp") is not SENTINEL
    return complement.text in _DESTINATIONS and is_animate(going.subject) and not has_dependent


def _is_causative(have: Token) -> bool:
    """Match "have the brakes checked"."""
    complement = have.find_child("ccomp")
    is_bare = complement.find_child("aux", "auxpass") is SENTINEL
    return have.pos == Pos.VERB and complement.tag == "VBN" and is_bare


def _replace_word(token: Token, word: str) -> None:
    token.text, token.lemma, token.form = word, word, Form.BASE
    token.pos = Pos.VERB if word == "have" else token.closed_class or Pos.VERB


def _find_existential_copula(clause: Clause, index: int) -> Token | None:
    """Return the form of "be" after "there" at `index`, or None if "there" is locative."""
    left = get_token(clause.tokens, index - 1)
    if left.pos in (Pos.PREPOSITION, Pos.VERB, Pos.NOUN) and not clause.is_inverted:
        return None
    for token in clause.tokens[index + 1 : index + 6]:
        if token.lemma == "be":
            return token
        if token.pos not in (Pos.AUXILIARY, Pos.ADVERB) and token.text not in ("going", "to"):
            break
    return None
