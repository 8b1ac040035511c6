import numpy as np
import pytest

from signavox.compose.composer import ComposeOptions
from signavox.errors import LimitError, SignavoxError
from signavox.motion.frame import get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import JOINT_INDEX
from signavox.translate import Utterance


@pytest.fixture
def synthesize_clip(translator):
    return lambda glosses, **options: translator.synthesize_clip(
        Utterance(glosses=glosses), ComposeOptions(**options)
    )


def test_signs_are_complete_and_ordered_between_rest_poses(translator, synthesize_clip):
    clip, warnings = synthesize_clip("hello 25 fs-BOB MOTHER", posture=False)
    assert [(s.gloss, s.source) for s in clip.signs] == [
        ("HELLO", "lexicon"),
        ("25", "number"),
        ("fs-BOB", "fingerspelled"),
        ("MOTHER", "lexicon"),
    ]
    assert warnings == []
    last_span = clip.signs[-1]
    stroke = translator.lexicon.get_sign("MOTHER").frames
    np.testing.assert_array_equal(clip.frames[last_span.start : last_span.end], stroke)
    np.testing.assert_array_equal(clip.frames[[0, -1]], [rest_frame()] * 2)


@pytest.mark.parametrize(
    ("gloss", "source", "warning"),
    [
        ("ZYZZYVA", "fingerspelled", "fingerspelled"),
        ("HELLO_9", "lexicon", "HELLO is shown"),
        ("fs-AT&T", "fingerspelled", "is omitted"),
        ("-5", "fingerspelled", "is omitted"),
    ],
)
def test_gloss_fallbacks_produce_warnings(synthesize_clip, gloss, source, warning):
    clip, warnings = synthesize_clip(gloss)
    assert [(s.gloss, s.source) for s in clip.signs] == [(gloss, source)]
    assert warning in warnings[-1]


def test_repeated_static_sign_is_separated_by_movement(synthesize_clip):
    clip, _ = synthesize_clip("5 5")
    fingertips = compute_forward_kinematics(
        clip.frames[clip.signs[0].end - 1 : clip.signs[1].start]
    ).fingertips
    assert np.linalg.norm(fingertips - fingertips[0], axis=-1).max() > 0.03


def test_markers_move_the_brows_and_the_head(synthesize_clip):
    def get_face_weight(glosses, shape):
        clip, _ = synthesize_clip(glosses)
        return clip.face.get(shape, np.zeros(len(clip.frames)))[clip.signs[0].end - 2]

    assert (
        get_face_weight("yes_no[COFFEE]", "browInnerUp")
        > 0.8
        > 0.01
        > get_face_weight("COFFEE", "browInnerUp")
    )
    assert get_face_weight("wh[COFFEE]", "browDownLeft") > 0.8
    assert get_face_weight("yes_no[WHAT]", "browDownLeft") == 0
    yaw_column = get_joint_columns(JOINT_INDEX["head"]).start + 1
    assert np.ptp(synthesize_clip("negation[COFFEE]")[0].frames[:, yaw_column]) > 0.15
    assert np.ptp(synthesize_clip("COFFEE")[0].frames[:, yaw_column]) == 0


def test_speed_fps_and_dominant_hand_options(synthesize_clip):
    baseline = synthesize_clip("MOTHER")[0]
    assert synthesize_clip("MOTHER", speed=2)[0].duration_seconds == pytest.approx(
        baseline.duration_seconds / 2, abs=0.05
    )
    assert synthesize_clip("MOTHER", fps=60)[0].duration_seconds == pytest.approx(
        baseline.duration_seconds, abs=0.02
    )
    left = compute_forward_kinematics(
        synthesize_clip("MOTHER", dominant_hand="left")[0].frames[baseline.signs[0].start]
    )
    assert left.positions[20, 1] > 0 > left.positions[21, 1]


def test_sign_shorter_than_the_frame_interval_produces_a_warning(synthesize_clip):
    assert "fs-ALEXANDER is too short" in synthesize_clip("fs-ALEXANDER", fps=2)[1][0]


def test_text_and_its_glossed_sentences_give_the_same_clip(translator):
    text = "If you are tired, don't go. Where is Bob?"
    from_text = translator.synthesize_clip(Utterance(text=text))[0]
    sentences = translator.gloss_text(text).sentences
    from_sentences = translator.synthesize_clip(Utterance(sentences=sentences))[0]
    np.testing.assert_array_equal(from_text.frames, from_sentences.frames)
    assert from_text.face.keys() == from_sentences.face.keys() != set()


@pytest.mark.parametrize(
    ("glosses", "options", "limit"),
    [
        ("YES " * 501, {}, "max_glosses"),
        ("fs-" + "A" * 65, {}, "max_spelled_letters"),
        (f"fs-{'AB' * 32} " * 500, {}, "max_output_seconds"),
        ("YES", {"speed": 4.1}, "max_speed"),
        ("YES", {"speed": float("nan")}, "min_speed"),
        ("YES", {"fps": 0}, "min_fps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_limit_error_names_the_limit(synthesize_clip, glosses, options, limit):
    with pytest.raises(LimitError, match=limit):
        synthesize_clip(glosses, **options)


@pytest.mark.parametrize("glosses", ["", " . ", "HELLO 你好"])
def test_unsignable_glosses_are_rejected(synthesize_clip, glosses):
    with pytest.raises(SignavoxError) as error_info:
        synthesize_clip(glosses)
    assert error_info.value.code == "unsignable"
