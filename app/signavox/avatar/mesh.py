"""The avatar's mesh, posed as in glTF: morph targets, then linear blend skinning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from signavox.avatar.glb import FACE_MESH, get_blendshape_names, load_avatar_glb
from signavox.errors import SignavoxError
from signavox.motion.frame import validate_frames
from signavox.motion.kinematics import GlobalPose, compute_forward_kinematics
from signavox.motion.rotations import FloatArray, normalize_vectors, rotate_vectors
from signavox.motion.skeleton import JOINT_COUNT, REST_JOINTS

type IndexArray = NDArray[np.intp]
type FaceWeights = Mapping[str, float]  # keyed by ARKit blendshape name


class PosableMesh(Protocol):
    """The mesh interface that the renderer requires. See `SkinnedMesh` for shapes and units."""

    @property
    def colors(self) -> FloatArray: ...
    @property
    def triangles(self) -> IndexArray: ...
    def apply_pose(
        self, frame: FloatArray, face: FaceWeights | None = None
    ) -> tuple[FloatArray, FloatArray]: ...


@dataclass(frozen=True)
class SkinnedMesh:
    """A mesh in the bind pose, in meters. The vertices that have blendshapes come first."""

    positions: FloatArray  # [V, 3]
    normals: FloatArray  # [V, 3]
    colors: FloatArray  # [V, 3], linear RGB
    triangles: IndexArray  # [F, 3], counterclockwise winding
    weights: csr_array[np.float32]  # [V, 55] skin weights
    blendshapes: Mapping[str, FloatArray]  # [2, face vertices, 3], position and normal offsets

    def apply_pose(
        self, frame: FloatArray, face: FaceWeights | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the vertex positions and normals [V, 3] for `frame` [206] and `face`."""
        validate_frames(frame[None])
        morphed = np.stack([self.positions, self.normals])
        for name, weight in (face or {}).items():
            if name not in self.blendshapes:
                raise SignavoxError("invalid_face", f"{name!r} is not an ARKit blendshape.")
            if not math.isfinite(weight):
                raise SignavoxError("invalid_face", f"The weight of {name} is NaN or infinite.")
            morphed[:, : self.blendshapes[name].shape[1]] += weight * self.blendshapes[name]
        transforms = compute_skinning_transforms(compute_forward_kinematics(frame))
        blended = (self.weights @ transforms.astype(np.float32).reshape(-1, 12)).reshape(-1, 3, 4)
        linear, translations = blended[..., :3], blended[..., 3]
        positions, normals = (np.einsum("vab,vb->va", linear, vectors) for vectors in morphed)
        return positions + translations, normalize_vectors(normals)


def compute_skinning_transforms(global_pose: GlobalPose) -> FloatArray:
    """Return each joint's transform [55, 3, 4] from the bind pose to `global_pose`."""
    translations = global_pose.positions - rotate_vectors(global_pose.orientations, REST_JOINTS)
    return np.concatenate([global_pose.orientations, translations[..., None]], axis=-1)


@cache
def load_avatar_mesh() -> SkinnedMesh:
    glb = load_avatar_glb()
    primitives = [mesh["primitives"][0] for mesh in glb.document["meshes"]]

    def read_attribute(name: str) -> FloatArray:
        return np.vstack([glb.read_accessor(entry["attributes"][name]) for entry in primitives])

    triangles, vertex_count = [], 0
    for primitive in primitives:
        indices = glb.read_accessor(primitive["indices"]).astype(np.intp)
        triangles.append(indices.reshape(-1, 3) + vertex_count)
        vertex_count += glb.document["accessors"][primitive["attributes"]["POSITION"]]["count"]
    weights = np.zeros((vertex_count, JOINT_COUNT), np.float32)
    joints = read_attribute("JOINTS_0").astype(np.intp)
    np.add.at(weights, (np.arange(vertex_count)[:, None], joints), read_attribute("WEIGHTS_0"))
    targets = zip(get_blendshape_names(), primitives[FACE_MESH]["targets"], strict=True)
    blendshapes = {
        name: np.stack([glb.read_accessor(target["POSITION"]), glb.read_accessor(target["NORMAL"])])
        for name, target in targets
    }
    positions, normals, colors = map(read_attribute, ("POSITION", "NORMAL", "COLOR_0"))
    return SkinnedMesh(
        positions, normals, colors[:, :3], np.vstack(triangles), csr_array(weights), blendshapes
    )
