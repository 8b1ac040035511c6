"""A body fit whose hands and face are replaced by dedicated fits (the paper's Eq. 1).

Array names follow SMPLer-X, Dyn-HaMR and EMOCA, which the paper uses.
"""

import math

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.formats.numpy_archive import NumpyArchive
from signavox.formats.options import ReadOptions
from signavox.formats.recording import (
    InvalidFileError,
    MotionConvention,
    MotionRecording,
    RawMotion,
    make_missing_option_error,
    resolve_frame_rate,
)
from signavox.formats.smplx_model import read_hand_basis
from signavox.motion import frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side

# Each pair is SMPLer-X's saved key and its model's output key.
BODY_POSE_KEYS = ("body_pose", "smplx_body_pose")
_HAND_KEYS = (("left_hand_pose", "smplx_lhand_pose"), ("right_hand_pose", "smplx_rhand_pose"))
_JAW_KEYS = ("jaw_pose", "smplx_jaw_pose")
_ROOT_KEYS = ("global_orient", "smplx_root_pose")
# Dyn-HaMR fits a left hand as a mirrored right hand.
_MIRROR_SIGNS = np.tile(np.array([1, -1, -1], np.float32), 15)


def merge_separate_fits(
    body: NumpyArchive, hands: NumpyArchive, face: NumpyArchive, options: ReadOptions
) -> MotionRecording:
    """Merge the three fits. `body`, `hands` and `face` may be the same archive."""
    frame_count = _count_track_frames(body, BODY_POSE_KEYS, 63)
    rates = {fps for fit in (body, hands, face) if (fps := fit.read_frame_rate()) is not None}
    if len(rates) > 1:
        raise InvalidFileError(f"The fits have different frame rates: {sorted(rates)}.")
    file_convention = MotionConvention(next(iter(rates), None), hands.read_hand_convention())
    if options.time_range is None and (rates or options.fps):
        fps = resolve_frame_rate(file_convention.fps, options)
        options.bounds.check_duration_limit(frame_count, fps)
    options.bounds.check_size(4 * frame.FRAME_SIZE * frame_count, "The decoded motion")
    frames = np.zeros((frame_count, frame.FRAME_SIZE), np.float32)
    frames[:, frame.BODY] = _read_track(body, BODY_POSE_KEYS, 63)
    has_hand_fit = hands is not body or "is_right" in hands.names
    if hands is not body:
        check_no_pca_hands(hands)
    for side, keys in zip(Side, _HAND_KEYS, strict=True):
        if not has_hand_fit or body.find_name(*keys):
            frames[:, frame.HAND_COLUMNS[side]] = _read_hand_track(body, side, frame_count, options)
    if body.find_name(*_JAW_KEYS):
        frames[:, frame.JAW] = _read_track(body, _JAW_KEYS, 3, frame_count)
    if face is not body or face.find_name("exp", "expcode"):
        frames[:, frame.EXPRESSION] = _read_track(face, ("exp", "expcode"), 50, frame_count)
        # FLAME's pose is the head rotation, which the body fit provides, followed by the jaw.
        frames[:, frame.JAW] = _read_track(face, ("pose", "posecode"), 6, frame_count)[:, 3:]
    hands_detected = root_rotations = None
    if has_hand_fit:
        if not (hand_convention := file_convention.hands or options.hands):
            raise make_missing_option_error(fps=not rates and options.fps is None, hands=True)
        # The body fit's hands are the fallback, so convert them to the hand fit's convention.
        is_body_relaxed = hands is body or body.read_hand_convention() != "flat"
        mean_pose = frame.add_mean_hand_pose(np.zeros(frame.FRAME_SIZE, np.float32))
        frames += mean_pose * (is_body_relaxed - (hand_convention == "relaxed"))
        hands_detected = _overwrite_hands(frames, hands)
    if body.find_name(*_ROOT_KEYS):
        root_rotations = _read_track(body, _ROOT_KEYS, 3, frame_count)
    return RawMotion(
        frames,
        file_convention,
        MotionConvention(hands="relaxed"),
        root_rotations=root_rotations,
        hands_seen=hands_detected,
        betas=body.read_per_frame_array(frame_count, "betas", "smplx_shape"),
    ).to_recording(options)


def check_no_pca_hands(archive: NumpyArchive) -> None:
    """Reject `use_pca` in a layout that does not define which values are the coefficients."""
    if archive.read_flag("use_pca"):
        raise InvalidFileError(
            "use_pca is true, but PCA hands are read only from left_hand_pose and right_hand_pose "
            "beside body_pose. Store them there, or remove use_pca if the values are rotations."
        )


def _read_hand_track(
    body: NumpyArchive, side: Side, frame_count: int, options: ReadOptions
) -> FloatArray:
    """Return rotations [T, 45], expanding PCA coefficients as the `smplx` package does."""
    keys = _HAND_KEYS[side]
    key = body.find_name(*keys) or keys[0]
    shape = body.read_header(key).shape
    width = 45 if shape[-2:] == (15, 3) else math.prod(shape[-1:])
    if (is_pca := body.read_flag("use_pca")) is None:
        is_truncated = 0 < width < 45 and math.prod(shape) == frame_count * width
        is_pca = is_truncated or body.read_scalar("num_pca_comps") == width
    if not (is_pca and 0 < width <= 45):
        return _read_track(body, keys, 45, frame_count)
    if options.smplx_model is None:
        raise SignavoxError(
            "option_needed",
            f"The file has PCA hands: {key} is {width} coefficients per frame, not rotations. "
            "Their basis is in your SMPL-X model: run signavox convert with --smplx-model "
            "SMPLX_NEUTRAL.npz, or export the file with use_pca=False.",
        )
    basis = read_hand_basis(options.smplx_model, side)[:width]
    # Corrupt values can overflow before validation rejects them.
    with np.errstate(all="ignore"):
        return np.asarray(_read_track(body, keys, width, frame_count) @ basis)


def _count_track_frames(archive: NumpyArchive, keys: tuple[str, ...], width: int) -> int:
    key = archive.find_name(*keys) or keys[0]
    shape = archive.read_float_shape(key)
    if shape[-1:] != (width,) and shape[-2:] != (width / 3, 3):
        raise InvalidFileError(
            f"{key} has shape {list(shape)}, expected {width} values per frame. "
            "Rotations must be axis-angle: rotation matrices are not supported."
        )
    return math.prod(shape) // width


def _read_track(
    archive: NumpyArchive, keys: tuple[str, ...], width: int, frame_count: int | None = None
) -> FloatArray:
    key = archive.find_name(*keys) or keys[0]
    if frame_count not in (None, count := _count_track_frames(archive, keys, width)):
        raise InvalidFileError(f"{key} has {count} frames, but the body has {frame_count}.")
    return archive.read_float_array(key).reshape(-1, width)


def _overwrite_hands(frames: FloatArray, hands: NumpyArchive) -> NDArray[np.bool_]:
    """Write each finite pose in `hands` to `frames`, and return the detection mask [T, 2]."""
    is_right = np.atleast_2d(hands.read_float_array("is_right"))
    if is_right.ndim != 2 or len(is_right) > 2 or is_right.shape[1] != len(frames):
        raise InvalidFileError(f"is_right has shape {is_right.shape}, not (1 or 2, {len(frames)}).")
    poses = _read_track(hands, ("pose_body",), 45, is_right.size).reshape(*is_right.shape, 45)
    detected = np.zeros((len(frames), 2), bool)
    for sides, pose in zip(is_right, poses, strict=True):
        for side in Side:
            signs = _MIRROR_SIGNS if side is Side.LEFT else 1
            mask = (sides == side) & np.isfinite(pose).all(axis=1)
            frames[mask, frame.HAND_COLUMNS[side]] = pose[mask] * signs
            detected[:, side] |= mask
    return detected
