"""`tune-signs` on landmark clips of the avatar, whose true notation is known."""

import numpy as np
import pytest
import torch

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import parse_entry
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.directions import compute_rotation_angles
from signavox_training.lexicon_fit.hand_fit import compute_pose_rotation
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign, synthesize_as_text
from signavox_training.lexicon_fit.tuning import command
from signavox_training.lexicon_fit.tuning.constraints import find_regression
from signavox_training.lexicon_fit.tuning.linearization import (
    MAX_POSE_COUNT,
    LinearizedSigns,
    PoseChanges,
)

TILTED_WAVE = "right 5 up-up-left/out at spelling down 5\n  then right right 12 x2"
SWEEP = "both V up-out/down-out at centre right 9 up 8\n  then both right 18"
TAP = "right 1 up-left/in index at chin out 6\n  then right at chin x2"


@pytest.fixture
def priors(write_lexicon):
    return LexiconPriors(Lexicon.from_directories([write_lexicon("base")]))


def synthesize_text(text, priors):
    written = parse_entry(f"X\n  {text}", priors.handshapes).written
    return SynthesizedSign.from_motion(*synthesize_as_text(written, priors.handshapes))


def test_tuning_follows_the_signers_of_the_same_form(
    write_lexicon, write_index, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(command, "LEXICON_DIR", directory := write_lexicon("base"))
    rows = [("wave", TILTED_WAVE, [0, 1]), ("tap", SWEEP, [0, 2]), ("point", TAP, [0, 2])]
    command.tune_signs([write_index("clips", *rows)], output := tmp_path / "tuned.signs", steps=12)
    report = capsys.readouterr().out
    assert "TAP unchanged: too few signers use this form: 0" in report
    assert "POINT unchanged: a sign with spatial agreement" in report
    entry = Lexicon.from_directories([directory, output]).entries["WAVE"]
    first, last = (key.poses[Side.RIGHT] for key in entry.written.keys)
    expected = parse_entry(f"X\n  {TILTED_WAVE}", ["5"]).written.keys[0].poses[Side.RIGHT]
    # The entry starts 27 degrees away.
    assert np.degrees(compute_rotation_angles(*map(compute_pose_rotation, (first, expected)))) < 19
    assert first.offset[0] - last.offset[0] == pytest.approx(0.12, abs=0.05)
    assert (entry.status, entry.written.keys[1].times) == ("described", 2)
    assert entry.written.face


def test_invalid_arguments_are_reported(write_lexicon, write_index, monkeypatch, tmp_path):
    monkeypatch.setattr(command, "LEXICON_DIR", write_lexicon("base"))
    rows, output = [("wave", TILTED_WAVE, [0]), ("ox", SWEEP, [0])], tmp_path / "tuned.signs"
    with pytest.raises(SignavoxError, match="no entry or no recording of OX, TAP"):
        command.tune_signs([write_index("clips", *rows)], output, ["tap", "ox"])
    with pytest.raises(SignavoxError, match=r"at least 2 labels .* found 1"):
        command.tune_signs([write_index("single", rows[0])], output)


@pytest.mark.parametrize("hand", ["right", "both"])
def test_linearization_predicts_synthesis(priors, hand):
    texts = f"{hand} 5 up/out at spelling", f"{hand} 5 up-up-left/out at spelling right 4"
    before, after = (
        LinearizedSigns.from_signs([synthesize_text(text, priors)], priors) for text in texts
    )
    changes = PoseChanges(
        torch.tensor([0, 0, -np.arctan(0.5)], dtype=torch.float32).expand(1, MAX_POSE_COUNT, 3),
        torch.tensor([-0.04, 0, 0]).expand(1, MAX_POSE_COUNT, 3),
        torch.zeros(1, MAX_POSE_COUNT, 21, 3),
    )
    error, change = (
        (hands - after.get_hands())[0, 14].norm()
        for hands in (before.apply_changes(changes), before.get_hands())
    )
    assert error < 0.2 * change


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("up-left/in", "up-up-left/in", None),
        ("at chin x2", "at chin out 3 x2", "contact with the body"),
        ("out 6", "out 2", "size of the movement"),
        ("up-left/in", "left-left-down/in", "elbow position"),
    ],
)
def test_constraints_name_what_a_change_loses(priors, old, new, expected):
    before, after = (synthesize_text(text, priors) for text in (TAP, TAP.replace(old, new)))
    assert find_regression(before, after, priors) == expected
