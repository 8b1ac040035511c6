"""A shirt derived from the body's surface, and trousers and shoes from MakeHuman's tights."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from signavox.motion.rotations import FloatArray
from tools.avatar_builder.mesh_part import (
    MeshPart,
    compute_smoothstep,
    merge_parts,
    triangulate_quads,
)

_SHIRT_COLOR, _TRIM_COLOR = (44, 62, 92), (34, 48, 74)
_TROUSERS_COLOR, _SHOE_COLOR = (58, 58, 64), (36, 30, 28)
_HEM_Y, _CUFF_X, _SHOE_Y, _CLOTH_THICKNESS = -0.395, 0.60, -1.235, 0.003  # meters
# Superellipse cross-sections of the shirt, which approximate SMPL-X's neutral torso.
_SECTION_Y = (-0.46, -0.40, -0.33, -0.24, -0.13, -0.07, -0.01, 0.04, 0.09)
_SECTION_HALF_WIDTHS = (0.186, 0.180, 0.166, 0.152, 0.150, 0.155, 0.162, 0.165, 0.160)
_SECTION_FRONT_Z = (0.104, 0.114, 0.123, 0.127, 0.127, 0.125, 0.109, 0.079, 0.042)
_SECTION_BACK_Z = (-0.142, -0.138, -0.120, -0.106, -0.116, -0.126, -0.131, -0.128, -0.112)
_SECTION_EXPONENT = 2.5


def build_clothes(body: MeshPart, tights: MeshPart) -> tuple[MeshPart, MeshPart]:
    """Return the exposed skin and the clothes."""
    body = _smooth_clothed_region(body)
    coverage = _compute_coverage_field(body.positions)
    shirt = _build_shirt(body, np.minimum(coverage, body.positions[:, 1] - _HEM_Y))
    legs = tights.clip_to_field(_HEM_Y + 0.03 - tights.positions[:, 1])
    return body.clip_to_field(-coverage), merge_parts(shirt, _build_trousers(legs))


def _compute_coverage_field(positions: FloatArray) -> FloatArray:
    """Return a scalar field [V] that is positive below the neckline and between the cuffs."""
    x, y, z = positions.T
    return np.asarray(np.minimum(0.131 - 0.45 * z + 3.0 * x**2 - y, _CUFF_X - np.abs(x)))


def _smooth_clothed_region(body: MeshPart) -> MeshPart:
    """Remove the surface detail and concavities of `body` that cloth would cover."""
    x, y, _ = body.positions.T
    cloth_mask = compute_smoothstep(_compute_coverage_field(body.positions), 0.0, 0.03)
    cloth_mask *= compute_smoothstep(y, -0.5, -0.45)
    body = replace(body, positions=body.smooth_vertex_values(body.positions, 0.5 * cloth_mask, 4))
    sleeve_mask = cloth_mask * compute_smoothstep(np.abs(x), 0.2, 0.35)
    body = body.displace_vertices(0.004 * sleeve_mask[:, None] * body.normals)
    armpit_mask = compute_smoothstep(y, -0.12, -0.02) * compute_smoothstep(np.abs(x), 0.10, 0.16)
    trunk_mask = compute_smoothstep(y, 0.09, 0.0) * compute_smoothstep(np.abs(x), 0.25, 0.21)
    trunk_mask = trunk_mask * (1 - armpit_mask) * cloth_mask
    body = body.displace_vertices(trunk_mask[:, None] * _compute_section_offsets(body.positions))
    # Smoother skin weights reduce creasing at the shoulders and elbows.
    return replace(body, weights=body.smooth_vertex_values(body.weights, 0.5 * cloth_mask, 4))


def _compute_section_offsets(positions: FloatArray, inset: float = 0.0) -> FloatArray:
    """Return the horizontal offsets [V, 3] from `positions` to the shirt's cross-section."""
    x, y, z = positions.T
    sections = [_SECTION_HALF_WIDTHS, _SECTION_FRONT_Z, _SECTION_BACK_Z]
    spline = CubicSpline(_SECTION_Y, np.transpose(sections))
    half_width, front, back = spline(y.clip(_SECTION_Y[0], _SECTION_Y[-1])).T
    z = z - (front + back) / 2
    normalized = [x / (half_width - inset), z / ((front - back) / 2 - inset)]
    radius = np.linalg.norm(normalized, _SECTION_EXPONENT, axis=0)
    return np.asarray(np.column_stack([x, 0 * y, z]) * (1 / radius - 1)[:, None])


def _build_shirt(body: MeshPart, field: FloatArray) -> MeshPart:
    """Offset `body` where `field` is positive, and close the gaps at the neck, cuffs and hem."""
    shell = body.displace_vertices(_CLOTH_THICKNESS * body.normals).clip_to_field(field)
    start, end = shell.boundary_edges.T
    quads = np.column_stack([end, start, start + len(shell.positions), end + len(shell.positions)])
    rim = merge_parts(shell, body.clip_to_field(field)).extract_submesh(triangulate_quads(quads))
    return merge_parts(shell.apply_color(_SHIRT_COLOR), rim.apply_color(_TRIM_COLOR))


def _build_trousers(legs: MeshPart) -> MeshPart:
    y = legs.positions[:, 1]
    cloth_mask = compute_smoothstep(y, _SHOE_Y, _SHOE_Y + 0.02)
    legs = replace(legs, positions=legs.smooth_vertex_values(legs.positions, 0.3 * cloth_mask, 3))
    clearance = np.interp(y, [_SHOE_Y, -0.85, -0.5], [0.018, 0.008, 0.0]) * cloth_mask
    legs = legs.displace_vertices(clearance[:, None] * legs.normals)
    waist_mask = compute_smoothstep(y, _HEM_Y - 0.09, _HEM_Y - 0.01)[:, None]
    legs = legs.displace_vertices(waist_mask * _compute_section_offsets(legs.positions, 0.005))
    return legs.apply_color(_SHOE_COLOR).apply_color(_TROUSERS_COLOR, cloth_mask)
