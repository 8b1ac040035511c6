"""Checks of every starter sign, letter and number against the skeleton and the avatar mesh."""

import string

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from signavox.lexicon.notation import load_notation
from signavox.motion.frame import validate_frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import Side
from signavox.motion.surface import FINGER_RADIUS
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_check.plausibility import (
    find_duplicate_signs,
    find_violations,
    sample_finger_bones,
)

NOTATION = load_notation([LEXICON_DIR])


@pytest.fixture(scope="module")
def signs(starter):
    numbers = [*map(str, range(101)), "1000", "2000000", "305", "0.5"]
    all_signs = [*map(starter.get_sign, starter.entries), *map(starter.build_number_sign, numbers)]
    return {sign.gloss: sign for sign in all_signs}


def test_vocabulary_size_and_letter_entries(starter):
    entries_with_english = [entry for entry in starter.entries.values() if entry.english]
    assert len(entries_with_english) >= 150
    assert all(starter.entries[f"fs-{letter}"].english == () for letter in string.ascii_uppercase)


def test_signs_are_valid_and_of_conversational_length(starter, signs):
    for sign in signs.values():
        validate_frames(sign.frames)
    lengths = [len(signs[gloss].frames) for gloss in starter.entries]
    assert min(lengths) >= 5
    assert np.median(lengths) <= 16


def test_every_sign_is_physically_plausible(starter, signs):
    written = {gloss: entry.written for gloss, entry in starter.entries.items()}
    violations = {gloss: find_violations(sign, written.get(gloss)) for gloss, sign in signs.items()}
    assert not {gloss: messages for gloss, messages in violations.items() if messages}


@pytest.mark.parametrize(
    "name", [name for name, shape in NOTATION.handshapes.items() if isinstance(shape.thumb, str)]
)
def test_thumb_contacts_its_finger_on_both_hands(load_overlay, name):
    finger = NOTATION.handshapes[name].thumb.partition("-")[0]
    sign = load_overlay(f"X\n  both {name} up/out at front").get_sign("X")
    pose = compute_forward_kinematics(sign.frames[:1])
    for side in Side:
        thumb_tip = sample_finger_bones(pose, side, ["thumb"])[0, -1:]
        distance = cdist(thumb_tip, sample_finger_bones(pose, side, [finger])[0]).min()
        assert FINGER_RADIUS < distance < 2.3 * FINGER_RADIUS


def test_signs_have_no_duplicate_motion(starter, signs):
    # Letters share handshapes with digits, as they do in ASL.
    for glosses in (list(starter.entries), [gloss for gloss in signs if gloss[:3] != "fs-"]):
        assert not find_duplicate_signs([signs[gloss] for gloss in glosses])
