"""The avatar's body shape, colors and neutral expression, and the assembly of its mesh parts."""

import numpy as np

from signavox.motion.rotations import normalize_vectors
from signavox.motion.skeleton import Side
from tools.avatar_builder import appearance
from tools.avatar_builder.clothes import build_clothes
from tools.avatar_builder.makehuman import MakeHumanAssets, transfer_skin_weights
from tools.avatar_builder.mesh_part import (
    MeshPart,
    compute_smoothstep,
    merge_parts,
    triangulate_quads,
)
from tools.avatar_builder.skeleton_fit import fit_to_skeleton

_TARGET_WEIGHTS = {
    f"macrodetails/{ancestry}-{sex}-young": 1 / 6
    for ancestry in ("african", "asian", "caucasian")
    for sex in ("female", "male")
} | {
    "head/head-oval": 0.4,
    "hands/measure-wrist-circ-incr": 0.35,
    "ears/l-ear-flap-decr": 0.6,
    "ears/r-ear-flap-decr": 0.6,
    "nose/nose-scale-depth-incr": 0.3,
    "eyes/l-eye-height2-incr": 0.5,
    "eyes/r-eye-height2-incr": 0.5,
    "mouth/mouth-angles-up": 0.4,
    "mouth/mouth-lowerlip-volume-decr": 0.3,
    "neck/measure-neck-circ-decr": 0.3,
}
_NEUTRAL_FACE_WEIGHTS = {"mouthSmileLeft": 0.3, "mouthSmileRight": 0.3}
_BLENDSHAPE_GAINS: dict[str, float | tuple[float, float, float]] = {
    # The neutral face includes part of the smile, and its eyes are wider than MakeHuman's.
    **{name: 1 - weight for name, weight in _NEUTRAL_FACE_WEIGHTS.items()},
    "eyeBlinkLeft": 1.12,
    "eyeBlinkRight": 1.12,
    # Eyebrows carry non-manual markers, which must be visible at low resolution.
    "browInnerUp": 1.8,
    "browOuterUpLeft": 1.6,
    "browOuterUpRight": 1.6,
    "browDownLeft": (1.0, 1.9, 1.3),
    "browDownRight": (1.0, 1.9, 1.3),
}
# Without this offset, MakeHuman's teeth are not visible between parted lips.
_UPPER_TEETH_OFFSET = (0.0, -0.004, 0.003)
_SKIN_COLOR, _TEETH_COLOR, _TONGUE_COLOR = (222, 168, 134), (250, 246, 238), (140, 58, 64)
_MASK_COLORS = {
    "lips": (192, 108, 100),
    "fingernails": (250, 216, 206),
    "inside-mouth": (70, 22, 26),
}


def build_character(assets: MakeHumanAssets) -> tuple[MeshPart, list[str]]:
    """Return the complete mesh in the bind pose, and its blendshape names."""
    base, blendshape_names = _build_base_mesh(assets)

    def extract_group(name: str) -> MeshPart:
        return base.extract_submesh(triangulate_quads(assets.quads[name]))

    skin, clothes = build_clothes(extract_group("body"), extract_group("helper-tights"))
    tongue = extract_group("helper-tongue").apply_color(_TONGUE_COLOR)
    parts = [skin, clothes, appearance.build_hair(skin), tongue]
    parts += [_build_teeth(extract_group(f"helper-{row}-teeth")) for row in ("upper", "lower")]
    for side in Side:
        upper_lashes = extract_group(f"helper-{side.name[0].lower()}-eyelashes-2")
        parts.append(appearance.build_eyeball(side, blendshape_names))
        parts += [appearance.build_eyelashes(upper_lashes), appearance.build_eyebrow(side, skin)]
    return merge_parts(*parts), blendshape_names


def _build_teeth(teeth: MeshPart) -> MeshPart:
    """Split the vertices between horizontal and vertical faces: shared normals would shade gray."""
    is_horizontal = np.abs(normalize_vectors(teeth.area_vectors)[:, 1]) > 0.7
    triangle_sets = teeth.triangles[is_horizontal], teeth.triangles[~is_horizontal]
    return merge_parts(*map(teeth.extract_submesh, triangle_sets)).apply_color(_TEETH_COLOR)


def _build_base_mesh(assets: MakeHumanAssets) -> tuple[MeshPart, list[str]]:
    """Morph and color all MakeHuman vertices, and fit them to the SMPL-X skeleton."""
    face_units = assets.load_face_units()
    offsets = sum(weight * assets.load_target(name) for name, weight in _TARGET_WEIGHTS.items())
    positions = assets.positions + offsets
    positions += sum(weight * face_units[name] for name, weight in _NEUTRAL_FACE_WEIGHTS.items())
    positions[np.unique(assets.quads["helper-upper-teeth"])] += _UPPER_TEETH_OFFSET
    base = MeshPart(
        triangulate_quads(assets.quads["body"]),
        positions,
        np.full(positions.shape, _SKIN_COLOR, float),
        transfer_skin_weights(assets, positions),
        np.stack([unit * _BLENDSHAPE_GAINS.get(name, 1) for name, unit in face_units.items()], 1),
    )
    for mask_name, color in _MASK_COLORS.items():
        base = base.apply_color(color, assets.load_mask(mask_name))
    base = fit_to_skeleton(base, assets.quads)
    # Lower the top of the skull, so that the hair is within the height of SMPL-X's head.
    skull_offsets = np.outer(compute_smoothstep(base.positions[:, 1], 0.34, 0.44), (0, 0.011, 0))
    return base.displace_vertices(-skull_offsets), list(face_units)
