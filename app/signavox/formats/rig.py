"""An imported skeletal animation, and the mapping from its bone names to SMPL-X joints."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from signavox.avatar.mesh import IndexArray
from signavox.errors import LimitError
from signavox.formats.recording import InvalidFileError
from signavox.motion.humanoid import VRM_BONES
from signavox.motion.rotations import FloatArray, build_orthonormal_basis, normalize_vectors
from signavox.motion.skeleton import FINGERS, JOINT_INDEX, JOINT_NAMES, PARENTS, Side

_MAX_NODES, _MAX_POSED_NODES, _MAX_ROOTS = 2000, 256, 16
_HEAD = JOINT_INDEX["head"]
# An extra joint index, for a bone that SMPL-X does not have.
HEAD_TOP = len(JOINT_NAMES)

_MIXAMO_TRUNK = {
    "pelvis": "Hips", "spine1": "Spine", "spine2": "Spine1", "spine3": "Spine2",
    "neck": "Neck", "head": "Head", "jaw": "Jaw",
}  # fmt: skip
_MIXAMO_BILATERAL = {
    "hip": "UpLeg", "knee": "Leg", "ankle": "Foot", "foot": "ToeBase", "eye": "Eye",
    "collar": "Shoulder", "shoulder": "Arm", "elbow": "ForeArm", "wrist": "Hand",
} | {finger + n: f"Hand{finger.title()}{n}" for finger in FINGERS for n in "123"}  # fmt: skip
_MIXAMO_BY_JOINT = _MIXAMO_TRUNK | {
    f"{side}_{joint}": side.title() + bone
    for side in ("left", "right")
    for joint, bone in _MIXAMO_BILATERAL.items()
}
MIXAMO_BONES = tuple(_MIXAMO_BY_JOINT[name] for name in JOINT_NAMES)
# A file must use a single scheme, since "left shoulder" is a different bone in different schemes.
_NAMING_SCHEMES = ((*MIXAMO_BONES, "HeadTop_End"), JOINT_NAMES, VRM_BONES)
_ARM_NAMES = ("shoulder", "elbow", "wrist", *(finger + n for finger in FINGERS for n in "123"))
_REQUIRED_JOINTS = (0, _HEAD, *(side.get_joint_index(name) for side in Side for name in _ARM_NAMES))


@dataclass(frozen=True)
class RigPose:
    """World transforms by SMPL-X joint, then `HEAD_TOP`. A missing bone copies its parent."""

    positions: FloatArray  # [T, 56, 3]
    orientations: FloatArray  # [T, 56, 3, 3]


@dataclass(frozen=True)
class Rig:
    """A node hierarchy and its animation. Transforms are 4 x 4, in arbitrary units and axes."""

    parents: Sequence[int]  # -1 for a root
    joint_nodes: Mapping[int, int]  # SMPL-X joint index to node index
    rest_transforms: FloatArray  # [nodes, 4, 4], relative to the parent
    # Maps a node and frame indices [T] to transforms [T, 4, 4], relative to the parent.
    sample_local_transforms: Callable[[int, IndexArray], FloatArray]
    frame_count: int
    bind_pose: Mapping[int, FloatArray] | None = None  # world transforms by node

    def compute_pose(self, frame_indices: IndexArray | None = None) -> RigPose:
        """Return the pose at `frame_indices`. None selects the bind pose, or else the rest pose."""
        if frame_indices is not None:
            world = self._chain_transforms(
                lambda node: self.sample_local_transforms(node, frame_indices)
            )
        elif self.bind_pose:
            world = {node: transform[None] for node, transform in self.bind_pose.items()}
        else:
            world = self._chain_transforms(lambda node: self.rest_transforms[node][None])
        nodes: list[int] = []
        for joint, parent in enumerate((*PARENTS, _HEAD)):
            nodes.append(self.joint_nodes[joint] if joint in self.joint_nodes else nodes[parent])
        transforms = np.stack([world[node] for node in nodes], axis=1)
        linear = transforms[..., :3, :3]
        if not (np.abs(transforms) < 1e9).all() or (np.linalg.det(linear) <= 0).any():
            raise InvalidFileError("A bone transform is mirrored, singular, NaN or beyond ±1e9.")
        x_axes, y_axes = normalize_vectors(linear[..., 0]), normalize_vectors(linear[..., 1])
        orientations = build_orthonormal_basis(x_axes, y_axes)
        if (np.linalg.det(orientations) < 0.99).any():
            raise InvalidFileError("A bone transform is degenerate: its X and Y axes are parallel.")
        return RigPose(transforms[..., :3, 3], orientations)

    def _chain_transforms(self, get_local: Callable[[int], FloatArray]) -> dict[int, FloatArray]:
        """Return the world transforms [T, 4, 4] of the joint nodes and their ancestors."""
        world: dict[int, FloatArray] = {}
        for joint_node in self.joint_nodes.values():
            for node in reversed(_list_ancestors(self.parents, joint_node)):
                if node not in world:
                    local, parent = get_local(node), self.parents[node]
                    world[node] = local if parent < 0 else world[parent] @ local
        return world


def check_node_count(node_count: int) -> None:
    if node_count > _MAX_NODES:
        raise LimitError(f"The file has more bones or nodes than the limit, {_MAX_NODES}.")


def find_joint_nodes(node_names: Sequence[str], parents: Sequence[int]) -> dict[int, int]:
    """Map SMPL-X joints to nodes. The prefix of the hips' name is removed from all `node_names`."""
    names = [_normalize_name(name) for name in node_names]
    ancestors = [set(_list_ancestors(parents, node)) for node in range(len(names))]
    matches = []
    for scheme in _NAMING_SCHEMES:
        bone_names = [_normalize_name(name) for name in scheme]
        roots = [node for node, name in enumerate(names) if name.endswith(bone_names[0])]
        for root in roots[:_MAX_ROOTS]:
            prefix = names[root].removesuffix(bone_names[0])
            subtree = [node for node in reversed(range(len(names))) if root in ancestors[node]]
            nodes = {names[node].removeprefix(prefix): node for node in subtree}
            mapping = {joint: nodes[name] for joint, name in enumerate(bone_names) if name in nodes}
            matches.append((mapping, scheme))
    joint_nodes, scheme = max(matches, key=lambda match: len(match[0]), default=({}, MIXAMO_BONES))
    if missing := [scheme[joint] for joint in _REQUIRED_JOINTS if joint not in joint_nodes]:
        suffix = f" and {len(missing) - 4} more" if len(missing) > 4 else ""
        raise InvalidFileError(
            f"The skeleton has no {', '.join(missing[:4])}{suffix}. The head, arms and all fingers "
            "are required, named as in Mixamo, VRM or SMPL-X."
        )
    if len({mapping[_HEAD] for mapping, _ in matches if mapping.keys() >= {*_REQUIRED_JOINTS}}) > 1:
        raise InvalidFileError("The file has multiple skeletons. Export only the signer's.")
    if len(set().union(*(ancestors[node] for node in joint_nodes.values()))) > _MAX_POSED_NODES:
        raise LimitError(f"The skeleton has more bones than the limit, {_MAX_POSED_NODES}.")
    # Spines vary in bone count, so the chest is the lowest common ancestor of the shoulders.
    left, right = (joint_nodes[side.get_joint_index("shoulder")] for side in Side)
    chest = next(node for node in _list_ancestors(parents, left) if node in ancestors[right])
    return joint_nodes | {JOINT_INDEX["spine3"]: chest}


def _list_ancestors(parents: Sequence[int], node: int) -> list[int]:
    """Return the path from `node` to its root, inclusive."""
    path = [node]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
        if len(path) > _MAX_POSED_NODES:
            raise InvalidFileError(f"The hierarchy has a cycle, or depth over {_MAX_POSED_NODES}.")
    return path


def _normalize_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name[-200:].lower())
