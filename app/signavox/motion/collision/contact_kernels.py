# cython: boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, infer_types=True, auto_pickle=False
"""The per-sphere loops of contact detection, in Cython's pure Python mode.

`hatch_build.py` compiles them. `centers` are [T, 3, 2, N], and `transforms` are [T, 55, 3, 4].
The loops release the GIL. They do not check bounds, so the arrays must have matching shapes.
"""

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabsf, sqrtf  # type: ignore[import-untyped]

# mypy cannot parse Cython's array types. Cython removes this branch, and mypy skips the next one.
if not cython.compiled:
    from numpy.typing import NDArray

    Floats1 = NDArray[np.floating[Any]]
    Floats2 = NDArray[np.floating[Any]]
    Floats3 = NDArray[np.floating[Any]]
    Floats4 = NDArray[np.floating[Any]]
    Indices1 = NDArray[np.intp]
    Indices2 = NDArray[np.intp]
    Indices3 = NDArray[np.intp]
    Cells = NDArray[np.int32]
    Voxels = NDArray[np.int8]
    Vector3 = list[float]
    raise ImportError(f"{__file__} is not compiled. Run make, or install the package again.")
if not TYPE_CHECKING:
    Floats1 = cython.typedef(cython.float[::1])
    Floats2 = cython.typedef(cython.float[:, ::1])
    Floats3 = cython.typedef(cython.float[:, :, ::1])
    Floats4 = cython.typedef(cython.float[:, :, :, ::1])
    Indices1 = cython.typedef(cython.Py_ssize_t[::1])
    Indices2 = cython.typedef(cython.Py_ssize_t[:, ::1])
    Indices3 = cython.typedef(cython.Py_ssize_t[:, :, ::1])
    Cells = cython.typedef(cython.int[:, ::1])
    Voxels = cython.typedef(cython.schar[:, :, ::1])
    Vector3 = cython.typedef(cython.float[3])

# A sphere this near the body is constrained too, so that a correction does not push it inside.
_BODY_MARGIN_METERS = cython.declare(cython.float, 0.004)
# A hand can touch its own upper arm only if one of its spheres is this near the shoulder.
_SHOULDER_REACH_METERS = cython.declare(cython.float, 0.11)
# How often a separating distance is extended to the end of the overlaps that it reaches.
_SEPARATION_PASS_COUNT = cython.declare(cython.int, 3)
_MIN_NORM = cython.declare(cython.float, 1e-12)


@cython.final
@cython.cclass
class SphereSet:
    """The spheres of a side are ordered by segment: hand, forearm, upper arm."""

    _radii: Floats2  # [2, N]
    _bounds: Indices2  # [2, 4]: the first sphere of each segment, and N
    _shoulders: Indices1  # [2]: joint indices

    def __init__(self, radii: Floats2, bounds: Indices2, shoulders: Indices1) -> None:
        self._radii, self._bounds, self._shoulders = radii, bounds, shoulders

    @cython.locals(dx=cython.float, dy=cython.float, dz=cython.float)
    def find_shoulder_overlaps(
        self, centers: Floats4, transforms: Floats4, depths: Floats2, spheres: Indices2
    ) -> None:
        """Write each hand's deepest sphere in its own upper arm, and its depth or -inf: [T, 2]."""
        radii, bounds = self._radii, self._bounds
        with cython.nogil:
            for frame in range(centers.shape[0]):
                for side in range(2):
                    joint = self._shoulders[side]
                    depths[frame, side] = -INFINITY
                    for sphere in range(bounds[side, 1]):
                        x, y = centers[frame, 0, side, sphere], centers[frame, 1, side, sphere]
                        z = centers[frame, 2, side, sphere]
                        dx = x - transforms[frame, joint, 0, 3]
                        dy = y - transforms[frame, joint, 1, 3]
                        dz = z - transforms[frame, joint, 2, 3]
                        if _compute_squared_norm(dx, dy, dz) >= _SHOULDER_REACH_METERS**2:
                            continue
                        for other in range(bounds[side, 2], bounds[side, 3]):
                            dx = x - centers[frame, 0, side, other]
                            dy = y - centers[frame, 1, side, other]
                            dz = z - centers[frame, 2, side, other]
                            depth: cython.float = radii[side, sphere] + radii[side, other]
                            depth -= sqrtf(_compute_squared_norm(dx, dy, dz))
                            if depth >= depths[frame, side]:
                                depths[frame, side], spheres[frame, side] = depth, sphere

    def find_overlapping_frames(self, centers: Floats4, tolerance: cython.float) -> Any:
        """Return the indices of the frames in which the arms overlap by more than `tolerance`."""
        radii, sphere_count = self._radii, centers.shape[3]
        result = np.empty(centers.shape[0], np.intp)
        frames: Indices1 = result
        frame_count: cython.Py_ssize_t = 0
        low = cython.declare(Vector3)
        high = cython.declare(Vector3)
        with cython.nogil:
            for frame in range(centers.shape[0]):
                # The bounding box of the right arm excludes most spheres of the left.
                for axis in range(3):
                    low[axis], high[axis] = INFINITY, -INFINITY
                for right in range(sphere_count):
                    for axis in range(3):
                        center = centers[frame, axis, 1, right]
                        low[axis] = min(low[axis], center - radii[1, right])
                        high[axis] = max(high[axis], center + radii[1, right])

                for left in range(sphere_count):
                    gap: cython.float = -INFINITY
                    for axis in range(3):
                        center = centers[frame, axis, 0, left]
                        gap = max(gap, low[axis] - center, center - high[axis])
                    if gap < radii[0, left] and self._is_near(centers, frame, left, -tolerance):
                        frames[frame_count] = frame
                        frame_count += 1
                        break
        return result[:frame_count]

    @cython.locals(x=cython.float, y=cython.float, z=cython.float, limit=cython.float)
    @cython.locals(dx=cython.float, dy=cython.float, dz=cython.float)
    def compute_separations(
        self,
        centers: Floats4,
        directions: Floats2,
        allowed_depth: cython.float,
        search_distance: cython.float,
        distances: Floats2,
        spheres: Indices3,
    ) -> None:
        """Write how far the right arm must move along each of `directions` to clear the left.

        `distances` are [T, D], and `spheres` [T, D, 2] are the last pair to separate. Only the
        pairs within `search_distance` of each other count.
        """
        radii, sphere_count = self._radii, centers.shape[3]
        # For each near pair: its offset, and its squared minimum distance less the squared offset.
        near: Floats2 = np.empty((4, sphere_count * sphere_count), np.float32)
        # Moving along a direction, a pair overlaps from its entry (row 0) to its exit (row 1).
        overlaps: Floats2 = np.empty((2, near.shape[1]), np.float32)
        pairs: Indices1 = np.empty(near.shape[1], np.intp)
        with cython.nogil:
            for frame in range(centers.shape[0]):
                pair_count: cython.Py_ssize_t = 0
                for left in range(sphere_count):
                    if not self._is_near(centers, frame, left, search_distance):
                        continue
                    x, y = centers[frame, 0, 0, left], centers[frame, 1, 0, left]
                    z, radius = centers[frame, 2, 0, left], radii[0, left]
                    for right in range(sphere_count):
                        dx, dy = centers[frame, 0, 1, right] - x, centers[frame, 1, 1, right] - y
                        dz = centers[frame, 2, 1, right] - z
                        squared_offset = _compute_squared_norm(dx, dy, dz)
                        limit = radius + radii[1, right] + search_distance
                        if squared_offset < limit * limit:
                            limit = radius + radii[1, right] - allowed_depth
                            near[0, pair_count], near[1, pair_count] = dx, dy
                            near[2, pair_count] = dz
                            near[3, pair_count] = limit * limit - squared_offset
                            pairs[pair_count] = left * sphere_count + right
                            pair_count += 1

                for direction in range(directions.shape[0]):
                    x, y = directions[direction, 0], directions[direction, 1]
                    z = directions[direction, 2]
                    distance: cython.float = 0
                    for pair in range(pair_count):
                        midpoint = -(x * near[0, pair] + y * near[1, pair] + z * near[2, pair])
                        discriminant = midpoint * midpoint + near[3, pair]
                        half_width: cython.float = sqrtf(fabsf(discriminant))
                        overlaps[0, pair] = midpoint - half_width
                        overlaps[1, pair] = midpoint + half_width if discriminant > 0 else distance
                    last_pair: cython.Py_ssize_t = 0
                    for _ in range(_SEPARATION_PASS_COUNT):
                        reached = distance
                        for pair in range(pair_count):
                            # One rarely taken branch is faster than two unpredictable ones.
                            if overlaps[1, pair] * (overlaps[0, pair] <= reached) > distance:
                                distance, last_pair = overlaps[1, pair], pairs[pair]
                        if distance == reached:
                            break
                    distances[frame, direction] = distance
                    spheres[frame, direction, 0] = last_pair // sphere_count
                    spheres[frame, direction, 1] = last_pair % sphere_count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)  # type: ignore[no-untyped-call]
    def _is_near(
        self, centers: Floats4, frame: cython.Py_ssize_t, left: cython.Py_ssize_t, gap: cython.float
    ) -> cython.bint:
        """Return whether the sphere `left` is within `gap` of the right arm. It is vectorized."""
        near_count: cython.int = 0
        for right in range(centers.shape[3]):
            dx: cython.float = centers[frame, 0, 1, right] - centers[frame, 0, 0, left]
            dy: cython.float = centers[frame, 1, 1, right] - centers[frame, 1, 0, left]
            dz: cython.float = centers[frame, 2, 1, right] - centers[frame, 2, 0, left]
            limit: cython.float = self._radii[0, left] + self._radii[1, right] + gap
            near_count += _compute_squared_norm(dx, dy, dz) < limit * limit
        return near_count > 0


@cython.final
@cython.cclass
class DistanceField:
    """Signed distances to a body part, negative inside. The grid is rigid with one joint."""

    _joint: cython.Py_ssize_t
    _voxel_size: cython.float
    _origin: Floats1  # [3]: of voxel (0, 0, 0), relative to the joint, in voxels
    # [X, Y, Z], in multiples of `_distance_unit`. In float32, they would not fit in the CPU cache.
    _distances: Voxels
    _distance_unit: cython.float
    _shoulder_weights: Floats2  # [X, Y]: the fraction of a shoulder's movement that a voxel follows
    _rest_shoulders: Floats2  # [2, 3]: relative to the joint, when the field was baked

    def __init__(
        self,
        joint: cython.Py_ssize_t,
        voxel_size: cython.float,
        distances: Voxels,
        distance_unit: cython.float,
        origin: Floats1,
        shoulder_weights: Floats2,
        rest_shoulders: Floats2,
    ) -> None:
        self._joint, self._voxel_size, self._origin = joint, voxel_size, origin
        self._distances, self._shoulder_weights = distances, shoulder_weights
        self._distance_unit, self._rest_shoulders = distance_unit, rest_shoulders

    def compute_hand_gaps(self, arms: SphereSet, centers: Floats4, transforms: Floats4) -> Any:
        """Return the smallest gap [2] of each hand in any frame, accurate to half a voxel."""
        points: Floats2 = np.empty((3, centers.shape[3]), np.float32)
        cells: Cells = np.empty((3, centers.shape[3]), np.int32)
        result = np.full(2, np.inf, np.float32)
        gaps: Floats1 = result
        with cython.nogil:
            for frame in range(centers.shape[0]):
                for side in range(2):
                    self._find_cells(centers, transforms, frame, side, points, cells)
                    for sphere in range(arms._bounds[side, 1]):
                        i, j, k = cells[0, sphere], cells[1, sphere], cells[2, sphere]
                        gap: cython.float = self._distance_unit * self._distances[i, j, k]
                        gaps[side] = min(gaps[side], gap - arms._radii[side, sphere])
        return result

    def find_overlaps(
        self,
        arms: SphereSet,
        centers: Floats4,
        transforms: Floats4,
        depths: Floats3,
        spheres: Indices3,
        normals: Floats4,
    ) -> None:
        """Write the deepest sphere of each hand and forearm [T, 2, 2], and its world normal.

        The depth is -inf if no sphere is near. The upper arms always overlap the torso.
        """
        field, weights, joint = self._distances, self._shoulder_weights, self._joint
        points: Floats2 = np.empty((3, centers.shape[3]), np.float32)
        cells: Cells = np.empty((3, centers.shape[3]), np.int32)
        travel: Floats2 = np.empty((2, 3), np.float32)
        normal = cython.declare(Vector3)
        unit = self._distance_unit
        margin: cython.float = _BODY_MARGIN_METERS + self._voxel_size / 2
        with cython.nogil:
            for frame in range(centers.shape[0]):
                max_travel = self._compute_shoulder_travel(arms, transforms, frame, travel)
                for side in range(2):
                    self._find_cells(centers, transforms, frame, side, points, cells)
                    depths[frame, side, 0] = depths[frame, side, 1] = -INFINITY
                    for sphere in range(arms._bounds[side, 2]):
                        i, j, k = cells[0, sphere], cells[1, sphere], cells[2, sphere]
                        depth: cython.float = arms._radii[side, sphere] - unit * field[i, j, k]
                        if depth + margin + weights[i, j] * max_travel <= 0:
                            continue

                        normal[0] = field[i + 1, j, k] - field[i - 1, j, k]
                        normal[1] = field[i, j + 1, k] - field[i, j - 1, k]
                        normal[2] = field[i, j, k + 1] - field[i, j, k - 1]
                        norm: cython.float = sqrtf(
                            _compute_squared_norm(normal[0], normal[1], normal[2])
                        )
                        scale: cython.float = 1 / max(norm, _MIN_NORM)
                        shoulder: cython.int = 2 * points[0, sphere] < field.shape[0]
                        for axis in range(3):
                            normal[axis] *= scale
                            offset = self._voxel_size * (points[axis, sphere] - cells[axis, sphere])
                            shift = weights[i, j] * travel[shoulder, axis]
                            depth += normal[axis] * (shift - offset)

                        segment: cython.int = sphere >= arms._bounds[side, 1]
                        if depth >= depths[frame, side, segment]:
                            depths[frame, side, segment] = depth
                            spheres[frame, side, segment] = sphere
                            for axis in range(3):
                                normals[frame, side, segment, axis] = (
                                    transforms[frame, joint, axis, 0] * normal[0]
                                    + transforms[frame, joint, axis, 1] * normal[1]
                                    + transforms[frame, joint, axis, 2] * normal[2]
                                )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)  # type: ignore[no-untyped-call]
    def _compute_shoulder_travel(
        self, arms: SphereSet, transforms: Floats4, frame: cython.Py_ssize_t, travel: Floats2
    ) -> cython.float:
        """Write the shoulders' local `travel` [2, 3] from rest. Return its largest magnitude."""
        max_travel: cython.float = 0
        for side in range(2):
            for axis in range(3):
                value: cython.float = -self._rest_shoulders[side, axis]
                for row in range(3):
                    offset: cython.float = transforms[frame, arms._shoulders[side], row, 3]
                    offset -= transforms[frame, self._joint, row, 3]
                    value += offset * transforms[frame, self._joint, row, axis]
                travel[side, axis] = value
                max_travel = max(max_travel, fabsf(value))
        return max_travel

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)  # type: ignore[no-untyped-call]
    def _find_cells(
        self,
        centers: Floats4,
        transforms: Floats4,
        frame: cython.Py_ssize_t,
        side: cython.Py_ssize_t,
        points: Floats2,
        cells: Cells,
    ) -> cython.int:
        """Write one side's `points` [3, N] in voxel units, and their nearest interior `cells`."""
        joint = self._joint
        for axis in range(3):
            a: cython.float = transforms[frame, joint, 0, axis] / self._voxel_size
            b: cython.float = transforms[frame, joint, 1, axis] / self._voxel_size
            c: cython.float = transforms[frame, joint, 2, axis] / self._voxel_size
            offset: cython.float = self._origin[axis] + a * transforms[frame, joint, 0, 3]
            offset += b * transforms[frame, joint, 1, 3] + c * transforms[frame, joint, 2, 3]
            low: cython.float = 1
            high: cython.float = self._distances.shape[axis] - 2
            half: cython.float = 0.5
            for sphere in range(centers.shape[3]):
                point: cython.float = a * centers[frame, 0, side, sphere] - offset
                point += b * centers[frame, 1, side, sphere] + c * centers[frame, 2, side, sphere]
                points[axis, sphere] = point
                # In this order, NaN becomes `low`, so the index is always in range.
                cells[axis, sphere] = cython.cast(cython.int, min(high, max(low, point)) + half)
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _compute_squared_norm(x: cython.float, y: cython.float, z: cython.float) -> cython.float:
    return x * x + y * y + z * z
