"""Conversion of other projects' MediaPipe Holistic arrays to the [T, 258] layout.

Arrays of one shape occur with their parts in several orders, so the order is found by geometry.
"""

from itertools import accumulate, permutations
from typing import NamedTuple

import numpy as np

from signavox.formats.recording import InvalidFileError
from signavox.motion.landmarks import layout
from signavox.motion.rotations import FloatArray

type _Parts = dict[int, FloatArray]  # points [T, n, channels], keyed by `_POSE` and so on


class _PartSizes(NamedTuple):
    face_point_count: int
    pose_channel_count: int  # x and y, then optionally z, visibility and presence
    channel_count: int  # of the hands and the face


_POSE, _LEFT_HAND, _RIGHT_HAND, _FACE = range(4)
_BODY_POINT_COUNT = layout.POSE_LANDMARK_COUNT + 2 * layout.HAND_LANDMARK_COUNT
# The face mesh is absent, complete, or complete with irises.
_FACE_POINT_COUNTS = (0, 468, 478)
_SIZES_BY_SHAPE: dict[tuple[int, ...], _PartSizes] = {
    (_BODY_POINT_COUNT + face_count, channel_count): _PartSizes(
        face_count, channel_count, channel_count
    )
    for face_count in _FACE_POINT_COUNTS
    for channel_count in (2, 3, 4, 5)
} | {
    (3 * (_BODY_POINT_COUNT + face_count) + (pose_count - 3) * layout.POSE_LANDMARK_COUNT,): (
        _PartSizes(face_count, pose_count, 3)
    )
    for face_count in _FACE_POINT_COUNTS
    for pose_count in (3, 4)
}
LANDMARK_SHAPES_HINT = (
    "MediaPipe landmarks are [frames, 225, 258, 1629, 1659, 1662 or 1692], "
    "or [frames, 75, 543 or 553, 2 to 5]"
)
_SAMPLE_COUNT = 64
# In shoulder widths: the error assumed without hands, and the maximum error of a person.
_NO_HAND_ERROR, _MAX_ERROR = 0.3, 0.7


def is_landmark_shape(shape: tuple[int, ...]) -> bool:
    return shape[1:] in _SIZES_BY_SHAPE


def convert_landmark_array(array: FloatArray) -> FloatArray:
    """Convert a non-empty `array` whose shape `is_landmark_shape` accepts to [T, 258]."""
    if array.shape[1:] == (layout.LANDMARK_SIZE,):
        return join_landmark_parts(*layout.split_landmarks(array))
    sizes, rows = _SIZES_BY_SHAPE[array.shape[1:]], array.reshape(len(array), -1)
    indices = np.flatnonzero((np.abs(rows) > 0).any(axis=1))
    samples = rows[indices[:: len(indices) // _SAMPLE_COUNT + 1]]
    parts = (_POSE, _LEFT_HAND, _RIGHT_HAND, _FACE)[: 4 if sizes.face_point_count else 3]
    with np.errstate(all="ignore"):
        errors = {
            order: _measure_anatomy_error(_split_parts(samples, sizes, order))
            for order in permutations(parts)
        }
    order = min(errors, key=errors.__getitem__)
    if len(samples) and errors[order] > _MAX_ERROR:
        raise InvalidFileError(
            f"The array {list(array.shape)} is not a person with its pose, hands and face in any "
            "order. All parts must have the same image coordinates, without separate normalization."
        )
    return _join_parts(_split_parts(rows, sizes, order))


def join_landmark_parts(pose: FloatArray, hands: FloatArray) -> FloatArray:
    """Join `pose` [T, 33, 2 to 5] and `hands` [T, 2, 21, 2 to 5], where NaN means undetected.

    A missing z is zero. The hands' visibility is ignored, because MediaPipe does not set it.
    """
    pose, hands = _resize_channels(pose, 4), _resize_channels(hands, 3)
    pose[np.isnan(pose[..., :2]).any(axis=-1)] = 0
    hands[np.isnan(hands[..., :2]).any(axis=(-2, -1))] = 0
    pose[np.isnan(pose)], hands[np.isnan(hands)] = 0, 0
    if not pose[..., 3].any():
        pose[..., 3] = pose[..., :2].any(axis=-1)
    return layout.join_landmarks(pose, hands)


def _resize_channels(points: FloatArray, channel_count: int) -> FloatArray:
    resized = np.zeros((*points.shape[:-1], channel_count), np.float32)
    resized[..., : points.shape[-1]] = points[..., :channel_count]
    return resized


def _split_parts(rows: FloatArray, sizes: _PartSizes, order: tuple[int, ...]) -> _Parts:
    """Split flat `rows` [T, N], whose parts are stored in `order`."""
    hand_shape = layout.HAND_LANDMARK_COUNT, sizes.channel_count
    pose_shape = layout.POSE_LANDMARK_COUNT, sizes.pose_channel_count
    shapes = pose_shape, hand_shape, hand_shape, (sizes.face_point_count, sizes.channel_count)
    ends = list(accumulate(shapes[part][0] * shapes[part][1] for part in order))
    return {
        part: columns.reshape(len(rows), *shapes[part])
        for part, columns in zip(order, np.split(rows, ends[:-1], axis=1), strict=True)
    }


def _join_parts(parts: _Parts) -> FloatArray:
    return join_landmark_parts(parts[_POSE], np.stack([parts[_LEFT_HAND], parts[_RIGHT_HAND]], 1))


def _measure_anatomy_error(parts: _Parts) -> float:
    """Return the hands' distance from the wrists plus the face's asymmetry, in shoulder widths."""
    if _FACE in parts:
        # If the face is never detected, a wrong order can put a whole hand in its columns.
        point_counts = (np.abs(parts[_FACE][..., :2]) > 0).any(axis=-1).sum(axis=1)
        if np.isin(point_counts, np.multiply((1, 2), layout.HAND_LANDMARK_COUNT)).any():
            return np.inf
    pose, hands = (part[..., :2] for part in layout.split_landmarks(_join_parts(parts)))
    shoulders = pose[:, layout.SHOULDERS]
    widths = np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=-1)
    has_body = shoulders.any(axis=-1).all(axis=-1) & (widths > 0) & np.isfinite(widths)
    if not has_body.any():
        return np.inf
    # Each eye is between its corners, and the nose is between the eyes and the mouth.
    eye_offsets = pose[:, layout.EYES] - (pose[:, [1, 4]] + pose[:, [3, 6]]) / 2
    nose_offsets = pose[:, layout.NOSE] - pose[:, [*layout.EYES, *layout.MOUTH]].mean(axis=1)
    face_errors = np.linalg.norm(eye_offsets, axis=-1).sum(1) + np.linalg.norm(nose_offsets, axis=1)
    wrist_errors = np.linalg.norm(hands[:, :, 0] - pose[:, layout.WRISTS], axis=-1)
    wrist_errors = (wrist_errors / widths[:, None])[hands.any(axis=(2, 3)) & has_body[:, None]]
    wrist_error = np.minimum(wrist_errors, 1).mean() if len(wrist_errors) else _NO_HAND_ERROR
    return float(
        np.nan_to_num(wrist_error + np.median((face_errors / widths)[has_body]), nan=np.inf)
    )
