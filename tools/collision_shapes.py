"""`python -m tools.collision_shapes` refits the collision shapes to the avatar."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from signavox.avatar.mesh import load_avatar_mesh
from signavox.motion.collision.shapes import FIELD_UNIT_METERS, SHAPES_PATH, SHOULDERS
from signavox.motion.frame import FRAME_SIZE, get_joint_columns
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import FINGER_JOINTS, JOINT_INDEX, Side

type Arrays = dict[str, NDArray[Any]]

_SPHERES_PER_ARM, _FINGERTIP_VERTICES = 88, 30
# A sphere may protrude from the skin by this much, or by this fraction of its radius.
_PROTRUSION_METERS, _PROTRUSION_FRACTION = 0.0015, 0.06
_CANDIDATE_RADII = np.arange(0.005, 0.06, 0.0005)
_HEAD_JOINTS = ("head", "jaw", "neck", "left_eye", "right_eye")
_TORSO_JOINTS = (
    "pelvis", "left_hip", "right_hip", "spine1", "spine2", "spine3", "left_collar", "right_collar",
    "neck",
)  # fmt: skip
# The lower corner, upper corner and voxel size of each field, in meters.
_HEAD_GRID = (-0.156, 0.09, -0.222), (0.156, 0.49, 0.18), 0.006
_TORSO_GRID = (-0.27, -0.7, -0.22), (0.27, 0.27, 0.23), 0.009
_SUPERSAMPLING = 3
_MIN_DELTOID_HEIGHT = 0.01


def _sample_surface(joints: list[int], values: FloatArray, count: int) -> FloatArray:
    """Interpolate the vertex `values` [V, D] at `count` random points of the skin of `joints`."""
    mesh, rng = load_avatar_mesh(), np.random.default_rng(0)
    is_selected = np.isin(mesh.weights.toarray().argmax(axis=1), joints)
    triangles = mesh.triangles[is_selected[mesh.triangles].any(axis=1)]
    a, b, c = mesh.positions[triangles.T].astype(float)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    triangles = triangles[rng.choice(len(areas), count, p=areas / areas.sum())]
    return np.asarray(np.einsum("nk,nkd->nd", rng.dirichlet([1] * 3, count), values[triangles]))


def _fit_arm_spheres(side: Side) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Greedily select inscribed spheres. Return their centers, radii and skin weights."""
    mesh = load_avatar_mesh()
    values = np.hstack([mesh.positions, mesh.normals, mesh.weights.toarray()])
    shoulder, elbow, wrist = map(side.get_joint_index, ("shoulder", "elbow", "wrist"))
    # The hand is sampled most densely, since signs make their contacts with it.
    fingers = np.r_[FINGER_JOINTS[side]].tolist()
    sample_counts = ([shoulder], 200), ([elbow], 600), ([wrist, *fingers], 1800)
    samples = np.vstack([_sample_surface(joints, values, count) for joints, count in sample_counts])
    # A fingertip has little area, but it reaches deepest.
    for tip in compute_forward_kinematics(np.zeros(FRAME_SIZE)).fingertips.reshape(2, 5, 3)[side]:
        nearest = np.linalg.norm(mesh.positions - tip, axis=1).argsort()[:_FINGERTIP_VERTICES]
        samples = np.vstack([samples, values[nearest].repeat(2, axis=0)])
    points, normals, weights = samples[:, :3], normalize_vectors(samples[:, 3:6]), samples[:, 6:]
    surface = KDTree(_sample_surface(list(JOINT_INDEX.values()), mesh.positions, 400_000))
    protrusions = np.maximum(_PROTRUSION_METERS, _PROTRUSION_FRACTION * _CANDIDATE_RADII)
    candidates = points[:, None] - _CANDIDATE_RADII[:, None] * normals[:, None]
    clearances = np.asarray(surface.query(candidates)[0])
    fits = np.logical_and.accumulate(clearances > _CANDIDATE_RADII - protrusions, axis=1)
    rows, largest = np.arange(len(points)), np.maximum(fits.sum(axis=1) - 1, 0)
    centers, radii = candidates[rows, largest], (clearances + protrusions)[rows, largest]
    costs = ((cdist(centers, points) - radii[:, None]).clip(0) ** 3).astype(np.float32)
    selected: list[int] = []
    # After the first pass, each step replaces the oldest sphere by the best one.
    for _ in range(3 * _SPHERES_PER_ARM):
        selected = selected[1 - _SPHERES_PER_ARM :]
        remaining_costs = costs[selected].min(axis=0, initial=1)
        selected.append(int(np.minimum(costs, remaining_costs).sum(axis=1).argmin()))
    gaps = cdist(centers[selected], points) - radii[selected, None]
    influence = np.exp(-gaps / _PROTRUSION_METERS)
    sphere_weights = influence @ weights / influence.sum(axis=1, keepdims=True)
    return centers[selected], radii[selected], sphere_weights


def _bake_field(
    name: str,
    joint_names: tuple[str, ...],
    grid: tuple[tuple[float, ...], tuple[float, ...], float],
) -> Arrays:
    """Return the signed distance to the solid between the front and back surfaces at rest."""
    lower, upper, voxel_size = np.array(grid[0]), np.array(grid[1]), grid[2]
    step, positions = voxel_size / _SUPERSAMPLING, load_avatar_mesh().apply_pose(rest_frame())[0]
    shape = np.rint((upper - lower) / step).astype(int)
    points = _sample_surface([JOINT_INDEX[n] for n in joint_names], positions, 2_000_000)
    if name == "torso":
        # Without the deltoids, the solid would end at the armholes, where many signs touch it.
        upper_arms = _sample_surface(np.r_[SHOULDERS].tolist(), positions, 500_000)
        points = np.vstack([points, upper_arms[upper_arms[:, 1] > _MIN_DELTOID_HEIGHT]])
    cells = (points - lower) / step
    cells = cells[((cells >= 0) & (cells < shape - 1)).all(axis=1)]
    columns = tuple(np.rint(cells[:, :2]).astype(int).T)
    back, front = np.full(shape[:2], np.inf), np.full(shape[:2], -np.inf)
    np.minimum.at(back, columns, cells[:, 2])
    np.maximum.at(front, columns, cells[:, 2])
    depths = np.arange(shape[2])
    is_inside = (back[..., None] <= depths) & (depths <= front[..., None])
    outside, inside = (
        np.asarray(ndimage.distance_transform_edt(m)) for m in (~is_inside, is_inside)
    )
    distances = step * np.where(is_inside, 0.5 - inside, outside - 0.5)
    distances = distances[::_SUPERSAMPLING, ::_SUPERSAMPLING, ::_SUPERSAMPLING]
    return {
        f"{name}_distances": np.rint(distances / FIELD_UNIT_METERS).clip(-127, 127).astype(np.int8),
        f"{name}_origin": lower,
        f"{name}_voxel_size": np.array(voxel_size),
    }


def _bake_shoulder_weights(shape: tuple[int, ...]) -> NDArray[np.float16]:
    """Return [X, Y]: the fraction of a shoulder's protraction that the chest's skin follows."""
    mesh, frame = load_avatar_mesh(), rest_frame().copy()
    for side in Side:
        frame[get_joint_columns(side.get_joint_index("collar"))][1] -= 0.2 * side.outward_sign
    poses = compute_forward_kinematics(np.stack([rest_frame(), frame]))
    shoulder_travel = np.ptp(poses.positions[:, JOINT_INDEX["right_shoulder"], 2])
    before, after = mesh.apply_pose(rest_frame())[0], mesh.apply_pose(frame)[0]
    values = np.c_[before, (after - before)[:, 2] / shoulder_travel]
    samples = _sample_surface([JOINT_INDEX[name] for name in _TORSO_JOINTS], values, 100_000)
    samples = samples[samples[:, 2] > -0.02]
    columns = _TORSO_GRID[0][:2] + _TORSO_GRID[2] * np.moveaxis(np.indices(shape[:2]), 0, -1)
    return np.asarray(samples[KDTree(samples[:, :2]).query(columns)[1], 3], np.float16)


def fit_collision_shapes(
    output: Annotated[Path, typer.Option(help="The output .npz path.")] = SHAPES_PATH,
) -> None:
    """Fit spheres to the avatar's arms, and distance fields to its head and torso."""
    spheres = zip(*map(_fit_arm_spheres, Side), strict=True)
    names = ("sphere_centers", "sphere_radii", "sphere_weights")
    arrays: Arrays = {n: np.array(v, np.float32) for n, v in zip(names, spheres, strict=True)}
    arrays |= _bake_field("head", _HEAD_JOINTS, _HEAD_GRID)
    arrays |= _bake_field("torso", _TORSO_JOINTS, _TORSO_GRID)
    arrays["shoulder_weights"] = _bake_shoulder_weights(arrays["torso_distances"].shape)
    np.savez_compressed(output, allow_pickle=False, **arrays)
    typer.echo(f"{output}: {output.stat().st_size:,} bytes")


if __name__ == "__main__":
    typer.run(fit_collision_shapes)
