import numpy as np

from signavox.motion.frame import get_joint_columns
from signavox.motion.hand_features import extract_hand_features
from signavox.motion.mirror import mirror_frames
from signavox.motion.skeleton import JOINT_INDEX
from support import compose_frames


def test_hand_features_swap_under_mirroring_and_ignore_torso_rotation(translator):
    frames = compose_frames(translator, "HELLO HELP fs-ANA")
    features = extract_hand_features(frames)
    np.testing.assert_allclose(
        extract_hand_features(mirror_frames(frames))[:, ::-1], features, atol=0.02
    )
    frames[:, get_joint_columns(JOINT_INDEX["spine2"])] = 0.3
    np.testing.assert_array_equal(extract_hand_features(frames), features)
