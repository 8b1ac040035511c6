"""NumPy motion files.

Reads landmark arrays and other projects' SMPL-X layouts. Writes an AMASS-style .npz, which the
SMPL-X Blender add-on opens with its default options.
"""

import io
import math
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.formats.json_file import parse_json
from signavox.formats.landmark_arrays import (
    LANDMARK_SHAPES_HINT,
    convert_landmark_array,
    is_landmark_shape,
)
from signavox.formats.landmark_recording import check_landmark_header, fit_landmark_recording
from signavox.formats.metadata import ClipMetadata, build_metadata
from signavox.formats.numpy_archive import NumpyArchive, open_numpy_archive
from signavox.formats.options import ArrayLayout, ReadOptions
from signavox.formats.recording import (
    InvalidFileError,
    MotionConvention,
    MotionRecording,
    RawMotion,
    check_motion_header,
)
from signavox.formats.separate_fits import BODY_POSE_KEYS, check_no_pca_hands, merge_separate_fits
from signavox.motion import frame
from signavox.motion.clip import Clip
from signavox.motion.humanoid import HIPS_HEIGHT
from signavox.motion.interpolation import resample_frames
from signavox.motion.landmarks.layout import LANDMARK_SIZE
from signavox.motion.skeleton import REST_JOINTS


class _RowLayout(NamedTuple):
    name: ArrayLayout
    # Column offsets in the order of `_PART_COLUMNS`. The expression is read only if FLAME 2020.
    part_offsets: tuple[int | None, ...]
    default_convention: MotionConvention
    betas_offset: int | None = None


_PART_COLUMNS = (frame.BODY, frame.LEFT_HAND, frame.RIGHT_HAND, frame.JAW, frame.EXPRESSION)
_NATIVE_CONVENTION = MotionConvention(frame.FPS, "flat")
_SOKE_FEATURE_COUNT, _SOKE_OMITTED_COLUMNS = 133, 36
# The median RMS of finger twist and abduction, in radians. It is under 0.3 in real fits.
_MAX_FINGER_DEVIATION = 0.4
_LAYOUTS_BY_WIDTH = {
    206: _RowLayout("frame", tuple(part.start for part in _PART_COLUMNS), _NATIVE_CONVENTION),
    212: _RowLayout("paper", (3, 167, 122, 69, 72), _NATIVE_CONVENTION),
    182: _RowLayout("signavatars", (3, 66, 111, 156, None), MotionConvention(24, "relaxed"), 159),
    # SOKE's three corpora have different frame rates.
    179: _RowLayout("soke", (3, 66, 111, 156, None), MotionConvention(hands="relaxed"), 159),
    # SOKE's features omit the root, the first 11 body joints and the shape.
    _SOKE_FEATURE_COUNT: _RowLayout(
        "soke", (3, 66, 111, 156, None), MotionConvention(hands="relaxed")
    ),
    # Motion-X has flat hands in the subsets copied from AMASS, and relaxed hands in the others.
    322: _RowLayout("motion-x", (3, 66, 111, 156, 159), MotionConvention(30), 312),
    165: _RowLayout("amass", (3, 75, 120, 66, None), MotionConvention(hands="flat")),
    # AMASS's SMPL+H files, which have no jaw or eyes.
    156: _RowLayout("amass", (3, 66, 111, None, None), MotionConvention(hands="flat")),
}
_MOTION_KEYS = ("poses", "smplx", "frames", "motion", "landmarks")
_FACE_KEY_PREFIX = "signavox_face_"
# The add-on plays every int(fps / 30)th frame at 30 fps. It rejects a lower frame rate, and plays
# one that is not a multiple of 30 too slowly.
_ADD_ON_FPS = 30
# AMASS is Z-up, with the floor at zero.
_Z_UP_ROTATION = (np.pi / 2, 0.0, 0.0)
_ROOT_TRANSLATION = np.array([0.0, 0.0, HIPS_HEIGHT]) - REST_JOINTS[0]


def encode_npz(clip: Clip) -> bytes:
    """Encode `clip` resampled for the add-on, and also unmodified for a lossless round trip."""
    fps = _ADD_ON_FPS * math.ceil(clip.fps / _ADD_ON_FPS)
    poses = frame.to_pose(resample_frames(clip.frames, clip.fps, fps))
    poses[:, 0] = _Z_UP_ROTATION
    arrays: dict[str, Any] = {
        "poses": poses.reshape(len(poses), -1),
        "trans": np.tile(_ROOT_TRANSLATION.astype(np.float32), (len(poses), 1)),
        "betas": np.zeros(16, np.float32),
        "gender": "neutral",
        "surface_model_type": "smplx",
        "mocap_frame_rate": float(fps),
        "flat_hand_mean": True,
        "signavox": orjson.dumps(build_metadata(clip)).decode(),
        "signavox_frames": clip.frames,
        "signavox_checksum": _compute_checksum(poses, np.array(float(fps))),
    }
    arrays |= {_FACE_KEY_PREFIX + name: weights for name, weights in clip.face.items()}
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def read_npz(path: Path, options: ReadOptions) -> MotionRecording:
    with open_numpy_archive(path, options.bounds) as archive:
        if options.layout in (None, "amass") and _is_unmodified_export(archive, options):
            return _read_embedded_clip(archive).to_recording(options)
        has_parts = archive.find_name(*BODY_POSE_KEYS) and not archive.find_name(*_MOTION_KEYS)
        if options.layout == "smpler-x" or (options.layout is None and has_parts):
            return merge_separate_fits(archive, archive, archive, options)
        key = _select_motion_key(archive, options.layout)
        shape = _compute_row_shape(archive.read_float_shape(key))
        if not shape[0]:
            raise InvalidFileError("The file has no frames.")
        if not is_landmark_shape(shape):
            return _read_smplx_rows(archive, key, shape, options).to_recording(options)
        fps, size = archive.read_frame_rate(), _read_size(archive)
        check_landmark_header(shape[0], options, fps, size)
        landmarks = convert_landmark_array(archive.read_float_array(key).reshape(shape))
        return fit_landmark_recording(landmarks, options, fps, size)


def _compute_checksum(poses: NDArray[Any], fps: NDArray[Any]) -> int:
    return zlib.crc32(poses.tobytes(), zlib.crc32(fps.tobytes()))


def _is_unmodified_export(archive: NumpyArchive, options: ReadOptions) -> bool:
    """Return whether `encode_npz` wrote `archive`, and its poses and frame rate are unchanged."""
    keys = ("poses", "mocap_frame_rate", "signavox_checksum")
    if not set(keys) <= set(archive.names):
        return False
    # The checksum reads every pose. Resampling adds at most one frame to the embedded clip.
    shape, frame_rate = archive.read_header("poses").shape, archive.read_frame_rate() or 0
    if len(shape) == 2 and frame_rate > 0 and options.time_range is None:
        options.bounds.check_duration_limit(shape[0] - 1, frame_rate)
    poses, fps, checksum = map(archive.read_array, keys)
    return checksum.dtype.kind in "iuf" and np.array_equal(checksum, _compute_checksum(poses, fps))


def _read_embedded_clip(archive: NumpyArchive) -> RawMotion:
    if (text := archive.read_array("signavox")).dtype.kind != "U" or text.ndim:
        raise InvalidFileError("The array signavox must be one string of JSON.")
    document = parse_json(str(text).encode(errors="replace"))
    metadata = ClipMetadata.from_document(document)
    frames = archive.read_float_array("signavox_frames")
    face_keys = [key for key in archive.names if key.startswith(_FACE_KEY_PREFIX)]
    face = {key.removeprefix(_FACE_KEY_PREFIX): archive.read_float_array(key) for key in face_keys}
    file_convention = MotionConvention(metadata.fps, "flat")
    return RawMotion(frames, file_convention, signs=metadata.signs, face=face)


def _read_smplx_rows(
    archive: NumpyArchive, key: str, shape: tuple[int, ...], options: ReadOptions
) -> RawMotion:
    check_no_pca_hands(archive)
    layout = _LAYOUTS_BY_WIDTH[shape[1]]
    file_convention = MotionConvention(archive.read_frame_rate(), archive.read_hand_convention())
    check_motion_header(shape[0], options, file_convention, layout.default_convention)
    rows = archive.read_float_array(key).reshape(shape)
    if rows.shape[1] == _SOKE_FEATURE_COUNT:
        _check_not_standardized(rows)
        rows = np.pad(rows, ((0, 0), (_SOKE_OMITTED_COLUMNS, 0)))
    frames = np.zeros((len(rows), frame.FRAME_SIZE), np.float32)
    for columns, offset in zip(_PART_COLUMNS, layout.part_offsets, strict=True):
        if offset is not None:
            frames[:, columns] = rows[:, offset : offset + columns.stop - columns.start]
    offset = layout.betas_offset
    betas = rows[:, offset:][:, :10] if offset else archive.read_per_frame_array(len(rows), "betas")
    return RawMotion(
        frames,
        file_convention,
        layout.default_convention,
        root_rotations=None if layout.name == "frame" else rows[:, :3],
        hands_seen=_read_hand_mask(archive, len(rows)),
        betas=betas,
    )


def _check_not_standardized(features: NDArray[np.float32]) -> None:
    """Reject SOKE `features` [T, 133] as its model outputs them, by their impossible fingers."""
    off_axis_angles = features[:, 30:120].reshape(-1, 2, 15, 3)[:, :, :12, :2].clip(-10, 10)
    deviations = np.sqrt((off_axis_angles**2).mean(axis=(1, 2, 3)))
    if len(features) and np.median(deviations) > _MAX_FINGER_DEVIATION:
        raise InvalidFileError(
            "The finger rotations are impossible, so these SOKE features are probably "
            "standardized. Save features * std + mean, with the statistics of their data set."
        )


def _select_motion_key(archive: NumpyArchive, layout: ArrayLayout | None) -> str:
    """Select the motion or landmark array by its key, or else by its shape."""
    keys = [key] if (key := archive.find_name(*_MOTION_KEYS)) else archive.names
    shapes = {key: _compute_row_shape(archive.read_header(key).shape) for key in keys}
    names = {width: row_layout.name for width, row_layout in _LAYOUTS_BY_WIDTH.items()}
    widths = {width: name for width, name in names.items() if layout in (None, name)}
    candidates = [key for key, shape in shapes.items() if len(shape) == 2 and shape[1] in widths]
    if layout is None:
        # A width of 258 or an SMPL-X layout takes precedence over other arrays of points.
        candidates += [key for key, shape in shapes.items() if shape[1:] == (LANDMARK_SIZE,)]
        candidates = candidates or [key for key in keys if is_landmark_shape(shapes[key])]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        message = f"The motion array is ambiguous ({', '.join(candidates):.200})"
        raise SignavoxError("option_needed", f"{message}: give --layout, or store only one.")
    actual = ", ".join(f"{key} {list(shape)}" for key, shape in shapes.items())
    expected = ", ".join(f"{width} ({name})" for width, name in widths.items())
    raise InvalidFileError(
        f"The file contains {actual or 'no array':.200}, but "
        f"{f'--layout {layout}' if layout else 'motion'} requires [frames, N] with N = {expected}."
        + ("" if layout else f" {LANDMARK_SHAPES_HINT}.")
    )


def _compute_row_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Flatten [T, joints, 3], squeeze a batch of size 1, or expand a single frame to [1, N]."""
    if shape[1:] in ((55, 3), (52, 3)):
        return shape[0], 3 * shape[1]
    if len(shape) in (3, 4) and shape[0] == 1 and not is_landmark_shape(shape):
        return shape[1:]
    return (1, *shape) if shape == (frame.FRAME_SIZE,) else shape


def _read_size(archive: NumpyArchive) -> tuple[float, float] | None:
    width, height = archive.read_scalar("width"), archive.read_scalar("height")
    if width is None or height is None:
        return None
    if not (width > 0 and height > 0):
        raise InvalidFileError(f"width and height must be positive, not {width:g}x{height:g}.")
    return width, height


def _read_hand_mask(archive: NumpyArchive, frame_count: int) -> NDArray[np.bool_] | None:
    """Read SignAvatars' hand detection flags as [`frame_count`, 2], if both arrays are valid."""
    keys = [key for key in ("left_valid", "right_valid") if key in archive.names]
    masks = [mask for mask in map(archive.read_array, keys) if mask.dtype.kind in "biuf"]
    if [mask.size for mask in masks] != [frame_count] * 2:
        return None
    return np.column_stack([mask.ravel() > 0 for mask in masks])
