import numpy as np
import pytest

from signavox.motion.interpolation import concatenate_with_transitions, stretch_frames
from signavox.motion.rest import rest_frame

REST_FRAMES, TRANSITION_FRAMES = 12, 10


@pytest.fixture(scope="session")
def clip_factory(translator):
    """A factory of slow rest-to-rest clips of starter signs, returning frames and stroke span."""

    def build_clip(gloss, length=20):
        rest = np.tile(rest_frame(), (REST_FRAMES, 1))
        sign = stretch_frames(translator.lexicon.get_sign(gloss).frames, length)
        frames, starts = concatenate_with_transitions([rest, sign, rest], [TRANSITION_FRAMES] * 2)
        return frames, slice(int(starts[1]), int(starts[1]) + length)

    return build_clip
