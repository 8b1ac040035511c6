"""Keyframe tracks from an untrusted .glb. Only its binary chunk is read: no URI is followed."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from signavox.formats.json_file import parse_json
from signavox.formats.options import ReadBounds
from signavox.formats.recording import InvalidFileError
from signavox.motion.rotations import FloatArray, normalize_vectors, slerp_quaternions

# The file header followed by the JSON chunk's header.
_HEADER = struct.Struct("<4sIII4s")
_CHUNK_HEADER_BYTES = 8
_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}


@dataclass(frozen=True)
class KeyframeTrack:
    times: FloatArray  # [K]
    values: FloatArray  # [K, n], or for a cubic spline [K, 3, n]: in-tangent, value, out-tangent
    interpolation: str

    @property
    def is_animated(self) -> bool:
        return bool(np.ptp(self.values, axis=0).max() > 1e-4)

    def sample_values(self, times: FloatArray, is_rotation: bool = False) -> FloatArray:
        # The tolerance matches a frame to a keyframe whose time was rounded to float32.
        lower = np.maximum(np.searchsorted(self.times, times * (1 + 2e-7) + 1e-6) - 1, 0)
        upper = np.minimum(lower + 1, len(self.times) - 1)
        interval = (self.times[upper] - self.times[lower])[:, None]
        t = np.clip((times - self.times[lower])[:, None] / np.maximum(interval, 1e-9), 0, 1)
        start, end = self.values[lower].astype(float), self.values[upper].astype(float)
        if self.interpolation == "STEP":
            return np.asarray(start)
        if self.interpolation == "CUBICSPLINE":
            tangents = interval * t * (1 - t) * ((1 - t) * start[:, 2] - t * end[:, 0])
            return np.asarray(start[:, 1] + t * t * (3 - 2 * t) * (end - start)[:, 1] + tangents)
        if is_rotation:
            return slerp_quaternions(normalize_vectors(start), normalize_vectors(end), t)
        return np.asarray(start + t * (end - start))


class GlbReader:
    def __init__(self, data: bytes, bounds: ReadBounds) -> None:
        if len(data) < _HEADER.size or data[:4] != b"glTF":
            raise InvalidFileError("The file is not a binary glTF file.")
        _, version, length, json_length, _ = _HEADER.unpack_from(data)
        if version != 2:
            raise InvalidFileError(f"The glTF version is {version}, expected 2.")
        if length > len(data):
            raise InvalidFileError(f"The file is truncated: it has {len(data)} of {length} bytes.")
        json_end = min(_HEADER.size + json_length, len(data))
        bounds.check_budget(json_end)
        self.document: dict[str, Any] = parse_json(data[_HEADER.size : json_end])
        self._binary = memoryview(data)[json_end + _CHUNK_HEADER_BYTES : length]
        self._bounds, self._decoded_bytes = bounds, 0

    def read_track(self, sampler: dict[str, Any]) -> KeyframeTrack:
        times = self.read_accessor(sampler["input"])[:, 0].astype(float)
        if (np.diff(times) < 0).any():
            raise InvalidFileError("The keyframe times are not in ascending order.")
        interpolation = sampler.get("interpolation", "LINEAR")
        shape = (len(times), 3, -1) if interpolation == "CUBICSPLINE" else (len(times), -1)
        values = self.read_accessor(sampler["output"]).reshape(shape)
        return KeyframeTrack(times, values, interpolation)

    def check_duration(self, sampler: dict[str, Any]) -> None:
        """Check the duration of one track, without decoding its values."""
        times = self.read_accessor(sampler["input"])[:, 0]
        self._bounds.check_duration_limit(float(times[-1]) - float(times[0]), fps=1)

    def read_accessor(self, index: int) -> FloatArray:
        """Return accessor `index` as [count, components], with integers normalized to floats."""
        accessor = self.document["accessors"][index]
        if "sparse" in accessor or "bufferView" not in accessor:
            raise InvalidFileError("The animation is sparse. Export it without sparse accessors.")
        view = self.document["bufferViews"][accessor["bufferView"]]
        if view.get("extensions"):
            raise InvalidFileError("The animation is compressed. Export it without meshopt.")
        if view["buffer"] != 0 or "uri" in self.document["buffers"][0]:
            raise InvalidFileError("Buffer URIs are never followed. Export a self-contained .glb.")
        dtype = np.dtype(_DTYPES[accessor["componentType"]])
        count, width = accessor["count"], _COMPONENT_COUNTS[accessor["type"]]
        stride = view.get("byteStride", width * dtype.itemsize)
        start, offset = view.get("byteOffset", 0), accessor.get("byteOffset", 0)
        fields = count, stride, start, offset, view["byteLength"]
        if any(type(value) is not int or value < 0 for value in fields):
            raise ValueError
        if count < 1 or stride < width * dtype.itemsize:
            raise ValueError
        buffer = self._binary[start : start + view["byteLength"]]
        # NumPy's own bounds check skips an empty buffer, and overflows for a large stride.
        if (end := offset + (count - 1) * stride + width * dtype.itemsize) > len(buffer):
            raise InvalidFileError(
                f"The file is corrupt: accessor {index} ends at byte {end} of a buffer view of "
                f"{len(buffer)} bytes."
            )
        values = np.ndarray((count, width), dtype, buffer, offset, (stride, dtype.itemsize))
        # The limit is cumulative, because any number of channels may reference the same bytes.
        self._decoded_bytes += 4 * values.size
        self._bounds.check_size(self._decoded_bytes, "The decoded animation")
        if dtype.kind != "f":
            return np.asarray(np.maximum(values / np.float32(np.iinfo(dtype).max), -1))
        if not (np.abs(values) < 1e9).all():
            raise InvalidFileError("The animation contains NaN or a value beyond ±1e9.")
        return np.asarray(values)
