"""Memory pairs that match inside sentences."""

import pytest

from gloss.formatting import format_result
from signavox.translate import Translator

PAIRS = """english,gloss
out of service,NOT WORK
out of service area,FAR
call off,STOP
not bad,GOOD
Howdy.,HELLO
bill,PAPER
take {number} tablets,PILL {number} SWALLOW
{thing} is on the fritz.,topic[{thing}] BREAK
Where do I find {thing}?,{thing} WHERE
hello {name},HELLO
"""


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    path = tmp_path_factory.mktemp("memory") / "mine.csv"
    path.write_text(PAIRS)
    return Translator(memory_paths=[path])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The elevator is Out of Service today.", "TODAY ELEVATOR negation[NOT WORK]"),
        ("Is it out of service?", "yes_no[negation[NOT WORK]]"),
        ("If it is out of service, walk.", "condition[IF negation[NOT WORK]] WALK"),
        ("You are out of service area.", "IX-2p FAR"),
        ("We did not call off the game.", "IX-1p-pl negation[NOT STOP GAME]"),
        ("The game was called off.", "GAME STOP"),
        ("The coffee is not bad.", "COFFEE GOOD"),
        ("Never take two tablets.", "negation[NEVER PILL 2 SWALLOW]"),
        ("My red car is on the fritz!", "topic[POSS-1p RED CAR] BREAK"),
        ("Where do I find the milk?", "wh[MILK WHERE]"),
    ],
)
def test_phrase_or_pattern_overrides_the_rules(translator, text, expected):
    result = translator.gloss_text(text)
    assert (format_result(result), result.engine) == (expected, "memory+rules")


@pytest.mark.parametrize(
    "text",
    [
        "I say howdy to you.",  # a pair with final punctuation matches only a whole sentence
        "I like Bill Smith.",
        "Take the tablets.",
        "No car is on the fritz.",
        "My car is on the fritz?",
        "Well, hello Ann.",  # the gloss would drop the placeholder
    ],
)
def test_similar_text_does_not_match(translator, text):
    assert translator.gloss_text(text).engine == "rules"


def test_placeholder_keeps_its_own_span(translator):
    text = "Where do I find the milk?"
    (start, end), _ = translator.gloss_text(text).text_spans
    assert text[start:end] == "milk"
