"""The SMPL-X mesh, posed by the `smplx` package. `signavox.formats.smplx_model` loads it.

`smplx.SMPLX` opens its model file with `allow_pickle=True`, so this module calls the function that
it wraps, `lbs`, with the equivalent of `use_pca=False`, `flat_hand_mean=True`,
`num_expression_coeffs=50` and zero `betas`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from smplx.lbs import lbs

from signavox.avatar.mesh import FaceWeights, IndexArray
from signavox.motion.frame import EXPRESSION, Frames, to_pose, validate_frames
from signavox.motion.rotations import FloatArray, normalize_vectors
from signavox.motion.skeleton import JOINT_COUNT, PARENTS, REST_JOINTS

_SKIN_COLOR = (0.74, 0.4, 0.24)  # linear RGB
# `lbs` allocates about 3 MB per frame for the full mesh.
_MAX_BATCH_FRAMES = 64


@dataclass(frozen=True, eq=False)
class SmplxMesh:
    """A `PosableMesh` in meters. Posing translates its pelvis to that of the built-in skeleton."""

    template: FloatArray  # [V, 3]
    expression_directions: FloatArray  # [V, 3, 50]
    pose_directions: FloatArray  # [V, 3, 486]
    joint_regressor: FloatArray  # [55, V]
    weights: FloatArray  # [V, 55] skin weights
    triangles: IndexArray  # [F, 3]

    @property
    def colors(self) -> FloatArray:
        return np.full(self.template.shape, _SKIN_COLOR, np.float32)

    def apply_pose(
        self, frame: FloatArray, face: FaceWeights | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return positions and normals [V, 3]. `face` is ignored: SMPL-X has no ARKit targets."""
        validate_frames(frame[None])
        (positions,) = self._skinning_function(frame[None].astype(np.float32))
        a, b, c = positions[self.triangles.T]
        # The length of the cross product weights each triangle by its area.
        normals = np.zeros_like(positions)
        np.add.at(normals, self.triangles, np.cross(b - a, c - a)[:, None])
        return positions, normalize_vectors(normals)

    def build_skinning_function(self, indices: IndexArray) -> Callable[[Frames], FloatArray]:
        """Return a function from frames [T, 206] to the positions [T, N, 3] of `indices` [N]."""

        # Joint regression reads all vertices but is linear, so it is applied in advance, and the
        # joints become 55 extra vertices. The cost per frame is then proportional to N, not V.
        def append_joints(values: FloatArray) -> torch.Tensor:
            joint_values = np.tensordot(self.joint_regressor, values, 1)
            return torch.tensor(np.concat([values[indices], joint_values]), dtype=torch.float32)

        template = append_joints(self.template)
        template += torch.tensor(REST_JOINTS[0], dtype=torch.float32) - template[-JOINT_COUNT]
        model = {
            "v_template": template,
            "shapedirs": append_joints(self.expression_directions),
            "posedirs": append_joints(self.pose_directions).flatten(0, 1).T,
            "J_regressor": torch.eye(JOINT_COUNT, len(template)).roll(len(indices), 1),
            "parents": torch.tensor(PARENTS),
            "lbs_weights": append_joints(self.weights),
        }

        def compute_vertices(frames: Frames) -> FloatArray:
            expressions = torch.tensor(frames[:, EXPRESSION], dtype=torch.float32)
            poses = torch.tensor(to_pose(frames), dtype=torch.float32)
            batches = (values.split(_MAX_BATCH_FRAMES) for values in (expressions, poses))
            vertices = [lbs(*batch, **model)[0] for batch in zip(*batches, strict=True)]
            return torch.cat(vertices)[:, : len(indices)].numpy()

        return compute_vertices

    @cached_property
    def _skinning_function(self) -> Callable[[Frames], FloatArray]:
        return self.build_skinning_function(np.arange(len(self.template)))
