"""Joint and vertex errors between two motions after DTW, as in Table 2 of the paper."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from signavox.avatar.mesh import compute_skinning_transforms, load_avatar_mesh
from signavox.formats.smplx_model import read_smplx_model
from signavox.motion import dtw
from signavox.motion.frame import Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_COUNT, JOINT_INDEX

_SAMPLED_VERTEX_COUNT = 400
_HEAD_JOINTS = [JOINT_INDEX[name] for name in ("head", "jaw", "left_eye", "right_eye")]
_HAND_JOINTS = np.r_[JOINT_INDEX["left_wrist"], JOINT_INDEX["right_wrist"], 25:JOINT_COUNT]
# Neck to wrists, then fingers. The legs and spine barely move and would lower the mean error.
_EVALUATED_JOINTS = np.r_[12:22, 25:55]
_JOINT_GROUPS = {"body": slice(0, 10), "hands": slice(10, None), "overall": slice(None)}


@dataclass(frozen=True)
class SkinnedMesh:
    """A uniform sample of the vertices of SMPL-X or of the avatar."""

    name: str
    skinning_weights: FloatArray  # [V, 55]
    compute_vertices: Callable[[Frames], FloatArray]  # [T, 206] to [T, V, 3]

    @classmethod
    def from_avatar(cls) -> Self:
        mesh = load_avatar_mesh()
        indices = _sample_vertex_indices(len(mesh.positions))
        weights = mesh.weights.toarray()[indices]
        skinning_function = partial(_skin_avatar_vertices, mesh.positions[indices], weights)
        return cls("the SignaVox avatar", weights, skinning_function)

    @classmethod
    def from_smplx(cls, path: Path) -> Self:
        mesh = read_smplx_model(path)
        indices = _sample_vertex_indices(len(mesh.weights))
        return cls("SMPL-X", mesh.weights[indices], mesh.build_skinning_function(indices))

    @property
    def part_masks(self) -> dict[str, NDArray[np.bool_]]:
        joints = self.skinning_weights.argmax(axis=1)
        face, hands = np.isin(joints, _HEAD_JOINTS), np.isin(joints, _HAND_JOINTS)
        return {"body": ~(face | hands), "hands": hands, "face": face, "overall": face | True}


def _skin_avatar_vertices(vertices: FloatArray, weights: FloatArray, frames: Frames) -> FloatArray:
    transforms = compute_skinning_transforms(compute_forward_kinematics(frames)).astype(np.float32)
    blended = (weights @ transforms.reshape(len(frames), -1, 12)).reshape(len(frames), -1, 3, 4)
    return np.asarray(np.einsum("tvab,vb->tva", blended[..., :3], vertices) + blended[..., 3])


def _sample_vertex_indices(vertex_count: int) -> NDArray[np.intp]:
    return np.linspace(0, vertex_count - 1, min(vertex_count, _SAMPLED_VERTEX_COUNT), dtype=np.intp)


def compute_joint_positions(frames: Frames) -> FloatArray:
    """Return joint positions [T, 40, 3] in meters on the neutral body."""
    return compute_forward_kinematics(frames).positions[:, _EVALUATED_JOINTS].astype(np.float32)


def compute_distances(predicted: FloatArray, reference: FloatArray) -> FloatArray:
    offsets = predicted - reference
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", offsets, offsets)))


def compute_dtw_path(costs: FloatArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of the optimal corner-to-corner path through `costs` [N, M]."""
    totals = dtw.accumulate_costs(costs.astype(np.float64), dtw.SYMMETRIC)
    return dtw.backtrack_path(totals, dtw.SYMMETRIC)


def align_procrustes(predicted: FloatArray, reference: FloatArray) -> FloatArray:
    """Align each frame of `predicted` [T, N, 3] to `reference` by a similarity transform."""
    centroid = reference.mean(axis=1, keepdims=True)
    predicted = predicted - predicted.mean(axis=1, keepdims=True)
    left, singular_values, right = np.linalg.svd(predicted.mT @ (reference - centroid))
    is_reflection = np.linalg.det(left @ right) < 0
    left[is_reflection, :, -1] *= -1
    singular_values[is_reflection, -1] *= -1
    scale = singular_values.sum(axis=1) / (predicted**2).sum(axis=(1, 2))
    return np.asarray(scale[:, None, None] * predicted @ (left @ right) + centroid)


def compute_motion_errors(
    predicted: Frames, reference: Frames, mesh: SkinnedMesh | None
) -> dict[str, float]:
    """Return mean errors in millimeters along the warping path that minimizes the joint error."""
    joints, true_joints = compute_joint_positions(predicted), compute_joint_positions(reference)
    costs = np.array([compute_distances(frame, true_joints).mean(axis=1) for frame in joints])
    rows, columns = compute_dtw_path(costs)
    metrics = _compute_group_errors("MPJPE", joints[rows], true_joints[columns], _JOINT_GROUPS)
    if mesh:
        vertices = mesh.compute_vertices(predicted)[rows], mesh.compute_vertices(reference)[columns]
        metrics |= _compute_group_errors("MPVPE", *vertices, mesh.part_masks)
    # The path mean favors slow motion, whose path lies mostly within signs. This metric does not.
    metrics["MPJPE for each real frame"] = metrics["MPJPE overall"] * len(rows) / len(reference)
    return metrics | {"length ratio": len(predicted) / len(reference)}


def _compute_group_errors(
    name: str,
    predicted: FloatArray,
    reference: FloatArray,
    groups: Mapping[str, slice | NDArray[np.bool_]],
) -> dict[str, float]:
    errors = 1000 * compute_distances(predicted, reference).mean(axis=0)
    metrics = {f"{name} {group}": float(errors[index].mean()) for group, index in groups.items()}
    aligned_errors = compute_distances(align_procrustes(predicted, reference), reference)
    return metrics | {f"PA-{name}": 1000 * float(aligned_errors.mean())}
