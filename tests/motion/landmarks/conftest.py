import numpy as np
import pytest

from signavox.lexicon.lexicon import Lexicon
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.rest import rest_frame
from signavox_starter import LEXICON_DIR


@pytest.fixture(scope="session")
def starter():
    return Lexicon.from_directories([LEXICON_DIR])


@pytest.fixture(scope="session")
def make_static_frames(starter):
    """A function that repeats the last key frame of a starter sign."""

    def repeat_key_frame(gloss, frame_count=12):
        sign = starter.get_sign(gloss)
        return np.tile(sign.frames[sign.key_frames[-1]], (frame_count, 1))

    return repeat_key_frame


@pytest.fixture(scope="session")
def sentence_frames(starter):
    rest_frames = np.tile(rest_frame(), (5, 1))
    signs = [starter.get_sign(gloss).frames for gloss in ("MOTHER", "LIKE", "BOOK")]
    return concatenate_with_transitions([rest_frames, *signs, rest_frames], [8, 5, 5, 8])[0]
