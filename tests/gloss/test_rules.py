"""The default engine's grammar, on the starter lexicon."""

import pytest

from signavox.gloss.rules import RuleEngine

CASES = {
    "words": [
        ("Thank you!", "THANK-YOU"),
        ("My cats are sleeping.", "POSS-1p CAT SLEEP"),
        ("Hello. Goodbye!", "HELLO | BYE"),
        ("I see.", "OH-I-SEE"),
        ("I see a dog.", "IX-1p SEE DOG"),
        ("I gave up.", "IX-1p QUIT"),
        ("I have a toothache.", "IX-1p HAVE TEETH HURT"),
        ("There is a cat.", "HAVE CAT"),
        ("It is raining.", "RAIN"),
        ("She is taller than me.", "IX-3p MORE TALL THAN IX-1p"),
        ("the tallest boy", "MOST TALL BOY"),
        ("He is as tall as me.", "IX-3p TALL SAME IX-1p"),
    ],
    "idioms only where they are meant": [
        ("I am afraid.", "IX-1p SCARED"),
        ("I am afraid I will fall.", "IX-1p SCARED FUTURE FALL"),
        ("I'm afraid we are closed.", "SORRY IX-1p-pl CLOSE"),
        ("Turn right here.", "TURN RIGHT-DIRECTION HERE"),
        ("Look up.", "LOOK UP"),
        ("I am used to waiting.", "IX-1p HABIT WAIT"),
        ("It is used to cut paper.", "USE CUT PAPER"),
        ("Take it once a day.", "TAKE ONCE DAY"),
        ("It takes two hours.", "NEED 2 HOUR"),
        ("I left it at home.", "IX-1p LEAVE-BEHIND HOME"),
        ("I missed my bus.", "IX-1p LATE FOR POSS-1p BUS"),
        ("I got cold.", "IX-1p BECOME COLD"),
        ("I got cold water.", "IX-1p GET COLD WATER"),
        ("You must fast.", "IX-2p MUST fs-FAST"),
    ],
    "duty and leave": [
        ("You should not drive.", "IX-2p SHOULD negation[NOT DRIVE]"),
        ("You are not supposed to drive.", "IX-2p SHOULD negation[NOT DRIVE]"),
        ("You need not drive.", "IX-2p negation[DON'T-NEED DRIVE]"),
        ("You may not drive.", "IX-2p negation[CAN'T DRIVE]"),
        ("You are not allowed to drive.", "IX-2p negation[CAN'T DRIVE]"),
        ("You may vomit.", "IX-2p MAYBE VOMIT"),
    ],
    "who did what, and whether": [
        ("She got hit by a bus.", "BUS HIT IX-3p"),
        ("You are owed $50.", "SOME PERSON OWE IX-2p $50"),
        ("You will be called.", "SOME PERSON FUTURE CALL IX-2p"),
        ("I have yet to pay.", "IX-1p negation[NOT-YET PAY]"),
        ("I would have come.", "IX-1p fs-WOULD COME"),
        ("Should you need help, call.", "condition[IF IX-2p NEED HELP] CALL"),
        ("Although he is sick, he came.", "IX-3p SICK BUT COME"),
    ],
    "times and places": [
        ("The bus leaves at ten to six.", "5:50 BUS LEAVE"),
        ("We won ten to six.", "IX-1p-pl WIN 10 fs-TO 6"),
        ("from Monday to Friday", "FROM MONDAY fs-TO FRIDAY"),
        ("i like new york", "IX-1p LIKE fs-NEW fs-YORK"),
        ("Hello, Guest Services.", "HELLO fs-GUEST fs-SERVICES"),
        ("Hello, Good Morning.", "HELLO GOOD MORNING"),
        ("It's Ann's Fresh Fish.", "fs-ANN POSS-3p fs-FRESH fs-FISH"),
        ("Sporting Goods is here.", "fs-SPORTING fs-GOODS HERE"),
    ],
    "pointing": [
        ("We love them.", "IX-1p-pl LOVE IX-3p-pl"),
        ("I see her dog and I like her.", "IX-1p SEE POSS-3p DOG IX-1p LIKE IX-3p"),
        ("I ate and I slept.", "IX-1p EAT SLEEP"),
        ("I hurt myself.", "IX-1p HURT SELF-1p"),
        ("John's mother's car is red.", "fs-JOHN POSS-3p MOTHER POSS-3p CAR RED"),
        ("John's happy.", "fs-JOHN HAPPY"),
        ("Can you help me?", "yes_no[IX-2p CAN HELP:2p>1p IX-1p]"),
        ("He asked her.", "IX-3p:right ASK:right>left IX-3p:left"),
        ("John was hit by Mary.", "fs-MARY HIT fs-JOHN"),
        ("I was told to wait.", "SOME PERSON TELL IX-1p WAIT"),
    ],
    "time": [
        ("I will go to the store tomorrow.", "TOMORROW IX-1p GO STORE"),
        ("I will go.", "IX-1p FUTURE GO"),
        ("I'm going to buy a car.", "IX-1p FUTURE BUY CAR"),
        ("I am going to school.", "IX-1p GO SCHOOL"),
        ("He said yesterday that he will come.", "YESTERDAY IX-3p SAY IX-3p FUTURE COME"),
        ("I bought a car two days ago.", "2 DAY PAST IX-1p BUY CAR"),
        ("I work until tomorrow.", "IX-1p WORK UNTIL TOMORROW"),
        ("I have eaten.", "IX-1p FINISH EAT"),
        ("I already ate.", "IX-1p FINISH EAT"),
        ("Did you eat?", "yes_no[IX-2p FINISH EAT]"),
        ("Did you like it?", "yes_no[IX-2p LIKE]"),
        ("I have known him.", "IX-1p KNOW IX-3p"),
        ("I have not eaten.", "IX-1p negation[NOT EAT]"),
        ("I haven't eaten yet.", "IX-1p negation[NOT-YET EAT]"),
        ("I used to work.", "IX-1p PAST WORK"),
    ],
    "negation": [
        ("I don't have a dog", "IX-1p negation[NOT HAVE DOG]"),
        ("i dont know", "IX-1p negation[DON'T-KNOW]"),
        ("We cannot come, sorry.", "IX-1p-pl negation[CAN'T COME] SORRY"),
        ("I have no money", "IX-1p HAVE negation[NONE MONEY]"),
        ("It won't rain.", "FUTURE negation[NOT RAIN]"),
        ("He is not like me.", "IX-3p negation[NOT SAME IX-1p]"),
        ("You don't have to go.", "IX-2p negation[DON'T-NEED GO]"),
        ("You must not go.", "IX-2p MUST negation[NOT GO]"),
        ("Never drink and drive.", "negation[NEVER DRINK DRIVE]"),
        ("I don't like tea, milk or coffee.", "IX-1p negation[DON'T-LIKE TEA MILK OR COFFEE]"),
        ("I don't eat but she eats.", "IX-1p negation[NOT EAT] BUT IX-3p EAT"),
        ("No one knows.", "negation[NONE PERSON KNOW]"),
        ("Neither do I.", "SAME IX-1p negation[NOT]"),
    ],
    "questions": [
        ("Hello, how are you?", "HELLO wh[HOW IX-2p]"),
        ("What is your name?", "wh[POSS-2p NAME WHAT]"),
        ("where is the bathroom", "wh[BATHROOM WHERE]"),
        ("How many books did John buy?", "wh[fs-JOHN BUY BOOK HOW-MANY]"),
        ("What do you think he wants?", "wh[IX-2p THINK IX-3p WANT WHAT]"),
        ("do you like her dog", "yes_no[IX-2p LIKE POSS-3p DOG]"),
        ("Do you know where the school is?", "yes_no[IX-2p KNOW WHERE SCHOOL]"),
        ("I know what you want.", "IX-1p KNOW WHAT IX-2p WANT"),
        ("You like tea, don't you?", "IX-2p LIKE TEA yes_no[RIGHT]"),
        ("What a nice day!", "NICE DAY"),
        ("Don't go!", "negation[NOT GO]"),
    ],
    "conditions": [
        ("I'll stay home if it rains.", "condition[IF RAIN] IX-1p FUTURE STAY HOME"),
        ("If it rains, will you come?", "condition[IF RAIN] yes_no[IX-2p FUTURE COME]"),
        ("Unless you eat, I go.", "condition[IF IX-2p negation[NOT EAT]] IX-1p GO"),
        ("When I eat, I sleep.", "condition[IX-1p EAT] IX-1p SLEEP"),
        ("I wonder if he eats.", "IX-1p WONDER IF IX-3p EAT"),
        ("As for coffee, I like it.", "topic[COFFEE] IX-1p LIKE"),
    ],
    "numbers": [
        ("two hundred and five books", "205 BOOK"),
        ("twenty-one or 1,200.5", "21 OR 1200.5"),
        ("five five", "5 5"),
        ("2.5 million", "2500000"),
        ("-5", "MINUS 5"),
        ("3 to 5 days", "3 fs-TO 5 DAY"),
        ("the twenty-second day", "22ND DAY"),
        ("two thirds", "2/3"),
        ("1½", "1 1/2"),
        ("$5.50", "$5.50"),
        ("twenty dollars and five cents", "$20.05"),
        ("at seven thirty", "7:30"),
        ("quarter to one", "12:45"),
        ("3:30 p.m.", "3:30 AFTERNOON"),
        ("I am 25 years old.", "IX-1p AGE-25"),
        ("in 1984", "YEAR-1984"),
        ("1984 books", "1984 BOOK"),
        ("May 5th, 2020", "fs-MAY 5TH YEAR-2020"),
        ("(415) 555-0123", "fs-4155550123"),
        ("Room 204", "ROOM fs-204"),
        ("No. 5", "NUMBER 5"),
    ],
    "names": [
        ("I love José and Will.", "IX-1p LOVE fs-JOSE AND fs-WILL"),
        ("Will is here.", "fs-WILL HERE"),
        ("Will you come?", "yes_no[IX-2p FUTURE COME]"),
        ("Rose likes roses.", "fs-ROSE LIKE ROSE"),
        ("my name is rose", "POSS-1p NAME fs-ROSE"),
        ("Mr. Brown likes the U.S.", "fs-MR fs-BROWN LIKE fs-US"),
        ("I like France.", "IX-1p LIKE FRANCE"),
        ("ana@example.com", "fs-ANA fs-AT fs-EXAMPLE fs-DOT fs-COM"),
    ],
}


@pytest.mark.parametrize(
    ("text", "glosses"),
    [pytest.param(*case, id=f"{topic}: {case[0]}") for topic in CASES for case in CASES[topic]],
)
def test_english_becomes_gloss(engine, text, glosses):
    assert (
        " | ".join(sentence.format_inline() for sentence in engine.translate_text(text).sentences)
        == glosses
    )


@pytest.fixture(scope="module")
def engine(translator):
    return RuleEngine(translator.lexicon)


def test_more_before_than_compares_and_ends_no_phrase(translator):
    assert "MORE" in translator.gloss_text("I like the blue one more than the red one.").glosses
    assert "ONE-MORE" in translator.gloss_text("I want one more.").glosses
