"""A depth-buffered triangle rasterizer."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signavox.avatar import kernels
from signavox.avatar.mesh import IndexArray
from signavox.motion.rotations import FloatArray

type ImageSize = tuple[int, int]  # width and height, in pixels


class Framebuffer(NamedTuple):
    depth: NDArray[np.float32]  # [height, width], in meters
    pixels: NDArray[np.uint8]  # [height, width, 4]; all zero where no triangle covers


class FramebufferPool(threading.local):
    """One reusable framebuffer per thread. A new one costs as much in page faults as drawing it."""

    def __init__(self) -> None:
        self._storage = np.empty((2, 0), np.float32)

    def acquire_framebuffer(self, size: ImageSize) -> Framebuffer:
        """Return an uninitialized framebuffer, which is valid until this thread's next call."""
        width, height = size
        if self._storage.shape[1] < width * height:
            self._storage = np.empty((2, width * height), np.float32)
        depth, pixels = self._storage[:, : width * height].reshape(2, height, width)
        return Framebuffer(depth, pixels[..., None].view(np.uint8))


def rasterize_triangles(
    points: FloatArray, values: FloatArray, triangles: IndexArray, framebuffer: Framebuffer
) -> None:
    """Clear `framebuffer`, and draw the front-facing `triangles` [F, 3] with `values` [V, 3].

    `points` [V, 3] are x (right) and y (down) in pixels, and depth in meters. `values` are from 0
    to 1. The fourth channel of a covered pixel is 255.
    """
    # The kernel does not check bounds.
    if points.shape != (len(values), 3) or triangles.shape[1:] != (3,):
        raise ValueError(f"Invalid shapes: points {points.shape}, triangles {triangles.shape}.")
    if triangles.min(initial=0) < 0 or triangles.max(initial=-1) >= len(points):
        raise ValueError(f"triangles must have vertex indices from 0 to {len(points) - 1}.")
    attributes = np.full((len(points), 4), 255, np.float32)
    attributes.T[:3] = 255 * values.T.clip(0, 1)
    points, indices = points.astype(np.float32, "C"), triangles.astype(np.int32, "C")
    kernels.rasterize_triangles(points, attributes, indices, *framebuffer)
