"""Penetration depth of the hands and forearms, on the avatar's posed mesh.

The depth is the largest distance from a vertex of one body part to the surface of another part that
contains it. This module shares no code or shape with `signavox.motion.collision`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from signavox.avatar.mesh import IndexArray, compute_skinning_transforms, load_avatar_mesh
from signavox.motion.clip import Clip
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray, compute_dot_product, normalize_vectors
from signavox.motion.skeleton import FINGER_JOINTS, JOINT_INDEX, Side

type PatchMask = NDArray[np.bool_]  # [T, P]

# Depths below this are reported as zero, which saves their exact computation.
MIN_REPORTED_METERS = 0.008
# Smaller connected components are hair, eyes, teeth and the tongue.
_MIN_COMPONENT_VERTICES = 1000
# The search uses one vertex from each cube of these sizes. Verification uses every triangle.
_PROBE_CELL_METERS, _OBSTACLE_CELL_METERS = 0.003, 0.01
_PATCH_VERTICES = 16
# Patches whose bounding boxes are farther apart are not compared.
_SEARCH_METERS = 0.01
# A vertex that is farther from every obstacle vertex is skipped, so depths saturate at this value.
_QUERY_METERS = 0.025
_MAX_VERIFIED_VERTICES = 24
_BODY_JOINTS = (
    "pelvis", "left_hip", "right_hip", "spine1", "spine2", "spine3", "left_collar", "right_collar",
    "neck", "head", "jaw",
)  # fmt: skip


class Penetration(NamedTuple):
    meters: float
    frame: int = 0
    parts: str = ""


@dataclass(frozen=True)
class _Part:
    name: str
    vertices: IndexArray  # [V]: mesh indices. Vertex i is in patch i % P, a group of nearby ones
    triangles: IndexArray  # [3, F]: mesh indices
    joints: IndexArray  # [J]: those with a nonzero skin weight
    main_joints: IndexArray  # [V]: indices into `joints` of the largest skin weights
    skinning_basis: FloatArray  # [4 J, V]: weighted homogeneous bind positions

    @classmethod
    def from_joints(cls, name: str, joints: list[int], cell_size: float) -> _Part:
        """Select the skin and clothes whose largest skin weight is on one of `joints`.

        `vertices` has one vertex from each cube of `cell_size`, and `triangles` is complete.
        """
        mesh, triangles = load_avatar_mesh(), _find_surface_triangles()
        weights = mesh.weights.toarray()
        triangles = triangles[np.isin(weights.argmax(axis=1), joints)[triangles].all(axis=1)]
        vertices = np.unique(triangles)
        rows = np.unique(mesh.positions[vertices] // cell_size, axis=0, return_index=True)[1]
        patches = np.array(_split_into_patches(vertices[rows], mesh.positions))
        # Column-major, so that a reduction over each patch is over contiguous rows.
        vertices = patches.T.ravel()
        used_joints = np.flatnonzero(weights[vertices].any(axis=0))
        weights = weights[vertices][:, used_joints]
        homogeneous = np.c_[mesh.positions[vertices], np.ones(len(vertices), np.float32)]
        basis = np.einsum("vj,vb->jbv", weights, homogeneous).reshape(-1, len(vertices))
        return cls(name, vertices, triangles.T, used_joints, weights.argmax(axis=1), basis)


class _PosedPart:
    def __init__(self, part: _Part, transforms: FloatArray, clip: Clip) -> None:
        self.part, self._transforms = part, transforms[:, part.joints]
        rows = self._transforms.transpose(0, 2, 1, 3).reshape(3 * len(transforms), -1)
        self.positions = (rows @ part.skinning_basis).reshape(len(transforms), 3, -1)
        if JOINT_INDEX["jaw"] in part.joints and clip.face:
            offsets = np.stack([_get_blendshape_offsets(part.name, name) for name in clip.face])
            weights = np.column_stack([*clip.face.values()])
            morph = (weights @ offsets.reshape(len(offsets), -1)).reshape(self.positions.shape)
            self.positions += transforms[:, JOINT_INDEX["head"], :, :3] @ morph
        patches = self.positions.reshape(len(transforms), 3, _PATCH_VERTICES, -1)
        self.lower, self.upper = patches.min(axis=2), patches.max(axis=2)

    def select_vertices(self, patch_mask: PatchMask) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Return the frames, indices and (x, y, z, frame) of the vertices in `patch_mask`."""
        frames, vertices = np.nonzero(np.tile(patch_mask, _PATCH_VERTICES))
        return frames, vertices, np.c_[self.positions[frames, :, vertices], frames]

    def compute_normals(self, frames: IndexArray, vertices: IndexArray) -> FloatArray:
        joints = self.part.main_joints[vertices]
        normals = load_avatar_mesh().normals[self.part.vertices[vertices]]
        return np.asarray(np.einsum("nab,nb->na", self._transforms[frames, joints, :, :3], normals))


def _find_surface_triangles() -> IndexArray:
    mesh = load_avatar_mesh()
    _, welded = np.unique(mesh.positions.round(5), axis=0, return_inverse=True)
    edges = welded[mesh.triangles].ravel(), welded[np.roll(mesh.triangles, 1, axis=1)].ravel()
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(welded.max() + 1,) * 2)
    labels = connected_components(graph, directed=False)[1]
    sizes = np.bincount(labels)[labels[welded[mesh.triangles[:, 0]]]]
    return np.asarray(mesh.triangles[sizes >= _MIN_COMPONENT_VERTICES])


def _split_into_patches(vertices: IndexArray, positions: FloatArray) -> list[IndexArray]:
    if len(vertices) <= _PATCH_VERTICES:
        return [np.resize(vertices, _PATCH_VERTICES)]
    points = positions[vertices]
    vertices = vertices[points[:, np.ptp(points, axis=0).argmax()].argsort()]
    middle = _PATCH_VERTICES * max(round(len(vertices) / _PATCH_VERTICES / 2), 1)
    halves = vertices[:middle], vertices[middle:]
    return [patch for half in halves for patch in _split_into_patches(half, positions)]


@cache
def _load_parts() -> dict[str, _Part]:
    joints = {"body": [JOINT_INDEX[name] for name in _BODY_JOINTS]}
    for side in Side:
        shoulder, *forearm = map(side.get_joint_index, ("shoulder", "elbow", "wrist"))
        forearm += np.r_[FINGER_JOINTS[side]].tolist()
        joints[f"{side.name.lower()} forearm or hand"] = forearm
        joints[f"{side.name.lower()} arm"] = [shoulder, *forearm]
    cell_sizes = {n: _PROBE_CELL_METERS if "hand" in n else _OBSTACLE_CELL_METERS for n in joints}
    return {name: _Part.from_joints(name, joints[name], cell_sizes[name]) for name in joints}


@cache
def _get_blendshape_offsets(part_name: str, blendshape: str) -> FloatArray:
    mesh = load_avatar_mesh()
    offsets = np.zeros_like(mesh.positions)
    offsets[: mesh.blendshapes[blendshape].shape[1]] = mesh.blendshapes[blendshape][0]
    return offsets[_load_parts()[part_name].vertices].T


def measure_penetration(clip: Clip) -> Penetration:
    """Return the deepest penetration of a hand or forearm into the head, torso or other arm."""
    transforms = compute_skinning_transforms(compute_forward_kinematics(clip.frames))
    transforms = transforms.astype(np.float32)
    posed = {name: _PosedPart(part, transforms, clip) for name, part in _load_parts().items()}

    @cache
    def pose_mesh(index: int) -> FloatArray:
        """Return the renderer's vertices [3, V] for frame `index`."""
        face = {name: float(weights[index]) for name, weights in clip.face.items()}
        return np.ascontiguousarray(load_avatar_mesh().apply_pose(clip.frames[index], face)[0].T)

    deepest = Penetration(0.0)
    for side in Side:
        probe = posed[f"{side.name.lower()} forearm or hand"]
        for name in ("body", f"{side.opposite.name.lower()} arm"):
            deepest = _find_deeper_vertex(probe, posed[name], pose_mesh, deepest)
    return deepest if deepest.meters >= MIN_REPORTED_METERS else Penetration(0.0)


def _find_nearby_patches(probe: _PosedPart, obstacle: _PosedPart) -> tuple[PatchMask, PatchMask]:
    lower, upper = probe.lower - _SEARCH_METERS, probe.upper + _SEARCH_METERS
    overlaps_probe = (lower.min(axis=2, keepdims=True) < obstacle.upper) & (
        upper.max(axis=2, keepdims=True) > obstacle.lower
    )
    frames, patches = np.nonzero(overlaps_probe.all(axis=1))
    overlaps = (lower[frames] < obstacle.upper[frames, :, patches, None]) & (
        upper[frames] > obstacle.lower[frames, :, patches, None]
    )
    rows, probe_patches = np.nonzero(overlaps.all(axis=1))
    probe_mask, obstacle_mask = (np.zeros_like(p.lower[:, 0], bool) for p in (probe, obstacle))
    probe_mask[frames[rows], probe_patches] = obstacle_mask[frames[rows], patches[rows]] = True
    return probe_mask, obstacle_mask


def _find_deeper_vertex(
    probe: _PosedPart,
    obstacle: _PosedPart,
    pose_mesh: Callable[[int], FloatArray],
    deepest: Penetration,
) -> Penetration:
    """Rank vertices by their depth below the nearest vertex's tangent plane, then verify them."""
    probe_mask, obstacle_mask = _find_nearby_patches(probe, obstacle)
    if not probe_mask.any():
        return deepest
    frames, _, points = probe.select_vertices(probe_mask)
    _, vertices, targets = obstacle.select_vertices(obstacle_mask)
    tree = KDTree(targets, 32, balanced_tree=False, compact_nodes=False)
    distances, nearest = map(np.asarray, tree.query(points, distance_upper_bound=_QUERY_METERS))
    mask = np.isfinite(distances) & (distances > max(deepest.meters, MIN_REPORTED_METERS))
    frames, points, nearest = frames[mask], points[mask, :3], nearest[mask]
    normals = obstacle.compute_normals(frames, vertices[nearest])
    estimates = compute_dot_product(targets[nearest, :3] - points, normals)[:, 0]
    for index in np.argsort(-estimates)[:_MAX_VERIFIED_VERTICES]:
        if estimates[index] <= 0.8 * max(deepest.meters, MIN_REPORTED_METERS):
            break
        offsets = pose_mesh(int(frames[index])) - points[index, :, None].astype(np.float32)
        corners = offsets.take(obstacle.part.triangles, axis=1)
        if _compute_winding_number(corners) > 0.5:
            parts = f"{probe.part.name} in {obstacle.part.name}"
            depth = _compute_surface_distance(corners)
            deepest = max(deepest, Penetration(depth, int(frames[index]), parts))
    return deepest


def _compute_winding_number(corners: FloatArray) -> float:
    """Return about 1 if the triangles `corners` [xyz, 3, F] enclose the origin, and 0 if not."""
    a, b, c = (corners / np.sqrt((corners**2).sum(axis=0))).swapaxes(0, 1)
    volume = sum(a[i] * (b[i - 2] * c[i - 1] - b[i - 1] * c[i - 2]) for i in range(3))
    return float(np.arctan2(volume, 1 + (a * (b + c) + b * c).sum(axis=0)).sum() / (2 * np.pi))


def _compute_surface_distance(corners: FloatArray) -> float:
    """Return the distance from the origin to the nearest of the triangles `corners`."""
    corner_distances = np.sqrt((corners**2).sum(axis=0).min(axis=0))
    corners = np.moveaxis(corners[..., corner_distances < corner_distances.min() + 0.02], 0, -1)
    edges = np.roll(corners, -1, axis=0) - corners
    squared_lengths = np.maximum(compute_dot_product(edges, edges), 1e-12)
    fractions = (-compute_dot_product(corners, edges) / squared_lengths).clip(0, 1)
    edge_distance = np.linalg.norm(corners + fractions * edges, axis=-1).min()
    normals = normalize_vectors(np.cross(edges[0], edges[1]))
    projects_inside = (compute_dot_product(np.cross(corners, edges), normals) > 0).all(axis=0)
    plane_distances = np.abs(compute_dot_product(corners[0], normals))[projects_inside]
    return float(plane_distances.min(initial=edge_distance))
