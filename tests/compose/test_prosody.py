"""Blinks, gaze, torso shifts, nods and mouth shapes in composed signing."""

import numpy as np
import pytest

from signavox.compose.composer import ComposeOptions
from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.mouth_shapes import MOUTH_SHAPES
from signavox.motion.head import HEAD_COLUMNS
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import JOINT_INDEX
from signavox.recognition.nonmanuals import detect_headshake
from signavox.translate import Utterance
from signavox_starter import LEXICON_DIR

STATEMENTS = "MOTHER LIKE COFFEE. FATHER WANT MILK TOMORROW MORNING SCHOOL BOOK WORK"


@pytest.fixture
def compose_clip(translator):
    return lambda glosses, **options: translator.synthesize_clip(
        Utterance(glosses=glosses), ComposeOptions(**options)
    )[0]


def compute_yaws(clip, joint):
    orientations = compute_forward_kinematics(clip.frames).orientations[:, JOINT_INDEX[joint]]
    return np.arctan2(orientations[:, 0, 2], orientations[:, 2, 2])


def get_stroke_weights(clip, shape, sign_index=0):
    span = clip.signs[sign_index]
    return clip.face.get(shape, np.zeros(len(clip.frames)))[span.start : span.end]


def test_blinks_occur_at_sentence_ends_and_between_signs(compose_clip):
    clip = compose_clip(STATEMENTS)
    closed_frames = np.flatnonzero(clip.face["eyeBlinkLeft"] == 1)
    assert clip.signs[2].end <= closed_frames[0] < clip.signs[3].start
    assert np.diff(closed_frames).max() < 5 * clip.fps < closed_frames[-1] - closed_frames[0]
    assert not any(s.start < frame < s.end for s in clip.signs for frame in closed_frames)
    assert clip.face["eyeBlinkLeft"][[0, -1]].tolist() == [0, 0]


def test_question_keeps_eye_contact_until_its_end(compose_clip):
    clip = compose_clip("yes_no[IX-3p WANT MILK TOMORROW MORNING SCHOOL BOOK WORK]")
    assert np.flatnonzero(clip.face["eyeBlinkLeft"])[0] >= clip.signs[-1].end
    assert not any(name.startswith("eyeLook") for name in clip.face)


@pytest.mark.parametrize("dominant_hand", ["right", "left"])
@pytest.mark.parametrize(
    ("gloss", "side", "sign"), [("IX-3p:left", "Left", 1), ("HELP:1p>right", "Right", -1)]
)
def test_eyes_and_torso_turn_toward_the_locus(compose_clip, gloss, side, sign, dominant_hand):
    clip = compose_clip(gloss, dominant_hand=dominant_hand)
    assert get_stroke_weights(clip, f"eyeLookOut{side}").min() > 0.5
    assert sign * compute_yaws(clip, "spine3")[clip.signs[0].end] > 0.06


@pytest.mark.parametrize("speed", [1, 1.5, 2])
def test_alternating_loci_do_not_resemble_a_headshake(compose_clip, speed):
    clip = compose_clip("IX-3p:left IX-3p:right " * 5, speed=speed)
    assert not detect_headshake(compute_yaws(clip, "head")).any()
    assert not any(name.startswith("brow") for name in clip.face)


def test_only_an_affirmative_statement_ends_in_a_nod(compose_clip):
    def measure_nod(glosses):
        clips = (compose_clip(glosses, posture=posture) for posture in (True, False))
        return np.subtract(*(clip.frames[:, HEAD_COLUMNS.start] for clip in clips)).max()

    assert measure_nod("IX-1p WANT BOOK") > 0.05
    assert measure_nod("topic[BOOK] IX-1p WANT MOTHER") > 0.05
    for glosses in ("yes_no[WANT BOOK]", "wh[BOOK WHERE]", "negation[WANT] BOOK", "NEVER WORK"):
        assert measure_nod(glosses) == 0


@pytest.mark.parametrize(("gloss", "joint"), [("MOTHER", "head"), ("POSS-1p", "spine3")])
def test_contact_is_kept_while_the_torso_moves(compose_clip, gloss, joint):
    def compute_local_fingertips(clip):
        pose = compute_forward_kinematics(clip.frames[clip.signs[1].start : clip.signs[1].end + 6])
        offsets = pose.fingertips - pose.positions[:, JOINT_INDEX[joint], None]
        return offsets @ pose.orientations[:, JOINT_INDEX[joint]]

    moving, rigid = (compose_clip(f"IX-3p:left {gloss}", posture=p) for p in (True, False))
    assert np.abs(compute_yaws(moving, "spine3")[moving.signs[1].start]) > 0.02
    np.testing.assert_allclose(*map(compute_local_fingertips, (moving, rigid)), atol=0.002)


def test_seed_determines_the_posture_and_the_blinks(compose_clip):
    first, repeated, reseeded = (compose_clip(STATEMENTS * 2, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.frames, repeated.frames)
    np.testing.assert_array_equal(first.face["eyeBlinkLeft"], repeated.face["eyeBlinkLeft"])
    assert np.abs(first.frames - reseeded.frames).max() > 0.01
    assert (first.face["eyeBlinkLeft"] != reseeded.face["eyeBlinkLeft"]).any()


def test_mouth_morpheme_opens_during_its_stroke_and_keeps_the_brows(compose_clip):
    clip = compose_clip("yes_no[SUCCEED]")
    jaw, lips = (get_stroke_weights(clip, name) for name in ("jawOpen", "mouthPressLeft"))
    assert jaw[1] < 0.05 < 0.5 < lips[1]
    assert lips[-1] < 0.05 < 0.3 < jaw[-1]
    assert get_stroke_weights(clip, "browInnerUp").min() > 0.8


def test_mouth_shapes_are_not_markers_and_name_starter_signs(translator):
    names = {n for shape in MOUTH_SHAPES.values() for n in (*shape.weights, *(shape.onset or ()))}
    assert not [name for name in names if name.startswith(("brow", "mouthFrown"))]
    assert translator.lexicon.notation.mouth_shapes.keys() <= translator.lexicon.entries.keys()


def test_later_directory_corrects_a_mouth_shape(translator, tmp_path):
    path = tmp_path / "mouths.signs"
    path.write_text("format 1\nmouth none\n  BIG\nmouth puff\n  book")
    lexicon = Lexicon.from_directories([LEXICON_DIR, tmp_path])
    assert translator.lexicon.get_sign("BIG").face != lexicon.get_sign("BIG").face == {}
    assert "cheekPuff" in lexicon.get_sign("BOOK").face
    path.write_text("format 1\nmouth paah\n  BIG")
    with pytest.raises(SignavoxError, match=r"mouths.signs:2: .* Did you mean 'pah'"):
        Lexicon.from_directories([LEXICON_DIR, tmp_path])
