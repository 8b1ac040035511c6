"""Scope, senses, identifiers, sentence splitting and language detection, as notices need them."""

import pytest

from gloss.formatting import format_result
from signavox.errors import SignavoxError
from signavox.gloss.grammar import verbs
from signavox.gloss.grammar.sentences import split_sentences
from signavox.lexicon.glosses import extract_fingerspelled_word

# Glosses are compared without `fs-`, so that a case still holds after its word gains a sign.
CASES = [
    # Scope.
    ("The dog that bit the boy was killed by the police.", "topic[DOG BITE BOY] POLICE KILL"),
    (
        "If the test that you took is not positive, stay home.",
        "condition[IF TEST IX-2p TAKE negation[NOT POSITIVE]] STAY HOME",
    ),
    (
        "I do not think the doctor who saw you is wrong.",
        "topic[DOCTOR SEE IX-2p] IX-1p THINK negation[NOT WRONG]",
    ),
    ("People with no ticket must wait.", "PEOPLE WITH negation[NONE TICKET] MUST WAIT"),
    ("Do not, for any reason, open it.", "negation[NOT] FOR ANY REASON negation[OPEN]"),
    ("Do not use the elevator and call me.", "negation[NOT USE ELEVATOR] CALL IX-1p"),
    ("Not now, thanks.", "negation[NOT NOW] THANK-YOU"),
    ("Drink water as needed.", "condition[IF NEED] DRINK WATER"),
    ("Children may not swim.", "CHILDREN negation[CAN'T SWIM]"),
    ("Cars may not pass the bus.", "CAR negation[CAN'T PASS BUS]"),
    ("Visitors will be called.", "topic[VISITOR] FUTURE CALL"),
    ("Pay on Monday, or today if you can.", "PAY ON MONDAY OR TODAY condition[IF IX-2p CAN]"),
    ("You can stay, provided you pay.", "condition[IF IX-2p PAY] IX-2p CAN STAY"),
    ("Fees include tax.", "COST INCLUDE TAX"),
    ("Take the shuttle bus.", "RIDE BUS"),
    ("You paid $50 of the $200.", "IX-2p PAY $50 FROM $200"),
    ("Give the key to a nurse.", "GIVE KEY TO NURSE"),
    ("The pool is closed through July.", "POOL CLOSE UNTIL END JULY"),
    ("Oh? I see.", "yes_no[OH] | OH-I-SEE"),
    ("IT will fix it.", "IT FUTURE FIX"),
    ("You were chosen.", "SOME PERSON CHOOSE IX-2p"),
    ("You are married.", "IX-2p MARRY"),
    # Words that the trained tagger alone gets wrong.
    ("Do you like coffee?", "yes_no[IX-2p LIKE COFFEE]"),
    ("When does the store close?", "wh[STORE CLOSE WHEN]"),
    ("The dog bit the man.", "DOG BITE MAN"),
    ("Store milk in the car.", "KEEP MILK IN CAR"),
    # Senses and multiword expressions.
    ("The elevator is out of service.", "ELEVATOR BREAK"),
    ("They called the game off.", "IX-3p-pl CANCEL GAME"),
    ("Let's take a rain check.", "IX-1p-pl POSTPONE"),
    ("We are out of the blue ones.", "IX-1p-pl OUT BLUE"),
    ("The nurse will draw your blood.", "NURSE FUTURE TAKE POSS-2p BLOOD"),
    ("Everyone is present.", "ALL HERE"),
    # Names.
    ("I'm Will.", "IX-1p WILL"),
    ("My name is An Do.", "POSS-1p NAME AN DO"),
    ("My name is He Lin.", "POSS-1p NAME HE LIN"),
    ("Do Not Feed The Dog", "negation[NOT FEED DOG]"),
    # Identifiers, dates and ranges.
    ("Go to www.my-site.example/sign-up", "GO WWW DOT MY DASH SITE DOT EXAMPLE SLASH SIGN DASH UP"),
    ("Call me at 1-800-555-0199.", "CALL IX-1p 18005550199"),
    ("Mon-Fri, 9am-5pm", "MONDAY TO FRIDAY 9:00 MORNING UNTIL 5:00 AFTERNOON"),
    ("Closed on 12/25.", "CLOSE DECEMBER 25"),
    ("2027-12-25", "DECEMBER 25 YEAR-2027"),
    ("Add 3/4 cup.", "ADD 3/4 CUP"),
    ("5mg/day", "5 MG EACH DAY"),
    ("The office closes at 5 p.m. on Friday.", "FRIDAY 5:00 AFTERNOON OFFICE CLOSE"),
    ("1. Wash hands\n2. Dry hands", "FIRST WASH-HANDS | SECOND DRY HAND"),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_notice_produces_expected_gloss(rule_engine, text, expected):
    assert format_result(rule_engine.translate_text(text)).replace("fs-", "") == expected


@pytest.mark.parametrize(
    ("text", "word", "quoted_text"),
    [
        ("They draw a crowd.", "DRAW", "draw"),  # a sense with no sign
        ("Please iron out the problem.", "IRON", "iron out"),  # an idiom that only WordNet lists
        ("Dogs dog me.", "DOG", "dog"),  # an unrelated part of speech
        ("The password is rEAD#2027.", "READ", "rEAD#2027"),
    ],
)
def test_uncertain_word_is_fingerspelled_with_a_warning(rule_engine, text, word, quoted_text):
    result = rule_engine.translate_text(text)
    assert word in map(extract_fingerspelled_word, result.glosses)
    assert any(warning.startswith(repr(quoted_text)) for warning in result.warnings)


def test_may_not_is_fingerspelled_between_prohibition_and_doubt(rule_engine, monkeypatch):
    monkeypatch.setattr(verbs, "compute_label_probability", lambda *_: 0.5)
    result = rule_engine.translate_text("Trucks may not fit.")
    assert "fs-MAY" in result.glosses
    assert result.warnings[0].startswith("'may'")


@pytest.mark.parametrize(("text", "has_warning"), [("Pay by 3/4.", True), ("Pay by 3/14.", False)])
def test_only_an_ambiguous_date_has_a_warning(rule_engine, text, has_warning):
    assert bool(rule_engine.translate_text(text).warnings) == has_warning


@pytest.mark.parametrize(
    "sentences",
    [
        ["Call (415) 555-0132, ext. 204, by Jan. 5.", "Thanks."],
        ["Meet on Oak St.", "Please ask for Dr. Lee or John F. Kennedy."],
        ["Park in Lot C.", "Then see https://a.example/b.html?c=1.", "Bye."],
        ["Steps:", "1. Wash it.", "2. Dry it."],
        ["\u2022 soap", "\u2022 water"],
    ],
)
def test_sentences_split_outside_abbreviations_and_addresses(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_line_break_ends_a_heading_but_not_a_wrapped_line():
    assert split_sentences("Notice\nWe are closed for\nLabor Day and\nopen later.") == [
        "Notice",
        "We are closed for Labor Day and open later.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Die Kinder sind im Bad. Das Gift war hell.",
        "Por favor, no deje su equipaje.",
        "Le magasin est fermé.",
        "Kauppa suljetaan huomenna aikaisin.",
        "Привет, мир",
    ],
)
def test_other_languages_are_rejected(translator, text):
    with pytest.raises(SignavoxError) as error_info:
        translator.gloss_text(text)
    assert error_info.value.code == "unsupported_language"


@pytest.mark.parametrize("text", ["Maria de la Cruz", "Los Angeles", "Soldiers die in war.", "Xu"])
def test_names_and_homographs_are_not_rejected(rule_engine, text):
    assert rule_engine.translate_text(text).glosses


def test_foreign_sentence_in_english_text_is_omitted_with_a_warning(rule_engine):
    result = rule_engine.translate_text("Wait here. Por favor espere aquí.")
    assert result.glosses == ["WAIT", "HERE"]
    assert "is not English" in result.warnings[0]
