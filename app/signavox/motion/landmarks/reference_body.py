"""The reference body of the landmark fit: its landmarks, head rotation and frontal depth map."""

from functools import cache

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates

from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray, rotate_vectors, to_matrix
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS, Side
from signavox.motion.surface import SKIN_POINTS

_SHOULDER_JOINTS = [side.get_joint_index("shoulder") for side in Side]
RESTING_SHOULDERS = compute_forward_kinematics(rest_frame()).positions[_SHOULDER_JOINTS]
SHOULDER_WIDTH = float(RESTING_SHOULDERS[0, 0] - RESTING_SHOULDERS[1, 0])
# Between the shoulders, on the midline of the face and chest.
ORIGIN = RESTING_SHOULDERS.mean(axis=0) * (0, 1, 1)

# The left eye, mouth corner and ear.
_LEFT_FACE_POINTS = ((0.034, 0.308, 0.076), (0.027, 0.242, 0.083), (0.072, 0.290, -0.008))
# In the order of layout.FACE.
FACE_POINTS = np.array(
    [SKIN_POINTS["nose"].position]
    + [(side.outward_sign * x, y, z) for x, y, z in _LEFT_FACE_POINTS for side in Side]
)
_NECK, _HEAD = REST_JOINTS[JOINT_INDEX["neck"]], REST_JOINTS[JOINT_INDEX["head"]]
# Pitch, yaw and roll.
_HEAD_LIMITS = np.radians([35.0, 60.0, 30.0])
NECK_ROTATION_FRACTION = 0.4

_CELL_SIZE, _GRID_ORIGIN, _GRID_SHAPE = 0.005, np.array([-0.4, -0.6]), (161, 241)
# Outside the silhouette, depth decreases at this slope, which keeps hand depth continuous.
_FALLOFF_SLOPE = 3.0


def _estimate_face_angles(face: FloatArray) -> FloatArray:
    """Return pitch, yaw and roll [..., 3] of `face` [..., 7, 2], relative to the ear landmarks."""
    lateral_axis = face[..., 1::2, :].sum(axis=-2) - face[..., 2::2, :].sum(axis=-2)
    roll = np.arctan2(lateral_axis[..., 1], lateral_axis[..., 0])
    forward = face[..., :5, :].mean(axis=-2) - face[..., 5:, :].mean(axis=-2)
    x = forward[..., 0] * np.cos(roll) + forward[..., 1] * np.sin(roll)
    y = forward[..., 1] * np.cos(roll) - forward[..., 0] * np.sin(roll)
    face_depth = FACE_POINTS[:5, 2].mean() - FACE_POINTS[5, 2]
    ear_distance = np.linalg.norm(face[..., 5, :] - face[..., 6, :], axis=-1)
    z = ear_distance * face_depth / (2 * FACE_POINTS[5, 0])
    return np.stack([np.arctan2(-y, np.hypot(z, x)), np.arctan2(x, z), roll], axis=-1)


_REST_FACE_ANGLES = _estimate_face_angles(FACE_POINTS[:, :2])


def estimate_head_rotation(face: FloatArray) -> FloatArray:
    """Return the combined neck and head axis-angle [T, 3] for `face` [T, 7, 2]."""
    angles = _estimate_face_angles(face) - _REST_FACE_ANGLES
    return np.asarray(np.clip(angles, -_HEAD_LIMITS, _HEAD_LIMITS))


def rotate_face_points(head_rotation: FloatArray) -> FloatArray:
    """Return `FACE_POINTS` [T, 7, 3] after `head_rotation`."""
    neck, head = to_matrix(np.stack([NECK_ROTATION_FRACTION * head_rotation, head_rotation]))
    pivot = _NECK + rotate_vectors(neck, _HEAD - _NECK)
    return np.asarray(pivot[:, None] + (FACE_POINTS - _HEAD) @ head.mT)


@cache
def _build_depth_map() -> FloatArray:
    """Return the Z of the rest-pose body's front surface over a grid of X and Y."""
    from scipy.interpolate import LinearNDInterpolator

    skin = [point.position for name, point in SKIN_POINTS.items() if name != "under-chin"]
    neck_and_hips = [(-0.05, 0.16, 0.0), (-0.17, 0.0, 0.05), (-0.14, -0.45, 0.08), (0, -0.45, 0.12)]
    right_points = np.array([*skin, *neck_and_hips])
    is_lateral = right_points[:, 0] < 0
    points = np.concatenate([right_points, right_points[is_lateral] * (-1, 1, 1)])
    grid = _GRID_ORIGIN + _CELL_SIZE * np.moveaxis(np.indices(_GRID_SHAPE), 0, -1)
    depth_maps = []
    for region in (points[points[:, 1] > 0.19], points[points[:, 1] < 0.19]):
        depth = LinearNDInterpolator(region[:, :2], region[:, 2])(grid)
        distance, nearest = distance_transform_edt(np.isnan(depth), _CELL_SIZE, return_indices=True)
        depth_maps.append(depth[tuple(nearest)] - _FALLOFF_SLOPE * np.maximum(distance - 0.008, 0))
    return gaussian_filter(np.maximum(*depth_maps), 0.7)


def sample_skin_depth(points: FloatArray) -> FloatArray:
    """Return the Z [...] of the rest-pose body's front surface at `points` [..., 2]."""
    coordinates = np.moveaxis((points - _GRID_ORIGIN) / _CELL_SIZE, -1, 0)
    return map_coordinates(_build_depth_map(), coordinates, order=1, mode="nearest")
