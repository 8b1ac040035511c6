"""The checks of `evaluate round-trip` detect losses."""

import pytest

from signavox_training.evaluate.gloss.english_commands import evaluate_english, evaluate_round_trip
from signavox_training.evaluate.gloss.omissions import list_critical_items

SOURCE = "Isn't Maria's number 555-0132, and does she not leave at eight thirty-five?"
OUTPUT = "Is Maria's number not 5550132? Does she not leave at 8:35?"


@pytest.mark.parametrize(
    ("original", "replacement", "expected_kinds"),
    [
        ("", "", []),
        ("she not", "she", ["negation"]),
        ("8:35", "8:30", ["number"]),
        ("5550132", "5550123", ["number"]),
        ("Maria", "Mario", ["name"]),
        ("?", ".", ["question"]),
    ],
)
def test_each_kind_of_loss_is_detected(original, replacement, expected_kinds):
    actual = list_critical_items(OUTPUT.replace(original, replacement), {"maria"}, is_output=True)
    expected = list_critical_items(SOURCE, {"maria"})
    assert [kind for kind in expected if expected[kind] - actual[kind]] == expected_kinds


def test_commands_report_counts_and_scores(tmp_path, capsys):
    (turns_path := tmp_path / "turns.txt").write_text("I don't know Maria. __eou__ 3 cats?")
    evaluate_round_trip(turns_path, sample=2)
    report = capsys.readouterr().out
    assert all(f"lose a {kind}: 0 of 1" in report for kind in ("negation", "number", "name"))
    assert "I do not know Maria." in report
    (pairs_path := tmp_path / "pairs.csv").write_text("english,gloss\nI am sick.,IX-1p SICK")
    evaluate_english([pairs_path])
    assert "rules: SacreBLEU 100.0" in capsys.readouterr().out
