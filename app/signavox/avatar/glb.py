"""The binary glTF container (one JSON document and one buffer), and the avatar's asset."""

import copy
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from signavox.motion.skeleton import JOINT_COUNT

AVATAR_PATH = Path(__file__).with_name("avatar.glb")
# Nodes 0 to 54 are the joints, in `JOINT_NAMES` order. This node and mesh have the morph targets.
FACE_NODE, FACE_MESH = JOINT_COUNT, 0
VERTEX_BUFFER, INDEX_BUFFER = 34962, 34963

_DTYPES = {5121: "u1", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_TYPES = {np.dtype(dtype): code for code, dtype in _DTYPES.items()}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_ACCESSOR_TYPES = {width: name for name, width in _COMPONENT_COUNTS.items()}
_FILE_HEADER = struct.Struct("<4sII")
_CHUNK_HEADER = struct.Struct("<I4s")


@dataclass(frozen=True)
class Glb:
    """A parsed, trusted .glb with tightly packed buffer views, as `GlbWriter` produces."""

    document: dict[str, Any]
    binary: bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> Glb:
        length, _ = _CHUNK_HEADER.unpack_from(data, _FILE_HEADER.size)
        start = _FILE_HEADER.size + _CHUNK_HEADER.size
        end = start + length
        return cls(orjson.loads(data[start:end]), data[end + _CHUNK_HEADER.size :])

    def read_accessor(self, index: int) -> NDArray[Any]:
        """Return accessor `index` as [count, components], with normalized integers as floats."""
        accessor = self.document["accessors"][index]
        count, width = accessor["count"], _COMPONENT_COUNTS[accessor["type"]]
        dtype = _DTYPES[accessor["componentType"]]
        values = np.zeros((count, width), dtype)
        if "bufferView" in accessor:
            values[:] = self._read_view(accessor, dtype).reshape(count, width)
        if sparse := accessor.get("sparse"):
            rows = self._read_view(sparse["indices"], _DTYPES[sparse["indices"]["componentType"]])
            values[rows] = self._read_view(sparse["values"], dtype).reshape(-1, width)
        if accessor.get("normalized"):
            return values.astype(np.float32) / int(np.iinfo(values.dtype).max)
        return values

    def _read_view(self, reference: dict[str, Any], dtype: str) -> NDArray[Any]:
        view = self.document["bufferViews"][reference["bufferView"]]
        start = view["byteOffset"]
        return np.frombuffer(self.binary[start : start + view["byteLength"]], dtype)


class GlbWriter:
    """Appends accessors to a copy of `base`. Callers may modify `document` before `to_bytes`."""

    def __init__(self, base: Glb) -> None:
        self.document = copy.deepcopy(base.document)
        self._binary = bytearray(base.binary)

    def add_accessor(self, values: NDArray[Any], target: int | None = None, **fields: Any) -> int:
        """Store `values` [count, components] and return the new accessor's index."""
        return self._append_accessor(values, bufferView=self._add_view(values, target), **fields)

    def add_sparse_accessor(self, values: NDArray[Any]) -> int:
        """Store only the nonzero rows of `values` and return the new accessor's index."""
        rows = np.flatnonzero(values.any(axis=1)).astype(np.min_scalar_type(len(values)))
        index_view, value_view = self._add_view(rows), self._add_view(values[rows])
        indices = {"bufferView": index_view, "componentType": _COMPONENT_TYPES[rows.dtype]}
        sparse = {"count": len(rows), "indices": indices, "values": {"bufferView": value_view}}
        return self._append_accessor(values, sparse=sparse)

    def to_bytes(self) -> bytes:
        text = orjson.dumps(self.document | {"buffers": [{"byteLength": len(self._binary)}]})
        text += b" " * (-len(text) % 4)
        json_chunk = _CHUNK_HEADER.pack(len(text), b"JSON") + text
        chunks = (json_chunk, _CHUNK_HEADER.pack(len(self._binary), b"BIN\0"), self._binary)
        byte_count = _FILE_HEADER.size + sum(map(len, chunks))
        return b"".join([_FILE_HEADER.pack(b"glTF", 2, byte_count), *chunks])

    def _append_accessor(self, values: NDArray[Any], **fields: Any) -> int:
        fields |= {"componentType": _COMPONENT_TYPES[values.dtype], "count": len(values)}
        fields["type"] = _ACCESSOR_TYPES[values.shape[1]]
        # glTF requires bounds for positions and animation times.
        if values.dtype.kind == "f":
            fields |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        return self._append_entry("accessors", fields)

    def _add_view(self, values: NDArray[Any], target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": len(self._binary), "byteLength": values.nbytes}
        self._binary += values.tobytes() + bytes(-values.nbytes % 4)
        return self._append_entry("bufferViews", view | ({"target": target} if target else {}))

    def _append_entry(self, key: str, entry: dict[str, Any]) -> int:
        entries = self.document.setdefault(key, [])
        entries.append(entry)
        return len(entries) - 1


@cache
def load_avatar_glb() -> Glb:
    """Return the cached avatar. Do not mutate it: `GlbWriter` makes a copy."""
    return Glb.from_bytes(AVATAR_PATH.read_bytes())


def get_blendshape_names() -> tuple[str, ...]:
    """Return the 52 ARKit blendshape names, in morph target order."""
    return tuple(load_avatar_glb().document["meshes"][FACE_MESH]["extras"]["targetNames"])
