import pytest

from signavox.lexicon.numerals import split_number_into_signs
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.translate import Utterance


@pytest.mark.parametrize(
    ("gloss", "parts"),
    [
        ("3RD", "ordinal-3"),
        ("21ST", "21 fs-S fs-T"),
        ("$5", "dollar-5"),
        ("$12.5", "12 dollar cent 50"),
        ("$0.05", "cent digit-5"),
        ("$0", "0 dollar"),
        ("$1.255", "digit-1 point digit-2 digit-5 digit-5 dollar"),
        ("3:00", "clock digit-3"),
        ("03:05", "clock digit-3 digit-0 digit-5"),
        ("12:30", "clock 12 30"),
        ("AGE-4", "age digit-4"),
        ("YEAR-1984", "19 84"),
        ("YEAR-1900", "19 hundred"),
        ("YEAR-2000", "2 thousand"),
        ("YEAR-2005", "digit-2 digit-0 digit-0 digit-5"),
        ("3/4", "3 over 4"),
    ],
)
def test_each_numeral_format_gives_a_number_sign(translator, gloss, parts):
    assert split_number_into_signs(gloss) == parts.split()
    clip, warnings = translator.synthesize_clip(Utterance(glosses=gloss.lower()))
    assert [(sign.gloss, sign.source) for sign in clip.signs] == [(gloss, "number")]
    assert warnings == []


def test_denominator_is_signed_lower(translator):
    frames = translator.lexicon.build_number_sign("2/2").frames
    heights = compute_forward_kinematics(frames).positions[:, 21, 1]
    assert heights[0] - heights[-1] > 0.1
