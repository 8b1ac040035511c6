import itertools

import numpy as np
import pytest

from signavox.compose.composer import ComposeOptions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.translate import Utterance
from signavox_training.lexicon_check.plausibility import find_violations

LOCI = ("1p", "2p", "left", "right")


def track_fingertip(translator, gloss, hand="right"):
    """Return the dominant index fingertip's start and end positions, and its final direction."""
    options = ComposeOptions(dominant_hand=hand)
    clip, warnings = translator.synthesize_clip(Utterance(glosses=gloss), options)
    assert (warnings, clip.signs[0].gloss) == ([], gloss)
    pose = compute_forward_kinematics(clip.frames[[clip.signs[0].start, clip.signs[0].end - 1]])
    tip, knuckle = (5, 40) if hand == "right" else (0, 25)
    start, end = pose.fingertips[:, tip]
    return start, end, end - pose.positions[1, knuckle]


@pytest.mark.parametrize("hand", ["right", "left"])
@pytest.mark.parametrize("sign", ["IX-3p", "IX-loc"])
def test_pointing_sign_targets_locus_with_either_hand(translator, sign, hand):
    for locus, x_sign in (("left", 1), ("right", -1)):
        _, end, direction = track_fingertip(translator, f"{sign}:{locus}", hand)
        assert x_sign * end[0] > 0.1
        assert x_sign * direction[0] > 0.02


@pytest.mark.parametrize("verb", ["HELP", "ASK", "GIVE"])
def test_verb_moves_from_subject_to_object(translator, verb):
    def measure_displacement(loci):
        start, end, _ = track_fingertip(translator, f"{verb}:{loci}")
        return end - start

    assert measure_displacement("1p>2p")[2] > 0.1
    assert measure_displacement("2p>1p")[2] < -0.1
    assert measure_displacement("right>left")[0] > 0.25
    assert measure_displacement("left>right")[0] < -0.25
    np.testing.assert_array_equal(measure_displacement("left"), measure_displacement("1p>left"))


def test_tell_me_moves_from_chin_to_chest(translator):
    start, end, _ = track_fingertip(translator, "TELL:2p>1p")
    assert start[1] > 0.14 > 0.06 > end[1]
    assert end[2] < 0.16


@pytest.mark.parametrize("gloss", ["MOTHER:left", "IX-3p:i", "IX-3p:left>right", "HELP:3p>right"])
def test_unsupported_locus_gives_warning(translator, gloss):
    clip, warnings = translator.synthesize_clip(Utterance(glosses=gloss))
    assert clip.signs[0].source == "lexicon"
    assert gloss in warnings[0]


def test_every_inflection_is_physically_plausible(translator):
    lexicon, inflection_count = translator.lexicon, 0
    glosses = [gloss for gloss, entry in lexicon.entries.items() if entry.written.aim]
    for gloss, loci in itertools.product(glosses, [*zip(LOCI), *itertools.permutations(LOCI, 2)]):
        if sign := lexicon.get_inflected_sign(gloss, loci):
            assert not find_violations(sign, None), (gloss, loci)
            inflection_count += 1
    assert inflection_count > 50


@pytest.mark.parametrize("hand", ["right", "left"])
def test_compass_sign_preserves_direction_with_either_hand(translator, hand):
    for gloss, x_sign in (("LEFT", 1), ("RIGHT-DIRECTION", -1)):
        start, end, _ = track_fingertip(translator, gloss, hand)
        assert x_sign * (end - start)[0] > 0.1
