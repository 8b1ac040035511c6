# cython: boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, infer_types=True
"""The renderer's per-pixel loops, in Cython's pure Python mode. `hatch_build.py` compiles them.

Images are indexed by row and column, with pixel centers at half-integer coordinates. Depth is in
meters and increases away from the viewer. The kernels release the GIL and keep no state. They do
not check bounds, so the caller must pass arrays of matching shapes.
"""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf  # type: ignore[import-untyped]

# mypy cannot parse Cython's array types. Cython removes this branch, and mypy skips the next one.
if not cython.compiled:
    from numpy.typing import NDArray

    FloatRow = NDArray[np.float32]
    FloatMatrix = NDArray[np.float32]
    IntMatrix = NDArray[np.int32]
    Pixels = NDArray[np.uint8]
    StridedPixels = NDArray[np.uint8]
    Vector4 = list[float]
    raise ImportError(f"{__file__} is not compiled. Run make, or install the package again.")
if not TYPE_CHECKING:
    FloatRow = cython.typedef(cython.float[::1])
    FloatMatrix = cython.typedef(cython.float[:, ::1])
    IntMatrix = cython.typedef(cython.int[:, ::1])
    Pixels = cython.typedef(cython.uchar[:, :, ::1])
    StridedPixels = cython.typedef(cython.uchar[:, :, :])
    Vector4 = cython.typedef(cython.float[4])

# The depth of a pixel that no triangle covers.
_FAR_DEPTH = cython.declare(cython.float, 1000)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _clamp_value(value: cython.float, low: cython.float, high: cython.float) -> cython.float:
    """Return `low` if `value` is NaN, which keeps every clamped index in range."""
    return min(high, max(low, value))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _find_first_pixel(coordinate: cython.float, count: cython.Py_ssize_t) -> cython.int:
    """Return the index of the first pixel whose center is at or after `coordinate`, or `count`."""
    clamped = _clamp_value(coordinate - 0.5, 0, count)
    index = cython.cast(cython.int, clamped)
    return index + (index < clamped)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _compute_edge_slope(points: FloatMatrix, top: cython.int, bottom: cython.int) -> cython.float:
    """`top` is always the upper vertex, so two triangles get the same slope for a shared edge."""
    dx: cython.float = points[bottom, 0] - points[top, 0]
    dy: cython.float = points[bottom, 1] - points[top, 1]
    return dx / dy


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _decode_normal(component: cython.uchar) -> cython.float:
    return cython.cast(cython.float, component) * (1 / 127.5) - 1


def rasterize_triangles(
    points: FloatMatrix,
    attributes: FloatMatrix,
    triangles: IntMatrix,
    depth: FloatMatrix,
    pixels: Pixels,
) -> None:
    """Clear `depth` and `pixels`, and rasterize the front-facing `triangles` into them.

    `points` are x, y and depth. `attributes` have 4 channels, from 0 to 255.
    """
    height, width = depth.shape[0], depth.shape[1]
    origin = cython.declare(Vector4)
    value = cython.declare(Vector4)
    value_dx = cython.declare(Vector4)
    value_dy = cython.declare(Vector4)
    with cython.nogil:
        for row in range(height):
            for x in range(width):
                depth[row, x] = _FAR_DEPTH
        pixels[...] = 0

        for index in range(triangles.shape[0]):
            a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
            ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
            bx, by, bz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
            cx, cy, cz = points[c, 0] - ax, points[c, 1] - ay, points[c, 2] - az
            area = bx * cy - cx * by
            if not area < 0:
                continue

            top: cython.int = a
            middle: cython.int = b
            bottom: cython.int = c
            if points[middle, 1] < points[top, 1]:
                top, middle = middle, top
            if points[bottom, 1] < points[middle, 1]:
                middle, bottom = bottom, middle
            if points[middle, 1] < points[top, 1]:
                top, middle = middle, top
            top_x, top_y = points[top, 0], points[top, 1]
            middle_x, middle_y = points[middle, 0], points[middle, 1]
            start_row = _find_first_pixel(top_y, height)
            end_row = _find_first_pixel(points[bottom, 1], height)
            if start_row >= end_row:
                continue

            inverse_area: cython.float = 1 / area
            depth_dx = (bz * cy - cz * by) * inverse_area
            depth_dy = (cz * bx - bz * cx) * inverse_area
            for channel in range(4):
                origin[channel] = attributes[a, channel]
                b_delta = attributes[b, channel] - origin[channel]
                c_delta = attributes[c, channel] - origin[channel]
                value_dx[channel] = (b_delta * cy - c_delta * by) * inverse_area
                value_dy[channel] = (c_delta * bx - b_delta * cx) * inverse_area
            long_slope = _compute_edge_slope(points, top, bottom)
            upper_slope = _compute_edge_slope(points, top, middle)
            lower_slope = _compute_edge_slope(points, middle, bottom)

            for row in range(start_row, end_row):
                y: cython.float = row + 0.5
                long_x = top_x + (y - top_y) * long_slope
                if y < middle_y:
                    short_x: cython.float = top_x + (y - top_y) * upper_slope
                else:
                    short_x = middle_x + (y - middle_y) * lower_slope
                start = _find_first_pixel(min(short_x, long_x), width)
                end = _find_first_pixel(max(short_x, long_x), width)
                x_offset: cython.float = start + 0.5 - ax
                y_offset = y - ay
                z: cython.float = az + depth_dx * x_offset + depth_dy * y_offset
                for channel in range(4):
                    value[channel] = origin[channel] + value_dx[channel] * x_offset
                    value[channel] += value_dy[channel] * y_offset + 0.5
                for x in range(start, end):
                    if z < depth[row, x]:
                        depth[row, x] = z
                        for channel in range(4):
                            pixels[row, x, channel] = cython.cast(cython.int, value[channel])
                    z += depth_dx
                    for channel in range(4):
                        value[channel] += value_dx[channel]


def compute_ambient_occlusion(
    depth: FloatMatrix,
    normals: Pixels,
    pixel_size: cython.float,
    offsets: IntMatrix,
    radius: cython.float,
    occlusion: FloatMatrix,
) -> None:
    """Write each covered pixel's screen-space ambient occlusion, from 0 to about 1, to `occlusion`.

    `normals` are bytes from 0 (-1) to 255 (+1), in the axes of x, y and depth. `offsets` [N, 2]
    are in pixels, in x and y. Occlusion falls to zero at `radius` meters.
    """
    height, width = depth.shape[0], depth.shape[1]
    # Near-coplanar samples are ignored, or a curved surface would occlude itself.
    min_sine: cython.float = 0.2
    # Anything further in front than `halo_depth` meters has a faint halo, whatever its distance.
    # It separates a hand from the face, which has the same color.
    halo_depth: cython.float = 0.03
    halo_weight: cython.float = 0.42
    inverse_radius_squared: cython.float = 1 / (radius * radius)
    row_normals: FloatMatrix = np.empty((3, width), np.float32)
    with cython.nogil:
        for row in range(height):
            covered_start: cython.Py_ssize_t = width
            covered_end: cython.Py_ssize_t = 0
            for x in range(width):
                occlusion[row, x] = 0
                for axis in range(3):
                    row_normals[axis, x] = _decode_normal(normals[row, x, axis])
                if depth[row, x] < _FAR_DEPTH:
                    covered_start, covered_end = min(covered_start, x), x + 1
            # With one offset for a whole row, the inner loop is vectorized.
            for index in range(offsets.shape[0]):
                x_offset, y_offset = offsets[index, 0], offsets[index, 1]
                if not 0 <= row + y_offset < height:
                    continue
                dx, dy = x_offset * pixel_size, y_offset * pixel_size
                for x in range(max(covered_start, -x_offset), min(covered_end, width - x_offset)):
                    dz = depth[row + y_offset, x + x_offset] - depth[row, x]
                    distance_squared = dx * dx + dy * dy + dz * dz
                    elevation: cython.float = row_normals[0, x] * dx + row_normals[1, x] * dy
                    elevation += row_normals[2, x] * dz
                    sine = _clamp_value(elevation / sqrtf(distance_squared) - min_sine, 0, 1)
                    falloff = _clamp_value(1 - distance_squared * inverse_radius_squared, 0, 1)
                    halo = halo_weight * _clamp_value(-dz / halo_depth - 1, 0, 1)
                    occlusion[row, x] += max(halo, sine * falloff)
            for x in range(width):
                occlusion[row, x] /= offsets.shape[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _compute_spline_weight(fraction: cython.float, step: cython.int) -> cython.float:
    """Return the weight of texel `step`, from 0 to 3. The 4 quadratic weights sum to 6."""
    if step == 0:
        return (1 - fraction) * (1 - fraction)
    if step == 1:
        return 3 - fraction * fraction
    if step == 2:
        return 2 + 2 * fraction - fraction * fraction
    return fraction * fraction


def compute_shadow(
    depth: FloatMatrix,
    normals: Pixels,
    light_depth: FloatMatrix,
    point_matrix: FloatMatrix,
    normal_matrix: FloatMatrix,
    half_distance: cython.float,
    shadow: FloatMatrix,
) -> None:
    """Write the fraction of the light that is blocked at each covered pixel to `shadow`.

    This is percentage-closer filtering over 4 x 4 texels. `point_matrix` [4, 4] maps the row
    vector (x, y, depth, 1) to the same in `light_depth`. `normal_matrix` [3, 4] maps a normal to
    that point's bias and the cosine to the light. A shadow halves when its occluder is
    `half_distance` meters away.
    """
    light_height, light_width = light_depth.shape[0], light_depth.shape[1]
    # A shadow fades in over this depth range, in meters, which hides depth quantization.
    ramp_depth: cython.float = 0.008
    point = cython.declare(Vector4)
    sums = cython.declare(Vector4)
    x_weights = cython.declare(Vector4)
    y_weights = cython.declare(Vector4)
    with cython.nogil:
        for row in range(depth.shape[0]):
            for x in range(depth.shape[1]):
                shadow[row, x] = 0
                if depth[row, x] >= _FAR_DEPTH:
                    continue
                center_x: cython.float = x + 0.5
                center_y: cython.float = row + 0.5
                for axis in range(4):
                    point[axis] = (
                        point_matrix[0, axis] * center_x
                        + point_matrix[1, axis] * center_y
                        + point_matrix[2, axis] * depth[row, x]
                        + point_matrix[3, axis]
                    )
                for channel in range(3):
                    component = _decode_normal(normals[row, x, channel])
                    for axis in range(4):
                        point[axis] += normal_matrix[channel, axis] * component
                left: cython.float = point[0] - 2
                top: cython.float = point[1] - 2
                if not (0 <= left < light_width - 4 and 0 <= top < light_height - 4):
                    continue
                texel_x, texel_y = cython.cast(cython.int, left), cython.cast(cython.int, top)
                for step in range(4):
                    x_weights[step] = _compute_spline_weight(left - texel_x, step)
                    y_weights[step] = _compute_spline_weight(top - texel_y, step)
                    sums[step] = 0
                for y_step in range(4):
                    for x_step in range(4):
                        occluder_depth = light_depth[texel_y + y_step, texel_x + x_step]
                        gap = _clamp_value(point[2] - occluder_depth, 0, _FAR_DEPTH)
                        ramp = min(ramp_depth, gap)
                        sums[x_step] += y_weights[y_step] * ramp / (half_distance + gap)
                total: cython.float = 0
                for x_step in range(4):
                    total += sums[x_step] * x_weights[x_step]
                # A surface that faces away from the light is unlit already.
                facing = _clamp_value(2 * point[3], 0, 1)
                shadow[row, x] = total * facing * (half_distance / (36 * ramp_depth))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)  # type: ignore[no-untyped-call]
def _upsample_bilaterally(
    values: FloatMatrix, depths: FloatMatrix, x: cython.float, y: cython.float, depth: cython.float
) -> cython.float:
    """Interpolate `values` at (`x`, `y`), among the neighbors whose depth is close to `depth`."""
    depth_tolerance: cython.float = 0.005
    min_weight: cython.float = 1e-3
    x = _clamp_value(x - 0.5, 0, values.shape[1] - 1.001)
    y = _clamp_value(y - 0.5, 0, values.shape[0] - 1.001)
    left, top = cython.cast(cython.int, x), cython.cast(cython.int, y)
    total: cython.float = 0
    weight_sum: cython.float = 0
    for y_step in range(2):
        y_weight: cython.float = y - top if y_step else top + 1 - y
        for x_step in range(2):
            x_weight: cython.float = x - left if x_step else left + 1 - x
            gap = depths[top + y_step, left + x_step] - depth
            weight: cython.float = x_weight * y_weight + min_weight
            weight /= gap * gap + depth_tolerance * depth_tolerance
            total += weight * values[top + y_step, left + x_step]
            weight_sum += weight
    return total / weight_sum


def resolve_samples(
    depth: FloatMatrix,
    colors: Pixels,
    outline_radius: cython.int,
    outline_threshold: cython.float,
    outline_darkness: cython.float,
    brightness: FloatMatrix,
    brightness_depth: FloatMatrix,
    brightness_transform: FloatRow,
    background: FloatRow,
    image: StridedPixels,
) -> None:
    """Shade, outline and downsample 2 x 2 samples to each pixel of `image`.

    `depth` and `colors` have a border of `outline_radius` samples around `image`.
    `brightness_transform` is the scale, x offset and y offset from samples to `brightness`.
    `background` and `image` are RGBA from 0 to 255, with straight alpha.
    """
    width, radius = depth.shape[1], outline_radius
    scale = brightness_transform[0]
    x_offset, y_offset = brightness_transform[1], brightness_transform[2]
    concavity_scale: cython.float = 0.5 / outline_threshold
    # 1 where `depth` is flat or convex, and lower behind a silhouette or in a crease.
    outline: FloatMatrix = np.empty((2, width), np.float32)
    color = cython.declare(Vector4)
    premultiplied_background = cython.declare(Vector4)
    for channel in range(3):
        premultiplied_background[channel] = background[channel] * background[3] / 255
    premultiplied_background[3] = background[3]
    with cython.nogil:
        for image_row in range(image.shape[0]):
            row = radius + 2 * image_row
            for y_step in range(2):
                y = row + y_step
                for x in range(radius, width - radius):
                    # The second difference is zero on a plane of any slope.
                    neighbor_sum = min(
                        depth[y - radius, x] + depth[y + radius, x],
                        depth[y, x - radius] + depth[y, x + radius],
                    )
                    concavity: cython.float = 2 * depth[y, x] - neighbor_sum - outline_threshold
                    coverage = _clamp_value(concavity * concavity_scale, 0, 1)
                    outline[y_step, x] = 1 - outline_darkness * coverage

            for image_x in range(image.shape[1]):
                x = radius + 2 * image_x
                nearest_depth: cython.float = _FAR_DEPTH
                outline_sum: cython.float = 0
                for y_step in range(2):
                    for x_step in range(2):
                        nearest_depth = min(nearest_depth, depth[row + y_step, x + x_step])
                        outline_sum += outline[y_step, x + x_step]
                if nearest_depth >= _FAR_DEPTH and outline_sum == 4:
                    continue

                for channel in range(4):
                    color[channel] = 0
                for y_step in range(2):
                    for x_step in range(2):
                        weight: cython.float = outline[y_step, x + x_step] / 4
                        for channel in range(4):
                            color[channel] += colors[row + y_step, x + x_step, channel] * weight
                map_x, map_y = (x + 1) * scale + x_offset, (row + 1) * scale + y_offset
                factor = _upsample_bilaterally(
                    brightness, brightness_depth, map_x, map_y, nearest_depth
                )
                for channel in range(3):
                    color[channel] *= factor
                # The outline is a black layer over the mesh and the background.
                color[3] += 255 * (1 - outline_sum / 4)
                transparency: cython.float = 1 - color[3] * (1 / 255.0)
                for channel in range(4):
                    color[channel] += premultiplied_background[channel] * transparency
                if color[3] < 254.5:
                    for channel in range(3):
                        color[channel] *= 255 / max(1e-3, color[3])
                for channel in range(4):
                    level = _clamp_value(color[channel] + 0.5, 0, 255)
                    image[image_row, image_x, channel] = cython.cast(cython.int, level)
