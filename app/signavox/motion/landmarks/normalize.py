"""Per-frame observations from landmarks, as structured arrays for gap filling and smoothing.

The image is scaled and translated to align the signer's shoulders with the reference body's.
Points are then in meters, in the reference body's X and Y.
"""

import numpy as np
from numpy.typing import NDArray

from signavox.motion.hand_model import SIDE_REFLECTIONS
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.hand_fit import fit_hands
from signavox.motion.landmarks.reference_body import FACE_POINTS, ORIGIN, SHOULDER_WIDTH
from signavox.motion.rotations import FloatArray

type ObservationRecords = NDArray[np.void]

HAND_DTYPE = np.dtype([
    ("points", float, (21, 2)),
    ("angles", float, (5, 5)),
    ("orientation", float, (3, 2)),  # the first two columns, for a right hand
    ("log_scale", float),  # the apparent size relative to the hand model
    ("elbow", float, 2),
    ("elbow_confidence", float),
    ("wrist", float, 2),  # from the pose landmarks, which remain when the hand is undetected
    ("wrist_confidence", float),
    ("presence", float),  # 1 if detected; after gap filling, the blend weight against the rest pose
])  # fmt: skip
OBSERVATION_DTYPE = np.dtype(
    [("hands", HAND_DTYPE, 2), ("face", float, (7, 2)), ("camera_distance", float)]
)

# In image widths: a webcam's field of view is about 60 degrees.
FOCAL_LENGTH = 0.9
_MIN_SHOULDER_WIDTH = 0.01
_MIN_HAND_EXTENT = 0.01
# Two detections whose mean landmark distance is below this are duplicates.
_DUPLICATE_DISTANCE = 0.015
# A hand is reassigned when it is closer to the opposite wrist by this margin.
_REASSIGNMENT_MARGIN = 0.12


def view_as_floats(records: ObservationRecords) -> FloatArray:
    """Return a float view [..., N] that shares memory with `records`."""
    return records[..., None].view(float)


def measure_shoulder_widths(values: FloatArray, aspect: float) -> FloatArray:
    """Return widths [T] as fractions of the image width, or NaN where no person is detected."""
    shoulders = layout.split_landmarks(values)[0][:, layout.SHOULDERS, :2].astype(float)
    widths = np.linalg.norm((shoulders[:, 0] - shoulders[:, 1]) / (1, aspect), axis=-1)
    is_valid = np.all(shoulders.any(axis=2), axis=1) & (widths > _MIN_SHOULDER_WIDTH)
    valid_widths: FloatArray = np.where(is_valid, widths, np.nan)
    return valid_widths


def normalize_landmarks(
    values: FloatArray, aspect: float, shoulder_width: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the pose [T, 33, 3] and hands [T, 2, 21, 3] in meters, for `shoulder_width` [T]."""
    pose, hands = layout.split_landmarks(values.astype(float))
    center = pose[:, layout.SHOULDERS, :3].mean(axis=1, keepdims=True)
    scale = (SHOULDER_WIDTH / shoulder_width)[:, None, None] * (1, -1 / aspect, -1)
    hands = (hands - center[:, None]) * scale[:, None] + ORIGIN
    return (pose[..., :3] - center) * scale + ORIGIN, hands


def extract_observations(
    values: FloatArray, aspect: float, shoulder_width: FloatArray
) -> ObservationRecords:
    has_person = np.isfinite(measure_shoulder_widths(values, aspect))[:, None]
    raw_pose = layout.split_landmarks(values)[0]
    has_joint = raw_pose[..., :2].any(axis=-1) & has_person
    # MediaPipe extrapolates joints outside the image, so confidence falls to zero at the border.
    border_weight = np.clip((0.55 - np.abs(raw_pose[..., :2] - 0.5).max(axis=-1)) / 0.08, 0, 1)
    confidence = has_joint * border_weight * np.clip((raw_pose[..., 3] - 0.3) / 0.4, 0, 1)
    pose, points = normalize_landmarks(values, aspect, shoulder_width)
    has_hand = layout.hands_seen(values) & has_person
    has_hand &= np.ptp(points[..., :2], axis=2).max(axis=-1) > _MIN_HAND_EXTENT
    wrists, has_wrist = pose[:, layout.WRISTS], has_joint[:, layout.WRISTS]
    points, has_hand = _correct_handedness(points, has_hand, wrists, has_wrist)

    records = np.zeros(len(values), OBSERVATION_DTYPE)
    has_face = np.asarray(has_joint[:, layout.FACE].all(axis=1))[:, None, None]
    records["face"] = np.where(has_face, pose[:, layout.FACE], FACE_POINTS)[..., :2]
    records["camera_distance"] = FOCAL_LENGTH * SHOULDER_WIDTH / shoulder_width
    hands = records["hands"]
    for name, joints in (("elbow", layout.ELBOWS), ("wrist", layout.WRISTS)):
        hands[name] = np.where(has_joint[:, joints, None], pose[:, joints, :2], np.nan)
        hands[f"{name}_confidence"] = confidence[:, joints]
    hands["elbow"] = np.nan_to_num(hands["elbow"])
    hands["presence"] = has_hand
    if has_hand.any():
        fitted = fit_hands((points * SIDE_REFLECTIONS[:, None])[has_hand])
        hands["points"][has_hand] = points[has_hand][..., :2]
        hands["angles"][has_hand] = fitted.angles
        hands["orientation"][has_hand] = fitted.orientations[..., :2]
        hands["log_scale"][has_hand] = np.log(fitted.apparent_scale)
    return records


def _correct_handedness(
    points: FloatArray, has_hand: NDArray[np.bool], wrists: FloatArray, has_wrist: NDArray[np.bool]
) -> tuple[FloatArray, NDArray[np.bool]]:
    """Swap or drop detections that are assigned to the wrong arm, or to both arms."""
    distance = np.linalg.norm((points[:, :, 0] - wrists)[..., :2], axis=-1)
    opposite_distance = np.linalg.norm((points[:, :, 0] - wrists[:, ::-1])[..., :2], axis=-1)
    is_misassigned = has_hand & has_wrist.all(axis=1, keepdims=True)
    is_misassigned &= distance > 2 * opposite_distance + _REASSIGNMENT_MARGIN
    separation = np.linalg.norm((points[:, 0] - points[:, 1])[..., :2], axis=-1).mean(axis=1)
    has_duplicate = (has_hand.all(axis=1) & (separation < _DUPLICATE_DISTANCE))[:, None]
    is_swapped = (is_misassigned == has_hand).all(axis=1, keepdims=True) & ~has_duplicate
    is_farther = distance.argmax(axis=1)[:, None] == np.arange(2)
    is_valid = has_hand & ~np.where(has_duplicate, is_farther, is_misassigned)
    points = np.where(is_swapped[..., None, None], points[:, ::-1], points)
    return points, np.where(is_swapped, has_hand[:, ::-1], is_valid)
