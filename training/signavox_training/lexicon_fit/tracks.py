"""Hand tracks in a frontal view of the avatar: what the fit compares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from signavox.models.recognizer.keypoints import Keypoints, split_hands
from signavox.motion.frame import Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.landmarks.project import compute_landmark_positions
from signavox.motion.landmarks.reference_body import ORIGIN
from signavox.motion.mirror import X_REFLECTION
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_check.landmark_track import FINGERTIP_INDICES, KNUCKLE_INDICES
from signavox_training.lexicon_check.notation_terms import compute_handshape_features
from signavox_training.tasks.recognition.clips import LabelledClip, build_frame_bank

# All lengths are in meters.
_CAMERA_DISTANCE, _SHOULDER_WIDTH, _PALM_SIZE = 2.5, 0.335, 0.075
# At these heights, the avatar's chest and face are this much higher than the frame bank's.
_BODY_HEIGHTS, _BODY_HEIGHT_OFFSETS = (-0.05, 0.15), (0.04, 0.06)
# A recorded hand's activity rises from 0 to 1 between these heights.
_ACTIVE_HEIGHTS = (-0.28, -0.17)
_LOST_HAND_CONFIDENCE = 0.15
# The difference in each feature that has a distance of 1.
_POSITION_SCALE, _OUTLINE_SCALE, _HANDSHAPE_SCALE = 0.18, 0.26, 1.5
_OUTLINE_AXIS_WEIGHTS = np.array([1.0, 1.0, 0.6])
# Velocities saturate, so that tempo matters little. This speed, per frame, is half of the limit.
_HALF_SATURATION_SPEED, _VELOCITY_WEIGHTS = 0.008, (0.6, 0.4)
# The cost of leaving a frame unmatched: outside the stroke, in vertical transit, and elsewhere.
_SKIP_COSTS = (0.45, 0.8, 1.15)
_TRANSIT_SPEED, _MARGIN_FRAMES, _MIN_DETECTED_FRAMES = 0.012, 5, 5


@dataclass(frozen=True, eq=False)
class HandTrack:
    """Both hands at 25 fps, by `Side`. Depth is known only within a hand."""

    centers: FloatArray  # [T, 2, 2], of the palms
    outlines: FloatArray  # [T, 2, 21, 3], from the center, at the avatar's size
    activity: FloatArray  # [T, 2], 0 for a resting hand and 1 for a signing one
    confidence: FloatArray  # [T, 2], low where a hand is interpolated
    skip_costs: FloatArray  # [T]

    def __len__(self) -> int:
        return len(self.centers)

    @cached_property
    def pose_features(self) -> FloatArray:
        """[T, 2, F], without velocities."""
        parts = [
            self.centers / _POSITION_SCALE,
            (self.outlines * _OUTLINE_AXIS_WEIGHTS / _OUTLINE_SCALE).reshape(len(self), 2, -1),
            compute_handshape_features(self.outlines) / _HANDSHAPE_SCALE,
        ]
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    @cached_property
    def features(self) -> FloatArray:
        tips = self.outlines[:, :, FINGERTIP_INDICES].mean(axis=2)
        parts = [self.pose_features]
        for path, weight in zip((self.centers, tips), _VELOCITY_WEIGHTS, strict=True):
            velocities = np.gradient(path[..., :2], axis=0)
            speeds = np.linalg.norm(velocities, axis=-1, keepdims=True)
            parts.append(weight * velocities / (speeds + _HALF_SATURATION_SPEED))
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    @cached_property
    def stroke(self) -> HandTrack:
        first, last = np.flatnonzero(self.skip_costs == self.skip_costs.max())[[0, -1]]
        return self.select_frames(slice(max(min(first, last - 1), 0), max(last, 1) + 1))

    @property
    def is_two_handed(self) -> bool:
        return bool(self.stroke.activity[:, Side.LEFT].mean() > 0.5)

    def select_frames(self, span: slice) -> HandTrack:
        arrays = self.centers, self.outlines, self.activity, self.confidence, self.skip_costs
        return HandTrack(*(array[span] for array in arrays))

    def to_mirrored(self) -> HandTrack:
        centers = self.centers[:, ::-1] * X_REFLECTION[:2]
        outlines = self.outlines[:, ::-1] * X_REFLECTION
        activity, confidence = self.activity[:, ::-1], self.confidence[:, ::-1]
        return HandTrack(centers, outlines, activity, confidence, self.skip_costs)


def compute_extents(centers: FloatArray, outlines: FloatArray) -> FloatArray:
    """Return the size [...] of a hand's movement: its landmarks' frontal spread over time.

    `centers` is [..., T, 2] and `outlines` is [..., T, 21, 3].
    """
    points = centers[..., None, :] + outlines[..., :2]
    return np.asarray(np.linalg.norm(np.ptp(points, axis=-3), axis=-1).mean(axis=-1))


def compute_centers(hands: FloatArray) -> FloatArray:
    """Map `hands` [..., 21, 3] to their palm centers [..., 3]."""
    return np.asarray(0.35 * hands[..., 0, :] + 0.65 * hands[..., KNUCKLE_INDICES, :].mean(axis=-2))


def compute_outlines(hands: FloatArray) -> FloatArray:
    """Center `hands` [..., 21, 3] on their palms, and scale them to the avatar's size."""
    scales = _PALM_SIZE / _measure_palm_sizes(hands)
    return np.asarray((hands - compute_centers(hands)[..., None, :]) * scales[..., None, None])


def _measure_palm_sizes(hands: FloatArray) -> FloatArray:
    edges = hands[..., [0, 0, 0, 5], :] - hands[..., [5, 9, 17, 17], :]
    return np.asarray(np.linalg.norm(edges, axis=-1).mean(axis=-1) + 1e-6)


def compute_magnification(points: FloatArray) -> FloatArray:
    """Return the perspective scale [..., 1] at world `points` [..., 3]."""
    return np.asarray(_CAMERA_DISTANCE / (_CAMERA_DISTANCE - points[..., 2:]))


def project_points(points: FloatArray) -> FloatArray:
    """Return the frontal view [..., 2] of world `points` [..., 3]."""
    return np.asarray((points - ORIGIN)[..., :2] * compute_magnification(points) + ORIGIN[:2])


def unproject_point(center: FloatArray, depth: float) -> FloatArray:
    """Return the world point [3] at `depth` whose frontal view is `center` [2]."""
    return np.asarray(
        np.r_[
            (center - ORIGIN[:2]) / compute_magnification(np.r_[center, depth]) + ORIGIN[:2], depth
        ]
    )


def build_written_track(frames: Frames, is_two_handed: bool) -> tuple[HandTrack, FloatArray]:
    """Return the track of `frames`, and the hands' landmarks in the world [T, 2, 21, 3]."""
    hands = compute_landmark_positions(compute_forward_kinematics(frames))[1]
    centers = project_points(compute_centers(hands))
    activity = np.tile([float(is_two_handed), 1.0], (len(frames), 1))
    skip_costs = np.full(len(frames), _SKIP_COSTS[-1])
    track = HandTrack(
        centers, compute_outlines(hands), activity, np.ones_like(activity), skip_costs
    )
    return track, hands


def build_recorded_track(keypoints: Keypoints) -> HandTrack | None:
    """Return the right-handed stroke with a margin, or None if no hand is tracked in it."""
    if split_hands(keypoints).any(axis=(1, 2, 3)).sum() < _MIN_DETECTED_FRAMES:
        return None
    bank = build_frame_bank([LabelledClip("recording", (), keypoints)], [])
    span = bank.spans["recording"][0]
    start = max(span.stroke_start - _MARGIN_FRAMES, span.start)
    frames = slice(start, min(span.stroke_end + _MARGIN_FRAMES, span.end) + 1)
    stroke = slice(span.stroke_start - start, span.stroke_end - start + 1)
    hands = split_hands(bank.keypoints[frames].astype(np.float32)) * np.float64(_SHOULDER_WIDTH)
    is_active, is_lost = bank.is_active[frames], bank.is_lost[frames]
    if (is_active & ~is_lost)[stroke, Side.RIGHT].sum() < _MIN_DETECTED_FRAMES:
        return None
    centers = (compute_centers(hands) + ORIGIN)[..., :2]
    centers[..., 1] += np.interp(centers[..., 1], _BODY_HEIGHTS, _BODY_HEIGHT_OFFSETS)
    for side in Side:
        if len(active_indices := np.flatnonzero(is_active[:, side])):
            nearest = np.arange(len(hands)).clip(*active_indices[[0, -1]])
            centers[:, side], hands[:, side] = centers[nearest, side], hands[nearest, side]
    activity = np.interp(centers[..., 1], _ACTIVE_HEIGHTS, (0, 1)) * is_active
    activity[:, Side.RIGHT] = is_active[:, Side.RIGHT]
    centers, outlines = (
        gaussian_filter1d(array, 0.6, axis=0, mode="nearest")
        for array in (centers, compute_outlines(hands))
    )
    confidence = np.where(is_lost, _LOST_HAND_CONFIDENCE, 1.0)
    skip_costs = compute_skip_costs(centers[:, Side.RIGHT, 1], stroke)
    return _select_dominant_hand(HandTrack(centers, outlines, activity, confidence, skip_costs))


def compute_skip_costs(heights: FloatArray, stroke: slice) -> FloatArray:
    costs = np.full(len(heights), _SKIP_COSTS[0])
    speeds = np.gradient(heights)[stroke]
    is_rising = np.minimum.accumulate(speeds > _TRANSIT_SPEED)
    is_falling = np.minimum.accumulate(speeds[::-1] < -_TRANSIT_SPEED)[::-1]
    costs[stroke] = np.where(is_rising | is_falling, *_SKIP_COSTS[1:])
    return costs


def _select_dominant_hand(track: HandTrack) -> HandTrack:
    """Mirror a two-handed `track` whose left hand moves clearly more than its right."""
    stroke = track.stroke
    steps = np.linalg.norm(np.diff(stroke.centers, axis=0), axis=-1)
    left_length, right_length = (steps * (stroke.activity[1:] == 1)).sum(axis=0)
    if track.is_two_handed and left_length > 1.5 * right_length:
        return track.to_mirrored()
    return track
