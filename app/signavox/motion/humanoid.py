"""Mapping from SMPL-X joints to VRM 1.0 humanoid bones."""

import numpy as np
from scipy.spatial.transform import Rotation

from signavox.motion import skeleton
from signavox.motion.frame import to_pose
from signavox.motion.rotations import FloatArray, to_matrix
from signavox.motion.skeleton import FINGERS, JOINT_COUNT, PARENTS, REST_JOINTS, Side

_PHALANGES = ("Proximal", "Intermediate", "Distal")
_FINGER_BONES = (
    *(finger + bone for finger in ("Index", "Middle", "Little", "Ring") for bone in _PHALANGES),
    *("Thumb" + bone for bone in ("Metacarpal", "Proximal", "Distal")),
)
VRM_BONES: tuple[str, ...] = (
    "hips", "leftUpperLeg", "rightUpperLeg", "spine", "leftLowerLeg", "rightLowerLeg", "chest",
    "leftFoot", "rightFoot", "upperChest", "leftToes", "rightToes", "neck",
    "leftShoulder", "rightShoulder", "head", "leftUpperArm", "rightUpperArm",
    "leftLowerArm", "rightLowerArm", "leftHand", "rightHand", "jaw", "leftEye", "rightEye",
    *(side + bone for side in ("left", "right") for bone in _FINGER_BONES),
)  # fmt: skip

# SMPL-X's origin is in the chest, and the soles are 1.302 m below it.
ORIGIN_HEIGHT = 1.302
HIPS_HEIGHT = ORIGIN_HEIGHT + float(REST_JOINTS[0, 1])


def _compute_t_pose() -> FloatArray:
    """Align SMPL-X's flexed arms and abducted fingers with the VRM T-pose directions."""
    bones = dict(zip(PARENTS, skeleton.REST_OFFSETS, strict=True))
    bones |= zip(skeleton.DISTAL_JOINTS, skeleton.TIP_OFFSETS, strict=True)
    orientations = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))
    for side in Side:
        for name in ("shoulder", "elbow", *(finger + n for finger in FINGERS for n in "123")):
            direction = [side.outward_sign, 0.0, 1.0 if name.startswith("thumb") else 0.0]
            joint = side.get_joint_index(name)
            orientations[joint] = Rotation.align_vectors([direction], [bones[joint]])[0].as_matrix()
    return orientations


# Global joint orientations [55, 3, 3] of SMPL-X in the VRM T-pose.
T_POSE = _compute_t_pose()
_PARENT_T_POSE = T_POSE[[0, *PARENTS[1:]]]
# The same pose, with each joint relative to its parent.
LOCAL_T_POSE = _PARENT_T_POSE.mT @ T_POSE


def to_humanoid(frames: FloatArray) -> FloatArray:
    """Convert `frames` [..., 206] to VRM normalized bone rotations [..., 55, 3, 3]."""
    return np.asarray(_PARENT_T_POSE @ to_matrix(to_pose(frames)) @ T_POSE.mT)
