"""Sign recognition features: each hand's position, orientation and shape, relative to the chest.

Shoulder and elbow rotations are omitted, since they vary between trackers and signers for the same
hand pose. The left hand is reflected into a right hand, so swapping the two mirrors the features.
"""

import numpy as np
from numpy.typing import NDArray

from signavox.motion.frame import Frames, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.skeleton import FINGERS, JOINT_INDEX, Side

# [T, 2, HAND_VECTOR_COUNT, 3], the right hand first.
type HandFeatures = NDArray[np.float32]

POSITION_INDEX = 0  # the middle finger's knuckle
ORIENTATION_VECTORS = slice(1, 3)  # the hand's local X and Y axes
# Fingertips, then middle joints, in the order of FINGERS: from that knuckle, in the hand's axes.
FINGERTIP_VECTORS, HANDSHAPE_VECTORS = slice(3, 8), slice(3, 13)
HAND_VECTOR_COUNT = 13
X_REFLECTION = np.array([-1, 1, 1], np.float32)

_SPINE_COLUMNS = np.concatenate([np.r_[get_joint_columns(JOINT_INDEX[f"spine{n}"])] for n in "123"])


def extract_hand_features(frames: Frames) -> HandFeatures:
    upright_frames = frames.copy()
    upright_frames[:, _SPINE_COLUMNS] = 0
    pose = compute_forward_kinematics(upright_frames)
    fingertips = pose.fingertips
    features = np.empty((len(frames), 2, HAND_VECTOR_COUNT, 3), np.float32)
    for index, side in enumerate((Side.RIGHT, Side.LEFT)):
        knuckle = pose.positions[:, side.get_joint_index("middle1"), None]
        axes = pose.orientations[:, side.get_joint_index("wrist")]
        joints = pose.positions[:, [side.get_joint_index(f"{finger}2") for finger in FINGERS]]
        offsets = np.concatenate([fingertips[:, 5 * side : 5 * side + 5], joints], axis=1) - knuckle
        features[:, index] = np.concatenate([knuckle, axes.mT[:, :2], offsets @ axes], axis=1)
    features[:, 1] *= X_REFLECTION
    # In the rest pose the left fingers point along +X, and the right along -X.
    features[:, 1, ORIENTATION_VECTORS.start] *= -1
    return features
