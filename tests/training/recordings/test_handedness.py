import numpy as np

from signavox.formats.recording import MotionRecording
from signavox.motion.clip import Clip
from signavox.motion.landmarks.project import Camera, project
from signavox_training.data.recordings.hand_motion import CERTAIN_LOG_ODDS
from signavox_training.data.recordings.handedness import (
    HandEvidence,
    classify_clips,
    measure_appearance,
)


def test_symmetric_signs_follow_one_handed_signs_from_the_same_camera(clip_factory):
    frames, rng, clips, expected = clip_factory("NAME")[0][::12], np.random.default_rng(0), [], []
    for signer in range(5):
        sign = 1 if signer == 2 else -1
        for log_odds in [sign * CERTAIN_LOG_ODDS] * 4 + [0.3, 0.0, -0.3]:
            x, y, z = rng.normal(0, 0.005, 3)
            camera = Camera(distance=1 + 0.2 * signer + z, center=(0.05 * signer + x, y))
            recording = MotionRecording(Clip(frames), project(frames, camera), camera.aspect)
            clips.append(HandEvidence(log_odds, "", measure_appearance(recording)))
            expected.append(signer == 2)
    assert classify_clips(clips) == expected
    assert classify_clips([clip._replace(appearance=[]) for clip in clips]) != expected


def test_neighbors_are_ignored_if_they_do_not_predict_the_hand():
    rng = np.random.default_rng(0)
    log_odds = [*rng.choice([CERTAIN_LOG_ODDS, -CERTAIN_LOG_ODDS], 300), *[1.0, -1.0] * 50]
    clips = [HandEvidence(value, "", rng.normal(size=3)) for value in log_odds]
    assert classify_clips(clips) == [value > 0 for value in log_odds]


def test_signer_label_overrides_appearance():
    clips = [HandEvidence(CERTAIN_LOG_ODDS, "a", [0])] * 9 + [HandEvidence(0, s, [0]) for s in "ab"]
    assert classify_clips([*clips, HandEvidence(0, "", [0])])[-3:] == [True, False, False]
