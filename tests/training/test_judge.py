import numpy as np
import pytest

from signavox.motion.interpolation import stretch_frames
from signavox.motion.rest import rest_frame
from signavox_training.evaluate.judge import VERSION, TemplateRecognizer
from support import compose_frames, make_random_frames


@pytest.fixture(scope="module")
def recognizer(translator):
    return TemplateRecognizer.from_lexicon(translator.lexicon)


@pytest.mark.parametrize("speed", [0.7, 1, 1.3])
def test_sentences_are_recognized_at_varied_speeds(recognizer, translator, speed):
    glosses = "POSS-1p MOTHER NOT LIKE 25 CAT"
    frames = compose_frames(translator, glosses)
    assert recognizer.read(stretch_frames(frames, round(len(frames) / speed))) == glosses.split()


def test_trimmed_and_untrimmed_signs_rank_first(recognizer, translator):
    for gloss in ("MOTHER", "FATHER", "SCHOOL", "25"):
        assert recognizer.rank(compose_frames(translator, gloss))[0][0] == gloss
    assert recognizer.rank(translator.lexicon.get_sign("WATER").frames)[0][0] == "WATER"


def test_rest_pose_and_arm_only_motion_are_not_recognized(recognizer, translator):
    assert recognizer.read(np.repeat(rest_frame()[None], 40, axis=0)) == []
    frames = compose_frames(translator, "WATER CAT").copy()
    frames[:, 116:] = 0
    assert recognizer.read(frames) != ["WATER", "CAT"]


def test_scores_are_pinned():
    templates = [(name, make_random_frames(seed, 8)) for seed, name in enumerate("ABC")]
    recognizer = TemplateRecognizer(templates)
    frames = np.concatenate([templates[2][1], templates[0][1][::2]])
    assert (VERSION, recognizer.read(frames)) == (1, ["C"])
    expected_costs = {"A": 1.3355, "B": 0.6665, "C": -5.5302}
    assert dict(recognizer.rank(frames)) == pytest.approx(expected_costs, abs=1e-3)
