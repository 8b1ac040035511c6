"""General rules that fingerspell a word, with a warning, when its sign would be a guess."""

import pytest

from gloss.formatting import format_result


@pytest.mark.parametrize(
    ("unsafe_text", "word", "safe_text", "safe_gloss"),
    [
        # A secondary word in another part of speech.
        ("We cannot cash it.", "cash", "We need cash.", "MONEY"),
        ("They will film it.", "film", "I like the film.", "MOVIE"),
        # A sense with no sign.
        ("The bag drop is outside.", "drop", "Do not drop the key.", "DROP"),
        ("Do not cut in line.", "cut", "He has a paper cut.", "CUT"),
        # A paraphrase with a noun modifier.
        ("Visit our job clinic.", "clinic", "Visit our new clinic.", "DOCTOR"),
        ("Open the print menu.", "menu", "Read the menu.", "LIST"),
        # An unlisted particle.
        ("The dog played up.", "up", "The dog walked up.", "WALK"),
        ("He talked them down.", "down", "Write it down.", "WRITE"),
        ("Your contract is up.", "up", "Your book is up there.", "UP"),
        # A derivation from an ambiguous stem.
        ("The housing is new.", "housing", "The singing is good.", "MUSIC"),
        ("Prices fell sharply.", "sharply", "He spoke sadly.", "SAD"),
        ("The name is unfamiliar.", "unfamiliar", "The road is unsafe.", "SAFE"),
    ],
)
def test_only_unsafe_use_is_fingerspelled(rule_engine, unsafe_text, word, safe_text, safe_gloss):
    result = rule_engine.translate_text(unsafe_text)
    assert f"fs-{word.upper()}" in result.glosses
    assert any(word in warning for warning in result.warnings)
    assert safe_gloss in rule_engine.translate_text(safe_text).glosses


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We open in the spring.", "fs-SPRING IX-1p-pl OPEN"),
        ("We help at no charge.", "IX-1p-pl HELP FREE"),
        ("Call us so we can help.", "CALL IX-1p-pl FOR IX-1p-pl CAN HELP"),
        ("Stay east of the river.", "STAY EAST FROM RIVER"),
        ("Homes may burn wood on Monday only.", "HOME CAN BURN WOOD MONDAY ONLY"),
    ],
)
def test_relation_is_preserved(rule_engine, text, expected):
    assert format_result(rule_engine.translate_text(text)) == expected
