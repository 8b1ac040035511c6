from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.errors import LimitError, SignavoxError
from signavox.lexicon.lexicon import LETTER_HOLD_FRAMES, MAX_WORD_CHARACTERS
from signavox.lexicon.numerals import split_number_into_signs
from signavox.motion.frame import RIGHT_HAND
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import Side


def compute_wrist_path(frames):
    return compute_forward_kinematics(frames).positions[:, Side.RIGHT.get_joint_index("wrist")]


def test_each_letter_is_held_in_order(starter):
    sign = starter.fingerspell_word("Maple")
    assert (sign.gloss, sign.source) == ("fs-MAPLE", "fingerspelled")
    for letter, key in zip("MAPLE", sign.key_frames, strict=True):
        hold_frames = sign.frames[key - 1 : key - 1 + LETTER_HOLD_FRAMES]
        assert np.allclose(hold_frames, starter.get_sign(f"fs-{letter}").frames[:3], atol=1e-5)


@pytest.mark.parametrize("word", ["LL", "AAA", "77"])
def test_repeated_character_is_offset(starter, word):
    sign = starter.fingerspell_word(word)
    steps = np.diff(compute_wrist_path(sign.frames[list(sign.key_frames)]), axis=0)
    assert np.linalg.norm(steps, axis=1).min() > 0.04


@pytest.mark.parametrize("letter", "JZ")
def test_letters_j_and_z_have_movement(starter, letter):
    pose = compute_forward_kinematics(starter.fingerspell_word(letter).frames)
    assert np.ptp(pose.fingertips, axis=0).max() > 0.08


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("0", "0"),
        ("100", "100"),
        ("205", "digit-2 hundred digit-5"),
        ("1000", "1 thousand"),
        ("12000340", "12 million digit-3 hundred 40"),
        ("007", "digit-0 digit-0 digit-7"),
        ("3.50", "digit-3 point digit-5 digit-0"),
        (".5", "point digit-5"),
    ],
)
def test_number_splits_into_components(starter, text, parts):
    assert split_number_into_signs(text) == parts.split()
    sign = starter.build_number_sign(text)
    assert (sign.gloss, sign.source) == (text, "number")


def decode_components(parts):
    if all(part.startswith("digit-") for part in parts):
        return "".join(part[-1] for part in parts)
    total = group = 0
    for part in parts:
        if part == "hundred":
            group *= 100
        elif part in ("thousand", "million"):
            total, group = total + group * (1000 if part == "thousand" else 10**6), 0
        else:
            group += int(part.removeprefix("digit-"))
    return str(total + group)


@given(st.text("0123456789", min_size=1, max_size=14) | st.integers(0, 10**9).map(str))
def test_number_components_round_trip(text):
    assert decode_components(split_number_into_signs(text)) == text
    parts = split_number_into_signs(f"{text}.{text}")
    point_index = parts.index("point")
    assert (
        decode_components(parts[:point_index])
        == decode_components(parts[point_index + 1 :])
        == text
    )


def test_two_digit_number_has_digit_handshapes_in_order(starter):
    for value in (34, 47, 58, 67, 76, 89, 98):
        end_handshapes = starter.build_number_sign(str(value)).frames[[0, -1], RIGHT_HAND]
        digits = [starter.fingerspell_word(digit).frames[0, RIGHT_HAND] for digit in str(value)]
        assert np.allclose(end_handshapes, digits, atol=1e-4)


@pytest.mark.parametrize("text", ["", ".", "1.", "-1", "1,000", "1.2.3", "٣", "1\n"])
def test_invalid_number_is_rejected(starter, text):
    with pytest.raises(SignavoxError, match="not a number"):
        starter.build_number_sign(text)


@pytest.mark.parametrize("word", ["", "é", "ß", "a b"])
def test_invalid_word_is_rejected(starter, word):
    with pytest.raises(SignavoxError, match="only A to Z"):
        starter.fingerspell_word(word)


def test_oversized_input_and_unknown_gloss_are_rejected(starter):
    for build_sign in (starter.fingerspell_word, starter.build_number_sign):
        with pytest.raises(LimitError):
            build_sign("1" * (MAX_WORD_CHARACTERS + 1))
    assert "ZEBRA-FINCH" not in starter
    with pytest.raises(SignavoxError, match="ZEBRA-FINCH"):
        starter.get_sign("ZEBRA-FINCH")


def test_signs_are_thread_safe_and_read_only(load_overlay, starter):
    with ThreadPoolExecutor(4) as pool:
        signs = list(pool.map(load_overlay("").get_sign, ["HELP", "YES"] * 4))
    for sign in signs:
        assert np.array_equal(sign.frames, starter.get_sign(sign.gloss).frames)
        assert not sign.frames.flags.writeable
