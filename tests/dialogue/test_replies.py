import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.dialogue.replies import fill_template, select_template
from signavox.dialogue.script import DialogueScript, ReplyTemplate, ScriptedExchange
from signavox.dialogue.slot_markup import gloss_marked_prompt
from signavox.dialogue.slots import find_slots
from signavox.dialogue.words import build_typed_signs
from signavox.lexicon.sentence import parse_glosses

GREETING = ReplyTemplate(reply="HELLO {name}. HOW IX-2p?", english="{name}, hello. How are you?")
ALTERNATIVE, DEFAULT = ReplyTemplate(reply="HELLO AGAIN"), ReplyTemplate(reply="HELLO")
EXCHANGE = ScriptedExchange(
    name="hello", replies=(GREETING, ALTERNATIVE), default=DEFAULT, slots=("name",)
)


def test_templates_rotate_and_fall_back_to_the_default():
    values = {"name": ("fs-ANA",)}
    actual = [select_template(EXCHANGE, count, values) for count in range(3)]
    assert actual == [GREETING, ALTERNATIVE, GREETING]
    assert select_template(EXCHANGE, 0, {}) == DEFAULT


def test_filled_reply_has_the_value_in_both_languages(translator):
    reply = fill_template(GREETING, {"name": ("fs-ANA", "fs-LEE")}, translator.lexicon)
    assert reply.sentences == parse_glosses("HELLO fs-ANA fs-LEE. HOW IX-2p?")
    assert reply.english == "Ana Lee, hello. How are you?"
    assert reply.drop_last_question() == (reply.sentences[:1], "Ana Lee, hello.")
    assert fill_template(DEFAULT, {}, translator.lexicon).english == "Hello."


def test_copied_text_is_not_read_as_a_placeholder(translator):
    reply = fill_template(GREETING, {"name": ("{name}",)}, translator.lexicon)
    assert reply.english == "{name}, hello. How are you?"


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        ("My name is {name:Ana}.", {"fs-ANA": "name"}),
        ("Yesterday I bought {number:3} {thing:books}.", {"3": "number", "BOOK": "thing"}),
    ],
)
def test_slot_markup_tags_the_glosses_of_its_span(translator, english, expected):
    text, tags = gloss_marked_prompt(english, translator)
    pairs = zip(parse_glosses(text)[0].glosses, tags, strict=True)
    assert {gloss: tag for gloss, tag in pairs if tag} == expected


@given(st.lists(st.sampled_from([0.1, 0.6, 0.9]), min_size=1, max_size=8))
def test_slot_is_the_whole_tagged_run_around_the_peak(probabilities):
    signs = build_typed_signs(parse_glosses(" ".join(["fs-ANA"] * len(probabilities))))
    table = np.array(probabilities, np.float32)[:, None].repeat(3, axis=1)
    span = find_slots(EXCHANGE, DialogueScript(exchanges=(EXCHANGE,)), signs, table).get("name")
    start = end = probabilities.index(max(probabilities))
    while start and probabilities[start - 1] > 0.5:
        start -= 1
    while end < len(probabilities) and probabilities[end] > 0.5:
        end += 1
    assert span == (slice(start, end) if 0 < end - start <= 4 else None)
