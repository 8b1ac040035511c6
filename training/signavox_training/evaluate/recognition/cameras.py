"""Simulates other cameras, and a signer who holds the phone, on recorded landmarks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from signavox.motion.landmarks import layout
from signavox_training.evaluate.recognition import geometry
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.strokes import find_stroke

_PORTRAIT_ASPECT = 9 / 16
# In shoulder widths: the close camera's image width, and its axis's height above the shoulders.
_CLOSE_IMAGE_WIDTH, _CLOSE_AXIS_HEIGHT = 1.6, 0.2
# At 0.55 m instead of 1.5 m, perspective enlarges a hand that is 0.1 m in front of the shoulders,
# as at the face, by 1.15. It enlarges one 0.22 m in front, as in neutral space, by 1.4.
_NOSE_DISTANCES, _HAND_MAGNIFICATIONS = (0.4, 0.9), (1.15, 1.4)


def rotate_camera(clip: LandmarkClip, degrees: float) -> LandmarkClip:
    """Rotate the image about its center. A quarter turn also swaps its width and height."""
    width, height = 1, 1 / clip.aspect
    size = (height, width) if degrees % 180 == 90 else (width, height)
    matrix = geometry.make_rotation_matrix(degrees)
    rotated = geometry.reframe_clip(clip, (width / 2, height / 2), size, matrix)
    return geometry.drop_points_outside_image(rotated) if degrees % 90 else rotated


def crop_to_portrait(clip: LandmarkClip) -> LandmarkClip:
    """Crop the image to 9:16 at its full height, centered on the shoulders."""
    height = 1 / clip.aspect
    center = (geometry.locate_body(clip)[0][0], height / 2)
    cropped = geometry.reframe_clip(clip, center, (height * _PORTRAIT_ASPECT, height))
    return geometry.drop_points_outside_image(cropped)


def flip_x_coordinates(clip: LandmarkClip) -> LandmarkClip:
    """Flip the image without swapping the left and right landmarks."""
    size = (1, 1 / clip.aspect)
    return geometry.reframe_clip(clip, np.divide(size, 2), size, np.diag([-1.0, 1.0]))


def misstate_aspect(clip: LandmarkClip, factor: float) -> LandmarkClip:
    return replace(clip, aspect=clip.aspect * factor)


def move_camera_close(clip: LandmarkClip) -> LandmarkClip:
    """Magnify the hands about the camera's axis, and crop tightly to 9:16."""
    clip = geometry.center_clip(clip)
    pose, hands = layout.split_landmarks(clip.landmarks.astype(float))
    axis = np.append(geometry.SHOULDER_CENTER, 0)
    axis[1] -= _CLOSE_AXIS_HEIGHT * geometry.SHOULDER_WIDTH
    nose_offsets = hands[..., :2].mean(axis=2) - pose[:, [layout.NOSE], :2]
    distances = np.linalg.norm(nose_offsets, axis=-1) / geometry.SHOULDER_WIDTH
    scales = np.interp(distances, _NOSE_DISTANCES, _HAND_MAGNIFICATIONS)
    is_detected = layout.hands_seen(clip.landmarks)
    hands = (axis + (hands - axis) * scales[..., None, None]) * is_detected[..., None, None]
    pose[:, layout.WRISTS, :2] = np.where(
        is_detected[..., None], hands[:, :, 0, :2], pose[:, layout.WRISTS, :2]
    )
    clip = replace(clip, landmarks=layout.join_landmarks(pose, hands))
    width = _CLOSE_IMAGE_WIDTH * geometry.SHOULDER_WIDTH
    cropped = geometry.reframe_clip(clip, axis[:2], (width, width / _PORTRAIT_ASPECT))
    return geometry.drop_points_outside_image(cropped)


def remove_non_dominant_hand(clip: LandmarkClip) -> LandmarkClip:
    side = find_stroke(clip).non_dominant_side
    pose, hands = layout.split_landmarks(clip.landmarks.astype(float))
    hands[:, side] = 0
    # The pose's elbow, wrist and three hand points would reveal the removed hand's trajectory.
    pose[:, layout.ELBOWS[side] : layout.WRISTS[1] + 7 : 2] = 0
    return replace(clip, landmarks=layout.join_landmarks(pose, hands))


CAMERA_CONDITIONS: dict[str, Callable[[LandmarkClip], LandmarkClip]] = {
    "roll +10 degrees": partial(rotate_camera, degrees=10),
    "roll -10 degrees": partial(rotate_camera, degrees=-10),
    "portrait": crop_to_portrait,
    "sideways": partial(rotate_camera, degrees=90),
    "upside down": partial(rotate_camera, degrees=180),
    "flipped in x alone": flip_x_coordinates,
    "mirrored": geometry.mirror_clip,
    # 16:9 stated for a 4:3 image, and 3:4 stated for one.
    "aspect stated 4/3 too wide": partial(misstate_aspect, factor=4 / 3),
    "aspect stated 16/9 too tall": partial(misstate_aspect, factor=9 / 16),
    "close phone camera": move_camera_close,
}
