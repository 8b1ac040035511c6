import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signavox.avatar.rasterizer import FramebufferPool, rasterize_triangles

SIZE = (41, 29)


def rasterize_on_white(points, colors, triangles, size):
    framebuffer = FramebufferPool().acquire_framebuffer(size)
    rasterize_triangles(points, colors, triangles, framebuffer)
    return np.where(framebuffer.pixels[..., 3:], framebuffer.pixels[..., :3], 255)


def rasterize_reference(points, colors, triangles):
    """Rasterize per pixel with barycentric coordinates, on a white background."""
    rows, columns = np.indices(SIZE[::-1]) + 0.5
    centers = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
    image, z_buffer = np.ones(centers.shape), np.full(rows.shape, np.inf)
    for triangle in triangles:
        corners = np.column_stack([points[triangle, :2], np.ones(3)])
        weights = centers @ np.linalg.inv(corners)
        depth = weights @ points[triangle, 2]
        mask = (weights > 0).all(axis=-1) & (depth < z_buffer) & (np.linalg.det(corners) < 0)
        image[mask], z_buffer[mask] = (weights @ colors[triangle])[mask], depth[mask]
    return 255 * image


@given(st.integers(0, 2**32 - 1))
def test_intersecting_and_clipped_triangles_match_the_reference(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform((-15, -15, -1), (55, 45, 1), (36, 3))
    colors = rng.uniform(-0.3, 1.3, (36, 3)).clip(0, 1)
    triangles = np.arange(36).reshape(-1, 3)
    pixels = rasterize_on_white(points, colors, triangles, SIZE)
    expected = rasterize_reference(points, colors, triangles)
    errors = np.abs(pixels - expected).max(axis=-1)
    # A pixel center can be within rounding error of an edge.
    assert (errors > 2).sum() <= 1


def test_adjacent_triangles_are_watertight():
    square = np.array([(0, 0, 0), (0, 8, 0), (8, 8, 0), (8, 0, 0)], float)
    triangles = np.array([(0, 1, 2), (0, 2, 3)])
    assert not rasterize_on_white(square, np.zeros((4, 3)), triangles, (8, 8)).any()


@pytest.mark.parametrize("index", [-1, 3])
def test_vertex_index_out_of_range_is_rejected(index):
    with pytest.raises(ValueError, match="indices from 0 to 2"):
        rasterize_on_white(np.eye(3), np.eye(3), np.array([(0, 1, index)]), SIZE)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_non_finite_vertex_does_not_affect_a_nearer_triangle(value):
    points = np.array([(-99, -99, 0), (-99, 999, 0), (999, -99, 0)] * 2, float)
    points[3:, 2], points[4, :2] = 1, value
    colors = np.repeat([[0.0] * 3, [0.5] * 3], 3, axis=0)
    assert not rasterize_on_white(points, colors, np.array([(3, 4, 5), (0, 1, 2)]), SIZE).any()
