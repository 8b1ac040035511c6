"""The rest pose before and after signing: arms lowered, hands relaxed."""

from functools import cache

import numpy as np

from signavox.motion.arm_ik import compute_hand_orientation, solve_arm_ik
from signavox.motion.frame import FRAME_SIZE, Frames, add_mean_hand_pose
from signavox.motion.skeleton import Side


@cache
def rest_frame() -> Frames:
    """Return the rest pose as one read-only frame [206]."""
    frames = add_mean_hand_pose(np.zeros((1, FRAME_SIZE), np.float32))
    for side in Side:
        sign = side.outward_sign
        directions = np.array([[-0.1 * sign, -1, 0.5], [-sign, 0, -0.4]])
        orientation = compute_hand_orientation(side, *directions)[None]
        target = np.array([[0.215 * sign, -0.42, 0.12]])
        solve_arm_ik(side, target, orientation).write_to_frames(frames)
    frames.flags.writeable = False
    return np.asarray(frames[0])
