"""The recognition evaluation: its commands, its scoring rules and its synthesized inputs."""

import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.client import Client
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.skeleton import Side
from signavox_training.cli import app
from signavox_training.evaluate.recognition import cameras, geometry, joining, non_signs, spelling
from signavox_training.evaluate.recognition.clips import LandmarkClip, load_sign_clips
from signavox_training.evaluate.recognition.sentences import (
    compute_sentence_metrics,
    count_word_errors,
)
from signavox_training.evaluate.recognition.signs import SignEvaluator
from signavox_training.evaluate.recognition.strokes import find_stroke
from signavox_training.evaluate.recognition.turn_detection import compute_turn_metrics
from support import compose_frames


@pytest.fixture
def client(server):
    with Client(server) as client:
        yield client


@pytest.fixture(scope="module")
def make_clip(translator):
    def compose_clip(glosses, label=None, signer=None):
        landmarks = project(compose_frames(translator, glosses), Camera())
        return LandmarkClip(landmarks, 25, Camera().aspect, label or glosses, signer)

    return compose_clip


@pytest.fixture
def index_path(translator, tmp_path):
    for gloss in ("HELLO", "ELEPHANT"):
        np.save(tmp_path / f"{gloss}.npy", compose_frames(translator, gloss))
    rows = [
        "HELLO.npy,hello,25,ann",
        "ELEPHANT.npy,thank you,25,ann",
        "ELEPHANT.npy,elephant2,25,bob",
        "ELEPHANT.npy,zyx,25,bob",
    ]
    (tmp_path / "index.csv").write_text("\n".join(["file,gloss,fps,signer", *rows]))
    return tmp_path / "index.csv"


def get_hands(clip):
    return layout.split_landmarks(clip.landmarks)[1]


def test_mislabeled_clip_counts_as_error(index_path):
    result = CliRunner().invoke(app, ["evaluate", "signers", str(index_path)])
    metrics = dict(line.split(": ") for line in result.stdout.splitlines())
    assert metrics["recognized exactly (3)"] == "66.7%"
    assert metrics["recognized exactly, signer ann (2)"] == "50.0%"
    assert metrics["recognized exactly, signer bob (1)"] == "100.0%"
    assert metrics["one-sign prompts answered correctly (2)"] == "50.0%"
    assert metrics["other signs get the fallback (1)"] == "100.0%"
    assert metrics["sign error rate, 4 signs per turn (1)"] == "50.0%"


def test_variant_rule_covers_the_label_and_the_lexicon(index_path, translator):
    assert "GO_2" in translator.lexicon
    index_path.write_text(index_path.read_text() + "\nHELLO.npy,go,25,ann")

    def list_labels(**options):
        return [clip.label for clip in load_sign_clips(index_path, translator.lexicon, **options)]

    assert list_labels() == ["HELLO", "THANK-YOU", "ELEPHANT", "GO"]
    assert list_labels(skip_variants=True) == ["HELLO", "THANK-YOU"]
    assert len(subset := list_labels(max_clips=3)) == 3
    assert list_labels(max_clips=3) == subset


def test_extra_sign_fails_a_clip_and_is_a_word_error(client, make_clip, translator):
    clip = make_clip("HELLO ELEPHANT", label="HELLO")
    metrics = SignEvaluator(client, [clip]).compute_accuracy()
    assert metrics["recognized exactly (1)"] == 0
    assert metrics["recognized among other signs (1)"] == 1
    sentence = make_clip("HELLO ELEPHANT", label="Hi, elephants!")
    assert compute_sentence_metrics(client, [sentence], translator.lexicon) == {
        "word error rate (1 sentences, 2 words)": 0,
        "strict word error rate (1 sentences, 2 words)": 0.5,
    }


def test_clip_with_a_long_rest_counts_as_two_turns(client, make_clip):
    clip = non_signs.append_rest(make_clip("BOOK"), np.random.default_rng(0))
    doubled_clip = LandmarkClip(np.tile(clip.landmarks, (2, 1)), clip.fps, 1, "BOOK")
    metrics = compute_turn_metrics(client, [make_clip("BOOK"), doubled_clip])
    assert metrics["exactly one turn, one sign (2)"] == 0.5


@pytest.mark.parametrize(
    ("reference", "glosses", "error_count", "strict_error_count"),
    [
        ("MY LEVELS, CHECK YOU?", "POSS-1p LEVEL CHECK IX-2p:left", 0, 0),
        ("HOW MUCH CPAP", "HOW-MUCH fs-CPAP", 0, 0),
        ("FOLLOW-UP", "FOLLOW UP", 0, 0),
        ("MEDICATION NEED I", "MEDICINE NEED_2 IX-1p", 0, 1),
        ("VITAMIN I", "VITAMIN fs-I", 1, 1),
        ("PAIN HAVE YOU", "HAVE", 2, 2),
        ("PAIN", "PAIN PAIN HAVE", 2, 2),
        ("PAIN HAVE", "", 2, 2),
    ],
)
def test_word_errors_are_counted(reference, glosses, error_count, strict_error_count):
    english_by_gloss = {"MEDICINE": ["medication"]}
    assert count_word_errors(reference, glosses.split(), english_by_gloss) == error_count
    assert count_word_errors(reference, glosses.split(), {}) == strict_error_count


def test_spelling_cases_are_distinct_and_scored_exactly():
    assert len({case.glosses for case in spelling.make_spelling_cases()}) == 200
    for expected, actual in [("4:00", "TIME 4"), ("$25", "25 DOLLAR"), ("YEAR-2005", "2005")]:
        assert spelling.is_exact_spelling(expected, actual)
    for expected, actual in [("9 1 1", "911"), ("fs-EMMA", "fs-EMA"), ("3:30", "TIME 330")]:
        assert not spelling.is_exact_spelling(expected, actual)


def test_camera_conditions_transform_only_detected_points(make_clip):
    clip = make_clip("BOOK")
    get_hands(clip)[:3] = 0
    for transform_clip in cameras.CAMERA_CONDITIONS.values():
        assert not layout.hands_seen(transform_clip(clip).landmarks)[:3].any()
    sideways = cameras.rotate_camera(clip, 90)
    assert sideways.aspect == pytest.approx(3 / 4)
    restored = cameras.rotate_camera(sideways, -90)
    np.testing.assert_allclose(restored.landmarks, clip.landmarks, atol=1e-5)
    flipped, mirrored = cameras.flip_x_coordinates(clip), geometry.mirror_clip(clip)
    np.testing.assert_allclose(get_hands(flipped), get_hands(mirrored)[:, ::-1], atol=1e-5)
    close = cameras.move_camera_close(clip)
    assert geometry.locate_body(close)[1] > 2 * geometry.locate_body(clip)[1]


def test_portrait_crop_drops_a_hand_that_leaves_it(make_clip):
    clip = make_clip("BOOK")
    get_hands(clip)[:, Side.LEFT, :, :2] = 0.9
    assert not layout.hands_seen(cameras.crop_to_portrait(clip).landmarks)[:, Side.LEFT].any()


@pytest.mark.parametrize("side", Side)
def test_only_the_non_dominant_hand_is_replaced(make_clip, side):
    one_handed, two_handed = make_clip("HELLO"), make_clip("WRITE")
    if side == Side.LEFT:
        one_handed, two_handed = map(geometry.mirror_clip, (one_handed, two_handed))
    assert find_stroke(one_handed).is_one_handed
    assert find_stroke(two_handed).is_two_handed
    is_detected = layout.hands_seen(cameras.remove_non_dominant_hand(two_handed).landmarks)
    assert is_detected[:, side].any()
    assert not is_detected[:, 1 - side].any()
    idle = non_signs.add_idle_hand(one_handed, -0.5, np.random.default_rng(0))
    wrist_ranges = np.ptp(get_hands(idle)[:, :, 0, 1], axis=0) / geometry.SHOULDER_WIDTH
    assert 0 < wrist_ranges[1 - side] < 0.1 < wrist_ranges[side]


def test_joined_turn_has_one_signer_and_no_rest(make_clip):
    clips = [make_clip(gloss, signer=signer) for gloss in ("HELLO", "MOTHER") for signer in "ab"]
    turns = joining.group_into_turns(clips, 4)
    assert sorted("".join(clip.signer for clip in turn) for turn in turns) == ["aa", "bb"]
    joined = joining.join_clips(turns[0])
    stroke = find_stroke(joined)
    wrist_y = get_hands(joined)[stroke.start : stroke.end, Side.RIGHT, 0, 1]
    assert 0 < wrist_y.min() < wrist_y.max() < 0.65 < joining.REST_Y
    interrupted = joining.join_clips(turns[0], dropout_seconds=1)
    assert (~interrupted.landmarks.any(axis=1)).sum() == joining.JOINED_FPS
