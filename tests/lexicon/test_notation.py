import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import group_entries_by_word, load_notation
from signavox.lexicon.parser import parse_sign
from signavox.motion.frame import validate_frames
from signavox_starter import LEXICON_DIR

POSE = "  right 1 up/out at front\n"
WAVE = f"WAVE: Wave,  wave  At\n{POSE}  then right right 10 x2  # twice\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("X\n  right opn-B up/out at front", 3, "Did you mean 'open-B'"),
        ("X\n  right 1 up/out at chinn", 3, "Did you mean 'chin'"),
        ("X\n  right 1 up/out indx at chin", 3, "a point of the hand"),
        ("X\n  right 1 up/down at front", 3, "collinear"),
        ("X\n  right 1 up-down/out at front", 3, "not a direction"),
        ("X\n  right 1 up/out", 3, "needs 'at PLACE'"),
        ("X\n  right 1 up/out at", 3, "end of line"),
        ("X\n  right 1 up/out at front up nan", 3, "not a number"),
        ("X\n  right 1 up/out at front up 900", 3, "from 0 to 60"),
        ("X\n  right 1 up/out at front x2", 3, "after 'then'"),
        ("X\n  right 1 up/out at left.palm", 3, "left hand"),
        ("X\n  both 1 up/out at left.forearm", 3, "only the right hand"),
        (f"X\n{POSE}  then left 1 up/out at front", 4, "first pose"),
        (f"X\n{POSE}  then right up 5 alternate", 4, "only 'both'"),
        (f"X\n{POSE}  face smirk", 4, "not a face"),
        (f"X\n{POSE}  head nod twice", 4, "unexpected token"),
        (f"X\n{POSE}" + "  then right up 1\n" * 16, 19, "at most 16"),
        (f"X\n{POSE}X\n{POSE}", 4, "already defined"),
        (f"hello\n{POSE}", 2, "not a gloss"),
        (f"X\n{POSE}  status checked", 4, "not a status"),
        (f"X\n  status matched\n  status reviewed\n{POSE}", 4, "already has a status"),
        ("fs-A\n  status rejected", 2, "not rejected"),
        (f"X: bat (animal\n{POSE}", 2, "is not 'word'"),
        (f"X: bat\n{POSE}Y: bat (animal)\n{POSE}", 4, "a distinct sense"),
        (f"X: bat (club)\n{POSE}Y: bat (animal)\n{POSE}", 4, "as the default"),
        (f"X: *bat (club)\n{POSE}Y: *bat (animal)\n{POSE}", 2, "as the default"),
        ("X: nothing", 2, "no pose"),
        (POSE, 2, "heading"),
        ("handshape Q\n  index straight", 2, "no 'thumb'"),
        ("handshape Q\n  index 10 20", 3, "a number"),
        ("handshape Q\n  thumb on palm", 3, "point of a finger"),
    ],
)
def test_syntax_error_reports_file_and_line(load_overlay, text, line, message):
    with pytest.raises(SignavoxError, match=rf"custom\.signs:{line}: .*{message}") as exc_info:
        load_overlay(text)
    assert exc_info.value.code == "invalid_lexicon"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "format 1"), (b"format 2\n", "format 1"), ("format 1".encode("utf-16"), "UTF-8")],
)
def test_unsupported_file_format_is_rejected(load_overlay, content, message):
    with pytest.raises(SignavoxError, match=message):
        load_overlay(content)


def test_directory_without_signs_files_is_rejected(tmp_path):
    for directory in (tmp_path, tmp_path / "absent"):
        with pytest.raises(SignavoxError, match="not a directory of"):
            Lexicon.from_directories([directory])


def test_bom_crlf_tabs_and_blank_lines_are_ignored(load_overlay):
    expected = load_overlay(WAVE).entries["WAVE"]
    text = f"\ufeff\nFormat 1 \n\n{WAVE}".replace("\n  ", "\n\n\t").replace("\n", "\r\n")
    assert load_overlay(text.encode()).entries["WAVE"] == expected
    assert expected.english == ("wave", "wave at")


def test_loan_sign_heading_is_not_a_comment(load_overlay):
    assert load_overlay(f"#A note\n#BUS: bus #red\n{POSE}").entries["#BUS"].english == ("bus",)


def test_later_directory_overrides_signs_words_and_handshapes(load_overlay, starter):
    lexicon = load_overlay(f"CAT: cat\n{POSE}HI: hi\n{POSE}handshape Y\n  thumb out")
    assert np.array_equal(lexicon.get_sign("CAT").frames, lexicon.get_sign("HI").frames)
    assert lexicon.entries["HELLO"].english == ("hello", "hey")
    assert not np.allclose(
        lexicon.fingerspell_word("y").frames, starter.fingerspell_word("y").frames
    )


def test_entries_share_a_word_with_distinct_senses(load_overlay):
    entries = load_overlay(f"X: Mole ( Club ), club\n{POSE}Y: *mole (animal)\n{POSE}").entries
    assert (entries["X"].english, entries["X"].senses) == (("mole", "club"), {"mole": "club"})
    assert [entry.gloss for entry in group_entries_by_word(entries.values())["mole"]] == ["Y", "X"]


@pytest.mark.parametrize(
    ("english", "signs"),
    [("right", ["X"]), ("*right (legal)", ["X", "RIGHT"]), ("right (legal)", ["RIGHT", "X"])],
)
def test_later_directory_preserves_other_senses(load_overlay, english, signs):
    entries = group_entries_by_word(load_overlay(f"X: {english}\n{POSE}").entries.values())["right"]
    assert [entry.gloss for entry in entries if entry.gloss in ("X", "RIGHT")] == signs


def test_statuses_are_parsed_and_rejection_overrides_entry(load_overlay):
    lexicon = load_overlay(f"X\n{POSE}Y\n  status reviewed\n{POSE}CAT: dog\n  status rejected")
    assert [lexicon.entries[gloss].status for gloss in "XY"] == ["described", "reviewed"]
    assert "CAT" not in lexicon
    assert "dog" in lexicon.entries["DOG"].english


CLAUSES = st.sampled_from([
    "5", "S", "up/in", "out/down", "left/up", "thumb at chin", "at left.palm", "at far-shoulder",
    "at left.elbow", "up 60", "in 30", "left 60", "arc up 9", "circle up out 5", "wiggle", "x3",
    "frames 1", "alternate", "at", "/", "7",
])  # fmt: skip
LINES = st.tuples(
    st.sampled_from(["right", "left", "both", "then right", "then both"]),
    st.lists(CLAUSES, max_size=3).map(" ".join),
).map(" ".join)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(LINES, max_size=3))
def test_accepted_notation_gives_valid_frames(load_overlay, lines):
    try:
        lexicon, code = load_overlay("\n  ".join(["X", "both 1 up/out at front", *lines])), None
    except SignavoxError as error:
        lexicon, code = None, error.code
    if lexicon is None:
        assert code == "invalid_lexicon"
    else:
        sign = lexicon.get_sign("X")
        validate_frames(sign.frames)
        assert max(sign.key_frames) < len(sign.frames)


def test_starter_poses_are_parsed_at_first_use_and_equal_those_of_a_copy(tmp_path, monkeypatch):
    expected = load_notation([shutil.copytree(LEXICON_DIR, tmp_path / "copy")]).entries
    parse_spy = Mock(wraps=parse_sign)
    monkeypatch.setattr("signavox.lexicon.notation.parse_sign", parse_spy)
    entries = load_notation([LEXICON_DIR]).entries
    assert [e.aim for e in entries.values()] == [e.written.aim for e in expected.values()]
    assert parse_spy.call_count < len(entries) / 4
    assert entries == expected
