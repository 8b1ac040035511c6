"""`fit-signs` on landmark clips of the avatar, whose true notation is known."""

import numpy as np
import pytest
import typer

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import load_notation, parse_entry
from signavox.motion.skeleton import Side
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_fit import command
from signavox_training.lexicon_fit.formatting import format_sign, is_alternating

WAVE = "right 5 up/out at spelling\n  then right right 12 x2"
LOW_WAVE = "right 5 up-left/out at spelling down 12\n  then right right 12 x2"
SWEEP = "both V up-out/down-out at centre right 9 up 8\n  then both right 18"
TAP = "right Y up-left/in thumb at forehead out 6 right 5\n  then right at forehead x2"


@pytest.fixture
def run_fit(tmp_path, write_lexicon, monkeypatch, capsys):
    """A function that runs the command over a small lexicon. It returns the result and stdout."""
    monkeypatch.setattr(command, "LEXICON_DIR", directory := write_lexicon("base"))

    def run_command(index, **options):
        command.fit_signs([index], output := tmp_path / "fitted.signs", **options)
        return Lexicon.from_directories([directory, output]), capsys.readouterr().out

    return run_command


def list_numbers(written):
    rows = []
    for key in written.keys:
        for side, pose in sorted(key.poses.items()):
            route = key.routes.get(side)
            vectors = [route.arc, *(route.circle or [(0, 0, 0)] * 2)] if route else [(0, 0, 0)] * 3
            rows.append([pose.fingers, pose.palm, pose.offset, *vectors])
    return rows


def list_names(written):
    poses = [{s: (p.shape, p.point, p.place) for s, p in k.poses.items()} for k in written.keys]
    movements = [(key.times, key.frames, is_alternating(key)) for key in written.keys]
    return poses, movements, written.mirrored, written.head, written.face, written.aim


def test_formatting_inverts_parsing_for_every_starter_sign():
    notation = load_notation([LEXICON_DIR])
    for gloss, entry in notation.entries.items():
        text = "\n".join(["X", *format_sign(entry.written)])
        parsed = parse_entry(text, notation.handshapes).written
        assert list_names(parsed) == list_names(entry.written), gloss
        assert np.abs(np.subtract(list_numbers(parsed), list_numbers(entry.written))).max() < 2e-3


def test_correction_follows_the_majority_and_keeps_the_rest(run_fit, write_index, tmp_path):
    index = write_index("clips", ("hello", LOW_WAVE, [0, 1, 2]), ("wave", SWEEP, [3]))
    lexicon, output = run_fit(index, sheet=tmp_path / "sheet.png")
    assert "WAVE corrected: 3 of 4 signers" in output
    entry = lexicon.entries["WAVE"]
    first, last = (key.poses[Side.RIGHT] for key in entry.written.keys)
    assert -0.15 < first.offset[1] < -0.05
    assert first.fingers[0] > 0.4
    assert first.offset[0] - last.offset[0] == pytest.approx(0.12, abs=0.03)
    assert (first.shape, entry.written.keys[1].times, entry.status) == ("5", 2, "described")
    assert entry.written.face
    assert (entry.senses, entry.default_for_words) == ({"hello": "noun"}, {"hello"})
    assert (tmp_path / "sheet-1.png").is_file()


def test_new_entries_recover_hands_location_and_path(run_fit, write_index):
    lexicon, _ = run_fit(write_index("clips", ("sweep", SWEEP, [0, 1, 2]), ("ox", TAP, [0, 1, 2])))
    sweep, tap = lexicon.entries["SWEEP"], lexicon.entries["OX"]
    first, last = (key.poses[Side.RIGHT] for key in sweep.written.keys)
    assert (sweep.english, sweep.written.mirrored, first.shape) == (("sweep",), True, "V")
    assert first.offset[0] - last.offset[0] == pytest.approx(0.18, abs=0.06)
    poses = [key.poses[Side.RIGHT] for key in tap.written.keys]
    assert Side.LEFT not in tap.written.keys[0].poses
    assert {pose.shape for pose in poses} == {"Y"}
    assert any(pose.place.startswith(("forehead", "eyebrow")) for pose in poses)


def test_weak_or_conflicting_evidence_changes_nothing(run_fit, write_index, tmp_path):
    rows = [("solo", WAVE, [0, 0, 0]), ("tap", SWEEP, [0, 2, 3]), ("point", WAVE, [0])]
    index = write_index("clips", *rows, ("blank", WAVE, [0]))
    np.save(tmp_path / "clips8.npy", np.zeros((20, 258)))
    _, output = run_fit(index)
    for line in ("SOLO rejected: too few", "TAP disputed", "POINT unchanged", "BLANK rejected"):
        assert line in output
    assert (tmp_path / "fitted.signs").read_text() == "format 1\n"


def test_invalid_arguments_are_reported(run_fit, write_index, tmp_path):
    index = write_index("clips", ("wave", WAVE, [0]))
    with pytest.raises(SignavoxError, match="no recording of TAP"):
        run_fit(index, signs=["tap"])
    with pytest.raises(typer.BadParameter, match=r"must be a \.signs file"):
        command.fit_signs([index], tmp_path / "fitted.txt")
