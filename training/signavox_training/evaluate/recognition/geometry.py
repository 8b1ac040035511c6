"""Image-space transforms of landmark clips.

Points are isotropic: both coordinates are in image widths, and y points down.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from signavox.motion.landmarks import layout
from signavox.motion.landmarks.normalize import measure_shoulder_widths
from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.recognition.clips import LandmarkClip

# The framing of a centered clip, whose image is square.
SHOULDER_WIDTH, SHOULDER_CENTER = 0.25, np.array([0.5, 0.45])
IDENTITY = np.eye(2)


def locate_body(clip: LandmarkClip) -> tuple[FloatArray, float]:
    """Return the median midpoint [2] and width of the shoulders."""
    widths = measure_shoulder_widths(clip.landmarks, clip.aspect)
    if not (has_body := np.isfinite(widths)).any():
        return SHOULDER_CENTER, SHOULDER_WIDTH
    shoulders = layout.split_landmarks(clip.landmarks[has_body])[0][:, layout.SHOULDERS, :2]
    center = np.median(shoulders.mean(axis=1), axis=0) / (1, clip.aspect)
    return center, float(np.median(widths[has_body]))


def make_rotation_matrix(degrees: float) -> FloatArray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


def reframe_clip(
    clip: LandmarkClip, center: ArrayLike, size: tuple[float, float], matrix: FloatArray = IDENTITY
) -> LandmarkClip:
    """Apply `matrix` about `center`, and map the rectangle of `size` around it to the image."""
    pose, hands = layout.split_landmarks(clip.landmarks.astype(float))
    for points in (pose, hands):
        is_detected = points[..., :2].any(axis=-1, keepdims=True)
        offsets = (points[..., :2] / (1, clip.aspect) - center) @ matrix.T
        points[..., :2] = (offsets / size + 0.5) * is_detected
        points[..., 2] /= size[0]
    return replace(clip, landmarks=layout.join_landmarks(pose, hands), aspect=size[0] / size[1])


def center_clip(clip: LandmarkClip) -> LandmarkClip:
    """Reframe `clip` so that its shoulders have `SHOULDER_CENTER` and `SHOULDER_WIDTH`."""
    center, width = locate_body(clip)
    side = width / SHOULDER_WIDTH
    return reframe_clip(clip, center + (0.5 - SHOULDER_CENTER) * side, (side, side))


def drop_points_outside_image(clip: LandmarkClip) -> LandmarkClip:
    """Zero each hand that is mostly outside the image, and each outside point's visibility."""
    pose, hands = layout.split_landmarks(clip.landmarks.astype(float))
    pose[..., 3] *= (np.abs(pose[..., :2] - 0.5) <= 0.5).all(axis=-1)
    hands[(np.abs(hands[..., :2] - 0.5) <= 0.5).all(axis=-1).mean(axis=-1) <= 0.5] = 0
    return replace(clip, landmarks=layout.join_landmarks(pose, hands))


def mirror_clip(clip: LandmarkClip) -> LandmarkClip:
    return replace(clip, landmarks=layout.mirror_landmarks(clip.landmarks))
