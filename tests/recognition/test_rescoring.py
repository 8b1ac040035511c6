"""The second pass, given emissions that the tests choose."""

import numpy as np
import pytest

from signavox.models.recognizer.config import FLUSH_FRAMES
from signavox.models.recognizer.keypoints import project_keypoints
from signavox.recognition.emissions import Emission, normalize_vector
from signavox.recognition.rescoring import SignRescorer
from support import compose_frames


@pytest.fixture
def encode_glosses(recognizer, translator):
    def encode_glosses(glosses, empty_frame_count=FLUSH_FRAMES):
        keypoints = project_keypoints(compose_frames(translator, glosses))
        keypoints = np.pad(keypoints, ((0, empty_frame_count), (0, 0), (0, 0)))
        steps = recognizer.encoders.create_stream().push_keypoints(keypoints)
        finder = recognizer.create_emission_finder()
        return keypoints, steps, finder.push_steps(steps) + finder.close_segment()

    return encode_glosses


def rescore_emissions(recognizer, keypoints, steps, emissions):
    rescorer = SignRescorer(recognizer)
    labels = rescorer.push_steps(keypoints, steps, emissions) + rescorer.flush_labels()
    return [label.gloss for label in labels]


def test_an_ambiguous_emission_is_resolved_by_the_frames(recognizer, encode_glosses):
    encodings = {gloss: encode_glosses(gloss) for gloss in ("SCHOOL", "YELLOW")}
    mixture = normalize_vector(sum(emissions[0].embedding for *_, emissions in encodings.values()))
    for gloss, (keypoints, steps, (emission,)) in encodings.items():
        ambiguous = Emission(mixture, mixture, 0.85, emission.step_index)
        assert rescore_emissions(recognizer, keypoints, steps, [ambiguous]) == [gloss]


def test_a_spurious_emission_joins_its_sign_and_two_signs_stay_apart(recognizer, encode_glosses):
    keypoints, steps, (first, second) = encode_glosses("SCHOOL YELLOW")
    noise = normalize_vector(np.random.default_rng(0).normal(size=len(first.embedding)))
    spurious = Emission(noise, noise, 0.3, first.step_index - 3)
    glosses = rescore_emissions(recognizer, keypoints, steps, [spurious, first, second])
    assert glosses == ["SCHOOL", "YELLOW"]


def test_a_label_becomes_final_after_a_long_rest(recognizer, encode_glosses):
    final_labels = [
        SignRescorer(recognizer).push_steps(*encode_glosses("SCHOOL", frame_count))
        for frame_count in (FLUSH_FRAMES, 100)
    ]
    assert [[label.gloss for label in labels] for labels in final_labels] == [[], ["SCHOOL"]]
