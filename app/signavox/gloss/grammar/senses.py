"""Choice of a word's sign, from the sense model's probabilities and the lexicon's annotations."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from signavox.gloss.grammar.morphology import lookup_pos_candidates
from signavox.gloss.grammar.negation import is_double_negation
from signavox.gloss.grammar.phrase_index import PhraseIndex
from signavox.gloss.grammar.token import Token, Tokens, get_texts
from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, Form, Pos
from signavox.gloss.parsing.word_lists import get_word_list
from signavox.gloss.senses.context import encode_first_word
from signavox.gloss.senses.matching import match_groups, split_annotation
from signavox.gloss.senses.model import load_sense_model
from signavox.lexicon.glosses import make_fingerspelled_gloss
from signavox.lexicon.sign import LexiconEntry
from signavox.models.text_encoder import load_text_encoder

# The probabilities from which a sign is used, and from which it is used without a warning.
# Groups derived from WordNet also separate senses that share a sign, so theirs are lower.
# A paraphrase hides the English word, so its thresholds are higher.
_LABELLED_THRESHOLDS, _DERIVED_THRESHOLDS = (0.4, 0.65), (0.12, 0.25)
_PARAPHRASE_THRESHOLDS = (0.6, 0.8)
_VERB_ONLY_FORMS = (Form.PAST, Form.ING)
_CONTEXT_RADIUS = 8
# The cosine that the default sign gains over other signs with the same part of speech and group.
_DEFAULT_SIGN_BONUS = 0.1


class SignChoice(NamedTuple):
    glosses: tuple[str, ...] = ()  # empty if no sign has the sense
    is_uncertain: bool = False


def is_animate(token: Token) -> bool:
    if token.pos in (Pos.PRONOUN, Pos.NAME):
        is_code = any(map(str.isdigit, token.text))
        return token.text != "it" and not (is_code or token.text.endswith("thing"))
    is_listed = any(token.lemma in get_word_list(name) for name in ("persons", "animals"))
    return is_listed or token.lemma in ("people", "person", "staff", "family", "who")


def fingerspell_uncertain_word(token: Token, phrase: str = "") -> None:
    """Resolve `token` to fingerspelling, with a warning that names `phrase` or else the word."""
    if not token.is_resolved:
        word = token.lemma if token.pos == Pos.VERB else token.text
        token.set_glosses(make_fingerspelled_gloss("".join(filter(str.isalnum, word))))
        token.warning = format_sense_warning(phrase or token.text)


def format_sense_warning(text: str) -> str:
    return f"{text!r} is fingerspelled, because no sign is known to have its sense here."


def format_uncertainty_warning(text: str, glosses: Sequence[str]) -> str:
    return f"{text!r} is signed {' '.join(glosses)}, but may have another sense here."


def disambiguate_word(
    word: str, pos: Pos, tokens: Tokens, index: int, phrase_index: PhraseIndex
) -> SignChoice:
    """Choose the signs for `word`: a form of `tokens[index]`, or a phrase that starts there."""
    signs, groups = phrase_index.lookup_signs(word), load_sense_model().get_groups(word)
    token, is_labelled = tokens[index], bool(groups and groups[0].labels)
    if not (signs or is_labelled):
        return SignChoice()
    if not is_labelled or pos == Pos.NAME:
        signs = [sign for sign in signs if _allows_pos(sign, word, pos, token)]
    # The tag settles most derived groups, which spares the encoder.
    is_settled = not any(pos in group.pos_tags for group in groups[1:]) or token.closed_class
    if not groups or pos == Pos.NAME or (not is_labelled and (is_settled or not signs)):
        return SignChoice(_select_sign(signs, word, pos, tokens, index))
    coverage = [(sign, match_groups(sign, word, groups)) for sign in signs]
    outcomes = []
    for group_index, group in enumerate(groups):
        candidates = [sign for sign, indices in coverage if group_index in indices]
        glosses = _select_sign(candidates, word, pos, tokens, index)
        if not glosses and not is_double_negation(group.paraphrase, tokens, index):
            glosses = phrase_index.lookup_glosses(group.paraphrase)
        outcomes.append(glosses)
    rivals = {o for o, g in zip(outcomes, groups, strict=True) if is_labelled or pos in g.pos_tags}
    if len(rivals) == 1 and (is_labelled or () not in rivals):
        return SignChoice(rivals.pop())
    probabilities = _score_token(word, pos, token)
    totals: dict[tuple[str, ...], float] = defaultdict(float)
    for glosses, probability in zip(outcomes, probabilities, strict=True):
        totals[glosses] += probability * bool(glosses)
    best = max(totals, key=totals.__getitem__)
    minimum, certain = _LABELLED_THRESHOLDS if is_labelled else _DERIVED_THRESHOLDS
    if best != outcomes[0] and best not in [(sign.gloss,) for sign in signs]:
        minimum, certain = _PARAPHRASE_THRESHOLDS
    return SignChoice(best, totals[best] < certain) if totals[best] >= minimum else SignChoice()


def compute_label_probability(token: Token, label: str) -> float:
    """Return the probability that `token`, a labelled word, has a sense with `label`."""
    groups = load_sense_model().get_groups(token.text)
    scored = zip(groups, _score_token(token.text, token.pos, token), strict=True)
    return sum(probability for group, probability in scored if label in group.labels)


def _score_token(word: str, pos: Pos, token: Token) -> list[float]:
    context = token.context
    features = context.compute_features(token.index) if context else encode_first_word(word)
    # "Closed" is never the adjective "close".
    is_conjugated = pos == Pos.VERB and token.text != word and token.verb_form in _VERB_ONLY_FORMS
    pos_tags = [pos] if is_conjugated else [pos, token.alternative_pos or pos]
    return load_sense_model().score_groups(word, features, pos_tags, is_strict=is_conjugated)


def is_homograph(word: str) -> bool:
    return load_sense_model().is_labelled(word)


def get_main_pos(word: str) -> Pos:
    """Return the most frequent of verb, adjective and noun for `word`, by default noun."""
    pos_tags = (Pos.VERB, Pos.ADJECTIVE)
    return next((pos for pos in pos_tags if word in get_word_list(f"mainly_{pos}s")), Pos.NOUN)


def _allows_pos(sign: LexiconEntry, word: str, pos: Pos, token: Token) -> bool:
    """Test whether `sign` can mean `word` as a `pos`.

    With no annotation, the sign is taken to have the word's most frequent part of speech. A word
    that is not the first in the heading may have another only if the first word can have it too.
    """
    if word in sign.senses:
        pos_tags = split_annotation(sign, word)[0]
        is_pronoun = word in CLOSED_CLASS_POS and Pos.PRONOUN in pos_tags
        return not pos_tags or pos in pos_tags or is_pronoun
    if word == sign.english[0] or " " in word or pos != Pos.VERB:
        return True
    is_converted = get_main_pos(word) == Pos.NOUN and len(lookup_pos_candidates(word)) > 1
    is_inflected = word != token.lemma
    return not is_converted or is_inflected or pos in lookup_pos_candidates(sign.english[0])


def _select_sign(
    signs: Sequence[LexiconEntry], word: str, pos: Pos, tokens: Tokens, index: int
) -> tuple[str, ...]:
    """Break a tie by part of speech, then by the similarity of annotations to nearby words."""
    signs = [sign for sign in signs if pos in split_annotation(sign, word)[0]] or signs
    annotations = [" ".join(split_annotation(sign, word)[1]) for sign in signs]
    if not any(annotations[1:]):
        return tuple(sign.gloss for sign in signs[:1])
    window = " ".join(get_texts(tokens, index - _CONTEXT_RADIUS, index + _CONTEXT_RADIUS + 1))
    embeddings = load_text_encoder().embed_texts([window, *(f"{word} {a}" for a in annotations)])
    similarities = embeddings[1:] @ embeddings[0]
    similarities[0] += _DEFAULT_SIGN_BONUS
    return (signs[similarities.argmax()].gloss,)
