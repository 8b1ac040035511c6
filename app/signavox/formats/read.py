"""The entry point for reading any motion format, shared by the CLI, the server and the importer."""

import stat
from contextlib import ExitStack, suppress
from copy import replace
from pathlib import Path

import numpy as np

from signavox.errors import LimitError, SignavoxError
from signavox.formats import bvh, gltf, json_file, npz, parquet, pose, video_reader
from signavox.formats.numpy_archive import make_pickle_error, open_numpy_archive
from signavox.formats.options import (
    ArrayLayout,
    HandConvention,
    ReadBounds,
    ReadOptions,
    make_option_error,
)
from signavox.formats.recording import InvalidFileError, LandmarkRecording, MotionRecording
from signavox.formats.separate_fits import merge_separate_fits
from signavox.motion.clip import Clip
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.rotations import FloatArray

__all__ = [
    "ArrayLayout", "HandConvention", "MotionRecording", "ReadBounds", "read_landmark_recording",
    "read_landmarks", "read_motion", "read_path", "read_recording",
]  # fmt: skip

# Each reader must check `ReadBounds.budget` before work that grows with the file's size.
_READERS = {
    ".json": json_file.read_json,
    ".npz": npz.read_npz,
    ".npy": npz.read_npz,
    ".pose": pose.read_pose,
    ".parquet": parquet.read_parquet,
    ".glb": gltf.read_gltf,
    ".vrma": gltf.read_gltf,
    ".bvh": bvh.read_bvh,
} | dict.fromkeys(video_reader.SUFFIXES, video_reader.read_video)
_PICKLE_SOURCES = {".pkl": "pickle", ".pickle": "pickle", ".pt": "torch", ".pth": "torch"}
# Bounds the temporary memory of forward kinematics.
_CHUNK_FRAMES = 1024


def read_recording(
    path: Path | str,
    *,
    layout: ArrayLayout | None = None,
    fps: float | None = None,
    hands: HandConvention | None = None,
    size: tuple[int, int] | None = None,
    bounds: ReadBounds | None = None,
    mirrored: bool = False,
    animation: str | None = None,
    smplx_model: Path | None = None,
) -> MotionRecording:
    """Read `path` at its native frame rate, converting its hands to the flat convention.

    `layout`, `fps` and `hands` describe the input. `size` is the width and height of the
    landmarks' source image. `mirrored` undoes mirroring, `animation` selects a glTF animation by
    name or index, and `smplx_model` provides the basis of PCA hands.
    """
    options = ReadOptions(layout, fps, hands, size, bounds or ReadBounds())
    options = replace(options, mirrored=mirrored, animation=animation, smplx_model=smplx_model)
    return read_path(Path(path), options)


def read_landmark_recording(path: Path, options: ReadOptions) -> LandmarkRecording:
    """Read `path` as landmarks, without fitting them to SMPL-X. SMPL-X motion is projected."""
    recording = read_path(path, replace(options, fits_landmarks=False))
    clip, landmarks, aspect = recording.clip, recording.landmarks, recording.aspect
    if landmarks is None or aspect is None:
        chunks = np.split(clip.frames, range(_CHUNK_FRAMES, len(clip.frames), _CHUNK_FRAMES))
        landmarks = np.concatenate([project(chunk, WIDE_CAMERA) for chunk in chunks])
        aspect = WIDE_CAMERA.aspect
    return LandmarkRecording(landmarks, clip.fps, aspect, clip.face)


def read_landmarks(path: Path, options: ReadOptions) -> tuple[FloatArray, float, float]:
    """Return the landmarks [T, 258], frame rate and aspect ratio of `read_landmark_recording`."""
    return read_landmark_recording(path, options)[:3]


def read_path(path: Path, options: ReadOptions) -> MotionRecording:
    """Read a file or a directory of separate fits. Every error message starts with `path`."""
    try:
        return _read_fit_directory(path, options) if path.is_dir() else _read_file(path, options)
    except OSError as error:
        message = f"{error.filename or path}: {error.strerror or error}."
        raise SignavoxError("unreadable_file", message) from None
    except LimitError as error:
        raise type(error)(f"{path}: {error}") from None
    except SignavoxError as error:
        raise SignavoxError(error.code, f"{path}: {error}") from None


def read_motion(
    path: Path | str,
    *,
    layout: ArrayLayout | None = None,
    fps: float | None = None,
    hands: HandConvention | None = None,
    size: tuple[int, int] | None = None,
) -> Clip:
    """Return only the clip from `read_recording`."""
    return read_recording(path, layout=layout, fps=fps, hands=hands, size=size).clip


def _read_file(path: Path, options: ReadOptions) -> MotionRecording:
    _check_file(path, options.bounds)
    suffix = path.suffix.lower()
    if suffix in _PICKLE_SOURCES:
        raise make_pickle_error(_PICKLE_SOURCES[suffix])
    if (reader := _READERS.get(suffix)) is None:
        subject = f"{suffix} files" if suffix else "Files with no extension"
        excluded_suffixes = () if options.bounds.allow_video else video_reader.SUFFIXES
        suffixes = ", ".join(name for name in _READERS if name not in excluded_suffixes)
        message = f"{subject} cannot be read. Supported extensions: {suffixes}."
        raise SignavoxError("unsupported_format", message)
    allowed_layouts = (None, "frame", "paper") if suffix == ".json" else (None,)
    if reader is not npz.read_npz and options.layout not in allowed_layouts:
        raise make_option_error(f"A {suffix} file defines its layout: omit --layout.")
    if reader is not gltf.read_gltf and options.animation is not None:
        raise make_option_error(f"A {suffix} file has no named animations: omit --animation.")
    return reader(path, options)


def _read_fit_directory(directory: Path, options: ReadOptions) -> MotionRecording:
    """Merge body.npz, hands.npz and face.npz. The last two default to body.npz if absent."""
    with ExitStack() as stack:
        archives = {}
        for part in ("body", "hands", "face"):
            path = directory / f"{part}.npz"
            with suppress(FileNotFoundError):
                _check_file(path, options.bounds)
                archives[part] = stack.enter_context(open_numpy_archive(path, options.bounds))
            if "body" not in archives:
                raise InvalidFileError("The path is not a file, nor a directory with a body.npz.")
        body = archives["body"]
        hands, face = archives.get("hands", body), archives.get("face", body)
        return merge_separate_fits(body, hands, face, options)


def _check_file(path: Path, bounds: ReadBounds) -> None:
    # `stat` raises the cause. `Path.exists` and `is_file` return False for every OSError.
    file_stat = path.stat()
    if not stat.S_ISREG(file_stat.st_mode):
        raise InvalidFileError("The path is not a regular file.")
    if not file_stat.st_size:
        raise InvalidFileError("It is empty (0 bytes).")
    bounds.check_size_limit(file_stat.st_size, "The file size")
