"""Vertex shading, cast shadows and ambient occlusion.

Camera space is in meters, with x to the right, y down and z away from the viewer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.avatar import kernels
from signavox.avatar.mesh import IndexArray
from signavox.avatar.rasterizer import Framebuffer, FramebufferPool, ImageSize, rasterize_triangles
from signavox.motion.rotations import FloatArray, normalize_vectors

# Directions to the lights, in camera space.
_KEY_LIGHT = normalize_vectors(np.array([-0.4, -0.55, -0.75], np.float32))
_FILL_LIGHT = normalize_vectors(np.array([0.7, 0.1, -0.6], np.float32))
# Nearer to the view axis than the key light, so that a hand's shadow stays on the body.
_SHADOW_LIGHT = normalize_vectors(np.array([-0.25, -0.4, -0.9], np.float32))
_GAMMA = 2.2

# Shadows and occlusion are smooth, so their resolution is independent of the image's.
TEXEL_METERS = 0.004
_MAX_MAP_SIDE = 1024
_OCCLUSION_RADIUS_METERS, _OCCLUSION_SAMPLE_RADIUS_METERS = 0.1, 0.04
_OCCLUSION_SAMPLE_COUNT = 24
_SHADOW_HALF_DISTANCE_METERS = 0.25
# The shadow map is sampled this far along the normal, so that no surface shadows itself.
_SHADOW_BIAS_METERS = 0.008
_OCCLUSION_STRENGTH, _SHADOW_STRENGTH, _MIN_BRIGHTNESS = 1.5, 0.42, 0.4
_SURFACE_POOL, _LIGHT_POOL = FramebufferPool(), FramebufferPool()


class BrightnessMap(NamedTuple):
    """The factor by which shadows and occlusion darken the visible surface."""

    brightness: NDArray[np.float32]  # [height, width]
    depth: NDArray[np.float32]  # [height, width]
    origin: FloatArray  # x and y of the top left corner, in camera space


def shade_vertices(colors: FloatArray, normals: FloatArray) -> FloatArray:
    """Return gamma-encoded colors. Darkening at grazing angles separates adjacent fingers."""
    key, fill = (np.maximum(normals @ light, 0) for light in (_KEY_LIGHT, _FILL_LIGHT))
    intensity = 0.17 + 0.68 * key + 0.16 * fill + 0.22 * np.abs(normals[:, 2])
    return np.asarray((colors * intensity[:, None]) ** (1 / _GAMMA))


def compute_brightness_map(
    points: FloatArray, normals: FloatArray, triangles: IndexArray, bounds: FloatArray
) -> BrightnessMap:
    """Compute the map within `bounds` [2, 2], the minimum and maximum x and y in camera space."""
    margin = np.array([[-1], [1]]) * _OCCLUSION_SAMPLE_RADIUS_METERS
    origin, size = _fit_map(bounds + margin)
    surface = _SURFACE_POOL.acquire_framebuffer(size)
    texel_points = transform_points(points, origin, 1 / TEXEL_METERS)
    rasterize_triangles(texel_points, normals / 2 + 0.5, triangles, surface)
    occlusion = np.empty_like(surface.depth)
    kernels.compute_ambient_occlusion(
        *surface,
        TEXEL_METERS,
        _OCCLUSION_OFFSETS,
        _OCCLUSION_RADIUS_METERS,
        occlusion,
    )
    shadow = _compute_shadow(points, triangles, surface, origin)
    brightness = (1 - _OCCLUSION_STRENGTH * occlusion) * (1 - _SHADOW_STRENGTH * shadow)
    return BrightnessMap(np.maximum(brightness, _MIN_BRIGHTNESS), surface.depth.copy(), origin)


def compute_bounds(points: FloatArray) -> FloatArray:
    """Return the minimum and maximum x and y [2, 2] of `points` [V, 3]."""
    x, y = points[:, 0], points[:, 1]
    return np.array([[x.min(), y.min()], [x.max(), y.max()]], np.float64)


def _compute_shadow(
    points: FloatArray, triangles: IndexArray, surface: Framebuffer, origin: FloatArray
) -> NDArray[np.float32]:
    light_points = points @ _LIGHT_AXES
    light_origin, light_size = _fit_map(compute_bounds(light_points) + np.array([[-0.02], [0.02]]))
    light_map = _LIGHT_POOL.acquire_framebuffer(light_size)
    texel_points = transform_points(light_points, light_origin, 1 / TEXEL_METERS)
    rasterize_triangles(texel_points, np.zeros_like(points), triangles, light_map)
    # For row vectors: from the surface's texels to camera space, and on to the light's texels.
    texel_scale = np.array([TEXEL_METERS, TEXEL_METERS, 1])
    to_light_texels = _LIGHT_AXES / texel_scale
    point_matrix, normal_matrix = np.zeros((4, 4), np.float32), np.zeros((3, 4), np.float32)
    point_matrix[:3, :3] = texel_scale[:, None] * to_light_texels
    point_matrix[3, :3] = origin @ to_light_texels[:2] - np.append(light_origin, 0) / texel_scale
    normal_matrix[:, :3], normal_matrix[:, 3] = _SHADOW_BIAS_METERS * to_light_texels, _SHADOW_LIGHT
    shadow = np.empty_like(surface.depth)
    kernels.compute_shadow(
        *surface,
        light_map.depth,
        point_matrix,
        normal_matrix,
        _SHADOW_HALF_DISTANCE_METERS,
        shadow,
    )
    return shadow


def _fit_map(bounds: FloatArray) -> tuple[FloatArray, ImageSize]:
    """Return a map's origin and size. Snapping to whole texels prevents flicker between frames."""
    start = np.floor(bounds[0] / TEXEL_METERS)
    width, height = np.ceil(bounds[1] / TEXEL_METERS - start).clip(2, _MAX_MAP_SIDE)
    return start * TEXEL_METERS, (int(width), int(height))


def transform_points(points: FloatArray, origin: FloatArray, scale: float) -> FloatArray:
    """Return `points` [V, 3] with x and y relative to `origin` [2] and multiplied by `scale`."""
    result = points.astype(np.float32)
    for axis in range(2):
        result[:, axis] = (result[:, axis] - float(origin[axis])) * scale
    return result


def _build_light_axes() -> FloatArray:
    """Return the rotation from camera space to the shadow light's, for row vectors."""
    right = normalize_vectors(np.cross([0, 1, 0], -_SHADOW_LIGHT))
    axes = [right, np.cross(-_SHADOW_LIGHT, right), -_SHADOW_LIGHT]
    return np.column_stack(axes).astype(np.float32)


def _build_occlusion_offsets() -> NDArray[np.int32]:
    """Return texel offsets [N, 2] on a golden-angle spiral, which is denser at its center."""
    steps = np.arange(_OCCLUSION_SAMPLE_COUNT)
    radii = np.linspace(1, _OCCLUSION_SAMPLE_RADIUS_METERS / TEXEL_METERS, len(steps))
    angles = steps * np.pi * (3 - np.sqrt(5))
    offsets = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(offsets.round().astype(np.int32))


_LIGHT_AXES, _OCCLUSION_OFFSETS = _build_light_axes(), _build_occlusion_offsets()
