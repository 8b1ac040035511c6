"""Simulated camera and MediaPipe tracking noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from signavox.motion.frame import FPS, Frames
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.fit import fit_landmarks
from signavox.motion.landmarks.normalize import measure_shoulder_widths
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.rotations import FloatArray

# In shoulder widths along x, y and z. Jitter is per frame; drift is correlated over time.
_HAND_JITTER_STD, _HAND_DRIFT_STD = (0.004, 0.004, 0.01), (0.007, 0.007, 0.025)
_FACE_DRIFT_STD, _ARM_DRIFT_STD = 0.006, 0.05
_DRIFT_SIGMA_FRAMES = 3
_HAND_SCALE_STD = 0.06
# Per frame: a five-frame dropout of one hand, and a swap of the left and right hands.
_DROPOUT_PROBABILITY, _SWAP_PROBABILITY = 0.025, 0.01


def refit(frames: Frames, rng: np.random.Generator, fps: float = FPS) -> Frames:
    """Project `frames` through a random camera, add tracking noise, and refit SMPL-X."""
    landmarks, aspect = project_with_noise(frames, rng)
    return fit_landmarks(landmarks, fps, aspect)


def project_with_noise(frames: Frames, rng: np.random.Generator) -> tuple[FloatArray, float]:
    """Return the noisy landmarks [T, 258] of `frames` in a random camera, and its aspect ratio."""
    # The range spans a laptop webcam, which crops the elbows, to a studio camera.
    distance = rng.uniform(0.9, 1.8)
    height = np.interp(distance, (0.9, 1.8), (0.1, 0.0))
    camera = Camera(distance=distance, center=(rng.normal(0, 0.03), float(height)))
    return _add_tracking_noise(project(frames, camera), camera.aspect, rng), camera.aspect


def add_jitter(landmarks: FloatArray, aspect: float, rng: np.random.Generator) -> FloatArray:
    """Add jitter and drift to the detected points of `landmarks` [T, 258], with no dropouts."""
    pose, hands = _perturb_points(landmarks, aspect, rng)
    pose *= layout.split_landmarks(landmarks)[0][..., :2].any(axis=-1, keepdims=True)
    hands[~layout.hands_seen(landmarks)] = 0
    return layout.join_landmarks(pose, hands)


def _add_tracking_noise(
    landmarks: FloatArray, aspect: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Add jitter, drift, a random hand scale, dropouts and hand swaps to `landmarks` [T, 258]."""
    pose, hands = _perturb_points(landmarks, aspect, rng)
    is_dropped = maximum_filter1d(rng.random((len(landmarks), 2)) < _DROPOUT_PROBABILITY, 5, axis=0)
    hands[is_dropped | ~layout.hands_seen(landmarks)] = 0
    is_swapped = rng.random(len(landmarks)) < _SWAP_PROBABILITY
    hands[is_swapped] = hands[is_swapped, ::-1]
    return layout.join_landmarks(pose, hands)


def _perturb_points(
    landmarks: FloatArray, aspect: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the pose and hands of `landmarks`, with jitter, drift and a random hand scale."""
    pose, hands = layout.split_landmarks(landmarks.astype(float))
    scale = np.nanmedian(measure_shoulder_widths(landmarks, aspect)) * np.array([1, aspect, 1])

    def sample_drift(shape: tuple[int, ...]) -> FloatArray:
        noise = gaussian_filter1d(rng.normal(size=shape), _DRIFT_SIGMA_FRAMES, axis=0)
        return np.asarray(noise * np.sqrt(2 * np.sqrt(np.pi) * _DRIFT_SIGMA_FRAMES))

    is_face = np.arange(layout.POSE_LANDMARK_COUNT) < layout.ELBOWS[0]
    pose_std = np.where(is_face, _FACE_DRIFT_STD, _ARM_DRIFT_STD)
    pose[..., :3] += scale * pose_std[:, None] * sample_drift(pose[..., :3].shape)
    hands += rng.normal(0, _HAND_SCALE_STD) * (hands - hands.mean(axis=2, keepdims=True))
    drift = sample_drift(hands.shape) * _HAND_DRIFT_STD
    hands += scale * (drift + rng.normal(0, _HAND_JITTER_STD, hands.shape))
    return pose, hands
