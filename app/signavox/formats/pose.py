"""pose-format's .pose files of MediaPipe Holistic landmarks: reads 0.1 and 0.2, writes 0.2.

The pose-format package is not a dependency, because it installs 130 MB of video codecs.
"""

import io
import math
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from signavox.avatar.mesh import IndexArray
from signavox.formats import holistic
from signavox.formats.gltf import stack_face_weights
from signavox.formats.holistic import BODY_LANDMARK_NAMES, HAND_LANDMARK_NAMES, Links
from signavox.formats.landmark_recording import check_landmark_header, fit_landmark_recording
from signavox.formats.options import ReadBounds, ReadOptions, quote_input
from signavox.formats.recording import InvalidFileError, MotionRecording
from signavox.motion.clip import Clip
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.landmarks import layout
from signavox.motion.landmarks.project import compute_landmark_positions, get_hand_joints
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, Side

type Colors = Sequence[tuple[int, int, int]]
type PointIndices = dict[tuple[str, str], int]  # keyed by component name and point name

# The side of the square, orthographic front view.
IMAGE_SIZE_PIXELS, IMAGE_SIZE_METERS = 512, 1.28
# MediaPipe's y points down, and its z away from the camera.
_AXIS_SIGNS = np.array([1, -1, -1])
# pose-format stores x and y in pixels, and z in image widths.
_PIXEL_SCALE = np.array([IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS, 1])

_FINGER_COLORS = ((230, 120, 0), (0, 150, 60), (0, 110, 230), (140, 60, 200), (210, 40, 130))
_HAND_COLORS = ((90, 90, 90), *(color for color in _FINGER_COLORS for _ in range(4)))
_COMPONENTS: tuple[tuple[str, Sequence[str], Links, Colors], ...] = (
    ("POSE_LANDMARKS", BODY_LANDMARK_NAMES, holistic.BODY_LINKS, [(255, 0, 0)]),
    ("FACE_LANDMARKS", holistic.FACE_LANDMARK_NAMES, holistic.FACE_LINKS, [(128, 0, 0)]),
    ("LEFT_HAND_LANDMARKS", HAND_LANDMARK_NAMES, holistic.HAND_LINKS, _HAND_COLORS),
    ("RIGHT_HAND_LANDMARKS", HAND_LANDMARK_NAMES, holistic.HAND_LINKS, _HAND_COLORS),
    # Viewers render every component, so this one has no links.
    ("POSE_WORLD_LANDMARKS", BODY_LANDMARK_NAMES, (), [(255, 0, 0)]),
)
_POINT_NAMES = [name for _, names, _, _ in _COMPONENTS for name in names]
# The legs are outside the image.
_CONFIDENCE = np.array([not n.endswith(holistic.LEG_LANDMARK_NAMES) for n in _POINT_NAMES], "<f4")
_HIPS = [BODY_LANDMARK_NAMES.index("LEFT_HIP"), BODY_LANDMARK_NAMES.index("RIGHT_HIP")]
_CHUNK_FRAMES = 1024
_MAX_POINTS = 5000
_AXIS_COUNTS = {"XYZC": 3, "XYC": 2}
# Another person who is detected in a smaller fraction of the signer's frames is a false detection.
_MIN_PERSON_FRACTION = 0.1
# `reduce_holistic` drops the `layout.FACE` points. The means of these face mesh IDs replace them.
_FACE_FALLBACK_IDS = ((0, 0, 133, 362), (263, 362), (33, 133), (291,), (61,), (454,), (234,))


def encode_pose(clip: Clip) -> bytes:
    frame_count, face_weights = len(clip.frames), stack_face_weights(clip)
    # Joining a list of chunks would need twice the memory.
    file = io.BytesIO()
    file.write(struct.pack("<f4H", 0.2, IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS, 0, len(_COMPONENTS)))
    file.writelines(_encode_component(*component) for component in _COMPONENTS)
    file.write(struct.pack("<fIH", clip.fps, frame_count, 1))
    for start in range(0, frame_count, _CHUNK_FRAMES):
        rows = slice(start, start + _CHUNK_FRAMES)
        points = _project_points(compute_forward_kinematics(clip.frames[rows]), face_weights[rows])
        file.write(points.astype("<f4").tobytes())
    file.writelines([_CONFIDENCE.tobytes()] * frame_count)
    return file.getvalue()


def _project_points(global_pose: GlobalPose, face_weights: FloatArray) -> FloatArray:
    body, hands = compute_landmark_positions(global_pose)[0], get_hand_joints(global_pose)
    face = holistic.compute_face_landmarks(global_pose, face_weights)
    hips = body[:, _HIPS].mean(axis=1, keepdims=True)
    # Each MediaPipe component has its own depth origin.
    components = [(body, hips), (face, global_pose.positions[:, [JOINT_INDEX["head"]]])]
    components += [(hand, hand[:, :1]) for hand in hands.swapaxes(0, 1)]
    normalized = [
        (points - origin * (0, 0, 1)) * (_AXIS_SIGNS / IMAGE_SIZE_METERS) + (0.5, 0.5, 0)
        for points, origin in components
    ]
    return np.asarray(np.hstack([*normalized, (body - hips) * _AXIS_SIGNS]) * _PIXEL_SCALE)


def _encode_component(name: str, point_names: Sequence[str], links: Links, colors: Colors) -> bytes:
    counts = struct.pack("<3H", len(point_names), len(links), len(colors))
    tables = b"".join(np.array(table, "<u2").tobytes() for table in (links, colors))
    return _encode_strings([name, "XYZC"]) + counts + _encode_strings(point_names) + tables


def _encode_strings(strings: Iterable[str]) -> bytes:
    return b"".join(struct.pack("<H", len(string)) + string.encode("ascii") for string in strings)


class _BinaryReader:
    def __init__(self, data: bytes, bounds: ReadBounds) -> None:
        self.data, self.offset, self._bounds = data, 0, bounds

    def read_fields(self, format: str) -> tuple[Any, ...]:
        fields = struct.unpack_from("<" + format, self.data, self.offset)
        self.offset += struct.calcsize("<" + format)
        self._bounds.check_budget(self.offset)
        return fields

    def read_string(self) -> str:
        (length,) = self.read_fields("H")
        return str(self.read_fields(f"{length}s")[0], "utf-8", "replace")


def read_pose(path: Path, options: ReadOptions) -> MotionRecording:
    reader = _BinaryReader(path.read_bytes(), options.bounds)
    try:
        version, width, height, _, component_count = reader.read_fields("f4H")
        if (version := round(version, 3)) not in (0.1, 0.2):
            raise InvalidFileError("The file is not a .pose file of version 0.1 or 0.2.")
        point_indices, point_count, axis_count = _read_components(reader, component_count)
        fps, header_count, person_count = reader.read_fields("fIH" if version == 0.2 else "3H")
    except struct.error:
        raise InvalidFileError("The file is truncated, or is not a .pose file.") from None
    if not person_count:
        raise InvalidFileError("The file contains 0 people.")
    frame_bytes = 4 * (axis_count + 1) * point_count * person_count
    frame_count, remainder = divmod(len(reader.data) - reader.offset, frame_bytes)
    # Version 0.1 stores the frame count in 16 bits.
    if remainder or header_count != (frame_count if version == 0.2 else frame_count % 65536):
        raise InvalidFileError(
            f"The file is truncated or corrupt: {frame_count} of {header_count} frames."
        )
    if not frame_count:
        raise InvalidFileError("The file has no frames.")
    if not (size := (width, height) if width and height else options.size):
        raise InvalidFileError("The header has no image size: give --size WxH.")
    check_landmark_header(frame_count, options, fps := round(fps, 4) or None, size)
    options.bounds.check_budget(len(reader.data))
    values = np.frombuffer(reader.data, "<f4", offset=reader.offset)
    shape = frame_count, person_count, point_count
    points, confidence = np.split(values, [axis_count * math.prod(shape)])
    points, confidence = points.reshape(*shape, axis_count), confidence.reshape(shape)
    # Corrupt values can overflow before validation rejects them.
    with np.errstate(all="ignore"):
        signer = _select_signer(points, confidence, point_indices)
        landmarks = _extract_landmarks(points[signer], confidence[signer], point_indices, size)
    return fit_landmark_recording(landmarks, options, fps, size)


def _read_components(reader: _BinaryReader, component_count: int) -> tuple[PointIndices, int, int]:
    """Read the component headers. Return each point's index, the point count and the axis count."""
    axis_count = 0
    keys: list[tuple[str, str]] = []
    for _ in range(component_count):
        component, point_format = reader.read_string(), reader.read_string()
        point_count, link_count, color_count = reader.read_fields("3H")
        if point_format not in _AXIS_COUNTS:
            raise InvalidFileError(f"Point format is {quote_input(point_format)}, not XYZC or XYC.")
        axis_count = max(axis_count, _AXIS_COUNTS[point_format])
        if len(keys) + point_count > _MAX_POINTS:
            raise InvalidFileError(f"Over {_MAX_POINTS} points: not a MediaPipe Holistic file.")
        keys += [(component, reader.read_string()) for _ in range(point_count)]
        reader.read_fields(f"{4 * link_count + 6 * color_count}x")
    required = [("POSE_LANDMARKS", f"{side.name}_SHOULDER") for side in Side]
    required += [(f"{s.name}_HAND_LANDMARKS", name) for s in Side for name in HAND_LANDMARK_NAMES]
    for component, name in required:
        if (component, name) not in keys:
            raise InvalidFileError(f"MediaPipe Holistic's {name} is missing from {component}.")
    return {key: index for index, key in enumerate(keys)}, len(keys), axis_count


def _get_shoulder_indices(point_indices: PointIndices) -> list[int]:
    return [point_indices["POSE_LANDMARKS", f"{side.name}_SHOULDER"] for side in Side]


def _select_signer(
    points: FloatArray, confidence: FloatArray, point_indices: PointIndices
) -> tuple[IndexArray, IndexArray]:
    """Return frame and person indices [T] of the signer, whom a tracker may move between slots."""
    shoulders = _get_shoulder_indices(point_indices)
    has_position = (np.abs(points[:, :, shoulders, :2]) > 0).any(axis=-1)
    is_detected = (has_position & (confidence[:, :, shoulders] > 0)).all(axis=-1)
    person_counts = is_detected.sum(axis=1)
    if (shared_count := (person_counts > 1).sum()) > _MIN_PERSON_FRACTION * (
        person_counts > 0
    ).sum():
        raise InvalidFileError(
            f"The file has up to {person_counts.max()} people at once, in {shared_count} of "
            f"{len(points)} frames. Keep only the signer."
        )
    return np.arange(len(points)), (is_detected * is_detected.sum(axis=0)).argmax(axis=1)


def _extract_landmarks(
    points: FloatArray, confidence: FloatArray, point_indices: PointIndices, size: tuple[int, int]
) -> FloatArray:
    shoulders = _get_shoulder_indices(point_indices)
    centers = points[(confidence[:, shoulders] > 0).all(axis=1)][:, shoulders, :2].mean(axis=1)
    centers = centers[~np.isnan(centers).any(axis=1)]
    # Some tools store MediaPipe's fractions of the image size, not pixels.
    is_fractional = len(centers) and (np.abs(np.median(centers, axis=0) - 0.6) < 0.45).all()

    def gather_points(component: str, names: Iterable[object]) -> FloatArray:
        """Return x, y, z and confidence [T, n, 4], with zeros for undetected or absent points."""
        indices = np.array([point_indices.get((component, str(name)), -1) for name in names])
        values = np.zeros((len(points), len(indices), 4))
        values[..., : points.shape[-1]], values[..., 3] = points[:, indices], confidence[:, indices]
        # Interpolation by pose-format can overshoot a confidence of 1.
        values[..., 3] = np.minimum(values[..., 3], 1)
        values[..., :2] /= 1 if is_fractional else size
        is_detected = (
            (indices >= 0) & (values[..., 3] > 0) & ~np.isnan(values[..., :2]).any(axis=-1)
        )
        return np.where(is_detected[..., None] & ~np.isnan(values), values, 0)

    body = gather_points("POSE_LANDMARKS", BODY_LANDMARK_NAMES)
    hand_components = ("LEFT_HAND_LANDMARKS", "RIGHT_HAND_LANDMARKS")
    hands = np.stack([gather_points(name, HAND_LANDMARK_NAMES) for name in hand_components], axis=1)
    # Tools that resize a pose also offset its depth.
    _subtract_origin_depth(body, layout.SHOULDERS)
    _subtract_origin_depth(hands, [0])
    # Early pose-format versions stored depth in pixels, which gives an implausible depth range.
    if np.ptp(hands[..., 2], axis=-1).max() > 20 * np.ptp(hands[..., 0], axis=-1).max():
        body[..., 2] /= size[0]
        hands[..., 2] /= size[0]
    if ("POSE_LANDMARKS", "NOSE") not in point_indices:
        for index, face_ids in zip(layout.FACE, _FACE_FALLBACK_IDS, strict=True):
            body[:, index] = gather_points("FACE_LANDMARKS", face_ids).mean(axis=1) * (1, 1, 0, 1)
    return layout.join_landmarks(body, hands[..., :3])


def _subtract_origin_depth(points: FloatArray, origin_indices: list[int]) -> None:
    """Make the z of the detected `points` [..., N, 4] relative to the mean at `origin_indices`."""
    depths, is_detected = points[..., 2], points[..., 3] > 0
    origin_depth = depths.take(origin_indices, axis=-1).mean(axis=-1, keepdims=True)
    depths -= origin_depth * is_detected
