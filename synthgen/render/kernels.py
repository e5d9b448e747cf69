"""The per-pixel loops, compiled by Numba. Pixel (x, y) has its centre at (x + 0.5, y + 0.5).

A canvas is (H, W, 3) uint8. `inverse` is the (2, 2) matrix from offsets on the canvas to offsets (u, v) in a sprite.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from synthgen.common.compiling import kernel

# How a sprite meets what lies under it: covering it, adding light, tinting it, or squeezed against its neighbours.
OVER, GLOW, STAIN, PRESS = range(4)
# Numba widens arithmetic to 64 bits unless it is cast back, and checks a signed index for being negative.
f32, i32, u64 = np.float32, np.int32, np.uint64


@kernel
def surface_normals(
    paint: np.ndarray, shading: np.ndarray, alpha: np.ndarray, distance: np.ndarray, bumps: np.ndarray, bevel: float
) -> np.ndarray:
    """(H, W, 8) sprite pixels: the four channels of `paint` shaded, alpha, the normal's x and y, and one of padding.

    `paint` is (H, W, 4), and the other arrays (H, W). The edge rounds off like a quarter circle of `bevel` pixels.
    """
    height, width = alpha.shape
    pixels = np.zeros((height, width, 8), np.float32)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            for channel in range(4):
                pixels[y, x, channel] = paint[y, x, channel] * shading[y, x]
            pixels[y, x, 4] = alpha[y, x]
            dx, dy = distance[y, left] - distance[y, right], distance[up, x] - distance[down, x]
            slope = max(1 - distance[y, x] / bevel, 0) / max(np.sqrt(dx * dx + dy * dy), 0.8)
            nx = dx * slope + 0.5 * (bumps[y, left] - bumps[y, right])
            ny = dy * slope + 0.5 * (bumps[up, x] - bumps[down, x])
            shrink = 0.98 / max(np.sqrt(nx * nx + ny * ny), 0.98)
            pixels[y, x, 5], pixels[y, x, 6] = nx * shrink, ny * shrink
    return pixels


@kernel
def _rows(center_y: float, inverse: np.ndarray, height: int, width: int) -> tuple[int, int]:
    """The canvas rows that a (height, width) picture covers."""
    determinant = abs(inverse[0, 0] * inverse[1, 1] - inverse[0, 1] * inverse[1, 0])
    reach = (abs(inverse[1, 0]) * width + abs(inverse[0, 0]) * height) / (2 * determinant)
    return int(np.floor(center_y - reach)), int(np.ceil(center_y + reach))


@kernel
def _span(start: float, step: float, limit: float) -> tuple[float, float]:
    """The x for which `start + x * step` lies between 0 and `limit`."""
    if abs(step) < 1e-7:
        return (-1e9, 1e9) if 0 <= start <= limit else (1.0, 0.0)
    first, last = (0.01 - start) / step, (limit - 0.01 - start) / step
    return min(first, last), max(first, last)


@kernel
def _row(
    y: int, center_x: float, center_y: float, inverse: np.ndarray, height: int, width: int
) -> tuple[int, int, float, float]:
    """The columns of canvas row `y` that fall inside a picture, and the picture's (u, v) at column 0."""
    dx, dy = 0.5 - center_x, y + 0.5 - center_y
    u = inverse[0, 0] * dx + inverse[0, 1] * dy + (width - 1) / 2
    v = inverse[1, 0] * dx + inverse[1, 1] * dy + (height - 1) / 2
    (u_first, u_last), (v_first, v_last) = _span(u, inverse[0, 0], width - 1.01), _span(v, inverse[1, 0], height - 1.01)
    return int(np.ceil(max(u_first, v_first))), int(np.floor(min(u_last, v_last))) + 1, u, v


@kernel
def cast_shadow(
    canvas: np.ndarray, shadow: np.ndarray, center_x: float, center_y: float, inverse: np.ndarray, strength: float
) -> None:
    """Darken the canvas in place by `strength` times the (h, w) `shadow`. Its (u, v) are in 16.16 fixed point."""
    height, width = shadow.shape
    top, bottom = _rows(center_y, inverse, height, width)
    flat, source = canvas.reshape(-1), shadow.reshape(-1)
    step_u, step_v = int(inverse[0, 0] * 65536), int(inverse[1, 0] * 65536)
    darkness = f32(256 * strength)
    for y in range(max(top, 0), min(bottom, canvas.shape[0])):
        first, last, u, v = _row(y, center_x, center_y, inverse, height, width)
        first, last = max(first, 0), min(last, canvas.shape[1])
        fixed_u = int((u + first * inverse[0, 0] + 0.5) * 65536)
        fixed_v = int((v + first * inverse[1, 0] + 0.5) * 65536)
        at = u64(3 * (y * canvas.shape[1] + first))
        for _ in range(first, last):
            keep = 256 - i32(darkness * source[u64((fixed_v >> 16) * width + (fixed_u >> 16))])
            for channel in range(3):
                flat[at + u64(channel)] = (flat[at + u64(channel)] * keep) >> 8
            fixed_u, fixed_v, at = fixed_u + step_u, fixed_v + step_v, at + u64(3)


@intrinsic
def _bilinear(context: Any, source: Any, at: Any, stride: Any, fu: Any, fv: Any) -> Any:
    """A sprite's eight channels between four pixels, as one vector.

    Plain Numba interpolates them one by one: generating then takes 4% (inshape) to 6% (coco-repeat) more CPU time, and
    about one value in two million rounds differently, so that published datasets could not be made again exactly.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        array, top, step, across, down = arguments
        data, vector = context.make_array(source)(context, builder, array).data, ir.VectorType(ir.FloatType(), 8)

        def lerp(first: ir.Value, second: ir.Value, share: ir.Value) -> ir.Value:
            shares = builder.insert_element(vector(None), share, ir.IntType(32)(0))
            shares = builder.shuffle_vector(shares, shares, ir.VectorType(ir.IntType(32), 8)(None))
            return builder.fadd(first, builder.fmul(shares, builder.fsub(second, first)))

        def row(start: ir.Value) -> ir.Value:
            places = (builder.gep(data, [builder.add(start, start.type(offset))]) for offset in (0, 8))
            left, right = (builder.load(builder.bitcast(place, vector.as_pointer()), align=4) for place in places)
            return lerp(left, right, across)

        mixed = lerp(row(top), row(builder.add(top, step)), down)
        channels = [builder.extract_element(mixed, ir.IntType(32)(index)) for index in range(8)]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(types.float32, 8)(source, types.intp, types.intp, types.float32, types.float32), emit


@kernel
def draw(
    canvas: np.ndarray,
    labels: np.ndarray,
    nearest: np.ndarray,
    pixels: np.ndarray,
    center_x: float,
    center_y: float,
    inverse: np.ndarray,
    shade: np.ndarray,
    blend: int,
    label: int,
    whole: np.ndarray,
) -> None:
    """Light and composite one sprite, and mark the pixels that it covers at least half with `label`.

    `shade` holds the instance colour (3), the gain of fixed colours (3), the light in the sprite's frame (3), relief,
    gloss and opacity. Unless `blend` is OVER, a contested pixel goes to the nearer centre, tracked in `nearest`.
    `whole` receives x0, y0, x1, y1 and the area of the full mask, off-canvas parts included.
    """
    height, width = pixels.shape[:2]
    source, stride, flat = pixels.reshape(-1), 8 * width, canvas.reshape(-1)
    light_x, light_y, light_z, relief, gloss, opacity = shade[6], shade[7], shade[8], shade[9], shade[10], shade[11]
    color, gain = (shade[0], shade[1], shade[2]), (shade[3], shade[4], shade[5])
    halfway = f32(1) / np.sqrt(f32(2) + f32(2) * light_z)
    step_u, step_v = f32(inverse[0, 0]), f32(inverse[1, 0])
    x0, y0, x1, y1, area = 1 << 30, 1 << 30, -(1 << 30), -(1 << 30), 0
    top, bottom = _rows(center_y, inverse, height, width)
    for y in range(top, bottom):
        first, last, row_u, row_v = _row(y, center_x, center_y, inverse, height, width)
        first_u, first_v = f32(row_u + first * inverse[0, 0]), f32(row_v + first * inverse[1, 0])
        for x in range(first, last):
            u, v = first_u + f32(x - first) * step_u, first_v + f32(x - first) * step_v
            column, row = int(u), int(v)
            at, fu, fv = row * stride + 8 * column, u - f32(column), v - f32(row)
            texel: Any = _bilinear(source, at, stride, fu, fv)  # type: ignore[call-arg]
            own, alpha, nx, ny = texel[3], texel[4], texel[5], texel[6]
            if alpha < f32(0.004):
                continue
            owns = bool(alpha >= f32(0.5))
            if owns:
                x0, y0, x1, y1, area = min(x0, x), min(y0, y), max(x1, x + 1), y + 1, area + 1
            if not (0 <= x < canvas.shape[1] and 0 <= y < canvas.shape[0]):
                continue
            if blend != OVER:
                distance = (u / width - 0.5) ** 2 + (v / height - 0.5) ** 2
                if distance >= nearest[y, x]:
                    owns = False
                    if blend == PRESS:
                        continue
                elif owns:
                    nearest[y, x] = distance
            if owns:
                labels[u64(y), u64(x)] = label

            nz = np.sqrt(max(f32(1) - nx * nx - ny * ny, f32(0)))
            facing = nx * light_x + ny * light_y + nz * light_z
            lit = f32(1) + relief * (f32(0.7) * max(facing, f32(0)) + f32(0.3) * nz - f32(0.88))
            glint = max(f32(1) - f32(14) * (f32(1) - (facing + nz) * halfway), f32(0))
            glint *= glint
            glint *= glint * gloss * f32(255)
            alpha *= opacity
            out = 3 * (y * canvas.shape[1] + x)
            for channel in range(3):
                albedo = texel[channel] * gain[channel] + own * color[channel]
                value = min(albedo * lit + glint, f32(255))
                under = f32(flat[u64(out + channel)])
                if blend == GLOW:
                    value += under
                elif blend == STAIN:
                    value *= under * f32(1 / 255)
                mixed = under + alpha * (value - under) + f32(0.5)
                flat[u64(out + channel)] = i32(min(max(mixed, f32(0)), f32(255)))
    whole[0], whole[1], whole[2], whole[3], whole[4] = x0, y0, x1, y1, area


@kernel
def expose(image: np.ndarray, gain: np.ndarray, noise: np.ndarray, starts: np.ndarray, strength: int) -> None:
    """In place, on (H, W, 3) uint8: image * gain / 128 + noise * strength / 256. Row y reads `noise` from starts[y]."""
    rows, gains = image.reshape(len(image), -1), gain.reshape(len(image), -1)
    for y in range(len(rows)):
        row, row_gain, row_noise = rows[y], gains[y], noise[starts[y] : starts[y] + rows.shape[1]]
        for x in range(len(row)):
            # Each step is cut back to 32 bits, or Numba widens it to 64 and halves the vectors.
            lit, grain = i32(i32(row[x]) * i32(row_gain[x])), i32(i32(row_noise[x]) * i32(strength))
            row[x] = min(max(i32(i32(i32(lit + lit) + i32(grain + 128)) >> 8), i32(0)), i32(255))


@kernel
def lay_floor(tile: np.ndarray, view: np.ndarray, tones: np.ndarray, size: int) -> np.ndarray:
    """A repeating grey tile through a homography that keeps rows straight and even, coloured by (256, 3) `tones`.

    The tile's side is a power of two, and it has one more row and column, which repeat the first.
    """
    canvas, wrap, stride = np.empty((size, size, 3), np.uint8), len(tile) - 2, len(tile)
    source, palette, flat = tile.reshape(-1), tones.reshape(-1), canvas.reshape(-1)
    for y in range(size):
        unit = 65536 / (view[2, 1] * y + view[2, 2])
        u, v = int((view[0, 1] * y + view[0, 2]) * unit), int((view[1, 1] * y + view[1, 2]) * unit)
        step_u, step_v = int(view[0, 0] * unit), int(view[1, 0] * unit)
        for out in range(3 * y * size, 3 * (y + 1) * size, 3):
            at, fu, fv = (v >> 16 & wrap) * stride + (u >> 16 & wrap), u >> 8 & 255, v >> 8 & 255
            # The upper and lower pixel share one 64-bit number, so that one product blends both rows.
            left = np.int64(source[u64(at)]) | np.int64(source[u64(at + stride)]) << 32
            right = np.int64(source[u64(at + 1)]) | np.int64(source[u64(at + stride + 1)]) << 32
            rows = left * (256 - fu) + right * fu
            grey = ((rows & 0xFFFF) * (256 - fv) + (rows >> 32) * fv) >> 16
            for channel in range(3):
                flat[u64(out + channel)] = palette[u64(3 * grey + channel)]
            u, v = u + step_u, v + step_v
    return canvas
