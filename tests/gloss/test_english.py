import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signavox.gloss.english.renderer import render_english
from signavox.gloss.memory.readers import read_pairs
from signavox.lexicon.sentence import NonManualMarker, Sentence, parse_glosses

EXAMPLES = """
THANK-YOU = Thank you.
POSS-1p NAME fs-ANNA = My name is Anna.
POSS-1p NAME fs-AN fs-DO = My name is An Do.
IX-1p-pl LIKE IX-2p = We like you.
IX-3p NEED SHOES = He/she needs shoes.
HELP:2p>1p = You help me.
IX-2p HELP:2p>1p IX-1p = You help me.
CALL 9 1 1 = Call 911.
IX-1p AGE-25 = I am 25 years old.
YEAR-1984 IX-1p MEET fs-JOHN = In 1984 I meet John.
IX-1p HAVE CAKE SAME ICE-CREAM CAKE = I have a cake, the same ice cream cake.
IX-1p RECENT ARRIVE = I just arrived.
IX-1p THINK NEED DOCTOR = I think I need a doctor.
IX-2p MUST SIGNATURE FORM = You must sign the form.
IX-1p NOT WORK HERE MORE = I do not work here anymore.
THANK-YOU MUCH = Thank you very much.
IX-1p TALK CHINA AND FRANCE = I speak Chinese and French.
IX-1p LIVE fs-SHANGHAI = I live in Shanghai.
wh[negation[WHY-NOT]] = Why not?
THIS BIG STORE yes_no[RIGHT] = This is a big store, right?
BLOOD-TYPE = Blood type.
THAT GOOD IDEA = That is a good idea.
fs-JOHN POSS-3p CAR MORE BIG = John's car is bigger.
YESTERDAY IX-1p GO STORE = Yesterday I went to the store.
TOMORROW 3:30 IX-1p-pl MEET = Tomorrow at 3:30 we will meet.
IX-1p FINISH EAT = I have eaten.
IX-1p EAT FINISH = I have eaten.
TEACH PERSON GIVE fs-MARY BOOK = The teacher gives Mary a book.
IX-1p WANT IX-2p CALL DOCTOR = I want you to call the doctor.
IX-1p THINK IX-2p SICK = I think you are sick.
IX-1p LIKE CHINA EAT = I like Chinese food.
IX-1p WANT TICKET 2 = I want 2 tickets.
TAKE 2 PILL EACH 8 HOUR = Take 2 pills every 8 hours.
IX-1p LOST POSS-1p BAG = I lost my bag.
BEFORE IX-2p LEAVE IX-2p MUST PAY = Before you leave, you must pay.
yes_no[IX-2p CAN PLEASE HELP] = Can you please help?
IX-1p KNOW fs-DIANE fs-GRANT = I know Diane Grant.
IX-1p ALLERGY MILK = I am allergic to milk.
9 30 = 9 30.
NOT BUSY SAME IX-1p EXPECT = Not busy as I expect.
MEETING CANCEL = The meeting is canceled.
topic[TEA] IX-1p WANT DRINK = I want to drink tea.
condition[RAIN] IX-1p STAY HOME = If it rains, I stay home.
HELLO IX-1p DEAF IX-1p NEED INTERPRETER = Hello, I am deaf. I need an interpreter.
yes_no[IX-2p HUNGRY] = Are you hungry?
HUNGRY yes_no[IX-2p] = Are you hungry?
yes_no[COFFEE WANT YOU] = Do you want coffee?
IX-2p SICK QM = Are you sick?
IX-2p LIKE TEA yes_no[RIGHT] = You like tea, right?
BATHROOM WHERE = Where is the bathroom?
wh[WHO LOVE fs-JOHN] = Who loves John?
wh[fs-JOHN LOVE WHO] = Who does John love?
fs-JOHN BUY BOOK wh[HOW-MANY] = How many books does John buy?
wh[THIS COST HOW-MANY] = How much does this cost?
IX-1p DON'T-KNOW WHERE = I do not know where.
negation[IX-1p UNDERSTAND] = I do not understand.
negation[IX-1p] UNDERSTAND = I do not understand.
negation[IX-1p] = Not me.
negation[HELP:2p>1p] = You do not help me.
negation[IX-1p LIKE] negation[COFFEE] = I do not like coffee.
negation[IX-1p NOT LIKE COFFEE] = I do not like coffee.
IX-1p NOT negation[LIKE] = I do not like.
IX-1p GO CAN'T = I cannot go.
IX-1p negation[NOT-YET EAT] = I have not eaten yet.
IX-1p HAVE CAR negation[NONE] = I have no car.
NO negation[HUNGRY] = No, not hungry.
negation[NO IX-1p HUNGRY] = No, I am not hungry.
negation[NO] = No.
negation[NO MONEY] = No money.
negation[NO] FATHER CAN DRIVE = No, Father can drive.
"""
# With at least one gloss of each part of speech and of each special construction.
GLOSS_TEXT = """
IX-1p IX-2p IX-3p IX-3p-pl POSS-1p POSS-3p SELF-1p IX-loc HELP:2p>1p NOT NEVER CAN'T NOT-YET NONE
NO DON'T-KNOW FINISH FUTURE PAST CAN MUST HAVE WANT NEED GO GIVE THINK COST TALK BOOK MOTHER PERSON
ROOM NAME THAT ALL MORE VERY HAPPY INTERESTED AND OR BUT IF WITH BEFORE WHAT WHO HOW HOW-MANY
YESTERDAY MORNING MONDAY PLEASE THANK-YOU RIGHT FRANCE QM fs-ZORAN fs-MR 1 7 25 3:30 $5 AGE-9 - +
"""
NEGATIVE_WORD = re.compile(r"\b(?:not|cannot|never|none|no|nobody)\b", re.IGNORECASE)


@pytest.mark.parametrize("example", EXAMPLES.strip().splitlines())
def test_glosses_render_as_english(translator, example):
    glosses, expected = example.split(" = ")
    assert render_english(parse_glosses(glosses), translator.lexicon) == expected


def test_sentence_without_glosses_renders_as_empty_string(translator):
    assert render_english([Sentence(glosses=())], translator.lexicon) == ""


def test_adjacent_numbers_stay_separate(translator):
    english = render_english(parse_glosses("TAKE 1 2 PILL"), translator.lexicon)
    assert re.findall("[0-9]+", english) == ["1", "2"]


def assert_critical_signs_are_kept(sentence, english):
    glosses = sentence.glosses
    negators = ("NOT", "NEVER", "CAN'T", "NOT-YET", "NONE", "NO", "DON'T-KNOW")
    negative_count = len(NEGATIVE_WORD.findall(english))
    markers = {span.kind for span in sentence.marks}
    assert negative_count >= sum(gloss in negators for gloss in glosses)
    assert negative_count or NonManualMarker.NEGATION not in markers
    assert "?" in english or not markers & {NonManualMarker.WH, NonManualMarker.YES_NO}
    for gloss in glosses:
        if gloss != "1" and re.fullmatch(r"[$0-9:]+|fs-(?:ZORAN|JOHN|MARY)", gloss):
            assert english.upper().count(gloss.removeprefix("fs-")) >= glosses.count(gloss)


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(GLOSS_TEXT.split()),
            st.frozensets(st.sampled_from(NonManualMarker), max_size=1),
        ),
        min_size=1,
        max_size=9,
    )
)
def test_any_sign_order_keeps_negations_numbers_names_and_questions(translator, signs):
    sentence = Sentence.from_marked_glosses(signs)
    english = render_english([sentence], translator.lexicon)
    if set(sentence.glosses) != {"QM"}:
        assert_critical_signs_are_kept(sentence, english)
        assert english[-1] in ".?"


def test_real_signers_sentences_keep_negations_numbers_names_and_questions(translator, real_data):
    paths = sorted((real_data / "ncslgr").glob("ncslgr10*.xml"))[:4]
    sentences = [s for path in paths for pair in read_pairs(path) for s in pair.sentences]
    assert len(sentences) > 100
    for sentence in sentences:
        english = render_english([sentence], translator.lexicon)
        assert_critical_signs_are_kept(sentence, english)
