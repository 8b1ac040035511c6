"""Finds the frames of a timeline that synthesis has already made free of collisions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from signavox.lexicon.recorded import RecordedSign
from signavox.lexicon.sign import Sign
from signavox.motion.frame import get_joint_columns
from signavox.motion.skeleton import JOINT_INDEX
from signavox.motion.timeline import Timeline

# From the shoulders on, a frame has only arms, face and fingers.
_ARM_COLUMNS = slice(get_joint_columns(JOINT_INDEX["left_shoulder"]).start, None)


def find_verified_frames(timeline: Timeline, signs: Sequence[Sign]) -> NDArray[np.bool_]:
    """Return a mask of the two rest frames, and of the unchanged frames of written `signs`."""
    is_verified = np.zeros(len(timeline.frames), bool)
    is_verified[0] = is_verified[-1] = True
    spans = zip(signs, timeline.starts.tolist(), timeline.hold_ends.tolist(), strict=True)
    for sign, start, hold_end in spans:
        if sign.source == "lexicon" and not isinstance(sign, RecordedSign):
            # BRAID interpolates some of a stroke's frames.
            poses = {pose.tobytes() for pose in sign.frames[:, _ARM_COLUMNS]}
            frames = timeline.frames[start:hold_end, _ARM_COLUMNS]
            is_verified[start:hold_end] = [pose.tobytes() in poses for pose in frames]
    return is_verified
