"""`check-signs` on synthetic landmark clips of the avatar, and on real recordings."""

from dataclasses import replace

import numpy as np
import pytest
import typer
from PIL import Image

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.notation import load_notation
from signavox.motion.frame import get_joint_columns
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import Side
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_check import asl_citizen, asl_lex, landmark_track, plausibility
from signavox_training.lexicon_check.checker import check_sign
from signavox_training.lexicon_check.command import check_signs

RECORDED_SIGNS = {
    "tap2": "right 1 up-left/in index at nose out 5\n  then right at nose x2",
    "sweep": "right 5 up/out at spelling\n  then right left 25",
    "part": "both S up/out at centre right 8\n  then both right 15",
}
ASL_LEX_HEADER = "EntryID,Handshape.2.0,SignType.2.0,MajorLocation.2.0,MinorLocation.2.0"


def write_lexicon(path, text):
    path.write_text(f"format 1\n{text}\n")
    return Lexicon.from_directories([LEXICON_DIR / "handshapes.signs", path])


def synthesize_landmarks(stroke, left_handed):
    """Return landmarks of preparation, `stroke` and retraction, without hands every 5th frame."""
    rest = np.tile(rest_frame(), (6, 1))
    frames, _ = concatenate_with_transitions([rest, np.repeat(stroke, 2, axis=0), rest], [8, 8])
    hands = landmark_track.compute_hand_landmarks(frames)
    hands = hands[:, ::-1] * [-1, 1, 1] if left_handed else hands
    body = np.zeros((len(hands), 33, 4))
    pairs = ((11, 12), (9, 10), (2, 5))
    for pair, x, y in zip(pairs, (0.17, 0.02, 0.03), asl_citizen.REFERENCE_HEIGHTS, strict=True):
        body[:, pair, :2] = np.array([(x, -y), (-x, -y)]) + 0.5
    is_dropped = hands[:, :, 0, 1] < -0.3
    is_dropped[::5] = True
    hands = np.where(is_dropped[..., None, None], 0, hands * [1, -1, -1] + [0.5, 0.5, 0])
    return np.concatenate([body.reshape(len(body), -1), hands.reshape(len(body), -1)], axis=1)


@pytest.fixture
def check_runner(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, lines in RECORDED_SIGNS.items():
        stroke = write_lexicon(tmp_path / "x.signs", f"X\n  {lines}").get_sign("X").frames
        np.save(tmp_path / f"{name}.npy", synthesize_landmarks(stroke, left_handed=name == "sweep"))
    np.save(tmp_path / "blank.npy", np.zeros((30, 258)))
    rows = [f"{name}.npy,{name},25,480,480" for name in [*RECORDED_SIGNS, "blank"]]
    (tmp_path / "index.csv").write_text("\n".join(["\ufefffile,gloss,fps,width,height", *rows]))
    (tmp_path / "lex.csv").write_text(f"{ASL_LEX_HEADER}\ntap_2,1,OneHanded,Head,Chin\n")

    def run_check(text="", names=(), **options):
        path = tmp_path / "mine.signs"
        path.write_text(f"format 1\n{text}\n")
        try:
            check_signs(tmp_path, tmp_path / "lex.csv", [*names] or [str(path)], **options)
            passed = True
        except typer.Exit:
            passed = False
        return passed, capsys.readouterr().out, load_notation([LEXICON_DIR, path])

    return run_check


def test_variants_mirrored_clips_and_named_recordings_match(check_runner, tmp_path):
    passed, output, notation = check_runner(
        f"TAP\n  {RECORDED_SIGNS['tap2']}\nSWEEP_2 # note\n  {RECORDED_SIGNS['sweep']}\n"
        f"X\n  recording part\n  {RECORDED_SIGNS['part']}\n"
        "BLANK\n  status matched\n  right Y up/in at front",
        write=True,
        sheet=tmp_path / "sheet.png",
    )
    assert passed, output
    statuses = [notation.entries[gloss].status for gloss in ("TAP", "SWEEP_2", "X", "BLANK")]
    assert statuses == ["matched", "matched", "matched", "described"]
    assert len(Image.open(tmp_path / "sheet-1.png").getcolors(10**6)) > 10


@pytest.mark.parametrize(
    ("original", "replacement", "expected_hint"),
    [
        ("5 up", "S up", "handshape!: recorded 5"),
        ("spelling", "spelling down 22", "place!: move it up 22"),
        ("up/out", "up/in", "orientation!: recorded up/out"),
        ("left 25", "out 5", "movement!"),
        ("then", "left 5 up/out at spelling\n  then", "hands!: recorded with one"),
    ],
)
def test_mismatch_is_reported_and_sign_is_rejected(
    check_runner, original, replacement, expected_hint
):
    text = "SWEEP\n  status matched\n  " + RECORDED_SIGNS["sweep"].replace(original, replacement)
    passed, output, _ = check_runner(text)
    assert not passed
    assert expected_hint in output
    assert "SWEEP" in check_runner(text, reject=True)[2].rejected


def test_describe_prints_notation_terms(check_runner):
    output = check_runner(names=["tap"], describe=True)[1]
    assert "tap2: 1|bent-1|D|lax-1, one hand, chin|jaw" in output
    assert "right 1|" in output
    with pytest.raises(SignavoxError, match="Available variants: tap2"):
        check_runner(names=["tap3"], describe=True)


def test_implausible_motion_is_detected(tmp_path):
    lexicon = write_lexicon(
        tmp_path / "x.signs", f"X\n  {RECORDED_SIGNS['part']}\nY\n  {RECORDED_SIGNS['tap2']}"
    )
    sign = lexicon.get_sign("X")
    assert not plausibility.find_violations(sign, lexicon.entries["X"].written)
    assert "should touch" in plausibility.find_violations(sign, lexicon.entries["Y"].written)[0]
    for joint, expected in (("wrist", "past its limit"), ("shoulder", "flips")):
        frames = sign.frames.copy()
        frames[3, get_joint_columns(Side.RIGHT.get_joint_index(joint))] = (0, 0, 2)
        assert expected in " ".join(plausibility.find_violations(replace(sign, frames=frames)))
    signs = [sign, lexicon.get_sign("Y"), replace(sign, gloss="Z")]
    assert plausibility.find_duplicate_signs(signs) == [("X", "Z")]


def test_asl_lex_handshapes_exist_in_notation():
    mapped_names = {name for names in asl_lex.HANDSHAPES.values() for name in names.split()}
    assert mapped_names <= load_notation([LEXICON_DIR]).handshapes.keys()


def test_matched_starter_signs_still_match(real_data):
    starter = Lexicon.from_directories([LEXICON_DIR])
    dataset = asl_citizen.AslCitizenDataset(real_data / "asl-citizen")
    table = asl_lex.read_asl_lex_table(real_data / "asl-lex" / "signdata-11-5-20.csv")
    assert {coding.row["Handshape.2.0"] for coding in table.values()} <= asl_lex.HANDSHAPES.keys()
    matched = [entry for entry in starter.entries.values() if entry.status == "matched"]
    assert len(matched) >= 100
    results = [
        check_sign(entry, starter.get_sign(entry.gloss), dataset, table) for entry in matched
    ]
    assert not [result.entry.gloss for result in results if result.verdict != "matched"]
