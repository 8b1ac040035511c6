import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gloss.formatting import format_result
from signavox.gloss.llm.client import ChatCompletion
from signavox.gloss.llm.prompt import InvalidCompletionError
from signavox.gloss.llm.validation import GlossValidator
from signavox.gloss.memory.pair import TranslationPair
from signavox.gloss.memory.readers import read_pairs
from signavox.gloss.rules import GlossResult
from signavox.lexicon.sentence import parse_glosses
from signavox_starter.memory import TRANSLATION_MEMORY_PATH


@pytest.fixture(scope="module")
def validate_text(translator, rule_engine):
    validator = GlossValidator(translator.lexicon, rule_engine)

    def validate_text(english, completion, examples=(), is_truncated=False):
        completion = ChatCompletion(completion, is_truncated)
        return format_result(validator.validate_completion(completion, english, examples))

    return validate_text


@pytest.mark.parametrize(
    "completion",
    [
        "topic[TEA] IX-1p LIKE",
        '"topic[TEA] IX-1p LIKE."',
        "```text\ntopic[TEA] IX-1p LIKE\n```",
        "**Gloss:** topic[TEA] IX-1P LIKE",
        "<think>Tea goes first.</think>\n topic[TEA] ME LIKE",
        'topic[TEA] IX-1p:i LIKE++ 5"wow"',
    ],
)
def test_markup_and_annotations_are_stripped(validate_text, completion):
    assert validate_text("I like tea.", completion) == "topic[TEA] IX-1p LIKE"


@pytest.mark.parametrize(
    ("english", "completion", "expected"),
    [
        ("I have five cats.", "CAT FIVE IX-1p HAVE", "CAT 5 IX-1p HAVE"),
        ("Do you like tea?", "TEA IX-2p LIKE", "yes_no[TEA IX-2p LIKE]"),
        ("I do not eat.", "IX-1p NOT EAT", "IX-1p negation[NOT EAT]"),
        ("I don't like tea.", "TEA IX-1p negation[NOT LIKE]", None),
        ("I don't have a cat.", "topic[CAT] IX-1p HAVE negation[NONE]", None),
        ("I know Maria.", "MARIA IX-1p KNOW", "fs-MARIA IX-1p KNOW"),
        ("I know Mr. Green.", "fs-MR GREEN IX-1p KNOW", "fs-MR fs-GREEN IX-1p KNOW"),
        ("You help me.", "IX-2p HELP:2p>1p", None),
        ("I ate the apple.", "APPLE IX-1p FINISH EAT", None),
        ("I was sick.", "PAST IX-1p SICK", None),
        ("When it rains, I sleep.", "condition[IF RAIN] IX-1p SLEEP", None),
        ("We meet at 3:30.", "3:30 IX-1p-pl MEET", None),
        ("The book is $5.50.", "BOOK $5.50", None),
        ("She is 25 years old.", "IX-3p:left AGE-25", None),
        ("I met her in 1984.", "YEAR-1984 IX-1p MEET IX-3p", None),
        ("Take 2 pills every 8 hours.", "EACH 8 HOUR PILL 2 TAKE", None),
        ("John hit Mary.", "topic[fs-MARY] fs-JOHN HIT", None),
        ("John was hit by Mary.", "fs-MARY HIT fs-JOHN", None),
        ("I have seven cats.", "topic[CAT] IX-1p HAVE 7", None),
    ],
)
def test_faithful_completion_is_accepted(validate_text, english, completion, expected):
    assert validate_text(english, completion) == (expected or completion)


@pytest.mark.parametrize(
    ("english", "completion", "reason"),
    [
        ("I don't have a cat.", "IX-1p HAVE CAT", "omits a negation"),
        ("I don't have a cat.", "IX-1p negation[HAVE] CAT", "omits a negation"),
        ("I don't eat and I don't sleep.", "IX-1p NOT EAT IX-1p SLEEP", "omits a negation"),
        ("I have a cat.", "IX-1p NOT HAVE CAT", "adds a negation"),
        ("I have a cat.", "IX-1p negation[HAVE] CAT", "adds a negation"),
        ("I sleep but I do not eat.", "IX-1p negation[NOT SLEEP] BUT EAT", "scope of a negation"),
        ("I sleep but I do not eat.", "IX-1p NOT SLEEP BUT EAT", "scope of a negation"),
        ("I have 25 cats.", "IX-1p HAVE CAT", "number"),
        ("I have 25 cats.", "IX-1p HAVE 52 CAT", "number"),
        ("I have cats.", "IX-1p HAVE TWO CAT", "number"),
        ("We meet at 10:12.", "12:10 IX-1p-pl MEET", "number"),
        ("Take 2 pills every 8 hours.", "TAKE 8 PILL EACH 2 HOUR", "number from its unit"),
        ("Take two pills every eight hours.", "PILL 8 TAKE EACH HOUR 2", "number from its unit"),
        ("Take 2 pills every hour.", "TAKE PILL EACH 2 HOUR", "number from its unit"),
        ("Go to room 4 on floor 12.", "GO ROOM 12 ON FLOOR 4", "number from its unit"),
        ("We work from 9:15 until 11:30.", "IX-1p-pl WORK FROM 11:30 UNTIL 9:15", "swaps"),
        ("John has 2 cats and Mary has 3 cats.", "fs-MARY HAVE 2 CAT fs-JOHN HAVE 3 CAT", "swaps"),
        ("John hit Mary.", "fs-MARY HIT fs-JOHN", "role of a name"),
        ("John hit Mary.", "topic[fs-JOHN] fs-MARY HIT", "role of a name"),
        ("John was hit by Mary.", "fs-JOHN HIT fs-MARY", "role of a name"),
        ("Maria helps me.", "IX-1p HELP fs-MARIA", "role of a name"),
        ("I help Maria.", "fs-MARIA HELP IX-1p", "role of a name"),
        ("Maria likes tea.", "IX-3p LIKE TEA", "name"),
        ("I know Maria.", "IX-1p KNOW fs-MARIO", "name"),
        ("I like tea.", "IX-1p LIKE TEA PIZZA", "adds content"),
        ("I like tea.", "IX-1p LIKE TEA fs-BOB", "adds content"),
        ("I like sardines.", "IX-1p LIKE PIZZA", "adds content"),
        ("I like tea and coffee and milk.", "IX-1p LIKE TEA COFFEE", "omits a content word"),
        ("I like tea.", "IX-2p LIKE TEA", "grammatical person"),
        ("We like tea.", "IX-1p LIKE TEA", "grammatical person"),
        ("My brother sleeps.", "BROTHER SLEEP", "grammatical person"),
        ("I like tea.", "yes_no[IX-1p LIKE TEA]", "question marker"),
        ("Where do you work?", "IX-2p WORK", "question word"),
        ("If it rains, I sleep.", "RAIN IX-1p SLEEP", "condition"),
        ("I eat apples.", "FUTURE IX-1p EAT APPLE", "tense"),
        ("I will eat.", "IX-1p EAT", "future"),
        ("I like tea.", "IX-1p LIKE TEA " * 9, "limit of 9 glosses"),
        ("I like tea.", "I like tea.", "prose"),
        ("I like the tea.", "I LIKE THE TEA", "conventions"),
        ("I like tea.", "IX-1p LIKE {TEA}", "conventions"),
        ("I like tea.", "topic[TEA IX-1p LIKE", "malformed"),
        ("I like tea.", " ", "empty"),
    ],
)
def test_unfaithful_completion_is_rejected(validate_text, english, completion, reason):
    with pytest.raises(InvalidCompletionError, match=reason):
        validate_text(english, completion)


@pytest.mark.parametrize(
    ("english", "rule_glosses", "completion"),
    [
        ("The dog bit the man.", "DOG A-LITTLE MAN", "DOG BITE MAN"),
        ("I'm Will.", "IX-1p FUTURE", "IX-1p fs-WILL"),
        ("My name is He Lin.", "POSS-1p NAME IX-3p fs-LIN", "POSS-1p NAME fs-HE fs-LIN"),
        ("Closed on 12/25.", "CLOSE 12/25", "CLOSE fs-DEC 25"),
        ("Take 2 pills every 8 hours.", "TAKE 8 PILL EACH 2 HOUR", "TAKE 2 PILL EACH 8 HOUR"),
        (
            "I do not think the doctor who saw you is wrong.",
            "IX-1p negation[NOT THINK DOCTOR] SEE IX-2p WRONG",
            "topic[DOCTOR SEE IX-2p] IX-1p THINK negation[NOT WRONG]",
        ),
    ],
)
def test_repair_of_a_rule_engine_error_is_accepted(translator, english, rule_glosses, completion):
    rule_result = GlossResult(parse_glosses(rule_glosses), "rules", [])
    rule_engine = SimpleNamespace(translate_text=lambda _: rule_result)
    validator = GlossValidator(translator.lexicon, rule_engine)
    result = validator.validate_completion(ChatCompletion(completion, False), english, [])
    assert format_result(result) == completion


def test_truncated_completion_is_rejected(validate_text):
    with pytest.raises(InvalidCompletionError, match="truncated"):
        validate_text("I like tea.", "IX-1p LIKE TEA", is_truncated=True)


def test_example_permits_only_its_aligned_sign(validate_text):
    examples = [TranslationPair("The dog is peckish.", "DOG HUNGRY")]
    assert validate_text("I am peckish.", "IX-1p HUNGRY", examples) == "IX-1p HUNGRY"
    for completion, retrieved in (("IX-1p HUNGRY", []), ("IX-1p DOG", examples)):
        with pytest.raises(InvalidCompletionError, match="adds content"):
            validate_text("I am peckish.", completion, retrieved)


def test_most_shipped_glosses_are_accepted_and_all_corrupted_copies_rejected(validate_text):
    def is_accepted(english, completion):
        try:
            return bool(validate_text(english, completion))
        except InvalidCompletionError:
            return False

    pairs = read_pairs(TRANSLATION_MEMORY_PATH)
    accepted = [pair for pair in pairs if is_accepted(pair.english, pair.gloss)]
    corruptions = {
        r"\bNOT |DON'T-|NEVER ": "",
        r"\b[1-8](?![p0-9])": "9",
        "fs-[A-Z]+": "",
        "$": " ZOO",
    }
    corrupted = [
        (pair.english, completion)
        for pair in accepted
        for pattern, replacement in corruptions.items()
        if (completion := re.sub(pattern, replacement, pair.gloss, count=1)) != pair.gloss
    ]
    print(f"{len(accepted)} of {len(pairs)} pass; {len(corrupted)} corrupted copies")
    assert len(accepted) > 2 / 3 * len(pairs)
    assert [case for case in corrupted if is_accepted(*case)] == []


FRAGMENTS = [
    "IX-1p",
    "NOT",
    "HAVE",
    "2",
    "CAT",
    "fs-",
    "#",
    "[",
    "]",
    "wh[",
    ".",
    "?",
    '"',
    "+",
    ":",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=4), st.integers(0, 5))
def test_fuzzed_completion_is_rejected_or_preserves_content(validate_text, noise, index):
    glosses = ["IX-1p", "NOT", "HAVE", "2", "CAT"]
    glosses[index : index + 1] = noise
    try:
        output = validate_text("I don't have two cats.", " ".join(glosses))
    except InvalidCompletionError:
        return
    assert all(part in output for part in ("negation[", "NOT", "2", "CAT"))
