import pytest

from signavox.gloss.llm.client import ChatCompletion
from signavox.gloss.llm.english import validate_english
from signavox.gloss.llm.prompt import InvalidCompletionError
from signavox.lexicon.sentence import parse_glosses


def validate_text(translator, glosses, english):
    completion = ChatCompletion(english, is_truncated=False)
    return validate_english(completion, parse_glosses(glosses), translator.lexicon).text


@pytest.mark.parametrize(
    ("glosses", "english"),
    [
        ("IX-1p negation[UNDERSTAND]", "I didn't understand."),
        ("IX-1p GO CAN'T", "I can't go."),
        ("IX-1p GO STORE", "I'm going to the shop."),
        ("TAKE 2 PILL EACH 8 HOUR", "Take two pills every eight hours."),
        ("topic[fs-MARY] fs-JOHN HIT", "Mary was hit by John."),
        ("wh[LEARN PERSON LIVE WHERE]", "Where does the student live?"),
        ("THANK-YOU", "Thanks!"),
        ("POSS-1p HEAD HURT", "My head is hurting."),
    ],
)
def test_faithful_english_is_accepted(translator, glosses, english):
    assert validate_text(translator, glosses, english) == english


@pytest.mark.parametrize(
    ("glosses", "english", "reason"),
    [
        ("IX-1p negation[UNDERSTAND]", "I understand.", "negation"),
        ("IX-1p UNDERSTAND", "I never understand.", "negation"),
        ("IX-1p NOT EAT BUT IX-1p DRINK", "I eat but I do not drink.", "scope"),
        ("TAKE 2 PILL", "Take 3 pills.", "number"),
        ("TAKE 2 PILL EACH 8 HOUR", "Take 8 pills every 2 hours.", "unit"),
        ("fs-JOHN HIT fs-MARY", "Mary hit John.", "role"),
        ("fs-JOHN SICK", "He is sick.", "name"),
        ("yes_no[IX-2p SICK]", "You are sick.", "question"),
        ("condition[RAIN] IX-1p STAY", "It rains and I stay.", "condition"),
        ("IX-1p SICK", "You are sick.", "person"),
        ("IX-1p HELP IX-2p", "You help me.", "person"),
        ("IX-1p SICK", "I am sick with a fever.", "adds content"),
        ("IX-1p SICK TIRED", "I am sick.", "omits a sign"),
        ("IX-1p SICK", "IX-1p SICK.", "English"),
        ("IX-1p SICK", "I am <b>sick</b>.", "English"),
        ("IX-1p SICK", "<think>I am sick.</think>", "empty"),
    ],
)
def test_unfaithful_english_is_rejected(translator, glosses, english, reason):
    with pytest.raises(InvalidCompletionError, match=reason):
        validate_text(translator, glosses, english)
