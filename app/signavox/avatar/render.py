"""Renders a posed mesh on the CPU, with an orthographic camera."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from signavox.avatar import kernels, lighting
from signavox.avatar.mesh import FaceWeights, PosableMesh, load_avatar_mesh
from signavox.avatar.rasterizer import FramebufferPool, ImageSize, rasterize_triangles
from signavox.errors import LimitError, SignavoxError
from signavox.motion.clip import Clip
from signavox.motion.rotations import FloatArray

View = Literal["front", "side"]
type RgbaColor = tuple[int, int, int, int]
type RgbaImage = NDArray[np.uint8]  # [height, width, 4], with straight alpha

MAX_IMAGE_SIDE = 2048
BACKGROUND_COLOR = (226, 232, 238)
# The default view, in meters: from the hips to one hand length above the head.
SIGNING_CENTER, SIGNING_SPAN = (0.0, 0.03, 0.13), 1.04
_MIN_SPAN = 0.01
# The columns are the camera's right, down and forward axes.
_VIEW_MATRICES = {
    "front": np.array([[1, 0, 0], [0, -1, 0], [0, 0, -1]], np.float32),
    "side": np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]], np.float32),
}
# Fixed by the `resolve_samples` kernel.
_SAMPLES_PER_PIXEL_SIDE = 2
_OUTLINE_METERS, _OUTLINE_DARKNESS = 0.0011, 0.59
_SAMPLE_POOL = FramebufferPool()


@dataclass(frozen=True)
class Camera:
    """`look_at` is the world point at the image center, and `span` the visible height in meters."""

    size: ImageSize
    look_at: Sequence[float] | FloatArray = SIGNING_CENTER
    span: float = SIGNING_SPAN
    view: View = "front"

    def __post_init__(self) -> None:
        view, size, span = self.view, self.size, self.span
        if view not in _VIEW_MATRICES:
            raise SignavoxError("invalid_camera", f"view must be front or side, not {view!r}.")
        if min(size) < 1:
            raise SignavoxError("invalid_camera", f"size must be at least (1, 1), not {size}.")
        if max(size) > MAX_IMAGE_SIDE:
            raise LimitError(f"size must be at most {MAX_IMAGE_SIDE} pixels per side, not {size}.")
        if np.shape(self.look_at) != (3,) or not np.isfinite(self.look_at).all():
            raise SignavoxError("invalid_camera", "look_at must be three finite numbers.")
        if not _MIN_SPAN <= span < np.inf:
            message = f"span must be at least {_MIN_SPAN} m, not {span}."
            raise SignavoxError("invalid_camera", message)


def render_rgba(
    frame: FloatArray,
    face: FaceWeights | None,
    camera: Camera,
    background: RgbaColor,
    mesh: PosableMesh | None = None,
) -> RgbaImage:
    """Render `frame` [206] with the ARKit weights `face`. Thread-safe."""
    mesh, rotation = mesh or load_avatar_mesh(), _VIEW_MATRICES[camera.view]
    points, normals = (vectors @ rotation for vectors in mesh.apply_pose(frame, face))
    width, height = camera.size
    background_bytes = np.array(background, np.uint8)
    image = np.full((height, width, 1), background_bytes.view(np.uint32)).view(np.uint8)

    pixel_meters = camera.span / height
    sample_meters = pixel_meters / _SAMPLES_PER_PIXEL_SIDE
    outline_radius = max(2, round(_OUTLINE_METERS / sample_meters))
    center = (np.asarray(camera.look_at, np.float64) @ rotation)[:2]
    image_origin = center - np.array(camera.size) * pixel_meters / 2
    # Only the rectangle around the mesh and its outline is rendered.
    low, high = (lighting.compute_bounds(points) - image_origin) / pixel_meters
    corners = np.array([np.floor(low) - outline_radius, np.ceil(high) + outline_radius])
    corners = corners.clip(0, camera.size).astype(np.intp)
    if not (corners[0] < corners[1]).all():
        return image
    bounds = image_origin + corners * pixel_meters

    sample_origin = bounds[0] - outline_radius * sample_meters
    sample_counts = _SAMPLES_PER_PIXEL_SIDE * (corners[1] - corners[0]) + 2 * outline_radius
    samples = _SAMPLE_POOL.acquire_framebuffer(tuple(sample_counts.tolist()))
    rasterize_triangles(
        lighting.transform_points(points, sample_origin, 1 / sample_meters),
        lighting.shade_vertices(mesh.colors, normals),
        mesh.triangles,
        samples,
    )
    light = lighting.compute_brightness_map(points, normals, mesh.triangles, bounds)
    to_light_map = np.append(sample_meters, sample_origin - light.origin) / lighting.TEXEL_METERS
    (left, top), (right, bottom) = corners
    kernels.resolve_samples(
        *samples,
        outline_radius,
        1.5 * outline_radius * sample_meters,
        _OUTLINE_DARKNESS,
        light.brightness,
        light.depth,
        to_light_map.astype(np.float32),
        background_bytes.astype(np.float32),
        image[top:bottom, left:right],
    )
    return image


def draw(
    frame: FloatArray,
    *,
    face: FaceWeights | None = None,
    view: View = "front",
    size: ImageSize = (400, 400),
    look_at: Sequence[float] | FloatArray | None = None,
    span: float | None = None,
    mesh: PosableMesh | None = None,
) -> Image.Image:
    """Render `frame` [206] and the ARKit weights `face` as an RGB image.

    `look_at` is the world point at the image center and `span` the visible height, in meters. The
    side view is from the signer's right. `mesh` defaults to the built-in avatar.
    """
    center = SIGNING_CENTER if look_at is None else look_at
    camera = Camera(size, center, SIGNING_SPAN if span is None else span, view)
    pixels = render_rgba(frame, face, camera, (*BACKGROUND_COLOR, 255), mesh)
    return Image.fromarray(pixels).convert("RGB")


def draw_clip(
    clip: Clip,
    *,
    view: View = "front",
    size: ImageSize = (400, 400),
    look_at: Sequence[float] | FloatArray | None = None,
    span: float | None = None,
    mesh: PosableMesh | None = None,
) -> Iterator[Image.Image]:
    """Lazily render each frame of `clip` with its blendshape weights. Options are as in `draw`."""
    for index, frame in enumerate(clip.frames):
        face = {name: float(weights[index]) for name, weights in clip.face.items()}
        yield draw(frame, face=face, view=view, size=size, look_at=look_at, span=span, mesh=mesh)
