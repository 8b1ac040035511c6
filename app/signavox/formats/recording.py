"""The result types that all readers share, and the validation that converts raw data to a clip."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.avatar.glb import get_blendshape_names
from signavox.errors import SignavoxError
from signavox.formats.options import HandConvention, ReadOptions, make_option_error, quote_input
from signavox.formats.root_rotation import apply_root_tilt, compute_camera_yaw
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import Frames, add_mean_hand_pose, validate_frames
from signavox.motion.rotations import FloatArray, to_matrix

_MIN_FPS, _MAX_FPS = 1, 1000


class InvalidFileError(SignavoxError):
    def __init__(self, message: str) -> None:
        super().__init__("invalid_file", message)
        self.args = (message,)


def make_missing_option_error(
    *, fps: bool = False, hands: bool = False, size: bool = False
) -> SignavoxError:
    missing = ["its rate (give --fps)"] * fps
    missing += ["its hand convention (give --hands flat or --hands relaxed)"] * hands
    missing += ["its image size (give --size WxH)"] * size
    return SignavoxError("option_needed", f"The file does not specify {' or '.join(missing)}.")


def round_frame_rate(fps: float) -> float:
    """Return the nominal rate for `fps` derived from rounded times: 30 or 29.97, not 30.0003."""
    integer_fps = float(np.round(fps))
    return integer_fps if math.isclose(fps, integer_fps, rel_tol=5e-4) else round(float(fps), 3)


def resolve_frame_rate(
    file_fps: float | None, options: ReadOptions, default_fps: float | None = None
) -> float:
    """Return the first of `file_fps`, `options.fps` and `default_fps` that is set."""
    for fps in (file_fps, options.fps):
        if fps is not None and not _MIN_FPS <= fps <= _MAX_FPS:
            raise InvalidFileError(f"Frame rate must be {_MIN_FPS} to {_MAX_FPS} fps, not {fps:g}.")
    # The tolerance accepts 30 for 29.97.
    if options.fps and file_fps and not math.isclose(options.fps, file_fps, rel_tol=0.002):
        raise make_option_error(
            f"The file is stored at {file_fps:g} fps, not {options.fps:g}. "
            "--fps is the input frame rate: omit it."
        )
    if not (fps := file_fps or options.fps or default_fps):
        raise make_missing_option_error(fps=True)
    return fps


def parse_float_array(values: Any, name: str) -> NDArray[np.float32]:
    """Convert an array or nested lists to float32, rejecting strings, nulls and ragged rows."""
    try:
        # Check first: NumPy would allocate the size of the longest string for every element.
        array = np.asarray(None if _contains_string(values) else values)
    except ValueError:
        raise InvalidFileError(f"The rows of {name} differ in length.") from None
    check_numeric_dtype(array.dtype, name)
    # Overflow produces infinity, which later validation reports.
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
    # A signaling NaN would warn in each later operation.
    return np.where(mask, np.float32("nan"), array) if (mask := np.isnan(array)).any() else array


def check_numeric_dtype(dtype: np.dtype[Any], name: str) -> None:
    if dtype.kind not in "fiu":
        raise InvalidFileError(f"{name} contains a string, null or other non-numeric value.")


def check_blendshape_name(name: str) -> None:
    if name not in get_blendshape_names():
        raise InvalidFileError(f"{quote_input(name)} is not an ARKit blendshape.")


def _contains_string(values: Any) -> bool:
    elements = [values]
    while (element_types := set(map(type, elements))) == {list}:
        elements = list(chain.from_iterable(elements))
    return str in element_types


@dataclass(frozen=True)
class MotionConvention:
    """A frame rate and a hand convention. None means unknown."""

    fps: float | None = None
    hands: HandConvention | None = None


def check_motion_header(
    frame_count: int, options: ReadOptions, stored: MotionConvention, default: MotionConvention
) -> tuple[float, HandConvention, slice]:
    """Run the checks that need no frames. Return the rate, hand convention and selected frames."""
    if options.hands and stored.hands and options.hands != stored.hands:
        raise make_option_error(f"The file has {stored.hands} hands: omit --hands.")
    if not (hands := stored.hands or options.hands or default.hands):
        has_fps = stored.fps or options.fps or default.fps
        raise make_missing_option_error(fps=not has_fps, hands=True)
    fps = resolve_frame_rate(stored.fps, options, default.fps)
    frame_slice = options.select_frames(frame_count, fps)
    options.bounds.check_duration(len(range(frame_count)[frame_slice]), fps)
    return fps, hands, frame_slice


@dataclass(frozen=True)
class MotionRecording:
    """A clip with its per-frame source data. Fields that the file does not provide are None."""

    clip: Clip
    landmarks: FloatArray | None = None  # [T, 258], the input of the fit
    aspect: float | None = None  # width / height of the landmarks' source image
    root_yaw: FloatArray | None = None  # [T], radians; 0 faces the camera
    hands_seen: NDArray[np.bool_] | None = None  # [T, 2] detection mask, indexed by Side
    betas: FloatArray | None = None  # [T, n], SMPL-X shape coefficients


class LandmarkRecording(NamedTuple):
    landmarks: FloatArray  # [T, 258]
    fps: float
    aspect: float  # width / height of the image
    face: Mapping[str, NDArray[np.float32]]  # ARKit name to weights [T]


@dataclass(frozen=True)
class RawMotion:
    """Unvalidated motion. Precedence: `file_convention`, the options, `default_convention`."""

    frames: Frames
    file_convention: MotionConvention = MotionConvention()
    default_convention: MotionConvention = MotionConvention()
    signs: tuple[SignSpan, ...] = ()
    face: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    root_rotations: FloatArray | None = None  # [T, 3]
    hands_seen: NDArray[np.bool_] | None = None
    betas: FloatArray | None = None

    def to_recording(self, options: ReadOptions) -> MotionRecording:
        if not self.frames.size:
            raise InvalidFileError("The file has no frames.")
        validate_frames(self.frames)
        fps, hands, frame_slice = check_motion_header(
            len(self.frames), options, self.file_convention, self.default_convention
        )
        self._validate_annotations(len(self.frames))
        frames = add_mean_hand_pose(self.frames) if hands == "relaxed" else self.frames
        yaw = None
        if self.root_rotations is not None:
            if not (np.abs(self.root_rotations) < 1e3).all():
                raise InvalidFileError("The root rotation contains NaN or a value beyond ±1000.")
            root_matrices = to_matrix(self.root_rotations)
            frames, yaw = apply_root_tilt(frames, root_matrices), compute_camera_yaw(root_matrices)
        betas = self.betas if self.betas is not None and np.isfinite(self.betas).all() else None
        signs = self.signs if options.time_range is None else ()
        face = {name: weights[frame_slice] for name, weights in self.face.items()}
        clip = Clip(frames[frame_slice], fps, signs, face)
        hands_seen = None if self.hands_seen is None else self.hands_seen[frame_slice]
        if options.mirrored:
            clip = clip.mirror_sides()
            yaw = None if yaw is None else -yaw
            hands_seen = None if hands_seen is None else hands_seen[:, ::-1]
        return MotionRecording(
            clip,
            root_yaw=None if yaw is None else yaw[frame_slice],
            hands_seen=hands_seen,
            betas=None if betas is None else betas[frame_slice],
        )

    def _validate_annotations(self, frame_count: int) -> None:
        for index, sign in enumerate(self.signs):
            if not 0 <= sign.start < sign.end <= frame_count:
                raise InvalidFileError(
                    f"Sign {index} has start {sign.start} and end {sign.end}, "
                    f"expected 0 <= start < end <= {frame_count}."
                )
        for name, weights in self.face.items():
            check_blendshape_name(name)
            if weights.shape != (frame_count,):
                raise InvalidFileError(f"{name} needs a weight for each of {frame_count} frames.")
            if not (np.abs(weights - 0.5) <= 0.501).all():
                raise InvalidFileError(f"The weights of {name} must be between 0 and 1.")
