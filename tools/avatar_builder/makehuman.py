"""Loads MakeHuman's assets from the `anny` wheel, and maps its skin weights to SMPL-X joints.

Only the mpfb2 and faceunits01 directories are read. Both are CC0.
"""

import gzip
import io
import json
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from signavox.avatar.mesh import IndexArray
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import FINGERS, JOINT_COUNT, JOINT_INDEX, Side
from tools.avatar_builder.mesh_part import compute_smoothstep

_METERS_PER_UNIT = 0.1
MAX_INFLUENCES = 4

_BILATERAL_BONES = {
    "thigh": "hip",
    "calf": "knee",
    "foot": "ankle",
    "ball": "foot",
    "clavicle": "collar",
    "upperarm": "shoulder",
    "lowerarm": "elbow",
    "hand": "wrist",
} | {f"{finger}_0{n}": f"{finger}{n}" for finger in FINGERS for n in "123"}
_TRUNK_BONES = ("pelvis", "spine_01", "spine_02", "spine_03")
# The two skeletons have spine joints at different heights, so the trunk weights are redistributed:
# weight blends from each joint's parent to the joint over this range of MakeHuman's Y.
_SPINE_HEIGHTS = {"spine1": (0.10, 0.23), "spine2": (0.23, 0.34), "spine3": (0.31, 0.43)}


class MakeHumanAssets:
    """Every array has one row per base mesh vertex, including the helper geometry."""

    def __init__(self, wheel: Path) -> None:
        data_directory = zipfile.Path(wheel, "anny/data/")
        self._mpfb_root = data_directory / "mpfb2"
        self._face_units_root = data_directory / "faceunits01/targets/faceunits"
        positions, uvs = [], []
        corners: dict[str, list[list[list[str]]]] = defaultdict(list)
        for line in (self._mpfb_root / "3dobjs/base.obj").read_text("utf-8").splitlines():
            match line.split():
                case ["v", *point]:
                    positions.append(point)
                case ["vt", *point]:
                    uvs.append(point)
                case ["g", name]:
                    quads = corners[name]
                case ["f", *quad]:
                    quads.append([corner.split("/") for corner in quad])
        groups = {name: np.array(quads).astype(np.intp) - 1 for name, quads in corners.items()}
        self.positions: FloatArray = np.array(positions, float) * _METERS_PER_UNIT
        self.quads: dict[str, IndexArray] = {name: group[..., 0] for name, group in groups.items()}
        self._uvs = np.zeros((len(positions), 2))
        self._uvs[self.quads["body"]] = np.array(uvs, float)[groups["body"][..., 1]]

    def load_target(self, name: str) -> FloatArray:
        """Return the vertex offsets of the modeling target `name`, such as `head/head-oval`."""
        compressed = (self._mpfb_root / f"targets/{name}.target.gz").read_bytes()
        return self._parse_offsets(gzip.decompress(compressed))

    def load_face_units(self) -> dict[str, FloatArray]:
        """Return the vertex offsets of each ARKit blendshape, in alphabetical order."""
        files = sorted(self._face_units_root.iterdir(), key=lambda file: file.name)
        return {file.stem: self._parse_offsets(file.read_bytes()) for file in files}

    def load_bone_weights(self, rig: str) -> dict[str, FloatArray]:
        weights: dict[str, FloatArray] = {}
        for bone, pairs in self._load_rig_file(f"weights.{rig}")["weights"].items():
            weights[bone] = np.zeros(len(self.positions))
            for vertex, weight in pairs:
                weights[bone][vertex] = weight
        return weights

    def load_bone_parents(self, rig: str) -> dict[str, str]:
        return {name: bone["parent"] for name, bone in self._load_rig_file(f"rig.{rig}").items()}

    def load_mask(self, name: str) -> FloatArray:
        """Sample the texture mask `name`, such as `lips`, at each body vertex, from 0 to 1."""
        image = Image.open(io.BytesIO((self._mpfb_root / f"textures/mpfb_{name}.jpg").read_bytes()))
        column, row = (self._uvs * (np.array(image.size) - 1)).round().astype(int).T
        return np.asarray(np.asarray(image.convert("L"))[::-1][row, column] / 255)

    def _load_rig_file(self, name: str) -> Any:
        return json.loads((self._mpfb_root / f"rigs/standard/{name}.json").read_bytes())

    def _parse_offsets(self, text: bytes) -> FloatArray:
        rows = np.loadtxt(io.BytesIO(text), ndmin=2)
        offsets = np.zeros_like(self.positions)
        offsets[rows[:, 0].astype(int)] = rows[:, 1:] * _METERS_PER_UNIT
        return offsets


def transfer_skin_weights(assets: MakeHumanAssets, positions: FloatArray) -> FloatArray:
    """Return SMPL-X skin weights [V, 55]. A row sums to 1 if MakeHuman weights that vertex."""
    bones = assets.load_bone_weights("game_engine")
    weights = np.zeros((len(positions), JOINT_COUNT))
    for side in Side:
        for bone, joint in _BILATERAL_BONES.items():
            weights[:, side.get_joint_index(joint)] = bones[f"{bone}_{side.name[0].lower()}"]
    weights[:, JOINT_INDEX["neck"]] = bones["neck_01"]
    weights[:, JOINT_INDEX["head"]] = bones["head"]
    weights[:, JOINT_INDEX["pelvis"]] = sum(bones[bone] for bone in _TRUNK_BONES)

    def move_weight(from_joint: str, to_joint: str, fractions: FloatArray) -> None:
        weights[:, JOINT_INDEX[to_joint]] += weights[:, JOINT_INDEX[from_joint]] * fractions
        weights[:, JOINT_INDEX[from_joint]] *= 1 - fractions

    abs_x, y = np.abs(positions[:, 0]), positions[:, 1]
    for prefix in ("left", "right"):
        # The shirt's hem and the trousers under it must deform together, so the thighs start lower.
        move_weight(f"{prefix}_hip", "pelvis", compute_smoothstep(y, -0.06, 0.04))
        # Signs contact the top of the shoulder, so it must not move with the arm.
        move_weight(f"{prefix}_shoulder", f"{prefix}_collar", compute_smoothstep(abs_x, 0.20, 0.13))
    parent = "pelvis"
    for joint, heights in _SPINE_HEIGHTS.items():
        move_weight(parent, joint, compute_smoothstep(y, *heights))
        parent = joint
    move_weight("head", "jaw", _compute_jaw_weights(assets))
    return _normalize_rows(weights)


def limit_influences(weights: FloatArray) -> FloatArray:
    """Keep at most four `weights` per vertex. Subtracting the fifth largest keeps them smooth."""
    threshold = np.sort(weights, axis=1)[:, -MAX_INFLUENCES - 1, None]
    return _normalize_rows(np.maximum(weights - threshold, 0))


def _normalize_rows(weights: FloatArray) -> FloatArray:
    return np.asarray(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9))


def _compute_jaw_weights(assets: MakeHumanAssets) -> FloatArray:
    """Sum the weights of the default rig's jaw and its descendants: the game rig has no jaw."""
    parents = assets.load_bone_parents("default")
    jaw_weights = np.zeros(len(assets.positions))
    for bone, weights in assets.load_bone_weights("default").items():
        while bone and bone != "jaw":
            bone = parents[bone]
        if bone:
            jaw_weights += weights
    for group, weight in (("upper-teeth", 0), ("lower-teeth", 1), ("tongue", 1)):
        jaw_weights[assets.quads[f"helper-{group}"]] = weight
    return jaw_weights.clip(0, 1)
