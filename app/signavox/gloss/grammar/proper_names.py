"""Letter case as evidence for names: the case in which the tagger should see each word."""

from signavox.gloss.grammar import word_classes as english
from signavox.gloss.grammar.token import Token, Tokens, get_text, get_trigram
from signavox.gloss.grammar.word_classes import GIVEN_NAMES, MONTHS, WEEKDAYS, Pos, make_word_set
from signavox.gloss.parsing.word_lists import get_word_list

# Words that keep their common sense when capitalized.
_CAPITALIZED_COMMON_WORDS = (
    WEEKDAYS
    | {f"{day}s" for day in WEEKDAYS}
    | make_word_set(
        "deaf mom mum mommy dad daddy mother father grandma grandpa grandmother grandfather aunt "
        "uncle doctor professor teacher president sir madam god internet china english french "
        "christmas easter halloween earth north south east west room flight gate number honey "
        "good morning afternoon evening happy birthday "
        # Head nouns of multiword names, as in "the Royal Hotel".
        "hotel bank road university college school company museum restaurant "
        "department office center airport hospital store library building bridge church"
    )
)
_TOPONYMS = {
    "new": make_word_set("york zealand jersey england orleans hampshire delhi"),
    "united": make_word_set("states kingdom nations"),
}
_ACRONYM_HOMOGRAPHS = make_word_set("US IT A ER WHO")
_NEVER_NAMES = make_word_set("i 's 'd not no never the of and for if please")


def _is_dictionary_word(token: Token) -> bool:
    return bool(token.closed_class or token.candidates)


def _find_heading_end(tokens: Tokens) -> int:
    """Return the end index of the leading tokens that are in title case or all capitals."""
    lowercase_indices = (
        index
        for index, token in enumerate(tokens)
        if token.original_text.islower() and token.pos == Pos.UNKNOWN and not token.closed_class
    )
    end = next(lowercase_indices, len(tokens))
    if end < len(tokens):
        end = next((i for i in range(end) if tokens[i].text in (":", "\N{EM DASH}")), 0)
    words = [t for t in tokens[:end] if t.original_text.isalpha() and t.text != "i"]
    lowercase_words = {t.text for t in words if t.original_text.islower()}
    # Title case leaves only short function words in lowercase.
    if not words or lowercase_words - make_word_set("a an the of to in on at for and or by"):
        return 0
    is_heading = words[0].open_class_candidates and words[0].text not in GIVEN_NAMES
    has_verb = is_heading and words[0].text in get_word_list("mainly_verbs")
    is_uppercase = all(t.original_text.isupper() for t in words)
    has_capitalized_function_word = any(
        t.closed_class and t.original_text.istitle() and t.text not in GIVEN_NAMES
        for t in words[1:]
    )
    return (
        end if is_uppercase or has_capitalized_function_word or (is_heading and not has_verb) else 0
    )


def restore_case(tokens: Tokens) -> list[str]:
    """Return each token's text in standard case, and tag the names that the tagger would miss.

    A word can be tagged as a name only if its returned text is capitalized.
    """
    heading_end, texts = _find_heading_end(tokens), []
    for index, token in enumerate(tokens):
        left, _, right = get_trigram(tokens, index)
        original = token.original_text if index >= heading_end else token.text
        is_initial = left.is_boundary and left.text not in (",", "-", "/")
        is_capitalized = original.istitle() and token.text not in _NEVER_NAMES
        if token.pos == Pos.UNKNOWN and (
            _has_lexical_cue(tokens, index)
            or (original in _ACRONYM_HOMOGRAPHS and (len(original) > 1 or not is_initial))
            # "An Do", "He Lin", "ask Will", but not "Hello, How are you".
            or (
                is_capitalized
                and token.closed_class
                and not left.is_boundary
                and left.pos != Pos.NUMBER
            )
        ):
            token.pos = Pos.NAME
        if token.pos == Pos.NAME or token.text in MONTHS - {"may", "march"} or token.text == "i":
            texts.append(token.text.capitalize())
        elif not _is_dictionary_word(token):
            texts.append(original if original.lower() == token.text else token.text)
        else:
            starts_name = token.text in GIVEN_NAMES or (
                right.original_text.istitle() and not right.closed_class and not token.closed_class
            )
            keeps_capital = is_capitalized and (starts_name or not is_initial)
            texts.append(token.text.capitalize() if keeps_capital else token.text)
    return texts


def can_be_name(token: Token, cased_text: str) -> bool:
    """Test whether to accept a proper noun tag for `token`, given its text from `restore_case`."""
    is_common = token.text in _CAPITALIZED_COMMON_WORDS or token.text in MONTHS - GIVEN_NAMES
    return cased_text[0].isupper() and not is_common and token.text not in _NEVER_NAMES


def _has_lexical_cue(tokens: Tokens, index: int) -> bool:
    """Match a name in any letter case: "Dr. Brown", "my name is rose" and "new york"."""
    left, token, right = get_trigram(tokens, index)
    word = token.text
    if word in _TOPONYMS.get(left.text, ()) or right.text in _TOPONYMS.get(word, ()):
        return True
    if left.text in english.TITLES:
        return word in GIVEN_NAMES or not token.closed_class
    if word in ("will", "may") and right.text in ("is", "'s", "was", "has"):
        return left.text not in english.POSSESSIVES | english.ARTICLES | english.SUBJECT_PRONOUNS
    follows_name_is = left.text in ("is", "'s") and get_text(tokens, index - 2) == "name"
    return (follows_name_is or left.text == "named") and (
        word in GIVEN_NAMES or not _is_dictionary_word(token)
    )
