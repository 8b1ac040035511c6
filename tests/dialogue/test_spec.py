import hashlib
import math
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.dialogue.files import read_dialogue_files
from signavox.dialogue.patterns import compute_prompt_key, expand_alternatives, flatten_glosses
from signavox.dialogue.spec import DialogueSpec
from signavox.errors import SignavoxError
from signavox.lexicon.resolution import is_known_gloss
from signavox.lexicon.sentence import parse_glosses
from signavox_starter import DIALOGUES_DIR
from signavox_training.data.dialogues.sampler import NEGATIONS, DialogueSampler
from signavox_training.evaluate.responses.scripted import ResponseTestCaseGenerator
from support import SMALL_SCRIPT


@pytest.fixture(scope="module")
def spec(translator):
    return DialogueSpec(SMALL_SCRIPT, translator)


@pytest.fixture(scope="module")
def sampler(spec):
    return DialogueSampler(spec, ["ELEPHANT", "COFFEE", "NOT", "TREE"])


@pytest.mark.parametrize(
    ("prompt", "previous_exchange", "expected"),
    [
        ("love tea", None, "TEA GOOD. IX-2p WANT?"),
        ("IX-1p LIKE TEA", "yes", "TEA GOOD. IX-2p WANT?"),
        ("YES", None, "OK"),
        ("YES", "like", "SORRY. IX-1p negation[NONE]"),
        ("POSS-1p NAME fs-BO", None, "NICE MEET IX-2p"),
        ("NAME #WIFI", None, "GO LEFT"),
        ("ROOM 5", None, "GO LEFT"),
        ("ROOM 6", None, None),
    ],
)
def test_find_response_matches_spec(spec, prompt, previous_exchange, expected):
    response = spec.find_response(compute_prompt_key(prompt), previous_exchange)
    assert (response and response.gloss_text) == expected


@given(st.lists(st.lists(st.sampled_from("ABC"), min_size=1, max_size=3, unique=True), max_size=4))
def test_alternatives_expand_to_cartesian_product(groups):
    expansions = expand_alternatives(" ".join(f"({'|'.join(group)})" for group in groups))
    assert len(expansions) == math.prod(max(len(group), 2) for group in groups)
    assert " ".join(group[0] for group in groups) in expansions


@given(st.text(" \n\xa0aB1.,?!-#\u0301\u00bd"))
def test_flattening_by_word_equals_parsing_the_whole_text(text):
    assert flatten_glosses(text) == sum((s.glosses for s in parse_glosses(text)), ())


@pytest.mark.parametrize(
    ("exchanges", "error_pattern"),
    [
        ('[[exchange]]\nsign = ["wh[GO"]\nreply = "OK"', "exchange 1: The wh mark"),
        (
            '[[exchange]]\nsign = ["GO"]\nreply = "OK"\n[[exchange]]\nsign = ["go"]\nreply = "NO"',
            "exchange 2: GO has a conflicting `reply`",
        ),
        ('[[exchange]]\nsign = ["GO"]\nreply = "wh[OK"', "exchange 1: The wh mark"),
        ('[sets]\nx = ["HOT TEA"]\n[[exchange]]\nsign = ["{x}"]\nreply = "OK"', "one sign"),
        ('[[exchange]]\nreply = "OK"', "prompt and a `reply` are required"),
        ('[[exchange]]\nsign = ["GOO"]\nreply = "OK"', "no sign GOO"),
        ('[[exchange]]\nsign = ["(GO|COME"]\nreply = "OK"', "balanced, non-nested parentheses"),
        ('[[exchange]]\nsign = ["GO"]\nreply = "{location}"', "{location} is undefined"),
        ('[sets]\nx = ["GO"]\n[[exchange]]\nsign = ["GO"]\nreply = "{x}"', "lacks a set"),
        ('[[exchange]]\nafter = ["nobody"]\nsign = ["GO"]\nreply = "OK"', "nobody"),
        (f'[[exchange]]\nsign = ["{"(GO|COME) " * 20}"]\nreply = "OK"', "over 20000 expansions"),
        ('[[exchange]]\nsay = ["I am {person:Ana}."]\nreply = "OK"', "slot kind 'person'"),
        (
            '[[exchange]]\nsign = ["GO"]\nreply = "OK"\nenglish = "{name}"',
            "which its `reply` lacks",
        ),
        ('[[exchange]]\nsign = ["GO"]\nreply = "OK"\nremember = "x"', "`remember` requires"),
        ('[[exchange]]\ninclude = ["maybe"]\nreply = "OK"', "`include` names maybe"),
        ("[[exchange]]\nsign = 1", "exchange.0.sign"),
        ("[[exchange", "not TOML"),
    ],
)
def test_invalid_spec_error_reports_cause(translator, tmp_path, exchanges, error_pattern):
    path = tmp_path / "dialogues.toml"
    path.write_text(f'format = 2\notherwise = "SORRY"\n{exchanges}', "utf-8-sig")
    with pytest.raises(SignavoxError, match=error_pattern):
        DialogueSpec(path, translator)


def test_format_1_fingerspells_unknown_signs(translator, tmp_path):
    path = tmp_path / "dialogues.toml"
    exchange = 'sign = ["wh[WHERE zorb]?", "NAME {name}"]\nreply = "ZORB HERE. fs-BO KNOW"'
    path.write_text(f'format = 1\notherwise = "ASK BLIX"\n[[exchange]]\n{exchange}')
    spec = DialogueSpec(path, translator)
    assert spec.fallback_exchange.reply == "ASK fs-BLIX"
    for prompt in ("WHERE fs-ZORB", "NAME fs-AL"):
        response = spec.find_response(compute_prompt_key(prompt))
        assert response.gloss_text == "fs-ZORB HERE. fs-BO KNOW"


def test_sampler_respects_negation_and_repeats_and_excludes_held_out_prompts(sampler):
    rng = Random(0)
    examples = [sampler.sample_example(rng) for _ in range(5000)]
    negated = {e.response.exchange.name for e in examples if not NEGATIONS.isdisjoint(e.prompt)}
    assert negated == {"dislike", "otherwise"}
    assert not any("ENJOY" in example.prompt for example in examples)
    repeats = [
        example for example in examples if example.prompt == ["AGAIN"] and example.previous_response
    ]
    assert len(repeats) > 100
    assert all(example.response == example.previous_response for example in repeats)


def test_contrastive_pair_has_same_prompt_and_different_intents(sampler):
    ((first, second),) = ResponseTestCaseGenerator(sampler, Random(0)).generate_contrastive_pairs()
    assert (first.prompt, second.prompt) == ("YES", "YES")
    assert (first.intent, second.intent) == ("accept", "yes")
    assert first.context_prompts != second.context_prompts


def test_starter_dialogues_have_english_and_known_signs_in_over_1000_replies(translator):
    definitions = [e for file in read_dialogue_files(DIALOGUES_DIR).values() for e in file.exchange]
    assert len({definition.reply for definition in definitions}) > 1000
    templates = [t for e in definitions for t in (*e.replies, e.default) if t and not t.is_repeat]
    assert all(template.english for template in templates)
    glosses = {gloss for template in templates for gloss in flatten_glosses(template.reply)}
    assert [
        g for g in glosses if not (g.startswith("{") or is_known_gloss(g, translator.lexicon))
    ] == []


def test_format_3_prefers_a_sign_pattern_to_a_conflicting_say_line(translator, tmp_path):
    path = tmp_path / "dialogues.toml"
    first = '[[exchange]]\nsay = ["Hello.", "Thank you."]\nreply = "OK"'
    path.write_text(
        f'format = 3\notherwise = "SORRY"\n{first}\n[[exchange]]\nsign = ["HELLO"]\nreply = "NO"'
    )
    spec = DialogueSpec(path, translator)
    assert [spec.find_response((gloss,)).gloss_text for gloss in ("HELLO", "THANK-YOU")] == [
        "NO",
        "OK",
    ]


def test_fingerprint_matches_release_0_2_0(spec):
    """Run records store a hash of the fingerprint, so changing it would prevent resuming."""
    expected = "7b29dbbde5e63e5f13a9e225d6297311ce601cc8332737590be9c8e42a6c4343"
    assert hashlib.sha256(spec.fingerprint).hexdigest() == expected
