"""A skinned mesh under construction, and the geometry operations on it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from signavox.avatar.mesh import IndexArray
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import JOINT_COUNT, JOINT_INDEX

_BLENDSHAPE_COUNT = 52
_VERTEX_FIELDS = ("positions", "colors", "weights", "blendshapes")


@dataclass(frozen=True)
class MeshPart:
    triangles: IndexArray  # [F, 3]
    positions: FloatArray  # [V, 3]
    colors: FloatArray  # [V, 3], sRGB from 0 to 255
    weights: FloatArray  # [V, 55]
    blendshapes: FloatArray  # [V, 52, 3]

    @classmethod
    def create_rigid(
        cls, triangles: IndexArray, positions: FloatArray, colors: Any, joint: str
    ) -> MeshPart:
        """Create a part that is skinned only to `joint` and has zero blendshape offsets."""
        count = len(positions)
        weights = np.tile(np.eye(JOINT_COUNT)[JOINT_INDEX[joint]], (count, 1))
        colors = np.zeros((count, 3)) + colors
        return cls(triangles, positions, colors, weights, np.zeros((count, _BLENDSHAPE_COUNT, 3)))

    @property
    def area_vectors(self) -> FloatArray:
        """Triangle normals [F, 3], with a length of twice the triangle's area."""
        a, b, c = self.positions[self.triangles.T]
        return np.cross(b - a, c - a)

    @property
    def normals(self) -> FloatArray:
        sums = np.zeros_like(self.positions)
        np.add.at(sums, self.triangles, self.area_vectors[:, None])
        return normalize_vectors(sums)

    @property
    def edges(self) -> IndexArray:
        """Directed edges [3F, 2], in winding order."""
        return self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)

    @property
    def boundary_edges(self) -> IndexArray:
        """The edges that belong to only one triangle."""
        edges, vertex_count = self.edges, len(self.positions)
        return edges[~np.isin(edges @ (vertex_count, 1), edges @ (1, vertex_count))]

    def apply_color(self, color: Any, opacity: Any = 1.0) -> MeshPart:
        deltas = np.reshape(opacity, (-1, 1)) * (np.array(color) - self.colors)
        return replace(self, colors=self.colors + deltas)

    def displace_vertices(self, offsets: FloatArray) -> MeshPart:
        return replace(self, positions=self.positions + offsets)

    def extract_submesh(self, triangles: IndexArray) -> MeshPart:
        """Return a part with only `triangles` and the vertices that they reference."""
        vertices, indices = np.unique(triangles, return_inverse=True)
        fields = (getattr(self, name)[vertices] for name in _VERTEX_FIELDS)
        return MeshPart(indices.reshape(-1, 3), *fields)

    def interpolate_vertices(
        self, triangles: IndexArray, source_indices: IndexArray, source_weights: FloatArray
    ) -> MeshPart:
        """Return a part whose vertices blend `source_indices` [V, K] by `source_weights` [V, K]."""
        fields = (getattr(self, name)[source_indices] for name in _VERTEX_FIELDS)
        blended = (np.einsum("vk,vk...->v...", source_weights, values) for values in fields)
        return MeshPart(triangles, *blended)

    def smooth_vertex_values(
        self, values: FloatArray, strength: FloatArray, iteration_count: int
    ) -> FloatArray:
        """Apply Laplacian smoothing to `values` [V, K], with a step size of `strength` [V]."""
        start, end = np.concatenate([self.edges, self.boundary_edges[:, ::-1]]).T
        edge_weights = 1 / np.bincount(start)[start]
        adjacency = csr_array((edge_weights, (start, end)), shape=(len(values), len(values)))
        for _ in range(iteration_count):
            values = values + strength[:, None] * (adjacency @ values - values)
        return values

    def clip_to_field(self, field: FloatArray) -> MeshPart:
        """Return the region where `field` [V] is positive, splitting triangles at its zero set."""
        split_vertices: dict[tuple[int, int], int] = {}  # keyed by edge
        triangles = []
        for corners in self.triangles.tolist():
            polygon = []
            for a, b in zip(corners, corners[1:] + corners[:1], strict=True):
                if field[a] > 0:
                    polygon.append(a)
                if (field[a] > 0) != (field[b] > 0):
                    next_index = len(field) + len(split_vertices)
                    polygon.append(split_vertices.setdefault((min(a, b), max(a, b)), next_index))
            triangles += [(polygon[0], *polygon[n : n + 2]) for n in range(1, len(polygon) - 1)]
        split_edges = np.array(list(split_vertices))
        reversed_edges = split_edges[:, ::-1]
        weights = np.abs(field[reversed_edges])
        weights /= weights.sum(axis=1, keepdims=True)
        boundary = self.interpolate_vertices(self.triangles[:0], split_edges, weights)
        return merge_parts(self, boundary).extract_submesh(np.array(triangles))

    def cast_rays(
        self, origins: FloatArray, directions: FloatArray, triangles: IndexArray | None = None
    ) -> MeshPart:
        """Return a part with a vertex at each ray's first front-face hit, joined by `triangles`."""
        a, b, c = self.positions[self.triangles.T]
        normals = self.area_vectors
        hit_vertices, barycentrics = [], []
        for origin, direction in zip(*np.broadcast_arrays(origins, directions), strict=True):
            determinant = np.minimum(normals @ direction, -1e-18)
            cross = np.cross(a - origin, direction)
            u, v = (cross * (c - a)).sum(1) / determinant, (cross * (a - b)).sum(1) / determinant
            distance = ((a - origin) * normals).sum(1) / determinant
            is_inside = (np.minimum(u, v) > -1e-9) & (u + v < 1 + 1e-9)
            hits = np.flatnonzero(is_inside & (distance > 0) & (determinant < -1e-18))
            nearest = hits[distance[hits].argmin()]
            hit_vertices.append(self.triangles[nearest])
            barycentrics.append((1 - u[nearest] - v[nearest], u[nearest], v[nearest]))
        triangles = self.triangles[:0] if triangles is None else triangles
        return self.interpolate_vertices(triangles, np.array(hit_vertices), np.array(barycentrics))


def merge_parts(*parts: MeshPart) -> MeshPart:
    starts = np.cumsum([0, *(len(part.positions) for part in parts[:-1])])
    return MeshPart(
        np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)]),
        *(np.concatenate([getattr(part, name) for part in parts]) for name in _VERTEX_FIELDS),
    )


def triangulate_quads(quads: IndexArray) -> IndexArray:
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def triangulate_grid(row_count: int, column_count: int, *, closed: bool = False) -> IndexArray:
    """Triangulate a grid whose front face has rows from top to bottom, columns left to right."""
    index = np.arange(row_count * column_count).reshape(row_count, column_count)
    if closed:
        index = np.hstack([index, index[:, :1]])
    corners = [index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]]
    return triangulate_quads(np.stack(corners, axis=-1).reshape(-1, 4))


def generate_sphere_points(polar_angles: FloatArray, column_count: int) -> FloatArray:
    """Return a closed grid of unit vectors [rows, columns, 3], at `polar_angles` from +Z."""
    azimuths = np.linspace(0, 2 * np.pi, column_count, endpoint=False)
    polar_angles = polar_angles.reshape(len(polar_angles), -1)
    x, y = np.sin(polar_angles) * np.cos(azimuths), np.sin(polar_angles) * np.sin(azimuths)
    return np.stack(np.broadcast_arrays(x, y, np.cos(polar_angles)), axis=-1)


def compute_smoothstep(values: FloatArray, start: float, end: float) -> FloatArray:
    """Map `values` to 0 at `start` and 1 at `end`, with cubic Hermite interpolation."""
    t = np.clip((values - start) / (end - start), 0, 1)
    return np.asarray(t * t * (3 - 2 * t))
