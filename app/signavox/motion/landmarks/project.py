"""Pinhole projection of SMPL-X frames to MediaPipe landmarks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from signavox.motion.hand_model import PALM_LANDMARK_INDICES, PALM_LANDMARKS, SIDE_REFLECTIONS
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.landmarks import layout, reference_body
from signavox.motion.landmarks.hand_fit import HAND_DEPTH_SCALE
from signavox.motion.landmarks.normalize import FOCAL_LENGTH
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import (
    DISTAL_JOINTS,
    FINGERS,
    JOINT_COUNT,
    JOINT_INDEX,
    REST_JOINTS,
    TIP_OFFSETS,
    Side,
)


def _get_hand_indices(side: Side) -> list[int]:
    """Return one hand's 21 indices into the 55 joints followed by the 10 fingertips."""
    indices = [side.get_joint_index("wrist")]
    for digit in layout.DIGITS:
        indices += [side.get_joint_index(digit + n) for n in "123"]
        indices.append(JOINT_COUNT + 5 * side + FINGERS.index(digit))
    return indices


_HAND_INDICES = [_get_hand_indices(side) for side in Side]
# The left-side pose landmark of each joint. The right side's is the next index.
_POSE_JOINTS = {"shoulder": 11, "elbow": 13, "wrist": 15, "hip": 23, "knee": 25, "ankle": 27}
_HEEL, _FOOT, _HEEL_OFFSET = 29, 31, (0, -0.05, -0.04)
# The hand landmark for each of the pose's coarse pinky, index and thumb landmarks.
_POSE_FINGERS = {17: 17, 19: 5, 21: 3}
_EYE_CORNERS = {1: (2, -0.014), 3: (2, 0.014), 4: (5, 0.014), 6: (5, -0.014)}
_HEAD, _HIPS = JOINT_INDEX["head"], slice(_POSE_JOINTS["hip"], _POSE_JOINTS["hip"] + 2)
_NEAR_PLANE = 0.05


@dataclass(frozen=True)
class Camera:
    """A level camera facing the signer. The default view spans the hips to a raised hand."""

    aspect: float = 4 / 3
    distance: float = 1.5  # meters from the shoulders
    center: tuple[float, float] = (0.0, 0.0)  # the X and Y at the image center
    focal_length: float = FOCAL_LENGTH  # in image widths


# Its view includes the hands in any pose.
WIDE_CAMERA = Camera(aspect=1.0, distance=1.8, center=(0.0, 0.12), focal_length=0.4)


def get_hand_joints(global_pose: GlobalPose) -> FloatArray:
    """Return the joints and fingertips [T, 2, 21, 3], in MediaPipe hand landmark order."""
    return gather_hand_joints(global_pose.positions, global_pose.fingertips)


def gather_hand_joints(joints: FloatArray, fingertips: FloatArray) -> FloatArray:
    """Gather hands [T, 2, 21, 3] from any body's `joints` [T, 55, 3] and `fingertips`."""
    return np.concatenate([joints, fingertips], axis=1)[:, _HAND_INDICES]


def _build_landmark_basis() -> FloatArray:
    """Return [75, 55 * 4]: each landmark's homogeneous offset from the joint that it moves with."""
    points = np.zeros((JOINT_COUNT + len(DISTAL_JOINTS), JOINT_COUNT, 4))
    points[range(len(points)), [*range(JOINT_COUNT), *DISTAL_JOINTS], 3] = 1
    points[range(JOINT_COUNT, len(points)), DISTAL_JOINTS, :3] = TIP_OFFSETS
    pose, hands = np.zeros((layout.POSE_LANDMARK_COUNT, JOINT_COUNT, 4)), points[_HAND_INDICES]
    for side in Side:
        wrist, palm_offsets = side.get_joint_index("wrist"), PALM_LANDMARKS * SIDE_REFLECTIONS[side]
        hands[side, PALM_LANDMARK_INDICES] = points[wrist]
        hands[side, PALM_LANDMARK_INDICES, wrist, :3] = palm_offsets
        for name, index in (_POSE_JOINTS | {"foot": _FOOT}).items():
            pose[index + side] = points[side.get_joint_index(name)]
        for index, hand_index in _POSE_FINGERS.items():
            pose[index + side] = hands[side, hand_index]
        pose[_HEEL + side] = pose[_POSE_JOINTS["ankle"] + side]
        # The root has no rotation, so this offset is in world space.
        pose[_HEEL + side, 0, :3] = _HEEL_OFFSET
    face = dict(zip(layout.FACE, reference_body.FACE_POINTS, strict=True))
    face |= {index: face[eye] + (x, 0, 0) for index, (eye, x) in _EYE_CORNERS.items()}
    for index, rest_point in face.items():
        pose[index, _HEAD] = *(rest_point - REST_JOINTS[_HEAD]), 1
    return np.concatenate([pose, *hands]).reshape(-1, 4 * JOINT_COUNT)


_LANDMARK_BASIS = csr_array(_build_landmark_basis())


def _compute_landmark_planes(global_pose: GlobalPose) -> FloatArray:
    """Return the world positions [75, 3, T] of the pose's landmarks, and then the hands'."""
    frame_count = len(global_pose.transforms)
    columns = global_pose.transforms.transpose(1, 3, 2, 0).reshape(4 * JOINT_COUNT, 3 * frame_count)
    return np.reshape(_LANDMARK_BASIS @ columns, (_LANDMARK_BASIS.shape[0], 3, frame_count))


def _split_planes(planes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return views of the pose [33, 3, T] and the hands [2, 21, 3, T]."""
    pose, hands = planes[: layout.POSE_LANDMARK_COUNT], planes[layout.POSE_LANDMARK_COUNT :]
    return pose, hands.reshape(2, layout.HAND_LANDMARK_COUNT, *planes.shape[1:])


def compute_landmark_positions(global_pose: GlobalPose) -> tuple[FloatArray, FloatArray]:
    """Return the world positions of the pose [T, 33, 3] and hand [T, 2, 21, 3] landmarks."""
    pose, hands = _split_planes(_compute_landmark_planes(global_pose))
    return np.moveaxis(pose, -1, 0), np.moveaxis(hands, -1, 0)


def project(frames: FloatArray, camera: Camera | None = None) -> NDArray[np.float32]:
    """Project `frames` [T, 206] to landmarks [T, 258]. A hand mostly out of view is zeroed."""
    camera = camera or Camera()
    planes = _compute_landmark_planes(compute_forward_kinematics(frames))
    # Time is the last axis, since NumPy broadcasts slowly over a short one.
    (x, y, z), (pose, hands) = planes.swapaxes(0, 1), _split_planes(planes)
    depths = np.maximum(camera.distance + reference_body.ORIGIN[2] - z, _NEAR_PLANE)
    scales = camera.focal_length / depths
    pose[:, 2] -= pose[_HIPS, 2].mean(axis=0)
    hands[:, :, 2] = (hands[:, :, 2] - hands[:, :1, 2]) * HAND_DEPTH_SCALE
    x[:] = 0.5 + (x - camera.center[0]) * scales
    y[:] = 0.5 - (y - camera.center[1]) * scales * camera.aspect
    z *= -scales
    is_in_image = (np.abs(x - 0.5) <= 0.5) & (np.abs(y - 0.5) <= 0.5)
    visibilities, is_hand_in_image = _split_planes(is_in_image[:, None])
    hands *= is_hand_in_image.mean(axis=1, keepdims=True) > 0.5
    pose = np.concatenate([pose, visibilities], axis=1)
    return layout.join_landmarks(np.moveaxis(pose, -1, 0), np.moveaxis(hands, -1, 0))
