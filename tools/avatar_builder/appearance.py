"""Procedural hair, eyes, eyelashes and eyebrows. The hair leaves forehead and ears visible."""

from dataclasses import replace

import numpy as np

from signavox.motion.rotations import FloatArray, build_orthonormal_basis, to_matrix
from signavox.motion.skeleton import REST_JOINTS, Side
from tools.avatar_builder.mesh_part import (
    MeshPart,
    compute_smoothstep,
    generate_sphere_points,
    merge_parts,
    triangulate_grid,
)

_HAIR_COLOR = np.array([62.0, 42.0, 32.0])
_SKULL_CENTER = np.array([0.0, 0.315, -0.015])
_BUN_DIRECTION = np.array([0.0, 0.5, -0.87])
# The columns point sideways, over the crown, and toward the bun.
_HAIR_AXES = build_orthonormal_basis(_BUN_DIRECTION, np.array([1.0, 0.0, 0.0]))[:, [1, 2, 0]]
# The hairline in degrees, from the forehead to the nape.
_HAIRLINE_AZIMUTHS = (0, 14, 30, 44, 56, 66, 76, 86, 100, 112, 125, 150, 180)
_HAIRLINE_ELEVATIONS = (39, 38, 34, 26, 15, 3, -6, 5, 5, -8, -30, -40, -42)
_STRAND_COUNT, _BUN_ROW_COUNT = 84, 9
# Each vertex row's position along a strand, from the bun (0) to the hairline (1).
_ROW_FRACTIONS = np.array([0.0, 0.15, 0.28, 0.4, 0.52, 0.63, 0.73, 0.82, 0.89, 0.94, 0.98, 1.0])

_EYE_RADIUS, _EYE_COLUMN_COUNT = 0.0158, 16
_PUPIL_COLOR, _SCLERA_COLOR = (12, 10, 10), (244, 240, 234)
# Each vertex ring's color, keyed by its angle in degrees from the gaze direction.
_EYE_RING_COLORS = {
    0.1: _PUPIL_COLOR, 9: _PUPIL_COLOR, 11: (92, 56, 30), 19: (112, 72, 38), 23: (44, 28, 20),
    25: _SCLERA_COLOR, 40: _SCLERA_COLOR, 58: (226, 212, 204), 80: (200, 164, 156),
    115: (200, 164, 156),
}  # fmt: skip
_MAX_GAZE_RADIANS = np.radians(22.0)
# An eyebrow from its inner to its outer end, in meters. X is the distance from the midline.
_BROW_X = (0.0115, 0.014, 0.02, 0.027, 0.034, 0.041, 0.047, 0.053, 0.058)
_BROW_Y = (0.3305, 0.3312, 0.3326, 0.3338, 0.3345, 0.3344, 0.3332, 0.3308, 0.3275)
_BROW_HALF_WIDTHS = (0.0018, 0.0034, 0.0038, 0.0037, 0.0035, 0.0032, 0.0027, 0.0018, 0.0004)


def build_hair(skin: MeshPart) -> MeshPart:
    strand_noise = np.random.default_rng(0).uniform(-1, 1, _STRAND_COUNT)
    polar_angles = _ROW_FRACTIONS[:, None] * _compute_hairline_angles()
    directions = (generate_sphere_points(polar_angles, _STRAND_COUNT) @ _HAIR_AXES.T).reshape(-1, 3)
    triangles = triangulate_grid(len(_ROW_FRACTIONS), _STRAND_COUNT, closed=True)
    hair = skin.cast_rays(_SKULL_CENTER + 0.14 * directions, -directions, triangles)
    fractions = np.repeat(_ROW_FRACTIONS, _STRAND_COUNT)
    noise = np.tile(strand_noise, len(_ROW_FRACTIONS))
    taper = np.sqrt(1 - compute_smoothstep(fractions, 0.8, 1.0))
    thickness = 0.0008 + taper * (0.008 + 0.0007 * noise * fractions)
    hair = hair.displace_vertices(thickness[:, None] * directions)
    hair = hair.apply_color(_HAIR_COLOR * (1 + 0.2 * noise[:, None]))
    return merge_parts(hair, _build_bun(hair.positions[0], strand_noise[::3]))


def _compute_hairline_angles() -> FloatArray:
    """Return each strand's polar angle from the bun to the hairline, in radians."""
    angles = np.linspace(0.1, 2.8, 1000)
    x, y, z = np.moveaxis(generate_sphere_points(angles, _STRAND_COUNT) @ _HAIR_AXES.T, -1, 0)
    azimuths = np.degrees(np.arctan2(np.abs(x), z))
    min_elevations = np.interp(azimuths, _HAIRLINE_AZIMUTHS, _HAIRLINE_ELEVATIONS)
    return np.asarray(angles[(np.degrees(np.arcsin(y)) < min_elevations).argmax(axis=0)])


def _build_bun(origin: FloatArray, strand_noise: FloatArray) -> MeshPart:
    noise = np.tile(strand_noise, _BUN_ROW_COUNT)[:, None]
    sphere = generate_sphere_points(np.linspace(0.01, 2.6, _BUN_ROW_COUNT), len(strand_noise))
    offsets = sphere.reshape(-1, 3) * (1 + 0.04 * noise) * (0.04, 0.038, 0.028) + (0, 0, 0.012)
    triangles = triangulate_grid(_BUN_ROW_COUNT, len(strand_noise), closed=True)
    colors = _HAIR_COLOR * (1 + 0.2 * noise)
    return MeshPart.create_rigid(triangles, origin + offsets @ _HAIR_AXES.T, colors, "head")


def build_eyeball(side: Side, blendshape_names: list[str]) -> MeshPart:
    degrees, colors = zip(*_EYE_RING_COLORS.items(), strict=True)
    sphere = generate_sphere_points(np.radians(degrees), _EYE_COLUMN_COUNT).reshape(-1, 3)
    offsets = _EYE_RADIUS * sphere
    eye = MeshPart.create_rigid(
        triangulate_grid(len(degrees), _EYE_COLUMN_COUNT, closed=True),
        REST_JOINTS[side.get_joint_index("eye")] + offsets,
        np.repeat(colors, _EYE_COLUMN_COUNT, axis=0),
        f"{side.name.lower()}_eye",
    )
    sign = side.outward_sign
    axes = {"Up": (-1, 0, 0), "Down": (1, 0, 0), "Out": (0, sign, 0), "In": (0, -sign, 0)}
    for direction, axis in axes.items():
        index = blendshape_names.index(f"eyeLook{direction}{side.name.title()}")
        rotation = to_matrix(_MAX_GAZE_RADIANS * np.array(axis))
        eye.blendshapes[:, index] = offsets @ rotation.T - offsets
    return eye


def build_eyelashes(strip: MeshPart) -> MeshPart:
    """Color MakeHuman's single-sided eyelash `strip` and make it double-sided."""
    strip = strip.apply_color(0.5 * _HAIR_COLOR)
    return merge_parts(strip, replace(strip, triangles=strip.triangles[:, ::-1]))


def build_eyebrow(side: Side, skin: MeshPart) -> MeshPart:
    """Project a triangle strip onto `skin`, from which it inherits its blendshapes."""
    step = int(side.outward_sign)
    x, y, half_widths = np.array([_BROW_X, _BROW_Y, _BROW_HALF_WIDTHS])[:, ::step]
    heights = y + np.array([[1], [0], [-1]]) * half_widths
    origins = np.stack(np.broadcast_arrays(step * x, heights, 1.0), axis=-1).reshape(-1, 3)
    strip = skin.cast_rays(origins, np.array([0.0, 0.0, -1.0]), triangulate_grid(*heights.shape))
    # All rows copy the middle row's blendshapes, so a raised eyebrow retains its width.
    strip = replace(strip, blendshapes=np.tile(strip.blendshapes[len(x) : 2 * len(x)], (3, 1, 1)))
    return strip.displace_vertices(0.0016 * strip.normals).apply_color(0.8 * _HAIR_COLOR)
