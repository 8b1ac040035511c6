"""The checks of `evaluate coverage` detect omissions, and find none in real dialogue."""

import re

import pytest

from signavox.errors import SignavoxError
from signavox.lexicon.sentence import parse_glosses
from signavox.motion.clip import SignSpan
from signavox_training.evaluate.gloss import omissions
from signavox_training.evaluate.gloss.commands import (
    count_content_words,
    evaluate_coverage,
    read_turns,
)
from signavox_training.evaluate.gloss.signing_time import SigningTime

ENGLISH_BY_GLOSS = {"NOT": ["not"], "GO": ["go"], "IX-1p": ["i"], "TWO-WEEKS": ["two weeks"]}


@pytest.mark.parametrize(
    ("glosses", "is_omitted"),
    [("IX-1p negation[NOT GO]", False), ("IX-1p NOT GO", True), ("IX-1p negation[GO]", True)],
)
def test_negation_requires_both_sign_and_marker(glosses, is_omitted):
    sentences = parse_glosses(glosses)
    omitted = omissions.find_omitted_negations(ENGLISH_BY_GLOSS, "I don \u2019 t go", sentences)
    assert bool(omitted) == is_omitted


@pytest.mark.parametrize(
    ("text", "glosses", "expected"),
    [
        ("I have 1", ["IX-1p"], ["1"]),
        ("two hundred and five", ["205"], []),
        ("two hundred and five", ["200"], ["two hundred and five"]),
        ("two weeks for $5", ["TWO-WEEKS", "$5"], []),
    ],
)
def test_omitted_numbers_are_detected(text, glosses, expected):
    assert (
        omissions.find_omitted_numbers(ENGLISH_BY_GLOSS, text, parse_glosses(" ".join(glosses)))
        == expected
    )


def test_names_are_detected_by_capitalization_and_excluded_from_content():
    text = "I go with Ana to a gala"
    names = omissions.find_proper_names([text])
    assert omissions.find_omitted_names(
        ENGLISH_BY_GLOSS, names, text, parse_glosses("IX-1p GO")
    ) == ["ana"]
    glossed_turns = [(text, parse_glosses("IX-1p GO fs-ANA fs-GALA"))]
    assert count_content_words(glossed_turns, ENGLISH_BY_GLOSS, names) == (1, {"gala": 1})


def test_signing_time_excludes_names_and_addresses_but_not_months():
    text = "Email Ana at help@zoo.org in March"
    frame_counts = {"EMAIL": 30, "fs-ANA": 20, "fs-HELP": 25, "fs-ZOO": 15, "fs-MARCH": 10}
    signing_time = SigningTime(omissions.find_proper_names([text]))
    signing_time.add_turn(
        text, [SignSpan(gloss, 5, 5 + count, "lexicon") for gloss, count in frame_counts.items()]
    )
    assert signing_time.format_summary().endswith(
        "25.0% without names and addresses, 70.0% with them"
    )


def test_command_reads_turns_and_reports_unreadable_file(tmp_path, capsys):
    file = tmp_path / "turns.txt"
    file.write_bytes(b"\xef\xbb\xbfI like cats . __eou__ I see zyxes . __eou__\r\n\r\n")
    evaluate_coverage(file, compose=True, retype=True)
    output = capsys.readouterr().out
    assert "content words signed: 75.0% of 4" in output
    assert re.search(r"signing time fingerspelled: [1-9]\d\.\d% without names", output)
    with pytest.raises(SignavoxError, match="cannot be read"):
        evaluate_coverage(tmp_path / "absent.txt")


def test_real_dialogue_preserves_negations_and_numbers(real_data, translator, rule_engine):
    english = {gloss: entry.english for gloss, entry in translator.lexicon.entries.items()}
    for turn in read_turns(real_data / "dialogues" / "dailydialog_validation.txt")[::8]:
        result = rule_engine.translate_text(turn)
        # The checks count every "n't" and "one", but these idioms have no negation or number.
        literal = turn.replace("Couldn't be better", "").replace("Have a good one", "")
        assert not omissions.find_omitted_negations(english, literal, result.sentences), turn
        assert not omissions.find_omitted_numbers(english, literal, result.sentences), turn
