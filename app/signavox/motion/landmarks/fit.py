"""Fit of SMPL-X frames to landmarks at the same frame rate, offline or streaming.

The stages are: extract observations, fill gaps, smooth, solve the pose, and smooth the joints.
"""

import math
from collections import deque

import numpy as np
from scipy.ndimage import median_filter

from signavox.motion import arm_ik, rotations
from signavox.motion.frame import BODY, FRAME_SIZE, HAND_COLUMNS, Frames, get_joint_columns
from signavox.motion.hand_model import AXIS_ANGLE_REFLECTIONS, SIDE_REFLECTIONS, HandModel
from signavox.motion.landmarks import normalize, reference_body
from signavox.motion.landmarks.gap_filling import HandGapFiller
from signavox.motion.landmarks.hand_position import estimate_hand_positions
from signavox.motion.landmarks.layout import LANDMARK_SIZE, check_landmarks, validate_camera
from signavox.motion.landmarks.normalize import ObservationRecords, view_as_floats
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray, compute_dot_product
from signavox.motion.skeleton import JOINT_INDEX, Side

# A stream is fitted in batches, since a few frames cost little more than one.
_BATCH_SECONDS = 0.13
# The median filter window of the shoulder width, and the width used before any detection.
_SHOULDER_WINDOW_SECONDS, _DEFAULT_SHOULDER_WIDTH = 3.0, 0.3
_HAND_SIGMA_SECONDS = {
    "points": 0.018, "angles": 0.035, "orientation": 0.035, "log_scale": 0.09, "elbow": 0.08,
    "elbow_confidence": 0.1, "presence": 0.05,
}  # fmt: skip
_DESPIKED_FIELDS = ("angles", "orientation", "log_scale")
_BODY_SIGMA_SECONDS, _OBSERVATION_LOOKAHEAD_SECONDS = 0.07, 0.1
_JOINT_SIGMA_SECONDS, _JOINT_LOOKAHEAD_SECONDS = 0.022, 0.04
# Radians per second. MediaPipe can flip a hand's palm direction for one or two frames.
_MAX_JOINT_VELOCITY = 13.0
# Bounds the temporary memory for a long recording.
_CHUNK_FRAMES = 1024
_CANDIDATE_SWIVELS = np.radians(np.arange(-30.0, 106.0, 15.0))
# Standard deviations in meters: of an observed elbow, and of the elbow about its rest position.
_ELBOW_OBSERVATION_STD, _ELBOW_PRIOR_STD = 0.06, 0.13


def fit_landmarks(values: FloatArray, fps: float, aspect: float) -> Frames:
    """Fit frames [T, 206] to landmark `values` [T, 258]. `aspect` is image width over height."""
    pipeline = _FitPipeline(fps, aspect)
    check_landmarks(values)
    widths = normalize.measure_shoulder_widths(values, aspect)
    valid_indices = np.flatnonzero(np.isfinite(widths))
    if not len(valid_indices):
        return np.tile(rest_frame(), (len(values), 1))
    window = min(math.ceil(_SHOULDER_WINDOW_SECONDS * fps), len(valid_indices)) | 1
    medians = median_filter(widths[valid_indices], window, mode="reflect")
    widths = np.interp(np.arange(len(values)), valid_indices, medians)
    return pipeline.fit_batch(values, widths, is_final=True)


class LandmarkStream:
    """Streaming `fit_landmarks`. The output is independent of chunk boundaries.

    Frames are returned in batches, with a latency of at most 0.35 s at 24 fps or more.
    """

    def __init__(self, fps: float, aspect: float) -> None:
        self.fps, self.aspect = fps, aspect
        self._reset_state()

    def _reset_state(self) -> None:
        self._pipeline = _FitPipeline(self.fps, self.aspect)
        self._pending: FloatArray = np.empty((0, LANDMARK_SIZE))
        self._widths: deque[float] = deque(maxlen=math.ceil(_SHOULDER_WINDOW_SECONDS * self.fps))

    def push(self, values: FloatArray) -> Frames:
        """Return the frames that need no further input. Invalid `values` change no state."""
        check_landmarks(values)
        pending = np.concatenate([self._pending, values])
        batch_size = math.ceil(_BATCH_SECONDS * self.fps)
        *batches, self._pending = np.split(pending, range(batch_size, len(pending) + 1, batch_size))
        frames = [self._fit_batch(batch, is_final=False) for batch in batches]
        return np.concatenate([np.empty((0, FRAME_SIZE), np.float32), *frames])

    def finish(self) -> Frames:
        """Return the buffered frames and reset the stream."""
        frames = self._fit_batch(self._pending, is_final=True)
        self._reset_state()
        return frames

    def _fit_batch(self, values: FloatArray, is_final: bool) -> Frames:
        widths = normalize.measure_shoulder_widths(values, self.aspect)
        self._widths.extend(widths[np.isfinite(widths)].tolist())
        width = sorted(self._widths or [_DEFAULT_SHOULDER_WIDTH])[len(self._widths) // 2]
        return self._pipeline.fit_batch(values, np.full(len(values), width), is_final)


class _FitPipeline:
    def __init__(self, fps: float, aspect: float) -> None:
        validate_camera(fps, aspect)
        self._aspect = aspect
        self._gap_fillers = [HandGapFiller(side, fps) for side in Side]
        settings = np.zeros(2, normalize.OBSERVATION_DTYPE)
        sigmas, despike_mask = view_as_floats(settings)
        sigmas[:] = _BODY_SIGMA_SECONDS
        for name, sigma in _HAND_SIGMA_SECONDS.items():
            settings["hands"][name][0], settings["hands"][name][1] = sigma, name in _DESPIKED_FIELDS
        self._observation_smoother = _GaussianSmoother(
            sigmas, _OBSERVATION_LOOKAHEAD_SECONDS, fps, despike_mask
        )
        joint_sigmas = np.full(FRAME_SIZE, _JOINT_SIGMA_SECONDS)
        self._joint_smoother = _GaussianSmoother(joint_sigmas, _JOINT_LOOKAHEAD_SECONDS, fps)
        self._max_step = _MAX_JOINT_VELOCITY / fps
        self._previous_joints: FloatArray | None = None

    def fit_batch(self, values: FloatArray, shoulder_widths: FloatArray, is_final: bool) -> Frames:
        records = normalize.extract_observations(values, self._aspect, shoulder_widths)
        for side, gap_filler in enumerate(self._gap_fillers):
            records["hands"][:, side] = gap_filler.fill_gaps(records["hands"][:, side])
        rows = self._observation_smoother.smooth_rows(view_as_floats(records), is_final)
        records = rows.view(normalize.OBSERVATION_DTYPE)[:, 0]
        frames = np.empty((len(records), FRAME_SIZE))
        for start in range(0, len(records), _CHUNK_FRAMES):
            chunk = slice(start, start + _CHUNK_FRAMES)
            frames[chunk] = _solve_frames(records[chunk])
        self._limit_joint_velocity(frames)
        return self._joint_smoother.smooth_rows(frames, is_final).astype(np.float32)

    def _limit_joint_velocity(self, frames: FloatArray) -> None:
        """Clamp each body joint's change per frame to `_max_step` radians, in place."""
        for frame in frames:
            joints = frame[BODY].reshape(-1, 3)
            if self._previous_joints is not None:
                delta = joints - self._previous_joints
                step = np.sqrt(compute_dot_product(delta, delta))
                if step.max() > self._max_step:
                    joints -= delta * (1 - self._max_step / np.maximum(step, self._max_step))
            self._previous_joints = joints


class _GaussianSmoother:
    """Streaming Gaussian filter with a sigma per column, and a delay of `lookahead_seconds`.

    Columns in `despike_mask` first pass through a three-frame median filter.
    """

    def __init__(
        self,
        sigma_seconds: FloatArray,
        lookahead_seconds: float,
        fps: float,
        despike_mask: FloatArray | None = None,
    ) -> None:
        radius = math.ceil(lookahead_seconds * fps - 0.25)
        seconds = np.arange(-radius, radius + 1)[:, None] / fps
        kernel = np.exp(-0.5 * (seconds / sigma_seconds) ** 2)
        self._kernel = kernel / kernel.sum(axis=0)
        self._despike_mask = despike_mask
        self._padding = radius + (despike_mask is not None)
        self._history: FloatArray = np.empty((0, len(sigma_seconds)))

    def smooth_rows(self, rows: FloatArray, is_final: bool) -> FloatArray:
        """Return the rows whose window is complete, or all remaining rows if `is_final`."""
        prefix = self._history if len(self._history) else rows[:1].repeat(self._padding, axis=0)
        rows = np.concatenate([prefix, rows])
        if is_final:
            rows = np.concatenate([rows, rows[-1:].repeat(self._padding, axis=0)])
        output_count = max(len(rows) - 2 * self._padding, 0)
        self._history = rows[output_count:]
        if not output_count:
            return rows[:0]
        if self._despike_mask is not None:
            lower, upper = np.minimum(rows[:-2], rows[2:]), np.maximum(rows[:-2], rows[2:])
            rows = np.where(self._despike_mask, np.clip(rows[1:-1], lower, upper), rows[1:-1])
        smoothed = np.zeros((output_count, rows.shape[1]))
        for offset, weights in enumerate(self._kernel):
            smoothed += weights * rows[offset : offset + output_count]
        return smoothed


def _solve_frames(records: ObservationRecords) -> FloatArray:
    """Return frames [T, 206], each solved independently from its record."""
    frames = np.tile(rest_frame(), (len(records), 1))
    head_rotation = reference_body.estimate_head_rotation(records["face"])
    neck_fraction = reference_body.NECK_ROTATION_FRACTION
    for name, fraction in (("neck", neck_fraction), ("head", 1 - neck_fraction)):
        frames[:, get_joint_columns(JOINT_INDEX[name])] = fraction * head_rotation
    if (has_hand := records["hands"]["presence"].any(axis=1)).any():
        face_points = reference_body.rotate_face_points(head_rotation[has_hand])
        frames[has_hand] = _pose_arms(frames[has_hand], records[has_hand], face_points)
    return frames


def _pose_arms(frames: Frames, records: ObservationRecords, face_points: FloatArray) -> Frames:
    hands = records["hands"]
    model = HandModel.from_angles(hands["angles"].reshape(-1, 5, 5))
    axes = rotations.build_orthonormal_basis(*np.moveaxis(hands["orientation"], -1, 0))
    axes = SIDE_REFLECTIONS[..., None] * axes
    hand_offsets = model.landmarks.reshape(-1, 2, 21, 3) @ axes.mT
    wrists, effectors = estimate_hand_positions(records, hand_offsets, face_points)
    fingers = model.compute_joint_rotations().reshape(-1, 2, 15, 3)
    for side in Side:
        if not (mask := hands["presence"][:, side] > 0).any():
            continue
        hand, orientation = hands[mask, side], axes[mask, side] * SIDE_REFLECTIONS[side]
        arm_frames = frames[mask]
        finger_rotations = fingers[mask, side] * AXIS_ANGLE_REFLECTIONS[side]
        arm_frames[:, HAND_COLUMNS[side]] = finger_rotations.reshape(-1, 45)
        solution = _solve_arm(side, hand, wrists[mask, side], effectors[mask, side], orientation)
        solution.write_to_frames(arm_frames)
        frames[mask] += hand["presence"][:, None] * (arm_frames - frames[mask])
    return frames


def _solve_arm(
    side: Side,
    hand: ObservationRecords,
    wrist: FloatArray,
    effector_offset: FloatArray,
    orientation: FloatArray,
) -> arm_ik.ArmSolution:
    """Like `solve_arm_ik`, but per frame and constrained by the observed elbow."""
    collar = arm_ik.compute_collar_rotation(side, wrist)
    shoulder = arm_ik.compute_shoulder_position(side, collar)
    swivel = _estimate_swivel(side, hand, shoulder[:, None], wrist[:, None], orientation[:, None])
    solution = arm_ik.solve_arm_for_swivel(side, collar, wrist, orientation, swivel)
    rotation_error = solution.orientation @ orientation.mT
    residual = effector_offset - rotations.rotate_vectors(rotation_error, effector_offset)
    if np.abs(residual).max() < 1e-6:
        return solution
    return arm_ik.solve_arm_for_swivel(side, collar, wrist + residual, orientation, swivel)


def _estimate_swivel(
    side: Side, hand: ObservationRecords, shoulder: FloatArray, wrist: FloatArray, axes: FloatArray
) -> FloatArray:
    """Return the posterior mean of the swivel angle, which unlike the mode is continuous."""
    pole_vectors = arm_ik.compute_pole_vector(side, wrist - shoulder, _CANDIDATE_SWIVELS)
    elbow, _, forearm = arm_ik.solve_two_bone_ik(side, shoulder, wrist, pole_vectors)
    rest_offset = (elbow - shoulder - (0.08 * side.outward_sign, -0.25, 0.03)) / _ELBOW_PRIOR_STD
    residual = (elbow[..., :2] - hand["elbow"][:, None]) / _ELBOW_OBSERVATION_STD
    excess = arm_ik.compute_wrist_limit_excess(arm_ik.compute_wrist_angles(side, forearm, axes))
    cost = (
        compute_dot_product(rest_offset, rest_offset)
        + hand["elbow_confidence"][:, None, None] * compute_dot_product(residual, residual)
        + 8 * compute_dot_product(excess, excess)
    )[..., 0] + 60 * arm_ik.compute_torso_penetration(elbow) ** 2
    likelihood = np.exp(cost.min(axis=1, keepdims=True) - cost)
    return np.asarray(likelihood @ _CANDIDATE_SWIVELS / likelihood.sum(axis=1))
